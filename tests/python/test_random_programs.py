"""Random programs of draws, writes, branches, dtypes and torch's tools, against exact enumeration.

A program is a list of steps. The oracle runs it in plain torch for every way its coins can fall.
ALEATOR_PROGRAMS sets how many are tried.
"""

import contextlib
import itertools
import os
import random

import func
import pytest
import torch
import torch.distributions as D
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

SAMPLERS = ["score", "enumerate", "disarm", "unordered", "torch", "operator", "own"]
STEPS = [
    "mix",
    "write",
    "view",
    "mask",
    "lookup",
    "half",
    "outside",
    "export",
    "memory",
    "reward",
    "log",
    "vmap",
    "jacobian",
]


def make_program(rng):
    # With a branch there can be no plates, and so the runs must be many graphs.
    branches = rng.random() < 0.2
    samplers = ["single", "torch", "operator", "own"] if branches else SAMPLERS
    steps = [rng.choice(samplers) for _ in range(3)] + rng.choices(
        STEPS + ["branch"] * 4 * branches, k=6
    )
    rng.shuffle(steps)
    return branches, [
        (step, rng.randrange(99), rng.randrange(99), rng.random() < 0.3) for step in steps
    ]


class Oracle:
    def __init__(self, coins):
        self.coins, self.chance, self.total = iter(coins), 1, 0

    def flip(self, logit, how):
        coin = next(self.coins)
        self.chance = self.chance * (logit if coin else -logit).sigmoid()
        return torch.tensor(float(coin))

    def pay(self, cost):
        self.total = self.total + cost

    def checkpoint(self, function, x):
        return function(x)

    def vmap(self, function, x):
        return torch.stack([function(row) for row in x])

    def jacobian(self, function, x):
        return torch.autograd.functional.jacobian(function, x, create_graph=True)

    wrap = deterministic = stateful = staticmethod(lambda x: x)
    export = staticmethod(lambda function, x: function(x))
    log = staticmethod(lambda x: None)


class Subject:
    def __init__(self, graph):
        self.graph = graph

    def flip(self, logit, how):
        if how == "torch":
            return D.Bernoulli(logits=logit).sample()
        if how == "operator":
            return torch.stack([-logit, logit]).sigmoid().multinomial(1)[0].float()
        if how == "own":
            return A.Bernoulli(logits=logit).sample()
        estimators = {
            "single": al.ScoreFunction(),
            "score": al.ScoreFunction(2),
            "enumerate": al.Enumerate(),
            "disarm": al.DisArm(),
            "unordered": al.UnorderedSet(1),
        }
        return self.graph.sample(how, D.Bernoulli(logits=logit), estimators[how])

    def pay(self, cost):
        self.graph.add_cost("c", cost)

    def checkpoint(self, function, x):
        return checkpoint(function, x, use_reentrant=False)

    def vmap(self, function, x):
        return func.vmap(function)(x)

    def jacobian(self, function, x):
        return func.jacrev(function)(x)

    def export(self, function, x):
        return al.depends_on(al.wrap(function(al.unwrap(x)), al.plates(x)), x)

    wrap, deterministic, stateful, log = map(
        staticmethod, (al.wrap, al.deterministic, al.stateful, al.unwrap)
    )


def through_numpy(x):
    return torch.as_tensor(x.numpy() * 1.5)


