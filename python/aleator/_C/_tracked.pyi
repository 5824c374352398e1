from collections.abc import Sequence
from typing import Self

from torch import Tensor

from aleator._C.distributions import _Compiled

class Plate(metaclass=_Compiled):
    """A hidden dimension, with a weight for each index.

    Code that is given a tensor with plates sees one sample, and runs for all of them at once. A
    graph averages each cost over its plates, by their weights.

    Plates are told apart by identity, never by name, position or size. So an input and its label
    must share one `Plate` object.

    Args:
        name: The name shown in messages and diagrams.
        size: The number of indices, which may be 0.
        weights: A floating-point tensor of shape `[size]`, which is used as given and not
            normalised. It may require grad and have other plates. By default, each index weighs
            `1 / size`.
        ordered: Makes the plate stand for time. Each index then weighs 1 by default, so costs add
            up, and a draw by `ScoreFunction` or `Graph.score` at index t is credited with the costs
            from t on, and with every cost that lacks the plate. Other estimators take the indices
            as independent data. The weights `discount ** t` make the discounted cost the objective,
            without bias.
        total: For a minibatch, the number of data that it was drawn from. Each index weighs
            `total / size`, so a cost on the plate estimates the sum over all the data, and a cost
            without the plate counts once.

    Raises:
        RuntimeError: If `size` is negative, or `weights` has another shape or dtype; or if `total`
            is given with `weights` or `ordered`, or without `1 <= size <= total`.

    Example:
        >>> data = al.Plate("data", 2, total=10)
        >>> x = al.wrap(torch.tensor([1.0, 3.0]), data)
        >>> x.shape
        torch.Size([])
        >>> al.average(x)  # estimates the sum over all 10 data
        tensor(20.)
    """
    def __init__(
        self,
        name: str,
        size: int,
        weights: Tensor | None = None,
        *,
        ordered: bool = False,
        total: int | None = None,
    ) -> None: ...
    def __deepcopy__(self, memo: object, /) -> Self: ...
    @property
    def total(self) -> int | None:
        """For a minibatch, the number of data that it was drawn from; otherwise None."""
    @property
    def ordered(self) -> bool:
        """Whether the plate stands for time."""
    @property
    def name(self) -> str:
        """The name shown in messages and diagrams."""
    @property
    def size(self) -> int:
        """The number of indices."""
    @property
    def weights(self) -> Tensor | None:
        """The weight of each index, or None if every index weighs `1 / size`."""

class LoopLog(metaclass=_Compiled):
    """Under `with`, counts the operators on this thread that run once for each sample.

    An operator with no batching rule runs in a loop over the samples, which is right but slow.

    Args:
        forbid: Makes such an operator raise a `RuntimeError` instead.
    """
    def __init__(self, forbid: bool = False) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    @property
    def calls(self) -> dict[str, int]:
        """For each operator's name, the number of its calls that looped."""

def wrap(t: Tensor, plates: Plate | Sequence[Plate] = ()) -> Tensor:
    """Hides the leading dimensions of a tensor as plates.

    The result shares the memory of `t`. If `t` is plain, a write that brings tags or plates moves
    the result to a copy, and `t` keeps its values.

    Args:
        t: A plain or tracked tensor.
        plates: A plate for each leading dimension, in order. With none, `t` is only tracked, so
            that tracked values can be written into it.

    Returns:
        A tracked tensor with the shape of one sample.

    Raises:
        RuntimeError: If a plate's size is not that of its dimension, or a plate would be there
            twice.

    Example:
        >>> row, column = al.Plate("row", 2), al.Plate("column", 3)
        >>> x = al.wrap(torch.zeros(2, 3, 5), [row, column])
        >>> x.shape, al.plates(x)
        (torch.Size([5]), [Plate('row', 2), Plate('column', 3)])
    """

