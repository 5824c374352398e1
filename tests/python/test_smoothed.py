"""Smoothed beside closed forms, and beside the same derivative written by hand."""

import math

import pytest
import torch
from monte_carlo import assert_unbiased, gradient

import aleator as al

FAMILIES = {
    "Binomial": lambda d, a: d.Binomial(torch.tensor([30.0, 0, 7]), logits=a),
    "Binomial probs": lambda d, a: d.Binomial(12, probs=a.sigmoid()),
    "Poisson": lambda d, a: d.Poisson(5 * a.exp()),
    "Geometric": lambda d, a: d.Geometric(logits=a),
    "NegativeBinomial": lambda d, a: d.NegativeBinomial(a.exp(), logits=a),
    "Multinomial": lambda d, a: d.Multinomial(20, logits=a),
    "Independent": lambda d, a: d.Independent(d.Poisson(a.exp()), 1),
}


@pytest.mark.parametrize("library", [al.distributions, torch.distributions])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_exact_draw_with_the_derivative_of_its_log_mean(family, library):
    a = torch.tensor([0.3, -0.8, 1.1], dtype=torch.float64, requires_grad=True)
    graphs = [al.Graph(generator=torch.Generator().manual_seed(1)) for _ in range(2)]
    x, plain = (
        graph.sample("x", FAMILIES[family](library, a), estimator)
        for graph, estimator in zip(graphs, [al.Smoothed(50), al.ScoreFunction(50)], strict=True)
    )
    graphs[0].add_cost("cost", x.sin().sum())
    found = gradient(graphs[0].surrogate(), [a])
    counts = al.unwrap(plain)
    assert torch.equal(al.unwrap(x), counts)
    mean = FAMILIES[family](torch.distributions, a).mean
    by_hand = (counts.cos() * counts * torch.where(mean > 0, mean, 1).log()).sum(1).mean()
    torch.testing.assert_close(found, gradient(by_hand, [a]))


def test_a_linear_chain_through_total_count_has_no_bias():
    rate, p = (torch.tensor(x, requires_grad=True) for x in (4.0, 0.7))

    def estimate():
        graph = al.Graph(particles=500, strict=True)
        x = graph.sample("born", al.distributions.Poisson(rate), al.Smoothed())
        for _ in range(5):
            x = graph.sample("left", al.distributions.Binomial(x, probs=p), al.Smoothed())
        graph.add_cost("left", x)
        return gradient(graph.surrogate(), [rate, p])

    assert_unbiased(estimate, gradient(rate * p**5, [rate, p]))


def test_the_large_epidemic_is_within_3_percent():
    beta, graph = torch.tensor(0.25, requires_grad=True), al.Graph(particles=10_000, strict=True)
    s, i = torch.tensor(990.0), torch.tensor(10.0)
    for _ in range(100):
        chance = -torch.expm1(-beta * i / 1000)
        ill = graph.sample("ill", torch.distributions.Binomial(s, chance), al.Smoothed())
        recovery = al.distributions.Binomial(i, probs=-math.expm1(-0.1))
        s, i = s - ill, i + ill - graph.sample("well", recovery, al.Smoothed())
        graph.add_cost("infected", i / 1000)
    graph.backward()
    # The standard error is 0.04.
    assert beta.grad.item() == pytest.approx(13.8, rel=0.03)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_a_mean_of_0_gives_no_nan(dtype):
    d = al.distributions
    zero, half = (torch.tensor(x, dtype=dtype, requires_grad=True) for x in (0.0, 0.5))
    graph = al.Graph(particles=3)
    for distribution in (
        d.Poisson(zero),
        d.Binomial(5, probs=zero),
        d.Binomial(zero, probs=half),
        d.Geometric(probs=1 - zero),
        d.NegativeBinomial(zero, probs=half),
        d.Multinomial(0, probs=torch.stack([zero, half])),
    ):
        x = graph.sample("x", distribution, al.Smoothed())
        assert x.dtype == dtype
        graph.add_cost("x", x.sum())
    assert graph.backward() == zero.grad == half.grad == 0


def test_masks_and_data_plates():
    rates = torch.tensor([2.0, 3.0, 4.0], requires_grad=True)
    graph, data = al.Graph(particles=7), al.Plate("data", 3)
    with graph.mask(al.wrap(torch.tensor([True, False, True]), [data])):
        x = graph.sample("x", al.distributions.Poisson(al.wrap(rates, [data])), al.Smoothed())
        graph.add_cost("x", x)
    graph.backward()
    expected = al.unwrap(x, [graph.particles, data]).mean(0) / rates / 3 * torch.tensor([1, 0, 1])
    torch.testing.assert_close(rates.grad, expected)


def test_it_says_that_it_is_biased_and_what_it_cannot_do():
    assert al.Smoothed().biased
    graph, rate = al.Graph(), torch.tensor(3.0, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"Smoothed needs a Binomial.*this Bernoulli"):
        graph.sample("z", al.distributions.Bernoulli(logits=rate), al.Smoothed())
    x = graph.sample("x", al.distributions.Poisson(rate), al.Smoothed())
    with pytest.raises(RuntimeError, match="no differentiable path"):
        graph.add_cost("extinct", x == 0)
    graph.add_cost("x", x**2)
    (first,) = torch.autograd.grad(graph.surrogate(), rate, create_graph=True)
    with pytest.raises(RuntimeError, match="only first derivatives"):
        first.backward()
