"""aleator.distributions in place of torch.distributions: what code written for those expects."""

import copy
import pickle
from pathlib import Path

import pytest
import torch
import torch.distributions as D
from test_distributions import FAMILIES, make
from torch.autograd.functional import jacobian
from torch.distributions.kl import _KL_REGISTRY
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
ALL = [*FAMILIES, "Independent", "MixtureSameFamily", "TransformedDistribution"]


def test_every_public_name_of_torchs_is_here():
    assert set(D.__all__) - set(A.__all__) == {"ExponentialFamily"}


@pytest.mark.parametrize("name", ALL)
def test_expand(name):
    d = make(A, name)
    for shape in (d.batch_shape, (3, *d.batch_shape), (2, 1, *d.batch_shape)):
        wide = d.expand(shape)
        z = wide.sample((2,))
        assert type(wide) is type(d) and (wide.batch_shape, wide.event_shape) == (
            shape,
            d.event_shape,
        )
        assert z.shape == (2, *shape, *d.event_shape)
        assert_close(wide.log_prob(z), d.log_prob(z))
    many = d.expand((50, *d.batch_shape)).sample()
    assert (many != many[0]).any()
    with pytest.raises(RuntimeError, match="does not expand"):
        d.expand((3, *d.batch_shape)).expand((7, *d.batch_shape))


def test_expand_keeps_gradients_plates_and_the_choice_not_to_validate():
    loc = torch.zeros(3, requires_grad=True)
    d = A.Normal(al.independent(loc, 0, "data"), 1.0, validate_args=False).expand([2])
    al.unwrap(d.rsample()).sum().backward()
    assert loc.grad.tolist() == [2, 2, 2] and d.log_prob(torch.tensor(torch.nan)).shape == (2,)


@pytest.mark.parametrize("name", ALL)
def test_support_and_constraints(name):
    d = make(A, name)
    z = d.sample((20,))
    assert isinstance(d, D.Distribution)
    assert d.support.event_dim == len(d.event_shape)
    assert d.support.check(z).shape == (20, *d.batch_shape) and d.support.check(z).all()
    for key, constraint in d.arg_constraints.items():
        if not D.constraints.is_dependent(constraint):
            assert constraint.check(getattr(d, key)).all()
    if name != "Logistic":
        theirs = make(D, name)
        assert repr(d.support) == repr(theirs.support) or name == "TransformedDistribution"
        assert d.arg_constraints.keys() == theirs.arg_constraints.keys()
    if name in FAMILIES:
        assert type(d).has_rsample is d.has_rsample
        assert type(d).has_enumerate_support is d.has_enumerate_support


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))]
)
def test_copies_and_pickles(name, again):
    d = make(A, name)
    z = d.sample((3,)).clone()
    assert type(again(d)) is type(d)
    assert_close(again(d).log_prob(z), d.log_prob(z))


def test_a_pickle_keeps_the_form_of_its_parameter():
    d = pickle.loads(pickle.dumps(A.Bernoulli(logits=torch.tensor(800.0)), protocol=0))
    assert d.log_prob(torch.tensor(0.0)) == -800


def test_the_committed_pickle_opens():
    coin, squashed = pickle.loads((Path(__file__).parent / "distribution_v1.pickle").read_bytes())
    assert coin.logits.tolist() == [0.5, -2]
    expected = D.TransformedDistribution(
        D.Normal(1.0, 2.0), [D.AffineTransform(0.5, 3.0), D.ExpTransform().inv.inv]
    )
    assert_close(squashed.log_prob(torch.tensor(2.0)), expected.log_prob(torch.tensor(2.0)))
    with pytest.raises(RuntimeError, match="upgrade"):
        al.restore_distribution(2, "Normal", {})
    with pytest.raises(TypeError, match="no distribution"):
        al.restore_distribution(1, "kl_divergence", {})


def test_invalid_input_is_a_value_error_unless_validation_is_off():
    for mistake in (
        lambda: A.Normal(0.0, -1.0),
        lambda: A.Bernoulli(0.5).log_prob(torch.tensor(0.3)),
        lambda: A.Dirichlet(torch.ones(3)).log_prob(torch.ones(2) / 2),
    ):
        with pytest.raises(ValueError):
            mistake()
    A.Distribution.set_default_validate_args(False)
    try:
        assert A.Normal(0.0, -1.0).scale == -1
        assert A.Bernoulli.from_probs(probs=2.0).probs == 2
    finally:
        A.Distribution.set_default_validate_args(True)
    with pytest.raises(ValueError, match="probs"):
        A.Binomial.from_probs(total_count=3, probs=2.0)


