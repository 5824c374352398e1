"""The manual's models agree with their twins in Pyro.

This is a file of its own, because importing Pyro patches torch.
"""

import manual
import pytest

pytest.importorskip("pyro")


def test_the_page_runs_and_checks_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = manual.ROOT / "docs/pyro.md"
    assert any("assert" in code for code, _ in manual.blocks(page))
    manual.run(page)
