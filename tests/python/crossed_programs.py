"""Random programs that cross the features of a graph, as plain data.

A program is a list of steps, and each step names earlier ones by their index. Every value is one
number for each index of its plates. Two interpreters read a program: crossed_subject.py runs it
with Aleator, and crossed_oracle.py sums over all its outcomes in plain torch.

To add a feature:
1. Give it a class of step, or a field of one, and an entry in `FEATURES` and in `features`.
2. Propose it in `Generator`.
3. If the library refuses it somewhere, say where in `_refusals`.
4. Give it a meaning in both interpreters.
The tests then require that the seeds cover it beside every other feature.
"""

import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch

SIZES = {"data": 2, "time": 2}
MOST_OUTCOMES = 5000
MOST_INPUTS = 2

EXACT = ("Enumerate", "Marginalize")
GIVEN = ("score", "behavior_log_prob")
METHODS = (*EXACT, *GIVEN, "ScoreFunction", "Coupled", "sampler")
FEATURES = (
    *METHODS,
    *SIZES,
    *("merge", "lag", "reduction", "mask", "nested mask", "critic", "samples", "checkpoint"),
    *("particles", "scope", "compile", "surrogate", "float32", "float64", "bfloat16"),
    *("condition", "intervene", "collect", "plates=", "reveal", "threshold", "soften", "loss"),
)


@dataclass(frozen=True)
class Family:
    """A distribution that three logits decide, whose outcomes are numbered from 0."""

    make: Callable
    values: list
    number: Callable
    # Each outcome's unnormalised log-probability, from the three logits.
    energies: Callable

    def log_probs(self, logits):
        return torch.stack(self.energies(*logits.unbind(-1)), -1).log_softmax(-1)


FAMILIES = {
    "coin": Family(
        lambda library, t: library.Bernoulli(logits=t[0]),
        [0.0, 1.0],
        lambda z: z,
        lambda a, b, c: [0 * a, a],
    ),
    "die": Family(
        lambda library, t: library.Categorical(logits=t),
        [0, 1, 2],
        lambda z: z,
        lambda a, b, c: [a, b, c],
    ),
    "count": Family(
        lambda library, t: library.Binomial(2, probs=t[0].sigmoid()),
        [0.0, 1.0, 2.0],
        lambda z: z,
        lambda a, b, c: [0 * a, a + math.log(2), 2 * a],
    ),
    "coins": Family(
        lambda library, t: library.Bernoulli(logits=t[:2]),
        [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]],
        lambda z: 2 * z[0] + z[1],
        lambda a, b, c: [0 * a, b, a, a + b],
    ),
}


@dataclass(frozen=True)
class Step:
    inputs: tuple[int, ...] = ()
    # The step runs under one mask for each of these values, which is alive where `is_alive`.
    masks: tuple[int, ...] = ()
    # How many of the masks are entered outside the step's checkpoint; None for no checkpoint.
    checkpoint: int | None = None
    # The logits or the cost are rounded to bfloat16.
    bfloat16: bool = False
    # What a call of graph.sample gets as `plates`.
    over: tuple[str, ...] = ()

    def reads(self):
        """The indices of the values that the step's result depends on."""
        return {*self.inputs, *self.masks}


@dataclass(frozen=True)
class Data(Step):
    plate: str = "data"
    values: tuple[float, ...] = (1.0, 0.0)


@dataclass(frozen=True)
class Draw(Step):
    # "score" and "behavior_log_prob" go to graph.score. "sampler" is torch's own, in a scope.
    method: str = "ScoreFunction"
    family: str = "coin"
    # Of ScoreFunction; or the number of Coupled's lanes.
    samples: int = 1
    critic: bool = False
    # A scored coin may also be made by a comparison: of a continuous draw with no estimator, which
    # is "threshold"; or of its logit, under "soften".
    compared: str | None = None


@dataclass(frozen=True)
class Fixed(Step):
    """A call of graph.sample whose value a block gives. The inputs decide only its distribution."""

    block: str = "intervene"
    family: str = "coin"
    # The outcome is 1 where this value `is_alive`, and 0 elsewhere. With None, it is always 1.
    source: int | None = None
    # The block is entered before the step's masks and checkpoint, and otherwise after them.
    outermost: bool = False
    # The block gets the value in a list.
    listed: bool = False

    def reads(self):
        return {self.source} - {None}


