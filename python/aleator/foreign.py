"""Modules from other frameworks, as nodes in a graph.

`NumpyModule` and `PaddleModule` take and return torch tensors, with their plates and tags.
"""

import abc
import importlib
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, NoReturn, Self

import torch

from aleator import _C, _torch_internals
from aleator._arguments import as_list, as_result

__all__ = ["ForeignModule", "NumpyModule", "PaddleModule", "from_dlpack"]

Batching = Literal["loop", "stack", "fold"]
# DLPack's numbers for CUDA and ROCm.
_GPUS = (2, 10)


def _capsule(array: Any, **options: Any) -> Any:
    """By the versioned protocol, or else by the one before it."""
    kind, index = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (1, 0)
    stream = {}
    if kind in _GPUS:
        # For CUDA, the protocol calls the default stream 1.
        own = torch.cuda.current_stream(index).cuda_stream
        stream = {"stream": own or int(kind == _GPUS[0])}
    try:
        return array.__dlpack__(max_version=(1, 0), **stream, **options)
    except TypeError:
        return array.__dlpack__(**stream)


def from_dlpack(
    array: Any, *, device: torch.device | str | None = None, copy: bool | None = None
) -> torch.Tensor:
    """Returns a tensor that shares another framework's memory, as the array API's function does.

    The tensor is a copy if the memory is read-only, has a negative stride, or is on another device
    than `device`.

    Args:
        array: An object with `__dlpack__`, or a DLPack capsule that has not been used yet. Both
            DLPack 1.0 and the older protocol are taken.
        device: The result's device. By default, the array's.
        copy: True to copy always, and False never to copy.

    Raises:
        BufferError: If `copy` is False and the memory cannot be shared.
        TypeError: If `array` is neither of the two.
    """
    options = {"copy": False} if copy is False else {}
    tensor, copied = _C.from_dlpack(
        _capsule(array, **options) if hasattr(array, "__dlpack__") else array
    )
    moved = tensor.to(device or tensor.device, copy=bool(copy) and not copied)
    if copy is False and (copied or moved is not tensor):
        raise BufferError(
            "from_dlpack: the memory is read-only, has a negative stride or is on another device, "
            "so torch cannot share it; leave out copy=False"
        )
    return moved


