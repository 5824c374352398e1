"""A saved step, against the model that it was saved from."""

import copy
import json
import os
import pickle
import random
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from compiled_steps import uncompiled, variable
from torch import nn
from torch.testing import assert_close

import aleator as al
from aleator import distributions as D

ROOT = Path(__file__).parents[2]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.2))
        self.decoder, self.unused = nn.Linear(4, 3), nn.Linear(1, 1)
        self.estimator = al.ScoreFunction(2, al.MovingAverage())

    def forward(self, graph, batch, beta=1.0):
        data = al.Plate("data", 5)
        logits = al.independent(self.encoder(batch["images"]), 0, data)
        x, alive = (al.independent(batch[key], 0, data) for key in ("images", "alive"))
        z = graph.sample("z", D.Bernoulli(logits=logits), self.estimator)
        with graph.mask(alive):
            graph.score("x", D.Normal(self.decoder.bias, 1.0), x.where(alive, torch.nan))
            graph.add_cost("error", (self.decoder(z) - x).square().sum())
        graph.add_loss("decay", beta * self.decoder.weight.square().sum())
        return {"codes": z, "both": [logits, 7]}


def new_batch():
    return {"images": torch.randn(5, 3), "alive": torch.rand(5) < 0.7}


def named(batch):
    return {f"batch.{key}": value for key, value in batch.items()}


@pytest.fixture
def saved(tmp_path):
    model = Model()
    step = al.compile(model)
    for _ in range(4):
        step(new_batch(), beta=0.5)
    model.zero_grad()
    step.save(tmp_path / "step", model)
    return model, step, tmp_path / "step"


def train(step, parameters, call):
    torch.manual_seed(1)
    optimiser, costs = torch.optim.SGD(parameters, 0.05), []
    for _ in range(5):
        optimiser.zero_grad()
        costs.append(call(step, new_batch()))
        optimiser.step()
    return costs, torch.rand(2)


def test_it_trains_as_the_model_would_and_can_be_saved_again(saved):
    model, _, path = saved
    for _ in range(2):
        loaded = al.LoadedStep.load(path)
        found = train(loaded, loaded.trained(), lambda step, batch: step(**named(batch)))
        expected = train(
            uncompiled(model), model.parameters(), lambda step, batch: step(batch, 0.5)
        )
        assert_close(found, expected)
        assert_close(loaded.parameters(), dict((*model.named_parameters(), *model.named_buffers())))
        loaded.save(path)


def test_its_names_and_shapes(saved):
    _, step, path = saved
    loaded, batch = al.LoadedStep.load(path), new_batch()
    forms = lambda types: {name: (t.shape, t.dtype) for name, t in types.items()}  # noqa: E731
    assert forms(loaded.input_types()) == forms(named(batch))
    assert loaded.costs() == loaded.results() == {} and len(loaded.trained()) == 6
    torch.manual_seed(2), loaded(**named(batch))
    torch.manual_seed(2), step(batch, beta=0.5)
    assert_close(loaded.costs(), step.costs())
    assert_close(
        loaded.results(), {"codes": step.result["codes"], "both.0": step.result["both"][0]}
    )
    assert forms(loaded.result_types()) == forms(loaded.results())


def test_a_generator_of_its_own(tmp_path):
    theta, own = variable(0.3), torch.Generator()

    def model(graph):
        graph.add_cost("c", graph.sample("z", D.Normal(theta, 1.0)))

    step = al.compile(model, generator=own)
    assert step.verify()
    step.save(tmp_path / "step", {"theta": theta})
    loaded = al.LoadedStep.load(tmp_path / "step", generator=torch.Generator().manual_seed(3))
    own.manual_seed(3)
    standard = torch.get_rng_state()
    assert [loaded() for _ in range(3)] == [step() for _ in range(3)]
    assert torch.equal(standard, torch.get_rng_state())


def test_an_input_gets_its_gradient_and_its_writes(tmp_path):
    step = al.compile(lambda graph, x, count: graph.add_cost("c", x.square().sum() * count.add_(1)))
    assert step.verify(variable(1.0, 2.0), torch.zeros(()))
    step.save(tmp_path / "step")
    loaded, x, count = al.LoadedStep.load(tmp_path / "step"), variable(3.0, 4.0), torch.ones(())
    assert [loaded(x=x, count=count) for _ in range(2)] == [50, 75]
    assert x.grad.tolist() == [30, 40] and count == 3