def run(steps, theta, world, flat):
    """Discrete values go through code with no derivative; smooth ones keep theirs."""
    smooth, discrete = [theta[0], theta[1]], [flat]
    buffer, memory = world.wrap(torch.zeros(3)), []
    row = buffer[1:]

    def remember(x):
        memory.append(x)
        # Later arguments may have more plates.
        return x + memory[0].view([*memory[0].shape, *[1] * (x.dim() - memory[0].dim())])

    environment = world.stateful(remember)
    for step, i, j, wrapped in steps:
        x, y, z = (
            smooth[i % len(smooth)],
            smooth[j % len(smooth)],
            discrete[-1 - i % min(2, len(discrete))],
        )
        if step == "mix":
            smooth.append(world.checkpoint(lambda t, y=y, z=z: (t * z + y).sin(), x))
        elif step == "write":
            buffer[i % 3] = x * z
            smooth.append(row.sum())
        elif step == "view":
            row[i % 2].add_(z + y)
            smooth.append(buffer.sum().cos())
        elif step == "mask":
            masked = x + z
            masked[z > 0.5] = 0.25
            smooth.append(masked)
        elif step == "lookup":
            smooth.append(theta[(z > 0.5).long()] * y)
        elif step == "half":
            world.pay((8 + z).bfloat16())
        elif step == "outside":
            discrete.append(world.deterministic(through_numpy)(z))
        elif step == "export":
            discrete.append(world.export(through_numpy, z))
        elif step == "memory":
            discrete.append(environment(z))
        elif step == "reward":
            with torch.no_grad():
                reward = 2 * z
            world.pay(reward)
        elif step == "log":
            world.log(z)
        elif step == "vmap":
            smooth.append(world.vmap(lambda t, z=z: (t * z).cos(), torch.stack([x, y])).prod())
        elif step == "jacobian":
            both = torch.stack([x, y, z + 0 * x])
            smooth.append(world.jacobian(lambda t: (t[:2] * t[2] + t[1]).sin(), both).sum())
        elif step == "branch":
            world.pay(x if z > 0.5 else 2.0)
        else:

            def draw(t, step=step, z=z):
                return world.flip(t.tanh() + z - 0.5, step) + 0 * t.sin().detach()

            discrete.append(world.checkpoint(draw, x) if wrapped and step != "own" else draw(x))
            smooth.append(discrete[-1] * y)
        if j % 3 == 0:
            world.pay(smooth[-1].sin())
    world.pay(smooth[-1] + sum(discrete))


def exact_gradient(steps):
    theta, total = torch.tensor([0.3, -0.7], requires_grad=True), 0
    for coins in itertools.product([0, 1], repeat=3):
        oracle = Oracle(coins)
        run(steps, theta, oracle, torch.zeros(()))
        total = total + oracle.chance * oracle.total
    return torch.autograd.grad(total, theta)[0]


def sampled_gradients(steps, branches, by_surrogate, drop_scores=False, graphs=300):
    gradients = []
    for _ in range(graphs if branches else 1):
        theta = torch.tensor([0.3, -0.7]).repeat(1 if branches else 4000, 1).requires_grad_()
        runs = al.Plate("runs", len(theta))
        each = al.wrap(theta[0]) if branches else al.independent(theta, 0, runs)
        with al.Graph(strict=True) as graph:
            subject = Subject(graph)
            if drop_scores:
                subject.flip = lambda logit, how: torch.bernoulli(logit.detach().sigmoid())
            run(steps, each, subject, each.new_zeros(()))
        graph.surrogate().backward() if by_surrogate else graph.backward()
        gradients.append(theta.grad * len(theta))
    return torch.cat(gradients)


def is_unbiased(seed, **options):
    branches, steps = make_program(random.Random(seed))
    torch.manual_seed(seed)
    gradients = sampled_gradients(steps, branches, seed % 2, **options)
    tolerance = 5 * gradients.std(0) / len(gradients) ** 0.5 + 1e-3
    return ((gradients.mean(0) - exact_gradient(steps)).abs() <= tolerance).all()


@pytest.mark.parametrize("seed", range(int(os.environ.get("ALEATOR_PROGRAMS", "60"))))
def test_right_and_silent(seed):
    assert is_unbiased(seed)


@pytest.mark.parametrize("seed", range(12))
def test_tools_that_look_raise_no_alarm_and_change_nothing(seed):
    branches, steps = make_program(random.Random(seed))
    gradients = []
    for tools in [], [al.FindNaN(), al.Trace(backward=True, capacity=10), al.FlopCounter()]:
        torch.manual_seed(seed)
        with contextlib.ExitStack() as stack:
            for tool in tools:
                stack.enter_context(tool)
            gradients.append(sampled_gradients(steps, branches, seed % 2, graphs=2))
    assert gradients[0].equal(gradients[1])


def test_lost_scores_would_be_noticed():
    assert sum(not is_unbiased(seed, drop_scores=True) for seed in range(10)) >= 6
