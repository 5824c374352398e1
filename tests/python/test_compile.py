"""A compiled step against the same step uncompiled, from the same random numbers."""

import copy
import dataclasses
import enum
import os
import random
import shutil
import threading
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from compiled_steps import assert_trains_alike, history, no_inputs, uncompiled, variable
from test_device import ESTIMATORS
from test_distributions import FAMILIES
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
from aleator import distributions as D

pytestmark = pytest.mark.filterwarnings("error:compile")


PADDED = {
    "Normal": lambda x: D.Normal(x, 1.0),
    "torch's Normal": lambda x: torch.distributions.Normal(x, 1.0),
    "Poisson": lambda x: D.Poisson(x.exp()),
    "Bernoulli": lambda x: D.Bernoulli(logits=x),
}


@pytest.mark.parametrize("family", PADDED)
@pytest.mark.parametrize("given", [False, True], ids=["observe", "score"])
def test_padding_under_a_mask(family, given):
    def build():
        means, moves = torch.randn(3, requires_grad=True), torch.randn(3, 3, requires_grad=True)

        def model(graph, series):
            data = al.Plate("data", 4)
            logits = al.expand(moves[0], data)
            for x in al.independent(series, 0, data):
                with graph.mask(~x.isnan()):
                    z = graph.sample(
                        "z", D.Categorical(logits=logits), None if given else al.Marginalize()
                    )
                    (graph.score if given else graph.observe)("x", PADDED[family](means[z]), x)
                    if given:
                        graph.add_cost("cost", z + x.nan_to_num())
                logits = moves[z]
            if not given:
                graph.add_cost("nll", -graph.log_marginal())

        def inputs(_):
            return (torch.rand(4, 5).round().where(torch.rand(4, 5) < 0.7, torch.nan),)

        return model, [means, moves], inputs

    assert_trains_alike(build)


EVERY_ESTIMATOR = ESTIMATORS | {
    "annealed": (lambda _: al.GumbelSoftmax(2.0, anneal_rate=0.3), lambda t: D.Bernoulli(logits=t)),
    "counts": (lambda _: al.ScoreFunction(2), lambda t: D.Binomial(40, logits=t)),
}
LEARN = ("MovingAverage", "Learned", "Rebar", "Relax", "Lax", "annealed")


@pytest.mark.parametrize("particles", [1, 3])
@pytest.mark.parametrize("name", EVERY_ESTIMATOR)
def test_every_estimator(name, particles):
    def build():
        theta, (make_estimator, family) = variable(0.3, -0.5, 0.8), EVERY_ESTIMATOR[name]
        estimator = make_estimator("cpu")

        def model(graph, data):
            x = al.independent(data, 0, "data")
            z = graph.sample("z", family(theta + x), estimator)
            cost = ((z - x).square() * theta).sum().sin()
            if name in ("Vimco", "DoublyReparameterized"):
                cost = -al.logsumexp(cost, graph.plate_of(z))
            graph.add_cost("c", cost)

        return model, [theta], lambda _: [torch.randn(2, 3).double()], estimator

    # The number of distinct samples is a shape.
    recordings = None if name == "Deduplicated" else 2 if name in LEARN else 1
    assert_trains_alike(build, particles, recordings=recordings)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", FAMILIES)
def test_every_distribution(name):
    def build():
        keywords = {
            key: torch.tensor(value, requires_grad=True) if isinstance(value, list) else value
            for key, value in FAMILIES[name][0].items()
        }
        weight = variable(0.5)

        def model(graph):
            z = graph.sample("z", getattr(D, name)(**keywords))
            graph.add_cost("c", (z * weight).sin().sum())

        return model, [weight, *(t for t in keywords.values() if torch.is_tensor(t))], no_inputs

    torch.manual_seed(0)
    step = al.compile(build()[0], particles=3)
    for _ in range(3):
        verdict = step.verify(tolerance=1e-8)
        assert verdict, verdict.message


def simulator(estimator, family, merging):
    def build():
        theta = variable(0.3, -0.2)

        def model(graph):
            x = torch.full((), 3.0, dtype=torch.float64)
            for _ in range(8):
                with graph.mask(x < 7):
                    born = graph.sample("born", family(theta[0] - x / 4), estimator)
                    left = graph.sample("left", D.Binomial(x, logits=theta[1] + 1), estimator)
                    graph.add_cost("x", (born + left) ** 2)
                x = al.merge(born + left) if merging else born + left

        return model, [theta], no_inputs

    return build


