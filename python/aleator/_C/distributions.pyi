from collections.abc import Callable, Sequence
from typing import Any, Self, final, type_check_only

import torch
from torch import Tensor
from torch.distributions.constraints import Constraint

# Stands for pybind11's metaclass.
@type_check_only
class _Compiled(type): ...

class Distribution(torch.distributions.Distribution, metaclass=_Compiled):
    """The base of Aleator's distributions, whose shapes and methods follow torch's.

    A draw has the shape `sample_shape + batch_shape + event_shape`, and `log_prob` gives one number
    for each event. A method that a family lacks raises `NotImplementedError`. Distributions can be
    copied and pickled.

    The parameters broadcast against each other, and may have plates and tags. A number takes the
    dtype and device of the tensors beside it, or else torch's defaults. Tensors must be
    floating-point, except for counts and degrees of freedom. Half-precision parameters are computed
    with in float32. A parameter is read back as a property, expanded over the batch, and cannot be
    assigned to.

    A parameter or value that is out of range raises an error that is both a `ValueError` and a
    `RuntimeError`. Unlike torch, Aleator refuses infinite locations and scales.
    `validate_args=False`, `set_default_validate_args` and `NoValidation` switch off the checks that
    read values; shapes are always checked. On a GPU, a check inside a graph's step may raise some
    steps later.

    These classes cannot be subclassed in Python. For a family of your own, subclass
    `torch.distributions.Distribution`, which a graph also takes. Aleator's `Normal` is not an
    instance of torch's `Normal`, and so on, and the same seed gives other draws.

    Attributes:
        support: The set of possible events, as one of `torch.distributions.constraints`.
        arg_constraints: The constraint on each parameter, by name, as torch declares it.

    Example:
        >>> gamma = D.Gamma(torch.tensor([1.0, 2.0, 3.0]), 2.0)
        >>> gamma.batch_shape, gamma.event_shape
        (torch.Size([3]), torch.Size([]))
        >>> value, log_prob = gamma.rsample_with_log_prob((5,))
        >>> value.shape, log_prob.shape
        (torch.Size([5, 3]), torch.Size([5, 3]))
        >>> gamma.mean
        tensor([0.5000, 1.0000, 1.5000])
    """

    @property
    def batch_shape(self) -> torch.Size:
        """The shape of the batch of independent distributions."""

    @property
    def event_shape(self) -> torch.Size:
        """The shape of one event, which is empty for a single number."""

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        """Whether `rsample` is available."""

    @property
    def has_enumerate_support(self) -> bool:  # type: ignore[override]
        """Whether `enumerate_support` is available."""

    @property
    def mean(self) -> Tensor:
        """The mean, of the shape `batch_shape + event_shape`.

        Raises:
            NotImplementedError: If the family has none.
        """

    @property
    def variance(self) -> Tensor:
        """The variance of each element, of the shape `batch_shape + event_shape`.

        Raises:
            NotImplementedError: If the family has none.
        """

    @property
    def stddev(self) -> Tensor:
        """The square root of `variance`.

        Raises:
            NotImplementedError: If the family has none.
        """

    @property
    def mode(self) -> Tensor:
        """The most probable event, of the shape `batch_shape + event_shape`.

        It may be an end of the support. A continuous family gives NaN if its density has no single
        maximum.

        Raises:
            NotImplementedError: If the family has none.
        """

    def sample(
        self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> Tensor:
        """Draws values that have no gradient.

        Args:
            sample_shape: The shape of the independent draws. No size may be negative.
            generator: The source of randomness. By default it is torch's global one.

        Returns:
            A tensor of the shape `sample_shape + batch_shape + event_shape`.
        """

    def rsample(
        self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> Tensor:
        """Draws values that are differentiable in the parameters.

        A draw that had to be moved inside the support, as `sample_with_log_prob` describes, passes
        no gradient.

        Args:
            sample_shape: The shape of the independent draws. No size may be negative.
            generator: The source of randomness. By default it is torch's global one.

        Returns:
            A tensor of the shape `sample_shape + batch_shape + event_shape`.

        Raises:
            NotImplementedError: Unless `has_rsample` is true.
        """

    def sample_with_log_prob(
        self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Draws as `sample` does, with the log-probability that each draw had before rounding.

        A draw of `Beta(0.01, 0.01)`, or of a cold relaxation, often lies closer to an end of the
        support than its dtype can hold. It is returned as the nearest value inside the support, and
        `log_prob` of that value is finite but far from the truth. This method gives the true one,
        for the families whose draws can underflow or overflow in this way, except
        `GeneralizedPareto`.

        Args:
            sample_shape: The shape of the independent draws. No size may be negative.
            generator: The source of randomness. By default it is torch's global one.

        Returns:
            The draws, and their log-probabilities of the shape `sample_shape + batch_shape`. The
            log-probabilities are differentiable in the parameters, with the draws held fixed.
        """

    def rsample_with_log_prob(
        self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Does what `sample_with_log_prob` does, with differentiable draws.

        Args:
            sample_shape: The shape of the independent draws. No size may be negative.
            generator: The source of randomness. By default it is torch's global one.

        Returns:
            The draws and their log-probabilities, whose gradient also passes through the draws.

        Raises:
            NotImplementedError: Unless `has_rsample` is true.
        """

    def log_prob(self, value: Tensor | float) -> Tensor:
        """Returns the logarithm of the probability, or of the density, of each event.

        Args:
            value: Events, in a shape that ends in `event_shape` and broadcasts against
                `batch_shape`.

        Raises:
            ValueError: If `value` has the wrong shape, or lies outside the support.
        """

    def prob(self, value: Tensor | float) -> Tensor:
        """Returns the probability, or the density, of each event.

        Where the probability is 0 this can still have a derivative, which `log_prob` cannot.

        Args:
            value: Events, in a shape that ends in `event_shape` and broadcasts against
                `batch_shape`.

        Raises:
            ValueError: If `value` has the wrong shape, or lies outside the support.
        """

    def entropy(self) -> Tensor:
        """Returns the entropy in nats, of the shape `batch_shape`.

        Raises:
            NotImplementedError: If the family has none.
        """

    def perplexity(self) -> Tensor:
        """Returns the exponential of `entropy`.

        Raises:
            NotImplementedError: If the family has no entropy.
        """

    def cdf(self, value: Tensor | float) -> Tensor:
        """Returns the probability that a draw is at most `value`.

        Outside the support it is 0 or 1, where torch refuses the value.

        Args:
            value: Points that broadcast against `batch_shape`.

        Raises:
            NotImplementedError: If the family has none.
            ValueError: If `value` has the wrong shape, or is NaN.
        """

    def log_cdf(self, value: Tensor | float) -> Tensor:
        """Returns the logarithm of `cdf`, which stays precise far into either tail.

        Args:
            value: Points that broadcast against `batch_shape`.

        Raises:
            NotImplementedError: If the family has no `cdf`.
            ValueError: If `value` has the wrong shape, or is NaN.

        Example:
            >>> D.Normal(0.0, 1.0).log_cdf(-40.0)
            tensor(-804.6085)
        """

    def log_survival(self, value: Tensor | float) -> Tensor:
        """Returns the logarithm of the probability that a draw is greater than `value`.

        That is the log-likelihood of a datum which is censored at `value`. It stays precise far
        into either tail.

        Args:
            value: Points that broadcast against `batch_shape`.

        Raises:
            NotImplementedError: If the family has no `cdf`.
            ValueError: If `value` has the wrong shape, or is NaN.

        Example:
            >>> D.Exponential(2.0).log_survival(1000.0)
            tensor(-2000.)
        """

    def icdf(self, value: Tensor | float) -> Tensor:
        """Returns the quantile at each probability, which is the inverse of `cdf`.

        Args:
            value: Probabilities that broadcast against `batch_shape`.

        Raises:
            NotImplementedError: If the family has none.
            ValueError: If `value` has the wrong shape, or lies outside [0, 1].
        """

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Lists every value of one event, along a new first dimension.

        The members of the batch take each value together: the list is not their product.

        Args:
            expand: Whether to repeat the values over the batch. If false, the batch dimensions have
                size 1.

        Returns:
            A tensor of the shape `(count,) + batch_shape + event_shape`.

        Raises:
            NotImplementedError: If the family cannot list its values.
        """

    def expand(self, batch_shape: Sequence[int], _instance: None = None) -> Self:
        """Returns the same distribution over a larger batch, with views of its parameters.

        Args:
            batch_shape: The new batch shape. Only sizes of 1 can grow, and new dimensions go in
                front.
            _instance: Ignored. It is here to match torch's signature.

        Raises:
            RuntimeError: If the batch shape does not expand to `batch_shape`.
        """

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets what `validate_args=None` means for distributions that are made from now on.

        At first it means true. This covers only Aleator's distributions: torch's have their own
        default.

        Args:
            value: Whether to check parameters and values.
        """

    def _parameters(self) -> list[Tensor]: ...

@final
class Bernoulli(Distribution):
    """A coin that gives 1 with the probability `probs`, and otherwise 0.

    An event is one number, 0 or 1, in the dtype of the parameters. The distribution has no
    `rsample`, `cdf` or `icdf`.

    Probabilities of 0 and 1, and infinite logits, are exact, where torch clamps them. The mode at a
    tie is 0, where torch's is NaN.

    Args:
        probs: The probability of a 1. Must be in [0, 1].
        logits: The log-odds of a 1. Must not be NaN.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If a tensor has the wrong dtype.

    Example:
        >>> coins = D.Bernoulli(probs=torch.tensor([0.0, 0.25, 1.0]))
        >>> coins.sample((5,)).shape
        torch.Size([5, 3])
        >>> coins.log_prob(torch.ones(3))
        tensor([   -inf, -1.3863,  0.0000])
    """

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(probs: Tensor | float) -> Bernoulli:
        """Makes the distribution from `probs`.

        Args:
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(logits: Tensor | float) -> Bernoulli:
        """Makes the distribution from `logits`.

        Args:
            logits: As for the constructor.
        """

    @property
    def probs(self) -> Tensor:
        """The probability of a 1."""

    @property
    def logits(self) -> Tensor:
        """The log-odds of a 1."""

    @property
    def param_shape(self) -> torch.Size:
        """The shape of `logits` and of `probs`."""

@final
class Beta(Distribution):
    """The Beta distribution, whose mean is `concentration1 / (concentration1 + concentration0)`.

    An event is one number in [0, 1], in the dtype of the parameters. The mode is NaN if the density
    has no single maximum. `rsample` uses torch's approximate derivative of a Gamma draw, so a
    second derivative raises. The distribution has no `cdf`, `icdf` or `enumerate_support`.

    Args:
        concentration1: The concentration that pulls towards 1, often called alpha. Must be positive
            and finite.
        concentration0: The concentration that pulls towards 0, often called beta. Must be positive
            and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def concentration1(self) -> Tensor:
        """The concentration that pulls towards 1, often called alpha."""

    @property
    def concentration0(self) -> Tensor:
        """The concentration that pulls towards 0, often called beta."""

@final
class Binomial(Distribution):
    """The number of successes in `total_count` independent trials.

    An event is one whole number from 0 to `total_count`, in the dtype of the parameters.
    `enumerate_support` needs the same `total_count` for the whole batch. The distribution has no
    `rsample`, `cdf` or `icdf`.

    Probabilities of 0 and 1, and infinite logits, are exact, where torch clamps them. Drawing
    raises `RuntimeError` if the dtype cannot hold every count, where torch rounds: in float32,
    `total_count` must be below `2**24`.

    Args:
        total_count: The number of trials. Must be a whole number and not negative; it may be an
            integer tensor.
        probs: The probability of success. Must be in [0, 1].
        logits: The log-odds of success. Must not be NaN.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.

    Example:
        >>> heads = D.Binomial(4, probs=0.5)
        >>> counts = heads.enumerate_support()
        >>> counts
        tensor([0., 1., 2., 3., 4.])
        >>> heads.prob(counts)
        tensor([0.0625, 0.2500, 0.3750, 0.2500, 0.0625])
    """

    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(total_count: Tensor | float, probs: Tensor | float) -> Binomial:
        """Makes the distribution from `probs`.

        Args:
            total_count: As for the constructor.
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(total_count: Tensor | float, logits: Tensor | float) -> Binomial:
        """Makes the distribution from `logits`.

        Args:
            total_count: As for the constructor.
            logits: As for the constructor.
        """

    @property
    def total_count(self) -> Tensor:
        """The number of trials."""

    @property
    def probs(self) -> Tensor:
        """The probability of success."""

    @property
    def logits(self) -> Tensor:
        """The log-odds of success."""

    @property
    def param_shape(self) -> torch.Size:
        """The shape of `logits` and of `probs`."""

@final
class Categorical(Distribution):
    """A choice of one class, given as its index.

    The classes lie along the last dimension of `probs` or `logits`, and the dimensions before it
    are the batch. An event is one int64 index. The distribution has no `rsample`, `mean`,
    `variance`, `cdf` or `icdf`.

    A class whose probability is 0, or whose logit is -inf, is never drawn. Its log-probability is
    -inf, where torch clamps a probability of 0. `mean` and `variance` raise, where torch's are NaN.

    Args:
        probs: The weight of each class, which need not be normalised. Must be finite and not
            negative, with a positive one in each row.
        logits: The log-weight of each class, which need not be normalised. Must be finite or -inf,
            with a finite one in each row.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If the tensor has no class, or is not floating-point.

    Example:
        >>> choice = D.Categorical(probs=torch.tensor([1.0, 0.0, 3.0]))
        >>> choice.probs
        tensor([0.2500, 0.0000, 0.7500])
        >>> choice.log_prob(torch.tensor([2, 1]))
        tensor([-0.2877,    -inf])
        >>> D.Categorical(logits=torch.zeros(8, 3)).sample().shape
        torch.Size([8])
    """

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(probs: Tensor) -> Categorical:
        """Makes the distribution from `probs`.

        Args:
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(logits: Tensor) -> Categorical:
        """Makes the distribution from `logits`.

        Args:
            logits: As for the constructor.
        """

    @property
    def probs(self) -> Tensor:
        """The probability of each class, normalised."""

    @property
    def logits(self) -> Tensor:
        """The log-probability of each class, normalised."""

    @property
    def param_shape(self) -> torch.Size:
        """The shape of `logits` and of `probs`."""

@final
class Cauchy(Distribution):
    """The Cauchy distribution, whose mean is NaN and whose variance is infinite.

    An event is one real number, in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    Args:
        loc: The median. Must be finite.
        scale: Half the width of the density at half its height. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The median."""

    @property
    def scale(self) -> Tensor:
        """Half the width of the density at half its height."""

@final
class Gamma(Distribution):
    """The Gamma distribution, whose mean is `concentration / rate`.

    An event is one number in [0, inf), in the dtype of the parameters. `rsample` uses torch's
    approximate derivative of a Gamma draw, so a second derivative raises. So does a derivative of
    `cdf` by `concentration`. The distribution has no `icdf` or `enumerate_support`.

    Args:
        concentration: The shape parameter. Must be positive and finite.
        rate: The reciprocal of the scale. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def concentration(self) -> Tensor:
        """The shape parameter."""

    @property
    def rate(self) -> Tensor:
        """The reciprocal of the scale."""

@final
class Chi2(Gamma):  # type: ignore[misc]
    """The chi-squared distribution, which is `Gamma(df / 2, 1 / 2)`.

    An event is one number in [0, inf), in the dtype of the parameters. `rsample` uses torch's
    approximate derivative of a Gamma draw, so a second derivative raises. So does a derivative of
    `cdf` by `df`. The distribution has no `icdf` or `enumerate_support`.

    Args:
        df: The number of degrees of freedom. Must be positive and finite; it may be an integer
            tensor.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If a tensor has the wrong dtype.
    """

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None: ...
    @property
    def df(self) -> Tensor:
        """The number of degrees of freedom."""

@final
class ContinuousBernoulli(Distribution):
    """A distribution on [0, 1] whose density is proportional to `exp(logits * x)`.

    An event is one number in [0, 1], in the dtype of the parameters. The mode is NaN at a logit of
    0. The distribution has no `enumerate_support`.

    At a probability of 0 or 1, or an infinite logit, it is a point mass whose log-probability is 0,
    where torch clamps the parameter. It does not take torch's argument `lims`.

    See Loaiza-Ganem and Cunningham, "The Continuous Bernoulli", 2019.

    Args:
        probs: The sigmoid of the logits, which is not the mean. Must be in [0, 1].
        logits: The slope of the log-density. Must not be NaN.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If a tensor has the wrong dtype.
    """

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(probs: Tensor | float) -> ContinuousBernoulli:
        """Makes the distribution from `probs`.

        Args:
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(logits: Tensor | float) -> ContinuousBernoulli:
        """Makes the distribution from `logits`.

        Args:
            logits: As for the constructor.
        """

    @property
    def probs(self) -> Tensor:
        """The sigmoid of the logits."""

    @property
    def logits(self) -> Tensor:
        """The slope of the log-density."""

    @property
    def param_shape(self) -> torch.Size:
        """The shape of `logits` and of `probs`."""

@final
class Dirichlet(Distribution):
    """The Dirichlet distribution, whose mean is `concentration` divided by its sum.

    An event is a vector on the simplex, with one element for each class, in the dtype of
    `concentration`. The mode is NaN if the density has no single maximum. `rsample` uses torch's
    approximate derivative of a Gamma draw, so a second derivative raises. The distribution has no
    `cdf`, `icdf` or `enumerate_support`.

    Args:
        concentration: The concentration of each class, along the last dimension. Must be positive
            and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If `concentration` has no class, or is not floating-point.
    """

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None: ...
    @property
    def concentration(self) -> Tensor:
        """The concentration of each class, along the last dimension."""

@final
class Exponential(Distribution):
    """The exponential distribution, whose mean is `1 / rate`.

    An event is one number in [0, inf), in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    Args:
        rate: The reciprocal of the mean. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If a tensor has the wrong dtype.
    """

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None: ...
    @property
    def rate(self) -> Tensor:
        """The reciprocal of the mean."""

@final
class FisherSnedecor(Distribution):
    """The F distribution, a ratio of two `Chi2` draws, each over its degrees of freedom.

    An event is one positive number, in the dtype of the parameters. The mean is infinite for
    `df2 <= 2` and the variance for `df2 <= 4`, where torch's are NaN. `rsample` uses torch's
    approximate derivative of a Gamma draw, so a second derivative raises. The distribution has no
    `cdf`, `icdf` or `enumerate_support`.

    Args:
        df1: The numerator's degrees of freedom. Must be positive and finite; it may be an integer
            tensor.
        df2: The denominator's degrees of freedom. Must be positive and finite; it may be an integer
            tensor.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def df1(self) -> Tensor:
        """The numerator's degrees of freedom."""

    @property
    def df2(self) -> Tensor:
        """The denominator's degrees of freedom."""

@final
class GeneralizedPareto(Distribution):
    """The generalised Pareto distribution, which is exponential at a concentration of 0.

    An event is one number from `loc` upwards, in the dtype of the parameters. If `concentration` is
    negative, the support ends at `loc - scale / concentration`. The mean is infinite for
    `concentration >= 1` and the variance for `concentration >= 0.5`, where torch's are NaN. The
    distribution has no `enumerate_support`.

    Args:
        loc: The lower end of the support. Must be finite.
        scale: The scale. Must be positive and finite.
        concentration: The shape parameter. Must be finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The lower end of the support."""

    @property
    def scale(self) -> Tensor:
        """The scale."""

    @property
    def concentration(self) -> Tensor:
        """The shape parameter."""

@final
class Geometric(Distribution):
    """The number of failures before the first success.

    An event is one whole number from 0 upwards, in the dtype of the parameters. The distribution
    has no `rsample`, `icdf` or `enumerate_support`.

    Args:
        probs: The probability of success. Must be in (0, 1].
        logits: The log-odds of success. Must not be NaN or -inf.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If a tensor has the wrong dtype.
    """

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(probs: Tensor | float) -> Geometric:
        """Makes the distribution from `probs`.

        Args:
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(logits: Tensor | float) -> Geometric:
        """Makes the distribution from `logits`.

        Args:
            logits: As for the constructor.
        """

    @property
    def probs(self) -> Tensor:
        """The probability of success."""

    @property
    def logits(self) -> Tensor:
        """The log-odds of success."""

@final
class Gumbel(Distribution):
    """The Gumbel distribution of a maximum, whose CDF is `exp(-exp(-(x - loc) / scale))`.

    An event is one real number, in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.

    Args:
        loc: The mode. Must be finite.
        scale: The scale. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mode."""

    @property
    def scale(self) -> Tensor:
        """The scale."""

@final
class HalfCauchy(Distribution):
    """The absolute value of a draw from `Cauchy(0, scale)`.

    An event is one number in [0, inf), in the dtype of the parameters. The mean and the variance
    are infinite. The distribution has no `enumerate_support`.

    Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.

    Args:
        scale: The scale of the Cauchy distribution. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If a tensor has the wrong dtype.
    """

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None: ...
    @property
    def scale(self) -> Tensor:
        """The scale of the Cauchy distribution."""

@final
class HalfNormal(Distribution):
    """The absolute value of a draw from `Normal(0, scale)`.

    An event is one number in [0, inf), in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.

    Args:
        scale: The standard deviation of the normal distribution. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If a tensor has the wrong dtype.
    """

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None: ...
    @property
    def scale(self) -> Tensor:
        """The standard deviation of the normal distribution."""

@final
class InverseGamma(Distribution):
    """The reciprocal of a draw from `Gamma(concentration, rate)`.

    An event is one positive number, in the dtype of the parameters. The mean is infinite for
    `concentration <= 1` and the variance for `concentration <= 2`. `rsample` uses torch's
    approximate derivative of a Gamma draw, so a second derivative raises. So does a derivative of
    `cdf` by `concentration`. The distribution has no `icdf` or `enumerate_support`.

    Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.

    Args:
        concentration: The shape parameter of the Gamma distribution. Must be positive and finite.
        rate: The rate of the Gamma distribution. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def concentration(self) -> Tensor:
        """The shape parameter of the Gamma distribution."""

    @property
    def rate(self) -> Tensor:
        """The rate of the Gamma distribution."""

@final
class KSubset(Distribution):
    """A subset of exactly `k` items, given as a vector of zeros and ones.

    A subset's probability is proportional to the exponential of the sum of its items' logits. This
    is the distribution of independent Bernoulli draws, given that `k` of them are 1. An event has
    one element for each item, in the dtype of `logits`. `mean` is the probability that each item is
    chosen. An item whose logit is -inf is never chosen. `enumerate_support` raises `RuntimeError`
    if the list would have more than `2**26` elements. The distribution has no `rsample`, `cdf` or
    `icdf`.

    torch has no such class.

    See Ahmed et al., "SIMPLE: A Gradient Estimator for k-Subset Sampling", 2023.

    Args:
        logits: The unnormalised log-weight of each item, along the last dimension. Must be finite
            or -inf, with at least `k` finite ones in each row.
        k: The number of items to choose. Must be from 1 to the number of items.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If `logits` has no dimension, or is not floating-point.

    Example:
        >>> pair = D.KSubset(torch.zeros(4), 2)
        >>> pair.sample().sum()
        tensor(2.)
        >>> pair.prob(torch.tensor([1.0, 0.0, 0.0, 1.0]))  # One of six pairs.
        tensor(0.1667)
        >>> pair.mean
        tensor([0.5000, 0.5000, 0.5000, 0.5000])
    """

    def __init__(self, logits: Tensor, k: int, validate_args: bool | None = None) -> None: ...
    @property
    def logits(self) -> Tensor:
        """The unnormalised log-weight of each item, along the last dimension."""

    @property
    def k(self) -> int:
        """The number of items to choose."""

@final
class Kumaraswamy(Distribution):
    """The Kumaraswamy distribution, which resembles `Beta` but has a CDF in closed form.

    An event is one number in [0, 1], in the dtype of the parameters. The CDF is
    `1 - (1 - x**concentration1)**concentration0`. The distribution has no `enumerate_support`.

    The mode is the density's maximum, or NaN if there is no single one; torch's is NaN at ordinary
    parameters too. Unlike torch's, this class is not a `TransformedDistribution`, and has no
    `base_dist`.

    Args:
        concentration1: The concentration that pulls towards 1. Must be positive and finite.
        concentration0: The concentration that pulls towards 0. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def concentration1(self) -> Tensor:
        """The concentration that pulls towards 1."""

    @property
    def concentration0(self) -> Tensor:
        """The concentration that pulls towards 0."""

@final
class Laplace(Distribution):
    """The double exponential, whose density is `exp(-abs(x - loc) / scale) / (2 * scale)`.

    An event is one real number, in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    Args:
        loc: The mean. Must be finite.
        scale: The scale. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mean."""

    @property
    def scale(self) -> Tensor:
        """The scale."""

@final
class LKJCholesky(Distribution):
    """The lower Cholesky factor of a random correlation matrix.

    The density of the correlation matrix is proportional to its determinant to the power
    `concentration - 1`. An event has the shape `[dim, dim]` and the dtype of `concentration`. It is
    lower triangular, with a positive diagonal and rows of length 1. Unlike torch's, this class has
    `rsample`. That method uses torch's approximate derivative of a Gamma draw, so a second
    derivative raises. The distribution has no `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf`
    or `enumerate_support`.

    See Lewandowski, Kurowicka and Joe, "Generating Random Correlation Matrices Based on Vines and
    Extended Onion Method", 2009.

    Args:
        dim: The size of the matrix. Must be at least 2.
        concentration: The shape parameter, which is 1 for uniform correlation matrices. Must be
            positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If `concentration` is out of range.
        RuntimeError: If `dim` is less than 2, or `concentration` is not floating-point.
    """

    def __init__(
        self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None
    ) -> None: ...
    @property
    def dim(self) -> int:
        """The size of the matrix."""

    @property
    def concentration(self) -> Tensor:
        """The shape parameter."""

@final
class Logistic(Distribution):
    """The logistic distribution, whose CDF is `sigmoid((x - loc) / scale)`.

    An event is one real number, in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    torch has no such class.

    Args:
        loc: The mean. Must be finite.
        scale: The scale. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mean."""

    @property
    def scale(self) -> Tensor:
        """The scale."""

@final
class LogNormal(Distribution):
    """The exponential of a draw from `Normal(loc, scale)`.

    An event is one positive number, in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.

    Args:
        loc: The mean of the logarithm. Must be finite.
        scale: The standard deviation of the logarithm. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mean of the logarithm."""

    @property
    def scale(self) -> Tensor:
        """The standard deviation of the logarithm."""

@final
class LowRankMultivariateNormal(Distribution):
    """A normal distribution over vectors, whose covariance is of low rank plus a diagonal.

    The covariance is `cov_factor @ cov_factor.T + diag(cov_diag)`. Drawing, `log_prob` and
    `entropy` never form it, and factorise only a matrix of the size of the rank. An event is a real
    vector of length n, in the dtype of the parameters. The distribution has no `cdf`, `icdf` or
    `enumerate_support`.

    Args:
        loc: The mean, of shape `[..., n]`. Must be finite.
        cov_factor: The factor of the low-rank part, of shape `[..., n, rank]`. Must be finite.
        cov_diag: The diagonal part, of shape `[..., n]`. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the shapes do not fit together, or a parameter is not floating-point.
    """

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mean, of shape `[..., n]`."""

    @property
    def cov_factor(self) -> Tensor:
        """The factor of the low-rank part, of shape `[..., n, rank]`."""

    @property
    def cov_diag(self) -> Tensor:
        """The diagonal part, of shape `[..., n]`."""

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance matrix."""

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""

    @property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""

@final
class Multinomial(Distribution):
    """How often each class comes up in `total_count` independent trials.

    The classes lie along the last dimension of `probs` or `logits`, and the dimensions before it
    are the batch. An event is a vector of counts, one for each class, in the dtype of the
    parameter. A class whose probability is 0, or whose logit is -inf, is never drawn. The
    distribution has no `rsample`, `mode`, `cdf`, `icdf` or `enumerate_support`.

    `log_prob` needs counts that sum to `total_count`, where torch lets them sum to less. Drawing
    raises `RuntimeError` if the dtype cannot hold every count, where torch rounds.

    Args:
        total_count: The number of trials, which may be a tensor. Must be whole and at least 0.
        probs: The weight of each class, which need not be normalised. Must be finite and not
            negative, with a positive one in each row.
        logits: The log-weight of each class, which need not be normalised. Must be finite or -inf,
            with a finite one in each row.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If the tensor has no class or is not floating-point.
    """

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(total_count: Tensor | int, probs: Tensor) -> Multinomial:
        """Makes the distribution from `probs`.

        Args:
            total_count: As for the constructor.
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(total_count: Tensor | int, logits: Tensor) -> Multinomial:
        """Makes the distribution from `logits`.

        Args:
            total_count: As for the constructor.
            logits: As for the constructor.
        """

    @property
    def total_count(self) -> Tensor | int:
        """The number of trials: a number if it was given as one, and otherwise a tensor."""

    @property
    def probs(self) -> Tensor:
        """The probability of each class, normalised."""

    @property
    def logits(self) -> Tensor:
        """The log-probability of each class, normalised."""

    @property
    def param_shape(self) -> torch.Size:
        """The shape of `logits` and of `probs`."""

@final
class MultivariateNormal(Distribution):
    """A normal distribution over vectors, with a full covariance matrix.

    An event is a real vector of length n, in the dtype of the parameters. Give the covariance in
    one of three forms. `scale_tril` is the cheapest, since the others must be factorised. The
    distribution has no `cdf`, `icdf` or `enumerate_support`.

    Args:
        loc: The mean, of shape `[..., n]`. Must be finite.
        covariance_matrix: The covariance, of shape `[..., n, n]`. Must be symmetric and positive
            definite.
        precision_matrix: The inverse of the covariance. Must be symmetric and positive definite.
        scale_tril: The Cholesky factor of the covariance. Must be lower triangular, with a positive
            diagonal.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `covariance_matrix`,
            `precision_matrix` and `scale_tril` is given.
        RuntimeError: If the shapes do not fit together, or a parameter is not floating-point.
    """

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mean, of shape `[..., n]`."""

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance matrix."""

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""

    @property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""

@final
class NegativeBinomial(Distribution):
    """The number of successes before `total_count` failures.

    An event is one whole number from 0 upwards, in the dtype of the parameters. A probability of 0
    is exact, where torch clamps it. The distribution has no `rsample`, `entropy`, `cdf`, `icdf` or
    `enumerate_support`.

    Args:
        total_count: The number of failures. Must be finite and not negative; it need not be whole,
            and may be an integer tensor.
        probs: The probability of success. Must be in [0, 1).
        logits: The log-odds of success. Must not be NaN or inf.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(total_count: Tensor | float, probs: Tensor | float) -> NegativeBinomial:
        """Makes the distribution from `probs`.

        Args:
            total_count: As for the constructor.
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(total_count: Tensor | float, logits: Tensor | float) -> NegativeBinomial:
        """Makes the distribution from `logits`.

        Args:
            total_count: As for the constructor.
            logits: As for the constructor.
        """

    @property
    def total_count(self) -> Tensor:
        """The number of failures."""

    @property
    def probs(self) -> Tensor:
        """The probability of success."""

    @property
    def logits(self) -> Tensor:
        """The log-odds of success."""

    @property
    def param_shape(self) -> torch.Size:
        """The shape of `logits` and of `probs`."""

@final
class Normal(Distribution):
    """The normal, or Gaussian, distribution.

    An event is one real number, in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    Args:
        loc: The mean. Must be finite.
        scale: The standard deviation. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.

    Example:
        >>> loc = torch.zeros(3, requires_grad=True)
        >>> normal = D.Normal(loc, 2.0)
        >>> normal.rsample((5,)).sum().backward()
        >>> loc.grad
        tensor([5., 5., 5.])
        >>> normal.variance
        tensor([4., 4., 4.])
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mean."""

    @property
    def scale(self) -> Tensor:
        """The standard deviation."""

@final
class OneHotCategorical(Distribution):
    """A choice of one class, given as a one-hot vector.

    The classes lie along the last dimension of `probs` or `logits`, and the dimensions before it
    are the batch. An event has one element for each class, in the dtype of the parameter. The
    distribution has no `rsample`, `cdf` or `icdf`.

    A class whose probability is 0, or whose logit is -inf, is never drawn. Its log-probability is
    -inf, where torch clamps a probability of 0.

    Args:
        probs: The weight of each class, which need not be normalised. Must be finite and not
            negative, with a positive one in each row.
        logits: The log-weight of each class, which need not be normalised. Must be finite or -inf,
            with a finite one in each row.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If the tensor has no class, or is not floating-point.
    """

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(probs: Tensor) -> OneHotCategorical:
        """Makes the distribution from `probs`.

        Args:
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(logits: Tensor) -> OneHotCategorical:
        """Makes the distribution from `logits`.

        Args:
            logits: As for the constructor.
        """

    @property
    def probs(self) -> Tensor:
        """The probability of each class, normalised."""

    @property
    def logits(self) -> Tensor:
        """The log-probability of each class, normalised."""

    @property
    def param_shape(self) -> torch.Size:
        """The shape of `logits` and of `probs`."""

@final
class OneHotCategoricalStraightThrough(OneHotCategorical):  # type: ignore[misc]
    """A `OneHotCategorical` whose `rsample` gives a one-hot draw with the gradient of `probs`.

    That gradient is biased, so a graph never takes it for a pathwise one. Shapes and dtypes are
    those of `OneHotCategorical`. The distribution has no `cdf` or `icdf`.

    See Bengio, Léonard and Courville, "Estimating or Propagating Gradients Through Stochastic
    Neurons for Conditional Computation", 2013.

    Args:
        probs: The weight of each class, which need not be normalised. Must be finite and not
            negative, with a positive one in each row.
        logits: The log-weight of each class, which need not be normalised. Must be finite or -inf,
            with a finite one in each row.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If the tensor has no class, or is not floating-point.
    """

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(probs: Tensor) -> OneHotCategoricalStraightThrough:
        """Makes the distribution from `probs`.

        Args:
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(logits: Tensor) -> OneHotCategoricalStraightThrough:
        """Makes the distribution from `logits`.

        Args:
            logits: As for the constructor.
        """

@final
class Pareto(Distribution):
    """The Pareto distribution, whose CDF is `1 - (scale / x)**alpha`.

    An event is one number from `scale` upwards, in the dtype of the parameters. The mean is
    infinite for `alpha <= 1` and the variance for `alpha <= 2`. The distribution has no
    `enumerate_support`.

    Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.

    Args:
        scale: The lower end of the support. Must be positive and finite.
        alpha: The exponent of the tail. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def scale(self) -> Tensor:
        """The lower end of the support."""

    @property
    def alpha(self) -> Tensor:
        """The exponent of the tail."""

@final
class PlackettLuce(Distribution):
    """A ranking of `k` items, each drawn in turn by the softmax of the logits that are left.

    An event is a vector of `k` different int64 indices, in the order in which they were drawn. An
    item whose logit is -inf is never chosen. `enumerate_support` raises `RuntimeError` if the list
    would have more than `2**26` elements. The distribution has no `rsample`, `mean`, `variance`,
    `entropy`, `cdf` or `icdf`.

    torch has no such class.

    See Plackett, "The Analysis of Permutations", 1975.

    Args:
        logits: The unnormalised log-weight of each item, along the last dimension. Must be finite
            or -inf, with at least `k` finite ones in each row.
        k: The number of items to choose. Must be from 1 to the number of items.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If `logits` has no dimension, or is not floating-point.

    Example:
        >>> ranking = D.PlackettLuce(torch.tensor([1.0, 6.0, 3.0]).log(), 2)
        >>> ranking.sample((5,)).shape
        torch.Size([5, 2])
        >>> ranking.mode
        tensor([1, 2])
        >>> ranking.prob(ranking.mode)  # 6/10 for item 1, then 3/4 for item 2.
        tensor(0.4500)
    """

    def __init__(self, logits: Tensor, k: int, validate_args: bool | None = None) -> None: ...
    @property
    def logits(self) -> Tensor:
        """The unnormalised log-weight of each item, along the last dimension."""

    @property
    def k(self) -> int:
        """The number of items to choose."""

@final
class Poisson(Distribution):
    """The Poisson distribution of a count, whose mean and variance are `rate`.

    An event is one whole number from 0 upwards, in the dtype of the parameters. The distribution
    has no `rsample`, `entropy`, `icdf` or `enumerate_support`.

    Args:
        rate: The mean. Must be finite and not negative.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If a tensor has the wrong dtype.
    """

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None: ...
    @property
    def rate(self) -> Tensor:
        """The mean."""

@final
class RelaxedBernoulli(Distribution):
    """A relaxed coin, drawn as `sigmoid((logits + logistic noise) / temperature)`.

    An event is one number in (0, 1), in the dtype of the parameters. The distribution has no
    `mean`, `variance`, `mode`, `entropy` or `enumerate_support`.

    At a probability of 0 or 1, or an infinite logit, it is a point mass at that end, whose
    log-probability is 0. Otherwise `log_prob` refuses a value of exactly 0 or 1. torch clamps in
    both cases. Unlike torch's, this class is not a `TransformedDistribution`, and has no
    `base_dist`.

    See Maddison, Mnih and Teh, "The Concrete Distribution", 2017.

    Args:
        temperature: The temperature, which gives more nearly discrete draws as it falls. Must be
            positive and finite.
        probs: The probability of a draw above one half. Must be in [0, 1].
        logits: The log-odds of a draw above one half. Must not be NaN.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(temperature: Tensor | float, probs: Tensor | float) -> RelaxedBernoulli:
        """Makes the distribution from `probs`.

        Args:
            temperature: As for the constructor.
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(temperature: Tensor | float, logits: Tensor | float) -> RelaxedBernoulli:
        """Makes the distribution from `logits`.

        Args:
            temperature: As for the constructor.
            logits: As for the constructor.
        """

    @property
    def temperature(self) -> Tensor:
        """The temperature."""

    @property
    def probs(self) -> Tensor:
        """The probability of a draw above one half."""

    @property
    def logits(self) -> Tensor:
        """The log-odds of a draw above one half."""

@final
class RelaxedOneHotCategorical(Distribution):
    """A relaxed one-hot vector, drawn as `softmax((logits + Gumbel noise) / temperature)`.

    The classes lie along the last dimension of `probs` or `logits`, and the dimensions before it
    are the batch. An event is a vector on the simplex, in the dtype of the parameters. The
    distribution has no `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf` or `enumerate_support`.

    A class whose probability is 0 is exactly 0 in every draw, and the density is that over the
    other classes, where torch gives NaN. `log_prob` refuses a value that is 0 in any other class.
    Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.

    See Maddison, Mnih and Teh, "The Concrete Distribution", 2017, and Jang, Gu and Poole,
    "Categorical Reparameterization with Gumbel-Softmax", 2017.

    Args:
        temperature: The temperature, which gives more nearly discrete draws as it falls. Must be
            positive and finite; a tensor with dimensions must end in one of size 1.
        probs: The weight of each class, which need not be normalised. Must be finite and not
            negative, with a positive one in each row.
        logits: The log-weight of each class, which need not be normalised. Must be finite or -inf,
            with a finite one in each row.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `probs` and `logits` is
            given.
        RuntimeError: If the shapes do not fit together, there is no class, or a tensor is not
            floating-point.
    """

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @staticmethod
    def from_probs(temperature: Tensor | float, probs: Tensor) -> RelaxedOneHotCategorical:
        """Makes the distribution from `probs`.

        Args:
            temperature: As for the constructor.
            probs: As for the constructor.
        """

    @staticmethod
    def from_logits(temperature: Tensor | float, logits: Tensor) -> RelaxedOneHotCategorical:
        """Makes the distribution from `logits`.

        Args:
            temperature: As for the constructor.
            logits: As for the constructor.
        """

    @property
    def temperature(self) -> Tensor:
        """The temperature, with the batch shape and a last dimension of size 1."""

    @property
    def probs(self) -> Tensor:
        """The probability of each class, normalised."""

    @property
    def logits(self) -> Tensor:
        """The log-probability of each class, normalised."""

@final
class StudentT(Distribution):
    """Student's t distribution, shifted by `loc` and stretched by `scale`.

    An event is one real number, in the dtype of the parameters. The mean and the variance are NaN
    for `df <= 1`, and the variance is infinite for `1 < df <= 2`. `rsample` uses torch's
    approximate derivative of a Gamma draw, so a second derivative raises. The distribution has no
    `cdf`, `icdf` or `enumerate_support`.

    Args:
        df: The number of degrees of freedom. Must be positive and finite; it may be an integer
            tensor.
        loc: The median. Must be finite.
        scale: The scale. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def df(self) -> Tensor:
        """The number of degrees of freedom."""

    @property
    def loc(self) -> Tensor:
        """The median."""

    @property
    def scale(self) -> Tensor:
        """The scale."""

@final
class Uniform(Distribution):
    """The uniform distribution between `low` and `high`.

    An event is one number in `[low, high]`, in the dtype of the parameters. The mode is NaN. The
    distribution has no `enumerate_support`.

    Both ends are included, whereas torch's `log_prob(high)` is -inf.

    Args:
        low: The lower end. Must be finite.
        high: The upper end. Must be finite and greater than `low`.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def low(self) -> Tensor:
        """The lower end."""

    @property
    def high(self) -> Tensor:
        """The upper end."""

@final
class VonMises(Distribution):
    """The von Mises distribution of an angle, in radians.

    An event is one angle, in the dtype of the parameters. Draws lie in [-pi, pi], and `log_prob`
    takes any finite angle. The mean and the variance are the circular ones. The distribution has no
    `rsample`, `cdf`, `icdf` or `enumerate_support`.

    The Bessel functions are exact, where torch uses polynomials that are good to about 1e-8.

    See Best and Fisher, "Efficient Simulation of the von Mises Distribution", 1979.

    Args:
        loc: The mean angle. Must be finite.
        concentration: The concentration about that angle. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mean angle."""

    @property
    def concentration(self) -> Tensor:
        """The concentration about the mean angle."""

@final
class Weibull(Distribution):
    """The Weibull distribution, whose CDF is `1 - exp(-(x / scale)**concentration)`.

    An event is one positive number, in the dtype of the parameters. The distribution has no
    `enumerate_support`.

    Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.

    Args:
        scale: The scale. Must be positive and finite.
        concentration: The shape parameter. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def scale(self) -> Tensor:
        """The scale."""

    @property
    def concentration(self) -> Tensor:
        """The shape parameter."""

@final
class Wishart(Distribution):
    """The Wishart distribution over positive definite matrices.

    An event has the shape `[n, n]` and the dtype of the parameters. The mean is `df` times the
    covariance, which you give in one of three forms. The mode is NaN unless `df > n + 1`. `rsample`
    uses torch's approximate derivative of a Gamma draw, so a second derivative raises. The
    distribution has no `cdf`, `icdf` or `enumerate_support`.

    A draw that rounds to a singular matrix has its diagonal raised, where torch draws again and
    warns.

    Args:
        df: The number of degrees of freedom. Must be finite and greater than `n - 1`; it may be an
            integer tensor.
        covariance_matrix: The covariance, of shape `[..., n, n]`. Must be symmetric and positive
            definite.
        precision_matrix: The inverse of the covariance. Must be symmetric and positive definite.
        scale_tril: The Cholesky factor of the covariance. Must be lower triangular, with a positive
            diagonal.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range, or unless exactly one of `covariance_matrix`,
            `precision_matrix` and `scale_tril` is given.
        RuntimeError: If the shapes do not fit together, or the matrix is not floating-point.
    """

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def df(self) -> Tensor:
        """The number of degrees of freedom."""

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance matrix."""

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""

    @property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""

@final
class Independent(Distribution):
    """Makes the last batch dimensions of a distribution part of its event.

    The draws are those of the base distribution, and `log_prob` and `entropy` are summed over those
    dimensions. It has `rsample`, `mean`, `variance`, `mode` and `entropy` if the base has them. It
    has no `cdf` or `icdf`, and has `enumerate_support` only if `reinterpreted_batch_ndims` is 0.

    Args:
        base_distribution: The base distribution, Aleator's or torch's.
        reinterpreted_batch_ndims: The number of batch dimensions that join the event. Must be from
            0 to the length of the base's batch shape.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        RuntimeError: If `reinterpreted_batch_ndims` is out of range.
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.

    Example:
        >>> diagonal = D.Independent(D.Normal(torch.zeros(8, 3), 1.0), 1)
        >>> diagonal.batch_shape, diagonal.event_shape
        (torch.Size([8]), torch.Size([3]))
        >>> diagonal.log_prob(diagonal.sample()).shape
        torch.Size([8])
    """

    def __init__(
        self,
        base_distribution: torch.distributions.Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def base_dist(self) -> Distribution:
        """The base distribution."""

    @property
    def reinterpreted_batch_ndims(self) -> int:
        """The number of batch dimensions that join the event."""

@final
class MixtureSameFamily(Distribution):
    """A mixture, which draws a class and then draws from the component of that class.

    The components lie along the last batch dimension of one distribution, and an event has their
    shape and dtype. The mixture has `mean`, `variance` and `cdf` if the components have them. It
    has no `rsample`, `mode`, `entropy`, `icdf` or `enumerate_support`.

    Unlike in torch, the rest of the two batch shapes broadcast, and a value may lie beyond the
    bounds of some components.

    Args:
        mixture_distribution: The distribution of the class, Aleator's or torch's.
        component_distribution: The components, Aleator's or torch's. Their batch shape must end in
            the number of classes.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        RuntimeError: If the two batch shapes do not fit together.
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.

    Example:
        >>> weights = D.Categorical(probs=torch.tensor([0.25, 0.75]))
        >>> mixture = D.MixtureSameFamily(weights, D.Normal(torch.tensor([-2.0, 2.0]), 1.0))
        >>> mixture.sample((5,)).shape
        torch.Size([5])
        >>> mixture.mean
        tensor(1.)
    """

    def __init__(
        self,
        mixture_distribution: Categorical | torch.distributions.Categorical,
        component_distribution: torch.distributions.Distribution,
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def mixture_distribution(self) -> Categorical:
        """The distribution of the class."""

    @property
    def component_distribution(self) -> Distribution:
        """The components, along the last batch dimension."""

@final
class TransformedDistribution(Distribution):
    """A continuous distribution whose draws are sent through transforms, in order.

    The support, shape and dtype are what the transforms make of the base's. It has `rsample` if the
    base has it, and likewise `cdf` and `icdf` if an event is one number. It has no `mean`,
    `variance`, `mode`, `entropy` or `enumerate_support`.

    It remembers the base's draw behind each tensor that it returned, for up to 256 tensors that are
    still alive and have not been written to. So `log_prob` of that very tensor is right even where
    a transform saturates, though there it has no gradient by the value itself. `log_prob` of a copy
    is that of the rounded value, and may be infinite.

    Unlike torch's, it refuses a discrete base, and `kl_divergence` needs the very same tensors in
    the transforms of both sides.

    Args:
        base_distribution: The continuous distribution to draw from, Aleator's or torch's.
        transforms: One transform or a sequence of them, Aleator's or torch's.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        RuntimeError: If the base is discrete, if its shape does not suit the transforms, or if a
            `PowerTransform` would be given the whole real line.
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.

    Example:
        >>> action = D.TransformedDistribution(D.Normal(torch.zeros(3), 20.0), D.TanhTransform())
        >>> value = action.rsample((100,))
        >>> value.shape
        torch.Size([100, 3])
        >>> action.log_prob(value).isfinite().all()  # Although tanh saturates.
        tensor(True)
    """

    def __init__(
        self,
        base_distribution: torch.distributions.Distribution,
        transforms: torch.distributions.Transform | Sequence[torch.distributions.Transform],
        validate_args: bool | None = None,
    ) -> None: ...
    @property
    def base_dist(self) -> Distribution:
        """The base distribution."""

    @property
    def transforms(self) -> list[Transform]:
        """The transforms, with each `ComposeTransform` replaced by its parts."""

@final
class LogisticNormal(TransformedDistribution):  # type: ignore[misc]
    """A normal vector of n elements, sent by stick-breaking onto the simplex of n + 1 classes.

    The n elements lie along the last dimension of the parameters, and n is 1 if they have none. An
    event is a vector of length n + 1, in the dtype of the parameters. The distribution has no
    `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf` or `enumerate_support`.

    Args:
        loc: The mean of the normal vector. Must be finite.
        scale: The standard deviation of each of its elements. Must be positive and finite.
        validate_args: Whether to check parameters and values. None takes the default.

    Raises:
        ValueError: If a parameter is out of range.
        RuntimeError: If the parameters do not broadcast, or a tensor has the wrong dtype.
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None: ...
    @property
    def loc(self) -> Tensor:
        """The mean of the normal vector."""

    @property
    def scale(self) -> Tensor:
        """The standard deviation of each element of the normal vector."""

def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Does the work of `aleator.distributions.kl_divergence` for two of Aleator's own.

    Args:
        p: The distribution that the expectation is taken under.
        q: The distribution that it is compared with.
    """

def register_kl(p: type, q: type, formula: Callable[[Any, Any], Tensor], /) -> None:
    """Does the work of the decorator `aleator.distributions.register_kl`.

    Args:
        p: The class of the first distribution.
        q: The class of the second.
        formula: Takes the two distributions, and returns their KL divergence.
    """

def uniform_noise_like(like: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Draws uniform noise that is never 0 or 1, in any dtype, so its logarithm is finite.

    The noise is drawn in float64 and then rounded, so its tail towards 0 is as long in float32.

    Args:
        like: A floating-point tensor, whose shape, dtype, device and plates the noise takes.
        generator: The source of randomness. By default it is torch's global one.

    Raises:
        RuntimeError: If `like` is not floating-point.
    """

def gumbel_noise_like(like: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Draws standard Gumbel noise that is never infinite, in any dtype.

    The noise is drawn in float64 and then rounded, so its tails are as long in float32.

    Args:
        like: A floating-point tensor, whose shape, dtype, device and plates the noise takes.
        generator: The source of randomness. By default it is torch's global one.

    Raises:
        RuntimeError: If `like` is not floating-point.
    """

class NoValidation(metaclass=_Compiled):
    """A context manager in which Aleator's distributions and transforms do not check values.

    It applies to the thread that entered it. Shapes are still checked, and so are torch's own
    distributions.

    Raises:
        RuntimeError: If it is entered while it is open, or left on another thread.

    Example:
        >>> with D.NoValidation():
        ...     D.Normal(0.0, -1.0).entropy()
        tensor(nan)
    """

    def __init__(self) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...

class Transform(torch.distributions.Transform, metaclass=_Compiled):
    """The base of Aleator's transforms: maps, usually one-to-one, for `TransformedDistribution`.

    A transform whose range is open never returns an end of it, so the inverse of its result is
    finite. Two transforms compare equal if they are known to be the same map, for which their
    parameters must be equal numbers or the very same tensors. Transforms can be copied and pickled.

    Each takes torch's `cache_size` and ignores it, because a `TransformedDistribution` remembers
    its own draws. These classes cannot be subclassed in Python. For a map of your own, subclass
    torch's `Transform` and use torch's `TransformedDistribution`, which takes Aleator's parts too.

    Example:
        >>> affine = D.AffineTransform(1.0, 2.0)
        >>> x = torch.tensor([0.0, 1.0])
        >>> y = affine(x)
        >>> y, affine.inv(y)
        (tensor([1., 3.]), tensor([0., 1.]))
        >>> affine.log_abs_det_jacobian(x, y)
        tensor([0.6931, 0.6931])
    """

    def __call__(self, x: Tensor) -> Tensor:
        """Applies the map.

        Args:
            x: Points in `domain`.
        """

    def inverse(self, y: Tensor) -> Tensor:
        """Applies the inverse of the map.

        Args:
            y: Points in `codomain`. Their values are not checked.
        """

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Returns the logarithm of the absolute determinant of the Jacobian, for each event.

        Args:
            x: The points at which to take it.
            y: What the map makes of `x`.

        Raises:
            NotImplementedError: If the map is not one-to-one.
        """

    def forward_shape(self, shape: Sequence[int]) -> torch.Size:
        """Returns the shape of the map's result.

        Args:
            shape: The shape of `x`.

        Raises:
            RuntimeError: If the transform cannot take that shape.
        """

    def inverse_shape(self, shape: Sequence[int]) -> torch.Size:
        """Returns the shape of the inverse's result.

        Args:
            shape: The shape of `y`.

        Raises:
            RuntimeError: If the transform cannot take that shape.
        """

    def with_cache(self, cache_size: int = 1) -> Self:
        """Returns this transform itself, which needs no cache.

        Args:
            cache_size: Ignored.
        """

    @property
    def inv(self) -> Transform:
        """The inverse, as a transform whose own `inv` is this one."""

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions of `x` the map takes together."""

    @property
    def domain(self) -> Constraint:  # type: ignore[override]
        """The constraint on `x`, as torch's transform of the same name declares it."""

    @property
    def codomain(self) -> Constraint:  # type: ignore[override]
        """The constraint on `y`, as torch's transform of the same name declares it."""

    @property
    def bijective(self) -> bool:  # type: ignore[override]
        """Whether the map is one-to-one from `domain` onto `codomain`."""

    @property
    def sign(self) -> int | Tensor:  # type: ignore[override]
        """The sign of the slope, 1 or -1, of a monotone map of single numbers.

        Raises:
            NotImplementedError: If torch's transform of the same name has none.
        """

    def _parameters(self) -> list[Tensor]: ...

@final
class AbsTransform(Transform):
    """The map `y = abs(x)`.

    `inverse` returns `y` itself. The map is not one-to-one, so `log_abs_det_jacobian` raises
    `NotImplementedError`, and a distribution that uses it has draws but no density.

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class AffineTransform(Transform):
    """The map `y = loc + scale * x`.

    Args:
        loc: The shift. Must be finite.
        scale: The factor. Must be finite and not 0.
        event_dim: How many of the last dimensions form an event, over which `log_abs_det_jacobian`
            is summed. Must not be negative.
        cache_size: Ignored.

    Raises:
        ValueError: If `loc` or `scale` is out of range.
        RuntimeError: If `event_dim` is negative, or a tensor is complex.
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None: ...
    @property
    def loc(self) -> Tensor | float:
        """The shift, as it was given."""

    @property
    def scale(self) -> Tensor | float:
        """The factor, as it was given."""

@final
class CatTransform(Transform):
    """Applies each of several transforms to its own stretch of one dimension.

    Each transform must keep the shape of its stretch.

    Args:
        tseq: At least one transform, Aleator's or torch's.
        dim: The dimension to split. Its size must be the sum of `lengths`.
        lengths: The length of each transform's stretch. By default each is 1.
        cache_size: Ignored.

    Raises:
        ValueError: If there is no transform, if one changes the number of dimensions, or if
            `lengths` has the wrong count or a negative length.
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.
    """

    def __init__(
        self,
        tseq: Sequence[torch.distributions.Transform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None: ...
    @property
    def transforms(self) -> list[Transform]:
        """The transforms, in the order of their stretches."""

    @property
    def dim(self) -> int:
        """The dimension that is split."""

    @property
    def lengths(self) -> list[int]:
        """The length of each stretch."""

    @property
    def length(self) -> int:
        """The sum of the lengths."""

@final
class ComposeTransform(Transform):
    """Applies several transforms in turn, first to last.

    With no parts, it is the identity.

    Args:
        parts: The transforms, Aleator's or torch's.
        cache_size: Ignored.

    Raises:
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.
    """

    def __init__(
        self, parts: Sequence[torch.distributions.Transform], cache_size: int = 0
    ) -> None: ...
    @property
    def parts(self) -> list[Transform]:
        """The transforms, with each `ComposeTransform` among them replaced by its parts."""

@final
class CorrCholeskyTransform(Transform):
    """Maps a real vector to the Cholesky factor of a correlation matrix.

    The shape `[..., n * (n - 1) / 2]` becomes `[..., n, n]`. The tanh of each element is a partial
    correlation, and these fill the rows below the diagonal in order. The Jacobian is that of the
    elements below the diagonal.

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class CumulativeDistributionTransform(Transform):
    """The map `y = distribution.cdf(x)` onto (0, 1), as in a copula.

    Args:
        distribution: Aleator's or torch's. It must have `cdf`, and `inverse` needs its `icdf`.
        cache_size: Ignored.

    Raises:
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.
    """

    def __init__(
        self, distribution: torch.distributions.Distribution, cache_size: int = 0
    ) -> None: ...
    @property
    def distribution(self) -> Distribution:
        """The distribution whose CDF is applied."""

@final
class ExpTransform(Transform):
    """The map `y = exp(x)`, onto the positive numbers.

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class IndependentTransform(Transform):
    """The same map as another transform, with more of the last dimensions as its event.

    `log_abs_det_jacobian` is summed over those dimensions.

    Args:
        base_transform: The transform, Aleator's or torch's.
        reinterpreted_batch_ndims: How many dimensions join the event. Must not be negative.
        cache_size: Ignored.

    Raises:
        ValueError: If `reinterpreted_batch_ndims` is negative.
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.
    """

    def __init__(
        self,
        base_transform: torch.distributions.Transform,
        reinterpreted_batch_ndims: int,
        cache_size: int = 0,
    ) -> None: ...
    @property
    def base_transform(self) -> Transform:
        """The transform that is applied."""

    @property
    def reinterpreted_batch_ndims(self) -> int:
        """How many dimensions join the event."""

@final
class InverseTransform(Transform):
    """The inverse of another transform, which is what its `inv` gives.

    Args:
        base_transform: The transform to invert, Aleator's or torch's.
        cache_size: Ignored.

    Raises:
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.
    """

    def __init__(
        self, base_transform: torch.distributions.Transform, cache_size: int = 0
    ) -> None: ...
    @property
    def base_transform(self) -> Transform:
        """The transform that is inverted."""

    @property
    def parts(self) -> list[Transform]:
        """The inverses of the base's parts, last to first, if it is a `ComposeTransform`."""

@final
class LowerCholeskyTransform(Transform):
    """Maps a square matrix to a lower triangular one with a positive diagonal.

    It keeps what is below the diagonal, exponentiates the diagonal, and drops the rest. It is not
    one-to-one, so `log_abs_det_jacobian` raises `NotImplementedError`, and a distribution that uses
    it has draws but no density.

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class PositiveDefiniteTransform(Transform):
    """Maps a square matrix to a positive definite one.

    The result is `L @ L.T`, where `L` is what `LowerCholeskyTransform` gives. The map is not
    one-to-one, so `log_abs_det_jacobian` raises `NotImplementedError`, and a distribution that uses
    it has draws but no density.

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class PowerTransform(Transform):
    """The map `y = x**exponent`, on the positive numbers.

    Applying it to a negative `x` raises `ValueError`.

    Args:
        exponent: The power. Must be finite and not 0.
        cache_size: Ignored.

    Raises:
        ValueError: If `exponent` is out of range.
    """

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None: ...
    @property
    def exponent(self) -> Tensor | float:
        """The power, as it was given."""

@final
class ReshapeTransform(Transform):
    """Gives the last dimensions another shape.

    Args:
        in_shape: The shape in which `x` must end.
        out_shape: The shape that replaces it. Must have as many elements.
        cache_size: Ignored.

    Raises:
        ValueError: If the shapes differ in their number of elements, or a size is negative.
    """

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None: ...
    @property
    def in_shape(self) -> torch.Size:
        """The shape in which `x` ends."""

    @property
    def out_shape(self) -> torch.Size:
        """The shape in which `y` ends."""

@final
class SigmoidTransform(Transform):
    """The map `y = sigmoid(x)`, onto (0, 1).

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class SoftmaxTransform(Transform):
    """The map `y = softmax(x)`, along the last dimension.

    `inverse` returns `log(y)`. The map is not one-to-one, so `log_abs_det_jacobian` raises
    `NotImplementedError`, and a distribution that uses it has draws but no density.

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class SoftplusTransform(Transform):
    """The map `y = log(1 + exp(x))`, onto the positive numbers.

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class StackTransform(Transform):
    """Applies transform i to index i of one dimension.

    Each transform sees its slice without that dimension, and must keep the slice's shape. The event
    has as many dimensions as the largest of the parts' events, where torch takes one more for a
    negative `dim`.

    Args:
        tseq: At least one transform, Aleator's or torch's.
        dim: The dimension to split. Its size must be the number of transforms, and it must lie
            before their event dimensions.
        cache_size: Ignored.

    Raises:
        ValueError: If there is no transform, or one changes the number of dimensions.
        TypeError: If a part from torch has no counterpart here, as a subclass of your own has none.
    """

    def __init__(
        self, tseq: Sequence[torch.distributions.Transform], dim: int = 0, cache_size: int = 0
    ) -> None: ...
    @property
    def transforms(self) -> list[Transform]:
        """The transforms, one for each index."""

    @property
    def dim(self) -> int:
        """The dimension that is split."""

@final
class StickBreakingTransform(Transform):
    """Maps n real numbers onto the simplex of n + 1 classes, along the last dimension.

    A vector of zeros goes to the centre of the simplex.

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...

@final
class TanhTransform(Transform):
    """The map `y = tanh(x)`, onto (-1, 1).

    Args:
        cache_size: Ignored.
    """

    def __init__(self, cache_size: int = 0) -> None: ...
