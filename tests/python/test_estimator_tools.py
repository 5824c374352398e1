"""Estimators written in Python from the tools that Aleator's own use."""

import os
import subprocess
import sys

import pytest
import torch

import aleator as al
import aleator.distributions as A


class Custom(al.Estimator):
    def __init__(self, draw):
        super().__init__()
        self.function = draw

    def draw(self, site):
        return self.function(site)


def gradient(estimator, by_surrogate=False):
    torch.manual_seed(0)
    logits = torch.tensor([0.3, -0.5], dtype=torch.float64, requires_grad=True)
    graph = al.Graph()
    z = graph.sample("z", A.Bernoulli(logits=logits), estimator)
    graph.add_cost("cost", (z - 0.2).square().sum() + 5)
    graph.surrogate().backward() if by_surrogate else graph.backward()
    return logits.grad, al.unwrap(z), logits.detach().sigmoid()


@pytest.mark.parametrize("by_surrogate", [False, True])
def test_a_draw_takes_a_baseline_of_the_library(by_surrogate):
    def draw(site):
        samples = site.sample_plate(6)
        value, log_prob = site.sample_with_log_prob(samples)
        return al.Draw(value, log_prob, baseline=al.LeaveOneOut().prepare(site, samples))

    got, z, p = gradient(Custom(draw), by_surrogate)
    cost = (z - 0.2).square().sum(1, keepdim=True)
    torch.testing.assert_close(got, ((cost - cost.mean()) * (z - p)).sum(0) / 5)


def test_a_baseline_of_ones_own():
    baseline = al.Baseline(lambda site, samples: lambda credits: torch.tensor(4.0))
    got, z, p = gradient(al.ScoreFunction(1, baseline))
    torch.testing.assert_close(got, ((z - 0.2).square().sum() + 1) * (z - p))


def test_a_finite_support_enumerates():
    def draw(site):
        support = al.FiniteSupport(site, "Mine")
        outcomes = torch.cartesian_prod(*[torch.arange(support.classes)] * support.variables)
        weights = support.log_prob(outcomes).exp()
        return al.Draw(site.weighted(support.values(outcomes), weights), exact=True)

    got, _, p = gradient(Custom(draw))
    torch.testing.assert_close(got, 0.6 * p * (1 - p))


def test_a_support_that_outlives_its_site_raises():
    kept = []

    def draw(site):
        kept.append(al.FiniteSupport(site, "Mine"))
        return al.Draw(site.sample())

    al.Graph().sample("z", A.Bernoulli(0.5), Custom(draw))
    with pytest.raises(RuntimeError, match="draw"):
        kept[0].log_p()


@pytest.mark.parametrize("library", [A, torch.distributions])
@pytest.mark.parametrize("independent", [False, True])
def test_a_distribution_may_outlive_its_site(library, independent):
    kept = []

    def draw(site):
        kept.append(site.distribution)
        return al.Draw(site.sample())

    chances = torch.linspace(0.1, 0.9, 20).view(10, 2)
    for probs in chances:
        coins = library.Bernoulli(probs)
        coins = library.Independent(coins, 1) if independent else coins
        al.Graph().sample("z", coins, Custom(draw))
    torch.testing.assert_close(torch.stack([one.mean for one in kept]), chances)


def test_a_learner_steps_as_torchs_adam():
    target = torch.tensor([1.0, -2.0], dtype=torch.float64)
    ours, state = [], al.EstimatorState("Mine")

    def draw(site):
        learner = al.Learner(state, site, torch.zeros(2), 0.1)
        ours.append(learner.parameters.detach())
        learner.learn((learner.parameters - target).pow(4).sum(), target)
        return al.Draw(site.sample())

    theirs = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    adam = torch.optim.Adam([theirs], 0.1, betas=(0.9, 0.99), eps=1e-30)
    for _ in range(10):
        al.Graph().sample("z", A.Bernoulli(0.5), Custom(draw))
        torch.testing.assert_close(ours[-1], theirs.detach())
        adam.zero_grad()
        (theirs - target).pow(4).sum().backward()
        adam.step()


def run_with_fast_paths(setting):
    program = """
import torch, aleator as al
logits = torch.zeros(2, requires_grad=True)
class Shows(al.Estimator):
    def draw(self, site):
        value, log_prob = site.sample_with_log_prob()
        print(al.unwrap(log_prob).grad_fn.name())
        return al.Draw(value)
al.Graph().sample("z", al.distributions.Bernoulli(logits=logits), Shows())
"""
    environment = {**os.environ, "ALEATOR_FAST_PATHS": setting}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def test_the_environment_switches_fast_paths():
    assert run_with_fast_paths("1").startswith("BernoulliLogProbBackward")
    assert run_with_fast_paths("0").startswith("SumBackward")
    assert "set it to 0 or 1" in run_with_fast_paths("off")


def test_a_plate_of_no_samples_is_refused():
    class Empty(al.Estimator):
        def draw(self, site):
            return al.Draw(site.sample(site.sample_plate(0)))

    with pytest.raises(RuntimeError, match="sample_plate: samples must be at least 1"):
        al.Graph().sample("z", torch.distributions.Bernoulli(0.5), Empty())
