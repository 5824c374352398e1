"""Evidence, and the questions that it answers, against the textbook recursions."""

import itertools
import math

import pytest
import torch
from monte_carlo import assert_unbiased, derivatives, gradient
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
M = al.Marginalize()


def parameters(states=3):
    return [torch.randn(shape, requires_grad=True) for shape in [states, (states, states), states]]


def hmm(graph, start, moves, means, series, lengths=None, library=A):
    data = al.Plate("data", len(series))
    logits, x, states = al.expand(start, data), al.wrap(series, data), []
    for t in range(series.shape[1]):
        with graph.mask(True if lengths is None else al.wrap(lengths, data) > t):
            states.append(graph.sample("z", library.Categorical(logits=logits), M))
            graph.observe("x", library.Normal(means[states[-1]], 1.0), x[t])
        logits = moves[states[-1]]
    return states


def emissions(means, series):
    return torch.distributions.Normal(means, 1.0).log_prob(series[..., None])


def forward(start, moves, emitted):
    alpha = start.log_softmax(0) + emitted[0]
    for row in emitted[1:]:
        alpha = (alpha[:, None] + moves.log_softmax(1)).logsumexp(0) + row
    return alpha.logsumexp(0)


def viterbi(start, moves, emitted):
    best, pointers = start.log_softmax(0) + emitted[0], []
    for row in emitted[1:]:
        best, before = (best[:, None] + moves.log_softmax(1)).max(0)
        best = best + row
        pointers.append(before)
    path = [best.argmax()]
    for before in reversed(pointers):
        path.append(before[path[-1]])
    return torch.stack(path[::-1])


def stacked(values):
    return torch.stack([al.unwrap(value) for value in values], 1)


@pytest.mark.parametrize("library", [A, torch.distributions])
def test_ragged_sequences_with_nan_for_padding(library):
    start, moves, means = theta = parameters()
    lengths, graph = torch.tensor([40, 1, 17, 2]), al.Graph(strict=True)
    series = torch.randn(4, 40).where(torch.arange(40) < lengths[:, None], torch.nan)
    before = torch.get_rng_state()
    states = hmm(graph, *theta, series, lengths, library)
    assert torch.equal(before, torch.get_rng_state())
    posteriors, paths = stacked(map(graph.posterior, states)), stacked(graph.decode()["z"])
    totals = []
    for i, length in enumerate(lengths):
        emitted = emissions(means, series[i, :length])
        totals.append(forward(start, moves, emitted))
        expected = torch.autograd.grad(totals[-1], emitted, retain_graph=True)[0]
        assert_close(posteriors[i, :length], expected)
        assert_close(paths[i, :length], viterbi(start, moves, emitted))
    assert_close(al.unwrap(graph.log_marginal()), torch.stack(totals))
    graph.add_cost("nll", -graph.log_marginal())
    assert_close(derivatives(graph.surrogate(), theta), derivatives(-sum(totals) / 4, theta))


@pytest.mark.parametrize("seed", range(10))
def test_values_that_are_missing_in_the_middle(seed):
    torch.manual_seed(seed)
    start, moves, means = theta = parameters()
    series, graph, data = torch.randn(2, 12), al.Graph(strict=True), al.Plate("data", 2)
    series[0, [0, 3, 4, 8]] = series[1, [2, 5, 9, 10, 11]] = torch.nan
    logits = al.expand(start, data)
    for x in al.wrap(series, data):
        with graph.mask(~x.isnan()):
            z = graph.sample("z", A.Categorical(logits=logits), M)
            graph.observe("x", A.Normal(means[z], 1.0), x)
        logits = moves[z]
    emitted = emissions(means, series.nan_to_num()) * ~series.isnan()[..., None]
    exact = forward(start, moves, emitted[0]) + forward(start, moves, emitted[1])
    found, paths = al.unwrap(graph.log_marginal()).sum(), stacked(graph.decode()["z"])
    assert_close(derivatives(found, theta), derivatives(exact, theta))
    assert_close(paths[0], viterbi(start, moves, emitted[0]))
    assert_close(paths[1, :9], viterbi(start, moves, emitted[1, :9]))


@pytest.mark.parametrize("library", [A, torch.distributions])
def test_a_value_that_only_some_outcomes_rule_out(library):
    theta, graph = torch.tensor([0.4, 0.7], requires_grad=True), al.Graph(strict=True)
    present = graph.sample("present", library.Binomial(6, theta[0]), M)
    graph.observe("counted", library.Binomial(present, theta[1]), 2)
    exact = torch.distributions.Binomial(6, theta.prod()).log_prob(torch.tensor(2.0))
    assert_close(derivatives(al.unwrap(graph.log_marginal()), [theta]), derivatives(exact, [theta]))


