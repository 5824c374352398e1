"""Code that samples for itself, inside `with Graph()`, against the same code in plain torch."""

import copy
import math

import pytest
import torch
import torch.distributions as D
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")


def parameter():
    return torch.tensor([0.3, 0.6, 0.8], requires_grad=True)


def cost_of(z):
    return (z.double().flatten().cumsum(0) + 1).sin().sum()


def gradient(model, seed=0, **options):
    torch.manual_seed(seed)
    theta = parameter()
    with al.Graph(**options) as graph:
        graph.add_cost("c", model(theta))
    return graph.backward(), theta.grad


def covariance(t):
    return torch.diag(t) + 0.1


FAMILIES = {
    "Bernoulli": lambda t: D.Bernoulli(logits=t),
    "Beta": lambda t: D.Beta(t + 1, 2.0),
    "Binomial": lambda t: D.Binomial(5, t),
    "Categorical": lambda t: D.Categorical(logits=t),
    "Cauchy": lambda t: D.Cauchy(t, t),
    "Chi2": lambda t: D.Chi2(t + 2),
    "ContinuousBernoulli": lambda t: D.ContinuousBernoulli(t),
    "Dirichlet": lambda t: D.Dirichlet(t + 1),
    "Exponential": lambda t: D.Exponential(t),
    "FisherSnedecor": lambda t: D.FisherSnedecor(t + 3, 5.0),
    "Gamma": lambda t: D.Gamma(t + 1, t),
    "Geometric": lambda t: D.Geometric(t),
    "Gumbel": lambda t: D.Gumbel(t, t),
    "HalfCauchy": lambda t: D.HalfCauchy(t),
    "HalfNormal": lambda t: D.HalfNormal(t),
    "Independent": lambda t: D.Independent(D.Laplace(t, t), 1),
    "InverseGamma": lambda t: D.InverseGamma(t + 2, t),
    "Kumaraswamy": lambda t: D.Kumaraswamy(t + 1, t + 2),
    "LKJCholesky": lambda t: D.LKJCholesky(3, t + 1),
    "Laplace": lambda t: D.Laplace(t, t),
    "LogNormal": lambda t: D.LogNormal(t, t),
    "LogisticNormal": lambda t: D.LogisticNormal(t, t),
    "LowRank": lambda t: D.LowRankMultivariateNormal(t, t[:, None], t),
    "MultivariateNormal": lambda t: D.MultivariateNormal(t, covariance(t)),
    "NegativeBinomial": lambda t: D.NegativeBinomial(3.0, t),
    "Normal": lambda t: D.Normal(t, t),
    "OneHotCategorical": lambda t: D.OneHotCategorical(t),
    "Poisson": lambda t: D.Poisson(t),
    "RelaxedBernoulli": lambda t: D.RelaxedBernoulli(torch.tensor(2.0), t),
    "RelaxedOneHot": lambda t: D.RelaxedOneHotCategorical(torch.tensor(2.0), t),
    "Squashed": lambda t: D.TransformedDistribution(D.Normal(t, t), D.TanhTransform(1)),
    "StudentT": lambda t: D.StudentT(t + 3, t, t),
    "VonMises": lambda t: D.VonMises(t, t + 1),
    "Weibull": lambda t: D.Weibull(t, t + 1),
    "Wishart": lambda t: D.Wishart(t[0] + 4, covariance(t)),
    "Multinomial": lambda t: D.Multinomial(4, t),
    "own Bernoulli": lambda t: A.Bernoulli(logits=t),
    "own Gamma": lambda t: A.Gamma(t + 1, t),
    "own Normal": lambda t: A.Normal(t, t),
}


