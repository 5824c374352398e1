"""Calibrates a stochastic epidemic to the influenza of 1978 in an English boarding school.

Usage: ./dev python examples/outbreak.py [--picture FILE]

The picture needs matplotlib.
"""

import argparse
import importlib
from pathlib import Path

import torch

import aleator as al
from aleator.distributions import Binomial

# Boys in bed on each day from 22 January. See data/README.md.
IN_BED = torch.tensor([3.0, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4])
BOYS, STEPS_A_DAY = 763, 6


def simulate(graph: al.Graph, contact: torch.Tensor, recovery: torch.Tensor) -> torch.Tensor:
    """How many are ill on each day. Both rates are for a day."""
    susceptible, infected = BOYS - IN_BED[0], IN_BED[0]
    days, smoothed = [infected], al.Smoothed()
    recovers = -torch.expm1(-recovery / STEPS_A_DAY)
    for _ in IN_BED[1:]:
        for _ in range(STEPS_A_DAY):
            catches = -torch.expm1(-contact * infected / (BOYS * STEPS_A_DAY))
            ill = graph.sample("ill", Binomial(susceptible, probs=catches), smoothed)
            well = graph.sample("well", Binomial(infected, probs=recovers), smoothed)
            susceptible, infected = susceptible - ill, infected + ill - well
        days.append(infected)
    return torch.stack(days)


def fit(steps: int = 150) -> torch.Tensor:
    """The rates of contact and of recovery whose mean outbreak is closest to the real one."""
    log_rates = torch.tensor([1.0, 0.2]).log().requires_grad_()
    optimiser = torch.optim.Adam([log_rates], lr=0.05, betas=(0.8, 0.9))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        graph = al.Graph(particles=64)
        assert graph.particles is not None
        mean = al.mean(simulate(graph, *log_rates.exp()), graph.particles)
        graph.add_cost("error", (mean - IN_BED).square().mean())
        optimiser.zero_grad()
        graph.backward()
        optimiser.step()
        schedule.step()
    return log_rates.detach().exp()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("out/outbreak.svg"))
    picture = parser.parse_args().picture
    torch.manual_seed(0)
    contact, recovery = fit()
    print(f"contacts a day: {contact:.2f}; days in bed: {1 / recovery:.2f}")
    print(f"reproduction number: {contact / recovery:.2f}")

    runs = al.unwrap(simulate(al.Graph(particles=2000), contact, recovery))
    figure = importlib.import_module("matplotlib.figure").Figure(figsize=(7, 4))
    axes, days = figure.subplots(), range(len(IN_BED))
    low, high = runs.quantile(torch.tensor([0.05, 0.95]), 0)
    axes.fill_between(days, low, high, alpha=0.2, label="90% of simulated outbreaks")
    axes.plot(days, runs.mean(0), label="their mean")
    axes.plot(days, IN_BED, "ko", label="the school")
    axes.set(xlabel="days since 22 January 1978", ylabel="boys in bed")
    axes.legend()
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"picture: {picture}")


if __name__ == "__main__":
    main()
