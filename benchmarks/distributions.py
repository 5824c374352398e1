"""Times making a distribution, `sample` and `log_prob`, beside torch.distributions.

Usage: ./dev python benchmarks/distributions.py. Validation is on in both. The two take turns, so
that both meet the same machine, and the figures are medians.
"""

import statistics
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

import aleator

Maker = Callable[[ModuleType], Any]


def makers(elements: int) -> dict[str, Maker]:
    """Each has this many elements in a parameter. The vector families have 10 classes."""
    real, positive = torch.randn(elements), torch.rand(elements) * 3 + 0.1
    real_rows, positive_rows = real.view(-1, 10), positive.view(-1, 10)
    return {
        "Bernoulli": lambda library: library.Bernoulli(logits=real),
        "Categorical": lambda library: library.Categorical(logits=real_rows),
        "Normal": lambda library: library.Normal(real, positive),
        "Gamma": lambda library: library.Gamma(positive, positive),
        "Dirichlet": lambda library: library.Dirichlet(positive_rows),
    }


def seconds(make: Maker, library: ModuleType, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        distribution = make(library)
        distribution.log_prob(distribution.sample())
    return (time.perf_counter() - start) / repeats


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"{'family':12} {'elements':>9} {'aleator us':>11} {'torch us':>11} {'speed-up':>9}")
    for elements, repeats in ((100, 100), (1_000_000, 1)):
        for name, make in makers(elements).items():
            libraries = aleator.distributions, torch.distributions
            rounds = [[seconds(make, library, repeats) for library in libraries] for _ in range(21)]
            ours, theirs = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
            ratio = statistics.median(b / a for a, b in rounds)
            print(f"{name:12} {elements:9} {ours:11.1f} {theirs:11.1f} {ratio:9.2f}")


if __name__ == "__main__":
    main()