@pytest.mark.filterwarnings("ignore:Singular sample")
@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("name", FAMILIES)
def test_sample_gives_torchs_values_and_the_score_function(name, shape):
    torch.manual_seed(0)
    theta = parameter()
    z = FAMILIES[name](theta).sample(shape)
    (cost_of(z) * FAMILIES[name](theta).log_prob(z.clone()).sum()).backward()
    got = gradient(lambda t: cost_of(FAMILIES[name](t).sample(shape)))
    assert_close(got, (cost_of(z), theta.grad))


@pytest.mark.parametrize("name", sorted(set(FAMILIES) - {"VonMises", "Wishart"}))
@pytest.mark.parametrize("by_particles", [False, True])
def test_sample_credits_each_index_of_a_plate_with_its_own_draw(name, by_particles):
    theta = parameter()
    with al.Graph(40 if by_particles else 1) as graph:
        t = theta if by_particles else theta + al.independent(torch.zeros(40), 0, "data")
        z = FAMILIES[name](t).sample()
        graph.add_cost("c", cost_of(z))
    graph.backward()
    values = al.unwrap(z)
    assert len(values) == 40 and len(values.flatten(0).view(40, -1).unique(dim=0)) > 2
    costs = torch.stack([cost_of(value) for value in values])
    if by_particles:
        costs = (costs - costs.mean()) * 40 / 39
    scores = FAMILIES[name](theta).log_prob(values).view(40, -1).sum(1)
    assert_close(theta.grad, torch.autograd.grad((costs * scores).mean(), theta)[0])


def in_turn(weights, indices):
    left, total = weights / weights.sum(), 0
    for i in indices:
        total = total + (left[i] / left.sum()).log()
        left = left * (torch.arange(3) != i)
    return total


def coins(t, z):
    return D.Bernoulli(t).log_prob(z)


def under_no_grad(sampler):
    return torch.no_grad()(sampler)


