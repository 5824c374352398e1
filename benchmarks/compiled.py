"""Times compiled steps from Python beside JAX's `jit` and `scan`, on one core.

Usage: ALEATOR_PEERS=1 ./dev python benchmarks/compiled.py

They take turns in short blocks. Each pair is first checked to give the same mean gradient.
"""

import importlib
import itertools
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from measures import seconds

import aleator as al
from aleator.distributions import Bernoulli, Categorical, Normal, OneHotCategorical, kl_divergence

# Before JAX counts its threads.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
jax: Any = importlib.import_module("jax")
jnp: Any = jax.numpy


@dataclass
class Pair:
    parameters: list[torch.Tensor]
    step: al.CompiledStep
    # Of the parameters and a random key.
    surrogate: Callable[[Any, Any], Any]


def advantage(costs: Any) -> Any:
    """Each cost less the mean of the others along the last dimension."""
    samples = costs.shape[-1]
    return jax.lax.stop_gradient(costs - costs.mean(-1, keepdims=True)) * samples / (samples - 1)


def coins(logits: Any, uniform: Any) -> tuple[Any, Any]:
    ones = (uniform < jax.nn.sigmoid(logits)).astype(jnp.float32)
    return ones, jax.nn.log_sigmoid((2 * ones - 1) * logits)


def chain() -> Pair:
    weight, bias = (torch.tensor(x, requires_grad=True) for x in (0.5, -0.2))

    def model(graph: al.Graph) -> None:
        state = torch.ones(())
        for _ in range(1000):
            state = (graph.sample("z", Bernoulli(logits=state * weight + bias)) - state).tanh()
            graph.add_cost("cost", state.square())

    def surrogate(parameters: Any, key: Any) -> Any:
        def move(state: Any, uniform: Any) -> Any:
            ones, log_prob = coins(state * parameters[0] + parameters[1], uniform)
            state = jnp.tanh(ones - state)
            return state, (state**2, log_prob)

        costs, log_probs = jax.lax.scan(move, jnp.ones(4), jax.random.uniform(key, (1000, 4)))[1]
        return (costs + advantage(costs[::-1].cumsum(0)[::-1]) * log_probs).sum() / 4

    return Pair([weight, bias], al.compile(model, particles=4), surrogate)


def three_coins() -> Pair:
    eta, targets = torch.tensor(0.3, requires_grad=True), torch.tensor([0.6, 0.51, 0.48])

    def model(graph: al.Graph) -> None:
        b = graph.sample("b", Bernoulli(logits=eta.expand(3)), al.ScoreFunction(4))
        graph.add_cost("cost", (b - targets).square().sum())

    def surrogate(parameters: Any, key: Any) -> Any:
        ones, log_prob = coins(parameters[0], jax.random.uniform(key, (4, 3)))
        costs = ((ones - targets.numpy()) ** 2).sum(1)
        return (costs + advantage(costs) * log_prob.sum(1)).mean()

    return Pair([eta], al.compile(model), surrogate)


def hidden_markov() -> Pair:
    start, moves, means = (torch.randn(s, requires_grad=True) for s in ([16], [16, 16], [16]))
    series = torch.randn(32, 100)

    def model(graph: al.Graph) -> None:
        data = al.Plate("sequences", 32)
        logits = al.expand(start, data)
        for x in al.independent(series, 0, data):
            z = graph.sample("z", Categorical(logits=logits), al.Marginalize())
            graph.observe("x", Normal(means[z], 1.0), x)
            logits = moves[z]
        graph.add_cost("nll", -graph.log_marginal())

    def surrogate(parameters: Any, _: Any) -> Any:
        emitted = jax.scipy.stats.norm.logpdf(series.numpy().T[..., None], parameters[2])
        log_moves = jax.nn.log_softmax(parameters[1])

        def forward(alpha: Any, row: Any) -> Any:
            return jax.nn.logsumexp(alpha[:, :, None] + log_moves, 1) + row, None

        first = jax.nn.log_softmax(parameters[0]) + emitted[0]
        return -jax.nn.logsumexp(jax.lax.scan(forward, first, emitted[1:])[0], 1).mean()

    return Pair([start, moves, means], al.compile(model), surrogate)


