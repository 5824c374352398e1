"""The Python class of packed tensors: the few Tensor methods that bypass the dispatcher."""

import copy
from collections.abc import Sequence
from typing import Any

import torch

from aleator import _C, _torch_internals

_PICKLE_VERSION = 1


def restore_packed(
    version: int, data: torch.Tensor, shape: Sequence[int], bits: int
) -> torch.Tensor:
    """Rebuilds a pickled packed tensor. Only a pickle calls it.

    `torch.load` needs it listed, as in
    `torch.serialization.safe_globals([aleator.restore_packed])`.

    Args:
        version: The version of the pickle's format.
        data: The packed bytes.
        shape: The tensor's shape.
        bits: The width of an element.

    Raises:
        RuntimeError: If `version` is newer than this Aleator reads, or `data` does not fit.
    """
    if version > _PICKLE_VERSION:
        raise RuntimeError(
            f"restore_packed: the pickle has format version {version}, and this Aleator reads up "
            f"to {_PICKLE_VERSION}; upgrade Aleator"
        )
    return _C.from_packed_bytes(data, shape, bits)


restore_packed.__module__ = "aleator"


class PackedTensor(torch.Tensor):
    """A uint8 tensor that is stored in 1 to 7 bits an element. Make one with `pack`.

    Views share the packed bytes. Copies, indexing, `cat`, `stack` and the `*_like` factories stay
    packed, and writes are stored packed. Any other operator gives a plain tensor, from the unpacked
    values. Writing a value that does not fit raises a `RuntimeError` before anything is written.

    Neighbouring elements share bytes, so two threads must not write to one tensor at once, even
    through different views. In a module, keep a packed tensor as a buffer, not a parameter.
    """

    __module__ = "aleator"
    __torch_function__ = _torch_internals.NO_TORCH_FUNCTION

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        values = repr(_C.unpack(self)).removeprefix("tensor")
        return "packed" + values.replace("dtype=torch.uint8", f"bits={_C.packed_bits(self)}")

    def __format__(self, format_spec: str) -> str:
        return format(_C.unpack(self), format_spec) if format_spec or not self.dim() else repr(self)

    # `torch.tensor([p, p])` calls these with Aleator's dispatch key switched off.

    def __float__(self) -> float:
        return float(_C.unpack(self))

    def __int__(self) -> int:
        return int(_C.unpack(self))

    def __index__(self) -> int:
        return _C.unpack(self).__index__()

    def tolist(self) -> Any:
        """Returns the unpacked values as nested lists."""
        return _C.unpack(self).tolist()

    def numpy(self, *, force: bool = False) -> Any:
        """Returns the unpacked values as a read-only NumPy array, which is a copy.

        Args:
            force: Has no effect.
        """
        # Read-only, because a write would not reach the bytes.
        array = _C.unpack(self).numpy()
        array.flags.writeable = False
        return array

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, int | float):
            # torch would wrap or round the number before any operator saw it.
            self.new_empty_strided((), ()).fill_(value)
        super().__setitem__(index, value)

    # These pick a back end by the tensor's highest dispatch key, which here is Aleator's.

    def new(self, *args: Any, **kwargs: Any) -> Any:
        """As `torch.Tensor.new` of a uint8 tensor. The result is not packed."""
        return _C.packed_bytes(self).new(*args, **kwargs)

    def new_tensor(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """As `torch.Tensor.new_tensor` of a uint8 tensor. The result is not packed."""
        return _C.packed_bytes(self).new_tensor(*args, **kwargs)

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        raise BufferError("__dlpack__: a packed tensor has no uint8 memory; use aleator.unpack")

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        copied = self.clone()
        # nn.Parameter marks a subclass with an attribute.
        copied.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return copied

    def __copy__(self) -> torch.Tensor:
        return self.detach()

    def __reduce_ex__(self, protocol: object) -> Any:
        data = _C.packed_bytes(self.clone(memory_format=torch.contiguous_format))
        _torch_internals.keep_for_new_process(data)
        return restore_packed, (_PICKLE_VERSION, data, tuple(self.shape), _C.packed_bits(self))


_torch_internals.take_storage_from(PackedTensor, _C.packed_bytes)
_C.set_packed_class(PackedTensor)
