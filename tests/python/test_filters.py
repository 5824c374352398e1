"""Particle filters, against enumeration, the Kalman filter and quadrature.

Most tests run many filters at once, one for each index of a plate with parameters of its own.
"""

import itertools
import math

import pytest
import torch
from monte_carlo import LIMIT
from torch.utils.checkpoint import checkpoint

import aleator as al
from aleator.distributions import Bernoulli, Binomial, Categorical, Normal, Pareto, Poisson, Uniform

pytestmark = pytest.mark.usefixtures("float64")


def z_scores(samples, exact):
    return ((samples.mean(0) - exact) / (samples.std(0) / len(samples) ** 0.5 + 1e-12)).abs()


def assert_mean(samples, exact):
    """Also shows that the samples would have caught a bias of a tenth of the largest element."""
    assert z_scores(samples, exact).max() < LIMIT
    assert z_scores(samples, exact + 0.1 * exact.abs().max()).min() > LIMIT


def with_derivatives(value, theta, second=False):
    """Beside each other: a value, its gradient, and perhaps the first row of its Hessian."""
    (first,) = torch.autograd.grad(value.sum(), theta, create_graph=True)
    more = torch.autograd.grad(first[..., 0].sum(), theta) if second else ()
    return torch.cat([value[..., None], first, *more], -1).detach()


def many_filters(model, theta, runs, particles, answer=al.Graph.log_marginal, **options):
    """Each filter's answer, and the parameters that it came from. `model` takes their plate too."""
    plate, thetas = al.Plate("runs", runs), theta.detach().repeat(runs, 1).requires_grad_()
    graph = al.Graph(particles)
    returned = model(graph, al.independent(thetas, 0, plate), [plate], **options)
    return al.unwrap(answer(graph) if returned is None else returned), thetas


def likelihoods(model, theta, runs, particles, second=False, **options):
    log_likelihood, thetas = many_filters(model, theta, runs, particles, **options)
    return with_derivatives(log_likelihood.exp(), thetas, second)


# A chain of coins

COINS = [0.3, 1.8, -0.4]
CHANCES = torch.tensor([0.4, 1.2, 1.5], dtype=torch.float64, requires_grad=True)


def coins(graph, theta, plates=None, estimator=None, propose=False, **options):
    state = torch.tensor(0.0)
    for reading in COINS:
        prior = Bernoulli(logits=theta[0] + theta[1] * (2 * state - 1))
        proposal = Bernoulli(logits=theta[2] * reading - state) if propose else prior
        state = graph.sample("state", proposal, estimator, plates=plates)
        if propose:
            graph.factor("ratio", prior.log_prob(state) - proposal.log_prob(state))
        graph.observe("reading", Normal(theta[2] * state, 1.0), reading)
        graph.resample(**options)


def coins_by_enumeration(theta, value=lambda path: 1):
    total = 0
    for path in itertools.product([0.0, 1.0], repeat=len(COINS)):
        weight = 1
        for before, state, reading in zip((0.0, *path), path, COINS, strict=False):
            weight = weight * ((2 * state - 1) * (theta[0] + theta[1] * (2 * before - 1))).sigmoid()
            weight = weight * (-((reading - theta[2] * state) ** 2) / 2).exp() / math.tau**0.5
        total = total + weight * value(path)
    return total


@pytest.mark.parametrize("propose", [False, True])
@pytest.mark.parametrize("below", [1, 0.8, 0])
def test_a_tiny_filters_likelihood_and_its_derivatives_are_unbiased(below, propose):
    found = likelihoods(coins, CHANCES, 200_000, 2, True, below=below, propose=propose)
    assert_mean(found, with_derivatives(coins_by_enumeration(CHANCES), CHANCES, second=True))


def test_a_discount_biases_the_gradient_and_not_the_likelihood():
    exact = with_derivatives(coins_by_enumeration(CHANCES), CHANCES)
    scores = z_scores(likelihoods(coins, CHANCES, 200_000, 2, discount=0.5), exact)
    assert scores[0] < LIMIT < scores[1:].max()


def test_a_filter_with_no_plate_of_data_is_unbiased_through_the_graphs_backward():
    def estimate():
        graph, CHANCES.grad = al.Graph(3), None
        coins(graph, CHANCES, estimator=al.ScoreFunction(baseline=al.NoBaseline()))
        graph.add_cost("likelihood", graph.log_marginal().exp())
        return torch.cat([graph.backward()[None], CHANCES.grad])

    found = torch.stack([estimate() for _ in range(1500)])
    assert_mean(found, with_derivatives(coins_by_enumeration(CHANCES), CHANCES))


