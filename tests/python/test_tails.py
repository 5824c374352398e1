"""Far tails and huge counts, against SciPy and against mpmath at 60 digits."""

import math

import mpmath as mp
import pytest
import torch
from test_distributions import FAMILIES, make
from test_drop_in import ALL
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
mp.mp.dps = 60


def has_cdf(name):
    try:
        distribution = make(A, name)
        return distribution.cdf(distribution.sample()) is not None
    except NotImplementedError:
        return False


@pytest.mark.parametrize("name", ALL)
def test_the_tails_are_the_cdf_and_its_complement(name):
    distribution = make(A, name)
    x = distribution.sample((20,))
    if not has_cdf(name):
        for method in (distribution.log_cdf, distribution.log_survival):
            with pytest.raises(NotImplementedError):
                method(x)
        return
    assert_close(distribution.log_cdf(x).exp(), distribution.cdf(x))
    assert_close(distribution.log_survival(x).exp(), 1 - distribution.cdf(x))


@pytest.mark.parametrize("name", [n for n, (_, peer) in FAMILIES.items() if peer and has_cdf(n)])
def test_the_tails_outside_the_support_are_scipys(name):
    keywords, peer = FAMILIES[name]
    x = torch.tensor([-math.inf, -3.5, 0, 0.5, 1, 3, 8, math.inf])
    expected = peer(*(value[0] for value in keywords.values()))
    for method, theirs in [("log_cdf", expected.logcdf), ("log_survival", expected.logsf)]:
        found = getattr(make(A, name), method)(x[:, None])[:, 0]
        assert_close(found, torch.tensor(theirs(x.numpy())), rtol=1e-6, atol=1e-9)


def normal_tail(x):
    return mp.erfc(x / mp.sqrt(2)) / 2


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


# A distribution of one parameter, its value, a point, the method, and the exact probability.
FAR = {
    "Normal": (
        lambda p: A.Normal(p, 2.0),
        1,
        2001,
        "survival",
        lambda p: normal_tail((2001 - p) / 2),
    ),
    "Normal below": (lambda p: A.Normal(0.0, p), 1, -300, "cdf", lambda p: normal_tail(300 / p)),
    "LogNormal": (
        lambda p: A.LogNormal(p, 0.5),
        0,
        1e30,
        "survival",
        lambda p: normal_tail(2 * (mp.log(1e30) - p)),
    ),
    "HalfNormal": (A.HalfNormal, 1, 90, "survival", lambda p: 2 * normal_tail(90 / p)),
    "Exponential": (A.Exponential, 2, 1e4, "survival", lambda p: mp.exp(-1e4 * p)),
    "Exponential near 0": (A.Exponential, 2, 1e-30, "cdf", lambda p: -mp.expm1(-p * 1e-30)),
    "Weibull": (lambda p: A.Weibull(2.0, p), 3, 50, "survival", lambda p: mp.exp(-(25**p))),
    "Laplace": (lambda p: A.Laplace(p, 1.0), 0, -2000, "cdf", lambda p: mp.exp(-2000 - p) / 2),
    "Logistic": (
        lambda p: A.Logistic(p, 1.0),
        0,
        2000,
        "survival",
        lambda p: 1 / (1 + mp.exp(2000 - p)),
    ),
    "Gumbel": (
        lambda p: A.Gumbel(p, 1.0),
        0,
        900,
        "survival",
        lambda p: -mp.expm1(-mp.exp(p - 900)),
    ),
    "Cauchy": (
        lambda p: A.Cauchy(0.0, p),
        1,
        1e25,
        "survival",
        lambda p: mp.atan(p / 1e25) / mp.pi,
    ),
    "Pareto": (lambda p: A.Pareto(1.0, p), 40, 1e20, "survival", lambda p: mp.mpf(1e20) ** -p),
    "Gamma": (lambda p: A.Gamma(2.5, p), 1, 3000, "survival", lambda p: upper_gamma(2.5, 3000 * p)),
    "Gamma near 0": (
        lambda p: A.Gamma(200.0, p),
        1,
        0.5,
        "cdf",
        lambda p: mp.gammainc(200, 0, p / 2, regularized=True),
    ),
    "Poisson": (A.Poisson, 3000, 4, "cdf", lambda p: upper_gamma(5, p)),
    "Poisson above": (
        A.Poisson,
        2,
        400,
        "survival",
        lambda p: mp.gammainc(401, 0, p, regularized=True),
    ),
    "Geometric": (A.Geometric, 0.5, 4999, "survival", lambda p: (1 - p) ** 5000),
}