def vae() -> Pair:
    widths, images = [784, 512, 256, 200, 256, 512, 784], (torch.rand(100, 784) < 0.2).float()
    layers = [torch.nn.Linear(a, b) for a, b in itertools.pairwise(widths)]

    def network(x: torch.Tensor, first: int) -> torch.Tensor:
        y: torch.Tensor = layers[first + 2](layers[first + 1](layers[first](x).relu()).relu())
        return y

    def model(graph: al.Graph) -> None:
        x = al.independent(images, 0, "data")
        q = OneHotCategorical(logits=network(x, 0).view(20, 10))
        z = graph.sample("z", q, al.ScoreFunction(5))
        errors = torch.nn.functional.binary_cross_entropy_with_logits(
            network(z.flatten(), 3), x, reduction="none"
        )
        graph.add_cost("reconstruction", errors.sum())
        graph.add_cost("kl", kl_divergence(q, OneHotCategorical(logits=torch.zeros(10))).sum())

    def surrogate(parameters: Any, key: Any) -> Any:
        def network(x: Any, first: int) -> Any:
            for i in range(first, first + 3):
                x = (x if i == first else jax.nn.relu(x)) @ parameters[2 * i].T + parameters[
                    2 * i + 1
                ]
            return x

        log_q = jax.nn.log_softmax(network(images.numpy(), 0).reshape(100, 1, 20, 10))
        index = (
            jnp.exp(log_q).cumsum(-1)[..., :-1] < jax.random.uniform(key, (100, 5, 20, 1))
        ).sum(-1)
        z = jax.nn.one_hot(index, 10)
        logits = network(z.reshape(500, 200), 3).reshape(100, 5, 784)
        costs = (jax.nn.softplus(logits) - logits * images.numpy()[:, None]).sum(-1)
        kl = (jnp.exp(log_q) * (log_q + jnp.log(10))).sum() / 100
        return kl + (costs + advantage(costs) * (z * log_q).sum((2, 3))).mean()

    return Pair([p for layer in layers for p in layer.parameters()], al.compile(model), surrogate)


def compare(title: str, pair: Pair, block: int) -> None:
    @jax.jit  # type: ignore[untyped-decorator]
    def jax_step(parameters: Any, key: Any) -> Any:
        key, own = jax.random.split(key)
        return *jax.value_and_grad(pair.surrogate)(parameters, own), key

    arrays, key = [jnp.array(p.detach().numpy()) for p in pair.parameters], jax.random.key(0)

    def theirs() -> Any:
        nonlocal key
        _, gradients, key = jax_step(arrays, key)
        return gradients[-1].block_until_ready()

    def ours() -> Any:
        for parameter in pair.parameters:
            parameter.grad = None
        pair.step()
        return pair.parameters[-1].grad

    compiling = seconds(lambda: [ours() for _ in range(3)])
    print(f"{title}: compiled in {compiling:.2f} s, and by JAX in {seconds(theirs):.2f} s")
    a, b = (torch.tensor([way().tolist() for _ in range(100)]) for way in (ours, theirs))
    error = ((a.var(0) + b.var(0)) / 100).sqrt() + 1e-3 * b.abs().max()
    assert ((a.mean(0) - b.mean(0)).abs() < 6 * error).all() and pair.step.recordings == 1

    def each_of_a_block(way: Callable[[], Any]) -> float:
        return seconds(lambda: [way() for _ in range(block)]) / block

    times = [[each_of_a_block(way) for way in (ours, theirs)] for _ in range(40)]
    own, peer = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"  {own * 1e6:.1f} us, {own / peer:.2f} times JAX's {peer * 1e6:.1f} us")


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    compare("Three Bernoullis", three_coins(), 200)
    compare("The chain of 1,000 draws", chain(), 10)
    compare("The hidden Markov model", hidden_markov(), 2)
    compare("The discrete VAE", vae(), 1)


if __name__ == "__main__":
    main()
