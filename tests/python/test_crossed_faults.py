"""The smallest programs for faults where features cross. test_crossed_features.py found most."""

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


def test_marginalize_over_an_added_plate_of_time_keeps_its_precision():
    data, time = al.Plate("data", 100_000), al.Plate("time", 2, ordered=True)
    graph, chance = al.Graph(), al.wrap(torch.full((data.size,), 0.3), data)
    z = graph.sample("z", Bernoulli(chance), al.Marginalize(), plates=[time])
    graph.add_cost("cost", z + 1)
    assert_close(graph.backward(), torch.tensor(2.6))


def test_a_critic_follows_coupled_over_time():
    logits, runs = torch.tensor([0.1, 0.2], requires_grad=True), al.Plate("runs", 40_000)
    graph, each = al.Graph(), al.expand(al.wrap(logits, al.Plate("time", 2, ordered=True)), runs)
    first = graph.sample("first", Bernoulli(logits=each), al.Coupled())
    estimator = al.ScoreFunction(baseline=al.Critic(each.detach()))
    graph.add_cost("cost", graph.sample("second", Bernoulli(logits=each + first), estimator))
    graph.backward()
    chance = logits.sigmoid()
    exact = (chance * (logits + 1).sigmoid() + (1 - chance) * chance).sum()
    # One run's estimate has a standard deviation below 1.
    assert_close(logits.grad, torch.autograd.grad(exact, logits)[0], atol=5 / 200, rtol=0)


@pytest.mark.parametrize("block", ["condition", "intervene"])
def test_a_draw_below_a_fixed_one_is_still_made_for_each_datum(block):
    data, graph = al.Plate("data", 3), al.Graph()
    with getattr(graph, block)({"treated": 1.0}):
        treated = graph.sample("treated", Bernoulli(al.wrap(torch.full((3,), 0.5), data)))
        cured = graph.sample("cured", Bernoulli(0.2 + 0.3 * treated))
    assert al.plates(cured) == [data]


class Change(al.Handler):
    def __init__(self, **changes):
        self.changes = changes

    def handle(self, site):
        return site.replace(**self.changes).run()


def draw_in_a_scope(handler):
    """A fair coin by torch's own sampler, or None if the handler's change is refused."""
    coin = torch.distributions.Bernoulli(logits=torch.zeros((), requires_grad=True))
    try:
        with al.Graph(particles=64) as graph, graph.handle(handler):
            return coin.sample()
    except RuntimeError as error:
        assert "torch has made this draw already" in str(error)
        return None


def test_another_distribution_for_a_draw_of_a_scope_is_used_or_refused():
    z = draw_in_a_scope(Change(distribution=Bernoulli(1.0)))
    assert z is None or al.unwrap(z).all()


def test_a_plate_for_a_draw_of_a_scope_is_drawn_along_or_refused():
    data = al.Plate("data", 2)
    z = draw_in_a_scope(Change(plates=[data]))
    assert z is None or al.unwrap(al.sum(z, data) == 1).any()
