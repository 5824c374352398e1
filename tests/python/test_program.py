import json
import os
from pathlib import Path

import pytest
import torch
from op_oracle import UNINITIALISED, first_sample, operators
from test_interop import TRANSFORMS
from torch import nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import aleator as al

SAMPLE = Path(__file__).parents[1] / "dispatch/trace/program_v1.safetensors"


class Last(nn.Module):
    def forward(self, outputs):
        return outputs[0][-1]


MODELS = {
    "convolution": lambda: nn.Sequential(nn.Conv1d(3, 4, 2), nn.BatchNorm1d(4), nn.MaxPool1d(2)),
    "lstm": lambda: nn.Sequential(nn.LSTM(4, 5, 2, dropout=0.5), Last()),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_survives_simplifying_and_a_file(name, tmp_path):
    model = MODELS[name]()
    al.capture(model, torch.randn(2, 3, 4)).simplified().save(tmp_path / "ü m.safetensors")
    program = al.Program.load(tmp_path / "ü m.safetensors")
    x = torch.randn(2, 3, 4, requires_grad=True)
    results = []
    for function in (model, program):
        torch.manual_seed(1)
        y = function(x)
        results.append((y, torch.autograd.grad(y.square().sum(), x)))
    torch.testing.assert_close(*results)


def test_torchs_operator_samples_replay_or_refuse(tmp_path, monkeypatch):
    """Each is captured on one input and replayed from a file on another."""
    # The samples of random operators would seed and restore the generator.
    monkeypatch.setattr(torch, "manual_seed", lambda seed: None)
    monkeypatch.setattr(torch, "set_rng_state", lambda state: None)
    right, refused = 0, []
    for op in operators():
        sample = first_sample(op)
        if sample is None or UNINITIALISED.search(op.name) or op.name.startswith("jiterator"):
            continue
        leaves, spec = tree_flatten((sample.input, sample.args, sample.kwargs))
        places = [i for i, x in enumerate(leaves) if isinstance(x, torch.Tensor)]

        def function(*tensors, op=op, leaves=leaves, spec=spec, places=places):
            given = dict(zip(places, tensors, strict=True))
            first, args, kwargs = tree_unflatten(
                [given.get(i, x) for i, x in enumerate(leaves)], spec
            )
            return [
                torch.as_tensor(y) for y in tree_leaves(op(first, *args, **kwargs)) if y is not None
            ]

        examples = [leaves[i].clone() for i in places]
        others = [x * 0.9 if x.is_floating_point() else x.clone() for x in examples]
        try:
            program = al.capture(function, examples).simplified()
            program.save(tmp_path / "p")
            program = al.Program.load(tmp_path / "p", allow=program.operators())
            verdict = al.verify(function, program, others, rtol=0, atol=0)
        except RuntimeError as error:
            assert str(error).startswith(("capture:", "Program:")), op.name
            refused.append(op.name)
            continue
        assert verdict, op.name
        right += 1
    assert right > 620, refused


@pytest.mark.parametrize(
    "read",
    [
        lambda x: float(x[1]),
        lambda x: x.tolist()[1],
        lambda x: float(x.numpy()[1]),
        lambda x: torch.tensor([x[1], x[1]]),
        lambda x: 1 if x[1] > 0 else 2,
        lambda x: len(x[x > 0]),
        lambda x: len(str(x)),
    ],
)
def test_a_value_that_python_read_is_checked(read):
    x = torch.tensor([1.0, 2.0])
    program = al.capture(lambda x: x * read(x), x).simplified()
    torch.testing.assert_close(program(x), x * read(x))
    with pytest.raises(RuntimeError, match="capture the function again"):
        program(torch.tensor([1.0, -3.0]))


def test_a_custom_function_never_loses_its_gradient_silently():
    class Sevenfold(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, g: g * 7)

    program = al.capture(lambda x: Sevenfold.apply(x) + x, torch.ones(1))
    assert program(torch.ones(1)) == 2
    with pytest.raises(RuntimeError, match="custom autograd Function"):
        program(torch.ones(1, requires_grad=True))


def hooked(x):
    y = x * 3
    y.register_hook(torch.neg)
    return y


def test_a_gradient_that_capture_could_not_see_is_refused():
    x = torch.ones(2, requires_grad=True)
    with torch.no_grad():
        without = al.capture(lambda x: x * 3, x)
    for program in (without, al.capture(hooked, x)):
        assert program(x.detach()).tolist() == [3, 3]
        with pytest.raises(RuntimeError, match="lacks its backward"):
            program(x)


def write_through_reshape(x):
    y = x * 2
    y.reshape(-1).add_(1)
    return y


@pytest.mark.parametrize(
    "function",
    [write_through_reshape, torch.rand_like, lambda x: x[0], lambda x: x.as_strided([2], [1]) + 0],
)
def test_other_strides_are_refused_where_they_could_matter(function):
    with pytest.raises(RuntimeError, match="strides"):
        al.capture(function, torch.zeros(2, 2).t())(torch.zeros(2, 2))


def test_a_numpy_view_is_checked_after_each_write():
    def function(x):
        y = torch.zeros(2)
        view = y.numpy()
        y.add_(x)
        return x * float(view.sum())

    with pytest.raises(RuntimeError, match="different now"):
        al.capture(function, torch.ones(2))(torch.full((2,), 2.0))


def test_data_is_followed_or_refused():
    def assigns(x):
        x.data = x * 3
        return torch.ones(1)

    def turns(x):
        y = x * 2
        data = y.data
        y.t_()
        return data * 1

    for function in (assigns, turns):
        with pytest.raises(RuntimeError, match="capture: "):
            al.capture(function, torch.randn(2, 3))


def test_verify_keeps_aliases_and_compares_plates_and_tags():
    x = torch.ones(3, 4)[:, :2]
    assert not al.verify(lambda a, b: a.add_(1) + b, lambda a, b: b.clone() + a.add_(1), [x, x])
    assert al.verify(al.capture(torch.neg_, x), torch.neg_, x)
    verdict = al.verify(lambda z: z, lambda z: al.unwrap(z), al.tag(x, "z"))
    assert not verdict and "tags of output 0: z" in verdict.message


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.t() * 1).t().view(-1),
        lambda x: (y := x.t() * torch.tensor(2.0), y.contiguous().zero_())[0],
        lambda x: torch.maximum(x.abs().to(torch.uint8), torch.tensor(-1)),
    ],
)
def test_float64_keeps_torchs_layouts_and_types(function):
    assert al.verify(function, al.with_backend(al.Float64Backend(), function), torch.randn(2, 3))


