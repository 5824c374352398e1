"""What a replay does beside its gradient, and the models that need more than a straight replay."""

import ctypes
import warnings

import numpy
import pytest
import torch
import torch.nn.functional as F
from compiled_steps import Counted, assert_trains_alike, history, no_inputs, uncompiled, variable
from torch import distributions as T
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
from aleator import distributions as D

pytestmark = pytest.mark.filterwarnings("error:compile")

TO_AN_INPUT = {
    "clamped through data": (lambda x: x.data.clamp_(-1, 1), None),
    "scaled under no_grad": (torch.no_grad()(lambda x: x.mul_(2)), None),
    "frozen": (lambda x: x.requires_grad_(False), None),
    "transposed": (torch.no_grad()(lambda x: x.t_()), "changes the shape"),
    "given other data": (lambda x: setattr(x, "data", x.data + 1), "changes the shape"),
}


@pytest.mark.parametrize("name", TO_AN_INPUT)
def test_an_input_ends_as_it_would_uncompiled(name, recwarn):
    change, reason = TO_AN_INPUT[name]

    def run(make_step):
        theta, count, seen = variable(0.3), torch.zeros(()), []

        def model(graph, x):
            change(x), count.add_(1)
            graph.add_cost("c", (theta * x[0]).sum())

        step = make_step(model)
        for number in range(5):
            x = torch.arange(4.0).view(2, 2).add(number).requires_grad_()
            seen += [step(x), x.detach(), x.grad, x._version > 0, x.requires_grad, count.clone()]
        return step, seen

    step, found = run(al.compile)
    assert_close(found, run(uncompiled)[1])
    assert reason in step.why_uncompiled if reason else not recwarn


@pytest.mark.parametrize("reads", [False, True])
def test_changes_to_a_container_reach_the_caller(reads):
    theta = variable(1.0)

    def model(graph, state, log):
        state["inner"]["h"] = state["inner"]["h"] + (theta.item() if reads else 1)
        log.append(state["x"])
        graph.add_cost("c", theta * state["inner"]["h"])

    step, log = al.compile(model), []
    state = {"x": (x := torch.ones(())), "inner": (inner := {"h": torch.zeros(())})}
    with pytest.warns(UserWarning, match="runs uncompiled"):
        assert [step(state, log=log) for _ in range(12)] == list(range(1, 13))
    assert state["inner"] is inner and inner["h"] == 12 and [t is x for t in log] == [True] * 12


def test_a_new_list_for_each_call_is_filled_in():
    theta, logs = variable(1.0), [[] for _ in range(5)]
    step = al.compile(lambda graph, log: log.append("ran") or graph.add_cost("c", theta))
    with pytest.warns(UserWarning, match="a list or a dict that it is given"):
        for log in logs:
            step(log)
    assert logs == [["ran"]] * 5


LAYOUTS = {
    "columns": lambda d: d[:, :2],
    "one column": lambda d: d[:, 0],
    "every other": lambda d: d[:, ::2],
    "rows": lambda d: d[1:],
    "transposed": lambda d: d.T,
    "expanded": lambda d: d[0].expand(2, 4),
    "windows": lambda d: d[0].unfold(0, 2, 1),
}


@pytest.mark.parametrize("flatten", [torch.flatten, torch.Tensor.contiguous])
def test_an_input_is_copied_or_viewed_as_its_layout_has_it(flatten):
    def run(make_step):
        theta, data = variable(1.0), torch.arange(12.0).view(3, 4)
        step = make_step(lambda graph, x: graph.add_cost("c", theta * flatten(x).sub_(1).sum()))
        return [(step(part(data)), data.clone()) for part in LAYOUTS.values() for _ in range(4)]

    assert_close(run(al.compile), run(uncompiled))


def test_an_input_keeps_its_class_attributes_and_twins():
    theta = variable(1.0)

    def model(graph, a, b):
        factor = getattr(a, "scale", 1) * (1 + (a is b)) * (1 + 4 * isinstance(a, nn.Parameter))
        graph.add_cost("c", theta * factor * (a + b))

    step, plain, scaled = al.compile(model), variable(1.0), variable(1.0)
    for scale in (3, 7):
        scaled.scale = scale
        for inputs in (
            (plain, plain),
            (plain, scaled),
            (scaled, plain),
            (nn.Parameter(plain), plain),
        ):
            for _ in range(4):
                found = []
                for way in (step, uncompiled(model)):
                    plain.grad = None
                    found.append((way(*inputs), plain.grad))
                assert_close(*found)


