from collections.abc import Callable
from typing import overload

from torch import Tensor

from aleator._C._extending import Baseline
from aleator._C._tracked import Plate

class NoBaseline(Baseline):
    def __init__(self) -> None: ...

class LeaveOneOut(Baseline):
    def __init__(self, over: Plate | None = None) -> None: ...

class Standardized(Baseline):
    def __init__(self, over: Plate) -> None: ...

class Critic(Baseline):
    def __init__(
        self,
        value: Tensor | float,
        discount: float = 1,
        gae_lambda: float = 1,
        bootstrap: Tensor | float | None = None,
        loss_weight: float = 0.5,
        *,
        terminated: Tensor | bool | None = None,
        truncated: Tensor | bool | None = None,
    ) -> None: ...

class MovingAverage(Baseline):
    def __init__(self, decay: float = 0.9) -> None: ...

class Learned(Baseline):
    @overload
    def __init__(self, *, hidden: int = 32, learning_rate: float = 0.01) -> None: ...
    @overload
    def __init__(self, network: Callable[[Tensor], Tensor], loss_weight: float = 1) -> None: ...
    def given(self, input: Tensor) -> Learned: ...