def unwrap(t: Tensor, plates: Plate | Sequence[Plate] | None = None) -> Tensor:
    """Returns all the samples of a tracked tensor, as a plain tensor with the plates leading.

    Autograd goes through `unwrap`, but dependence on draws does not. If a cost is computed from the
    result, restore the dependence with `depends_on`, or use `deterministic` instead.

    Args:
        t: A tracked tensor. A plain one counts as having no plates.
        plates: The plates to put first, in this order. The result is expanded over any that `t`
            lacks. By default, `plates(t)`.

    Raises:
        RuntimeError: If `plates` leaves out a plate of `t`.

    Example:
        >>> row, column = al.Plate("row", 2), al.Plate("column", 3)
        >>> x = al.wrap(torch.zeros(2, 3, 5), [row, column])
        >>> al.unwrap(x).shape, al.unwrap(x, [column, row]).shape
        (torch.Size([2, 3, 5]), torch.Size([3, 2, 5]))
    """

def independent(t: Tensor, dim: int, name: str | Plate) -> Tensor:
    """Hides one dimension of a tensor as a plate of independent data.

    From here on, code sees one datum, and a datum's cost credits only that datum's draws.

    Args:
        t: A plain or tracked tensor.
        dim: The dimension to hide.
        name: A `Plate`, or the name of a new one. Tensors that belong together, such as inputs and
            labels, must be given one `Plate`. Two plates that were made from the same name raise
            when they meet.

    Raises:
        RuntimeError: If `t` has no such dimension, or the plate has another size.

    Example:
        >>> data = al.Plate("data", 100)
        >>> x = al.independent(torch.randn(100, 3), 0, data)
        >>> y = al.independent(torch.randn(100), 0, data)
        >>> error = (x.sum() - y).square()
        >>> error.shape, al.plates(error)
        (torch.Size([]), [Plate('data', 100)])
    """

def reveal(t: Tensor, plate: Plate, dim: int = 0) -> Tensor:
    """The inverse of `independent`: returns a copy of a tensor with a plate as a dimension.

    Unlike `unwrap`, it keeps dependence, on every index of the plate.

    Args:
        t: If it lacks the plate, it counts as the same at every index.
        plate: The plate to show.
        dim: The dimension of the result that it becomes.

    Raises:
        RuntimeError: If `dim` is out of range, or while `t` has another plate whose weights vary
            over `plate`.

    Example:
        >>> groups = al.Plate("groups", 2)
        >>> theta = al.wrap(torch.tensor([10.0, 20.0]), groups)
        >>> group = al.independent(torch.tensor([1, 1, 0]), 0, "data")
        >>> al.unwrap(al.reveal(theta, groups)[group])
        tensor([20., 20., 10.])
    """

def tag(t: Tensor, label: str) -> Tensor:
    """Returns a tracked alias of a tensor, with a label that all its descendants inherit.

    Args:
        t: A plain or tracked tensor. The result shares its memory, as that of `wrap` does.
        label: The label, which `tags` reports.
    """

def tags(t: Tensor) -> list[str]:
    """Returns the labels and the names of the draws that a tensor depends on, sorted.

    Args:
        t: Any tensor. A plain one has no tags.
    """

def plates(t: Tensor) -> list[Plate]:
    """Returns the plates of a tensor, oldest first.

    Args:
        t: Any tensor. A plain one has no plates.
    """

def expand(t: Tensor, plate: Plate) -> Tensor:
    """Returns a copy of a tensor for each index of a plate.

    A draw is made once for each index of its parameters' plates, so expand the parameters to give
    each datum a draw of its own. A value from an earlier step of `StochasticBeamSearch` or
    `Coupled` is moved to the beams or lanes of `plate`.

    Args:
        t: A plain or tracked tensor. If it has the plate already, it is returned as it is.
        plate: The plate to add.
    """

def sum(t: Tensor, plate: Plate) -> Tensor:
    """Returns the sum over a plate, ignoring the plate's weights.

    Args:
        t: The tensor to reduce. If it lacks the plate, it counts as the same at every index.
        plate: The plate to remove.

    Raises:
        RuntimeError: If `t` has another plate whose weights vary over `plate`. Reduce that first.

    Example:
        >>> data = al.Plate("data", 3)
        >>> al.sum(al.wrap(torch.tensor([1.0, 2.0, 6.0]), data), data).item()
        9.0
    """