PAIRS = sorted(
    (p.__name__, q.__name__)
    for p, q in _KL_REGISTRY
    if p.__name__ in FAMILIES and q.__name__ in FAMILIES
)


@pytest.mark.parametrize(("p", "q"), PAIRS)
def test_kl_between_theirs_and_ours(p, q):
    expected = A.kl_divergence(make(A, p), make(A, q, 0.9))
    for kl in (A.kl_divergence, D.kl_divergence):
        for first, second in ((A, D), (D, A), (A, A)):
            assert_close(kl(make(first, p), make(second, q, 0.9)), expected, equal_nan=True)


def test_kl_with_a_subclass_of_torchs_uses_torchs_formula():
    class Mine(D.Normal):
        pass

    assert_close(
        A.kl_divergence(A.Normal(0.0, 1.0), Mine(1.0, 2.0)),
        D.kl_divergence(D.Normal(0.0, 1.0), D.Normal(1.0, 2.0)),
    )
    with pytest.raises(NotImplementedError, match="no closed form"):
        A.kl_divergence(A.Logistic(0.0, 1.0), Mine(1.0, 2.0))


# Each with the shape of its input.
TRANSFORMS = {
    "Abs": (lambda L: L.AbsTransform(), (3,)),
    "Affine": (lambda L: L.AffineTransform(torch.arange(3.0), -2.0, 1, cache_size=0), (3,)),
    "Cat": (lambda L: L.CatTransform([L.ExpTransform(), L.TanhTransform()], -1, [1, 2]), (3,)),
    "Cat of events": (
        lambda L: L.CatTransform([L.AffineTransform(1.0, s, 1) for s in (2.0, 3.0)], -1, [2, 1]),
        (3,),
    ),
    "Compose": (
        lambda L: L.ComposeTransform(
            [L.ReshapeTransform((2, 3), (6,)), L.TanhTransform(), L.CorrCholeskyTransform()]
        ),
        (2, 3),
    ),
    "CorrCholesky": (lambda L: L.CorrCholeskyTransform(), (6,)),
    "CumulativeDistribution": (
        lambda L: L.CumulativeDistributionTransform(L.Normal(0.0, 2.0)),
        (3,),
    ),
    "Exp": (lambda L: L.ExpTransform(), (3,)),
    "Independent": (lambda L: L.IndependentTransform(L.SigmoidTransform(), 1), (3,)),
    "Inverse": (lambda L: L.AffineTransform(1.0, 3.0).inv, (3,)),
    "LowerCholesky": (lambda L: L.LowerCholeskyTransform(), (3, 3)),
    "PositiveDefinite": (lambda L: L.PositiveDefiniteTransform(), (3, 3)),
    "Reshape": (lambda L: L.ReshapeTransform((2, 3), (6,)), (2, 3)),
    "Softmax": (lambda L: L.SoftmaxTransform(), (3,)),
    "Softplus": (lambda L: L.SoftplusTransform(), (3,)),
    "Stack": (lambda L: L.StackTransform([L.ExpTransform(), L.SigmoidTransform()], -2), (2, 3)),
    "StickBreaking": (lambda L: L.StickBreakingTransform(), (3,)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_torchs(name):
    build, shape = TRANSFORMS[name]
    ours, theirs, x = build(A), build(D), torch.randn(4, *shape)
    y = ours(x)
    assert_close(y, theirs(x))
    assert_close(ours.inv(y), theirs.inv(y))
    assert ours.forward_shape(x.shape) == y.shape and ours.inverse_shape(y.shape) == x.shape
    assert (repr(ours.domain), repr(ours.codomain)) == (repr(theirs.domain), repr(theirs.codomain))
    assert ours.bijective == theirs.bijective and ours.inv.inv == ours != A.PowerTransform(2.0)
    assert_close(pickle.loads(pickle.dumps(ours.with_cache()))(x), y)
    assert_close(al.unwrap(ours(al.independent(x, 0, "data"))), y)
    if not theirs.bijective:
        with pytest.raises(NotImplementedError, match="not one-to-one"):
            ours.log_abs_det_jacobian(x, y)
        return
    assert_close(ours.log_abs_det_jacobian(x, y), theirs.log_abs_det_jacobian(x, y))
    assert_close(ours.inv.log_abs_det_jacobian(y, x), -theirs.log_abs_det_jacobian(x, y))
    if name == "Stack":
        # torch's distribution takes the last dimension for an event here, and then cannot score.
        log_prob = D.Normal(0.0, 1.0).log_prob(x) - theirs.log_abs_det_jacobian(x, y)
        assert_close(A.TransformedDistribution(A.Normal(0 * x, 1.0), ours).log_prob(y), log_prob)
        return
    expected = D.TransformedDistribution(D.Normal(x, 1.0), theirs)
    for whole, base, part in ((A, A, ours), (A, D, theirs), (D, A, ours)):
        d = whole.TransformedDistribution(base.Normal(x, 1.0), part)
        assert (d.batch_shape, d.event_shape) == (expected.batch_shape, expected.event_shape)
        z = d.rsample((2,))
        assert_close(d.log_prob(z), expected.log_prob(z))
        assert_close(d.expand((5, *d.batch_shape)).log_prob(y)[3], expected.log_prob(y))


def test_a_correlation_factor_far_out_keeps_its_jacobian_and_inverse():
    transform, x = A.CorrCholeskyTransform(), torch.tensor([25.0, -0.4, 3.0])
    below = tuple(torch.tril_indices(3, 3, -1))
    assert_close(transform.inv(transform(x)), x)
    near = x.clamp(max=2)
    slopes = jacobian(lambda t: transform(t)[below], near)
    assert_close(transform.log_abs_det_jacobian(near, transform(near)), slopes.slogdet()[1])
    assert transform.log_abs_det_jacobian(x, transform(x)).isfinite()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: A.CorrCholeskyTransform()(torch.zeros(4)),
        lambda: A.CorrCholeskyTransform().inv(torch.zeros(2, 3)),
        lambda: A.ReshapeTransform((2, 3), (5,)),
        lambda: A.ReshapeTransform((2,), (1, 2))(torch.zeros(3)),
        lambda: A.CatTransform([], 0),
        lambda: A.CatTransform([A.ExpTransform()], 0, [2])(torch.zeros(3)),
        lambda: A.StackTransform([A.ExpTransform()], 4)(torch.zeros(1)),
        lambda: A.IndependentTransform(A.ExpTransform(), 2)(torch.zeros(3)),
    ],
)
def test_a_shape_that_a_transform_cannot_take(mistake):
    with pytest.raises(ValueError, match="Transform"):
        mistake()


