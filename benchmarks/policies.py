"""Times the policy examples, a mixture of experts and a large vocabulary beside hand-written twins.

Usage: ALEATOR_EXTRAS=1 ./dev python benchmarks/policies.py [MODEL]

Each pair is first checked to give the same gradients. The two then take turns on one thread, and
the median ratio counts. The language model is left out unless one is named.
"""

import copy
import statistics
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measures import Work, peak_bytes, seconds
from torch import Tensor

import aleator as al
from aleator.distributions import Categorical

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import language_model as lm
import ppo_cartpole as ppo


def compare(name: str, ours: Work, theirs: Work, leaves: Iterable[Tensor], rounds: int) -> None:
    parameters = list(leaves)

    def fresh(work: Work, measure: Callable[[Work], Any]) -> Any:
        for parameter in parameters:
            parameter.grad = None
        torch.manual_seed(0)
        return measure(work)

    def gradient(work: Work) -> Tensor:
        work()
        return torch.cat([p.grad.flatten() for p in parameters if p.grad is not None])

    expected = fresh(theirs, gradient)
    if not (fresh(ours, gradient) - expected).abs().max() <= 1e-3 * expected.abs().max():
        sys.exit(f"{name}: the two give different gradients")
    times = []
    for turn in range(rounds):
        took = {work: fresh(work, seconds) for work in (ours, theirs)[:: 1 if turn % 2 else -1]}
        times.append((took[ours] / took[theirs], took[theirs]))
    ratio, by_hand = map(statistics.median, zip(*times, strict=True))
    memory = fresh(ours, peak_bytes) / fresh(theirs, peak_bytes)
    print(f"{name}: time {ratio:.2f}, memory {memory:.2f}; by hand {by_hand * 1e3:.1f} ms")


def ppo_by_hand(agent: ppo.Agent, optimiser: torch.optim.Optimizer, step: ppo.Rollout) -> None:
    ends = step.terminated | step.truncated
    ends[-1] = True
    fixed = (step.cost + ppo.DISCOUNT * step.next_value * ~step.terminated * ends).numpy()
    goes_on = (~ends * ppo.DISCOUNT).numpy()
    with torch.no_grad():
        # NumPy's small operations take less time than torch's.
        guess = agent.critic(step.state)[..., 0].numpy()
    errors = fixed + goes_on * np.roll(guess, -1, 0) - guess
    for t in reversed(range(ppo.STEPS - 1)):
        errors[t] += goes_on[t] * ppo.GAE_LAMBDA * errors[t + 1]
    advantage, target = torch.from_numpy(errors), torch.from_numpy(guess + errors)
    counted, parameters = advantage[step.alive], list(agent.parameters())
    advantage = (advantage - counted.mean()) / (counted.std() + 1e-8)
    for _ in range(ppo.EPOCHS):
        log_prob = agent.actor(step.state).log_softmax(2).gather(2, step.action[..., None])[..., 0]
        ratio = (log_prob - step.log_prob).exp()
        loss = torch.maximum(ratio * advantage, ratio.clamp(1 - ppo.CLIP, 1 + ppo.CLIP) * advantage)
        loss = loss + ppo.VALUE_WEIGHT * (agent.critic(step.state)[..., 0] - target).square()
        optimiser.zero_grad()
        (loss * step.alive).mean().backward()
        torch.nn.utils.clip_grad_norm_(parameters, ppo.MAX_NORM, foreach=True)
        optimiser.step()


def compare_ppo() -> None:
    agent = ppo.Agent()
    rollout = next(ppo.rollouts(agent, 0, []))
    rollout.log_prob.add_(0.2 * torch.randn_like(rollout.log_prob))
    # With a rate of 0 it does all its work, and each update starts from the same place.
    optimiser = torch.optim.Adam(agent.parameters(), 0, fused=True)
    ours = partial(
        ppo.update, agent, ppo.compile_epoch(agent), optimiser, rollout, torch.tensor(ppo.CLIP)
    )
    theirs = partial(ppo_by_hand, agent, optimiser, rollout)
    compare("PPO update", ours, theirs, agent.parameters(), 100)


def language_model_by_hand(model: Any, reference: Any, batch: lm.Batch, method: str) -> None:
    tokens, alive = (part[:, -batch.answer_length :] for part in (batch.tokens, batch.attention))

    def log_prob_of(network: Any) -> Tensor:
        return lm.logits_of(network, batch).log_softmax(2).gather(2, tokens[..., None])[..., 0]

    with torch.no_grad():
        at_first = log_prob_of(reference)
    log_prob, groups = log_prob_of(model), -batch.reward.view(-1, lm.ANSWERS, 1)
    scale = groups.std(1, keepdim=True) + 1e-4 if method == "grpo" else 1 - 1 / lm.ANSWERS
    advantage = ((groups - groups.mean(1, keepdim=True)) / scale).flatten(0, 1)
    gap = (at_first - log_prob) * alive
    loss = (advantage * log_prob + lm.KL_WEIGHT * (gap.exp() - gap - 1)) * alive
    (loss.sum(1) / (alive.sum(1) if method == "grpo" else 1)).mean().backward()


def compare_language_model(name: str) -> None:
    model, tokenizer = lm.load(name)
    reference = copy.deepcopy(model).requires_grad_(False)
    for parameter in reference.parameters():
        parameter.add_(1e-3 * torch.randn_like(parameter))
    batch = lm.generate(model, tokenizer, lm.PROMPTS, longest=48)
    for method in lm.BASELINES:
        ours = partial(lm.backward, model, reference, batch, method)
        theirs = partial(language_model_by_hand, model, reference, batch, method)
        compare(f"{method}, {batch.answer_length} tokens", ours, theirs, model.parameters(), 7)


def compare_experts(tokens: int = 512, experts: int = 8, width: int = 256) -> None:
    weights = torch.randn(experts, width, width, requires_grad=True)
    x, choice = torch.randn(tokens, width), torch.randint(experts, (tokens,))

    def ours() -> None:
        data = al.Plate("data", tokens)
        y = weights[al.wrap(choice, [data])] @ al.wrap(x, [data])
        al.unwrap(y.square().sum()).sum().backward()

    def theirs() -> None:
        y = torch.empty_like(x)
        for expert, matrix in enumerate(weights.unbind()):
            rows = (choice == expert).nonzero()[:, 0]
            y[rows] = x[rows] @ matrix.T
        y.square().sum().backward()

    compare("mixture of experts", ours, theirs, [weights], 30)


def compare_vocabulary(rows: int = 64, classes: int = 150_000) -> None:
    logits, costs = torch.randn(rows, classes, requires_grad=True), torch.randn(classes)

    def ours() -> Tensor:
        graph = al.Graph()
        token = graph.sample("token", Categorical(logits=al.independent(logits, 0, "data")))
        graph.add_cost("cost", costs[token])
        graph.backward()
        return al.unwrap(token)

    torch.manual_seed(0)
    drawn = ours()

    def theirs() -> None:
        log_p = logits.log_softmax(1)
        # It draws too, but scores the other side's tokens, so that the gradients can be compared.
        torch.searchsorted(log_p.detach().exp().cumsum(1), torch.rand(rows, 1))
        (log_p.gather(1, drawn[:, None])[:, 0] * costs[drawn]).mean().backward()

    compare(f"a draw of {classes:,} classes", ours, theirs, [logits], 10)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    compare_ppo()
    compare_experts()
    compare_vocabulary()
    for name in sys.argv[1:]:
        compare_language_model(name)


if __name__ == "__main__":
    main()
