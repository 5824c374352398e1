"""Compiled steps."""

import importlib
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch

from aleator import _C
from aleator._program import Program
from aleator._step_call import Call, input_names, put_together, reported, result_names, taken_apart
from aleator._watch import Watch


class CompiledStep:
    """A step that is recorded once and then replayed. Make one with `compile`.

    Call it with the model's inputs. A replay releases Python's lock, and threads may run one step
    or several at once. Give each step its own `generator`, or they wait for each other's random
    numbers. A step cannot be copied or pickled.

    Args:
        model: The model that was given to `compile`.
        cache: Its recordings, which only `compile` can make.
        backend: What runs them, which `compile` chooses.
        scaler: The scaler that was given to `compile`.
    """

    __module__ = "aleator"

    def __init__(
        self,
        model: Callable[..., object],
        cache: _C.StepCache,
        backend: Any,
        scaler: torch.amp.GradScaler | None = None,
    ) -> None:
        self._model, self._cache, self._backend = model, cache, backend
        self._scale = None if scaler is None else scaler.scale
        self._watches: dict[int, Watch] = {}
        # By thread: the number of its last watch, which may have yet to reach the cache.
        self._newest: dict[int, int] = {}

    def __call__(self, *inputs: Any, **keywords: Any) -> torch.Tensor:
        """Does what a new `Graph`, the model and `Graph.backward` would, adding to each `.grad`.

        It takes the same random numbers too, so a seed gives the uncompiled run, up to rounding.
        With gradients off it takes none, and a model that adds no cost gives 0.

        Args:
            *inputs: The model's arguments after the graph: tensors, numbers, or tuples, lists and
                dicts of them. Any other object must be the same one in each call.
            **keywords: The model's keyword arguments, of the same kinds.

        Returns:
            The estimate of the expected cost.

        Raises:
            RuntimeError: If a cost depends on a sampler of torch's, outside a scope, whose
                parameters need a gradient; or if recording again shows that earlier calls may have
                been stale.

        Warns:
            UserWarning: Once, if the model cannot be replayed and so runs uncompiled.
        """
        return self._cache.run(self, *taken_apart(inputs, keywords))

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
        call, tensors = taken_apart(inputs, keywords)
        return self._cache.verify(self, call, tensors, tolerance)

    def save(
        self,
        path: str | os.PathLike[str],
        parameters: torch.nn.Module | Mapping[str, torch.Tensor] | None = None,
    ) -> None:
        """Writes the recording of the last call, atomically, for `LoadedStep` in either language.

        The file has the present values of all the tensors that the step uses, but for its inputs.
        Those are named after the model's arguments, and results after their keys or places, as in
        `"batch.images"`; a lone result is `"result"`. Inputs that are no tensors stay as they were.
        If the last call was under `no_grad`, the saved step takes no gradient.

        Args:
            path: The file.
            parameters: A name for each tensor that gets a gradient, and for any other that is to be
                found by name. A module stands for its parameters and buffers.

        Raises:
            TypeError: If `parameters` is neither a module nor a dict of tensors.
            RuntimeError: If the step runs uncompiled, has not been called twice, has a scaler, or
                has a loop that `any_sample` ends; if a tensor that gets a gradient has no name; or
                if the file cannot be written.
        """
        if self._scale is not None:
            raise RuntimeError("save: the step's gradients are scaled; compile it without a scaler")
        if isinstance(parameters, torch.nn.Module):
            parameters = {**dict(parameters.named_parameters()), **dict(parameters.named_buffers())}
        named = parameters if parameters is not None else {}
        if not isinstance(named, Mapping) or not all(
            isinstance(name, str) and isinstance(t, torch.Tensor) for name, t in named.items()
        ):
            raise TypeError("save: parameters must be a module, or a dict from names to tensors")
        watch, count, result = self._cache.last_call(self)
        inputs = input_names(self._model, watch.form, count) if watch else []
        results = result_names(result) if result else []
        self._cache.save(
            self, watch if watch and watch.form else None, path, inputs, dict(named), results
        )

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
        return None if form is None else put_together(form, tensors)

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
    def backend(self) -> str:
        """What replays the recording of the last call.

        That is `"fused"`, `"loops"`, `"device graph"` or `"inductor"`. It is empty if there is no
        recording, or that has not been replayed yet.
        """
        return self._cache.backend()[0]

    @property
    def why_unfused(self) -> str:
        """Why `backend` is `"loops"`; otherwise empty."""
        return self._cache.backend()[1]

    @property
    def recordings(self) -> int:
        """How many times the step has needed a new recording. Checks of one do not count."""
        return self._cache.recordings()

    def __reduce__(self) -> Any:
        raise TypeError(
            "CompiledStep: it refers to the model's own tensors, so it cannot be copied or "
            "pickled; compile the copied model"
        )

    # The library calls the rest.

    def _run_model(
        self, graph: _C.Graph, tensors: list[torch.Tensor], call: Call | None
    ) -> tuple[Any, list[torch.Tensor]]:
        if call is None:
            return reported(self._model(graph, *tensors))
        arguments, keywords = call.shown(tensors)
        try:
            return reported(self._model(graph, *arguments, **keywords))
        finally:
            call.pass_changes_on()

    def _watch(self, step: Callable[[], None], call: Call | None, earlier: Watch | None) -> Watch:
        watch = Watch(step, self._model, call, earlier)
        self._newest[threading.get_ident()] = watch.number
        self._watches[watch.number] = watch
        # In this order, so that a watch which another thread adds meanwhile is never dropped.
        for number in {*self._watches} - {*self._newest.values()} - {*self._cache.watches()}:
            self._watches.pop(number, None)
        return watch

    def _holds(self, number: int, call: Call | Watch | None) -> bool:
        watch = self._watches.get(number)
        return watch is not None and watch.holds(call and call.form)


