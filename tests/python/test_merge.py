"""merge turns a simulator into a dynamic programme."""

import pytest
import torch
from monte_carlo import assert_unbiased, derivatives, gradient
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
M = al.Marginalize()


def walk(graph, chance, steps, estimator=M, x=None):
    x = torch.zeros(()) if x is None else x
    for _ in range(steps):
        x = al.merge(x + 2 * graph.sample("up", A.Bernoulli(chance(x)), estimator) - 1)
    return x


def walk_by_hand(chance, steps):
    """The probabilities of 0 to `steps`, for a walk that always goes up from 0."""
    up = chance(torch.arange(steps + 1.0))
    return (up[:-1].diag(1) + (1 - up[1:]).diag(-1)).matrix_power(steps)[0]


@pytest.mark.parametrize(
    ("chance", "theta", "steps", "power", "known"),
    [
        (lambda x, theta: (-x / theta).exp(), 200.0, 100, 2, [4462.4604, 15.134901]),
        (lambda x, theta: theta / (theta + x.clamp(max=25)), 15.0, 50, 1, [13.565931, 0.654705]),
    ],
)
def test_a_walk_never_meets_the_states_that_it_cannot_reach(chance, theta, steps, power, known):
    theta, graph = torch.tensor(theta, requires_grad=True), al.Graph(strict=True)
    graph.add_cost("cost", walk(graph, lambda x: chance(x, theta), steps) ** power)
    found = derivatives(graph.surrogate(), [theta])
    exact = walk_by_hand(lambda x: chance(x, theta), steps) @ torch.arange(steps + 1.0) ** power
    assert_close(found, derivatives(exact, [theta]))
    assert_close(found[:2], torch.tensor(known), rtol=1e-6, atol=0)


def test_an_impossible_path_whose_probability_has_a_derivative_stays():
    p, graph = torch.zeros((), requires_grad=True), al.Graph()
    graph.add_cost("cost", walk(graph, lambda x: p, 5))
    assert graph.backward() == -5
    assert_close(p.grad, torch.tensor(10.0))


def epidemic(graph, beta, estimator, days, people=4):
    state = torch.tensor([people - 1.0, 1.0])
    for _ in range(days):
        s, i = state
        ill = graph.sample("ill", A.Binomial(s, 1 - (-beta * i / people).exp()), estimator)
        well = graph.sample("well", A.Binomial(i, 0.3), estimator)
        state = al.merge(torch.stack([s - ill, i + ill - well]))
        graph.add_cost("infected", state[1])
    return graph


def test_a_state_of_two_counts_gives_enumerates_answers():
    beta = torch.tensor(1.5, requires_grad=True)
    found, exact = (epidemic(al.Graph(), beta, e, 3).surrogate() for e in (M, al.Enumerate()))
    assert_close(derivatives(found, [beta]), derivatives(exact, [beta]))


def test_the_same_simulator_can_be_sampled():
    beta = torch.tensor(1.5, requires_grad=True)

    def slope(particles, estimator):
        return gradient(epidemic(al.Graph(particles), beta, estimator, 2, 8).surrogate(), [beta])

    assert_unbiased(lambda: slope(2000, al.ScoreFunction()), slope(1, M))


def test_the_sum_of_fifteen_digits():
    logits, data = torch.randn(4, 15, 10, requires_grad=True), al.Plate("data", 4)
    sums, graph, total = torch.tensor([0, 60, 77, 135]), al.Graph(strict=True), 0
    digits = []
    for row in al.wrap(logits, data):
        digits.append(graph.sample("digit", A.Categorical(logits=row), M))
        total = al.merge(total + digits[-1])
    prior = al.unwrap(graph.posterior(total))
    graph.factor("sum", (total == al.wrap(sums, data)).log())

    chances = torch.ones(4, 1)
    for row in logits.softmax(2).unbind(1):
        chances = sum(torch.nn.functional.pad(chances * row[:, [d]], (d, 9 - d)) for d in range(10))
    exact = chances[range(4), sums].log().sum()
    assert_close(al.unwrap(total), torch.arange(136))
    assert_close(prior, chances)
    found = al.unwrap(graph.log_marginal()).sum()
    slopes = torch.autograd.grad(exact, logits, retain_graph=True)[0]
    assert_close(al.unwrap(graph.posterior(digits[7])), (slopes + logits.softmax(2))[:, 7])
    assert_close(derivatives(found, [logits]), derivatives(exact, [logits]))
    for outcome in (graph.decode(), graph.sample_posterior()):
        assert_close(al.unwrap(sum(outcome["digit"])), sums)


def test_a_mask_that_follows_the_draws():
    p = torch.tensor(0.8, requires_grad=True)
    graph, alive = al.Graph(), torch.tensor(True)
    for _ in range(60):
        with graph.mask(alive):
            graph.add_cost("steps", 1.0)
            alive = al.merge(alive & (graph.sample("go", A.Bernoulli(p), M) == 1))
    assert_close(derivatives(graph.surrogate(), [p]), derivatives((1 - p**60) / (1 - p), [p]))


def test_a_count_of_draws_that_share_a_global_and_were_all_made_first():
    p, graph, count = torch.tensor([0.2, 0.7], requires_grad=True), al.Graph(max_elements=500), 0
    regime = graph.sample("regime", A.Categorical(torch.ones(2)), M)
    for coin in [graph.sample("coin", A.Bernoulli(p[regime]), M) for _ in range(40)]:
        count = al.merge(count + coin)
    graph.add_cost("cost", count.square())
    exact = (40 * p * (1 - p) + (40 * p).square()).mean()
    assert_close(derivatives(graph.surrogate(), [p]), derivatives(exact, [p]))
    assert_close(al.average(count), 40 * p.detach().mean())


def test_inside_a_checkpoint():
    theta = torch.tensor(4.0, requires_grad=True)

    def slope(call):
        graph, x = al.Graph(strict=True), None
        for _ in range(3):
            x = call(lambda t, x: walk(graph, lambda y: (-y / t).exp(), 3, x=x), theta, x)
        graph.add_cost("cost", x)
        return gradient(graph.surrogate(), [theta])

    assert_close(slope(lambda *a: checkpoint(*a, use_reentrant=False)), slope(lambda f, *a: f(*a)))


def test_a_checkpoint_that_loses_a_derivative_at_zero_says_so():
    p, graph = torch.zeros((), requires_grad=True), al.Graph(strict=True)
    graph.add_cost(
        "cost", checkpoint(lambda t: walk(graph, lambda x: t, 2), p, use_reentrant=False)
    )
    with pytest.raises(RuntimeError, match=r"merge left out a state.*outside the checkpoint"):
        graph.backward()


def test_an_older_value_may_not_meet_what_came_of_the_merge():
    graph = al.Graph()
    first = graph.sample("first", A.Bernoulli(0.5), M)
    x = walk(graph, lambda x: 0.5, 3, x=first)
    with pytest.raises(RuntimeError, match=r"first \(2\), from before a merge.*part of the state"):
        x * first
    graph.add_cost("by itself", first)
    assert graph.surrogate() == 0.5


def test_a_state_must_be_whole_and_have_no_gradient():
    z = al.Graph().sample("z", A.Bernoulli(0.5), M)
    with pytest.raises(RuntimeError, match="merge: state must hold whole numbers"):
        al.merge(z / 2)
    with pytest.raises(RuntimeError, match="merge: state has a gradient"):
        al.merge(z * torch.ones((), requires_grad=True))
