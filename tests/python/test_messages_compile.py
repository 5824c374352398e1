"""For each reason to run uncompiled that docs/warnings.md quotes, a program that gives it."""

import contextlib
import random
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from test_messages import coin, each, parameter
from torch.utils.checkpoint import checkpoint

import aleator as al


def train(model, inputs=lambda number: torch.rand(3), steps=4, around=contextlib.nullcontext):
    step = al.compile(model)
    for number in range(steps):
        x = inputs(number)
        with around():
            step(x)
    return step


def costing(function, **options):
    """A program whose cost is `function(theta * x)`."""
    return lambda theta: train(
        lambda graph, x: graph.add_cost("c", function(theta * x).sum()), **options
    )


def logging(theta):
    log = []
    return costing(lambda x: log.append(x + 1) or x)(theta)


def counting(theta):
    count = 0

    def scaled(x):
        nonlocal count
        count += 1
        return x * count

    return costing(scaled)(theta)


def own_generator(theta):
    generator = torch.Generator()
    return costing(lambda x: x + torch.rand(3, generator=generator))(theta)


def zeroing(theta):
    layer = torch.nn.Linear(3, 1)
    return costing(lambda x: layer.zero_grad() or layer(x))(theta)


def shared_memory(theta):
    state = torch.ones(3)
    return train(
        lambda graph, x: graph.add_cost("c", theta * (x.mul_(2) + state).sum()), lambda _: state
    )


def hooked(theta):
    theta.register_hook(lambda gradient: 2 * gradient)
    return costing(torch.sin)(theta)


def changing_choice(theta):
    def model(graph, x):
        graph.add_cost("c", coin(graph, theta * x, al.Deduplicated(8)).sum())

    return train(model, steps=80)


PROGRAMS = {
    "the step runs uncompiled, because": costing(lambda x: x * x[0].item()),
    "it reads a tensor's value": costing(lambda x: x * x.tolist()[0]),
    "reads the values of its": costing(lambda x: x.tensor_split(x.argmax().view(1))[1]),
    "it reads a value with any_sample": costing(lambda x: x * al.any_sample(x > 0)),
    "gives follows the data": costing(lambda x: x[x > 0]),
    "whose work is a black box": costing(lambda x: al.deterministic(torch.sin)(al.wrap(x))),
    "it uses a packed tensor": costing(lambda x: x * al.pack(torch.ones(3, dtype=torch.uint8), 1)),
    "sparse, quantized": costing(lambda x: x.to_sparse().to_dense()),
    "conjugated or meta tensor": costing(lambda x: (x * 1j).conj().abs()),
    "it views a tensor as another dtype": costing(lambda x: x * x.view(torch.int32).sign()),
    "it keeps a tensor that it made": logging,
    "which a replay would not; do that outside it": counting,
    "it draws from Python's or NumPy's generator": costing(lambda x: x * random.random()),
    "filled without an operator": costing(lambda x: x * torch.from_numpy(np.ones(3))),
    "it seeds or restores a generator": costing(
        lambda x: checkpoint(F.dropout, x, use_reentrant=False)
    ),
    "it draws from a generator of its own": own_generator,
    "it has a reentrant checkpoint": costing(
        lambda x: checkpoint(torch.sin, x, use_reentrant=True)
    ),
    "it calls backward itself": costing(lambda x: x.sum().backward(retain_graph=True) or x),
    "its code names zero_grad": zeroing,
    "computed from a parameter beforehand": lambda theta: costing(torch.sin)(theta.view(1)),
    "memory that an input shares": shared_memory,
    "a parameter has a hook": hooked,
    "an input is not a plain, dense tensor": costing(
        torch.sin, inputs=lambda _: al.independent(torch.ones(3), 0, "data")
    ),
    "it is called under a mode": costing(torch.sin, around=al.Trace),
    "each call would record again": costing(torch.sin, inputs=torch.ones, steps=20),
    "differs from step to step": changing_choice,
}


@each(PROGRAMS)
def test_it_says_why(phrase, program):
    with pytest.warns(UserWarning, match=re.escape(phrase)):
        step = program(parameter())
    assert step.why_uncompiled


@pytest.mark.filterwarnings("error")
def test_the_fixes_compile():
    kept, generator = torch.zeros(3), torch.Generator()
    theta = parameter()

    def model(graph, batch, count):
        kept.copy_(batch)
        x = theta * al.independent(batch, 0, "data") + torch.rand((), generator=generator)
        graph.add_cost("c", torch.where(x > 0.5, x * count, 0))

    step = al.compile(model, generator=generator)
    for count in range(4):
        step(torch.rand(3), torch.tensor(count))
    assert step.recordings == 1 and not step.why_uncompiled
