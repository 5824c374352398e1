import contextlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from compiled_steps import Counted, uncompiled
from torch.nn.parallel import DistributedDataParallel

import aleator as al

EXAMPLES = Path(__file__).parents[2] / "examples"
BATCH = torch.arange(12.0).view(4, 3).sin()


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.decoder = torch.nn.Linear(3, 4), torch.nn.Linear(4, 3)

    def forward(self, batch, estimator):
        graph = al.Graph()
        x = al.independent(batch, 0, "data")
        z = graph.sample("z", al.distributions.Bernoulli(logits=self.encoder(x)), estimator)
        graph.add_cost("error", (self.decoder(z) - x).square().sum())
        return graph.surrogate()


def gradient(model, batch, estimator):
    model.zero_grad()
    model(batch, estimator).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def worker(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model, rebar = DistributedDataParallel(Model()), al.Rebar()
    al.distributed.seed_ranks(7)
    found = {"seed": torch.initial_seed(), "sampled": gradient(model, BATCH[rank::2], rebar)}
    found["exact"] = gradient(model, BATCH[rank::2], al.Enumerate())
    found["own"] = rebar.state_dict()
    al.distributed.average_state(rebar)
    torch.save(found | {"shared": rebar.state_dict()}, f"{folder}/{rank}")
    dist.destroy_process_group()


def test_two_processes_get_the_single_process_gradient(tmp_path):
    torch.multiprocessing.spawn(worker, (tmp_path,), nprocs=2)
    ranks = [torch.load(tmp_path / str(rank)) for rank in range(2)]
    assert ranks[0]["seed"] != ranks[1]["seed"]
    model, halves = Model(), []
    for rank, found in enumerate(ranks):
        torch.manual_seed(found["seed"])
        halves.append(gradient(model, BATCH[rank::2], al.Rebar()))
    first, second = (found["own"]["Rebar/0/z"] for found in ranks)
    assert not first.equal(second)
    for found in ranks:
        torch.testing.assert_close(found["exact"], gradient(model, BATCH, al.Enumerate()))
        torch.testing.assert_close(found["sampled"], sum(halves) / 2)
        assert found["shared"]["Rebar/0/z"].equal((first + second) / 2)


class Normalised(torch.nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))

    def forward(self, graph, batch):
        logits = al.independent(super().forward(batch), 0, "data")
        z = graph.sample("z", al.distributions.Bernoulli(logits=logits), al.ScoreFunction(2))
        # The derivative of a product takes another path where a factor is 0, so a guard may fail.
        graph.add_cost("c", z.sum() + (self[1].weight[0] * batch[0]).prod())


def compiled_worker(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    found = {}
    for name, make_step in {"compiled": al.compile, "uncompiled": uncompiled}.items():
        parallel = DistributedDataParallel(Normalised())
        step, seen = make_step(model := Counted(parallel)), found.setdefault(name, [])
        al.distributed.seed_ranks(7)
        for number in range(12):
            batch = torch.randn(5, 3)
            batch[0, 0] *= (number, rank) != (9, 1)
            with parallel.no_sync() if number == 6 else contextlib.nullcontext():
                step(batch)
            seen += [
                t.clone() for t in (*parallel.buffers(), *(p.grad for p in parallel.parameters()))
            ]
        found[f"{name} runs"] = model.runs
    torch.save(found, f"{folder}/{rank}")
    dist.destroy_process_group()


def test_a_compiled_step_averages_its_gradients(tmp_path):
    torch.multiprocessing.spawn(compiled_worker, (tmp_path,), nprocs=2)
    ranks = [torch.load(tmp_path / str(rank)) for rank in range(2)]
    for found in ranks:
        torch.testing.assert_close(found["compiled"], found["uncompiled"])
    assert ranks[0]["compiled"][-1].equal(ranks[1]["compiled"][-1])
    assert [found["compiled runs"] for found in ranks] == [2, 3]


def test_the_example_under_torchrun():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *local, EXAMPLES / "distributed_vae.py", "4"]
    output = subprocess.check_output(command, text=True, stderr=subprocess.STDOUT, timeout=200)
    assert "GradientWarning" not in output
    elbos = [float(elbo) for elbo in re.findall(r"ELBO (\S+)", output)]
    assert len(elbos) == 4 and elbos[0] < elbos[-1] and elbos[-1] > -26


class Parts(Model):
    """The graph is outside the modules that DistributedDataParallel wraps."""

    def wrap(self, **options):
        self.encoder = DistributedDataParallel(self.encoder, **options)
        self.decoder = DistributedDataParallel(self.decoder, **options)
        return self


STATIC = {
    "whole": lambda: DistributedDataParallel(Model(), static_graph=True),
    "parts": lambda: Parts().wrap(static_graph=True),
    "parts, not static": lambda: Parts().wrap(find_unused_parameters=True),
}


def three_gradients(model, rank, estimator):
    torch.manual_seed(rank)
    return torch.stack([gradient(model, BATCH[rank::2], estimator) for _ in range(3)])


def static_worker(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    found = {}
    for name, make in STATIC.items():
        for kind in (al.Rebar, al.Relax, al.ScoreFunction):
            try:
                found[name, kind.__name__] = three_gradients(make(), rank, kind())
            except RuntimeError as error:
                found[name, kind.__name__] = str(error)
    torch.save(found, f"{folder}/{rank}")
    dist.destroy_process_group()


def test_a_static_graph_gives_the_mean_gradient_or_is_refused(tmp_path):
    torch.multiprocessing.spawn(static_worker, (tmp_path,), nprocs=2)
    for (name, kind), found in torch.load(tmp_path / "0").items():
        if (name, kind) == ("parts", "Rebar"):
            assert re.search("'z': Rebar.*static_graph.*Relax", found)
        else:
            halves = [three_gradients(Model(), rank, getattr(al, kind)()) for rank in range(2)]
            torch.testing.assert_close(found, sum(halves) / 2)
