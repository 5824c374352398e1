import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, type_check_only

import torch
from torch import Tensor

from aleator._C._private import _NoConstructor
from aleator._C._tracked import Plate
from aleator._C.distributions import _Compiled

class Call(_NoConstructor):
    """One operator call, as a `Mode` or a `Backend` receives it."""
    @property
    def name(self) -> str:
        """The operator's qualified name, without its overload."""
    @property
    def schema(self) -> str:
        """The operator's signature, as torch prints it."""
    @property
    def arguments(self) -> tuple[Any, ...]:
        """Every argument of the schema in order, defaults included."""
    @property
    def is_composite(self) -> bool:
        """Whether other calls do this one's work, as for `linear` or a tracked argument."""
    def decompose(self) -> Any:
        """Does what `run` does, and if the call is composite, shows its parts to the same mode.

        They are the calls that reach torch's kernels: beneath autograd and autocast, on plain
        tensors that hold all the samples. Other modes still see the whole call.

        Raises:
            RuntimeError: In a `Backend`, which is no mode.
        """
    def run(self, arguments: Sequence[Any] | None = None) -> Any:
        """Passes the call on, to the outer modes and then to torch.

        Args:
            arguments: Values to use in place of the call's own, one for each argument of the
                schema.

        Returns:
            The operator's result, a tuple if it has several, or None if it has none.

        Raises:
            RuntimeError: If `arguments` has the wrong length.
            TypeError: If one of them has the wrong type.
        """

_OfCredits = Callable[[list[Credit]], Tensor | None]

class Estimate(_NoConstructor):
    """What a baseline is for one draw. Give it to a `Draw` as its `baseline`."""
    def __call__(self, credits: Sequence[Credit]) -> Tensor | None:
        """Returns the guess at each sample's cost, or None.

        Args:
            credits: The draw's downstream costs.

        Raises:
            RuntimeError: For an `AdvantageRule`, which needs more than credits hold.
        """

class Rollout(_NoConstructor):
    """The time steps of a draw, as an `AdvantageRule` sees them.

    They are those of its ordered plate, those of a loop of draws of one name, or else one. A
    *sequence* is a vector over the steps, which keeps the draw's other plates. Only `inputs` have
    gradients.
    """
    @property
    def costs(self) -> Tensor:
        """The sequence of each step's own cost."""
    @property
    def final_cost(self) -> Tensor | None:
        """A scalar: the total of the costs that belong to no step, if there are any."""
    @property
    def alive(self) -> Tensor | None:
        """The sequence of whether each step counts, if there is a mask."""
    @property
    def members(self) -> Tensor | None:
        """Unless the rule `joins_loops`: whether any draw of this name counts at any step."""
    @property
    def log_ratio(self) -> Tensor | None:
        """If the rule `weighs_ratios`: the sequence of log(this policy / the behavior policy)."""
    @property
    def inputs(self) -> dict[str, Tensor]:
        """The sequence of each of the rule's inputs. Where a loop's step lacks one, it is 0."""

class Advantages(metaclass=_Compiled):
    """What an `AdvantageRule` makes of a `Rollout`.

    Args:
        values: The sequence that the steps' scores are multiplied by, in units of cost.
        carry: The sequence of how much of the next step's advantage each one includes, by which the
            graph applies importance weights. By default 1.
        loss: A scalar whose gradient is added to the graph's, such as a critic's loss.
    """
    def __init__(
        self, values: Tensor, carry: Tensor | None = None, loss: Tensor | None = None
    ) -> None: ...

