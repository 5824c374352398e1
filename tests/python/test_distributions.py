"""aleator.distributions against torch.distributions and SciPy, at ordinary points in float64."""

import inspect

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.distributions.kl import _KL_REGISTRY

import aleator as al

ours, theirs = al.distributions, torch.distributions
pytestmark = pytest.mark.usefixtures("float64")

PROBS = [[0.2, 0.5, 0.3], [0.6, 0.1, 0.3]]
LOC, SCALE, SHAPE = [0.5, -1.0], [1.5, 0.7], [2.5, 4.2]
COVARIANCE = [[2.0, 0.6], [0.6, 1.0]]

# Keywords, each with a batch of two; and SciPy's namesake, of the first member's arguments.
FAMILIES = {
    "Bernoulli": ({"probs": [0.3, 0.8]}, stats.bernoulli),
    "Beta": ({"concentration1": SHAPE, "concentration0": [1.5, 3.0]}, stats.beta),
    "Binomial": ({"total_count": [7.0, 7.0], "probs": [0.3, 0.8]}, stats.binom),
    "Categorical": ({"logits": PROBS}, None),
    "Cauchy": ({"loc": LOC, "scale": SCALE}, stats.cauchy),
    "Chi2": ({"df": SHAPE}, stats.chi2),
    "ContinuousBernoulli": (
        {"probs": [0.3, 0.8]},
        lambda p: stats.truncexpon(r := -special.logit(p), 0, 1 / r),
    ),
    "Dirichlet": ({"concentration": [[2.5, 1.5, 3.0], [1.2, 4.0, 2.0]]}, stats.dirichlet),
    "Exponential": ({"rate": SCALE}, lambda rate: stats.expon(0, 1 / rate)),
    "FisherSnedecor": ({"df1": SHAPE, "df2": [9.0, 6.5]}, stats.f),
    "Gamma": ({"concentration": SHAPE, "rate": SCALE}, lambda a, rate: stats.gamma(a, 0, 1 / rate)),
    "GeneralizedPareto": (
        {"loc": LOC, "scale": SCALE, "concentration": [0.2, -0.3]},
        lambda loc, scale, c: stats.genpareto(c, loc, scale),
    ),
    "Geometric": ({"probs": [0.3, 0.8]}, lambda p: stats.geom(p, -1)),
    "Gumbel": ({"loc": LOC, "scale": SCALE}, stats.gumbel_r),
    "HalfCauchy": ({"scale": SCALE}, lambda scale: stats.halfcauchy(0, scale)),
    "HalfNormal": ({"scale": SCALE}, lambda scale: stats.halfnorm(0, scale)),
    "InverseGamma": (
        {"concentration": SHAPE, "rate": SCALE},
        lambda a, rate: stats.invgamma(a, 0, rate),
    ),
    "Kumaraswamy": ({"concentration1": SHAPE, "concentration0": [1.5, 3.0]}, None),
    "LKJCholesky": ({"dim": 4, "concentration": SCALE}, None),
    "Laplace": ({"loc": LOC, "scale": SCALE}, stats.laplace),
    "LogNormal": (
        {"loc": LOC, "scale": SCALE},
        lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc)),
    ),
    "Logistic": ({"loc": LOC, "scale": SCALE}, stats.logistic),
    "LogisticNormal": ({"loc": PROBS, "scale": PROBS}, None),
    "LowRankMultivariateNormal": (
        {"loc": [LOC, SCALE], "cov_factor": [[[0.9], [-0.4]]] * 2, "cov_diag": [SCALE, SHAPE]},
        lambda loc, w, d: stats.multivariate_normal(loc, np.outer(w, w) + np.diag(d)),
    ),
    "Multinomial": ({"total_count": 5, "probs": PROBS}, stats.multinomial),
    "MultivariateNormal": (
        {"loc": [LOC, SCALE], "covariance_matrix": [COVARIANCE] * 2},
        stats.multivariate_normal,
    ),
    "NegativeBinomial": (
        {"total_count": SHAPE, "probs": [0.3, 0.7]},
        lambda r, p: stats.nbinom(r, 1 - p),
    ),
    "Normal": ({"loc": LOC, "scale": SCALE}, stats.norm),
    "OneHotCategorical": ({"probs": PROBS}, None),
    "OneHotCategoricalStraightThrough": ({"logits": PROBS}, None),
    "Pareto": (
        {"scale": SCALE, "alpha": SHAPE},
        lambda scale, alpha: stats.pareto(alpha, 0, scale),
    ),
    "Poisson": ({"rate": SHAPE}, stats.poisson),
    "RelaxedBernoulli": ({"temperature": 0.8, "logits": LOC}, None),
    "RelaxedOneHotCategorical": ({"temperature": 0.8, "probs": PROBS}, None),
    "StudentT": ({"df": SHAPE, "loc": LOC, "scale": SCALE}, stats.t),
    "Uniform": (
        {"low": [0.2, 0.4], "high": [0.7, 0.9]},
        lambda low, high: stats.uniform(low, high - low),
    ),
    "VonMises": (
        {"loc": LOC, "concentration": SHAPE},
        lambda loc, kappa: stats.vonmises(kappa, loc),
    ),
    "Weibull": (
        {"scale": SCALE, "concentration": SHAPE},
        lambda scale, k: stats.weibull_min(k, 0, scale),
    ),
    "Wishart": ({"df": [4.5, 6.0], "covariance_matrix": [COVARIANCE] * 2}, stats.wishart),
}

