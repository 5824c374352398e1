"""Where CUDA differs from the CPU, on the stand-in device; and loss scaling."""

import pytest
import torch
import torch.nn.functional as F
from monte_carlo import LIMIT
from stand_in import DEVICE, cudas_poisson, logged
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A


def test_successive_poisson_draws_are_independent():
    rates = torch.full([2000], 40.0).to(DEVICE)

    def z_of_correlation(draw):
        pair = torch.stack([draw().cpu(), draw().cpu()])
        return pair.corrcoef()[0, 1].abs() * len(rates) ** 0.5

    with cudas_poisson():
        assert z_of_correlation(lambda: torch.poisson(rates)) > LIMIT
        assert z_of_correlation(A.Poisson(rates).sample) < LIMIT


def test_a_huge_poisson_rate_does_not_overflow():
    rates = torch.full([10], 6e9, dtype=torch.float64)
    with cudas_poisson():
        assert_close(A.Poisson(rates.to(DEVICE)).sample().cpu(), rates, rtol=1e-4, atol=0)


def test_a_sampler_on_an_empty_plate_is_given_no_zeros():
    with logged() as log:
        drawn = al.independent(torch.ones(0, 3).to(DEVICE), 0, "none").multinomial(2)
    assert al.unwrap(drawn).shape == (0, 2) and drawn.device == DEVICE
    assert "device-side assert" not in log.kernels


@pytest.mark.parametrize("mask_shape", [(2, 2), (300, 1, 2, 2)])
def test_attention_on_more_rows_than_a_kernel_takes(mask_shape):
    x, mask = torch.randn(220, 300, 1, 2, 2), torch.randn(mask_shape)
    query = al.independent(x.to(DEVICE), 0, "data")
    with logged() as log:
        found = F.scaled_dot_product_attention(query, query, query, mask.to(DEVICE))
    assert_close(al.unwrap(found).cpu(), F.scaled_dot_product_attention(x, x, x, mask))
    assert len(log.kernels) < 100


def test_a_draw_of_plain_numbers_follows_the_device_in_a_few_kernels():
    w, graph = torch.tensor([1.0, 2.0]).to(DEVICE).requires_grad_(), al.Graph(particles=1000)
    z = graph.sample("z", A.Normal(0.0, 1.0))
    with logged() as log:
        graph.add_cost("cost", torch.where(z > 0, z * w, w).sum())
        graph.backward()
    assert len(log.kernels) < 40
    draws = al.unwrap(z)
    assert_close(w.grad.cpu(), torch.where(draws > 0, draws, 1).mean().expand(2))


def test_an_rnn_does_not_ask_sampled_weights_for_their_pointers(monkeypatch):
    rnn, x = torch.nn.RNN(2, 3), torch.randn(4, 1, 2)
    weights = torch.randn(5, 3, 2)

    def run(weight):
        return torch.func.functional_call(rnn, {"weight_ih_l0": weight}, x)[0]

    expected = torch.stack([run(weight) for weight in weights])
    sampled = al.independent(weights, 0, "samples")
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda _: True), raising=False)
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda _: True)
    assert sampled.is_cuda
    assert_close(al.unwrap(run(sampled)), expected)


# No guard sees its value, as none sees that a device is capturing.
CAPTURING = torch.tensor(False)
FUSED = torch.library.Library("fused", "DEF")
FUSED.define("with_a_length(Tensor x) -> (Tensor, SymInt)")
FUSED.define("in_one_buffer(Tensor x) -> Tensor[]")
FUSED.define("with_a_seed(Tensor x) -> (Tensor, Tensor)")
FUSED.impl("with_a_length", lambda x: (2 * x, len(x)), "PrivateUse1")
FUSED.impl(
    "in_one_buffer", lambda x: torch.cat([x * 0, x, x])[1:].split([2, 3, 3])[::-1], "PrivateUse1"
)
FUSED.impl(
    "with_a_seed",
    lambda x: (2 * x, torch.tensor(7).to(DEVICE if CAPTURING else "cpu")),
    "PrivateUse1",
)


@pytest.mark.parametrize(
    "double",
    [
        lambda x: torch.ops.fused.with_a_length(x)[0],
        lambda x: sum(torch.ops.fused.in_one_buffer(x)[:2]),
        lambda x: (both := torch.ops.fused.with_a_seed(x))[0] * (both[1] / 7),
    ],
)
def test_the_results_of_fused_kernels_compile(double):
    w = torch.ones(3).to(DEVICE).requires_grad_()
    step = al.compile(lambda graph, x: graph.add_cost("cost", (double(x) * w).sum()))
    for i in range(5):
        CAPTURING.fill_(i > 2)
        x, w.grad = torch.randn(3), None
        step(x.to(DEVICE))
        assert_close(w.grad.cpu(), 2 * x)
    assert step.backend and step.recordings == 1


def test_a_recording_is_for_one_autocast_dtype():
    w = torch.full([1, 1], 1.001).to(DEVICE).requires_grad_()
    step = al.compile(lambda graph: graph.add_cost("cost", w.mm(w).sum()))
    for dtype in [torch.bfloat16] * 3 + [torch.float16] * 3:
        with torch.autocast("standin", dtype):
            assert step().item() == w.mm(w).item()
    assert step.recordings == 2


@pytest.mark.parametrize("cost_dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_scaler_keeps_small_shares_from_underflowing(compiled, cost_dtype):
    layer, x = torch.nn.Linear(2, 1), torch.rand(4096, 2)
    logit = torch.zeros((), requires_grad=True)
    parameters = [layer.weight, logit]

    def model(graph, half=True):
        z = graph.sample("z", A.Bernoulli(logits=logit), al.ScoreFunction(64))
        with torch.autocast("cpu", torch.float16, enabled=half):
            y = layer(al.independent(x, 0, "data") * z)
        graph.add_cost("cost", 0.005 * y.to(cost_dtype if half else y.dtype).sum())

    def uncompiled(scaler, half=True):
        graph = al.Graph()
        model(graph, half)
        return graph.backward(scaler)

    def by_surrogate():
        graph = al.Graph()
        model(graph)
        graph.surrogate().backward()

    def run(step):
        torch.manual_seed(0)
        layer.weight.grad = logit.grad = None
        return step(), *(parameter.grad for parameter in parameters)

    expected = run(lambda: uncompiled(None, half=False))
    assert (run(by_surrogate)[1] / expected[1] - 1).abs().min() > 0.5
    with pytest.raises(RuntimeError, match=r"'cost' is a mean of 262144 .* GradScaler"):
        run(al.compile(model) if compiled else lambda: uncompiled(None))
    assert layer.weight.grad is None
    scaler, optimiser = (
        torch.amp.GradScaler("cpu", growth_interval=1),
        torch.optim.SGD(parameters, 0),
    )
    step = al.compile(model, scaler=scaler) if compiled else lambda: uncompiled(scaler)
    for _ in range(5):
        found = run(step)
        scaler.step(optimiser)
        scaler.update()
        assert_close(found, expected, rtol=0.01, atol=0)
    assert scaler.get_scale() == 2.0**21
    if compiled:
        assert step.backend
        with pytest.raises(RuntimeError, match="without a scaler"):
            step.save("never written")
