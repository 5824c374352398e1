"""Models, each beside a twin in JAX that has the same estimator."""

import importlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

import aleator as al
from aleator.distributions import (
    Bernoulli,
    Binomial,
    Categorical,
    Exponential,
    Normal,
    OneHotCategorical,
    kl_divergence,
)

jax: Any = importlib.import_module("jax")
jnp: Any = jax.numpy


@dataclass
class Pair:
    parameters: list[torch.Tensor]
    model: Callable[[al.Graph], None]
    # Of the parameters and a random key.
    surrogate: Callable[[Any, Any], Any]
    particles: int = 1


def advantage(costs: Any) -> Any:
    """Each cost less the mean of the others along the last dimension."""
    samples = costs.shape[-1]
    return jax.lax.stop_gradient(costs - costs.mean(-1, keepdims=True)) * samples / (samples - 1)


def coins(logits: Any, uniform: Any) -> tuple[Any, Any]:
    ones = (uniform < jax.nn.sigmoid(logits)).astype(jnp.float32)
    return ones, jax.nn.log_sigmoid((2 * ones - 1) * logits)


def scored(costs: Any, log_probs: Any) -> Any:
    """The surrogate of a [steps, particles] table of costs, each downstream of its row's draws."""
    to_go = jax.lax.cumsum(costs, reverse=True)
    return (costs + advantage(to_go) * log_probs).sum() / costs.shape[1]


def chain(steps: int, particles: int) -> Pair:
    weight, bias = (torch.tensor(x, requires_grad=True) for x in (0.5, -0.2))

    def model(graph: al.Graph) -> None:
        state = torch.ones(())
        for _ in range(steps):
            state = (graph.sample("z", Bernoulli(logits=state * weight + bias)) - state).tanh()
            graph.add_cost("cost", state.square())

    def surrogate(parameters: Any, key: Any) -> Any:
        def move(state: Any, uniform: Any) -> Any:
            ones, log_prob = coins(state * parameters[0] + parameters[1], uniform)
            state = jnp.tanh(ones - state)
            return state, (state**2, log_prob)

        noise = jax.random.uniform(key, (steps, particles))
        return scored(*jax.lax.scan(move, jnp.ones(particles), noise)[1])

    return Pair([weight, bias], model, surrogate, particles)


def births_and_deaths(events: int, particles: int) -> Pair:
    """Gillespie's direct method: a pathwise wait, and a scored choice of event."""
    rates = torch.tensor([1.0, 0.1], requires_grad=True)

    def model(graph: al.Graph) -> None:
        size, (births, mortality) = torch.tensor(10.0), rates
        for _ in range(events):
            total = births + mortality * size
            born = graph.sample("born", Bernoulli(probs=births / total))
            size = size + 2 * born - 1
            graph.add_cost("area", size * graph.sample("wait", Exponential(total)))

    def surrogate(parameters: Any, key: Any) -> Any:
        births, mortality = parameters[0]

        def move(size: Any, noise: Any) -> Any:
            total = births + mortality * size
            chance = births / total
            born = noise[0] < chance
            size = size + 2 * born - 1
            log_prob = jnp.log(jnp.where(born, chance, 1 - chance))
            return size, (size * noise[1] / total, log_prob)

        first, second = jax.random.split(key)
        shape = (events, particles)
        noise = jax.random.uniform(first, shape), jax.random.exponential(second, shape)
        return scored(*jax.lax.scan(move, jnp.full(particles, 10.0, "float32"), noise)[1])

    return Pair([rates], model, surrogate, particles)


def barrier_option(particles: int) -> Pair:
    volatility, steps = torch.tensor(0.2, requires_grad=True), 12

    def model(graph: al.Graph) -> None:
        price, alive = torch.tensor(100.0), torch.tensor(True)
        move = Normal((0.05 - volatility**2 / 2) / steps, volatility / steps**0.5)
        for _ in range(steps):
            price = price * graph.sample("move", move).exp()
            with graph.soften(0.5):
                alive = alive & (price < 120)
        graph.add_cost("payoff", (price - 100).relu() * alive)

    def surrogate(parameters: Any, key: Any) -> Any:
        drift, scale = (0.05 - parameters[0] ** 2 / 2) / steps, parameters[0] / steps**0.5

        def move(state: Any, noise: Any) -> Any:
            price = state[0] * jnp.exp(drift + scale * noise[0])
            below, log_prob = coins((120 - price) / 0.5, noise[1])
            return (price, state[1] * below, state[2] + log_prob), None

        first, second = jax.random.split(key)
        shape = (steps, particles)
        noise = jax.random.normal(first, shape), jax.random.uniform(second, shape)
        start = jnp.full(particles, 100.0, "float32"), jnp.ones(particles), jnp.zeros(particles)
        price, alive, log_prob = jax.lax.scan(move, start, noise)[0]
        payoff = jax.nn.relu(price - 100) * alive
        return (payoff + advantage(payoff) * log_prob).mean()

    return Pair([volatility], model, surrogate, particles)


