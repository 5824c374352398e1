"""A masked index counts for nothing: each model is compared with one that lacks those indices."""

import contextlib
import math

import pytest
import torch
from compiled_steps import uncompiled
from monte_carlo import assert_unbiased
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
ALIVE = torch.tensor([True, False, True, False])
ROW = al.Plate("row", 4)


def each(t):
    return al.wrap(t, [ROW])


@pytest.mark.parametrize("library", [A, torch.distributions])
@pytest.mark.parametrize(
    ("family", "good", "padding"),
    [
        ("Categorical", [0, 2], -100),
        ("Bernoulli", [[1.0, 0, 1], [0, 0, 1]], torch.nan),
        ("OneHotCategorical", [[0.0, 0, 1], [1, 0, 0]], 0),
        ("Dirichlet", [[0.2, 0.3, 0.5], [0.6, 0.2, 0.2]], -1),
        ("Poisson", [[1.0, 0, 4], [2, 2, 1]], torch.inf),
    ],
)
def test_padding_may_be_anything(library, family, good, padding):
    theta, good = torch.rand(4, 3, requires_grad=True), torch.tensor(good)
    value = good.new_full((4, *good.shape[1:]), padding).index_put((ALIVE,), good)
    cost, graph = torch.tensor([2, torch.nan, -1, torch.inf]), al.Graph(strict=True)
    with graph.mask(each(ALIVE)):
        graph.score("a", getattr(library, family)(each(theta)), each(value))
        graph.add_cost("cost", each(cost))
    assert_close(graph.backward(), torch.tensor(1 / 4))
    log_prob = getattr(torch.distributions, family)(theta[ALIVE]).log_prob(good).view(2, -1).sum(1)
    assert_close(theta.grad, torch.autograd.grad(cost[ALIVE] @ log_prob / 4, theta)[0])


ESTIMATORS = [
    al.ScoreFunction(3),
    al.Enumerate(),
    al.DisArm(),
    al.Arm(),
    al.UnorderedSet(2),
    al.WithoutReplacement(2),
    al.SumAndSample(),
    al.Indecater(),
    al.MeasureValued(),
    al.Deduplicated(3),
    al.Rebar(),
    al.Relax(),
    al.ScoreFunction(1, al.Learned()),
    al.ScoreFunction(1, al.MovingAverage()),
    al.ImportanceSampling(A.Bernoulli(probs=torch.full([2], 0.5)), samples=2),
]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_each_estimator_under_a_mask_and_along_time(estimator, ordered):
    logits, runs = torch.randn(4, 2), 4000
    leaf = logits.expand(runs, 4, 2).clone().requires_grad_()
    plates = [al.Plate("run", runs), al.Plate("row", 4, ordered=ordered)]
    graph = al.Graph(strict=True)
    with graph.mask(al.wrap(ALIVE, plates[1:])):
        z = graph.sample("z", A.Bernoulli(logits=al.wrap(leaf, plates)), estimator)
        graph.add_cost("masked", 3 * z[0] * z[1])
    # A masked draw is still a draw, to a cost that uses it.
    graph.add_cost("not masked", z[0])
    graph.backward()
    p = logits.requires_grad_().sigmoid()
    exact = torch.autograd.grad((3 * p[:, 0] * p[:, 1] * ALIVE + p[:, 0]).sum(), logits)[0]
    got = leaf.grad * runs * (1 if ordered else 4)
    tolerance = 5 * got.std(0) / runs**0.5 + 1e-9
    assert ((got.mean(0) - exact).abs() <= tolerance).all()
    assert ((got.mean(0) - exact * ALIVE[:, None]).abs() > tolerance).any()
    assert ((got.mean(0) - 2 * exact)[ALIVE].abs() > tolerance[ALIVE]).any()


def test_a_masked_pathwise_draw_has_a_gradient_from_the_costs_that_count():
    loc, graph = torch.zeros(4, requires_grad=True), al.Graph()
    with graph.mask(each(ALIVE)):
        z = graph.sample("z", A.Normal(each(loc), 1.0))
        graph.add_cost("masked", z)
    graph.add_cost("not masked", 2 * z)
    graph.backward()
    assert_close(loc.grad, (ALIVE + 2) / 4)


