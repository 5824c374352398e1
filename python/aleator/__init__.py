"""Gradients through random choices, in ordinary torch code.

graph = aleator.Graph()
x = aleator.independent(batch, 0, "data")
q = torch.distributions.Bernoulli(logits=encoder(x))
z = graph.sample("z", q, aleator.ScoreFunction(samples=4))
graph.add_cost("error", (decoder(z) - x).square().sum())
loss = graph.backward()
"""

# torch first: the extension needs its libraries and types.
import torch as _torch  # noqa: F401

from aleator import distributions
from aleator._C import (
    Baseline,
    Call,
    Enumerate,
    Estimator,
    Graph,
    LeaveOneOut,
    LoopLog,
    MovingAverage,
    NoBaseline,
    Pathwise,
    Plate,
    ScoreFunction,
    expand,
    independent,
    logsumexp,
    mean,
    plates,
    sum,
    tag,
    tags,
    unwrap,
    variance,
    wrap,
)
from aleator._deterministic import deterministic
from aleator._mode import Mode
from aleator._tensor import TrackedTensor

__all__ = [
    "Baseline",
    "Call",
    "Enumerate",
    "Estimator",
    "Graph",
    "LeaveOneOut",
    "LoopLog",
    "Mode",
    "MovingAverage",
    "NoBaseline",
    "Pathwise",
    "Plate",
    "ScoreFunction",
    "TrackedTensor",
    "deterministic",
    "distributions",
    "expand",
    "independent",
    "logsumexp",
    "mean",
    "plates",
    "sum",
    "tag",
    "tags",
    "unwrap",
    "variance",
    "wrap",
]
