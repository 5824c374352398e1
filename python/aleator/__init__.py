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

from aleator import distributions, foreign
from aleator._C import (
    Baseline,
    Call,
    CallKind,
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
    TracedArgument,
    TracedCall,
    TracedTensor,
    Verdict,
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
from aleator._program import (
    Backend,
    Float64Backend,
    LibtorchBackend,
    Program,
    capture,
    verify,
    with_backend,
)
from aleator._tensor import TrackedTensor
from aleator._trace import NamedScope, Trace
from aleator.foreign import ForeignModule, from_dlpack

__all__ = [
    "Backend",
    "Baseline",
    "Call",
    "CallKind",
    "Enumerate",
    "Estimator",
    "Float64Backend",
    "ForeignModule",
    "Graph",
    "LeaveOneOut",
    "LibtorchBackend",
    "LoopLog",
    "Mode",
    "MovingAverage",
    "NamedScope",
    "NoBaseline",
    "Pathwise",
    "Plate",
    "Program",
    "ScoreFunction",
    "Trace",
    "TracedArgument",
    "TracedCall",
    "TracedTensor",
    "TrackedTensor",
    "Verdict",
    "capture",
    "deterministic",
    "distributions",
    "expand",
    "foreign",
    "from_dlpack",
    "independent",
    "logsumexp",
    "mean",
    "plates",
    "sum",
    "tag",
    "tags",
    "unwrap",
    "variance",
    "verify",
    "with_backend",
    "wrap",
]
