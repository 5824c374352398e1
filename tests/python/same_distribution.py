"""Judges whether two series of independent draws come from one distribution.

Each statistic is a number made from the ranks of one draw. If the distributions are the same, the
differences between the series are symmetric about 0, and their sum exceeds `t` of its standard
errors with probability below `2 exp(-t^2 / 2)` (Hoeffding), for discrete and Cauchy values alike.
"""

import itertools
import math

import torch

# For one comparison, whatever its number of statistics. A sweep makes some thousands.
FALSE_ALARM = 1e-6


def ranks(values):
    """Along dimension 0, from -1/2 to 1/2. Values that only rounding parts share a rank."""
    ordered, order = values.movedim(0, -1).contiguous().sort()
    ties = torch.isclose(ordered[..., 1:], ordered[..., :-1], 1e-4, 1e-5, equal_nan=True)
    groups = torch.nn.functional.pad((~ties).cumsum(-1), (1, 0))
    counts = torch.zeros_like(groups).scatter_add_(-1, groups, torch.ones_like(groups))
    middles = (counts.cumsum(-1) - counts / 2) / len(values) - 0.5
    return torch.empty_like(middles).scatter_(-1, order, middles.gather(-1, groups)).movedim(-1, 0)


def scores(values):
    """Ranks by value and by size: a mask moves all sizes one way, whatever the signs."""
    values = (torch.view_as_real(values) if values.is_complex() else values).float()
    return torch.stack([ranks(values), ranks(values.abs())], dim=1)


def statistics(scored, jointly):
    """Yields what each is sensitive to, and its values. Scores are [draw, kind, sample, ...]."""
    for name, score in scored.items():
        flat = score.reshape(*score.shape[:3], -1)
        for power in (flat, flat**2):
            # Pooling finds a small bias that is everywhere.
            for statistic in (power, power.mean(3), power.mean((2, 3))):
                yield f"{name}: a sample's distribution differs", statistic
        for dim in range(3, score.dim()):
            neighbours = (score * score.roll(1, dim)).reshape(flat.shape).mean((2, 3))
            yield f"{name}: a sample's elements vary together differently", neighbours
        if jointly and flat.shape[2] > 1:
            first, second = torch.triu_indices(flat.shape[2], flat.shape[2], offset=1)
            by_pair = (flat @ flat.mT)[:, :, first, second]
            by_element = flat.sum(2) ** 2 - (flat**2).sum(2)
            for statistic in (by_pair, by_element, by_pair.mean(2)):
                yield f"{name}: samples share noise", statistic
    for (name, score), (other_name, other) in itertools.combinations(scored.items(), 2):
        if score.shape == other.shape:
            together = (score * other).flatten(2).mean(2)
            yield f"{other_name}: its noise is not that of {name}", together


def discrepancies(actual, expected, jointly=True):
    """How the series differ. Each maps names to tensors of shape [draw, sample, ...].

    Unless `jointly`, samples may depend on each other in any way.
    """
    scored = {
        name: scores(torch.cat([values, expected[name]]))
        for name, values in actual.items()
        if values.numel()
    }
    worst, count = {}, 0
    for meaning, statistic in statistics(scored, jointly):
        differences = torch.sub(*statistic.chunk(2))
        errors = differences.sum(0).abs() / differences.square().sum(0).sqrt().clamp(min=1e-4)
        worst[meaning] = max(worst.get(meaning, 0), errors.max().item())
        count += errors.numel()
    limit = math.sqrt(2 * math.log(2 * max(count, 1) / FALSE_ALARM))
    return [f"{why}, by {z:.1f} standard errors" for why, z in worst.items() if z > limit]
