"""The examples of exact elimination learn what they say."""

import importlib
from pathlib import Path

import pytest
import torch


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module


def test_the_decoded_recessions_are_the_official_ones(example):
    recessions = example("recessions")
    dates, quarters = recessions.economy()
    _, chances, history = recessions.fit(quarters)
    # The quarter of each peak of the business cycle, by the National Bureau of Economic Research.
    peaks = torch.tensor([1960.25, 1969.75, 1973.75, 1980.0, 1981.5, 1990.5, 2001.0, 2007.75])
    torch.testing.assert_close(dates[1:][history.diff() > 0], peaks, atol=0.75, rtol=0)
    assert ((chances > 0.5) == history.bool()).float().mean() > 0.95


def test_digits_are_learned_from_their_sums(example):
    assert example("digit_sums").train(700)[-1] > 0.85
