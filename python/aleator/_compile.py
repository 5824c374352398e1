"""Compiled steps."""

import importlib
from collections.abc import Callable
from typing import Any, Literal

import torch

from aleator import _C, _torch_internals
from aleator._program import Program
from aleator._watch import Watch

# What stands for each tensor in the form of a call.
_TENSOR = object()


def _taken_apart(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The form of the arguments, which is None if they are all tensors; and their tensors."""
    if not keywords and all(isinstance(argument, torch.Tensor) for argument in arguments):
        return None, list(arguments)
    leaves, tree = _torch_internals.tree_flatten((arguments, keywords))
    others = [_TENSOR if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
    return (tree, others), [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


class CompiledStep:
    """What `compile` returns. Call it with the model's inputs."""

    __module__ = "aleator"

    def __init__(self, model: Callable[..., object], cache: _C.StepCache, backend: Any) -> None:
        self._model, self._cache, self._backend = model, cache, backend
        self._watches: dict[int, Watch] = {}

    def __call__(self, *inputs: Any, **keywords: Any) -> torch.Tensor:
        """As a new Graph, the model and `backward()`: adds to `.grad`, and returns the cost."""
        return self._cache.run(self, *_taken_apart(inputs, keywords))

    def verify(self, *inputs: Any, tolerance: float = 1e-3, **keywords: Any) -> _C.Verdict:
        """Runs a step compiled and uncompiled from the same random numbers, and compares them.

        The cost, each gradient and each buffer agree if the norm of their difference is at most
        `tolerance` of their own. It leaves `.grad` alone. It is false for a step that is not
        compiled.
        """
        form, tensors = _taken_apart(inputs, keywords)
        return self._cache.verify(self, form, tensors, tolerance)

    @property
    def program(self) -> Program | None:
        """The last call's operators, if it was recorded or replayed."""
        code = self._cache.program()
        return None if code is None else Program(code)

    @property
    def why_uncompiled(self) -> str:
        """Why the last call could not be compiled; empty if it could."""
        return self._cache.why_uncompiled()

    @property
    def recordings(self) -> int:
        """How many times it has recorded."""
        return self._cache.recordings()

    def __reduce__(self) -> Any:
        raise TypeError(
            "CompiledStep: it refers to the model's own tensors, so it cannot be copied or "
            "pickled; compile the copied model"
        )

    # The library calls the rest.

    def _run_model(self, graph: _C.Graph, tensors: list[torch.Tensor], form: Any) -> None:
        arguments, keywords = tensors, {}
        if form is not None:
            rest = iter(tensors)
            leaves = [next(rest) if leaf is _TENSOR else leaf for leaf in form[1]]
            arguments, keywords = _torch_internals.tree_unflatten(leaves, form[0])
        self._model(graph, *arguments, **keywords)

    def _watch(self, step: Callable[[], None], form: Any) -> Watch:
        watch = Watch(self._model, form)
        watch.observe(step)
        kept = self._cache.watches()
        self._watches = {n: one for n, one in list(self._watches.items()) if n in kept} | {
            watch.number: watch
        }
        return watch

    def _holds(self, number: int, form: Any) -> bool:
        watch = self._watches.get(number)
        return watch is not None and watch.holds(form)


def compile(
    model: Callable[..., object],
    particles: int = 1,
    backend: Literal["native", "inductor"] = "native",
    *,
    max_elements: int = 2**26,
    generator: torch.Generator | None = None,
    strict: bool = False,
    max_recordings: int = 8,
) -> CompiledStep:
    """Records `model(graph, *inputs)` with its backward pass, and replays it on later calls.

    A replay reads the parameters and buffers as they are then, and draws anew. Inputs of another
    shape and the like record again, and `max_recordings` are kept. A model that cannot be replayed
    runs uncompiled, and one warning says why. The back end "inductor" is torch's own compiler, for
    wide steps and GPUs. The other options are those of each Graph.
    """
    if not callable(model):
        raise TypeError(f"compile: model must be callable, but is a {type(model).__name__}")
    if backend not in ("native", "inductor"):
        raise ValueError(f"compile: backend must be 'native' or 'inductor', but is {backend!r}")
    cache = _C.StepCache(particles, max_elements, generator, strict, max_recordings)
    if backend == "native":
        return CompiledStep(model, cache, None)
    return CompiledStep(model, cache, importlib.import_module("aleator._inductor").executable)
