from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from torch import Tensor

from aleator._C._extending import Estimator
from aleator._C._graph import Graph
from aleator._C._private import _NoConstructor

class EstimatorCheck(_NoConstructor):
    """What `check_estimators` found of one estimator.

    The tensors are float64 vectors over the elements of all the parameters, in order; or over
    `CheckReport.directions`, if there are any. If the estimator was refused, its figures are unset.
    """
    @property
    def name(self) -> str:
        """The estimator's name, or its key if the estimators were given as a dict."""
    @property
    def finding(self) -> Literal["unbiased", "biased", "inconclusive", "refused"]:
        """What the measurement shows.

        - `"unbiased"`: a bias as large as the tolerance is ruled out.
        - `"biased"`: some `z` is past a threshold that an unbiased estimator passes only with the
          chance `false_alarms`.
        - `"inconclusive"`: neither holds, the variance rests on too few runs to trust, or the model
          gave a warning. For the first two, raise `seconds` or `particles`.
        - `"refused"`: the estimator or the model raised, with the message in `error`.
        """
    @property
    def error(self) -> str:
        """If the estimator was refused, the error's message; otherwise empty."""
    @property
    def biased_by_design(self) -> bool:
        """Whether the estimator's `biased` is true."""
    @property
    def mean(self) -> Tensor | None:
        """The mean of the gradient over the runs."""
    @property
    def standard_error(self) -> Tensor | None:
        """The standard error of `mean`."""
    @property
    def z(self) -> Tensor | None:
        """How many standard errors each element of `mean` lies from the reference."""
    @property
    def worst_z(self) -> float:
        """The largest absolute value in `z`."""
    @property
    def variance(self) -> float:
        """The variance of one run's gradient, summed over its elements."""
    @property
    def seconds(self) -> float:
        """The median time of one run, which is a graph and its backward pass."""
    @property
    def variance_times_seconds(self) -> float:
        """The figure by which to compare unbiased estimators. Lower is better."""
    @property
    def runs(self) -> int:
        """The number of runs that were measured."""
    @property
    def reference(self) -> Tensor | None:
        """The gradient that this estimator was judged against."""
    @property
    def reference_error(self) -> Tensor | None:
        """The standard error of `reference`."""
    @property
    def note(self) -> str:
        """A remark on the finding, or empty.

        It gives a warning from the model, names another draw that may be biased, says that a given
        draw is not as the model says, or tells what a disagreement with central differences may
        mean.
        """
    @property
    def reference_method(self) -> str:
        """How `reference` was found, in words."""
    @property
    def particles(self) -> int:
        """The number of particles in each run."""
    @property
    def samples(self) -> int:
        """The number of samples that the checker chose; 1 for an estimator that you gave."""
    @property
    def squared_bias(self) -> float:
        """The squared bias, summed over the gradient's elements.

        It counts as 0 for an estimator that is not biased by design and lies within noise of the
        reference. Otherwise it is estimated high, by a standard error.
        """
    @property
    def squared_error(self) -> float:
        """The squared error of a gradient that averages as many runs as fit in the budget.

        It is `squared_bias + variance * seconds / budget`.
        """

