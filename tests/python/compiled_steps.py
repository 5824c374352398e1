"""Runs a step compiled and uncompiled, from the same random numbers."""

import os
import tempfile

import torch
from torch.testing import assert_close

import aleator as al


class Counted:
    """A model that counts its runs in a file, where no guard looks."""

    def __init__(self, model):
        self.model, self.file = model, tempfile.TemporaryFile()  # noqa: SIM115
        self.descriptor = self.file.fileno()

    def __call__(self, *arguments, **keywords):
        os.write(self.descriptor, b".")
        return self.model(*arguments, **keywords)

    def __del__(self):
        self.file.close()

    @property
    def runs(self):
        return os.fstat(self.descriptor).st_size


def uncompiled(model, particles=1):
    def step(*inputs, **keywords):
        graph = al.Graph(particles=particles)
        model(graph, *inputs, **keywords)
        return graph.backward()

    return step


def history(build, make_step, steps):
    """Trains what `build` makes, and returns all that can be seen of it."""
    torch.manual_seed(0)
    model, parameters, inputs, *state = build()
    step, seen = make_step(model), []
    for number in range(steps):
        seen.append(step(*inputs(number)))
        with torch.no_grad():
            for p in parameters:
                if p.grad is not None:
                    seen.append(p.grad.clone())
                    p.sub_(p.grad.clamp(-1, 1), alpha=0.05)
                # Every other step adds to the gradient before it.
                p.grad = p.grad if number % 2 == 0 else None
        seen += [t.clone() for part in state for t in part.state_dict().values()]
    return step, [*seen, torch.rand(3)]


def assert_trains_alike(
    build, particles=1, steps=6, recordings=1, backend="native", fuse=None, **tolerance
):
    """Each recording runs the model twice, and all other steps must be replays."""
    counted = []

    def compiled(model):
        counted.append(Counted(model))
        return al.compile(counted[0], particles, backend, fuse=fuse)

    step, found = history(build, compiled, steps)
    _, expected = history(build, lambda model: uncompiled(model, particles), steps)
    assert_close(found, expected, equal_nan=True, **tolerance)
    if recordings is not None:
        assert step.recordings <= recordings and step.program is not None
        assert counted[0].runs <= 2 * step.recordings and counted[0].runs < steps
    step.runs = counted[0].runs
    return step


def no_inputs(_):
    return ()


def variable(*values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype).squeeze().requires_grad_()