@dataclass(frozen=True)
class Reveal(Step):
    """The first input at the index 1 of a plate, or at 0 where a second input is not alive."""

    plate: str = "data"


@dataclass(frozen=True)
class Merge(Step):
    """The merged sum of the inputs."""


@dataclass(frozen=True)
class Lag(Step):
    """A given draw one time step earlier, as an environment outside the graph passes it on."""


@dataclass(frozen=True)
class Cost(Step):
    # The cost is the sine of a sum over this plate, so each index affects the others' credit.
    reduces: str | None = None


@dataclass(frozen=True)
class Factor(Cost):
    """What would be a cost, as a log-weight. Only `as_model` makes one."""


@dataclass(frozen=True)
class Evidence(Step):
    """The negative log-probability of all that was conditioned on, as a cost."""

    # A rough guess at it, which is subtracted for the same reason as in `price`.
    typical: float = 0.0


@dataclass
class Program:
    steps: list[Step] = field(default_factory=list)
    seed: int = 0
    dtype: torch.dtype = torch.float64
    particles: int = 1
    scope: bool = False
    compiled: bool = False
    # The gradient comes from surrogate(), and otherwise from backward().
    surrogate: bool = False
    # Later steps read each draw from what graph.collect gathered.
    collect: bool = False

    def draws(self, *methods):
        """The indices of the draws that are made by one of `methods`."""
        return [i for i, s in enumerate(self.steps) if isinstance(s, Draw) and s.method in methods]

    def sampled(self):
        return self.draws(*(method for method in METHODS if method not in EXACT))

    def ancestors(self, step):
        """The indices of all that a step reads, directly or not."""
        direct = step.reads()
        return direct.union(*(self.ancestors(self.steps[i]) for i in direct))

    def has_loss(self, step):
        """Whether the step is a cost, half of which is also added as a loss."""
        return isinstance(step, Cost) and self.seed % 2 == 0 and not self.above(step, "Marginalize")

    def paid(self):
        """The indices of the costs, and of all that they read."""
        costs = [i for i, step in enumerate(self.steps) if isinstance(step, Cost | Evidence)]
        return {*costs}.union(*(self.ancestors(self.steps[i]) for i in costs))

    def above(self, step, *methods):
        """The draws by one of `methods` that the step depends on."""
        return [self.steps[i] for i in self.draws(*methods) if i in self.ancestors(step)]

    def plates(self, step):
        """Which of "data" and "time" the step is made for each index of."""
        if isinstance(step, Data):
            return {step.plate}
        if isinstance(step, Reveal):
            revealed, *index = (self.plates(self.steps[i]) for i in step.inputs)
            return (revealed - {step.plate}).union(*index)
        return {*step.over}.union(*(self.plates(self.steps[i]) for i in step.reads()))

    def evidence(self):
        """The step that pays for the conditioned steps so far, or None if there are none."""
        read, typical = set(), 0.0
        for i, step in enumerate(self.steps):
            if isinstance(step, Fixed) and step.block == "condition":
                read |= {i, *step.inputs, *step.masks}
                typical += math.log(self.outcomes(step)) / 2 ** len(step.masks)
        return Evidence(tuple(sorted(read)), typical=typical) if read else None

    def then(self, step):
        return replace(self, steps=[*self.steps, step])

    def all_plates(self, step):
        """The step's `plates`, the particles, and each draw above it that adds a plate."""
        adding = {i for i in self.draws("ScoreFunction") if self.steps[i].samples > 1}
        plates = self.plates(step) | self.ancestors(step) & {*adding, *self.draws("Enumerate")}
        if self.particles > 1 and (isinstance(step, Draw) or self.above(step, *METHODS)):
            plates.add("particles")
        return plates

    def is_merged_table(self, step):
        """Whether the step is a merge that makes a plate, as one of marginalized draws does."""
        return isinstance(step, Merge) and bool(self.above(step, "Marginalize"))

    def shape(self, step):
        return [size if plate in self.plates(step) else 1 for plate, size in SIZES.items()]

    def outcomes(self, draw):
        return len(FAMILIES[draw.family].values) ** math.prod(self.shape(draw))

    def weights(self):
        """The parameters: for each step, a row for its bias and one for each input."""
        generator = torch.Generator().manual_seed(self.seed)
        shape = len(self.steps), 1 + MOST_INPUTS, 3
        return torch.randn(shape, generator=generator, dtype=torch.float32).double()


