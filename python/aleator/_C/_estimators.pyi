from typing import final

import torch

from aleator._C._extending import Baseline, Estimator
from aleator._C.distributions import Distribution

@final
class Arm(Estimator):
    """ARM, for binary variables: the difference in cost within antithetic pairs.

    Prefer `DisArm`, which never has more variance.

    - Distributions: any with a finite support of two classes.
    - Biased: no.
    - Derivatives: first only.
    - Evaluations: `2 * samples`.

    Yin and Zhou, "ARM: Augment-REINFORCE-Merge Gradient for Stochastic Binary Networks", 2019.

    Args:
        samples: The number of pairs.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 1) -> None: ...

@final
class Coupled(Estimator):
    """For long chains of small choices: alternative runs that each have one draw changed.

    Use it for a simulator in which the effect of a choice fades or stays small, such as a queue.
    Beside each run, the main path, go `lanes` alternatives that share all its other noise, so their
    costs show what the change does. One backward pass serves any number of parameters. `merge`
    frees the lanes that have rejoined the main path.

    Values get a plate of size `lanes + 1`, whose index 0 is the main path. Write the model for one
    path, and branch with `torch.where` or `Graph.mask`. `Graph.surrogate`, `Graph.costs` and
    `average` give the main path's value alone. A later draw that depends on this one may use
    `Coupled`, `Pathwise`, `ScoreFunction` or a biased estimator.

    - Distributions: `Bernoulli`, `Categorical`, `OneHotCategorical`, `Binomial`, `Poisson` and
      `Geometric`.
    - Biased: no.
    - Derivatives: first only.
    - Evaluations: `1 + lanes`, which do not multiply along a chain.

    Arya, Schauer, Schafer and Rackauckas, "Automatic Differentiation of Programs with Discrete
    Randomness", 2022.

    Args:
        lanes: The number of alternatives beside each run.

    Raises:
        RuntimeError: If `lanes` is less than 1.

    Example:
        >>> p = torch.tensor(0.5, requires_grad=True)
        >>> graph, x = al.Graph(particles=1000), torch.tensor(0.0)
        >>> for _ in range(10):
        ...     up = graph.sample("up", D.Bernoulli(probs=p), al.Coupled())
        ...     x = al.merge(x + 2 * up - 1)
        >>> graph.add_cost("position", x)
        >>> loss = graph.backward()
        >>> abs(p.grad.item() - 20) < 2
        True
    """

    lanes: int
    def __init__(self, lanes: int = 1) -> None: ...

@final
class Smoothed(Estimator):
    """For large counts: the exact draw x, with the derivative `x * d log(mean)`. It is biased.

    Use it for a simulator such as an epidemic or a reaction. The costs need a differentiable path
    to the counts. A count carries its derivative on to later draws, through `total_count` too, so
    make all such draws with `Smoothed`.

    - Distributions: `Binomial`, `Poisson`, `Geometric`, `NegativeBinomial` and `Multinomial`.
    - Bias: it misses the effect of the counts' spread, above all on the chance that one dies out.
      There is none if costs and means are linear in the counts, and no mean is 0.
    - Derivatives: first only.
    - Evaluations: `samples`.

    It smooths the stochastic derivatives of Arya, Schauer, Schafer and Rackauckas, "Automatic
    Differentiation of Programs with Discrete Randomness", 2022.

    Args:
        samples: The number of samples.

    Raises:
        RuntimeError: If `samples` is less than 1.

    Example:
        >>> survival = torch.tensor(0.5, requires_grad=True)
        >>> graph, alive = al.Graph(particles=100), torch.tensor(1000.0)
        >>> for _ in range(2):
        ...     alive = graph.sample("alive", D.Binomial(alive, probs=survival), al.Smoothed())
        >>> graph.add_cost("alive", alive)  # its mean is 1000 * survival ** 2
        >>> loss = graph.backward()
        >>> abs(survival.grad.item() - 1000) < 50
        True
    """

    samples: int
    def __init__(self, samples: int = 1) -> None: ...

@final
class DisArm(Estimator):
    """DisARM: `Arm` with its uniform noise integrated out, so never with more variance.

    Use it when the variables are binary.

    - Distributions: any with a finite support of two classes.
    - Biased: no.
    - Derivatives: first only.
    - Evaluations: `2 * samples`.

    Dong, Mnih and Tucker, "DisARM: An Antithetic Gradient Estimator for Binary Latent Variables",
    2020.

    Args:
        samples: The number of pairs.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 1) -> None: ...