class CheckReport(_NoConstructor):
    """The result of `check_estimators`. It prints as a table, and shows as one in a notebook."""
    @property
    def reference(self) -> Tensor:
        """The reference gradient; that of the first estimator not refused, if they differ."""
    @property
    def reference_error(self) -> Tensor:
        """The standard error of `reference`, which is 0 if the reference is exact."""
    @property
    def checks(self) -> list[EstimatorCheck]:
        """One check for each estimator that was tried."""
    @property
    def best(self) -> EstimatorCheck | None:
        """The check with the least `squared_error`, or None if all were refused.

        A check that gave a warning, or whose one run takes longer than the budget, comes last.
        """
    @property
    def budget(self) -> float:
        """The seconds that one gradient may take, as given to `check_estimators`."""
    @property
    def reference_method(self) -> str:
        """How the reference was found, in words."""
    @property
    def directions(self) -> Tensor | None:
        """The rows of 1 and -1 along which central differences were taken, or None."""
    @property
    def left_out(self) -> list[tuple[str, str]]:
        """With no list of estimators, the name of each that was not measured, and why."""
    def table(self) -> str:
        """Returns the report as text. Each row shows the element with the largest z."""
    def _repr_html_(self) -> str:
        """Returns the table, for a notebook."""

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
    seconds: float = 60.0,
    progress: bool | None = None,
    step: float | None = None,
    directions: int = 4,
    budget: float = 1.0,
) -> CheckReport:
    """Measures the bias, variance and time of estimators on your own model.

    Each estimator's mean gradient is compared with a reference. By default that is the model's
    gradient under `Enumerate`. If there are too many outcomes, it is that under `Marginalize`,
    provided that they can be eliminated and there is no evidence; or else central differences.
    Where a cost reduces an estimator's samples, as an importance-weighted bound does, it is the
    gradient for the same number of independent samples. An estimator that is summed out of
    `Graph.log_marginal` has another objective, and is judged against `Marginalize`. For the
    reference, the model's other draws are enumerated or scored if their estimators are biased or
    your own, so a bias in one of them shows too.

    Central differences move the parameters in place and put them back. So the parameters must be
    float32 or float64, and the model must compute everything from them itself. The differences see
    through `detach` and know nothing of a baseline's own loss, so leave out parameters that have
    either. Both runs of a pair share their random numbers.

    The checker leaves each parameter's `.grad` alone, and draws from torch's default generator.
    Estimators that learn go on learning. No check by sampling sees an outcome that is too rare to
    be drawn.

    Args:
        model: Called as `model(graph, estimator)`. It adds its draws and costs to the graph, and
            uses the estimator for the draws to be tested.
        parameters: The tensors to differentiate by.
        estimators: A list of estimators, or a dict of them by name. By default, all of the
            library's that fit: with 4 samples if the model makes one or two draws, and otherwise
            with 1. Where the objective depends on the estimator, as with a bound or
            `Graph.log_marginal`, those that share one objective are kept.
        runs: The number of graphs to measure for each estimator. By default, it is doubled until
            the checker can decide, or `seconds` are used up.
        warmup: The number of graphs to run before measuring, for estimators that learn.
        particles: Each graph's particles, which make a run more precise at little cost. By default
            1, or with no list of estimators, as many as cost each one little time.
        reference: The true gradient of each parameter; an unbiased estimator, such as
            `ScoreFunction(64)`; or `"differences"`, for central differences.
        tolerance: An estimator is found unbiased once the norm of its bias is shown to be under
            `tolerance * norm(reference) + absolute_tolerance`.
        absolute_tolerance: The second term of that limit. Set it for a gradient near 0.
        false_alarms: The chance of finding an unbiased estimator biased, over all elements.
        seconds: Without `runs`, the time that the estimators share. Central differences get up to
            half of it. An estimator for which none is left is refused.
        progress: Whether to show a progress bar. By default, only in a terminal or a notebook.
        step: The step of central differences. By default it starts at 4% of a parameter's size, and
            is halved while the model raises or twice the step gives another slope. What error
            remains counts in `reference_error`.
        directions: If the parameters have more elements than this, central differences move along
            this many random directions, and the report's vectors are along those.
        budget: The seconds that one gradient may take, by which `CheckReport.best` is chosen. A
            small budget favours biased estimators.

    Returns:
        The report. An estimator under which the model raises a `RuntimeError` is listed as refused.
        Other exceptions pass through.

    Raises:
        TypeError: If `parameters`, `estimators` or `reference` holds another kind of object.
        RuntimeError: If a parameter is not a plain tensor that requires grad, an option is out of
            range, `reference` is biased or has the wrong shapes, or no reference can be found.

    Example:
        >>> logits = torch.tensor([1.0, -0.5, 2.0], requires_grad=True)
        >>> def model(graph, estimator):
        ...     z = graph.sample("z", D.Bernoulli(logits=logits), estimator)
        ...     graph.add_cost("cost", z.sum().square())
        >>> estimators = [al.DisArm(), al.StraightThrough()]
        >>> report = al.check_estimators(
        ...     model, [logits], estimators, runs=200, particles=100, tolerance=0.2
        ... )
        >>> [check.finding for check in report.checks]
        ['unbiased', 'biased']
    """
