"""Coupled beside exact gradients: closed forms, enumeration, and dynamic programmes."""

import copy
import pickle

import pytest
import torch
from monte_carlo import assert_unbiased, gradient, total_variance
from torch.utils.checkpoint import checkpoint

import aleator as al
from aleator import distributions as D

COUPLED, EXACT = al.Coupled(), al.Marginalize()


def variable(*values):
    return torch.tensor(values, dtype=torch.float64).squeeze().requires_grad_()


def estimate_of(model, parameters, estimator, particles):
    def estimate():
        graph = al.Graph(particles=particles, strict=True)
        model(graph, estimator)
        return gradient(graph.surrogate(), parameters)

    return estimate


def check(model, parameters, exact=None, estimator=COUPLED, particles=2000, under=EXACT):
    if exact is None:
        exact = estimate_of(model, parameters, under, 1)()
    assert_unbiased(estimate_of(model, parameters, estimator, particles), exact, runs=25)


def chain(chance, steps, power, merging):
    def model(graph, estimator):
        x = torch.zeros((), dtype=torch.float64)
        for _ in range(steps):
            x = x + 2 * graph.sample("up", D.Bernoulli(probs=chance(x)), estimator) - 1
            x = al.merge(x) if merging or estimator is EXACT else x
        graph.add_cost("x", x**power)

    return model


def walk(merging):
    theta = variable(200.0)
    return chain(lambda x: torch.exp(-x.clamp_min(0) / theta), 100, 2, merging), [theta]


def queue(merging):
    theta = variable(15.0)
    return chain(lambda x: theta / (theta + x.clamp(0, 25)), 50, 1, merging), [theta]


@pytest.mark.parametrize(
    ("make", "merging", "derivative", "deviation"),
    [
        (walk, False, 15.134901, 9.5),
        (walk, True, 15.134901, 7.2),
        (queue, False, 0.654705, 0.8),
        (queue, True, 0.654705, 0.52),
    ],
)
def test_the_mean_and_spread_of_one_path(make, merging, derivative, deviation):
    model, parameters = make(merging)
    assert estimate_of(model, parameters, EXACT, 1)().item() == pytest.approx(derivative, abs=1e-6)
    check(model, parameters, torch.tensor([derivative]), particles=500)
    # A parameter for each path shows each path's own gradient.
    paths = al.Plate("paths", 20_000)
    each = parameters[0].detach().expand(paths.size).clone().requires_grad_()
    theta = al.wrap(each, [paths])
    if make is walk:
        model = chain(lambda x: torch.exp(-x / theta), 100, 2, merging)
    else:
        model = chain(lambda x: theta / (theta + x.clamp_max(25)), 50, 1, merging)
    assert (estimate_of(model, [each], COUPLED, 1)() * paths.size).std() < deviation


FAMILIES = {
    "Bernoulli logits": lambda a: D.Bernoulli(logits=a),
    "Bernoulli probs": lambda a: D.Bernoulli(probs=a.sigmoid()),
    "torch's Bernoulli": lambda a: torch.distributions.Bernoulli(logits=a),
    "Independent": lambda a: D.Independent(D.Bernoulli(logits=a), 1),
    "Binomial logits": lambda a: D.Binomial(3, logits=a),
    "Binomial probs": lambda a: D.Binomial(torch.tensor([2, 0, 3]), probs=a.sigmoid()),
    "Categorical logits": lambda a: D.Categorical(logits=a),
    "Categorical probs": lambda a: D.Categorical(probs=a.exp() * torch.tensor([1, 0, 1])),
    "Categorical batch": lambda a: D.Categorical(logits=torch.stack([a, -2 * a])),
    "OneHotCategorical": lambda a: D.OneHotCategorical(logits=torch.stack([a, -2 * a])),
}


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_finite_families_with_a_cost_at_each_step(family, lanes):
    a, smooth = variable(0.3, -0.8, 1.1), variable(0.7)

    def model(graph, estimator):
        state = torch.zeros((), dtype=torch.float64)
        for _ in range(3):
            z = graph.sample("z", FAMILIES[family](a + smooth * state * torch.arange(3)), estimator)
            state = (z.flatten() * torch.arange(1, z.numel() + 1)).sum().double().cos() - state / 2
            graph.add_cost("cost", (state + smooth) ** 2)

    check(model, [a, smooth], estimator=al.Coupled(lanes), under=al.Enumerate())