def max(t: Tensor, plate: Plate) -> Tensor:
    """Returns the largest value over a plate, ignoring the plate's weights.

    Args:
        t: The tensor to reduce. If it lacks the plate, it counts as the same at every index.
        plate: The plate to remove.

    Raises:
        RuntimeError: If the plate is empty, or `t` has another plate whose weights vary over it.

    Example:
        >>> data = al.Plate("data", 3)
        >>> al.max(al.wrap(torch.tensor([1.0, 2.0, 6.0]), data), data).item()
        6.0
    """

def logsumexp(t: Tensor, plate: Plate) -> Tensor:
    """Returns the log of the sum of `exp(t)` over a plate, ignoring the plate's weights.

    Args:
        t: The tensor to reduce. If it lacks the plate, it counts as the same at every index.
        plate: The plate to remove.

    Raises:
        RuntimeError: If `t` has another plate whose weights vary over `plate`. Reduce that first.

    Warns:
        GradientWarning: If the plate's weights differ or need a gradient. Use `log_mean_exp`.

    Example:
        >>> data = al.Plate("data", 2)
        >>> al.unwrap(al.logsumexp(al.wrap(torch.zeros(2), data), data))
        tensor(0.6931)
    """

def log_mean_exp(t: Tensor, plate: Plate) -> Tensor:
    """Returns the log of the weighted `mean` of `exp(t)` over a plate, without overflow.

    Of log-weights over a draw's samples, this is the importance-weighted bound.

    Args:
        t: The tensor to reduce. If it lacks the plate, it counts as the same at every index.
        plate: The plate to remove.

    Raises:
        RuntimeError: If `t` has another plate whose weights vary over `plate`. Reduce that first.

    Example:
        >>> data = al.Plate("data", 2)
        >>> al.log_mean_exp(al.wrap(torch.tensor([1000.0, 1000.0]), data), data).item()
        1000.0
    """

def any_sample(condition: Tensor) -> bool:
    """Returns whether a condition holds for any element of any sample.

    With plates, a true answer adds no dependence. So use it only to end a loop whose further rounds
    change nothing for the samples that are done, with its costs under `Graph.mask` of the
    condition. After a false answer, each later cost depends on the condition.

    Args:
        condition: A boolean tensor.

    Raises:
        RuntimeError: If `condition` is not boolean, or the last round added a cost or evidence with
            no such mask.
    """

def average(t: Tensor) -> Tensor:
    """Returns the weighted `mean` over all of a tensor's plates, for logging.

    Reading a value this way adds no dependence to a graph.

    Args:
        t: A plain or tracked tensor.

    Returns:
        A plain tensor with the shape of one sample, in at least float32 and with no gradient.

    Example:
        >>> al.average(al.independent(torch.tensor([[1, 10], [3, 30]]), 0, "data"))
        tensor([ 2., 20.])
    """

def mean(t: Tensor, plate: Plate) -> Tensor:
    """Returns the sum over a plate of each index's weight times its value.

    An index of weight 0 counts for nothing, even if its value is infinite, and the mean over an
    empty plate is 0. Over a plate with a `total`, the result estimates the sum over all the data.

    Args:
        t: The tensor to reduce. If it lacks the plate, it counts as the same at every index.
        plate: The plate to remove.

    Raises:
        RuntimeError: If `t` has another plate whose weights vary over `plate`. Reduce that first.

    Example:
        >>> outcome = al.Plate("outcome", 2, weights=torch.tensor([0.75, 0.25]))
        >>> al.mean(al.wrap(torch.tensor([0.0, 8.0]), outcome), outcome).item()
        2.0
    """

def variance(t: Tensor, plate: Plate) -> Tensor:
    """Returns the weighted `mean` of the squared distance from the `mean` over a plate.

    The weights are scaled to add up to 1. There is no Bessel's correction.

    Args:
        t: The tensor to reduce. If it lacks the plate, it counts as the same at every index.
        plate: The plate to remove.

    Raises:
        RuntimeError: If the plate has a `total`, or `t` has another plate whose weights vary over
            it.

    Example:
        >>> data = al.Plate("data", 2)
        >>> al.variance(al.wrap(torch.tensor([1.0, 5.0]), data), data).item()
        4.0
    """
