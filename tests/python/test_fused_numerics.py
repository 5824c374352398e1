"""Generated code and loops against libtorch's kernels, element by element."""

import itertools
import math
import shutil

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import aleator as al

# docs/compile.md states this bound.
MOST_ULPS = 4
EXACT = {
    name: getattr(torch, name)
    for name in [
        "neg",
        "abs",
        "sign",
        "relu",
        "reciprocal",
        "isnan",
        "isinf",
        "round",
        "floor",
        "ceil",
        "trunc",
    ]
}
ROUNDED = {
    name: getattr(torch, name)
    for name in [
        "sqrt",
        "rsqrt",
        "exp",
        "expm1",
        "log",
        "log1p",
        "sin",
        "cos",
        "tanh",
        "sigmoid",
        "erf",
    ]
} | {"log_sigmoid": F.logsigmoid, "softplus": F.softplus, "cube": lambda x: x**3}
BINARY = {
    name: getattr(torch, name)
    for name in ["add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge"]
} | {
    "where": lambda a, b: torch.where(a < b, a, b),
    "masked_fill": lambda a, b: a.masked_fill(b > 0, -0.0),
    "to_bool": lambda a, b: a.logical_xor(b),
}
# Where both are 0, libtorch's own vector and scalar loops choose differently.
EXTREMES = {
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "clamp": lambda a, b: a.clamp(b, b + 1),
}


def special(dtype):
    limits = torch.finfo(dtype)
    sizes = [0, limits.tiny * limits.eps, limits.tiny, limits.eps, 0.5, 1, 1.5, 2.5]
    sizes += [1 / limits.eps - 0.5, math.log(limits.max) - 1e-3, limits.max, math.inf]
    return torch.tensor([math.nan, *sizes, *(-size for size in sizes), -0.0], dtype=dtype)


def spread(dtype):
    torch.manual_seed(0)
    limits = torch.finfo(dtype)
    exponents = torch.empty(20_000, dtype=torch.float64).uniform_(-1, 1) * math.log(limits.max)
    usual = torch.randn(20_000, dtype=torch.float64) * torch.logspace(-3, 3, 20_000)
    near_ends = [1 + usual * 1e-4, torch.arange(400) * math.pi / 2]
    sizes = torch.cat([exponents.exp(), usual, *near_ends]).to(dtype)
    return torch.cat([special(dtype), sizes, -sizes])


def replayed(function, *inputs, fuse=True):
    step = al.compile(lambda _, *tensors: function(*tensors), fuse=fuse)
    with torch.no_grad():
        for _ in range(2):
            step(*(torch.zeros_like(one) for one in inputs))
        step(*inputs)
    assert step.backend == ("fused" if fuse else "loops"), step.why_unfused
    return step.result


def assert_same_kind(found, expected, name):
    assert torch.equal(found.isnan(), expected.isnan()), name
    assert torch.equal(found.isinf(), expected.isinf()), name
    zeros = (found == 0) & (expected == 0)
    assert torch.equal(found[zeros].signbit(), expected[zeros].signbit()), name
    assert torch.equal(found[found.isinf()], expected[found.isinf()]), name


def assert_identical(found, expected, name):
    assert_same_kind(found, expected, name)
    assert_close(found, expected, rtol=0, atol=0, equal_nan=True, msg=name)


def ulps(found, expected):
    limits = torch.finfo(found.dtype)
    finite = expected.isfinite()
    size = expected[finite].abs().clamp_min(limits.tiny)
    unit = torch.ldexp(torch.full_like(size, limits.eps, dtype=torch.float64), size.frexp()[1] - 1)
    return ((found[finite].double() - expected[finite].double()).abs() / unit).max()


def assert_functions_agree(x, fuse=True):
    found = replayed(lambda x: {n: f(x) for n, f in (EXACT | ROUNDED).items()}, x, fuse=fuse)
    for name, function in EXACT.items():
        assert_identical(found[name], function(x), name)
    for name, function in ROUNDED.items():
        assert_same_kind(found[name], function(x), name)
        assert ulps(found[name], function(x)) <= MOST_ULPS, name


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_functions(dtype):
    assert_functions_agree(spread(dtype))
    assert_functions_agree(special(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_same_functions_as_loops(dtype):
    assert_functions_agree(torch.cat([special(dtype), spread(dtype)[::401]]), fuse=False)


def test_the_measure_sees_one_ulp():
    x = spread(torch.float32)[100:200]
    assert ulps(x.nextafter(2 * x), x) == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_pairs_of_special_numbers(dtype):
    a, b = torch.cartesian_prod(special(dtype), special(dtype)).T.contiguous()
    found = replayed(lambda a, b: {n: f(a, b) for n, f in (BINARY | EXTREMES).items()}, a, b)
    for name, function in BINARY.items():
        assert_identical(found[name], function(a, b), name)
    for name, function in EXTREMES.items():
        assert_identical(found[name] + 0, function(a, b) + 0, name)


def mixed_work(x, flags, index):
    """Conversions between all the types, reductions each way, strides, and lookups."""
    results = [x.double() * flags, (x > 0) ^ flags, (x.nan_to_num() * 9).long() + index]
    results += [x.T * 2, x.double().where(flags, index).float(), x.gather(1, index)]
    results += [flags.gather(1, index), index.sum(1), flags.any(0), flags.all(1), flags.sum()]
    return results + [f(x, dim) for f in (torch.sum, torch.amax, torch.amin) for dim in (0, 1)]


def assert_every_shape_agrees(shapes):
    torch.manual_seed(0)
    inputs = []
    for rows, columns in shapes:
        x = torch.randn(rows, columns)
        x[-1, -1] = math.nan if rows > 2 else -math.inf
        inputs += [x, torch.rand(rows, columns) < 0.7, torch.randint(columns, (rows, columns))]

    def all_of_it(*tensors):
        return [mixed_work(*tensors[i : i + 3]) for i in range(0, len(tensors), 3)]

    assert_close(
        replayed(all_of_it, *inputs), all_of_it(*inputs), equal_nan=True, atol=1e-4, rtol=1e-5
    )


@pytest.mark.parametrize("rows", [1, 3, 13])
def test_sizes_that_do_not_fill_their_vectors(rows):
    assert_every_shape_agrees(itertools.product([rows], [1, 2, 7, 9]))


def test_sizes_that_threads_share():
    assert_every_shape_agrees([(4099, 3), (5, 9001)])


def test_a_long_sum_of_floats_loses_no_term():
    x = torch.ones(3, 2**25 + 8, dtype=torch.bool)
    assert replayed(lambda x: x.float().sum(1), x).tolist() == [2**25 + 8] * 3


def test_clang(monkeypatch):
    if not shutil.which("clang++"):
        pytest.skip("needs clang++")
    monkeypatch.setenv("ALEATOR_CXX", "clang++")
    assert_functions_agree(spread(torch.float32))
    assert_functions_agree(spread(torch.float64))
    assert_every_shape_agrees([(3, 2), (13, 9)])


def test_narrow_vectors_without_fused_products(monkeypatch):
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    assert_functions_agree(spread(torch.float32))
    assert_functions_agree(spread(torch.float64))
    assert_every_shape_agrees([(3, 2), (13, 9)])
