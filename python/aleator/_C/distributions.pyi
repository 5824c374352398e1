from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

class Distribution(torch.distributions.Distribution):
    def expand(self, batch_shape: Sequence[int], _instance: None = None) -> Self: ...
    def _parameters(self) -> list[Tensor]: ...
    @property
    def batch_shape(self) -> torch.Size: ...
    @property
    def event_shape(self) -> torch.Size: ...
    @property
    def mean(self) -> Tensor: ...
    @property
    def variance(self) -> Tensor: ...
    @property
    def stddev(self) -> Tensor: ...
    @property
    def mode(self) -> Tensor: ...
    def sample(
        self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> Tensor: ...
    def rsample(
        self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> Tensor: ...
    def sample_with_log_prob(
        self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]: ...
    def rsample_with_log_prob(
        self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]: ...
    def log_prob(self, value: Tensor) -> Tensor: ...
    def prob(self, value: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...
    def perplexity(self) -> Tensor: ...
    def cdf(self, value: Tensor) -> Tensor: ...
    def icdf(self, value: Tensor) -> Tensor: ...
    def enumerate_support(self, expand: bool = True) -> Tensor: ...

class Transform(torch.distributions.Transform):
    def __init__(self, cache_size: int = 0) -> None: ...
    def __call__(self, x: Tensor) -> Tensor: ...
    def inverse(self, y: Tensor) -> Tensor: ...
    @property
    def inv(self) -> Transform: ...
    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor: ...
    def forward_shape(self, shape: Sequence[int]) -> torch.Size: ...
    def inverse_shape(self, shape: Sequence[int]) -> torch.Size: ...
    def _parameters(self) -> list[Tensor]: ...

_AnyTransform = torch.distributions.Transform

class AffineTransform(Transform):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None: ...
    loc: Tensor | float
    scale: Tensor | float

class PowerTransform(Transform):
    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None: ...
    exponent: Tensor | float

class ComposeTransform(Transform):
    def __init__(self, parts: Sequence[_AnyTransform], cache_size: int = 0) -> None: ...
    parts: list[Transform]

class InverseTransform(Transform):
    def __init__(self, base_transform: _AnyTransform, cache_size: int = 0) -> None: ...
    base_transform: Transform

class IndependentTransform(Transform):
    def __init__(
        self, base_transform: _AnyTransform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None: ...
    base_transform: Transform
    reinterpreted_batch_ndims: int

class ReshapeTransform(Transform):
    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None: ...
    in_shape: torch.Size
    out_shape: torch.Size

class CatTransform(Transform):
    def __init__(
        self,
        tseq: Sequence[_AnyTransform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None: ...
    transforms: list[Transform]
    dim: int
    lengths: list[int]

class StackTransform(Transform):
    def __init__(
        self, tseq: Sequence[_AnyTransform], dim: int = 0, cache_size: int = 0
    ) -> None: ...
    transforms: list[Transform]
    dim: int

class CumulativeDistributionTransform(Transform):
    def __init__(
        self, distribution: torch.distributions.Distribution, cache_size: int = 0
    ) -> None: ...
    distribution: Distribution

class AbsTransform(Transform): ...
class CorrCholeskyTransform(Transform): ...
class ExpTransform(Transform): ...
class LowerCholeskyTransform(Transform): ...
class PositiveDefiniteTransform(Transform): ...
class SigmoidTransform(Transform): ...
class SoftmaxTransform(Transform): ...
class SoftplusTransform(Transform): ...
class StickBreakingTransform(Transform): ...
class TanhTransform(Transform): ...

class Beta(Distribution):
    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None: ...
    concentration1: Tensor
    concentration0: Tensor

class Cauchy(Distribution):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    scale: Tensor

class Exponential(Distribution):
    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None: ...
    rate: Tensor

class FisherSnedecor(Distribution):
    def __init__(
        self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    df1: Tensor
    df2: Tensor

class Gamma(Distribution):
    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    concentration: Tensor
    rate: Tensor

class Chi2(Gamma):
    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None: ...
    df: Tensor

class GeneralizedPareto(Distribution):
    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None: ...
    loc: Tensor
    scale: Tensor
    concentration: Tensor

class Gumbel(Distribution):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    scale: Tensor

class HalfCauchy(Distribution):
    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None: ...
    scale: Tensor

class HalfNormal(Distribution):
    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None: ...
    scale: Tensor

class InverseGamma(Distribution):
    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    concentration: Tensor
    rate: Tensor

class Kumaraswamy(Distribution):
    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None: ...
    concentration1: Tensor
    concentration0: Tensor

class Laplace(Distribution):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    scale: Tensor

class Logistic(Distribution):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    scale: Tensor

class LogNormal(Distribution):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    scale: Tensor

class Normal(Distribution):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    scale: Tensor

class Pareto(Distribution):
    def __init__(
        self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    scale: Tensor
    alpha: Tensor

class Poisson(Distribution):
    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None: ...
    rate: Tensor

class Uniform(Distribution):
    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    low: Tensor
    high: Tensor

class VonMises(Distribution):
    def __init__(
        self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    concentration: Tensor

class Weibull(Distribution):
    def __init__(
        self,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None: ...
    scale: Tensor
    concentration: Tensor

class StudentT(Distribution):
    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None: ...
    df: Tensor
    loc: Tensor
    scale: Tensor

class Bernoulli(Distribution):
    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, probs: Tensor | float, /) -> Self: ...
    @classmethod
    def from_logits(cls, logits: Tensor | float, /) -> Self: ...

class ContinuousBernoulli(Distribution):
    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, probs: Tensor | float, /) -> Self: ...
    @classmethod
    def from_logits(cls, logits: Tensor | float, /) -> Self: ...

class Geometric(Distribution):
    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, probs: Tensor | float, /) -> Self: ...
    @classmethod
    def from_logits(cls, logits: Tensor | float, /) -> Self: ...

class Binomial(Distribution):
    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    total_count: Tensor
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, total_count: Tensor | float, probs: Tensor | float, /) -> Self: ...
    @classmethod
    def from_logits(cls, total_count: Tensor | float, logits: Tensor | float, /) -> Self: ...

class NegativeBinomial(Distribution):
    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    total_count: Tensor
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, total_count: Tensor | float, probs: Tensor | float, /) -> Self: ...
    @classmethod
    def from_logits(cls, total_count: Tensor | float, logits: Tensor | float, /) -> Self: ...

class RelaxedBernoulli(Distribution):
    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    temperature: Tensor
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, temperature: Tensor | float, probs: Tensor | float, /) -> Self: ...
    @classmethod
    def from_logits(cls, temperature: Tensor | float, logits: Tensor | float, /) -> Self: ...

class Categorical(Distribution):
    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, probs: Tensor, /) -> Self: ...
    @classmethod
    def from_logits(cls, logits: Tensor, /) -> Self: ...

class OneHotCategorical(Distribution):
    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, probs: Tensor, /) -> Self: ...
    @classmethod
    def from_logits(cls, logits: Tensor, /) -> Self: ...

class OneHotCategoricalStraightThrough(OneHotCategorical):
    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, probs: Tensor, /) -> Self: ...
    @classmethod
    def from_logits(cls, logits: Tensor, /) -> Self: ...

class PlackettLuce(Distribution):
    def __init__(self, logits: Tensor, k: int, validate_args: bool | None = None) -> None: ...
    logits: Tensor
    k: int

class KSubset(Distribution):
    def __init__(self, logits: Tensor, k: int, validate_args: bool | None = None) -> None: ...
    logits: Tensor
    k: int

class Multinomial(Distribution):
    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    total_count: int
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, total_count: int, probs: Tensor, /) -> Self: ...
    @classmethod
    def from_logits(cls, total_count: int, logits: Tensor, /) -> Self: ...

