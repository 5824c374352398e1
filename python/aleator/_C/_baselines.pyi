from collections.abc import Callable
from typing import overload

from torch import Tensor

from aleator._C._extending import Baseline
from aleator._C._tracked import Plate

class NoBaseline(Baseline):
    """A baseline of 0, which switches the default leave-one-out baseline off."""
    def __init__(self) -> None: ...

class LeaveOneOut(Baseline):
    """A baseline that is the mean cost of the other samples. It is unbiased.

    The default baseline does the same where it can, and otherwise subtracts nothing. This one
    raises instead: at the draw if there is nothing to compare with, and at the gradient if a cost
    mixes the samples, as `logsumexp` over their plate does.

    With `over`, a cost may reduce that plate by `max`, `logsumexp` or `log_mean_exp`, and then be
    scaled or added to, as for the best of n. Each member's baseline is that cost with the mean of
    the others in its own place, as under `Vimco`.

    Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.

    Args:
        over: A plate to compare across, such as the answers to one prompt, which gives RLOO. The
            baseline is the mean cost to go of the other indices. The draw must have the plate, and
            each cost too unless one reduces it in that way.
            An index that is masked at every step is left out. By default, the draw's own
            samples, or else the particles.

    Raises:
        RuntimeError: If `over` is ordered, or has fewer than 2 indices.

    Example:
        >>> logits = torch.zeros(2, requires_grad=True)
        >>> answer = al.Plate("answer", 2)
        >>> token = al.wrap(torch.tensor([0, 1]), answer)
        >>> graph, policy = al.Graph(), D.Categorical(logits=logits)
        >>> token = graph.score("token", policy, token, al.LeaveOneOut(over=answer))
        >>> graph.add_cost("reward", -al.wrap(torch.tensor([100.0, 102.0]), answer))
        >>> graph.backward(), logits.grad
        (tensor(-101.), tensor([ 1., -1.]))
    """

    over: Plate | None
    def __init__(self, over: Plate | None = None) -> None: ...

class Standardized(Baseline):
    """GRPO's advantage, `(cost - mean) / (std + 1e-4)` across a plate. It is biased.

    The cost is each step's cost to go, so for GRPO add the reward without the ordered plate. The
    variance has `n - 1` in its denominator. An answer that has ended stays in its group, and one
    that is masked at every step does not.

    Shao et al., "DeepSeekMath: Pushing the Limits of Mathematical Reasoning in Open Language
    Models", 2024.

    Args:
        over: The plate of the group, such as the answers to one prompt. The draw and each cost must
            have it.

    Raises:
        RuntimeError: If `over` is ordered, or has fewer than 2 indices.
    """

    over: Plate
    def __init__(self, over: Plate) -> None: ...

class Advantage(Baseline):
    """A baseline that brings each step's advantage, in place of the graph's own.

    The draw is then credited with no cost, and the graph needs none. It is biased, since it takes
    your word. With `behavior_log_prob` alone, each step has its own likelihood ratio as a factor.

    Args:
        advantage: One scalar for each sample, in units of cost, so a good action's is negative, as
            in what `Graph.advantage` returns. It gets no gradient. It must have the draw's plates;
            without the ordered one, it is the same at each step.

    Raises:
        RuntimeError: Unless `advantage` is one floating-point scalar for each sample. At the draw,
            if it has other plates; and at the gradient, if it is not finite where it counts.

    Example:
        >>> logits, row = torch.zeros(2, requires_grad=True), al.Plate("row", 2)
        >>> action, graph = al.wrap(torch.tensor([0, 1]), row), al.Graph()
        >>> advantage = al.Advantage(al.wrap(torch.tensor([2.0, -2.0]), row))
        >>> action = graph.score("action", D.Categorical(logits=logits), action, advantage)
        >>> graph.backward(), logits.grad
        (tensor(0.), tensor([ 1., -1.]))
    """

    advantage: Tensor | float
    def __init__(self, advantage: Tensor | float) -> None: ...