@final
class Indecater(Estimator):
    """IndeCateR: the exact sum over each variable's classes in turn, with the others sampled.

    Use it when you can afford an evaluation for each variable and class.

    - Distributions: any with a finite support.
    - Biased: no.
    - Derivatives: first only, unless there is one variable.
    - Evaluations: `samples * (1 + V * (C - 1))`, for V variables of C classes.

    De Smet, Sansone and Zuidberg Dos Martires, "Differentiable Sampling of Categorical
    Distributions Using the CatLog-Derivative Trick", 2023.

    Args:
        samples: The number of samples.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 1) -> None: ...

@final
class MeasureValued(Estimator):
    """Measure-valued derivatives, which write a density's derivative as a difference of two.

    Each variable in turn is drawn from both densities. Use it for a few Poisson or normal
    variables, where the costs may jump. On a finite support it is `Indecater`.

    - Distributions: `Poisson`, `Normal`, and any with a finite support.
    - Biased: no.
    - Derivatives: first only.
    - Evaluations: for V variables, `samples * (1 + V)` with a `Poisson`, and up to
      `samples * (1 + 4 * V)` with a `Normal`.

    Pflug, "Optimization of Stochastic Models", 1996. Mohamed, Rosca, Figurnov and Mnih, "Monte
    Carlo Gradient Estimation in Machine Learning", 2020.

    Args:
        samples: The number of samples.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 1) -> None: ...

@final
class StraightThrough(Estimator):
    """Exact draws, with the gradient of their probabilities. It is biased.

    Use it when the costs are smooth in the draw, and some bias will do. `ReinMax` is accurate to
    one more order.

    - Distributions: `Bernoulli` and `OneHotCategorical`.
    - Biased: yes, unless the costs are linear in the draw.
    - Derivatives: first only.
    - Evaluations: `samples`.

    Bengio, Leonard and Courville, "Estimating or Propagating Gradients Through Stochastic Neurons
    for Conditional Computation", 2013.

    Args:
        samples: The number of samples.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 1) -> None: ...

@final
class Deduplicated(Estimator):
    """The score function with a leave-one-out baseline, where equal samples are evaluated once.

    Use it when the costs are expensive and samples often repeat. Each distinct sample is weighted
    by its count. The plate is as large as the most distinct samples that any index of the other
    plates has, so a step that uses it cannot be compiled.

    - Distributions: any discrete one whose support does not move with its parameters.
    - Biased: no.
    - Derivatives: every order.
    - Evaluations: up to `samples`.

    Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.

    Args:
        samples: The number of samples.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 4) -> None: ...

@final
class UnorderedSet(Estimator):
    """Distinct joint outcomes, each weighted by the chance that it was drawn first.

    Use it when a few outcomes hold most of the probability. Each outcome has a baseline from the
    others, and the estimate is exact once the samples cover the support.

    - Distributions: any with a finite support.
    - Biased: no.
    - Derivatives: every order.
    - Evaluations: up to `samples`.

    Kool, van Hoof and Welling, "Estimating Gradients for Discrete Random Variables by Sampling
    without Replacement", 2020.

    Args:
        samples: The number of distinct outcomes.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 4) -> None: ...

@final
class Vimco(Estimator):
    """VIMCO, for the importance-weighted bound.

    Use it for a discrete draw in the cost `-log_mean_exp(log_weight, graph.plate_of(z))`. The bound
    may be scaled, added to and summed over data on its way to the graph. A sample's baseline is the
    bound with that sample's log-weight replaced by the mean of the others'. Other costs beside the
    bound get a noisier gradient, and a graph with no bound raises.

    For a guide of several layers, draw each with this estimator and the same `samples`. A later
    draw whose parameters have the first one's plate shares that plate.

    - Distributions: any whose support does not move with its parameters.
    - Biased: no.
    - Derivatives: every order.
    - Evaluations: `samples`.

    Mnih and Rezende, "Variational Inference for Monte Carlo Objectives", 2016.

    Args:
        samples: The number of samples in the bound.

    Raises:
        RuntimeError: If `samples` is less than 2.
    """

    samples: int
    def __init__(self, samples: int = 4) -> None: ...

@final
class WithoutReplacement(Estimator):
    """REINFORCE without replacement, on distinct joint outcomes.

    Each outcome is weighted by its probability over its chance of being chosen, and has a baseline
    from the others. The weights do not add up to 1, so the variance grows with a constant added to
    the cost. Prefer `UnorderedSet`, which is never worse.

    - Distributions: any with a finite support.
    - Biased: no.
    - Derivatives: every order.
    - Evaluations: up to `samples`.

    Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.

    Args:
        samples: The number of distinct outcomes.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 4) -> None: ...

