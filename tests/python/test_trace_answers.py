"""What a trace says of modules, lines, costs and gradients; decompose; and FindNaN."""

import contextlib
import gc
import inspect
import itertools
import threading
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import aleator as al
from aleator.distributions import Bernoulli, Normal


def next_line():
    caller = inspect.stack()[1]
    return f"{caller.filename}:{caller.lineno + 1}"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.ReLU())
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.body(x).exp())


def test_modules_and_parameters_have_names():
    net, other, x = Net(), Net(), torch.randn(5, 3)
    with al.Trace(skip="aten::detach") as trace:
        net(x).sum()
        other(x)
        net.head.bias.neg()
    assert [call.module for call in trace.calls] == [
        *("Net.body.0", "Net.body.1", "Net", "Net.head", None),
        *("Net#2.body.0", "Net#2.body.1", "Net#2", "Net#2.head", "Net.head"),
    ]
    assert trace.calls[0].parameters == ["Net.body.0.weight", "Net.body.0.bias"]
    assert "{parameter: Net.head.weight}" in trace.listing()
    assert not nn.modules.module._global_forward_hooks


def test_a_module_that_raises_is_left_and_none_is_kept_alive():
    net = Net()
    with al.Trace() as trace:
        with pytest.raises(RuntimeError):
            net(torch.ones(7))
        worker = threading.Thread(target=net, args=[torch.ones(3)])
        worker.start()
        worker.join()
        torch.ones(1)
        weight, net, worker = weakref.ref(net.head.weight), None, None
        gc.collect()
        assert weight() is None
    assert trace.calls[-1].module is None


def test_a_call_knows_the_line_that_made_it():
    class Passing(al.Mode):
        def handle(self, call):
            return call.run()

    x = torch.ones(3)
    with al.Trace() as trace, Passing():
        line = next_line()
        torch.distributions.Normal(x, x).log_prob(F.gelu(x))
    assert {call.line for call in trace.calls} == {line}
    with al.Trace(lines=False) as trace:
        x.neg()
    assert trace.calls[0].line is None


def attention(x):
    return F.scaled_dot_product_attention(x, x, x, dropout_p=0.1)


LAYERS = {
    "linear": (lambda: nn.Linear(6, 5), [4, 6]),
    "convolution": (lambda: nn.Conv2d(4, 6, 3, stride=2, groups=2), [4, 9, 9]),
    "transposed": (lambda: nn.ConvTranspose1d(4, 6, 3, stride=2), [4, 9]),
    "recurrent": (lambda: nn.GRU(6, 5, batch_first=True), [4, 6]),
    "einsum": (lambda: lambda x: torch.einsum("...ij,...kj->...ik", x, x), [4, 6]),
    "attention": (lambda: attention, [2, 4, 6]),
}


@pytest.mark.parametrize("plated", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_flops_are_those_of_torchs_counter_for_all_samples(name, plated):
    make, shape = LAYERS[name]
    layer, batch = make(), torch.randn(7, *shape, requires_grad=True)

    def step(plated):
        y = layer(al.independent(batch, 0, "data").unsqueeze(0) if plated else batch)
        al.unwrap(y[0] if isinstance(y, tuple) else y).sum().backward()

    with FlopCounterMode(display=False) as theirs:
        step(False)
    with al.FlopCounter() as counter, al.Trace(backward=True) as trace:
        step(plated)
    assert counter.flops == sum(call.flops for call in trace.calls) == theirs.get_total_flops() > 0


def test_a_graphs_backward_pass_counts_once():
    layer = nn.Linear(3, 2)
    for backward in False, True:
        with al.Trace(backward=backward) as trace:
            graph = al.Graph()
            graph.add_cost("cost", layer(al.independent(torch.ones(5, 3), 0, "data")).sum())
            graph.backward()
        assert sum(call.flops for call in trace.calls) == 2 * (2 * 5 * 3 * 2)


def test_bytes_count_all_samples_and_no_view():
    x, w = al.independent(torch.ones(5, 3), 0, "data"), torch.ones(1).expand(3)
    with al.Trace() as trace:
        (x * w).view(3, 1).t().double().add_(1)
    assert [call.bytes for call in trace.calls] == [60 + 4 + 60, 0, 0, 60 + 120, 120 + 120]


def test_peak_memory_is_the_allocators():
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Dropout(), nn.Flatten(), nn.Linear(8 * 14 * 14, 5))
    x, labels = torch.randn(6, 3, 16, 16), torch.randint(5, (6,))

    def step():
        F.cross_entropy(net(x), labels).backward()
        net.zero_grad()

    step()
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    with al.Trace(backward=True) as trace:
        step()
    expected = max(itertools.accumulate(event.nbytes() for event in events))
    assert max(call.peak_bytes for call in trace.calls) == expected


