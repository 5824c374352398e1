"""Every public name is in the reference, and says what it does and what it takes."""

import doctest
import inspect
import re

import pytest
import torch
from manual import ROOT

import aleator as al

MODULES = (al, al.distributions, al.foreign, al.distributed)


def is_ours(thing):
    is_definition = inspect.isclass(thing) or inspect.isroutine(thing)
    return is_definition and thing.__module__.startswith("aleator")


def public_names():
    found = {"aleator.max": al.max, "aleator.compile": al.compile}
    for module in MODULES:
        for name in module.__all__:
            thing = getattr(module, name)
            if is_ours(thing) and not any(thing is known for known in found.values()):
                found[f"{module.__name__}.{name}"] = thing
    return found


def members(name, thing):
    """It, and what it adds to its bases."""
    yield name, thing
    for key, member in vars(thing).items() if inspect.isclass(thing) else ():
        is_new = not any(hasattr(base, key) for base in thing.__bases__)
        has_text = isinstance(member, property | type) or inspect.isroutine(member)
        # A distribution's parameters are in its class's docstring.
        is_listed = re.search(rf"^ +{key}\b.*:", thing.__doc__ or "", re.MULTILINE)
        if has_text and not key.startswith("_") and (member.__doc__ or (is_new and not is_listed)):
            yield from members(f"{name}.{key}", getattr(thing, key))


NAMES = public_names()


def faults(name, thing):
    text = thing.__doc__ or ""
    if not text.strip():
        return [f"{name} has no docstring"]
    function = vars(thing).get("__init__") if inspect.isclass(thing) else thing
    if not callable(function) and not inspect.isroutine(function):
        return []
    if inspect.isclass(thing):
        function = thing.__init__
    try:
        arguments = inspect.signature(function).parameters
    except ValueError:
        return [f"{name} has no signature"]
    return [
        f"{name} does not explain `{argument}`"
        for argument, kind in arguments.items()
        if argument not in ("self", "args", "kwargs")
        and not argument.startswith("_")
        and not re.search(rf"^ +\**{argument}:", text, re.MULTILINE)
    ]


def test_the_reference_lists_every_public_name():
    pages = "".join(page.read_text() for page in (ROOT / "docs/reference/python").glob("*.rst"))
    assert sorted(re.findall(r"^\.\. auto\w+:: (.*)$", pages, re.MULTILINE)) == sorted(NAMES)


def test_every_public_name_explains_itself_and_its_arguments():
    everything = [member for name in NAMES for member in members(name, NAMES[name])]
    assert [fault for member in everything for fault in faults(*member)] == []


def test_a_missing_docstring_or_argument_is_a_fault():
    def partly(x, y):
        """Does something.

        Args:
            x: The first.
        """

    assert faults("f", lambda: None) == ["f has no docstring"]
    assert faults("f", partly) == ["f does not explain `y`"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        pytest.param(name, member.__doc__, id=name)
        for public in NAMES
        for name, member in members(public, NAMES[public])
        if ">>>" in (member.__doc__ or "")
    ],
)
def test_examples(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"torch": torch, "al": al, "D": al.distributions}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert result.attempted > 0 and result.failed == 0


def test_compiled_functions_have_signatures():
    assert str(inspect.signature(al.wrap)) == "(t, plates=())"
    assert str(inspect.signature(al.Plate.__init__)) == (
        "(self, name, size, weights=None, *, ordered=False, total=None)"
    )
    assert str(inspect.signature(al.ScoreFunction)) == "(samples=1, baseline=None)"
