"""What coaching did for test scores at eight schools: one model, fitted by ELBO and by NUTS.

Usage: ALEATOR_EXTRAS=1 ./dev python examples/eight_schools.py [--picture FILE]

It needs ArviZ, matplotlib, nutpie and tqdm.
"""

import argparse
from pathlib import Path
from typing import Any

import arviz
import numpy as np
import nutpie
import torch
from matplotlib.figure import Figure
from torch import nn
from tqdm import trange

import aleator as al
from aleator import distributions as D

# Each school's measured effect, and its standard error. See data/README.md.
EFFECTS = torch.tensor([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = torch.tensor([15.0, 10, 16, 11, 9, 11, 10, 18])
SCHOOLS = al.Plate("schools", 8)
effect, error = (al.independent(t, 0, SCHOOLS) for t in (EFFECTS, ERRORS))


def model(graph: al.Graph) -> torch.Tensor:
    mu = graph.sample("mu", D.Normal(0.0, 5.0))
    tau = graph.sample("tau", D.HalfCauchy(5.0))
    eta = graph.sample("eta", D.Normal(0.0, 1.0), plates=[SCHOOLS])
    return graph.sample("effect", D.Normal(mu + tau * eta, error))


def observed(graph: al.Graph) -> None:
    with graph.condition({"effect": effect}):
        model(graph)


class Guide(nn.Module):
    """A flow for tau, a network for mu given tau, and each school's exact law given both."""

    def __init__(self) -> None:
        super().__init__()
        self.flow = nn.Parameter(torch.zeros(4))
        self.network = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 2))

    def forward(self, graph: al.Graph) -> None:
        shift, *scales = self.flow
        spread, power, scale = (one.exp() for one in scales)
        steps = [D.SoftplusTransform(), D.PowerTransform(power), D.AffineTransform(0.0, scale)]
        tau = graph.sample("tau", D.TransformedDistribution(D.Logistic(shift, spread), steps))
        loc, log_scale = self.network(tau.log1p()[None])
        mu = graph.sample("mu", D.Normal(4 * loc, log_scale.exp()))
        variance = error**2 + tau**2
        graph.sample("eta", D.Normal(tau * (effect - mu) / variance, error / variance.sqrt()))


def by_elbo(steps: int = 3000, draws: int = 1_000_000) -> dict[str, torch.Tensor]:
    """Draws from the fitted guide, along the first dimension."""
    guide = Guide()
    step = al.compile(lambda graph: al.elbo(graph, observed, guide), particles=512)
    optimiser = torch.optim.Adam(guide.parameters(), lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in trange(steps, desc="ELBO"):
        optimiser.zero_grad()
        step()
        optimiser.step()
        schedule.step()
    graph = al.Graph(draws)
    with torch.no_grad(), graph.collect() as values:
        guide(graph)
    return {name: al.unwrap(value).movedim(-1, 0) for name, (value,) in values.items()}


def by_nuts(draws: int = 30_000) -> dict[str, torch.Tensor]:
    """Draws from the posterior, along the first dimension."""
    density = al.LogDensity(observed)
    compiled = nutpie.compiled_pyfunc.from_pyfunc(
        density.dimension,
        make_logp_fn=lambda: density,
        make_expand_fn=lambda *seeds: lambda u: {"u": u},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(density.dimension,)],
        expanded_names=["u"],
    )
    trace = nutpie.sample(compiled, draws=draws, chains=4, cores=1, seed=0)
    values = density.constrain(trace.posterior["u"].values)
    print(arviz.summary(arviz.from_dict({"posterior": {k: v.numpy() for k, v in values.items()}})))
    return {name: value.flatten(0, 1) for name, value in values.items()}


def predict(posterior: dict[str, torch.Tensor]) -> torch.Tensor:
    """What the schools might measure if they ran the study again: [draws, schools]."""
    draws = al.Plate("draws", len(posterior["mu"]))
    given = {name: al.wrap(x, [draws, SCHOOLS][: x.dim()]) for name, x in posterior.items()}
    graph = al.Graph()
    with graph.intervene(given):
        return al.unwrap(model(graph), [draws, SCHOOLS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("out/eight_schools.svg"))
    picture = parser.parse_args().picture
    torch.manual_seed(0)
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    axes: Any = figure.subplots(1, 3)
    for i, (method, posterior) in enumerate({"ELBO": by_elbo(), "NUTS": by_nuts()}.items()):
        print(f"{method}: mu {posterior['mu'].mean():.2f}, tau {posterior['tau'].mean():.2f}")
        for own, name, span in zip(axes, ("mu", "tau"), ((-8, 16), (0, 16)), strict=False):
            own.hist(
                posterior[name].numpy(), 60, range=span, density=True, histtype="step", label=method
            )
            own.set(xlabel=name)
        low, high = predict(posterior).quantile(torch.tensor([0.05, 0.95]), 0)
        axes[2].vlines(torch.arange(1, 9) + (i - 0.5) / 4, low, high, f"C{i}")
    print("posteriordb: mu 4.41, tau 3.60")
    axes[2].plot(range(1, 9), EFFECTS, "ko")
    axes[2].set(xlabel="school", ylabel="effect, and 90% of predictive draws")
    axes[0].legend()
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"picture: {picture}")


if __name__ == "__main__":
    main()