def test_another_process_knows_the_librarys_own_operator(tmp_path):
    theta = variable(0.3)

    def model(graph):
        first = graph.sample("first", D.Poisson(theta.exp()), al.Coupled())
        graph.add_cost("c", graph.sample("second", D.Poisson(first + 1), al.Coupled()) ** 2)

    step = al.compile(model, particles=50)
    assert step.verify() and "aleator::count_quantile" in step.program.operators()
    step.save(tmp_path / "step", {"theta": theta})
    code = (
        "import aleator, sys, torch; torch.manual_seed(1); "
        "print(aleator.LoadedStep.load(sys.argv[1])().item())"
    )
    found = subprocess.check_output([sys.executable, "-c", code, tmp_path / "step"])
    torch.manual_seed(1)
    assert float(found) == pytest.approx(uncompiled(model, 50)().item())


def test_a_hook_on_a_loaded_parameter(tmp_path):
    theta = variable(1.0)
    step = al.compile(lambda graph: graph.add_cost("c", 10 * theta))
    assert step.verify()
    step.save(tmp_path / "step", {"theta": theta})
    (parameter,) = (loaded := al.LoadedStep.load(tmp_path / "step")).trained()
    parameter.register_hook(lambda gradient: gradient.clamp(-1, 1))
    loaded(), loaded()
    assert parameter.grad == 2


def test_a_step_for_prediction_does_not_pass_for_one_that_trains(tmp_path):
    theta, x = variable(3.0), torch.ones(())
    step = al.compile(lambda graph, a, b: theta * a + b)
    with torch.no_grad():
        assert step.verify(x, x)
        with pytest.raises(RuntimeError, match='"a" and "b" were one tensor'):
            step.save(tmp_path / "step")
        assert step.verify(x, x + 1)
        step.save(tmp_path / "step")
        (loaded := al.LoadedStep.load(tmp_path / "step"))(a=2 * x, b=x)
    assert loaded.results() == {"result": 7}
    with pytest.raises(RuntimeError, match="takes no gradient"):
        loaded(a=x, b=x)


BAD_CALLS = {
    'no input "images"; its inputs are "batch.images", "batch.alive"': lambda b: (
        b | {"images": b["batch.images"]}
    ),
    '"batch.alive" is missing': lambda b: {"batch.images": b["batch.images"]},
    "is float32[4, 3] on cpu, but the step was saved for float32[5, 3]": lambda b: (
        b | {"batch.images": torch.ones(4, 3)}
    ),
    "is float64[5, 3]": lambda b: b | {"batch.images": torch.ones(5, 3).double()},
    "requires grad": lambda b: b | {"batch.images": torch.ones(5, 3, requires_grad=True)},
    "not a plain, dense tensor": lambda b: b | {"batch.images": al.wrap(torch.ones(5, 3))},
    "give each input as a tensor, by name": lambda b: b | {"batch.images": 1.0},
    "one of the model's checks": lambda b: b | {"batch.images": torch.full((5, 3), torch.nan)},
}


@pytest.mark.parametrize("calls_before", [0, 2])
@pytest.mark.parametrize("words", BAD_CALLS)
def test_a_bad_call_changes_nothing(words, calls_before, saved):
    loaded, inputs = al.LoadedStep.load(saved[2]), named(new_batch())
    for _ in range(calls_before):
        loaded(**inputs)
    state = lambda: [(t.clone(), t.grad) for t in loaded.parameters().values()]  # noqa: E731
    before = copy.deepcopy([[(t.detach(), grad) for t, grad in state()], torch.get_rng_state()])
    with pytest.raises((RuntimeError, TypeError), match=re.escape(words)):
        loaded(**BAD_CALLS[words](inputs))
    assert_close([state(), torch.get_rng_state()], before, rtol=0, atol=0)


def test_a_parameter_may_be_frozen_but_not_moved(saved):
    loaded = al.LoadedStep.load(saved[2])
    bias, weight = (loaded.parameters()[f"decoder.{name}"] for name in ("bias", "weight"))
    bias.requires_grad_(False)
    loaded(**named(new_batch()))
    assert bias.grad is None and weight.grad.any()
    weight.data = weight.data.clone()
    with pytest.raises(RuntimeError, match="other memory"):
        loaded(**named(new_batch()))
    with pytest.raises(TypeError, match="save it, and load that"):
        pickle.dumps(loaded)


