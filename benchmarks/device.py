"""Training steps on a device, uncompiled and compiled, beside the same steps in plain torch.

Usage: ./dev python benchmarks/device.py [DEVICE]
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

import aleator as al
from aleator.distributions import Bernoulli

Model = Callable[[al.Graph], None]
Step = Callable[[], object]
SAMPLES = 8


def log_prob(logits: Tensor, z: Tensor) -> Tensor:
    return F.logsigmoid(logits * (2 * z - 1))


def backward_with_scores(cost: Tensor, log_q: Tensor) -> None:
    """The score function with a leave-one-out baseline. The samples lie along dimension 0."""
    advantage = (cost - cost.mean(0)).detach() * (SAMPLES / (SAMPLES - 1))
    (cost + advantage * log_q).mean().backward()


def vae(device: torch.device) -> tuple[Model, Step]:
    encoder, decoder = (
        torch.nn.Sequential(torch.nn.Linear(a, 256), torch.nn.ReLU(), torch.nn.Linear(256, b)).to(
            device
        )
        for a, b in [(784, 64), (64, 784)]
    )
    batch = torch.rand(128, 784).to(device)

    def model(graph: al.Graph) -> None:
        x = al.independent(batch, 0, "data")
        z = graph.sample("z", Bernoulli(logits=encoder(x)))
        graph.add_cost("error", (decoder(z) - x).square().sum())

    def by_hand() -> None:
        logits = encoder(batch)
        z = torch.bernoulli(logits.detach().sigmoid().expand(SAMPLES, -1, -1))
        backward_with_scores((decoder(z) - batch).square().sum(2), log_prob(logits, z).sum(2))

    return model, by_hand


def chain(device: torch.device) -> tuple[Model, Step]:
    weight = torch.tensor(0.5, device=device, requires_grad=True)

    def model(graph: al.Graph) -> None:
        state = weight.new_ones(())
        for _ in range(100):
            state = (graph.sample("z", Bernoulli(logits=state * weight)) - state).tanh()
        graph.add_cost("end", state.square())

    def by_hand() -> None:
        state, log_q = weight.new_ones(SAMPLES), weight.new_zeros(SAMPLES)
        for _ in range(100):
            logits = state * weight
            z = torch.bernoulli(logits.detach().sigmoid())
            state, log_q = (z - state).tanh(), log_q + log_prob(logits, z)
        backward_with_scores(state.square(), log_q)

    return model, by_hand


def seconds(step: Step, device: torch.device, calls: int = 10) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
    # A read waits for all the work that is queued.
    torch.zeros((), device=device).item()
    return (time.perf_counter() - start) / calls


def compare(name: str, model: Model, by_hand: Step, device: torch.device) -> None:
    def uncompiled() -> None:
        graph = al.Graph(SAMPLES)
        model(graph)
        graph.backward()

    compiled = al.compile(model, SAMPLES)
    steps: list[Step] = [by_hand, uncompiled, compiled]
    # They take turns, so that a drift in the machine's speed meets all. The first round warms up.
    rounds = [[seconds(step, device) for step in steps] for _ in range(10)][1:]
    hand, *ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    ratios = " | ".join(f"{time / hand:.2f}" for time in ours)
    reason = compiled.why_uncompiled or compiled.why_unfused
    print(f"| {name} | {1e3 * hand:.2f} | {ratios} | {compiled.backend} {reason}|")


def main() -> None:
    device = torch.device(sys.argv[1] if len(sys.argv) > 1 else "cpu")
    print("| Step | By hand, ms | Uncompiled, over that | Compiled, over that | Back end |")
    print("|---|--:|--:|--:|---|")
    compare("A discrete VAE", *vae(device), device)
    compare("A chain of 100 draws", *chain(device), device)


if __name__ == "__main__":
    main()
