"""A compiled step after ordinary changes to Python's state, against the model run afresh."""

import argparse
import array
import collections
import contextlib
import contextvars
import cProfile
import dataclasses
import functools
import gc
import importlib
import io
import itertools
import logging
import multiprocessing
import operator
import os
import random
import sys
import threading
import time
import types
import warnings
import weakref

import numpy as np
import pytest
import torch
from compiled_steps import Counted, uncompiled, variable
from torch import nn

import aleator as al
from aleator import distributions as D

pytestmark = pytest.mark.filterwarnings("error:compile")
Space = types.SimpleNamespace


def costing(read):
    weight = variable(1.0)
    return Counted(lambda graph: graph.add_cost("c", weight * read()))


def changed_by(holder, read, change):
    return lambda: read(holder), lambda: change(holder)


def set_beta(holder):
    holder.beta = 2.0


def set_item(key):
    return lambda holder: holder.__setitem__(key, 2.0)


@dataclasses.dataclass
class Settings:
    beta: float = 1.0

    @property
    def doubled(self):
        return 2 * self.beta

    def wrapped(self):
        return self.beta


@dataclasses.dataclass(slots=True)
class Slotted:
    beta: float = 1.0


class Served:
    def __init__(self, **values):
        self.values = values

    def __getattr__(self, name):
        return self.values[name]


class Own:
    """The step makes one of these, so only its class outlives the step."""

    beta = 1.0

    def __init__(self, inner=None):
        self.inner = inner

    def read(self):
        return self.beta

    def read_inner(self):
        return self.inner.beta


def passing_on(method):
    return lambda *arguments: method(*arguments) * arguments[0].scale


class Decorated:
    scale = 1.0
    read = passing_on(lambda self: 1.0)


def in_a_loop(holders):
    total = 0.0
    for holder in holders:
        total += holder.beta
    return total


def in_a_default():
    settings = Space(beta=1.0)
    return lambda s=settings: s.beta, lambda: set_beta(settings)


def new_defaults():
    def read(beta=1.0, *, gamma=1.0):
        return beta * gamma

    return read


def scheduled(read):
    optimiser = torch.optim.SGD([variable(0.0)], 0.5)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 1)
    return lambda: read(optimiser, schedule), lambda: (optimiser.step(), schedule.step())


def imported(_):
    import some_settings

    return some_settings.beta


def with_gradient():
    other = variable(1.0)
    return lambda: 1.0 if other.grad is None else other.grad, lambda: (2 * other).backward()


def cached():
    settings = Settings()
    read = functools.cache(lambda: settings.beta)
    return read, lambda: (set_beta(settings), read.cache_clear(), read())


def weakly():
    settings = Settings()
    reference = weakref.ref(settings)
    return lambda: reference().beta, lambda: set_beta(settings)


def hooked(register):
    layer = nn.Identity()
    return lambda: layer(torch.ones(())), lambda: register(layer)(lambda m, x, y: 2 * y)


def thread_local():
    local = threading.local()
    local.beta = 1.0
    return changed_by(local, lambda h: h.beta, set_beta)


def annealed_estimator():
    estimator, theta = al.GumbelSoftmax(1e-3), variable(5.0)

    def read():
        with torch.no_grad():
            z = al.Graph().sample("z", D.Bernoulli(logits=theta.detach() * 1e3), estimator)
        return al.unwrap(z).round(decimals=2)

    return read, lambda: setattr(estimator, "temperature", 1e9)


def matched(holder):
    match holder:
        case Settings(beta=beta):
            return beta


def matched_by_place(holder):
    match holder:
        case Settings(beta):
            return beta


class Indexed(Settings):
    def __getitem__(self, name):
        return self.__getattribute__(name)


def by_proxy():
    settings = Settings()
    return lambda proxy=weakref.proxy(settings): proxy.beta, lambda: set_beta(settings)  # noqa: B008


def scripted():
    with warnings.catch_warnings(action="ignore"):
        layers = torch.jit.script(nn.Sequential(nn.Dropout(1.0)))
    return lambda: layers(torch.ones(2)).sum(), layers.eval


