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
    """A function's recorded calls, which can be run on new inputs, simplified and saved.

    Make one with `capture` or `Program.load`, and call it as you would the function. It is for
    debugging and exchange, and is no faster than the function; for speed, use `compile`.

    Args:
        code: The calls, which only `capture` and `Program.load` can make.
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
        """Reads a program from a file, and runs nothing.

        Running a program is not a sandbox, so run only those from people whose code you would run.

        Args:
            path: A file that `save` wrote.
            max_bytes: The limit on the file, and on each tensor that it declares; by default 4 GiB.
            allow: The operators of other libraries that it may call, such as `"mine::op"`.

        Raises:
            RuntimeError: If the file is missing, corrupt, too large or of a newer format, or calls
                an operator that is unknown, is not allowed, or touches files.
        """
        return Program(_C.Code.load(path, max_bytes, [allow] if isinstance(allow, str) else allow))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the program to a safetensors file.

        Args:
            path: The file, which is replaced whole or not at all.

        Raises:
            RuntimeError: If the file cannot be written.
        """
        self._code.save(path)

    def __call__(self, *inputs: torch.Tensor) -> Any:
        """Replays the calls, with their views and their writes to the inputs.

        Random calls draw anew, and constants start afresh in each run.

        Args:
            *inputs: Tensors of the captured shapes and dtypes. They may be tracked, and may require
                grad.

        Returns:
            A tensor if there is one output, and otherwise a tuple.

        Raises:
            RuntimeError: Where the function might have taken another path, as when an input or a
                result has another shape or dtype, or a value that the function read differs now.
                Also if an input's strides or shared memory would change a write, a draw or a view;
                or if an input requires grad, and the function was captured with gradients off, or
                used a hook or a custom autograd Function.
            TypeError: If an input is not a tensor.
        """
        return as_result(self._code(as_list(inputs, "Program", "each input")))

    def without_dead_code(self) -> "Program":
        """Returns the program without the calls and constants that nothing needs.

        Writes, random calls, checks of values and other libraries' operators are kept.
        """
        return Program(self._code.without_dead_code())

    def without_duplicates(self) -> "Program":
        """Returns the program with equal constants merged, and equal pure calls too.

        Constants are equal only if their dtype, shape, strides, device and bytes are. Outputs,
        random calls, other libraries' operators and tensors that are written to are never merged.
        """
        return Program(self._code.without_duplicates())

    def simplified(self) -> "Program":
        """Returns the program after `without_duplicates` and `without_dead_code`.

        Results, writes to the inputs and the random stream stay the same, bit for bit.
        """
        return self.without_duplicates().without_dead_code()

    def operators(self) -> list[str]:
        """Returns the operator of each call in order, without its overload."""
        return self._code.operators()

    def constants(self) -> list[torch.Tensor]:
        """Returns copies of the program's constant tensors."""
        return self._code.constants()

    def listing(self) -> str:
        """Returns a line of text for each input, constant, call and output."""
        return self._code.listing()

    def __str__(self) -> str:
        return self.listing()


class Backend(abc.ABC):
    """The base of the back ends, which compute a function's calls under `with_backend`.

    Subclass it and define `run`.
    """

    @abc.abstractmethod
    def run(self, call: _C.Call) -> Any:
        """Computes one call.

        Args:
            call: The operator and its arguments.

        Returns:
            The call's result, with the views and writes that the operator has in torch.
        """


class LibtorchBackend(Backend):
    """The default back end, which passes each call on to torch."""

    def run(self, call: _C.Call) -> Any:
        """Returns the result of `call.run()`.

        Args:
            call: The operator and its arguments.
        """
        return call.run()


