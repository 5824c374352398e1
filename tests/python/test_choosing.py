"""The checker's central differences, and its choice of an estimator.

Every check has a fixed number of runs, and every choice is one that the clock cannot change.
"""

import gzip
import math
from pathlib import Path

import pytest
import torch
from monte_carlo import gradient

import aleator as al
from aleator import distributions as D


def parameter(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype).squeeze().requires_grad_()


def by_name(report):
    return {check.name: check for check in report.checks}


def assert_reference(report, exact, within):
    exact = exact.double().flatten()
    if report.directions is not None:
        exact = report.directions @ exact
    assert ((report.reference - exact).abs() < 4.5 * report.reference_error).all()
    assert report.reference_error.norm() < within * exact.norm()


def walk(theta, steps, merging=False):
    def model(graph, estimator):
        x = torch.zeros(())
        for _ in range(steps):
            x = x + 2 * graph.sample("up", D.Bernoulli(probs=torch.exp(-x / theta)), estimator) - 1
            x = al.merge(x) if merging else x
        graph.add_cost("square", x**2)

    return model


def epidemic(beta, people, infected):
    def model(graph, estimator):
        s, i = torch.tensor(people - infected), torch.tensor(infected)
        for _ in range(100):
            chance = -torch.expm1(-beta * i / people)
            ill = graph.sample("ill", D.Binomial(s, probs=chance), estimator)
            well = graph.sample("well", D.Binomial(i, probs=-math.expm1(-0.1)), estimator)
            s, i = s - ill, i + ill - well
            graph.add_cost("infected", i / people)

    return model


def test_differences_on_the_walk_and_a_planted_bias():
    class Inflated(al.Estimator):
        def draw(self, site):
            value, log_prob = site.sample_with_log_prob(None)
            return al.Draw(value, 1.5 * log_prob)

    theta = parameter(200.0)
    report = al.check_estimators(
        walk(theta, 100),
        [theta],
        [al.Coupled(), al.ScoreFunction(), Inflated()],
        runs=60,
        warmup=0,
        particles=1000,
    )
    assert_reference(report, torch.tensor(15.134901), within=0.02)
    assert [check.finding == "biased" for check in report.checks] == [False, False, True]
    assert report.checks[0].variance < report.checks[1].variance / 4
    assert report.checks[2].squared_bias == pytest.approx((15.13 / 2) ** 2, rel=0.3)
    assert theta.item() == 200 and theta.grad is None and theta._version == 0


def test_a_model_with_merge_has_an_exact_reference_and_an_exact_choice():
    theta = parameter(20.0, dtype=torch.float64)
    report = al.check_estimators(walk(theta, 30, merging=True), [theta], runs=20, budget=10)
    assert report.reference_method == "the gradient under Marginalize"
    assert not report.reference_error.any()
    assert report.best.name == "Marginalize" and report.best.particles == 1
    assert {"Coupled", "ScoreFunction", "ReinMax"} <= set(by_name(report))
    assert "needs a Binomial" in dict(report.left_out)["Smoothed"]
    assert "best: Marginalize" in str(report)


@pytest.mark.parametrize(
    ("people", "infected", "particles", "is_biased"),
    [(1000.0, 10.0, 200, False), (100.0, 3.0, 600, True)],
)
def test_smoothed_suits_the_large_epidemic_alone(people, infected, particles, is_biased):
    beta = parameter(0.25)
    report = al.check_estimators(
        epidemic(beta, people, infected),
        [beta],
        [al.ScoreFunction(), al.Smoothed()],
        reference="differences",
        step=0.01,
        runs=50,
        warmup=0,
        particles=particles,
        budget=1,
    )
    scored, smoothed = report.checks
    assert scored.finding != "biased" and (smoothed.finding == "biased") == is_biased
    # A budget for some 10,000 paths, whatever the machine.
    errors = [check.squared_bias + check.variance * particles / 10_000 for check in report.checks]
    assert (errors[0] < errors[1] / 5) if is_biased else (errors[1] < errors[0] / 5)
    assert report.best.squared_error == min(check.squared_error for check in report.checks)
    assert smoothed.squared_error == pytest.approx(
        smoothed.squared_bias + smoothed.variance * smoothed.seconds
    )


def test_the_budget_trades_bias_for_variance():
    logits = parameter(0.3, -0.2)

    def model(graph, estimator):
        graph.add_cost("c", graph.sample("z", D.Bernoulli(logits=logits), estimator).sum().exp())

    def best(budget):
        estimators = [al.ScoreFunction(1, al.NoBaseline()), al.StraightThrough()]
        return al.check_estimators(model, [logits], estimators, runs=300, budget=budget).best.name

    assert (best(1e-8), best(1e3)) == ("StraightThrough", "ScoreFunction")


