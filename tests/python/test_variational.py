"""The tools of variational inference, against closed forms on z ~ N(m, 1), x ~ N(z, 1)."""

import math

import numpy as np
import pytest
import torch
from monte_carlo import assert_unbiased, derivatives, gradient
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
X = 1.5
Normal = torch.distributions.Normal


def theta_of(m=0.2, mu=0.1, sigma=1.1):
    return torch.tensor([m, mu, sigma], requires_grad=True)


def log_joint(theta, z):
    return Normal(theta[0], 1.0).log_prob(z) + Normal(z, 1.0).log_prob(torch.tensor(X))


def exact_bound(theta, samples):
    """By Gauss-Hermite quadrature over all the samples."""
    nodes, weights = map(torch.tensor, np.polynomial.hermite_e.hermegauss(40))
    z = theta[1] + theta[2] * nodes
    log_w = log_joint(theta, z) - Normal(theta[1], theta[2]).log_prob(z)
    index = torch.cartesian_prod(*[torch.arange(40)] * samples).view(-1, samples)
    return (weights / weights.sum())[index].prod(1) @ (
        log_w[index].logsumexp(1) - math.log(samples)
    )


def iwae(theta, estimator, particles=1, cost=torch.neg, **options):
    graph = al.Graph(particles, strict=True)
    z = graph.sample("z", Normal(theta[1], theta[2]), estimator)
    log_w = log_joint(theta, z) - graph.log_prob(z, **options)
    graph.add_cost("bound", cost(al.log_mean_exp(log_w, graph.plate_of(z))))
    return graph.surrogate()


@pytest.mark.parametrize(
    "kind", [al.Pathwise, al.DoublyReparameterized, al.Vimco, al.ScoreFunction]
)
@pytest.mark.parametrize("cost", [torch.neg, lambda bound: 3 * bound + 1])
def test_the_bound_and_its_gradient(kind, cost):
    theta = theta_of()
    exact = cost(exact_bound(theta, 3))

    def estimate():
        loss = iwae(theta, kind(3), 5000, cost)
        return torch.cat([gradient(loss, [theta]), (loss - exact).detach().view(1)])

    assert_unbiased(estimate, torch.cat([gradient(exact, [theta]), torch.zeros(1)]))


@pytest.mark.parametrize(
    ("estimator", "detach"),
    [
        (al.Pathwise(), True),
        (al.DoublyReparameterized(1), False),
        (al.DoublyReparameterized(5), False),
        (al.DoublyReparameterized(5), True),
    ],
)
def test_at_the_posterior_the_bound_is_the_evidence_and_q_has_no_gradient(estimator, detach):
    theta = theta_of(0.2, (0.2 + X) / 2, 0.5**0.5)
    loss = iwae(theta, estimator, detach_parameters=detach)
    assert_close(-loss, Normal(0.2, 2**0.5).log_prob(torch.tensor(X)))
    assert_close(gradient(loss, [theta])[1:], torch.zeros(2))


def test_sticking_the_landing_is_unbiased_for_the_elbo_and_to_first_order_only():
    m, mu, sigma = theta = theta_of()
    elbo = sigma.log() - ((mu - m) ** 2 + (X - mu) ** 2) / 2 - sigma**2
    assert_unbiased(
        lambda: gradient(iwae(theta, al.Pathwise(), 2000, detach_parameters=True), [theta]),
        gradient(-elbo, [theta]),
    )
    with pytest.raises(RuntimeError, match=r"only first derivatives.*without detach_parameters"):
        derivatives(iwae(theta, al.Pathwise(), detach_parameters=True), [theta])


@pytest.mark.parametrize("kind", [al.Pathwise, al.Vimco])
def test_sticking_the_landing_in_an_importance_weighted_bound_is_warned_of(kind):
    with pytest.raises(RuntimeError, match=r"'z' may be lost or biased.*DoublyReparameterized"):
        iwae(theta_of(), kind(4), detach_parameters=True)