def layer(weights, inputs):
    """Three numbers in [-1, 1], so that no outcome of a draw is rare."""
    t = weights[0].sin()
    for i, x in enumerate(inputs):
        t = (t + weights[1 + i] * x.unsqueeze(-1)).sin()
    return t


def price(weights, inputs):
    """A cost whose mean is near 0, since a large mean would drown a score function in noise."""
    typical = layer(weights.detach(), [weights.new_full((), 0.7) for _ in inputs])
    return (layer(weights, inputs) - typical).sum(-1)


def behavior(logits):
    """The logits of the policy that acted, for a draw with a behavior_log_prob."""
    return 0.6 * logits.detach() + 0.2


def is_alive(value):
    return value > 0.5


def features(program):
    """Those of `FEATURES` that the program has, in the steps that reach a cost."""
    found = {str(program.dtype).removeprefix("torch.")}
    flags = {
        "particles": program.particles > 1,
        "scope": program.scope,
        "compile": program.compiled and not why_uncompiled(program),
        "surrogate": program.surrogate,
        "collect": program.collect,
    }
    found |= {name for name, is_on in flags.items() if is_on}
    for step in (program.steps[i] for i in program.paid()):
        if isinstance(step, Draw):
            found |= {step.method, *program.plates(step), step.compared} - {None}
        if isinstance(step, Fixed):
            found.add(step.block)
        flags = {
            # With no such draw above it, merge returns its argument.
            "merge": isinstance(step, Merge) and program.above(step, "Marginalize", "Coupled"),
            "lag": isinstance(step, Lag),
            "reduction": isinstance(step, Cost) and step.reduces,
            "loss": program.has_loss(step),
            "mask": step.masks,
            "nested mask": len(step.masks) > 1,
            "critic": isinstance(step, Draw) and step.critic,
            "samples": isinstance(step, Draw) and step.samples > 1,
            "checkpoint": step.checkpoint is not None,
            "bfloat16": step.bfloat16,
            "plates=": isinstance(step, Draw)
            and {*step.over} - program.plates(replace(step, over=())),
            "reveal": isinstance(step, Reveal),
        }
        found |= {name for name, is_on in flags.items() if is_on}
    return found


def refusals(program):
    """The words of each error that fits the last step, or the gradient after it. One must come."""
    return [words for words, applies in _refusals(program).items() if applies]


