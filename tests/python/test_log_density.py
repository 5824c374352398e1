"""`LogDensity` against densities by hand, quadrature, and Jacobians by autograd."""

import concurrent.futures
import math
import pickle

import numpy as np
import pytest
import torch
import torch.distributions as T

import aleator as al
import aleator.distributions as D

pytestmark = pytest.mark.usefixtures("float64")


def with_gradient(function, u):
    u = u.clone().requires_grad_()
    value = function(u)
    return value.detach(), torch.autograd.grad(value, u)[0]


def assert_is(density, by_hand, calls=5):
    """The later calls are replays."""
    for _ in range(calls):
        u = torch.randn(density.dimension)
        torch.testing.assert_close(density(u), with_gradient(by_hand, u))
    assert density.why_uncompiled == ""


EFFECTS = torch.tensor([28.0, 8, -3, 7, -1, 1, 18, 12], dtype=torch.float64)
ERRORS = torch.tensor([15.0, 10, 16, 11, 9, 11, 10, 18], dtype=torch.float64)


def schools(graph, effects, library=D):
    plate = al.Plate("schools", 8)
    mu = graph.sample("mu", library.Normal(0.0, 5.0))
    tau = graph.sample("tau", library.HalfCauchy(5.0))
    eta = graph.sample("eta", library.Normal(0.0, 1.0), plates=[plate])
    with graph.condition({"y": al.independent(effects, 0, plate)}):
        graph.sample("y", library.Normal(mu + tau * eta, al.independent(ERRORS, 0, plate)))


def schools_by_hand(u, effects=EFFECTS):
    mu, tau, eta = u[0], u[1].exp(), u[2:]
    total = T.Normal(0.0, 5.0).log_prob(mu) + T.HalfCauchy(5.0).log_prob(tau) + u[1]
    each = T.Normal(0.0, 1.0).log_prob(eta) + T.Normal(mu + tau * eta, ERRORS).log_prob(effects)
    return total + each.sum()


@pytest.mark.parametrize("library", [D, T], ids=["Aleator's", "torch's"])
def test_eight_schools(library):
    density = al.LogDensity(schools, EFFECTS, library=library)
    assert density.dimension == 10
    assert_is(density, schools_by_hand)


def test_constrain_takes_one_point_or_a_samplers_chains():
    density, u = al.LogDensity(schools, EFFECTS), torch.randn(3, 5, 10)
    for point in (u, u[0], u[0, 0], u[0, 0].numpy(), u[:0]):
        found, point = density.constrain(point), torch.as_tensor(point)
        assert all(type(value) is torch.Tensor for value in found.values())
        expected = {"mu": point[..., 0], "tau": point[..., 1].exp(), "eta": point[..., 2:]}
        torch.testing.assert_close(found, expected)


def test_an_array_gives_a_float_and_an_array_and_a_tensor_keeps_its_dtype():
    density, u = al.LogDensity(schools, EFFECTS), torch.randn(10)
    exact = with_gradient(schools_by_hand, u)
    for point in (u.numpy(), u.tolist(), u.repeat_interleave(2).numpy()[::2]):
        value, gradient = density(point)
        assert type(value) is float and gradient.dtype == np.float64
        torch.testing.assert_close((torch.tensor(value), torch.from_numpy(gradient)), exact)
    torch.testing.assert_close(density(u.float()), tuple(t.float() for t in exact))
    with torch.inference_mode():
        torch.testing.assert_close(density(u.clone()), exact)


