"""Densities of float32 draws that round to an end of their support, against closed forms."""

import pytest
import torch
import torch.distributions as T
from monte_carlo import assert_unbiased, flat, gradient

import aleator as al
import aleator.distributions as D

PARTICLES = 20_000
THREE = torch.ones(3)

# Each makes a family of a concentration, and gives the mean log-likelihood of some evidence too.
FAMILIES = {
    "Dirichlet": (
        lambda m, c: m.Dirichlet(c * THREE),
        lambda graph, z: graph.observe("y", D.Categorical(z), torch.tensor(1)),
        lambda c: c.digamma() - (3 * c).digamma(),
    ),
    "Beta": (
        lambda m, c: m.Beta(c, c),
        lambda graph, z: graph.observe("y", D.Bernoulli(z), torch.tensor(0.0)),
        lambda c: c.digamma() - (2 * c).digamma(),
    ),
    "Gamma": (
        lambda m, c: m.Gamma(c, 1.0),
        lambda graph, z: graph.observe("y", D.Poisson(z), torch.tensor(1.0)),
        lambda c: c.digamma() - c,
    ),
}
ESTIMATORS = {"default": lambda: None, "Pathwise": al.Pathwise, "scored": al.ScoreFunction}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", FAMILIES)
def test_the_elbo_of_a_sparse_guide(name, estimator):
    torch.manual_seed(0)
    family, observe, likelihood = FAMILIES[name]
    c, prior = torch.tensor(0.02, requires_grad=True), torch.tensor(0.3)
    # One family is torch's, which a graph takes for its own.
    module = T if name == "Gamma" else D

    def estimate():
        graph = al.Graph(PARTICLES)
        al.elbo(
            graph,
            lambda graph: observe(graph, graph.sample("z", family(module, prior))),
            lambda graph: graph.sample("z", family(module, c), ESTIMATORS[estimator]()),
        )
        loss = graph.surrogate()
        return flat([loss.detach(), gradient(loss, [c])])

    exact = T.kl_divergence(family(T, c), family(T, prior)) - likelihood(c)
    assert_unbiased(estimate, flat([exact.detach(), gradient(exact, [c])]), runs=20)


def by_hand(graph, c, scoped=False):
    q = D.Beta(c, c)
    z = q.rsample([PARTICLES]) if scoped else graph.sample("z", q)
    mixture = D.MixtureSameFamily(D.Categorical(torch.ones(2)), D.Beta(torch.full([2], 0.3), 0.3))
    return (D.Independent(q, 0).log_prob(z) - mixture.log_prob(z)).mean()


@pytest.mark.parametrize("way", ["plain", "masked", "scope", "compiled"])
def test_a_divergence_that_is_written_by_hand(way):
    torch.manual_seed(0)
    c = torch.tensor(0.02, requires_grad=True)

    def model(graph):
        if way == "scope":
            with graph:
                return graph.add_cost("kl", by_hand(graph, c, scoped=True))
        if way == "masked":
            with graph.mask(torch.tensor(True)):
                return al.elbo(
                    graph,
                    lambda g: g.sample("z", D.Beta(0.3, 0.3)),
                    lambda g: g.sample("z", D.Beta(c, c)),
                )
        return graph.add_cost("kl", by_hand(graph, c))

    step = al.compile(lambda graph: [model(graph), None][1], particles=PARTICLES)

    def estimate():
        c.grad = None
        if way == "compiled":
            step()
        else:
            graph = al.Graph(1 if way == "scope" else PARTICLES)
            model(graph)
            graph.backward()
        return c.grad

    exact = T.kl_divergence(T.Beta(c, c), T.Beta(0.3, 0.3))
    assert_unbiased(estimate, torch.autograd.grad(exact, c)[0], runs=20)


def test_a_draw_that_was_written_to_has_the_density_of_its_value():
    torch.manual_seed(0)
    z = al.Graph(1000).sample("z", D.Gamma(0.01, 1.0))
    z.fill_(1e-30)
    expected = T.Gamma(0.5, 1.0).log_prob(al.unwrap(z))
    torch.testing.assert_close(al.unwrap(D.Gamma(0.5, 1.0).log_prob(z)), expected)
