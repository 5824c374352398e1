"""Expected costs under Marginalize: large structures, other estimators beside it, and refusals."""

import pytest
import torch
from monte_carlo import assert_unbiased, derivatives, gradient, total_variance
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
M = al.Marginalize()


def step(graph, logits, name="z", estimator=M):
    return graph.sample(name, A.Categorical(logits=logits), estimator)


def operators_in(run):
    with torch.profiler.profile() as profile:
        run()
    return sum(event.count for event in profile.key_averages() if event.key.startswith("aten::"))


def chain_by_hand(moves, price, steps):
    belief, total = moves[0].softmax(0), 0
    for _ in range(steps):
        total, belief = total + belief @ price, belief @ moves.softmax(1)
    return total


def chain(graph, moves, price, steps):
    z = 0
    for _ in range(steps):
        z = step(graph, moves[z])
        graph.add_cost("price", price[z])
    return z


def test_a_long_chain_with_a_cost_at_each_step():
    moves, price = (torch.randn(shape, requires_grad=True) for shape in [(5, 5), 5])
    graph = al.Graph(strict=True)
    z = chain(graph, moves, price, 300)
    assert al.plates(z) == [graph.plate_of(z)]
    assert_close(
        derivatives(graph.surrogate(), [moves, price]),
        derivatives(chain_by_hand(moves, price, 300), [moves, price]),
    )


def test_ten_thousand_steps_in_float32_do_not_drift_or_overflow_the_stack():
    moves, price = torch.randn(4, 4).float(), torch.rand(4).float()
    graph, z = al.Graph(), 0
    for _ in range(10_000):
        z = step(graph, moves[z])
    graph.add_cost("last", price[z])
    found = graph.surrogate()
    exact = moves.double().softmax(1).matrix_power(10_000)[0] @ price.double()
    assert_close(found, exact.float(), rtol=1e-6, atol=0)
    del graph, z


def with_global(graph, moves, steps):
    regime, z = step(graph, moves[0], "regime"), 0
    for _ in range(steps):
        z = step(graph, moves[z] * regime)
        graph.add_cost("cost", z)


def chains_one_after_another(graph, moves, steps):
    chains = [[0], [1]]
    for states in chains:
        for _ in range(steps):
            states.append(step(graph, moves[states[-1]]))
    for a, b in zip(*chains, strict=True):
        graph.add_cost("cost", a * b)


def with_samples_between(graph, moves, steps):
    z = 0
    for _ in range(steps):
        kick = step(graph, moves[z], "kick", al.ScoreFunction())
        z = step(graph, moves[kick])
        graph.add_cost("cost", z)


def with_a_sampled_input(graph, moves, steps):
    z = 0
    for _ in range(steps):
        z = step(graph, moves[z] * step(graph, moves[0], "input", al.ScoreFunction()))
        graph.add_cost("cost", z)


@pytest.mark.parametrize(
    "model",
    [
        lambda graph, moves, steps: chain(graph, moves, moves[0], steps),
        with_global,
        chains_one_after_another,
        with_samples_between,
        with_a_sampled_input,
    ],
)
def test_the_number_of_operators_is_linear_in_the_length(model):
    moves = torch.randn(3, 3, requires_grad=True)

    def run(steps):
        graph = al.Graph(particles=2)
        model(graph, moves, steps)
        graph.backward()

    assert operators_in(lambda: run(200)) < 5.5 * operators_in(lambda: run(40))


def test_a_tree_that_fans_out_with_a_cost_at_each_leaf():
    moves, graph = torch.randn(4, 4, requires_grad=True), al.Graph(max_elements=16)
    level = [0]
    for _ in range(7):
        level = [step(graph, moves[parent]) for parent in level for _ in range(2)]
    for leaf in level:
        graph.add_cost("cost", leaf)
    exact = 128 * moves.softmax(1).matrix_power(7)[0] @ torch.arange(4.0)
    assert_close(derivatives(graph.surrogate(), [moves]), derivatives(exact, [moves]))


def test_a_tree_that_fans_in_below_a_global():
    table, graph = torch.randn(3, 3, 3, requires_grad=True), al.Graph(max_elements=81)
    shared = step(graph, table[0, 0])
    level = [step(graph, table[1, shared]) for _ in range(64)]
    beliefs = table[1].softmax(1)
    while len(level) > 1:
        level = [step(graph, table[a, b]) for a, b in zip(level[::2], level[1::2], strict=True)]
        beliefs = torch.einsum("ga,gb,abc->gc", beliefs, beliefs, table.softmax(2))
    graph.add_cost("cost", level[0])
    exact = table[0, 0].softmax(0) @ beliefs @ torch.arange(3.0)
    assert_close(derivatives(graph.surrogate(), [table]), derivatives(exact, [table]))


