"""How often a 5% gate fails on real runs, five a side: of identical code, and of code with 20% more work.

    python benchmarks/gate.py [--tries N] [--steps N] [--folder FOLDER]

A run is a process of its own, which records a chain of matrix products on one thread with `pyprof.profile`.
To be cheap, it is forked from a process that has imported torch, so runs don't differ in where libraries lie in
memory. The sides take turns, no run serves two comparisons, and `pyprof diff --fail-over 5` judges.

With --folder, the traces and verdicts are kept, and the tries that are already there count too. So four calls
with `--tries 5` give one score of 20.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 5  # on each side of a comparison
LIMIT = 5  # the slowdown, in percent, above which the gate fails
SKIP = 3  # warm-up steps
REGRESSION = 3  # the gate's exit code
WIDTH = 192  # so that the work stays in the core's own cache
OLD_LAYERS = 5
NEW_LAYERS = {"identical code": 5, "20% more work": 6}


def record(layers, steps, trace):
    import torch

    import pyprof

    batch, weight = torch.randn(WIDTH, WIDTH), torch.randn(WIDTH, WIDTH) / WIDTH**0.5
    with pyprof.profile(trace, skip=SKIP, steps=steps) as recording:
        for _ in range(SKIP + steps):
            hidden = batch
            for _ in range(layers):
                hidden = torch.mm(hidden, weight)
            recording.step()


def one_try(new_layers, steps, folder):
    sides = {"old": OLD_LAYERS, "new": new_layers}
    for run in range(RUNS):
        for side, layers in sides.items():
            (folder / side).mkdir(exist_ok=True)
            process = multiprocessing.get_context("forkserver").Process(
                target=record, args=(layers, steps, folder / side / f"run{run}.json")
            )
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{folder / side}: run {run} failed")
    command = ["-m", "pyprof", "diff", "--fail-over", str(LIMIT), "--json", "--jobs", "1"]
    done = subprocess.run([sys.executable, *command, folder / "old", folder / "new"], capture_output=True)
    if done.returncode not in (0, REGRESSION):
        sys.exit(done.stderr.decode())
    return {**json.loads(done.stdout), "regression": done.returncode == REGRESSION}


def add_tries(tries, steps, folder):
    for _ in range(tries):
        for case, layers in NEW_LAYERS.items():
            place = Path(tempfile.mkdtemp(prefix=f"{layers}-layers-", dir=folder))
            result = one_try(layers, steps, place)
            (place / "diff.json").write_text(json.dumps(result))
            print(
                f"{case}: {result['change']:+.1%}, {'fails' if result['regression'] else 'passes'}",
                file=sys.stderr,
            )


def print_score(folder):
    print("| New side | Gate failed | Measured change: median (range) | FLOPs |\n" + "|---" * 4 + "|")
    for case, layers in NEW_LAYERS.items():
        diffs = [json.loads(file.read_text()) for file in folder.glob(f"{layers}-layers-*/diff.json")]
        if not diffs:
            continue
        changes = [diff["change"] for diff in diffs]
        print(
            f"| {case} | {sum(diff['regression'] for diff in diffs)} of {len(diffs)} "
            f"| {statistics.median(changes):+.1%} ({min(changes):+.1%} to {max(changes):+.1%}) "
            f"| {diffs[0]['new']['flops'] / diffs[0]['old']['flops'] - 1:+.1%} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tries", type=int, default=20, help="of each case")
    parser.add_argument("--steps", type=int, default=600, help="recorded in each run")
    parser.add_argument("--folder", type=Path, help="keep the tries here, and score all that it holds")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    # Whether glibc gives freed tensors back in every step depends on the layer count, and can outweigh a layer.
    os.environ["MALLOC_TRIM_THRESHOLD_"] = os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**24)
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    multiprocessing.set_forkserver_preload(["torch", "torch._inductor", "pyprof.api.profiling"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        add_tries(args.tries, args.steps, folder)
        print_score(folder)


if __name__ == "__main__":
    main()