def test_a_given_draw_in_a_checkpoint_leaves_later_draws_their_numbers():
    def build():
        theta = variable(0.3)

        def part(graph, logit):
            return graph.score("a", D.Bernoulli(logits=logit), torch.ones(())) * logit.sin()

        def model(graph):
            x = checkpoint(part, graph, theta, use_reentrant=False)
            graph.add_cost("c", graph.sample("z", D.Normal(x, 1.0)).square())

        return model, [theta], no_inputs

    assert_trains_alike(build, recordings=2, steps=8)


def test_a_hook_on_an_activation():
    def build():
        theta = variable(0.3)

        def model(graph):
            (y := theta.exp()).register_hook(lambda gradient: -gradient)
            graph.add_cost("c", y.square())

        return model, [theta], no_inputs

    assert_trains_alike(build)


def test_an_input_that_the_model_makes_require_grad():
    step = al.compile(lambda graph, x: graph.add_cost("c", x.requires_grad_().square().sum()))
    for number in range(4):
        step(x := torch.full((2,), float(number)))
        assert_close(x.grad, 2 * x.detach())


@pytest.mark.parametrize("made", ["zeros", "computed", "outside"])
def test_a_write_through_a_pointer_is_found_before_any_replay(made):
    theta, kept = variable(1.0), torch.zeros(())

    def model(graph, x):
        out = {
            "zeros": lambda: torch.zeros(()),
            "computed": lambda: x * 0,
            "outside": lambda: kept,
        }[made]()
        # As a launcher that is written in C takes it, so that no profiler sees the call.
        source, target = map(torch.Tensor.data_ptr, (x, out))
        ctypes.memmove(target, source, 4)
        graph.add_cost("c", theta * out)

    step = al.compile(model)
    with pytest.warns(UserWarning, match="through a pointer"):
        assert [step(x) for x in torch.arange(1.0, 7)] == list(range(1, 7))


UNUSED = {
    "out of bounds": lambda x: torch.ones(2)[x.long()],
    "ZeroDivisionError": lambda x: 7 // (2 - x.long()),
    "between 0 and 1": lambda x: F.binary_cross_entropy(x, torch.ones(1)),
    "not positive-definite": lambda x: torch.linalg.cholesky((2 - x).diag()),
}


@pytest.mark.parametrize("words", UNUSED)
def test_an_error_in_code_that_nothing_uses(words):
    theta, unused = variable(1.0), UNUSED[words]
    step = al.compile(lambda graph, x: (unused(x), graph.add_cost("c", theta))[1])
    for _ in range(3):
        step(torch.ones(1))
    with pytest.raises((RuntimeError, IndexError), match=words):
        step(torch.full((1,), 2.0))
    assert theta.grad == 3


