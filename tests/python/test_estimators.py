import io
import runpy
from pathlib import Path

import pytest
import torch
from torch import distributions as td

import aleator as al

pytestmark = pytest.mark.usefixtures("float64")

FINITE = {
    "learned": lambda: al.ScoreFunction(baseline=al.Learned()),
    "arm": al.Arm,
    "disarm": al.DisArm,
    "rebar": al.Rebar,
    "relax": al.Relax,
    "without_replacement": lambda: al.WithoutReplacement(3),
    "unordered_set": lambda: al.UnorderedSet(2),
    "sum_and_sample": al.SumAndSample,
    "importance": lambda: al.ImportanceSampling(td.Bernoulli(0.5), samples=2),
    "measure_valued": al.MeasureValued,
    "indecater": al.Indecater,
    "deduplicated": al.Deduplicated,
    "beams": lambda: al.StochasticBeamSearch(2),
}
FORMS = {
    "logits": lambda theta: td.Bernoulli(logits=theta),
    "independent": lambda theta: td.Independent(td.Bernoulli(probs=theta.sigmoid()), 1),
    "own": lambda theta: al.distributions.Bernoulli(logits=theta),
}


def findings(model, theta, expected, estimators, runs=100):
    reference = torch.autograd.grad(expected, theta)
    report = al.check_estimators(
        model, [theta], estimators, runs=runs, particles=1500, reference=reference
    )
    return {check.name: check.finding for check in report.checks}, report


@pytest.mark.parametrize("form", FORMS)
def test_estimators_on_bernoullis(form):
    theta = torch.tensor([0.4, -0.7], requires_grad=True)

    def model(graph, estimator):
        z = graph.sample("z", FORMS[form](theta), estimator)
        graph.add_cost("cost", 3 * z.prod() + z[0] - 1)

    expected = 3 * theta.sigmoid().prod() + theta[0].sigmoid()
    found, report = findings(
        model, theta, expected, {name: make() for name, make in FINITE.items()}
    )
    assert found == dict.fromkeys(FINITE, "unbiased"), report


def test_estimators_on_other_torch_distributions():
    theta = torch.tensor([0.4, 1.2], requires_grad=True)
    cases = [
        (
            lambda: td.Normal(theta[0], theta[1]),
            theta.square().sum(),
            [al.Lax(2), al.MeasureValued()],
        ),
        (lambda: td.Poisson(theta), (theta + theta.square()).sum(), [al.MeasureValued()]),
        (lambda: td.Categorical(logits=theta), theta.softmax(0)[1], [al.Relax(), al.Arm()]),
        (
            lambda: td.Binomial(2, logits=theta),
            2 * (theta.sigmoid() + theta.sigmoid() ** 2).sum(),
            [al.UnorderedSet(), al.Indecater()],
        ),
    ]
    for make, expected, estimators in cases:

        def model(graph, estimator, make=make):
            graph.add_cost("cost", graph.sample("z", make(), estimator).square().sum())

        found, report = findings(model, theta, expected, estimators, runs=300)
        assert set(found.values()) == {"unbiased"}, report


def test_rebar_through_ordinary_likelihoods():
    logits = torch.zeros(3, requires_grad=True)
    decoder = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.LayerNorm(4))
    for module in (td, al.distributions):
        graph = al.Graph()
        output = decoder(graph.sample("z", td.Bernoulli(logits=logits), al.Rebar()))
        graph.add_cost("coins", module.Bernoulli(logits=output).log_prob(torch.ones(4)).sum())
        graph.add_cost("class", module.Categorical(logits=output).log_prob(torch.tensor(1)))
        graph.add_cost("real", module.Normal(output, output.exp()).log_prob(torch.ones(4)).sum())
        prior = module.Bernoulli(probs=0.5)
        graph.add_cost("kl", module.kl_divergence(module.Bernoulli(logits=output), prior).sum())
        graph.backward()
        assert logits.grad.isfinite().all() and logits.grad.any()


def test_biased_estimators_say_so():
    kinds = (al.GumbelSoftmax, al.GumbelSparsemax, al.GumbelEntmax, al.StraightThrough, al.ReinMax)
    assert all(kind().biased and "Biased: yes" in kind.__doc__ for kind in kinds)
    assert not any(make().biased for make in FINITE.values())


