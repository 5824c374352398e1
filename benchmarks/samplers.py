"""Effective samples a second: nutpie's NUTS on a `LogDensity`, beside NumPyro's, on one core.

Usage: ALEATOR_EXTRAS=1 ALEATOR_PEERS=1 ./dev python benchmarks/samplers.py

Each runs 4 chains in turn, of 1,000 draws after 1,000 for warm-up, in float64. The figure is the
least bulk effective size of any parameter, over the time from the model to the draws. The first
run compiles, with an empty cache of kernels; the later ones do not. Their means must agree.
"""

import importlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import arviz
import numpy as np
import nutpie
import torch

import aleator as al
from aleator import distributions as D

# Before JAX counts its threads.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
jax: Any = importlib.import_module("jax")
numpyro: Any = importlib.import_module("numpyro")
jnp, dist = jax.numpy, importlib.import_module("numpyro.distributions")

CHAINS, DRAWS, LATER_RUNS = 4, 1000, 3
EFFECTS, ERRORS = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
STATES = 3
CENTRES, STAYING = np.array([-3.0, 0, 3]), 1 + 4 * np.eye(STATES)
Draws = dict[str, Any]


def simulated(sequences: int, steps: int) -> Any:
    generator, readings = np.random.default_rng(0), np.empty((sequences, steps))
    for row in readings:
        state = 0
        for t in range(steps):
            state = generator.choice(STATES, p=0.05 + 0.85 * np.eye(STATES)[state])
            row[t] = generator.normal(CENTRES[state], 1)
    return readings


def schools(graph: al.Graph) -> None:
    plate = al.Plate("schools", 8)
    effect, error = (al.independent(t, 0, plate) for t in SCHOOLS)
    mu, tau = graph.sample("mu", D.Normal(0.0, 5.0)), graph.sample("tau", D.HalfCauchy(5.0))
    eta = graph.sample("eta", D.Normal(0.0, 1.0), plates=[plate])
    graph.observe("effect", D.Normal(mu + tau * eta, error), effect)


def their_schools() -> None:
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.HalfCauchy(5.0))
    with numpyro.plate("schools", 8):
        eta = numpyro.sample("eta", dist.Normal(0.0, 1.0))
        numpyro.sample("effect", dist.Normal(mu + tau * eta, ERRORS), obs=EFFECTS)


def chains(graph: al.Graph, staying: torch.Tensor, readings: torch.Tensor) -> None:
    sequences = al.Plate("sequences", len(readings))
    moves = graph.sample("moves", D.Dirichlet(staying))
    # The means are in order, so that the states cannot swap.
    gaps = graph.sample("gaps", D.LogNormal(torch.ones(STATES - 1), 0.3))
    means = torch.cat([graph.sample("lowest", D.Normal(-3.0, 1.0))[None], gaps]).cumsum(0)
    scale, chances = graph.sample("scale", D.HalfNormal(2.0)), moves[0]
    for reading in al.independent(readings, 0, sequences):
        state = graph.sample("state", D.Categorical(chances), plates=[sequences])
        graph.observe("reading", D.Normal(means[state], scale), reading)
        chances = moves[state]


def their_chains(readings: Any) -> None:
    """By the scaled forward algorithm, written by hand."""
    moves = numpyro.sample("moves", dist.Dirichlet(STAYING).to_event(1))
    gaps = numpyro.sample("gaps", dist.LogNormal(jnp.ones(STATES - 1), 0.3).to_event(1))
    means = jnp.append(numpyro.sample("lowest", dist.Normal(-3.0, 1.0)), gaps).cumsum()
    seen = dist.Normal(means, numpyro.sample("scale", dist.HalfNormal(2.0))).log_prob(
        readings.T[..., None]
    )
    largest = jax.lax.stop_gradient(seen.max(-1, keepdims=True))

    def move(chances: Any, likelihood: Any) -> Any:
        joint = chances * likelihood
        return joint / joint.sum(1, keepdims=True) @ moves, joint.sum(1)

    totals = jax.lax.scan(move, jnp.tile(moves[0], (len(readings), 1)), jnp.exp(seen - largest))[1]
    numpyro.factor("readings", jnp.log(totals).sum() + largest.sum())


SCHOOLS = [torch.from_numpy(array) for array in (EFFECTS, ERRORS)]


def ours(model: Callable[[al.Graph], None]) -> Callable[[int], Draws]:
    density = al.LogDensity(model)
    compiled = nutpie.compiled_pyfunc.from_pyfunc(
        density.dimension,
        lambda: density,
        lambda *seeds: lambda u: {"u": u},
        [np.dtype(float)],
        [(density.dimension,)],
        ["u"],
    )

    def sample(seed: int) -> Draws:
        trace = nutpie.sample(
            compiled,
            draws=DRAWS,
            tune=DRAWS,
            chains=CHAINS,
            cores=1,
            seed=seed,
            save_warmup=False,
            progress_bar=False,
        )
        return {k: v.numpy() for k, v in density.constrain(trace.posterior["u"].values).items()}

    return sample


def theirs(model: Callable[[], None]) -> Callable[[int], Draws]:
    """One jitted function for a whole chain, since `MCMC.run` compiles again in each call."""

    @jax.jit  # type: ignore[untyped-decorator]
    def one_chain(key: Any) -> Any:
        kernel = numpyro.infer.NUTS(model)
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=DRAWS, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    def sample(seed: int) -> Draws:
        chains = [one_chain(key) for key in jax.random.split(jax.random.key(seed), CHAINS)]
        return {name: np.stack([one[name] for one in chains]) for name in chains[0]}

    return sample


def rates(make: Callable[[], Callable[[int], Draws]]) -> tuple[float, float, Any]:
    """With compiling and without; and the summary of the last run."""
    start, found = time.perf_counter(), []
    sample = make()
    for seed in range(1 + LATER_RUNS):
        draws = sample(seed)
        seconds = time.perf_counter() - start
        summary = arviz.summary(arviz.from_dict({"posterior": draws}), round_to="none")
        found.append(summary["ess_bulk"].min() / seconds)
        start = time.perf_counter()
    return found[0], statistics.median(found[1:]), summary.sort_index()


def compare(title: str, model: Callable[[al.Graph], None], twin: Callable[[], None]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ALEATOR_KERNEL_CACHE"] = cache
        (*own, a), (*peer, b) = rates(lambda: ours(model)), rates(lambda: theirs(twin))
    assert (abs(a["mean"] - b["mean"]) < 5 * np.hypot(a["mcse_mean"], b["mcse_mean"])).all()
    for words, x, y in zip(("with", "without"), own, peer, strict=True):
        print(f"{title}, {words} compiling: {x:.0f} a second, {x / y:.2f} times NumPyro's {y:.0f}")


def main() -> None:
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    numpyro.enable_x64()
    compare("Eight schools", schools, their_schools)
    for sequences, steps in ((1, 300), (40, 50)):
        readings = simulated(sequences, steps)
        compare(
            f"Hidden Markov chains: {sequences} of {steps} steps",
            partial(chains, staying=torch.from_numpy(STAYING), readings=torch.from_numpy(readings)),
            partial(their_chains, readings),
        )


if __name__ == "__main__":
    main()
