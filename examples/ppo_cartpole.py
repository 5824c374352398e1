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


def network(outputs: int) -> nn.Module:
    layers = nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    return nn.Sequential(*layers)


class Agent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # The critic predicts the cost to go, which is minus the return.
        self.actor, self.critic = network(2), network(1)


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


def update(agent: Agent, optimiser: torch.optim.Optimizer, rollout: Rollout, clip: float) -> None:
    plates = [al.Plate("time", STEPS, ordered=True), al.Plate("environment", ENVIRONMENTS)]
    step = Rollout(*(al.wrap(part, plates) for part in rollout))
    for _ in range(EPOCHS):
        policy = Categorical(logits=agent.actor(step.state))
        critic = al.Critic(
            agent.critic(step.state),
            DISCOUNT,
            GAE_LAMBDA,
            bootstrap=step.next_value,
            terminated=step.terminated,
            truncated=step.truncated,
        )
        graph = al.Graph()
        with graph.mask(step.alive):
            graph.score("action", policy, step.action, critic, step.log_prob, clip)
            graph.add_cost("cost", step.cost)
        optimiser.zero_grad()
        graph.backward()
        optimiser.step()


def train(seed: int, steps: int = 100_000) -> tuple[Agent, list[float]]:
    torch.manual_seed(seed)
    agent = Agent()
    optimiser = torch.optim.Adam(agent.parameters(), LEARNING_RATE, fused=True)
    returns: list[float] = []
    experience = rollouts(agent, seed, returns)
    progress = trange(0, steps, STEPS * ENVIRONMENTS, unit="update")
    for done in progress:
        left = 1 - done / steps
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * left
        update(agent, optimiser, next(experience), CLIP * left)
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
