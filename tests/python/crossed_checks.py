"""Compares Aleator with brute force on a program of crossed_programs.py."""

import tempfile
import warnings
from types import SimpleNamespace

import pytest
import torch
from compiled_steps import Counted
from crossed_oracle import brute_force
from crossed_programs import EXACT, SIZES, Evidence, refusals, why_uncompiled
from crossed_subject import Subject, is_named
from monte_carlo import derivatives, flat, gradient
from torch.testing import assert_close

import aleator as al

RUNS = 6000
# A normal deviate passes this once in 26 million, which leaves room for many thousands of seeds.
LIMIT = 5.5


def rounding(program):
    """The error that the narrowest dtype allows, where costs and derivatives are of order 1."""
    if any(step.bfloat16 for step in program.steps):
        return 2 * torch.finfo(torch.bfloat16).eps
    return {torch.float32: 2e-5, torch.float64: 1e-10}[program.dtype]


def assert_near(found, expected, program):
    tolerance = rounding(program)
    assert_close(found.double(), expected.double(), atol=tolerance, rtol=tolerance)


def take_estimates(subject):
    """A row for each run, of its cost and then its gradient. Clears the gradients."""
    runs = subject.scale.numel()
    rows = torch.cat([t.grad.reshape(runs, -1) for t in (subject.scale, subject.weights)], 1)
    subject.scale.grad = subject.weights.grad = None
    return rows.double() * runs


def estimate(subject, strict=None):
    """Returns the rows of `take_estimates`, and the values of the steps."""
    program, noise = subject.program, torch.get_rng_state()
    graph = al.Graph(particles=program.particles, strict=strict)
    run = subject.model(graph)
    if program.surrogate:
        cost = graph.surrogate()
        cost.backward()
    else:
        cost = graph.backward()
    rows = take_estimates(subject)
    assert_near(cost.detach(), rows[:, 0].mean(), program)
    assert_near(sum(graph.costs().values()), cost.detach(), program)
    if program.collect:
        # The backward pass has repeated the checkpoints by now, which must have added nothing.
        counts = {name: len(all) for name, all in run.collected.items() if name.startswith("draw")}
        assert counts == {f"draw {i}": 1 for i, step in enumerate(program.steps) if is_named(step)}
    if program.compiled:
        assert_replays_alike(subject, noise, cost, rows)
    return rows, run.values


def assert_replays_alike(subject, noise, cost, rows):
    program, model = subject.program, Counted(subject.model)
    # Fusing takes a second or two, so only some of the programs get it.
    step = al.compile(model, particles=program.particles, fuse=len(program.steps) % 3 == 0)
    reasons = why_uncompiled(program)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "compile")
        for words in reasons:
            warnings.filterwarnings("ignore", f"compile: .*{words}")
        # These record from other noise, so a replay that kept a recorded draw would differ.
        step(), step(), step()
    take_estimates(subject)
    runs = model.runs
    torch.set_rng_state(noise)
    assert_near(step(), cost, program)
    assert_near(take_estimates(subject), rows, program)
    assert model.runs == runs or any(words in step.why_uncompiled for words in reasons)
    if step.why_uncompiled:
        return
    with tempfile.TemporaryDirectory() as folder:
        step.save(f"{folder}/step", {"scale": subject.scale, "weights": subject.weights})
        loaded = al.LoadedStep.load(f"{folder}/step")
    torch.set_rng_state(noise)
    assert_near(loaded(), cost, program)
    assert_near(take_estimates(SimpleNamespace(**loaded.parameters())), rows, program)


def stratified(subject, rows, values, truth):
    """The exact mean of the estimator: each outcome's estimate, times that outcome's chance.

    Returns None if a run's estimate follows from more than one joint outcome of its sampled draws,
    or if some outcome was not drawn.
    """
    program = subject.program
    draws = {i: program.steps[i] for i in program.sampled()}
    if program.particles > 1 or any(
        draw.method == "Coupled"
        or draw.samples > 1
        or program.above(draw, *EXACT)
        or draw.compared == "threshold"
        for draw in draws.values()
    ):
        return None
    possible, drawn = [], []
    for i, draw in draws.items():
        plates = [subject.plates[name] for name in SIZES if name in program.plates(draw)]
        drawn.append(al.unwrap(values[i], subject.runs + plates).long().reshape(len(rows), -1))
        possible.append(truth.numbers[i].flatten(1))
    both = torch.cat([torch.cat(possible, 1), torch.cat(drawn, 1)])
    codes = (both * 4 ** torch.arange(both.size(1))).sum(1)
    of_outcome, of_run = codes.unique(return_inverse=True)[1].split([len(truth.chances), len(rows)])
    chances = of_outcome.bincount(truth.chances)
    counts = of_run.bincount(minlength=len(chances))
    return (chances / counts)[of_run] @ rows if counts.all() else None


def is_within_noise(rows, exact, program):
    # An outcome that is too rare to be drawn adds nothing to the standard error. It may still move
    # the mean by about the largest estimate, over the number of runs.
    error = rows.std(0) / len(rows) ** 0.5 + rows.abs().max() / len(rows) / LIMIT
    return bool(((rows.mean(0) - exact).abs() <= LIMIT * error + rounding(program)).all())


def check_refused(program, words):
    subject = Subject(program, runs=2 if program.sampled() else None)
    subject.model(al.Graph(particles=program.particles), steps=-1)
    with warnings.catch_warnings(), pytest.raises(RuntimeError, match="|".join(words)):
        # The program may end at the refused step, before its evidence becomes a cost.
        warnings.filterwarnings("ignore", r".*\[unused-evidence]")
        estimate(subject, strict=None if isinstance(program.steps[-1], Evidence) else False)


def check(program):
    """Asserts that Aleator is right on the program, and returns by which means that was shown."""
    torch.manual_seed(program.seed)
    if words := refusals(program):
        check_refused(program, words)
        return "refused"
    weights = program.weights().requires_grad_()
    truth = brute_force(program, weights)
    exact = flat([truth.cost.detach(), gradient(truth.cost, [weights], retain_graph=True)])
    subject = Subject(program, runs=RUNS if program.sampled() else None)
    rows, values = estimate(subject)
    if not program.sampled():
        assert_near(rows[0], exact, program)
        graph = al.Graph(particles=program.particles)
        subject.model(graph)
        found = derivatives(graph.surrogate(), [subject.weights])
        assert_near(found, derivatives(truth.cost, [weights]), program)
        return "exact"
    assert is_within_noise(rows, exact, program), f"biased by {rows.mean(0) - exact}"
    mean = stratified(subject, rows, values, truth)
    if mean is None:
        return "statistical"
    assert_near(mean, exact, program)
    return "stratified"