def test_a_discrete_vae_with_many_parameters():
    pixels = gzip.decompress(
        (Path(__file__).parents[2] / "examples/vae/digits.idx.gz").read_bytes()
    )
    images = torch.tensor(list(pixels[16 : 16 + 10 * 64])).view(10, 64)
    images = (images > images.max() / 2).float()
    encoder, decoder = torch.nn.Linear(64, 31), torch.nn.Linear(31, 64)

    def model(graph, estimator):
        x = al.independent(images, 0, "data")
        z = graph.sample("z", D.Bernoulli(logits=encoder(x)), estimator)
        graph.add_cost("error", -D.Bernoulli(logits=decoder(z)).log_prob(x).sum())

    report = al.check_estimators(model, encoder.parameters(), runs=100, particles=8, budget=1e-2)
    checks = by_name(report)
    assert report.directions.shape == (4, 65 * 31) and report.directions.abs().eq(1).all()
    assert all(check.finding != "biased" for check in report.checks if not check.biased_by_design)
    assert checks["DisArm"].samples == 4 and checks["DisArm"].mean.shape == (4,)
    assert checks["Indecater"].variance < checks["ScoreFunction"].variance / 10
    assert checks["GumbelSoftmax"].squared_bias > 10 * checks["ReinMax"].squared_bias
    assert report.best.name not in {"WithoutReplacement", "ScoreFunction with MovingAverage"}
    assert "Enumerate" in dict(report.left_out)


def test_random_directions_against_a_closed_form():
    rates = (torch.rand(3, 4) + 2).requires_grad_()

    def model(graph, estimator):
        graph.add_cost("c", graph.sample("n", D.Poisson(rates), estimator).square().sum())

    report = al.check_estimators(
        model, [rates], [al.Coupled()], runs=100, particles=2000, directions=3
    )
    assert "along 3 random directions" in str(report)
    assert_reference(report, gradient((rates + rates**2).sum(), [rates]), within=0.02)


@pytest.mark.parametrize(("value", "scale"), [(0.0005, 1000.0), (1000.5, 1.0)])
def test_the_step_shrinks_to_suit_the_model(value, scale):
    theta = parameter(value, dtype=torch.float64)

    def rate():
        return 1 + 4 * (theta * scale - math.floor(value)).sigmoid()

    def model(graph, estimator):
        graph.add_cost("c", graph.sample("n", D.Poisson(rate()), estimator))

    report = al.check_estimators(model, [theta], [al.Coupled()], runs=60, particles=2000)
    assert_reference(report, gradient(rate(), [theta]), within=0.03)


def test_the_step_shrinks_to_stay_in_range():
    p = parameter(0.99)

    def model(graph, estimator):
        graph.add_cost("c", graph.sample("n", D.Binomial(50, probs=p), estimator))

    options = {"runs": 50, "particles": 200, "reference": "differences"}
    assert_reference(al.check_estimators(model, [p], [], **options), torch.tensor(50.0), 0.02)
    with pytest.raises(RuntimeError, match=r"probs must lie.*give a smaller step"):
        al.check_estimators(model, [p], [], step=0.1, **options)
    assert p.item() == pytest.approx(0.99)


def test_differences_that_never_saw_a_change_convict_nobody():
    logit = parameter(0.0)

    def model(graph, estimator):
        graph.add_cost("c", graph.sample("z", D.Bernoulli(logits=logit), estimator))

    report = al.check_estimators(
        model, [logit], [al.Coupled()], reference="differences", step=1e-5, runs=50
    )
    assert report.reference == 0 and report.checks[0].finding == "inconclusive"


def test_with_no_list_the_objective_stays_the_models():
    logits = parameter(0.3, -0.2)

    def bound(graph, estimator):
        z = graph.sample("z", D.Bernoulli(logits=logits), estimator)
        weight = z.sum() - graph.log_prob(z)
        graph.add_cost("bound", -al.log_mean_exp(weight, graph.plate_of(z)))

    def likelihood(graph, estimator):
        graph.factor("evidence", graph.sample("z", D.Bernoulli(logits=logits), estimator).sum())
        graph.add_cost("nll", -graph.log_marginal())

    checks = by_name(al.check_estimators(bound, [logits], runs=20, particles=1))
    assert {"Vimco", "ScoreFunction"} <= set(checks) and "Enumerate" not in checks
    assert all(check.samples == 4 for check in checks.values())
    assert list(by_name(al.check_estimators(likelihood, [logits], runs=20))) == ["Marginalize"]