BETA = 1.0
KEY, TAIL = "beta", "ta"
CHANGES = {
    "default argument": in_a_default,
    "new defaults": lambda: changed_by(
        new_defaults(), lambda f: f(), lambda f: setattr(f, "__defaults__", (2.0,))
    ),
    "keyword default": lambda: changed_by(
        new_defaults(), lambda f: f(), lambda f: f.__kwdefaults__.update(gamma=2.0)
    ),
    "reloaded code": lambda: changed_by(
        lambda: 1.0, lambda f: f(), lambda f: setattr(f, "__code__", (lambda: 2.0).__code__)
    ),
    "argparse": lambda: changed_by(argparse.Namespace(beta=1.0), lambda h: h.beta, set_beta),
    "property": lambda: changed_by(Settings(), lambda h: h.doubled, set_beta),
    "slot": lambda: changed_by(Slotted(), lambda h: h.beta, set_beta),
    "slot of an item": lambda: changed_by(
        [Slotted()], lambda h: h[0].beta, lambda h: set_beta(h[0])
    ),
    "__getattr__": lambda: changed_by(
        Served(beta=1.0), lambda h: h.beta, lambda h: h.values.update(beta=2.0)
    ),
    "computed name": lambda: changed_by(Settings(), lambda h: getattr(h, KEY), set_beta),
    "computed name of a slot": lambda: changed_by(Slotted(), lambda h: getattr(h, KEY), set_beta),
    "name with a default": lambda: changed_by(Space(), lambda h: getattr(h, "beta", 1.0), set_beta),
    "computed name that is new": lambda: changed_by(
        Space(), lambda h: getattr(h, KEY, 1), set_beta
    ),
    "joined name": lambda: changed_by(Settings(), lambda h: getattr(h, "be" + str(TAIL)), set_beta),
    "name from a method": lambda: changed_by(
        Settings(), lambda h: getattr(h, "".join(("be", TAIL))), set_beta
    ),
    "hasattr": lambda: changed_by(Space(), lambda h: 1 + hasattr(h, "beta"), set_beta),
    "vars": lambda: changed_by(Settings(), lambda h: sum(vars(h).values()), set_beta),
    "vars with a key": lambda: changed_by(Settings(), lambda h: vars(h)["beta"], set_beta),
    "__dict__": lambda: changed_by(Settings(), lambda h: h.__dict__.get("beta"), set_beta),
    "asdict": lambda: changed_by(Settings(), lambda h: dataclasses.asdict(h)["beta"], set_beta),
    "attrgetter": lambda: changed_by(
        Settings(), lambda h: operator.attrgetter("beta")(h), set_beta
    ),
    "kept attrgetter": lambda: changed_by(Settings(), operator.attrgetter("beta"), set_beta),
    "another class": lambda: changed_by(
        Own(), lambda h: h.read(), lambda h: setattr(h, "__class__", type("B", (Own,), {"beta": 2}))
    ),
    "another dict": lambda: changed_by(
        Settings(), lambda h: h.beta, lambda h: setattr(h, "__dict__", {"beta": 2.0})
    ),
    "class of the step's own object": lambda: changed_by(Own, lambda c: c().read(), set_beta),
    "inside the step's own object": lambda: changed_by(
        Settings(), lambda h: Own(h).read_inner(), set_beta
    ),
    "patched method": lambda: changed_by(
        Settings(), lambda h: h.wrapped(), lambda h: setattr(h, "wrapped", lambda: 2.0)
    ),
    "decorator": lambda: changed_by(
        Decorated(), lambda h: h.read(), lambda h: setattr(h, "scale", 2.0)
    ),
    "loop": lambda: changed_by([Space(beta=1.0), Own()], in_a_loop, lambda h: set_beta(h[0])),
    "either of two": lambda: changed_by(
        (Space(beta=1.0), Own()), lambda h: (h[0] if h else h[1]).beta, lambda h: set_beta(h[0])
    ),
    "partial": lambda: changed_by(
        functools.partial(dict, beta=1.0),
        lambda f: f()["beta"],
        lambda f: set_item(KEY)(f.keywords),
    ),
    "match": lambda: changed_by(Settings(), matched, set_beta),
    "match by place": lambda: changed_by(Settings(), matched_by_place, set_beta),
    "format": lambda: changed_by(Settings(), lambda h: float("{0.beta}".format(h)), set_beta),  # noqa: UP030, UP032
    "__getattribute__": lambda: changed_by(Indexed(), lambda h: h[KEY], set_beta),
    "import_module": lambda: (
        lambda: importlib.import_module("some_settings").beta,
        lambda: set_beta(sys.modules["some_settings"]),
    ),
    "polynomial": lambda: changed_by(np.poly1d([1.0, 1.0]), lambda h: h(1.0), set_item(0)),
    "masked array": lambda: changed_by(
        np.ma.array([1.0, 2], mask=[0, 1]), lambda h: h.sum(), set_item(0)
    ),
    "new key": lambda: (lambda h: (lambda: h["beta"] if len(h) else 1, lambda: h.update(beta=2)))(
        {}
    ),
    "proxy": by_proxy,
    "TorchScript's mode": scripted,
    "cache": cached,
    "weak reference": weakly,
    "item of a list": lambda: changed_by([1.0], lambda h: h[0], set_item(0)),
    "list that grew": lambda: changed_by([1.0], lambda h: h[-1], lambda h: h.append(2.0)),
    "length of a list": lambda: (lambda h: (lambda: len(h), h.pop))([0] * 10**6),
    "large dict": lambda: changed_by(dict.fromkeys(range(999), 1.0), lambda h: h[5], set_item(5)),
    "nested dict": lambda: changed_by(
        {"a": {"b": 1.0}}, lambda h: h["a"]["b"], lambda h: set_item("b")(h["a"])
    ),
    "view of a dict": lambda: changed_by((d := {"a": 1}).values(), sum, lambda _: d.update(b=1)),
    "order of a dict": lambda: changed_by(
        collections.OrderedDict(a=1, b=2),
        lambda h: next(iter(h.values())),
        lambda h: h.move_to_end("a"),
    ),
    "deque": lambda: changed_by(collections.deque([1.0], 1), sum, lambda h: h.append(2.0)),
    "set": lambda: changed_by({1}, sum, lambda h: h.add(2)),
    "sign of 0": lambda: changed_by(
        [0.0], lambda h: torch.tensor(h[0]).signbit(), lambda h: h.__setitem__(0, -0.0)
    ),
    "NumPy array": lambda: changed_by(np.ones(3), lambda h: h[0], set_item(0)),
    "strided array": lambda: changed_by(np.ones(6)[::2], lambda h: h.sum(), set_item(1)),
    "length of an array": lambda: (
        lambda h: (lambda: h.shape[0], lambda: h.resize(5, refcheck=False))
    )(np.ones(10**6)),
    "buffer": lambda: changed_by(array.array("d", [1.0]), lambda h: h[0], set_item(0)),
    "shared value": lambda: changed_by(
        multiprocessing.RawValue("d", 1.0), lambda h: h.value, lambda h: setattr(h, "value", 2.0)
    ),
    "environment": lambda: (
        lambda: float(os.getenv("BETA", "1")),
        lambda: os.environ.update(BETA="2"),
    ),
    "globals": lambda: (lambda: globals()["BETA"], lambda: globals().update(BETA=2.0)),
    "import inside": lambda: changed_by(sys.modules["some_settings"], imported, set_beta),
    "context variable": lambda: changed_by(
        contextvars.ContextVar("v", default=1.0), lambda h: h.get(), lambda h: h.set(2.0)
    ),
    "thread's own": thread_local,
    "epoch": lambda: scheduled(lambda _, schedule: schedule.last_epoch + 1),
    "last rate": lambda: scheduled(lambda _, schedule: schedule.get_last_lr()[0]),
    "rate": lambda: scheduled(lambda optimiser, _: optimiser.param_groups[0]["lr"]),
    "torch's distribution": lambda: changed_by(
        torch.distributions.Normal(0.0, 1.0),
        lambda h: h.log_prob(torch.ones(())),
        lambda h: setattr(h, "loc", torch.ones(())),
    ),
    "estimator's option": annealed_estimator,
    "length of a tensor": lambda: changed_by(
        torch.ones(1), len, lambda h: setattr(h, "data", torch.ones(2))
    ),
    "attribute of a tensor": lambda: changed_by(
        torch.ones(1), lambda h: getattr(h, "beta", 1.0), set_beta
    ),
    "gradient": with_gradient,
    "hook": lambda: hooked(lambda layer: layer.register_forward_hook),
    "hook on all modules": lambda: hooked(lambda _: nn.modules.module.register_module_forward_hook),
}


