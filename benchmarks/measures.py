"""The time and the memory that one call takes."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import torch

Work = Callable[[], object]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_bytes(work: Work) -> int:
    """The most that torch's allocator holds beyond what it held before."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    results: Any = profile.kineto_results
    changes = [event for event in results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in changes)))