def test_float64_refuses_what_it_would_get_wrong():
    product = al.with_backend(al.Float64Backend(), torch.matmul)
    with pytest.raises(RuntimeError, match="exactly"):
        product(torch.tensor([2**30 + 1, -(2**30)]), torch.tensor([2**30 + 1, 2**30 + 2]))
    with pytest.raises(RuntimeError, match="plain, dense"):
        product(torch._efficientzerotensor(2), torch.ones(2))


def test_autocast_must_match():
    weight, x = torch.randn(2, 2), torch.randn(2, 2)
    with torch.autocast("cpu"):
        program = al.capture(lambda x: x @ weight, x)
        assert torch.equal(program(x), x @ weight)
    with pytest.raises(RuntimeError, match="autocast"):
        program(x)


def test_back_ends():
    class Wrong(al.Float64Backend):
        def run(self, call):
            return super().run(call) + (call.name == "aten::tanh")

    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)), torch.randn(5, 3)
    program = al.capture(model, x)
    on_libtorch = al.with_backend(al.LibtorchBackend(), program)
    assert al.verify(on_libtorch, al.with_backend(al.Float64Backend(), model), x, atol=1e-6)
    verdict = al.verify(program, al.with_backend(Wrong(), program), x, atol=1e-6)
    assert (bool(verdict), verdict.call, verdict.name) == (False, 1, "aten::tanh")
    torch.testing.assert_close(al.with_backend(al.Float64Backend(), program)(x), model(x))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_is_captured_or_refused(name):
    function = TRANSFORMS[name](lambda x: (x.sin()[1:].mul_(2) * x.flip(0)[:2]).sum())
    if name.startswith(("vmap", "functionalize")):
        assert al.verify(function, al.capture(function, torch.randn(3)), torch.randn(3))
    else:
        with pytest.raises(RuntimeError, match="capture: "):
            al.capture(function, torch.randn(3))


def test_misuse_is_explained():
    x = torch.ones(1)
    with pytest.raises(TypeError, match=r"with_backend\(backend, program\)"):
        al.verify(al.LibtorchBackend(), al.Float64Backend(), x)
    with pytest.raises(TypeError, match=r"the result must be a tensor.*float"):
        al.capture(lambda x: x.item(), x)
    with pytest.raises(RuntimeError, match="No such file"):
        al.Program.load("absent")


@pytest.mark.skipif("ALEATOR_DOT" not in os.environ, reason="needs ALEATOR_EXTRAS=1")
def test_the_file_is_safetensors():
    import safetensors

    with safetensors.safe_open(SAMPLE, "pt") as file:
        assert file.get_tensor("0").view(torch.float64).tolist() == [1, 2, 3, 4, 5, 6]
        assert json.loads(file.metadata()["document"])["calls"][0]["op"] == "aten::linear"
