"""The manual's code runs as written, and prints what the manual shows."""

import importlib.util
import re

import manual
import pytest
from manual import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These have tests of their own.
APART = ("pyro.md", "warnings.md")


def pages(condition):
    return pytest.mark.parametrize("page", [*filter(condition, PAGES)], ids=lambda page: page.name)


@pages(lambda page: manual.blocks(page) and page.name not in APART)
def test_python_code_runs_and_checks_itself(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert any("assert " in code or shown for code, shown in manual.blocks(page))
    manual.run(page)
    if importlib.util.find_spec("matplotlib"):
        for name in re.findall(r'savefig\("(.*?)"', page.read_text()):
            assert (tmp_path / name).exists() and f"(pictures/{name})" in page.read_text()


@pages(lambda page: "```cpp" in page.read_text())
def test_cpp_code_comes_from_examples_that_are_built(page):
    sources = "".join(path.read_text() for path in (ROOT / "examples").glob("*.cc"))
    for snippet in re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL):
        assert "".join(snippet.split()) in "".join(sources.split())


def test_a_page_that_shows_the_wrong_output_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint(1, 2)\n```\n\n```text\n1 ...\n```\n")
    manual.run(page)
    page.write_text("```python\nprint(1, 2)\n```\n\n```text\n2 ...\n```\n")
    with pytest.raises(AssertionError, match="its code prints"):
        manual.run(page)