@pytest.mark.parametrize("family", ["Poisson", "Geometric probs", "Geometric logits"])
def test_unbounded_counts_against_a_truncated_sum(family):
    a = variable(0.4, -0.3)
    make = {
        "Poisson": lambda shift: D.Poisson((a + shift).exp()),
        "Geometric probs": lambda shift: D.Geometric(probs=(a + shift).sigmoid()),
        "Geometric logits": lambda shift: D.Geometric(logits=a + shift),
    }[family]

    def model(graph, estimator):
        first = graph.sample("first", make(0), estimator)
        second = graph.sample("second", make(first.sum().cos()), estimator)
        graph.add_cost("cost", (second + 1).log().prod() + first[0].sqrt())

    counts = torch.arange(150.0, dtype=torch.float64)
    p = make(0).log_prob(counts[:, None]).exp()
    totals = (counts[:, None] + counts).long()
    shifts = torch.arange(300.0, dtype=torch.float64).cos()[:, None, None]
    later = make(shifts).log_prob(counts[:, None]).exp() * (counts[:, None] + 1).log()
    value = (p[:, :1] * p[:, 1] * (later.sum(1).prod(1)[totals] + counts[:, None].sqrt())).sum()
    check(model, [a], gradient(value, [a]), particles=4000)


def epidemic(beta, gamma, others=None):
    def model(graph, estimator):
        second = estimator if others is None or estimator is EXACT else others
        s, i = torch.tensor(5.0).double(), torch.tensor(2.0).double()
        for _ in range(4):
            ill = graph.sample("ill", D.Binomial(s, probs=-torch.expm1(-beta * i / 7)), estimator)
            well = graph.sample("well", D.Binomial(i, logits=gamma), second)
            s, i = s - ill, i + ill - well
            if estimator is EXACT:
                s, i = al.merge(torch.stack([s, i])).unbind()
            graph.add_cost("infected", i)

    return model


@pytest.mark.parametrize(
    "others",
    [
        None,
        al.ScoreFunction(),
        al.ScoreFunction(baseline=al.MovingAverage()),
        al.ScoreFunction(baseline=al.Learned()),
    ],
    ids=repr,
)
def test_counts_from_counts_with_scored_draws_in_between(others):
    beta, gamma = variable(1.2), variable(-0.5)
    check(epidemic(beta, gamma, others), [beta, gamma])


def noisy_chain(theta, scale, noise, steps=3):
    """x gains theta-coins and noise whose variance depends on it, so E[x^2] has a closed form."""

    def model(graph, estimator):
        x, coins = torch.zeros((), dtype=torch.float64), 0
        for _ in range(steps):
            coins = coins + graph.sample("coin", D.Bernoulli(logits=theta + coins), estimator)
            spread = scale * (1 + coins)
            if estimator is EXACT:
                graph.add_cost("variance", spread**2)
            else:
                x = x + noise(graph, spread)
        graph.add_cost("cost", (x + coins) ** 2)

    return model


NOISES = {
    "Pathwise": lambda graph, s: graph.sample("e", D.Normal(0, s)),
    "torch's Normal": lambda graph, s: graph.sample("e", torch.distributions.Normal(0, s)),
    "ScoreFunction": lambda graph, s: graph.sample("e", D.Normal(0, s), al.ScoreFunction()),
    "Poisson": lambda graph, s: graph.sample("e", D.Poisson(s**2)) - s**2,
    "Gamma": lambda graph, s: graph.sample("e", D.Gamma(s**2, 1)) - s**2,
    "randn_like": lambda graph, s: s * torch.randn_like(s),
    "normal_": lambda graph, s: s * torch.empty_like(s).normal_(),
    "dropout": lambda graph, s: torch.nn.functional.dropout(s, 0.5) - s,
}


