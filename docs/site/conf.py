"""Sphinx's settings. build.sh gives it the pages, Doxygen's XML and the built module."""

import ast
import os
from typing import Any

import aleator
from aleator import _docstrings

project = "Aleator"
release = aleator.__version__
extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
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

breathe_projects = {"aleator": os.environ["ALEATOR_DOXYGEN_OUTPUT"] + "/xml"}
breathe_default_project = "aleator"

_STUBS = {
    id(getattr(member, "__func__", member)): node for member, node in _docstrings.declarations()
}


def _typed_signature(app: Any, what: str, name: str, member: Any, *_: Any) -> Any:
    """The compiled module's functions have their types only in the stubs."""
    node = _STUBS.get(id(member))
    if isinstance(node, ast.ClassDef):
        made_by = [f for f in node.body if isinstance(f, ast.FunctionDef) and f.name == "__init__"]
        node = made_by[0] if len(made_by) == 1 else None
        if node is None:
            return "", None
    if node is None or node.returns is None or what == "property":
        return None
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", ")
    return f"({arguments})", None if what == "class" else ast.unparse(node.returns)


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", _typed_signature)