class AdvantageRule(Estimate):
    """Replaces a draw's downstream costs by advantages, which it works out from each step's cost.

    Return one from the `prepare` of a `Baseline`. `Critic` and `Standardized` are such rules.

    Args:
        name: The name for errors.
        advantages: A function from a `Rollout` to `Advantages`. It is called when the gradient is
            taken.
        inputs: A dict of tensors with one scalar for each sample, such as a critic's values, to be
            laid out by step. They are copied, and any that is None is left out.
        settings: A dict of numbers on which all the steps of a loop must agree, since the first
            step's rule serves all.
        joins_loops: Whether a loop of draws of one name is one rollout. A cost then belongs to the
            last draw before it.
        weighs_ratios: Whether the rule applies `Rollout.log_ratio` itself, in place of the graph's
            importance weights.
        only_subtracts: Whether the advantage is the cost to go less a baseline, so that every
            derivative is unbiased.
        first_order_only: Whether asking for a second derivative raises.
        expects_steps: Whether a single step is most likely a slip, as it is with a discount. The
            graph then raises.

    Raises:
        RuntimeError: Unless each input is one scalar for each sample.

    Example:
        >>> def discounted(rollout):
        ...     carry = torch.full_like(rollout.costs, 0.5)
        ...     return al.Advantages(al.sums_to_go(rollout.costs, carry), carry)
        >>> rule = al.AdvantageRule("Discounted", discounted)
        >>> baseline = al.Baseline(lambda site, samples: rule, biased=True)
        >>> time, logits = al.Plate("time", 2, ordered=True), torch.zeros(2, requires_grad=True)
        >>> graph, policy = al.Graph(), D.Bernoulli(logits=al.wrap(logits, time))
        >>> _ = graph.score("action", policy, al.wrap(torch.ones(2), time), baseline)
        >>> graph.add_cost("cost", al.wrap(torch.tensor([2.0, 4.0]), time))
        >>> graph.backward(), logits.grad
        (tensor(6.), tensor([2., 2.]))
    """
    def __init__(
        self,
        name: str,
        advantages: Callable[[Rollout], Advantages],
        inputs: Mapping[str, Tensor | None] = {},
        *,
        settings: Mapping[str, float] = {},
        joins_loops: bool = True,
        weighs_ratios: bool = False,
        only_subtracts: bool = False,
        first_order_only: bool = False,
        expects_steps: bool = False,
    ) -> None: ...

def sums_to_go(terms: Tensor, carry: Tensor | None = None) -> Tensor:
    """Returns the sequence `sum[t] = terms[t] + carry[t] * sum[t + 1]`.

    Args:
        terms: Its last dimension is the steps.
        carry: It broadcasts against `terms`. By default 1.

    Raises:
        RuntimeError: If `terms` has no dimension.
    """

@type_check_only
class _Learning(torch.nn.Module):
    def state_dict(self) -> dict[str, Tensor]:  # type: ignore[override]
        """Returns a copy of what has been learned, for a checkpoint."""
    def load_state_dict(self, state: dict[str, Tensor]) -> None:  # type: ignore[override]
        """Replaces what has been learned by the result of `state_dict`."""

class Baseline(_Learning, metaclass=_Compiled):
    """The base of the baselines, which guess a sample's cost so as to lower the variance.

    Give a baseline to `ScoreFunction` or `Graph.score`. Like an `Estimator`, it is a module that
    copies and pickles with what it has learned. Call this class itself to make a new kind.

    Args:
        prepare: Called as `prepare(site, samples)` at each draw, with the `Site` and its plate of
            samples or None. It returns None for no baseline, an `AdvantageRule`, or a function from
            a list of `Credit` to a guess at each sample's cost, which must not depend on that
            sample.
        state: What the baseline keeps between steps, for `state_dict` to cover.
        biased: Whether it changes the gradient's mean, by design.
    """
    def __init__(
        self,
        prepare: Callable[[Site, Plate | None], _OfCredits | None],
        state: EstimatorState | None = None,
        *,
        biased: bool = False,
    ) -> None: ...
    def prepare(self, site: Site, samples: Plate | None = None) -> Estimate | None:
        """Prepares the baseline for a draw by an estimator of your own.

        Args:
            site: The draw's site.
            samples: The draw's plate of samples, if it has one.

        Returns:
            The `baseline` for a `Draw`, which may be None.

        Raises:
            RuntimeError: If the baseline does not fit the draw, as `LeaveOneOut` with one sample.
        """
    @property
    def biased(self) -> bool:
        """Whether the baseline changes the gradient's mean, by design."""
    @property
    def state(self) -> EstimatorState:
        """What the baseline keeps between steps."""