class ForeignModule(torch.nn.Module, abc.ABC):
    """The base of the adapters that make another framework's module a node in a graph.

    It takes and returns torch tensors, with their plates and tags, so a score function reaches the
    draws before it. torch cannot differentiate the module, and a gradient that would pass through
    it raises: draw with `ScoreFunction` or `Enumerate`, or `detach` the input.

    Inputs and results are usually not copied, so the module must not write to an input, or reuse a
    result's memory. An adapter cannot be copied or pickled, and its parameters cannot be converted
    by `.to()`. For a new framework, subclass this and define `adopt`.

    Args:
        original: The other framework's function or module. It is kept as the attribute `original`.
        batching: How `original` is shown the samples. `"loop"` calls it once for each, which is
            right for any module. `"stack"` calls it once, with a new first dimension for the
            samples, of size 1 if there are no plates. `"fold"` calls it once, with the samples
            joined along their own first dimension, which must be a batch. Under those two, it must
            treat each row on its own.
        parameters: The other framework's arrays, by name. Each becomes a torch parameter that
            shares its memory and does not require grad, so `load_state_dict` or `copy_` changes the
            original.
        name: The name in messages and traces. By default, that of `original`.

    Raises:
        TypeError: If `original` is not callable.
        ValueError: If `batching` is none of the three.
        RuntimeError: If a parameter has a negative stride.
    """

    def __init__(
        self,
        original: Callable[..., Any],
        *,
        batching: Batching = "loop",
        parameters: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if not callable(original):
            raise TypeError(f"{type(self).__name__}: a {type(original).__name__} is not callable")
        self.original = original
        self.batching = batching
        self.name = name or str(getattr(original, "__name__", type(original).__name__))
        self._foreign = _C.Foreign(self.name, batching)
        self._given = dict(parameters or {})
        self._exposed = {path: self._expose(path, array) for path, array in self.arrays().items()}

    def arrays(self) -> Mapping[str, Any]:
        """Returns the other framework's arrays that are exposed as parameters, as they are now."""
        return self._given

    @abc.abstractmethod
    def adopt(self, tensor: torch.Tensor) -> Any:
        """Returns the other framework's array over a tensor's memory.

        Args:
            tensor: A plain, contiguous input.
        """

    def export(self, array: Any, *, shared: bool = False) -> Any:
        """Returns a DLPack capsule for one of the other framework's arrays.

        Args:
            array: A result or a parameter.
            shared: Whether the capsule must share the array's memory. Otherwise it may be a copy.
        """
        return _capsule(array)

    def run(self, *arrays: Any) -> Any:
        """Calls `original`, and returns its result. Override it to set the call up.

        Args:
            *arrays: The inputs, as `adopt` returned them.
        """
        return self.original(*arrays)

    def forward(self, *inputs: torch.Tensor) -> Any:
        """Runs `original` on every sample of the inputs.

        Args:
            *inputs: Plain or tracked tensors.

        Returns:
            A tensor if `original` gives one array, and otherwise a flat tuple.

        Raises:
            TypeError: If an input is not a tensor, or a result is not an array.
            RuntimeError: If a parameter has been replaced on either side, or the shapes do not suit
                `batching`.
        """
        self._check_still_shared()
        tensors = as_list(inputs, self.name, "each input")
        return as_result(self._foreign.call(self._forward, tensors))

    def _check_still_shared(self) -> None:
        arrays = self.arrays()
        for path, (holder, leaf, tensor) in self._exposed.items():
            capsule = self.export(arrays[path], shared=True) if path in arrays else None
            theirs = None if capsule is None else _C.dlpack_address(capsule)
            moved = tensor.numel() > 0 and tensor.data_ptr() != theirs
            if moved or _torch_internals.own_parameter(holder, leaf) is not tensor:
                raise RuntimeError(
                    f"{self.name}: the parameter '{path}' was replaced, so it no longer shares the "
                    "foreign module's memory; write to it with copy_, or wrap the original again"
                )

    def _forward(self, inputs: list[torch.Tensor]) -> list[Any]:
        return [self.export(array) for array in _listed(self.run(*map(self.adopt, inputs)))]

    def _expose(self, path: str, array: Any) -> tuple[torch.nn.Module, str, torch.Tensor]:
        tensor = self._foreign.share(path, self.export(array, shared=True))
        # A parameter may be called "name" or "training". It is the tensor itself, so that asking it
        # for a gradient is noticed.
        return *_torch_internals.place_parameter(self, path, tensor), tensor

    def _refuse_conversion(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> None:
        for path, parameter in self.named_parameters():
            if convert(parameter) is not parameter:
                raise RuntimeError(
                    f"{self.name}: converting '{path}' would part it from the foreign module's "
                    "memory; convert the original, and wrap it again"
                )

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise RuntimeError(
            f"{self.name}: a ForeignModule cannot be copied or pickled; save its state_dict(), or "
            "copy the original and wrap it again"
        )


_torch_internals.replace_conversions(ForeignModule, ForeignModule._refuse_conversion)


def _listed(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [array for part in result for array in _listed(part)]
    return [result]


class NumpyModule(ForeignModule):
    """Makes a function of NumPy arrays a node in a graph. See `ForeignModule`.

    Args:
        original: A function that returns an array, or a tuple or list of them. Its inputs arrive
            read-only.
        batching: `"loop"`, `"stack"` or `"fold"`, as for `ForeignModule`.
        parameters: NumPy arrays by name, to be shared as torch parameters.
        name: The name in messages and traces. By default, that of `original`.

    Raises:
        TypeError: If `original` is not callable, or a parameter does not hold numbers.
        ValueError: If `batching` is none of the three, or a parameter is not a writable, aligned
            array in the machine's byte order.

    Example:
        >>> import numpy as np
        >>> spread = al.foreign.NumpyModule(np.ptp)
        >>> x = al.independent(torch.tensor([[1.0, 4.0], [2.0, 9.0]]), 0, "data")
        >>> al.unwrap(spread(x))
        tensor([3., 7.])
    """

    def adopt(self, tensor: torch.Tensor) -> Any:
        """Returns a read-only NumPy array over a tensor's memory.

        Args:
            tensor: A plain, contiguous input.
        """
        array = importlib.import_module("numpy").from_dlpack(tensor)
        array.flags.writeable = False
        return array

    def export(self, array: Any, *, shared: bool = False) -> Any:
        """Returns a DLPack capsule for a NumPy array.

        Args:
            array: A result or a parameter.
            shared: Whether the capsule must share the array's memory. Otherwise it may be a copy.

        Raises:
            TypeError: If `array` is masked, or does not hold numbers.
            ValueError: If `shared` is true, and torch cannot share the memory.
        """
        numpy = importlib.import_module("numpy")
        if numpy.ma.isMaskedArray(array) or numpy.asarray(array).dtype.kind not in "biufc":
            raise TypeError(
                f"{self.name}: a {type(array).__name__} is not a plain array of numbers; use arrays"
            )
        plain = numpy.asarray(array)
        # What DLPack cannot describe.
        whole_strides = all(stride % plain.itemsize == 0 for stride in plain.strides)
        shareable = plain.flags.writeable and plain.flags.aligned and plain.dtype.isnative
        if shareable and whole_strides and (isinstance(array, numpy.ndarray) or not shared):
            return plain.__dlpack__()
        if shared:
            raise ValueError(
                f"{self.name}: a parameter must be a writable, aligned NumPy array in the "
                "machine's byte order, for torch to share it"
            )
        return plain.astype(plain.dtype.newbyteorder("="), order="C").__dlpack__()


def _paddle() -> Any:
    try:
        return importlib.import_module("paddle")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("PaddleModule needs the package paddlepaddle") from error


class PaddleModule(ForeignModule):
    """Makes a PaddlePaddle layer a node in a graph. See `ForeignModule`.

    The layer's parameters and buffers are shared as torch parameters. It runs in its own mode, and
    `train()` and `eval()` reach it.

    Args:
        layer: A `paddle.nn.Layer`, which must not write to its inputs.
        batching: `"loop"`, `"stack"` or `"fold"`, as for `ForeignModule`.
        name: The name in messages and traces. By default, that of the layer's class.

    Raises:
        ModuleNotFoundError: If the package `paddlepaddle` is not installed.
        TypeError: If `layer` is not a layer.
        ValueError: If `batching` is none of the three.
    """

    def __init__(self, layer: Any, *, batching: Batching = "loop", name: str | None = None) -> None:
        if not isinstance(layer, _paddle().nn.Layer):
            raise TypeError(
                f"PaddleModule: expected a paddle.nn.Layer, not a {type(layer).__name__}"
            )
        super().__init__(layer, batching=batching, name=name)
        self.training = layer.training

    def arrays(self) -> Mapping[str, Any]:
        """Returns the layer's parameters and buffers, as they are now."""
        layer: Any = self.original
        # Buffers too, but for those that have no memory yet.
        return {
            path: array for path, array in layer.state_dict().items() if array._is_initialized()
        }

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, batching: Batching = "loop") -> Self:
        """Wraps a saved model, in evaluation mode.

        Paddle unpickles part of the model, so load only what you trust.

        Args:
            path: The path that was given to `paddle.jit.save`.
            batching: `"loop"`, `"stack"` or `"fold"`, as for `ForeignModule`.

        Raises:
            FileNotFoundError: If there is no model at `path`.
        """
        prefix = os.fspath(path).removesuffix(".json").removesuffix(".pdmodel")
        if not any(os.path.isfile(prefix + suffix) for suffix in (".json", ".pdmodel")):
            raise FileNotFoundError(
                f"PaddleModule.load: there is no model at '{prefix}'; give the path that was given "
                "to paddle.jit.save"
            )
        layer = _paddle().jit.load(prefix)
        return cls(layer, batching=batching, name=os.path.basename(prefix)).eval()

    def adopt(self, tensor: torch.Tensor) -> Any:
        """Returns a Paddle tensor over a torch tensor's memory.

        Args:
            tensor: A plain, contiguous input.
        """
        return _paddle().from_dlpack(tensor)

    def export(self, array: Any, *, shared: bool = False) -> Any:
        """Returns a DLPack capsule that shares a Paddle tensor's memory.

        Args:
            array: A result or a parameter.
            shared: Has no effect.

        Raises:
            TypeError: If `array` is not a Paddle tensor.
        """
        if not isinstance(array, _paddle().Tensor):
            raise TypeError(
                f"{self.name}: the layer returned a {type(array).__name__}; return tensors"
            )
        return array.detach().__dlpack__()

    def run(self, *arrays: Any) -> Any:
        """Calls the layer with Paddle's gradients off, and returns its result.

        Args:
            *arrays: The inputs, as Paddle tensors.
        """
        with _paddle().no_grad():
            return self.original(*arrays)

    def train(self, mode: bool = True) -> Self:
        """Switches this module and the layer between training and evaluation.

        Args:
            mode: True for training.
        """
        getattr(self.original, "train" if mode else "eval")()
        return super().train(mode)


class _ByCopies(NumpyModule):
    """An original, one sample at a time, on copies: what its wrapper should agree with."""

    def __init__(self, wrapper: ForeignModule) -> None:
        super().__init__(wrapper.original, name=wrapper.name)
        self.stacks = wrapper.batching == "stack"
        self.convert: Callable[[Any], Any] = lambda array: array
        if isinstance(wrapper, PaddleModule):
            self.convert = _paddle().to_tensor
        elif not isinstance(wrapper, NumpyModule):
            self.convert = lambda array: wrapper.adopt(torch.from_numpy(array))

    def run(self, *arrays: Any) -> Any:
        copies = [self.convert((array[None] if self.stacks else array).copy()) for array in arrays]
        results = map(importlib.import_module("numpy").array, _listed(self.original(*copies)))
        return [result[0] if self.stacks else result for result in results]


def as_torch_function(function: Any, *, beside: object) -> Any:
    """For `verify`: `function` as it is, unless it is the original of `beside`."""
    if isinstance(beside, ForeignModule) and function is beside.original:
        return _ByCopies(beside)
    return function