def test_costs_on_all_pairs_of_independent_draws_need_no_joint_table():
    logits, graph = torch.randn(30, requires_grad=True), al.Graph(max_elements=4)
    spins = [graph.sample("spin", A.Bernoulli(logits=t), M) for t in logits]
    for i, a in enumerate(spins):
        for b in spins[:i]:
            graph.add_cost("energy", a * b)
    exact = logits.sigmoid().outer(logits.sigmoid()).tril(-1).sum()
    assert_close(derivatives(graph.surrogate(), [logits]), derivatives(exact, [logits]))


def test_a_probability_of_zero_keeps_its_derivative():
    p, graph = torch.tensor([0.0, 0.5], requires_grad=True), al.Graph()
    a = graph.sample("a", A.Bernoulli(p[0]), M)
    graph.add_cost("cost", graph.sample("b", A.Bernoulli(p[1] * a), M))
    graph.backward()
    assert_close(p.grad, torch.tensor([0.5, 0]))


def test_an_impossible_outcome_may_have_any_cost():
    moves = torch.tensor([[0.0, 1, -torch.inf], [-torch.inf, 0, 2], [0, -torch.inf, 0]])
    moves.requires_grad_()

    def run(estimator):
        graph = al.Graph(strict=True)
        z = step(graph, moves[step(graph, moves[0], estimator=estimator)], estimator=estimator)
        graph.add_cost("minus entropy", graph.log_prob(z))
        return derivatives(graph.surrogate(), [moves])

    assert run(M).isfinite().all()
    assert_close(run(M), run(al.Enumerate()))


def test_means_over_marginalized_plates_are_enumerates():
    moves, data = torch.randn(3, 3, requires_grad=True), al.Plate("data", 2, total=10)
    x = al.wrap(torch.randn(2), data)

    def run(estimator):
        graph = al.Graph()
        a = step(graph, moves[0] * x, "a", estimator)
        b = step(graph, moves[a], "b", estimator)
        c = step(graph, moves[b], "c", estimator)
        with pytest.raises(RuntimeError, match=r"reduce [bc] first"):
            al.mean(a * c, graph.plate_of(a))
        graph.add_cost("cost", al.variance(c, graph.plate_of(c)).sqrt())
        graph.add_cost("cost", al.max(moves[0, a], graph.plate_of(a)))
        return derivatives(graph.surrogate(), [moves]), al.average(a * c)

    assert_close(run(M), run(al.Enumerate()))


def sandwich(theta, middle, particles=1, top=None):
    """Marginalized draws above and below `middle`, under a plate of data and a draw by `top`."""
    exact = isinstance(middle, al.Enumerate)
    graph, outer = al.Graph(particles, strict=True), middle if exact else M
    x = al.independent(torch.tensor([1.0, -1.0]), 0, "data")
    u = graph.sample("u", A.Bernoulli(logits=theta[0] * x), top or al.Enumerate())
    a = step(graph, theta[1:4] * (1 + u), "a", outer)
    s = graph.sample("s", A.Bernoulli(logits=theta[4] * (a - 0.5)), middle)
    b = step(graph, theta[1:4] * (2 * s - 1), "b", outer)
    graph.add_cost("hidden", 3 * b)
    graph.add_cost("both ways", b * s)
    graph.add_cost("not downstream", a)
    return graph


THETA = [0.3, 0.5, -1.0, 1.0, 0.8]


@pytest.mark.parametrize(
    "middle",
    [al.ScoreFunction(), al.ScoreFunction(3), al.UnorderedSet(1), al.Deduplicated(3)],
    ids=repr,
)
def test_sampled_draws_above_and_below_are_unbiased_to_second_order(middle):
    theta = torch.tensor(THETA, requires_grad=True)
    exact = derivatives(sandwich(theta, al.Enumerate()).surrogate(), [theta])
    top = al.ScoreFunction()
    assert_unbiased(
        lambda: derivatives(sandwich(theta, middle, 300, top).surrogate(), [theta]), exact
    )


def backward_gradient(graph, theta):
    theta.grad = None
    graph.backward()
    return theta.grad


