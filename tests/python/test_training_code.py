"""Precision, torch's own tools, and the idioms of ordinary training code."""

import itertools
import math

import pytest
import torch
import torch.distributions as D
import torch.nn.functional as F
from per_sample import assert_per_sample
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

UNBIASED = {
    "ScoreFunction": lambda: al.ScoreFunction(4),
    "NoBaseline": lambda: al.ScoreFunction(4, al.NoBaseline()),
    "MovingAverage": lambda: al.ScoreFunction(1, al.MovingAverage()),
    "Learned": lambda: al.ScoreFunction(1, al.Learned()),
    **{
        kind.__name__: kind
        for kind in (
            al.Enumerate,
            al.DisArm,
            al.Indecater,
            al.Deduplicated,
            al.UnorderedSet,
            al.SumAndSample,
            al.Relax,
            al.StochasticBeamSearch,
        )
    },
}


def leaf(values):
    return torch.tensor(values, requires_grad=True)


def finish(graph, by_surrogate):
    graph.surrogate().backward() if by_surrogate else graph.backward()


@pytest.mark.parametrize("by_surrogate", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", UNBIASED)
def test_half_precision_rounds_only_the_last_gradient(name, dtype, by_surrogate):
    def run(dtype):
        torch.manual_seed(0)
        logits, graph = leaf([0.25, -0.5]), al.Graph(50)
        z = graph.sample("z", A.Bernoulli(logits=logits.to(dtype)), UNBIASED[name]())
        graph.add_cost("c", 100 + z.sum())
        finish(graph, by_surrogate)
        return logits.grad

    assert_close(run(dtype), run(torch.float32), rtol=torch.finfo(dtype).eps, atol=1e-4)


@pytest.mark.parametrize("library", [A, D])
def test_a_half_precision_normal_has_a_score_of_mean_zero(library):
    loc, graph = leaf(3.0), al.Graph(100_000)
    with torch.autocast("cpu", torch.bfloat16):
        q = library.Normal(loc.bfloat16(), torch.tensor(1.0).bfloat16())
        z = graph.sample("z", q, al.ScoreFunction(1, al.NoBaseline()))
        graph.add_cost("c", 101 + 0 * z)
    graph.backward()
    assert z.dtype == torch.bfloat16
    assert abs(loc.grad - 101 * (al.unwrap(z).float() - 3).mean()) < 0.02


def test_a_weighted_mean_of_halves_is_summed_in_float32():
    plate = al.Plate("s", 3, torch.tensor([1.0, 1, -2]).half())
    assert al.unwrap(al.mean(al.wrap(torch.tensor([6e4, 6e4, 6e4]).half(), plate), plate)) == 0


def two_layers(graph, theta, estimator, wrapper):
    def layer(x):
        z = graph.sample("z", D.Bernoulli(logits=theta * x.sin()), estimator)
        noise = graph.sample("noise", A.Normal(z, 1.0))
        graph.add_cost("inner", (noise * theta).cos())
        return (z + theta * noise).tanh()

    x = theta + al.independent(torch.tensor([0.5, 1.0]), 0, "data")
    graph.add_cost("outer", wrapper(layer, wrapper(layer, x)).square())


def checkpointed(layer, x):
    return checkpoint(layer, x, use_reentrant=False)


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("by_surrogate", [False, True])
@pytest.mark.parametrize("name", ["ScoreFunction", "Learned", "DisArm", "Relax", "Rebar"])
def test_a_checkpoint_changes_nothing(name, by_surrogate, own_generator):
    def run(wrapper):
        torch.manual_seed(0)
        theta, estimator = leaf(0.3), UNBIASED.get(name, al.Rebar)()
        for step in range(2):
            graph = al.Graph(
                generator=torch.Generator().manual_seed(step) if own_generator else None
            )
            two_layers(graph, theta, estimator, wrapper)
            finish(graph, by_surrogate)
        return theta.grad, repr(graph)

    expected = run(lambda layer, x: layer(x))
    for wrapper in (
        checkpointed,
        lambda layer, x: checkpointed(lambda y: checkpointed(layer, y).clone(), x),
    ):
        got = run(wrapper)
        assert_close(got[0], expected[0])
        assert got[1] == expected[1]


def expected_cost(theta, estimator, data=None):
    graph = al.Graph()
    x = al.independent(torch.tensor([0.5, 1.0]), 0, "data") if data is None else data
    z = graph.sample("z", D.Bernoulli(logits=theta * x), estimator)
    graph.add_cost("c", (z - theta).square())
    return graph.surrogate()


def exact_cost(theta):
    p = (theta * torch.tensor([0.5, 1.0])).sigmoid()
    return (p * (1 - theta) ** 2 + (1 - p) * theta**2).mean()


@pytest.mark.parametrize(
    "transform",
    [
        torch.func.grad,
        torch.func.jacrev,
        torch.func.jacfwd,
        torch.func.hessian,
        lambda f: lambda t: torch.vmap(torch.func.grad(f))(torch.stack([t, 2 * t])),
    ],
)
def test_a_graph_inside_a_transform(transform):
    theta = torch.tensor(0.3)
    assert_close(
        transform(lambda t: expected_cost(t, al.Enumerate()))(theta), transform(exact_cost)(theta)
    )


@pytest.mark.parametrize("name", ["ScoreFunction", "DisArm", "UnorderedSet"])
def test_func_grad_agrees_with_backward(name):
    got = torch.func.grad(expected_cost)(torch.tensor(0.3), UNBIASED[name]())
    torch.manual_seed(0)
    theta = leaf(0.3)
    expected_cost(theta, UNBIASED[name]()).backward()
    assert_close(got, theta.grad)


def test_a_tag_inside_a_transform():
    def square(t):
        y = al.tag(t, "a") * al.tag(torch.tensor(2.0), "b") * t
        assert al.tags(y) == ["a", "b"]
        return al.unwrap(y)

    assert torch.func.grad(square)(torch.tensor(3.0)) == 12
    assert_close(torch.vmap(square)(torch.ones(2)), torch.full([2], 2.0))


def test_what_a_transform_cannot_do_is_refused():
    theta, outer = torch.tensor(0.3), al.independent(torch.ones(2), 0, "data")
    with pytest.raises(RuntimeError, match="add them inside the function"):
        torch.func.grad(expected_cost)(theta, al.Enumerate(), outer)
    with pytest.raises(RuntimeError, match="only first derivatives"):
        torch.func.grad(torch.func.grad(expected_cost))(theta, al.DisArm())
    with pytest.raises(RuntimeError, match=r"graph\.sample"):
        torch.func.grad(lambda t: al.Graph().__enter__())(theta)


def fill(x):
    buffer = al.wrap(torch.zeros(2, 3)) if al.plates(x) else torch.zeros(2, 3)
    row, column, frozen = buffer[0], buffer.t()[1], buffer.detach()
    buffer[1] = x
    row[:2].add_(x[1:].sin())
    return torch.cat([buffer.flatten(), row, column, frozen[1]])


def assign_by_masks(x):
    y, total = x * 1, x.sum()
    y[x > 0] = 2.0
    y[x[0] > 0] = x.cos()
    total[total < 0] = 0
    return y * total


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    "function", [fill, assign_by_masks, torch.max, torch.min, torch.median, torch.nanmedian]
)
def test_idioms_are_right_for_each_sample(function):
    assert_per_sample(function, torch.randn(3))
    ties = torch.tensor([[1.0, 1, 1], [2, -1, 2], [-3, -3, 0]], requires_grad=True)
    got = al.unwrap(function(al.independent(ties, 0, "data")))
    expected = torch.stack([function(row) for row in ties])
    assert_close(*[torch.autograd.grad(y.sin().sum(), ties) for y in (got, expected)])