@pytest.mark.parametrize(
    ("estimator", "family", "merging"),
    [
        (al.Coupled(2), lambda t: D.Poisson(t.exp()), False),
        (al.Coupled(), lambda t: D.Bernoulli(logits=t), True),
        (al.Smoothed(), lambda t: D.Poisson(t.exp()), False),
        (al.ScoreFunction(), lambda t: D.Geometric(logits=-t), False),
        (al.Marginalize(), lambda t: D.Bernoulli(logits=t), True),
    ],
    ids=repr,
)
def test_simulators(estimator, family, merging):
    particles = 1 if isinstance(estimator, al.Marginalize) else 5
    assert_trains_alike(simulator(estimator, family, merging), particles)


@pytest.mark.parametrize("library", [D, torch.distributions])
def test_a_hidden_markov_model(library):
    def build():
        moves, means = (torch.randn(shape).double().requires_grad_() for shape in ([4, 4], [4]))

        def model(graph, series):
            data = al.Plate("sequences", len(series))
            logits = al.expand(moves[0], data)
            for x in al.independent(series, 0, data):
                z = graph.sample("z", library.Categorical(logits=logits), al.Marginalize())
                graph.observe("x", library.Normal(means[z], 1.0), x)
                logits = moves[z]
            graph.add_cost("nll", -graph.log_marginal())

        return model, [moves, means], lambda _: [torch.randn(3, 10).double()]

    assert_trains_alike(build)