class Critic(Baseline):
    """A baseline from your prediction of the cost to go, with generalized advantage estimation.

    It is unbiased if `discount` and `gae_lambda` are 1 and there is no `bootstrap`. Make a new one
    for each draw. Each tensor is one scalar for each sample, and may have only plates that the draw
    has. Advantages follow from the `value` that you give, and are not normalised.

    The steps are the indices of the draw's ordered plate. Masked steps are skipped, and a cost
    without that plate comes at the end of each episode.

    The steps may also be a loop of draws of one name, each with a `Critic` of its own `value`. A
    cost then belongs to the last draw before it, so add each step's cost before the next draw. Give
    each episode a name of its own, or end it with `terminated`.

    Schulman et al., "High-Dimensional Continuous Control Using Generalized Advantage Estimation",
    2016.

    Args:
        value: The prediction, which must not depend on the step's own action or a later one.
        discount: The factor by which a cost counts less for each step that it lies ahead.
        gae_lambda: The lambda of GAE. With 1, the advantage is the cost to go less `value`; with 0,
            it is the one-step temporal difference.
        bootstrap: The value after the last step, unless that step is masked; by default 0. If it
            has the ordered plate, it is the value of the state that each step reached, and counts
            at the last step and where `truncated` holds.
        loss_weight: `value` gets the gradient of this times its squared error, summed over the
            steps. The target is `value` plus the advantage. Logged costs leave that loss out.
        terminated: True at a step that ends its episode with nothing to come, masked or not. The
            next step starts another episode, so a row may hold several.
        truncated: The same for an episode that was cut short, with `bootstrap` to come.

    Raises:
        RuntimeError: If a tensor has several elements or the wrong dtype, `discount` or
            `gae_lambda` lies outside [0, 1], `loss_weight` is negative, or `truncated` comes
            without `bootstrap`. At the draw, if `value` has a differentiable path to an earlier
            draw: compute it from `state.detach()`.

    Example:
        >>> logits = torch.zeros(2, requires_grad=True)
        >>> value = torch.zeros(3, requires_grad=True)
        >>> time = al.Plate("time", 3, ordered=True)
        >>> action = al.wrap(torch.tensor([0, 1, 1]), time)
        >>> graph, critic = al.Graph(), al.Critic(al.wrap(value, time), discount=0.5)
        >>> action = graph.score("action", D.Categorical(logits=logits), action, critic)
        >>> graph.add_cost("cost", al.wrap(torch.tensor([0.0, 0.0, 4.0]), time))
        >>> loss = graph.backward()
        >>> value.grad  # the value less the discounted cost to go
        tensor([-1., -2., -4.])
    """

    value: Tensor | float
    discount: float
    gae_lambda: float
    bootstrap: Tensor | float | None
    loss_weight: float
    terminated: Tensor | bool | None
    truncated: Tensor | bool | None
    def __init__(
        self,
        value: Tensor | float,
        discount: float = 1.0,
        gae_lambda: float = 1.0,
        bootstrap: Tensor | float | None = None,
        loss_weight: float = 0.5,
        *,
        terminated: Tensor | bool | None = None,
        truncated: Tensor | bool | None = None,
    ) -> None: ...

class MovingAverage(Baseline):
    """A baseline that is an exponential moving average of earlier steps' costs. It is unbiased.

    It keeps an average for each draw, which starts from the first step's cost. Make it once,
    outside the training loop.

    Args:
        decay: The share of the old average that each step keeps.

    Raises:
        RuntimeError: If `decay` lies outside [0, 1).
    """

    decay: float
    def __init__(self, decay: float = 0.9) -> None: ...

class Learned(Baseline):
    """A baseline that learns to predict the cost. It is unbiased.

    `Learned()` has a small network that trains itself, so make it once, outside the training loop.
    `Learned(network)` uses yours. The input is the distribution's parameters, unless it is `given`
    another, and is detached.

    Mnih and Gregor, "Neural Variational Inference and Learning in Belief Networks", 2014.

    Args:
        hidden: The number of hidden units of the built-in network.
        learning_rate: The built-in network's learning rate, for Adam.
        network: A function or module from the input to one number. It should share no parameter
            with the model. It follows `.to()`, but is yours to optimise and to store. If the
            distribution has several parameters, the input must be `given`.
        loss_weight: `network` gets the gradient of this times its squared error.

    Raises:
        RuntimeError: If `hidden` is less than 1, or `learning_rate` or `loss_weight` is negative.
    """

    hidden: int
    learning_rate: float
    network: Callable[[Tensor], Tensor]
    loss_weight: float
    @overload
    def __init__(self, *, hidden: int = 32, learning_rate: float = 0.01) -> None: ...
    @overload
    def __init__(self, network: Callable[[Tensor], Tensor], loss_weight: float = 1.0) -> None: ...
    def given(self, input: Tensor) -> Learned:
        """Returns the same baseline, with another input. The two share what they learn.

        Args:
            input: What to predict the cost from, in place of the distribution's parameters.
        """
