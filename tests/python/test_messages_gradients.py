"""A model for each breach of the gradient law, with its cost."""

import contextlib
import re

import pytest
import torch
from test_messages import coin, data, each, parameter
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as D


def normal(graph, theta, samples=1):
    return graph.sample("z", D.Normal(theta, 1.0), al.Pathwise(samples))


def critic_without_time(graph, theta):
    ones = al.wrap(torch.ones(2), al.Plate("time", 2))
    return graph.score("a", D.Bernoulli(logits=theta), ones, al.Critic(ones, 0.99, 0.95))


def reward_on_a_namesake(graph, theta):
    graph.score("a", D.Bernoulli(logits=theta), (data() > 0).float())
    return data()


def observed_with_its_batch(graph, theta):
    graph.observe("y", D.Normal(theta * data(), 1.0), torch.zeros(4))
    return -graph.log_marginal()


def mask_without_with(graph, theta):
    graph.mask(False)
    return theta


def cost_under_no_grad(graph, theta):
    torch.no_grad()(graph.add_cost)("lost", theta * 2)
    return theta


def scored_and_differentiated(graph, theta):
    action = theta + torch.randn(())
    graph.score("a", D.Normal(theta, 1.0), action)
    return action


def critic_of_a_pathwise_state(graph, theta):
    state = normal(graph, theta)
    return coin(graph, state, al.ScoreFunction(1, al.Critic(state * theta)), "a")


def caught(graph, theta):
    z = coin(graph, theta)
    with contextlib.suppress(ValueError):
        D.Normal(0.0, z - 2)
    return z


def centred(graph, theta):
    z = coin(graph, theta)
    return z - al.mean(z, graph.plate_of(z))


def bound_with_a_dropped_score(graph, theta):
    z = normal(graph, theta, 4)
    return -al.log_mean_exp(z - graph.log_prob(z, detach_parameters=True), graph.plate_of(z))


def merge_in_a_checkpoint(graph, theta):
    def walk(chance):
        return al.merge(graph.sample("z", D.Bernoulli(chance), al.Marginalize()))

    return checkpoint(walk, theta - theta.detach(), use_reentrant=False)


def masked_nan(graph, theta):
    y = al.independent(torch.tensor([torch.nan, 1]), 0, "data")
    with graph.mask(~y.isnan()):
        graph.add_cost("error", (theta - y).square())
    return theta


def noise_in_a_buffer(theta):
    buffer = torch.zeros(2)
    buffer[0] = torch.randn(())
    return (theta * al.independent(torch.ones(4), 0, "data") + buffer).sum()


def straight_through(theta):
    return (theta.expand(50).bernoulli() + theta - theta.detach()).sum()


def jump_after_the_draw(graph, theta):
    return theta + graph.sample("z", D.Normal(0.0, 1.0)) > 0


def spent_noise(theta):
    noise = torch.rand(())
    return (noise < theta) + noise


def gumbel_argmax_under_no_grad(theta):
    with torch.no_grad():
        scores = theta * torch.arange(2) + torch.randn(2)
    return scores.argmax() * theta


def noise_after_its_scope(graph, theta):
    with graph:
        noise = torch.randn(())
        y = theta * data() * noise
    return y * noise


def unmasked_loop(graph, theta):
    going = 1 + coin(graph, theta)
    while al.any_sample(going > 0):
        graph.add_cost("round", theta)
        going = going - 1
    return theta


def observed(graph, z):
    graph.observe("x", D.Normal(z, 1.0), torch.ones(()))
    return -graph.log_marginal()


def guide(graph, theta):
    z = coin(graph, theta, al.Marginalize())
    return graph.log_prob(z) + observed(graph, z)


def scoped(model):
    def program(graph, theta):
        with graph:
            return model(theta)

    return program


