"""C++'s vmap, grad, jacobian and hessian beside torch.func, on the same Python functions.

Usage: ./dev python benchmarks/transforms.py

Both sides pay for Python in each operator, which a C++ program would not.
"""

import importlib
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from measures import Work, seconds
from torch import Tensor
from torch.nn import functional as F

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
ours = importlib.import_module("func")


def network(x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
    return F.linear(F.linear(x, w1, b1).tanh(), w2, b2)


def loss(x: Tensor, *weights: Tensor) -> Tensor:
    return network(x, *weights).square().sum()


def image_loss(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return F.conv2d(F.conv2d(x, first).relu(), second).square().mean()


def cases(width: int, batch: int) -> dict[str, Callable[[Any], Work]]:
    xs = torch.randn(batch, width)
    weights = [torch.randn(shape) / width for shape in [(width, width), (width,)] * 2]
    members = [torch.stack([t] * 8) for t in weights]
    channels, side = max(width // 16, 2), max(width // 8, 6)
    images = torch.randn(batch, channels, side, side)
    filters = torch.randn(2, channels, channels, 3, 3).unbind()
    shared = (0, None, None, None, None)
    return {
        "vmap": lambda m: lambda: m.vmap(network, shared)(xs, *weights),
        "an ensemble": lambda m: lambda: m.vmap(network, (None, 0, 0, 0, 0))(xs, *members),
        "grad": lambda m: lambda: m.grad(loss, (1, 2, 3, 4))(xs, *weights),
        "per-sample gradients": lambda m: (
            lambda: m.vmap(m.grad(loss, (1, 2, 3, 4)), shared)(xs, *weights)
        ),
        "the same, of convolutions": lambda m: (
            lambda: m.vmap(m.grad(image_loss, (1, 2)), shared[:3])(images, *filters)
        ),
        "jacobian": lambda m: lambda: m.jacrev(network)(xs[0], *weights),
        "per-sample Jacobians": lambda m: (
            lambda: m.vmap(m.jacrev(network), shared)(xs[:8], *weights)
        ),
        "hessian": lambda m: lambda: m.hessian(lambda x: loss(x, *weights))(xs[0]),
    }


def ratio(case: Callable[[Any], Work], rounds: int) -> float:
    first, second = case(ours), case(torch.func)
    torch.testing.assert_close(first(), second(), rtol=1e-3, atol=1e-3)
    return statistics.median(seconds(first) / seconds(second) for _ in range(rounds))


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    small, large = cases(8, 8), cases(256, 128)
    print("| Time, over `torch.func`'s | Small | Large |\n|---|--:|--:|")
    for name in small:
        print(f"| {name} | {ratio(small[name], 200):.2f} | {ratio(large[name], 21):.2f} |")


if __name__ == "__main__":
    main()