# Where torch is not a reference. docs/distributions.md says why; other tests check each.
NOT_AS_TORCH = {
    "VonMises": {"log_prob", "variance", "stddev"},
    "Categorical": {"mean", "variance", "stddev"},
    "Kumaraswamy": {"mode"},
}


def make(library, name, factor=1.0):
    """With `factor`, another member of the family."""

    def tensor(key, value):
        return torch.tensor(value) * (1 if key == "total_count" else factor)

    if name == "Independent":
        return library.Independent(make(library, "Normal", factor), 1)
    if name == "MixtureSameFamily":
        return library.MixtureSameFamily(
            library.Categorical(torch.tensor(SCALE)), make(library, "Normal")
        )
    if name == "TransformedDistribution":
        parts = [
            library.AffineTransform(0.5, -0.7),
            library.SoftplusTransform(),
            library.PowerTransform(torch.tensor(2.0) if library is theirs else 2.0),
        ]
        return library.TransformedDistribution(make(library, "Normal", factor), parts)
    keywords = {k: v if isinstance(v, int) else tensor(k, v) for k, v in FAMILIES[name][0].items()}
    return getattr(library, name)(**keywords)


TORCH_NAMES = [
    name
    for name in theirs.__all__
    if inspect.isclass(cls := getattr(theirs, name))
    and issubclass(cls, theirs.Distribution)
    and name not in ("Distribution", "ExponentialFamily")
]


def assert_agree(actual, expected, what):
    torch.testing.assert_close(
        actual, expected, rtol=1e-9, atol=1e-12, equal_nan=True, msg=lambda m: f"{what}: {m}"
    )


def evaluate(distribution, method, *arguments):
    member = getattr(distribution, method)
    return member(*arguments) if callable(member) else member


def test_torch_has_41():
    assert len(TORCH_NAMES) == 41


@pytest.mark.parametrize("name", TORCH_NAMES)
def test_against_torch(name):
    a, b = make(ours, name), make(theirs, name)
    assert (a.batch_shape, a.event_shape) == (b.batch_shape, b.event_shape)
    assert a.has_rsample == b.has_rsample or name == "LKJCholesky"
    assert a.has_enumerate_support == b.has_enumerate_support
    x = a.sample((6,))
    assert (x.shape, x.dtype) == ((y := b.sample((6,))).shape, y.dtype)

    calls = {
        "log_prob": [x],
        "cdf": [x],
        "icdf": [torch.rand(x.shape)],
        "enumerate_support": [False],
    }
    for method in [*calls, "mean", "variance", "stddev", "mode", "entropy"]:
        # torch's inherited `cdf` of a vector is no CDF.
        if method in NOT_AS_TORCH.get(name, ()) or (method.endswith("cdf") and a.event_shape):
            continue
        try:
            expected = evaluate(b, method, *calls.get(method, []))
        except NotImplementedError:
            continue
        assert_agree(evaluate(a, method, *calls.get(method, [])), expected, method)

    for keyword in list(inspect.signature(type(b)).parameters):
        assert keyword == "lims" or keyword in inspect.signature(type(a).__init__).parameters
        if (
            isinstance(expected := getattr(b, keyword, None), torch.Tensor)
            and keyword != "temperature"
        ):
            assert_agree(getattr(a, keyword), expected, keyword)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name][1]])