@pytest.mark.parametrize("own_log_prob", [False, True])
def test_dreg_is_the_papers_formula_sample_by_sample(own_log_prob):
    theta, data, graph = theta_of(), al.Plate("data", 3, total=30), al.Graph(strict=True)
    shift, alive = torch.tensor([0.0, 1, -1]), torch.tensor([True, True, False])
    with graph.mask(al.wrap(alive, data)):
        q = A.Normal(theta[1] + al.wrap(shift, data), theta[2])
        z = graph.sample("z", q, al.DoublyReparameterized(4))
        log_w = log_joint(theta, z) - (q.log_prob(z) if own_log_prob else graph.log_prob(z))
        graph.add_cost("bound", -al.log_mean_exp(log_w, graph.plate_of(z)) / 2)
    noise = ((al.unwrap(z) - theta[1] - shift[:, None]) / theta[2]).detach()
    graph.backward()

    fixed = theta.detach()
    z = theta[1] + shift[:, None] + theta[2] * noise
    through_z = log_joint(fixed, z) - Normal(fixed[1] + shift[:, None], fixed[2]).log_prob(z)
    w = through_z.detach().softmax(1)
    twin = -5 * (w * log_joint(theta, z.detach()) + w.square() * through_z)[alive].sum()
    assert_close(theta.grad, gradient(twin, [theta]))


def test_dreg_is_unbiased_with_two_layers_another_cost_and_a_sum_over_data():
    theta, data = theta_of(), al.Plate("data", 2)

    def estimate(particles, first, second):
        graph = al.Graph(particles, strict=True)
        z = graph.sample("z", Normal(al.expand(theta[1], data), theta[2]), first)
        y = graph.sample("y", Normal(z * theta[0], theta[2]), second)
        log_w = log_joint(theta, z) + Normal(z, 1.0).log_prob(y)
        log_w = log_w - graph.log_prob(z) - graph.log_prob(y)
        graph.add_cost("bound", -al.sum(al.log_mean_exp(log_w, graph.plate_of(z)), data))
        graph.add_cost("penalty", z.square())
        return gradient(graph.surrogate(), [theta])

    def difference():
        dreg = al.DoublyReparameterized(3)
        return estimate(2000, dreg, dreg) - estimate(2000, al.Pathwise(3), al.Pathwise()) + 1

    assert_unbiased(difference, torch.ones(3))


def seeded_gradient(loss_of, theta):
    torch.manual_seed(1)
    return gradient(loss_of(theta), [theta])


@pytest.mark.parametrize("kind", [al.Vimco, al.DoublyReparameterized])
@pytest.mark.parametrize(
    ("cost", "scale"),
    [
        (lambda bound: bound, 1),
        (lambda bound: 100 - 7 * bound, -7),
        (lambda bound: (bound / 4).sub_(3), 0.25),
        (lambda bound: torch.tensor(0.1) * (bound + torch.tensor(5.0)), 0.1),
        (lambda bound: (bound + bound).mean(), 2),
    ],
)
def test_the_gradient_scales_with_the_bound_sample_by_sample(kind, cost, scale):
    found = seeded_gradient(lambda theta: iwae(theta, kind(4), cost=cost), theta_of())
    assert_close(found, -scale * seeded_gradient(lambda theta: iwae(theta, kind(4)), theta_of()))


@pytest.mark.parametrize("library", [A, torch.distributions])
@pytest.mark.parametrize(
    "estimator",
    [al.ScoreFunction(3), al.Enumerate(), al.Marginalize(), al.DisArm(), al.UnorderedSet(2)],
)
def test_log_prob_is_that_of_the_whole_draw(library, estimator):
    logits, graph = torch.randn(2, 3, requires_grad=True), al.Graph()
    q = library.Bernoulli(logits=al.independent(logits, 0, "data"))
    z = graph.sample("z", q, estimator)
    found, exact = (al.unwrap(t) for t in (graph.log_prob(z), q.log_prob(z).sum()))
    assert_close(found, exact)
    assert_close(derivatives(found.sin().sum(), [logits]), derivatives(exact.sin().sum(), [logits]))
    assert graph.plate_of(z) == al.plates(z)[-1]