SAMPLERS = {
    "bernoulli": lambda t: torch.bernoulli(t.sigmoid()),
    "normal": lambda t: torch.normal(t, 1.0),
    "Bernoulli": lambda t: T.Bernoulli(logits=t).sample(),
    "Categorical": lambda t: T.Categorical(logits=t * torch.arange(2)).sample(),
    "Gamma": lambda t: T.Gamma(t, 1.0).sample(),
    "Exponential": lambda t: T.Exponential(t).sample(),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_that_would_lose_its_gradient(name):
    theta, draw = variable(0.5), SAMPLERS[name]

    def model(graph, parameter=theta):
        graph.add_cost("c", draw(parameter) + theta)

    with pytest.raises(RuntimeError, match=r"cost 'c' depends on aten::.*graph.sample"):
        al.compile(model)()

    def scoped(graph):
        with graph:
            model(graph)

    def only_shown(graph):
        graph.add_cost("c", theta)
        return draw(theta)

    for way_out in (scoped, lambda graph: model(graph, theta.detach()), only_shown):
        assert al.compile(way_out).verify()


def test_samplers_whose_gradient_is_accounted_for():
    theta = variable(0.5)

    def scored(graph):
        policy = T.Bernoulli(logits=theta)
        graph.add_cost("c", graph.score("a", policy, policy.sample()))

    def by_hand(graph):
        action = (policy := T.Bernoulli(logits=theta)).sample()
        graph.add_cost("c", action)
        graph.add_loss("reinforce", policy.log_prob(action) * action)

    def pathwise(graph):
        graph.add_cost("c", T.Gamma(theta, 1.0).rsample() + T.Beta(theta, 1.0).rsample())

    assert all(al.compile(model).verify() for model in (scored, by_hand, pathwise))


def episodes(body, particles, steps=150, ends_late=False):
    def build():
        theta, holder = variable(-1.0, 0.3), nn.Module()
        holder.register_buffer("count", torch.zeros(()))

        def model(graph):
            going, x, rounds = torch.tensor(True), torch.zeros((), dtype=torch.float64), 0
            while al.any_sample(going) and not (ends_late and rounds == 6):
                with graph.mask(going):
                    x = x + graph.sample("move", D.Normal(theta[1], 1.0)) * going
                    graph.add_cost("time", 1 + x.square())
                    going = going & (
                        graph.sample("stop", D.Bernoulli(logits=theta[0] * 0 - 1 + theta[1] / 9))
                        == 0
                    )
                body(holder.count)
                rounds += 1
            if not ends_late:
                with graph.mask(~going):
                    graph.add_cost("end", graph.sample("last", D.Normal(x, 1.0)).sin())

        return model, [theta], no_inputs, holder

    return assert_trains_alike(build, particles, steps, recordings=None)


@pytest.mark.parametrize("ends_late", [False, True])
@pytest.mark.parametrize("particles", [1, 8])
def test_a_loop_that_any_sample_ends(particles, ends_late):
    step = episodes(lambda _: None, particles, ends_late=ends_late)
    # Of 150 lengths, 5.6 are the longest so far on average, with a deviation of 2.
    assert not step.why_uncompiled and step.recordings <= 12 and step.runs < 50


@pytest.mark.parametrize("fuse", [False, True])
def test_a_loop_stops_early_forwards_and_backwards(fuse):
    theta = variable(0.3, -0.2)

    def model(graph, length):
        x, t = torch.zeros(2, dtype=torch.float64), torch.zeros(())
        while al.any_sample(t < length):
            with graph.mask(t < length):
                # `roll` stays a call of libtorch in both passes, so the profiler counts the rounds.
                x = (x + theta).roll(1, 0).tanh() + graph.sample("z", D.Bernoulli(logits=x + theta))
                graph.add_cost("c", x.square().sum())
            t = t + 1

    step = al.compile(model, particles=5, fuse=fuse)
    for length in (60, 60, 60, 3, 3, 30, 30):
        step(torch.tensor(length))

    def rolls(length):
        outcomes = []
        for way in (uncompiled(model, 5), step):
            torch.manual_seed(length)
            theta.grad = None
            with torch.autograd.profiler.profile() as profile:
                outcomes.append((way(torch.tensor(length)), theta.grad, torch.rand(())))
        assert_close(*outcomes)
        return sum(event.name == "aten::roll" for event in profile.function_events)

    # A few rounds at each end of each loop are unlike the others, and always run.
    assert rolls(60) == 120 and rolls(30) <= 80 and rolls(3) <= 26 and step.recordings == 1


@pytest.mark.parametrize("calls_apart", [0, 3])
def test_inputs_that_share_memory_by_way_of_numpy(calls_apart):
    step = al.compile(lambda graph, x, y: graph.add_cost("c", x.add_(1).sum() + y.sum()))
    with torch.no_grad():
        for _ in range(calls_apart):
            assert step(torch.zeros(2), torch.zeros(2)) == 2
        with pytest.warns(UserWarning, match="an input shares"):
            for x in torch.zeros(3, 2):
                assert step(x, torch.from_numpy(x.numpy())) == 4


def test_an_input_with_nan_is_not_written_back(tmp_path):
    numpy.array([numpy.nan, 1.0]).tofile(tmp_path / "data")
    with warnings.catch_warnings(action="ignore"):
        read_only = torch.from_numpy(numpy.memmap(tmp_path / "data", numpy.float64, "r"))
    theta = variable(0.5)
    step = al.compile(lambda graph, x: graph.add_cost("c", theta * x.nan_to_num().sum()))
    assert [step(read_only).item() for _ in range(3)] == [0.5] * 3


def test_a_loop_with_work_outside_its_mask_is_never_padded():
    with pytest.warns(UserWarning, match="what it does after any_sample"):
        episodes(lambda count: count.add_(1), 8)


def test_a_number_from_any_sample_is_never_frozen():
    def build():
        theta = variable(0.3)

        def model(graph, x):
            graph.add_cost("c", theta * (2 if al.any_sample(x > 0) else 1))

        return model, [theta], lambda _: [torch.randn(2)]

    with pytest.warns(UserWarning, match="what it does after any_sample"):
        assert_trains_alike(build, steps=400, recordings=None)


def test_labels_one_hot_and_noise_of_a_tensors_shape():
    def build():
        theta = variable(0.3, -0.2, 0.1)

        def model(graph):
            with torch.profiler.record_function("model"):
                z = graph.sample("z", D.Categorical(logits=theta))
                noise = torch.rand_like(theta) + torch.randn_like(theta)
                graph.add_cost("c", (F.one_hot(z, 3) * (theta + noise)).sum())

        return model, [theta], no_inputs

    assert_trains_alike(build, particles=4)


def test_a_step_under_no_grad_filters_and_predicts():
    moves, means = torch.randn(3, 3, requires_grad=True), torch.randn(3, requires_grad=True)

    def model(graph, series, scored):
        logits = moves[0]
        for x in series:
            z = graph.sample("z", D.Categorical(logits=logits), al.Marginalize())
            graph.observe("x", D.Normal(means[z], 1.0), x)
            logits = moves[z]
        if scored:
            graph.add_cost("nll", -graph.log_marginal())
        return graph.posterior(z)

    for scored in (True, False):
        step = al.compile(counted := Counted(model))
        for series in torch.randn(5, 4):
            with torch.no_grad():
                cost, expected = step(series, scored), model(graph := al.Graph(), series, scored)
                assert_close(cost, graph.surrogate() if scored else torch.zeros(()))
            assert_close(step.result, expected)
        assert counted.runs == 2 and moves.grad is None
    step(series, True)
    assert moves.grad.any()


def test_a_hook_after_the_gradient_runs_in_each_step():
    theta, seen = variable(1.0), []
    theta.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.item()))
    step = al.compile(model := Counted(lambda graph: graph.add_cost("c", 2 * theta)))
    for _ in range(5):
        step()
    assert seen == [2, 4, 6, 8, 10] and model.runs == 2