class Float64Backend(Backend):
    """A back end that shares no kernel with libtorch, for a second opinion in `verify`.

    It computes each call in plain loops over doubles, and rounds the result to torch's dtype. It
    takes real tensors on the CPU, has no gradients, and knows these operators:

    - Elementwise, in place too: `add`, `sub`, `rsub`, `mul`, `div`, `pow`, `maximum`, `minimum`,
      `neg`, `abs`, `square`, `sqrt`, `reciprocal`, `floor`, `exp`, `expm1`, `log`, `log1p`, `sin`,
      `cos`, `tanh`, `sigmoid`, `relu`.
    - Comparisons: `eq`, `ne`, `lt`, `le`, `gt`, `ge`, `logical_not`, `logical_and`, `logical_or`,
      `logical_xor`, `where`.
    - Products and sums: `matmul`, `mm`, `bmm`, `mv`, `dot`, `linear`, `sum`, `mean`.
    - Views: `t`, `transpose`, `permute`, `expand`, `broadcast_to`, `unsqueeze`, `select`, `slice`,
      `view`, `reshape`, `detach`.
    - Others: `clone`, `contiguous`, `to`, `copy_`, `fill_`, `zero_`, `item`.
    """

    def run(self, call: _C.Call) -> Any:
        """Computes one call in doubles.

        Args:
            call: The operator and its arguments.

        Raises:
            RuntimeError: If the operator is unknown to this back end, or a tensor is not plain,
                real and on the CPU, or needs a gradient.
        """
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
    """Returns a function that runs `function` with each of its calls sent to a back end.

    Args:
        backend: What computes the calls.
        function: A `Program`, or any function from tensors to a tensor or a tuple or list of them.

    Raises:
        TypeError: If `backend` is not a `Backend`.
    """
    if not isinstance(backend, Backend):
        raise TypeError(
            "with_backend: backend must be an aleator.Backend, such as Float64Backend()"
        )
    return _OnBackend(backend, function)


def capture(function: Function, inputs: Tensors) -> Program:
    """Runs a function once, for real, and returns its calls as a `Program`.

    Any tensor that the function uses, other than the inputs, becomes a constant: frozen at its
    value then, and without a gradient. So to train a parameter, make it an input. Only operators on
    this thread are seen. Autocast is not recorded, so switch it on around the program. To check a
    program, `verify` it against its function on other inputs.

    Args:
        function: Called as `function(*inputs)`. It returns a tensor, or a tuple or list of them.
        inputs: A tensor, or a tuple or list of them.

    Raises:
        TypeError: If an input or a result is not a tensor.
        RuntimeError: If the function does what a program cannot repeat: it draws from a graph,
            wraps or unwraps, calls a foreign module or a backward pass, catches an operator's
            error, seeds a generator or uses its own, or reaches an input through `.data` or its
            closure; or it uses a sparse, nested, quantized or subclass tensor, a tracked or packed
            constant, or derivatives from `torch.func`.

    Example:
        >>> program = al.capture(lambda x: (x + 1).sum(), torch.zeros(3))
        >>> program.operators()
        ['aten::add', 'aten::sum']
        >>> program(torch.ones(3))
        tensor(6.)
    """
    tensors = as_list(inputs, "capture", "inputs")
    return Program(_C.Code.capture(_native(function, "capture"), tensors))


def verify(
    a: Function, b: Function, inputs: Tensors, *, rtol: float = 1e-5, atol: float = 1e-8
) -> _C.Verdict:
    """Runs two functions on the same inputs, and reports where they first differ.

    Each gets its own copy of the inputs and the same state of the default CPU generator, and runs
    with gradients off. The outputs must agree, with their plates and tags, and so must the inputs
    afterwards. If either function comes from `with_backend`, so must every call, for as long as the
    two make the same calls.

    Floats agree if `abs(a - b) <= atol + rtol * abs(b)`. NaN agrees with NaN alone, and an infinity
    with itself. Integers, booleans, shapes and dtypes must be equal.

    Args:
        a: A function or a `Program`.
        b: Another. If one of the two is a `ForeignModule`, the other may be its `original`, which
            is then run on copies, one sample at a time.
        inputs: A tensor, or a tuple or list of them.
        rtol: The relative tolerance.
        atol: The absolute tolerance.

    Raises:
        TypeError: If `a` or `b` is not callable, or an input or a result is not a tensor.
        RuntimeError: If a tolerance is negative or NaN.
    """
    a, b = as_torch_function(a, beside=b), as_torch_function(b, beside=a)
    tensors = as_list(inputs, "verify", "inputs")
    return _C.verify(_native(a, "verify"), _native(b, "verify"), tensors, rtol, atol)