@pytest.mark.parametrize("detach", [False, True])
def test_log_prob_of_a_draw_that_a_tanh_has_saturated(detach):
    theta, graph = theta_of(), al.Graph()
    torch.manual_seed(0)
    q = A.TransformedDistribution(A.Normal(theta[1], 20 * theta[2]), [A.TanhTransform()])
    z = graph.sample("z", q, al.Pathwise(50))
    assert (al.unwrap(z).abs() > 1 - 1e-15).any()
    torch.manual_seed(0)
    before = theta[1] + 20 * theta[2] * A.Normal(0.0, 1.0).sample([50])
    _, mu, sigma = theta.detach() if detach else theta
    exact = Normal(mu, 20 * sigma).log_prob(before) + 2 * before.cosh().log()
    found = al.unwrap(graph.log_prob(z, detach))
    assert_close(found, exact)
    assert_close(gradient(found.sum(), [theta]), gradient(exact.sum(), [theta]), rtol=1e-3, atol=0)


@pytest.mark.parametrize("kind", [al.Pathwise, al.Vimco, al.DoublyReparameterized])
def test_a_bound_inside_a_checkpoint(kind):
    def loss(call, theta):
        def model(theta):
            z = graph.sample("z", Normal(theta[1], theta[2]), kind(4))
            return al.log_mean_exp(log_joint(theta, z) - graph.log_prob(z), graph.plate_of(z))

        graph = al.Graph(strict=True)
        graph.add_cost("bound", 2 * call(model, theta))
        return graph.surrogate()

    found = seeded_gradient(
        lambda t: loss(lambda *a: checkpoint(*a, use_reentrant=False), t), theta_of()
    )
    assert_close(found, seeded_gradient(lambda t: loss(lambda f, t: f(t), t), theta_of()))


def test_log_prob_of_a_draw_that_a_scope_found():
    q = torch.distributions.Bernoulli(logits=theta_of())
    with al.Graph(particles=4) as graph:
        z = q.sample()
    assert_close(al.unwrap(graph.log_prob(z)), q.log_prob(al.unwrap(z)).sum(1))


def test_a_single_sample_has_a_plate_of_size_one():
    graph = al.Graph(particles=3)
    with pytest.raises(RuntimeError, match=r"use graph.particles"):
        graph.plate_of(graph.sample("only the particles", A.Normal(0.0, 1.0)))
    z = graph.sample("z", A.Normal(0.0, 1.0), al.Pathwise())
    assert graph.plate_of(z).size == 1
    assert graph.plate_of(z) == graph.plate_of(z)
    assert_close(al.unwrap(al.log_mean_exp(z, graph.plate_of(z))), al.unwrap(z))


def test_log_prob_refuses_what_is_no_longer_the_draw():
    graph, loc = al.Graph(), torch.zeros(2)
    z = graph.sample("z", A.Normal(loc, 1.0))
    with pytest.raises(RuntimeError, match="very tensor that sample"):
        graph.log_prob(2 * z)
    loc += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        graph.log_prob(z)


def test_a_long_chain_of_draws_is_freed():
    graph, x = al.Graph(), torch.zeros(1)
    for _ in range(50_000):
        x = graph.sample("x", A.TransformedDistribution(A.Normal(x, 1.0), []))
    assert al.unwrap(graph.log_prob(x)).isfinite()
    del x, graph


def test_max_over_a_plate():
    plate, t = al.Plate("p", 3), torch.randn(3, 2)
    assert_close(al.unwrap(al.max(al.wrap(t, plate), plate)), t.amax(0))
    with pytest.raises(RuntimeError, match=r"max: the plate .* is empty"):
        al.max(t, al.Plate("none", 0))


