"""Rules of advantages that are written in Python."""

import pytest
import torch
from torch.testing import assert_close

import aleator as al
import aleator.distributions as D

pytestmark = pytest.mark.usefixtures("float64")
STEPS = 4


def one_step_errors(rollout):
    value = rollout.inputs["value"]
    later = torch.nn.functional.pad(value.detach(), (-1, 1))
    errors = rollout.costs + later - value.detach()
    loss = (rollout.costs + later - value).square().sum() / 2
    return al.Advantages(rollout.log_ratio.exp().clamp_max(1) * errors, loss=loss)


def baseline_of(value, advantages=one_step_errors, **options):
    rule = al.AdvantageRule("Errors", advantages, {"value": value}, weighs_ratios=True, **options)
    return al.Baseline(lambda site, samples: rule, biased=True)


@pytest.mark.parametrize("take", [al.Graph.backward, lambda graph: graph.surrogate().backward()])
@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_rule_sees_each_steps_cost_input_and_ratio(in_a_loop, take):
    logits, value = (torch.randn(STEPS, requires_grad=True) for _ in range(2))
    cost, old, action = torch.randn(STEPS), -torch.rand(STEPS), torch.tensor([1.0, 0, 0, 1])
    graph, time = al.Graph(), al.Plate("time", STEPS, ordered=True)
    picks = (
        [lambda x, t=t: x[t] for t in range(STEPS)] if in_a_loop else [lambda x: al.wrap(x, time)]
    )
    for at in picks:
        graph.score(
            "a", D.Bernoulli(logits=at(logits)), at(action), baseline_of(at(value)), at(old)
        )
        graph.add_cost("cost", at(cost))
    assert_close(graph.surrogate(), cost.sum())
    take(graph)

    log_prob = torch.distributions.Bernoulli(logits=logits).log_prob(action)
    errors = cost + torch.cat([value.detach()[1:], torch.zeros(1)]) - value
    weights = (log_prob - old).exp().clamp_max(1)
    loss = ((weights * errors).detach() * log_prob + errors.square() / 2).sum()
    assert_close((logits.grad, value.grad), torch.autograd.grad(loss, (logits, value)))


def test_a_critic_serves_an_estimator_of_ones_own():
    class Own(al.Estimator):
        def draw(self, site):
            value, log_prob = site.sample_with_log_prob()
            return al.Draw(value, log_prob, baseline=critic.prepare(site))

    logit, gradients = torch.tensor(0.3, requires_grad=True), []
    critic = al.Critic(torch.tensor(0.7))
    for estimator in (Own(), al.ScoreFunction(1, critic)):
        torch.manual_seed(0)
        graph = al.Graph(particles=8)
        graph.add_cost("c", graph.sample("z", D.Bernoulli(logits=logit), estimator))
        gradients.append(torch.autograd.grad(graph.surrogate(), logit)[0])
    assert gradients[0] == gradients[1] != 0


@pytest.mark.parametrize(
    ("advantages", "words"),
    [
        (lambda rollout: rollout.costs, "must return Advantages"),
        (lambda rollout: al.Advantages(rollout.costs.sum()), "one for each step"),
        (
            lambda rollout: al.Advantages(rollout.costs, loss=rollout.costs),
            "a loss that is a scalar",
        ),
        (lambda rollout: al.Advantages(rollout.costs / 0), "NaN or infinite"),
    ],
)
def test_a_rule_that_gives_something_else_is_refused(advantages, words):
    logit, graph = torch.tensor(0.3, requires_grad=True), al.Graph()
    graph.score(
        "a", D.Bernoulli(logits=logit), torch.ones(()), baseline_of(torch.ones(()), advantages)
    )
    graph.add_cost("cost", 1.0)
    with pytest.raises((RuntimeError, TypeError), match=words):
        graph.backward()
    assert logit.grad is None


def test_sums_to_go():
    terms, carry = torch.randn(2, 5), torch.rand(5)
    want = terms.clone()
    for t in reversed(range(4)):
        want[:, t] += carry[t] * want[:, t + 1]
    assert_close(al.sums_to_go(terms, carry), want)
    with pytest.raises(RuntimeError, match="last dimension"):
        al.sums_to_go(torch.ones(()))
