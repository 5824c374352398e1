"""C++'s vmap, grad, jacobian and hessian, against torch.func and against loops."""

import itertools
import random

import func
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import aleator as al
from aleator.distributions import Bernoulli, Normal


@pytest.fixture(autouse=True)
def seeded_float64():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def written(x, w):
    y = x + w
    y[0] = x[1] * w[0]
    return y.mul_(2).sin()


class Cube(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x, w):
        return x**3 * w

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, gradient):
        x, w = ctx.saved_tensors
        return 3 * x**2 * w * gradient, x**3 * gradient


# Each takes two tensors of the shape [4, 4], and returns one.
STEPS = {
    "product": lambda x, w: (x @ w).tanh(),
    "linear": lambda x, w: F.linear(x, w, w[0]).sin(),
    "addmm": lambda x, w: torch.addmm(w[1], x, w.t()).cos(),
    "softmax": lambda x, w: (x * w).softmax(0),
    "normalize": lambda x, w: F.normalize(x) * w[0] + w[1],
    "convolution": lambda x, w: F.conv1d(x, w.view(4, 4, 1)).sigmoid(),
    "pooling": lambda x, w: F.max_pool1d(x * w, 3, 1, 1),
    "index": lambda x, w: x[torch.tensor([2, 0, 2, 1])] * w,
    "gather": lambda x, w: x.gather(1, w.argsort(1)) * w,
    "slices": lambda x, w: torch.cat([x[:, 1:], w.diagonal().unsqueeze(1)], 1).square(),
    "cumulative": lambda x, w: x.cumsum(0) * w.cumprod(1),
    "solve": lambda x, w: torch.linalg.solve(w @ w.t() + torch.eye(4), x),
    "norm": lambda x, w: x / w.norm(dim=1, keepdim=True),
    "where": lambda x, w: torch.where(x > 0, x * w, w.exp()),
    "loss": lambda x, w: x * F.cross_entropy(x + w, torch.tensor([0, 3, 1, 1])),
    "written": written,
    "function": lambda x, w: Cube.apply(x.tanh(), w),
    "two functions": lambda x, w: Cube.apply(Cube.apply(x.tanh(), w.tanh()), w),
    "unused": lambda x, w: x.sin(),
}


def agree(build, *arguments):
    """In value, and in the derivative that plain autograd then takes."""
    arguments = [t.clone().requires_grad_() for t in arguments]
    ours, theirs = (tree_leaves(build(library)(*arguments)) for library in (func, torch.func))
    assert_close(ours, theirs)
    assert all(type(t) is torch.Tensor for t in ours)
    weights = [torch.randn_like(t) for t in theirs]

    def gradients(results):
        total = sum((t * w).sum() for t, w in zip(results, weights, strict=True)) + 0 * sum(
            arguments[0].flatten()
        )
        return torch.autograd.grad(total, arguments, materialize_grads=True)

    assert_close(gradients(ours), gradients(theirs))


@pytest.mark.parametrize("name", STEPS)
def test_each_transform_and_pair_agrees_with_torch_func(name):
    f = STEPS[name]
    x, w, xs, ws = torch.randn(4, 4), torch.randn(4, 4), torch.randn(3, 4, 4), torch.randn(4, 3, 4)

    def scalar(x, w):
        return f(x, w).square().sum()

    agree(lambda m: m.vmap(f, (0, 1), 1), xs, ws)
    agree(lambda m: m.vmap(m.vmap(f, (0, None)), (None, 1)), xs, ws)
    agree(lambda m: m.grad(scalar, (1, 0)), x, w)
    agree(lambda m: m.jacrev(f, (0, 1)), x, w)
    agree(lambda m: m.jacrev(m.grad(scalar)), x, w)
    agree(lambda m: m.vmap(m.grad(scalar, (0, 1)), (0, None)), xs, w)
    agree(lambda m: m.vmap(m.jacrev(f, (1,)), (0, None)), xs, w)
    agree(lambda m: m.jacrev(m.vmap(f, (0, None)), (0, 1)), xs, w)


