"""Keeps docs/warnings.md true: its code runs, each phrase is in a real message, and fixes work.

The programs that provoke the phrases are in test_messages_*.py, as `PROGRAMS`.
"""

import importlib
import math
import re
import warnings
from pathlib import Path

import manual
import pytest
import torch
import torch.nn.functional as F

import aleator as al
import aleator.distributions as D

PAGE = manual.ROOT / "docs/warnings.md"
# The mean of `coin`, and its derivative.
P = 1 / (1 + math.exp(-0.3))
SLOPE = P * (1 - P)


def quoted(text):
    """The code spans in the first column of each table."""
    cells = re.findall(r"(?m)^\|([^|]*)\|", text)
    return [phrase for cell in cells for phrase in re.findall("`(.*?)`", cell)]


def parameter():
    return torch.tensor(0.3, requires_grad=True)


def coin(graph, logit, estimator=None, name="z"):
    return graph.sample(name, D.Bernoulli(logits=logit), estimator or al.ScoreFunction(8))


def data(*shape):
    return al.independent(torch.randn(4, *shape), 0, "data")


def each(programs):
    return pytest.mark.parametrize(("phrase", "program"), programs.items(), ids=list(programs))


def assert_throws(phrase, program):
    """A program takes a graph and a parameter."""
    with pytest.raises(Exception, match=re.escape(phrase)) as caught:
        program(al.Graph(), parameter())
    assert not isinstance(caught.value, Warning)


def test_the_pages_code_runs():
    manual.run(PAGE)


def test_each_phrase_on_the_page_has_a_program():
    files = Path(__file__).parent.glob("test_messages_*.py")
    provoked = [key for file in files for key in importlib.import_module(file.stem).PROGRAMS]
    phrases = quoted(PAGE.read_text())
    assert phrases and set(phrases) <= set(provoked)


def test_phrases_are_found_in_the_first_column_only():
    assert quoted("`a`\n| Message | Fix |\n|---|---|\n| `b`, `c d` | `e` |\n") == ["b", "c d"]


def test_a_program_that_gives_another_message_fails():
    with pytest.raises(AssertionError):
        assert_throws("two plates", lambda graph, theta: graph.backward())


# The page's fixes for the likeliest messages. Each model has the gradient that it returns.


def one_plate_for_both(graph, theta):
    plate = al.Plate("data", 2)
    x, y = (al.independent(torch.tensor(t), 0, plate) for t in ([1.0, 2], [0.0, 1]))
    graph.add_cost("c", F.mse_loss(theta * x, y))
    return 0.3 - 0.8


def a_batch_of_one(graph, theta):
    x = al.independent(torch.ones(4, 2, 3), 0, "data")
    graph.add_cost("c", torch.nn.Flatten()(theta * x[None])[0].sum())
    return 6


def where_in_place_of_if(graph, theta):
    graph.add_cost("c", torch.where(coin(graph, theta) > 0, 2.0, 5.0))
    return -3 * SLOPE


def outside_code(graph, theta):
    simulate = al.deterministic(lambda z: 2 * z.numpy())
    graph.add_cost("c", simulate(coin(graph, theta)))
    return 2 * SLOPE


def a_wrapped_table(graph, theta):
    table = al.wrap(torch.zeros(2))
    table[coin(graph, theta).long()] += 1
    graph.add_cost("c", table[1])
    return SLOPE


def a_value_carried_over_as_data(graph, theta):
    earlier = al.Graph().sample("z", D.Normal(theta, 1e-6))
    graph.add_cost("c", theta * al.unwrap(earlier).detach())
    return 0.3


def particles_along_a_chain(graph, theta):
    z = 0
    for _ in range(10):
        z = coin(graph, theta + 0 * z, al.ScoreFunction())
        graph.add_cost("c", z)
    return 10 * SLOPE


def a_scored_jump(graph, theta):
    graph.add_cost("c", graph.sample("z", D.Normal(theta, 1.0), al.ScoreFunction()) > 0.3)
    return 1 / math.sqrt(2 * math.pi)


def a_relaxed_one_hot(graph, theta):
    q = D.OneHotCategorical(logits=theta * torch.arange(2))
    graph.add_cost("c", graph.sample("z", q, al.StraightThrough())[1])
    return SLOPE


def a_bound_for_vimco(graph, theta):
    z = coin(graph, theta, al.Vimco(2))
    graph.add_cost("c", -al.log_mean_exp(z, graph.plate_of(z)))
    return -SLOPE * (2 * P + 2 * (1 - 2 * P) * math.log((1 + math.e) / 2))


def evidence_as_a_cost(graph, theta):
    graph.observe("x", D.Normal(theta, 1.0), torch.tensor(1.0))
    graph.add_cost("nll", -graph.log_marginal())
    return -0.7


def padding_under_a_mask(graph, theta):
    time, tokens = al.Plate("time", 2, ordered=True), torch.tensor([1, -100])
    with graph.mask(al.wrap(tokens + 100 != 0, [time])):
        graph.score("a", D.Categorical(logits=theta * torch.arange(2)), al.wrap(tokens, [time]))
    graph.add_cost("reward", 1)
    return 1 - P


def a_nan_replaced_first(graph, theta):
    y = al.independent(torch.tensor([math.nan, 1]), 0, "data")
    with graph.mask(~y.isnan()):
        graph.add_cost("c", (theta - torch.where(y.isnan(), 0, y)).square())
    return -0.7


def a_merged_total(graph, theta):
    total = 0
    for _ in range(40):
        total = al.merge(total + coin(graph, theta, al.Marginalize()))
    graph.add_cost("c", total / 40)
    return SLOPE


def a_batch_hidden_as_a_plate(graph, theta):
    logits = al.independent(theta.expand(40), 0, "bits")
    graph.add_cost("c", coin(graph, logits, al.Marginalize()))
    return SLOPE


def a_state_moved_to_the_new_lanes(graph, theta):
    state = al.wrap(torch.zeros(2))
    for _ in range(2):
        z = coin(graph, theta, al.Coupled())
        state = al.expand(state, graph.plate_of(z))
        state[0] += z
    graph.add_cost("c", state[0])
    return 2 * SLOPE


def a_sampled_kl_divergence(graph, theta):
    p, q = D.Normal(theta, 1e-3), D.Cauchy(0.0, 1.0)
    z = graph.sample("z", p)
    graph.add_cost("kl", p.log_prob(z) - q.log_prob(z))
    return 0.6 / 1.09


@pytest.mark.parametrize(
    ("model", "particles"),
    [
        (one_plate_for_both, 1),
        (a_batch_of_one, 1),
        (where_in_place_of_if, 4000),
        (outside_code, 4000),
        (a_wrapped_table, 4000),
        (a_value_carried_over_as_data, 1),
        (particles_along_a_chain, 20_000),
        (a_scored_jump, 20_000),
        (a_relaxed_one_hot, 1),
        (a_bound_for_vimco, 20_000),
        (evidence_as_a_cost, 1),
        (padding_under_a_mask, 1),
        (a_nan_replaced_first, 1),
        (a_merged_total, 1),
        (a_batch_hidden_as_a_plate, 1),
        (a_state_moved_to_the_new_lanes, 20_000),
        (a_sampled_kl_divergence, 100),
    ],
)
def test_a_fix_gives_the_right_gradient(model, particles):
    graph, theta = al.Graph(particles=particles, strict=True), parameter()
    with warnings.catch_warnings(action="error"):
        expected = model(graph, theta)
        graph.backward()
    assert theta.grad.item() == pytest.approx(expected, rel=0.1)
