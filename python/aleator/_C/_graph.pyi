from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, SupportsFloat

import torch
from torch import Tensor

from aleator._C._extending import Baseline, Estimator
from aleator._C._private import _NoConstructor
from aleator._C._tracked import Plate
from aleator._C.distributions import Distribution, _Compiled
from aleator._handler import Handler

def merge(state: Tensor) -> Tensor:
    """Declares that the future depends on past draws only through `state`.

    Under `Marginalize`, paths that reach the same state become one, which turns a simulator into a
    dynamic programme. The result has a plate of the distinct states, in ascending order, and
    `Graph.posterior` takes it. A state that only paths of probability 0 reach is left out, unless
    that probability has a first derivative. A value from before the merge raises if it meets one
    from after, so compute it again from the state, or make it part of the state.

    Under `Coupled`, a lane whose state has rejoined the main path's is freed for the next change.
    An older value then raises if it differs in such a lane.

    Under other estimators, `state` is returned as it is.

    Args:
        state: All of the state, as whole numbers or booleans of any dtype and shape. Use
            `torch.stack` if there are several parts.

    Returns:
        The state, to use from here on.

    Raises:
        RuntimeError: If `state` is not whole; under `Marginalize` or `Coupled`, if it has a
            gradient; or if it depends on draws of both kinds. The graph's gradient raises if,
            inside a checkpoint, this left out a state whose probability is 0 but has a derivative.

    Example:
        >>> graph, heads = al.Graph(), torch.tensor(0.0)
        >>> for _ in range(30):
        ...     coin = graph.sample("coin", D.Bernoulli(probs=0.5), al.Marginalize())
        ...     heads = al.merge(heads + coin)
        >>> [plate.size for plate in al.plates(heads)]  # not 2 ** 30
        [31]
    """

_Value = Tensor | float
_Substitutes = Mapping[str, _Value | Sequence[_Value]]

class Guard(_NoConstructor):
    """What `Graph.handle`, `Graph.mask` and their kin return. The handler is on under `with`."""
    def __enter__(self) -> Any: ...
    def __exit__(self, *error: object) -> None: ...

class Softening(_NoConstructor):
    """What `Graph.soften` returns. Comparisons are draws under `with`."""
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...