@pytest.mark.parametrize("seed", range(40))
def test_random_nests_of_transforms(seed):
    rng = random.Random(seed)
    first, second = rng.sample(list(STEPS.values()), 2)
    kinds = [rng.choice(["vmap", "vmap", "grad", "jacrev"]) for _ in range(3)]
    shapes, layers = [[4, 4], [4, 4]], []
    for kind in kinds:
        dims = rng.choice([(0, None), (None, 1), (1, 0)])
        if kind == "vmap":
            size = rng.choice([1, 2, 4])
            for shape, dim in zip(shapes, dims, strict=True):
                if dim is not None:
                    shape.insert(dim, size)
        layers.append((kind, dims, rng.randrange(2), rng.random() < 0.5))

    def wrapped(m, f, kind, dims, place, captures):
        def few(x, w):
            return tree_leaves(f(x, w))[0].flatten()[::5][:3].sin()

        if kind == "vmap":
            return m.vmap(f, dims)
        g = few if kind == "jacrev" else lambda x, w: few(x, w).sum()
        if captures:
            return lambda x, w: getattr(m, kind)(lambda v: g(x, v))(w)
        return getattr(m, kind)(g, (place,))

    def build(m):
        def f(x, w):
            return second(first(x, w), w)

        for layer in layers:
            f = wrapped(m, f, *layer)
        return f

    agree(build, *(torch.randn(shape) for shape in shapes))


def test_a_function_that_does_not_read_anothers_result_is_refused():
    class StraightThrough(torch.autograd.Function):
        @staticmethod
        def forward(ctx, hard, soft):
            return hard * 1

        @staticmethod
        def backward(ctx, gradient):
            return None, gradient

    x = torch.tensor([1.0, 2.0, 3.0])
    between = func.vmap(func.grad(lambda t: StraightThrough.apply(t, Cube.apply(t, t) * 1)))
    assert_close(between(x), 4 * x**3)
    with pytest.raises(RuntimeError, match=r"result \* 1"):
        func.vmap(func.grad(lambda t: StraightThrough.apply(t, Cube.apply(t, t))))(x)


def test_hessian_and_no_grad():
    x = torch.randn(3)

    def f(x):
        return x.logsumexp(0) * x

    assert_close(func.hessian(f)(x), torch.func.hessian(f)(x))
    assert not func.hessian(f)(x).requires_grad
    with torch.no_grad():
        found = func.hessian(f)(x.requires_grad_())
    assert not found.requires_grad and x.grad is None
    assert_close(found, torch.func.hessian(f)(x))


def test_empty_and_constant_results():
    x = torch.randn(3)
    assert func.jacrev(lambda x: x[:0])(x).shape == (0, 3)
    assert func.vmap(func.grad(torch.sum))(torch.zeros(0, 2)).shape == (0, 2)
    assert_close(func.jacrev(lambda x: torch.ones(2))(x), torch.zeros(2, 3))
    assert_close(func.jacrev(torch.floor)(x), torch.zeros(3, 3))
    assert_close(func.jacrev(torch.sign)(x), torch.zeros(3, 3))
    assert_close(func.vmap(lambda x: torch.ones(2))(x), torch.ones(3, 2))


@pytest.mark.parametrize(
    "noise",
    [
        lambda x: torch.randn(()),
        lambda x: torch.rand_like(x),
        lambda x: torch.empty(()).normal_(),
        lambda x: F.dropout(torch.ones(50)).cumsum(0).sum(),
        lambda x: Normal(0.0, 1.0).sample(),
        func.grad(lambda x: x * torch.randn(())),
    ],
)
def test_each_index_has_noise_of_its_own(noise):
    assert len(func.vmap(noise)(torch.zeros(40)).unique()) > 30


def test_a_draw_that_all_indices_would_share_is_refused():
    graph = al.Graph()
    with pytest.raises(RuntimeError, match="all the indices would share"):
        func.vmap(lambda x: graph.sample("z", Normal(0.0, 1.0)))(torch.zeros(3))


