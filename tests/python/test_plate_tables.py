"""An error about plates ends with a table of the tensors, their shapes and their plates."""

import re

import pytest
import torch

import aleator as al
from aleator.distributions import Bernoulli, Normal

DATA, OTHER = al.Plate("data", 4), al.Plate("other", 2)
TIME = al.Plate("time", 5, ordered=True)


def on(*plates, shape=(), dtype=torch.float32):
    return al.wrap(torch.ones([plate.size for plate in plates] + list(shape), dtype=dtype), plates)


def anonymous(*shape):
    return al.independent(torch.ones(4, *shape), 0, "data")


def table_of(action, kind=RuntimeError):
    with pytest.raises(kind) as raised:
        action()
    first, heading, *rows = str(raised.value).splitlines()
    assert first and heading.split() == ["tensor", "shape", "plates"]
    return [" | ".join(re.split(r"  +", row.strip())) for row in rows]


def cost_without_time():
    graph = al.Graph()
    with graph.mask(on(DATA, TIME, dtype=torch.bool)):
        graph.add_cost("cost", on(DATA))


def in_mask(alive):
    with al.Graph().mask(alive):
        pass


NAMESAKES = ["self | [3] | data (4) #1", "other | [] | data (4) #2"]
PARAMETER = "Bernoulli parameter | [] | data (4)"
CASES = {
    "a fast kernel": (lambda: anonymous(3) * anonymous(), NAMESAKES),
    "a boxed operator": (lambda: anonymous(3).atan2(anonymous()), NAMESAKES),
    "torch's own error": (
        lambda: on(DATA, OTHER, shape=[3]) + torch.ones(4, 2),
        ["self | [3] | data (4), other (2)", "other | [4, 2] | none"],
    ),
    "a write": (
        lambda: torch.zeros(()).add_(on(DATA)),
        ["self | [] | none", "other | [] | data (4)"],
    ),
    "item": (lambda: on(DATA).item(), ["self | [] | data (4)"]),
    "if": (lambda: bool(on(DATA)), ["self | [] | data (4)"]),
    "wrap": (lambda: al.wrap(on(DATA, shape=[3]), OTHER), ["t | [3] | data (4)"]),
    "a plate twice": (lambda: al.wrap(on(DATA, shape=[4]), DATA), ["t | [4] | data (4)"]),
    "independent": (lambda: al.independent(on(DATA), 0, "x"), ["t | [] | data (4)"]),
    "unwrap": (lambda: al.unwrap(on(DATA, OTHER), DATA), ["t | [] | data (4), other (2)"]),
    "a reduction": (lambda: al.sum(anonymous(3), DATA), ["t | [3] | data (4)"]),
    "deterministic": (
        lambda: al.deterministic(torch.add)(anonymous(3), anonymous()),
        ["argument 0 | [3] | data (4) #1", "argument 1 | [] | data (4) #2"],
    ),
    "its result": (
        lambda: al.deterministic(torch.sum)(on(DATA, shape=[3])),
        ["argument 0 | [3] | data (4)"],
    ),
    "add_cost": (lambda: al.Graph().add_cost("c", on(DATA, shape=[3])), ["cost | [3] | data (4)"]),
    "factor": (
        lambda: al.Graph().factor("f", on(DATA, shape=[3])),
        ["log_weight | [3] | data (4)"],
    ),
    "mask": (lambda: in_mask(torch.ones(4, dtype=torch.bool)), ["alive | [4] | none"]),
    "a masked cost": (
        cost_without_time,
        ["the cost | [] | data (4)", "the mask | [] | data (4), time (5)"],
    ),
    "sample": (
        lambda: al.Graph().sample("z", Normal(anonymous(), anonymous())),
        ["Normal parameter 0 | [] | data (4) #1", "Normal parameter 1 | [] | data (4) #2"],
    ),
    "too many samples": (
        lambda: al.Graph(max_elements=9).sample("z", Bernoulli(on(DATA)), al.ScoreFunction(3)),
        [PARAMETER],
    ),
    "score": (
        lambda: al.Graph().score("z", Bernoulli(on(DATA)), torch.ones(4)),
        [PARAMETER, "value | [4] | none"],
    ),
    "observe": (
        lambda: al.Graph().observe("x", Bernoulli(torch.ones(4)), on(DATA)),
        ["Bernoulli parameter | [4] | none", "value | [] | data (4)"],
    ),
    "observe's namesakes": (
        lambda: al.Graph().observe("x", Normal(anonymous(), torch.ones(())), anonymous()),
        [
            "Normal parameter 0 | [] | data (4) #1",
            "Normal parameter 1 | [] | none",
            "value | [] | data (4) #2",
        ],
    ),
    "LeaveOneOut": (
        lambda: al.Graph().score("z", Bernoulli(on(DATA)), on(DATA), al.LeaveOneOut(OTHER)),
        [PARAMETER],
    ),
    "Critic": (
        lambda: al.Graph().score("z", Bernoulli(on(DATA)), on(DATA), al.Critic(on(OTHER))),
        [PARAMETER, "value | [] | other (2)"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_table(case):
    action, rows = CASES[case]
    assert table_of(action) == rows


def test_torchs_error_keeps_its_class():
    assert table_of(lambda: on(DATA, shape=[3]).sum(1), IndexError) == ["self | [3] | data (4)"]


def test_a_long_list_is_cut_but_for_its_last_tensor():
    rows = table_of(lambda: torch.stack([on(DATA)] * 1000 + [on(DATA, shape=[2])]))
    assert len(rows) == 8
    assert rows[-2:] == ["...", "tensors[1000] | [2] | data (4)"]


def test_without_plates_torchs_message_is_unchanged():
    messages = []
    for x in (torch.ones(3), al.tag(torch.ones(3), "x")):
        with pytest.raises(RuntimeError) as raised:
            x + torch.ones(2)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def test_the_checker_keeps_an_error_on_one_line():
    logit = torch.zeros((), requires_grad=True)

    def model(graph, estimator):
        z = graph.sample("z", Bernoulli(logits=logit), estimator)
        graph.add_cost("cost", z * z.item())

    estimators = [al.ScoreFunction(4)]
    report = al.check_estimators(model, [logit], estimators, reference=[logit.detach()], runs=5)
    assert "one value for each sample" in report.checks[0].error
    assert "\n" not in report.checks[0].error
