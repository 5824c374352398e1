"""The manual's code runs as written, and prints what the manual shows."""

import importlib.util
import re

import manual
import pytest
import torch
from manual import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These have tests of their own.
APART = ("pyro.md", "simulators.md", "warnings.md")


def pages(condition):
    return pytest.mark.parametrize("page", [*filter(condition, PAGES)], ids=lambda page: page.name)


def run_in(folder, page, monkeypatch):
    monkeypatch.chdir(folder)
    assert any("assert " in code or shown for code, shown in manual.blocks(page))
    names = manual.run(page)
    if importlib.util.find_spec("matplotlib"):
        for name in re.findall(r'savefig\("(.*?)"', page.read_text()):
            assert (folder / name).exists() and f"(pictures/{name})" in page.read_text()
    return names


@pages(lambda page: manual.blocks(page) and page.name not in APART)
def test_python_code_runs_and_checks_itself(page, tmp_path, monkeypatch):
    run_in(tmp_path, page, monkeypatch)


def test_the_guide_to_simulators_finds_the_best_rates_of_its_epidemic(tmp_path, monkeypatch):
    names = run_in(tmp_path, ROOT / "docs/simulators.md", monkeypatch)
    in_bed, contact, recovery = (names[name] for name in ("in_bed", "contact", "recovery"))

    def error(contact, recovery):
        s, i, means = torch.full((4000,), 760.0), torch.full((4000,), 3.0), []
        for _ in range(53):
            means.append(i.mean())
            ill = torch.binomial(s, 1 - torch.exp(-contact * i / (4 * 763)))
            s, i = s - ill, i + ill - torch.binomial(i, 1 - torch.exp(-recovery / 4).expand(4000))
        return (torch.stack(means[::4]) - in_bed).square().mean()

    fitted = error(contact, recovery)
    assert fitted < 0.05 * in_bed.var()
    for factor in (0.9, 1.1):
        assert fitted < min(error(factor * contact, recovery), error(contact, factor * recovery))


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
