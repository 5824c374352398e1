"""Times compiled steps from Python beside JAX's `jit` and `scan`, on one core.

Usage: ALEATOR_PEERS=1 ./dev python benchmarks/compiled.py [PART OF A TITLE]

They take turns in short blocks. Each pair is first checked to give the same mean gradient. Every
step is compiled with an empty cache of kernels.
"""

import importlib
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from measures import seconds

import aleator as al

# Before JAX counts its threads.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
twins: Any = importlib.import_module("jax_twins")
jax = twins.jax

SIMULATORS = {
    "Births and deaths, 32 events": partial(twins.births_and_deaths, 32),
    "Births and deaths, 1,000 events": partial(twins.births_and_deaths, 1000),
    "A barrier option": twins.barrier_option,
    "The epidemic": twins.epidemic,
    "The chain of 1,000 draws": partial(twins.chain, 1000),
}
MODELS = {
    "Three Bernoullis": twins.three_coins,
    **{
        f"{title}, {particles:,} particles": partial(make, particles)
        for title, make in SIMULATORS.items()
        for particles in (4, 256, 16384)
    },
    **{f"10,000 agents, {n} particles": partial(twins.agents, n) for n in (4, 32)},
    **{
        f"A recurrent network, {n} particles": partial(twins.recurrent_network, n) for n in (4, 256)
    },
    "One hidden Markov chain": partial(twins.hidden_markov, 1, 2000, 4),
    "32 hidden Markov chains": partial(twins.hidden_markov, 32, 100, 16),
    "The discrete VAE": twins.vae,
}


def compare(title: str, pair: Any) -> None:
    @jax.jit  # type: ignore[untyped-decorator]
    def jax_step(parameters: Any, key: Any) -> Any:
        key, own = jax.random.split(key)
        return *jax.value_and_grad(pair.surrogate)(parameters, own), key

    arrays = [jax.numpy.array(p.detach().numpy()) for p in pair.parameters]
    key, step = jax.random.key(0), al.compile(pair.model, pair.particles)

    def theirs() -> Any:
        nonlocal key
        _, gradients, key = jax_step(arrays, key)
        return gradients[-1].block_until_ready()

    def ours() -> Any:
        for parameter in pair.parameters:
            parameter.grad = None
        step()
        return pair.parameters[-1].grad

    first_calls = []
    while not step.backend:
        first_calls.append(seconds(ours))
        assert not step.why_uncompiled
    their_first_call = seconds(theirs)
    slower = max(seconds(ours), seconds(theirs))
    rounds, block = min(40, max(9, int(2 / slower))), max(1, int(0.01 / slower))
    gradients: dict[Callable[[], Any], list[Any]] = {ours: [], theirs: []}

    def each_of_a_block(way: Callable[[], Any]) -> float:
        return seconds(lambda: gradients[way].extend([way() for _ in range(block)])) / block

    times = [[each_of_a_block(way) for way in gradients] for _ in range(rounds)]
    a, b = (torch.tensor([one.tolist() for one in found]) for found in gradients.values())
    error = ((a.var(0) + b.var(0)) / len(a)).sqrt() + 1e-3 * b.abs().max()
    assert ((a.mean(0) - b.mean(0)).abs() < 6 * error).all() and step.recordings == 1
    own, peer = (statistics.median(column) for column in zip(*times, strict=True))
    print(
        f"{title}: {own / peer:.2f} of JAX's {peer * 1e6:,.0f} us, as {step.backend}. The first "
        f"call took {first_calls[0] / their_first_call:.2f} of JAX's {their_first_call:.1f} s, and "
        f"the {len(first_calls)} up to a replay {sum(first_calls) / their_first_call:.2f}",
        flush=True,
    )


def main() -> None:
    torch.set_num_threads(1)
    for title, make in MODELS.items():
        if all(part in title for part in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as cache:
                os.environ["ALEATOR_KERNEL_CACHE"] = cache
                torch.manual_seed(0)
                compare(title, make())


if __name__ == "__main__":
    main()
