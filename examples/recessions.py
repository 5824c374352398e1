"""A hidden Markov model finds the recessions of the United States, from GDP and unemployment.

Usage: ./dev python examples/recessions.py [--picture FILE]

The picture needs matplotlib.
"""

import argparse
import importlib
from pathlib import Path

import torch
from torch import nn

import aleator as al
from aleator.distributions import Categorical, Normal


def economy() -> tuple[torch.Tensor, torch.Tensor]:
    """Each quarter's date; and its growth and its change in unemployment, in percent."""
    lines = (Path(__file__).parent / "data/us_economy.txt").read_text().splitlines()[1:]
    table = torch.tensor([[float(word) for word in line.split()] for line in lines])
    year, quarter, gdp, unemployment = table.T
    return (year + (quarter - 1) / 4)[1:], torch.stack([100 * gdp.log(), unemployment], 1).diff(
        dim=0
    )


class Regimes(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.moves = nn.Parameter(torch.eye(2))
        # The second regime starts with less growth, so it becomes the recession.
        self.means = nn.Parameter(torch.tensor([[1.0, 0.0], [0.0, 0.0]]))
        self.log_scales = nn.Parameter(torch.zeros(2))

    def forward(self, graph: al.Graph, quarters: torch.Tensor) -> list[torch.Tensor]:
        logits, regimes, exact = torch.zeros(2), [], al.Marginalize()
        for quarter in quarters:
            regime = graph.sample("regime", Categorical(logits=logits), exact)
            graph.observe("quarter", Normal(self.means[regime], self.log_scales.exp()), quarter)
            logits = self.moves[regime]
            regimes.append(regime)
        return regimes


def fit(quarters: torch.Tensor, steps: int = 150) -> tuple[float, torch.Tensor, torch.Tensor]:
    """The log-likelihood, each quarter's chance of a recession, and the likeliest history."""
    model = Regimes()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(steps):
        graph = al.Graph()
        model(graph, quarters)
        graph.add_cost("nll", -graph.log_marginal())
        optimiser.zero_grad()
        graph.backward()
        optimiser.step()
    with torch.no_grad():
        graph = al.Graph()
        chances = torch.stack([graph.posterior(regime)[1] for regime in model(graph, quarters)])
        history = torch.stack(graph.decode()["regime"])
        return float(graph.log_marginal()), al.unwrap(chances), al.unwrap(history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("out/recessions.svg"))
    picture = parser.parse_args().picture
    dates, quarters = economy()
    log_likelihood, chances, history = fit(quarters)
    print(f"log-likelihood: {log_likelihood:.1f}")
    print("recessions began in:", *dates[1:][history.diff() > 0].int().tolist())

    figure = importlib.import_module("matplotlib.figure").Figure(figsize=(9, 4.5))
    above, below = figure.subplots(2, sharex=True)
    above.plot(dates, quarters[:, 0])
    above.set(ylabel="growth of GDP, %", title="Shaded: the likeliest history's recessions")
    below.plot(dates, chances)
    below.set(ylabel="chance of recession")
    for axes in (above, below):
        axes.fill_between(
            dates, 0, 1, where=history == 1, alpha=0.2, transform=axes.get_xaxis_transform()
        )
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"picture: {picture}")


if __name__ == "__main__":
    main()