def test_a_transform_of_the_users_needs_torchs_whole():
    class Mine(D.ExpTransform):
        pass

    with pytest.raises(TypeError, match=r"Mine has no counterpart.*torch\.distributions"):
        A.TransformedDistribution(A.Normal(0.0, 1.0), Mine())
    d = D.TransformedDistribution(A.Normal(0.0, 1.0), Mine())
    assert_close(d.log_prob(torch.tensor(2.0)), D.LogNormal(0.0, 1.0).log_prob(torch.tensor(2.0)))


@pytest.mark.parametrize("in_scope", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        lambda L, t: D.Independent(L.Normal(t, 1.0), 1),
        lambda L, t: D.TransformedDistribution(L.Normal(t, 1.0), L.AffineTransform(t, t.exp())),
    ],
)
def test_ours_as_parts_of_torchs_are_scored_in_a_graph(build, in_scope):
    theta = torch.tensor([0.3, -0.2], requires_grad=True)
    with al.Graph() as graph:
        d = build(A, theta)
        z = d.sample() if in_scope else graph.sample("z", d, al.ScoreFunction())
        graph.add_cost("c", z.square().sum())
    cost = graph.backward()
    score = torch.autograd.grad(build(D, theta).log_prob(al.unwrap(z)).sum(), theta)[0]
    assert_close(theta.grad, cost * score)


def test_log_prob_has_a_derivative_by_a_draw_of_its_own():
    loc = torch.tensor([0.3, -1.0], requires_grad=True)
    d = A.TransformedDistribution(A.Normal(loc, 1.0), A.ExpTransform())
    z = d.rsample()
    expected = torch.autograd.grad(
        D.LogNormal(loc, 1.0).log_prob(z).sum(), [z, loc], retain_graph=True
    )
    assert_close(torch.autograd.grad(d.log_prob(z).sum(), [z, loc]), expected)


def test_an_inverse_is_one_object():
    transform = A.ComposeTransform([A.ExpTransform(), A.SigmoidTransform()])
    inverse = transform.inv
    assert inverse is transform.inv and inverse.inv is transform and inverse.inv.inv is inverse
    assert inverse.parts == [A.SigmoidTransform().inv, A.ExpTransform().inv]
    assert copy.deepcopy(transform) == transform


def test_a_formula_that_is_registered_with_torch_serves_both():
    class Point(D.Distribution):
        pass

    D.register_kl(Point, A.Normal)(lambda p, q: q.loc)
    assert A.kl_divergence(Point(validate_args=False), A.Normal(3.0, 1.0)) == 3
