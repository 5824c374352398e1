"""A small model for each estimator, on any device."""

import torch

import aleator as al
import aleator.distributions as A


def coins(t):
    return A.Bernoulli(logits=t)


def one_hot(t):
    return A.OneHotCategorical(logits=t)


def normal(t):
    return A.Normal(t, t.exp())


# An estimator for a device, and a distribution that it takes.
ESTIMATORS = {
    "Pathwise": (lambda _: al.Pathwise(2), normal),
    "ScoreFunction": (lambda _: al.ScoreFunction(4), coins),
    "MovingAverage": (lambda _: al.ScoreFunction(1, al.MovingAverage()), one_hot),
    "Learned": (lambda _: al.ScoreFunction(2, al.Learned()), coins),
    "Enumerate": (lambda _: al.Enumerate(), coins),
    "Marginalize": (lambda _: al.Marginalize(), one_hot),
    "DoublyReparameterized": (lambda _: al.DoublyReparameterized(3), normal),
    "Arm": (lambda _: al.Arm(), coins),
    "DisArm": (lambda _: al.DisArm(), coins),
    "Vimco": (lambda _: al.Vimco(3), coins),
    "Rebar": (lambda _: al.Rebar(), coins),
    "Relax": (lambda _: al.Relax(), one_hot),
    "Lax": (lambda _: al.Lax(), normal),
    "WithoutReplacement": (lambda _: al.WithoutReplacement(3), coins),
    "UnorderedSet": (lambda _: al.UnorderedSet(3), coins),
    "SumAndSample": (lambda _: al.SumAndSample(), coins),
    "StochasticBeamSearch": (lambda _: al.StochasticBeamSearch(2), coins),
    "ImportanceSampling": (
        lambda device: al.ImportanceSampling(coins(torch.zeros((), device=device)), samples=2),
        coins,
    ),
    "MeasureValued": (lambda _: al.MeasureValued(), normal),
    "Indecater": (lambda _: al.Indecater(), one_hot),
    "Deduplicated": (lambda _: al.Deduplicated(), coins),
    "Coupled": (lambda _: al.Coupled(2), one_hot),
    "Smoothed": (lambda _: al.Smoothed(2), lambda t: A.Binomial(9, logits=t)),
    "StraightThrough": (lambda _: al.StraightThrough(), coins),
    "ReinMax": (lambda _: al.ReinMax(), one_hot),
    "GumbelSoftmax": (lambda _: al.GumbelSoftmax(), one_hot),
    "GumbelSparsemax": (lambda _: al.GumbelSparsemax(), one_hot),
    "GumbelEntmax": (lambda _: al.GumbelEntmax(), one_hot),
}


NAN = float("nan")
# A family that is wrong where `bad` holds, a factor for the cost then, and the error.
FAULTS = {
    "cost": (lambda t, bad: coins(t), NAN, r"costs? \[?'?c\b.*NaN"),
    "logits": (lambda t, bad: coins(t.where(~bad, NAN)), 1.0, "Bernoulli: logits must not"),
    "classes": (
        lambda t, bad: A.Categorical(logits=t.where(~bad, NAN)),
        1.0,
        "Categorical: logits",
    ),
    "probs": (
        lambda t, bad: A.Bernoulli(t.abs() + bad),
        1.0,
        r"Bernoulli: probs must lie in \[0, 1\]",
    ),
    "scale": (lambda t, bad: A.Normal(t, t + ~bad), 1.0, "Normal: scale must be positive"),
    "bounds": (lambda t, bad: A.Uniform(t, t + 1 - 2 * bad), 1.0, "Uniform: "),
}


def small_model(device, dtype=torch.float64):
    theta = torch.tensor([0.3, -0.5, 0.8], dtype=dtype).to(device).requires_grad_()
    return theta, torch.linspace(-1, 1, 6, dtype=dtype).view(2, 3).to(device)


def model(graph, theta, data, family, estimator):
    x = al.independent(data, 0, "data")
    z = graph.sample("z", family(theta + x), estimator)
    cost = ((z - x).square() * theta).sum().sin()
    is_bound = type(estimator) in (al.Vimco, al.DoublyReparameterized)
    graph.add_cost("c", -al.logsumexp(cost, al.plates(z)[-1]) if is_bound else cost)


def step(theta, data, family, estimator, by_surrogate=False, **options):
    graph = al.Graph(**options)
    model(graph, theta, data, family, estimator)
    theta.grad = None
    if not by_surrogate:
        return graph.backward(), theta.grad
    loss = graph.surrogate()
    loss.backward()
    return loss, theta.grad
