"""For training with torch.distributed. Every rank must make the same calls."""

import hashlib

import torch
import torch.distributed as dist

from aleator._C import Estimator

__all__ = ["average_state", "seed_ranks"]


def seed_ranks(seed: int) -> None:
    """Seeds torch with another stream on each rank, so that their draws are independent.

    Args:
        seed: The same number on every rank.

    Raises:
        ValueError: If torch's default process group has not been initialised.
    """
    # Not seed + rank, which would give rank 1 the stream that rank 0 has under the next seed.
    digest = hashlib.sha256(f"{seed} {dist.get_rank()}".encode()).digest()
    torch.manual_seed(int.from_bytes(digest[:8]))


def average_state(estimator: Estimator, group: dist.ProcessGroup | None = None) -> None:
    """Gives every rank the mean of what an estimator has learned on each. Call it after a step.

    A draw that only some ranks have made is averaged over those ranks.

    Args:
        estimator: This rank's estimator, whose state is replaced.
        group: The process group. By default, all ranks.

    Raises:
        ValueError: If torch's default process group has not been initialised.
    """
    states: list[dict[str, torch.Tensor]] = [{} for _ in range(dist.get_world_size(group))]
    dist.all_gather_object(states, estimator.state_dict(), group)
    mean = {"version": states[0]["version"]}
    for key in {key for state in states for key in state} - set(mean):
        mean[key] = torch.stack([state[key] for state in states if key in state]).mean(0)
    estimator.load_state_dict(mean)