SCALARS = {
    "Beta": lambda: D.Beta(2.0, 3.0),
    "StudentT": lambda: D.StudentT(9.0, 1.0, 0.5),
    "Chi2": lambda: D.Chi2(4.0),
    "ContinuousBernoulli": lambda: D.ContinuousBernoulli(0.3),
    "Exponential": lambda: D.Exponential(2.0),
    "FisherSnedecor": lambda: D.FisherSnedecor(5.0, 12.0),
    "Gamma": lambda: D.Gamma(2.0, 3.0),
    "GeneralizedPareto, bounded": lambda: D.GeneralizedPareto(1.0, 2.0, -0.4),
    "GeneralizedPareto": lambda: D.GeneralizedPareto(1.0, 2.0, 0.1),
    "Gumbel": lambda: D.Gumbel(0.5, 1.0),
    "HalfNormal": lambda: D.HalfNormal(2.0),
    "InverseGamma": lambda: D.InverseGamma(4.0, 2.0),
    "Kumaraswamy": lambda: D.Kumaraswamy(2.0, 3.0),
    "LogNormal": lambda: D.LogNormal(0.2, 0.5),
    "Pareto": lambda: D.Pareto(2.0, 5.0),
    "RelaxedBernoulli": lambda: D.RelaxedBernoulli(1.5, probs=0.3),
    "Uniform": lambda: D.Uniform(-1.0, 4.0),
    "VonMises": lambda: D.VonMises(2.0, 1.0),
    "Weibull": lambda: D.Weibull(2.0, 1.5),
    "mixture": lambda: D.MixtureSameFamily(
        D.Categorical(torch.tensor([0.3, 0.7])), D.Gamma(torch.tensor([2.0, 5.0]), 1.0)
    ),
    "transformed": lambda: D.TransformedDistribution(
        D.Beta(2.0, 3.0), [D.AffineTransform(1.0, -3.0)]
    ),
    "torch's Uniform": lambda: T.Uniform(-1.0, 4.0),
    "torch's LogNormal": lambda: T.LogNormal(0.2, 0.5),
    "torch's transformed": lambda: T.TransformedDistribution(
        T.Exponential(2.0), [T.AffineTransform(1.0, -3.0)]
    ),
}


@pytest.mark.parametrize("make", SCALARS.values(), ids=SCALARS)
def test_a_prior_integrates_to_1_over_the_line_and_has_its_draws_mean(make):
    density = al.LogDensity(lambda graph: graph.sample("x", make()))
    grid = torch.linspace(-16, 16, 321)[:, None]
    masses = torch.stack([density(u)[0] for u in grid]).exp() * 0.1
    assert masses.sum() == pytest.approx(1, abs=1e-4) and density.why_uncompiled == ""
    draws = make().sample((20_000,))
    error = masses @ density.constrain(grid)["x"] - draws.mean()
    assert error.abs() < 4.5 * draws.std() / len(draws) ** 0.5


def below_diagonal(offset):
    return lambda x: x[..., *torch.tril_indices(3, 3, offset)]


# Each with the coordinates that its density is for.
ARRAYS = {
    "Dirichlet": (lambda: D.Dirichlet(torch.rand(2, 3) + 1), lambda x: x[..., :-1]),
    "torch's Dirichlet": (lambda: T.Dirichlet(torch.rand(4) + 1), lambda x: x[..., :-1]),
    "LogisticNormal": (lambda: D.LogisticNormal(torch.rand(2), 1.0), lambda x: x[..., :-1]),
    "RelaxedOneHotCategorical": (
        lambda: D.RelaxedOneHotCategorical(1.5, logits=torch.rand(3)),
        lambda x: x[..., :-1],
    ),
    "LKJCholesky": (lambda: D.LKJCholesky(3, torch.rand(2) + 1), below_diagonal(-1)),
    "torch's LKJCholesky": (lambda: T.LKJCholesky(3, 2.0), below_diagonal(-1)),
    "Wishart": (lambda: D.Wishart(5.0, torch.eye(3) + 0.2), below_diagonal(0)),
    "MultivariateNormal": (lambda: D.MultivariateNormal(torch.rand(3), torch.eye(3) + 0.2), None),
    "Independent": (lambda: D.Independent(D.Uniform(-torch.rand(2, 3), 1.0), 1), None),
}


