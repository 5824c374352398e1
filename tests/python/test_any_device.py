"""What must hold on a real device, whose random numbers are not the CPU's.

ALEATOR_DEVICE names the device, as the device kit does. Without it, this takes the stand-in.
"""

import os

import pytest
import torch
import torch.nn.functional as F
from device_models import ESTIMATORS, FAULTS, coins, model, small_model, step
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A

if "ALEATOR_DEVICE" in os.environ:
    DEVICE = torch.empty(0, device=os.environ["ALEATOR_DEVICE"]).device
else:
    from stand_in import DEVICE

# For Student's t with some 30 degrees of freedom, passed by one in 200,000.
LIMIT = 5.5


@pytest.fixture(autouse=True)
def no_check_is_left_failing():
    yield
    al.Graph.check()


def distance(first, second):
    """Between the means of two sets of runs, in standard errors."""
    error = ((first.var(0) + second.var(0)) / len(first)).sqrt() + 1e-7
    return ((first.mean(0) - second.mean(0)) / error).abs().max()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_mean_gradient_is_the_cpus(name):
    def runs(device):
        (make_estimator, family), given = ESTIMATORS[name], small_model(device)
        steps = (step(*given, family, make_estimator(device), particles=2500) for _ in range(16))
        return torch.stack([gradient.cpu() for _, gradient in steps])

    expected = runs("cpu")
    torch.manual_seed(1)
    found = runs(DEVICE)
    assert distance(found, expected) < LIMIT
    assert distance(found + expected.mean(0).abs().max(), expected) > LIMIT


def history(make_step, parameters, steps=8):
    torch.manual_seed(0)
    run, seen = make_step(), []
    for _ in range(steps):
        for parameter in parameters:
            parameter.grad = None
        seen += [run(), *(parameter.grad for parameter in parameters)]
    return run, seen


def assert_compiles_alike(make_model, parameters, particles=1, **tolerance):
    def uncompiled():
        build = make_model()

        def run():
            graph = al.Graph(particles)
            build(graph)
            return graph.backward()

        return run

    compiled, found = history(lambda: al.compile(make_model(), particles), parameters)
    assert_close(found, history(uncompiled, parameters)[1], **tolerance)
    return compiled


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_compiles(name):
    (make_estimator, family), (theta, data) = ESTIMATORS[name], small_model(DEVICE)

    def make_model():
        estimator = make_estimator(DEVICE)
        return lambda graph: model(graph, theta, data, family, estimator)

    compiled = assert_compiles_alike(make_model, [theta], particles=3)
    # The number of distinct draws changes from step to step.
    assert name == "Deduplicated" or compiled.backend, compiled.why_uncompiled


def test_annealing_and_work_on_the_host_go_on_in_a_replay():
    theta, _ = small_model(DEVICE)

    def make_model():
        estimator, clock = al.GumbelSoftmax(anneal_rate=0.1), torch.zeros(())

        def build(graph):
            z = graph.sample("z", A.OneHotCategorical(logits=theta), estimator)
            noise = graph.sample("noise", A.Normal(0.0, 1.0))
            kl = A.kl_divergence(coins(theta), A.Bernoulli(0.3)).sum()
            graph.add_cost("c", (z * theta * noise).sum().sin() * clock.add_(1).sqrt() + kl)

        return build

    assert assert_compiles_alike(make_model, [theta], particles=2).backend


@pytest.mark.parametrize("kind", ["lstm", "attention", "convolution"])
def test_fused_layers_compile(kind):
    layer = {
        "lstm": lambda: torch.nn.LSTM(16, 16),
        "attention": lambda: torch.nn.TransformerEncoderLayer(16, 2, 16, dropout=0.0),
        "convolution": lambda: torch.nn.Conv1d(2, 2, 3),
    }[kind]().to(DEVICE)
    if kind == "lstm" and DEVICE.type == "standin":
        pytest.skip("the stand-in has no fused recurrent kernels")
    logits = torch.zeros(3, 2, 16).to(DEVICE).requires_grad_()

    def build(graph):
        y = layer(graph.sample("z", coins(logits), al.ScoreFunction(2)))
        graph.add_cost("c", (y[0] if kind == "lstm" else y).sin().sum())

    parameters = [logits, *layer.parameters()]
    compiled = assert_compiles_alike(lambda: build, parameters, rtol=1e-2, atol=1e-3)
    assert compiled.backend, compiled.why_uncompiled