def test_what_cannot_be_saved_leaves_the_file_alone(saved):
    model, step, path = saved
    before, theta = path.read_bytes(), variable(0.3)

    def loop(graph):
        graph.add_cost("c", theta * al.any_sample(theta > 0))

    def called(function, times):
        step = al.compile(function)
        for _ in range(times):
            step()
        return step

    with pytest.warns(UserWarning, match="uncompiled"):
        reading = called(lambda graph: graph.add_cost("c", theta * theta.item()), 2)
    attempts = {
        r"float32\[3\] tensor that has no name": lambda: step.save(
            path, {name: p for name, p in model.named_parameters() if name != "decoder.bias"}
        ),
        "module, or a dict": lambda: step.save(path, list(model.parameters())),
        "no two recordings": lambda: called(loop, 1).save(path, {"theta": theta}),
        "agreed yet": lambda: called(loop, 0).save(path, {"theta": theta}),
        "fixed length": lambda: called(loop, 2).save(path, {"theta": theta}),
        "runs uncompiled, because it reads": lambda: reading.save(path, {"theta": theta}),
        "has changed since": lambda: step.save(path, model.eval()),
    }
    for words, attempt in attempts.items():
        with pytest.raises((RuntimeError, TypeError), match=words):
            attempt()
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def crc32c(data):
    table = list(range(256))
    for _ in range(8):
        table = [entry >> 1 ^ entry % 2 * 0x82F63B78 for entry in table]
    total = 0xFFFFFFFF
    for byte in data:
        total = total >> 8 ^ table[(total ^ byte) & 255]
    return total ^ 0xFFFFFFFF


def rewritten(data, change):
    """The file with another document, and the checksum to match."""
    (size,) = struct.unpack("<Q", data[:8])
    header, buffers = json.loads(data[8 : 8 + size]), data[8 + size :]
    metadata = header["__metadata__"]
    change(document := json.loads(metadata["document"]))
    metadata["document"] = json.dumps(document)
    metadata["crc32c"] = f"{crc32c(metadata['document'].encode() + buffers):08x}"
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + buffers


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_a_damaged_document_runs_or_is_refused(tmp_path):
    data, chance = (ROOT / "tests/stochastic/step_v1.safetensors").read_bytes(), random.Random(0)

    def damage(document):
        node, key = chance.choice(
            [p for p in places(document) if isinstance(p[0][p[1]], int | str)]
        )
        node[key] = chance.choice([-1, 0, 1, 2, 3, 7, 999, 2**40, None, "x", []])

    refused = 0
    for _ in range(400):
        (tmp_path / "step").write_bytes(rewritten(data, damage))
        try:
            loaded = al.LoadedStep.load(tmp_path / "step")
            for _ in range(3):
                loaded(x=torch.ones(2))
        except (RuntimeError, IndexError, ValueError, TypeError):
            refused += 1
    assert 200 < refused < 400


def test_files_of_other_kinds(saved, tmp_path):
    with pytest.raises(RuntimeError, match=r"not an aleator\.program"):
        al.Program.load(saved[2])
    with pytest.raises(RuntimeError, match=r"not an aleator\.step"):
        al.LoadedStep.load(ROOT / "tests/dispatch/trace/program_v1.safetensors")
    with pytest.raises(RuntimeError, match="raise max_bytes"):
        al.LoadedStep.load(saved[2], max_bytes=99)
    (tmp_path / "cut").write_bytes(saved[2].read_bytes()[:-1])
    with pytest.raises(RuntimeError, match="truncated"):
        al.LoadedStep.load(tmp_path / "cut")


@pytest.mark.skipif("TEST_SRCDIR" not in os.environ, reason="only Bazel builds the C++ example")
def test_the_example_goes_on_training_in_cpp(tmp_path):
    path = tmp_path / "bars.safetensors"
    commands = [sys.executable, ROOT / "examples/ship_step.py"], [ROOT / "examples/resume_step"]
    first, second = (
        [
            float(x)
            for x in re.findall(r"ELBO (\S+)", subprocess.check_output([*c, path], text=True))
        ]
        for c in commands
    )
    # No model can do better than the entropy of the images, which is over 3 nats.
    assert first[0] < first[-1] < second[0] + 0.5 and first[-1] + 1 < second[-1] < -3
    assert al.LoadedStep.load(path)(images=torch.zeros(64, 16)) < 6
