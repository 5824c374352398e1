"""Costs that jump: a default draw is scored, the rest is refused, and each way out is right."""

import math

import pytest
import stand_in
import torch
import torch.distributions as D
import torch.nn.functional as F
from monte_carlo import assert_unbiased
from test_distributions import FAMILIES, make
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

PHI = 1 / math.sqrt(2 * math.pi)
STANDARD = D.Normal(0.0, 1.0)


def gradient_of(model, start=0.0, particles=4000, **options):
    w = torch.tensor(start, requires_grad=True)
    graph = al.Graph(particles, **options)
    model(graph, w)
    graph.backward()
    return torch.zeros_like(w) if w.grad is None else w.grad


def assert_gradient(model, exact, start=0.0, particles=4000, runs=20):
    assert_unbiased(lambda: gradient_of(model, start, particles), torch.as_tensor(exact), runs)


def of_normal(cost, *estimator):
    return lambda graph, w: graph.add_cost(
        "c", cost(graph.sample("z", A.Normal(w, 1.0), *estimator))
    )


def in_a_buffer(z):
    buffer = al.wrap(torch.zeros(2, dtype=torch.long))
    buffer[0] = z.clamp(-0.5, 0.5) + 1
    return buffer[0]


def in_place(z):
    copy = z.clone()
    view = copy[None]
    copy.sign_()
    return (view[0] + 1) / 2


def pair(z):
    return torch.stack([0 * z, z])


