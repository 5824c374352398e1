"""Compares the mean of a seeded, noisy estimate with an exact value, by its standard error."""

import torch

LIMIT = 4.5


def largest_z(estimate, exact, runs):
    """The largest distance of any element's mean from `exact`, in standard errors."""
    samples = torch.stack([estimate() for _ in range(runs)])
    error = samples.std(0) / runs**0.5 + 1e-9
    return ((samples.mean(0) - exact) / error).abs().max().item()


def assert_unbiased(estimate, exact, runs=40):
    """Also shows that these runs would have caught a bias of a tenth of the largest element."""
    state = torch.get_rng_state()
    assert largest_z(estimate, exact, runs) < LIMIT
    torch.set_rng_state(state)
    assert largest_z(estimate, exact + 0.1 * exact.abs().max(), runs) > LIMIT


def total_variance(estimate, runs=100):
    return torch.stack([estimate() for _ in range(runs)]).var(0).sum().item()


def flat(tensors):
    return torch.cat([t.flatten() for t in tensors])


def gradient(loss, parameters, **options):
    return flat(torch.autograd.grad(loss, parameters, materialize_grads=True, **options))


def derivatives(loss, parameters):
    """The value, the gradient, and the Hessian times a fixed vector."""
    first = gradient(loss, parameters, create_graph=True)
    along = torch.arange(first.numel(), dtype=first.dtype).cos()
    second = gradient(first @ along, parameters) if first.requires_grad else 0 * first
    return flat([loss.detach(), first.detach(), second])
