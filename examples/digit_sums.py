"""Learns to read handwritten digits when it is told only the sum of each 15 of them.

Usage: ./dev python examples/digit_sums.py [--picture FILE]

Fifteen digits have 10^15 joint outcomes, but only 136 sums: `merge` keeps one path for each running
total, so the likelihood is exact. The picture needs matplotlib.
"""

import argparse
import gzip
import importlib
from pathlib import Path

import torch
from torch import nn

import aleator as al
from aleator.distributions import Categorical

TERMS, BATCH = 15, 32


def labelled_digits() -> tuple[torch.Tensor, torch.Tensor]:
    here = Path(__file__).parent
    idx = gzip.decompress((here / "vae/digits.idx.gz").read_bytes())
    images = torch.frombuffer(bytearray(idx[16:]), dtype=torch.uint8).view(-1, 64) / 255
    labels = "".join((here / "data/digit_labels.txt").read_text().split())
    return images, torch.tensor([int(label) for label in labels])


def backward(reader: nn.Module, images: torch.Tensor, sums: torch.Tensor) -> None:
    """`images` has the shape [BATCH, TERMS, 64]."""
    graph, data, total = al.Graph(), al.Plate("sums", len(sums)), torch.tensor(0)
    for logits in reader(al.independent(images, 0, data)):
        digit = graph.sample("digit", Categorical(logits=logits), al.Marginalize())
        total = al.merge(total + digit)
    graph.factor("sum", (total == al.independent(sums, 0, data)).log())
    graph.add_cost("nll", -graph.log_marginal())
    graph.backward()


def train(steps: int = 1000, seed: int = 0) -> list[float]:
    """The accuracy on single held-out digits, after each 100 steps."""
    torch.manual_seed(seed)
    images, labels = labelled_digits()
    reader = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimiser, accuracies = torch.optim.Adam(reader.parameters(), lr=3e-3), []
    for step in range(1, steps + 1):
        rows = torch.randint(1500, (BATCH, TERMS))
        optimiser.zero_grad()
        backward(reader, images[rows], labels[rows].sum(1))
        optimiser.step()
        if step % 100 == 0:
            accuracies.append(
                float((reader(images[1500:]).argmax(1) == labels[1500:]).float().mean())
            )
            print(f"step {step}: held-out accuracy {accuracies[-1]:.1%}")
    return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("out/digit_sums.svg"))
    picture = parser.parse_args().picture
    torch.set_num_threads(1)
    accuracies = train()
    figure = importlib.import_module("matplotlib.figure").Figure()
    axes = figure.add_subplot(
        xlabel="step", ylabel="accuracy on single held-out digits", ylim=(0, 1)
    )
    axes.plot(range(100, 100 * len(accuracies) + 1, 100), accuracies)
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"picture: {picture}")


if __name__ == "__main__":
    main()
