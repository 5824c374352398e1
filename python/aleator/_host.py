"""What the C++ library asks of Python."""

import functools
import sys
import warnings
import weakref
from types import FrameType
from typing import Any

import torch

from aleator import _C


class GradientWarning(UserWarning):
    """Warns that a gradient may be biased or lost, or may not be the one that was meant.

    By default a graph raises a `RuntimeError` instead, unless the gradient is right for the program
    as written. With `Graph(strict=False)` it warns wherever it can go on, once for each draw and
    cause. The message names the draw and the fix.
    """

    __module__ = "aleator"


class InvalidArgument(RuntimeError, ValueError):
    """From a distribution's checks: a ValueError as torch's are, and a RuntimeError as ours are."""


def _is_a_librarys(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("aleator", "torch")


def warn(message: str, category: type[Warning] = GradientWarning) -> None:
    """Warns at the innermost line that is neither Aleator's nor torch's."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and _is_a_librarys(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def author_of(frame: FrameType) -> int:
    """0 for the user's code, 1 for Aleator's or torch's, 2 for a distribution or a transform."""
    code = frame.f_code
    first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    if code.co_name == "mode":
        # Unlike a density's branches, a mode's do not meet.
        return int(_is_a_librarys(frame))
    trusted = (torch.distributions.Distribution, torch.distributions.Transform)
    owner = code.co_qualname.rpartition(".")[0]
    if frame.f_globals.get("__name__", "").startswith("torch.distributions.") or any(
        kind.__qualname__ == owner and issubclass(kind, trusted) for kind in type(first).__mro__
    ):
        return 2
    return int(_is_a_librarys(frame))


@functools.cache
def watch_modules() -> None:
    """Has scopes told of each new parameter and buffer, whose random first values are no noise."""

    def mark(module: torch.nn.Module, name: str, tensor: torch.Tensor | None) -> None:
        if tensor is not None and not torch.nn.parameter.is_lazy(tensor):
            _C.mark_as_state(tensor)

    torch.nn.modules.module.register_module_parameter_registration_hook(mark)
    torch.nn.modules.module.register_module_buffer_registration_hook(mark)


class Box:
    """Not every object can be referred to weakly."""

    def __init__(self, value: Any) -> None:
        self.value = value


def keep(owner: object, value: object) -> "weakref.ref[Box]":
    """See Note [Callbacks]."""
    box = Box(value)
    vars(owner).setdefault("_kept", []).append(box)
    return weakref.ref(box)


def call_in_own_dtype(network: Any, input: torch.Tensor) -> Any:
    """A distribution keeps its parameters in at least float32, whatever a module's are."""
    if isinstance(network, torch.nn.Module) and input.is_floating_point():
        own = next((p.dtype for p in network.parameters() if p.is_floating_point()), input.dtype)
        input = input.to(own)
    return network(input)


def show_progress(line: str) -> None:
    print(f"\r{line:<79}", end="" if line else "\r", file=sys.stderr, flush=True)


def wants_progress() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
