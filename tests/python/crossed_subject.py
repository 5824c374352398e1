"""Runs a program of crossed_programs.py with Aleator."""

import contextlib
import functools
import math

import torch
from crossed_programs import (
    EXACT,
    FAMILIES,
    GIVEN,
    METHODS,
    SIZES,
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
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

# Of a merge, whose state is a sum of a few small numbers.
MOST_STATES = 16


def is_named(step):
    """Whether the step's value is what graph.sample or graph.score returns."""
    is_plain_draw = isinstance(step, Draw) and step.method != "sampler" and not step.compared
    return isinstance(step, Fixed) or is_plain_draw


class Subject:
    """With `runs`, one graph makes that many independent estimates, along a plate of data.

    Each run has its own copy of the weights, whose gradient is that run's estimate. Each also has
    a `scale` of 1 on its costs, whose gradient is that run's estimate of the expected cost.
    """

    def __init__(self, program, runs=None):
        self.program, dtype = program, program.dtype
        leading = [runs] if runs else []
        self.weights = program.weights().to(dtype).repeat(*leading, 1, 1, 1).requires_grad_()
        self.scale = torch.ones(leading, dtype=dtype, requires_grad=True)
        self.runs = [al.Plate("runs", runs)] if runs else []
        self.plates = {
            name: al.Plate(name, size, ordered=name == "time") for name, size in SIZES.items()
        }
        # A compiled model may not make tensors from Python's numbers, so they are made here.
        self.constants = {
            i: torch.tensor(step.values if isinstance(step, Data) else FAMILIES[step.family].values)
            for i, step in enumerate(program.steps)
            if isinstance(step, Data | Draw | Fixed)
        }
        # Given draws are made from noise that neither a scope nor a checkpoint sees being drawn.
        self.noise = {
            i: torch.rand(self.most_indices(i), dtype=dtype) for i in program.draws(*GIVEN)
        }

    def most_indices(self, i):
        """A bound on the number of indices that the plates of step `i` have together."""
        program, step = self.program, self.program.steps[i]
        sizes = [plate.size for plate in self.runs] + [program.particles, *program.shape(step)]
        for draw in program.above(step, *METHODS):
            outcomes = len(FAMILIES[draw.family].values)
            sizes.append(
                outcomes if draw.method in EXACT else draw.samples + (draw.method == "Coupled")
            )
        merges = sum(program.is_merged_table(program.steps[j]) for j in program.ancestors(step))
        return math.prod(sizes) * MOST_STATES**merges

    def model(self, graph, steps=None, after=lambda step: None):
        """Runs all the steps, or the first few, and `after` each. Returns the `Run`."""
        with (
            graph if self.program.scope else contextlib.nullcontext(),
            graph.collect() if self.program.collect else contextlib.nullcontext({}) as collected,
        ):
            run = Run(self, graph, collected)
            for i, step in enumerate(self.program.steps[:steps]):
                run.values[i] = run.surrounded(i, step)
                if self.program.collect and is_named(step):
                    run.values[i] = run.number(step, collected[f"draw {i}"][0])
                after(step)
        return run


class Run:
    def __init__(self, subject, graph, collected):
        self.collected = collected
        self.subject, self.graph, self.dtype = subject, graph, subject.program.dtype
        self.weights, self.scale = (
            al.wrap(t, subject.runs) if subject.runs else t
            for t in (subject.weights, subject.scale)
        )
        self.weights, self.values = self.weights.unbind(), {}
        # Each given draw as it was before the graph saw it.
        self.actions = {}

    @contextlib.contextmanager
    def masked(self, masks):
        with contextlib.ExitStack() as stack:
            for i in masks:
                stack.enter_context(self.graph.mask(is_alive(self.values[i])))
            yield

    def block(self, i, step, outermost):
        """The step's `condition` or `intervene`, if this is its place."""
        if not isinstance(step, Fixed) or step.outermost != outermost:
            return contextlib.nullcontext()
        if step.source is not None:
            value = self.outcome(i, is_alive(self.values[step.source]).long().unsqueeze(0))
        elif step.family == "coins":
            value = self.subject.constants[i][1]
        else:
            value = FAMILIES[step.family].values[1]
        return getattr(self.graph, step.block)({f"draw {i}": [value] if step.listed else value})

    def outcome(self, i, number):
        return self.subject.constants[i].index_select(0, number)[0]

    def number(self, step, value):
        return FAMILIES[step.family].number(value).to(self.dtype)

    def surrounded(self, i, step):
        """Runs a step under its masks and its block, and in its checkpoint."""
        outer = step.checkpoint or 0

        def inner(weights, *inputs):
            with self.masked(step.masks[outer:]), self.block(i, step, outermost=False):
                return self.step(i, step, weights, inputs)

        if step.checkpoint is not None:
            inner = functools.partial(checkpoint, inner, use_reentrant=False)
        with self.block(i, step, outermost=True), self.masked(step.masks[:outer]):
            return inner(self.weights[i], *(self.values[j] for j in step.inputs))

    def step(self, i, step, weights, inputs):
        plates = self.subject.plates
        match step:
            case Data():
                return al.wrap(self.subject.constants[i].to(self.dtype), plates[step.plate])
            case Draw() | Fixed():
                logits = layer(weights, inputs)
                value = self.draw(i, step, logits.bfloat16() if step.bfloat16 else logits)
                return self.number(step, value)
            case Evidence():
                cost = -self.graph.log_marginal()
                data, time = (p.size if p in al.plates(cost) else 1 for p in plates.values())
                # The oracle has the total. The graph averages over the data, and adds over time.
                cost = data * cost - step.typical / time
                return self.graph.add_cost(f"cost {i}", self.scale * cost)
            case Reveal():
                index = is_alive(inputs[1]).long() if inputs[1:] else 1
                return al.reveal(inputs[0], plates[step.plate])[index]
            case Merge():
                return al.merge(sum(inputs))
            case Lag():
                action, time = self.actions[step.inputs[0]], plates["time"]
                order = [*(plate for plate in al.plates(action) if plate != time), time]
                steps = al.unwrap(action, order)
                return al.wrap(torch.cat([0 * steps[..., :1], steps[..., :-1]], -1), order)
            case Cost():
                cost = price(weights, inputs)
                if step.reduces:
                    cost = al.sum(cost, plates[step.reduces]).sin()
                if isinstance(step, Factor):
                    return self.graph.factor(f"factor {i}", cost)
                cost = self.scale * cost
                if self.subject.program.has_loss(step):
                    self.graph.add_loss(f"loss {i}", cost / 2)
                return self.graph.add_cost(f"cost {i}", cost.bfloat16() if step.bfloat16 else cost)
        raise NotImplementedError(step)

    def draw(self, i, step, logits):
        name, family = f"draw {i}", FAMILIES[step.family]
        # A draw that states its plates must state those of its masks too.
        program = self.subject.program
        stated = {*step.over}.union(*(program.plates(program.steps[j]) for j in step.masks))
        over = [self.subject.plates[plate] for plate in sorted(stated)]
        if any(set(self.subject.runs) & set(al.plates(self.values[j])) for j in step.masks):
            over += self.subject.runs
        if isinstance(step, Fixed):
            # The estimator must have no effect.
            return self.graph.sample(name, family.make(A, logits), al.Marginalize(), plates=over)
        if step.method == "sampler":
            return family.make(torch.distributions, logits).sample()
        if step.compared == "threshold":
            return self.graph.sample(f"noise {i}", A.Logistic(logits[0], 1.0), plates=over) > 0
        if step.compared == "soften":
            with self.graph.soften(0.5, al.ScoreFunction()):
                return logits[0] / 2 > 0
        distribution = family.make(A, logits)
        # Any guess that has not seen the draw leaves the gradient unbiased.
        baseline = al.Critic(logits.detach().sum().cos(), loss_weight=0) if step.critic else None
        if step.method in GIVEN:
            is_off_policy = step.method == "behavior_log_prob"
            acting = logits.detach().to(self.dtype)
            value, log_prob = self.act(i, step, behavior(acting) if is_off_policy else acting)
            value = value.to(logits.dtype) if value.is_floating_point() else value
            return self.graph.score(
                name, distribution, value, baseline, log_prob if is_off_policy else None
            )
        estimators = {
            "Enumerate": al.Enumerate,
            "Marginalize": al.Marginalize,
            "Coupled": lambda: al.Coupled(step.samples),
            "ScoreFunction": lambda: al.ScoreFunction(step.samples, baseline),
        }
        return self.graph.sample(name, distribution, estimators[step.method](), plates=over)

    def act(self, i, step, logits):
        """Draws outside the graph, by the inverse CDF, once for each index of the site's plates."""
        plates = al.plates(sum((self.values[j] for j in step.masks), logits))
        if self.graph.particles and self.graph.particles not in plates:
            plates.append(self.graph.particles)
        sizes = [plate.size for plate in plates]
        noise = al.wrap(self.subject.noise[i][: math.prod(sizes)].view(sizes), plates)
        log_probs = FAMILIES[step.family].log_probs(logits)
        number = (log_probs.exp().cumsum(0)[:-1] < noise).sum(0, keepdim=True)
        self.actions[i] = number[0].to(self.dtype)
        return self.outcome(i, number), log_probs.gather(0, number)[0]
