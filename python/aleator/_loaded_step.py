"""A compiled step that was saved, and now runs without its model."""

import os
from collections.abc import Iterable
from typing import Any

import torch

from aleator import _C


class LoadedStep:
    """What `CompiledStep.save` wrote, in either language. Make one with `LoadedStep.load`.

    It has its own copies of the parameters, and of the buffers, data and estimators' state that the
    step used. Threads that call it at once take turns.

    Args:
        step: The library's own object, which only `load` can make.
    """

    __module__ = "aleator"

    def __init__(self, step: _C.SavedStep) -> None:
        if not isinstance(step, _C.SavedStep):
            raise TypeError("LoadedStep: make one with LoadedStep.load(path)")
        self._step = step

    @staticmethod
    def load(
        path: str | os.PathLike[str],
        *,
        generator: torch.Generator | None = None,
        max_bytes: int = _C.MAX_BYTES,
        allow: Iterable[str] = (),
    ) -> "LoadedStep":
        """Reads the file, and runs nothing. Running is not a sandbox, so load only what you trust.

        Args:
            path: The file.
            generator: What the step draws from; by default, torch's own.
            max_bytes: As for `Program.load`.
            allow: As for `Program.load`.

        Raises:
            RuntimeError: As `Program.load` does.
        """
        return LoadedStep(_C.SavedStep.load(path, max_bytes, list(allow), generator))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the step with its present values, atomically.

        Args:
            path: The file.

        Raises:
            RuntimeError: If it cannot be written.
        """
        self._step.save(path)

    def __call__(self, /, *unnamed: Any, **inputs: torch.Tensor) -> torch.Tensor:
        """Does what the saved step did: adds to each `.grad`, and returns the estimated cost.

        Args:
            *unnamed: There must be none.
            **inputs: Each input, under its name.

        Raises:
            TypeError: If an input has no name, or is no tensor.
            RuntimeError: If an input is missing or unknown, or has another shape, dtype or device;
                or if one of the model's checks fails. Nothing has changed then.
        """
        if unnamed or not all(isinstance(one, torch.Tensor) for one in inputs.values()):
            names = ", ".join(map(repr, self.input_types())) or "none"
            raise TypeError(f"LoadedStep: give each input as a tensor, by name; they are {names}")
        return self._step(inputs)

    def parameters(self) -> dict[str, torch.Tensor]:
        """Returns the named tensors. Change them in place, as an optimiser or `copy_` does."""
        return self._step.parameters()

    def trained(self) -> list[torch.Tensor]:
        """Returns each of the named tensors that gets a gradient, once, for an optimiser."""
        return self._step.trained()

    def input_types(self) -> dict[str, torch.Tensor]:
        """Returns, for each input, a meta tensor with its shape and dtype."""
        return self._step.input_types()

    def result_types(self) -> dict[str, torch.Tensor]:
        """Returns, for each result, a meta tensor with its shape and dtype."""
        return self._step.result_types()

    def costs(self) -> dict[str, torch.Tensor]:
        """Returns the last call's costs and losses by name. Before the first there are none."""
        return self._step.costs()

    def results(self) -> dict[str, torch.Tensor]:
        """Returns the tensors that the model would have returned in the last call, by name."""
        return self._step.results()

    def __reduce__(self) -> Any:
        raise TypeError("LoadedStep: it cannot be copied or pickled; save it, and load that")
