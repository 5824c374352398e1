"""A particle filter finds the level of the Nile, and fits how fast that level drifts.

Usage: ALEATOR_EXTRAS=1 ./dev python examples/nile.py [--picture FILE]

It needs matplotlib and tqdm.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import trange

import aleator as al
from aleator.distributions import Normal

# The yearly flow at Aswan, in 10^8 cubic metres. See data/README.md.
YEARS, FLOWS = torch.tensor(
    np.loadtxt(Path(__file__).parent / "data/nile.txt", skiprows=1).T
).float()
# The variances of a reading and of a year's drift at which the exact likelihood is largest.
BEST = torch.tensor([15099.0, 1469.1])


def model(graph: al.Graph, variances: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """For each year: the level given the years so far, the level given all, and the sample size."""
    noise, drift = variances.sqrt()
    law, levels, filtered, sizes = Normal(0.0, 1e7**0.5), [], [], []
    for flow in FLOWS:
        levels.append(graph.sample("level", law))
        graph.observe("flow", Normal(levels[-1], noise), flow)
        filtered.append(graph.expect(levels[-1]))
        sizes.append(graph.resample(below=0.5))
        law = Normal(levels[-1], drift)
    return torch.stack(filtered), graph.expect(torch.stack(levels)), torch.stack(sizes)


def fit(steps: int = 300) -> torch.Tensor:
    log_variances = torch.tensor([5000.0, 5000.0]).log().requires_grad_()

    def loss(graph: al.Graph) -> None:
        model(graph, log_variances.exp())
        graph.add_cost("nll", -graph.log_marginal())

    step = al.compile(loss, particles=4000)
    optimiser = torch.optim.Adam([log_variances], lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in trange(steps, desc="maximum likelihood"):
        optimiser.zero_grad()
        step()
        optimiser.step()
        schedule.step()
    return log_variances.detach().exp()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("out/nile.svg"))
    picture = parser.parse_args().picture
    torch.manual_seed(0)
    noise, drift = fit()
    print(f"fitted variances: {noise:.0f} and {drift:.0f}; the best are 15099 and 1469")
    graph = al.Graph(particles=400_000)
    filtered, smoothed, sizes = model(graph, BEST)
    print(f"log-likelihood at the best: {graph.log_marginal():.2f}; exactly, -641.5856")

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes: Any = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    axes[0].plot(YEARS, FLOWS, "k.", label="flow")
    axes[0].plot(YEARS, filtered, label="level, given the years so far")
    axes[0].plot(YEARS, smoothed, label="level, given all the years")
    axes[0].set(ylabel="10^8 cubic metres")
    axes[0].legend()
    axes[1].plot(YEARS, sizes)
    axes[1].set(ylabel="effective particles")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"picture: {picture}")


if __name__ == "__main__":
    main()