class Layers(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.front = nn.Sequential(nn.Linear(6, width), nn.BatchNorm1d(width), nn.Dropout(0.3))
        self.convolution, self.lstm = nn.Conv1d(1, 2, 3), nn.LSTM(2, 4)
        self.embedding, self.norm = nn.Embedding(4, 6), nn.LayerNorm(6)

    def forward(self, graph, images):
        hidden = self.convolution(self.front(images)[:, None]).permute(2, 0, 1)
        data = al.Plate("data", len(images))
        logits = al.independent(self.lstm(hidden)[0][-1], 0, data)
        z = graph.sample("z", torch.distributions.Categorical(logits=logits), al.ScoreFunction(3))
        error = F.gelu(self.norm(self.embedding(z))) - al.independent(images, 0, data)
        graph.add_cost("error", error.square().sum())


@pytest.mark.parametrize(("width", "batch"), [(8, 4), (64, 300)])
def test_common_layers_with_buffers_and_dropout(width, batch):
    def build():
        layers = Layers(width).double()
        return layers, list(layers.parameters()), lambda _: [torch.randn(batch, 6).double()], layers

    assert_trains_alike(build, steps=4)


def test_bfloat16_autocast_and_a_checkpoint():
    def build():
        first, second = nn.Linear(5, 4), nn.Linear(4, 5)

        def part(graph, x):
            z = graph.sample("z", D.Bernoulli(logits=first(x)), al.ScoreFunction(2))
            return second(z).tanh()

        def model(graph, batch):
            x = al.independent(batch, 0, "data")
            with torch.autocast("cpu", torch.bfloat16):
                y = checkpoint(part, graph, x, use_reentrant=False)
                graph.add_cost("error", (y - x).square().sum())

        return model, [*first.parameters(), *second.parameters()], lambda _: [torch.randn(3, 5)]

    assert_trains_alike(build, steps=3, atol=2e-2, rtol=2e-2)


def test_a_scope_and_a_policy_with_a_critic():
    def build():
        theta = variable(0.3, -0.5, 0.1)

        def model(graph, states, actions):
            time = al.Plate("time", len(states), ordered=True)
            s, a = al.wrap(states, [time]), al.wrap(actions, [time])
            graph.score("a", D.Bernoulli(logits=theta[0] * s), a, al.Critic(theta[1] * s, 0.9, 0.8))
            graph.add_cost("cost", (a - s) ** 2)
            with graph:
                noise = torch.distributions.Normal(theta[2], 1).rsample()
                graph.add_cost("noise", torch.bernoulli(theta[2].sigmoid()) * noise)

        return model, [theta], lambda _: [torch.randn(5).double(), torch.randn(5).gt(0).double()]

    assert_trains_alike(build)


def coin_model(theta):
    def model(graph, x):
        z = graph.sample("z", D.Bernoulli(logits=theta * x.mean()), al.ScoreFunction(4))
        graph.add_cost("c", z * x.sum() + theta**2)

    return model


def test_inputs_of_other_kinds_record_again_in_a_bounded_cache():
    kinds = [
        lambda: torch.randn(3).double(),
        lambda: torch.randn(4).double(),
        lambda: torch.randn(3),
        lambda: torch.randn(3).double().requires_grad_(),
        lambda: torch.randn(9).double()[2::3],
    ]

    def build():
        theta = variable(0.3)
        return coin_model(theta), [theta], lambda number: [kinds[number % 5]()]

    assert_trains_alike(build, steps=15, recordings=5, atol=1e-6, rtol=1e-6)
    step = al.compile(coin_model(variable(0.3)), max_recordings=2)
    for size in (1, 2, 1, 3, 1, 2):
        step(torch.ones(size))
    assert step.recordings == 4
    with pytest.warns(UserWarning, match="each call would record again"):
        for size in range(4, 20):
            step(torch.ones(size))
    assert step.recordings < 10


def test_an_input_gets_its_gradient_and_its_writes():
    def build():
        theta, weight, counter = variable(0.3), variable(1.0, 2.0), nn.Module()
        counter.register_buffer("count", torch.zeros(()))

        def model(graph, x, count):
            coin_model(theta)(graph, x * count.add_(1).clone())

        return model, [theta, weight], lambda _: [weight.sin(), counter.count], counter

    assert_trains_alike(build)


scale = 1.0


def test_it_sees_python_state_change():
    global scale
    layer, offset, settings = nn.Linear(2, 2), torch.zeros(()), {"power": 2}
    net = nn.Sequential(layer, nn.Dropout(0.5))

    def model(graph, x, shift=0.0):
        y = net(x["x"]) * scale + offset + shift
        graph.add_cost("c", y.pow(settings["power"]).sum())

    step, x = al.compile(model), {"x": torch.ones(2)}

    def assert_up_to_date(recordings, **keywords):
        for _ in range(2):
            torch.manual_seed(1)
            found = step(x, **keywords)
            torch.manual_seed(1)
            assert_close(found, uncompiled(model)(x, **keywords))
        assert step.recordings == recordings

    assert_up_to_date(1)
    offset.fill_(1)
    layer.load_state_dict(nn.Linear(2, 2).state_dict())
    assert_up_to_date(1)
    net.eval()
    assert_up_to_date(2)
    net.train()
    assert_up_to_date(2)
    changes = [
        lambda: globals().update(scale=3.0),
        lambda: settings.update(power=3),
        lambda: setattr(net[1], "p", 0.2),
        lambda: setattr(layer, "bias", nn.Parameter(torch.ones(2))),
        lambda: setattr(layer.weight, "data", torch.ones(2, 2)),
        lambda: layer.weight.requires_grad_(False),
    ]
    for recordings, change in enumerate(changes, 3):
        change()
        assert_up_to_date(recordings)
    offset = torch.full((), 5.0)
    assert_up_to_date(9)
    assert_up_to_date(10, shift=0.5)
    scale = 1.0


annealed = 1.0
Phase = enum.Enum("Phase", "warm main")


@dataclasses.dataclass(slots=True)
class Slotted:
    x: float = 1.0


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return -reversal * gradient


reversal = 1.0


class Settled(nn.Module):
    default = 1.0

    def __init__(self):
        super().__init__()
        self.layers, self.activation = nn.Sequential(nn.Linear(2, 2)), torch.sin
        self.prior, self.phase, self.slotted = D.Normal(0.0, 1.0), Phase.warm, Slotted()
        self.number, self.table, self.pair = np.float32(1), {}, (1.0, 2.0)

    def helper(self, y):
        return y * annealed * self.default * getattr(self, "later", 1.0) * self.table.get("k", 1.0)

    def forward(self, x):
        y = self.helper(self.activation(Reversal.apply(self.layers(x)))) * self.slotted.x
        return self.prior.log_prob(y * float(self.number) * self.pair[1] + self.phase.value).sum()


CHANGES = {
    "object": lambda m, _: setattr(m, "prior", D.Normal(2.0, 1.0)),
    "global of a method": lambda _, patch: patch.setitem(globals(), "annealed", 2.0),
    "global of a backward": lambda _, patch: patch.setitem(globals(), "reversal", 2.0),
    "class attribute": lambda _, patch: patch.setattr(Settled, "default", 2.0),
    "shadowing attribute": lambda m, _: setattr(m, "default", 2.0),
    "new attribute": lambda m, _: setattr(m, "later", 2.0),
    "new key": lambda m, _: m.table.update(k=2.0),
    "new layer": lambda m, _: m.layers.append(nn.Tanh()),
    "new hook": lambda m, _: m.layers.register_forward_hook(lambda *call: 2 * call[2]),
    "NumPy number": lambda m, _: setattr(m, "number", np.float32(2)),
    "slot": lambda m, _: setattr(m.slotted, "x", 2.0),
    "enum": lambda m, _: setattr(m, "phase", Phase.main),
    "tuple": lambda m, _: setattr(m, "pair", (1.0, 3.0)),
    "function": lambda m, _: setattr(m, "activation", torch.cos),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_records_again_after(change, monkeypatch):
    module = Settled()
    step = al.compile(lambda graph: graph.add_cost("c", module(torch.ones(2))))
    assert step.verify() and step.recordings == 1
    CHANGES[change](module, monkeypatch)
    assert step.verify() and step.recordings == 2


def test_what_the_model_does_not_name_may_change():
    class Trainer:
        def __init__(self):
            self.theta, self.log = variable(0.3), Slotted()

        def model(self, graph):
            graph.add_cost("c", self.theta.sin())

    trainer = Trainer()
    step = al.compile(trainer.model)
    for _ in range(3):
        trainer.log = Slotted(step().item())
    assert step.recordings == 1


@pytest.mark.parametrize("written", ["input", "buffer"])
@pytest.mark.parametrize("given", ["twice", "whole", "row"])
def test_a_write_reaches_each_tensor_on_the_same_memory(given, written):
    def build():
        theta, holder = variable(0.3), nn.Module()
        holder.register_buffer("state", torch.ones(2, 2))

        def model(graph, a, b):
            other = b if given == "twice" else holder.state
            (a if written == "input" else other).mul_(1.5)
            graph.add_cost("c", (theta * (a.sum() + 2 * other.sum())).sin())

        def inputs(_):
            a = holder.state[1] if given == "row" else holder.state
            return a, a if given == "twice" else torch.ones(2)

        return model, [theta], inputs, holder

    with pytest.warns(UserWarning, match="an input shares"):
        found = history(build, al.compile, 4)[1]
    assert_close(found, history(build, uncompiled, 4)[1])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_one_hot_and_a_scripted_module():
    def build():
        net = torch.jit.trace(nn.Sequential(nn.Linear(3, 2), nn.Tanh()), torch.ones(3))

        def model(graph, classes):
            graph.add_cost("c", net(F.one_hot(classes, 3).float()).sum())

        return model, list(net.parameters()), lambda _: [torch.randint(3, (4,))]

    step = assert_trains_alike(build, recordings=2)
    with pytest.raises(RuntimeError, match="Class values must be"):
        step(torch.tensor([0, 1, 2, -1]))


def test_sparse_gradients():
    table = nn.Embedding(4, 2, sparse=True)
    step = al.compile(lambda graph, rows: graph.add_cost("c", table(rows).sum()))
    with pytest.warns(UserWarning, match="sparse"):
        step(torch.tensor([1]))
    step(torch.tensor([1]))
    assert table.weight.grad.is_sparse and table.weight.grad.to_dense()[:, 0].tolist() == [
        0,
        2,
        0,
        0,
    ]


def test_what_only_the_first_step_makes():
    def build():
        layer = nn.LazyLinear(2, dtype=torch.float64)

        def model(graph, x):
            graph.add_cost("c", graph.sample("z", D.Normal(layer(x), 1)).square().sum())

        return model, list(layer.parameters()), lambda _: [torch.randn(3).double()]

    assert_trains_alike(build, recordings=2)


def test_a_loaded_estimator_and_the_graphs_own_generator():
    theta, baseline, generator = variable(0.3), al.MovingAverage(), torch.Generator()

    def model(graph):
        z = graph.sample("z", D.Bernoulli(logits=theta), al.ScoreFunction(1, baseline))
        graph.add_cost("c", 5 + z)

    step, runs = al.compile(model, generator=generator), []
    step()
    saved, standard = copy.deepcopy(baseline.state_dict()), torch.get_rng_state()
    for _ in range(2):
        baseline.load_state_dict(saved)
        generator.manual_seed(3)
        theta.grad = None
        runs.append([[step() for _ in range(20)], theta.grad.clone()])
    assert_close(*runs)
    assert len({float(cost) for cost in runs[0][0]}) == 2
    assert torch.equal(standard, torch.get_rng_state())


def test_a_failed_check_gives_the_usual_error_and_changes_nothing():
    theta, count = variable(0.3), torch.zeros(())

    def model(graph, p):
        count.add_(1)
        graph.add_cost("c", theta * graph.sample("z", D.Bernoulli(probs=p)) / p)

    step = al.compile(model)
    for _ in range(2):
        step(torch.tensor(0.5))
    before = theta.grad.clone()
    with pytest.raises(ValueError, match=r"probs must lie in \[0, 1\]"):
        step(torch.tensor(1.5))
    with pytest.raises(RuntimeError, match="the cost 'c' is NaN"):
        step(torch.tensor(0.0))
    assert count == 4 and theta.grad == before
    step(torch.tensor(0.5))
    assert count == 5 and step.recordings == 1


def test_a_guard_that_sometimes_fails_leaves_the_noise_alone():
    def build():
        theta = variable(0.3, 0.5)

        # The derivative of a product takes another path where a factor is 0.
        def model(graph):
            z = graph.sample("z", D.Bernoulli(probs=torch.tensor(0.7)))
            graph.add_cost("c", (theta * z).prod())

        return model, [theta], no_inputs

    with warnings.catch_warnings(action="ignore"):
        assert_trains_alike(build, steps=40, recordings=None)


class Carrier(nn.Module):
    def forward(self, x):
        self.last = x + getattr(self, "last", 0)
        return self.last


def obstacles():
    carrier, log, other, count = Carrier(), [], torch.Generator().manual_seed(0), 0
    weight, hooked = variable(2.0), variable(2.0)
    beforehand, numbers = weight.view(1), np.ones(3)
    hooked.register_hook(lambda gradient: 2 * gradient)

    def counting(x):
        nonlocal count
        count += 1
        return x * count

    first, second, late = torch.tensor(1.0), torch.tensor(2.0), 0

    def swapping(x):
        nonlocal first, second
        first, second = second, first
        return x * first

    def changing_late(x):
        nonlocal late
        late += 1
        return x if late < 4 else -x

    def catching(x):
        try:
            return x.view(7)
        except RuntimeError:
            return x

    return {
        "as item": lambda x: x * x[0].item(),
        "and `if` do": lambda x: x if x.sum() > 0 else -x,
        "as tolist": lambda x: x * x.tolist()[0],
        "reads a tensor's": lambda x: torch.tensor([x[0], x[1]]),
        "follows the data": lambda x: x[x > 0],
        "black box": lambda x: al.deterministic(torch.sin)(al.tag(x, "x")),
        "keeps a tensor": carrier,
        "attribute or a list": lambda x: log.append(x + 1) or x,
        "keeps one of its inputs": lambda x: log.append(x) or x * len(log),
        "changes 'count'": counting,
        "changes 'first'": swapping,
        "changes 'late'": changing_late,
        "tensor_indices_or_sections": lambda x: x.tensor_split(x.argmax().view(1))[1].sum(),
        "in aten::quantile": lambda x: x.quantile(x[0].sigmoid()),
        "Python's or NumPy's": lambda x: x * random.random(),
        "as from NumPy": lambda x: x * torch.from_numpy(numbers.__iadd__(1)),
        "generator of its own": lambda x: x + torch.rand(3, generator=other),
        "seeds or restores": lambda x: checkpoint(
            lambda y: F.dropout(y).sin(), x * weight, use_reentrant=False
        ),
        "reentrant checkpoint": lambda x: checkpoint(torch.sin, x * weight, use_reentrant=True),
        "calls backward itself": lambda x: (weight**2).backward() or x,
        "has a hook": lambda x: x * hooked,
        "beforehand": lambda x: x * beforehand,
        "sparse": lambda x: x.to_sparse().to_dense(),
        "another dtype": lambda x: x.view(torch.int64).sign() * x,
        "threw": catching,
    }, [weight, hooked]


@pytest.mark.parametrize("reason", obstacles()[0])
def test_what_cannot_be_replayed_runs_uncompiled_and_says_why_once(reason):
    def build():
        random.seed(0)
        theta, (functions, parameters) = variable(0.3), obstacles()
        function = functions[reason]

        def model(graph, x):
            coin_model(theta)(graph, function(x))

        return model, [theta, *parameters], lambda _: [torch.randn(3).double().abs()]

    def run(make_step):
        return history(build, make_step, 5)

    with pytest.warns(UserWarning, match="runs uncompiled.*" + reason) as caught:
        step, found = run(al.compile)
    assert len(caught) == 1 and reason in step.why_uncompiled and step.program is None
    assert_close(found, run(uncompiled)[1])
    assert reason in step.verify(torch.ones(3).double()).message


def test_verify_finds_state_that_no_guard_sees(tmp_path):
    theta, link = variable(0.3), str(tmp_path / "link")

    def hide(number):
        os.symlink(str(number), link + "new")
        os.replace(link + "new", link)

    hide(1)
    step = al.compile(lambda graph: graph.add_cost("c", (theta * int(os.readlink(link))).sin()))
    assert step.verify() and theta.grad is None
    hide(2)
    verdict = step.verify()
    assert not verdict and "the cost" in verdict.message
    reversed_gradient = al.compile(
        lambda graph: graph.add_cost("c", (theta - theta.detach()) * int(os.readlink(link)))
    )
    assert reversed_gradient.verify()
    hide(-2)
    assert "the gradient of a parameter" in reversed_gradient.verify().message


def test_threads_share_a_step_and_its_parameters():
    theta = variable(1.0, 2.0)
    step = al.compile(lambda graph, x: graph.add_cost("c", (theta * x).sum()))

    def work(x):
        for _ in range(500):
            assert step(x) == 3 * x

    threads = [threading.Thread(target=work, args=(torch.tensor(x),)) for x in (1.0, 4.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert theta.grad.tolist() == [2500, 2500]


def test_a_replay_and_an_uncompiled_thread_share_a_parameter():
    # Wide, so that a thread spends much of its time adding to the gradient.
    theta, rounds = torch.zeros(1 << 20, requires_grad=True), 300

    def model(graph):
        graph.add_cost("c", theta.sum())

    compiled = al.compile(model)
    compiled()
    theta.grad.zero_()
    start = threading.Barrier(2)

    def work(step):
        start.wait()
        for _ in range(rounds):
            step()

    threads = [threading.Thread(target=work, args=(s,)) for s in (compiled, uncompiled(model))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert compiled.recordings == 1 and compiled.program is not None
    assert theta.grad.unique().tolist() == [2 * rounds]


def test_torch_compile_inside_a_step_and_on_tracked_tensors():
    def build():
        layer = torch.compile(nn.Linear(3, 3).double(), backend="aot_eager")

        def model(graph, x):
            z = graph.sample("z", D.Bernoulli(logits=layer(x)), al.ScoreFunction(2))
            graph.add_cost("c", layer(z).square().sum())

        return model, list(layer.parameters()), lambda _: [torch.randn(3).double()]

    assert_trains_alike(build, steps=3)


@pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
def test_inductor():
    def build():
        theta, norm = variable(0.3, -0.5, 0.8), nn.BatchNorm1d(3).double()

        def model(graph, data):
            x = al.independent(norm(data), 0, "data")
            z = graph.sample("z", D.Bernoulli(logits=theta + x), al.ScoreFunction(4))
            y = graph.sample("y", D.Normal(z * theta, 1))
            graph.add_cost("c", (y - x).square().sum())

        return model, [theta, *norm.parameters()], lambda _: [torch.randn(5, 3).double()], norm

    step = assert_trains_alike(build, steps=4, backend="inductor")
    with pytest.raises(ValueError, match="logits must not be NaN"):
        step(torch.full((5, 3), torch.nan).double())


@pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
def test_inductor_with_a_generator_and_padding():
    theta = variable(0.3)

    def model(graph, x):
        z = graph.sample("z", D.Bernoulli(logits=theta), al.ScoreFunction(4))
        with graph.mask(~x.isnan()):
            graph.observe("x", D.Normal(z * theta, 1.0), x)
        graph.add_cost("c", z.sum() - graph.log_marginal())

    steps = [
        al.compile(model, backend=backend, generator=torch.Generator().manual_seed(1))
        for backend in ("native", "inductor")
    ]
    for x in torch.tensor([[0.5], [1.0], [torch.nan], [2.0]], dtype=torch.float64):
        assert_close(steps[0](x), steps[1](x))
    assert steps[1].recordings == 1


def test_bad_arguments():
    with pytest.raises(TypeError, match="model must be callable"):
        al.compile(3)
    with pytest.raises(ValueError, match="'native' or 'inductor'"):
        al.compile(print, backend="xla")
    for option in ("particles", "max_elements", "max_recordings"):
        with pytest.raises(RuntimeError, match=option):
            al.compile(print, **{option: 0})
    step = al.compile(lambda graph: None)
    with pytest.raises(RuntimeError, match="no cost"):
        step()
    with pytest.raises(TypeError, match="compile the copied model"):
        copy.deepcopy(step)
