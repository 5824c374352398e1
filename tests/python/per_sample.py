"""The per-sample law, checked against a loop over plain tensors."""

import torch

import aleator as al


def assert_per_sample(function, *examples, parameters=(), plated=None):
    """Compares values and gradients, with the examples at `plated`, or all, under two plates."""
    first, second = al.Plate("first", 3), al.Plate("second", 2)
    plated = range(len(examples)) if plated is None else plated
    inputs = [varied(x) if i in plated else x.clone() for i, x in enumerate(examples)]
    leaves = [x.requires_grad_() for x in inputs if x.is_floating_point()] + list(parameters)

    def sample(i, j):
        return function(*(x[i, j] if k in plated else x for k, x in enumerate(inputs)))

    expected = torch.stack([torch.stack([sample(i, j) for j in range(2)]) for i in range(3)])
    result = function(
        *(
            al.tag(al.wrap(x, [first, second]), "x") if k in plated else x
            for k, x in enumerate(inputs)
        )
    )
    assert result.shape == expected.shape[2:]
    assert al.tags(result) == ["x"]
    actual = al.unwrap(result, [first, second])
    torch.testing.assert_close(actual, expected)
    if expected.requires_grad:
        mix = torch.randn_like(expected)
        torch.testing.assert_close(gradients(actual, mix, leaves), gradients(expected, mix, leaves))


def varied(example):
    """Six shuffles of the example, as [3, 2, ...]."""
    samples = [example.flatten()[torch.randperm(example.numel())] for _ in range(6)]
    stacked = torch.stack(samples).view(3, 2, *example.shape)
    return (
        stacked * (1 - 0.2 * torch.rand_like(stacked)) if stacked.is_floating_point() else stacked
    )


def gradients(output, mix, leaves):
    # Through `backward`, which a reentrant checkpoint requires.
    for leaf in leaves:
        leaf.grad = torch.zeros_like(leaf)
    output.backward(mix)
    return [leaf.grad for leaf in leaves]