def test_the_same_model_gives_the_exact_answer_under_marginalize_and_the_filter_nears_it():
    graph = al.Graph()
    coins(graph, CHANCES, estimator=al.Marginalize())
    exact = with_derivatives(graph.log_marginal(), CHANCES)
    torch.testing.assert_close(
        exact, with_derivatives(coins_by_enumeration(CHANCES).log(), CHANCES)
    )
    assert_mean(with_derivatives(*many_filters(coins, CHANCES, 100, 4000)), exact)


def test_a_model_that_resamples_can_simulate_and_have_costs():
    graph = al.Graph(100)
    before = graph.particles
    z = graph.sample("z", Normal(CHANCES[0], 1.0))
    assert graph.resample() == 100 and graph.particles == before
    graph.add_cost("z", 3 * z)
    assert torch.autograd.grad(graph.surrogate(), CHANCES)[0].tolist() == pytest.approx([3, 0, 0])


# A linear Gaussian model

READINGS = torch.tensor([0.8, 1.9, 0.4, -1.2, 0.1, 2.2], dtype=torch.float64)
LINEAR = torch.tensor([0.7, 0.9, 0.8], dtype=torch.float64, requires_grad=True)


def linear(graph, theta, plates=None, readings=READINGS, draw=None, **options):
    """Returns the states."""
    states = [torch.tensor(0.5)]
    for reading in readings:
        prior = Normal(theta[0] * states[-1], theta[1])
        with graph.mask(~reading.isnan()):
            x = draw(graph, prior, reading) if draw else graph.sample("x", prior, plates=plates)
            graph.observe("y", Normal(x, theta[2]), reading)
        states.append(x)
        graph.resample(**options)
    return states[1:]


def filtering(graph, *arguments, **options):
    linear(graph, *arguments, **options)


def kalman(theta, readings=READINGS):
    """The log-likelihood, and the filtered and smoothed means."""
    mean, variance, total, steps = 0.5, 0.0, 0.0, []
    for reading in readings:
        mean, variance = theta[0] * mean, theta[0] ** 2 * variance + theta[1] ** 2
        predicted = mean, variance
        if not reading.isnan():
            spread = variance + theta[2] ** 2
            total = total - ((reading - mean) ** 2 / spread + (math.tau * spread).log()) / 2
            gain = variance / spread
            mean, variance = mean + gain * (reading - mean), (1 - gain) * variance
        steps.append((mean, variance, *predicted))
    smoothed = [mean]
    for (own, spread, *_), (*_, ahead, spread_ahead) in reversed([*itertools.pairwise(steps)]):
        smoothed.insert(0, own + spread * theta[0] / spread_ahead * (smoothed[0] - ahead))
    return total, torch.stack([step[0] for step in steps]), torch.stack(smoothed)


def by_proposal(graph, prior, reading):
    proposal = Normal((prior.loc + reading) / 2, 0.8 * prior.scale)
    x = graph.sample("x", proposal)
    graph.factor("ratio", prior.log_prob(x) - graph.log_prob(x))
    return x


def by_torchs_distribution(graph, prior, reading):
    return graph.sample("x", torch.distributions.Normal(prior.loc, prior.scale))


def by_scope(method):
    def draw(graph, prior, reading):
        with graph:
            return getattr(torch.distributions.Normal(prior.loc, prior.scale), method)()

    return draw


