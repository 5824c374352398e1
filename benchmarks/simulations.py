"""Gradients of long discrete simulations: each estimator's variance times its time.

Usage: ALEATOR_EXTRAS=1 ./dev python benchmarks/simulations.py [PICTURE]

Every figure is for one path, of 1,000 that run at once on one thread. Each path has its own copy of
the parameters, so that its own gradient shows. Central differences are written by hand: they invert
common uniform numbers, and are charged only the time of two plain runs for each parameter.
"""

import importlib
import math
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from measures import seconds
from torch import Tensor

import aleator as al

PATHS, DAYS, RECOVERY = 1000, 100, -math.expm1(-0.1)
# Draws a Binomial from its name, its number of trials or None for one, and its chance.
Sampler = Callable[[str, Tensor | None, Tensor], Tensor]
# Yields its costs, given a sampler, a row of parameters, and something to merge states with.
Simulator = Callable[[Sampler, Any, Callable[[Tensor], Tensor]], list[Tensor]]


def walk(draw: Sampler, theta: Any, merge: Callable[[Tensor], Tensor]) -> list[Tensor]:
    x = torch.zeros(())
    for _ in range(100):
        x = merge(x + 2 * draw("up", None, torch.exp(-x / theta[0])) - 1)
    return [x**2]


def queue(draw: Sampler, theta: Any, merge: Callable[[Tensor], Tensor]) -> list[Tensor]:
    x = torch.zeros(())
    for _ in range(50):
        x = merge(x + 2 * draw("up", None, theta[0] / (theta[0] + x.clamp_max(25))) - 1)
    return [x]


def epidemic(people: float, first: float, draw: Sampler, beta: Any, _: object) -> list[Tensor]:
    s, i, costs = torch.tensor(people - first), torch.tensor(first), []
    recovery = torch.tensor(RECOVERY)
    for day in range(DAYS):
        ill = draw("ill", s, -torch.expm1(-beta[day % len(beta)] * i / people))
        s, i = s - ill, i + ill - draw("well", i, recovery)
        costs.append(i / people)
    return costs


def unmerged(state: Tensor) -> Tensor:
    return state


def through(graph: al.Graph, estimator: al.Estimator, library: Any = al.distributions) -> Sampler:
    return lambda name, n, p: graph.sample(
        name, library.Bernoulli(probs=p) if n is None else library.Binomial(n, probs=p), estimator
    )


def plainly(paths: int) -> Sampler:
    return lambda _, n, p: (
        torch.bernoulli(p.expand(paths))
        if n is None
        else torch.binomial(n.expand(paths), p.expand(paths))
    )


def by_inversion(_: str, n: Tensor | None, p: Tensor) -> Tensor:
    left = torch.rand(PATHS, dtype=torch.float64)
    if n is None:
        return (left < p).float()
    term, count = (1 - p.double()) ** n, torch.zeros(PATHS)
    for k in range(int(n.max())):
        left = left - term
        if not (left >= 0).any():
            break
        count, term = count + (left >= 0), term * (n - k) / (k + 1) * p / (1 - p)
    return count


@dataclass
class Model:
    simulate: Simulator
    parameters: Tensor
    step: float

    def gradients(self, estimator: Callable[[al.Plate], al.Estimator], merge: Any) -> Tensor:
        each = self.parameters.expand(PATHS, -1).clone().requires_grad_()
        graph, paths = al.Graph(), al.Plate("paths", PATHS)
        # Every draw is for each path, whatever its parameters.
        draw, everywhere = through(graph, estimator(paths)), al.wrap(torch.zeros(PATHS), [paths])

        def on_paths(name: str, n: Tensor | None, p: Tensor) -> Tensor:
            return draw(name, n, p if al.plates(p) else p + everywhere)

        for cost in self.simulate(on_paths, al.wrap(each, [paths]).unbind(), merge):
            graph.add_cost("cost", cost)
        graph.backward()
        assert each.grad is not None
        return each.grad * PATHS

    def differences(self) -> Tensor:
        columns = []
        for move in self.step * torch.eye(len(self.parameters)):
            seed, ends = int(torch.randint(2**31, ())), []
            for moved in (self.parameters + move, self.parameters - move):
                torch.manual_seed(seed)
                ends.append(torch.stack(self.simulate(by_inversion, moved, unmerged)).sum(0))
            columns.append((ends[0] - ends[1]) / (2 * self.step))
        return torch.stack(columns, 1)

    def plain_run(self) -> None:
        self.simulate(plainly(PATHS), self.parameters.unbind(), unmerged)