@pytest.mark.parametrize("library", [A, torch.distributions])
@pytest.mark.parametrize("family", ["Exponential", "Poisson", "Bernoulli", "Geometric"])
@pytest.mark.parametrize("bad", [-1.0, torch.nan])
def test_parameters_may_be_anything_where_they_are_masked(library, family, bad):
    def gradient(padding, library):
        torch.manual_seed(0)
        theta, graph = torch.full((4,), 0.4).where(ALIVE, padding).requires_grad_(), al.Graph(3)
        options = {} if library is A else {"validate_args": False}
        with graph.mask(each(ALIVE)):
            z = graph.sample("z", getattr(library, family)(each(theta), **options))
            graph.add_cost("c", z)
            graph.add_cost(
                "pathless",
                graph.score(
                    "a", getattr(library, family)(each(theta), **options), each(torch.ones(4))
                ),
            )
        graph.backward()
        return theta.grad

    found = gradient(bad, library)
    assert found[ALIVE].isfinite().all() and found[ALIVE].all() and not found[~ALIVE].any()


def test_parameters_must_be_valid_where_they_are_not_masked():
    graph = al.Graph()
    with graph.mask(each(ALIVE)), pytest.raises(ValueError, match=r"rate must be positive.*-2"):
        graph.sample("z", A.Exponential(each(torch.tensor([1.0, -1, -2, -1]))))


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_an_episode_may_end_on_a_masked_step(ending):
    time = al.Plate("time", 4, ordered=True)

    def gradient(ends):
        logits, graph = torch.zeros(4, requires_grad=True), al.Graph()
        steps = lambda *values: al.wrap(torch.tensor(values), time)  # noqa: E731
        options = {ending: steps(*ends)} | (
            {"bootstrap": steps(0.0, 0, 0, 0)} if ending == "truncated" else {}
        )
        with graph.mask(steps(True, False, False, True)):
            graph.score(
                "a",
                A.Bernoulli(logits=al.wrap(logits, time)),
                steps(1.0, 1, 1, 1),
                al.Critic(steps(0.0, 0, 0, 0), **options),
            )
            graph.add_cost("c", steps(1.0, 2, 4, 8))
        graph.backward()
        return 2 * logits.grad

    assert gradient([False, False, False, False]).tolist() == [9, 0, 0, 8]
    assert gradient([False, True, False, False]).tolist() == [1, 0, 0, 8]


def test_masks_nest_and_end_with_their_block():
    graph, cost = al.Graph(), each(torch.tensor([1.0, 2, 4, 8]))
    with graph.mask(each(ALIVE)):
        with pytest.raises(KeyError), graph.mask(cost > 1):
            graph.add_cost("both", cost)
            raise KeyError
        graph.add_cost("outer", cost)
        graph.add_cost("number", 1)
    graph.add_cost("none", cost)
    got = {name: 4 * float(value) for name, value in graph.costs().items()}
    assert got == {"both": 4, "outer": 5, "number": 2, "none": 15}


def test_a_cost_depends_on_its_mask():
    logit, graph = torch.zeros((), requires_grad=True), al.Graph(strict=True)
    with graph.mask(graph.sample("go", A.Bernoulli(logits=logit), al.Enumerate()) == 1):
        graph.add_cost("toll", 4)
    assert_close((graph.backward(), logit.grad), (torch.tensor(2.0), torch.tensor(1.0)))

    logit, graph = torch.zeros((), requires_grad=True), al.Graph(strict=True)
    go = graph.sample("go", A.Bernoulli(logits=logit), al.ScoreFunction(8, al.NoBaseline()))
    with graph.mask(go == 1):
        graph.add_cost("toll", 4)
    graph.backward()
    assert_close(logit.grad, 2 * al.average(go))


def test_a_sampler_in_a_scope_follows_the_mask():
    logit = torch.zeros((), requires_grad=True)
    with al.Graph(strict=True) as graph, graph.mask(each(ALIVE)):
        coin = torch.bernoulli(logit.sigmoid())
        graph.add_cost("cost", coin + 2)
    graph.backward()
    coins = al.unwrap(coin, [ROW])
    assert_close(logit.grad, ((coins + 2) * (coins - 0.5) * ALIVE).mean())


def test_a_moving_average_leaves_out_what_is_masked():
    estimator, seen = al.ScoreFunction(1, al.MovingAverage()), []
    for _ in range(2):
        logits, graph = torch.zeros(4, requires_grad=True), al.Graph()
        with graph.mask(each(ALIVE)):
            graph.add_cost(
                "cost", 7 + 0 * graph.sample("z", A.Bernoulli(logits=each(logits)), estimator)
            )
        graph.backward()
        seen.append(float(logits.grad.abs().sum()))
    assert seen == [7 * 0.5 * 2 / 4, 0]


