"""Tracked tensors beside torch's other ways of intercepting operators."""

import pytest
import torch
from per_sample import assert_per_sample
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

import aleator as al

pytestmark = pytest.mark.usefixtures("float64")


def model(x):
    return (x.sin() * x.flip(0)).cumsum(0).sum()


def lookup(x):
    return x[x.argmax()] * x.sum()


TRANSFORMS = {
    "grad": torch.func.grad,
    "jacrev": torch.func.jacrev,
    "jacfwd": torch.func.jacfwd,
    "hessian": torch.func.hessian,
    "jvp": lambda f: lambda x: torch.func.jvp(f, (x,), (x * 2,))[1],
    "vmap": lambda f: lambda x: torch.vmap(f)(torch.stack([x, x * 2])),
    "vmap_closure": lambda f: lambda x: torch.vmap(lambda k: f(x * k))(torch.arange(1.0, 3)),
    "functionalize": torch.func.functionalize,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    assert_per_sample(TRANSFORMS[name](model), torch.randn(3))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_tracked_scalar_index_works_under_vmap_alone(name):
    if name.startswith("vmap"):
        assert_per_sample(TRANSFORMS[name](lookup), torch.randn(3))
    else:
        with pytest.raises(RuntimeError):
            assert_per_sample(TRANSFORMS[name](lookup), torch.randn(3))


@pytest.mark.parametrize("plates", [[], [al.Plate("data", 3)]])
def test_compiled_code_runs_uncompiled_and_trace_refuses(plates):
    x = al.wrap(torch.randn(3, 3), plates)
    compiled = torch.compile(model, backend="aot_eager")
    compiled(torch.randn(x.shape))
    torch.testing.assert_close(al.unwrap(compiled(x)), al.unwrap(model(x)))
    assert al.plates(compiled(x)) == plates
    # torch 2.16 has none.
    if hasattr(torch.jit, "trace"):
        with pytest.raises(RuntimeError, match="trace with plain"):
            torch.jit.trace(model, x)
    torch.testing.assert_close(
        al.unwrap(al.deterministic(torch.compile(torch.sin, backend="eager"))(x)),
        al.unwrap(x).sin(),
    )


def test_functional_call_with_plated_parameters():
    layer = torch.nn.Linear(3, 2)
    assert_per_sample(
        lambda weight, x: torch.func.functional_call(layer, {"weight": weight}, (x,)),
        torch.randn(2, 3),
        torch.randn(3),
        plated=[0],
    )


def test_torchs_own_modes():
    class Passing(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    with Passing(), torch.device("cpu"):
        assert_per_sample(lambda x: torch.nn.functional.relu(x), torch.randn(3))
    with FlopCounterMode(display=False) as counter:
        al.independent(torch.randn(5, 3), 0, "data") @ torch.randn(3, 2)
    assert counter.get_total_flops() == 2 * 5 * 3 * 2


def test_a_subclass_that_converts_results_to_itself_is_refused():
    class Sub(torch.Tensor):
        pass

    with pytest.raises(RuntimeError, match="TrackedTensor"):
        al.tag(torch.ones(3), "x") * torch.ones(3).as_subclass(Sub)


def test_a_torch_dispatch_subclass():
    from torch.testing._internal.two_tensor import TwoTensor

    pair = TwoTensor(torch.ones(3), torch.zeros(3))
    x = torch.randn(2, 3)
    result = al.unwrap(al.independent(x, 0, "data") + pair)
    torch.testing.assert_close((result.a, result.b), (x + 1, x))
