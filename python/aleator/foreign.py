"""Modules from other frameworks, as nodes in a graph.

policy = aleator.foreign.PaddleModule(layer)
graph.add_cost("loss", policy(z).sum())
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
    """A tensor that shares the memory of an array or a capsule, as the array API's `from_dlpack`.

    It is a copy if `copy` is true, a stride is negative, the memory is read-only, or `device` is
    another. With `copy=False`, those last three raise a BufferError.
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
    """The base of adapters. It takes and returns torch tensors, with their plates and tags.

    A score function reaches the draws before it; a gradient that would pass through it raises.

    `batching` says how `original` is shown samples. "loop" calls it once for each, which is right
    for any module. "stack" calls it once, with a new first dimension for the samples. "fold" calls
    it once, with the samples joined along their own first dimension, which must be a batch.

    `parameters` are arrays of the other framework. Each becomes a torch parameter under its own
    name, that shares its memory and does not require grad.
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
        """The other framework's arrays that are exposed as parameters, as they are now."""
        return self._given

    @abc.abstractmethod
    def adopt(self, tensor: torch.Tensor) -> Any:
        """The other framework's array over the memory of this plain, contiguous tensor."""

    def export(self, array: Any, *, shared: bool = False) -> Any:
        """A DLPack capsule for a result or a parameter. It may be a copy unless `shared`."""
        return _capsule(array)

    def run(self, *arrays: Any) -> Any:
        """Calls the original."""
        return self.original(*arrays)

    def forward(self, *inputs: torch.Tensor) -> Any:
        """Returns a tensor if the original gives one array, and otherwise a flat tuple."""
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
    """Wraps a function of NumPy arrays. Its inputs arrive read-only."""

    def adopt(self, tensor: torch.Tensor) -> Any:
        array = importlib.import_module("numpy").from_dlpack(tensor)
        array.flags.writeable = False
        return array

    def export(self, array: Any, *, shared: bool = False) -> Any:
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
    """Wraps a `paddle.nn.Layer`, which must not write to its inputs.

    It runs in the layer's own mode; `train()` and `eval()` reach the layer.
    """

    def __init__(self, layer: Any, *, batching: Batching = "loop", name: str | None = None) -> None:
        if not isinstance(layer, _paddle().nn.Layer):
            raise TypeError(
                f"PaddleModule: expected a paddle.nn.Layer, not a {type(layer).__name__}"
            )
        super().__init__(layer, batching=batching, name=name)
        self.training = layer.training

    def arrays(self) -> Mapping[str, Any]:
        layer: Any = self.original
        # Buffers too, but for those that have no memory yet.
        return {
            path: array for path, array in layer.state_dict().items() if array._is_initialized()
        }

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, batching: Batching = "loop") -> Self:
        """Wraps a model from `paddle.jit.save`, for inference. Paddle unpickles part of it."""
        prefix = os.fspath(path).removesuffix(".json").removesuffix(".pdmodel")
        if not any(os.path.isfile(prefix + suffix) for suffix in (".json", ".pdmodel")):
            raise FileNotFoundError(
                f"PaddleModule.load: there is no model at '{prefix}'; give the path that was given "
                "to paddle.jit.save"
            )
        layer = _paddle().jit.load(prefix)
        return cls(layer, batching=batching, name=os.path.basename(prefix)).eval()

    def adopt(self, tensor: torch.Tensor) -> Any:
        return _paddle().from_dlpack(tensor)

    def export(self, array: Any, *, shared: bool = False) -> Any:
        if not isinstance(array, _paddle().Tensor):
            raise TypeError(
                f"{self.name}: the layer returned a {type(array).__name__}; return tensors"
            )
        return array.detach().__dlpack__()

    def run(self, *arrays: Any) -> Any:
        with _paddle().no_grad():
            return self.original(*arrays)

    def train(self, mode: bool = True) -> Self:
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
