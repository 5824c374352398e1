import copy
import gc
import os
import weakref

import numpy as np
import pytest
import torch

import aleator as al
from aleator.foreign import NumpyModule, PaddleModule


@pytest.fixture
def paddle():
    if "ALEATOR_DOT" not in os.environ:
        pytest.skip("needs ALEATOR_EXTRAS=1")
    import paddle

    paddle.seed(0)
    return paddle


BASE = np.arange(24.0).reshape(4, 6)


@pytest.mark.parametrize(
    "array",
    [BASE, BASE.T, BASE[1:, ::2], BASE[::-1, ::-2], BASE[1, 2, ...], BASE[:0, :3], BASE > 9],
)
def test_dlpack_keeps_values_and_ranks(array):
    tensor = al.from_dlpack(array)
    assert (tensor.shape, tensor.tolist()) == (array.shape, array.tolist())
    shareable = array.size > 0 and all(stride >= 0 for stride in array.strides)
    assert np.shares_memory(tensor.numpy(), array) == shareable


def test_a_capsule_is_taken_once_and_keeps_its_array_alive():
    capsule = np.arange(3.0).__dlpack__()
    tensor = al.from_dlpack(capsule)
    with pytest.raises(TypeError, match="not been used"):
        al.from_dlpack(capsule)
    del capsule
    gc.collect()
    assert tensor.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x @ y)[::-1],
        lambda x, y: (x, np.broadcast_to(y, (2, 3)), float(x.max()), y.argmax()),
        lambda x, y: x.astype(">f8").sum(0),
    ],
)
def test_a_numpy_function_sees_one_sample(function):
    a, b = al.Plate("a", 3), al.Plate("b", 3)
    x, y = torch.randn(3, 3, 3), torch.randn(3, 3)
    inputs = al.tag(al.wrap(x, a), "x"), al.wrap(y, b)
    module = NumpyModule(function)
    results = module(*inputs)
    expected = function(x[1].numpy(), y[2].numpy())
    pairs = (
        zip(results, expected, strict=True) if isinstance(results, tuple) else [(results, expected)]
    )
    for result, value in pairs:
        assert al.tags(result) == ["x"]
        assert al.unwrap(result, [a, b])[1, 2].tolist() == np.asarray(value).tolist()
    assert al.verify(module, function, inputs)


def test_verify_catches_a_wrong_choice_of_batching():
    def centre(x):
        return x - x.mean()

    x = al.independent(torch.randn(4, 3), 0, "data")
    assert not al.verify(NumpyModule(centre, batching="fold"), centre, x)


def test_numpy_parameters_and_misuse():
    scale = np.array([2.0])
    module = NumpyModule(lambda x: x * scale, parameters={"gain.scale": scale}, name="gain")
    assert list(module.state_dict()) == ["gain.scale"]
    module.load_state_dict({"gain.scale": torch.tensor([5.0])})
    x = torch.ones(1, dtype=torch.float64)
    assert module(x) == 5

    with pytest.raises(RuntimeError, match="pathwise"):
        torch.autograd.forward_ad.enter_dual_level()
        try:
            module(torch.autograd.forward_ad.make_dual(x, x))
        finally:
            torch.autograd.forward_ad.exit_dual_level()
    with pytest.raises(RuntimeError, match=r"gain: .*pathwise"):
        module.requires_grad_()(x).backward()
    with pytest.raises(RuntimeError, match="wrap it again"):
        module.float()
    with pytest.raises(RuntimeError, match="state_dict"):
        copy.deepcopy(module)
    with pytest.raises(ValueError, match="read-only"):
        NumpyModule(lambda x: x.fill(0))(x)
    with pytest.raises(TypeError, match="array of numbers"):
        NumpyModule(lambda x: {"y": x})(x)
    with pytest.raises(RuntimeError, match="differ between samples"):
        NumpyModule(lambda x: x[x > 0])(al.independent(torch.eye(2).cumsum(0), 0, "data"))
    with pytest.raises(RuntimeError, match="aleator::foreign"):
        al.capture(module, x)


@pytest.mark.parametrize(
    "replace",
    [
        lambda m, v: torch.nn.utils.vector_to_parameters(v, m.parameters()),
        lambda m, v: m.load_state_dict({"w": v}, assign=True),
        lambda m, v: m.share_memory(),
        lambda m, v: torch.func.functional_call(m, {"w": v}, v),
    ],
)
def test_a_replaced_parameter_is_noticed(replace):
    w = np.ones(2, "float32")
    module = NumpyModule(lambda x: x * w, parameters={"w": w})
    with pytest.raises(RuntimeError, match="'w' was replaced"):
        replace(module, torch.full((2,), 5.0))
        module(torch.ones(2))


def test_integers_do_not_end_a_gradient_silently():
    with pytest.raises(RuntimeError, match="pathwise"):
        NumpyModule(lambda x: (x > 0).sum())(torch.ones(2, requires_grad=True))


def test_paddle_with_nested_results_and_a_later_cast(paddle):
    layer = paddle.nn.LSTM(3, 2)
    layer.eval()
    assert al.verify(PaddleModule(layer), layer, torch.randn(1, 4, 3), atol=1e-6)
    linear = paddle.nn.Linear(2, 2)
    module = PaddleModule(linear)
    linear.to(dtype="float64")
    with pytest.raises(RuntimeError, match="was replaced"):
        module(torch.ones(2, dtype=torch.float64))