class Graph(metaclass=_Compiled):
    """One step's draws and costs, and the gradient of their expected sum.

    Make a new graph for each step: once its gradient has been taken it is closed, and a further
    cost raises. Where its gradient would not be that of the expected cost, it raises too.

    Graphs share no state, so each thread can run its own; a graph that two threads use at once
    raises. Costs, scores, baselines and weights are computed in at least float32, under autocast
    too; a draw keeps the dtype of its parameters.

    Under `with graph:`, torch's own samplers on this thread become draws of the graph, so that code
    which samples for itself needs no change.

    `sample`, `score`, `observe`, `factor`, `mask`, `add_cost` and `merge` work inside
    `torch.utils.checkpoint`, with `use_reentrant=False` and `preserve_rng_state` left on. When the
    checkpoint repeats them they add nothing, and a draw returns its first value. A draw there moves
    torch's default generator on, even if it takes no number from it.

    In a notebook, a graph shows its diagram, if Graphviz's `dot` is installed.

    Args:
        particles: With more than 1, every draw is made once for each particle, on one plate that
            all draws share, and the score function gets a leave-one-out baseline across that plate.
            Use particles for long chains, along which the plates of each draw's own samples would
            multiply.
        max_elements: The most elements that a draw may have over all its plates. It also limits the
            product of the plates' sizes in any result that depends on a draw, and the tables that
            summing out marginalized draws needs.
        generator: The source of the draws' random numbers, which must be on their device. By
            default, torch's own.
        strict: By default the graph raises where its gradient may be wrong. With `False` it gives a
            `GradientWarning` instead, wherever it can go on. With `True` it also raises at what is
            only advice, and reads each check of a device's values at once.

    Raises:
        RuntimeError: If `particles` or `max_elements` is less than 1.

    Example:
        >>> p = torch.tensor(0.25, requires_grad=True)
        >>> graph = al.Graph()
        >>> z = graph.sample("z", D.Bernoulli(probs=p), al.Enumerate())
        >>> graph.add_cost("cost", 8 * z)
        >>> graph.backward(), p.grad
        (tensor(2.), tensor(8.))
    """
    def __init__(
        self,
        particles: int = 1,
        *,
        max_elements: int = 2**26,
        generator: torch.Generator | None = None,
        strict: bool | None = None,
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    @staticmethod
    def check() -> None:
        """Reads now the checks of values that this thread has left on a device.

        So that the host need not wait for a device, checks of parameters and costs are read back
        together every 100 steps, unless `strict` is `True`. Call this before you save a checkpoint.

        Raises:
            RuntimeError: If one of the checks failed.
        """
    def costs(self) -> dict[str, Tensor]:
        """Returns the estimate of each cost and loss by name, for logging.

        Those of one name are added up. Each estimate is a plain scalar with no gradient. The
        weights of a plate of data along which draws were given to `score` only shape the gradient:
        here each index whose weight is not 0 counts alike.

        Raises:
            RuntimeError: If a check on a device failed, as in `check`.
        """
    def sample(
        self,
        name: str,
        distribution: Distribution | torch.distributions.Distribution,
        estimator: Estimator | None = None,
        *,
        plates: Plate | Sequence[Plate] | None = None,
    ) -> Tensor:
        """Draws from a distribution.

        The draw is made once for each particle, and for each index of the plates of the parameters
        and of the mask. An estimator with several samples adds a plate of its own. Batch dimensions
        are one joint draw, so hide a batch with `independent` to credit each datum alone.

        Args:
            name: The draw's tag, and its name in messages. Names may repeat, as in a loop.
            distribution: One of `aleator.distributions`, or any `torch.distributions` object.
            estimator: How the draw gets its gradient. By default `Pathwise()` where the
                distribution allows it and no cost jumps with the draw, and otherwise
                `ScoreFunction()`. `credit_table` says which it was.
            plates: The draw is made for each index of these too, though its parameters lack them.
                Any other plate of data shares the draw on purpose, so `[]` shares it with all.
                It throws if the mask has such a plate. A marginalized draw needs this
                argument if it lacks a plate of its evidence.

        Returns:
            A tracked tensor with the shape of one draw.

        Raises:
            TypeError: If `distribution` is not a distribution.
            RuntimeError: If the estimator does not fit the distribution or an earlier draw that it
                depends on, the draw would pass `max_elements`, it has two ordered plates, or it
                depends on a draw of another graph.

        Example:
            >>> graph = al.Graph()
            >>> logits = al.independent(torch.zeros(100, 3), 0, "data")
            >>> z = graph.sample("z", D.Bernoulli(logits=logits), al.ScoreFunction(4))
            >>> z.shape, al.plates(z)
            (torch.Size([3]), [Plate('data', 100), Plate('z', 4)])
        """
    def score(
        self,
        name: str,
        distribution: Distribution | torch.distributions.Distribution | None = None,
        value: Tensor | None = None,
        baseline: Baseline | None = None,
        behavior_log_prob: Tensor | float | None = None,
        clip: Tensor | float | tuple[Tensor | float, Tensor | float] | None = None,
        *,
        log_prob: Tensor | None = None,
        weight: Callable[[Tensor, Tensor], Tensor | float] | None = None,
    ) -> Tensor:
        """Adds a draw that was made elsewhere, such as an action or a generated token.

        The draw gets its gradient by the score function. Anything may have been computed from
        `value`, so every cost of the graph depends on it, even one that was added earlier: index by
        index along the plates that they share, and on every index of the others. Give a term that
        no draw affects, such as weight decay, to `add_loss` instead.

        Args:
            name: The draw's tag, and its name in messages.
            distribution: The distribution that `value` was drawn from, computed with gradients on.
            value: The draw. It must have every plate of the distribution and of the mask. Where it
                is masked, it may be NaN or outside the support.
            baseline: By default, leave-one-out if `value` has the graph's particles, and otherwise
                none.
            behavior_log_prob: If another policy drew `value`, the log-probability under that
                policy. Each cost is then weighted by the likelihood ratio of all the steps that it
                depends on, in `costs` too. That is unbiased if the other policy could take every
                action, but its variance grows fast with the number of steps.
            clip: With `behavior_log_prob`, gives each step PPO's ratio, clipped to within this
                distance of 1, instead. That is biased, and costs are logged as they are.
                The pair `(low, high)` clips it to `1 - low` and `1 + high`. Each may be a tensor.
            log_prob: In place of `distribution` and `value`: the draw's log-probability, computed
                with gradients on. It has the draw's plates, and its elements add up.
            weight: In place of `clip`: a function of a step's `log_ratio` to the behavior policy
                and its `advantage`, in units of cost. Both are 0 where the draw is masked. Its
                result multiplies the step's score and advantage, and is not differentiated.

        Returns:
            `value`, tracked. For `log_prob`, that without its gradient, to stand for the draw.

        Raises:
            RuntimeError: If `value` lacks a plate or has the wrong shape, lies outside the support,
                or is a draw of this graph already; if the support moves with the parameters; if the
                distribution depends on a draw made with `Marginalize`; if `clip` is negative,
                comes without `behavior_log_prob` or comes with `weight`; or unless there is just
                one of `distribution` and `log_prob`.

        Example:
            >>> logits = torch.zeros(2, requires_grad=True)
            >>> episode = al.Plate("episode", 2)
            >>> action = al.wrap(torch.tensor([0, 1]), episode)
            >>> graph = al.Graph()
            >>> action = graph.score("action", D.Categorical(logits=logits), action)
            >>> graph.add_cost("reward", -al.wrap(torch.tensor([0.0, 4.0]), episode))
            >>> graph.backward(), logits.grad
            (tensor(-2.), tensor([ 1., -1.]))
        """
    def advantage(self, z: Tensor) -> Tensor:
        """Returns what the score of a draw is multiplied by, given the costs so far.

        That is its costs to go less its baseline, before any likelihood ratio, `clip` or `weight`
        of its own. It works under `no_grad`, and `Advantage` takes it back.

        Args:
            z: The very tensor that `score` or `sample` returned.

        Returns:
            A scalar on the draw's plates, in units of cost, with no gradient and no dependence. It
            is 0 at a masked step of `score`.

        Raises:
            RuntimeError: If `z` is any other tensor, has no score, or depends on a marginalized
                draw.

        Example:
            >>> time, graph = al.Plate("time", 3, ordered=True), al.Graph()
            >>> z = graph.score("action", log_prob=al.wrap(torch.zeros(3), time))
            >>> graph.add_cost("move", al.wrap(torch.ones(3), time))
            >>> al.unwrap(graph.advantage(z))
            tensor([3., 2., 1.])
        """
    def mask(self, alive: Tensor | bool) -> Guard:
        """Under `with`, makes draws, evidence and costs count only where `alive` holds.

        Masks nest. A masked value may be NaN, and the parameters of a distribution that is made in
        the block may be invalid there. A masked `sample` is still drawn, so a cost that uses it
        gets its gradient. A masked index still counts in its plate's size, so a mean is over all
        the rows.

        A cost under the mask must have the mask's ordered plate, if there is one: add it outside
        the mask to count it once, or `expand` it to count it at each step.

        Args:
            alive: One boolean for each sample.

        Raises:
            RuntimeError: On entering, if `alive` is not boolean or has several elements.

        Example:
            >>> data = al.Plate("data", 2)
            >>> x = al.wrap(torch.tensor([6.0, torch.nan]), data)
            >>> graph = al.Graph()
            >>> with graph.mask(~x.isnan()):
            ...     graph.add_cost("x", x)
            >>> graph.costs()
            {'x': tensor(3.)}
        """
    def soften(self, width: float, estimator: Estimator | None = None) -> Softening:
        """Under `with`, makes a draw of each comparison of a value that needs a gradient.

        `a > b` becomes a Bernoulli draw named `soften`, with the logit `(a - b) / width`; and
        likewise `<`, `>=` and `<=`. That gives a threshold a gradient, with a bias of the order of
        the width squared. Under `no_grad`, comparisons stay as they are.

        Args:
            width: In the units of the compared values. A smaller one has less bias and more
                variance.
            estimator: That of the draws; by default `ScoreFunction()`.

        Raises:
            RuntimeError: Unless `width` is positive and finite. At a comparison, if a checkpoint
                began inside the block.

        Example:
            >>> level, graph = torch.tensor(0.0, requires_grad=True), al.Graph()
            >>> with graph.soften(0.5, al.Enumerate()):
            ...     graph.add_cost("above", level > 0)
            >>> graph.backward(), level.grad
            (tensor(0.5000), tensor(0.5000))
        """
    def condition(self, values: _Substitutes) -> Guard:
        """Under `with`, turns each `sample` of these names into evidence, and returns its value.

        The evidence is as that of `observe`. If several blocks name a draw, the innermost counts.

        Args:
            values: For each name, the value of every draw of that name, or a list with the values
                of its successive draws. It takes the shape, dtype and plates of data of a draw.

        Raises:
            RuntimeError: At a draw, if its value does not fit its shape, or the list has run out.
                At the end of the block, if a name was never drawn, or a list has values left.

        Example:
            >>> graph = al.Graph()
            >>> with graph.condition({"wet": 1.0}):
            ...     rain = graph.sample("rain", D.Bernoulli(0.2), al.Marginalize())
            ...     wet = graph.sample("wet", D.Bernoulli(0.1 + 0.8 * rain))
            >>> al.unwrap(graph.posterior(rain))
            tensor([0.3077, 0.6923])
        """
    def intervene(self, values: _Substitutes) -> Guard:
        """Under `with`, gives each `sample` of these names its value, and adds no evidence.

        Args:
            values: As for `condition`. A gradient flows through a value that has one.

        Raises:
            RuntimeError: As `condition` does.

        Example:
            >>> graph = al.Graph()
            >>> with graph.intervene({"x": [1.0, 2.0]}):
            ...     total = graph.sample("x", D.Normal(0, 1)) + graph.sample("x", D.Normal(0, 1))
            >>> total.item()
            3.0
        """
    def collect(self) -> Guard:
        """Under `with ... as values`, fills a dict with what `sample` and `score` return.

        For each name, it has a list of the values in the order drawn. Those that `condition` or
        `intervene` gave are among them. They are the very tensors, so a write changes them.

        Raises:
            RuntimeError: On entering inside a checkpoint. Put the block around the checkpoint.

        Example:
            >>> graph = al.Graph()
            >>> with graph.collect() as values:
            ...     for step in range(3):
            ...         _ = graph.sample("z", D.Bernoulli(0.5))
            >>> len(values["z"])
            3
        """
    def handle(self, handler: Handler) -> Guard:
        """Under `with`, shows each site to a handler, before the handlers that are on already.

        Args:
            handler: An instance of your subclass of `Handler`. `with ... as` gives it back.

        Raises:
            RuntimeError: On entering inside a checkpoint, unless the handler `only_changes_sites`.
        """
    def add_cost(self, name: str, cost: Tensor | SupportsFloat) -> None:
        """Adds a cost to the objective, which is the expected sum of all costs.

        The cost is averaged over its plates, by their weights, so an empty plate adds nothing. It
        credits only the draws that it depends on, and along a plate of data only the same datum's,
        unless that plate was reduced on the way by something other than a plain sum or mean.
        `detach` stops a pathwise gradient, as in torch, but the score function still sees the
        dependence.

        Args:
            name: The cost's name, in `costs` and in messages. Names may repeat.
            cost: One real scalar for each sample, or a number.

        Raises:
            TypeError: If `cost` is not a tensor, an array or a number.
            RuntimeError: If `cost` has several elements, or depends on a draw of another graph
                (`unwrap` such a value to use it as data); or if an estimator would be biased,
                because the cost reduces its weighted samples or depends on a jump that no score can
                follow; or if the cost may have lost its dependence on a draw, as after `unwrap`.

        Example:
            >>> graph = al.Graph()
            >>> x = al.independent(torch.tensor([[1.0, 1.0], [2.0, 2.0]]), 0, "data")
            >>> graph.add_cost("error", x.square().sum())
            >>> graph.add_cost("penalty", 1)
            >>> graph.costs()
            {'error': tensor(5.), 'penalty': tensor(1.)}
        """
    def add_loss(self, name: str, loss: Tensor | SupportsFloat) -> None:
        """Adds a term that is differentiated as it stands, and credited to no draw.

        Use it for a value loss, an entropy bonus, weight decay, or a hand-written loss such as
        `-reward * log_prob`. Plates and masks apply as to a cost. Its gradient is autograd's, and
        not that of its expectation.

        Args:
            name: The loss's name, in `costs` and in messages. Names may repeat.
            loss: One real scalar for each sample.

        Raises:
            RuntimeError: If `loss` has several elements, lacks the mask's ordered plate, or depends
                on a marginalized draw or on a draw of another graph.

        Example:
            >>> weight, graph = torch.tensor(3.0, requires_grad=True), al.Graph()
            >>> graph.add_loss("decay", weight.square() / 2)
            >>> graph.backward(), weight.grad
            (tensor(4.5000), tensor(3.))
        """
    def plate_of(self, z: Tensor) -> Plate:
        """Returns the plate of a draw's own samples, which has size 1 if there is one sample.

        Args:
            z: The very tensor that `sample` or `score` returned.

        Raises:
            RuntimeError: If `z` is any other tensor; or if it has only the samples of an earlier
                draw, or was given no estimator and has only the particles.
        """
    def log_prob(self, z: Tensor, detach_parameters: bool = False) -> Tensor:
        """Returns the log-probability of a whole draw, as one scalar for each sample.

        Args:
            z: The very tensor that `sample` or `score` returned.
            detach_parameters: Leaves a gradient only through `z` itself, which is called sticking
                the landing. In an ELBO, it drops a term whose mean is 0. It gives first derivatives
                only. In an importance-weighted bound it would be biased, and raises, so use
                `DoublyReparameterized` there.

        Raises:
            RuntimeError: If `z` is any other tensor, or it or a parameter has been changed in
                place.

        Example:
            >>> graph = al.Graph()
            >>> z = graph.sample("z", D.Bernoulli(logits=torch.zeros(3)))
            >>> al.unwrap(graph.log_prob(z).exp())
            tensor(0.1250)
        """
    def observe(
        self,
        name: str,
        distribution: Distribution | torch.distributions.Distribution,
        value: Tensor | float,
    ) -> None:
        """Adds the evidence that a value came from a distribution.

        Evidence is for `log_marginal`, `expect`, `posterior`, `decode` and `sample_posterior`.
        Costs are not conditioned on it. With Aleator's distributions, a value that the parameters
        of only some particles, or some outcomes of a marginalized draw, rule out has probability 0
        for those. The edge of a support that moves is a jump.

        Args:
            name: The name in messages and diagrams.
            distribution: One of `aleator.distributions`, or any `torch.distributions` object.
            value: What was observed. Where it is masked, it may be anything.

        Raises:
            RuntimeError: If `value` has the wrong shape, or lies outside the support; or if a
                marginalized draw lacks one of its plates of data, and was given no `plates`.

        Example:
            >>> graph = al.Graph()
            >>> ill = graph.sample("ill", D.Bernoulli(probs=0.2), al.Marginalize())
            >>> graph.observe("test", D.Bernoulli(probs=0.1 + 0.8 * ill), 1.0)
            >>> graph.log_marginal().exp()
            tensor(0.2600)
            >>> al.unwrap(graph.posterior(ill))
            tensor([0.3077, 0.6923])
        """
    def factor(self, name: str, log_weight: Tensor | float) -> None:
        """Adds evidence as a log-weight, where `observe` adds a log-probability.

        Args:
            name: The name in messages and diagrams.
            log_weight: One floating-point scalar for each sample. It may be `-inf`, so
                `condition.log()` requires a condition.

        Raises:
            RuntimeError: If `log_weight` is not floating-point, or has several elements.
        """
    def resample(self, below: float = 1.0, discount: float = 1.0) -> Tensor:
        """Resamples the particles by the evidence so far, which makes a loop a particle filter.

        It resamples systematically, and older values follow their ancestors. `log_marginal` is then
        the filter's estimate: the likelihood and its gradient are unbiased. Each index of a plate
        of data that all the draws have gets a filter of its own. It does nothing while no evidence
        depends on a sampled draw, so the same model can simulate.

        Args:
            below: It resamples only where the effective sample size is under this share of the
                particles. Elsewhere they keep their weights. With 0, it is importance sampling.
            discount: Below 1, it shrinks the gradient that a particle inherits, which lowers the
                variance of a long filter's gradient, and is biased. The likelihood stays unbiased.

        Returns:
            The effective sample size before resampling, with no gradient.

        Raises:
            RuntimeError: If an option lies outside [0, 1], the graph has one particle, every weight
                is 0, a cost has the particles, or a draw has samples or a control variate of its
                own. It sums marginalized draws out, so a later use of one raises too.

        Example:
            >>> graph, level = al.Graph(particles=100_000), torch.tensor(0.0)
            >>> for reading in [1.0, 2.0]:
            ...     level = graph.sample("level", D.Normal(level, 1.0))
            ...     graph.observe("reading", D.Normal(level, 1.0), reading)
            ...     size = graph.resample()
            >>> graph.log_marginal().round(decimals=1), graph.expect(level).round(decimals=1)
            (tensor(-3.3000), tensor(1.4000))
        """
    def expect(self, value: Tensor) -> Tensor:
        """Returns the mean of a value given the evidence so far.

        The mean is over the marginalized draws and over the particles, which it makes a filter's.
        If the graph has one particle, or a cost on its particles, sampled draws stay as they are,
        as for `posterior`. Once it has weighed the particles, `log_marginal` needs a `resample`.

        Args:
            value: Any tensor.

        Returns:
            A differentiable tensor of the same shape, which is plain where `log_marginal` would be.

        Raises:
            RuntimeError: If nothing is left to average a sampled value over, if the evidence is
                impossible, and where `log_marginal` or `resample` does.

        Example:
            >>> graph = al.Graph()
            >>> ill = graph.sample("ill", D.Bernoulli(probs=0.2), al.Marginalize())
            >>> graph.observe("test", D.Bernoulli(probs=0.1 + 0.8 * ill), 1.0)
            >>> graph.expect(10 * ill)
            tensor(6.9231)
        """
    def log_marginal(self) -> Tensor:
        """Returns the log-probability of the evidence so far, with marginalized draws summed out.

        Add its negative as a cost to maximise the likelihood. Only draws made with `Marginalize`
        are summed inside the logarithm, so the plates of other estimators' samples and of particles
        stay. A sampled draw below a marginalized one is made for each outcome, and the result is
        then a lower bound, in expectation.

        A plate of data stays if each datum has its own draws. If the data share a marginalized
        draw, the result is their total, without that plate, and weights that you gave the plate are
        exponents. Evidence that lacks a plate of data, such as a prior, counts once: each datum
        gets an equal share.

        After `resample`, it is the filter's estimate, which has neither the particles nor their
        draws. With no plate and no sampled draw left, the result is a plain tensor, and a loss like
        any other.

        Raises:
            RuntimeError: If some evidence is NaN or `+inf`, a table would pass `max_elements`, the
                data of a minibatch share a marginalized draw, the model's structure allows no exact
                elimination, or the call is inside a checkpoint. Also if the evidence depends on a
                finite draw that was given no estimator, or on a probability of exactly 0 that has a
                derivative.

        Example:
            >>> p = torch.tensor(0.5, requires_grad=True)
            >>> graph = al.Graph()
            >>> z = graph.sample("z", D.Bernoulli(probs=p), al.Marginalize())
            >>> graph.factor("z is 1", (z == 1).log())
            >>> graph.add_cost("nll", -graph.log_marginal())
            >>> graph.backward(), p.grad
            (tensor(0.6931), tensor(-2.))
        """
    def posterior(self, z: Tensor) -> Tensor:
        """Returns the probability of each outcome of a marginalized draw, given the evidence.

        Asking for every step of a chain, at its end or as it grows, takes linear time in all.

        Args:
            z: The very tensor that `sample` returned under `Marginalize`, or that `merge` returned.

        Returns:
            A differentiable vector, in the order of the plate of `z`.

        Raises:
            RuntimeError: If `z` was not marginalized, or the evidence is impossible; in a particle
                filter; and where `log_marginal` does.
        """
    def decode(self) -> dict[str, list[Tensor]]:
        """Returns the likeliest joint outcome of the marginalized draws, given the evidence.

        Returns:
            For each draw's name, a list of its values in the order drawn. A value that was drawn
            where a mask was false means nothing.

        Raises:
            RuntimeError: If no draw was marginalized, if the evidence is impossible, and where
                `log_marginal` does.

        Example:
            >>> graph = al.Graph()
            >>> for x in [-2.0, 3.0]:
            ...     z = graph.sample("z", D.Bernoulli(probs=0.5), al.Marginalize())
            ...     graph.observe("x", D.Normal(2 * z - 1, 1.0), x)
            >>> al.unwrap(torch.stack(graph.decode()["z"]))
            tensor([0., 1.])
        """
    def sample_posterior(self) -> dict[str, list[Tensor]]:
        """Returns a random joint outcome of the marginalized draws, given the evidence.

        There is one outcome for each particle. It is a draw of this graph, made with the score
        function, so a cost on it has the right gradient. To use it as data, `unwrap` it.

        Returns:
            For each draw's name, a list of its values in the order drawn.

        Raises:
            RuntimeError: If no draw was marginalized, if the evidence is impossible, and where
                `log_marginal` does.
        """
    def surrogate(self) -> Tensor:
        """Returns a plain scalar whose value and derivatives estimate those of the expected cost.

        Use it in place of `backward` to add other terms to the loss, under `torch.func`, or for
        higher derivatives. It has those of every order that the estimators give, and asking for
        another raises. Only `Pathwise` gives second derivatives through a `Laplace`, whose density
        has a kink, and nothing does through a kink such as `relu` of a pathwise draw.

        Raises:
            RuntimeError: If the graph has no cost, a cost is NaN or infinite, or a baseline does
                not fit the costs; if the gradient may be biased or lost; or if there is evidence
                that no call has used.

        Example:
            >>> p = torch.tensor(0.5, requires_grad=True)
            >>> graph = al.Graph()
            >>> z = graph.sample("z", D.Bernoulli(probs=p.expand(2)), al.Enumerate())
            >>> graph.add_cost("both", z.prod())  # its mean is p ** 2
            >>> (first,) = torch.autograd.grad(graph.surrogate(), p, create_graph=True)
            >>> first.item(), torch.autograd.grad(first, p)[0].item()
            (1.0, 2.0)
        """
    def backward(self, scaler: torch.amp.GradScaler | None = None) -> Tensor:
        """Adds the estimated gradient of the expected cost to each parameter's `.grad`.

        It does what `surrogate().backward()` does, but faster.

        Args:
            scaler: Scales the gradients, as `scaler.scale(loss).backward()` would. Under float16, a
                mean of more than 16,384 samples needs one, since their shares would underflow.

        Returns:
            The estimate of the expected cost, as a plain scalar with no gradient.

        Raises:
            RuntimeError: Where `surrogate` does, with gradients off, and under a `torch.func`
                transform; and if `log_marginal` was called, but no cost comes from it.

        Example:
            >>> mean = torch.tensor(0.0, requires_grad=True)
            >>> graph = al.Graph()
            >>> graph.add_cost("cost", 3 * graph.sample("z", D.Normal(mean, 1.0)))
            >>> loss = graph.backward()
            >>> mean.grad
            tensor(3.)
        """
    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """Returns the graph's diagram, for a notebook."""
    def dot(self) -> str:
        """Returns the draws, evidence and costs so far in plate notation, as Graphviz source.

        Each draw shows its estimator. Marginalized draws are dashed, and evidence is grey. An arrow
        that others imply is left out, and a plate that lies across others gets a box in each.
        """
    def credit_table(self) -> str:
        """Returns a table, as text, of which cost credits which draw.

        A plate is shown as mixed if it was reduced on the way from the draw to the cost. Along such
        a plate the cost credits every index of the draw, not only its own, which adds variance.
        Beneath the table is each draw that is scored because of a jump, with the line that jumps.
        """
    @property
    def particles(self) -> Plate | None:
        """The plate of particles, or None if there is one particle. `resample` replaces it."""

def elbo(
    graph: Graph,
    model: Callable[..., object],
    guide: Callable[..., object],
    *args: Any,
    **kwargs: Any,
) -> None:
    """Runs the guide, then the model on its draws, and adds minus the ELBO to the graph as costs.

    Draws are paired by name, and those of one name in order. Each keeps the estimator that the
    guide gave it, and is credited only with the terms that depend on it. The model's other finite
    draws are summed out. Every plate of data is summed, by its `total` or its weights if it has
    them, and a term that lacks the plate counts once. A masked draw's term counts wherever a later
    term does. `Graph.costs` has the terms, by the names of the model's draws and evidence.

    Args:
        graph: The graph. With several particles, the bound is their mean.
        model: Called as `model(graph, *args, **kwargs)`. Its evidence may come from a
            `Graph.condition` around this call.
        guide: Called in the same way, before the model.
        *args: The inputs of both. Give any plate that both use here.
        **kwargs: Their keyword arguments.

    Raises:
        RuntimeError: If the model lacks one of the guide's draws, the guide lacks one of the
            model's that is not finite, or the two differ in a draw's shape, kind of support or
            plates of data. Also if the guide has evidence, the graph has evidence that no question
            has taken in, or a term mixes the draws of a minibatch.

    Example:
        >>> def model(graph):
        ...     z = graph.sample("z", D.Bernoulli(probs=0.2))
        ...     graph.observe("x", D.Bernoulli(probs=0.1 + 0.8 * z), 1.0)
        >>> def guide(graph):
        ...     graph.sample("z", D.Bernoulli(probs=0.18 / 0.26), al.Enumerate())
        >>> graph = al.Graph()
        >>> al.elbo(graph, model, guide)
        >>> (-graph.surrogate()).exp()
        tensor(0.2600)
    """
