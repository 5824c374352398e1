"""A seeded slice of the operator sweep. sweep.py runs all of it."""

import pytest
from op_oracle import check_operator, operators

import aleator as al

OPERATORS = {op.full_name: op for op in operators()}
# Its whole purpose is to write to its first argument, which the sweep also leaves plain.
REFUSALS = {"resize_as_": "cannot write a tracked value into the plain tensor"}


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name):
    report = check_operator(OPERATORS[name], most_samples=2)
    assert report.wrong == []
    assert [
        why for why in report.refused if name not in REFUSALS or REFUSALS[name] not in why
    ] == []


@pytest.mark.parametrize("name", ["cdist", "index_fill", "roll", "select_scatter"])
def test_where_libtorchs_batching_rule_is_wrong(name):
    report = check_operator(OPERATORS[name], most_samples=60)
    assert report.checks > 0
    assert report.wrong + report.refused == []


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda y: y.flip(0), "not close"),
        (lambda y: y.double(), "float64"),
        (lambda y: y.detach(), "gradient"),
    ],
)
def test_the_judge_catches_a_planted_fault(fault, complaint):
    class Faulty(al.Mode):
        def handle(self, call):
            result = call.run()
            if call.name == "aten::sin" and al.plates(result):
                return al.wrap(fault(al.unwrap(result)), al.plates(result))
            return result

    with Faulty():
        report = check_operator(OPERATORS["sin"], most_samples=2)
    assert any(complaint in why for why in report.wrong)