def test_the_posteriors_of_a_star_take_a_linear_number_of_operators():
    def count(children):
        graph, moves = al.Graph(), torch.randn(3, 3)
        root = graph.sample("root", A.Categorical(logits=moves[0]), M)
        leaves = [graph.sample("z", A.Categorical(logits=moves[root]), M) for _ in range(children)]
        with torch.profiler.profile() as profile:
            stacked(map(graph.posterior, leaves))
        return sum(event.count for event in profile.key_averages())

    assert count(100) < 10.5 * count(10)


def test_the_checker_judges_each_estimator_by_its_own_objective():
    theta = torch.tensor([0.3, -0.5], requires_grad=True)

    def model(graph, estimator):
        graph.factor("f", 3 * theta[1] * graph.sample("z", A.Bernoulli(logits=theta[0]), estimator))
        graph.add_cost("cost", graph.log_marginal())

    checks = al.check_estimators(model, [theta], [M, al.Enumerate()], runs=20).checks
    assert [check.finding for check in checks] == ["unbiased", "unbiased"]
    exact = (1 + theta[0].sigmoid() * (3 * theta[1]).expm1()).log()
    assert_close(checks[0].reference, gradient(exact, [theta]))


def test_the_posterior_is_differentiable():
    start, moves, means = theta = parameters()
    series, graph = torch.randn(1, 6), al.Graph()
    found = al.unwrap(graph.posterior(hmm(graph, *theta, series)[2]))[0, 1]
    emitted = emissions(means, series[0])
    exact = torch.autograd.grad(forward(start, moves, emitted), emitted, create_graph=True)[0][2, 1]
    assert_close(derivatives(found, theta), derivatives(exact, theta))


def test_ten_thousand_steps_in_float32_neither_underflow_nor_drift():
    start, moves, means = theta = [t.detach().float().requires_grad_() for t in parameters()]
    series, graph = 2 * torch.randn(1, 10_000).float(), al.Graph()
    states = hmm(graph, *theta, series)
    emitted = emissions(means.double(), series[0].double())
    exact = forward(start.double(), moves.double(), emitted)
    found = al.unwrap(graph.log_marginal())[0]
    assert found.dtype == torch.float32
    assert_close(found.double(), exact, rtol=2e-7, atol=0)
    *slopes, posteriors = torch.autograd.grad(exact, [*theta, emitted])
    assert_close(torch.autograd.grad(found, theta), tuple(slopes), rtol=2e-4, atol=2e-2)
    with torch.no_grad():
        assert_close(
            stacked(map(graph.posterior, states))[0], posteriors.float(), atol=5e-6, rtol=0
        )
        assert_close(
            stacked(graph.decode()["z"])[0], viterbi(start.double(), moves.double(), emitted)
        )


@pytest.mark.parametrize("given", ["probs", "logits"])
def test_zeros_give_no_nan_and_a_path_that_fell_far_behind_can_still_win(given):
    free, graph = torch.zeros(3, 3, dtype=torch.float32, requires_grad=True), al.Graph(strict=True)
    allowed = torch.tensor([[1, 1, 0], [0, 1, 1], [0, 0, 1]]).bool()
    moves = free.masked_fill(~allowed, -torch.inf)
    moves = moves.softmax(1) if given == "probs" else moves
    states = [0]
    for t in range(6):
        states.append(graph.sample("z", A.Categorical(**{given: moves[states[-1]]}), M))
        graph.factor("pull", 500.0 * states[-1].float() if t < 5 else (states[-1] == 0).log())
    total = graph.log_marginal()
    assert_close(al.unwrap(total).item(), 6 * math.log(0.5), rtol=1e-5, atol=0)
    assert_close(al.unwrap(graph.posterior(states[3])).tolist(), [1.0, 0.0, 0.0])
    assert [al.unwrap(z).item() for z in graph.decode()["z"]] == [0] * 6
    assert [al.unwrap(z).item() for z in graph.sample_posterior()["z"]] == [0] * 6
    graph.add_cost("nll", -total)
    graph.backward()
    assert_close(free.grad.tolist(), [[-3.0, 3.0, 0.0], [0.0] * 3, [0.0] * 3])


