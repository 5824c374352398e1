"""Checks the table of jumps and kinks against a numerical search for discontinuities.

Also checks that no arithmetic of Aleator's distributions and transforms counts as either.
"""

import contextlib
import random
import re
import warnings

import pytest
import torch
from op_oracle import UNINITIALISED, is_dense, operators, samples_of
from test_distributions import KL_PAIRS, make
from test_drop_in import ALL, TRANSFORMS
from test_operators import RANDOM
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import aleator as al
import aleator.distributions as A

OPERATORS = {op.full_name: op for op in operators() if not UNINITIALISED.search(op.full_name)}
SAMPLES, POINTS, HALVINGS = 3, 25, 32


def breaks(function):
    """Whether this function from [-1, 1] to a tensor has a step that no zooming in shrinks."""
    points = torch.linspace(-1, 1, POINTS, dtype=torch.float64).tolist()
    values = [function(t) for t in points]
    change = lambda a, b: (a - b).abs().nan_to_num(0, 0, 0).max().item()  # noqa: E731
    # A step stands out from the changes beside it, even on a slope.
    bends = [change(values[i - 1] + values[i + 1], 2 * values[i]) for i in range(1, POINTS - 1)]
    i = 1 + max(range(POINTS - 2), key=bends.__getitem__)
    if bends[i - 1] < 1e-7:
        return False
    (low, at_low), (high, at_high) = (points[i - 1], values[i - 1]), (points[i + 1], values[i + 1])
    sizes = []
    for _ in range(HALVINGS):
        middle = low + (high - low) * 0.47
        at_middle = function(middle)
        if change(at_low, at_middle) > change(at_middle, at_high):
            high, at_high = middle, at_middle
        else:
            low, at_low = middle, at_middle
        sizes.append(change(at_low, at_high))
    # At a pole the change grows instead.
    return sizes[-1] > 1e-4 and 0.9 < sizes[-1] / max(sizes[-10], 1e-300) < 1.1


def verdict(cost_of):
    """What a graph makes of a function of a pathwise draw: "jump", "kink" or "smooth"."""
    w, graph = torch.tensor(0.01, dtype=torch.float64, requires_grad=True), al.Graph()
    try:
        z = graph.sample("z", A.Normal(w, 1e-9), al.Pathwise())
        graph.add_cost("c", z * z + 0 * cost_of(z).double().nan_to_num(0, 0, 0).sum())
        surrogate = graph.surrogate()
    except RuntimeError as error:
        if re.search(r"\[jump", str(error)):
            return "jump"
        raise
    return "kink" if "FirstOrderOnly" in surrogate.grad_fn.name() else "smooth"


def lines_of(op):
    """A function of a number for each floating-point argument and result of a few samples."""
    samples = samples_of(op, False, rng := random.Random(0))
    for sample in rng.sample(samples, min(SAMPLES, len(samples))):
        leaves, spec = tree_flatten((sample.input, sample.args, sample.kwargs))
        floats = [i for i, t in enumerate(leaves) if is_dense(t) and t.is_floating_point()]
        leaves = [t.double() if i in floats else t for i, t in enumerate(leaves)]
        for place in [i for i in floats if 0 < leaves[i].numel() <= 20_000][:2]:
            direction = torch.randn_like(leaves[place]) * (leaves[place].abs().mean() + 1)

            def results(t, place=place, leaves=leaves, spec=spec, direction=direction):
                moved = [*leaves[:place], leaves[place] + t * direction, *leaves[place + 1 :]]
                first, args, kwargs = tree_unflatten(moved, spec)
                return [
                    r
                    for r in tree_leaves(op(first, *args, **kwargs))
                    if is_dense(r) and not r.is_complex()
                ]

            with contextlib.suppress(Exception):
                yield from [
                    lambda t, k=k, results=results: results(t)[k]
                    for k, r in enumerate(results(0.0))
                    if r.numel()
                ][:3]


def derivative_of(line):
    def derivative(t):
        t = torch.tensor(t, dtype=torch.float64, requires_grad=True)
        value = line(t)
        weights = torch.arange(value.numel()).cos().view(value.shape) + 2
        return torch.autograd.grad((value * weights).sum(), t)[0]

    return derivative


def unnoticed(op):
    """The worst kind of break that the search finds in the operator, and a graph does not."""
    found = None
    for line in lines_of(op):
        try:
            said = verdict(line)
            if said != "jump" and breaks(lambda t, line=line: line(t).double()):
                return "jump"
            if said == "smooth" and breaks(derivative_of(line)):
                found = "kink"
        except Exception:
            # The line leaves the operator's domain, or the operator has no derivative.
            continue
    return found


