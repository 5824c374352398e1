"""FSDP2 and tensor parallelism on two processes, against the same model on one."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import aleator as al
import aleator.distributions as A

BATCH = torch.arange(24.0).view(2, 4, 3).sin()
ESTIMATORS = [
    lambda: al.ScoreFunction(3),
    lambda: al.Rebar(learning_rate=0),
    al.Relax,
    al.StraightThrough,
]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.table = nn.Linear(3, 4), nn.Embedding(2, 4)
        self.decoder = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))

    def forward(self, estimator, rows):
        graph = al.Graph()
        x = al.independent(BATCH[:, rows], 0, "data")
        z = graph.sample("z", A.Bernoulli(logits=self.encoder(x)), estimator)
        shift = self.table(graph.sample("y", A.Bernoulli(logits=x[..., 0])).long())
        graph.add_cost("error", (self.decoder(z + shift) - x).square().sum())
        return graph.surrogate()


class Part(nn.Module):
    """It returns nothing that has a gradient, which is what FSDP2 would hook."""

    def __init__(self, adds_cost):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 3))
        self.adds_cost = adds_cost

    def forward(self, graph, estimator, x, z=None):
        if self.adds_cost:
            return graph.add_cost("error", (self.layers(z) - x).square().sum())
        return graph.sample("z", A.Bernoulli(logits=self.layers(x)), estimator)


class WithSitesInside(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.decoder = Part(False), Part(True)

    def forward(self, graph, estimator):
        x = al.independent(BATCH[0], 0, "data")
        self.decoder(graph, estimator, x, self.encoder(graph, estimator, x))


def train_with_sites_inside(sharded, estimator, by_surrogate):
    model, seen = WithSitesInside(), []
    for name in sharded:
        fully_shard(model.get_submodule(name), mesh=init_device_mesh("cpu", (2,)))
    parameters = list(model.parameters())
    for _ in range(3):
        model.zero_grad()
        model(graph := al.Graph(), estimator)
        graph.surrogate().backward() if by_surrogate else graph.backward()
        seen += [whole(parameter.grad) for parameter in parameters]
    return seen, estimator.state_dict()


def fully_sharded(model, mesh):
    for part in (model.encoder, model.decoder[0], model.decoder[2], model):
        fully_shard(part, mesh=mesh)


def by_features(model, mesh):
    whole = Replicate()
    plan = {
        "encoder": ColwiseParallel(output_layouts=whole),
        "table": RowwiseParallel(input_layouts=whole),
        "decoder.0": ColwiseParallel(),
        "decoder.2": RowwiseParallel(),
    }
    parallelize_module(model, mesh, plan)


def by_rows_between_layers(model, mesh):
    plan = {
        "0": ColwiseParallel(output_layouts=Shard(0)),
        "2": RowwiseParallel(input_layouts=Shard(0)),
    }
    parallelize_module(model.decoder, mesh, plan)


def whole(t):
    return t.full_tensor() if hasattr(t, "full_tensor") else t


def train(model, estimator, rows):
    torch.manual_seed(1)
    seen = []
    for _ in range(3):
        model.zero_grad()
        model(estimator, rows).backward()
        seen += [whole(parameter.grad) for parameter in model.parameters()]
    return seen, estimator.state_dict()


def worker(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh, every = init_device_mesh("cpu", (2,)), slice(None)
    # The first model is sharded before any tensor is tracked, and the others after.
    plans = [
        (by_features, every),
        (fully_sharded, every),
        (by_features, 0),
        (by_rows_between_layers, every),
    ]
    for shard, rows in plans:
        for make_estimator in ESTIMATORS:
            shard(model := Model(), mesh)
            expected = train(Model(), make_estimator(), rows)
            torch.testing.assert_close(
                train(model, make_estimator(), rows), expected, rtol=1e-3, atol=1e-4
            )

    for sharded in ([""], ["encoder", "decoder", ""]):
        for make in (lambda: al.ScoreFunction(3), al.Enumerate, al.Relax, al.Rebar):
            for by_surrogate in (False, True):
                found = train_with_sites_inside(sharded, make(), by_surrogate)
                expected = train_with_sites_inside([], make(), by_surrogate)
                torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)

    fully_sharded(model := Model(), mesh)
    torch.testing.assert_close(train(model, al.Rebar(), every), train(Model(), al.Rebar(), every))
    # torch takes no second derivative through these layers, so Rebar learns otherwise. Any values
    # leave it unbiased, as long as the ranks have the same.
    by_features(model := Model(), mesh)
    states = [None, None]
    dist.all_gather_object(states, train(model, al.Rebar(), every)[1])
    torch.testing.assert_close(*states, rtol=0, atol=0)

    layer = parallelize_module(nn.Linear(3, 4), mesh, ColwiseParallel(use_local_output=False))
    with pytest.raises(RuntimeError, match="use_local_output=True"):
        layer(al.independent(BATCH, 0, "data"))
    assert whole(layer(BATCH)).shape == (2, 4, 4)
    dist.destroy_process_group()


def test_sharded_layers_give_the_gradient_of_whole_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(worker, (tmp_path,), nprocs=2)