def compile(
    model: Callable[..., object],
    particles: int = 1,
    backend: Literal["native", "inductor"] = "native",
    *,
    max_elements: int = 2**26,
    generator: torch.Generator | None = None,
    strict: bool | None = None,
    max_recordings: int = 8,
    fuse: bool | None = None,
    scaler: torch.amp.GradScaler | None = None,
) -> CompiledStep:
    """Records a model's step with its backward pass, and replays it on later calls.

    A replay has almost none of the overhead of dispatch and autograd, which dominates long models
    of small tensors. It draws anew, and reads and writes every tensor as it is then: parameters,
    buffers and an estimator's state. The first two calls record, and must agree.

    The step is recorded again when an input changes its shape, dtype, device or `requires_grad`,
    and when anything else changes that the model's code could read. So pass a number that changes
    often as a tensor. No guard sees the clock or a file; for those, a call records again now and
    then, and raises an error if the step has changed.

    A model that cannot be replayed, such as one that reads a value with `item()` or appends to a
    list, runs uncompiled. It still gives the right answer, and one `UserWarning` says why.

    Args:
        model: Called as `model(graph, *inputs)`. It adds its draws and costs to the graph, and must
            not call `backward` or `zero_grad`. What it returns becomes `CompiledStep.result`.
        particles: As for `Graph`.
        backend: `"native"` runs work on the CPU as fused kernels or as loops, and calls libtorch
            for the rest. `"inductor"` hands the program to torch's compiler, which suits wide
            steps, and takes minutes on long ones.
        max_elements: As for `Graph`.
        generator: As for `Graph`.
        strict: As for `Graph`.
        max_recordings: How many recordings to keep, for inputs of other shapes and the like.
        fuse: Whether the native back end has the system's C++ compiler make fused kernels, if
            there is such a compiler. By default it does for the parts that repeat or are large.
            On a device, `False` also does without a graph of its kernels.
        scaler: As for `Graph.backward`. Each replay takes its scale as it is then.

    Raises:
        TypeError: If `model` is not callable, or `scaler` is no scaler.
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
    if scaler is not None and not hasattr(scaler, "scale"):
        kind = type(scaler).__name__
        raise TypeError(f"compile: scaler must be a torch.amp.GradScaler, but is a {kind}")
    if backend not in ("native", "inductor"):
        raise ValueError(f"compile: backend must be 'native' or 'inductor', but is {backend!r}")
    cache = _C.StepCache(particles, max_elements, generator, strict, max_recordings, fuse)
    if backend == "native":
        return CompiledStep(model, cache, None, scaler)
    inductor = importlib.import_module("aleator._inductor")
    return CompiledStep(model, cache, inductor.executable, scaler)
