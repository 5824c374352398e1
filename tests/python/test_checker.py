"""The checker judges each estimator against the right objective, and goes on until it can."""

import itertools
import math
import subprocess
import sys
import time

import pytest
import torch
import torch.distributions as D
from torch.testing import assert_close

import aleator as al


@pytest.fixture
def logits():
    return torch.tensor([1.0, -0.5], requires_grad=True)


def findings(report):
    return [check.finding for check in report.checks]


def log_weight(logits, z):
    return 2 * z.sum(-1) - D.Bernoulli(logits=logits).log_prob(z).sum(-1)


def exact_bound(logits, samples):
    total = 0
    for bits in itertools.product([0.0, 1.0], repeat=2 * samples):
        z = torch.tensor(bits).view(samples, 2)
        chance = D.Bernoulli(logits=logits).log_prob(z).sum().exp()
        total = total - chance * (log_weight(logits, z).logsumexp(0) - math.log(samples))
    return total


def test_each_number_of_samples_has_its_own_bound(logits):
    def model(graph, estimator):
        z = graph.sample("z", D.Bernoulli(logits=logits), estimator)
        graph.add_cost("bound", -al.log_mean_exp(log_weight(logits, z), al.plates(z)[-1]))

    report = al.check_estimators(model, [logits], [al.Vimco(2), al.ScoreFunction(3)], particles=500)
    assert findings(report) == ["unbiased", "unbiased"]
    for check, samples in zip(report.checks, (2, 3), strict=True):
        assert_close(
            check.reference.float(), torch.autograd.grad(exact_bound(logits, samples), logits)[0]
        )


def test_a_bound_over_two_layers(logits):
    def model(graph, estimator):
        first = graph.sample("first", D.Bernoulli(logits=logits[0]), estimator)
        second = graph.sample("second", D.Bernoulli(logits=logits[1] + first), estimator)
        graph.add_cost("bound", -al.log_mean_exp(first + 2 * second, al.plates(first)[-1]))

    report = al.check_estimators(model, [logits], [al.Vimco(2)], particles=1000)
    assert findings(report) == ["unbiased"] and report.reference_error.all()


def test_another_draws_bias_is_found_and_named(logits):
    def model(graph, estimator):
        z = graph.sample("z", D.Bernoulli(logits=logits[0]), estimator)
        other = graph.sample("other", D.Bernoulli(logits=logits[1]), al.StraightThrough())
        graph.add_cost("c", z + (3 * other).exp())

    report = al.check_estimators(model, [logits], [al.DisArm()], particles=100)
    assert findings(report) == ["biased"]
    assert "'other' is made with StraightThrough" in str(report)


def test_a_model_that_breaks_the_gradient_law_is_not_checked(logits):
    def model(graph, estimator):
        with torch.no_grad():
            z = graph.sample("z", D.Bernoulli(logits=logits), estimator)
        graph.add_cost("c", z.sum() + logits.sum())

    with pytest.raises(RuntimeError, match=r"check_estimators.*drawn-without-grad"):
        al.check_estimators(model, [logits], [al.ScoreFunction()])


def simple(logits):
    def model(graph, estimator):
        q = D.Bernoulli(logits=logits)
        z = graph.sample("z", q, estimator)
        graph.add_cost("c", z.sum().square() + 0 * q.log_prob(z).sum().detach())

    return model


def test_it_goes_on_past_a_value_error_and_until_it_decides(logits):
    report = al.check_estimators(
        simple(logits), [logits], [al.GumbelSoftmax(), al.ScoreFunction(8), al.Enumerate()]
    )
    assert findings(report) == ["refused", "unbiased", "unbiased"]
    assert report.checks[0].error.startswith("ValueError")
    assert report.checks[1].runs > 2000 and report.checks[2].runs == 500


def test_it_stops_when_its_time_is_up_and_shows_progress(logits, capsys):
    report = al.check_estimators(
        simple(logits), [logits], [al.ScoreFunction()], tolerance=1e-6, seconds=1, progress=True
    )
    assert findings(report) == ["inconclusive"]
    assert "] 1/1 ScoreFunction: " in capsys.readouterr().err


def test_a_reference_estimator_where_there_are_too_many_outcomes():
    theta = torch.tensor(0.5, requires_grad=True)

    def model(graph, estimator):
        z = graph.sample("z", D.Bernoulli(logits=theta.expand(40)), estimator)
        graph.add_cost("c", (z - 0.4).square().sum())

    report = al.check_estimators(model, [theta], [al.DisArm()], runs=20)
    assert report.reference_method.startswith("central differences")
    with pytest.raises(RuntimeError, match="biased by design"):
        al.check_estimators(model, [theta], [al.DisArm()], reference=al.ReinMax())
    report = al.check_estimators(
        model, [theta], [al.DisArm(32), al.StraightThrough()], reference=al.ScoreFunction(256)
    )
    assert findings(report) == ["unbiased", "biased"]


