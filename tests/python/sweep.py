"""Checks every float32 CPU operator that PyTorch has samples for, and prints the result.

Usage: ./dev python tests/python/sweep.py [--samples N] [--distributions N] [--verbose] [PATTERN]

For each operator it takes up to --samples samples that need gradients, and as many that do not. It
tries one and two plates, each mix of wrapped and plain arguments, and plate sizes equal to visible
sizes. It compares values, dtypes and gradients, of in-place forms too, and the values of out=
forms. Each sample is also run with ties and repeated indices, but for linalg.lstsq and
linalg.polar, and with each boolean flag flipped. Unless --distributions is 0, a random operator
runs 200 times on each side, and rank statistics compare its distribution, its gradients and whether
samples share noise.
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


def check(index, flags):
    return check_operator(OPERATORS[index], flags.samples, most_distributions=flags.distributions)


def reports(indices, flags, workers):
    """One for each operator, in order. They run in other processes, so that a crash is a result."""
    while indices:
        try:
            with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
                for report in pool.map(check, indices, [flags] * len(indices)):
                    yield report
                    indices = indices[1:]
        except BrokenProcessPool:
            if len(indices) == 1:
                yield Report(checks=1, wrong=["crashed"])
            else:
                yield from reports(indices[:1], flags, 1)
            indices = indices[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only operators that match")
    parser.add_argument(
        "--samples", type=int, default=30, help="the most that need gradients, and that need none"
    )
    parser.add_argument(
        "--distributions", type=int, default=2, help="the most for each form of a random sample"
    )
    parser.add_argument("--verbose", action="store_true", help="also list operators that loop")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    # torch imports this on the first use of a dispatch mode; do it once, not in every process.
    __import__("torch._dynamo")
    chosen = [i for i, op in enumerate(OPERATORS) if re.search(flags.pattern, op.full_name)]
    verdicts = {"right": [], "refused": [], "wrong": [], "no tensor argument": [], "unchecked": []}
    checks, gradients, distributions, ragged, looping = 0, 0, 0, [], []
    workers = len(os.sched_getaffinity(0))
    for index, report in zip(chosen, reports(chosen, flags, workers), strict=True):
        name = OPERATORS[index].full_name
        problems = report.wrong or report.refused
        verdict = "wrong" if report.wrong else "refused" if problems else "right"
        if not report.checks:
            verdict = "no tensor argument" if report.takes_no_tensor else "unchecked"
        verdicts[verdict].append(name)
        checks += report.checks
        gradients += report.gradients
        distributions += report.distributions
        ragged += [name] * bool(report.no_answer)
        looping += [name] * bool(report.looped)
        if problems:
            print(f"{name}: {len(problems)} of {report.checks} {verdict}: {problems[0][:600]}")
        elif verdict == "unchecked":
            print(f"{name}: unchecked:", *report.no_oracle[:1])
        sys.stdout.flush()
    print(f"\n{checks} checks, {gradients} with gradients and {distributions} of distributions")
    for verdict, names in verdicts.items():
        print(f"{verdict}: {len(names)}", *([] if verdict == "right" else names))
    print(f"raised where samples have no common answer: {len(ragged)}", *ragged)
    print(f"looped in some form: {len(looping)}", *(looping if flags.verbose else []))
    return 1 if verdicts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
