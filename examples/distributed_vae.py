"""Trains the VAE of binary_vae.py on several processes, with DistributedDataParallel and Gloo.

Usage: ./dev python -m torch.distributed.run --standalone --nproc-per-node 2
    examples/distributed_vae.py [EPOCHS]

That module is `torchrun`, whose flags for several machines work too.
"""

import sys

import torch
import torch.distributed as dist
from binary_vae import Vae, digits
from torch.nn.parallel import DistributedDataParallel

import aleator as al


def main(epochs: int) -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    al.distributed.seed_ranks(0)
    training, held_out = digits().split([1500, 297])
    # Every rank starts from the weights of the first.
    model = DistributedDataParallel(Vae())
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    estimator = al.Relax(2)
    order = torch.Generator().manual_seed(0)
    for epoch in range(1, epochs + 1):
        for rows in torch.randperm(len(training), generator=order).split(50):
            own = rows[rank::ranks]
            optimiser.zero_grad()
            # Ranks are averaged equally, though their shares of a batch may differ.
            (model(training[own], estimator) * (len(own) * ranks / len(rows))).backward()
            optimiser.step()
            al.distributed.average_state(estimator)
        if rank == 0:
            with torch.no_grad():
                elbo = -model.module(held_out, al.ScoreFunction(10))
            print(f"epoch {epoch}: held-out ELBO {elbo:.2f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
