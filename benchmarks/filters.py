"""Times the gradient of a particle filter beside hand-written JAX and torch, on one core.

Usage: ALEATOR_PEERS=1 ./dev python benchmarks/filters.py

The model is stochastic volatility, with 1,000 particles and 750 simulated returns. All have the
same estimator, and are first checked against quadrature. Each twin is timed with two ways of
resampling systematically, by bisection and by counting, and its faster one counts.
"""

import importlib
import math
import os
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from measures import seconds

import aleator as al
from aleator.distributions import Normal

# Before JAX counts its threads.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
jax: Any = importlib.import_module("jax")
jnp: Any = jax.numpy

PARTICLES, STEPS, ROUNDS = 1000, 750, 20
# The mean, the persistence and the scale of the logarithm of the variance.
THETA = [-1.0, 0.95, 0.3]


def volatility(graph: al.Graph, theta: torch.Tensor, returns: torch.Tensor | None) -> torch.Tensor:
    mean, persistence, scale = theta
    x, drawn = mean, []
    for t in range(STEPS):
        x = graph.sample("x", Normal(mean + persistence * (x - mean), scale))
        if returns is None:
            drawn.append(graph.sample("return", Normal(0.0, (x / 2).exp())))
        else:
            graph.observe("return", Normal(0.0, (x / 2).exp()), returns[t])
        graph.resample()
    return graph.log_marginal() if returns is not None else al.unwrap(torch.stack(drawn))


def by_quadrature(theta: torch.Tensor, returns: torch.Tensor) -> torch.Tensor:
    mean, persistence, scale = theta.double()
    grid = torch.linspace(-7, 5, 400, dtype=torch.float64)
    moves = Normal(mean + persistence * (grid[:, None] - mean), scale).log_prob(grid).softmax(1)
    chances, total = Normal(mean, scale).log_prob(grid).softmax(0), torch.zeros(())
    for likelihood in Normal(0.0, (grid / 2).exp()).log_prob(returns[:, None]).exp():
        joint = chances * likelihood
        chances, total = joint / joint.sum() @ moves, total + joint.sum().log()
    return total


def in_torch(theta: torch.Tensor, returns: torch.Tensor, bisects: bool) -> torch.Tensor:
    mean, persistence, scale = theta
    x, carried, total = mean.expand(PARTICLES), torch.zeros(PARTICLES), torch.zeros(())
    places, noise = torch.arange(PARTICLES), torch.randn(STEPS, PARTICLES)
    for square, normal, offset in zip(returns.square(), noise, torch.rand(STEPS), strict=True):
        x = mean + persistence * (x - mean) + scale * normal
        log_weights = carried - (x + square * (-x).exp()) / 2
        with torch.no_grad():
            total = total + log_weights.logsumexp(0)
            ends = log_weights.softmax(0).cumsum(0) * PARTICLES
            if bisects:
                parents = torch.searchsorted(ends, places + offset)
            else:
                counts = (ends + offset).long().bincount(minlength=PARTICLES + 1)
                parents = counts[:PARTICLES].cumsum(0)
            parents.clamp_max_(PARTICLES - 1)
        x, carried = x.gather(0, parents), log_weights.gather(0, parents)
        carried = carried - carried.detach()
    return total + carried.logsumexp(0)


def in_jax(theta: Any, returns: Any, key: Any, bisects: bool) -> Any:
    mean, persistence, scale = theta

    def move(state: Any, given: Any) -> Any:
        (x, carried), (square, normal, offset) = state, given
        x = mean + persistence * (x - mean) + scale * normal
        log_weights = carried - (x + square * jnp.exp(-x)) / 2
        fixed = jax.lax.stop_gradient(log_weights)
        log_sum = jax.nn.logsumexp(fixed)
        ends = jnp.cumsum(jnp.exp(fixed - log_sum)) * PARTICLES
        if bisects:
            parents = jnp.searchsorted(ends, jnp.arange(PARTICLES) + offset)
        else:
            counts = jnp.zeros(PARTICLES, jnp.int32).at[(ends + offset).astype(jnp.int32)].add(1)
            parents = jnp.cumsum(counts)
        parents = jnp.minimum(parents, PARTICLES - 1)
        return (x[parents], (log_weights - fixed)[parents]), log_sum

    first, second = jax.random.split(key)
    noise = jax.random.normal(first, (STEPS, PARTICLES)), jax.random.uniform(second, (STEPS,))
    start = jnp.full(PARTICLES, mean), jnp.zeros(PARTICLES)
    (_, carried), log_sums = jax.lax.scan(move, start, (returns**2, *noise))
    return log_sums.sum() + jax.nn.logsumexp(carried)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    theta = torch.tensor(THETA, requires_grad=True)
    returns = volatility(al.Graph(), theta.detach(), None)
    keys = iter(jax.random.split(jax.random.key(0), 4 * ROUNDS))

    def model(graph: al.Graph) -> None:
        graph.add_cost("log-likelihood", volatility(graph, theta, returns))

    def uncompiled() -> None:
        graph = al.Graph(PARTICLES)
        model(graph)
        graph.backward()

    def gradient_after(work: Callable[[], object]) -> Any:
        theta.grad = None
        work()
        return theta.grad

    def by_jax(bisects: bool) -> Callable[[], Any]:
        compiled = jax.jit(jax.grad(partial(in_jax, bisects=bisects)))
        arguments = jnp.array(THETA), jnp.array(returns.numpy())
        return lambda: compiled(*arguments, next(keys)).block_until_ready()

    def by_torch(bisects: bool) -> Callable[[], Any]:
        return lambda: torch.autograd.grad(in_torch(theta, returns, bisects), theta)[0]

    step = al.compile(model, PARTICLES)
    ways: dict[str, list[Callable[[], Any]]] = {
        "compiled": [partial(gradient_after, step)],
        "uncompiled": [partial(gradient_after, uncompiled)],
        "JAX": [by_jax(True), by_jax(False)],
        "torch": [by_torch(True), by_torch(False)],
    }
    start = sum(seconds(step) for _ in range(3))
    gradients: dict[Any, list[Any]] = {way: [] for some in ways.values() for way in some}
    times: dict[Any, list[float]] = {way: [] for way in gradients}
    for _ in range(ROUNDS):
        for way, found in gradients.items():
            times[way].append(seconds(lambda: found.append(way())))  # noqa: B023

    exact = torch.autograd.grad(by_quadrature(theta, returns), theta)[0]
    for found in gradients.values():
        table = torch.tensor([one.tolist() for one in found])
        assert ((table.mean(0) - exact).abs() < 5 * table.std(0) / math.sqrt(ROUNDS)).all()
    assert step.backend == "fused" and step.recordings == 1
    best = {name: min(statistics.median(times[way]) for way in ways[name]) for name in ways}
    for name, time in best.items():
        print(
            f"{name}: {time * 1e3:.0f} ms, {time / best['JAX']:.2f} of JAX's and "
            f"{time / best['torch']:.3f} of torch's"
        )
    print(
        f"The three calls up to a replay took {start:.1f} s; JAX's first took "
        f"{times[ways['JAX'][1]][0]:.1f} s"
    )


if __name__ == "__main__":
    main()
