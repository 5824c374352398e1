"""No use from Python ends the process."""

import contextlib
import inspect
import pickle
import signal
import threading

import pytest
import torch

import aleator as al
import aleator.distributions as A

CLASSES = [
    member
    for module in (al._C, al._C.distributions, al.EstimatorState)
    for member in vars(module).values()
    if type(member) is type(al.Graph)
]


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_methods_of_none_and_of_objects_never_initialised(kind):
    blank = kind.__new__(kind)
    for name, member in vars(kind).items():
        method = member.fget if isinstance(member, property) else getattr(kind, name)
        if (
            not callable(method)
            or isinstance(method, type)
            or "conduit" in name
            or name in ("__init__", "__eq__")
        ):
            continue
        for instance in (None, blank):
            # One that is written in Python may have no need of the object, and need only not crash.
            with (
                contextlib.suppress(TypeError, AttributeError, RuntimeError)
                if inspect.isfunction(method)
                else pytest.raises((TypeError, AttributeError))
            ):
                method(instance)


@pytest.mark.parametrize("protocol", range(6))
def test_what_cannot_be_pickled_says_so(protocol):
    for thing in (al.Graph(), al.Plate("p", 2), A.NoValidation(), al.LoopLog()):
        with pytest.raises(TypeError, match="cannot pickle"):
            pickle.dumps(thing, protocol)


def in_threads(work):
    errors = []

    def guarded(row):
        try:
            work(row)
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=guarded, args=(row,)) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return errors


def test_threads_that_write_and_read_one_buffer():
    buffer, plates = al.wrap(torch.zeros(4)), [al.Plate(str(row), 2) for row in range(4)]

    def work(row):
        for i in range(1500):
            one = al.tag(torch.ones(()), f"{row} {i % 50}")
            buffer[row].add_(al.expand(one, plates[row]) if i == 700 else one)
            assert f"{row} 0" in al.tags(buffer * 2)

    assert in_threads(work) == []
    assert len(al.tags(buffer)) == 200 and (al.unwrap(buffer) == 1500).all()


def test_threads_that_share_a_graph_are_served_or_refused():
    graph, theta, added = al.Graph(2), torch.zeros((), requires_grad=True), []

    def work(row):
        for i in range(500):
            try:
                graph.add_cost("c", graph.sample("z", A.Bernoulli(logits=theta)) * 0 + 1)
                added.append(row)
                if i % 50 == 0:
                    graph.surrogate()
            except RuntimeError as error:
                assert "another thread" in str(error)

    assert in_threads(work) == []
    assert graph.costs()["c"] == len(added) > 0


def test_a_callback_cannot_change_the_graph_that_is_calling_it():
    graph = al.Graph()
    baseline = al.Baseline(lambda site, samples: lambda credits: graph.add_cost("more", 1))
    q = A.Bernoulli(torch.tensor(0.5, requires_grad=True))
    graph.add_cost("c", graph.sample("z", q, al.ScoreFunction(1, baseline)))
    with pytest.raises(RuntimeError, match="being differentiated"):
        graph.backward()


def long_loop():
    al.independent(torch.randn(1, 10**7).expand(100_000, -1), 0, "data").median()


def long_check():
    theta = torch.zeros((), requires_grad=True)
    al.check_estimators(lambda g, e: g.add_cost("c", theta), [theta], [al.Arm()], runs=10**7)


@contextlib.contextmanager
def ctrl_c_after(seconds):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_the_loop_over_samples_answers_ctrl_c():
    # The samples share their memory, so that this is small; without an answer it takes hours.
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.3), al.LoopLog() as log:
        long_loop()
    assert log.calls == {"aten::median": 1}


def test_the_checker_answers_ctrl_c():
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.3):
        long_check()
