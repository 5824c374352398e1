"""PPO on Gymnasium's CartPole-v1, with RL Zoo's settings. It needs gymnasium, matplotlib and tqdm.

Usage: ALEATOR_EXTRAS=1 ./dev python examples/ppo_cartpole.py [--seed N] [--curve FILE]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gymnasium
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import trange

import aleator as al
from aleator.distributions import Categorical

TASK, ENVIRONMENTS, STEPS, EPOCHS = "CartPole-v1", 8, 32, 20
DISCOUNT, GAE_LAMBDA, LEARNING_RATE, CLIP = 0.98, 0.8, 1e-3, 0.2
VALUE_WEIGHT, MAX_NORM = 0.5, 0.5


def network(outputs: int, gain: float) -> nn.Module:
    first, second, last = nn.Linear(4, 64), nn.Linear(64, 64), nn.Linear(64, outputs)
    for layer, scale in ((first, 2**0.5), (second, 2**0.5), (last, gain)):
        nn.init.orthogonal_(layer.weight, scale)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), last)


class Agent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # The critic predicts the cost to go, which is minus the return.
        self.actor, self.critic = network(2, 0.01), network(1, 1)


class Rollout(NamedTuple):
    """Each starts with the dimensions [STEPS, ENVIRONMENTS]."""

    state: Tensor
    action: Tensor
    log_prob: Tensor
    cost: Tensor
    next_value: Tensor
    terminated: Tensor
    truncated: Tensor
    alive: Tensor


@torch.no_grad()
def rollouts(agent: Agent, seed: int, returns: list[float]) -> Iterator[Rollout]:
    """Plays without end, and adds the return of each episode that ends to `returns`."""
    environments = gymnasium.make_vec(TASK, ENVIRONMENTS)
    state = torch.tensor(environments.reset(seed=seed)[0])
    alive, earned = torch.ones(ENVIRONMENTS, dtype=torch.bool), torch.zeros(ENVIRONMENTS)
    while True:
        steps = []
        for _ in range(STEPS):
            action, log_prob = Categorical(logits=agent.actor(state)).sample_with_log_prob()
            outcome = environments.step(action.numpy())[:4]
            after, reward, terminated, truncated = map(torch.tensor, outcome)
            value = agent.critic(after)[:, 0]
            steps.append((state, action, log_prob, -reward, value, terminated, truncated, alive))
            # Gymnasium spends the step after an episode's end on the reset, so that one is masked.
            state, alive, earned = after, ~(terminated | truncated), earned + reward
            returns += earned[~alive].tolist()
            earned *= alive
        yield Rollout(*map(torch.stack, zip(*steps, strict=True)))


class Batch(NamedTuple):
    """Each has a row for each step of each environment."""

    state: Tensor
    action: Tensor
    log_prob: Tensor
    alive: Tensor
    advantage: Tensor
    target: Tensor


@torch.no_grad()
def batch_of(agent: Agent, rollout: Rollout) -> Batch:
    """Works the advantages out, once for all the epochs, and normalises them."""
    plates = [al.Plate("time", STEPS, ordered=True), al.Plate("environment", ENVIRONMENTS)]
    step, graph = Rollout(*(al.wrap(part, plates) for part in rollout)), al.Graph()
    value = agent.critic(step.state)[0]
    with graph.mask(step.alive):
        gae = al.Critic(
            value,
            DISCOUNT,
            GAE_LAMBDA,
            step.next_value,
            terminated=step.terminated,
            truncated=step.truncated,
        )
        action = graph.score("action", log_prob=step.log_prob, baseline=gae)
        graph.add_cost("cost", step.cost)
    advantage = al.unwrap(graph.advantage(action), plates)
    target, counted = al.unwrap(value, plates) + advantage, advantage[rollout.alive]
    advantage = (advantage - counted.mean()) / (counted.std() + 1e-8)
    parts = rollout.state, rollout.action, rollout.log_prob, rollout.alive, advantage, target
    return Batch(*(part.flatten(0, 1) for part in parts))


def compile_epoch(agent: Agent) -> al.CompiledStep:
    def epoch(graph: al.Graph, clip: Tensor, *batch: Tensor) -> None:
        rows = al.Plate("row", STEPS * ENVIRONMENTS)
        step = Batch(*(al.wrap(part, rows) for part in batch))
        policy, advantage = (
            Categorical(logits=agent.actor(step.state)),
            al.Advantage(step.advantage),
        )
        with graph.mask(step.alive):
            graph.score("action", policy, step.action, advantage, step.log_prob, clip)
            graph.add_loss(
                "value", VALUE_WEIGHT * (agent.critic(step.state) - step.target).square()
            )

    return al.compile(epoch)


def update(
    agent: Agent,
    epoch: al.CompiledStep,
    optimiser: torch.optim.Optimizer,
    rollout: Rollout,
    clip: Tensor,
) -> None:
    """RL Zoo's minibatch is the whole rollout, so there is nothing to shuffle."""
    batch, parameters = batch_of(agent, rollout), list(agent.parameters())
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        epoch(clip, *batch)
        nn.utils.clip_grad_norm_(parameters, MAX_NORM, foreach=True)
        optimiser.step()


def train(seed: int, steps: int = 100_000) -> tuple[Agent, list[float]]:
    torch.manual_seed(seed)
    agent = Agent()
    optimiser = torch.optim.Adam(agent.parameters(), LEARNING_RATE, eps=1e-5, fused=True)
    returns: list[float] = []
    experience, epoch = rollouts(agent, seed, returns), compile_epoch(agent)
    progress = trange(0, steps, STEPS * ENVIRONMENTS, unit="update")
    for done in progress:
        left = 1 - done / steps
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * left
        update(agent, epoch, optimiser, next(experience), torch.tensor(CLIP * left))
        progress.set_postfix(last_return=returns[-1] if returns else None, refresh=False)
    return agent, returns


@torch.no_grad()
def evaluate(agent: Agent, seed: int, episodes: int = 20) -> float:
    """The mean return of the likeliest actions."""
    environments = gymnasium.make_vec(TASK, episodes)
    state = torch.tensor(environments.reset(seed=seed)[0])
    alive, earned = torch.ones(episodes, dtype=torch.bool), torch.zeros(episodes)
    while alive.any():
        outcome = environments.step(agent.actor(state).argmax(1).numpy())[:4]
        state, reward, terminated, truncated = map(torch.tensor, outcome)
        earned += reward * alive
        alive &= ~(terminated | truncated)
    return float(earned.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--curve", type=Path, default=Path("out/ppo_cartpole.svg"))
    flags = parser.parse_args()
    flags.curve.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    agent, returns = train(flags.seed)
    print(f"mean return: {evaluate(agent, flags.seed + 1000):.1f} (RL Zoo's PPO: 500)")
    figure = Figure()
    # An episode's return is also its length.
    figure.add_subplot(xlabel="steps", ylabel="return").plot(
        torch.tensor(returns).cumsum(0), returns
    )
    figure.savefig(flags.curve)
    print(f"learning curve: {flags.curve}")


if __name__ == "__main__":
    main()
