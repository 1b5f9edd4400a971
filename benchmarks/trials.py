"""Checks `pyprof try` on the programs in `tried/`. Run it on a quiet machine.

python benchmarks/trials.py [--results FOLDER] [--again] [PROGRAM ...]

- For a `slow_` program, the edits that `try` gives are pasted into a copy. That copy and the original are then timed
  by turns, with the program's own stopwatch and no pyprof. The two figures for the best step must agree within 10%,
  and the fixes that the program's docstring lists after "Needs:" must be among those advised.
- The `tuned_` programs share 20 searches, which may advise something at most once.
- The search for `late_start` must end in under three minutes.

Each program's result is kept in the folder, so the programs can be run one by one.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from pyprof.fixes.patches.editing import paste
from pyprof.launch.processes import end_processes
from pyprof.model.patch_outcomes import Edit

FOLDER = Path(__file__).resolve().with_name("tried")
PROGRAMS = sorted(file.stem for file in FOLDER.glob("*.py") if file.stem != "stopwatch")
TUNED = [name for name in PROGRAMS if name.startswith("tuned_")]
MOST_ERROR, TUNED_SEARCHES, MOST_SECONDS = 0.1, 20, 180
TURNS_BY_HAND = 3


def header(name, key):
    found = re.search(rf"^{key}: (.*)", (FOLDER / f"{name}.py").read_text(), re.MULTILINE)
    return found[1].split(", ") if found else []


def python(name):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node"]
    return [sys.executable, *(torchrun + ranks if (ranks := header(name, "Ranks")) else [])]


def search(name):
    began = time.monotonic()
    command = [*python(name), "-m", "pyprof", "try", "--json", FOLDER / f"{name}.py"]
    results = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return results | {"wall_seconds": time.monotonic() - began}


def stopwatch_ns(name, source):
    with tempfile.TemporaryDirectory() as folder:
        script, result, log = (Path(folder, each) for each in (f"{name}.py", "step", "log"))
        script.write_text(source)
        shutil.copy(FOLDER / "stopwatch.py", folder)
        options = {
            "cwd": folder,
            "env": {**os.environ, "STOPWATCH": str(result)},
            "stderr": subprocess.STDOUT,
        }
        with (
            log.open("w") as output,
            subprocess.Popen([*python(name), script], stdout=output, **options) as run,
        ):
            try:
                while run.poll() is None and not (result.exists() and result.stat().st_size):
                    time.sleep(0.2)
            finally:
                end_processes("STOPWATCH", str(result))
        if not result.exists():
            sys.exit(f"{name} ended before it was timed:\n{log.read_text()[-2000:]}")
        return float(result.read_text()) * 1e9


def measure(name):
    if name in TUNED:
        return [search(name) for _ in range(TUNED.index(name), TUNED_SEARCHES, len(TUNED))]
    results = search(name)
    edits = msgspec.convert(results["best"]["edits"], list[Edit])
    if name.startswith("slow_") and all(edit.can_paste for edit in edits):
        source = (FOLDER / f"{name}.py").read_text()
        edited = paste(source, edits)
        turns = [(stopwatch_ns(name, edited), stopwatch_ns(name, source)) for _ in range(TURNS_BY_HAND)]
        best, baseline = map(statistics.fmean, zip(*turns, strict=True))
        results["by_hand"] = {"baseline_ns": baseline, "best_ns": best}
    return results


def judge(name, results):
    """A line about one search, and whether it passed."""
    best, hand = results["best"], results.get("by_hand")
    missed = [fix for fix in header(name, "Needs") if fix not in best["fixes"]]
    before_ms, after_ms = results["baseline"]["step_ns"] / 1e6, best["step_ns"] / 1e6
    line = f"{results['wall_seconds']:4.0f} s  {before_ms:6.1f} to {after_ms:6.1f} ms"
    if not name.startswith("slow_"):
        has_passed = results["wall_seconds"] < MOST_SECONDS
    elif hand:
        error = best["step_ns"] / hand["best_ns"] - 1
        line += (
            f"; by hand {hand['baseline_ns'] / 1e6:6.1f} to {hand['best_ns'] / 1e6:6.1f} ms ({error:+.1%})"
        )
        has_passed = abs(error) <= MOST_ERROR
    else:
        line, has_passed = f"{line}; an edit can't be pasted", False
    line += f"  {', '.join(best['fixes'])}" + (f"; missed {', '.join(missed)}" if missed else "")
    return line, has_passed and not missed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "programs", nargs="*", metavar="PROGRAM", help=f"of {', '.join(PROGRAMS)} (default: all)"
    )
    parser.add_argument("--results", type=Path, default=Path(tempfile.gettempdir(), "pyprof-trials"))
    parser.add_argument("--again", action="store_true", help="measure also those that have a result")
    args = parser.parse_args()
    if unknown := set(args.programs) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(unknown)}")
    args.results.mkdir(parents=True, exist_ok=True)
    files = {name: args.results / f"{name}.json" for name in PROGRAMS}
    for name in args.programs or PROGRAMS:
        if args.again or not files[name].exists():
            files[name].write_text(json.dumps(measure(name), indent=1))

    failures = advised = 0
    for name, file in files.items():
        if not file.exists():
            continue
        results = json.loads(file.read_text())
        if name in TUNED:
            advice = [each["best"]["fixes"] for each in results if each["best"]["fixes"]]
            advised += len(advice)
            print(f"{name:<20} advised in {len(advice)} of {len(results)} searches", *advice)
        else:
            line, has_passed = judge(name, results)
            failures += not has_passed
            print(f"{name:<20} {'ok  ' if has_passed else 'FAIL'} {line}")
    return int(failures > 0 or advised > 1)


if __name__ == "__main__":
    sys.exit(main())