def epidemic(particles: int) -> Pair:
    beta, days, recovery = torch.tensor(0.25, requires_grad=True), 100, 0.095

    def model(graph: al.Graph) -> None:
        s, i = torch.tensor(990.0), torch.tensor(10.0)
        for _ in range(days):
            chance = -torch.expm1(-beta * i / 1000)
            ill = graph.sample("ill", Binomial(s, probs=chance), al.Smoothed())
            well = graph.sample("well", Binomial(i, probs=recovery), al.Smoothed())
            s, i = s - ill, i + ill - well
            graph.add_cost("infected", i / 1000)

    def surrogate(parameters: Any, key: Any) -> Any:
        def smoothed(key: Any, trials: Any, chance: Any) -> Any:
            count = jax.random.binomial(key, *jax.lax.stop_gradient((trials, chance)))
            mean = jnp.maximum(trials * chance, 1e-30)
            return count + count * (jnp.log(mean) - jax.lax.stop_gradient(jnp.log(mean)))

        def day(state: Any, keys: Any) -> Any:
            s, i = state
            ill = smoothed(keys[0], s, -jnp.expm1(-parameters[0] * i / 1000))
            s, i = s - ill, i + ill - smoothed(keys[1], i, recovery)
            return (s, i), i.mean() / 1000

        start = jnp.full(particles, 990.0, "float32"), jnp.full(particles, 10.0, "float32")
        return jax.lax.scan(day, start, jax.random.split(key, (days, 2)))[1].sum()

    return Pair([beta], model, surrogate, particles)


def agents(particles: int) -> Pair:
    count, days, rate = 10_000, 10, torch.tensor(0.1, requires_grad=True)
    contacts, first = torch.randint(count, (count, 8)), (torch.rand(count) < 0.01).float()

    def model(graph: al.Graph) -> None:
        ill = first
        for _ in range(days):
            chance = -torch.expm1(-rate * ill[contacts].sum(-1) - 1e-3)
            ill = ill + (1 - ill) * graph.sample("caught", Bernoulli(probs=chance))
            graph.add_cost("ill", ill.mean())

    def surrogate(parameters: Any, key: Any) -> Any:
        def day(ill: Any, uniform: Any) -> Any:
            chance = -jnp.expm1(-parameters[0] * ill[:, contacts.numpy()].sum(-1) - 1e-3)
            caught = uniform < chance
            ill = ill + (1 - ill) * caught
            return ill, (ill.mean(1), jnp.log(jnp.where(caught, chance, 1 - chance)).sum(1))

        noise = jax.random.uniform(key, (days, particles, count))
        return scored(*jax.lax.scan(day, jnp.tile(first.numpy(), (particles, 1)), noise)[1])

    return Pair([rate], model, surrogate, particles)


def recurrent_network(particles: int) -> Pair:
    steps, units = 100, 20
    weight, bias = (torch.randn(s).mul(0.3).requires_grad_() for s in ([units, units], [units]))

    def model(graph: al.Graph) -> None:
        state = torch.zeros(units)
        for _ in range(steps):
            state = graph.sample("units", Bernoulli(logits=weight @ state + bias))
            graph.add_cost("activity", (state.mean() - 0.3).square())

    def surrogate(parameters: Any, key: Any) -> Any:
        def move(state: Any, uniform: Any) -> Any:
            state, log_prob = coins(state @ parameters[0].T + parameters[1], uniform)
            return state, ((state.mean(1) - 0.3) ** 2, log_prob.sum(1))

        noise = jax.random.uniform(key, (steps, particles, units))
        return scored(*jax.lax.scan(move, jnp.zeros((particles, units)), noise)[1])

    return Pair([weight, bias], model, surrogate, particles)


def three_coins() -> Pair:
    eta, targets = torch.tensor(0.3, requires_grad=True), torch.tensor([0.6, 0.51, 0.48])

    def model(graph: al.Graph) -> None:
        b = graph.sample("b", Bernoulli(logits=eta.expand(3)), al.ScoreFunction(4))
        graph.add_cost("cost", (b - targets).square().sum())

    def surrogate(parameters: Any, key: Any) -> Any:
        ones, log_prob = coins(parameters[0], jax.random.uniform(key, (4, 3)))
        costs = ((ones - targets.numpy()) ** 2).sum(1)
        return (costs + advantage(costs) * log_prob.sum(1)).mean()

    return Pair([eta], model, surrogate)


def hidden_markov(sequences: int, steps: int, states: int) -> Pair:
    shapes = [states], [states, states], [states]
    start, moves, means = (torch.randn(shape, requires_grad=True) for shape in shapes)
    series = torch.randn(sequences, steps)

    def model(graph: al.Graph) -> None:
        data = al.Plate("sequences", sequences)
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

    return Pair([start, moves, means], model, surrogate)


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

    return Pair([p for layer in layers for p in layer.parameters()], model, surrogate)