# Each is 1 where z > 0, and 0 elsewhere.
STEPS = {
    "comparison": lambda z: z > 0,
    "where": lambda z: torch.where(z < 0, 0.0, 1.0),
    "sign": lambda z: (z.sign() + 1) / 2,
    "rounding": lambda z: z.sigmoid().round(),
    "cast": lambda z: (z.sigmoid() + 0.5).long(),
    "floor division": lambda z: z.sigmoid().div(0.5, rounding_mode="floor"),
    "remainder": lambda z: 2 * (z.sigmoid() - z.sigmoid() % 0.5),
    "argmax": lambda z: pair(z).argmax(),
    "index of a sort": lambda z: pair(z).sort().indices[1],
    "index of a max": lambda z: pair(z).max(0).indices,
    "bucketize": lambda z: torch.bucketize(z, torch.zeros(1)),
    "copysign": lambda z: (torch.ones(()).copysign(z) + 1) / 2,
    "threshold": lambda z: z.relu() + 1 - F.threshold(z, 0.0, 1.0),
    "a tie after relu": lambda z: z.relu() != 0,
    "a tie with the minimum": lambda z: torch.minimum(z, 0 * z) != z,
    "a cast to bool after relu": lambda z: z.relu().bool(),
    "a write of whole numbers": in_a_buffer,
    "a write through an alias": in_place,
    "an operator with no derivative": lambda z: torch.special.laguerre_polynomial_l(
        -1e9 * z, 1
    ).clamp(0, 1),
    "the operator //": lambda z: z.sigmoid() // 0.5,
    "heaviside": lambda z: z.heaviside(torch.zeros(())),
    "isclose": lambda z: z.isclose(torch.tensor(50.0), rtol=0, atol=50),
    "the norm that counts": lambda z: z.relu()[None].norm(p=0),
    "a comparison under no_grad": torch.no_grad()(lambda z: z > 0),
    "the mode of torch's": lambda z: D.Categorical(logits=pair(z)).mode,
    "the mode of ours": lambda z: A.Categorical(logits=pair(z)).mode,
    "the cdf of counts": lambda z: A.Poisson(1e-9).cdf(z),
    "the tail of counts": lambda z: A.Geometric(1.0).log_cdf(z).exp(),
    "the nearest pixel": lambda z: F.grid_sample(
        torch.arange(2.0).view(1, 1, 1, 2),
        pair(z).flip(0).view(1, 1, 1, 2),
        "nearest",
        "border",
        True,
    ).sum(),
    "a black box": al.deterministic(lambda z: z.detach().numpy() > 0),
    "depends_on": lambda z: al.depends_on(al.wrap(al.unwrap(z) > 0, al.plates(z)), z),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_default_draw_is_scored_for_each_kind_of_jump(step):
    assert_gradient(of_normal(lambda z: z + 5 * STEPS[step](z)), 1 + 5 * PHI)


@pytest.mark.parametrize("step", STEPS)
def test_what_no_score_can_follow_is_refused_at_the_users_line(step):
    with pytest.raises(
        RuntimeError, match=r"'z'.*test_jumps.py:\d+.*ScoreFunction.*\[jump-after-draw]"
    ):
        gradient_of(of_normal(lambda z: z + STEPS[step](z), al.Pathwise()))

    def after_the_draw(graph, w):
        graph.add_cost("c", w + STEPS[step](w + graph.sample("z", STANDARD)))

    with pytest.raises(
        RuntimeError, match=r"test_jumps.py:\d+.*soften.*ignore_jumps.*detach.*\[jump]"
    ):
        gradient_of(after_the_draw)


CONTINUOUS = [
    name for name in FAMILIES if make(A, name).has_rsample and not make(A, name).support.is_discrete
]


@pytest.mark.parametrize("library", [A, D])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_draw_that_is_scored_late_has_the_score_of_its_value(name, library, float64):
    if not hasattr(library, name) or not make(library, name).has_rsample:
        pytest.skip("torch has no such pathwise family")
    factor, graph = torch.tensor(1.0, requires_grad=True), al.Graph(6)
    z = graph.sample("z", make(library, name, factor))
    cost = z.sum() + (z > 0.6).sum()
    if name in ("Uniform", "Pareto", "GeneralizedPareto"):
        with pytest.raises(RuntimeError, match="support moves"):
            graph.add_cost("c", cost)
        return
    graph.add_cost("c", cost)
    found = torch.autograd.grad(graph.surrogate(), factor)

    costs = al.unwrap(cost).detach()
    advantages = costs - (costs.sum() - costs) / 5
    log_probs = make(A, name, factor).log_prob(al.unwrap(z).detach()).reshape(6, -1).sum(1)
    expected = torch.autograd.grad((advantages * log_probs).mean(), factor)
    assert_close(found, expected, rtol=1e-5, atol=1e-7)


def test_a_late_score_is_of_the_value_before_it_was_rounded():
    def model(graph, a):
        graph.add_cost("c", graph.sample("z", A.Gamma(a, 1.0)) > 0.1)

    at = torch.tensor([0.0099, 0.0101], dtype=torch.float64)
    assert_gradient(model, torch.igammac(at, at.new_tensor(0.1)).diff()[0] / 2e-4, 0.01, 40_000)


def test_a_saturated_transform_is_scored_by_its_base():
    def model(graph, w):
        policy = A.TransformedDistribution(A.Normal(w, 10.0), A.TanhTransform())
        action = graph.sample("a", policy)
        graph.add_cost("c", 100 * (action > 0))

    assert_gradient(model, 10 * PHI)


def test_only_the_nearest_draws_are_scored_and_the_table_says_why():
    def model(graph, w):
        first = graph.sample("first", A.Normal(w, 0.6))
        second = graph.sample("second", A.Normal(first, 0.8))
        graph.add_cost("smooth", graph.sample("apart", A.Normal(w, 1.0)))
        graph.add_cost("jump", 5 * (second > 0))

    assert_gradient(model, 1 + 5 * PHI)
    graph = al.Graph()
    model(graph, torch.zeros((), requires_grad=True))
    rows = [line.split() for line in graph.credit_table().splitlines()[1:]]
    assert {row[1]: row[2] for row in rows[:-1]} == {
        "first": "Pathwise",
        "second": "ScoreFunction",
        "apart": "Pathwise",
    }
    assert (
        rows[-1][0] == "second" and rows[-1][-3] == "aten::gt" and "test_jumps.py:" in rows[-1][-1]
    )


def through_a_named_draw(graph, w):
    first = graph.sample("first", A.Normal(w, 0.6))
    graph.add_cost("c", graph.sample("second", A.Normal(first, 0.8), al.Pathwise()) > 0)


def through_a_later_draw(graph, w):
    z = graph.sample("z", A.Normal(w, 1.0))
    graph.add_cost("c", 2 * graph.sample("coin", A.Bernoulli(0.5 * (z > 0))))


def through_a_mask(graph, w):
    with graph.mask(graph.sample("z", A.Normal(w, 1.0)) > 0):
        graph.add_cost("c", 1)


def through_evidence(graph, w):
    z = graph.sample("z", A.Normal(w, 1.0))
    graph.factor("f", (z > 0).float())
    graph.add_cost("c", graph.log_marginal())


def through_decode(graph, w):
    z = graph.sample("z", A.Normal(w, 1.0))
    k = graph.sample("k", A.Bernoulli(0.5), al.Marginalize())
    graph.factor("f", k * z)
    graph.add_cost("c", graph.decode()["k"][0])


def after_an_earlier_cost(graph, w):
    z = graph.sample("z", A.Normal(w, 1.0))
    graph.add_cost("before", z / 10)
    graph.add_cost("jump", (z > 0).float() - w / 10)


def in_a_checkpoint(graph, w):
    layer = lambda w: w.exp() * (graph.sample("z", A.Normal(w, 1.0)) > 0)  # noqa: E731
    graph.add_cost("c", checkpoint(layer, w, use_reentrant=False) - w / 2)


def in_a_scope(graph, w):
    with graph:
        graph.add_cost("c", graph.sample("z", D.Normal(w, 1.0)) > 0)


def test_the_derivative_of_a_kink_jumps():
    def slope(z):
        return torch.autograd.grad(z.relu() + z * z / 20, z, create_graph=True)[0]

    assert_gradient(of_normal(slope), PHI + 0.1, particles=1, runs=12_000)


@pytest.mark.parametrize(
    "model",
    [
        through_a_named_draw,
        through_a_later_draw,
        through_a_mask,
        through_evidence,
        through_decode,
        after_an_earlier_cost,
        in_a_checkpoint,
        in_a_scope,
    ],
)
def test_a_jump_reaches_a_cost_by_any_way(model):
    assert_gradient(model, PHI)


@pytest.mark.parametrize("read", [lambda z: 1 if z > 0 else 0, lambda z: z.item() > 0])
def test_a_branch_on_a_default_draw_scores_it(read):
    assert_gradient(of_normal(lambda z: 2.0 * read(z) - 1), 2 * PHI, particles=1, runs=4000)


def test_a_read_of_what_a_parameter_reaches_directly_is_refused_only_if_a_path_is_lost():
    def model(graph, w, logs):
        cost = w + graph.sample("z", A.Normal(w, 1.0))
        number = cost.item()
        graph.add_cost("c", cost if logs else number)

    assert gradient_of(lambda graph, w: model(graph, w, True), particles=1) == 2
    with pytest.raises(RuntimeError, match=r"aten::item.*\[jump]"):
        gradient_of(lambda graph, w: model(graph, w, False), particles=1)


def ignored(z):
    with al.ignore_jumps():
        return z + (z > 0) + z.floor()


# At z = 9 + noise, each has the derivative 1.
SMOOTH = {
    "kinks": lambda z: torch.stack([z.relu().clamp(min=1).abs(), -z]).sort().values.max(0).values,
    "equality": lambda z: z + (z == 0) + z.isnan() + (z.relu() != z.relu()).detach(),
    "a test for NaN": lambda z: torch.where((h := z.relu()) != h, 0, h),
    "a jump that is only logged": lambda z: z + 0 * al.average((z > 0).float()),
    "a detached operand": lambda z: z + (z.detach() > 0),
    "straight through": lambda z: z + (z.round() - z).detach(),
    "ignore_jumps": ignored,
    "the form of a jump": lambda z: z + torch.zeros_like(z > 0) + torch.ones(()).type_as(z.long()),
    "a threshold that is continuous": lambda z: F.threshold(z, 0.0, 0.0),
    "torch's own density": lambda z: (
        -D.HalfNormal(1e9).log_prob(z) + z + 0 * D.Uniform(0.0, 99.0).log_prob(z)
    ),
    "a differentiable black box": al.deterministic(lambda z: z * 1),
}


@pytest.mark.parametrize("cost", SMOOTH)
@pytest.mark.parametrize("estimator", [(), (al.Pathwise(),)], ids=["default", "named"])
def test_what_is_no_jump_stays_pathwise(cost, estimator):
    assert_close(gradient_of(of_normal(SMOOTH[cost], *estimator), 9.0, 2), torch.tensor(1.0))


def test_a_transform_of_the_users_is_trusted():
    class Leaky(D.Transform):
        domain = codomain = D.constraints.real

        def _call(self, x):
            return helper(x)

    def helper(x):
        return torch.where(x > 0, x, x / 2)

    assert gradient_of(of_normal(Leaky(), al.Pathwise()), 9.0, 2) == 1
    with pytest.raises(RuntimeError, match="jump"):
        gradient_of(of_normal(helper, al.Pathwise()), 9.0, 2)


def test_a_comparison_of_what_no_noise_moves_is_no_jump():
    def model(graph, w):
        z = graph.sample("z", A.Normal(w.detach(), 1.0))
        h = w * graph.sample("coin", A.Bernoulli(logits=0 * z), al.Enumerate())
        x = w * al.independent(torch.ones(2), 0, "data")
        graph.add_cost("c", torch.where(h > 0.3, 4 * h, -h) + x * (x > 0))

    assert_close(gradient_of(model, 1.0, 2), torch.tensor(3.0))


def written_since(graph, w):
    mean = w * 1
    z = graph.sample("z", A.Normal(mean, 1.0))
    mean += 1
    graph.add_cost("c", z > 0)


def stale_surrogate(graph, w):
    z = graph.sample("z", A.Normal(w, 1.0))
    graph.add_cost("smooth", z)
    early = graph.surrogate()
    graph.add_cost("jump", z > 0)
    early.backward()


def unwrapped_too(graph, w):
    z = graph.sample("z", A.Normal(w, 1.0))
    graph.add_cost("smooth", al.unwrap(z).mean())
    graph.add_cost("jump", z > 0)


def noise_like_data(graph, w):
    x = al.independent(torch.zeros(9), 0, "data")
    graph.add_cost("c", w + (w + torch.randn_like(x) > 0))


def relaxed(graph, w):
    z = graph.sample("z", A.Bernoulli(logits=w), al.Rebar())
    graph.add_cost("c", z + (z > 0.5))


def given(graph, w):
    graph.add_cost("c", graph.score("z", A.Normal(w, 1.0), torch.randn(())) > w)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (written_since, "written to since"),
        (stale_surrogate, "after the last cost"),
        (unwrapped_too, "exported"),
        (noise_like_data, r"\[jump]"),
        (relaxed, "Rebar would be biased"),
        (given, r"\[jump]"),
    ],
)
def test_refused(model, words):
    with pytest.raises(RuntimeError, match=words):
        gradient_of(model)


