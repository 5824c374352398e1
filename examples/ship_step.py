"""Starts to train a discrete VAE, and saves its compiled step for resume_step.cc to go on with.

Each image has 4 by 4 pixels, and each of its rows and columns is lit with the chance 1/4.

Usage: ship_step.py [FILE]
"""

import sys

import torch

import aleator as al
from aleator.distributions import Bernoulli, kl_divergence


def bars(count: int) -> torch.Tensor:
    lit = torch.rand(count, 2, 4) < 0.25
    return (lit[:, 0, :, None] | lit[:, 1, None, :]).flatten(1).float()


class Vae(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = torch.nn.Linear(16, 12), torch.nn.Linear(12, 16)
        self.prior = torch.nn.Parameter(torch.zeros(12))

    def forward(self, graph: al.Graph, images: torch.Tensor) -> None:
        x = al.independent(images, 0, "images")
        guide = Bernoulli(logits=self.encoder(x))
        z = graph.sample("z", guide, al.ScoreFunction(4))
        graph.add_cost("reconstruction", -Bernoulli(logits=self.decoder(z)).log_prob(x).sum())
        graph.add_cost("kl", kl_divergence(guide, Bernoulli(logits=self.prior)).sum())


def main(path: str = "bars.safetensors") -> None:
    torch.manual_seed(0)
    vae = Vae()
    step, optimiser = al.compile(vae), torch.optim.Adam(vae.parameters(), 0.02)
    for _ in range(3):
        total = torch.zeros(())
        for _ in range(100):
            optimiser.zero_grad()
            total += step(bars(64))
            optimiser.step()
        print(f"ELBO {-total / 100:.2f}")
    step.save(path, vae)


if __name__ == "__main__":
    main(*sys.argv[1:])
