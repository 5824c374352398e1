"""For each reason to run uncompiled, a program that gives it."""

import contextlib
import ctypes
import itertools
import random
import re
import sys
import time

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from test_messages import coin, each, parameter
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

import aleator as al


def train(model, inputs=lambda number: torch.rand(3), steps=4, around=contextlib.nullcontext):
    step = al.compile(model)
    for number in range(steps):
        x = inputs(number)
        with around():
            step(x)
        if step.why_uncompiled:
            break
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


def through_a_pointer(x):
    out = torch.zeros(())
    ctypes.memset(*map(torch.Tensor.data_ptr, [out]), 1, 4)
    return x * out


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


def finding_unused(theta):
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        layer = DistributedDataParallel(torch.nn.Linear(3, 1), find_unused_parameters=True)
        return costing(layer)(theta)
    finally:
        torch.distributed.destroy_process_group()


PROGRAMS = {
    "the step runs uncompiled, because": costing(lambda x: x * x[0].item()),
    "it reads a tensor's value": costing(lambda x: x * x.tolist()[0]),
    "reads the values of its": costing(lambda x: x.tensor_split(x.argmax().view(1))[1]),
    "what it does after any_sample": costing(lambda x: x * al.any_sample(x[0] > 0.15), steps=400),
    "gives follows the data": costing(lambda x: x[x > 0]),
    "whose work is a black box": costing(lambda x: al.deterministic(torch.sin)(al.wrap(x))),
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
    "it changes a list or a dict that it is given": lambda theta: train(
        lambda graph, batch: graph.add_cost("c", theta * batch.pop()), lambda _: [torch.ones(())]
    ),
    "it prints": costing(lambda x: print(end="") or x),
    "an iterator or a file": costing(lambda x, ones=itertools.repeat(1): x * next(ones)),  # noqa: B008
    "too many to check": costing(lambda x, ones=[1] * 200_000: x * ones[0]),
    "it takes a tensor's address": costing(lambda x: x * bool(x.data_ptr())),
    "through a pointer": costing(through_a_pointer),
    "it changes the shape or the memory": lambda theta: train(
        lambda graph, x: graph.add_cost("c", theta * x.unsqueeze_(0).sum())
    ),
    "nothing that a guard can see": costing(lambda x: x * time.perf_counter()),
    "it starts or stops a profiler": costing(lambda x: sys.setprofile(None) or x),
    "it runs new code in each call": costing(
        lambda x: eval(f"{time.perf_counter()} and x"), steps=8
    ),
    "computed from a parameter beforehand": lambda theta: costing(torch.sin)(theta.view(1)),
    "memory that an input shares": shared_memory,
    "a parameter has a hook": hooked,
    "its DistributedDataParallel has": finding_unused,
    "an input is not a plain, dense tensor": costing(
        torch.sin, inputs=lambda _: al.independent(torch.ones(3), 0, "data")
    ),
    "it is called under a mode": costing(torch.sin, around=al.Trace),
    "each call would record again": costing(torch.sin, inputs=torch.ones, steps=20),
    "from the values differs from step to step": changing_choice,
}


@each(PROGRAMS)
def test_it_says_why(phrase, program, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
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