def test_the_table_has_each_module_with_those_inside_it():
    net = Net()
    with al.Trace(backward=True) as trace:
        net(torch.randn(5, 3)).sum().backward()
    rows = {
        line.rsplit(None, 6)[0]: line.split()[-3] for line in trace.table().splitlines() if line
    }
    assert [rows[name] for name in ("Net.body", "Net.head", "Net", "aten::linear")] == [
        "120",
        "80",
        "200",
        "200",
    ]
    assert rows["Net (backward)"] == rows["aten::mm (backward)"] == str(120 + 2 * 80)


def test_a_backward_call_knows_its_forward_call():
    net, graph = Net(), al.Graph()
    with al.Trace(backward=True, only="aten::mm", capacity=50) as trace:
        z = graph.sample("z", Bernoulli(torch.full([3], 0.5)), al.ScoreFunction(4))
        with al.NamedScope("decoder"):
            graph.add_cost("cost", net(z).sum())
        graph.backward()
    assert [call.forward.module for call in trace.calls] == ["Net.head", "Net.head", "Net.body.0"]
    forward = trace.calls[-1].forward
    assert (forward.name, forward.scopes, forward.forward) == ("aten::linear", ["decoder"], None)
    assert (forward.inputs[0].plates, forward.inputs[0].tags) == (["z (4)"], ["z"])


def test_the_backward_of_a_draw_knows_the_draw():
    logit = torch.zeros(3, requires_grad=True)
    with al.Trace(backward=True) as trace:
        graph = al.Graph()
        graph.add_cost(
            "cost", graph.sample("z", Normal(logit, logit.exp()), al.ScoreFunction(4)).sum()
        )
        graph.backward()
    forwards = [call.forward for call in trace.calls if call.forward]
    assert {call.arguments[0].value for call in forwards if call.kind == al.CallKind.draw} == {"z"}


class Parts(al.Mode):
    def __init__(self):
        self.seen = []

    def handle(self, call):
        self.seen.append((call.name, tuple(call.arguments[0].shape), call.is_composite))
        return call.decompose()


def test_decompose_shows_the_parts_to_its_own_mode_alone():
    x, w = al.independent(torch.ones(5, 3), 0, "data"), torch.ones(2, 3)
    with al.Trace() as trace, Parts() as outer, Parts() as inner:
        F.linear(x, w)
        w.neg()
    assert [call.name for call in trace.calls] == ["aten::linear", "aten::neg"]
    assert (
        inner.seen
        == outer.seen
        == [
            ("aten::linear", (3,), True),
            ("aten::t", (2, 3), False),
            ("aten::mm", (5, 3), False),
            ("aten::neg", (2, 3), False),
        ]
    )


def test_a_mode_may_change_a_part_and_keep_the_gradient():
    class Doubling(al.Mode):
        def handle(self, call):
            return call.run() * 2 if call.name == "aten::mm" else call.decompose()

    w = torch.ones(2, 3, requires_grad=True)
    with Doubling():
        y = F.linear(torch.ones(5, 3), w)
    y.sum().backward()
    assert y.unique().tolist() == [6] and w.grad.unique().tolist() == [5]


def test_a_counter_inside_a_compiled_step_hides_nothing_from_it():
    w = torch.ones(2, 3, requires_grad=True)

    def model(graph, x):
        with al.FlopCounter():
            graph.add_cost("cost", F.linear(x, w).sum())

    step = al.compile(model)
    assert [step(torch.full([3], float(i))).item() for i in range(5)] == [0, 6, 12, 18, 24]


def test_find_nan_names_the_call_the_sample_and_the_draws():
    x, graph = al.independent(torch.tensor([3.0, 2.0, 0.5]), 0, "data"), al.Graph()
    with pytest.raises(RuntimeError) as caught, al.FindNaN():
        z = graph.sample("z", Bernoulli(0.5), al.Enumerate())
        line = next_line()
        (x - z).log()
    assert str(caught.value).splitlines() == [
        "FindNaN: aten::log made a NaN at data[2], z[1], which depends on 'z'",
        f"  called at {line}",
    ]
    with pytest.raises(RuntimeError, match="aten::sqrt_ made a NaN"), al.FindNaN():
        torch.full([2], -1.0).sqrt_()


