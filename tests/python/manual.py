"""Runs the Python code of a page of the manual."""

import contextlib
import doctest
import importlib.util
import io
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A block of code, and perhaps what it prints.
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text())


def run(page):
    """Runs the blocks in order, and returns their variables."""
    names = {"__name__": "__main__"}
    for code, expected in blocks(page):
        if "matplotlib" in code and importlib.util.find_spec("matplotlib") is None:
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page.name, "exec"), names)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert not expected or doctest.OutputChecker().check_output(
            expected, printed.getvalue(), flags
        ), f"{page.name} shows\n{expected}\nbut its code prints\n{printed.getvalue()}"
    return names
