"""`elbo` against closed forms and enumeration. test_pyro_page.py compares it with Pyro."""

import itertools
import math

import pytest
import torch
from monte_carlo import LIMIT, assert_unbiased, derivatives, flat, gradient, total_variance
from torch.utils.checkpoint import checkpoint

import aleator as al
from aleator.distributions import (
    AffineTransform,
    Bernoulli,
    Categorical,
    Exponential,
    LogNormal,
    Normal,
    Poisson,
    TanhTransform,
    TransformedDistribution,
    kl_divergence,
)

pytestmark = pytest.mark.usefixtures("float64")


def loss(model, guide, *inputs, particles=1):
    graph = al.Graph(particles)
    al.elbo(graph, model, guide, *inputs)
    return graph.surrogate()


def with_gradient(value, parameters):
    return flat([value.detach(), gradient(value, parameters)])


def parameter(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def mean_log_normal(q, loc, scale):
    """The mean of log Normal(x; loc, scale) for x from q."""
    return Normal(loc, scale).log_prob(q.loc) - q.scale**2 / (2 * scale**2)


# A hierarchy of normals

POINTS = torch.tensor([2.1, 3.4, 2.9, 4.2, 2.5, 3.3], dtype=torch.float64)
THETA = parameter(0.4, 2.5, 0.7, 0.5, 0.6)


def hierarchy(graph, x, data):
    mean = graph.sample("mean", Normal(THETA[0], 2.0))
    z = graph.sample("z", Normal(mean, 1.0), plates=[data])
    graph.observe("x", Normal(z, 0.5), x)


def mean_field(estimator=None):
    def guide(graph, x, data):
        graph.sample("mean", Normal(THETA[1], THETA[2]), estimator)
        graph.sample("z", Normal(1 + THETA[3] * x, THETA[4]), estimator)

    return guide


def hierarchys_loss(weights=1):
    mean, z = Normal(THETA[1], THETA[2]), Normal(1 + THETA[3] * POINTS, THETA[4])
    each = mean_log_normal(z, mean.loc, 1.0) - mean.scale**2 / 2 + z.entropy()
    each = each + mean_log_normal(z, POINTS, 0.5)
    return kl_divergence(mean, Normal(THETA[0], 2.0)) - (weights * each).sum()


WEIGHTS = torch.linspace(0.5, 2, 6, dtype=torch.float64)
PLATES = {
    "plain": lambda: (al.Plate("data", 6), torch.arange(6), 1),
    "ordered": lambda: (al.Plate("data", 6, ordered=True), torch.arange(6), 1),
    "minibatch": lambda: (al.Plate("data", 3, total=6), torch.randperm(6)[:3], 1),
    "weighted": lambda: (al.Plate("data", 6, WEIGHTS), torch.arange(6), WEIGHTS),
}


@pytest.mark.parametrize("estimator", [None, al.ScoreFunction(), al.Pathwise(2)], ids=repr)
@pytest.mark.parametrize("make", PLATES.values(), ids=PLATES)
def test_data_are_summed_and_the_prior_counts_once(make, estimator):
    def estimate():
        data, rows, _ = make()
        x = al.independent(POINTS[rows], 0, data)
        return with_gradient(loss(hierarchy, mean_field(estimator), x, data, particles=300), THETA)

    assert_unbiased(estimate, with_gradient(hierarchys_loss(make()[2]), THETA), runs=100)


def test_the_exact_posterior_of_a_thousand_data_gives_the_evidence_with_no_noise():
    points = 3 + torch.randn(1000)
    precision = 1 + len(points)

    def model(graph):
        mean = graph.sample("mean", Normal(0.0, 1.0))
        graph.sample("x", Normal(mean, 1.0))

    def guide(graph):
        graph.sample("mean", Normal(points.sum() / precision, precision**-0.5))

    graph = al.Graph()
    with graph.condition({"x": al.independent(points, 0, "data")}):
        al.elbo(graph, model, guide)
    exact = torch.distributions.MultivariateNormal(torch.zeros(1000), 1 + torch.eye(1000))
    torch.testing.assert_close(-graph.surrogate(), exact.log_prob(points))
    assert list(graph.costs()) == ["mean", "x"]


def test_a_local_draw_is_credited_with_its_own_datum_alone():
    def variance(count):
        logits, data = torch.zeros(count, requires_grad=True), al.Plate("data", count)

        def model(graph):
            z = graph.sample("z", Bernoulli(0.3), plates=[data])
            graph.observe("x", Normal(z, 1.0), 2.0)

        def guide(graph):
            graph.sample("z", Bernoulli(logits=al.independent(logits, 0, data)))

        return total_variance(lambda: gradient(loss(model, guide), logits)[:1], runs=300)

    assert variance(200) == pytest.approx(variance(1), rel=0.05)


# Finite draws

FINITE = parameter(0.3, -0.6, 1.1, 0.5, -0.2)
SEEN = torch.tensor([0.4, 1.9], dtype=torch.float64)


def switches(graph, x, data):
    """A global coin, and for each datum two coins in a row."""
    shared = graph.sample("shared", Bernoulli(logits=FINITE[0]), plates=[])
    first = graph.sample("first", Bernoulli(logits=FINITE[1] + shared), plates=[data])
    second = graph.sample("second", Bernoulli(logits=FINITE[2] - 2 * first))
    graph.observe("x", Normal(second + shared * FINITE[2], 1.0), x)
    # It must do nothing here.
    graph.resample()


def guides_logits(name, x):
    return FINITE[3] if name == "shared" else FINITE[4] + x * (name == "first")


def switches_by_enumeration(guided):
    names, rows = ["shared", "first", "first", "second", "second"], [0, 0, 1, 0, 1]
    z = torch.tensor([*itertools.product([0.0, 1.0], repeat=5)])
    shared, first, second = z[:, :1], z[:, 1:3], z[:, 3:]
    logits = torch.cat(
        [FINITE[0] + 0 * shared, FINITE[1] + shared + 0 * first, FINITE[2] - 2 * first], 1
    )
    log_p = Bernoulli(logits=logits).log_prob(z).sum(1)
    log_p = log_p + Normal(second + shared * FINITE[2], 1.0).log_prob(SEEN).sum(1)
    columns = [i for i, name in enumerate(names) if name in guided]
    total = 0
    for outcome in itertools.product([0.0, 1.0], repeat=len(columns)):
        log_q = sum(
            Bernoulli(logits=guides_logits(names[i], SEEN[rows[i]])).log_prob(value)
            for i, value in zip(columns, outcome, strict=True)
        ) + torch.zeros(())
        agree = (z[:, columns] == torch.tensor(outcome)).all(1)
        total = total + log_q.exp() * (log_q - log_p[agree].logsumexp(0))
    return total


def switches_loss(estimators, particles=1):
    def guide(graph, x, data):
        for name, estimator in estimators.items():
            plates = [] if name == "shared" else [data]
            graph.sample(name, Bernoulli(logits=guides_logits(name, x)), estimator, plates=plates)

    data = al.Plate("data", 2)
    return loss(switches, guide, al.independent(SEEN, 0, data), data, particles=particles)


@pytest.mark.parametrize(
    "estimators",
    [
        {},
        {"shared": al.Enumerate()},
        {"shared": al.Enumerate(), "first": al.Enumerate()},
        {"second": al.Enumerate(), "shared": al.Enumerate()},
        dict.fromkeys(["shared", "first", "second"], al.Enumerate()),
        dict.fromkeys(["shared", "first", "second"], al.Marginalize()),
    ],
    ids=lambda estimators: " ".join(estimators) or "none",
)
def test_finite_draws_that_the_guide_lacks_are_summed_out_exactly(estimators):
    exact = derivatives(switches_by_enumeration(estimators), FINITE)
    torch.testing.assert_close(derivatives(switches_loss(estimators), FINITE), exact)


@pytest.mark.parametrize(
    "estimators",
    [
        {"first": None},
        {"second": al.ScoreFunction(2)},
        {"shared": al.DisArm(), "second": al.Enumerate()},
        {"shared": None, "first": al.Coupled(), "second": al.Coupled()},
        {"shared": al.Enumerate(), "first": al.UnorderedSet(2), "second": None},
    ],
    ids=lambda estimators: " ".join(type(one).__name__ for one in estimators.values()),
)
def test_each_draw_keeps_its_own_estimator(estimators):
    assert_unbiased(
        lambda: with_gradient(switches_loss(estimators, particles=200), FINITE),
        with_gradient(switches_by_enumeration(estimators), FINITE),
    )


def test_a_continuous_draw_below_one_that_is_summed_out_and_the_posterior_afterwards():
    data = al.Plate("data", 6, total=60)
    x, means, kept = al.independent(POINTS, 0, data), THETA[:2], {}

    def model(graph):
        kept["k"] = graph.sample("k", Categorical(logits=THETA[3:]), plates=[data])
        graph.observe("x", Normal(graph.sample("z", Normal(means[kept["k"]], 1.0)), 0.5), x)

    def guide(graph):
        kept["z"] = graph.sample("z", Normal(x, THETA[2]))

    graph = al.Graph()
    al.elbo(graph, model, guide)
    found = graph.surrogate()
    z = al.unwrap(kept["z"])
    joint = Normal(means, 1.0).log_prob(z[:, None]) + THETA[3:].log_softmax(0)
    each = joint.logsumexp(1) + Normal(z, 0.5).log_prob(POINTS)
    exact = 10 * (Normal(POINTS, THETA[2]).log_prob(z) - each).sum()
    torch.testing.assert_close(found, exact)
    torch.testing.assert_close(al.unwrap(graph.posterior(kept["k"])), joint.softmax(1))
    torch.testing.assert_close(
        *(gradient(value, THETA, retain_graph=True) for value in (found, exact))
    )


# Chains and masks


def walk(graph, rows, data):
    x = torch.tensor(0.0)
    for reading in al.independent(rows, 0, data):
        with graph.mask(~reading.isnan()):
            x = graph.sample("x", Normal(THETA[0] * x, 1.0))
            graph.observe("y", Normal(x, 0.5), reading)
        graph.resample()


def walks_guide(graph, rows, data):
    for t in range(rows.shape[1]):
        graph.sample("x", Normal(THETA[3] * t, THETA[4]), plates=[data])


def test_a_masked_draw_counts_where_a_reading_is_missing_and_not_in_the_padding():
    rows = torch.tensor([[1.0, math.nan, 2.0, 0.5], [0.3, 1.2, math.nan, math.nan]])
    exact = 0
    for row, length in zip(rows, (4, 2), strict=True):
        for t in range(length):
            q = Normal(THETA[3] * t, THETA[4])
            exact = exact - q.entropy() - mean_log_normal(q, THETA[0] * THETA[3] * max(t - 1, 0), 1)
            exact = exact + (t > 0) * (THETA[0] * THETA[4]) ** 2 / 2
            exact = exact - (0 if row[t].isnan() else mean_log_normal(q, row[t], 0.5))
    data = al.Plate("rows", 2)
    assert_unbiased(
        lambda: with_gradient(loss(walk, walks_guide, rows, data, particles=300), THETA),
        with_gradient(exact, THETA),
    )


def test_a_mask_that_is_drawn_says_which_draws_exist():
    def both(graph, logits):
        present = graph.sample("present", Bernoulli(logits=logits[0]), al.Enumerate())
        with graph.mask(present == 1):
            return present * graph.sample("size", Bernoulli(logits=logits[1]), al.Enumerate())

    def model(graph):
        graph.observe("x", Normal(both(graph, FINITE[:2]), 1.0), 0.8)

    p, q = (Bernoulli(logits=logits) for logits in (FINITE[:2], FINITE[2:4]))
    divergences, chance = kl_divergence(q, p), q.probs.prod()
    log_likelihoods = Normal(torch.tensor([0.0, 1.0]), 1.0).log_prob(0.8)
    exact = divergences[0] + q.probs[0] * divergences[1]
    exact = exact - torch.stack([1 - chance, chance]) @ log_likelihoods
    found = loss(model, lambda graph: both(graph, FINITE[2:4]))
    torch.testing.assert_close(derivatives(found, FINITE), derivatives(exact, FINITE))


# Flows

FLOW = parameter(0.3, 0.8, 0.6)


class Bend(torch.distributions.Transform):
    """x + a tanh(x), which has no inverse in closed form, so it remembers its input."""

    domain = codomain = torch.distributions.constraints.real
    bijective, sign = True, 1

    def __init__(self, amount):
        super().__init__(cache_size=1)
        self.amount = amount

    def _call(self, x):
        return x + self.amount * x.tanh()

    def log_abs_det_jacobian(self, x, y):
        return (self.amount * (1 - x.tanh() ** 2)).log1p()


def torchs_flow(*transforms):
    base = torch.distributions.Normal(FLOW[0], FLOW[1])
    return torch.distributions.TransformedDistribution(base, list(transforms))


def squashed(x):
    return 3 * FLOW[2] * x.tanh()


FLOWS = {
    "Aleator's": (
        lambda: TransformedDistribution(
            Normal(FLOW[0], FLOW[1]), [TanhTransform(), AffineTransform(0.0, 3 * FLOW[2])]
        ),
        squashed,
    ),
    "torch's": (
        lambda: torchs_flow(
            torch.distributions.TanhTransform(cache_size=1),
            torch.distributions.AffineTransform(0.0, 3 * FLOW[2]),
        ),
        squashed,
    ),
    "no inverse": (lambda: torchs_flow(Bend(FLOW[2])), lambda x: x + FLOW[2] * x.tanh()),
}


def one_normal(graph):
    graph.observe("x", Normal(graph.sample("z", Normal(0.0, 1.0)), 0.5), 1.5)


@pytest.mark.parametrize(("flow", "function"), FLOWS.values(), ids=FLOWS)
def test_a_flow_is_a_guide(flow, function):
    grid = torch.linspace(-7, 7, 2000)
    x = FLOW[0] + FLOW[1] * grid
    z = function(x)
    log_q = Normal(FLOW[0], FLOW[1]).log_prob(x) - gradient(z.sum(), x, create_graph=True).log()
    each = log_q - Normal(0.0, 1.0).log_prob(z) - Normal(z, 0.5).log_prob(1.5)
    exact = with_gradient((-(grid**2) / 2).softmax(0) @ each, FLOW)

    def estimate():
        return loss(one_normal, lambda graph: graph.sample("z", flow()), particles=500)

    assert_unbiased(lambda: with_gradient(estimate(), FLOW), exact)
    with torch.no_grad():
        assert_unbiased(estimate, exact[0])


def test_a_flow_with_no_inverse_has_no_score():
    graph = al.Graph(4)
    z = graph.sample("z", torchs_flow(Bend(FLOW[2])))
    with pytest.raises(NotImplementedError, match="no inverse"):
        graph.log_prob(z, detach_parameters=True)
    with pytest.raises(NotImplementedError, match="no inverse"):
        graph.sample("z", torchs_flow(Bend(FLOW[2])), al.ScoreFunction())


# With other features


def test_it_compiles_and_works_in_a_scope_and_around_checkpoints():
    data = al.Plate("data", 6)

    def guide(graph, x, data):
        checkpoint(lambda x: mean_field()(graph, x, data), x, use_reentrant=False)

    def step(graph, points, guide=mean_field()):  # noqa: B008
        al.elbo(graph, hierarchy, guide, al.independent(points, 0, data), data=data)

    def seeded(run):
        torch.manual_seed(1)
        graph = al.Graph(3)
        run(graph)
        return with_gradient(graph.surrogate(), THETA)

    def in_scope(graph):
        with graph:
            step(graph, POINTS)

    plain = seeded(lambda graph: step(graph, POINTS))
    torch.testing.assert_close(seeded(lambda graph: step(graph, POINTS, guide)), plain)
    torch.testing.assert_close(seeded(in_scope), plain)
    verdict = al.compile(step, 3).verify(POINTS, tolerance=1e-9)
    assert verdict, verdict


def test_an_intervention_fixes_a_draw_of_both_and_handlers_see_the_costs():
    class Doubling(al.Handler):
        def handle(self, site):
            return (site.replace(value=2 * site.value) if site.kind == "cost" else site).run()

    def guide(graph):
        graph.sample("z", Normal(5.0, 1.0))

    graph = al.Graph()
    with graph.intervene({"z": 1.0}), graph.handle(Doubling()):
        al.elbo(graph, one_normal, guide)
    torch.testing.assert_close(graph.surrogate(), -2 * Normal(1.0, 0.5).log_prob(1.5))


def draws(*names, distribution=None, **options):
    return lambda graph: [
        graph.sample(name, distribution or Normal(0.0, 1.0), **options) for name in names
    ]


def on_own_plate(graph):
    graph.sample("z", Normal(0.0, 1.0), plates=[al.Plate("data", 3)])


BATCH = al.Plate("batch", 3, total=30)


def looks_up_a_minibatch(graph):
    z = graph.sample("z", Normal(0.0, 1.0), plates=[BATCH])
    graph.observe("x", Normal(al.reveal(z, BATCH)[0], 1.0), 0.0)


def below_a_marginalized_guide(graph):
    z = graph.sample("z", Bernoulli(0.5))
    graph.observe("x", Normal(graph.sample("k", Bernoulli(0.2 + 0.5 * z)), 1.0), 0.0)


REFUSALS = {
    "1 more of the draw 'extra'": (draws("z"), draws("z", "extra")),
    "1 more of the draw 'z'": (draws("z"), draws("z", "z")),
    "the model has more of the draw 'z'": (draws("z", "z"), draws("z")),
    "guide lacks the model's draw 'w', and a Normal": (draws("z", "w"), draws("z")),
    "guide lacks the model's draw 'n', and a Poisson": (
        draws("n", distribution=Poisson(1.0)),
        draws(),
    ),
    "the guide has the evidence 'x'": (draws("z"), one_normal),
    "'z' is continuous and bounded in the model, but continuous and unbounded": (
        draws("z", distribution=Exponential(1.0)),
        draws("z"),
    ),
    "'z' is discrete in the model": (
        draws("z", distribution=Poisson(1.0)),
        draws("z", distribution=LogNormal(0.0, 1.0)),
    ),
    r"'z' has the shape \[3\] in the model, but \[\]": (
        draws("z", distribution=Normal(torch.zeros(3), 1.0)),
        draws("z"),
    ),
    "model draws 'z' for each index of .*batch": (draws("z", plates=[BATCH]), draws("z")),
    "guide draws 'z' for each index of .*batch": (
        draws("z", plates=[]),
        draws("z", plates=[BATCH]),
    ),
    "'z' meets two plates named 'data'": (on_own_plate, on_own_plate),
    "'x' depends on the draws 'z' of all the indices of the minibatch": (
        looks_up_a_minibatch,
        draws("z", plates=[BATCH]),
    ),
    "depends on 'z', which the guide marginalizes": (
        below_a_marginalized_guide,
        draws("z", distribution=Bernoulli(0.5), estimator=al.Marginalize()),
    ),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_guide_that_does_not_fit_is_refused_by_name(words):
    with pytest.raises(RuntimeError, match=words):
        loss(*REFUSALS[words])


def test_evidence_from_before_the_call_is_refused():
    graph = al.Graph()
    graph.factor("early", THETA[0])
    with pytest.raises(RuntimeError, match="the evidence 'early' came before"):
        al.elbo(graph, one_normal, draws("z"))
    with pytest.raises(TypeError, match="must be functions"):
        al.elbo(graph, one_normal, None)


def test_the_gradient_has_the_part_from_the_edge_of_a_summed_out_component():
    def model(graph):
        x = graph.sample("x", Normal(0.0, 1.0))
        width = 1 + 19 * graph.sample("outlier", Bernoulli(0.1), plates=[plate])
        graph.observe("y", al.distributions.Uniform(x - width, x + width), 1.0)

    runs = 20_000
    loc = torch.full((runs,), 0.3, requires_grad=True)
    plate = al.Plate("runs", runs)
    guide = Normal(al.independent(loc, 0, plate), 1.0)
    graph = al.Graph()
    al.elbo(graph, model, lambda graph: graph.sample("x", guide))
    graph.backward()
    edges = torch.distributions.Normal(0.3, 1.0).log_prob(torch.tensor([0.0, 2.0])).exp()
    exact = 0.3 - (edges[0] - edges[1]) * math.log((0.9 / 2 + 0.1 / 40) / (0.1 / 40))
    error = loc.grad.std() / runs**0.5
    assert abs(loc.grad.mean() - exact) < LIMIT * error < abs(loc.grad.mean() - 0.3)
