"""Hamilton's model of the business cycle: an autoregression around a mean that switches.

Usage: ALEATOR_EXTRAS=1 ./dev python examples/hamilton.py [--picture FILE]

It needs matplotlib and tqdm. The model is from James Hamilton, "A New Approach to the Economic
Analysis of Nonstationary Time Series and the Business Cycle", Econometrica, 1989.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import trange

import aleator as al
from aleator.distributions import Bernoulli, Normal

# The quarterly growth of real GNP in the United States, in percent. See data/README.md.
YEAR, QUARTER, GROWTH = torch.tensor(
    np.loadtxt(Path(__file__).parent / "data/us_gnp.txt", skiprows=1).T
)
LAGS = 4
# The logits of a recession next quarter, after an expansion and after a recession; the mean growth
# in each; the logarithm of the noise's scale; and a coefficient for each lag.
ESTIMATES = torch.tensor(
    [0.095915, 0.754673, 1.163516, -0.358811, -0.262658, 0.013486, -0.057521, -0.246983, -0.212923],
    dtype=torch.float64,
)
ESTIMATES[:2] = ESTIMATES[:2].logit()


def model(graph: al.Graph, parameters: torch.Tensor) -> list[torch.Tensor]:
    """Each reading depends on five regimes. Aleator finds that, and sums them out exactly."""
    logits, means, log_scale, coefficients = parameters.split([2, 2, 1, LAGS])
    chances, scale, exact = logits.sigmoid(), log_scale[0].exp(), al.Marginalize()
    # The chain starts from its stationary law.
    chance = chances[0] / (1 + chances[0] - chances[1])
    recessions: list[torch.Tensor] = []
    gaps: list[torch.Tensor] = []
    for growth in GROWTH:
        recessions.append(graph.sample("recession", Bernoulli(chance), exact).long())
        mean, chance = means[recessions[-1]], chances[recessions[-1]]
        if len(gaps) >= LAGS:
            before = torch.stack(gaps[: -LAGS - 1 : -1])
            graph.observe("growth", Normal(mean + coefficients @ before, scale), growth)
        gaps.append(growth - mean)
    return recessions


def log_likelihood(parameters: torch.Tensor) -> float:
    graph = al.Graph()
    model(graph, parameters)
    return float(graph.log_marginal())


def fit(rounds: int = 10) -> torch.Tensor:
    parameters = torch.tensor([-1.0, 1, 1, 0, 0, 0, 0, 0, 0], dtype=torch.float64).requires_grad_()
    optimiser = torch.optim.LBFGS([parameters], max_iter=5, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        graph = al.Graph()
        model(graph, parameters)
        graph.add_cost("nll", -graph.log_marginal())
        optimiser.zero_grad()
        return graph.backward()

    for _ in trange(rounds, desc="maximum likelihood"):
        optimiser.step(loss)
    return parameters.detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("out/hamilton.svg"))
    picture = parser.parse_args().picture
    parameters = fit()
    print(f"log-likelihood: {log_likelihood(parameters):.5f}")
    print(f"at Hamilton's estimates: {log_likelihood(ESTIMATES):.5f}")
    graph = al.Graph()
    chances = torch.stack([graph.expect(recession) for recession in model(graph, parameters)])

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes: Any = figure.subplots(2, sharex=True)
    dates = YEAR + (QUARTER - 1) / 4
    axes[0].plot(dates, GROWTH)
    axes[0].set(ylabel="growth of GNP, %")
    axes[1].fill_between(dates, chances)
    axes[1].set(ylabel="chance of recession")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"picture: {picture}")


if __name__ == "__main__":
    main()