def test_a_refused_cost_changes_nothing_and_is_refused_again():
    w, graph = torch.zeros((), requires_grad=True), al.Graph()
    z = graph.sample("z", A.Normal(w, 1.0))
    cost = (z > 0).float() + (z > w)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"\[jump]"):
            graph.add_cost("c", cost)
    graph.add_cost("c", z)
    graph.backward()
    assert w.grad == 1


def test_a_lax_graph_warns_and_evaluation_is_silent():
    model = of_normal(lambda z: z + (z > 0), al.Pathwise())
    with pytest.warns(al.GradientWarning, match="jump"):
        assert gradient_of(model, particles=1, strict=False) == 1
    with torch.no_grad():
        model(graph := al.Graph(), torch.zeros((), requires_grad=True))
    assert graph.costs()


def test_under_torch_func():
    def loss(w, *estimator):
        of_normal(lambda z: z + 5 * (z > 0), *estimator)(graph := al.Graph(4000), w)
        return graph.surrogate()

    zero, exact = torch.zeros(()), torch.tensor(1 + 5 * PHI)
    assert_unbiased(lambda: torch.func.grad(loss)(zero), exact, 20)
    with pytest.raises(RuntimeError, match="ScoreFunction"):
        torch.func.jvp(loss, (zero,), (zero + 1,))
    scored = lambda w: loss(w, al.ScoreFunction())  # noqa: E731
    assert_unbiased(lambda: torch.func.jvp(scored, (zero,), (zero + 1,))[1], exact, 20)