@pytest.mark.parametrize(
    "make",
    [
        al.Enumerate,
        al.Marginalize,
        al.ScoreFunction,
        al.DisArm,
        al.Relax,
        al.Rebar,
        al.Indecater,
        lambda: al.ScoreFunction(1, al.MovingAverage()),
    ],
)
def test_a_minibatchs_scale_enters_the_gradient_once(make):
    theta, x, estimator = theta_of(), torch.tensor([1.0, 2, -1, 0.5, 3, 1]), make()

    def estimate():
        graph, batch = al.Graph(particles=200, strict=True), al.Plate("data", 4, total=6)
        datum = al.wrap(x[torch.randperm(6)[:4]], batch)
        shared = graph.sample("shared", A.Bernoulli(logits=theta[0]), al.ScoreFunction())
        z = graph.sample("z", A.Bernoulli(logits=theta[1] * datum), estimator)
        graph.add_cost("each", z * datum + shared * theta[2])
        graph.add_cost("once", shared)
        theta.grad = None
        graph.backward()
        return theta.grad

    exact = (theta[1] * x).sigmoid() @ x + theta[0].sigmoid() * (6 * theta[2] + 1)
    assert_unbiased(estimate, gradient(exact, [theta]), runs=150)


def test_a_moving_average_guesses_the_cost_of_one_datum_of_a_minibatch():
    theta, estimator = theta_of(), al.ScoreFunction(1, al.MovingAverage())
    for _ in range(2):
        graph, batch = al.Graph(), al.Plate("data", 4, total=400)
        z = graph.sample("z", A.Bernoulli(logits=al.expand(theta[0], batch)), estimator)
        graph.add_cost("constant", 5 + 0 * z)
        loss = graph.surrogate()
    assert loss == 2000
    assert_close(gradient(loss, [theta]), torch.zeros(3))


@pytest.mark.parametrize(
    "options", [{"total": 3}, {"total": 9, "ordered": True}, {"total": 9, "weights": torch.ones(4)}]
)
def test_a_total_that_makes_no_sense(options):
    with pytest.raises(RuntimeError, match="Plate 'data': total"):
        al.Plate("data", 4, **options)


def test_a_minibatch_has_no_variance():
    with pytest.raises(RuntimeError, match="variance: the weights of the minibatch data"):
        al.variance(torch.ones(()), al.Plate("data", 4, total=9))


def summed_in_place(cost, data):
    total = 0
    for _ in range(100):
        total += al.sum(cost, data) / 100
    return total


def per_datum(theta, reduce, **options):
    graph, data = al.Graph(strict=True), al.Plate("data", 50, **options)
    z = graph.sample("z", A.Bernoulli(logits=al.expand(theta, data)), al.ScoreFunction(2))
    graph.add_cost("cost", reduce((z - theta).square(), data))
    return graph.surrogate()


@pytest.mark.parametrize(
    ("reduce", "same"),
    [
        (lambda c, data: al.sum(c.sum(), data), lambda c, data: 50 * c.sum()),
        (
            lambda c, data: al.sum(c, data).clone().to(c.dtype, copy=True).sum(),
            lambda c, data: 50 * c.sum(),
        ),
        (lambda c, data: al.mean(c, data).sum(), lambda c, data: c.sum()),
        (lambda c, data: 2 - al.sum(c, data).mean() / 5, lambda c, data: 2 - 10 * c.mean()),
        (lambda c, data: summed_in_place(c[0], data), lambda c, data: 50 * c[0]),
        (
            lambda c, data: torch.tensor(0.5) * (al.sum(c[0], data) - al.mean(c[1], data) + 1),
            lambda c, data: 25 * c[0] - c[1] / 2 + 0.5,
        ),
    ],
)
def test_a_linear_reduction_keeps_each_datums_credit(reduce, same):
    def answers(reduce):
        torch.manual_seed(0)
        theta = theta_of()
        return derivatives(per_datum(theta, reduce), [theta])

    assert_close(answers(reduce), answers(same))