@pytest.mark.parametrize(
    "make",
    [
        lambda ones: A.Poisson(20 * ones),
        lambda ones: A.Poisson(60 * ones),
        lambda ones: A.Binomial(40, 0.24 * ones),
        lambda ones: A.Binomial(1000, 0.4 * ones),
        lambda ones: A.Gamma(0.3 * ones, 1.0),
    ],
)
def test_successive_draws_are_independent(make):
    d = make(torch.ones(20_000).to(DEVICE))
    draws = torch.stack([d.sample().cpu() for _ in range(3)])

    def z_of_correlation(rows):
        return rows.corrcoef().triu(1).abs().max() * rows.size(1) ** 0.5

    assert z_of_correlation(draws) < LIMIT < z_of_correlation(draws + 0.1 * draws[0])


def test_a_huge_poisson_rate():
    rates = torch.full([10], 6e9, dtype=torch.float64)
    assert_close(A.Poisson(rates.to(DEVICE)).sample().cpu(), rates, rtol=1e-4, atol=0)


@pytest.mark.parametrize("method", ["cdf", "log_cdf", "log_survival"])
@pytest.mark.parametrize(
    "make", [lambda: A.Gamma(2.0, 1.5), lambda: A.InverseGamma(2.0, 1.5), lambda: A.Poisson(2.0)]
)
def test_the_tails_of_a_distribution_of_numbers(make, method):
    x, tail = torch.tensor([1.0, 4.0]), getattr(make(), method)
    assert_close(tail(x.to(DEVICE)).cpu(), tail(x))


def test_attention_on_many_samples():
    x = torch.randn(220, 300, 1, 2, 8)
    query = al.independent(x.to(DEVICE), 0, "data")
    found = al.unwrap(F.scaled_dot_product_attention(query, query, query)).cpu()
    assert_close(found, F.scaled_dot_product_attention(x, x, x), rtol=1e-3, atol=1e-3)


def test_an_rnn_with_sampled_weights():
    rnn, x, weights = torch.nn.RNN(2, 3), torch.randn(4, 1, 2), torch.randn(5, 3, 2)

    def run(weight):
        return torch.func.functional_call(rnn, {"weight_ih_l0": weight}, x.to(weight.device))[0]

    expected = torch.stack([run(weight) for weight in weights])
    rnn.to(DEVICE)
    found = al.unwrap(run(al.independent(weights.to(DEVICE), 0, "samples")))
    assert_close(found.cpu(), expected, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("way", ["backward", "surrogate", "compiled"])
@pytest.mark.parametrize("name", FAULTS)
def test_a_step_that_fails_a_check_changes_no_parameter(name, way):
    (family, factor, message), (theta, _) = FAULTS[name], small_model(DEVICE)
    is_bad = torch.tensor(False).to(DEVICE)

    def build(graph):
        z = graph.sample("z", family(theta, is_bad))
        graph.add_cost("c", (z * theta).sum() * torch.where(is_bad, factor, 1.0))

    def uncompiled():
        graph = al.Graph(2)
        build(graph)
        return graph.backward() if way == "backward" else graph.surrogate().backward()

    run, optimiser = (
        al.compile(build, 2) if way == "compiled" else uncompiled,
        torch.optim.SGD([theta], 0.01),
    )
    for _ in range(5):
        run()
    optimiser.zero_grad()
    before = theta.detach().clone()
    is_bad.fill_(True)
    with pytest.raises((RuntimeError, ValueError), match=message):
        run()
        optimiser.step()
        al.Graph.check()
    assert theta.equal(before)