@pytest.fixture
def restored(monkeypatch):
    module = types.ModuleType("some_settings")
    module.beta = 1.0
    monkeypatch.setitem(sys.modules, "some_settings", module)
    monkeypatch.setitem(globals(), "BETA", 1.0)
    monkeypatch.setattr(Own, "beta", 1.0)
    monkeypatch.setenv("BETA", "1")
    yield
    nn.modules.module._global_forward_hooks.clear()


@pytest.mark.usefixtures("restored")
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_at_once(name):
    read, change = CHANGES[name]()
    model = costing(read)
    step = al.compile(model)
    before = [step() for _ in range(6)][-1]
    assert model.runs == 2
    change()
    found = [step() for _ in range(6)]
    assert model.runs == 4
    assert found == [uncompiled(model)()] * 6 and found[0] != before


class Trainer:
    def __init__(self):
        self.theta, self.settings = variable(0.3), Space(steps=2)
        self.state = {"debug": False, "step": 0}
        self.log, self.loss, self.steps, self.batches = [], None, 0, itertools.count()
        self.logger = logging.getLogger(__name__)

    def model(self, graph):
        self.logger.debug("not shown")
        if self.state["debug"]:
            print(self.theta, file=sys.__stderr__)
        x = self.theta.exp()
        for _ in range(self.settings.steps):
            x = torch.log(x + 1).log().exp()
        out = Space(loss=x)
        graph.add_cost("c", out.loss)