def test_against_scipy(name):
    keywords, namesake = FAMILIES[name]
    a = make(ours, name)
    b = namesake(*(value if isinstance(value, int) else value[0] for value in keywords.values()))
    x = a.sample((4,))

    def check(method, expected, *arguments):
        actual = evaluate(a, method, *arguments)
        actual = actual[:, 0] if arguments else actual[0]
        assert_agree(actual, torch.tensor(np.array(expected, float)).view(actual.shape), method)

    log_prob = b.logpmf if hasattr(b, "logpmf") else b.logpdf
    check("log_prob", [log_prob(point) for point in x[:, 0].numpy()], x)
    calls = {"entropy": ("entropy",)}
    if not a.event_shape:
        calls |= {"cdf": ("cdf", x), "icdf": ("ppf", torch.rand(x.shape))}
        # SciPy's are not circular, and it has NaN for the Cauchy's infinite variance.
        if name not in ("VonMises", "Cauchy"):
            calls |= {"mean": ("mean",), "variance": ("var",)}
    for method, (their_method, *arguments) in calls.items():
        try:
            evaluate(a, method, *arguments)
        except NotImplementedError:
            continue
        check(method, getattr(b, their_method)(*(t[:, 0].numpy() for t in arguments)), *arguments)


KL_PAIRS = sorted(
    {(p.__name__, q.__name__) for p, q in _KL_REGISTRY}
    - {("ExponentialFamily",) * 2, ("Distribution",) * 2}
)
# torch reaches these through base classes.
KL_PAIRS += [
    (name, name)
    for name in (
        "Chi2",
        "HalfCauchy",
        "InverseGamma",
        "LogNormal",
        "LogisticNormal",
        "OneHotCategoricalStraightThrough",
    )
]
KL_PAIRS += [("Chi2", "Normal"), ("Exponential", "Chi2")]


@pytest.mark.parametrize(("p", "q"), KL_PAIRS)
def test_kl_against_torch(p, q):
    for factor in (0.1, 0.9, 1.1):
        b, c = make(theirs, p), make(theirs, q, factor)
        if p == "TransformedDistribution":
            c.transforms = b.transforms
        actual = ours.kl_divergence(make(ours, p), make(ours, q, factor))
        assert_agree(actual, ours.kl_divergence(b, c), f"factor {factor}")


def test_wishart_kl_against_torch_one_member_at_a_time():
    p, q = make(ours, "Wishart"), make(ours, "Wishart", 0.9)
    members = [[theirs.Wishart(d.df[i], d.covariance_matrix[i]) for d in (p, q)] for i in (0, 1)]
    expected = torch.stack([theirs.kl_divergence(*pair) for pair in members])
    assert_agree(ours.kl_divergence(p, q), expected, "KL")


def test_validate_args_is_kept_by_the_distribution():
    grey = torch.full((3,), 0.25)
    pixels = ours.Independent(ours.Bernoulli(logits=torch.ones(3), validate_args=False), 1)
    expected = -torch.nn.functional.binary_cross_entropy_with_logits(
        torch.ones(3), grey, reduction="sum"
    )
    assert_agree(pixels.log_prob(grey), expected, "log_prob")
    with pytest.raises(RuntimeError, match="Bernoulli: value must be 0 or 1"):
        ours.Bernoulli(logits=torch.ones(3)).log_prob(grey)
    assert ours.Normal(0, -1, validate_args=False).scale == -1


def test_registering_and_misuse():
    @ours.register_kl(ours.Logistic, ours.StudentT)
    def formula(p, q):
        return p.loc + q.df

    p, q = (
        ours.Independent(d, 1)
        for d in (ours.Logistic(torch.ones(2), 1), ours.StudentT(torch.ones(2)))
    )
    assert ours.kl_divergence(p, q) == 4
    with pytest.raises(NotImplementedError, match="register_kl"):
        ours.kl_divergence(q, p)
    with pytest.raises(TypeError, match=r"torch\.distributions\.register_kl"):
        ours.register_kl(theirs.Normal, ours.Normal)(formula)
    with pytest.raises(TypeError, match="must come from"):
        ours.kl_divergence(ours.Normal(0, 1), torch.zeros(()))
    with pytest.raises(ValueError, match="one of covariance_matrix"):
        ours.MultivariateNormal(torch.zeros(2))
    with pytest.raises(RuntimeError, match="covariance_matrix must be positive definite"):
        ours.MultivariateNormal(torch.zeros(2), -torch.eye(2))
    with pytest.raises(TypeError, match="not an acceptable base type"):
        type("Mine", (ours.Normal,), {})
