"""Graphs from Python, with torch's distributions and Aleator's."""

import threading

import pytest
import torch
import torch.distributions as D
from torch.testing import assert_close

import aleator as al

pytestmark = pytest.mark.usefixtures("float64")

RUNS = 4000


def vector(t):
    return t * torch.tensor([0.5, 1.0, 1.5])


def matrix(t):
    return t * torch.eye(3) + 0.1


class Shifted(D.Distribution):
    """A user's own: its noise comes from a factory, and it names no parameter."""

    has_rsample = True

    def __init__(self, loc):
        self.hidden = {"loc": loc}
        super().__init__(validate_args=False)

    def rsample(self, sample_shape=()):
        return self.hidden["loc"] + torch.randn(sample_shape)

    def log_prob(self, value):
        return -0.5 * (value - self.hidden["loc"]) ** 2


# Each from a positive scalar below 1.
FAMILIES = {
    "Bernoulli": D.Bernoulli,
    "Beta": lambda t: D.Beta(t + 1, 2.0),
    "Binomial": lambda t: D.Binomial(4, t),
    "Categorical": lambda t: D.Categorical(logits=vector(t)),
    "Cauchy": lambda t: D.Cauchy(0.0, t),
    "Chi2": lambda t: D.Chi2(t + 2),
    "ContinuousBernoulli": D.ContinuousBernoulli,
    "Dirichlet": lambda t: D.Dirichlet(vector(t) + 1),
    "Exponential": D.Exponential,
    "FisherSnedecor": lambda t: D.FisherSnedecor(t + 3, 10.0),
    "Gamma": lambda t: D.Gamma(2.0, t),
    "GeneralizedPareto": lambda t: D.GeneralizedPareto(0.0, t, 0.1),
    "Geometric": D.Geometric,
    "Gumbel": lambda t: D.Gumbel(t, 1.0),
    "HalfCauchy": D.HalfCauchy,
    "HalfNormal": D.HalfNormal,
    "Independent": lambda t: D.Independent(D.Normal(vector(t), 1.0), 1),
    "InverseGamma": lambda t: D.InverseGamma(3.0, t),
    "Kumaraswamy": lambda t: D.Kumaraswamy(t + 1, 2.0),
    "LKJCholesky": lambda t: D.LKJCholesky(3, t + 1),
    "Laplace": lambda t: D.Laplace(0.0, t),
    "LogNormal": lambda t: D.LogNormal(t, 1.0),
    "LogisticNormal": lambda t: D.LogisticNormal(vector(t), 1.0),
    "LowRankMultivariateNormal": lambda t: D.LowRankMultivariateNormal(
        vector(t), torch.ones(3, 1), vector(t)
    ),
    "MixtureSameFamily": lambda t: D.MixtureSameFamily(
        D.Categorical(logits=vector(t)), D.Normal(torch.arange(3.0), t)
    ),
    "Multinomial": lambda t: D.Multinomial(3, logits=vector(t)),
    "MultivariateNormal": lambda t: D.MultivariateNormal(torch.zeros(3), matrix(t)),
    "NegativeBinomial": lambda t: D.NegativeBinomial(3, t),
    "Normal": lambda t: D.Normal(t, 1.0),
    "OneHotCategorical": lambda t: D.OneHotCategorical(logits=vector(t)),
    "OneHotCategoricalStraightThrough": lambda t: D.OneHotCategoricalStraightThrough(
        logits=vector(t)
    ),
    "Pareto": lambda t: D.Pareto(1.0, t + 2),
    "Poisson": D.Poisson,
    "RelaxedBernoulli": lambda t: D.RelaxedBernoulli(torch.tensor(1.0), t),
    "RelaxedOneHotCategorical": lambda t: D.RelaxedOneHotCategorical(
        torch.tensor(1.0), logits=vector(t)
    ),
    "StudentT": lambda t: D.StudentT(3.0, t),
    "TransformedDistribution": lambda t: D.TransformedDistribution(
        D.Normal(0.0, 1.0), [D.AffineTransform(t, 2.0, cache_size=1)]
    ),
    "Uniform": lambda t: D.Uniform(0.0, t),
    "VonMises": lambda t: D.VonMises(t, 2.0),
    "Weibull": lambda t: D.Weibull(t, 2.0),
    "Wishart": lambda t: D.Wishart(torch.tensor(5.0), covariance_matrix=matrix(t)),
    "Shifted": Shifted,
}


