"""The smallest programs for faults that test_crossed_features.py found."""

import pytest
import torch
from torch.testing import assert_close

import aleator as al
from aleator.distributions import Bernoulli


def test_a_merged_state_is_merged_again_in_float64():
    logits = torch.tensor([0.3, -0.5, 1.0], dtype=torch.float64, requires_grad=True)
    graph, each = al.Graph(), al.independent(logits, 0, "data")
    z = graph.sample("z", Bernoulli(logits=each), al.Marginalize())
    graph.add_cost("cost", al.merge(al.merge(z)) * each)
    exact = (logits.sigmoid() * logits).mean()
    assert_close(graph.backward(), exact.detach())
    assert_close(logits.grad, torch.autograd.grad(exact, logits)[0])


@pytest.mark.parametrize("estimator", [al.Enumerate(), al.ScoreFunction()], ids=repr)
def test_a_draw_follows_a_merge_of_enumerate_below_marginalize(estimator):
    """Nothing here reads a value from before the merge."""
    logit, graph = torch.tensor(0.3, requires_grad=True), al.Graph()
    first = graph.sample("first", Bernoulli(logits=logit), al.Marginalize())
    second = graph.sample("second", Bernoulli(logits=logit + first), al.Enumerate())
    # The last draw copies the state, so that a sampled estimate is exact too.
    last = graph.sample("last", Bernoulli(logits=100 * al.merge(second) - 50), estimator)
    graph.add_cost("cost", last)
    chance = logit.sigmoid()
    exact = chance * (logit + 1).sigmoid() + (1 - chance) * chance
    assert_close(graph.backward(), exact.detach())
    assert_close(logit.grad, torch.autograd.grad(exact, logit)[0])


def test_a_mask_over_time_refuses_a_cost_without_time():
    """As with any other estimator, though a marginalized value does not show the ordered plate."""
    logits, graph = torch.zeros(2, requires_grad=True), al.Graph()
    each = al.wrap(logits, al.Plate("time", 2, ordered=True))
    alive = graph.sample("alive", Bernoulli(logits=each), al.Marginalize())
    with graph.mask(alive > 0), pytest.raises(RuntimeError, match="mask has the ordered plate"):
        graph.add_cost("cost", 1.0)


def test_marginalize_below_lanes_is_refused_by_name_under_an_older_mask():
    """Advice to expand the older value would not help, since the draw is refused either way."""
    coin, graph = Bernoulli(logits=torch.zeros((), requires_grad=True)), al.Graph()
    older = graph.sample("older", coin, al.Coupled())
    newer = graph.sample("newer", coin, al.Coupled())
    refused = pytest.raises(RuntimeError, match="cannot depend on a draw made with Coupled")
    with graph.mask(older > 0), refused:
        graph.sample("last", Bernoulli(logits=newer), al.Marginalize())
