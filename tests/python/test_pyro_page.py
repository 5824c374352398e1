"""The manual's models agree with their twins in Pyro.

This is a file of its own, because importing Pyro patches torch.
"""

import manual
import pytest
import torch
from monte_carlo import assert_unbiased, flat, gradient

import aleator as al

pyro = pytest.importorskip("pyro")


def test_the_page_runs_and_checks_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = manual.ROOT / "docs/pyro.md"
    assert any("assert" in code for code, _ in manual.blocks(page))
    names = manual.run(page)
    # Its check of the minibatch would have seen the prior on the means left out, or counted twice.
    assert (names["means"].abs() / 0.2**2 > 5 * names["errors"][4:7]).any()


@pytest.mark.parametrize("kind", ["planar", "radial", "affine_autoregressive", "spline"])
def test_pyros_flows_are_guides_with_an_inverse_or_without(kind):
    flow = getattr(pyro.distributions.transforms, kind)(2)
    base, target = (torch.distributions.Normal(torch.full((2,), loc), 1.0) for loc in (0.0, 1.0))
    q = pyro.distributions.TransformedDistribution(base, [flow])

    def with_gradient(loss):
        return flat([loss.detach(), gradient(loss, [*flow.parameters()])])

    def estimate():
        graph = al.Graph(500)
        al.elbo(graph, lambda graph: graph.sample("z", target), lambda graph: graph.sample("z", q))
        return with_gradient(graph.surrogate())

    z = q.rsample((400_000,))
    exact = with_gradient(
        (q.log_prob(z).view(len(z), -1).sum(1) - target.log_prob(z).sum(1)).mean()
    )
    assert_unbiased(estimate, exact, runs=20)