def test_a_buffer_grows_one_plate_after_another():
    first, second = al.Plate("first", 2), al.Plate("second", 3)
    plain = torch.zeros(2)
    buffer = al.wrap(plain)
    kept = buffer[1]
    buffer[0] = al.wrap(torch.arange(3.0), second)
    buffer[1] = al.wrap(torch.tensor([10.0, 20]), first)
    assert al.unwrap(buffer.sum()).tolist() == [[10, 11, 12], [20, 21, 22]]
    assert al.unwrap(kept).tolist() == [[10] * 3, [20] * 3]
    assert plain.tolist() == [0, 0]


@pytest.mark.parametrize(("padding", "scaled"), list(itertools.product([None, 1], [False, True])))
@pytest.mark.parametrize("plated_table", [False, True])
def test_embeddings_options(padding, scaled, plated_table):
    plate, indices = al.Plate("s", 2), torch.tensor([[1, 1, 0, 0], [1, 2, 2, 0]])
    tables = torch.randn(2, 3, 2, requires_grad=True)

    def embed(index, table):
        return F.embedding(index, table, padding, scale_grad_by_freq=scaled).sin().sum()

    got = embed(al.wrap(indices, plate), al.wrap(tables, plate) if plated_table else tables[0])
    expected = sum(embed(indices[i], tables[i * plated_table]) for i in range(2))
    assert_close(*[torch.autograd.grad(y, tables) for y in (al.unwrap(got).sum(), expected)])