@pytest.mark.parametrize("by_grad", [False, True])
def test_find_nan_names_the_forward_call_of_a_gradient(by_grad):
    class Root(nn.Module):
        def forward(self, x):
            self.line = next_line()
            return x.sqrt()

    w, root, graph = torch.ones((), requires_grad=True), Root(), al.Graph()
    x = al.independent(torch.tensor([3.0, 0.0]), 0, "data")
    with pytest.raises(RuntimeError) as caught, al.FindNaN():
        z = graph.sample("z", Bernoulli(0.5), al.Enumerate())
        # An earlier infinity, which is masked, is not the one to blame.
        harmless = torch.where(x > 0, w * x, 0).sqrt()
        graph.add_cost("cost", root(w * (x + z)) + harmless)
        torch.autograd.grad(graph.surrogate(), w) if by_grad else graph.backward()
    assert str(caught.value).splitlines()[:3] == [
        "FindNaN: the gradient of aten::sqrt is infinite at data[1], z[0], which depends on 'z'",
        f"  called at {root.line}",
        "  in the module Root",
    ]
    assert w.grad is None


def test_find_nan_finds_the_nan_that_where_does_not_stop():
    w = torch.zeros(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="gradient of aten::log is NaN"), al.FindNaN():
        torch.where(w > 0, w.log(), 0).sum().backward()


def test_find_nan_lets_pass_what_does_no_harm():
    w = torch.zeros(3, requires_grad=True)
    data = torch.tensor([1.0, torch.nan, -1.0])

    def run(mode):
        with mode:
            missing = (data * 2).nan_to_num() + torch.full([3], torch.nan).nan_to_num()
            scores = w.masked_fill(data < 0, -torch.inf).softmax(0)
            graph, x = al.Graph(), al.independent(torch.tensor([1.0, -1.0]), 0, "data")
            with graph.mask(x > 0):
                graph.add_cost("masked", x.log() + w.sum())
            graph.add_cost("rest", w.norm() + (w**2).sum() + (scores * missing).sum())
            return torch.autograd.grad(graph.surrogate(), w)[0]

    torch.testing.assert_close(run(al.FindNaN()), run(contextlib.nullcontext()))


def test_find_nan_changes_nothing_in_a_checkpoint():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    with al.FindNaN():
        checkpoint(lambda y: y.exp().exp(), x, use_reentrant=False).sum().backward()
    torch.testing.assert_close(x.grad, (x.exp().exp() * x.exp()).detach())


NAN = torch.tensor([torch.nan, -1.0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.BatchNorm1d(1)(torch.tensor([[torch.inf], [1.0]])), "batch_norm made"),
        (lambda: NAN.log(), "log made"),
        (lambda: torch.log(-torch.ones(2), out=NAN.clone()), "log made"),
        (lambda: torch.ones(2, requires_grad=True).view(2).backward(NAN), "no operator made"),
        (lambda: Normal(0.0, 1.0, validate_args=False).icdf(torch.tensor(2.0)) + 1, "made a NaN"),
    ],
)
def test_find_nan_is_not_put_off_by_other_nans(make, message):
    with pytest.raises(RuntimeError, match=message), al.FindNaN():
        make()


@pytest.mark.parametrize("estimator", [al.GumbelSoftmax, al.GumbelEntmax, al.Rebar, al.ReinMax])
def test_find_nan_lets_an_estimator_mask_its_own(estimator):
    logits, graph = torch.zeros(3, requires_grad=True), al.Graph()
    with al.FindNaN():
        allowed = logits + torch.tensor([0, 0, -torch.inf])
        z = graph.sample("z", al.distributions.OneHotCategorical(logits=allowed), estimator())
        graph.add_cost("cost", z[0].square())
        graph.backward()
    assert logits.grad.isfinite().all()


def test_the_tools_pass_over_what_torch_compile_only_imagines():
    w = torch.ones(3, 4)
    with al.FindNaN(), al.FlopCounter() as counter:
        torch.compile(lambda x: (x @ w).sin(), backend="eager")(torch.ones(2, 3))
    assert counter.flops == 2 * 2 * 3 * 4