@pytest.mark.parametrize("noise", NOISES)
def test_other_draws_in_between(noise):
    theta, scale = variable(-0.4), variable(0.5)
    check(noisy_chain(theta, scale, NOISES[noise]), [theta, scale], particles=4000)


def lanes_of(value, z, graph):
    return al.unwrap(value, [graph.particles, graph.plate_of(z)])


SHARED = {
    "Normal": lambda graph, z: graph.sample("y", D.Normal(z, 1)) - z,
    "scored Normal": lambda graph, z: graph.sample("y", D.Normal(z, 1), al.ScoreFunction()) - z,
    "Gamma": lambda graph, z: graph.sample("y", D.Gamma(2, 1 + z)) * (1 + z),
    "torch's Laplace": lambda graph, z: graph.sample("y", torch.distributions.Laplace(z, 1)) - z,
    "dropout": lambda graph, z: torch.nn.functional.dropout(1 + z) / (1 + z),
    "factory": lambda graph, z: (z + torch.randn(())) - z,
    "normal": lambda graph, z: torch.normal(z, 1.0) - z,
    "rsample": lambda graph, z: torch.distributions.Normal(z, 1).rsample() - z,
}


@pytest.mark.parametrize("kind", SHARED)
def test_lanes_share_continuous_noise(kind):
    with al.Graph(particles=200) as graph:
        z = graph.sample("z", D.Bernoulli(logits=variable(0.0)), COUPLED)
        noise = lanes_of(SHARED[kind](graph, z), z, graph)
        assert (lanes_of(z, z, graph).sum(1) == 1).all()
    torch.testing.assert_close(noise[:, 0], noise[:, 1], atol=1e-6, rtol=0)
    assert noise[:, 0].std() > 0.5


MONOTONE = {
    "Bernoulli": lambda graph, p: graph.sample("y", D.Bernoulli(probs=p)),
    "Binomial": lambda graph, p: graph.sample("y", D.Binomial(20, probs=p)),
    "large Binomial": lambda graph, p: graph.sample("y", D.Binomial(5000, probs=p / 50)),
    "Poisson": lambda graph, p: graph.sample("y", D.Poisson(600 * p)),
    "Categorical": lambda graph, p: graph.sample("y", D.Categorical(torch.stack([1 - p, p]))),
    "NegativeBinomial": lambda graph, p: graph.sample("y", D.NegativeBinomial(3, probs=p)),
    "torch.bernoulli": lambda graph, p: torch.bernoulli(p),
    "torch.poisson": lambda graph, p: torch.poisson(9 * p),
    "torch's sample": lambda graph, p: torch.distributions.Categorical(
        torch.stack([1 - p, p])
    ).sample(),
}


@pytest.mark.parametrize("kind", MONOTONE)
def test_a_lane_with_a_larger_chance_never_has_a_smaller_count(kind):
    with al.Graph(particles=4000) as graph:
        z = graph.sample("z", D.Bernoulli(logits=variable(0.0)), COUPLED)
        y = lanes_of(MONOTONE[kind](graph, 0.48 + 0.04 * z), z, graph).double()
        y = y.gather(1, lanes_of(z, z, graph).argsort(1))
    assert (y[:, 0] <= y[:, 1]).all() and (y[:, 0] < y[:, 1]).any()
    # Each is still a draw from its own distribution.
    for column, p in enumerate([0.48, 0.52]):
        alone = al.Graph(particles=4000)
        plain = al.unwrap(MONOTONE[kind](alone, al.expand(variable(p), alone.particles).detach()))
        plain = plain.double()
        for power in (1, 2):
            a, b = (y[:, column] - plain.mean()) ** power, (plain - plain.mean()) ** power
            assert abs(a.mean() - b.mean()) < 4.5 * ((a.var() + b.var()) / 4000).sqrt() + 1e-9


def test_a_scope_scores_its_draws_on_the_main_path():
    theta = variable(0.3, -0.6)

    def model(graph, estimator):
        x = 0
        with graph:
            for _ in range(3):
                x = x + graph.sample("a", D.Bernoulli(logits=theta[0] - x), estimator)
                p = (theta[1] + x).sigmoid()
                b = D.Bernoulli(probs=p)
                x = x - (graph.sample("b", b, EXACT) if estimator is EXACT else torch.bernoulli(p))
                graph.add_cost("x", x**2)

    check(model, [theta], particles=4000)


