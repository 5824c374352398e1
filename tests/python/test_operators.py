"""A seeded slice of the operator sweep. sweep.py runs all of it."""

import copy

import pytest
import torch
from op_oracle import check_operator, operators

import aleator as al

OPERATORS = {op.full_name: op for op in operators()}
PLAIN_TARGET = "cannot write a tracked value into the plain tensor"
# With `max_norm`, these rescale the chosen rows of the table, through a detached alias of it.
RENORM = (
    f"aten::embedding_renorm_: {PLAIN_TARGET}",
    "aten::embedding_renorm_: 'self' lacks a plate of the value written",
)
REFUSALS = {
    # Its whole purpose is to write to its first argument, which the sweep also leaves plain.
    "resize_as_": (PLAIN_TARGET,),
    "nn.functional.embedding": RENORM,
    "nn.functional.embedding_bag": RENORM,
}
# Torch lists these for the CPU, and then refuses every sample with these words.
NO_ORACLE = dict.fromkeys(
    [
        "jiterator_2inputs_2outputs",
        "jiterator_4inputs_with_extra_args",
        "jiterator_binary",
        "jiterator_binary_return_by_ref",
        "jiterator_unary",
    ],
    "Jiterator is only supported on CUDA",
)
RANDOM = {
    "bernoulli",
    "cauchy",
    "exponential",
    "geometric",
    "log_normal",
    "multinomial",
    "nn.functional.alpha_dropout",
    "nn.functional.dropout",
    "nn.functional.dropout2d",
    "nn.functional.dropout3d",
    "nn.functional.feature_alpha_dropout.with_train",
    "nn.functional.fractional_max_pool2d",
    "nn.functional.fractional_max_pool3d",
    "nn.functional.multi_head_attention_forward",
    "nn.functional.rrelu",
    "nn.functional.scaled_dot_product_attention",
    "normal",
    "normal.in_place",
    "normal.number_mean",
    "pca_lowrank",
    "rand_like",
    "randint_like",
    "randn_like",
    "svd_lowrank",
    "uniform",
}


def assert_right(name, report):
    assert report.checks > 0, f"nothing was checked: {report.no_oracle[:1]}"
    assert report.wrong == []
    allowed = REFUSALS.get(name, ())
    assert [why for why in report.refused if not any(words in why for words in allowed)] == []
    assert (report.distributions > 0) == (name in RANDOM)


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name):
    report = check_operator(OPERATORS[name], most_samples=2)
    if report.takes_no_tensor:
        pytest.skip("it takes no tensor")
    if name in NO_ORACLE:
        assert report.checks == 0
        assert any(NO_ORACLE[name] in why for why in report.no_oracle)
        pytest.skip(NO_ORACLE[name])
    assert_right(name, report)


@pytest.mark.parametrize("name", ["cdist", "index_fill", "roll", "select_scatter"])
def test_where_libtorchs_batching_rule_is_wrong(name):
    assert_right(name, check_operator(OPERATORS[name], most_samples=60))


@pytest.mark.parametrize(
    ("part", "fault"),
    [
        ("op", lambda x: x.view(-2)),
        ("sample_inputs_func", lambda *args: []),
    ],
    ids=["torch refuses every case", "no samples"],
)
def test_an_operator_that_goes_unchecked_fails(monkeypatch, part, fault):
    op = copy.copy(OPERATORS["sin"])
    op.inplace_variant = None
    setattr(op, part, fault)
    monkeypatch.setitem(OPERATORS, "sin", op)
    assert not check_operator(op, most_samples=2).takes_no_tensor
    with pytest.raises(AssertionError, match="nothing was checked"):
        test_operator("sin")


def complaints(name, operator, faulty):
    """What the judge says of `name` when `faulty` runs each plated call of the ATen operator."""

    class Faulty(al.Mode):
        def handle(self, call):
            if call.name == operator and al.plates(call.arguments[0]):
                return faulty(call)
            return call.run()

    with Faulty():
        return check_operator(OPERATORS[name], most_samples=2).wrong


def on_all_samples(fault, result):
    return al.wrap(fault(al.unwrap(result)), al.plates(result))


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda y: y.flip(0), "not close"),
        (lambda y: y.double(), "float64"),
        (lambda y: y.detach(), "gradient"),
    ],
)
def test_the_judge_catches_a_planted_fault(fault, complaint):
    wrong = complaints("sin", "aten::sin", lambda call: on_all_samples(fault, call.run()))
    assert any(complaint in why for why in wrong)


def test_the_judge_catches_a_wrong_gradient_in_place():
    wrong = complaints("sin", "aten::sin_", torch.no_grad()(lambda call: call.run()))
    assert wrong
    assert all(why.startswith("in-place, with grad: gradient") for why in wrong)


@pytest.mark.parametrize("needs_grad", [True, False])
def test_the_judge_catches_a_fault_that_depends_on_needing_a_gradient(needs_grad):
    def faulty(call):
        result = call.run()
        return result + 1 if al.unwrap(result).requires_grad == needs_grad else result

    wrong = complaints("sin", "aten::sin", faulty)
    assert wrong
    assert all(("with grad" if needs_grad else "without grad") in why for why in wrong)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda y: y[:1].expand_as(y), "samples share noise"),
        (lambda y: y + 0.3, "distribution differs"),
        (lambda y: y * 1.3, "distribution differs"),
        # The right mean and variance.
        (lambda y: y.sign(), "distribution differs"),
    ],
    ids=["shared", "shifted", "scaled", "misshapen"],
)
def test_the_judge_catches_faulty_noise(fault, complaint):
    wrong = complaints(
        "randn_like", "aten::randn_like", lambda call: on_all_samples(fault, call.run())
    )
    assert any(complaint in why for why in wrong)


def mask(like, p):
    return (torch.rand_like(like) >= p) / (1 - p)


def with_another_mask_backward(x, p):
    return x.detach() * mask(x, p) + (x - x.detach()) * mask(x, p)


@pytest.mark.parametrize(
    ("dropout", "complaint"),
    [
        (lambda x, p: x * mask(x, p), None),
        (lambda x, p: x * mask(torch.empty(x.shape), p), "samples share noise"),
        (lambda x, p: x * mask(x.sum(), p), "elements vary together"),
        (lambda x, p: x * mask(x, p) * (mask(x, 0.1) > 0), "result 0: a sample's distribution"),
        (lambda x, p: x + (x * mask(x, p) - x).detach(), "gradient 0: a sample's"),
        (with_another_mask_backward, "gradient 0: its noise is not that of result 0"),
    ],
    ids=["right", "shared", "one for all elements", "biased", "no mask backward", "two masks"],
)
def test_the_judge_catches_a_faulty_dropout(dropout, complaint):
    def faulty(call):
        x, p, training = call.arguments
        return dropout(x, p) if training and 0 < p < 1 else call.run()

    wrong = complaints("nn.functional.dropout", "aten::dropout", faulty)
    assert any(complaint in why for why in wrong) if complaint else wrong == []
