"""How fused steps scale: with threads, in memory, and with their length.

Usage: ALEATOR_PEERS=1 ./dev python benchmarks/scaling.py

The longest chain needs some 8 GB while it is recorded.
"""

import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import jax_twins as twins
import torch
from measures import peak_bytes, seconds

import aleator as al


def replayed(pair: twins.Pair) -> al.CompiledStep:
    step = al.compile(pair.model, pair.particles)
    while not step.backend:
        step()
        assert not step.why_uncompiled
    return step


def on_two_threads(title: str, pair: twins.Pair) -> None:
    step = replayed(pair)

    def timed(threads: int) -> float:
        torch.set_num_threads(threads)
        return min(seconds(step) for _ in range(3))

    ratios = [timed(1) / timed(2) for _ in range(7)]
    torch.set_num_threads(1)
    print(f"{title}: {statistics.median(ratios):.2f} times as fast on two threads", flush=True)


def memory(title: str, pair: twins.Pair) -> None:
    def uncompiled() -> None:
        graph = al.Graph(particles=pair.particles)
        pair.model(graph)
        graph.backward()

    step, peaks = al.compile(pair.model, pair.particles), []
    # The first replay allocates all that later ones use.
    while not step.backend:
        peaks.append(peak_bytes(step))
    usual = peak_bytes(uncompiled)
    print(
        f"{title}: a replay's tensors take {peaks[-1] / usual:.2f} of the uncompiled step's "
        f"{usual / 1e6:.1f} MB, and a recording's {peaks[0] / usual:.2f}",
        flush=True,
    )


def figures_of_chain(steps: int) -> tuple[float, float, float]:
    """The seconds until it is replayed, those of a replay, and the process's further bytes."""
    torch.set_num_threads(1)
    replayed(twins.chain(3, 4))
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    step = replayed(twins.chain(steps, 4))
    compiling = time.perf_counter() - start
    each = statistics.median(seconds(step) for _ in range(20))

    return compiling, each, 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    # First, since a new process inherits the peak of its parent.
    for steps in (10_000, 100_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            compiling, each, used = pool.submit(figures_of_chain, steps).result()
        print(
            f"A chain of {steps:,}, for each draw: {compiling / steps * 1e3:.2f} ms and "
            f"{used / steps / 1e3:.0f} kB to compile, and {each / steps * 1e9:.0f} ns to replay"
        )
    simulators: dict[str, Callable[[int], twins.Pair]] = {
        "Births and deaths, 32 events": partial(twins.births_and_deaths, 32),
        "A barrier option": twins.barrier_option,
        "The epidemic": twins.epidemic,
        "The chain of 1,000 draws": partial(twins.chain, 1000),
    }
    for title, make in simulators.items():
        on_two_threads(title, make(16384))
    for particles in (4, 32):
        memory(f"10,000 agents, {particles} particles", twins.agents(particles))
    for particles in (4, 256):
        memory(f"A recurrent network, {particles} particles", twins.recurrent_network(particles))


if __name__ == "__main__":
    main()