def second_derivative(cost, *estimator):
    w, graph = torch.zeros((), requires_grad=True), al.Graph(20_000)
    of_normal(cost, *estimator)(graph, w)
    (first,) = torch.autograd.grad(graph.surrogate(), w, create_graph=True)
    return torch.autograd.grad(first, w)[0]


def test_a_second_derivative_through_a_kink_is_refused_and_each_way_out_is_right():
    def without_the_kink(z):
        with al.ignore_jumps():
            return z.relu() + z * z

    with pytest.raises(RuntimeError, match=r"kink.*softplus.*ScoreFunction.*ignore_jumps"):
        second_derivative(lambda z: z.relu() + z * z)
    exact = torch.tensor(2 + PHI)
    assert_unbiased(
        lambda: second_derivative(lambda z: z.relu() + z * z, al.ScoreFunction()), exact
    )
    assert_unbiased(lambda: second_derivative(lambda z: F.softplus(z, 50) + z * z), exact)
    assert_close(second_derivative(without_the_kink), torch.tensor(2.0))


def test_a_late_score_has_every_derivative():
    assert_unbiased(
        lambda: second_derivative(lambda z: z > 1), STANDARD.log_prob(torch.ones(())).exp()
    )


# soften


@pytest.mark.parametrize(
    ("compare", "sign"), [(torch.gt, 1), (torch.ge, 1), (torch.lt, -1), (torch.le, -1)]
)
@pytest.mark.parametrize("other", [0.5, torch.tensor([0.5, -1.0]), torch.tensor(1)])
def test_a_soft_comparison_is_a_coin(compare, sign, other):
    def model(graph, w):
        with graph.soften(0.4, al.Enumerate()):
            graph.add_cost("c", compare(w, other).sum())

    w = torch.tensor(0.3, requires_grad=True)
    assert_close(
        gradient_of(model, 0.3, 1),
        torch.autograd.grad((sign * (w - other) / 0.4).sigmoid().sum(), w)[0],
    )


