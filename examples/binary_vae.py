"""A VAE with binary latents on the handwritten digits, with torch's own modules and distributions.

Usage: ./dev python examples/binary_vae.py
"""

import gzip
from pathlib import Path

import torch
from torch import nn
from torch.distributions import Bernoulli, kl_divergence

import aleator as al

PIXELS, LATENTS = 64, 16


def digits() -> torch.Tensor:
    idx = gzip.decompress((Path(__file__).parent / "vae/digits.idx.gz").read_bytes())
    grey = torch.frombuffer(bytearray(idx[16:]), dtype=torch.uint8)
    return (grey.view(-1, PIXELS) > 127).float()


class Vae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(PIXELS, 128), nn.ReLU(), nn.Linear(128, LATENTS))
        self.decoder = nn.Sequential(nn.Linear(LATENTS, 128), nn.ReLU(), nn.Linear(128, PIXELS))

    def forward(self, images: torch.Tensor, estimator: al.Estimator) -> torch.Tensor:
        """Minus the mean ELBO, as a surrogate to differentiate."""
        graph = al.Graph()
        image = al.independent(images, 0, "data")
        q = Bernoulli(logits=self.encoder(image))
        code = graph.sample("code", q, estimator)
        graph.add_cost("error", -Bernoulli(logits=self.decoder(code)).log_prob(image).sum())
        graph.add_cost("kl", kl_divergence(q, Bernoulli(probs=0.5)).sum())
        return graph.surrogate()


def main(epochs: int = 40) -> float:
    torch.manual_seed(0)
    training, held_out = digits().split([1500, 297])
    model = Vae()
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(1, epochs + 1):
        for rows in torch.randperm(len(training)).split(50):
            optimiser.zero_grad()
            model(training[rows], al.DisArm(2)).backward()
            optimiser.step()
        with torch.no_grad():
            elbo = -float(model(held_out, al.ScoreFunction(10)))
        print(f"epoch {epoch}: held-out ELBO {elbo:.2f}")
    return elbo


if __name__ == "__main__":
    main()
