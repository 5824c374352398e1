"""PlackettLuce and KSubset against their definitions, by listing every outcome."""

import copy
import itertools
import math
import pickle

import pytest
import torch
from torch.testing import assert_close

import aleator as al
from aleator.distributions import KSubset, PlackettLuce

pytestmark = pytest.mark.usefixtures("float64")
FAMILIES = pytest.mark.parametrize("family", [PlackettLuce, KSubset])
SIZES = pytest.mark.parametrize(("n", "k"), [(1, 1), (4, 1), (4, 4), (5, 2), (6, 3), (5, 4)])


def listed(family, logits, k):
    """Every outcome and its probability."""
    w, items = logits.exp(), range(len(logits))
    if family is KSubset:
        subsets = list(itertools.combinations(items, k))
        weights = torch.stack([w[list(subset)].prod() for subset in subsets])
        values = torch.tensor([[float(i in subset) for i in items] for subset in subsets])
        return values, weights / weights.sum()
    orders = list(itertools.permutations(items, k))

    def chance(order):
        return math.prod(
            w[i] / sum(w[j] for j in items if j not in order[:t]) for t, i in enumerate(order)
        )

    return torch.tensor(orders), torch.stack([chance(order) for order in orders])


@FAMILIES
@SIZES
def test_probabilities_and_their_derivatives(family, n, k):
    logits = torch.randn(n, requires_grad=True)
    values, p = listed(family, logits, k)
    d = family(logits, k)
    assert_close(d.log_prob(values), p.log())
    assert sorted(d.enumerate_support().tolist()) == sorted(values.tolist())
    assert d.support.check(values).all()
    assert_close(d.mode, values[p.argmax()])
    assert torch.autograd.gradgradcheck(lambda t: family(t, k).log_prob(values[-1]), logits)
    assert torch.autograd.gradcheck(lambda t: family(t, k).log_prob(values[-1]), logits)
    if family is KSubset:
        assert_close((d.mean, d.entropy()), (p @ values, -p @ p.log()))
        assert_close(d.variance, p @ (values - p @ values).square())


@FAMILIES
@pytest.mark.parametrize(("n", "k"), [(4, 1), (5, 2), (5, 3)])
def test_draws_have_those_probabilities(family, n, k):
    logits, draws = 0.7 * torch.randn(2, n), 100_000
    sample = family(logits, k).sample((draws,))
    for row, scale in itertools.product(range(2), (1, 1.2)):
        values, p = listed(family, logits[row] * scale, k)
        seen = (sample[:, row, None] == values).all(2).double().mean(0)
        assert ((seen - p).abs() <= 5 * (p * (1 - p) / draws).sqrt()).all() == (scale == 1)


@FAMILIES
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("never", [-math.inf, "lowest"])
def test_extreme_and_impossible_items(family, dtype, never):
    never = torch.finfo(dtype).min if never == "lowest" else never
    logits = torch.tensor([512, never, 0, 1, never], dtype=dtype, requires_grad=True)
    d = family(logits, 2)
    sample = d.sample((200,))
    chosen = sample.nonzero()[:, 1] if family is KSubset else sample
    assert set(chosen.flatten().tolist()) == {0, 2, 3}
    likely, impossible = torch.tensor(
        [[1, 0, 0, 1, 0], [1, 1, 0, 0, 0]] if family is KSubset else [[0, 3], [0, 1]]
    )
    assert d.log_prob(impossible) == -math.inf
    log_prob = d.log_prob(likely)
    assert_close(log_prob, torch.tensor(1.0).sigmoid().log().to(dtype))
    share = 1 / (1 + math.e)
    assert_close(
        torch.autograd.grad(log_prob, logits)[0],
        torch.tensor([0, 0, -share, share, 0], dtype=dtype),
    )


@FAMILIES
@pytest.mark.parametrize("estimator", [al.Enumerate(), al.UnorderedSet(12), al.ScoreFunction(4)])
def test_in_a_graph_under_a_data_plate(family, estimator):
    logits, runs = torch.randn(4, requires_grad=True), 3000
    values, p = listed(family, logits, 2)
    weights = torch.randn(values.size(1))
    exact = torch.autograd.grad(p @ (values * weights).sum(1).square(), logits)[0]
    leaf, graph = logits.detach().repeat(runs, 1).requires_grad_(), al.Graph(strict=True)
    z = graph.sample("z", family(al.independent(leaf, 0, "data"), 2), estimator)
    graph.add_cost("cost", (z * weights).sum().square())
    graph.backward()
    got = leaf.grad * runs
    tolerance = 5 * got.std(0) / runs**0.5 + 1e-9
    assert ((got.mean(0) - exact).abs() <= tolerance).all() and (exact.abs() > tolerance).any()


@FAMILIES
def test_as_an_object(family):
    d = family(torch.randn(2, 5), 3)
    value = d.sample()
    for twin in (copy.deepcopy(d), pickle.loads(pickle.dumps(d)), d.expand([4, 2])):
        assert_close(twin.log_prob(value), d.log_prob(value).expand(twin.batch_shape))


@FAMILIES
def test_bad_input(family):
    logits = torch.zeros(4)
    for k in (0, 5):
        with pytest.raises(RuntimeError, match="k must be from 1 to the number of items"):
            family(logits, k)
    with pytest.raises(ValueError, match="at least k finite"):
        family(torch.tensor([0, -math.inf, -math.inf]), 2)
    with pytest.raises(ValueError, match="logits"):
        family(logits * math.nan, 2)
    for value in [[1.0, 1, 1, 0], [2.0, 0, 0, 0]] if family is KSubset else [[1, 1], [0, 4]]:
        with pytest.raises(ValueError, match="value"):
            family(logits, 2).log_prob(torch.tensor(value))
    with pytest.raises(RuntimeError, match=r"too many|max_elements"):
        al.Graph().sample("z", family(torch.zeros(200), 20), al.Enumerate())


@pytest.mark.parametrize("form", ["logits", "probs"])
def test_a_categorical_of_many_classes(form):
    classes, draws = torch.tensor([0, 4687, 4688, 77_777, 149_999]), 20_000
    p = torch.tensor([0.1, 0.2, 0.3, 0.15, 0.25])
    table = torch.zeros(150_000).index_put((classes,), p).float()
    d = al.distributions.Categorical(**{form: table.log() if form == "logits" else table})
    seen = (d.sample((draws,))[:, None] == classes).double().mean(0)
    assert_close(seen.sum(), torch.tensor(1.0))
    tolerance = 5 * (p * (1 - p) / draws).sqrt()
    assert ((seen - p).abs() <= tolerance).all() and ((seen - 1.1 * p).abs() > tolerance).any()
