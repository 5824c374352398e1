"""The Python state that a recording of a step rests on."""

import itertools
import random
import types
from collections.abc import Callable
from typing import Any

import torch

from aleator import _C, _torch_internals
from aleator._state import State, Unwatchable, is_same
from aleator._step_call import OWN_CODE, Call

_DRAWS = "it draws from Python's or NumPy's generator; use torch's samplers"
_numbers = itertools.count()
# The code that is no part of a model, and whether its operators go unrecorded too.
_HIDDEN = dict.fromkeys((*OWN_CODE, _torch_internals.NEW_HOOK_CODE), False) | dict.fromkeys(
    _torch_internals.PARALLEL_CODE, True
)


def _reason_against(owner: type, name: str) -> str:
    """Why a replay cannot stand in for a call of this built-in function; or an empty string."""
    is_function = issubclass(owner, types.ModuleType)
    if issubclass(owner, random.Random) or (is_function and name == "urandom"):
        return _DRAWS
    if is_function and name == "print":
        return "it prints, which a replay would not; do that outside the model"
    if issubclass(owner, torch.Tensor) and name == "data_ptr":
        return (
            "it takes a tensor's address, as a Triton kernel does; make that kernel an operator "
            "with torch.library"
        )
    return ""


class Watch:
    """Runs a step that is being recorded, and notes all that its code could have read.

    Args:
        step: Runs the model and its backward pass.
        model: The model.
        call: Its arguments, unless they are plain tensors.
        earlier: The watch of an earlier recording, if that holds.
    """

    def __init__(
        self,
        step: Callable[[], None],
        model: object,
        call: Call | None,
        earlier: "Watch | None",
    ) -> None:
        self.number, self.form = next(_numbers), call.form if call else None
        self.graph_break, self.side_effect = "", ""
        self._state: State | None = None
        known = earlier._state if earlier else None
        generators = known.generator_states() if known else []
        with _torch_internals.without_torch_compile:
            found = _C.log_code(step, _HIDDEN)
        ran, built_ins, parallel = found or ([], [], [])
        self._codes = {code for code, _, _ in ran}
        self.ran_more = not (earlier and known and self._codes <= earlier._codes)
        self.parallel: list[Any] = list(dict.fromkeys(parallel))
        if known and (name := known.snapshot.first_change()) is not None:
            self.side_effect = f"it changes '{name}', which a replay would not; do that outside it"
        if known and known.generator_states() != generators:
            self.side_effect = _DRAWS

        reasons = [_reason_against(*built_in) for built_in in built_ins]
        if call and call.was_changed():
            reasons.append(
                "it changes a list or a dict that it is given, or an input's attribute; write to "
                "the tensors in it with copy_, or return what is new"
            )
        if found is None:
            reasons.append("it starts or stops a profiler; do that outside the model")
        if not all(map(_torch_internals.is_plain_parallel, self.parallel)):
            reasons.append(
                "its DistributedDataParallel has find_unused_parameters or static_graph, or is "
                "under a Join; leave those out"
            )
        try:
            roots = {"the model": model, "an input": self.form and tuple(self.form[1])}
            roots["an input's attribute"] = self.form and tuple(self.form[2])
            roots["a mode"] = modes = _torch_internals.function_modes()
            self._state = State(ran, roots, {kind for kind, _ in built_ins})
            # Their number is in the recording's key.
            if modes:
                self._state.snapshot.add_call(_torch_internals.function_modes, "a mode")
        except Unwatchable as reason:
            reasons.append(str(reason))
        except Exception as error:
            reasons.append(f"looking through the objects that it can read raised {error!r}")
        self.graph_break = next(filter(None, reasons), "")
        self.size = self._state.size() if self._state else 0

    def holds(self, form: Any) -> bool:
        is_unchanged = self._state is None or self._state.snapshot.first_change() is None
        return is_unchanged and (form is self.form or is_same(form, self.form))

    def what_changed(self) -> str:
        name = self._state.snapshot.first_change() if self._state else None
        return "" if name is None else str(name)

    def before_replay(self) -> None:
        for module in self.parallel:
            _torch_internals.pass_through_parallel(module)

    def after_failure(self) -> None:
        for module in self.parallel:
            _torch_internals.skip_next_broadcast(module)
