"""Compiled steps."""

import importlib
import numbers
from collections.abc import Callable
from typing import Any, Literal

import torch

from aleator import _C, _torch_internals
from aleator._packed import PackedTensor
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


def _put_together(form: Any, tensors: list[torch.Tensor]) -> Any:
    rest = iter(tensors)
    leaves = [next(rest) if leaf is _TENSOR else leaf for leaf in form[1]]
    return _torch_internals.tree_unflatten(leaves, form[0])


def _kept_of(result: object) -> object:
    """Any other object could hold tensors, which a replay would leave stale."""
    if isinstance(result, torch.Tensor):
        return (
            _TENSOR
            if result.layout == torch.strided and not isinstance(result, PackedTensor)
            else None
        )
    return result if isinstance(result, numbers.Number | str) else None


class CompiledStep:
    """A step that is recorded once and then replayed. Make one with `compile`.

    Call it with the model's inputs. A replay releases Python's lock, and threads may run one step
    or several at once. Give each step its own `generator`, or they wait for each other's random
    numbers. A step cannot be copied or pickled.

    Args:
        model: The model that was given to `compile`.
        cache: Its recordings, which only `compile` can make.
        backend: What runs them, which `compile` chooses.
    """

    __module__ = "aleator"

    def __init__(self, model: Callable[..., object], cache: _C.StepCache, backend: Any) -> None:
        self._model, self._cache, self._backend = model, cache, backend
        self._watches: dict[int, Watch] = {}

    def __call__(self, *inputs: Any, **keywords: Any) -> torch.Tensor:
        """Does what a new `Graph`, the model and `Graph.backward` would, adding to each `.grad`.

        It takes the same random numbers too, so a seed gives the uncompiled run, up to rounding.

        Args:
            *inputs: The model's arguments after the graph: tensors, numbers, or containers of them.
            **keywords: The model's keyword arguments, of the same kinds.

        Returns:
            The estimate of the expected cost.

        Warns:
            UserWarning: Once, if the model cannot be replayed and so runs uncompiled.
        """
        return self._cache.run(self, *_taken_apart(inputs, keywords))

    def verify(self, *inputs: Any, tolerance: float = 1e-3, **keywords: Any) -> _C.Verdict:
        """Runs a step compiled and uncompiled from the same random numbers, and compares them.

        It leaves `.grad` alone, but buffers and estimators move on as in a step. Rounding can flip
        a draw, so a failure that does not repeat means little.

        Args:
            *inputs: The model's arguments after the graph.
            tolerance: The cost, each gradient and each buffer agree if the norm of their difference
                is at most this share of their own norm.
            **keywords: The model's keyword arguments.

        Returns:
            The verdict, which is also false for a step that is not compiled.

        Raises:
            RuntimeError: If `tolerance` is negative.
        """
        form, tensors = _taken_apart(inputs, keywords)
        return self._cache.verify(self, form, tensors, tolerance)

    def costs(self) -> dict[str, torch.Tensor]:
        """Returns the last call's costs and losses by name, as `Graph.costs` would.

        Before the first call there are none.
        """
        return self._cache.costs()

    @property
    def result(self) -> Any:
        """What the model returned in the last call, or None before the first.

        Its tensors are plain copies with no gradient, with any plates as their leading dimensions.
        They may stand in tuples, lists and dicts, beside numbers and strings. Anything else becomes
        None.
        """
        form, tensors = self._cache.result()
        return None if form is None else _put_together(form, tensors)

    @property
    def program(self) -> Program | None:
        """The recording of the last call, or None if that call ran uncompiled.

        The program's inputs are the storages of the tensors from outside the step.
        """
        code = self._cache.program()
        return None if code is None else Program(code)

    @property
    def why_uncompiled(self) -> str:
        """Why the last call could not be compiled; empty if it could."""
        return self._cache.why_uncompiled()

    @property
    def recordings(self) -> int:
        """How many times the step has been recorded."""
        return self._cache.recordings()

    def __reduce__(self) -> Any:
        raise TypeError(
            "CompiledStep: it refers to the model's own tensors, so it cannot be copied or "
            "pickled; compile the copied model"
        )

    # The library calls the rest.

    def _run_model(
        self, graph: _C.Graph, tensors: list[torch.Tensor], form: Any
    ) -> tuple[Any, list[torch.Tensor]]:
        arguments, keywords = (tensors, {}) if form is None else _put_together(form, tensors)
        leaves, tree = _torch_internals.tree_flatten(self._model(graph, *arguments, **keywords))
        kept = [_kept_of(leaf) for leaf in leaves]
        return (tree, kept), [
            leaf for leaf, one in zip(leaves, kept, strict=True) if one is _TENSOR
        ]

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
    strict: bool | None = None,
    max_recordings: int = 8,
) -> CompiledStep:
    """Records a model's step with its backward pass, and replays it on later calls.

    A replay has almost none of the overhead of dispatch and autograd, which dominates long models
    of small tensors. It does not run the model's code, so it repeats no side effect such as
    logging. It draws anew, and reads and writes every tensor as it is then: parameters, buffers and
    an estimator's state.

    The step is recorded again when an input changes its shape, dtype, device or `requires_grad`,
    when an input that is no tensor changes, when a module switches between training and evaluation,
    or when a variable that the model's code names changes. So pass a number that changes often as a
    tensor. Some changes cannot be seen, such as a replaced item of a list; `CompiledStep.verify`
    checks a step for them.

    A model that cannot be replayed, such as one that reads a value with `item()`, runs uncompiled.
    It still gives the right answer, and one `UserWarning` says why.

    Args:
        model: Called as `model(graph, *inputs)`. It adds its draws and costs to the graph, and must
            not call `backward` or `zero_grad`. What it returns becomes `CompiledStep.result`.
        particles: As for `Graph`.
        backend: `"native"` runs small operators on the CPU as tight loops, and calls libtorch for
            the rest. `"inductor"` hands the program to torch's compiler, which suits wide steps,
            and takes minutes on long ones.
        max_elements: As for `Graph`.
        generator: As for `Graph`.
        strict: As for `Graph`.
        max_recordings: How many recordings to keep, for inputs of other shapes and the like.

    Raises:
        TypeError: If `model` is not callable.
        ValueError: If `backend` is neither of the two.
        RuntimeError: If `particles`, `max_elements` or `max_recordings` is less than 1.

    Example:
        >>> p = torch.tensor(0.25, requires_grad=True)
        >>> def model(graph, prize):
        ...     z = graph.sample("z", D.Bernoulli(probs=p), al.Enumerate())
        ...     graph.add_cost("cost", prize * z)
        >>> step = al.compile(model)
        >>> step(torch.tensor(4.0)), step(torch.tensor(8.0))
        (tensor(1.), tensor(2.))
        >>> p.grad, step.recordings
        (tensor(12.), 1)
    """
    if not callable(model):
        raise TypeError(f"compile: model must be callable, but is a {type(model).__name__}")
    if backend not in ("native", "inductor"):
        raise ValueError(f"compile: backend must be 'native' or 'inductor', but is {backend!r}")
    cache = _C.StepCache(particles, max_elements, generator, strict, max_recordings)
    if backend == "native":
        return CompiledStep(model, cache, None)
    return CompiledStep(model, cache, importlib.import_module("aleator._inductor").executable)