def test_impossible_evidence_is_minus_infinity_and_has_no_posterior():
    graph = al.Graph()
    z = graph.sample("z", A.Bernoulli(0.5), M)
    graph.factor("never", (z > 1).log())
    assert al.unwrap(graph.log_marginal()) == -torch.inf
    for ask in (lambda: graph.posterior(z), graph.decode, graph.sample_posterior):
        with pytest.raises(RuntimeError, match="evidence must have a positive probability"):
            ask()


def test_posterior_samples_follow_the_joint_posterior_and_are_scored():
    start, moves, means = theta = parameters(2)
    series = torch.randn(1, 3)
    emitted, paths = emissions(means, series[0]), list(itertools.product(range(2), repeat=3))
    joint = [
        start.log_softmax(0)[a]
        + moves.log_softmax(1)[[a, b], [b, c]].sum()
        + emitted[range(3), [a, b, c]].sum()
        for a, b, c in paths
    ]
    exact = torch.stack(joint).softmax(0)

    def estimate():
        graph = al.Graph(particles=2000, strict=True)
        hmm(graph, *theta, series)
        a, b, c = graph.sample_posterior()["z"]
        number = 4 * a + 2 * b + c
        graph.add_cost("cost", number)
        shares = al.average(number == torch.arange(8))
        return torch.cat([shares, gradient(graph.surrogate(), theta)])

    assert_unbiased(
        estimate, torch.cat([exact.detach(), gradient(exact @ torch.arange(8.0), theta)])
    )


def test_a_factorial_model_of_three_chains():
    moves, series = torch.randn(2, 2, requires_grad=True), torch.randn(50)
    graph, states = al.Graph(max_elements=16), [0, 0, 0]
    for x in series:
        states = [
            graph.sample(name, A.Categorical(logits=moves[z]), M)
            for name, z in zip("abc", states, strict=True)
        ]
        graph.observe("x", A.Normal(states[0] + states[1] / 2 + states[2] / 4, 1.0), x)
    joint = moves.softmax(1).kron(moves.softmax(1)).kron(moves.softmax(1)).log()
    emitted = emissions(torch.arange(8) / 4, series)
    exact = forward(joint[0], joint, emitted)
    assert_close(derivatives(al.unwrap(graph.log_marginal()), [moves]), derivatives(exact, [moves]))
    a, b, c = (torch.stack(list(map(al.unwrap, zs))) for zs in graph.decode().values())
    assert_close(4 * a + 2 * b + c, viterbi(joint[0], joint, emitted))


def test_a_grid_is_eliminated_in_the_order_of_the_program_if_that_is_smaller():
    graph, size = al.Graph(max_elements=2**9), 8
    spins = [[graph.sample("spin", A.Bernoulli(0.5), M) for _ in range(size)] for _ in range(size)]
    for i, j in itertools.product(range(size), range(size - 1)):
        graph.factor("across", 0.3 * spins[i][j] * spins[i][j + 1])
        graph.factor("down", 0.3 * spins[j][i] * spins[j + 1][i])
    rows = torch.tensor(list(itertools.product([0.0, 1], repeat=size)))
    within, between = (
        (0.3 * rows[:, 1:] * rows[:, :-1]).sum(1).exp() / 2**size,
        (0.3 * rows @ rows.T).exp(),
    )
    exact = (within @ (between * within).matrix_power(size - 1)).sum().log()
    assert_close(al.unwrap(graph.log_marginal()), exact)


def mixture(graph, theta, data, x):
    mix, means = theta
    z = graph.sample("z", A.Categorical(logits=al.expand(mix, data)), M)
    graph.observe("x", A.Normal(means[z], 1.0), al.wrap(x, data))


@pytest.mark.parametrize(("total", "scale"), [(None, 1 / 5), (50, 10)])
def test_evidence_that_lacks_the_data_plate_counts_once(total, scale):
    mix, _, means = parameters()
    graph, x = al.Graph(), torch.randn(5)
    mixture(graph, (mix, means), al.Plate("data", 5, total=total), x)
    graph.observe("prior", A.Normal(0.0, 1.0), means)
    graph.add_cost("nll", -graph.log_marginal())
    likelihood = (mix.log_softmax(0) + emissions(means, x)).logsumexp(1).sum()
    prior = torch.distributions.Normal(0, 1).log_prob(means).sum()
    assert_close(graph.surrogate(), -scale * likelihood - prior * (1 if total else scale))