def compare(title: str, model: Model, rounds: int, names: list[str]) -> dict[str, float]:
    """Prints each way's figures, and returns its efficiency over the score function's."""
    ways: dict[str, Callable[[], Tensor]] = {
        "ScoreFunction": partial(
            model.gradients, lambda paths: al.ScoreFunction(1, al.LeaveOneOut(paths)), unmerged
        ),
        "Coupled": partial(model.gradients, lambda _: al.Coupled(), unmerged),
        "Coupled, with merge": partial(model.gradients, lambda _: al.Coupled(), al.merge),
        "Smoothed": partial(model.gradients, lambda _: al.Smoothed(), unmerged),
    }
    ways = {name: ways[name] for name in names}
    found: dict[str, list[Tensor]] = {name: [] for name in [*ways, "differences"]}
    times: dict[str, list[float]] = {name: [] for name in found}

    def keep(name: str) -> None:
        found[name].append(ways[name]())

    count = len(model.parameters)
    for turn in range(rounds):
        for name in ways:
            times[name].append(seconds(partial(keep, name)))
        times["differences"].append(2 * count * seconds(model.plain_run))
        if count == 1 or turn < 2:
            found["differences"].append(model.differences())
    products = {
        name: float(torch.cat(found[name]).var(0).sum()) * statistics.median(times[name])
        for name in found
    }
    print(title)
    for name, parts in found.items():
        each = torch.cat(parts).double()
        total, variance = each.sum(1), float(each.var(0).sum())
        print(
            f"  {name}: mean {total.mean():.4f} +- {total.std() / len(total) ** 0.5:.4f}, "
            f"deviation {variance**0.5:.3g}, "
            f"{statistics.median(times[name]) / PATHS * 1e6:.1f} us; in variance x time, "
            f"{products['ScoreFunction'] / products[name]:.3g} times as good as ScoreFunction "
            f"and {products['differences'] / products[name]:.3g} as differences"
        )
    return {name: products["ScoreFunction"] / product for name, product in products.items()}


def plot(efficiencies: dict[str, dict[str, float]], picture: str) -> None:
    figure = importlib.import_module("matplotlib.figure").Figure((7, 5.5), layout="constrained")
    panels = figure.subplots(len(efficiencies), sharex=True)
    for axes, (title, ways) in zip(panels, efficiencies.items(), strict=True):
        others = {name: ratio for name, ratio in ways.items() if name != "ScoreFunction"}
        colours = ["tab:gray" if name == "differences" else "tab:blue" for name in others]
        bars = axes.barh(list(others), [r - 1 for r in others.values()], left=1, color=colours)
        axes.bar_label(bars, [f"{float(f'{r:.2g}'):,g}" for r in others.values()], padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", xlim=(0.03, 30_000), yinverted=True)
        axes.set_title(title, loc="left", fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Efficiency, over ScoreFunction's")
    figure.savefig(picture)


def compare_steps(particles: int) -> None:
    beta = torch.tensor(0.25, requires_grad=True)
    simulate = partial(epidemic, 1000.0, 10.0)

    def scored_by_hand() -> None:
        s, i = torch.full((particles,), 990.0), torch.full((particles,), 10.0)
        recovery, scores, costs = torch.full((particles,), RECOVERY), [], []
        for _ in range(DAYS):
            hazard = beta * i / 1000
            chance = -torch.expm1(-hazard)
            ill = torch.binomial(s, chance.detach())
            scores.append(ill * chance.clamp_min(1e-30).log() - (s - ill) * hazard)
            s, i = s - ill, i + ill - torch.binomial(i, recovery)
            costs.append(i / 1000)
        to_go = torch.stack(costs).flip(0).cumsum(0).flip(0)
        centred = (to_go - to_go.mean(1, keepdim=True)) * particles / (particles - 1)
        torch.autograd.backward((centred * torch.stack(scores)).sum(0).mean())

    def smoothed_by_hand() -> None:
        def draw(name: str, n: Tensor | None, p: Tensor) -> Tensor:
            assert n is not None
            mean = (n * p).clamp_min(1e-30)
            return plainly(particles)(name, n.detach(), p.detach()) * (mean / mean.detach())

        torch.autograd.backward(torch.stack(simulate(draw, [beta], unmerged)).sum(0).mean())

    def ours(estimator: al.Estimator, library: Any) -> None:
        graph = al.Graph(particles=particles)
        for cost in simulate(through(graph, estimator, library), [beta], unmerged):
            graph.add_cost("infected", cost)
        graph.backward()

    for estimator, by_hand in [
        (al.ScoreFunction(), scored_by_hand),
        (al.Smoothed(), smoothed_by_hand),
    ]:
        ways: list[Callable[[], None]] = [
            by_hand,
            *(partial(ours, estimator, d) for d in (al.distributions, torch.distributions)),
        ]
        hand, own, theirs = map(
            statistics.median,
            zip(*([seconds(way) for way in ways] for _ in range(15)), strict=True),
        )
        print(
            f"  {type(estimator).__name__}, {particles} particles: {own / hand:.2f}x; with torch's "
            f"distributions {theirs / hand:.2f}x"
        )


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    chains = ["ScoreFunction", "Coupled", "Coupled, with merge"]
    counts = ["ScoreFunction", "Coupled", "Smoothed"]
    large, small = partial(epidemic, 1000.0, 10.0), partial(epidemic, 100.0, 3.0)
    models = {
        "A random walk of 100 steps": (Model(walk, torch.tensor([200.0]), 8), 100, chains),
        "A queue of 50 steps": (Model(queue, torch.tensor([15.0]), 0.6), 100, chains),
        "An epidemic of 1,000 people": (Model(large, torch.tensor([0.25]), 0.01), 50, counts),
        "The same, with a rate for each day": (
            Model(large, torch.full((DAYS,), 0.25), 0.01),
            20,
            counts,
        ),
        "An epidemic of 100, which biases Smoothed": (
            Model(small, torch.tensor([0.25]), 0.01),
            50,
            counts,
        ),
    }
    efficiencies = {title: compare(title, *setting) for title, setting in models.items()}
    if sys.argv[1:]:
        plot(efficiencies, sys.argv[1])
    print("A step of the epidemic of 1,000, over a hand-written one")
    for particles in (4, 100, 1000):
        compare_steps(particles)


if __name__ == "__main__":
    main()