def test_arithmetic_on_a_masked_nan_is_refused_and_the_way_out_is_silent():
    x = each(torch.tensor([1, torch.nan, 3, torch.nan]))

    def gradient(inputs):
        w, graph = torch.ones((), requires_grad=True), al.Graph()
        with graph.mask(each(ALIVE)):
            graph.add_cost("cost", w * inputs)
        graph.backward()
        return w.grad

    with pytest.raises(RuntimeError, match=r"the cost 'cost'.*masked.*where"):
        gradient(x)
    assert gradient(x.where(each(ALIVE), 0)) == 1


@pytest.mark.parametrize("way", ["plain", "compiled", "summed over data", "a jump"])
def test_a_total_that_is_added_after_its_loop(way):
    """The last round's draws reach the total only by ending the loop."""
    torch.manual_seed(0)
    w, data = torch.tensor(0.0, requires_grad=True), al.Plate("data", 2)

    def model(graph):
        going, rounds, here = torch.tensor(True), torch.zeros(()), w
        if way == "summed over data":
            here, rounds = al.expand(w, data), al.expand(rounds, data)
        while al.any_sample(going):
            with graph.mask(going):
                rounds = rounds + going
                if way == "a jump":
                    stops = graph.sample("stop", A.Normal(here, 1.0)) > 0
                else:
                    stops = graph.sample("stop", A.Bernoulli(logits=here)) == 1
            going = going & ~stops
        graph.add_cost("rounds", al.sum(rounds, data) / 2 if way == "summed over data" else rounds)

    step = al.compile(model, particles=3) if way == "compiled" else uncompiled(model, 3)

    def estimate():
        w.grad = None
        step()
        return w.grad

    # The mean is 1 over the chance of stopping. With the last draws left out, a coin's gives -1.3.
    exact = -4 / math.sqrt(2 * math.pi) if way == "a jump" else -1.0
    estimates = torch.stack([estimate() for _ in range(6000)])
    error = estimates.std() / len(estimates) ** 0.5
    assert abs(estimates.mean() - exact) < 4 * error < 0.3 * abs(exact)
    assert way != "compiled" or step.backend


def test_any_sample_adds_no_dependence_while_it_is_true():
    logit, graph = torch.zeros((), requires_grad=True), al.Graph(100, strict=True)
    z = graph.sample("z", A.Bernoulli(logits=logit), al.ScoreFunction(1, al.NoBaseline()))
    assert al.any_sample(z == 1) is True and al.any_sample(torch.tensor(False)) is False
    graph.add_cost("later", 5 + logit)
    graph.backward()
    assert logit.grad == 1


def heads_before_a_tail(graph, logit, is_masked):
    going = torch.tensor(True)
    while al.any_sample(going):
        with graph.mask(going) if is_masked else contextlib.nullcontext():
            coin = graph.sample("coin", A.Bernoulli(logits=logit))
            graph.add_cost("toss", 1)
        going = going & (coin == 1)


@pytest.mark.parametrize(("particles", "is_masked"), [(200, True), (1, True), (1, False)])
def test_a_loop_that_any_sample_ends(particles, is_masked):
    def gradient():
        logit, graph = torch.tensor(-1.0, requires_grad=True), al.Graph(particles)
        heads_before_a_tail(graph, logit, is_masked)
        graph.add_cost("something to differentiate", 0 * logit)
        graph.backward()
        return logit.grad

    # The mean number of tosses is 1 + exp(logit).
    assert_unbiased(gradient, torch.tensor(-1.0).exp(), 200 if particles > 1 else 40_000)


def test_a_loop_whose_costs_count_for_samples_that_are_done_is_refused():
    with pytest.raises(RuntimeError, match=r"'toss'.*graph.mask.*unmasked-loop"):
        heads_before_a_tail(al.Graph(200), torch.zeros((), requires_grad=True), False)


def test_bad_input():
    graph, time = al.Graph(), al.Plate("time", 4, ordered=True)
    for alive, message in [
        (each(ALIVE.long()), "must be boolean"),
        (ALIVE, "one boolean for each"),
    ]:
        with pytest.raises(RuntimeError, match="mask: alive.*" + message), graph.mask(alive):
            pass
    with pytest.raises(RuntimeError, match=r"any_sample.*boolean"):
        al.any_sample(torch.ones(2))
    with graph.mask(al.wrap(ALIVE, [time])):
        for total in (each(torch.ones(4)), al.sum(al.wrap(torch.ones(4), [time]), time), 1):
            with pytest.raises(RuntimeError, match=r"add_cost 'reward'.*outside the mask"):
                graph.add_cost("reward", total)
        step = "z", A.Categorical(logits=torch.zeros(3)), al.StochasticBeamSearch(2)
        graph.sample(*step)
        with pytest.raises(RuntimeError, match=r"mask cannot follow.*end_token"):
            graph.sample(*step)