def _refusals(program):
    step = program.steps[-1]
    is_draw, is_cost = isinstance(step, Draw), isinstance(step, Cost)
    method = step.method if is_draw else None
    reduced = step.reduces if is_cost else None
    if isinstance(step, Reveal):
        # The index plays no part in what is refused.
        step, reduced = replace(step, inputs=step.inputs[:1]), step.plate
    marginalized, coupled = program.above(step, "Marginalize"), program.above(step, "Coupled")
    needs_plain_credit = method in GIVEN or (is_draw and step.critic)
    unmasked = replace(step, masks=())
    ancestors = program.ancestors(step)
    # graph.score cannot tell a value that was computed from a scope's draw from that draw itself.
    read = program.above(unmasked, *METHODS)
    follows_sampler = read and read[-1].method == "sampler"

    def varies(plate, method):
        """Whether the weights of a draw by `method` above the step vary over the plate."""
        owners = program.above(step, method)
        if method == "Marginalize":
            owners += filter(program.is_merged_table, (program.steps[i] for i in ancestors))
        return any(plate in program.plates(owner) for owner in owners)

    return {
        "a checkpoint could not repeat this draw along the plate": (
            method == "sampler"
            and step.checkpoint is not None
            and program.all_plates(step) - program.all_plates(Cost(step.inputs))
        ),
        "which would be credited twice": method in GIVEN and follows_sampler,
        "Coupled cannot depend on the marginalized draw": method == "Coupled" and marginalized,
        "a given value cannot differ between the lanes": method in GIVEN and coupled,
        "cannot depend on a draw made with Coupled": method in EXACT and coupled,
        "cannot depend on the marginalized draw": needs_plain_credit and marginalized,
        "costs cannot add up along": needs_plain_credit and varies("time", "Enumerate"),
        "merge the two parts apart": isinstance(step, Merge) and marginalized and coupled,
        "has lanes of its own under Coupled": varies(reduced, "Coupled"),
        "while the weights of the plate": varies(reduced, "Enumerate"),
        "cannot be eliminated exactly": varies(reduced, "Marginalize"),
        "the mask has the ordered plate": (
            is_cost and "time" in program.plates(step) - program.plates(unmasked)
        ),
        "beside the marginalized draw": (
            isinstance(step, Evidence) and coupled and program.draws("Marginalize")
        ),
        "was given no estimator": isinstance(step, Evidence) and program.above(step, "sampler"),
        "needs a cost for each index of the plate": _starves_a_critic(program),
    }


def _starves_a_critic(program):
    """Whether a cost that depends on a draw with a Critic lacks or mixes one of its plates."""
    costs = [step for step in program.steps if isinstance(step, Cost)]
    for i, cost in itertools.product(program.draws(*METHODS), costs):
        draw = program.steps[i]
        if _reaches_every_cost(program, i):
            # A cost without the plate of time comes at the episode's end.
            kept = program.all_plates(replace(cost, masks=())) - {cost.reduces} | {"time"}
            lacking = program.all_plates(Cost((i,))) - kept
        else:
            lacking = i in program.ancestors(cost) and {cost.reduces} & program.plates(draw) - {
                "time"
            }
        is_mixed = "data" in program.plates(draw) and any(
            isinstance(step, Reveal)
            and step.plate == "data"
            and (
                (
                    i in program.ancestors(Step(step.inputs[:1]))
                    and (j in program.ancestors(cost) or _reaches_every_cost(program, j))
                )
                # Any data may have been computed from a given draw.
                or (j in program.ancestors(cost) and _reaches_every_cost(program, i))
            )
            for j, step in enumerate(program.steps)
        )
        if draw.critic and (lacking or is_mixed):
            return True
    return False


def _reaches_every_cost(program, i):
    """Every cost depends on a given draw, and through it on the draws above it."""
    return i in program.ancestors(Step(tuple(program.draws(*GIVEN))))


REFUSALS = tuple(_refusals(Program([Cost()])))


def why_uncompiled(program):
    """The words of the warnings with which a compiled step may decline to be replayed."""
    if not any(isinstance(s, Draw | Fixed) and s.checkpoint is not None for s in program.steps):
        return []
    # A checkpoint restores the generator if it repeats its draw. If the backward pass never reaches
    # the checkpoint, then its function keeps the graph alive.
    return ["it seeds or restores a generator", "it keeps a tensor that it made"]