PROGRAMS = {
    "but only one step, since none of": critic_without_time,
    "each have a plate of their own named": reward_on_a_namesake,
    "observes all": observed_with_its_batch,
    "a mask was made but never entered": mask_without_with,
    "its value was unwrapped or printed": lambda g, t: al.unwrap(coin(g, t)).mean(),
    "its value left torch or was used under no_grad": lambda g, t: float(normal(g, t).detach()),
    "it was drawn under no_grad": torch.no_grad()(coin),
    "the cost's own gradient is lost": cost_under_no_grad,
    "inside a reentrant checkpoint or a custom autograd Function": lambda g, t: checkpoint(
        lambda t: coin(g, t) * t, t, use_reentrant=True
    ),
    "a value from one of torch's samplers": lambda g, t: torch.normal(t + data(), 1.0),
    "a cost also has a gradient through its value": scored_and_differentiated,
    "has a differentiable path to an earlier draw": critic_of_a_pathwise_state,
    "an error that depends on its value was caught": caught,
    "the cost averages to 0": centred,
    "log_prob with detach_parameters drops a term": bound_with_a_dropped_score,
    "counts for nothing, since costs are not conditioned on it": lambda g, t: g.factor("f", t) or t,
    "merge left out a state of probability 0": merge_in_a_checkpoint,
    "a gradient is NaN or infinite": masked_nan,
    "as in a Gumbel argmax": scoped(gumbel_argmax_under_no_grad),
    "the cost depends on a jump": jump_after_the_draw,
    "was compared with a probability": scoped(spent_noise),
    "has only its first value now that the scope has ended": noise_after_its_scope,
    "also counts for the samples that are done": unmasked_loop,
    "so all its indices would share one outcome": lambda g, t: observed(
        g, coin(g, t, al.Marginalize()) + data()
    ),
    "so it is sampled and not summed out": lambda g, t: observed(g, g.sample("z", D.Bernoulli(t))),
    "as for a guide's draw": guide,
    "a probability of exactly 0 has a derivative here": lambda g, t: observed(
        g, g.sample("z", D.Bernoulli(t - t.detach()), al.Marginalize())
    ),
    "also passes a gradient straight through it": scoped(straight_through),
    "which the score function cannot follow": scoped(lambda t: D.Uniform(0.0, t).sample()),
    "all indices of a plate share the same noise": scoped(noise_in_a_buffer),
}
# Users filter by a message's code, so it never changes.
CODES = {
    "but only one step, since none of": "single-step",
    "each have a plate of their own named": "unshared-plate",
    "observes all": "observes-all",
    "a mask was made but never entered": "never-entered",
    "its value was unwrapped or printed": "exported",
    "its value left torch or was used under no_grad": "no-path",
    "it was drawn under no_grad": "drawn-without-grad",
    "the cost's own gradient is lost": "cost-without-grad",
    "inside a reentrant checkpoint or a custom autograd Function": "drawn-in-function",
    "a value from one of torch's samplers": "outside-sampler",
    "a cost also has a gradient through its value": "given-with-path",
    "has a differentiable path to an earlier draw": "critic-with-path",
    "an error that depends on its value was caught": "caught-error",
    "the cost averages to 0": "centred-cost",
    "log_prob with detach_parameters drops a term": "dropped-score",
    "counts for nothing, since costs are not conditioned on it": "unused-evidence",
    "merge left out a state of probability 0": "merged-away",
    "a gradient is NaN or infinite": "masked-nan",
    "as in a Gumbel argmax": "cut-noise",
    "the cost depends on a jump": "jump",
    "was compared with a probability": "spent-noise",
    "has only its first value now that the scope has ended": "noise-after-scope",
    "also counts for the samples that are done": "unmasked-loop",
    "so all its indices would share one outcome": "shared-draw",
    "so it is sampled and not summed out": "sampled-in-marginal",
    "as for a guide's draw": "guide-in-marginal",
    "a probability of exactly 0 has a derivative here": "impossible-outcome",
    "also passes a gradient straight through it": "scored-straight-through",
    "which the score function cannot follow": "moving-support",
    "all indices of a plate share the same noise": "shared-noise",
}


@each(PROGRAMS)
def test_it_throws_or_on_request_warns(phrase, program):
    def step(graph):
        graph.add_cost("c", program(graph, parameter()))
        graph.backward()

    with pytest.warns(al.GradientWarning, match=rf"{re.escape(phrase)}.* \[{CODES[phrase]}\]"):
        step(al.Graph(strict=False))
    with pytest.raises(RuntimeError, match=re.escape(phrase)):
        step(al.Graph())
