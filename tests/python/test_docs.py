"""The manual's Python examples run as written."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def run(page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    names = {}
    exec(code, names)
    return code, names


def test_python_page():
    # Without the code, the best error is the variance of the batch: 7/8.
    assert run("python.md")[1]["loss"] < 0.75


@pytest.mark.parametrize(
    "page",
    [
        "compile.md",
        "distributions.md",
        "elimination.md",
        "estimators.md",
        "extending.md",
        "foreign.md",
        "operators.md",
        "packed.md",
        "policies.md",
        "programs.md",
        "scopes.md",
        "simulators.md",
        "tracing.md",
        "variational.md",
        "warnings.md",
    ],
)
def test_pages_that_check_themselves(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "\nassert " in run(page)[0]


@pytest.mark.parametrize("page", ["tutorial.md", "extending.md"])
def test_cpp_snippets_come_from_examples_that_are_built(page):
    sources = "".join(path.read_text() for path in (DOCS.parent / "examples").glob("*.cc"))
    snippets = re.findall(r"```cpp\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert snippets
    for snippet in snippets:
        assert "".join(snippet.split()) in "".join(sources.split())