def test_running_statistics_take_a_normalised_mean():
    norm = torch.nn.BatchNorm1d(1, momentum=1.0)
    norm(
        al.wrap(
            torch.tensor([[[0.0], [2]], [[4], [6]]]), al.Plate("s", 2, torch.tensor([0.1, 0.3]))
        )
    )
    assert_close((norm.running_mean, norm.running_var), (torch.tensor([4.0]), torch.tensor([2.0])))


@pytest.mark.parametrize("by_surrogate", [False, True])
@pytest.mark.parametrize("name", UNBIASED)
def test_an_empty_batch_adds_nothing(name, by_surrogate):
    theta, graph = leaf(0.5), al.Graph()
    network = torch.nn.Sequential(
        torch.nn.Conv1d(1, 2, 2),
        torch.nn.BatchNorm1d(2),
        torch.nn.Flatten(0),
        torch.nn.Linear(8, 3),
    )
    x = al.independent(torch.zeros(0, 2, 1, 3), 0, al.Plate("data", 0))
    z = graph.sample("z", A.Bernoulli(logits=theta * network(x).roll(1)), UNBIASED[name]())
    graph.add_cost("data", z.sum() + torch.linalg.inv(x[:, 0, :2]).sum())
    graph.add_cost("penalty", theta.square())
    assert graph.costs()["data"] == 0
    finish(graph, by_surrogate)
    assert theta.grad == 1 and network[1].running_var.tolist() == [1, 1]


@pytest.mark.parametrize(
    "estimator",
    [al.Enumerate(), al.UnorderedSet(9), al.SumAndSample(9), al.StochasticBeamSearch(9)],
)
def test_impossible_outcomes_never_reach_the_model(estimator):
    logits, table = (
        leaf([[0.0, 1, 2], [0, 1, -math.inf]]),
        torch.tensor([[1.0, 2], [0, 5], [3, -1]]),
    )
    graph = al.Graph()
    action = graph.sample("action", D.Categorical(logits=logits), estimator)
    graph.add_cost("c", table[action[0], action[1]])
    exact = logits[0].softmax(0) @ table @ logits[1, :2].softmax(0)
    assert_close(graph.backward(), exact.detach())
    assert_close(logits.grad, torch.autograd.grad(exact, logits)[0])


def test_binomials_of_unequal_counts_are_enumerated():
    chance, graph, counts = leaf(0.3), al.Graph(), torch.tensor([1.0, 3, 0])
    q = D.Binomial(al.independent(counts, 0, "data"), chance)
    z = graph.sample("z", q, al.Enumerate())
    graph.add_cost("c", z.square() + 0 * q.log_prob(z).detach())
    graph.backward()
    exact = (counts * chance * (1 - chance) + (counts * chance) ** 2).mean()
    assert_close(chance.grad, torch.autograd.grad(exact, chance)[0])


