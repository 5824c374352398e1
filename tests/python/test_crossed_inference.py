"""The random programs of crossed_programs.py as models, asked in three ways, against brute force.

ALEATOR_PROGRAMS sets how many are tried.
"""

import collections
import copy
import functools
import os
import random
import warnings

import pytest
import torch
from crossed_checks import assert_near, is_within_noise
from crossed_oracle import brute_force, log_marginal, log_prob
from crossed_programs import (
    FAMILIES,
    METHODS,
    Factor,
    Fixed,
    as_model,
    layer,
    make_program,
    why_uncompiled,
)
from crossed_subject import Subject
from monte_carlo import flat, gradient

import aleator as al
import aleator.distributions as D

COUNT = int(os.environ.get("ALEATOR_PROGRAMS", 40))
RUNS = 3000
# Whether these apply depends on how a model factors, so any model may meet them. A third do.
REFUSALS = (
    "[joined-filters]",
    "has a particle filter of its own",
    "cannot be eliminated exactly",
    "a checkpoint could not repeat this draw",
    "the mask has the ordered plate",
    "from before a merge",
)


def is_evidence(step):
    return isinstance(step, Factor) or (isinstance(step, Fixed) and step.block == "condition")


def rows_of(cost, subject):
    """For each run, the gradient of its scale and of its weights."""
    found = torch.autograd.grad(cost, (subject.scale, subject.weights), materialize_grads=True)
    return torch.cat([t.reshape(RUNS, -1) for t in found], 1).double()


def by_filter(program):
    subject, below = Subject(program, RUNS), (1, 0.7)[program.seed % 2]

    def likelihoods(graph):
        subject.model(graph, after=lambda step: is_evidence(step) and graph.resample(below))
        total = graph.log_marginal()
        for plate in subject.plates.values():
            total = al.sum(total, plate) if plate in al.plates(total) else total
        assert al.plates(total) == subject.runs
        graph.add_cost("likelihood", al.wrap(subject.scale, subject.runs) * total.exp())

    noise, graph = torch.get_rng_state(), al.Graph(3)
    likelihoods(graph)
    cost = graph.surrogate()
    rows = rows_of(cost, subject) * RUNS
    weights = program.weights().requires_grad_()
    exact = brute_force(program, weights).log_joint.exp().sum()
    exact, rows = (
        flat([exact.detach(), gradient(exact, [weights])]) / exact.detach(),
        rows / exact.detach(),
    )
    assert is_within_noise(rows, exact, program), f"biased by {rows.mean(0) - exact}"
    if program.compiled and program.dtype == torch.float64:
        step = al.compile(likelihoods, 3, fuse=False)
        step(), step(), step()
        torch.set_rng_state(noise)
        assert_near(step(), cost.detach(), program)


def by_density(program):
    subject, prior = Subject(program), D.Normal(torch.zeros_like(program.weights()), 1.0)

    def model(graph):
        own = copy.copy(subject)
        own.weights = graph.sample("weights", prior).to(program.dtype)
        own.model(graph)

    density, weights = al.LogDensity(model), program.weights().requires_grad_()
    exact = brute_force(program, weights).log_joint.logsumexp(0) + prior.log_prob(weights).sum()
    exact = flat([exact.detach(), gradient(exact, [weights])])
    for _ in range(3 if program.compiled else 1):
        assert_near(flat(density(weights.flatten())), exact, program)


def by_elbo(program):
    """The guide draws some of the unmasked draws, each from the layer of the step before it."""
    subject, rng = Subject(program, RUNS), random.Random(program.seed)
    steps = {i: program.steps[i] for i in program.draws(*METHODS)}
    guided = {i: step for i, step in steps.items() if not step.masks and rng.random() < 0.7}

    def guide(graph):
        weights = al.wrap(subject.weights, subject.runs)
        for i, step in guided.items():
            plates = [subject.plates[name] for name in program.plates(step)]
            q = FAMILIES[step.family].make(D, layer(weights[i - 1], []))
            graph.sample(f"draw {i}", q, plates=plates)

    graph = al.Graph(program.particles)
    al.elbo(graph, subject.model, guide)
    rows = rows_of(graph.surrogate(), subject)[:, 1:]

    weights = program.weights().requires_grad_()
    truth = brute_force(program, weights)
    log_q = sum(
        log_prob(step, layer(weights[i - 1], []), truth.numbers[i]).sum((1, 2))
        for i, step in guided.items()
    ) + torch.zeros_like(truth.log_joint)
    summed = steps.keys() - guided.keys()
    repeats = log_marginal(torch.zeros_like(log_q), truth.numbers, summed).exp()
    each = log_q - log_marginal(truth.log_joint, truth.numbers, summed)
    exact = gradient((log_q.exp() * each / repeats).sum(), [weights])
    assert is_within_noise(rows, exact, program), f"biased by {rows.mean(0) - exact}"


@functools.cache
def outcome(ask, seed):
    program = as_model(make_program(seed), keeps_samplers=ask is by_filter)
    evidence = [step for step in program.steps if is_evidence(step)]
    if not any(program.above(step, *METHODS) for step in evidence):
        return "no evidence"
    torch.manual_seed(seed)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "compile")
            for words in why_uncompiled(program):
                warnings.filterwarnings("ignore", f"compile: .*{words}")
            ask(program)
    except RuntimeError as error:
        if not any(words in str(error) for words in REFUSALS):
            raise
        return "refused"
    return "right"


WAYS = pytest.mark.parametrize("ask", [by_filter, by_density, by_elbo])


@pytest.mark.parametrize("seed", range(COUNT))
@WAYS
def test_right_or_refused(ask, seed):
    assert outcome(ask, seed) in ("right", "refused", "no evidence")


@WAYS
def test_enough_are_answered(ask):
    counts = collections.Counter(outcome(ask, seed) for seed in range(COUNT))
    assert counts["right"] > COUNT / 3, counts