@final
class SumAndSample(Estimator):
    """Sums the likeliest joint outcomes exactly, and samples the rest.

    Use it when a few outcomes hold most of the probability.

    - Distributions: any with a finite support.
    - Biased: no.
    - Derivatives: every order.
    - Evaluations: up to `summed + samples`.

    Liu, Regier, Tripuraneni, Jordan and McAuliffe, "Rao-Blackwellized Stochastic Gradients for
    Discrete Distributions", 2019.

    Args:
        summed: The number of likeliest outcomes to sum.
        samples: The number of samples from the other outcomes.

    Raises:
        RuntimeError: If `summed` or `samples` is less than 1.
    """

    summed: int
    samples: int
    def __init__(self, summed: int = 1, samples: int = 1) -> None: ...

@final
class ImportanceSampling(Estimator):
    """Draws from a proposal, and weights each sample by the ratio of the two densities.

    Use it when the outcomes that matter are rare. It has a leave-one-out baseline.

    - Distributions: any whose support does not move with its parameters.
    - Biased: no, if the proposal covers the distribution.
    - Derivatives: every order.
    - Evaluations: `samples`.

    Glynn and Iglehart, "Importance Sampling for Stochastic Simulations", 1989.

    Args:
        proposal: The distribution to draw from, which gets no gradient. Its draws have the shape of
            the target's, or their last dimensions. It must be able to draw all that the target can.
            A gap that is found raises at the draw, but a support that is not finite is only probed.
        samples: The number of samples.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    proposal: Distribution | torch.distributions.Distribution
    samples: int
    def __init__(
        self, proposal: Distribution | torch.distributions.Distribution, samples: int = 1
    ) -> None: ...

@final
class StochasticBeamSearch(Estimator):
    """Samples distinct sequences, across the steps of an autoregressive model.

    A graph's draws with this estimator form one sequence. After each draw, the plate holds distinct
    sequences with the weights of `UnorderedSet`, and a cost may be added at any step. Write the
    model for one sequence: an earlier value follows its beams when it meets a later one.

    An earlier value cannot follow into a `stateful` function, or as the target of a write if it
    shares its memory with a view. Move it first with `expand(value, graph.plate_of(z))`. Another
    draw that is made between two steps may be carried past the next only if it is `Pathwise`.

    - Distributions: any with a finite support.
    - Biased: no.
    - Derivatives: every order.
    - Evaluations: up to `samples`, which do not multiply along the sequence.

    Kool, van Hoof and Welling, "Stochastic Beams and Where to Find Them", 2019.

    Args:
        samples: The number of beams.
        end_token: A class that ends a sequence, which then draws it at every later step. Each draw
            must then be a single variable.
        sequence: The name of the plate. Draws with another name form another sequence.

    Raises:
        RuntimeError: If `samples` is less than 1, or `end_token` is negative.
    """

    samples: int
    end_token: int | None
    sequence: str
    def __init__(
        self, samples: int = 4, end_token: int | None = None, *, sequence: str = "beams"
    ) -> None: ...

@final
class Rebar(Estimator):
    """REBAR: the score function, with the cost of a relaxed draw as a control variate.

    Use it when the costs are differentiable in the draw, with no `detach`, and also accept values
    between 0 and 1. It trains its temperature and scale to lower the variance. Make it once,
    outside the training loop.

    - Distributions: `Bernoulli` and `OneHotCategorical`.
    - Biased: no, if the costs are continuous in the relaxed draw.
    - Derivatives: first only.
    - Evaluations: `2 * samples`.

    Tucker, Mnih, Maddison, Lawson and Sohl-Dickstein, "REBAR: Low-variance, unbiased gradient
    estimates for discrete latent variable models", 2017.

    Args:
        samples: The number of samples.
        temperature: The relaxation's temperature at the start.
        scale: The control variate's factor at the start.
        learning_rate: Adam's learning rate for those two. Unless it is 0, the model needs a second
            derivative.

    Raises:
        RuntimeError: If `samples` is less than 1, `temperature` is not positive, or `scale` or
            `learning_rate` is negative.
    """

    samples: int
    temperature: float
    scale: float
    learning_rate: float
    def __init__(
        self,
        samples: int = 1,
        *,
        temperature: float = 0.5,
        scale: float = 1.0,
        learning_rate: float = 0.01,
    ) -> None: ...

@final
class Relax(Estimator):
    """RELAX: the score function, with a small network of a relaxed draw as a control variate.

    Use it when you can afford one evaluation, or the draw steers an `if`. It takes any cost, and
    trains the network to lower the variance. Make it once, outside the training loop.

    - Distributions: any with a finite support.
    - Biased: no.
    - Derivatives: first only.
    - Evaluations: `samples`.

    Grathwohl, Choi, Wu, Roeder and Duvenaud, "Backpropagation through the Void", 2018.

    Args:
        samples: The number of samples.
        hidden: The number of the network's hidden units.
        learning_rate: The network's learning rate, for Adam.

    Raises:
        RuntimeError: If `samples` or `hidden` is less than 1, or `learning_rate` is negative.
    """

    samples: int
    hidden: int
    learning_rate: float
    def __init__(
        self, samples: int = 1, *, hidden: int = 32, learning_rate: float = 0.01
    ) -> None: ...

@final
class Lax(Estimator):
    """LAX: the score function, with a small network of a continuous draw as a control variate.

    Use it in place of `Pathwise` when the costs may jump, or have no gradient. It trains the
    network to lower the variance. Make it once, outside the training loop.

    - Distributions: any continuous one with `rsample`, whose support does not move with its
      parameters.
    - Biased: no.
    - Derivatives: first only.
    - Evaluations: `samples`.

    Grathwohl, Choi, Wu, Roeder and Duvenaud, "Backpropagation through the Void", 2018.

    Args:
        samples: The number of samples.
        hidden: The number of the network's hidden units.
        learning_rate: The network's learning rate, for Adam.

    Raises:
        RuntimeError: If `samples` or `hidden` is less than 1, or `learning_rate` is negative.
    """

    samples: int
    hidden: int
    learning_rate: float
    def __init__(
        self, samples: int = 1, *, hidden: int = 32, learning_rate: float = 0.01
    ) -> None: ...

@final
class GumbelSoftmax(Estimator):
    """The Gumbel-softmax, or Concrete, relaxation. It is biased.

    Use it when the costs are smooth in the draw, and some bias will do. The value is a point of the
    simplex.

    - Distributions: `Bernoulli` and `OneHotCategorical`.
    - Biased: yes.
    - Derivatives: every order; with `hard`, first only.
    - Evaluations: `samples`.

    Jang, Gu and Poole, "Categorical Reparameterization with Gumbel-Softmax", 2017. Maddison, Mnih
    and Teh, "The Concrete Distribution", 2017.

    Args:
        temperature: Lower values give points nearer the corners of the simplex, with less bias and
            more variance.
        hard: Gives the costs the exact draw, with the gradient of the relaxed one.
        samples: The number of samples.
        anneal_rate: After t steps that need a gradient, the temperature is
            `temperature * exp(-anneal_rate * t)`. Make an annealed estimator once, outside the
            training loop.
        min_temperature: Where annealing stops.

    Raises:
        RuntimeError: If a temperature is not positive, `samples` is less than 1, or `anneal_rate`
            is negative.
    """

    temperature: float
    hard: bool
    samples: int
    anneal_rate: float
    min_temperature: float
    def __init__(
        self,
        temperature: float = 1.0,
        hard: bool = False,
        *,
        samples: int = 1,
        anneal_rate: float = 0.0,
        min_temperature: float = 0.1,
    ) -> None: ...

@final
class GumbelSparsemax(Estimator):
    """A relaxation by sparsemax, whose values are often exactly 0. It is biased.

    Use it in place of `GumbelSoftmax` when the relaxed values should be sparse.

    - Distributions: `Bernoulli` and `OneHotCategorical`.
    - Biased: yes.
    - Derivatives: every order; with `hard`, first only.
    - Evaluations: `samples`.

    Martins and Astudillo, "From Softmax to Sparsemax", 2016.

    Args:
        temperature: Lower values give points nearer the corners of the simplex, with less bias and
            more variance.
        hard: Gives the costs the exact draw, with the gradient of the relaxed one.
        samples: The number of samples.
        anneal_rate: After t steps that need a gradient, the temperature is
            `temperature * exp(-anneal_rate * t)`. Make an annealed estimator once, outside the
            training loop.
        min_temperature: Where annealing stops.

    Raises:
        RuntimeError: If a temperature is not positive, `samples` is less than 1, or `anneal_rate`
            is negative.
    """

    temperature: float
    hard: bool
    samples: int
    anneal_rate: float
    min_temperature: float
    def __init__(
        self,
        temperature: float = 1.0,
        hard: bool = False,
        *,
        samples: int = 1,
        anneal_rate: float = 0.0,
        min_temperature: float = 0.1,
    ) -> None: ...

@final
class GumbelEntmax(Estimator):
    """A relaxation by 1.5-entmax, which lies between softmax and sparsemax. It is biased.

    Use it in place of `GumbelSoftmax` when some of the relaxed values should be exactly 0.

    - Distributions: `Bernoulli` and `OneHotCategorical`.
    - Biased: yes.
    - Derivatives: every order; with `hard`, first only.
    - Evaluations: `samples`.

    Peters, Niculae and Martins, "Sparse Sequence-to-Sequence Models", 2019.

    Args:
        temperature: Lower values give points nearer the corners of the simplex, with less bias and
            more variance.
        hard: Gives the costs the exact draw, with the gradient of the relaxed one.
        samples: The number of samples.
        anneal_rate: After t steps that need a gradient, the temperature is
            `temperature * exp(-anneal_rate * t)`. Make an annealed estimator once, outside the
            training loop.
        min_temperature: Where annealing stops.

    Raises:
        RuntimeError: If a temperature is not positive, `samples` is less than 1, or `anneal_rate`
            is negative.
    """

    temperature: float
    hard: bool
    samples: int
    anneal_rate: float
    min_temperature: float
    def __init__(
        self,
        temperature: float = 1.0,
        hard: bool = False,
        *,
        samples: int = 1,
        anneal_rate: float = 0.0,
        min_temperature: float = 0.1,
    ) -> None: ...

@final
class ReinMax(Estimator):
    """ReinMax: `StraightThrough` by Heun's method rather than Euler's. It is biased.

    Use it when the costs are smooth in the draw, and some bias will do. The costs are given exact
    draws.

    - Distributions: `Bernoulli` and `OneHotCategorical`.
    - Biased: yes, unless the costs are at most quadratic in the draw and `temperature` is 1.
    - Derivatives: first only.
    - Evaluations: `samples`.

    Liu, Dong, Liu, Yu and Gao, "Bridging Discrete and Backpropagation: Straight-Through and
    Beyond", 2023.

    Args:
        samples: The number of samples.
        temperature: The temperature of the softmax in the gradient. It does not change the draws.

    Raises:
        RuntimeError: If `samples` is less than 1, or `temperature` is not positive.
    """

    samples: int
    temperature: float
    def __init__(self, samples: int = 1, *, temperature: float = 1.0) -> None: ...

@final
class Enumerate(Estimator):
    """The exact expectation, from every outcome on a plate weighted by its probability.

    Use it when there are few joint outcomes. A draw with batch dimensions is one joint outcome, so
    three Bernoullis have eight; plates of data do not multiply them. The outcomes of successive
    draws do multiply, up to the graph's `max_elements`, so use `Marginalize` for a chain.

    - Distributions: any with a finite support.
    - Biased: no.
    - Derivatives: every order.
    - Evaluations: `C ** V`, for V variables of C classes.

    Example:
        >>> p = torch.full([3], 0.5, requires_grad=True)
        >>> graph = al.Graph()
        >>> z = graph.sample("z", D.Bernoulli(probs=p), al.Enumerate())
        >>> al.plates(z)
        [Plate('z', 8)]
        >>> graph.add_cost("all", z.prod())
        >>> graph.backward(), p.grad
        (tensor(0.1250), tensor([0.2500, 0.2500, 0.2500]))
    """
    def __init__(self) -> None: ...

@final
class Marginalize(Estimator):
    """The exact expectation by variable elimination, in time linear in a chain's length.

    Use it when the draws form a chain, a tree or a mixture, with few outcomes each. It gives the
    answers of `Enumerate`, and its draws are the ones that `Graph.log_marginal` sums out.

    The value has only the plate of its own outcomes, and whatever you compute from several such
    values is a table over all of them. So give the graph each step's cost or evidence by itself,
    and `merge` a running state. A draw that depends on a marginalized one is made for each outcome,
    and cannot use `Rebar`, `Coupled`, `Critic`, `Standardized` or `Graph.score`.

    - Distributions: any with a finite support.
    - Biased: no.
    - Derivatives: every order.
    - Evaluations: `C ** V`, for V variables of C classes, which do not multiply along a chain.

    Obermeyer et al., "Tensor Variable Elimination for Plated Factor Graphs", 2019.

    Example:
        >>> moves = torch.tensor([[0.9, 0.1], [0.3, 0.7]])
        >>> graph, z = al.Graph(), torch.tensor(0)
        >>> for _ in range(50):
        ...     z = graph.sample("z", D.Categorical(probs=moves[z]), al.Marginalize())
        >>> graph.add_cost("last", z)
        >>> graph.costs()
        {'last': tensor(0.2500)}
    """
    def __init__(self) -> None: ...

@final
class DoublyReparameterized(Estimator):
    """DReG, for the importance-weighted bound.

    Use it for a continuous draw in the cost `-log_mean_exp(log_weight, graph.plate_of(z))`. The
    bound may be scaled, added to and summed over data on its way to the graph. With `Pathwise`, the
    signal in the guide's gradient fades as samples are added; with DReG, it grows. Any other cost
    gets the gradient of `Pathwise`.

    The estimator takes the guide's score out of the log-weights itself, so do not detach the
    guide's parameters. For a guide of several layers, draw each with this estimator and the same
    `samples`. A later draw whose parameters have the first one's plate shares that plate.

    - Distributions: any continuous one with `rsample`, whose support does not move with its
      parameters.
    - Biased: no.
    - Derivatives: first only.
    - Evaluations: `samples`, and one more backward pass through the model.

    Tucker, Lawson, Gu and Maddison, "Doubly Reparameterized Gradient Estimators for Monte Carlo
    Objectives", 2019.

    Args:
        samples: The number of samples in the bound.

    Raises:
        RuntimeError: If `samples` is less than 1.
    """

    samples: int
    def __init__(self, samples: int = 4) -> None: ...

@final
class Pathwise(Estimator):
    """The reparameterisation estimator, whose gradient flows through the draw itself.

    Use it when the draw is continuous and the costs are continuous in it. A cost that jumps with
    the draw, through a comparison, an integer, rounding or a black box, raises.

    - Distributions: any continuous one with `rsample`.
    - Biased: no, if the costs are continuous in the draw.
    - Derivatives: every order, but only the first through a kink such as `relu`.
    - Evaluations: `samples`.

    Kingma and Welling, "Auto-Encoding Variational Bayes", 2014.

    Args:
        samples: The number of samples.

    Raises:
        RuntimeError: If `samples` is less than 1.

    Example:
        >>> mean = torch.tensor(0.0, requires_grad=True)
        >>> graph = al.Graph()
        >>> z = graph.sample("z", D.Normal(mean, 1.0), al.Pathwise(1000))
        >>> graph.add_cost("error", (z - 1).square())
        >>> loss = graph.backward()
        >>> abs(mean.grad.item() + 2) < 0.5
        True
    """

    samples: int
    def __init__(self, samples: int = 1) -> None: ...

@final
class ScoreFunction(Estimator):
    """The score-function estimator, or REINFORCE, which takes any cost.

    Use it when there are too many outcomes to sum, or you know nothing about the costs. Give it
    several samples, or the graph several particles, so that it has a baseline.

    - Distributions: any whose support does not move with its parameters.
    - Biased: no, unless the baseline is `biased`.
    - Derivatives: every order.
    - Evaluations: `samples`.

    Williams, "Simple Statistical Gradient-Following Algorithms for Connectionist Reinforcement
    Learning", 1992. Foerster et al., "DiCE: The Infinitely Differentiable Monte Carlo Estimator",
    2018.

    Args:
        samples: The number of samples.
        baseline: What to subtract from the costs, to lower the variance. By default, leave-one-out
            where there are several samples or particles that the cost does not mix, and otherwise
            none.

    Raises:
        RuntimeError: If `samples` is less than 1.

    Example:
        >>> p = torch.tensor(0.5, requires_grad=True)
        >>> graph = al.Graph()
        >>> z = graph.sample("z", D.Bernoulli(probs=p), al.ScoreFunction(1000))
        >>> graph.add_cost("miss", z != 1)
        >>> loss = graph.backward()
        >>> abs(p.grad.item() + 1) < 0.1
        True
    """

    samples: int
    baseline: Baseline | None
    def __init__(self, samples: int = 1, baseline: Baseline | None = None) -> None: ...