def test_a_mixture_of_many_points_in_float32():
    mix, _, means = (t.detach().float().requires_grad_() for t in parameters())
    graph, x = al.Graph(), torch.randn(2000).float()
    mixture(graph, (mix, means), al.Plate("data", 2000), x)
    exact = (mix.log_softmax(0) + emissions(means, x)).logsumexp(1).mean()
    found = al.unwrap(graph.log_marginal()).mean()
    assert_close(derivatives(found, [mix, means]), derivatives(exact, [mix, means]))


def test_nested_plates_multiply_below_the_draw_that_they_share():
    mix, moves, means = theta = parameters()
    documents, words, x = al.Plate("documents", 2), al.Plate("words", 4), torch.randn(2, 4)
    graph = al.Graph()
    topic = graph.sample("topic", A.Categorical(logits=mix), M, plates=[documents])
    sense = graph.sample("sense", A.Categorical(logits=moves[topic]), M, plates=[words])
    graph.observe("x", A.Normal(means[sense], 1.0), al.wrap(x, [documents, words]))
    each = (moves.log_softmax(1) + emissions(means, x)[:, :, None]).logsumexp(3)
    joint = mix.log_softmax(0) + each.sum(1)
    assert al.plates(graph.log_marginal()) == [documents]
    assert_close(al.unwrap(graph.posterior(topic)), joint.softmax(1))
    assert_close(
        derivatives(al.unwrap(graph.log_marginal()).sum(), theta),
        derivatives(joint.logsumexp(1).sum(), theta),
    )


def test_scored_draws_above_and_below_the_sum():
    theta = torch.tensor([0.3, -0.5, 1.0, 0.7], requires_grad=True)

    def estimate():
        graph = al.Graph(particles=500, strict=True)
        u = graph.sample("u", A.Bernoulli(logits=theta[0]), al.ScoreFunction())
        z = graph.sample("z", A.Bernoulli(logits=theta[1] + u), M)
        s = graph.sample("s", A.Bernoulli(logits=theta[2] * z + theta[3]), al.ScoreFunction())
        graph.factor("f", 2 * s + z)
        graph.add_cost("cost", graph.log_marginal())
        return gradient(graph.surrogate(), [theta])

    exact = 0
    for u, s0, s1 in itertools.product([0, 1], repeat=3):
        logits = torch.stack([theta[0], theta[3], theta[2] + theta[3]])
        chance = (logits * (2 * torch.tensor([u, s0, s1]) - 1)).sigmoid().prod()
        p = (theta[1] + u).sigmoid()
        exact = exact + chance * ((1 - p) * math.exp(2 * s0) + p * math.exp(2 * s1 + 1)).log()
    assert_unbiased(estimate, gradient(exact, [theta]))


def test_it_keeps_the_plate_of_an_enumerated_draw_above():
    theta, graph = torch.tensor([0.3, -0.5], requires_grad=True), al.Graph()
    u = graph.sample("u", A.Bernoulli(logits=theta[0]), al.Enumerate())
    z = graph.sample("z", A.Bernoulli(logits=theta[1]), M)
    graph.factor("f", u * z)
    graph.add_cost("cost", graph.log_marginal())
    exact = theta[0].sigmoid() * (1 + theta[1].sigmoid() * (math.e - 1)).log()
    assert_close(derivatives(graph.surrogate(), [theta]), derivatives(exact, [theta]))


@pytest.mark.parametrize("how", ["checkpoint", "autocast", "func", "scope"])
def test_it_works_with_torchs_other_tools(how):
    start, moves, means = (t.detach().float() for t in parameters())
    series = torch.randn(1, 8).float()

    def loss(moves):
        graph = al.Graph(strict=True)
        if how == "checkpoint":
            checkpoint(
                lambda m: hmm(graph, start, m.sin(), means, series), moves, use_reentrant=False
            )
        elif how == "scope":
            with graph:
                hmm(graph, start, moves.sin(), means, series)
        else:
            hmm(graph, start, moves.sin(), means, series)
        graph.add_cost("ll", graph.log_marginal())
        return graph.surrogate()

    exact = torch.func.grad(lambda m: forward(start, m.sin(), emissions(means, series[0])))(moves)
    if how == "func":
        return assert_close(torch.func.grad(loss)(moves), exact)
    with torch.autocast("cpu", enabled=how == "autocast"):
        total = loss(moves.requires_grad_())
    return assert_close(gradient(total, [moves]), exact.flatten())


