"""`table[z]` of large matrices, not copied for each sample, against a loop over samples."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al

pytestmark = pytest.mark.usefixtures("float64")
SAMPLES, CHOICES, ROWS, COLUMNS = 48, 3, 40, 32

USES = {
    "matrix @ vector": lambda w, x: w @ x,
    "matrix @ matrix": lambda w, x: w @ torch.stack([x, x.cos()], 1),
    "vector @ transpose": lambda w, x: x @ w.T,
    "batch @ transpose": lambda w, x: x.expand(2, 3, -1) @ w.mT,
    "matrix @ batch": lambda w, x: w @ x.expand(2, 3, -1).mT,
    "plain vector": lambda w, x: w @ torch.ones(COLUMNS),
    "linear": lambda w, x: F.linear(x, w, torch.arange(ROWS).double()),
    "mv": lambda w, x: w.mv(x),
    "mm": lambda w, x: x[None].mm(w.transpose(0, 1)),
    "einsum": lambda w, x: torch.einsum("ij,j->i", w, x),
    "twice": lambda w, x: w.t() @ (w @ x),
    "by itself": lambda w, x: (w @ w.T)[0],
    "product, then read": lambda w, x: w @ x + w.sum(1),
    "read, then product": lambda w, x: w.sum(1) + w @ x,
    "read of a transpose": lambda w, x: w.T[1],
    "detached": lambda w, x: w.detach() @ x + w @ x,
    "first read without gradients": lambda w, x: torch.no_grad()(w.sum)() + w[0],
    "checkpoint": lambda w, x: checkpoint(lambda w, x: (w @ x).sin(), w, x, use_reentrant=False),
    "checkpoint, then read": lambda w, x: USES["checkpoint"](w, x) + w.sum(1),
}


def inputs():
    table = torch.randn(CHOICES, ROWS, COLUMNS, requires_grad=True)
    x = torch.randn(SAMPLES, COLUMNS, requires_grad=True)
    return table, torch.randint(-CHOICES, CHOICES, (SAMPLES,)), x, [al.Plate("data", SAMPLES)]


@pytest.mark.parametrize("use", USES)
def test_values_and_two_orders_of_gradients(use):
    table, index, x, plates = inputs()

    def all_of(y):
        first = torch.autograd.grad(
            y.sin().sum(), (table, x), create_graph=True, materialize_grads=True
        )
        return (
            y,
            first,
            torch.autograd.grad(first[0].square().sum(), (table, x), materialize_grads=True),
        )

    got = al.unwrap(USES[use](table[al.wrap(index, plates)], al.wrap(x, plates)), plates)
    expected = torch.stack([USES[use](table[i], row) for i, row in zip(index, x, strict=True)])
    assert_close(all_of(got), all_of(expected))


def test_no_matrix_is_copied_for_each_sample():
    table, index, x, plates = inputs()

    def largest(use):
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            al.unwrap(USES[use](table[al.wrap(index, plates)], al.wrap(x, plates))).sum().backward()
        return max(event.nbytes() for event in profile.kineto_results.events()) / table.nbytes

    for use in ("matrix @ vector", "vector @ transpose", "linear"):
        assert largest(use) <= 1
    assert largest("read, then product") >= SAMPLES / CHOICES


def test_a_later_write_to_the_table_or_the_index_does_not_reach_it():
    table, index, x, plates = (t.detach() if torch.is_tensor(t) else t for t in inputs())
    expected, chosen = table[index], table[al.wrap(index, plates)]
    table.zero_(), index.zero_()
    assert_close(al.unwrap(chosen @ al.wrap(x, plates)), (expected @ x[..., None])[..., 0])
    assert_close(al.unwrap(chosen), expected)


@pytest.mark.parametrize("use", ["matrix @ vector", "vector @ transpose"])
def test_a_hook_runs_or_is_refused(use):
    table, index, x, plates = inputs()
    chosen = table[al.wrap(index, plates)]
    chosen.register_hook(lambda gradient: 2 * gradient)
    al.unwrap(USES[use](chosen, al.wrap(x, plates))).sum().backward()
    assert_close(table.grad, torch.autograd.grad(2 * (table[index] @ x[..., None]).sum(), table)[0])

    chosen = table[al.wrap(index, plates)]
    product = USES[use](chosen, al.wrap(x, plates))
    chosen.register_hook(lambda gradient: 2 * gradient)
    with pytest.raises(RuntimeError, match="hook it before you use it"):
        al.unwrap(product).sum().backward()


def test_a_selection_may_be_made_in_a_checkpoint():
    table, index, x, plates = inputs()

    def expert(x):
        return (table[al.wrap(index, plates)] @ x).sin()

    al.unwrap(checkpoint(expert, al.wrap(x, plates), use_reentrant=False)).sum().backward()
    expected = (table[index] @ x[..., None]).sin().sum()
    assert_close((table.grad, x.grad), torch.autograd.grad(expected, (table, x)))


def test_errors_are_those_of_one_sample():
    table, index, x, plates = inputs()
    with pytest.raises(IndexError, match="out of bounds"):
        table[al.wrap(index + CHOICES, plates)]
    with pytest.raises(RuntimeError, match=r"size|shapes"):
        table[al.wrap(index, plates)] @ al.wrap(x[:, 1:], plates)


def test_a_router_is_credited_under_autocast():
    table, _, x, plates = inputs()
    table, x = table.float(), x.float()
    logits, graph = torch.zeros(CHOICES, requires_grad=True), al.Graph(strict=True)
    router = al.distributions.Categorical(logits=al.expand(logits, plates[0]))
    z = graph.sample("z", router, al.ScoreFunction(2, al.NoBaseline()))
    with torch.autocast("cpu"):
        y = table[z] @ al.wrap(x, plates)
    assert y.dtype == torch.bfloat16 and al.tags(y) == ["z"]
    graph.add_cost("cost", y[0])
    graph.backward()
    index, cost = al.unwrap(z), al.unwrap(y[0]).double()
    assert_close(cost, (table[index, 0] * x[:, None]).sum(2).double(), atol=0.15, rtol=0.02)
    expected = (cost[..., None] * (F.one_hot(index).double() - 1 / CHOICES)).mean((0, 1))
    assert_close(logits.grad, expected)