@pytest.mark.filterwarnings("ignore:compile")
@pytest.mark.parametrize(("make", "coordinates"), ARRAYS.values(), ids=ARRAYS)
def test_the_jacobian_is_that_of_constrain(make, coordinates):
    prior = make()
    density = al.LogDensity(lambda graph: graph.sample("x", prior))
    for _ in range(4):
        u, steps = torch.randn(density.dimension) / 2, 1e-6 * torch.eye(density.dimension)
        after, before = (
            (coordinates or torch.clone)(density.constrain(u + step)["x"]).flatten(1)
            for step in (steps, -steps)
        )
        exact = prior.log_prob(density.constrain(u)["x"]).sum()
        value, gradient = density(u)
        expected = exact + ((after - before) / 2e-6).slogdet()[1]
        assert float(value) == pytest.approx(float(expected), abs=1e-6)
        slopes = [(density(u + step)[0] - density(u - step)[0]) / 2e-6 for step in steps]
        torch.testing.assert_close(gradient, torch.stack(slopes), atol=1e-6, rtol=1e-6)
    # torch's own indexes by a mask.
    assert density.why_uncompiled == "" or type(prior) is T.LKJCholesky


def test_a_support_may_follow_an_earlier_draw():
    def model(graph):
        high = graph.sample("high", D.Exponential(1.0))
        graph.observe("y", D.Normal(graph.sample("x", D.Uniform(0.0, high)), 1.0), 0.3)

    def by_hand(u):
        share = u[1].sigmoid()
        likelihood = T.Normal(u[0].exp() * share, 1.0).log_prob(torch.tensor(0.3))
        return u[0] - u[0].exp() + (share * (1 - share)).log() + likelihood

    assert_is(al.LogDensity(model), by_hand)


def test_the_states_of_hidden_markov_chains_with_missing_readings_are_summed_out():
    rows = torch.randn(2, 30)
    rows[0, 7], rows[1, 20:] = math.nan, math.nan
    chains = al.Plate("chains", 2)

    def model(graph):
        moves = graph.sample("moves", D.Dirichlet(torch.full((2, 2), 2.0)))
        means = graph.sample("means", D.Normal(torch.zeros(2), 3.0))
        state = torch.tensor(0)
        for reading in al.independent(rows, 0, chains):
            with graph.mask(~reading.isnan()):
                state = graph.sample("state", D.Categorical(moves[state]))
                graph.observe("reading", D.Normal(means[state], 1.0), reading)
            graph.resample()

    def by_hand(u):
        moves = torch.stack([u[:2].sigmoid(), (-u[:2]).sigmoid()], 1)
        total = T.Dirichlet(torch.full((2, 2), 2.0)).log_prob(moves).sum() + moves.log().sum()
        chances = torch.tensor([1.0, 0.0])
        for column in rows.T[..., None]:
            seen = T.Normal(u[2:], 1.0).log_prob(column.nan_to_num()).exp()
            chances = chances @ moves * seen.where(~column.isnan(), 1)
        return total + T.Normal(0.0, 3.0).log_prob(u[2:]).sum() + chances.sum(1).log().sum()

    density = al.LogDensity(model)
    assert_is(density, by_hand)
    assert list(density.constrain(torch.zeros(5, 4))) == ["means", "moves"]


def test_a_masked_draw_keeps_its_prior_and_a_name_that_repeats_gives_a_list():
    readings = torch.tensor([0.5, math.nan, 1.5, math.nan])

    def model(graph):
        x = torch.tensor(0.0)
        for reading in readings:
            with graph.mask(~reading.isnan()):
                x = graph.sample("x", D.Normal(x, 1.0))
                graph.observe("y", D.Normal(x, 0.5), reading)

    def by_hand(u):
        steps = T.Normal(0.0, 1.0).log_prob(u.diff(prepend=torch.zeros(1)))
        return steps.sum() + T.Normal(u[::2], 0.5).log_prob(readings[::2]).sum()

    density = al.LogDensity(model)
    assert_is(density, by_hand)
    assert density.constrain(torch.arange(4.0)) == {"x": [0, 1, 2, 3]}


