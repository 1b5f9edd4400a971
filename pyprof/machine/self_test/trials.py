"""The process in which the self-test's programs run. Each leaves its outcome in the folder as it goes.

python -m pyprof.machine.self_test.trials FOLDER               each program that has no outcome yet
python -m pyprof.machine.self_test.trials FOLDER NAME TRACE    the first program, under `pyprof run`
"""

import faulthandler
import json
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from pyprof.machine.self_test.claims import SKIPPED, STEPS, CannotRunHere, Claim, Outcome, Step

PROGRAMS = "programs.py"
OUTCOMES = "outcomes.json"
MACHINE = "machine.json"


class _InProcess:
    def __init__(self, trace: Path) -> None:
        self.trace = trace

    def record(self, step: Step, first: Step | None = None) -> None:
        from pyprof.api.profiling import profile

        skipped, recorded = (0, [first, *[step] * STEPS]) if first else (SKIPPED, [step] * STEPS)
        with profile(self.trace, skip=skipped, steps=len(recorded)) as recording:
            for each in [step] * skipped + recorded:
                each()
                recording.step()

    def benchmark(self, step: Step) -> tuple[Sequence[int], str]:
        from pyprof.api.profiling import time_and_profile

        return time_and_profile(step, SKIPPED, STEPS, self.trace)[:2]


class _UnderRun(_InProcess):
    """`pyprof run` finds the steps by itself."""

    def record(self, step: Step, first: Step | None = None) -> None:
        for _ in range(SKIPPED + STEPS):
            step()


def read_outcomes(folder: Path) -> dict[str, Outcome]:
    file = folder / OUTCOMES
    stored = json.loads(file.read_text()) if file.exists() else []
    return {
        each["name"]: Outcome(**{**each, "claims": [Claim(**c) for c in each["claims"]]}) for each in stored
    }


def store_outcome(folder: Path, outcome: Outcome) -> None:
    outcomes = {**read_outcomes(folder), outcome.name: outcome}
    (folder / OUTCOMES).write_text(json.dumps([asdict(each) for each in outcomes.values()]))


def _try(folder: Path, name: str, trace: str, program: Callable[[], list[Claim]]) -> bool:
    store_outcome(folder, Outcome(name, "failed", trace=trace))  # in case the process dies
    print(f"--- {name}", flush=True)
    try:
        outcome = Outcome(name, "recorded", trace=trace, claims=program())
    except CannotRunHere as reason:
        if reason.__cause__:
            traceback.print_exc()
        outcome = Outcome(name, "skipped", " ".join(str(reason).split()))
    except Exception as error:
        traceback.print_exc()
        outcome = Outcome(name, "failed", " ".join(f"{type(error).__name__}: {error}".split()), trace)
    store_outcome(folder, outcome)
    return outcome.status != "failed"


def main(folder: Path, *under_run: str) -> int:
    faulthandler.enable()
    programs = runpy.run_path(str(folder / PROGRAMS))["PROGRAMS"]
    if under_run:
        name, trace = under_run
        program = next(iter(programs.values()))
        return not _try(folder, name, trace, partial(program, _UnderRun(folder / trace)))

    from pyprof.machine.probe import probe

    (folder / MACHINE).write_text(json.dumps(probe()))
    for name, program in programs.items():
        trace = re.sub(r"\W+", "-", name.lower()) + ".json"
        is_new = name not in read_outcomes(folder)
        if is_new and not _try(folder, name, trace, partial(program, _InProcess(folder / trace))):
            return 1  # A failure can spoil the GPU's context, so the rest get a new process.
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
