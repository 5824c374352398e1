import os
from collections.abc import Sequence

import torch
from torch import Tensor

def pack(t: Tensor, bits: int) -> Tensor:
    """Returns a copy of a tensor that takes only `bits` bits for each element.

    The result is a `PackedTensor` on the same device. If `t` is tracked, so is the result, with the
    same plates and tags.

    Args:
        t: A tensor of any real dtype, whose values are whole numbers from 0 to `2**bits - 1`.
        bits: The width of an element, from 1 to 7.

    Raises:
        RuntimeError: If `bits` is out of range, or a value does not fit.

    Example:
        >>> packed = al.pack(torch.tensor([1, 2, 3, 4]), bits=4)
        >>> packed[0] = 15
        >>> packed
        packed([15,  2,  3,  4], bits=4)
        >>> [hex(byte) for byte in al.packed_bytes(packed).tolist()]
        ['0x2f', '0x43']
    """

def unpack(t: Tensor) -> Tensor:
    """Returns a uint8 copy of a packed tensor, with the same plates and tags.

    Args:
        t: A packed tensor.

    Raises:
        RuntimeError: If `t` is not packed.
    """

def packed_bits(t: Tensor) -> int | None:
    """Returns the width of a packed tensor's elements in bits, or None if it is not packed.

    Args:
        t: Any tensor, which may be tracked.
    """

def packed_bytes(t: Tensor) -> Tensor:
    """Returns the uint8 vector that a packed tensor shares with its views.

    Element i of a contiguous tensor starts at bit `i * bits`. Bytes and values both count from
    their least significant bit, rows are not padded, and the last byte's spare bits are ignored.

    Args:
        t: A packed tensor.

    Raises:
        RuntimeError: If `t` is not packed, or is tracked. Use `unwrap` first.
    """

def from_packed_bytes(bytes: Tensor, shape: Sequence[int], bits: int) -> Tensor:
    """Returns a packed tensor that shares existing bytes, laid out as `packed_bytes` describes.

    Args:
        bytes: A plain, contiguous uint8 vector of exactly `ceil(elements * bits / 8)` bytes.
        shape: The result's shape.
        bits: The width of an element, from 1 to 7.

    Raises:
        RuntimeError: If `bytes` is not such a vector, or `bits` is out of range.
    """

def packed_zeros(shape: Sequence[int], bits: int) -> Tensor:
    """Returns a packed tensor of zeros, without ever holding them unpacked.

    Args:
        shape: The result's shape.
        bits: The width of an element, from 1 to 7.

    Raises:
        RuntimeError: If `bits` is out of range, or a size is negative.
    """

def packed_ones(shape: Sequence[int], bits: int) -> Tensor:
    """Returns a packed tensor of ones, without ever holding them unpacked.

    Args:
        shape: The result's shape.
        bits: The width of an element, from 1 to 7.

    Raises:
        RuntimeError: If `bits` is out of range, or a size is negative.
    """

def packed_full(shape: Sequence[int], value: int, bits: int) -> Tensor:
    """Returns a packed tensor that is filled with one value, without ever holding it unpacked.

    Args:
        shape: The result's shape.
        value: A whole number from 0 to `2**bits - 1`.
        bits: The width of an element, from 1 to 7.

    Raises:
        RuntimeError: If `value` or `bits` is out of range, or a size is negative.
    """

def packed_random(
    shape: Sequence[int], bits: int, generator: torch.Generator | None = None
) -> Tensor:
    """Returns a packed tensor whose elements are uniform from 0 to `2**bits - 1`.

    Args:
        shape: The result's shape.
        bits: The width of an element, from 1 to 7.
        generator: The source of random numbers. By default, torch's own.

    Raises:
        RuntimeError: If `bits` is out of range, or a size is negative.
    """

def save_packed(t: Tensor, path: str | os.PathLike[str]) -> None:
    """Writes a packed tensor to a file. A view is saved as its own elements.

    Args:
        t: A packed tensor.
        path: The file, which is replaced whole or not at all.

    Raises:
        RuntimeError: If `t` is not packed or is tracked, or the file cannot be written.
    """

def load_packed(path: str | os.PathLike[str], max_bytes: int = 2**34) -> Tensor:
    """Reads a packed tensor from a file.

    Args:
        path: A file that `save_packed` wrote.
        max_bytes: The largest file to accept, by default 16 GiB.

    Raises:
        RuntimeError: If the file is missing, corrupt, too large, or of a newer format.
    """