class RelaxedOneHotCategorical(Distribution):
    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    temperature: Tensor
    probs: Tensor
    logits: Tensor
    @classmethod
    def from_probs(cls, temperature: Tensor | float, probs: Tensor, /) -> Self: ...
    @classmethod
    def from_logits(cls, temperature: Tensor | float, logits: Tensor, /) -> Self: ...

class Dirichlet(Distribution):
    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None: ...
    concentration: Tensor

class MultivariateNormal(Distribution):
    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    loc: Tensor
    covariance_matrix: Tensor
    precision_matrix: Tensor
    scale_tril: Tensor

class LowRankMultivariateNormal(Distribution):
    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    cov_factor: Tensor
    cov_diag: Tensor
    covariance_matrix: Tensor
    precision_matrix: Tensor
    scale_tril: Tensor

class Wishart(Distribution):
    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    df: Tensor
    covariance_matrix: Tensor
    precision_matrix: Tensor
    scale_tril: Tensor

class LKJCholesky(Distribution):
    def __init__(
        self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None
    ) -> None: ...
    dim: int
    concentration: Tensor

class Independent(Distribution):
    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None: ...
    base_dist: Distribution
    reinterpreted_batch_ndims: int

class MixtureSameFamily(Distribution):
    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None: ...
    mixture_distribution: Categorical
    component_distribution: Distribution

class TransformedDistribution(Distribution):
    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None: ...
    base_dist: Distribution
    transforms: list[Transform]

class LogisticNormal(TransformedDistribution):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    loc: Tensor
    scale: Tensor

def kl_divergence(p: Distribution, q: Distribution) -> Tensor: ...
def register_kl(p: type, q: type, formula: Callable[[Any, Any], Tensor], /) -> None: ...
def uniform_noise_like(like: Tensor, generator: torch.Generator | None = None) -> Tensor: ...
def gumbel_noise_like(like: Tensor, generator: torch.Generator | None = None) -> Tensor: ...

class NoValidation:
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...