CHECKS_AN_EXPANDED_PARAMETER = """
import torch
import aleator as al

memory = torch.tensor([0.5])
logits = memory.expand(3).requires_grad_()

def model(graph, estimator):
    z = graph.sample("z", torch.distributions.Bernoulli(logits=logits), estimator)
    graph.add_cost("c", z @ torch.tensor([1.0, 2.0, -3.0]))

torch.manual_seed(0)
try:
    report = al.check_estimators(
        model, [logits], [al.DisArm()], reference="differences", particles=2000, runs=50
    )
except RuntimeError as error:
    # torch's own error about overlapping memory would not say which argument to change.
    assert "check_estimators" in str(error) and "expand" in str(error), error
    assert "smaller step" not in str(error), error
else:
    chance = memory.sigmoid()
    exact = chance * (1 - chance) * torch.tensor([1.0, 2.0, -3.0])
    [check] = report.checks
    assert check.finding != "biased", report
    assert ((check.reference - exact).abs() < 5 * report.reference_error).all(), report
assert memory.item() == 0.5 and logits.stride() == (0,) and logits.data_ptr() == memory.data_ptr()
"""


def test_central_differences_of_an_expanded_parameter():
    """Its elements share their memory, so none can move alone. The process must not abort."""
    subprocess.run([sys.executable, "-c", CHECKS_AN_EXPANDED_PARAMETER], check=True, timeout=120)


def acting(logits, drawn_from=None, peeks=False):
    def model(graph, estimator):
        data = al.Plate("data", 200)
        action = al.wrap(D.Bernoulli(logits=logits[0] + (drawn_from or 0)).sample((200,)), data)
        guess = action if peeks else al.wrap(torch.randn(200), data)
        graph.score("a", D.Bernoulli(logits=logits[0]), action, al.Critic(guess, loss_weight=0))
        graph.add_cost(
            "c", action + graph.sample("z", D.Bernoulli(logits=logits[1]), estimator, plates=[data])
        )

    return al.check_estimators(
        model, [logits], [al.ScoreFunction()], runs=200, tolerance=0.2
    ).checks[0]


def test_the_users_word_about_given_draws_is_tested(logits):
    assert acting(logits).finding == "unbiased"
    stale, peeking = acting(logits, drawn_from=-0.5), acting(logits, peeks=True)
    assert stale.finding != "unbiased" and "'a' do not fit its distribution" in stale.note
    assert peeking.finding != "unbiased" and "critic of 'a' has seen" in peeking.note


def test_the_reference_does_not_share_another_draws_bias():
    w = torch.zeros((), requires_grad=True)

    def model(graph, estimator):
        z = graph.sample("z", D.Bernoulli(logits=w), estimator)
        y = graph.sample("y", D.Normal(w, 1.0))
        with al.ignore_jumps():
            graph.add_cost("c", z + y + 5 * (y > 0))

    report = al.check_estimators(model, [w], [al.ScoreFunction()], particles=2000, runs=60)
    assert report.reference.item() == pytest.approx(1.25 + 5 / math.sqrt(2 * math.pi), abs=0.1)
    assert findings(report) != ["unbiased"]


def test_each_row_names_its_own_reference(logits):
    def model(graph, estimator):
        z = graph.sample("z", D.Bernoulli(logits=logits), estimator)
        graph.add_cost("c", -al.log_mean_exp(log_weight(logits, z), graph.plate_of(z)))

    report = al.check_estimators(model, [logits], [al.Vimco(2), al.Vimco(5)], runs=20)
    assert all(check.reference_method in str(report) for check in report.checks)
    assert not torch.allclose(*(check.reference for check in report.checks), atol=0.01)


def test_an_estimator_for_which_no_time_is_left_is_not_run(logits):
    runs = []

    def model(graph, estimator):
        runs.append(estimator)
        time.sleep(0.05)
        graph.add_cost("c", graph.sample("z", D.Bernoulli(logits=logits), estimator).sum())

    report = al.check_estimators(
        model, [logits], [al.ScoreFunction(n) for n in range(1, 41)], seconds=0.2
    )
    assert len(runs) < 40 and "refused" in findings(report)
