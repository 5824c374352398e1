import torch

from aleator._C._extending import Baseline, Estimator
from aleator._C.distributions import Distribution

class Arm(Estimator):
    def __init__(self, samples: int = 1) -> None: ...

class Coupled(Estimator):
    def __init__(self, lanes: int = 1) -> None: ...

class Smoothed(Estimator):
    def __init__(self, samples: int = 1) -> None: ...

class DisArm(Estimator):
    def __init__(self, samples: int = 1) -> None: ...

class Indecater(Estimator):
    def __init__(self, samples: int = 1) -> None: ...

class MeasureValued(Estimator):
    def __init__(self, samples: int = 1) -> None: ...

class StraightThrough(Estimator):
    def __init__(self, samples: int = 1) -> None: ...

class Deduplicated(Estimator):
    def __init__(self, samples: int = 4) -> None: ...

class UnorderedSet(Estimator):
    def __init__(self, samples: int = 4) -> None: ...

class Vimco(Estimator):
    def __init__(self, samples: int = 4) -> None: ...

class WithoutReplacement(Estimator):
    def __init__(self, samples: int = 4) -> None: ...

class SumAndSample(Estimator):
    def __init__(self, summed: int = 1, samples: int = 1) -> None: ...

class ImportanceSampling(Estimator):
    def __init__(
        self, proposal: Distribution | torch.distributions.Distribution, samples: int = 1
    ) -> None: ...

class StochasticBeamSearch(Estimator):
    def __init__(
        self, samples: int = 4, end_token: int | None = None, *, sequence: str = "beams"
    ) -> None: ...

class Rebar(Estimator):
    def __init__(
        self,
        samples: int = 1,
        *,
        temperature: float = 0.5,
        scale: float = 1,
        learning_rate: float = 0.01,
    ) -> None: ...

class Relax(Estimator):
    def __init__(
        self, samples: int = 1, *, hidden: int = 32, learning_rate: float = 0.01
    ) -> None: ...

class Lax(Estimator):
    def __init__(
        self, samples: int = 1, *, hidden: int = 32, learning_rate: float = 0.01
    ) -> None: ...

class GumbelSoftmax(Estimator):
    def __init__(
        self,
        temperature: float = 1,
        hard: bool = False,
        *,
        samples: int = 1,
        anneal_rate: float = 0,
        min_temperature: float = 0.1,
    ) -> None: ...

class GumbelSparsemax(Estimator):
    def __init__(
        self,
        temperature: float = 1,
        hard: bool = False,
        *,
        samples: int = 1,
        anneal_rate: float = 0,
        min_temperature: float = 0.1,
    ) -> None: ...

class GumbelEntmax(Estimator):
    def __init__(
        self,
        temperature: float = 1,
        hard: bool = False,
        *,
        samples: int = 1,
        anneal_rate: float = 0,
        min_temperature: float = 0.1,
    ) -> None: ...

class ReinMax(Estimator):
    def __init__(self, samples: int = 1, *, temperature: float = 1) -> None: ...

class Enumerate(Estimator): ...
class Marginalize(Estimator): ...

class DoublyReparameterized(Estimator):
    def __init__(self, samples: int = 4) -> None: ...

class Pathwise(Estimator):
    def __init__(self, samples: int = 1) -> None: ...

class ScoreFunction(Estimator):
    def __init__(self, samples: int = 1, baseline: Baseline | None = None) -> None: ...
