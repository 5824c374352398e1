"""A short run through the whole library, which ./dev smoke also makes under AddressSanitizer."""

import itertools

import manual
import pytest
from crossed_checks import check
from crossed_programs import features, make_program, refusals

# These keep the most state, and so have had the faults of memory.
FEATURES = ("mask", "Marginalize", "Coupled", "compile")
# Past the seeds of test_crossed_features.py.
FIRST_SEED = 10_000


def test_the_readme_runs():
    manual.run(manual.ROOT / "README.md")


@pytest.mark.parametrize("pair", [*itertools.combinations(FEATURES, 2)], ids="-".join)
def test_random_programs_with(pair):
    programs = map(make_program, itertools.count(FIRST_SEED))
    fitting = (p for p in programs if {*pair} <= features(p) and not refusals(p))
    for program in itertools.islice(fitting, 3):
        assert check(program) != "refused"