@pytest.mark.parametrize("estimator", [None, al.Coupled()])
def test_the_bias_of_soften_falls_with_the_square_of_the_width(estimator):
    def smoothed(width):
        z = torch.linspace(-8, 8, 8001, dtype=torch.float64)
        chance = (z / width).sigmoid()
        return torch.trapezoid(STANDARD.log_prob(z).exp() * chance * (1 - chance) / width, z)

    def model(graph, w):
        with graph.soften(0.2, estimator):
            graph.add_cost("c", w + graph.sample("z", STANDARD) > 0)

    assert_gradient(model, smoothed(0.2), particles=10_000)
    assert (PHI - smoothed(0.1)) / (PHI - smoothed(0.05)) == pytest.approx(4, rel=0.05)


def test_soften_leaves_other_comparisons_alone():
    w, graph = torch.tensor(1e-3, requires_grad=True), al.Graph()
    with graph.soften(1.0):
        assert (w.detach() > 0) and w != 0 and torch.no_grad()(torch.gt)(w, 0)
        with al.ignore_jumps():
            assert w > 0
        graph.add_cost("c", D.Uniform(0.0, w).log_prob(w / 2) + A.Uniform(0.0, w).log_prob(w / 2))
    assert "soften" not in repr(graph)


def test_soften_inside_and_outside_a_checkpoint():
    def inside(graph, w):
        def layer(w):
            with graph.soften(0.5):
                return w.exp() * (w > 0)

        graph.add_cost("c", checkpoint(layer, w, use_reentrant=False))

    def outside(graph, w):
        with graph.soften(0.5):
            checkpoint(lambda w: w.exp() * (w > 0), w, use_reentrant=False)

    assert_gradient(inside, 1.0)
    with pytest.raises(RuntimeError, match="inside the checkpoint"):
        gradient_of(outside)


@pytest.mark.parametrize("width", [0.0, -1.0, math.inf, math.nan])
def test_soften_refuses_a_bad_width(width):
    with pytest.raises(RuntimeError, match="soften: width must be positive and finite"):
        al.Graph().soften(width)


# Scopes


