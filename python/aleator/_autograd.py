"""What `torch.autograd.grad` and `torch.autograd.backward` do with tracked tensors.

The engine is not reached through the dispatcher, so these two calls are taken over in Python.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from aleator import _C, _torch_internals


def _as_tuple(values: Any, length: int = 0) -> tuple[Any, ...]:
    if values is None:
        return (None,) * length
    return tuple(values) if isinstance(values, Sequence) else (values,)


def _unwrapped(value: Any) -> Any:
    return _C.peek(value) if isinstance(value, torch.Tensor) else value


def _plates(value: Any) -> list[_C.Plate]:
    return _C.plates(value) if isinstance(value, torch.Tensor) else []


def _seeds(outputs: Sequence[Any], given: Any) -> list[torch.Tensor | None]:
    """The gradient to start each output from, for all its samples."""
    seeds = []
    for output, seed in zip(outputs, _as_tuple(given, len(outputs)), strict=True):
        if seed is None and _plates(output):
            if output.numel() != 1:
                raise RuntimeError("grad can be implicitly created only for scalar outputs")
            seed = torch.ones_like(output)
        seeds.append(None if seed is None else _C.peek(seed, _plates(output)))
    return seeds


def _grad(outputs: Any, inputs: Any, grad_outputs: Any = None, **options: Any) -> Any:
    outputs, inputs = _as_tuple(outputs), _as_tuple(inputs)
    needed = {plate for output in outputs for plate in _plates(output)}
    for value in inputs:
        if missing := needed - set(_plates(value)):
            raise RuntimeError(
                f"grad: an input lacks the output's plates {missing}, so its gradient would differ "
                "between samples; give it them with aleator.expand before using it, or "
                "differentiate graph.surrogate() for the gradient of the expected cost"
            )
    if options.get("is_grads_batched"):
        raise RuntimeError(
            "grad: is_grads_batched does not take tracked tensors; loop over the batch"
        )
    gradients = torch.autograd.grad(
        [_unwrapped(output) for output in outputs],
        [_unwrapped(value) for value in inputs],
        _seeds(outputs, grad_outputs),
        **options,
    )
    sources = [t for t in (*outputs, *inputs, *_as_tuple(grad_outputs)) if torch.is_tensor(t)]
    # Going backwards through a plate reduction mixes samples that the forward pass did not.
    return tuple(
        None
        if gradient is None
        else _C.wrap_depending(gradient, _plates(value), sources, mixed=True)
        for gradient, value in zip(gradients, inputs, strict=True)
    )


def _backward(tensors: Any, grad_tensors: Any = None, inputs: Any = None, **options: Any) -> None:
    tensors = _as_tuple(tensors)
    # A reentrant checkpoint continues a backward pass that was started properly.
    resumed = _torch_internals.in_reentrant_checkpoint()
    if not resumed and any(
        torch.is_tensor(t) and (_C.plates(t) or _C.is_random(t)) for t in tensors
    ):
        raise RuntimeError(
            "backward: this value has plates or depends on a draw, so its own gradient is not that "
            "of the expected cost; give a cost to graph.add_cost, or a hand-written loss, such as "
            "-reward * log_prob, to graph.add_loss, and call graph.backward"
        )
    torch.autograd.backward(
        [_unwrapped(t) for t in tensors],
        _seeds(tensors, grad_tensors),
        inputs=None if inputs is None else [_unwrapped(value) for value in inputs],
        **options,
    )


def _torch_function(
    func: Callable[..., Any],
    types: Sequence[type],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    own: dict[Any, Callable[..., Any]] = {
        torch.autograd.grad: _grad,
        torch.autograd.backward: _backward,
    }
    if func in own:
        return own[func](*args, **(kwargs or {}))
    # Some other class brought the call here, and it is that class's to handle.
    if len(types) > 1:
        return NotImplemented
    # With no types, the base class runs the function as it would for plain tensors.
    return torch.Tensor.__torch_function__(func, (), args, kwargs)  # type: ignore[no-untyped-call]


# A `__torch_function__` that only these callers see. To all others it is torch's marker for "none",
# so operators go straight to the dispatcher without a detour through Python.
TORCH_FUNCTION = _C.by_caller(
    _torch_internals.AUTOGRAD_OVERRIDE_READERS, _torch_function, _torch_internals.NO_TORCH_FUNCTION
)