@pytest.mark.parametrize(
    ("captured", "mixes", "own_plate"), list(itertools.product([False, True], repeat=3))
)
def test_each_sample_gets_its_own_derivative(captured, mixes, own_plate):
    a, b = al.Plate("a", 3), al.Plate("b", 2)
    xs, ws = torch.randn(3, 4), torch.randn(2, 4)
    x = al.tag(al.wrap(xs, a), "x")

    def f(w, x):
        y = (w * x).sin()
        return (y * al.mean(y, a) if mixes else y)[:2]

    def by_hand(w):
        y = (w * xs).sin()
        return (y * y.mean(0) if mixes else y)[:, :2]

    w = al.wrap(ws, b) if own_plate else ws[0]
    found = func.jacrev(lambda w: f(w, x))(w) if captured else func.jacrev(f)(w, x)
    expected = torch.stack(
        [torch.func.jacrev(by_hand)(w) for w in (ws if own_plate else ws[[0, 0]])]
    )
    assert_close(al.unwrap(found, [b, a]), expected)
    assert al.tags(found) == ["x"]


def test_a_plate_that_the_function_reduces_is_summed_over():
    data = al.Plate("data", 5)
    xs, w = torch.randn(5, 3), torch.randn(3)
    by_w, by_x = func.grad(lambda w, x: al.mean((w * x).sin().sum(), data), (0, 1))(
        w, al.wrap(xs, data)
    )
    expected = torch.func.grad(lambda w, x: (w * x).sin().sum(1).mean(), (0, 1))(w, xs)
    assert_close((by_w, al.unwrap(by_x)), expected)


def test_a_cost_of_transformed_draws_has_the_gradient_of_its_mean():
    # The cost is the sum over i of d/dv (z_i v^2) at v = x_i, so its mean is 2 p . x.
    p = torch.tensor([0.3, 0.6], requires_grad=True)
    x = torch.tensor([1.0, -2.0], requires_grad=True)
    graph = al.Graph()
    z = graph.sample("z", Bernoulli(p), al.Enumerate())
    slopes = func.vmap(func.grad(lambda v, z: z * v**2))(x, z)
    assert al.tags(slopes) == ["z"]
    graph.add_cost("cost", slopes.sum())
    graph.backward()
    assert_close((p.grad, x.grad), (2 * x.detach(), 2 * p.detach()))


def test_a_draw_inside_vmap_is_scored():
    logits = torch.tensor([0.0, 1.0], requires_grad=True)
    graph = al.Graph(particles=20_000)
    z = func.vmap(lambda one: graph.sample("z", Bernoulli(logits=one)))(logits)
    graph.add_cost("cost", z.prod())
    graph.backward()
    exact = torch.autograd.grad(logits.sigmoid().prod(), logits)[0]
    # Each particle's term lies within 1 of 0, so its standard error is at most 0.007.
    assert_close(logits.grad, exact, atol=0.03, rtol=0)


def test_the_derivative_of_a_kink_is_a_jump():
    loc = torch.tensor(0.0, requires_grad=True)
    graph = al.Graph()
    z = graph.sample("z", Normal(loc, 1.0), al.Pathwise())
    with pytest.raises(RuntimeError, match="jump"):
        graph.add_cost("cost", func.grad(torch.relu)(z))
        graph.backward()


def test_transforms_compile():
    w = torch.randn(4, 4, requires_grad=True)

    def penalty(xs):
        return func.vmap(func.jacrev(STEPS["product"]), (0, None))(xs, w).square().sum()

    step = al.compile(lambda graph, xs: graph.add_cost("cost", penalty(xs)))
    for _ in range(4):
        xs, w.grad = torch.randn(3, 4, 4), None
        step(xs)
        assert_close(w.grad, torch.autograd.grad(penalty(xs), w)[0])
    assert not step.why_uncompiled
