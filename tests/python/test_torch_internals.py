"""What the package assumes of torch's private behaviour, checked against plain torch."""

import collections
import inspect
import sys
import unittest.mock

import pytest
import torch
from torch import distributions as td
from torch.utils.checkpoint import checkpoint

from aleator import _replacements
from aleator import _torch_internals as internals


def test_pytree_walks_nested_containers():
    Pair = collections.namedtuple("Pair", "first second")
    x = torch.tensor(1.0)
    nested = ([x, None], {"key": Pair(x, 2)})
    assert internals.tree_leaves(nested) == [x, None, x, 2]
    assert internals.tree_map(lambda _: 0, nested) == ([0, 0], {"key": (0, 0)})
    mapped = internals.tree_map_only(torch.Tensor, lambda _: 0, nested)
    assert mapped == ([0, None], {"key": (0, 2)})
    assert type(mapped[1]["key"]) is Pair


def test_no_torch_function_turns_overrides_off():
    class Quiet(torch.Tensor):
        __torch_function__ = internals.NO_TORCH_FUNCTION

    x = torch.ones(2).as_subclass(Quiet)
    assert not torch.overrides.has_torch_function((x,))
    assert type(x + 1) is torch.Tensor


@pytest.mark.parametrize("entry", [torch.autograd.grad, torch.autograd.backward])
def test_autograd_override_readers(entry):
    readers = set()

    class ByCaller:
        def __get__(self, instance, owner):
            code = sys._getframe(1).f_code
            if code not in internals.AUTOGRAD_OVERRIDE_READERS:
                return internals.NO_TORCH_FUNCTION
            readers.add(code)
            return lambda func, *_: func

    class Watched(torch.Tensor):
        __torch_function__ = ByCaller()

    x = torch.ones((), requires_grad=True).as_subclass(Watched)
    assert type(x + 1) is torch.Tensor
    assert entry(x, inputs=x) is entry
    other = {torch.autograd.grad.__code__, torch.autograd.backward.__code__} - {entry.__code__}
    assert readers == set(internals.AUTOGRAD_OVERRIDE_READERS) - other


def reach_gaussian_loss(t):
    # Otherwise the function hands the whole call to the subclass, which runs it unwatched.
    with unittest.mock.patch("torch.nn.functional.has_torch_function_variadic", lambda *_: False):
        torch.nn.functional.gaussian_nll_loss(t([0.0]), t([0.0]), t([1.0]))


EYE = [[1.0, 0.0], [0.0, 1.0]]
REACH_CHECK = {
    "_PositiveDefinite.check": lambda t: td.constraints.positive_definite.check(t(EYE)),
    "_PositiveSemidefinite.check": lambda t: td.constraints.positive_semidefinite.check(t(EYE)),
    "ContinuousBernoulli.__init__": lambda t: td.ContinuousBernoulli(t(0.3), validate_args=True),
    "Geometric.__init__": lambda t: td.Geometric(t(0.3), validate_args=True),
    "_kl_binomial_binomial": lambda t: td.kl_divergence(*[td.Binomial(t(3.0), t(0.3))] * 2),
    "Wishart.__init__": lambda t: td.Wishart(t(3.0), t(EYE)),
    "_mvdigamma": lambda t: td.Wishart(t(3.0), t(EYE)).entropy(),
    "gaussian_nll_loss": reach_gaussian_loss,
}


@pytest.mark.parametrize(
    "place", [key for key in internals.ARGUMENT_CHECKS if key[0].startswith("torch.")], ids=":".join
)
def test_argument_check_tests_the_truth_of_its_reduction(place):
    seen = set()

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs)
            if isinstance(result, Watched):
                result.made_by = func.__name__
            return result

        def __bool__(self):
            frame = sys._getframe(1)
            if (frame.f_globals["__name__"], frame.f_code.co_qualname) == place:
                seen.add((self.made_by, internals.calling_argument_check()))
            return super().__bool__()

    REACH_CHECK[place[1]](lambda value: torch.tensor(value).as_subclass(Watched))
    reduction = internals.ARGUMENT_CHECKS[place]
    assert seen == {(reduction.__name__, reduction)}


def test_torch_tensor_reads_elements_through_python():
    class Lying(torch.Tensor):
        __torch_function__ = internals.NO_TORCH_FUNCTION

        def __float__(self):
            return 7.0

        def __index__(self):
            return 8

    assert torch.tensor([torch.tensor(0.0).as_subclass(Lying)]).item() == 7
    assert torch.tensor([torch.tensor(0).as_subclass(Lying)]).item() == 8


@pytest.mark.parametrize("reentrant", [True, False])
def test_in_reentrant_checkpoint(reentrant):
    answers = []

    def square(x):
        answers.append(internals.in_reentrant_checkpoint())
        return x * x

    checkpoint(square, torch.ones((), requires_grad=True), use_reentrant=reentrant).backward()
    assert answers == [False, reentrant]


