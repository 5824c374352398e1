"""Sphinx's settings. build.sh gives it the pages, Doxygen's XML and the built module."""

import ast
import logging
import os
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from docutils import nodes
from sphinx.domains.python import PyXRefRole

import aleator
from aleator import _docstrings

project = "Aleator"
release = aleator.__version__
extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "name"
myst_heading_anchors = 4

html_theme = "furo"
html_title = f"Aleator {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = autodoc_docstring_signature = False
autodoc_preserve_defaults = True
maximum_signature_line_length = 88
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"
add_module_names = False

_XML = Path(os.environ["ALEATOR_DOXYGEN_OUTPUT"]) / "xml"
breathe_projects = {"aleator": str(_XML)}
breathe_default_project = "aleator"
breathe_domain_by_extension = {"h": "cpp"}
breathe_show_include = False
# For the headers' examples. Every other block names its language.
highlight_language = "cpp"

# What Breathe shows of a header and of a class, in order. By default it shows private members too.
_SECTIONS = (
    "briefdescription detaileddescription public-type public-static-attrib public-attrib "
    "public-static-func public-func friend protected-type protected-static-attrib protected-attrib "
    "protected-static-func protected-func typedef enum innerclass func var define innernamespace"
)
_HEADER = re.compile(r"\{doxygenfile\} (\S+)")

_STUBS = {
    id(getattr(member, "__func__", member)): node for member, node in _docstrings.declarations()
}


def _typed_signature(
    app: Any, what: str, name: str, member: Any, options: Any, signature: str | None, _: Any
) -> Any:
    """The compiled module's functions have their types only in the stubs."""
    node = _STUBS.get(id(getattr(member, "__func__", member)))
    if isinstance(node, ast.ClassDef):
        made_by = [f for f in node.body if isinstance(f, ast.FunctionDef) and f.name == "__init__"]
        node = made_by[0] if len(made_by) == 1 else None
        if node is None and signature:
            return "", None
    if node is None or node.returns is None or what == "property":
        return None
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", ")
    return f"({arguments})", None if what == "class" else ast.unparse(node.returns)


def _name_or_code(role: str, raw: str, text: str, *place: Any) -> Any:
    """In a docstring, a class or its method is a link. A plain word may be an argument."""
    if re.fullmatch(r"[A-Z]\w+(\.\w+)?", text):
        return PyXRefRole()("py:obj", raw, text, *place)
    return [nodes.literal(raw, text)], []


def _choose_sections(app: Any, page: str, source: list[str]) -> None:
    source[0] = _HEADER.sub(rf"\g<0>\n:sections: {_SECTIONS}", source[0])


def _check_every_header_is_shown(app: Any) -> None:
    index = ElementTree.parse(_XML / "index.xml")
    headers = {str(name.text) for name in index.iterfind("compound[@kind='file']/name")}
    # These only include others.
    headers -= {"aleator.h", "distributions.h", "estimators.h"}
    for page in Path(app.srcdir).glob("docs/reference/cpp/*.md"):
        headers -= set(_HEADER.findall(page.read_text(encoding="utf-8")))
    if headers:
        raise ValueError(f"add {sorted(headers)} to a page in docs/reference/cpp/")


def _is_no_reopened_namespace(record: logging.LogRecord) -> bool:
    """Breathe declares a namespace as a type, once for each header on a page that opens it."""
    return not re.search(r"Declaration is '\.\. cpp:type:: (aleator|ext)'", record.getMessage())


def setup(app: Any) -> None:
    logging.getLogger("sphinx.sphinx.domains.cpp").addFilter(_is_no_reopened_namespace)
    app.add_role("name", _name_or_code)
    app.connect("builder-inited", _check_every_header_is_shown)
    app.connect("source-read", _choose_sections)
    app.connect("autodoc-process-signature", _typed_signature)