@pytest.mark.parametrize(
    ("coin", "sign"),
    [
        (lambda p: torch.rand(()) < p, 1),
        (lambda p: p >= torch.rand(()), 1),
        (lambda p: torch.rand_like(p) > p, -1),
        (lambda p: (torch.empty(2).uniform_() <= p).float().mean(), 1),
        (lambda p: torch.rand(()) < p * al.independent(torch.ones(3), 0, "data"), 1),
    ],
)
def test_raw_uniform_noise_under_a_probability_is_a_coin(coin, sign):
    def model(graph, w):
        with graph:
            graph.add_cost("c", 4 * coin(w.sigmoid()))

    p = torch.tensor(0.7).sigmoid()
    assert_gradient(model, 4 * sign * p * (1 - p), 0.7)


@pytest.mark.parametrize(
    "cost",
    [
        lambda u, p: (u < p).float() + (u < p / 2),
        lambda u, p: (u < p) * u,
        lambda u, p: u * 2 + (u < p),
        lambda u, p: (u < torch.stack([p, p / 2])).sum(),
        lambda u, p: u.sqrt() < p,
        lambda u, p: p + (u.item() < p),
        lambda u, p: p + (p + torch.randn(())).floor(),
        lambda u, p: p + (D.Normal(p, 1.0).rsample() > 0),
        lambda u, p: p + (A.Normal(p, 1.0).rsample() > 0),
        lambda u, p: F.gumbel_softmax(torch.stack([p, -p]), hard=True)[0],
    ],
)
def test_any_other_jump_of_noise_in_a_scope_is_refused(cost):
    def model(graph, w):
        with graph:
            graph.add_cost("c", cost(torch.rand(()), w.sigmoid()))

    with pytest.raises(RuntimeError, match=r"\[(jump|spent-noise)]"):
        gradient_of(model, particles=1)


# Compiled steps, and a device


def barrier(graph, volatility):
    price, alive = volatility.new_zeros(()), volatility.new_ones((), dtype=torch.bool)
    for _ in range(3):
        price = graph.sample("price", A.Normal(price, volatility))
        alive = alive & (price < 1)
    graph.add_cost("payoff", alive * price.exp())


def soft_barrier(graph, volatility):
    with graph.soften(0.3):
        barrier(graph, volatility)


def uniform_coin(graph, chance):
    with graph:
        graph.add_cost("c", torch.rand_like(chance) < chance)


@pytest.mark.parametrize("model", [barrier, soft_barrier, uniform_coin])
def test_a_compiled_step_and_a_device_give_the_uncompiled_gradient(model):
    def gradient(w, step):
        torch.manual_seed(1)
        w.grad = None
        step()
        return w.grad.cpu().clone()

    def uncompiled(w):
        model(graph := al.Graph(64), w)
        graph.backward()

    w = torch.tensor(0.6, requires_grad=True)
    expected = gradient(w, lambda: uncompiled(w))
    step = al.compile(lambda graph: model(graph, w), particles=64)
    step(), step()
    assert_close(gradient(w, step), expected)
    assert step.recordings == 1 and not step.why_uncompiled and expected != 0
    there = w.detach().to(stand_in.DEVICE).requires_grad_()
    assert_close(gradient(there, lambda: uncompiled(there)), expected)


def test_a_support_that_moves_in_a_mixture_and_its_way_out():
    def whole(graph, w):
        parts = A.Uniform(0.0, w * torch.tensor([1.0, 3.0]))
        graph.sample("y", A.MixtureSameFamily(A.Categorical(logits=torch.zeros(2)), parts))

    def in_parts(graph, w):
        k = graph.sample("k", A.Bernoulli(0.5))
        graph.add_cost("c", graph.sample("y", A.Uniform(0.0, w * (1 + 2 * k))))

    with pytest.raises(RuntimeError, match="draw its parts one by one"):
        gradient_of(whole, 1.0)
    assert_gradient(in_parts, 1.0, 1.0)


def test_a_jump_after_rsample_in_a_scope_and_its_way_out():
    def model(method):
        def run(graph, w):
            with graph:
                graph.add_cost("c", getattr(D.Normal(w, 1.0), method)() > 0)

        return run

    with pytest.raises(RuntimeError, match=r"call sample\(\), not rsample"):
        gradient_of(model("rsample"))
    assert_gradient(model("sample"), PHI)