class ModuleTrainer(Trainer, nn.Module):
    def __init__(self):
        nn.Module.__init__(self)
        super().__init__()
        self.theta = nn.Parameter(self.theta)


@pytest.mark.parametrize("kind", [Trainer, ModuleTrainer])
def test_what_the_code_cannot_read_may_change(kind):
    trainer = kind()
    model = Counted(trainer.model)
    step = al.compile(model)
    for number in range(20):
        trainer.loss = step()
        trainer.log.append(trainer.loss)
        trainer.steps += 1
        trainer.state["step"] += 1
        setattr(trainer, f"epoch_{next(trainer.batches)}", number)
        trainer.settings.steps = int("2")
    assert model.runs == 2


def counting(state):
    state["n"] += 1
    return state["n"]


def generated():
    yield from range(99)


EFFECTS = {
    "iterator": lambda: functools.partial(next, iter(torch.arange(99.0))),
    "count": lambda: itertools.count().__next__,
    "generator": lambda: functools.partial(next, generated()),
    "DataLoader": lambda: functools.partial(next, iter(torch.utils.data.DataLoader(range(99)))),
    "dict": lambda: functools.partial(counting, {"n": 0}),
    "list": lambda: list(range(99)).pop,
    "stream": lambda: lambda text=io.StringIO("0123456789" * 9): int(text.read(1)),  # noqa: B008
    # Each of these gives one value many times over before another.
    "Python's generator": lambda: lambda own=random.Random(0): own.random() < 0.2,  # noqa: B008
    "NumPy's generator": lambda: lambda own=np.random.default_rng(1): own.random() < 0.2,  # noqa: B008
    "NumPy's global one": lambda: np.random.seed(0) or (lambda: np.random.rand() < 0.2),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_a_step_that_moves_something_on_runs_uncompiled(name):
    with pytest.warns(UserWarning, match="runs uncompiled") as caught:
        step = al.compile(costing(EFFECTS[name]()))
        found = [step() for _ in range(60)]
    fresh = uncompiled(costing(EFFECTS[name]()))
    assert found == [fresh() for _ in range(60)] and len(caught) == 1


def test_printing_and_logging_go_on(capsys, caplog):
    for say in (lambda: print("said"), lambda: logging.getLogger(__name__).warning("said")):
        step = al.compile(costing(lambda say=say: say() or 1.0))
        with pytest.warns(UserWarning, match="runs uncompiled"):
            for _ in range(6):
                step()
    assert capsys.readouterr().out.count("said") == len(caplog.records) == 6


def test_zero_grad_inside_the_model_takes_effect():
    layer = nn.Linear(1, 1)
    step = al.compile(lambda graph: (layer.zero_grad(), graph.add_cost("c", layer.bias.sum())))
    with pytest.warns(UserWarning, match="grad"):
        for _ in range(30):
            step()
            assert layer.bias.grad == 1


def test_too_much_state_is_refused_quickly():
    data = [1.0] * 10**7
    step = al.compile(costing(lambda: data[0]))
    with pytest.warns(UserWarning, match="over 100,000 values.*'data'"):
        step()
    data[0] = 2.0
    assert step() == 2


def test_the_clock_is_found_before_any_replay():
    step = al.compile(costing(time.perf_counter_ns))
    with pytest.warns(UserWarning, match="nothing that a guard can see.*aten::mul"):
        costs = [step() for _ in range(2000)]
    assert all(a < b for a, b in itertools.pairwise(costs))


def test_a_file_that_changes_is_found_later_and_throws(tmp_path):
    (path := tmp_path / "beta").write_text("1.5")
    weight, name = variable(1.0), str(path)

    def model(graph):
        with open(name, "rb") as file:
            graph.add_cost("c", weight * float(file.read()))

    step = al.compile(model)
    assert [step() for _ in range(5)] == [1.5] * 5
    path.write_text("2.5")
    with pytest.raises(RuntimeError, match=r"may have been stale.*2\.5.*1\.5"):
        for _ in range(10**6):
            weight.grad = None
            step()
    assert weight.grad is None
    with pytest.warns(UserWarning, match="nothing that a guard can see"):
        assert step() == 2.5


def test_checks_come_at_growing_intervals_and_change_nothing():
    weight = torch.ones(1 << 16, requires_grad=True)
    model = Counted(lambda graph: graph.add_cost("c", (2 * weight).sum()))
    step, checks = al.compile(model), []
    for call in range(10**5):
        runs = model.runs
        step()
        checks += [call] * (model.runs - runs)
        if len(checks) == 4:
            break
    assert checks[:2] == [0, 1] and 100 < checks[2] < checks[3] - checks[2]
    assert step.recordings == 1 and (weight.grad == 2 * (call + 1)).all()


def test_a_number_that_settles_is_replayed_again():
    settings = Space(beta=0.0)
    model = costing(lambda: settings.beta)
    step = al.compile(model)
    with pytest.warns(UserWarning, match="'beta' keeps changing"):
        for number in range(100):
            settings.beta = min(number, 40.0)
            assert step() == settings.beta
    assert not step.why_uncompiled and model.runs < 60


def test_a_reason_lapses_with_the_state_that_caused_it():
    settings, weight = Space(debug=True), variable(1.0)
    model = Counted(lambda g: g.add_cost("c", weight * (weight.item() if settings.debug else 1)))
    step = al.compile(model)
    with pytest.warns(UserWarning, match="reads a tensor's value"):
        step(), step()
    settings.debug = False
    assert [step() for _ in range(9)] == [1] * 9 and model.runs == 4 and not step.why_uncompiled


def test_a_reason_lapses_when_a_hook_is_removed():
    weight = variable(1.0)
    step = al.compile(lambda graph: graph.add_cost("c", weight))
    step(), step(), step()
    with weight.register_hook(lambda gradient: 2 * gradient), pytest.warns(match="has a hook"):
        step(), step()
    for _ in range(20):
        step()
    assert weight.grad == 27 and not step.why_uncompiled


@contextlib.contextmanager
def another_thread(work):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_another_thread_may_draw_while_it_records():
    theta = variable(0.3)

    def model(graph):
        for _ in range(20):
            time.sleep(1e-3)
            graph.add_cost("c", graph.sample("z", D.Bernoulli(logits=theta)))

    step = al.compile(counted := Counted(model))
    with another_thread(lambda: (torch.rand(999), random.random(), np.random.rand())):
        for _ in range(5):
            step()
    assert counted.runs == 2


def test_a_failed_replay_gives_no_thread_a_number_twice():
    theta, drawn = torch.zeros(50_000, requires_grad=True), []

    def model(graph, x):
        graph.add_cost("c", graph.sample("z", D.Bernoulli(logits=theta)).sum() * x)

    step = al.compile(model)
    step(torch.ones(())), step(torch.ones(()))
    with another_thread(lambda: drawn.append(torch.randint(2**62, ()).item())):
        for _ in range(100):
            with pytest.raises(RuntimeError, match="NaN"):
                step(torch.tensor(torch.nan))
    assert len(set(drawn)) == len(drawn) > 100


class Filling(torch.overrides.TorchFunctionMode):
    def __init__(self, value):
        self.value = value

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function is torch.ones:
            return torch.full(*arguments, self.value)
        return function(*arguments, **(keywords or {}))


def test_another_torch_function_mode_in_the_place_of_one():
    step = al.compile(model := costing(lambda: torch.ones(())))
    for value in (2.0, 3.0, 2.0):
        with Filling(value):
            assert [step() for _ in range(4)] == [value] * 4
    assert step() == 1 and model.runs == 5


def test_a_profiler_goes_on_around_a_recording():
    def seen():
        return 1.0

    step, calls = al.compile(costing(seen)), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        step(), seen()
    finally:
        sys.setprofile(None)
    with cProfile.Profile():
        step(), step()
    assert calls.count(seen.__code__) == 2 and not step.why_uncompiled


def test_a_trainer_that_holds_its_step_is_freed():
    trainer = Trainer()
    trainer.step = al.compile(trainer.model)
    for _ in range(3):
        trainer.step()
    reference = weakref.ref(trainer)
    del trainer
    gc.collect()
    assert reference() is None


def test_giving_an_option_the_value_that_it_has_needs_no_recording():
    estimator, logits = al.GumbelSoftmax(1.0), torch.zeros(3, requires_grad=True)

    def model(graph):
        z = graph.sample("z", al.distributions.OneHotCategorical(logits=logits), estimator)
        graph.add_cost("c", z[0])

    step = al.compile(model)
    for i in range(40):
        estimator.temperature = 1.0 if i < 20 else 0.5
        step()
    assert step.recordings == 2 and not step.why_uncompiled