def network(paddle):
    nn = paddle.nn
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Dropout(0.5), nn.Linear(8, 1))


@pytest.mark.parametrize("batching", ["loop", "stack", "fold"])
def test_a_paddle_layer_agrees_with_its_original(paddle, batching):
    layer = network(paddle)
    module = PaddleModule(layer, batching=batching).eval()
    x = torch.randn(4, 2, 3)
    y = module(al.independent(x, 0, "data"))
    assert np.allclose(al.unwrap(y).numpy(), layer(paddle.to_tensor(x.numpy())).numpy(), atol=1e-6)
    assert al.verify(module, layer, al.independent(x, 0, "data"), atol=1e-6)
    assert al.verify(layer, module, x[0].T.contiguous().T, atol=1e-6)


def test_paddle_shares_memory(paddle):
    class Spy(paddle.nn.Linear):
        def forward(self, x):
            self.y = super().forward(x)
            self.address = x.data_ptr()
            return self.y, x.T, x.sum(), x > 0, x[:0]

    layer, x = Spy(3, 2), torch.randn(4, 3)
    module = PaddleModule(layer)
    y, *others = module(x)
    assert (layer.address, layer.y.data_ptr()) == (x.data_ptr(), y.data_ptr())
    torch.testing.assert_close(others, [x.T, x.sum(), x > 0, x[:0]])
    assert [name for name, _ in module.named_parameters()] == ["weight", "bias"]
    module.weight.zero_()
    module.bias.fill_(3)
    assert layer(paddle.ones([1, 3]))[0].tolist() == [[3, 3]]
    layer.bias.set_value(np.array([4, 5], "float32"))
    assert module.bias.tolist() == [4, 5]


def test_the_score_function_passes_through_a_loaded_paddle_model(paddle, tmp_path):
    layer = network(paddle)
    layer.eval()
    path = str(tmp_path / "model")
    paddle.jit.save(layer, path, input_spec=[paddle.static.InputSpec([None, 3], "float32")])
    module = PaddleModule.load(path, batching="stack")
    assert len(list(module.parameters())) == 4

    logits = torch.tensor([0.5, -1.0, 0.0], requires_grad=True)
    outcomes = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3)
    costs = torch.tensor(layer(paddle.to_tensor(outcomes.numpy())).numpy())[:, 0]
    probs = torch.distributions.Bernoulli(logits=logits).log_prob(outcomes).sum(1).exp()
    (exact,) = torch.autograd.grad(probs @ costs, logits)

    trials = 20_000
    each = logits.detach().repeat(trials, 1).requires_grad_()
    graph = al.Graph()
    q = torch.distributions.Bernoulli(logits=al.independent(each, 0, "trial"))
    graph.add_cost("cost", module(graph.sample("z", q, al.ScoreFunction(4))))
    graph.backward()
    estimates = each.grad * trials
    limit = 5 * estimates.std(0) / trials**0.5
    assert ((estimates.mean(0) - exact).abs() < limit).all()
    assert ((estimates.mean(0) - 1.2 * exact).abs() > limit).any()

    graph = al.Graph()
    graph.add_cost("cost", module(graph.sample("z", torch.distributions.Normal(logits, 1))))
    with pytest.raises(RuntimeError, match=r"model: .*ScoreFunction"):
        graph.backward()
    with pytest.raises(FileNotFoundError, match=r"paddle\.jit\.save"):
        PaddleModule.load(tmp_path / "absent")


class OldProducer:
    """From before the protocol had versions."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_dlpack_shares_memory_by_either_protocol():
    array = np.arange(3.0)
    for source in (array, OldProducer(array), array.__dlpack__(max_version=(1, 0))):
        assert al.from_dlpack(source, copy=False).data_ptr() == array.ctypes.data
    for source in (array, OldProducer(array)):
        copied = al.from_dlpack(source, copy=True, device="cpu")
        assert copied.tolist() == [0, 1, 2] and copied.data_ptr() != array.ctypes.data


def test_dlpack_copies_what_it_cannot_share():
    frozen = np.arange(3.0)
    frozen.flags.writeable = False
    for array in (frozen, np.arange(3.0)[::-1]):
        before = array.tolist()
        assert al.from_dlpack(array).add_(1).sub(1).tolist() == before == array.tolist()
        with pytest.raises(BufferError, match="copy=False"):
            al.from_dlpack(array, copy=False)


def test_a_versioned_capsule_is_freed_once_and_used_once():
    array = np.arange(3.0)
    alive, capsule = weakref.ref(array), array.__dlpack__(max_version=(1, 0))
    tensor = al.from_dlpack(capsule)
    with pytest.raises(TypeError, match="not been used"):
        al.from_dlpack(capsule)
    del array, capsule
    assert alive() is not None
    del tensor
    assert alive() is None


def test_a_tracked_tensor_exports_a_copy_with_the_protocols_keywords():
    tracked = al.tag(torch.arange(3.0), "z")
    assert "versioned" in repr(tracked.__dlpack__(max_version=(1, 0), dl_device=(1, 0)))
    assert np.from_dlpack(tracked, copy=True).tolist() == [0, 1, 2]
    with pytest.raises(BufferError, match="copy"):
        np.from_dlpack(tracked, copy=False)