def is_left_out(program):
    """Whether the last step is one that the generator does not make."""
    step = program.steps[-1]
    if isinstance(step, Draw) and step.method == "sampler":
        # torch has no binomial sampler for bfloat16.
        if step.family == "count" and step.bfloat16:
            return True
        # `all_plates` does not know which lanes and tables a value has, so `refusals` could not
        # tell whether the mask or the particles add a plate to those of the parameters.
        is_widened = step.masks or program.particles > 1
        if step.checkpoint is not None and is_widened:
            return bool(program.above(step, "Marginalize", "Coupled"))
    is_unpaid = isinstance(step, Draw) and step.method in GIVEN and not program.paid()
    # If even a cost with every plate would be refused, then the program could get none.
    if is_unpaid and _starves_a_critic(program.then(Cost(tuple(program.draws(*METHODS))))):
        return True
    if isinstance(step, Reveal) and step.plate == "data":
        # graph.score is promised that outside the graph, an action affects only its own datum.
        revealed = program.ancestors(Step(step.inputs[:1]))
        return any(isinstance(program.steps[i], Lag) for i in revealed)
    if isinstance(step, Evidence):
        others = [method for method in METHODS if method != "Marginalize"]
        # These are made for each outcome inside the logarithm, which the oracle does not model.
        if any(program.above(draw, "Marginalize") for draw in program.above(step, *others)):
            return True
        # Evidence becomes a cost at the end, so it would be a value from before a merge of lanes.
        first = min(i for i in step.inputs if getattr(program.steps[i], "block", "") == "condition")
        merges = [s for s in program.steps[first:] if isinstance(s, Merge)]
        if program.above(step, "Coupled") and any(program.above(s, "Coupled") for s in merges):
            return True
        # Whether a plate can be summed out of a shared draw's evidence depends on how that factors.
        enumerated, summed = (program.above(step, method) for method in EXACT)
        if any(program.plates(a) - program.plates(b) for a in enumerated for b in summed):
            return True
        # `refusals` does not know which plates log_marginal keeps, and a Critic needs its own.
        return any(
            program.steps[i].critic and program.all_plates(Step((i,))) - {"time"}
            for i in program.draws(*METHODS)
            if i in program.ancestors(step) or _reaches_every_cost(program, i)
        )
    return False


