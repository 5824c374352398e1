"""Trains the demo's VAE with each estimator at an equal budget, and prints a Markdown table.

Usage: ./dev bazel build //examples/vae:train && ./dev python benchmarks/estimators.py IMAGES
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TRAIN = Path(__file__).parents[1] / ".build/bin/examples/vae/train"
LATENTS = 31
# Evaluations of the decoder for each image over all of training.
BUDGET = 32
# For each estimator, its `samples`, and the evaluations that they take in one step.
SETTINGS = {
    **dict.fromkeys(("no_baseline", "moving_average", "learned", "leave_one_out"), (4, 4)),
    **dict.fromkeys(("arm", "disarm", "rebar"), (2, 4)),
    **dict.fromkeys(("relax", "without_replacement", "unordered_set"), (4, 4)),
    "sum_and_sample": (3, 4),
    "importance_sampling": (4, 4),
    "indecater": (1, 1 + LATENTS),
    **dict.fromkeys(("vimco", "gumbel_softmax", "hard_gumbel_softmax", "gumbel_sparsemax"), (4, 4)),
    **dict.fromkeys(("gumbel_entmax", "straight_through", "reinmax"), (4, 4)),
}


def row(name: str) -> str:
    samples, evaluations = SETTINGS[name]
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as output:
        flags = {"data": sys.argv[1], "estimator": name, "samples": samples, "output": output}
        flags |= {"classes": 2, "latents": LATENTS, "epochs": BUDGET // evaluations}
        command = [str(TRAIN), *(f"--{flag}={value}" for flag, value in flags.items())]
        text = subprocess.check_output(command, text=True, env={"OMP_NUM_THREADS": "1"})
    variance, elbo = re.findall(r"(?:one batch|Held-out ELBO): (\S+)", text)
    seconds = time.monotonic() - start
    return f"| `{name}` | {samples} | {float(elbo):.1f} | {float(variance):,.0f} | {seconds:.0f} |"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("| `--estimator` | Samples | Held-out ELBO | Variance | Seconds |\n|---|--:|--:|--:|--:|")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for line in pool.map(row, SETTINGS):
            print(line, flush=True)


if __name__ == "__main__":
    main()