EXCUSED = {
    # Rounding to a float is taken for the identity, as everywhere.
    **dict.fromkeys(["bfloat16", "half"], "jump"),
    # Pivots and the signs of eigenvectors are conventions, which cancel in any use of the factors.
    **dict.fromkeys(
        [
            "linalg.eigh",
            "linalg.ldl_factor",
            "linalg.ldl_factor_ex",
            "linalg.lu",
            "linalg.lu_factor",
            "linalg.lu_factor_ex",
            "lu",
        ],
        "jump",
    ),
    # These change at a singularity.
    **dict.fromkeys(["linalg.polar", "linalg.slogdet", "logit"], "jump"),
    "linalg.norm.subgradients_at_zero": "kink",
    # It switches to an approximation, past a threshold.
    "nn.functional.softplus": "kink",
}


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - RANDOM))
def test_a_graph_notices_each_break_that_a_search_finds(name):
    with warnings.catch_warnings(action="ignore"):
        assert unnoticed(OPERATORS[name]) == EXCUSED.get(name)


def test_the_search_reaches_most_operators():
    """The others take no floating-point tensor, or give only complex numbers."""
    with warnings.catch_warnings(action="ignore"):
        reached = [name for name in OPERATORS.keys() - RANDOM if any(lines_of(OPERATORS[name]))]
    assert len(reached) > 0.85 * len(OPERATORS.keys() - RANDOM)
    assert {"floor", "sign", "abs", "argmax", "remainder"} <= {*reached}


@pytest.mark.parametrize(
    ("function", "jumps", "bends"),
    [
        (lambda x: x + x.floor() / 100, True, False),
        (lambda x: (x - 0.3).abs(), False, True),
        (lambda x: (50 * x).tanh(), False, False),
        (lambda x: 1 / (x - 0.3), False, False),
    ],
)
def test_the_search_tells_jumps_kinks_and_slopes_apart(function, jumps, bends):
    line = lambda t: function(0.013 + t * torch.ones(1, dtype=torch.float64))  # noqa: E731
    assert (breaks(line), breaks(derivative_of(line))) == (jumps, bends)


def test_an_operator_that_is_not_in_the_table_would_be_found():
    class Unlisted:
        def __getattr__(self, name):
            return getattr(OPERATORS["floor"], name)

        def __call__(self, x):
            with al.ignore_jumps():
                return x.floor()

    assert unnoticed(OPERATORS["floor"]) is None and unnoticed(Unlisted()) == "jump"


def moved(name, z):
    """The family, with each of its parameters varying with the draw."""
    return make(A, name, 1 + z / 100)


@pytest.mark.parametrize("name", ALL)
def test_a_distributions_own_arithmetic_is_trusted(name, float64):
    value = make(A, name).sample()
    # The tails of counts do jump in the value, which test_jumps.py tests.
    varies = value.is_floating_point() and name not in ("Geometric", "Poisson")
    near = lambda z: value + 0 * z if varies else value  # noqa: E731
    uses = {
        **{
            method: lambda z, m=method: getattr(moved(name, z), m)(near(z))
            for method in ("log_prob", "prob", "cdf", "log_cdf", "log_survival")
        },
        **{
            method: lambda z, m=method: getattr(moved(name, z), m)()
            for method in ("entropy", "rsample")
        },
        **{
            method: lambda z, m=method: getattr(moved(name, z), m)
            for method in ("mean", "variance", "probs", "logits")
        },
        "icdf": lambda z: moved(name, z).icdf(0.3 + z),
        "rsample_with_log_prob": lambda z: moved(name, z).rsample_with_log_prob()[1],
    }
    if name == "OneHotCategoricalStraightThrough":
        del uses["rsample"], uses["rsample_with_log_prob"]  # They are discrete, and refused.
    found = {}
    for method, use in uses.items():
        with contextlib.suppress(NotImplementedError, AttributeError):
            found[method] = verdict(use)
    assert "log_prob" in found and {m: v for m, v in found.items() if v != "smooth"} == {}


@pytest.mark.parametrize(("p", "q"), KL_PAIRS)
def test_a_divergence_is_trusted(p, q, float64):
    assert verdict(lambda z: A.kl_divergence(moved(p, z), moved(q, z))) == "smooth"


@pytest.mark.parametrize("name", sorted(TRANSFORMS.keys() - {"Abs"}))
def test_a_transforms_own_arithmetic_is_trusted(name, float64):
    build, shape = TRANSFORMS[name]
    start = torch.randn(shape)

    def there_and_back(z):
        transform = build(A)
        y = transform(start + z)
        total = y.sum() + transform.inv(y + 0).sum()
        if transform.bijective:
            total = total + transform.log_abs_det_jacobian(start + z, y).sum()
        return total

    assert verdict(there_and_back) == "smooth"