def test_a_first_step_that_sets_its_parameters_up():
    def build():
        norm = nn.Module()
        norm.shift, norm.is_ready = nn.Parameter(torch.zeros(2)), False

        def model(graph, x):
            if not norm.is_ready:
                norm.shift.data.copy_(x)
                norm.is_ready = True
            graph.add_cost("c", (x - norm.shift).square().sum())

        return model, [norm.shift], lambda _: [torch.randn(2)]

    assert_trains_alike(build, steps=8, recordings=2)


def test_a_setting_of_torchs_that_chooses_an_operator():
    theta = torch.randn(1, 1, 4, 8, requires_grad=True)
    step = al.compile(
        lambda graph: graph.add_cost("c", F.scaled_dot_product_attention(theta, theta, theta).sum())
    )
    step(), step()
    fused = step.program.operators()
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        step()
    assert step.recordings == 2 and step.program.operators() != fused


def test_an_outside_tensor_that_is_transposed_in_place():
    def build():
        theta, table = variable(0.3), torch.tensor([[0.0, 1.0], [2.0, 0.0]])
        return lambda graph: graph.add_cost("c", theta * table.t_()[0, 1]), [theta], no_inputs

    with pytest.warns(UserWarning, match="changes the shape or the memory"):
        found = history(build, al.compile, 6)[1]
    assert_close(found, history(build, uncompiled, 6)[1])
