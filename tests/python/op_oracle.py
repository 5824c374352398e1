"""Judges one of PyTorch's operator samples on tracked tensors, against a loop over plain ones."""

import contextlib
import copy
import inspect
import itertools
import random
import re
import warnings
from dataclasses import dataclass, field
from unittest import mock

import torch
from same_distribution import discrepancies
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import aleator as al

FOREIGN_WORDS = re.compile("vmap|batching rule|batched ?tensor|functorch", re.IGNORECASE)
# Their results are whatever was in memory.
UNINITIALISED = re.compile("empty|^resize")
# Their kernels trust these integers, so shuffled ones could crash the oracle itself.
TRUSTS_INTEGERS = re.compile("lu_|ldl_|embedding_bag|segment_reduce|ctc_loss|max_unpool")
# Ties make a matrix singular, where the first has no derivative and the second drops its residuals.
NEEDS_FULL_RANK = {"linalg.polar", "linalg.lstsq"}
# These change where the result goes, or which tensors get gradients, and not what is computed.
NOT_FLAGS = {"inplace", "pin_memory", "requires_grad", "sparse", "sparse_grad"}
# Of a random case, on each side. With much fewer, noise shared by 0-dim samples would pass.
DRAWS = 200


@dataclass
class Report:
    # Whether the operator has samples, and none of them holds a tensor.
    takes_no_tensor: bool = False
    checks: int = 0
    # How many of the checks compared gradients, and how many compared distributions.
    gradients: int = 0
    distributions: int = 0
    # Why torch itself refused a case, which is then no check.
    no_oracle: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    # Where the loop has an answer that one tensor could hold.
    refused: list[str] = field(default_factory=list)
    # Where it has none: the samples' results differ in shape, or are Python values.
    no_answer: int = 0
    looped: set[str] = field(default_factory=set)


