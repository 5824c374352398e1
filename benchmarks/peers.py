"""Times a step on three Bernoullis that share a logit, with 4 samples, in each library.

Usage: ALEATOR_PEERS=1 ./dev python benchmarks/peers.py

Each runs in a process of its own, since Storchastic patches torch. They take turns in short blocks.
"""

import importlib
import multiprocessing
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import torch

SAMPLES = 4
TARGETS = torch.tensor([0.6, 0.51, 0.48])
Step = Callable[[torch.Tensor], object]


def by_hand() -> Step:
    def step(eta: torch.Tensor) -> None:
        coins = torch.distributions.Bernoulli(logits=eta.expand(3))
        b = coins.sample((SAMPLES,))
        cost = (b - TARGETS).square().sum(1)
        advantage = (cost - cost.mean()) / (SAMPLES - 1)
        advantage.dot(coins.log_prob(b).sum(1)).backward()

    return step


def aleator(distributions: Any = None) -> Step:
    al = importlib.import_module("aleator")
    bernoulli, estimator = (distributions or al.distributions).Bernoulli, al.ScoreFunction(SAMPLES)

    def step(eta: torch.Tensor) -> None:
        graph = al.Graph()
        b = graph.sample("b", bernoulli(logits=eta.expand(3)), estimator)
        graph.add_cost("cost", (b - TARGETS).square().sum())
        graph.backward()

    return step


def aleator_with_torch_distributions() -> Step:
    return aleator(torch.distributions)


def storchastic() -> Step:
    storch = importlib.import_module("storch")
    method = storch.method.ScoreFunction("b", n_samples=SAMPLES, baseline_factory="batch_average")

    def step(eta: torch.Tensor) -> None:
        b = method(torch.distributions.Bernoulli(logits=eta.expand(3)))
        storch.add_cost(torch.sum((b - TARGETS) ** 2, -1), "cost")
        storch.backward()

    return step


def pyro() -> Step:
    """It has no leave-one-out baseline, so this is the plain score function."""
    library = importlib.import_module("pyro")
    elbo = library.infer.Trace_ELBO(
        num_particles=SAMPLES, vectorize_particles=True, max_plate_nesting=0
    )
    bernoulli = library.distributions.Bernoulli

    def guide(eta: torch.Tensor) -> None:
        library.sample("b", bernoulli(logits=eta.expand(3)).to_event(1))

    def model(eta: torch.Tensor) -> None:
        # The guide's own distribution, so that the two densities cancel in the cost.
        b = library.sample("b", bernoulli(logits=eta.detach().expand(3)).to_event(1))
        library.factor("cost", -(b - TARGETS).square().sum(-1))

    return lambda eta: elbo.differentiable_loss(model, guide, eta).backward()


def serve(make: Callable[[], Step], pipe: Connection) -> None:
    torch.set_num_threads(1)
    step, eta = make(), torch.zeros((), requires_grad=True)
    while calls := pipe.recv():
        start = time.perf_counter()
        for _ in range(calls):
            step(eta)
        pipe.send((time.perf_counter() - start) / calls)


def main() -> None:
    context = multiprocessing.get_context("spawn")
    pipes = {}
    for make in (by_hand, aleator, aleator_with_torch_distributions, storchastic, pyro):
        pipes[make.__name__], theirs = context.Pipe()
        context.Process(target=serve, args=(make, theirs), daemon=True).start()
        theirs.close()
    times: dict[str, list[float]] = {name: [] for name in pipes}
    for _ in range(30):
        for name, pipe in pipes.items():
            pipe.send(100)
            times[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(0)
    took = {name: statistics.median(taken) for name, taken in times.items()}
    for name, seconds in took.items():
        print(
            f"{name}: {seconds * 1e6:.0f} us, {seconds / took['by_hand']:.2f}x by hand, "
            f"{took['storchastic'] / seconds:.1f}x as fast as Storchastic"
        )


if __name__ == "__main__":
    main()
