import importlib
from pathlib import Path

import pytest
import torch


def pytest_configure(config):
    # Every test, example and page of the manual is a correct program, unless it expects a warning.
    config.addinivalue_line("filterwarnings", "error::aleator.GradientWarning")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def validation_restored():
    """torch.compile turns torch's validation off for the whole process."""
    before = torch.distributions.Distribution._validate_args
    yield
    torch.distributions.Distribution.set_default_validate_args(before)


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def example(monkeypatch):
    """Imports one of examples/ by its name."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module
