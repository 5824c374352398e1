"""Times a gradient of two latent-variable models: by hand, by Marginalize, and by Pyro.

Usage: ALEATOR_PEERS=1 ./dev python benchmarks/elimination.py

They take turns in short blocks, on one thread, and are first checked to give the same gradient.
"""

import importlib
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from measures import peak_bytes, seconds

import aleator as al

STATES, SEQUENCES = 16, 32
POINTS, COMPONENTS, DIMENSIONS = 10_000, 8, 2
Loss = Callable[[], torch.Tensor]
Model = tuple[list[torch.Tensor], dict[str, Loss]]
pyro: Any = importlib.import_module("pyro")


def by_pyro(model: Callable[[], None], size: int) -> Loss:
    elbo = pyro.infer.TraceEnum_ELBO(max_plate_nesting=1)
    enumerated = pyro.infer.config_enumerate(model)
    return lambda: elbo.differentiable_loss(enumerated, lambda: None) / size


def with_each_library(loss: Callable[[Any], torch.Tensor]) -> dict[str, Loss]:
    return {
        "Aleator": lambda: loss(al.distributions),
        "Aleator with torch's distributions": lambda: loss(torch.distributions),
    }


def hidden_markov_model(steps: int) -> Model:
    start, means = (torch.randn(STATES, requires_grad=True) for _ in range(2))
    moves, series = torch.randn(STATES, STATES, requires_grad=True), torch.randn(SEQUENCES, steps)

    def by_hand() -> torch.Tensor:
        emitted = torch.distributions.Normal(means, 1.0).log_prob(series[..., None]).unbind(1)
        log_moves, alpha = moves.log_softmax(1), start.log_softmax(0) + emitted[0]
        for row in emitted[1:]:
            alpha = (alpha[:, :, None] + log_moves).logsumexp(1) + row
        return torch.neg(alpha.logsumexp(1).mean())

    def marginalized(distributions: Any) -> torch.Tensor:
        graph, data, exact = al.Graph(), al.Plate("sequences", SEQUENCES), al.Marginalize()
        logits = al.expand(start, data)
        for x in al.independent(series, 0, data):
            z = graph.sample("z", distributions.Categorical(logits=logits), exact)
            graph.observe("x", distributions.Normal(means[z], 1.0), x)
            logits = moves[z]
        graph.add_cost("nll", -graph.log_marginal())
        return graph.surrogate()

    def pyro_model() -> None:
        logits = start
        with pyro.plate("sequences", SEQUENCES):
            for t in pyro.markov(range(steps)):
                z = pyro.sample(f"z{t}", pyro.distributions.Categorical(logits=logits))
                pyro.sample(f"x{t}", pyro.distributions.Normal(means[z], 1.0), obs=series[:, t])
                logits = moves[z]

    peer = {"Pyro": by_pyro(pyro_model, SEQUENCES)}
    return [start, moves, means], {"by hand": by_hand} | with_each_library(marginalized) | peer


def cost_at_each_step(steps: int) -> Model:
    moves, series = torch.randn(STATES, STATES, requires_grad=True), torch.randn(SEQUENCES, steps)
    means = torch.randn(STATES, requires_grad=True)

    def by_hand() -> torch.Tensor:
        chances, errors = moves.softmax(1), (series[..., None] - means).square().mean(0)
        belief, total = chances[0], torch.zeros(())
        for row in errors.unbind():
            total, belief = total + belief @ row, belief @ chances
        return total

    def marginalized() -> torch.Tensor:
        graph, logits, exact = al.Graph(), moves[0], al.Marginalize()
        for x in al.independent(series, 0, "sequences"):
            z = graph.sample("z", al.distributions.Categorical(logits=logits), exact)
            graph.add_cost("error", (x - means[z]).square())
            logits = moves[z]
        return graph.surrogate()

    return [moves, means], {"by hand": by_hand, "Aleator": marginalized}


def mixture() -> Model:
    mix, points = torch.randn(COMPONENTS, requires_grad=True), torch.randn(POINTS, DIMENSIONS)
    means, log_scales = (torch.randn(COMPONENTS, DIMENSIONS, requires_grad=True) for _ in range(2))

    def by_hand() -> torch.Tensor:
        each = torch.distributions.Normal(means, log_scales.exp()).log_prob(points[:, None]).sum(2)
        return torch.neg((mix.log_softmax(0) + each).logsumexp(1).mean())

    def marginalized(distributions: Any) -> torch.Tensor:
        graph, data = al.Graph(), al.Plate("points", POINTS)
        prior = distributions.Categorical(logits=al.expand(mix, data))
        z = graph.sample("z", prior, al.Marginalize())
        graph.observe(
            "x",
            distributions.Normal(means[z], log_scales[z].exp()),
            al.independent(points, 0, data),
        )
        graph.add_cost("nll", -graph.log_marginal())
        return graph.surrogate()

    def pyro_model() -> None:
        with pyro.plate("points", POINTS):
            z = pyro.sample("z", pyro.distributions.Categorical(logits=mix))
            normal = pyro.distributions.Normal(means[z], log_scales[z].exp())
            pyro.sample("x", normal.to_event(1), obs=points)

    peer = {"Pyro": by_pyro(pyro_model, POINTS)}
    return [mix, means, log_scales], {"by hand": by_hand} | with_each_library(marginalized) | peer


def compare(title: str, model: Model, rounds: int) -> None:
    parameters, losses = model

    def gradient(name: str) -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(losses[name](), parameters)

    times: dict[str, list[float]] = {name: [] for name in losses}
    for name in losses:
        for found, exact in zip(gradient(name), gradient("by hand"), strict=True):
            torch.testing.assert_close(found, exact, rtol=0, atol=2e-3 * float(exact.abs().max()))
    for _ in range(rounds):
        for name, taken in times.items():
            taken.extend(seconds(partial(gradient, name)) for _ in range(3))
    print(title)
    for name, taken in times.items():
        ratio = statistics.median(taken) / statistics.median(times["by hand"])
        megabytes = peak_bytes(partial(gradient, name)) / 1e6
        print(
            f"  {name}: {statistics.median(taken) * 1e3:.1f} ms, {ratio:.2f}x; {megabytes:.2f} MB"
        )


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    compare("Hidden Markov model, 100 steps", hidden_markov_model(100), 10)
    compare("Hidden Markov model, 1,000 steps", hidden_markov_model(1000), 2)
    compare("A cost at each of 100 steps", cost_at_each_step(100), 10)
    compare("A cost at each of 1,000 steps", cost_at_each_step(1000), 3)
    compare("Gaussian mixture", mixture(), 20)


if __name__ == "__main__":
    main()
