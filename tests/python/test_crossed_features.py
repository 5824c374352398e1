"""Random programs that cross the features of a graph, against brute force in plain torch.

ALEATOR_PROGRAMS sets how many are tried. `make_program(seed).steps` shows one that fails.
"""

import functools
import itertools
import os

import pytest
import torch
from crossed_checks import check
from crossed_oracle import brute_force
from crossed_programs import (
    FEATURES,
    METHODS,
    REFUSALS,
    Draw,
    Fixed,
    Program,
    features,
    make_program,
    refusals,
)
from crossed_subject import Run

SLICE = 400
# The first seeds with a refusal, or a pair of methods, that the earlier ones lack.
RARE = (472, 569, 647, 784, 2806)
COUNT = int(os.environ.get("ALEATOR_PROGRAMS", SLICE))


@functools.cache
def programs():
    return [make_program(seed) for seed in (*range(SLICE), *RARE)]


def accepted():
    return [program for program in programs() if not refusals(program)]


@pytest.mark.parametrize("seed", sorted({*range(COUNT), *RARE}))
def test_right_or_refused_as_predicted(seed):
    check(make_program(seed))


def test_the_slice_has_each_pair_of_features_in_a_program_that_runs():
    found = [features(program) for program in accepted()]
    assert set().union(*found) == set(FEATURES)
    pairs = itertools.combinations(FEATURES, 2)
    missing = [{*pair} for pair in pairs if not any({*pair} <= one for one in found)]
    # A program has one dtype, and a compiled step takes its own gradient.
    assert missing == [{"compile", "surrogate"}, {"float32", "float64"}]


def test_the_slice_has_each_method_of_drawing_below_each_other():
    found = {
        (above.method, step.method)
        for program in programs()
        for step in program.steps
        if isinstance(step, Draw)
        for above in program.above(step, *METHODS)
    }
    assert found == set(itertools.product(METHODS, repeat=2))


def test_the_slice_meets_each_refusal_alone():
    alone = {words[0] for words in map(refusals, programs()) if len(words) == 1}
    assert alone == set(REFUSALS)


@pytest.fixture
def plant_bias(monkeypatch):
    """Makes the gradient through each draw by a method too large by a share. Values stay."""

    def plant(method, share):
        def biased(run, i, step, logits, draw=Run.draw):
            is_biased = (step.block if isinstance(step, Fixed) else step.method) == method
            extra = share * (logits - logits.detach()) if is_biased else 0
            return draw(run, i, step, logits + extra)

        monkeypatch.setattr(Run, "draw", biased)

    return plant


def sensitive_programs(method):
    """Those in which the expected cost has a derivative of 0.15 or more in a draw by `method`."""
    for program in accepted():
        if program.draws(method) and "bfloat16" not in features(program):
            weights = program.weights().requires_grad_()
            [slopes] = torch.autograd.grad(brute_force(program, weights).cost, weights)
            if slopes[program.draws(method)].abs().max() >= 0.15:
                yield program


@pytest.mark.parametrize("method", METHODS)
def test_the_statistical_check_catches_a_planted_bias(method, plant_bias):
    plant_bias(method, 0.3)
    caught = 0
    for program in itertools.islice(filter(Program.sampled, sensitive_programs(method)), 8):
        try:
            check(program)
        except AssertionError as error:
            caught += str(error).startswith("biased by")
    # The noisiest programs, whose given draws are credited with every cost, can hide such a bias.
    assert caught >= 6


@pytest.mark.parametrize(
    ("method", "means"),
    [
        ("Marginalize", "exact"),
        ("Enumerate", "exact"),
        ("ScoreFunction", "stratified"),
        ("behavior_log_prob", "stratified"),
    ],
)
def test_the_exact_checks_catch_a_bias_far_below_the_noise(method, means, plant_bias):
    program = next(
        p for p in sensitive_programs(method) if "float64" in features(p) and check(p) == means
    )
    plant_bias(method, 1e-6)
    with pytest.raises(AssertionError, match="not close"):
        check(program)


def test_the_exact_check_catches_a_bias_in_evidence_that_is_summed_inside_the_logarithm(plant_bias):
    program = next(
        p
        for p in accepted()
        if {"condition", "float64"} <= features(p)
        and "bfloat16" not in features(p)
        and not p.sampled()
        and p.above(p.evidence(), "Marginalize")
    )
    assert check(program) == "exact"
    plant_bias("condition", 1e-6)
    with pytest.raises(AssertionError, match="not close"):
        check(program)
