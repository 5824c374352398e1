"""What a notebook shows of a graph and of the checker's report."""

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

import aleator as al
from aleator import _notebook

MARKUP = "<script>é & 'x'</script>"


def graph_named(name):
    graph = al.Graph()
    graph.add_cost("cost", graph.sample(name, al.distributions.Bernoulli(0.5), al.ScoreFunction(4)))
    return graph


@pytest.mark.skipif("ALEATOR_DOT" not in os.environ, reason="needs ALEATOR_EXTRAS=1")
def test_a_graph_shows_its_diagram(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(os.environ["ALEATOR_DOT"]).parent))
    graph = graph_named(MARKUP)
    shown = graph._repr_mimebundle_(include=None, exclude=None)
    picture = ElementTree.fromstring(shown["image/svg+xml"])
    texts = [element.text for element in picture.iterfind(".//{*}text")]
    assert any(MARKUP in text for text in texts) and "cost" in texts
    assert picture.find(".//{*}script") is None
    assert shown["text/plain"] == repr(graph)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "install Graphviz"),
        ("echo broken >&2; exit 1", "Graphviz failed: broken"),
        (f"exec {shutil.which('sleep')} 60", "run the model for fewer steps"),
    ],
)
def test_a_graph_says_why_it_has_no_diagram(script, reason, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    if script:
        (tmp_path / "dot").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "dot").chmod(0o755)
        monkeypatch.setattr(_notebook, "_SECONDS", 0.1 if "sleep" in script else 60)
    graph = graph_named("z")
    shown = graph._repr_mimebundle_()
    assert list(shown) == ["text/plain"]
    assert shown["text/plain"].startswith(repr(graph)) and reason in shown["text/plain"]


def test_a_report_shows_its_table():
    logit = torch.tensor(1.0, requires_grad=True)

    def model(graph, estimator):
        graph.add_cost(
            "cost", graph.sample("z", al.distributions.Bernoulli(logits=logit), estimator)
        )

    estimators = {MARKUP: al.ScoreFunction(4), f"refused {MARKUP}": al.Pathwise()}
    report = al.check_estimators(model, [logit], estimators, runs=20)
    page = ElementTree.fromstring(f"<div>{report._repr_html_()}</div>")
    assert page.find(".//script") is None
    rows = [[cell.text or "" for cell in row] for row in page.iterfind(".//tr")]
    assert [row[0] for row in rows] == ["estimator", *estimators]
    assert float(rows[1][rows[0].index("mean")]) == pytest.approx(report.checks[0].mean, rel=1e-3)
    assert " ".join(page.itertext()).split() == report.table().split()