@pytest.mark.parametrize(
    "make",
    [
        al.ScoreFunction,
        al.DisArm,
        al.Relax,
        al.Indecater,
        al.MeasureValued,
        lambda: al.ScoreFunction(1, al.MovingAverage()),
        lambda: al.ScoreFunction(1, al.Learned()),
    ],
)
def test_backward_is_unbiased_with_any_estimator_between(make):
    theta, middle = torch.tensor(THETA, requires_grad=True), make()
    exact = gradient(sandwich(theta, al.Enumerate()).surrogate(), [theta])
    assert_unbiased(lambda: backward_gradient(sandwich(theta, middle, 100), theta), exact)


def test_a_draw_below_gets_its_baseline_and_only_its_own_costs():
    theta = torch.tensor(THETA, requires_grad=True)

    def variance(baseline, own, other):
        def estimate():
            graph = al.Graph(particles=8)
            a = step(graph, theta[1:4])
            s = graph.sample("s", A.Bernoulli(logits=theta[4] * a), al.ScoreFunction(1, baseline))
            graph.add_cost("own", step(graph, theta[1:4].detach() * s) + own)
            graph.add_cost("other", other + 0 * a)
            return backward_gradient(graph, theta)[4]

        torch.manual_seed(0)
        return total_variance(estimate, 20)

    assert variance(None, 100, 0) == pytest.approx(variance(None, 0, 0))
    assert variance(al.NoBaseline(), 0, 100) == pytest.approx(variance(al.NoBaseline(), 0, 0))
    assert variance(al.NoBaseline(), 100, 0) > 100 * variance(None, 100, 0)


@pytest.mark.parametrize("options", [{"ordered": True}, {"total": 12}, {}])
def test_a_masked_draw_below_along_any_kind_of_plate(options):
    theta, plate = torch.tensor(THETA, requires_grad=True), al.Plate("steps", 3, **options)
    x, alive = (al.wrap(torch.tensor(t), plate) for t in ([1.0, -1, 2], [True, False, True]))

    def slope(outer, middle, particles):
        graph = al.Graph(particles, strict=True)
        with graph.mask(alive):
            a = step(graph, theta[1:4] * x, "a", outer)
            s = graph.sample("s", A.Bernoulli(logits=theta[4] * a), middle)
            graph.add_cost("cost", step(graph, theta[1:4] * s, "b", outer))
        return backward_gradient(graph, theta)

    exact = slope(al.Enumerate(), al.Enumerate(), 1)
    assert_unbiased(lambda: slope(M, al.ScoreFunction(), 200), exact)


def test_pathwise_draws_above_and_below():
    theta = torch.tensor(THETA, requires_grad=True)

    def estimate():
        graph = al.Graph(particles=500, strict=True)
        above = graph.sample("above", A.Normal(theta[0], 1.0))
        z = step(graph, theta[1:4])
        below = graph.sample("below", A.Normal(above + z, theta[4]))
        graph.add_cost("cost", below.square())
        return derivatives(graph.surrogate(), [theta])

    exact = theta[1:4].softmax(0) @ ((theta[0] + torch.arange(3)).square() + 1 + theta[4] ** 2)
    assert_unbiased(estimate, derivatives(exact, [theta]))


def test_a_draw_below_is_made_for_each_datum():
    graph, data = al.Graph(), al.Plate("data", 5)
    z = step(graph, al.expand(torch.zeros(3), data))
    assert al.plates(z) == [graph.plate_of(z)]
    assert al.unwrap(graph.sample("x", A.Normal(z.double(), 1.0))).unique().numel() == 15


def test_torchs_samplers_in_a_scope():
    theta = torch.tensor(THETA, requires_grad=True)

    def estimate():
        with al.Graph(particles=300, strict=True) as graph:
            a = step(graph, theta[1:4])
            s = torch.distributions.Bernoulli(logits=theta[4] * a).sample()
            graph.add_cost("cost", graph.sample("b", A.Bernoulli(0.1 + 0.8 * s), M))
        return backward_gradient(graph, theta)

    exact = theta[1:4].softmax(0) @ (0.1 + 0.8 * (theta[4] * torch.arange(3)).sigmoid())
    assert_unbiased(estimate, gradient(exact, [theta]))