def test_torchs_formulas_that_write_by_mask():
    logits, counts = torch.tensor([-1.0, 0.5, 2]), torch.tensor([[3.0, 0, 0], [1, 2, 1]])
    prior, words = D.Bernoulli(torch.tensor(0.3)), D.Multinomial(4, logits=logits)
    got = D.kl_divergence(D.Bernoulli(logits=al.independent(logits, 0, "data")), prior)
    assert_close(al.unwrap(got), D.kl_divergence(D.Bernoulli(logits=logits), prior))
    assert_close(
        al.unwrap(words.log_prob(al.independent(counts, 0, "data"))), words.log_prob(counts)
    )


@pytest.mark.parametrize(
    "q",
    [
        D.Normal(0.0, 1.0),
        D.Uniform(0.0, 1.0),
        D.StudentT(3.0),
        D.VonMises(al.independent(torch.zeros(2), 0, "data"), 1.0),
    ],
)
def test_torchs_distributions_take_the_graphs_generator(q):
    before = torch.get_rng_state()
    draws = [
        al.unwrap(al.Graph(4, generator=torch.Generator().manual_seed(seed)).sample("z", q))
        for seed in (1, 1, 2)
    ]
    assert draws[0].equal(draws[1]) and not draws[0].equal(draws[2])
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize("estimator", [al.Pathwise(), al.ScoreFunction()])
def test_a_saturated_action_keeps_its_log_density(estimator):
    mean, graph = leaf([12.0]), al.Graph(4000)
    squashed = A.TransformedDistribution(A.Normal(mean, 1.0), [A.TanhTransform()])
    policy = A.Independent(squashed, 1)
    graph.add_cost("c", policy.log_prob(graph.sample("action", policy, estimator)))
    # The entropy of the Normal, and the mean of -log(1 - tanh^2); each particle's deviates by 2.1.
    assert abs(graph.backward() - (24 - math.log(4) - math.log(2 * math.pi * math.e) / 2)) < 0.2
    assert abs(mean.grad - 2) < 0.3
    assert squashed.log_prob(squashed.rsample([100])).mean() > 19


def test_costs_and_averages_use_the_weights():
    graph = al.Graph()
    z = graph.sample("z", D.Bernoulli(leaf(0.3)), al.Enumerate())
    graph.add_cost("c", 2 + z)
    graph.add_cost("c", True)
    graph.add_cost("array", torch.ones(1).numpy())
    assert_close(graph.costs(), {"c": torch.tensor(3.3), "array": torch.tensor(1.0)})
    average = al.average(z * torch.ones(2).bfloat16())
    assert type(average) is torch.Tensor and not average.requires_grad
    assert_close(average, torch.full([2], 0.3))
    with pytest.raises(TypeError, match="a tensor or a number"):
        graph.add_cost("c", "1")


def test_an_environment_outlives_its_graphs():
    position = [0]

    def move(action):
        position[0] = position[0] + action
        return position[0]

    step, graphs = al.stateful(move), []
    for name in ("first", "second"):
        graphs.append(al.Graph(2))
        seen = [step(graphs[-1].sample(f"{name} {t}", D.Bernoulli(leaf(0.5)))) for t in range(2)]
        assert al.tags(seen[1]) == [f"{name} 0", f"{name} 1"]
        graphs[-1].add_cost("c", seen[1])
        graphs[-1].backward()


def test_vimco_after_a_branch_on_its_samples():
    def bound(z, plate, high):
        return -al.log_mean_exp(z * (3 if high else -3), plate)

    theta, gradients = leaf(0.3), []
    for _ in range(4000):
        graph = al.Graph()
        z = graph.sample("z", A.Bernoulli(logits=theta), al.Vimco(2))
        [plate] = al.plates(z)
        graph.add_cost("c", bound(z, plate, al.sum(z, plate) > 1))
        gradients.append(torch.autograd.grad(graph.surrogate(), theta)[0])
    p = theta.sigmoid()
    exact = -(p * p * 3 + 2 * p * (1 - p) * math.log((1 + math.exp(-3)) / 2))
    gradients = torch.stack(gradients)
    assert (
        abs(gradients.mean() - torch.autograd.grad(exact, theta)[0])
        < 5 * gradients.std() / 4000**0.5
    )