class Generator:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        compiled = self.chance(0.3)
        self.program = Program(
            seed=seed,
            dtype=rng.choice([torch.float32, torch.float64]),
            particles=rng.choice([1, 1, 3]),
            scope=self.chance(0.4),
            compiled=compiled,
            surrogate=not compiled and self.chance(0.5),
            collect=self.chance(0.3),
        )
        # Few methods in a program, so that each pair of them often meets along one path.
        methods = [m for m in METHODS if m != "sampler" or self.program.scope]
        themes = [EXACT, ("Marginalize", "Coupled"), rng.sample(methods, rng.randint(2, 4))]
        [self.methods] = rng.choices(themes, [1, 1, 10])
        self.may_be_refused = self.chance(0.3)
        self.rounds = self.chance(0.2)
        # The values that a new step may read.
        self.usable = []

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, least, most):
        count = min(len(self.usable), self.rng.randint(least, most))
        return tuple(self.rng.sample(self.usable, count))

    def surroundings(self):
        masks = self.some(1, 2) if self.chance(0.3) else ()
        return {
            "masks": masks,
            "checkpoint": self.rng.randint(0, len(masks)) if self.chance(0.15) else None,
            "bfloat16": self.rounds and self.chance(0.4),
        }

    def over(self):
        return (self.rng.choice([*SIZES]),) if self.chance(0.2) else ()

    def draw(self):
        method = self.rng.choice(self.methods)
        if method == "ScoreFunction" and self.chance(0.45):
            compared = self.rng.choice(["threshold", "soften"])
            over = self.over() if compared == "threshold" else ()
            inputs = self.some(self.chance(0.7), MOST_INPUTS)
            return Draw(inputs, compared=compared, over=over, **self.surroundings())
        return Draw(
            self.some(self.chance(0.7), MOST_INPUTS),
            method=method,
            family=self.rng.choice(["coin", "coin", *FAMILIES]),
            samples=self.rng.choice([1, 1, 2]) if method in ("ScoreFunction", "Coupled") else 1,
            critic=method in ("ScoreFunction", *GIVEN) and self.chance(0.35),
            over=() if method in (*GIVEN, "sampler") else self.over(),
            **self.surroundings(),
        )

    def fixed(self):
        step = Fixed(
            self.some(1, MOST_INPUTS),
            block=self.rng.choice(["condition", "condition", "intervene"]),
            family=self.rng.choice([*FAMILIES]),
            source=next(iter(self.some(0, 1)), None),
            outermost=self.chance(0.5),
            listed=self.chance(0.5),
            **self.surroundings(),
        )
        # The value stands for a draw, so it is asked for on each plate that the draw would have.
        plates = self.program.plates(Step(step.inputs, step.masks, over=self.over()))
        return replace(step, over=tuple(sorted(plates)))

    def reveal(self):
        inputs = self.some(1, 2)
        plates = sorted(self.program.plates(Step(inputs[:1])))
        if not plates:
            return None
        checkpoint = 0 if self.chance(0.15) else None
        return Reveal(inputs, checkpoint=checkpoint, plate=self.rng.choice(plates))

    def cost(self, inputs=None):
        step = Cost(inputs or self.some(1, MOST_INPUTS), **self.surroundings())
        plates = sorted(self.program.plates(step))
        if plates and not step.masks and self.chance(0.25):
            return replace(step, reduces=self.rng.choice(plates))
        return step

    def merge(self):
        step = Merge(self.some(1, 2), checkpoint=0 if self.chance(0.15) else None)
        return step if self.program.above(step, "Marginalize", "Coupled") else None

    def lag(self):
        # Unwrapping a value that depends on a draw would lose that dependence.
        program = self.program
        choices = [
            i
            for i in program.draws(*GIVEN)
            if "time" in program.plates(program.steps[i])
            and not program.above(program.steps[i], *METHODS)
        ]
        return Lag((self.rng.choice(choices),)) if choices else None

    def allows(self, program):
        return not is_left_out(program) and (self.may_be_refused or not refusals(program))

    def fits(self, step):
        program = self.program.then(step)
        if step is None or not self.allows(program):
            return False
        if program.evidence() and not self.allows(program.then(program.evidence())):
            return False
        draws = [s for s in program.steps if isinstance(s, Draw)]
        return math.prod(map(program.outcomes, draws)) <= MOST_OUTCOMES

    def add(self, propose):
        """Adds the first proposal that fits. Returns False if the library must refuse it."""
        program = self.program
        step = next(filter(self.fits, (propose() for _ in range(20))), None)
        if step is None:
            return True
        if isinstance(step, Merge):
            self.retire(step)
        if not isinstance(step, Cost):
            self.usable.append(len(program.steps))
        program.steps.append(step)
        return not refusals(program)

    def retire(self, merge):
        """A merge promises that nothing later reads the values from before it."""
        program = self.program
        merged = program.ancestors(merge) & {*program.draws("Marginalize")}
        if program.above(merge, "Coupled"):
            merged |= {*program.draws("Coupled")}
        self.usable = [
            i for i in self.usable if not merged & {i, *program.ancestors(program.steps[i])}
        ]

    def generate(self):
        rng, program = self.rng, self.program
        for plate in SIZES:
            if self.chance(0.6):
                values = rng.choice([(1.0, 0.0), (0.0, 1.0), (2.0, 1.0)])
                self.add(lambda plate=plate, values=values: Data(plate=plate, values=values))
        proposals = [self.draw, self.draw]
        proposals += rng.choices([self.draw, self.cost, self.merge, self.lag], [4, 2, 2, 2], k=5)
        for propose in rng.choices([self.fixed, self.reveal], k=rng.choice([0, 0, 1, 2, 3])):
            proposals.insert(rng.randint(1, len(proposals)), propose)
        for propose in proposals:
            if not self.add(propose):
                return program
        if program.evidence():
            program.steps.append(program.evidence())
            if refusals(program):
                return program
        # A value that reached no cost would test nothing.
        for i in reversed(range(len(program.steps))):
            if i not in self.usable or i in program.paid():
                continue
            if not self.add(lambda i=i: self.cost((i, *set(self.some(0, 1)) - {i}))):
                break
        return program


def make_program(seed):
    """If the library must refuse the program, then it is the last step that is refused."""
    return Generator(seed).generate()


def as_model(program, keeps_samplers):
    """The program with evidence in place of its costs, and no estimator that needs a cost."""

    def changed(step):
        if isinstance(step, Draw):
            if keeps_samplers and (step.method == "sampler" or step.compared == "threshold"):
                return step
            return replace(step, method="ScoreFunction", samples=1, critic=False, compared=None)
        if isinstance(step, Cost):
            return Factor(**vars(step))
        if isinstance(step, Evidence):
            return Data()
        return Merge(step.inputs) if isinstance(step, Lag) else step

    return replace(program, steps=[changed(step) for step in program.steps], collect=False)