def same_mean(a, b):
    """Whether two sets of independent draws agree to 5 standard errors."""
    error = (a.var() / len(a) + b.var() / len(b)).sqrt()
    return bool((a.mean() - b.mean()).abs() <= 5 * error)


def statistic(draws):
    """One bounded number for each draw."""
    flat = draws.reshape(len(draws), -1).double()
    return (flat @ torch.linspace(1, 0.2, flat.shape[1])).atan()


def test_the_families_are_all_of_torchs():
    exported = {name: getattr(D, name) for name in D.__all__}
    classes = {
        n for n, c in exported.items() if isinstance(c, type) and issubclass(c, D.Distribution)
    }
    assert classes - set(FAMILIES) == {"Distribution", "ExponentialFamily"}


@pytest.mark.parametrize("name", FAMILIES)
def test_any_torch_distribution(name):
    runs = RUNS // 10 if name in ("VonMises", "Wishart") else RUNS
    make, plain = FAMILIES[name], torch.tensor(0.3, requires_grad=True)
    copies = torch.full((runs,), 0.3, requires_grad=True)
    graph = al.Graph()
    distribution = make(al.independent(copies, 0, "runs"))
    if name in ("GeneralizedPareto", "Uniform"):
        with pytest.raises(RuntimeError, match=r"support .* moves"):
            graph.sample("z", distribution, al.ScoreFunction())
        z = graph.sample("z", distribution, al.Pathwise(2))
    else:
        z = graph.sample("z", distribution, al.ScoreFunction(2, al.NoBaseline()))
    assert al.tags(z) == ["z"]
    assert [plate.size for plate in al.plates(z)] == [runs, 2]

    # Noise shared along a plate would leave no variance along it.
    ours, theirs = statistic(al.unwrap(z)[:, 0]), statistic(make(plain).sample((runs,)))
    assert same_mean(ours, theirs)
    assert same_mean((ours - theirs.mean()) ** 2, (theirs - theirs.mean()) ** 2)

    if not z.requires_grad:
        graph.add_cost("cost", z.sum() * 0 + 1)
        graph.backward()
        score = make(plain).log_prob(al.unwrap(z)).mean()
        assert_close(copies.grad.sum(), torch.autograd.grad(score, plain)[0])
    # Nothing above, validation included, counts as control flow.
    assert al.tags(graph.sample("next", D.Normal(0.0, 1.0))) == ["next"]


@pytest.mark.parametrize(
    "name", ["Beta", "Dirichlet", "Gamma", "MultivariateNormal", "Shifted", "Uniform"]
)
def test_pathwise_gradients_match_torchs(name):
    copies = torch.full((RUNS,), 0.3, requires_grad=True)
    graph = al.Graph()
    z = graph.sample("z", FAMILIES[name](al.independent(copies, 0, "runs")))
    graph.add_cost("cost", z.square().sum())
    graph.backward()

    def plain_gradient():
        t = torch.tensor(0.3, requires_grad=True)
        return torch.autograd.grad(FAMILIES[name](t).rsample((20,)).square().sum() / 20, t)[0]

    expected = torch.stack([plain_gradient() for _ in range(200)])
    assert same_mean(copies.grad * RUNS, expected)
    assert not same_mean(copies.grad * 0, expected)


@pytest.mark.parametrize("module", [D, al.distributions])
def test_enumeration(module):
    p = torch.tensor(0.3, requires_grad=True)
    graph = al.Graph()
    u = graph.sample("u", module.Bernoulli(probs=p), al.Enumerate())
    v = graph.sample("v", module.Bernoulli(torch.where(u == 0, 0.2, 0.9)), al.Enumerate())
    k = graph.sample("k", module.Categorical(logits=torch.zeros(2)), al.Enumerate())
    graph.add_cost("cost", v * torch.tensor([0.0, 2.0])[k])
    assert_close(graph.backward(), torch.tensor(0.41))
    assert_close(p.grad, torch.tensor(0.7))


