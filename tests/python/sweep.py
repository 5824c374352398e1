"""Checks every float32 CPU operator that PyTorch has samples for, and prints the result.

Usage: ./dev python tests/python/sweep.py [--samples N] [--verbose] [PATTERN]
"""

import argparse
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch
from op_oracle import Report, check_operator, operators

OPERATORS = operators()


def check(index, samples):
    return check_operator(OPERATORS[index], samples)


def reports(indices, samples, workers):
    """One for each operator, in order. They run in other processes, so that a crash is a result."""
    while indices:
        try:
            with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
                for report in pool.map(check, indices, [samples] * len(indices)):
                    yield report
                    indices = indices[1:]
        except BrokenProcessPool:
            if len(indices) == 1:
                yield Report(checks=1, wrong=["crashed"])
            else:
                yield from reports(indices[:1], samples, 1)
            indices = indices[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only operators that match")
    parser.add_argument("--samples", type=int, default=30, help="the most for each operator")
    parser.add_argument("--verbose", action="store_true", help="also list operators that loop")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    # torch imports this on the first use of a dispatch mode; do it once, not in every process.
    __import__("torch._dynamo")
    chosen = [i for i, op in enumerate(OPERATORS) if re.search(flags.pattern, op.full_name)]
    verdicts = {"right": [], "refused": [], "wrong": [], "no tensor argument": []}
    checks, ragged, looping = 0, [], []
    workers = len(os.sched_getaffinity(0))
    for index, report in zip(chosen, reports(chosen, flags.samples, workers), strict=True):
        name = OPERATORS[index].full_name
        problems = report.wrong or report.refused
        verdict = "wrong" if report.wrong else "refused" if problems else "right"
        verdicts[verdict if report.checks else "no tensor argument"].append(name)
        checks += report.checks
        ragged += [name] * bool(report.no_answer)
        looping += [name] * bool(report.looped)
        if problems:
            print(f"{name}: {len(problems)} of {report.checks} {verdict}: {problems[0][:600]}")
            sys.stdout.flush()
    print(f"\n{checks} checks")
    for verdict, names in verdicts.items():
        print(f"{verdict}: {len(names)}", *([] if verdict == "right" else names))
    print(f"raised where samples have no common answer: {len(ragged)}", *ragged)
    print(f"looped in some form: {len(looping)}", *(looping if flags.verbose else []))
    return 1 if verdicts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