SAMPLERS = {
    "bernoulli": (torch.bernoulli, coins),
    "bernoulli_": (lambda t: torch.empty(3).bernoulli_(t), coins),
    "bernoulli out": (under_no_grad(lambda t: torch.bernoulli(t, out=torch.empty(0))), coins),
    "views": (under_no_grad(lambda t: torch.bernoulli(t[None].t().reshape(3))), coins),
    "binomial": (
        lambda t: torch.binomial(torch.full([3], 4.0), t),
        lambda t, z: D.Binomial(4, t).log_prob(z),
    ),
    "poisson": (torch.poisson, lambda t, z: D.Poisson(t).log_prob(z)),
    "normal mean": (lambda t: torch.normal(t, 2.0), lambda t, z: D.Normal(t, 2.0).log_prob(z)),
    "normal std": (lambda t: torch.normal(1.0, t), lambda t, z: D.Normal(1.0, t).log_prob(z)),
    "replaced": (lambda t: t.multinomial(5, True), lambda t, z: D.Categorical(t).log_prob(z)),
    "in turn": (lambda t: t.multinomial(2), in_turn),
    "gamma": (under_no_grad(torch._standard_gamma), lambda t, z: D.Gamma(t, 1).log_prob(z)),
    "dirichlet": (torch._sample_dirichlet, lambda t, z: D.Dirichlet(t).log_prob(z)),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_operators_with_a_density(name):
    sampler, log_prob = SAMPLERS[name]
    torch.manual_seed(0)
    theta = parameter()
    z = sampler(theta.detach())
    (cost_of(z) * log_prob(theta, z).sum()).backward()
    assert_close(gradient(lambda t: cost_of(sampler(t))), (cost_of(z), theta.grad))


def test_every_random_operator_of_torch_is_accounted_for():
    with_density = "_sample_dirichlet _standard_gamma bernoulli binomial multinomial normal poisson"
    factories = (
        "cauchy exponential geometric log_normal normal_functional "
        "rand randint randn random randperm uniform"
    )
    # These differentiate their own noise.
    layers = ("attention", "dropout", "gru", "lstm", "rnn", "rrelu", "sdp", "softmax")
    unknown = set()
    for full_name in torch._C._dispatch_get_all_op_names():
        if full_name.startswith("aten::"):
            name, _, overload = full_name.removeprefix("aten::").partition(".")
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            if torch.Tag.nondeterministic_seeded in op.tags and not any(w in name for w in layers):
                unknown.add(name.removesuffix("_").removesuffix("_like"))
    assert unknown == {*with_density.split(), *factories.split()}


PATHWISE = {
    **{
        name: lambda t, name=name: FAMILIES[name](t).rsample()
        for name in FAMILIES
        if FAMILIES[name](torch.full([3], 0.5)).has_rsample
    },
    "dropout": lambda t: F.dropout(t.repeat(5), 0.5),
    "gumbel_softmax": lambda t: F.gumbel_softmax(t),
    "in place": lambda t: torch.randn(3).mul_(t).add_(t).relu_(),
    "shuffle": lambda t: t[torch.randperm(3)] * torch.randint(1, 5, [3]),
}


@pytest.mark.filterwarnings("ignore:Singular sample")
@pytest.mark.parametrize("name", PATHWISE)
def test_noise_stays_noise(name):
    torch.manual_seed(0)
    theta = parameter()
    cost = cost_of(PATHWISE[name](theta))
    cost.backward()
    assert_close(gradient(lambda t: cost_of(PATHWISE[name](t))), (cost.detach(), theta.grad))


def test_a_mixture_is_unbiased():
    theta = parameter()
    with al.Graph(20_000) as graph:
        z = D.MixtureSameFamily(D.Categorical(theta), D.Exponential(1 + theta)).sample()
        graph.add_cost("c", z)
    graph.backward()
    exact = torch.autograd.grad((theta / theta.sum() / (1 + theta)).sum(), theta)[0]
    # One particle's gradient has a standard deviation under 1.
    assert_close(theta.grad, exact, atol=5 / math.sqrt(20_000), rtol=0)
    assert exact.abs().max() > 10 / math.sqrt(20_000)


def test_a_draw_credits_only_the_costs_that_follow_from_it():
    theta = parameter()
    with al.Graph() as graph:
        first = torch.bernoulli(theta)
        constant = torch.bernoulli(first / 2)
        graph.add_cost("c", constant.sum() + 1)
        graph.add_cost("unrelated", 100)
    graph.backward()
    score = torch.autograd.grad(coins(theta, al.unwrap(first)).sum(), theta)[0]
    assert_close(theta.grad, (al.unwrap(constant).sum() + 1) * score)


def test_writing_draws_into_plain_tensors():
    def model(theta):
        total, chosen = torch.zeros(()), torch.zeros(3)
        chosen.scatter_(0, theta.multinomial(1), 1.0)
        total += (chosen * theta).sum()
        return total

    cost, got = gradient(model)
    theta = parameter()
    index = (theta == cost).nonzero()[0, 0]
    (theta[index] + cost * (theta[index] / theta.sum()).log()).backward()
    assert_close(got, theta.grad)


def zeros_on(*plates):
    return al.wrap(torch.zeros([plate.size for plate in plates]), plates)


def is_independent_noise(values):
    return values.unique().numel() == values.numel()


@pytest.mark.parametrize("name", sorted(set(PATHWISE) & set(FAMILIES) - {"Wishart"}))
def test_rsample_differs_along_a_plate(name):
    with al.Graph():
        z = PATHWISE[name](parameter() + zeros_on(al.Plate("data", 5)))
    assert is_independent_noise(al.unwrap(z))


def test_noise_is_one_value_wherever_it_is_used():
    rows, columns, scale = al.Plate("rows", 3), al.Plate("columns", 4), parameter()
    with al.Graph() as graph:
        noise = torch.empty(3).normal_()
        square = noise.square()
        scaled = (noise * scale).sub_(1)
        z = scaled + zeros_on(rows) + zeros_on(columns)
        both = torch.stack([z, noise * scale - 1, square.sqrt() * noise.sign() * scale - 1])
        graph.add_cost("c", z.sum())
    graph.backward()
    values = al.unwrap(both).detach()
    assert is_independent_noise(values[:, :, 0])
    assert_close(values, values[:, :, :1].expand_as(values))
    assert_close(scale.grad, (values[:, :, 0] + 1).mean((0, 1)) / scale.detach())


@pytest.mark.parametrize(
    "use", [lambda graph, n: n.item(), lambda graph, n: graph.sample("z", A.Normal(n, 1.0))]
)
def test_noise_that_was_used_up_is_shared(use):
    with al.Graph() as graph:
        noise = torch.randn(())
        use(graph, noise * 2)
        later = noise + zeros_on(al.Plate("data", 3))
    assert_close(al.unwrap(later), noise.expand(3))


def test_wrapped_noise_and_fresh_parameters_are_shared():
    with al.Graph():
        x = zeros_on(al.Plate("data", 3))
        y = torch.nn.Linear(1, 1)(x[None]) + al.wrap(torch.randn(()))
    assert al.unwrap(y).unique().numel() == 1


def test_factories_of_integers_differ_along_a_plate():
    with al.Graph():
        x = torch.arange(8.0) + zeros_on(al.Plate("data", 5))
        for y in (x[torch.randperm(8)], x + torch.randint(100, [8])):
            assert len(al.unwrap(y).unique(dim=0)) == 5


def test_a_thousand_steps_of_noise_meet_a_plate():
    with al.Graph():
        x = torch.zeros(())
        for _ in range(1000):
            x = x + torch.randn(())
        x = x + zeros_on(al.Plate("data", 400))
    assert abs(al.unwrap(x).var() / 1000 - 1) < 5 * math.sqrt(2 / 400)


def mixed_model(theta):
    z = D.Bernoulli(theta).sample() + D.Exponential(theta).sample() + torch.rand(3) * theta
    return cost_of(z * theta)


def test_the_graphs_generator_serves_every_sampler():
    runs = [
        gradient(mixed_model, seed, generator=torch.Generator().manual_seed(1)) for seed in (2, 3)
    ]
    assert_close(runs[0], runs[1])


def test_a_checkpoint_changes_nothing():
    assert_close(
        gradient(lambda t: checkpoint(mixed_model, t, use_reentrant=False)), gradient(mixed_model)
    )


def test_backward_inside_the_scope_and_scopes_inside_scopes():
    theta = parameter()
    with al.Graph() as outer, al.Graph() as graph:
        graph.add_cost("c", mixed_model(theta))
        graph.backward()
    assert_close(theta.grad, gradient(mixed_model)[1])
    assert repr(outer) == "Graph(particles=1, draws=[], costs=[])"


def test_a_scope_ends_with_its_block():
    with pytest.raises(ZeroDivisionError), al.Graph():
        raise ZeroDivisionError
    assert al.tags(torch.bernoulli(parameter())) == []
    with pytest.raises(RuntimeError, match="thread that entered it"):
        al.Graph().__exit__()


def test_noise_like_a_tracked_tensor_is_followed_too():
    rows, columns = al.Plate("rows", 3), al.Plate("columns", 4)
    with pytest.raises(RuntimeError, match="argmax"), al.Graph() as graph:
        noise = torch.randn_like(zeros_on(rows).expand(3))
        z = noise + parameter() + zeros_on(columns)
        graph.add_cost("c", z.argmax())
    assert is_independent_noise(al.unwrap(z))


def frozen_layer():
    return torch.nn.Linear(1, 1).requires_grad_(False)


def layer_filled_later():
    layer = torch.nn.Linear(1, 1)
    layer.weight.data.normal_()
    torch.nn.init.orthogonal_(layer.weight)
    return layer.requires_grad_(False)


def random_features():
    holder = torch.nn.Module()
    holder.register_buffer("weight", torch.randn(1) * 2)
    holder.bias = torch.nn.Parameter(torch.rand(1), requires_grad=False)
    return lambda x: x * holder.weight + holder.bias


@pytest.mark.parametrize("make", [frozen_layer, layer_filled_later, random_features])
def test_a_modules_random_weights_are_no_noise(make):
    with al.Graph(particles=4):
        layer = make()
        y = layer(zeros_on(al.Plate("data", 3))[None] + 1)
    assert_close(al.unwrap(y), layer(torch.ones(3, 1)))


@pytest.mark.parametrize(
    "alias",
    [
        lambda noise: noise.data,
        lambda noise: copy.copy(noise),
        lambda noise: (noise.data.clamp_(-0.1, 0.1), noise)[1],
    ],
)
def test_an_alias_that_no_operator_made_is_reported(alias):
    with al.Graph(strict=False):
        seen = alias(torch.randn(3))
        with pytest.warns(al.GradientWarning, match="share the same noise"):
            later = seen + zeros_on(al.Plate("data", 2))
    assert_close(al.unwrap(later), seen.expand(2, 3))


def test_an_alias_of_noise_that_was_drawn_again_is_refused():
    with al.Graph():
        noise = torch.randn(3)
        noise + zeros_on(al.Plate("data", 2))
        with pytest.raises(RuntimeError, match="different noise"):
            noise.data + 1


def test_a_write_through_data_is_not_replayed():
    with al.Graph(strict=False):
        scale = torch.ones(3)
        scaled = torch.randn(3) * scale
        scale.data.mul_(100)
        with pytest.warns(al.GradientWarning, match="share the same noise"):
            later = scaled + zeros_on(al.Plate("data", 2))
    assert_close(al.unwrap(later), scaled.expand(2, 3))


@pytest.mark.parametrize("family", [D.Normal, A.Normal])
def test_a_global_latent_is_shared_by_the_data(family):
    with al.Graph():
        z = family(parameter(), 1.0).rsample()
        seen = z + zeros_on(al.Plate("data", 4))
    assert_close(al.unwrap(seen), al.unwrap(z).expand(4, 3))


def test_noise_is_shared_by_the_samples_of_a_later_draw():
    with al.Graph() as graph:
        noise = torch.randn(()) * parameter()
        k = graph.sample("k", A.Bernoulli(torch.tensor(0.5)), al.Enumerate())
        seen = noise + 0 * k + zeros_on(al.Plate("data", 4))
        later = torch.randn(()) + 0 * k
    assert_close(al.unwrap(seen)[0], al.unwrap(seen)[1])
    assert is_independent_noise(al.unwrap(seen)[0]) and is_independent_noise(al.unwrap(later))


@pytest.mark.parametrize(
    "draw",
    [
        lambda t: D.Normal(t, 1.0).rsample(),
        lambda t: A.Normal(t, 1.0).rsample(),
        lambda t: t + torch.randn(3),
    ],
)
def test_each_particle_has_noise_of_its_own(draw):
    _, got = gradient(lambda t: draw(t).square().sum(), particles=10_000)
    # One particle's gradient has a standard deviation of 2.
    assert_close(got, 2 * parameter().detach(), atol=5 * 2 / 100, rtol=0)


def test_a_view_of_a_parameter_shaped_like_noise_leaves_the_noise_free():
    with al.Graph():
        noise = torch.randn(2, 3)
        z = parameter().expand_as(noise) * noise + zeros_on(al.Plate("data", 4))
    assert is_independent_noise(al.unwrap(z))


def test_noise_that_was_drawn_again_is_read_like_a_tracked_tensor():
    with al.Graph():
        noise = torch.randn(3)
        seen = noise + zeros_on(al.Plate("data", 2))
        with pytest.raises(RuntimeError, match="unwrap"):
            noise.tolist()
        assert_close(al.unwrap(noise + 0), al.unwrap(seen))
