"""What outlives a training step follows its parameters and its options, as one made anew does."""

import copy
import pickle

import pytest
import torch
import torch.distributions as D
from test_distributions import FAMILIES
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A


def gradients(distribution_of, parameters, steps=3):
    """Those of a few steps, between which an optimiser moves the parameters."""
    torch.manual_seed(0)
    found = []
    for _ in range(steps):
        graph, distribution = al.Graph(4), distribution_of()
        z = graph.sample("z", distribution)
        graph.add_cost("c", z.float().square().sum() + distribution.log_prob(z).sum())
        found += [graph.backward(), *(p.grad for p in parameters)]
        with torch.no_grad():
            for p in parameters:
                p.mul_(0.9).grad = None
    return found


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_kept_distribution(name, dtype):
    def arguments():
        keywords = {
            key: value
            if isinstance(value, int)
            else torch.tensor(value, dtype=dtype, requires_grad=key != "total_count")
            for key, value in FAMILIES[name][0].items()
        }
        return keywords, [t for t in keywords.values() if getattr(t, "requires_grad", False)]

    keywords, parameters = arguments()
    expected = gradients(lambda: getattr(A, name)(**keywords), parameters)
    keywords, parameters = arguments()
    kept = getattr(A, name)(**keywords)
    assert_close(gradients(lambda: kept, parameters), expected, equal_nan=True)


def test_a_transform_with_a_cache():
    def run(cache_size):
        scale = torch.tensor(2.0, requires_grad=True)
        parts = [D.AffineTransform(0.0, scale, cache_size=cache_size), D.ExpTransform(cache_size)]
        return gradients(lambda: D.TransformedDistribution(D.Normal(0.0, 0.2), parts), [scale])

    assert_close(run(1), run(0))


@pytest.mark.parametrize(
    "flow",
    ["planar", "radial", "spline", "affine_autoregressive", "affine_coupling", "householder"],
)
def test_a_flow_of_pyros(flow):
    transforms = pytest.importorskip("pyro.distributions.transforms")
    kept, base = getattr(transforms, flow)(2), D.Independent(D.Normal(torch.zeros(2), 1.0), 1)
    for step in range(3):
        torch.manual_seed(step)
        graph = al.Graph()
        z = graph.sample("z", D.TransformedDistribution(base, [kept]))
        graph.add_cost("c", z.square().sum())
        found = torch.autograd.grad(
            graph.surrogate(), list(kept.parameters()), materialize_grads=True
        )
        torch.manual_seed(step)
        plain = kept(base.rsample()).square().sum()
        assert_close(
            found, torch.autograd.grad(plain, list(kept.parameters()), materialize_grads=True)
        )


def gradient_by(estimator, compiled=None):
    torch.manual_seed(0)
    LOGITS.grad = None
    if compiled:
        compiled()
    else:
        choose(graph := al.Graph(), estimator)
        graph.backward()
    return LOGITS.grad


LOGITS = torch.tensor([0.3, -0.2, 0.1], requires_grad=True)


def choose(graph, estimator):
    z = graph.sample("z", A.OneHotCategorical(logits=LOGITS), estimator)
    graph.add_cost("c", (z @ torch.arange(3.0) + 1).square())


@pytest.mark.parametrize(
    ("kind", "before", "option", "value"),
    [
        (al.GumbelSoftmax, {}, "temperature", 0.2),
        (al.GumbelSoftmax, {"temperature": 0.5}, "hard", True),
        (al.ScoreFunction, {"samples": 2}, "samples", 9),
        (al.ScoreFunction, {"samples": 9}, "baseline", al.NoBaseline()),
        (al.WithoutReplacement, {"samples": 2}, "samples", 3),
    ],
)
def test_assigning_an_option(kind, before, option, value):
    estimator = kind(**before)
    step = al.compile(lambda graph: choose(graph, estimator))
    old = [gradient_by(estimator, step) for _ in range(3)][-1]
    setattr(estimator, option, value)
    expected = gradient_by(kind(**before | {option: value}))
    assert getattr(estimator, option) is value and not torch.allclose(old, expected)
    for one in (estimator, copy.deepcopy(estimator), pickle.loads(pickle.dumps(estimator))):
        assert_close(gradient_by(one), expected)
    assert_close(gradient_by(estimator, step), expected)


def test_an_assignment_that_is_refused_changes_nothing():
    estimator, baseline = al.GumbelSoftmax(0.5), al.MovingAverage(0.5)
    with pytest.raises(RuntimeError, match="temperature"):
        estimator.temperature = -1
    with pytest.raises(AttributeError, match="make a new one"):
        baseline.decay = 0.9
    assert (estimator.temperature, baseline.decay) == (0.5, 0.5)
    assert_close(gradient_by(estimator), gradient_by(al.GumbelSoftmax(0.5)))