def is_dense(value):
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def differentiable(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def vary(example, shuffle, trusted):
    """Another input like the example. Scaling keeps it in nearly any domain; shuffling may not."""
    example = example.detach()
    if shuffle == "ties" and example.numel() and (differentiable(example) or not trusted):
        # Two of its values, repeated: ties among numbers, and repeats among indices.
        pair = example.flatten()[torch.randint(example.numel(), (2,))]
        return pair[torch.randint(2, example.shape)]
    if shuffle and (differentiable(example) or not trusted):
        count = example.numel()
        # With replacement where that makes the number of zeros vary too.
        picks = torch.randperm(count) if example.all() else torch.randint(count, (count,))
        example = example.flatten()[picks].view(example.shape)
    return example * (1 - 0.2 * torch.rand(()).item()) if differentiable(example) else example


class Case:
    """One call, with some of its tensors replaced by several samples under plates."""

    def __init__(self, op, sample, form, layout, plates, shuffle):
        self.op, self.form, self.layout, self.plates = op, form, layout, plates
        self.leaves, self.spec = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.needs_grad = {i for i, x in enumerate(self.leaves) if is_dense(x) and x.requires_grad}
        self.out = None
        for i, example in enumerate(self.leaves):
            if not is_dense(example):
                continue
            sizes = [plate.size for plate in layout.get(i, ())]
            trusted = TRUSTS_INTEGERS.search(op.name)
            count = torch.Size(sizes).numel()
            samples = (
                [vary(example, shuffle, trusted) for _ in range(count)] if sizes else [example]
            )
            self.leaves[i] = torch.stack(samples).view((*sizes, *example.shape)).detach()

    def alike(self):
        """The case with the first sample's inputs for every sample."""
        twin = copy.copy(self)
        twin.leaves = list(self.leaves)
        for i, own in self.layout.items():
            twin.leaves[i] = self.leaves[i][(0,) * len(own)].expand_as(self.leaves[i])
        return twin

    def draws_along_all_plates(self):
        """A Python function's inner operators draw only along the plates that reach them."""
        if self.op.name == "nn.functional.multi_head_attention_forward":
            # Its dropout sees the query, but not the values or the last projection.
            return len(self.layout.get(0, ())) == len(self.plates)
        # These take their noise from a factory, as docs/tracked.md says.
        return not self.op.name.endswith(
            ("_lowrank", "fractional_max_pool2d", "fractional_max_pool3d")
        )

    def inputs(self, dtype):
        leaves = [
            x.to(dtype if x.dtype == torch.float32 else x.dtype, copy=True) if is_dense(x) else x
            for x in self.leaves
        ]
        for i in self.needs_grad:
            leaves[i].requires_grad_()
        return leaves

    def call(self, leaves, prepare_out):
        first, args, kwargs = tree_unflatten(leaves, self.spec)
        if self.form == "in-place":
            self.op.inplace_variant(first, *args, **kwargs)
            return [first]
        if self.form == "out":
            outs = [prepare_out(torch.empty(0, dtype=dtype)) for dtype in self.out]
            self.op(first, *args, **kwargs, out=outs[0] if len(outs) == 1 else tuple(outs))
            return outs
        return tree_leaves(self.op(first, *args, **kwargs))

    def one_sample(self, leaves, index):
        at = dict(zip(self.plates, index, strict=True))
        return [
            x[tuple(at[plate] for plate in self.layout.get(i, ()))].clone() if is_dense(x) else x
            for i, x in enumerate(leaves)
        ]

    def loop(self, leaves):
        """For each output, its value for every sample."""
        indices = list(itertools.product(*(range(plate.size) for plate in self.plates)))
        if self.form == "out" and self.out is None:
            first, args, kwargs = tree_unflatten(self.one_sample(leaves, indices[0]), self.spec)
            state = torch.get_rng_state()
            self.out = [result.dtype for result in tree_leaves(self.op(first, *args, **kwargs))]
            torch.set_rng_state(state)
        return [self.call(self.one_sample(leaves, index), lambda out: out) for index in indices]

    def tracked(self, leaves):
        if self.form == "in-place":
            # Autograd lets nothing write to a leaf.
            leaves = [leaves[0].clone(), *leaves[1:]]
        wrapped = [
            al.tag(al.wrap(x, self.layout[i]), str(i)) if i in self.layout else x
            for i, x in enumerate(leaves)
        ]
        return self.call(wrapped, al.wrap)

    def unwrapped(self, results):
        return [al.unwrap(x, self.plates) if torch.is_tensor(x) else x for x in results]


def stacked(samples, plates):
    """Each output over all samples, or None if tensors cannot hold them."""
    if any(len(sample) != len(samples[0]) for sample in samples):
        return None
    outputs = []
    for values in zip(*samples, strict=True):
        if all(is_dense(value) and value.shape == values[0].shape for value in values):
            outputs.append(torch.stack(values).view((*(p.size for p in plates), *values[0].shape)))
        elif all(value is None for value in values):
            outputs.append(None)
        else:
            return None
    return outputs


def gradients(outputs, leaves, needs_grad):
    generator = torch.Generator().manual_seed(0)
    total = 0
    for output in outputs:
        if output is not None and differentiable(output):
            mix = torch.randn(output.shape, generator=generator, dtype=torch.float64)
            total = total + (output * mix.to(output.dtype)).sum().real
    inputs = [leaves[i] for i in sorted(needs_grad)]
    if not inputs or not torch.is_tensor(total) or not total.requires_grad:
        return [torch.zeros_like(x) for x in inputs]
    return [g.to_dense() for g in torch.autograd.grad(total, inputs, materialize_grads=True)]


def difference(actual, expected, compare_values):
    if len(actual) != len(expected):
        return f"{len(actual)} results for {len(expected)}"
    for got, wanted in zip(actual, expected, strict=True):
        if got is None or wanted is None:
            if got is not wanted:
                return "a result is missing on one side"
        elif got.shape != wanted.shape or got.dtype != wanted.dtype:
            return f"{got.dtype} {list(got.shape)} for {wanted.dtype} {list(wanted.shape)}"
        # `assert_close` is slow, and most results are identical.
        elif compare_values and (got.dtype == torch.complex32 or not torch.equal(got, wanted)):
            precise = got.dtype in (torch.float64, torch.complex128)
            tolerance = {"rtol": 1e-6, "atol": 1e-8} if precise else {"rtol": 1e-4, "atol": 1e-5}
            try:
                torch.testing.assert_close(got, wanted, equal_nan=True, **tolerance)
            except AssertionError as error:
                return " ".join(str(error).split())
    return None


class NoOracleError(Exception):
    """torch itself refuses the case."""


def corner(samples):
    """The same few hundred elements of each sample: ranking thousands takes seconds."""
    while samples[0].numel() > 400:
        dim = max(range(1, samples.dim()), key=samples.size)
        samples = samples.narrow(dim, 0, (samples.size(dim) + 1) // 2)
    return samples.clone()


def draws(case, dtype, run, with_gradients):
    """Many independent runs: each result and gradient by name, as [draw, sample, ...]."""
    series = {}
    for _ in range(DRAWS):
        leaves = case.inputs(dtype)
        outputs = run(leaves)
        found = [(f"result {n}", x, case.plates) for n, x in enumerate(outputs) if x is not None]
        if with_gradients:
            each = gradients(outputs, leaves, case.needs_grad)
            for i, gradient in zip(sorted(case.needs_grad), each, strict=True):
                own = case.layout.get(i, ())
                # A sum over samples is another thing where they rightly share noise.
                if len(own) == len(case.plates) or case.draws_along_all_plates():
                    found.append((f"gradient {i}", gradient, own))
        for name, value, plates in found:
            by_sample = value.detach().unsqueeze(0).flatten(0, len(plates))
            series.setdefault(name, []).append(corner(by_sample))
    return {name: torch.stack(values) for name, values in series.items()}


def distribution_problems(case, dtype, with_gradients):
    expected = draws(case, dtype, lambda x: stacked(case.loop(x), case.plates), with_gradients)
    actual = draws(case, dtype, lambda x: case.unwrapped(case.tracked(x)), with_gradients)
    return discrepancies(actual, expected, jointly=case.draws_along_all_plates())


def judge(case, dtype, report, statistical):
    """Returns a verdict and its reason. A random case's values count only if `statistical`."""
    plain = case.inputs(dtype)
    start = torch.get_rng_state()
    try:
        samples = case.loop(plain)
    except Exception as error:
        raise NoOracleError(str(error)) from error
    expected = stacked(samples, case.plates)
    # With no plate there is one sample, which must draw the very noise that the plain call drew.
    noisy = bool(case.plates) and not torch.equal(start, torch.get_rng_state())
    exact = not noisy and not UNINITIALISED.search(case.op.name)
    torch.set_rng_state(start)

    leaves = case.inputs(dtype)
    try:
        with warnings.catch_warnings(record=True) as caught, al.LoopLog() as log:
            warnings.simplefilter("always")
            results = case.tracked(leaves)
    except Exception as error:
        if FOREIGN_WORDS.search(str(error)):
            return "wrong", f"the error speaks of vmap: {error}"
        return "no answer" if expected is None else "refused", str(error)
    report.looped |= set(log.calls)
    if any(FOREIGN_WORDS.search(str(warning.message)) for warning in caught):
        return "wrong", "a warning speaks of vmap"
    if expected is None:
        # Python values, such as sizes, are right if they are those of every sample.
        same = not any(map(torch.is_tensor, results)) and all(s == results for s in samples)
        return ("right", "") if same else ("wrong", "gave one answer where samples differ")

    actual = case.unwrapped(results)
    if problem := difference(actual, expected, exact):
        return "wrong", problem
    wanted = []
    if exact or noisy:
        # Torch lacks some derivatives, above all of in-place forms.
        with contextlib.suppress(RuntimeError):
            wanted = gradients(expected, plain, case.needs_grad)
    if wanted:
        try:
            got = gradients(actual, leaves, case.needs_grad)
        except Exception as error:
            return "refused", f"backward: {error}"
        report.gradients += exact or statistical
        if problem := difference(got, wanted, exact):
            return "wrong", f"gradient: {problem}"
    if noisy and statistical:
        report.distributions += 1
        problems = distribution_problems(case, dtype, with_gradients=bool(wanted))
        # Unlike inputs show samples mixed up, but can turn shared noise into unrelated results.
        problems = problems or distribution_problems(case.alike(), dtype, with_gradients=False)
        if problems:
            return "wrong", "; ".join(problems)
    return "right", ""


def layouts(tensors, first, second, form, rng):
    """Which tensors get which plates: each mix under one plate, and two at random under two."""
    if len(tensors) <= 3:
        mixes = [c for n in range(len(tensors)) for c in itertools.combinations(tensors, n + 1)]
    else:
        mixes = [tuple(tensors), *((i,) for i in rng.sample(tensors, 4))]
    options = [{i: (first,) for i in mix} for mix in mixes]
    choices = [(), (first,), (second,), (second, first)]
    options.append({i: rng.choice(choices) for i in tensors} | {rng.choice(tensors): choices[3]})
    options.append({i: () for i in tensors})
    if len(tensors) > 1:
        options.append({i: choices[1 + n % 2] for n, i in enumerate(rng.sample(tensors, 2))})
    # A target must be tracked, though it may lack the plates.
    return [{tensors[0]: ()} | option for option in options] if form == "in-place" else options


def check_case(op, sample, form, layout, report, statistical, ways=(True, False)):
    plates = list(dict.fromkeys(plate for own in layout.values() for plate in own))
    for shuffle in ways:
        if shuffle == "ties" and op.name in NEEDS_FULL_RANK:
            continue
        case = Case(op, sample, form, layout, plates, shuffle)
        try:
            verdict, reason = judge(case, torch.float32, report, statistical)
        except NoOracleError as error:
            if not shuffle:
                report.no_oracle.append(str(error))
            continue
        # Float32 rounding can differ between one sample and many. A real fault survives float64.
        if verdict == "wrong" and "not close" in reason and torch.float64 in op.dtypes:
            with contextlib.suppress(NoOracleError):
                verdict, reason = judge(case, torch.float64, Report(), statistical)
        report.checks += 1
        if verdict == "no answer":
            report.no_answer += 1
        elif verdict != "right":
            grad = "with" if case.needs_grad else "without"
            form += ", with ties" * (shuffle == "ties")
            where = f"{form}, {grad} grad: {reason}: {sample.summary()} {layout}"
            (report.wrong if verdict == "wrong" else report.refused).append(where)
        return


def leaves_of(sample):
    return tree_leaves((sample.input, sample.args, sample.kwargs))


def check_sample(op, sample, rng, report, most_distributions):
    leaves = leaves_of(sample)
    tensors = [i for i, leaf in enumerate(leaves) if is_dense(leaf)]
    if not tensors:
        return
    # The size of a visible dimension, so that torch would not notice a mix-up.
    size = next((n for n in leaves[tensors[0]].shape if 2 <= n <= 5), 3)
    first, second = al.Plate("first", size), al.Plate("second", 2)
    forms = ["function"]
    if op.inplace_variant and is_dense(sample.input) and not sample.broadcasts_input:
        forms.append("in-place")
    # Torch refuses `out=` where a gradient is needed.
    if op.supports_out and not any(leaves[i].requires_grad for i in tensors):
        forms.append("out")
    for form in forms:
        options = layouts(tensors, first, second, form, rng)
        limit = report.distributions + most_distributions
        for layout in rng.sample(options, 2 if form == "out" else len(options)):
            check_case(op, sample, form, layout, report, statistical=report.distributions < limit)
    options = layouts(tensors, first, second, "function", rng)
    for layout in (options[0], rng.choice(options)):
        check_case(op, sample, "function", layout, report, statistical=False, ways=["ties"])
        for flipped in with_each_flag_flipped(op, sample):
            check_case(
                op, flipped, "function", layout, report, statistical=False, ways=["ties", True]
            )


def flags_of(op):
    """The boolean parameters that it takes by name, and their defaults."""
    flags = {}
    with contextlib.suppress(TypeError, ValueError):
        flags |= {name: p.default for name, p in inspect.signature(op.op).parameters.items()}
    packet = getattr(torch.ops.aten, (op.aten_name or op.name).rpartition(".")[2], None)
    for overload in packet.overloads() if packet and not flags else ():
        flags |= {a.name: a.default_value for a in getattr(packet, overload)._schema.arguments}
    return {name: value for name, value in flags.items() if isinstance(value, bool)}


def with_each_flag_flipped(op, sample):
    """Torch's samples leave many flags at their defaults."""
    given = {name: value for name, value in sample.kwargs.items() if isinstance(value, bool)}
    for name, value in (flags_of(op) | given).items():
        if name not in NOT_FLAGS:
            flipped = copy.copy(sample)
            flipped.kwargs = {**sample.kwargs, name: not value}
            yield flipped


def samples_of(op, requires_grad, rng):
    from torch.testing._internal.common_utils import set_rng_seed

    # `sample_inputs` inspects the stack and reseeds for each sample, which outlasts most checks.
    set_rng_seed(rng.getrandbits(32))
    return list(op.sample_inputs_func(op, "cpu", torch.float32, requires_grad))


def first_sample(op):
    """The same at each call; or None if the operator has none."""
    from torch.testing._internal.common_utils import set_rng_seed

    set_rng_seed(1)
    return next(iter(op.sample_inputs_func(op, "cpu", torch.float32, False)), None)


@contextlib.contextmanager
def fresh_noise():
    """OpInfo seeds each call of a random operator alike, which would give all samples one noise.

    This stops it, and gives the set of the functions that it would have seeded.
    """
    functions = set()

    def unseeded(function, /, *args, **kwargs):
        functions.add(function)
        return function(*args, **kwargs)

    module = "torch.testing._internal.common_methods_invocations"
    with mock.patch(f"{module}.wrapper_set_seed", unseeded):
        yield functions


def check_operator(op, most_samples, seed=0, most_distributions=1):
    """Checks `most_samples` samples that need gradients and as many that do not, in every form.

    Comparing distributions is slow, so each form of a sample gets `most_distributions` at most.
    """
    rng = random.Random(f"{seed} {op.full_name}")
    report = Report()
    with warnings.catch_warnings(), fresh_noise() as may_draw:
        warnings.simplefilter("ignore")
        for requires_grad in (True, False) if op.supports_autograd else (False,):
            samples = samples_of(op, requires_grad, rng)
            report.takes_no_tensor = bool(samples) and not any(
                torch.is_tensor(leaf) for sample in samples for leaf in leaves_of(sample)
            )
            rng.shuffle(samples)
            checked, distributions = 0, report.distributions
            for sample in samples:
                checks = report.checks
                check_sample(op, sample, rng, report, most_distributions)
                checked += report.checks > checks
                # Many samples of a random operator draw nothing: go on to one that does.
                awaits_noise = may_draw and report.distributions == distributions
                if checked >= most_samples and not awaits_noise:
                    break
    return report


def operators():
    # It takes seconds to import.
    from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if torch.float32 in op.supported_dtypes("cpu")]
