"""Draws from torch.distributions objects, where torch's own arithmetic would bias a gradient."""

import math

import pytest
import torch
from torch import distributions as td

import aleator as al
from aleator import _replacements, _twins


def gradient(make, at, estimator, cost, particles=1):
    theta = torch.tensor(at, requires_grad=True)
    graph = al.Graph(particles)
    graph.add_cost("cost", cost(graph.sample("z", make(theta), estimator)))
    graph.backward()
    return theta.grad


def assert_mean(draw, expected):
    torch.manual_seed(0)
    runs = torch.stack([draw() for _ in range(40)])
    error = runs.std(0) / math.sqrt(len(runs))
    assert ((runs.mean(0) - torch.tensor(expected)).abs() <= 4.5 * error + 1e-5).all()
    assert (error < 0.02 * torch.tensor(expected).abs().max()).all()


CHANCES = torch.tensor([0.2, 0.3, 0.5])
ARGUMENTS = {"total_count": 3, "temperature": torch.tensor(0.7)}


@pytest.mark.parametrize("name", sorted(kind.__name__ for kind in _replacements._CLAMPED))
@pytest.mark.parametrize("form", ["probs", "logits"])
def test_a_twin_is_the_same_distribution(name, form):
    torch.manual_seed(0)
    keys = [form if " " in key else key for key in _twins.keywords_of(name)]
    original = getattr(td, name)(
        **{key: ARGUMENTS.get(key, CHANCES * (1 - 0.1 * i)) for i, key in enumerate(keys)}
    )
    value = original.sample()
    expected = original.log_prob(value)
    torch.testing.assert_close(
        _replacements.replacement(original, masked=False).log_prob(value),
        expected,
        rtol=1e-3,
        atol=1e-3,
    )


@pytest.mark.parametrize(
    ("make", "at", "cost", "expected"),
    [
        (lambda t: td.Beta(t[0], t[1]), [0.1, 0.1], lambda z: z, [2.5, -2.5]),
        (lambda t: td.Gamma(t, 1.0), 0.02, lambda z: z + 1, 1.0),
        (lambda t: td.RelaxedBernoulli(0.1, logits=t), 0.0, lambda z: (z > 0.5) * 1.0, 0.25),
    ],
)
def test_draws_that_round_to_an_end(make, at, cost, expected):
    assert_mean(lambda: gradient(make, at, al.ScoreFunction(), cost, 20_000), expected)


def test_importance_sampling_of_a_rare_event():
    estimator = al.ImportanceSampling(td.Bernoulli(0.5), 4)
    rare = math.log(1e-9)
    assert_mean(
        lambda: gradient(lambda t: td.Bernoulli(t.exp()), rare, estimator, lambda z: 1e9 * z, 500),
        1.0,
    )


def test_certain_outcomes():
    exact = gradient(lambda t: td.Binomial(3, t), [0.0, 1.0], al.Enumerate(), torch.sum)
    torch.testing.assert_close(exact, torch.tensor([3.0, 3.0]))

    class Mine(td.Bernoulli):
        pass

    never = [-math.inf, 0.0]
    assert_mean(
        lambda: gradient(
            lambda t: td.Bernoulli(logits=t), never, al.Deduplicated(), torch.sum, 500
        ),
        [0.0, 0.25],
    )
    # A subclass keeps torch's log_prob, which is NaN here.
    with pytest.raises(RuntimeError, match=r"finite|NaN|nan"):
        gradient(lambda t: Mine(logits=t), never, al.Deduplicated(), torch.sum)


@pytest.mark.parametrize("estimator", [al.ScoreFunction(), al.Lax()])
def test_a_transform_that_moves_an_end(estimator):
    def shifted(base):
        return lambda t: td.TransformedDistribution(base, td.AffineTransform(t, 1.0))

    for base in (td.Exponential(1.0), td.Uniform(0.0, 1.0), td.LogNormal(0.0, 1.0)):
        with pytest.raises(RuntimeError, match="moves"):
            gradient(shifted(base), 0.5, estimator, torch.sum)
    assert_mean(
        lambda: gradient(shifted(td.Gumbel(0.0, 1.0)), 0.5, estimator, torch.sum, 2000), 1.0
    )


def test_a_parameter_that_only_a_closure_holds():
    def make(theta):
        class Shift(td.AffineTransform):
            def _call(self, x):
                return x + theta

            def _inverse(self, y):
                return y - theta

        return td.TransformedDistribution(td.Normal(0.0, 1.0), Shift(0.0, 1.0))

    assert_mean(lambda: gradient(make, 0.5, al.Lax(), torch.square, 5000), 1.0)