def test_the_number_of_operators_is_linear_in_the_length():
    def count(steps):
        with torch.profiler.profile() as profile:
            graph = al.Graph()
            states = hmm(graph, *parameters(), torch.randn(2, steps))
            stacked(map(graph.posterior, states)), graph.decode()
            graph.add_cost("nll", -graph.log_marginal())
            graph.backward()
        return sum(event.count for event in profile.key_averages())

    assert count(100) < 10.5 * count(10)


def test_an_observed_buffer_may_be_filled_again():
    mean, buffer, graph = torch.tensor(0.5, requires_grad=True), torch.zeros(2), al.Graph()
    for x in (1, 3):
        graph.observe("x", A.Normal(mean, 1.0), buffer.fill_(x))
    graph.add_cost("ll", graph.log_marginal())
    graph.backward()
    assert_close(mean.grad, torch.tensor(6.0))


def test_an_empty_plate_of_data():
    graph = al.Graph()
    hmm(graph, *parameters(), torch.zeros(0, 3))
    graph.add_cost("nll", -graph.log_marginal())
    assert graph.backward() == 0
    assert stacked(graph.decode()["z"]).shape == (0, 3)


def test_structures_that_cannot_be_eliminated_are_refused_by_name():
    rows, columns, graph = al.Plate("rows", 2), al.Plate("columns", 3), al.Graph()
    a = graph.sample("a", A.Bernoulli(0.5), M, plates=[rows])
    b = graph.sample("b", A.Bernoulli(0.5), M, plates=[columns])
    graph.factor("f", a * b)
    with pytest.raises(RuntimeError, match=r"'a' .* \[rows \(2\)\], and 'b' .* \[columns \(3\)\]"):
        graph.log_marginal()

    graph = al.Graph()
    shared = graph.sample("shared", A.Bernoulli(0.5), M, plates=[])
    graph.factor("f", shared * al.wrap(torch.ones(2), al.Plate("batch", 2, total=10)))
    with pytest.raises(RuntimeError, match=r"minibatch batch .* would be biased"):
        graph.log_marginal()

    graph = al.Graph()
    above = graph.sample("above", A.Bernoulli(0.5), M)
    graph.factor("f", graph.sample("below", A.Bernoulli(above / 2), al.Enumerate()))
    with pytest.raises(RuntimeError, match="draw 'below' with Marginalize too"):
        graph.log_marginal()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda g, z: g.factor("f", z > 0), r"floating-point.*condition\.log"),
        (lambda g, z: g.factor("f", torch.zeros(2)), "one scalar for each sample"),
        (lambda g, z: g.factor("f", None), "undefined"),
        (lambda g, z: (g.factor("f", z / z), g.log_marginal()), "evidence 'f' is NaN"),
        (lambda g, z: g.observe("x", A.Normal(torch.zeros(3), 1.0), torch.zeros(4, 1)), "shape"),
        (lambda g, z: g.observe("x", A.Poisson(z + 1), -1), "'x'.*observe it under a mask"),
        (lambda g, z: g.posterior(z + 1), "very tensor that sample"),
        (lambda g, z: g.posterior(g.sample("s", A.Bernoulli(0.5))), "not marginalized"),
        (lambda g, z: al.Graph().posterior(z), "another graph"),
        (lambda g, z: al.Graph().factor("f", z), "another graph"),
        (lambda g, z: (g.factor("f", z), g.backward()), "no cost.*log_marginal"),
        (
            lambda g, z: (g.factor("f", z), g.add_cost("c", z), g.backward()),
            "'f' counts for nothing",
        ),
    ],
)
def test_misuse_is_named(misuse, message):
    graph = al.Graph(strict=True)
    with pytest.raises(RuntimeError, match=message):
        misuse(graph, graph.sample("z", A.Bernoulli(0.5), M))


def test_the_diagram_shows_observations_and_what_was_eliminated():
    graph = al.Graph()
    hmm(graph, *parameters(), torch.randn(2, 2))
    graph.factor('"quoted"', 0.0)
    graph.add_cost("nll", -graph.log_marginal())
    dot = graph.dot()
    assert dot.count("3 outcomes eliminated") == dot.count("observed") == 2
    assert dot.count("subgraph") == 1
    assert '\\"quoted\\"' in dot
    arrows = {line.strip(" ;") for line in dot.splitlines() if "->" in line}
    assert arrows == {"d0 -> d1", "d0 -> o0", "d1 -> o1", "o0 -> c0", "o1 -> c0", "o2 -> c0"}
