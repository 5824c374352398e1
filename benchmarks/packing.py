"""Times pack and unpack beside torch's shift and mask operators, a clone, and torchao.

Usage: ./dev python benchmarks/packing.py. torchao is left out without ALEATOR_PEERS=1.
"""

import importlib
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

import aleator as al

ELEMENTS = 1 << 24


def shift_pack(values: torch.Tensor, bits: int) -> torch.Tensor:
    """Eight elements fill `bits` bytes. Each is shifted into the one or two that it touches."""
    columns = values.view(-1, 8 // bits if 8 % bits == 0 else 8)
    out = torch.zeros(len(columns), columns.size(1) * bits // 8, dtype=torch.uint8)
    for i, column in enumerate(columns.unbind(1)):
        byte, shift = divmod(i * bits, 8)
        out[:, byte].bitwise_or_(column << shift)
        if shift + bits > 8:
            out[:, byte + 1].bitwise_or_(column >> (8 - shift))
    return out.flatten()


def shift_unpack(data: torch.Tensor, bits: int) -> torch.Tensor:
    count = 8 // bits if 8 % bits == 0 else 8
    rows = data.view(-1, count * bits // 8)
    out = torch.empty(len(rows), count, dtype=torch.uint8)
    for i in range(count):
        byte, shift = divmod(i * bits, 8)
        column = rows[:, byte] >> shift
        if shift + bits > 8:
            column |= rows[:, byte + 1] << (8 - shift)
        torch.bitwise_and(column, (1 << bits) - 1, out=out[:, i])
    return out.flatten()


def medians(actions: dict[str, Callable[[], object]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(5):
        for name, action in actions.items():
            for _ in range(3):
                start = time.perf_counter()
                action()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken) for name, taken in times.items()}


def main() -> None:
    try:
        torchao = importlib.import_module("torchao.prototype.dtypes.uintx.bitpacking")
    except ImportError:
        torchao = None
    print(f"{ELEMENTS} elements, {torch.get_num_threads()} threads; each pair is pack, unpack")
    for bits in range(1, 8):
        values = torch.randint(1 << bits, (ELEMENTS,), dtype=torch.uint8)
        packed = al.pack(values, bits)
        data = al.packed_bytes(packed)
        if not (shift_pack(values, bits).equal(data) and shift_unpack(data, bits).equal(values)):
            raise AssertionError(f"the baseline disagrees at {bits} bits")
        actions: dict[str, Callable[[], object]] = {
            "clone": values.clone,
            "pack": partial(al.pack, values, bits),
            "unpack": partial(al.unpack, packed),
            "shifts pack": partial(shift_pack, values, bits),
            "shifts unpack": partial(shift_unpack, data, bits),
        }
        if torchao is not None:
            actions["torchao pack"] = partial(torchao.pack, values, bits)
            actions["torchao unpack"] = partial(torchao.unpack, torchao.pack(values, bits), bits)
        took = medians(actions)
        ways = ("pack", "unpack")
        line = f"{bits} bits: time over a clone's " + ", ".join(
            f"{took[way] / took['clone']:.2f}" for way in ways
        )
        for peer in ("shifts", "torchao") if torchao else ("shifts",):
            line += f"; speed-up over {peer} " + ", ".join(
                f"{took[f'{peer} {way}'] / took[way]:.1f}" for way in ways
            )
        print(line)


if __name__ == "__main__":
    main()