@pytest.mark.parametrize("total", [None, 30])
def test_draws_for_all_the_data_beside_draws_for_each(total):
    theta, data = variable(0.2, -0.4), al.Plate("data", 3, total=total)
    x = al.independent(torch.tensor([-1.0, 0.5, 2.0]).double(), 0, data)

    def model(graph, estimator):
        shared, own = torch.tensor(1.0).double(), torch.tensor(2.0).double()
        for _ in range(2):
            shared = graph.sample("all", D.Binomial(shared + 1, logits=theta[0]), estimator)
            own = graph.sample("each", D.Binomial(own + shared, logits=theta[1] + x), estimator)
            graph.add_cost("each", (own - x) ** 2)
            graph.add_cost("all", 5 * shared**2)

    check(model, [theta], particles=3000)


@pytest.mark.parametrize("scored", [False, True])
def test_a_mask_that_differs_between_lanes(scored):
    theta = variable(0.8, -0.2)

    def model(graph, estimator):
        alive, x = torch.tensor(True), torch.zeros((), dtype=torch.float64)
        second = al.ScoreFunction() if scored and estimator is COUPLED else estimator
        for _ in range(4):
            if not al.any_sample(alive):
                break
            with graph.mask(alive):
                x = x + graph.sample("gain", D.Bernoulli(logits=theta[1] + x), second)
                stays = graph.sample("stay", D.Bernoulli(logits=theta[0] - x), estimator)
                graph.add_cost("x", torch.where(alive, 1 + x, torch.nan))
            alive = alive & (stays > 0)

    check(model, [theta], under=al.Enumerate(), particles=4000)


def test_a_masked_draw_that_a_cost_uses_has_its_gradient():
    graph, theta = al.Graph(particles=20_000), variable(0.0)
    first = graph.sample("first", D.Bernoulli(logits=theta), COUPLED)
    with graph.mask(torch.tensor(False)):
        z = graph.sample("masked", D.Bernoulli(logits=theta), COUPLED)
    graph.add_cost("c", first + 3 * z)
    graph.backward()
    # No path's estimate is beyond 4, which bounds the standard error.
    assert abs(theta.grad - 1) < 5 * 4 / 20_000**0.5


STYLES = ["in place", "black box", "history", "checkpoint", "early value", "evidence", "sum"]


@pytest.mark.parametrize("style", STYLES)
def test_ways_to_write_a_simulator(style):
    theta, data = variable(0.3, 0.9), al.Plate("data", 2)
    targets = al.independent(torch.tensor([1.0, -2.0]).double(), 0, data)

    def model(graph, estimator):
        def flip(x):
            return graph.sample("z", D.Bernoulli(logits=theta[0] - theta[1] * x), estimator)

        first = flip(0)
        x, history = first + 0, []
        for _ in range(4):
            if style == "in place":
                x += flip(x)
            elif style == "black box":
                x = al.deterministic(lambda a, b: torch.from_numpy(a.numpy() + b.numpy()))(
                    x, flip(x)
                )
            elif style == "checkpoint":
                x = checkpoint(lambda y: (y + flip(y) + flip(y)) * theta[1], x, use_reentrant=False)
            else:
                x = x + flip(x) * (2 * first - 1 if style == "early value" else 1)
            history.append(x + 0)
            if style == "evidence":
                graph.observe("seen", D.Normal(x, 1), torch.tensor(1.5))
        if style == "evidence":
            graph.add_cost("nll", -graph.log_marginal())
        elif style == "sum" and estimator is COUPLED:
            graph.add_cost("cost", al.sum((history[0] - targets) ** 2, data) + x**2)
        elif style == "sum":
            graph.add_cost("cost", (history[0] - 1) ** 2 + (history[0] + 2) ** 2 + x**2)
        else:
            graph.add_cost("cost", torch.stack(history).prod() if style == "history" else x**2)

    check(model, [theta], under=al.Enumerate(), particles=4000)


