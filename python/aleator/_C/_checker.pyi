from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from torch import Tensor

from aleator._C._extending import Estimator
from aleator._C._graph import Graph

class EstimatorCheck:
    name: str
    finding: Literal["unbiased", "biased", "inconclusive", "refused"]
    error: str
    biased_by_design: bool
    mean: Tensor | None
    standard_error: Tensor | None
    z: Tensor | None
    worst_z: float
    variance: float
    seconds: float
    variance_times_seconds: float
    runs: int
    reference: Tensor | None
    reference_error: Tensor | None
    note: str
    particles: int
    samples: int
    squared_bias: float
    squared_error: float

class CheckReport:
    reference: Tensor
    reference_error: Tensor
    checks: list[EstimatorCheck]
    best: EstimatorCheck | None
    budget: float
    reference_method: str
    directions: Tensor | None
    left_out: list[tuple[str, str]]
    def table(self) -> str: ...

def check_estimators(
    model: Callable[[Graph, Estimator], object],
    parameters: Iterable[Tensor],
    estimators: Iterable[Estimator] | dict[str, Estimator] | None = None,
    *,
    runs: int | None = None,
    warmup: int = 10,
    particles: int | None = None,
    reference: Tensor | Sequence[Tensor] | Estimator | Literal["differences"] | None = None,
    tolerance: float = 0.05,
    absolute_tolerance: float = 1e-9,
    false_alarms: float = 1e-4,
    seconds: float = 60,
    progress: bool | None = None,
    step: float | None = None,
    directions: int = 4,
    budget: float = 1,
) -> CheckReport: ...