@pytest.mark.parametrize("module", [D, al.distributions])
def test_enumeration_is_exact_at_certainty(module):
    p = torch.tensor(0.0, requires_grad=True)
    graph = al.Graph()
    graph.add_cost("coin", graph.sample("u", module.Bernoulli(probs=p), al.Enumerate()))
    k = graph.sample("k", module.Categorical(probs=torch.tensor([1.0, 0])), al.Enumerate())
    graph.add_cost("die", torch.tensor([2, torch.inf])[k])
    assert (graph.backward(), p.grad) == (2, 1)


def test_torchs_biased_gradients_are_not_taken():
    t = torch.tensor(0.3, requires_grad=True)
    graph = al.Graph()
    assert not graph.sample("z", FAMILIES["OneHotCategoricalStraightThrough"](t)).requires_grad

    class Mine(D.Beta):
        pass

    for family, message in (
        (D.Beta, "derivative for '_standard_gamma_grad"),
        (Mine, "second derivative"),
    ):
        graph = al.Graph()
        graph.add_cost("cost", graph.sample("beta", family(t, 2.0)))
        with pytest.raises(RuntimeError, match=message):
            (slope,) = torch.autograd.grad(graph.surrogate(), t, create_graph=True)
            slope.backward()


def test_a_gradient_through_a_plate_mean_credits_every_datum():
    data, logits = al.Plate("data", 2), torch.zeros(2, requires_grad=True)
    graph = al.Graph()
    z = graph.sample("z", D.Bernoulli(logits=al.wrap(logits, data)))
    a = al.wrap(torch.ones(2, requires_grad=True), data)
    (slope,) = torch.autograd.grad((z + 1) * al.mean(a, data), a)
    graph.add_cost("cost", slope * al.wrap(torch.tensor([1.0, 5]), data))
    assert_close(graph.backward() * (al.unwrap(z) - 0.5), logits.grad)


def test_validation_stays_on():
    bad = al.independent(torch.tensor([0.5, 1.5]), 0, "data")
    with pytest.raises(ValueError, match="probs"):
        D.Bernoulli(bad)
    with pytest.raises(RuntimeError, match="probs"):
        al.distributions.Bernoulli(bad)
    with al.distributions.NoValidation():
        assert al.plates(al.distributions.Bernoulli(bad).mean) == al.plates(bad)


def test_bad_input():
    with pytest.raises(TypeError, match="distribution must come from"):
        al.Graph().sample("z", torch.ones(1))
    with pytest.raises(ValueError, match="either probs or logits"):
        al.distributions.Bernoulli()


def test_a_plate_that_the_parameters_do_not_show_is_refused():
    loc = al.independent(torch.zeros(3), 0, "data")

    class Closure(Shifted):
        def rsample(self, sample_shape=()):
            return loc + torch.randn(sample_shape)

    with pytest.raises(RuntimeError, match=r"data \(3\)"):
        al.Graph().sample("z", Closure(0.0))


def train(results, index):
    generator = torch.Generator().manual_seed(index)
    logits = torch.nn.Parameter(torch.zeros(3))
    optimiser = torch.optim.SGD([logits], lr=2)
    estimator = al.ScoreFunction(baseline=al.MovingAverage(decay=0.5))
    for _ in range(100):
        graph = al.Graph(particles=4, generator=generator)
        z = graph.sample("z", al.distributions.Bernoulli(logits=logits), estimator)
        z.view(-1).mul_(1)
        graph.add_cost("cost", (z - torch.tensor([1.0, 0.0, 1.0])).square().sum())
        optimiser.zero_grad()
        graph.backward()
        optimiser.step()
    results[index] = logits.detach().sigmoid()


def test_training_on_two_threads():
    together, alone = {}, {}
    threads = [threading.Thread(target=train, args=(together, i)) for i in range(2)]
    for thread in threads:
        thread.start()
    for i, thread in enumerate(threads):
        thread.join()
        train(alone, i)
    assert_close(together, alone, rtol=0, atol=0)
    assert_close(together[0], torch.tensor([1.0, 0.0, 1.0]), rtol=0, atol=0.05)