def test_a_model_that_branches_gets_one_value_and_may_keep_its_estimators():
    logit, kept = parameter(0.3), []

    def model(graph, estimator):
        kept.append(estimator)
        graph.add_cost("c", 3.0 if graph.sample("z", D.Bernoulli(logits=logit), estimator) else 1.0)

    report = al.check_estimators(model, [logit], runs=20)
    assert all(check.particles == check.samples == 1 for check in report.checks)
    assert "ScoreFunction with MovingAverage" in by_name(report)
    assert "differ between the lanes" in dict(report.left_out)["Coupled"]
    del report
    assert all(type(estimator).__name__ in repr(estimator) for estimator in kept)


def test_refusals():
    rate, half = parameter(3.0), parameter(3.0, dtype=torch.bfloat16)
    beforehand = rate * 2

    def counting(mean):
        return lambda graph, e: graph.add_cost("c", graph.sample("n", D.Poisson(mean), e))

    scored = [al.ScoreFunction()]
    with pytest.raises(RuntimeError, match=r"computed from them beforehand.*such as ScoreFunction"):
        al.check_estimators(counting(beforehand), [rate], scored)
    with pytest.raises(RuntimeError, match="keep it in float32"):
        al.check_estimators(counting(half), [half], scored, reference="differences")
    with pytest.raises(RuntimeError, match="makes no draw with the estimator"):
        al.check_estimators(lambda graph, e: graph.add_cost("c", rate), [rate])
    with pytest.raises(ZeroDivisionError):
        al.check_estimators(lambda graph, e: 1 / 0, [rate])
    with pytest.raises(TypeError, match="'differences'"):
        al.check_estimators(counting(rate), [rate], reference="finite")
    for option in ("step", "directions", "budget", "particles"):
        with pytest.raises(RuntimeError, match=option):
            al.check_estimators(counting(rate), [rate], **{option: 0})


@pytest.mark.parametrize("runs", [20, 25])
def test_pathwise_is_not_chosen_for_a_jump_that_is_ignored(runs):
    loc = parameter(2.0)

    def model(graph, estimator):
        x = graph.sample("x", D.Normal(loc, 1), estimator)
        with al.ignore_jumps():
            graph.add_cost("c", 0.1 * x + (x > 2))

    report = al.check_estimators(model, [loc], runs=runs, particles=1000)
    assert report.best.name != "Pathwise"
    assert by_name(report)["Pathwise"].squared_bias == pytest.approx(1 / (2 * math.pi), rel=0.3)


def test_differences_do_not_convict_the_score_function_of_a_detach():
    rate = parameter(3.0)

    def model(graph, estimator):
        graph.add_cost("c", graph.sample("n", D.Poisson(rate), estimator) * rate.detach())

    [check] = al.check_estimators(
        model, [rate], [al.ScoreFunction()], runs=60, particles=500
    ).checks
    assert (
        check.finding == "inconclusive"
        and "central differences" in check.note
        and "detach" in check.note
    )


def test_a_bias_that_all_share_does_not_decide_between_them():
    logits = parameter(0.3, -0.2)

    def model(graph, estimator):
        z = graph.sample("z", D.Bernoulli(logits=logits[0]), estimator)
        other = graph.sample("other", D.Bernoulli(logits=logits[1]), al.StraightThrough())
        graph.add_cost("c", 20 * z + (2 * other).exp())

    estimators = [al.ScoreFunction(1, al.NoBaseline()), al.Arm(), al.Enumerate()]
    report = al.check_estimators(model, [logits], estimators, runs=50, particles=20)
    assert len({check.squared_bias for check in report.checks}) == 1
    assert report.checks[0].squared_bias > 0.05


def test_a_chain_that_always_fails_is_not_tried_with_several_samples():
    theta, sizes = parameter(0.3), []

    def model(graph, estimator):
        z = torch.zeros(())
        for _ in range(6):
            z = graph.sample("z", D.Bernoulli(logits=theta + z), estimator)
        sizes.append(al.unwrap(z).numel())
        raise KeyError("a slip")

    with pytest.raises(KeyError, match="a slip"):
        al.check_estimators(model, [theta])
    # Enumerate's 64 outcomes, and not the 4,096 of four samples at each step.
    assert max(sizes) == 64


def test_a_check_shows_its_finding():
    theta = parameter(0.3)

    def model(graph, estimator):
        graph.add_cost("c", graph.sample("z", D.Bernoulli(logits=theta), estimator))

    report = al.check_estimators(model, [theta], [al.StraightThrough()], runs=20)
    assert "name='StraightThrough', finding='unbiased'" in repr(report.best)
    assert "within tolerance" in report.table()