def test_merge_inside_a_checkpoint_gives_the_same_gradient():
    def run(wrapped):
        torch.manual_seed(1)
        graph, theta, x = al.Graph(particles=50), variable(0.3), torch.zeros(()).double()

        def step(x):
            x = al.merge((x + graph.sample("z", D.Bernoulli(logits=theta - x), COUPLED)) % 2)
            return x, (theta * x).sin()

        for _ in range(6):
            x, cost = wrapped(step, x)
            graph.add_cost("cost", cost)
        graph.backward()
        return theta.grad

    expected = run(lambda step, x: step(x))
    assert expected != 0
    assert run(lambda step, x: checkpoint(step, x, use_reentrant=False)) == expected


def test_a_neural_policy_in_bfloat16():
    policy = torch.nn.Sequential(torch.nn.Linear(1, 4), torch.nn.Tanh(), torch.nn.Linear(4, 3))

    def model(graph, estimator):
        x = torch.zeros((), dtype=torch.long)
        for _ in range(6):
            with torch.autocast("cpu", torch.bfloat16, enabled=estimator is COUPLED):
                z = graph.sample("z", D.Categorical(logits=policy(x[None].float())), estimator)
                x = al.merge((x + z - 1).clamp(-2, 2))
                graph.add_cost("cost", (x - 1) ** 2)

    parameters = list(policy.parameters())
    exact = estimate_of(model, parameters, EXACT, 1)()
    found = estimate_of(model, parameters, COUPLED, 100_000)()
    # Half precision rounds the policy itself by about 1%.
    assert (found - exact).norm() < 0.04 * exact.norm()


def test_more_lanes_have_less_variance():
    model, parameters = queue(merging=False)
    one, four = (
        total_variance(estimate_of(model, parameters, al.Coupled(lanes), 20)) for lanes in (1, 4)
    )
    assert four < 0.6 * one


def test_values_are_those_of_the_main_path():
    graph, theta, x = al.Graph(particles=30), variable(0.2), 0
    for _ in range(5):
        z = graph.sample("z", D.Bernoulli(logits=theta), al.Coupled(3))
        x = x + z
    graph.add_cost("x", x**2)
    paths = lanes_of(x**2, z, graph)
    assert paths.shape == (30, 4) and paths[:, 1:].mean() != paths[:, 0].mean()
    for value in (graph.surrogate(), graph.costs()["x"], al.average(x**2), graph.backward()):
        torch.testing.assert_close(value.detach(), paths[:, 0].mean())


def test_without_a_gradient_there_are_no_lanes():
    graph = al.Graph()
    assert graph.sample("z", D.Bernoulli(logits=torch.tensor(50.0)), COUPLED).item() == 1


@pytest.mark.parametrize("p", [0.0, 1.0])
def test_certain_outcomes_give_no_nan(p):
    graph, probs, logits = al.Graph(particles=9), variable(p), variable((2 * p - 1) * torch.inf)
    rate = variable(0.0)
    for d in (D.Bernoulli(probs), D.Binomial(3, logits=logits), D.Poisson(rate)):
        graph.add_cost("z", graph.sample("z", d, COUPLED))
    assert graph.backward() == 4 * p
    assert probs.grad == logits.grad == rate.grad == 0


def test_a_step_makes_as_many_calls_however_many_came_before():
    graph, theta = al.Graph(particles=2), variable(0.1)
    regime = x = graph.sample("regime", D.Bernoulli(logits=theta), COUPLED)

    def step(x):
        x = x + graph.sample("z", D.Bernoulli(logits=theta * (x - regime)), COUPLED)
        graph.add_cost("x", x)
        return x

    calls = []
    for _ in range(2):
        for _ in range(500):
            x = step(x)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            x = step(x)
        calls.append(len(profile.events()))
    assert calls[0] == calls[1] > 0
    graph.backward()
    assert theta.grad.isfinite()


def test_it_is_an_object_like_the_others():
    assert (
        repr(pickle.loads(pickle.dumps(copy.deepcopy(al.Coupled(lanes=2))))) == "Coupled(lanes=2)"
    )
    assert not COUPLED.biased


def coin(graph, shift=0, estimator=COUPLED):
    return graph.sample("z", D.Bernoulli(logits=variable(0.1) + shift), estimator)