def test_a_mean_over_a_minibatch_is_scaled_once():
    found = seeded_gradient(
        lambda t: per_datum(t, lambda c, d: al.mean(c.sum(), d), total=500), theta_of()
    )
    assert_close(
        found, 500 * seeded_gradient(lambda t: per_datum(t, lambda c, d: c.sum()), theta_of())
    )


def changed_in_place(c, data):
    return al.sum(c, data).square_()


def changed_through_a_view(c, data):
    total = al.sum(c, data)
    total.view(1).square_()
    return total


@pytest.mark.parametrize(
    "reduce",
    [
        lambda c, data: al.sum(c, data) * al.sum(c, data),
        lambda c, data: 3 * c * al.sum(c, data),
        lambda c, data: al.sum(c, data) / (1 / (1e-9 + al.sum(c, data))),
        changed_in_place,
        changed_through_a_view,
    ],
)
def test_a_reduction_that_is_not_linear_still_credits_every_datum(reduce):
    p, data = torch.tensor(0.4, requires_grad=True), al.Plate("data", 3)

    def estimate():
        graph = al.Graph(particles=1000)
        graph.add_cost("cost", reduce(graph.sample("z", A.Bernoulli(al.expand(p, data))), data))
        return derivatives(graph.surrogate(), [p])

    assert_unbiased(estimate, derivatives(3 * p * (1 - p) + 9 * p**2, [p]))


def test_a_hook_on_the_sum_is_not_bypassed():
    theta, data, graph = theta_of(), al.Plate("data", 3), al.Graph()
    total = al.sum(graph.sample("z", A.Normal(al.expand(theta[0], data), 1.0)), data)
    total.register_hook(lambda slope: -slope)
    graph.add_cost("cost", 2 * total)
    graph.backward()
    assert theta.grad[0] == -6


def test_a_sum_of_given_rewards_credits_every_given_draw():
    theta, data, graph = theta_of(), al.Plate("team", 2), al.Graph()
    a = graph.score("a", A.Bernoulli(logits=theta[0]), al.wrap(torch.tensor([1.0, 0]), data))
    graph.add_cost("cost", al.sum(3 * a, data))
    graph.backward()
    assert_close(theta.grad[0], 3 * (1 - 2 * theta[0].sigmoid()))


def test_a_standardized_advantage_is_that_of_the_whole_sum():
    theta, graph = theta_of(), al.Graph()
    group, time = al.Plate("group", 4), al.Plate("time", 5, ordered=True)
    q = A.Bernoulli(logits=al.expand(al.expand(theta[0], group), time))
    a = graph.sample("a", q, al.ScoreFunction(1, al.Standardized(group)))
    graph.add_cost("cost", al.sum(a, time))
    graph.backward()
    totals = al.unwrap(a).sum(1)
    advantages = (totals - totals.mean()) / (totals.std() + 1e-4)
    assert_close(theta.grad[0], (advantages * (totals - 5 * theta[0].sigmoid())).mean())


def test_minus_log_of_a_probability_under_indecater_is_right_or_offers_log_marginal():
    theta = theta_of()

    def run(estimator, over, slack=0.1):
        graph = al.Graph()
        a = graph.sample("a", A.Bernoulli(logits=theta[0]), estimator)
        b = graph.sample("b", A.Bernoulli(logits=theta[1]), al.Enumerate())
        chance = al.mean(a * b + slack, graph.plate_of(b))
        graph.add_cost("nll", -(al.mean(chance, graph.plate_of(a)) if over else chance).log())
        return gradient(graph.surrogate(), [theta])

    assert_close(run(al.Indecater(), False), run(al.Enumerate(), False))
    for arguments in [(True,), (False, 0)]:
        with pytest.raises(RuntimeError, match=r"Marginalize.*log_marginal"):
            run(al.Indecater(), *arguments)
