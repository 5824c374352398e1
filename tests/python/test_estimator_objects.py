"""Estimators, baselines and graphs as torch's objects: repr, copies, pickles, modules, garbage."""

import copy
import gc
import io
import pickle
import weakref
from pathlib import Path

import pytest
import torch
import torch.distributions as D
from torch.testing import assert_close

import aleator as al

STATEFUL = [
    lambda: al.ScoreFunction(2, al.MovingAverage(0.5)),
    lambda: al.ScoreFunction(baseline=al.Learned(hidden=3)),
    lambda: al.Relax(2, hidden=4),
    lambda: al.Rebar(),
    lambda: al.GumbelSoftmax(0.5, anneal_rate=0.1),
]


def step(estimator, seed=0):
    torch.manual_seed(seed)
    logits, graph = torch.tensor([0.3, -1], requires_grad=True), al.Graph()
    graph.add_cost("c", graph.sample("layer.z", D.Bernoulli(logits=logits), estimator).sum() + 3)
    graph.backward()
    return logits.grad


def trained(make):
    estimator = make()
    for seed in range(3):
        step(estimator, seed)
    return estimator


class Model(torch.nn.Module):
    def __init__(self, estimator):
        super().__init__()
        self.layer, self.estimator = torch.nn.Linear(1, 1), estimator


class Counting(al.Estimator):
    def __init__(self, samples):
        super().__init__(al.EstimatorState("Counting"))
        self.samples, self.network = samples, torch.nn.Linear(1, 1)

    def draw(self, site):
        return al.Draw(*site.sample_with_log_prob(site.sample_plate(self.samples)))

    def state_dict(self):
        return {**super().state_dict(), "samples": self.samples}


def test_repr():
    assert repr(STATEFUL[0]()) == "ScoreFunction(samples=2, baseline=MovingAverage(decay=0.5))"
    assert repr(al.Enumerate()) == "Enumerate()" and repr(Counting(2)) == "Counting()"
    assert "(estimator): Relax(samples=2, hidden=4)" in repr(Model(STATEFUL[2]()))
    graph = al.Graph(4)
    for name in "zzy":
        graph.add_cost("c", graph.sample(name, D.Normal(0.0, 1.0)))
    assert repr(graph) == "Graph(particles=4, draws=[z x 2, y], costs=[c x 3])"


COPIES = [copy.deepcopy, *(lambda e, p=p: pickle.loads(pickle.dumps(e, p)) for p in range(6))]


@pytest.mark.parametrize("make", STATEFUL)
@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_goes_on_as_the_original_would(make, duplicate):
    original = trained(make)
    other = duplicate(original)
    assert repr(other) == repr(original)
    for seed in (5, 6):
        assert_close(step(other, seed), step(original, seed))


def test_copies_keep_subclasses_and_what_is_shared():
    baseline = al.Learned()
    parts = (Counting(3), al.ScoreFunction(1, baseline.given(torch.ones(2))), baseline)
    counting, estimator, copied = copy.deepcopy(parts)
    assert counting.samples == 3 and step(counting).any()
    step(estimator)
    assert len(copied.state_dict()) == 2 and len(baseline.state_dict()) == 1


def test_a_stored_pickle_still_opens():
    stored = (Path(__file__).parent / "estimator_v1.pickle").read_bytes()
    estimator = pickle.loads(stored)
    assert repr(estimator) == "ScoreFunction(samples=2, baseline=MovingAverage(decay=0.5))"
    assert estimator.state_dict()["MovingAverage/0/z"] == 4.25
    with pytest.raises(RuntimeError, match="upgrade Aleator"):
        al.restore_estimator(2, al.Enumerate, al.Enumerate, (), {})


@pytest.mark.parametrize("make", STATEFUL)
def test_a_modules_checkpoint_holds_the_state(make):
    model, file = Model(trained(make)), io.BytesIO()
    torch.save(model.to(torch.bfloat16).state_dict(), file)
    assert any(
        key.startswith("estimator.") and key.endswith("layer.z") for key in model.state_dict()
    )
    fresh = Model(make())
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_close(step(fresh.estimator), step(model.estimator))


@pytest.mark.parametrize("make", [*STATEFUL, al.Enumerate, lambda: Counting(2)])
def test_a_checkpoint_from_before_estimators_were_modules_loads_strictly(make):
    old, model = Model(None), Model(make())
    model.load_state_dict(old.state_dict(), strict=True)
    assert [name for name, _ in model.named_parameters()] == ["layer.weight", "layer.bias"]
    assert model.eval().train().state_dict().keys() >= old.state_dict().keys()


def test_the_state_of_another_estimator_is_refused():
    with pytest.raises(RuntimeError, match="another kind of estimator"):
        Model(al.Rebar()).load_state_dict(Model(trained(STATEFUL[0])).state_dict())


def test_state_and_networks_follow_the_module():
    network = torch.nn.Linear(2, 1)
    Model(al.ScoreFunction(1, al.Learned(network))).double()
    assert network.weight.dtype == torch.float64
    assert all(t.is_meta for t in Model(trained(STATEFUL[0])).to("meta").state_dict().values())


class Owner(al.Estimator):
    def guess(self, _):
        return torch.zeros(())

    def draw(self, site):
        site.shared["owner"] = self
        return al.Draw(*site.sample_with_log_prob(), baseline=self.guess)


def graph_that_drew(estimator):
    graph = al.Graph()
    graph.sample("z", D.Bernoulli(torch.tensor(0.5, requires_grad=True)), estimator)
    return graph


def proposal_of(owner):
    proposal = D.Laplace(0.0, 1.0)
    proposal.owner = owner
    return al.ImportanceSampling(proposal)


@pytest.mark.parametrize(
    "holder",
    [
        lambda owner: al.ScoreFunction(1, al.Learned(owner.guess).given(torch.ones(1))),
        lambda owner: al.Baseline(lambda site, samples: owner.guess),
        graph_that_drew,
        proposal_of,
    ],
)
def test_a_cycle_through_a_callback_is_collected(holder):
    owner = Owner()
    owner.holder, alive = holder(owner), weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_a_callback_lives_as_long_as_what_uses_it():
    estimator = al.ScoreFunction(1, al.Baseline(lambda site, samples: lambda _: torch.tensor(3.0)))
    graph = graph_that_drew(Owner())
    gc.collect()
    graph.add_cost("c", 1)
    assert graph.backward() == 1 and step(estimator).isfinite().all()


def test_a_baselines_network_may_be_in_half_precision():
    network = torch.nn.Linear(3, 1)
    estimator = al.ScoreFunction(4, al.Learned(network)).bfloat16()
    logits, graph = torch.zeros(3, dtype=torch.bfloat16, requires_grad=True), al.Graph()
    z = graph.sample("z", al.distributions.Bernoulli(logits=logits), estimator)
    graph.add_cost("c", z.sum() + 5)
    graph.backward()
    assert network.bias.grad.dtype == torch.bfloat16 and network.bias.grad < 0
