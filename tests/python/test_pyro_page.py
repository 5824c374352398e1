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


def test_a_hidden_markov_model_has_pyros_loss_gradient_and_path():
    series, lengths = 2 * torch.randn(4, 12), torch.tensor([12, 9, 5, 12])
    parameters = [torch.randn(shape, requires_grad=True) for shape in ([3], [3, 3], [3])]
    start, moves, means = parameters

    @pyro.infer.config_enumerate
    def theirs():
        logits, states = start, []
        with pyro.plate("sequences", 4):
            for t in pyro.markov(range(12)):
                with pyro.poutine.mask(mask=t < lengths):
                    z = pyro.sample(f"z{t}", pyro.distributions.Categorical(logits=logits))
                    pyro.sample(f"x{t}", pyro.distributions.Normal(means[z], 1.0), obs=series[:, t])
                logits = moves[z]
                states.append(z)
        return states

    def ours(graph):
        data = al.Plate("sequences", 4)
        logits, length = start, al.independent(lengths, 0, data)
        for t, x in enumerate(al.independent(series, 0, data)):
            with graph.mask(t < length):
                z = graph.sample("z", al.distributions.Categorical(logits=logits), plates=[data])
                graph.observe("x", al.distributions.Normal(means[z], 1.0), x)
            logits = moves[z]

    def with_gradient(loss):
        return flat([loss.detach(), gradient(loss, parameters)])

    loss = pyro.infer.TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(theirs, lambda: None)
    decode = pyro.infer.infer_discrete(theirs, first_available_dim=-2, temperature=0)
    graph = al.Graph()
    al.elbo(graph, ours, lambda graph: None)
    path = al.unwrap(torch.stack(graph.decode()["z"]))
    assert (path == torch.stack(decode(), 1))[torch.arange(12) < lengths[:, None]].all()
    assert torch.allclose(with_gradient(graph.surrogate()), with_gradient(loss), atol=1e-3)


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
