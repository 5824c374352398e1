"""A program for each error, by a phrase of it. It takes a graph and a parameter."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from test_messages import assert_throws, coin, data, each
from torch import nn

import aleator as al
import aleator.distributions as D

EXACT, COUPLED = al.Marginalize(), al.Coupled()
ANSWER, TIME = al.Plate("answer", 2), al.Plate("time", 3, ordered=True)


def step(graph, cost):
    graph.add_cost("c", cost)
    return graph.backward()


def chain(graph, theta, estimator):
    z = 0
    for _ in range(10):
        z = coin(graph, theta + z, estimator)


def three_classes(graph, estimator):
    return graph.sample("z", D.Categorical(logits=torch.zeros(3)), estimator)


def reduced(graph, z):
    graph.add_cost("c", al.mean(z, graph.plate_of(z)))


def broadcast_target(graph, theta):
    with pytest.warns(UserWarning) as caught:
        F.mse_loss(data(3), torch.ones(4, 3))
    raise RuntimeError(caught[0].message)


def enumerated_data(graph, theta):
    x = data()
    al.mean(coin(graph, theta + x, al.Enumerate()), *al.plates(x))


def traced(graph, theta):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(torch.sin, data())


def second_derivative(graph, theta):
    graph.add_cost("c", coin(graph, theta, COUPLED) * theta)
    torch.autograd.grad(graph.surrogate(), theta, create_graph=True)[0].backward()


def two_threads(graph, theta):
    def network(logits):
        with ThreadPoolExecutor() as pool:
            pool.submit(graph.add_cost, "c", 1).result()

    step(graph, coin(graph, theta, al.ScoreFunction(1, al.Learned(network))))


def learning(theta):
    graph = al.Graph()
    graph.add_cost("c", coin(graph, theta, al.Relax()))
    return graph.surrogate()


def act(graph, theta, *options, **keywords):
    graph.score(
        "a", D.Bernoulli(logits=theta), al.wrap(torch.ones(2), ANSWER), *options, **keywords
    )


def whole_reward_under_a_mask(graph, theta):
    with graph.mask(al.wrap(torch.ones(3, dtype=torch.bool), TIME)):
        graph.add_cost("reward", 1)


def costs_after_the_loop(graph, theta):
    for z in [coin(graph, theta, al.ScoreFunction(1, al.Critic(theta))) for _ in range(2)]:
        graph.add_cost("c", z)
    graph.backward()


def running_total(graph, theta):
    graph = al.Graph(max_elements=100)
    sum(coin(graph, theta, EXACT) for _ in range(10))


def grid(graph, theta):
    graph, row = al.Graph(max_elements=100), [0] * 10
    for i in list(range(10)) * 10:
        row[i] = coin(graph, theta + row[i] + row[i - 1], EXACT)
    step(graph, row[-1])


def evidence(graph, log_weight):
    graph.factor("f", log_weight)
    return graph.log_marginal()


def each_of(plate, graph, theta):
    return graph.sample(plate.name + "'s", D.Bernoulli(logits=theta), EXACT, plates=[plate])


def used_after_a_merge(graph, theta):
    first = coin(graph, theta, EXACT)
    al.merge(first + coin(graph, theta, EXACT)) * first


def total_past_a_merge(graph, theta):
    graph, x, total = al.Graph(particles=20), 0, 0
    for _ in range(30):
        x = al.merge((x + coin(graph, theta - 2 * x, COUPLED)) % 2)
        total = total + x


def write_to_a_view(graph, theta):
    state = torch.stack([coin(graph, theta, COUPLED)] * 2)
    state[0] += coin(graph, theta, COUPLED)


def smoothed(graph, theta):
    return graph.sample("n", D.Poisson(theta), al.Smoothed())


def crossed(graph, theta):
    x, y = (al.independent(torch.ones(4), 0, al.Plate("data", 4)) for _ in range(2))
    with pytest.warns(al.GradientWarning) as caught:
        assert len(al.plates(x - y)) == 2
    raise RuntimeError(caught[0].message)


def logsumexp_of_outcomes(graph, theta):
    graph = al.Graph(strict=True)
    z = coin(graph, theta, al.Enumerate())
    step(graph, al.logsumexp(z, graph.plate_of(z)))


def through_a_kink(graph, theta):
    graph.add_cost("c", graph.sample("z", D.Normal(theta, 1.0)).relu() * theta)
    torch.autograd.grad(graph.surrogate(), theta, create_graph=True)[0].backward()


def mean_of_particles(graph, estimator, theta):
    graph.add_cost("c", al.mean(coin(graph, theta, estimator), graph.particles).square())


def reused(graph, theta):
    graph.add_cost("first", theta)
    graph.backward()
    graph.add_cost("second", theta)


PLATES = {
    "two plates are named": lambda g, t: data() - data(),
    "does not fit a tensor whose dimensions to hide": lambda g, t: al.wrap(torch.ones(3), ANSWER),
    "two Plate objects of data are named": crossed,
    "expected 2D or 3D input": lambda g, t: nn.BatchNorm1d(3)(data(3)),
    "shapes cannot be multiplied": lambda g, t: nn.Linear(12, 1)(nn.Flatten()(data(2, 2, 3))),
    "must have same number of dimensions": lambda g, t: torch.cat([data(3), torch.ones(4, 2)], -1),
    "Dimension out of range": lambda g, t: nn.Flatten()(data(3)),
    "too many indices for tensor": lambda g, t: data(3)[:, 0],
    "is invalid for input of size": lambda g, t: data(3).view(4, -1),
    "expected 4D input": lambda g, t: nn.BatchNorm2d(2)(data(2, 3, 3)),
    "Using a target size": broadcast_target,
    "must be the same as input size": lambda g, t: nn.BCEWithLogitsLoss()(
        data(3), torch.ones(4, 3)
    ),
    "Expected more than 1 value per channel": lambda g, t: nn.BatchNorm1d(3)(data(3)[None]),
    "the result's shape differs between samples": lambda g, t: (data(30) > 0).nonzero(),
    "while the weights of the plate": enumerated_data,
    "it sees a batch of one datum": lambda g, t: nn.BatchNorm1d(2)(data(1, 2, 3)),
    "it ignores the weights of the plate": logsumexp_of_outcomes,
    "which does not start with the plates": lambda g, t: al.deterministic(torch.sum)(data(3)),
}

VALUES = {
    "there is one value for each sample": lambda g, t: bool(coin(g, t) > 0),
    "so no single one to read": lambda g, t: coin(g, t).item(),
    "cannot write a tracked value into the plain tensor": lambda g, t: torch.ones(()).add_(data()),
    "plain table could not keep z's plates and tags": lambda g, t: torch.ones(2)[
        coin(g, t).long()
    ].add_(1),
    "tensor has no memory of its own": lambda g, t: data().data_ptr(),
    "plates and tags mean nothing outside this process": lambda g, t: pickle.dumps(data()),
    "an input lacks the output's plates": lambda g, t: torch.autograd.grad(data() * t, t),
    "torch.jit.trace would record": traced,
}

DRAWS = {
    "has been back-propagated before": reused,
    "the model needs several particles": lambda g, t: al.check_estimators(
        lambda graph, estimator: mean_of_particles(graph, estimator, t), [t]
    ),
    "estimator must be an Estimator": lambda g, t: coin(g, t, al.ScoreFunction),
    "call it as": lambda g, t: al.mean(data(), "data"),
    "the cost must be one real scalar for each sample": lambda g, t: step(g, data(3)),
    "its own gradient is not that of the expected cost": lambda g, t: (coin(g, t) * t).backward(),
    "does not require grad and does not have a grad_fn": lambda g, t: step(g, t).backward(),
    "backward through the graph a second time": lambda g, t: [
        step(al.Graph(), shared) for shared in [t.exp()] * 2
    ],
    "of another graph, which this one cannot credit": lambda g, t: step(
        al.Graph(), coin(g, t).detach()
    ),
    "the graph has no cost": lambda g, t: g.backward(),
    "gradients are switched off": lambda g, t: torch.no_grad()(step)(g, t),
    "is NaN or infinite for some sample": lambda g, t: step(g, t / 0),
    "values for each index of the plates": lambda g, t: chain(
        al.Graph(max_elements=1000), t, al.ScoreFunction(8)
    ),
    "samples, over the plates": running_total,
    "needs draws that are differentiable in the parameters": lambda g, t: coin(g, t, al.Pathwise()),
    "needs a finite support": lambda g, t: g.sample("z", D.Normal(t, 1), al.Enumerate()),
    "needs variables with two values": lambda g, t: three_classes(g, al.DisArm()),
    "needs values that can be relaxed": lambda g, t: three_classes(g, al.GumbelSoftmax()),
    "moves with its parameters": lambda g, t: g.sample("z", D.Uniform(0, t), al.ScoreFunction()),
    "the cost has no differentiable path to": lambda g, t: step(
        g, g.sample("z", D.Normal(t, 1), al.Pathwise()) > 0
    ),
    "a continuous draw passes a kink": through_a_kink,
    "added no samples of its own": lambda g, t: g.plate_of(coin(g, coin(g, t), al.ScoreFunction())),
    "needs the cost's true gradient": lambda g, t: step(g, coin(g, t, al.Rebar()).detach()),
    "a reduction over the samples of": lambda g, t: reduced(g, coin(g, t, al.DisArm())),
    "gives only first derivatives": second_derivative,
    "LeaveOneOut needs at least 2 samples or particles": lambda g, t: coin(
        g, t, al.ScoreFunction(1, al.LeaveOneOut())
    ),
    "needs a cost made by log_mean_exp": lambda g, t: step(g, coin(g, t, al.Vimco(2))),
    "must be the very tensor that sample() returned": lambda g, t: g.log_prob(coin(g, t) * 1),
    "another thread is using this graph": two_threads,
    "a torch.func transform takes the gradient itself": lambda g, t: torch.func.grad(
        lambda t: step(al.Graph(), t)
    )(t),
    "cannot learn inside a torch.func transform": lambda g, t: torch.func.grad(learning)(t),
    "a torch.func transform hides": lambda g, t: torch.func.grad(lambda t: g.__enter__())(t),
}

POLICIES = {
    "which value lacks": lambda g, t: act(g, t + data()),
    "hide the same dimensions of both as plates": lambda g, t: act(g, t.expand(2)),
    "if it is padding": lambda g, t: g.score("a", D.Bernoulli(t), torch.tensor(-100.0)),
    "value must be a whole number from 0 to the last class": lambda g, t: D.Categorical(
        logits=t.expand(3)
    ).log_prob(torch.tensor(-100)),
    "baseline must be a Baseline": lambda g, t: act(g, t, al.ScoreFunction()),
    "alive must be boolean": lambda g, t: g.mask(data()).__enter__(),
    "alive must be one boolean for each sample": lambda g, t: g.mask(data(3) > 0).__enter__(),
    "the mask has the ordered plate": whole_reward_under_a_mask,
    "which would be credited twice": lambda g, t: g.score("a", D.Bernoulli(t), coin(g, t)),
    "advantage lacks the plate": lambda g, t: act(g, t, al.Advantage(1.0)),
    "clip is itself a weight": lambda g, t: act(g, t, None, 0.0, 0.2, weight=torch.mul),
    "or log_prob alone": lambda g, t: act(g, t, log_prob=t),
    "give its behavior_log_prob too": lambda g, t: act(g, t, clip=0.2),
    "because a cost lacks the plate": lambda g, t: (act(g, t, al.LeaveOneOut(ANSWER)), step(g, t)),
    "needs a cost for each index of the plate": lambda g, t: (
        act(g, t, al.Standardized(ANSWER)),
        step(g, t),
    ),
    "over must have at least 2 indices to compare": lambda g, t: al.Standardized(al.Plate("a", 1)),
    "Critic: value must be one scalar for each sample": lambda g, t: al.Critic(torch.ones(2)),
    "a truncated episode needs the value of the state": lambda g, t: al.Critic(t, truncated=t > 0),
    "cannot tell which steps the costs named": costs_after_the_loop,
}

ELIMINATION = {
    "is a table over them all": running_total,
    "joint outcomes for each index of the plates": lambda g, t: coin(g, t.expand(40), EXACT),
    "summing out the marginalized draws needs a table of": grid,
    "what depends on them all cannot be eliminated exactly": lambda g, t: al.sum(
        each_of(ANSWER, g, t), ANSWER
    ),
    "evidence joins the two across those plates": lambda g, t: evidence(
        g, each_of(al.Plate("row", 2), g, t) * each_of(al.Plate("column", 3), g, t)
    ),
    "so it cannot stay while that is summed out": lambda g, t: evidence(
        g, coin(g, coin(g, t, EXACT), al.Enumerate(), "below")
    ),
    "share a marginalized draw": lambda g, t: evidence(
        g,
        g.sample("z", D.Bernoulli(t), EXACT, plates=[])
        * al.wrap(torch.ones(2), al.Plate("batch", 2, total=10)),
    ),
    "cannot depend on the marginalized draw": lambda g, t: coin(
        g, t + coin(g, t, EXACT), al.Rebar()
    ),
    "evidence must have a positive probability": lambda g, t: (
        evidence(g, (coin(g, t, EXACT) > 1).log()),
        g.decode(),
    ),
    "no draw was marginalized": lambda g, t: (evidence(g, coin(g, t)), g.decode()),
    "z was not marginalized": lambda g, t: g.posterior(coin(g, t)),
    "from before a merge, meets one": used_after_a_merge,
    "state must hold whole numbers or booleans": lambda g, t: al.merge(coin(g, t, EXACT) / 2),
}

LANES = {
    "may differ between the lanes of Coupled": lambda g, t: coin(g, t, COUPLED).item(),
    "a reduction over the lanes of": lambda g, t: reduced(g, coin(g, t, COUPLED)),
    "has lanes of its own under Coupled": lambda g, t: al.mean(
        coin(g, al.expand(t, ANSWER), COUPLED), ANSWER
    ),
    "memory cannot follow the lanes": lambda g, t: al.stateful(torch.neg)(coin(g, t, COUPLED)),
    "a value from before a merge is used after it": total_past_a_merge,
    "state has a gradient": lambda g, t: al.merge(smoothed(g, t) + coin(g, t, COUPLED)),
    "small enough for its dtype to hold the next one": lambda g, t: g.sample(
        "n", D.Poisson(2000 * t.bfloat16()), COUPLED
    ),
    "values from before and after a Coupled draw meet": write_to_a_view,
    "cannot depend on a draw made with Coupled": lambda g, t: coin(
        g, coin(g, t, COUPLED), al.Enumerate()
    ),
    "a given value cannot differ between the lanes": lambda g, t: g.score(
        "y", D.Normal(z := coin(g, t, COUPLED), 1), z.detach()
    ),
    "Coupled cannot depend on the marginalized draw": lambda g, t: coin(
        g, t + coin(g, t, EXACT), COUPLED
    ),
    "beside the marginalized draw": lambda g, t: evidence(
        g, coin(g, t, COUPLED) + coin(g, t, EXACT)
    ),
    "total_count has a gradient": lambda g, t: g.sample(
        "z", D.Binomial(smoothed(g, t), 0.5), COUPLED
    ),
}

DISTRIBUTIONS = {
    "scale must be positive and finite": lambda g, t: D.Normal(0, -t),
    "probs must lie in [0, 1]": lambda g, t: D.Bernoulli(-t),
    "to satisfy the constraint": lambda g, t: torch.distributions.Normal(0, -coin(g, t)),
    "loc must be finite": lambda g, t: D.Normal(t * torch.nan, 1),
    "logits must be finite or -inf": lambda g, t: D.Categorical(logits=t.expand(2) * torch.nan),
    "logits must not be NaN": lambda g, t: coin(g, t * torch.nan),
    "to be within the support": lambda g, t: torch.distributions.Bernoulli(t).log_prob(t),
    "value must be 0 or 1": lambda g, t: D.Bernoulli(t).log_prob(t),
    "must be a floating-point tensor": lambda g, t: D.Bernoulli(torch.tensor([0, 1])),
    "has no rsample": lambda g, t: D.Bernoulli(t).rsample(),
    "no closed form is known": lambda g, t: D.kl_divergence(D.Normal(0, 1), D.Cauchy(0, 1)),
}


def weigh(graph, x):
    graph.observe("y", D.Normal(x, 1.0), 0.0)
    graph.resample()


def in_a_filter(program, plates=None):
    """`program` takes the graph and the state after one step."""

    def run(_, theta):
        graph = al.Graph(4)
        x = graph.sample("x", D.Normal(theta, 1.0), plates=plates)
        weigh(graph, x)
        program(graph, x)

    return run


def used_after_its_step(graph, x):
    z = coin(graph, x, EXACT)
    weigh(graph, z)
    weigh(graph, z)


def normal_named(name, plates=lambda: None):
    return lambda graph: graph.sample(name, D.Normal(0.0, 1.0), plates=plates())


def shaken_in_a_scope(graph, x):
    with graph:
        weigh(graph, torch.rand(()).item() + x)


def weighed_by_expect(graph):
    graph.expect(normal_named("z")(graph))
    graph.log_marginal()


def shared_under_a_mask(graph, theta):
    with graph.mask(al.independent(torch.ones(2, dtype=torch.bool), 0, "rows")):
        normal_named("z", list)(graph)


INFERENCE = {
    "every particle has the weight 0": in_a_filter(
        lambda g, x: g.factor("f", -torch.inf) or g.resample()
    ),
    "needs several particles": lambda g, t: weigh(g, coin(g, t, al.ScoreFunction())),
    "has or reduces the particles": in_a_filter(lambda g, x: g.add_cost("c", x)),
    "over the particles, whose weights and ancestors that ignores": in_a_filter(
        lambda g, x: weigh(g, al.mean(x, g.particles))
    ),
    "a particle filter cannot take the draw": in_a_filter(lambda g, x: weigh(g, coin(g, x))),
    "from before a resample(), which sums such draws out": in_a_filter(used_after_its_step),
    "has a filter of its own, but this depends on the draw": in_a_filter(
        lambda g, x: weigh(g, x + normal_named("z")(g)), [ANSWER]
    ),
    "than the model leaves unobserved": lambda g, t: al.elbo(g, lambda g: None, normal_named("z")),
    "the guide lacks the model's draw": lambda g, t: al.elbo(g, normal_named("z"), lambda g: None),
    "the model and the guide each make their own": lambda g, t: al.elbo(
        g, *[normal_named("z", lambda: [al.Plate("data", 2)])] * 2
    ),
    "noise that all the particles share": in_a_filter(shaken_in_a_scope),
    "has weighed the particles": lambda g, t: weighed_by_expect(al.Graph(4)),
    "are to share this draw": shared_under_a_mask,
    "gives two densities at one point": lambda g, t: al.LogDensity(
        lambda g: g.factor("noise", torch.randn(()))
    ),
    "reads a tensor that needs a gradient as a number": lambda g, t: al.LogDensity(
        lambda g: normal_named("z")(g).item()
    ),
    "has no map from the real numbers onto its support": lambda g, t: al.LogDensity(
        lambda g: g.sample("z", torch.distributions.Wishart(3.0, torch.eye(2)))
    ),
}

PROGRAMS = PLATES | VALUES | DRAWS | POLICIES | ELIMINATION | INFERENCE | LANES | DISTRIBUTIONS


@each(PROGRAMS)
def test_it_throws(phrase, program):
    assert_throws(phrase, program)