@pytest.mark.parametrize("library", [D, T], ids=["Aleator's", "torch's"])
def test_an_invalid_parameter_gives_minus_infinity_and_the_step_stays_compiled(library):
    def model(graph):
        scales = graph.sample("scales", D.Normal(torch.zeros(12), 1.0))
        graph.observe("y", library.Normal(0.0, scales), torch.ones(12))
        graph.observe("bounded", D.Uniform(0.0, scales[0]), 0.5)

    def by_hand(u):
        each = T.Normal(0.0, 1.0).log_prob(u) + T.Normal(0.0, u).log_prob(torch.ones(12))
        return each.sum() - u[0].log()

    density = al.LogDensity(model)
    for invalid in [-1, 0.3, math.nan, 0, math.inf] * 8:
        u = torch.rand(12) + 0.5
        value, gradient = density(u.index_fill(0, torch.tensor(0), invalid))
        assert value == -math.inf and not gradient.any()
        torch.testing.assert_close(density(u), with_gradient(by_hand, u))
    assert density.why_uncompiled == ""


def test_it_follows_the_models_tensors_and_touches_no_gradient_or_generator():
    effects = EFFECTS.clone().requires_grad_()
    state = torch.get_rng_state()
    density = al.LogDensity(schools, effects)
    u = torch.zeros(10, requires_grad=True)
    for _ in range(5):
        torch.testing.assert_close(density(u)[0], schools_by_hand(u.detach(), effects.detach()))
        effects.data += 1
    assert effects.grad is None and u.grad is None and state.equal(torch.get_rng_state())


def test_threads_get_their_own_results():
    density, points = al.LogDensity(schools, EFFECTS), torch.randn(300, 10)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        found = [*pool.map(density, points)]
    torch.testing.assert_close(found, [with_gradient(schools_by_hand, u) for u in points])
    assert density.why_uncompiled == ""


def test_lbfgs_finds_the_mode_of_a_regression():
    inputs = torch.randn(50, 3)
    outputs = inputs @ torch.tensor([1.0, -2.0, 0.5]) + torch.randn(50)

    def model(graph):
        data = al.Plate("data", 50)
        weights = graph.sample("weights", D.Normal(torch.zeros(3), 1.0))
        x, y = (al.independent(t, 0, data) for t in (inputs, outputs))
        graph.observe("y", D.Normal(x @ weights, 1.0), y)

    density = al.LogDensity(model)
    u = torch.zeros(density.dimension, requires_grad=True)

    def loss():
        value, gradient = density(u)
        u.grad = -gradient
        return -value

    torch.optim.LBFGS([u], max_iter=100, line_search_fn="strong_wolfe").step(loss)
    exact = torch.linalg.solve(inputs.T @ inputs + torch.eye(3), inputs.T @ outputs)
    torch.testing.assert_close(density.constrain(u)["weights"], exact, atol=1e-4, rtol=0)


def test_a_model_with_no_continuous_draw_has_its_marginal_likelihood():
    def model(graph):
        graph.observe("x", D.Bernoulli(0.1 + 0.8 * graph.sample("z", D.Bernoulli(0.2))), 1.0)

    density = al.LogDensity(model)
    value, gradient = density([])
    assert density.dimension == 0 and value == pytest.approx(math.log(0.26)) and not len(gradient)


class Unknown(T.Normal):
    support = T.constraints.positive_definite


def support_by_a_coin(graph):
    graph.sample("x", D.Uniform(0.0, 1 + graph.sample("k", D.Bernoulli(0.5))))