class Site(_NoConstructor):
    """One call by which a model tells a graph something, as handlers and estimators see it.

    A site is a value: `replace` and `observed` return a copy. It is valid only during
    `Handler.handle` or `Estimator.draw`. The methods that draw are for estimators, and raise in a
    handler. Where one takes `samples` as a plate, pass what `sample_plate` returned.
    """
    @property
    def kind(self) -> Literal["draw", "given", "evidence", "cost", "loss"]:
        """Whether it comes of `sample`, `score`, `observe`, `factor`, `add_cost` or `add_loss`."""
    @property
    def is_drawn(self) -> bool:
        """Whether the model called `sample` or `score`, whatever handlers have made of that."""
    @property
    def value(self) -> Tensor | None:
        """The given or observed value, the log-weight or the cost. None for a draw to be made."""
    @property
    def estimator(self) -> Estimator | None:
        """The estimator of a draw. None for another site, or if the model gave none."""
    def run(self) -> Tensor:
        """Passes the site to the next handler, and returns its value, or the one that was drawn.

        Raises:
            RuntimeError: In an estimator.
        """
    def replace(
        self,
        *,
        name: str | None = None,
        distribution: Any = None,
        estimator: Estimator | None = None,
        plates: Sequence[Plate] = (),
        value: Tensor | float | None = None,
    ) -> Site:
        """Returns a copy of the site, with these changes.

        Args:
            name: Another name.
            distribution: Another distribution, for a site that has one.
            estimator: Another estimator, for a draw.
            plates: More plates, for each index of which a draw is made.
            value: Another value. A draw is then not made: the model gets a copy of this, in the
                shape and dtype of a draw, and over its plates of data.

        Raises:
            RuntimeError: If a change does not fit the site.
        """
    def observed(self, value: Tensor | float) -> Site:
        """Returns a draw as the evidence that it came out as this value.

        Args:
            value: What the model gets, as under `replace`.

        Raises:
            RuntimeError: If the site is no draw, or the value does not fit its shape.
        """
    @property
    def mask(self) -> Tensor | None:
        """Where the draw counts, or None if it counts everywhere.

        A draw is made, and keeps its gradient, where it is masked too, so the mask matters only to
        what an estimator learns by itself.
        """
    @property
    def name(self) -> str:
        """The name that was given to `Graph.sample`."""
    @property
    def distribution(self) -> Any:
        """The distribution to draw from."""
    @property
    def plates(self) -> list[Plate]:
        """The plates for each index of which the draw is made.

        They are those of the parameters and of the mask, and the particles.
        """
    @property
    def particles(self) -> Plate | None:
        """The graph's plate of particles, or None if there is one particle."""
    @property
    def occurrence(self) -> int:
        """How many earlier draws of this graph have the same name."""
    @property
    def differentiated(self) -> bool:
        """Whether a derivative with respect to the draw's parameters may be asked for."""
    @property
    def generator(self) -> torch.Generator | None:
        """The graph's generator, or None for torch's own."""
    @property
    def shared(self) -> dict[Any, Any]:
        """A dict that all draws of this graph share, and that starts empty."""
    def check_size(self, samples: float) -> None:
        """Checks that the graph has room for a number of samples.

        Args:
            samples: The number of values that the estimator will make for each index of `plates`.

        Raises:
            RuntimeError: If they would pass the graph's `max_elements`.
        """
    def sample_with_log_prob(
        self, samples: Plate | None = None, pathwise: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Draws as `sample` or `rsample` does, and gives the log-probability too.

        Args:
            samples: A plate of samples, from `sample_plate`.
            pathwise: Whether to draw as `rsample` does.

        Returns:
            The value, and the log-probability of the whole draw before it was rounded to its dtype.
            No gradient reaches the log-probability through the value.

        Raises:
            NotImplementedError: With `pathwise`, if the distribution has no `rsample`.
        """
    def sample_plate(self, samples: int) -> Plate | None:
        """Returns a new plate for samples of equal weight, or None for one sample.

        Args:
            samples: The number of samples.

        Raises:
            RuntimeError: If there are none, or they would pass the graph's `max_elements`.
        """
    def sample(self, samples: Plate | None = None) -> Tensor:
        """Draws independently for each index of `plates` and of `samples`, with no gradient.

        Args:
            samples: A plate of samples, from `sample_plate`.
        """
    def rsample(self, samples: Plate | None = None) -> Tensor:
        """Draws as `sample` does, but differentiably in the distribution's parameters.

        Args:
            samples: A plate of samples, from `sample_plate`.

        Raises:
            NotImplementedError: If the distribution has no `rsample`.
        """
    def sample_stack(self, samples: int) -> Tensor:
        """Draws as `sample` does, but with the samples along a first, visible dimension.

        Args:
            samples: The number of samples.
        """
    def uniform(self, shape: Sequence[int], samples: Plate | None = None) -> Tensor:
        """Returns float64 noise in [0, 1), independent for each index of `plates` and `samples`.

        Args:
            shape: The shape of one sample's noise.
            samples: A plate of samples, from `sample_plate`.
        """
    def log_prob(self, value: Tensor) -> Tensor:
        """Returns the log-probability of a whole draw, summed over its batch dimensions.

        Args:
            value: One draw, which gives a scalar; or a stack of draws, which gives a vector.
        """
    def weighted(self, values: Tensor, weights: Tensor) -> Tensor:
        """Hides the first dimension of `values` as a new plate with these weights.

        The graph takes the weighted sum of each cost over that plate.

        Args:
            values: A stack of draws.
            weights: A vector with a weight for each draw. It may require grad.

        Raises:
            RuntimeError: If `weights` is not a vector with one element for each draw.
        """

class Credit(metaclass=_Compiled):
    """The sum of some of the costs that depend on a draw.

    A baseline or a correction gets a list of credits, one for each way in which plates were mixed.
    The list may be empty. `total_cost` adds them up.

    Args:
        cost: The sum of the costs.
        mixed: The draw's plates that were reduced on the way to those costs.
    """
    def __init__(self, cost: Tensor, mixed: Sequence[Plate] = ()) -> None: ...
    @property
    def cost(self) -> Tensor:
        """The sum, as one scalar for each index of the draw's plates other than `mixed`.

        Other plates are averaged out. Along an ordered plate, a draw with no correction gets the
        cost to go.
        """
    @property
    def mixed(self) -> list[Plate]:
        """The draw's plates that were reduced on the way to these costs, newest first.

        Along these plates, the costs depend on every index of the draw.
        """
    @property
    def scale(self) -> float:
        """The factor that turns an average over the `mixed` plates into a sum.

        It is the product of their sizes, leaving out any plate whose indices weigh 1 already.
        """

def total_cost(credits: Sequence[Credit], plates: Sequence[Plate] = ()) -> Tensor:
    """Adds credits up, which gives what one sample's score is multiplied by.

    Args:
        credits: The list that a baseline or a correction was given. An empty one gives 0.
        plates: The plates to keep. The result is averaged over any other.

    Raises:
        RuntimeError: If a credit's cost is not one scalar for each sample.
    """

class FiniteSupport(metaclass=_Compiled):
    """A site's draw, seen as independent variables that each choose one of the same classes.

    An outcome is an int64 vector with a class for each variable. So Bernoulli logits of shape `[3]`
    are 3 variables of 2 classes, and have 8 outcomes. Like its site, a `FiniteSupport` is valid
    only during `Estimator.draw`.

    Args:
        site: The draw's site.
        estimator: The estimator's name, for messages.
        need: What the estimator requires. `"finite"` is any distribution with `enumerate_support`,
            or an `Independent` of one; `"binary"` is one with two classes; and `"relaxable"` is a
            `Bernoulli` or a `OneHotCategorical`.

    Raises:
        RuntimeError: If the distribution does not meet `need`.
        ValueError: If `need` is none of the three.
    """
    def __init__(
        self,
        site: Site,
        estimator: str = "the estimator",
        need: Literal["finite", "binary", "relaxable"] = "finite",
    ) -> None: ...
    @staticmethod
    def fits(site: Site) -> bool:
        """Returns whether a site's distribution has a finite support.

        Args:
            site: The draw's site.
        """
    @property
    def variables(self) -> int:
        """The number of variables."""
    @property
    def classes(self) -> int:
        """The number of classes of each variable."""
    @property
    def size(self) -> float:
        """The number of joint outcomes, as a float, since it may be huge."""
    def log_p(self) -> Tensor:
        """Returns the log-probabilities, in float64 and of shape `[variables, classes]`."""
    def p(self) -> Tensor:
        """Returns the probabilities, which unlike `log_p` have a derivative where they are 0."""
    def scores(self) -> Tensor:
        """Returns `log_p` with no gradient and no infinity."""
    def perturbed(self, samples: Plate | None = None) -> Tensor:
        """Returns `scores` plus Gumbel noise, whose `argmax(-1)` is a random outcome.

        Args:
            samples: A plate of samples, along which the noise is independent.
        """
    def sample(self, samples: int) -> Tensor:
        """Returns independent outcomes, of shape `[samples, variables]`.

        Args:
            samples: The number of outcomes.

        Raises:
            RuntimeError: If `samples` is less than 1.
        """
    def values(self, outcomes: Tensor) -> Tensor:
        """Returns outcomes as the values that the model expects from the distribution.

        A class whose probability and its derivative are both 0 is replaced by a possible one, so
        that the model never meets it.

        Args:
            outcomes: An int64 tensor of shape `[..., variables]`.

        Raises:
            RuntimeError: If `outcomes` has another dtype or shape.
        """
    def one_hot(self, outcomes: Tensor) -> Tensor:
        """Returns outcomes as one-hot booleans, of shape `[..., variables, classes]`.

        Args:
            outcomes: An int64 tensor of shape `[..., variables]`.

        Raises:
            RuntimeError: If `outcomes` has another dtype or shape.
        """
    def log_prob(self, outcomes: Tensor) -> Tensor:
        """Returns the log-probability of each joint outcome.

        Args:
            outcomes: An int64 tensor of shape `[..., variables]`.

        Raises:
            RuntimeError: If `outcomes` has another dtype or shape.
        """
    def relaxed(self, points: Tensor) -> Tensor:
        """Returns points of the simplex as relaxed values, in the shape that the model expects.

        Args:
            points: A tensor of shape `[..., variables, classes]`.

        Raises:
            RuntimeError: If the distribution is not a `Bernoulli` or a `OneHotCategorical`.
        """

class Learner(metaclass=_Compiled):
    """One step's view of parameters that an estimator trains by itself, with Adam.

    Make one in `Estimator.draw`, compute from its `parameters`, and call `learn` in the draw's
    baseline or correction. The user's optimiser need not know of them.

    Args:
        state: Where the parameters are kept, one set for each draw.
        site: The draw's site.
        initial: A plain vector with the parameters' values before the first step.
        learning_rate: Adam's learning rate.

    Raises:
        RuntimeError: If `initial` is not a plain vector, is empty, or has another size than what
            `state` holds for this draw; or if `learning_rate` is negative.
    """
    def __init__(
        self, state: EstimatorState, site: Site, initial: Tensor, learning_rate: float = 0.01
    ) -> None: ...
    @property
    def parameters(self) -> Tensor:
        """The parameters, as a float64 leaf vector on the device of the draw."""
    @property
    def centre(self) -> float:
        """The running mean of earlier steps' signals."""
    @property
    def spread(self) -> float:
        """The running standard deviation of earlier steps' signals."""
    def learn(self, loss: Tensor, signal: Tensor) -> None:
        """Takes one step of Adam. Only the first call on each `Learner` does anything.

        Args:
            loss: What to minimise, computed from `parameters`. Its mean is taken.
            signal: What `centre` and `spread` follow, which is usually the cost.

        Raises:
            NotImplementedError: If the gradient of `loss` needs a derivative that the model lacks.
        """

class Draw(metaclass=_Compiled):
    """What `Estimator.draw` returns: a value, and the means by which it gets a gradient.

    Args:
        value: What `Graph.sample` returns. The gradient may flow through it, or through the weights
            of its plate.
        log_prob: One scalar for each sample. With it, the graph adds the score term for each cost
            that depends on the draw.
        correction: A function of those costs, which are given as a list of `Credit`. It returns
            None, or a scalar for each sample whose value is 0 and whose gradient has mean 0 for the
            model's parameters: a control variate, or a loss for parameters of your own.
        baseline: A function of the same list. It returns None, or a guess at each sample's cost
            that does not depend on that sample. A guess that requires grad gets the gradient of its
            squared error. It may also be an `AdvantageRule`, or what `Baseline.prepare` returned.
        differentiates_credits: Whether the correction needs the costs' gradients. A cost may then
            not detach the draw.
        first_order_only: Whether only first derivatives are right, so that a second must raise.
        exact: Whether the weighted sum over the value's plate is exact, so that a cost may reduce
            that plate.
        probes: Whether samples of weight 0 matter too, so that their costs must be finite.

    Raises:
        RuntimeError: If `baseline` is given without `log_prob`.
    """
    def __init__(
        self,
        value: Tensor,
        log_prob: Tensor | None = None,
        correction: _OfCredits | None = None,
        *,
        baseline: _OfCredits | None = None,
        differentiates_credits: bool = False,
        first_order_only: bool = False,
        exact: bool = False,
        probes: bool = False,
    ) -> None: ...

class EstimatorState(metaclass=_Compiled):
    """What an estimator or a baseline keeps between steps: a float64 vector for each draw.

    Give it to the constructor of `Estimator` or `Baseline`, so that `state_dict` and pickling cover
    it. Draws are told apart by their name and occurrence. Threads may use one state at once.

    Args:
        kind: A name for the kind of estimator. State that was stored under another is refused.
    """
    class Slot(_NoConstructor):
        """One draw's vector. Unlike a `Site`, it stays valid after `Estimator.draw`."""
        def get(self) -> Tensor | None:
            """Returns a copy of the vector on the CPU, or None if none has been set.

            Raises:
                RuntimeError: If the stored vector has another size than the slot.
            """
        def get_on_device(self) -> Tensor | None:
            """Returns such a copy on the device of the draw's parameters, where the vector stays.

            Raises:
                RuntimeError: Where `get` does.
            """
        def set(self, numbers: Tensor) -> None:
            """Stores a copy of a vector.

            Args:
                numbers: A plain float64 vector of the slot's size. If its elements are not all
                    finite it is ignored, so that one bad step cannot spoil the rest.

            Raises:
                RuntimeError: If `numbers` is any other tensor.
            """

    def __init__(self, kind: str) -> None: ...
    @property
    def kind(self) -> str:
        """The name of the kind of estimator; empty for one that keeps nothing."""
    def state_dict(self) -> dict[str, Tensor]:
        """Returns a copy of every vector, and the format's version."""
    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Replaces every vector. If it raises, nothing has changed.

        Args:
            state: What `state_dict` returned.

        Raises:
            RuntimeError: If `state` is malformed, of another kind, or of a newer format.
        """
    def slot(self, site: Site, size: int) -> EstimatorState.Slot:
        """Returns the place of one draw's vector.

        Args:
            site: The draw's site.
            size: The vector's length.

        Raises:
            RuntimeError: If this is the state of an estimator that keeps nothing.
        """

class Estimator(_Learning, metaclass=_Compiled):
    """The base of the gradient estimators, which are the third argument of `Graph.sample`.

    Any estimators may be mixed in one graph. They are modules with no parameters, and copy and
    pickle with what they have learned. `state_dict()` returns a copy of that, and
    `load_state_dict(state)` replaces it. Held by a module, an estimator's state joins that module's
    `state_dict`, follows `.to(device)`, and stays in float64.

    To write your own, subclass this and define `draw(self, site)`, which turns a `Site` into a
    `Draw`. Set the class attribute `biased = True` if it is biased by design. Measure it with
    `check_estimators` before you trust it.

    Args:
        state: What the estimator keeps between steps. By default, nothing.

    Example:
        >>> class Reinforce(al.Estimator):
        ...     def draw(self, site):
        ...         value, log_prob = site.sample_with_log_prob(site.sample_plate(1000))
        ...         return al.Draw(value, log_prob)
        >>> p = torch.tensor(0.5, requires_grad=True)
        >>> graph = al.Graph()
        >>> graph.add_cost("cost", graph.sample("z", D.Bernoulli(probs=p), Reinforce()))
        >>> loss = graph.backward()
        >>> abs(p.grad.item() - 1) < 0.2
        True
    """
    def __init__(self, state: EstimatorState = ...) -> None: ...
    @property
    def biased(self) -> bool:
        """Whether the estimator's gradient is biased by design."""
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes what the estimator has learned to a file.

        Args:
            path: The file, which is replaced whole or not at all.

        Raises:
            RuntimeError: If the file cannot be written.
        """
    def load(self, path: str | os.PathLike[str]) -> None:
        """Replaces what the estimator has learned by the contents of a file.

        If it raises, nothing has changed.

        Args:
            path: A file that `save` wrote.

        Raises:
            RuntimeError: If the file is missing, corrupt, of a newer format, or from another kind
                of estimator.
        """

def gradient_only(t: Tensor) -> Tensor:
    """Returns `t - t.detach()`: 0 in value, with the derivatives of `t`.

    Args:
        t: A floating-point tensor. The result is 0 even where `t` is infinite.
    """