def test_a_checkpoint_resumes_exactly(tmp_path):
    def train(logits, estimator):
        logits = logits.clone().requires_grad_()
        for _ in range(5):
            graph = al.Graph()
            graph.add_cost("cost", graph.sample("z", td.Bernoulli(logits=logits), estimator).sum())
            logits = logits - torch.autograd.grad(graph.surrogate(), logits)[0].detach()
        return logits.detach()

    original, resumed, reloaded = al.Relax(), al.Relax(), al.Relax()
    middle = train(torch.zeros(6), original)
    file = io.BytesIO()
    torch.save({"estimator": original.state_dict(), "random": torch.get_rng_state()}, file)
    original.save(tmp_path / "state")
    expected = train(middle, original)

    checkpoint = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    resumed.load_state_dict(checkpoint["estimator"])
    reloaded.load(tmp_path / "state")
    for estimator, same in ((resumed, True), (reloaded, True), (al.Relax(), False)):
        torch.set_rng_state(checkpoint["random"])
        assert torch.equal(train(middle, estimator), expected) == same


def test_a_network_as_a_baseline_trains():
    critic = torch.nn.Linear(1, 1)
    optimiser = torch.optim.SGD(critic.parameters(), lr=0.1)
    logit = torch.zeros((), requires_grad=True)
    for _ in range(200):
        x = al.independent(torch.randn(20, 1), 0, "data")
        graph = al.Graph()
        estimator = al.ScoreFunction(baseline=al.Learned(critic).given(x))
        z = graph.sample("z", td.Bernoulli(logits=logit + 0 * x), estimator)
        graph.add_cost("cost", 0 * z + 3 * x + 2)
        optimiser.zero_grad()
        graph.backward()
        optimiser.step()
    assert (critic.weight.item(), critic.bias.item()) == pytest.approx((3, 2))


class LastCost(al.Estimator):
    biased = True

    def __init__(self):
        self.state = al.EstimatorState("LastCost")
        super().__init__(self.state)

    def draw(self, site):
        self.site = site
        value, slot = site.sample(), self.state.slot(site, 1)
        log_prob, last = site.log_prob(value), slot.get()

        def correction(credits):
            slot.set(al.unwrap(credits[0].cost).view(1))
            return None if last is None else -last[0] * al.gradient_only(log_prob)

        return al.Draw(value, log_prob, correction)


def test_an_estimator_written_in_python():
    estimator, logit = LastCost(), torch.zeros((), requires_grad=True)
    for size in (2.5, 0):
        graph = al.Graph()
        graph.add_cost("cost", 0 * graph.sample("z", td.Bernoulli(logits=logit), estimator) + 5)
        logit.grad = None
        graph.backward()
        assert logit.grad.abs() == size
    assert estimator.state_dict()["LastCost/0/z"] == 5
    assert "LastCost" in graph.dot()
    with pytest.raises(RuntimeError, match="only during draw"):
        estimator.site.sample()
    with pytest.raises(TypeError, match="must define draw"):
        al.Graph().sample("z", td.Bernoulli(0.5), al.Estimator())


def test_the_checker_reports_refusals_and_passes_other_errors_on():
    logit = torch.zeros((), requires_grad=True)
    kept = []

    def model(graph, estimator):
        kept.append((graph, estimator))
        graph.add_cost("cost", graph.sample("z", td.Bernoulli(logits=logit), estimator))

    refused, own = al.check_estimators(model, logit, [al.Pathwise(), LastCost()], runs=5).checks
    assert (refused.finding, refused.mean) == ("refused", None)
    assert "Pathwise needs" in refused.error
    assert own.biased_by_design
    assert any(isinstance(estimator, al.Enumerate) for _, estimator in kept)
    assert (
        next(graph for graph, one in kept if isinstance(one, al.Enumerate)).costs()["cost"] == 0.5
    )
    with pytest.raises(ZeroDivisionError):
        al.check_estimators(lambda graph, estimator: 1 / 0, [logit], [al.Arm()])


def test_the_vae_example_beats_independent_pixels():
    torch.set_default_dtype(torch.float32)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/binary_vae.py"))
    assert example["main"](epochs=12) > -24.6


def test_a_missing_second_derivative_names_the_estimator_and_ways_out():
    def step(estimator):
        theta, graph = torch.zeros(4, requires_grad=True), al.Graph()
        z = graph.sample("z", al.distributions.Bernoulli(logits=theta), estimator)
        x = (z + torch.arange(4.0)).view(1, 1, 2, 2)
        graph.add_cost("c", torch.nn.functional.scaled_dot_product_attention(x, x, x).sum())
        graph.backward()
        return theta.grad

    with pytest.raises(NotImplementedError, match=r"'z': Rebar.*attention.*Relax.*learning_rate=0"):
        step(al.Rebar())
    for estimator in (al.Relax(), al.ScoreFunction(), al.Rebar(learning_rate=0)):
        assert step(estimator).abs().sum() > 0
