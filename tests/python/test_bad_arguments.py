"""A message names the argument and shows its value, in Python's words."""

import re
import subprocess
import sys

import pytest
import torch

import aleator as al
import aleator.distributions as A
from aleator import _docstrings


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda g: g.sample(A.Bernoulli(0.5)), "sample: name must be str, but is a Bernoulli"),
        (lambda g: g.sample("z", A.Bernoulli(0.5), obs=1), "obs"),
        (lambda g: al.mean(torch.ones(()), g.particles), "mean: plate must be Plate, but is None"),
        (lambda g: al.ScoreFunction(2.5), "ScoreFunction: samples must be int, but is 2.5"),
        (lambda g: al.Plate("data"), "Plate: size is missing"),
        (lambda g: A.Normal(0.0, 1.0).log_prob("x"), "log_prob: value must be"),
        (lambda g: al.Graph(particle=3), "particle"),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    with pytest.raises(TypeError, match=re.escape(words)):
        call(al.Graph())


def test_no_function_shows_its_overloads_or_a_name_of_cpp():
    checked = 0
    for member, node, _, stub in _docstrings._declared():
        if not callable(member) or node.name.startswith("_") or stub.stem == "_private":
            continue
        for arguments in [(), (object(),), (object(),) * 2, (object(),) * 12]:
            try:
                member(*arguments)
            except Exception as error:
                checked += 1
                assert not re.search(r"incompatible \w+ arguments|::|Invoked with", str(error)), (
                    node.name
                )
    assert checked > 500


def test_a_failed_validation_shows_the_bad_value_and_names_the_draws():
    graph = al.Graph()
    z = graph.sample("parent", A.Bernoulli(0.5), al.Enumerate())
    with pytest.raises(ValueError, match=r"Normal: scale must be positive.*-0\.25.*'parent'"):
        A.Normal(0.0, 0.75 - z)
    with pytest.raises(ValueError, match=r"observe 'pixel'.*0 or 1.*0\.5"):
        graph.observe("pixel", A.Bernoulli(0.5), torch.tensor(0.5))


LONG_CALL = """
import signal, torch, aleator as al, aleator.distributions as A
graph, state, w = al.Graph(), torch.zeros(()), torch.zeros((), requires_grad=True)
for _ in range(10_000):
    state = graph.sample("z", A.Bernoulli(logits=w + state), al.Marginalize())
    graph.add_cost("c", state)

def interrupt(*_):
    raise KeyboardInterrupt

signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.01)
try:
    graph.backward()
except KeyboardInterrupt:
    # A signal that waited for the end of the call would find the gradient taken.
    print("interrupted", w.grad)
graph.backward()
print(w.grad.isfinite().item())
"""


def test_a_long_call_answers_signals_and_the_graph_goes_on():
    result = subprocess.run(
        [sys.executable, "-c", LONG_CALL], capture_output=True, text=True, check=True
    )
    assert result.stdout == "interrupted None\nTrue\n"