def test_a_given_draw_above_is_credited_datum_by_datum():
    theta, data = torch.tensor(THETA, requires_grad=True), al.Plate("data", 3)

    def run(estimator):
        graph = al.Graph(strict=True)
        u = graph.score("u", A.Bernoulli(logits=theta[0]), al.wrap(torch.tensor([1.0, 0, 1]), data))
        graph.add_cost("cost", step(graph, theta[1:4] * u, estimator=estimator))
        return backward_gradient(graph, theta)

    assert_close(run(M), run(al.Enumerate()))


@pytest.mark.parametrize("how", ["checkpoint", "autocast", "bfloat16", "no_grad", "func", "jvp"])
def test_it_works_with_torchs_other_tools(how):
    moves, price = torch.randn(4, 4).bfloat16().float(), torch.rand(4).float()

    def loss(moves):
        graph = al.Graph(strict=True)
        if how == "checkpoint":
            checkpoint(chain, graph, moves, price, 20, use_reentrant=False)
        else:
            chain(graph, moves.bfloat16() if how == "bfloat16" else moves, price, 20)
        return graph.surrogate()

    slope, value = torch.func.grad_and_value(chain_by_hand)(moves, price, 20)
    if how == "no_grad":
        with torch.no_grad():
            return assert_close(loss(moves), value)
    if how == "jvp":
        return assert_close(torch.func.jvp(loss, (moves,), (slope,))[1], slope.square().sum())
    if how == "func":
        return assert_close(torch.func.grad(loss)(moves), slope)
    with torch.autocast("cpu", enabled=how == "autocast"):
        found = loss(moves.requires_grad_())
    assert_close(found, value)
    tolerance = {"rtol": 0.05, "atol": 0.01} if how == "bfloat16" else {}
    return assert_close(torch.autograd.grad(found, moves)[0], slope, **tolerance)


@pytest.mark.parametrize(
    "keep", [lambda total, z: total + z, lambda total, z: z.where(z > 0, total)]
)
def test_a_running_total_is_refused_with_its_draws_and_the_way_out(keep):
    graph, total, z = al.Graph(max_elements=1000), 0, 0
    with pytest.raises(RuntimeError, match=r"z \(4\), z\[1\] \(4\).*z\[4\].*add_cost.*merge"):
        for _ in range(100):
            z = step(graph, torch.zeros(4, 4)[z])
            total = keep(total, z)


def test_a_table_that_is_too_large_is_refused_before_it_is_made():
    graph, row = al.Graph(), [0] * 40
    for _ in range(40):
        for i in range(40):
            row[i] = step(graph, torch.eye(2)[row[i]] + torch.eye(2)[row[i - 1]], "cell")
    graph.add_cost("cost", row[-1])
    with pytest.raises(RuntimeError, match=r"table of .* cell\[\d+\] \(2\).*ScoreFunction"):
        graph.backward()
    with pytest.raises(RuntimeError, match=r"'bits': a table of its .* one by one"):
        graph.sample("bits", A.Bernoulli(logits=torch.zeros(40)), M)


@pytest.mark.parametrize("is_above", [False, True])
def test_above_and_below_a_beam_search(is_above):
    moves = torch.randn(2, 2, requires_grad=True)

    def run(beams, exact):
        graph = al.Graph(strict=True)
        z = step(graph, moves[0], "z", exact) if is_above else 0
        token = step(graph, moves[step(graph, moves[z], "token", beams)], "token", beams)
        graph.add_cost("cost", step(graph, moves[token], "last", exact))
        return derivatives(graph.surrogate(), [moves])

    assert_close(run(al.StochasticBeamSearch(4), M), run(al.Enumerate(), al.Enumerate()))


def test_a_global_that_depends_on_each_datums_draw_is_refused_by_name():
    graph, data = al.Graph(), al.Plate("data", 3)
    later = step(graph, torch.eye(2)[step(graph, al.expand(torch.zeros(2), data))], "label")
    with pytest.raises(RuntimeError, match="'label' is marginalized for each index of 'data'"):
        al.sum(later, data)


@pytest.mark.parametrize(
    ("estimator", "named"),
    [(al.Rebar(), "Rebar"), (al.ScoreFunction(1, al.Critic(torch.zeros(()))), "Critic")],
)
def test_estimators_that_cannot_go_below_say_so(estimator, named):
    graph, theta = al.Graph(), torch.zeros(2, requires_grad=True)
    z = step(graph, theta)
    with pytest.raises(RuntimeError, match=f"{named} cannot depend on the marginalized draw 'z'"):
        graph.sample("s", A.Bernoulli(logits=theta[z]), estimator)
