"""Dependence survives what a program may do between a draw and its cost."""

import itertools

import pytest
import torch
from monte_carlo import assert_unbiased
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A


def gradient_of(model, particles=1):
    w, graph = torch.zeros((), requires_grad=True), al.Graph(particles)
    model(graph, w)
    graph.backward()
    return w.grad


@pytest.mark.parametrize(
    "then",
    [
        lambda best, reward: best,
        lambda best, reward: best + 0 * reward,
        lambda best, reward: torch.stack([reward, best])[1],
        lambda best, reward: (0 * reward).add_(best),
    ],
)
def test_a_reduction_of_rewards_that_were_only_wrapped(then):
    plates = [al.Plate("prompt", 2000), al.Plate("answer", 4)]

    def model(graph, w):
        answers = torch.rand(2000, 4).round()
        graph.score("answer", A.Bernoulli(logits=w), al.wrap(answers, plates))
        reward = al.wrap(answers.clone(), plates)
        graph.add_cost("c", then(al.max(reward, plates[1]), reward))

    # The best of four is 1 with the chance 1 - (1 - p)^4.
    assert_unbiased(lambda: gradient_of(model), torch.tensor(0.125), 200)


def test_an_unwrapped_draw_that_comes_back_through_a_tracked_index():
    def model(graph, w):
        x = graph.sample("x", A.Bernoulli(logits=w))
        graph.add_cost("own", 0 * x)
        graph.add_cost(
            "other", al.unwrap(x)[graph.sample("parent", A.Categorical(logits=torch.zeros(2)))]
        )

    assert_unbiased(lambda: gradient_of(model, 2), torch.tensor(0.25), 12_000)


def centred(z, plate):
    return z - al.mean(z, plate)


@pytest.mark.parametrize(
    "cost",
    [
        centred,
        lambda z, plate: -3 * centred(z, plate),
        lambda z, plate: al.mean(z, plate) - z,
        lambda z, plate: centred(z, plate) / (al.variance(z, plate).sqrt() + 1e-4),
    ],
)
def test_a_centred_cost_is_refused_whatever_was_drawn(cost):
    for _ in range(30):
        with pytest.raises(RuntimeError, match="centred-cost"):
            gradient_of(
                lambda g, w: g.add_cost(
                    "c", cost(g.sample("z", A.Bernoulli(logits=w)), g.particles)
                ),
                2,
            )


def test_a_cost_that_averages_to_0_only_by_chance_is_right():
    def model(graph, w):
        z = graph.sample("z", A.Bernoulli(logits=w))
        graph.add_cost("c", (2 * z - 1) * al.mean(z, graph.particles))

    w, exact = torch.zeros((), requires_grad=True), 0
    for z in map(torch.tensor, itertools.product([0.0, 1.0], repeat=4)):
        exact = (
            exact + A.Bernoulli(logits=w).log_prob(z).sum().exp() * (2 * z - 1).mean() * z.mean()
        )
    assert_unbiased(lambda: gradient_of(model, 4), torch.autograd.grad(exact, w)[0], 16_000)


def test_a_total_that_is_written_through_data():
    data, graph = al.Plate("data", 4), al.Graph()
    total = al.sum(graph.sample("z", A.Bernoulli(1.0), plates=[data]), data)
    total.data.mul_(100)
    graph.add_cost("c", total)
    assert graph.costs()["c"] == 400


def test_weights_that_are_refilled_before_the_gradient_are_refused():
    w, weights, graph = torch.ones((), requires_grad=True), torch.tensor([1.0, 2.0]), al.Graph()
    graph.add_cost("c", al.expand(w, al.Plate("p", 2, weights)))
    weights.fill_(9)
    with pytest.raises(RuntimeError, match="weights"):
        graph.backward()


def test_noise_that_outlives_its_scope():
    def model(graph, w, noise_like):
        x = al.independent(torch.ones(2000), 0, "data")
        with graph:
            noise = noise_like(x)
            y = w * x * noise
        graph.add_cost("c", y * noise)

    with pytest.raises(RuntimeError, match=r"randn_like.*noise-after-scope"):
        gradient_of(lambda g, w: model(g, w, lambda x: torch.randn(())))
    assert_unbiased(
        lambda: gradient_of(lambda g, w: model(g, w, torch.randn_like)), torch.tensor(1.0)
    )


@pytest.mark.parametrize(
    "look_up",
    [
        lambda table, z: table[z],
        lambda table, z: table.take(z),
        lambda table, z: table.index_select(0, z[None])[0],
        lambda table, z: table.gather(0, z[None])[0],
        lambda table, z: torch.nn.functional.embedding(z, table[:, None])[0],
        lambda table, z: table[0] * (z == 0) + table[1] * (z == 1),
    ],
)
def test_a_gradient_does_not_stall_in_bfloat16(look_up):
    table, graph = torch.zeros(2, dtype=torch.bfloat16, requires_grad=True), al.Graph(20_000)
    z = graph.sample("z", A.Categorical(logits=torch.zeros(2)))
    graph.add_cost("c", look_up(table, z))
    graph.backward()
    assert_close(table.grad.float(), al.unwrap(z).bincount() / 20_000, rtol=0.01, atol=0)


def test_a_variance_over_time():
    x = torch.tensor([1.0, 2, 6])
    time = al.Plate("time", 3, ordered=True)
    assert_close(al.unwrap(al.variance(al.wrap(x, time), time)), x.var(correction=0))


def test_a_clipped_ratio_that_overflows_is_refused():
    logits, graph = torch.zeros(3, requires_grad=True), al.Graph()
    graph.score(
        "a", A.Categorical(logits=logits), torch.tensor(1), behavior_log_prob=-100.0, clip=0.2
    )
    graph.add_cost("cost", 1.0)
    with pytest.raises(RuntimeError, match="ratio of the draw 'a' overflows"):
        graph.backward()
    assert logits.grad is None