def test_is_checkpoint_hook(monkeypatch):
    answers, push = [], torch._C._autograd._push_saved_tensors_default_hooks

    def look_and_push(pack, unpack):
        answers.append(internals.is_checkpoint_hook(unpack))
        push(pack, unpack)

    monkeypatch.setattr(torch._C._autograd, "_push_saved_tensors_default_hooks", look_and_push)
    checkpoint(torch.sin, torch.ones((), requires_grad=True), use_reentrant=False).backward()
    with torch.autograd.graph.save_on_cpu():
        assert answers == [True, True, False]


def test_shared_memory_goes_through_typed_storage(monkeypatch):
    class Borrower(torch.Tensor):
        __torch_function__ = internals.NO_TORCH_FUNCTION

    lender, asked = torch.ones(2), []
    internals.take_storage_from(Borrower, lambda tensor: asked.append(tensor) or lender)
    x = torch.ones(2).as_subclass(Borrower)
    x.share_memory_()
    assert lender.is_shared() and x.is_shared()

    asked.clear()
    # Only in a worker does collation ask for shared memory.
    monkeypatch.setattr(torch.utils.data, "get_worker_info", object)
    torch.utils.data.default_collate([x, x])
    assert asked


def test_parameter_marks_a_subclass_in_its_dict():
    class Custom(torch.Tensor):
        pass

    marked, twin = (torch.ones(2).as_subclass(Custom) for _ in range(2))
    assert not isinstance(twin, torch.nn.Parameter)
    vars(twin).update(vars(torch.nn.Parameter(marked)))
    assert isinstance(twin, torch.nn.Parameter)


@pytest.mark.parametrize("form", ["probs", "logits"])
@pytest.mark.parametrize(
    "name",
    sorted(kind.__name__ for kind in _replacements._CLAMPED if "logits" in kind.arg_constraints),
)
def test_given_chances_stand_first_in_the_dict(name, form):
    family = getattr(td, name)
    others = {"total_count": 3, "temperature": torch.tensor(0.7)}
    others = {key: others[key] for key in others if key in inspect.signature(family).parameters}
    distribution = family(**others, **{form: torch.tensor([0.25, 0.75])})
    both = {"probs": distribution.probs, "logits": distribution.logits}
    given = internals.given_chances(distribution, lambda t: t)
    assert list(given) == [form]
    assert given[form] is both[form]


@pytest.mark.parametrize("given", [True, False])
def test_validates_arguments(given):
    assert internals.validates_arguments(td.Normal(0.0, 1.0, validate_args=given)) is given


def holds(holder, tensor):
    return any(leaf is tensor for leaf in internals.tree_leaves(internals.held_by(holder)))


def test_held_by_finds_tensors_in_the_dict():
    x, module = torch.ones(2), torch.nn.Linear(1, 1)
    assert holds(td.Normal(x, x), x)
    assert holds(td.AffineTransform(x, 1.0), x)
    assert holds(td.constraints.greater_than(x), x)
    assert holds(module, module.weight)


def test_held_by_leaves_out_a_transforms_cache():
    x, transform = torch.ones(2), td.ExpTransform(cache_size=1)
    y = transform(x)
    assert transform.inv(y) is x
    assert not holds(transform, x) and not holds(transform, y)


def test_a_transforms_cache_does_not_know_a_view():
    x, transform = torch.ones(2), td.ExpTransform(cache_size=1)
    y = transform(x)
    assert transform.inv(y.view_as(y)) is not x


def test_beta_holds_a_dirichlet():
    assert any(isinstance(part, td.Dirichlet) for part in internals.held_by(td.Beta(1.0, 1.0)))


@pytest.mark.parametrize("path", ["training", "training.forward"])
def test_place_parameter_and_own_parameter(path):
    module, x = torch.nn.Module(), torch.ones(2)
    holder, leaf = internals.place_parameter(module, path, x)
    assert type(x) is torch.nn.Parameter and not x.requires_grad
    assert dict(module.named_parameters())[path] is x
    assert list(module.state_dict()) == [path]
    assert internals.own_parameter(holder, leaf) is x


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("convert", [torch.nn.Module.double, lambda m: m.to(torch.float64)])
def test_module_conversions_go_through_apply(convert, nested):
    class Fixed(torch.nn.Linear):
        pass

    seen = []
    internals.replace_conversions(Fixed, lambda module, fn: seen.append(fn(module.weight).dtype))
    module = Fixed(1, 1)
    outer = torch.nn.Sequential(module) if nested else module
    assert convert(outer) is outer
    assert seen == [torch.float64]
    assert module.weight.dtype == torch.float32


def test_a_transform_with_a_cache_shows_its_size_and_its_contents():
    class Own(torch.distributions.ExpTransform):
        pass

    own = Own(cache_size=1)
    assert internals.may_need_its_cache(own) and not internals.caches_history(own)
    for other in (Own(), torch.distributions.ExpTransform(cache_size=1), 1):
        assert not internals.may_need_its_cache(other)
    own(torch.ones((), requires_grad=True))
    assert internals.caches_history(own)
