"""Device graphs, and checks that are read late, on the stand-in device."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributions as D
from device_models import coins, model, small_model
from device_models import step as uncompiled_step
from stand_in import DEVICE, HAS_GRAPHS, logged
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

needs_graphs = pytest.mark.skipif(not HAS_GRAPHS, reason="this torch has no accelerator graphs")


@pytest.fixture(autouse=True)
def no_check_is_left_failing():
    yield
    al.Graph.check()


def warmed(step, *inputs):
    for _ in range(4):
        step(*inputs)
    al.Graph.check()
    return step


def chain(weight, **options):
    def build(graph, target):
        state = torch.ones_like(target)
        for _ in range(100):
            state = (graph.sample("z", coins(state * weight)) - state).tanh()
            graph.add_cost("error", (state - target).square())

    return al.compile(build, particles=4, **options)


def scalar(value):
    return torch.tensor(value).to(DEVICE)


@pytest.mark.parametrize(("strict", "reads"), [(None, 0), (True, 1)])
def test_a_long_step_is_one_launch(strict, reads):
    weight, target = scalar(0.5).requires_grad_(), scalar(0.2)
    step = warmed(chain(weight, strict=strict), target)
    with logged() as log:
        step(target)
    assert len(log.reads) == reads and step.verify(target)
    if HAS_GRAPHS:
        assert step.backend == "device graph" and not step.why_unfused
        assert log.kernels.count("graph") == 1 and len(log.kernels) < 15


@pytest.mark.parametrize("steps_before", [97, 98, 99, 100])
def test_the_read_of_earlier_checks_is_not_recorded(steps_before):
    theta, data = small_model(DEVICE)
    for _ in range(steps_before):
        uncompiled_step(theta, data, coins, al.ScoreFunction())
    compiled = warmed(al.compile(lambda graph: model(graph, theta, data, coins, None)))
    assert compiled.backend and compiled.recordings == 1


def test_results_outlive_the_next_replay():
    weight, target = scalar(0.5).requires_grad_(), scalar(0.2)
    step = warmed(chain(weight), target)
    weight.grad = None
    kept = step(target), weight.grad
    copies, weight.grad = [t.clone() for t in kept], None
    assert step(target + 1) != kept[0]
    assert_close(kept, tuple(copies))


def test_a_failed_replay_puts_back_its_buffers_and_is_raised_within_100_steps():
    norm, shift = torch.nn.BatchNorm1d(2).to(DEVICE), al.MovingAverage()
    estimator = al.ScoreFunction(1, shift)

    def build(graph, batch, scale):
        z = graph.sample("z", coins(norm(batch)), estimator)
        graph.add_cost("c", graph.sample("y", A.Normal(z, scale)).sum())

    batch, good = torch.randn(4, 2).to(DEVICE), scalar(1.0)
    step = warmed(al.compile(build), batch, good)
    norm.zero_grad()
    before = [t.clone() for t in (*norm.buffers(), *estimator.state_dict().values())]
    with logged() as log:
        cost = step(batch, scalar(-1.0))
    assert log.reads == [] and cost.isnan() and not norm.weight.grad.any()
    assert_close([*norm.buffers(), *estimator.state_dict().values()], before)
    with pytest.raises(ValueError, match=r"Normal: scale must be positive.*earlier step"):
        for _ in range(100):
            assert step(batch, good).isfinite()


@pytest.mark.parametrize("fault", ["value", "probs", "rate"])
def test_no_kernel_asserts_after_a_failed_guard(fault):
    probs, value, rate = torch.ones(3).to(DEVICE).requires_grad_(), scalar(1), scalar(2.0)

    def build(graph):
        d = D.Categorical(probs)
        graph.add_cost("c", graph.sample("z", d) * d.log_prob(value))
        graph.add_cost("n", graph.sample("n", A.Poisson(rate)))

    step = warmed(al.compile(build))
    {"value": value, "probs": probs, "rate": rate}[fault].detach().fill_(-5)
    if fault == "probs":
        probs.detach()[0] = 10
    with logged() as log, pytest.raises(ValueError, match=r"value|probs|rate"):
        step()
        al.Graph.check()
    assert "device-side assert" not in log.kernels


@pytest.mark.parametrize("reaches_gradient", [False, True])
def test_a_nan_under_a_mask_is_checked_with_no_read(reaches_gradient):
    theta, data = scalar(0.5).requires_grad_(), al.Plate("data", 2)

    def build(graph, batch):
        y = al.wrap(batch, data)
        with graph.mask(~y.isnan()):
            graph.add_cost("c", theta * y if reaches_gradient else theta + y)

    step = warmed(al.compile(build), scalar([1.0, 2.0]))
    theta.grad = None
    with logged() as log:
        step(scalar([1.0, float("nan")]))
    assert log.reads == [] and theta.grad == (0 if reaches_gradient else 0.5)
    if reaches_gradient:
        with pytest.raises(RuntimeError, match="masked-nan"):
            al.Graph.check()


def test_a_choice_that_differs_runs_the_step_again_from_the_same_noise():
    theta = torch.tensor([0.3, 0.5]).to(DEVICE).requires_grad_()

    def build(graph, concentration):
        graph.add_cost("c", graph.sample("z", A.Gamma(theta * concentration, 1.0)).sum())

    def run(step):
        torch.manual_seed(1)
        theta.grad = None
        return step(scalar(0.01)), theta.grad

    def uncompiled(concentration):
        graph = al.Graph()
        build(graph, concentration)
        return graph.backward()

    step = warmed(al.compile(build), scalar(5.0))
    assert_close(run(step), run(uncompiled))


@pytest.fixture
def lgamma_waits():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("lgamma", lambda x: x * 0 + x.sum().item(), "PrivateUse1")
        yield


@needs_graphs
@pytest.mark.usefixtures("lgamma_waits")
@pytest.mark.parametrize(
    ("cost", "options", "reason"),
    [
        (lambda z: z.sum(), {"fuse": False}, "fuse is false"),
        (lambda z: z.sum(), {"generator": torch.Generator(DEVICE)}, "another generator"),
        (lambda z: z.cpu().sum(), {}, "the host reads the device"),
        (lambda z: z.sum() + A.Poisson(z + 1).sample().sum(), {}, "moves the generator"),
        (lambda z: z.lgamma().sum(), {}, "one of its kernels waits"),
    ],
)
def test_what_cannot_be_captured_runs_kernel_by_kernel(cost, options, reason):
    theta, _ = small_model(DEVICE)
    step = al.compile(
        lambda graph: graph.add_cost("c", cost(graph.sample("z", coins(theta)))), **options
    )
    warmed(step)
    assert step.backend == "loops" and reason in step.why_unfused and step.verify()


def test_loading_an_estimators_state_keeps_the_recording():
    (theta, data), estimator = small_model(DEVICE), al.Rebar()
    step = warmed(al.compile(lambda graph: model(graph, theta, data, coins, estimator)))
    state, recordings = estimator.state_dict(), step.recordings
    warmed(step)
    estimator.load_state_dict(state)
    step()
    assert step.recordings == recordings
    assert estimator.state_dict()["Rebar/0/z"][0] == state["Rebar/0/z"][0] + 1


def failing_step(through=lambda t: t):
    graph, (theta, _) = al.Graph(), small_model(DEVICE)
    graph.add_cost("c", graph.sample("z", A.Normal(through(theta), scalar(-1.0))).sum())
    graph.backward()
    return theta


@pytest.mark.parametrize("by_surrogate", [False, True])
@pytest.mark.parametrize("good_steps", [0, 2])
@pytest.mark.parametrize("make", [lambda: al.ScoreFunction(1, al.MovingAverage()), al.Relax])
def test_a_step_that_fails_a_check_teaches_no_estimator(make, good_steps, by_surrogate):
    estimator, theta = make(), scalar(0.5).requires_grad_()

    def step(scale):
        graph = al.Graph()
        z = graph.sample("z", coins(theta), estimator)
        graph.add_cost("c", graph.sample("y", A.Normal(z, scalar(scale))).square())
        graph.surrogate().backward() if by_surrogate else graph.backward()
        return estimator.state_dict()

    for _ in range(good_steps):
        step(1.0)
    before = estimator.state_dict()
    assert_close(step(-100.0), before, rtol=0, atol=0)
    with pytest.raises(ValueError, match="scale"):
        al.Graph.check()
    with pytest.raises(AssertionError):
        assert_close(step(1.0), before, rtol=0, atol=0)


def test_a_reentrant_checkpoint_has_the_checks_read_at_once():
    with pytest.raises(ValueError, match="scale"):
        failing_step(lambda t: checkpoint(torch.sin, t, use_reentrant=True))


def test_a_sparse_gradient_is_withheld():
    table = torch.nn.Embedding(3, 3, sparse=True)
    failing_step(lambda t: t + table(torch.tensor([1])).to(DEVICE))
    assert not table.weight.grad.to_dense().any()
    with pytest.raises(ValueError, match="scale"):
        al.Graph.check()


def test_saving_tells_of_a_failed_check_and_writes_the_whole_file(tmp_path):
    theta = failing_step()
    with pytest.warns(RuntimeWarning, match="torch.save: .*scale must be positive"):
        torch.save(theta.cpu(), tmp_path / "checkpoint")
    assert torch.load(tmp_path / "checkpoint").equal(theta.cpu())
    with pytest.raises(ValueError, match="scale"):
        al.Graph.check()


def failed_replay():
    theta = scalar(0.5).requires_grad_()

    def build(graph, scale):
        graph.add_cost("c", graph.sample("z", A.Normal(theta, scale)).square())

    step = warmed(al.compile(build), scalar(1.0))
    assert step.costs()["c"].isfinite()
    assert step(scalar(-1.0)).isnan()
    return step, theta


def test_the_costs_of_a_replay_that_failed_a_check_are_refused():
    step, _ = failed_replay()
    with pytest.raises(ValueError, match="scale must be positive"):
        step.costs()


def test_saving_a_step_tells_of_a_failed_check_and_writes_the_whole_file(tmp_path):
    step, theta = failed_replay()
    with pytest.warns(Warning, match="save: .*scale must be positive"):
        step.save(tmp_path / "step", {"theta": theta})
    with pytest.raises(ValueError, match="scale must be positive"):
        al.Graph.check()
    loaded = al.LoadedStep.load(tmp_path / "step")
    assert loaded.trained()[0].equal(theta) and loaded(scale=scalar(1.0)).isfinite()
    with pytest.raises(RuntimeError, match="one of the model's checks"):
        loaded(scale=scalar(-1.0))


def test_a_thread_that_ends_leaves_its_checks_to_others():
    code = "threading.Thread(target=failing_step); t.start(); t.join(); time.sleep(0.5)"
    ended = run_python(f"import threading, time; t = {code}; al.Graph.check()")
    assert ended.returncode == 1 and "Normal: scale must be positive" in ended.stderr


def run_python(code):
    command = [sys.executable, "-c", f"from test_device_replays import *; {code}"]
    return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)


@pytest.mark.parametrize("fails", [False, True])
def test_the_end_of_the_program_reads_the_last_checks(fails):
    ended = run_python(
        "failing_step()" if fails else "warmed(chain(scalar(0.5)), scalar(1.0))(scalar(1.0))"
    )
    assert ended.returncode == 0
    assert ("a step failed a check: Normal: scale must be positive" in ended.stderr) == fails
