"""The meaning of a program of crossed_programs.py: a sum over all its outcomes, in plain torch.

Each value has the shape [outcomes, data, time], with the size 1 where it does not vary.
"""

import math
from dataclasses import dataclass

import torch
from crossed_programs import (
    FAMILIES,
    GIVEN,
    METHODS,
    Cost,
    Data,
    Draw,
    Evidence,
    Factor,
    Fixed,
    Lag,
    Merge,
    Reveal,
    behavior,
    is_alive,
    layer,
    price,
)

DIMS = {"data": 1, "time": 2}


@dataclass
class Truth:
    cost: torch.Tensor
    # For each draw's index, its number in each joint outcome.
    numbers: dict[int, torch.Tensor]
    # Each joint outcome's chance of being drawn, by the behavior policy where there is one.
    chances: torch.Tensor
    # Of each joint outcome and all the evidence.
    log_joint: torch.Tensor


def all_outcomes(program):
    draws = {i: program.steps[i] for i in program.draws(*METHODS)}
    rest, numbers = torch.arange(math.prod(map(program.outcomes, draws.values()))), {}
    for i, draw in draws.items():
        classes, shape, digits = len(FAMILIES[draw.family].values), program.shape(draw), []
        for _ in range(math.prod(shape)):
            digits.append(rest % classes)
            rest = rest // classes
        numbers[i] = torch.stack(digits, 1).view(-1, *shape)
    return numbers


def log_prob(draw, logits, number):
    table = FAMILIES[draw.family].log_probs(logits)
    table, number = torch.broadcast_tensors(table, number.unsqueeze(-1))
    return table.gather(-1, number[..., :1]).squeeze(-1)


def log_marginal(log_joint, numbers, summed):
    """For each outcome, the sum over all those that differ from it only in the draws `summed`."""
    code = torch.zeros(1, dtype=torch.long)
    for i in numbers.keys() - summed:
        for digit in numbers[i].flatten(1).unbind(1):
            code = 4 * code + digit
    code, joint = torch.broadcast_tensors(code, log_joint.exp())
    group = code.unique(return_inverse=True)[1]
    return torch.zeros_like(joint).index_add(0, group, joint)[group].log()


def brute_force(program, weights):
    numbers, values, log_priors = all_outcomes(program), {}, {}
    log_chance = log_chance_drawn = log_evidence = total = losses = 0
    for i, step in enumerate(program.steps):
        inputs = [values[j] for j in step.inputs]
        alive = torch.ones(1, 1, 1, dtype=torch.bool)
        for j in step.masks:
            alive = alive & is_alive(values[j])
        match step:
            case Data():
                values[i] = weights.new_tensor(step.values).view(1, *program.shape(step))
            case Draw():
                values[i], logits = numbers[i].double(), layer(weights[i], inputs)
                own = log_prob(step, logits, numbers[i])
                log_priors[i] = own.sum((1, 2))
                is_off_policy = step.method == "behavior_log_prob"
                drawn = log_prob(step, behavior(logits), numbers[i]) if is_off_policy else own
                if step.method in GIVEN or step.critic:
                    # Such a masked step is padding: it has no gradient, and no likelihood ratio.
                    own = own.where(alive, drawn.detach())
                log_chance = log_chance + own.sum((1, 2))
                log_chance_drawn = log_chance_drawn + drawn.detach().sum((1, 2))
            case Fixed():
                number = torch.ones(1, *program.shape(step), dtype=torch.long)
                if step.source is not None:
                    number = number * is_alive(values[step.source])
                values[i] = number.double()
                if step.block == "condition":
                    own = log_prob(step, layer(weights[i], inputs), number)
                    log_evidence = log_evidence + own.where(alive, 0).sum((1, 2))
            case Evidence():
                summed = program.ancestors(step) & {*program.draws("Marginalize")}
                log_joint = log_evidence + sum(log_priors[j] for j in summed)
                total = total - log_marginal(log_joint, numbers, summed) - step.typical
            case Reveal():
                first, second = inputs[0].split(1, DIMS[step.plate])
                values[i] = second.where(is_alive(inputs[1]), first) if inputs[1:] else second
            case Merge():
                values[i] = sum(inputs)
            case Lag():
                values[i] = torch.cat([0 * inputs[0][..., :1], inputs[0][..., :-1]], -1)
            case Cost():
                cost = price(weights[i], inputs)
                if step.reduces:
                    cost = cost.sum(DIMS[step.reduces], keepdim=True).sin()
                if isinstance(step, Factor):
                    log_evidence = log_evidence + cost.where(alive, 0).sum((1, 2))
                    continue
                cost = cost.where(alive, 0).sum(DIMS["time"]).mean(DIMS["data"])
                total, losses = total + cost, losses + cost * program.has_loss(step) / 2
            case _:
                raise NotImplementedError(step)
    chances = log_chance_drawn.exp()
    cost = (log_chance.exp() * total + chances * losses).sum()
    return Truth(cost, numbers, chances, log_chance + log_evidence)
