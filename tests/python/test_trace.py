import gc
import json
import os
import subprocess
import threading
import weakref
from xml.etree import ElementTree

import pytest
import torch
from op_oracle import UNINITIALISED, first_sample, operators
from torch.utils._pytree import tree_leaves

import aleator as al


def names(trace):
    return [call.name for call in trace.calls]


def test_records_a_model_as_it_was_written():
    layer, batch = torch.nn.Linear(3, 2), torch.randn(4, 3)
    with al.Trace() as trace:
        graph = al.Graph()
        with al.NamedScope("encoder"):
            logits = layer(al.independent(batch, 0, "data")) * 2
        q = torch.distributions.Bernoulli(logits=logits, validate_args=False)
        graph.add_cost("total", graph.sample("z", q, al.ScoreFunction(5)).sum(0, keepdim=True))
    torch.ones(1)

    _, linear, double, _, draw, total, cost = trace.calls
    assert (linear.name, linear.scopes, linear.thread) == ("aten::linear", ["encoder"], 0)
    assert [t.shape for t in linear.inputs] == [(3,), (2, 3), (2,)]
    assert (double.overload, double.arguments[1].value) == ("Tensor", 2)
    assert (draw.kind, cost.kind) == (al.CallKind.draw, al.CallKind.cost)
    assert draw.outputs[0].plates == ["data (4)", "z (5)"]
    assert draw.outputs[0].id == total.inputs[0].id
    assert (total.outputs[0].tags, total.outputs[0].dtype) == (["z"], torch.float32)
    assert {a.name: a.value for a in total.arguments[1:]} == {
        "dim": [0],
        "keepdim": True,
        "dtype": None,
    }
    assert 0 < linear.duration < 5
    assert repr(total) in str(trace)
    assert "total  z     ScoreFunction" in graph.credit_table()


def test_options():
    x = torch.ones(2, requires_grad=True)
    kept = []
    with (
        al.Trace(only="aten::s*", skip=["*sum"]) as some,
        al.Trace(filter=lambda call: kept.append(call) or call.in_backward, backward=True) as back,
        al.Trace(capacity=1, keep_tensors=True) as last,
    ):
        x.sin().sum().backward()
        x * 3
    assert names(some) == ["aten::sin"]
    assert "aten::cos" in names(back) and "aten::sin" not in names(back)
    assert kept[0].name == "aten::sin"
    assert last.dropped == 3
    assert last.calls[0].outputs[0].value.tolist() == [3, 3]
    with pytest.raises(ZeroDivisionError), al.Trace(filter=lambda call: 1 / 0):
        x.neg()


def test_keeping_tensors_breaks_nothing():
    freed = torch.ones(4)
    freed.untyped_storage().resize_(0)
    with al.Trace(keep_tensors=True) as trace:
        torch.ones(1).expand(10**6, 10**6)
        freed.detach()
    assert trace.calls[1].outputs[0].value[5, 7] == 1
    assert trace.calls[2].inputs[0].value is None


def test_keeps_no_tensor_alive():
    with al.Trace() as trace:
        tensors = [torch.ones(3), al.tag(torch.ones(3), "x").exp()]
        watchers = [weakref.ref(t) for t in tensors]
        torch.stack(tensors)
        del tensors
        gc.collect()
        assert [watcher() for watcher in watchers] == [None, None]
    assert names(trace)[-1] == "aten::stack"


def test_may_be_entered_again_and_on_other_threads():
    x, trace = torch.ones(2), al.Trace()

    def work():
        with trace:
            x.neg()

    work()
    assert len(trace.calls) == 1
    with trace, trace:
        x.exp()
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert [(c.name, c.thread) for c in trace.calls] == [
        ("aten::neg", 0),
        ("aten::exp", 0),
        ("aten::neg", 1),
    ]


def test_no_operator_gives_another_result_or_random_stream():
    def outcome(op, sample):
        torch.manual_seed(0)
        results = [t for t in tree_leaves(op(sample.input, *sample.args, **sample.kwargs))]
        return results, torch.rand(1)

    compared = 0
    for op in operators():
        twins = [first_sample(op) for _ in range(2)]
        if twins[0] is None or UNINITIALISED.search(op.name) or op.name.startswith("jiterator"):
            continue
        expected = outcome(op, twins[0])
        with al.Trace(keep_tensors=True) as trace:
            actual = outcome(op, twins[1])
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, msg=op.name)
        json.loads(trace.chrome_json())
        compared += 1
    assert compared > 600


@pytest.mark.skipif("ALEATOR_DOT" not in os.environ, reason="needs ALEATOR_EXTRAS=1")
@pytest.mark.parametrize(
    "name",
    ['"]; x [label="y', "<script>alert(1)</script>", "\\N\\G &lt;\\", "图 مرحبا 🎲", "{a|<b>}"],
)
def test_graphviz_shows_names_as_they_are(name):
    graph = al.Graph()
    with al.Trace() as trace, al.NamedScope(name + "\n\x00\uffff"), al.NamedScope("long" * 9999):
        z = graph.sample(name, al.distributions.Normal(0, 1), al.Pathwise(2))
        graph.add_cost(name, z)
    for dot, expected in [
        (graph.dot(), {name, f"{name} (2)", f"{name} ~ Normal"}),
        (trace.dot(), {f"cost {name}", name + "\\n\\u0000\\uffff"}),
    ]:
        svg = subprocess.run(
            [os.environ["ALEATOR_DOT"], "-Tsvg"],
            input=dot.encode(),
            capture_output=True,
            check=True,
        )
        elements = list(ElementTree.fromstring(svg.stdout).iter())
        assert expected <= {element.text for element in elements}
        assert not any(element.tag.endswith("script") for element in elements)


def test_a_function_that_returns_no_tensor_has_not_failed():
    alive = al.wrap(torch.tensor([True, False]), al.Plate("paths", 2))
    with al.Trace() as trace, al.Graph().mask(alive):
        al.any_sample(alive)
    assert [(call.name, call.failed) for call in trace.calls] == [
        ("aleator::mask", False),
        ("aleator::any_sample", False),
    ]
    assert "threw" not in str(trace)
