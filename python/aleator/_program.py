"""Captured programs, their back ends, and `verify`."""

import abc
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

from aleator import _C
from aleator._arguments import Tensors, as_list, as_result
from aleator.foreign import as_torch_function

Function = Callable[..., Any]


class Program:
    """A function's calls, from `capture` or `Program.load`. Call it as the function.

    It returns a tensor if there is one output, and otherwise a tuple. It raises where the function
    would have taken another path.
    """

    def __init__(self, code: _C.Code, /) -> None:
        if not isinstance(code, _C.Code):
            raise TypeError("Program: make one with aleator.capture or Program.load")
        self._code = code

    @staticmethod
    def load(
        path: str | os.PathLike[str],
        *,
        max_bytes: int = _C.MAX_BYTES,
        allow: str | Sequence[str] = (),
    ) -> "Program":
        """Reads a file, and runs nothing.

        `max_bytes` limits the file, and each tensor that it declares. `allow` names the operators
        outside `aten::` that it may call.
        """
        return Program(_C.Code.load(path, max_bytes, [allow] if isinstance(allow, str) else allow))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors file, atomically."""
        self._code.save(path)

    def __call__(self, *inputs: torch.Tensor) -> Any:
        return as_result(self._code(as_list(inputs, "Program", "each input")))

    def without_dead_code(self) -> "Program":
        """Without the calls and constants that no output, write or guard needs."""
        return Program(self._code.without_dead_code())

    def without_duplicates(self) -> "Program":
        """With equal constants, and equal pure calls, merged."""
        return Program(self._code.without_duplicates())

    def simplified(self) -> "Program":
        """Both of the above. The results are the same, bit for bit."""
        return self.without_duplicates().without_dead_code()

    def operators(self) -> list[str]:
        """The operator of each call, without its overload."""
        return self._code.operators()

    def constants(self) -> list[torch.Tensor]:
        """Copies."""
        return self._code.constants()

    def listing(self) -> str:
        """A line for each input, constant, call and output."""
        return self._code.listing()

    def __str__(self) -> str:
        return self.listing()


class Backend(abc.ABC):
    """What computes a function's calls, under `with_backend`."""

    @abc.abstractmethod
    def run(self, call: _C.Call) -> Any:
        """Returns the call's result, with views and writes as the operator has them."""


class LibtorchBackend(Backend):
    """The default."""

    def run(self, call: _C.Call) -> Any:
        return call.run()


class Float64Backend(Backend):
    """The core operators as plain loops over doubles: a second opinion on libtorch."""

    def run(self, call: _C.Call) -> Any:
        return _C.float64_backend().run(call)


class _OnBackend:
    def __init__(self, backend: Backend, function: Function) -> None:
        self.backend, self.function = backend, function

    def __call__(self, *inputs: torch.Tensor) -> Any:
        return as_result(
            _native(self, "with_backend")(as_list(inputs, "with_backend", "each input"))
        )


def _native(function: Function, operation: str) -> _C.Function:
    backend = None
    if isinstance(function, _OnBackend):
        backend, function = _C.Backend(function.backend.run), function.function
    if not callable(function):
        way_out = (
            "with_backend(backend, program)" if isinstance(function, Backend) else "a function"
        )
        raise TypeError(f"{operation}: a {type(function).__name__} is not callable; give {way_out}")
    return _C.Function(lambda inputs: as_list(function(*inputs), operation, "the result"), backend)


def with_backend(backend: Backend, function: Function) -> Function:
    """`function`, which may be a Program, with each of its calls sent to `backend`."""
    if not isinstance(backend, Backend):
        raise TypeError(
            "with_backend: backend must be an aleator.Backend, such as Float64Backend()"
        )
    return _OnBackend(backend, function)


def capture(function: Function, inputs: Tensors) -> Program:
    """Runs `function(*inputs)` once, for real, and returns its calls.

    Any other tensor that it uses becomes a constant, frozen at its value then.
    """
    tensors = as_list(inputs, "capture", "inputs")
    return Program(_C.Code.capture(_native(function, "capture"), tensors))


def verify(
    a: Function, b: Function, inputs: Tensors, *, rtol: float = 1e-5, atol: float = 1e-8
) -> _C.Verdict:
    """Runs `a(*inputs)` and `b(*inputs)`, and reports the first call that differs.

    Floats agree if |a - b| <= atol + rtol * |b|. NaN agrees with NaN alone; integers, bools, shapes
    and dtypes must be equal. Each runs on its own copy of the inputs, from the same random state,
    with gradients off. Beside a ForeignModule, the other may be its `original`.
    """
    a, b = as_torch_function(a, beside=b), as_torch_function(b, beside=a)
    tensors = as_list(inputs, "verify", "inputs")
    return _C.verify(_native(a, "verify"), _native(b, "verify"), tensors, rtol, atol)
