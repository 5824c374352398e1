"""The examples of exact elimination and of simulators learn what they say."""

import math

import pytest
import torch
from monte_carlo import LIMIT, largest_z

import aleator as al


def test_the_decoded_recessions_are_the_official_ones(example):
    recessions = example("recessions")
    dates, quarters = recessions.economy()
    _, chances, history = recessions.fit(quarters)
    # The quarter of each peak of the business cycle, by the National Bureau of Economic Research.
    peaks = torch.tensor([1960.25, 1969.75, 1973.75, 1980.0, 1981.5, 1990.5, 2001.0, 2007.75])
    torch.testing.assert_close(dates[1:][history.diff() > 0], peaks, atol=0.75, rtol=0)
    assert ((chances > 0.5) == history.bool()).float().mean() > 0.95


def test_digits_are_learned_from_their_sums(example):
    assert example("digit_sums").train(700)[-1] > 0.85


def test_the_outbreak_is_calibrated(example):
    outbreak = example("outbreak")
    contact, recovery = outbreak.fit()
    # The same model, without Aleator.
    s, i = torch.full((4000,), 760.0), torch.full((4000,), 3.0)
    means = [3.0]
    for step in range(1, 13 * 6 + 1):
        ill = torch.binomial(s, 1 - torch.exp(-contact * i / (763 * 6)))
        s, i = s - ill, i + ill - torch.binomial(i, 1 - torch.exp(-recovery / 6).expand_as(i))
        if step % 6 == 0:
            means.append(i.mean())
    residual = (torch.tensor(means) - outbreak.IN_BED).square().mean()
    assert residual < 0.05 * outbreak.IN_BED.var()
    # Published fits of the differential equations give 3.5 to 4.
    assert 3.3 < contact / recovery < 4.5


@pytest.fixture
def with_extras(example):
    for name in ("arviz", "matplotlib", "nutpie", "tqdm"):
        pytest.importorskip(name)
    return example


def test_hamiltons_estimates_are_found_and_have_his_likelihood(with_extras):
    hamilton = with_extras("hamilton")
    assert hamilton.log_likelihood(hamilton.ESTIMATES) == pytest.approx(-181.26339, abs=1e-5)
    torch.testing.assert_close(hamilton.fit(), hamilton.ESTIMATES, atol=2e-3, rtol=0)


def test_the_niles_filter_has_the_kalman_filters_likelihood_and_finds_its_maximum(with_extras):
    nile = with_extras("nile")

    def kalman(noise, drift):
        mean, variance, total = 0.0, 1e7, 0.0
        for flow in nile.FLOWS.tolist():
            spread = variance + noise
            total -= ((flow - mean) ** 2 / spread + math.log(math.tau * spread)) / 2
            mean, variance = (
                mean + variance / spread * (flow - mean),
                variance * noise / spread + drift,
            )
        return total

    def estimate():
        graph = al.Graph(20_000)
        nile.model(graph, nile.BEST)
        return graph.log_marginal()

    best = kalman(*nile.BEST.tolist())
    assert best == pytest.approx(-641.5856, abs=1e-4)
    assert largest_z(estimate, best, runs=10) < LIMIT < largest_z(estimate, best + 0.3, runs=10)
    assert kalman(*nile.fit(150).tolist()) > best - 0.03


def test_eight_schools_have_the_posterior_of_quadrature_and_predict_from_it(with_extras):
    schools = with_extras("eight_schools")
    mu, tau = torch.meshgrid(
        torch.arange(-20, 30, 0.1), torch.arange(0.02, 80, 0.04), indexing="ij"
    )
    effects = torch.distributions.Normal(mu[..., None], tau[..., None].hypot(schools.ERRORS))
    joint = effects.log_prob(schools.EFFECTS).sum(-1) - mu**2 / 50 - (tau**2 / 25).log1p()
    exact = torch.stack([joint.flatten().softmax(0) @ x.flatten() for x in (mu, tau)])
    torch.testing.assert_close(exact, torch.tensor([4.41, 3.60]), atol=0.03, rtol=0)

    def means(posterior):
        return torch.stack([posterior["mu"].mean(), posterior["tau"].mean()])

    torch.testing.assert_close(means(schools.by_elbo()), exact, atol=0.03, rtol=0)
    posterior = schools.by_nuts(3000)
    chains = [posterior[name].view(4, -1).numpy() for name in ("mu", "tau")]
    errors = torch.tensor([float(schools.arviz.mcse(draws)) for draws in chains])
    assert ((means(posterior) - exact).abs() < LIMIT * errors).all() and errors.max() < 0.06
    thetas = posterior["mu"][:, None] + posterior["tau"][:, None] * posterior["eta"]
    noise = (schools.predict(posterior) - thetas) / schools.ERRORS
    assert noise.mean().abs() < LIMIT / noise.numel() ** 0.5 and abs(noise.std() - 1) < 0.02