def second_derivative(graph):
    theta = variable(0.1)
    graph.add_cost("z", graph.sample("z", D.Bernoulli(logits=theta), COUPLED) * theta)
    (first,) = torch.autograd.grad(graph.surrogate(), theta, create_graph=True)
    first.backward()


def reduced(graph):
    z = coin(graph)
    graph.add_cost("z", al.mean(z, graph.plate_of(z)))


def total_past_a_merge(graph):
    x = total = 0
    for _ in range(30):
        x = al.merge((x + coin(graph, -2 * x)) % 2)
        total = total + x


def write_to_a_view(graph):
    state = torch.stack([coin(graph), coin(graph)])
    state[0] += coin(graph)


def weights_on_lanes(graph):
    plate = al.Plate("choice", 2, torch.stack([coin(graph), coin(graph)]))
    graph.add_cost("cost", al.wrap(torch.ones(2), [plate]))


def evidence_beside_marginalized(graph):
    graph.factor("evidence", coin(graph) + coin(graph, 0, EXACT))
    graph.log_marginal()


REFUSALS = {
    "only first derivatives": second_derivative,
    "differ between the lanes.*where": lambda graph: bool(coin(graph) > 0),
    "reduction over the lanes": reduced,
    "memory cannot follow the lanes": lambda graph: al.stateful(torch.neg)(coin(graph)),
    "lanes of its own": lambda graph: al.mean(coin(graph), graph.particles),
    "from before a merge": total_past_a_merge,
    "write to a view.*expand": write_to_a_view,
    "weights of the plate choice": weights_on_lanes,
    "beside the marginalized": evidence_beside_marginalized,
    "this Normal is not": lambda graph: graph.sample("z", D.Normal(0, 1), COUPLED),
    "Enumerate cannot depend": lambda graph: coin(graph, coin(graph), al.Enumerate()),
    "Marginalize cannot depend": lambda graph: coin(graph, coin(graph), EXACT),
    "Relax cannot depend": lambda graph: coin(graph, coin(graph), al.Relax()),
    "depend on the marginalized": lambda graph: coin(graph, coin(graph, 0, EXACT)),
    "merge the two parts apart": lambda graph: al.merge(coin(graph) + coin(graph, 0, EXACT)),
    "given value cannot differ": lambda graph: graph.score(
        "y", D.Normal(z := coin(graph), 1), z.detach()
    ),
    "total_count has a gradient": lambda graph: graph.sample(
        "z", D.Binomial(graph.sample("n", D.Poisson(variable(3.0)), al.Smoothed()), 0.5), COUPLED
    ),
    "lanes must be at least 1": lambda graph: al.Coupled(0),
    "past the limit": lambda graph: coin(graph, 0, al.Coupled(10**12)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(RuntimeError, match=message):
        REFUSALS[message](al.Graph(particles=20))


def test_the_way_out_for_a_write_to_a_view():
    theta = variable(0.3)

    def model(graph, estimator):
        state = al.wrap(torch.zeros(2).double(), [])
        for step in range(4):
            z = graph.sample("z", D.Bernoulli(logits=theta - state.sum()), estimator)
            state = al.expand(state, graph.plate_of(z))
            state[step % 2] += z
        graph.add_cost("cost", state[0] * (1 + state[1]))

    check(model, [theta], under=al.Enumerate(), particles=4000)


@pytest.mark.parametrize("estimator", [COUPLED, al.MeasureValued()], ids=repr)
@pytest.mark.parametrize(("rate", "dtype"), [(600.0, torch.bfloat16), (5e7, torch.float32)])
def test_a_count_whose_dtype_lacks_the_next_one_is_refused(estimator, rate, dtype):
    graph, rate = al.Graph(particles=5), torch.tensor(rate, dtype=dtype, requires_grad=True)
    with pytest.raises(RuntimeError, match="hold the next one; give the parameter a wider dtype"):
        graph.sample("n", D.Poisson(rate), estimator)
    graph.add_cost("n", graph.sample("n", D.Poisson(rate.double()), estimator))
    graph.backward()
    assert rate.grad == 1