DRAWS = {
    "default": None,
    "score": lambda graph, prior, reading: graph.sample("x", prior, al.ScoreFunction()),
    "proposal": by_proposal,
    "torch's": by_torchs_distribution,
    "sample in a scope": by_scope("sample"),
    "rsample in a scope": by_scope("rsample"),
    "noise": lambda graph, prior, _: (
        prior.loc + prior.scale * graph.sample("noise", Normal(0 * prior.loc.detach(), 1.0))
    ),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_likelihood_and_its_gradient_are_the_kalman_filters(draw):
    found = likelihoods(filtering, LINEAR, 30_000, 16, draw=draw)
    assert_mean(found, with_derivatives(kalman(LINEAR)[0].exp(), LINEAR))


@pytest.mark.parametrize("below", [1, 0.5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_log_likelihoods_gradient_is_consistent(below, dtype):
    def estimate():
        theta, graph = LINEAR.detach().to(dtype).requires_grad_(), al.Graph(5000)
        linear(graph, theta, readings=READINGS.to(dtype), below=below)
        found = graph.log_marginal()
        assert type(found) is torch.Tensor and found.dtype == dtype
        return with_derivatives(found, theta).double()

    torch.set_default_dtype(dtype)
    found = torch.stack([estimate() for _ in range(40)])
    assert_mean(found, with_derivatives(kalman(LINEAR)[0], LINEAR))


def test_each_series_has_its_own_filter_and_its_own_missing_readings():
    rows = torch.stack([READINGS, READINGS.flip(0), -READINGS])
    rows[0, 2], rows[1, 4:], rows[2, 0] = math.nan, math.nan, math.nan
    series = al.Plate("series", 3)

    def model(graph, theta, plates):
        linear(graph, theta, [*plates, series], al.independent(rows, 0, series))
        return al.reveal(graph.log_marginal(), series)

    found, thetas = many_filters(model, LINEAR, 20_000, 16)
    for own, row in zip(found.unbind(1), rows, strict=True):
        exact = with_derivatives(kalman(LINEAR, row)[0].exp(), LINEAR)
        assert_mean(with_derivatives(own.exp(), thetas), exact)


def test_sensors_that_share_a_state_give_one_joint_filter_if_the_model_says_so():
    sensors = al.Plate("sensors", 2)
    readings = al.independent(torch.stack([READINGS + 0.3, READINGS - 0.3]), 0, sensors)

    def model(graph, theta, plates):
        x = torch.tensor(0.5)
        for reading in readings:
            x = graph.sample("x", Normal(theta[0] * x, theta[1]), plates=plates)
            graph.observe("y", Normal(x, 2**0.5 * theta[2]), reading)
            graph.resample()

    # Their mean is one reading with half the variance, and their difference is independent of it.
    apart = len(READINGS) * Normal(0.0, 2 * LINEAR[2]).log_prob(0.6)
    exact = with_derivatives((kalman(LINEAR)[0] + apart).exp(), LINEAR)
    assert_mean(likelihoods(model, LINEAR, 20_000, 16), exact)
    with pytest.raises(RuntimeError, match=r"draw 'x' lacks the plate sensors .*\[shared-draw\]"):
        model(al.Graph(8), LINEAR, None)


def test_a_prior_that_lacks_the_plate_counts_once():
    def total(prior):
        torch.manual_seed(0)
        graph, series = al.Graph(8), al.Plate("series", 4)
        graph.factor("prior", prior)
        linear(graph, LINEAR, [series])
        return al.sum(graph.log_marginal(), series)

    torch.testing.assert_close(al.unwrap(total(LINEAR[0]) - total(0.0)), LINEAR[0])


def test_expect_gives_the_filtered_and_smoothed_means_with_their_gradients():
    def model(graph, theta, plates):
        x, states, means = torch.tensor(0.5), [], []
        for reading in READINGS:
            x = graph.sample("x", Normal(theta[0] * x, theta[1]), al.ScoreFunction(), plates=plates)
            graph.observe("y", Normal(x, theta[2]), reading)
            states.append(x)
            means.append(graph.expect(x))
            graph.resample(below=0.7)
        return torch.cat([torch.stack(means), graph.expect(torch.stack(states))])

    found, thetas = many_filters(model, LINEAR, 60, 5000)
    exact = torch.cat(kalman(LINEAR)[1:])
    assert_mean(found.detach(), exact.detach())
    along = torch.arange(12.0).cos()
    assert_mean(with_derivatives(found @ along, thetas), with_derivatives(exact @ along, LINEAR))


def test_a_forecast_has_the_gradient_of_the_draws_after_the_last_evidence():
    def model(graph, theta, plates):
        last = linear(graph, theta, plates)[-1]
        return graph.expect(graph.sample("next", Poisson(theta[1] * 5 + 0 * last)) + last)

    exact = with_derivatives(5 * LINEAR[1] + kalman(LINEAR)[1][-1], LINEAR)
    assert_mean(with_derivatives(*many_filters(model, LINEAR, 60, 5000)), exact)


def test_looking_at_the_filter_under_no_grad_changes_no_gradient():
    def gradient(looks):
        torch.manual_seed(0)
        graph, x = al.Graph(50), torch.tensor(0.5)
        for reading in READINGS:
            x = graph.sample("x", Normal(LINEAR[0] * x, LINEAR[1]), al.ScoreFunction())
            graph.observe("y", Normal(x, LINEAR[2]), reading)
            with torch.set_grad_enabled(not looks):
                if looks:
                    assert not graph.expect(x).requires_grad and al.unwrap(x).shape == (50,)
                graph.resample()
        graph.add_cost("nll", -graph.log_marginal())
        return torch.autograd.grad(graph.surrogate(), LINEAR)[0]

    torch.testing.assert_close(gradient(True), gradient(False))


def test_a_parameter_that_is_drawn_once_follows_its_ancestors_through_every_step():
    def model(graph, theta, plates):
        mean = graph.sample("mean", Normal(theta[0], theta[1]), plates=plates)
        for reading in READINGS:
            graph.observe("y", Normal(mean, theta[2]), reading)
            graph.resample()

    covariance = LINEAR[1] ** 2 + LINEAR[2] ** 2 * torch.eye(6)
    exact = torch.distributions.MultivariateNormal(LINEAR[0].expand(6), covariance)
    exact = with_derivatives(exact.log_prob(READINGS).exp(), LINEAR)
    assert_mean(likelihoods(model, LINEAR, 40_000, 16), exact)


# Other models


def by_quadrature(theta, mean_of, log_likelihood_of, readings):
    grid = torch.linspace(-7, 7, 1400)
    step = grid[1] - grid[0]
    density = Normal(0.0, theta[1]).log_prob(grid).exp()
    moves = Normal(mean_of(grid)[:, None], theta[1]).log_prob(grid).exp() * step
    for t, reading in enumerate(readings):
        density = (density @ moves if t else density) * log_likelihood_of(grid, reading).exp()
    return density.sum() * step


@pytest.mark.parametrize("where", ["evidence", "dynamics"])
def test_a_draw_that_a_jump_follows_is_scored_after_all(where):
    def parts(theta):
        def mean_of(x):
            return theta[0] * x + (where == "dynamics" and 1.5 * (x > 0))

        def law(x):
            return Normal(x + (where == "evidence" and 1.5 * (x > 0)), theta[2])

        return mean_of, law

    def model(graph, theta, plates):
        (mean_of, law), x = parts(theta), None
        for reading in READINGS[:3]:
            x = graph.sample("x", Normal(0.0 if x is None else mean_of(x), theta[1]), plates=plates)
            graph.observe("y", law(x), reading)
            graph.resample()

    mean_of, law = parts(LINEAR)
    exact = by_quadrature(LINEAR, mean_of, lambda x, y: law(x).log_prob(y), READINGS[:3])
    assert_mean(likelihoods(model, LINEAR, 40_000, 8), with_derivatives(exact, LINEAR))


def test_a_draw_that_is_marginalized_within_a_step_is_summed_out_exactly():
    def model(graph, theta, plates, answer=None):
        x = None
        for reading in READINGS[:3]:
            mean = 0.0 if x is None else theta[0] * x
            wild = graph.sample(
                "wild", Bernoulli(logits=theta[2] + mean), al.Marginalize(), plates=plates
            )
            x = graph.sample("x", Normal(mean, theta[1]), plates=plates)
            graph.observe("y", Normal(x, 0.5 + 2 * wild), reading)
            chance = graph.expect(wild)
            graph.resample()
        return chance if answer else None

    def exactly(theta, last=(0, 1)):
        grid = torch.linspace(-7, 7, 500)
        means, density = torch.zeros(1, 1), torch.ones(1)
        for t, reading in enumerate(READINGS[:3]):
            moves = Normal(means, theta[1]).log_prob(grid).exp() * (grid[1] - grid[0])
            seen = sum(
                ((2 * wild - 1) * (theta[2] + means)).sigmoid()
                * Normal(grid, 0.5 + 2 * wild).log_prob(reading).exp()
                for wild in (last if t == 2 else (0, 1))
            )
            means, density = theta[0] * grid[:, None], density @ (moves * seen)
        return density.sum()

    assert_mean(likelihoods(model, LINEAR, 20_000, 8), with_derivatives(exactly(LINEAR), LINEAR))
    graph_answers = many_filters(
        lambda *arguments: model(*arguments, answer=True), LINEAR, 60, 3000
    )
    exact = with_derivatives(exactly(LINEAR, (1,)) / exactly(LINEAR), LINEAR)
    assert_mean(with_derivatives(*graph_answers), exact)


def test_smoothed_counts_give_nearly_the_exact_gradient_with_less_noise_than_scores():
    theta = torch.tensor([0.6, 80.0], requires_grad=True)
    readings = [150.0, 190.0, 170.0]

    def model(graph, theta, plates, estimator):
        alive = torch.tensor(150.0)
        for reading in readings:
            stay = graph.sample("stay", Binomial(alive, theta[0]), estimator, plates=plates)
            alive = stay + graph.sample("new", Poisson(theta[1]), estimator, plates=plates)
            graph.observe("seen", Normal(alive, 25.0), reading)
            graph.resample()

    counts = torch.arange(330.0)
    before, after = counts[:, None], counts
    stays = torch.distributions.Binomial(before, theta[0], validate_args=False)
    comes = torch.distributions.Poisson(theta[1]).log_prob((after - before).clamp_min(0))
    moves = (stays.log_prob(after.minimum(before)).exp() * (after <= before)) @ (
        comes.exp() * (after >= before)
    )
    chances = (counts == 150).double()
    for reading in readings:
        chances = chances @ moves * Normal(counts, 25.0).log_prob(reading).exp()
    exact = with_derivatives(chances.sum().log(), theta)
    smoothed, scored = (
        with_derivatives(*many_filters(model, theta, 100, 500, estimator=estimator))
        for estimator in (al.Smoothed(), al.ScoreFunction())
    )
    assert_mean(scored, exact)
    # It misses what the parameters do to the counts' spread.
    torch.testing.assert_close(smoothed.mean(0), exact, rtol=0.1, atol=0)
    assert (smoothed.var(0)[1:] < scored.var(0)[1:] / 4).all()


@pytest.mark.parametrize("below", [1, 0.3])
def test_particles_that_the_evidence_rules_out_have_the_weight_0_and_give_no_nan(below):
    theta = torch.tensor([0.7, 0.6], requires_grad=True)

    def model(graph, theta, plates, estimator=None):
        alive = torch.tensor(4.0)
        for seen in (2.0, 1.0):
            alive = graph.sample("alive", Binomial(alive, theta[0]), estimator, plates=plates)
            graph.observe("seen", Binomial(alive, theta[1]), seen)
            graph.resample(below)

    graph = al.Graph()
    model(graph, theta, None, al.Marginalize())
    exact = with_derivatives(graph.log_marginal().exp(), theta)
    assert_mean(likelihoods(model, theta, 5000, 24), exact)


def test_a_loop_that_ends_at_random_within_a_step_is_credited_with_its_last_draws():
    theta = torch.tensor([0.6], requires_grad=True)

    def model(graph, theta, plates):
        for reading in (1.0, 3.0):
            going, tries = torch.tensor(True), torch.tensor(0.0)
            while al.any_sample(going):
                tries = tries + going
                with graph.mask(going):
                    going = going & (graph.sample("on", Bernoulli(theta[0]), plates=plates) == 1)
            graph.observe("tries", Normal(tries, 1.0), reading)
            graph.resample()

    tries = torch.arange(1.0, 80)[:, None]
    terms = Normal(tries, 1.0).log_prob(torch.tensor([1.0, 3.0])).exp() * theta ** (tries - 1)
    exact = with_derivatives(((1 - theta) * terms).sum(0).prod(), theta)
    assert_mean(likelihoods(model, theta, 100_000, 4), exact)


# Resampling itself


def weighted(log_weights, **options):
    """The graph, each particle's number, and the effective sample size."""
    graph = al.Graph(len(log_weights))
    number = al.wrap(torch.arange(len(log_weights)), graph.particles)
    graph.factor("weight", al.wrap(log_weights, graph.particles))
    return graph, number, graph.resample(**options)


@pytest.mark.parametrize("count", [2, 7, 1000])
def test_each_particle_has_its_share_of_children_to_within_one(count):
    for _ in range(50):
        log_weights = (3 * torch.randn(count)).where(torch.rand(count) < 0.7, -math.inf)
        log_weights[torch.randint(count, ())] = 0
        graph, number, size = weighted(log_weights)
        children = al.unwrap(number, [graph.particles]).bincount(minlength=count)
        shares = log_weights.softmax(0)
        assert ((children - count * shares).abs() < 1).all() and not children[shares == 0].any()
        torch.testing.assert_close(size, 1 / shares.square().sum())


def test_particles_keep_their_weights_while_the_effective_size_is_large_enough():
    shares = torch.tensor([0.1, 0.2, 0.3, 0.4])
    graph, number, size = weighted(shares.log(), below=0.8)
    assert size == pytest.approx(1 / 0.3)
    assert al.unwrap(number, [graph.particles]).tolist() == [0, 1, 2, 3]
    for mean in (graph.expect(number), al.mean(number, graph.particles)):
        assert float(mean) == pytest.approx(2)
    assert weighted(shares.log(), below=0.9)[0].particles.weights.tolist() == [0.25] * 4


def test_the_discount_shrinks_each_earlier_steps_gradient_once_more():
    def gradient(discount):
        torch.manual_seed(0)
        theta, graph = torch.zeros(3, 50, requires_grad=True), al.Graph(50)
        for step in range(3):
            graph.factor("weight", al.wrap(theta[step] + torch.randn(50), graph.particles))
            graph.resample(discount=discount)
        return torch.autograd.grad(graph.log_marginal(), theta)[0]

    # With the discount 0, each step's gradient is its own normalised weights.
    none, half, whole = (gradient(discount) for discount in (0, 0.5, 1))
    assert (none > 0).all() and (whole == 0).any()
    torch.testing.assert_close(half[2], (none[2] + whole[2]) / 2)
    torch.testing.assert_close(half.sum(1), torch.ones(3))


def test_a_step_makes_the_same_calls_however_many_came_before():
    class Counting(al.Mode):
        calls = 0

        def handle(self, call):
            self.calls += 1
            return call.run()

    graph, x, counts = al.Graph(20), torch.tensor(0.0), []
    drift = graph.sample("drift", Normal(LINEAR[0], 1.0), al.ScoreFunction())
    for _ in range(300):
        with Counting() as counting:
            x = graph.sample("x", Normal(0.5 * x + drift, LINEAR[1]))
            graph.observe("y", Normal(x, 1.0), 0.3)
            graph.expect(x)
            graph.resample()
        counts.append(counting.calls)
    assert len(set(counts[3:])) == 1


@pytest.mark.parametrize("noise", ["randn_like", "normal_", "randn in a scope"])
def test_the_children_of_one_particle_get_noise_of_their_own_from_torchs_samplers(noise):
    graph = al.Graph(50)
    x = graph.sample("x", Normal(LINEAR[0], 1.0))
    graph.observe("y", Normal(x, 0.1), 1.0)
    graph.resample()
    assert len(al.unwrap(x, [graph.particles]).unique()) < 25
    if noise == "randn in a scope":
        with graph:
            x = x + LINEAR[1] * torch.randn(())
    else:
        x = x + (torch.randn_like(x) if noise == "randn_like" else torch.empty_like(x).normal_())
    assert len(al.unwrap(x, [graph.particles]).unique()) == 50


def test_a_checkpoint_with_noise_repeats_what_it_did_before_later_resamplings():
    graph, x, results = al.Graph(20), torch.tensor(0.5), []

    def shake(x):
        results.append((LINEAR[0] * torch.randn_like(x) + x).detach())
        return x.sin()

    for reading in READINGS:
        x = graph.sample("x", Normal(x, LINEAR[1]))
        graph.observe("y", Normal(x, 1.0), reading)
        graph.resample()
        x = checkpoint(shake, x, use_reentrant=False)
    graph.expect(x).backward()
    first, again = ([al.unwrap(t) for t in some] for some in (results[:6], results[:5:-1]))
    torch.testing.assert_close(again, first)


def test_the_graphs_generator_gives_all_the_noise():
    def run():
        graph = al.Graph(20, generator=torch.Generator().manual_seed(3))
        linear(graph, LINEAR)
        return graph.log_marginal()

    state = torch.get_rng_state()
    assert run() == run() and state.equal(torch.get_rng_state())


@pytest.mark.parametrize("options", [{}, {"below": 0.6}, {"discount": 0.9}], ids=str)
@pytest.mark.parametrize("draw", ["default", "score", "proposal"])
def test_a_compiled_filter_does_what_the_uncompiled_one_does(draw, options):
    def model(graph, readings):
        states = linear(graph, LINEAR, None, readings, DRAWS[draw], **options)
        graph.add_cost("nll", -graph.log_marginal())
        return graph.expect(torch.stack(states))

    step = al.compile(model, 64, fuse=False)
    for _ in range(4):
        verdict = step.verify(READINGS + torch.randn(6), tolerance=1e-9)
        assert verdict, verdict
    assert step.recordings == 1


def test_a_long_filter_is_fused_and_names_the_step_at_which_it_fails():
    def model(graph, readings):
        state = torch.tensor(0)
        for reading in readings:
            state = graph.sample("state", Categorical(logits=LINEAR * (1 + state)))
            graph.factor("near", -(state - LINEAR[0]).square() + (reading < 5).log())
            graph.resample()
        graph.add_cost("nll", -graph.log_marginal())

    step, readings = al.compile(model, 100), torch.zeros(60)
    assert step.verify(readings, tolerance=1e-9) and step.backend == "fused"
    readings[41] = 6
    with pytest.raises(
        RuntimeError, match=r"at step 41, .*'near'.*every particle has the weight 0"
    ):
        step(readings)


# Refusals


def started(particles=8, plates=None):
    graph = al.Graph(particles)
    return graph, linear(graph, LINEAR, plates, READINGS[:2])[-1]


def then_observed(graph, x):
    graph.observe("y", Normal(x, 1.0), 0.0)
    graph.resample()


@pytest.mark.parametrize(
    "estimator",
    [
        al.ScoreFunction(2),
        al.Enumerate(),
        al.Coupled(),
        al.DisArm(),
        al.Rebar(),
        al.ImportanceSampling(Bernoulli(0.5), 1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimator_that_needs_samples_or_costs_of_its_own_is_refused_by_name(estimator):
    graph, x = started()
    z = graph.sample("coin", Bernoulli(logits=x), estimator)
    with pytest.raises(RuntimeError, match=rf"draw 'coin' by {type(estimator).__name__}"):
        then_observed(graph, z)
    # Some of the step's draws may have been taken by then.
    with pytest.raises(RuntimeError, match="beside-particles"):
        graph.log_marginal()


def test_a_marginalized_draw_cannot_outlive_its_step_or_have_a_sampled_child():
    graph, x = started()
    regime = graph.sample("regime", Bernoulli(0.3), al.Marginalize())
    then_observed(graph, x + regime)
    for use in (
        lambda: graph.sample("regime", Bernoulli(0.1 + 0.8 * regime), al.Marginalize()),
        lambda: graph.observe("y", Normal(regime, 1.0), 0.0),
        lambda: graph.expect(regime),
    ):
        with pytest.raises(RuntimeError, match=r"draw 'regime' from before .*across-resampling"):
            use()
    regime = graph.sample("regime", Bernoulli(0.3), al.Marginalize())
    with pytest.raises(RuntimeError, match=r"'x' .* for each outcome of a marginalized draw"):
        then_observed(graph, graph.sample("x", Normal(x + regime, 1.0)))


def test_a_cost_may_neither_have_nor_reduce_the_particles():
    graph, x = started()
    for cost in (x, al.mean(x, graph.particles), x - graph.log_marginal()):
        with pytest.raises(RuntimeError, match="cost-on-particles"):
            graph.add_cost("c", cost)
    with graph.mask(x > 0), pytest.raises(RuntimeError, match="cost-on-particles"):
        graph.add_cost("c", 1.0)
    graph = al.Graph(8)
    x = graph.sample("x", Normal(LINEAR[0], 1.0))
    graph.add_cost("early", x)
    with pytest.raises(RuntimeError, match="resample: the cost 'early'"):
        then_observed(graph, x)


def test_particles_or_filters_that_meet_are_refused():
    graph, x = started()
    with pytest.raises(RuntimeError, match="reduced-particles"):
        then_observed(graph, x - al.mean(x, graph.particles))
    series = al.Plate("series", 3)
    graph, x = started(plates=[series])
    with pytest.raises(RuntimeError, match="has a particle filter of its own"):
        al.sum(al.expand(x, graph.particles), series)
    with pytest.raises(RuntimeError, match=r"'shock'.*joined-filters"):
        then_observed(graph, x + graph.sample("shock", Normal(0.0, 1.0), plates=[]))


def test_the_gradient_law_holds_for_the_evidence_and_for_costs_on_means():
    graph, x = started()
    with pytest.raises(RuntimeError, match=r"observe 'y': .*\[jump\]"):
        then_observed(graph, 1.0 * (x > LINEAR[0]))
    graph, x = started()
    count = graph.sample("count", Poisson(x.exp()), al.Smoothed())
    with pytest.raises(RuntimeError, match=r"observe 'y': .*\[cut-path\]"):
        then_observed(graph, 1.0 * (count > 1))
    graph, x = started()
    with torch.no_grad():
        x = graph.sample("x", Normal(LINEAR[0], 1.0))
    with pytest.raises(RuntimeError, match="drawn-without-grad"):
        then_observed(graph, x)
    graph, x = started()
    positive = graph.expect(x > 0)
    with pytest.raises(RuntimeError, match="jump-after-draw"):
        graph.add_cost("c", positive)
    graph, x = started()
    graph.add_cost("c", LINEAR[0])
    with pytest.raises(RuntimeError, match="unused-evidence"):
        graph.backward()


EDGES = {
    "uniform": lambda x: (Uniform(x - 1, x + 1), 1.0),
    "pareto": lambda x: (Pareto(x.exp(), 2.0), 2.0),
    "torch's": lambda x: (torch.distributions.Uniform(x - 1, x + 1, validate_args=False), 1.0),
    "the value moves": lambda x: (Uniform(0 * x.detach() - 1, 1.0), 1 - x),
}


@pytest.mark.parametrize("edge", EDGES)
def test_the_gradient_has_the_part_from_the_edge_of_the_evidences_support(edge):
    def model(graph, theta, plates):
        graph.observe("y", *EDGES[edge](graph.sample("x", Normal(theta[0], 1.0))))
        graph.resample()

    theta = torch.tensor([-0.2], requires_grad=True)
    ends = (-9, math.log(2)) if edge == "pareto" else (0, 2)
    x = torch.linspace(*ends, 20_001)
    chance = (2 * x).exp() / 4 if edge == "pareto" else 0.5
    exact = torch.trapezoid(torch.distributions.Normal(theta, 1.0).log_prob(x).exp() * chance, x)
    assert_mean(likelihoods(model, theta, 4000, 64), with_derivatives(exact, theta))


def test_a_learned_edge_is_refused():
    graph, x = started()
    graph.observe("y", Uniform(x - 9 * LINEAR[1], x + 9), 1.0)
    with pytest.raises(RuntimeError, match=r"the edge of Uniform's support.*\[jump\]"):
        graph.resample()


SHARED = {
    "sample": lambda x: torch.distributions.Normal(x, 1.0).sample(),
    "rsample": lambda x: torch.distributions.Normal(x, 1.0).rsample(),
    "randn": lambda x: x + torch.randn(()),
    "a first state": lambda x: torch.bernoulli(torch.sigmoid(LINEAR[0] + torch.bernoulli(x))),
}


@pytest.mark.parametrize("ask", ["resample", "expect"])
@pytest.mark.parametrize("draw", SHARED.values(), ids=SHARED)
def test_a_scopes_noise_that_the_particles_share_is_refused(draw, ask):
    with al.Graph(10) as graph:
        x = draw(torch.tensor(0.5))
        graph.observe("y", Normal(x, 1.0), 1.0)
        with pytest.raises(RuntimeError, match="noise that all the particles share"):
            graph.resample() if ask == "resample" else graph.expect(x)


def test_a_call_of_expect_never_changes_the_meaning_of_log_marginal_in_silence():
    graph = al.Graph(20_000)
    x = graph.sample("x", Normal(0.0, 1.0))
    graph.observe("y", Normal(x, 1.0), 2.0)
    graph.expect(x)
    with pytest.raises(RuntimeError, match=r"call resample\(below=0\)"):
        graph.log_marginal()
    graph.resample(below=0)
    weights = torch.distributions.Normal(al.unwrap(x), 1.0).log_prob(torch.tensor(2.0)).exp()
    torch.testing.assert_close(graph.log_marginal(), weights.mean().log())


def test_a_mask_does_not_split_a_draw_that_the_data_are_to_share():
    rows = al.Plate("rows", 3)
    graph, given = al.Graph(), al.independent(torch.tensor([True, False, True]), 0, rows)
    with graph.mask(given):
        with pytest.raises(RuntimeError, match="draw it outside the mask"):
            graph.sample("mean", Normal(0.0, 1.0), plates=[])
        assert al.plates(graph.sample("own", Normal(1.0 * given, 1.0), plates=[])) == [rows]


def test_other_misuse_is_refused():
    graph, x = started()
    for options in ({"below": 1.5}, {"below": math.nan}, {"discount": -0.1}):
        with pytest.raises(RuntimeError, match=r"must lie in \[0, 1\]"):
            graph.resample(**options)
    for ask in (graph.decode, graph.sample_posterior, lambda: graph.posterior(x)):
        with pytest.raises(RuntimeError, match="use expect"):
            ask()
    with pytest.raises(RuntimeError, match="outside the checkpoint"):
        checkpoint(lambda x: x * graph.resample(), x, use_reentrant=False)
    with pytest.raises(RuntimeError, match="memory cannot follow the particles"):
        al.stateful(lambda x: x)(al.expand(x.detach(), graph.particles))
    with pytest.raises(RuntimeError, match="needs several particles"):
        started(particles=1)
    graph.factor("never", (x.detach() > 99).log())
    with pytest.raises(RuntimeError, match="log_marginal: at step 2, "):
        graph.log_marginal()


# Posterior means over marginalized draws


def test_expect_is_exact_over_any_marginalized_draws():
    graph = al.Graph()
    with graph.collect() as values:
        coins(graph, CHANCES, estimator=al.Marginalize())
    for value in (
        lambda z: 3 * z[1],
        lambda z: z[1] * (2 - z[2]),
        lambda z: z[0] * (CHANCES[1] - z[2]),
        lambda z: (z[0] + z[1] + z[2]) ** 2,
        lambda z: z[0] == z[1],
    ):
        exact = coins_by_enumeration(CHANCES, value) / coins_by_enumeration(CHANCES)
        found = graph.expect(value(values["state"]))
        assert type(found) is torch.Tensor
        torch.testing.assert_close(*(with_derivatives(x, CHANCES) for x in (found, exact)))


def test_expect_keeps_each_datum_apart_beside_a_draw_that_they_share():
    graph, data, points = al.Graph(), al.Plate("data", 2), torch.tensor([0.2, 1.7])
    shared = graph.sample("shared", Bernoulli(0.4), al.Marginalize(), plates=[])
    own = graph.sample("own", Bernoulli(0.3), al.Marginalize(), plates=[data])
    graph.observe("x", Normal(shared + own, 1.0), al.independent(points, 0, data))
    outcomes = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3)
    joint = Bernoulli(torch.tensor([0.4, 0.3, 0.3])).log_prob(outcomes).sum(1)
    joint += Normal(outcomes[:, :1] + outcomes[:, 1:], 1.0).log_prob(points).sum(1)
    exact = joint.softmax(0) @ ((1 + outcomes[:, :1]) * outcomes[:, 1:])
    found = graph.expect(torch.stack([(1 + shared) * own, shared]))
    torch.testing.assert_close(al.unwrap(found)[:, 0], exact)
    torch.testing.assert_close(al.unwrap(found)[0, 1], joint.softmax(0) @ outcomes[:, 0])


def test_expect_refuses_to_pass_one_sample_off_as_a_mean():
    graph = al.Graph()
    x = graph.sample("x", Normal(0.0, 1.0))
    graph.observe("y", Normal(x, 1.0), 2.0)
    with pytest.raises(RuntimeError, match="posterior takes a particle filter"):
        graph.expect(x)