@pytest.mark.parametrize("name", FAR)
def test_a_far_tail_and_its_derivative(name):
    build, at, x, side, exact = FAR[name]
    p = torch.tensor(float(at), requires_grad=True)
    found = getattr(build(p), "log_" + side)(x)
    log_exact = lambda p: mp.log(exact(p))  # noqa: E731
    assert found.item() == pytest.approx(float(log_exact(mp.mpf(at))), rel=1e-9)
    assert torch.autograd.grad(found, p)[0].item() == pytest.approx(
        float(mp.diff(log_exact, at)), rel=1e-6
    )


def test_censored_lifetimes_under_a_plate():
    rate, data = torch.tensor(0.5, requires_grad=True), al.Plate("data", 3)
    time, is_seen = (al.wrap(torch.tensor(t), data) for t in ([1.0, 4000, 2], [True, False, True]))
    graph, life = al.Graph(), A.Exponential(rate)
    graph.factor("life", torch.where(is_seen, life.log_prob(time), life.log_survival(time)))
    graph.add_cost("nll", -graph.log_marginal())
    graph.backward()
    assert rate.grad.item() == pytest.approx((4003 - 2 / 0.5) / 3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_number_is_a_value(dtype):
    normal, poisson = (
        A.Normal(torch.zeros(2, dtype=dtype), 1.0),
        A.Poisson(torch.tensor(2.0, dtype=dtype)),
    )
    for method in ("log_prob", "prob", "cdf", "icdf", "log_cdf", "log_survival"):
        assert_close(
            getattr(normal, method)(0.25).to(dtype),
            getattr(normal, method)(torch.tensor(0.25, dtype=dtype)).to(dtype),
        )
    # bfloat16 cannot hold this count.
    assert poisson.log_prob(257).item() == pytest.approx(
        257 * math.log(2) - 2 - math.lgamma(258), rel=1e-6
    )


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


@pytest.mark.parametrize("size", [1e3, 1e7, 1e11, 1e15])
def test_huge_counts(size):
    n, k = mp.mpf(size), mp.mpf(size / 4 + round(size**0.5))
    quarter, t = mp.mpf(0.25), lambda *x: torch.tensor([float(one) for one in x]).squeeze()
    binomial = log_choose(n, k) + k * mp.log(quarter) + (n - k) * mp.log(1 - quarter)
    p = mp.mpf(5 / size)
    pairs = [
        (A.Poisson(t(n / 4)).log_prob(t(k)), k * mp.log(n / 4) - n / 4 - mp.loggamma(k + 1)),
        (A.Binomial(t(n), probs=t(0.25)).log_prob(t(k)), binomial),
        (A.Multinomial(t(n), probs=t(0.25, 0.75)).log_prob(t(k, n - k)), binomial),
        (
            A.NegativeBinomial(t(n), probs=t(p)).log_prob(3),
            log_choose(n + 2, 3) + 3 * mp.log(p) + n * mp.log(1 - p),
        ),
    ]
    for found, exact in pairs:
        assert found.item() == pytest.approx(float(exact), abs=1e-6)


def test_a_multinomial_has_a_count_for_each_member():
    counts, probs = torch.tensor([0.0, 3, 40]), torch.tensor([0.2, 0.3, 0.5])
    x = (split := A.Multinomial(counts, probs=probs)).sample((4000,))
    assert (x.sum(-1) == counts).all()
    assert ((x.mean(0) - counts[:, None] * probs).abs() <= 5 * x.std(0) / 4000**0.5).all()
    for i in (1, 2):
        alone = torch.distributions.Multinomial(int(counts[i]), probs)
        assert_close(
            (split.log_prob(x)[:, i], split.variance[i]), (alone.log_prob(x[:, i]), alone.variance)
        )
    with pytest.raises(ValueError, match="total_count"):
        A.Multinomial(counts / 2, probs=probs)