REFUSALS = {
    "'n' is discrete, and a Poisson": lambda graph: graph.sample("n", D.Poisson(1.0)),
    "'x' is from a Unknown, which has no map": lambda graph: graph.sample("x", Unknown(0.0, 1.0)),
    "calls add_cost 'c'": lambda graph: graph.add_cost("c", 1.0),
    "calls score 'a'": lambda graph: graph.score("a", D.Bernoulli(0.5), torch.ones(())),
    "each index of the minibatch": lambda graph: graph.sample(
        "x", D.Normal(0.0, 1.0), plates=[al.Plate("data", 2, total=9)]
    ),
    "the support of 'x' depends on 'k'": support_by_a_coin,
    "observe 'y'.*must be a whole number": lambda graph: graph.observe("y", D.Poisson(1.0), 0.5),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_model_that_has_no_such_density_is_refused_at_once(words):
    with pytest.raises(RuntimeError, match=words):
        al.LogDensity(REFUSALS[words])


def test_bad_points_and_changing_models_are_refused():
    density = al.LogDensity(schools, EFFECTS)
    for u in (torch.zeros(9), torch.zeros(1, 10), torch.zeros(10, dtype=torch.long), 1.0):
        with pytest.raises(RuntimeError, match="floating-point vector of 10 elements"):
            density(u)
    with pytest.raises(TypeError, match="cannot be copied or pickled"):
        pickle.dumps(density)
    names = ["a", "b"]
    density = al.LogDensity(lambda graph: [graph.sample(n, D.Normal(0.0, 1.0)) for n in names])
    for names[:] in (["a"], ["a", "c"], ["a", "b", "c"]):
        with pytest.raises(RuntimeError, match="differ from those of its first run"):
            density(torch.zeros(2))
    for names[:] in (["a"], ["a", "c"]):
        with pytest.raises(RuntimeError, match="differ from those of its first run"):
            density.constrain(torch.zeros(2))


def test_constrain_runs_the_model_only_as_far_as_its_last_continuous_draw():
    reached = []

    def model(graph):
        graph.sample("x", D.Exponential(1.0))
        reached.append(True)

    density = al.LogDensity(model)
    reached.clear()
    assert density.constrain([0.0]) == {"x": 1} and not reached


def observing(mean_of):
    def model(graph):
        graph.observe("y", D.Normal(mean_of(graph.sample("a", D.Normal(0.0, 1.0))), 1.0), 1.0)

    return model


@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
@pytest.mark.parametrize("read", [math.exp, lambda a: torch.tensor([a, 2 * a]).sum()])
def test_a_draw_that_is_read_as_a_number_is_refused(read):
    with pytest.raises(RuntimeError, match="loses the gradient"):
        al.LogDensity(observing(read))


def test_a_model_may_branch_on_a_draw_and_log_it():
    seen = []

    def mean_of(a):
        seen.append(f"{a:.1f} {a.detach().item()} {a!r}")
        return a if a > 0 else 2 * a

    assert al.LogDensity(observing(mean_of))([-1.0])[1] == 1 + 2 * 3 and seen


@pytest.mark.parametrize(
    "noisy",
    [
        lambda a: torch.dropout(a * torch.arange(50).sqrt(), 0.5, True).sum(),
        lambda a: T.Normal(a, 1).rsample(),
    ],
)
def test_a_model_with_noise_of_its_own_is_refused(noisy):
    with pytest.raises(RuntimeError, match="two densities at one point"):
        al.LogDensity(observing(noisy))


def test_torchs_von_mises_has_the_mass_one():
    prior = T.Independent(T.VonMises(torch.ones(1), torch.ones(1)), 1)
    density = al.LogDensity(lambda graph: graph.sample("angle", prior))
    u = torch.linspace(-20, 20, 401)
    mass = torch.trapezoid(torch.stack([density(one[None])[0].exp() for one in u]), u)
    assert abs(mass - 1) < 1e-4


def test_autograd_takes_the_first_derivative_and_is_refused_the_second():
    density = al.LogDensity(observing(torch.sin))
    u = torch.tensor([0.3], requires_grad=True)
    value, gradient = density(u)
    (2 * value + u.sum()).backward()
    torch.testing.assert_close(u.grad, 2 * gradient + 1)
    with pytest.raises(RuntimeError, match="only a first derivative"):
        torch.autograd.functional.hessian(lambda u: density(u)[0], u)
