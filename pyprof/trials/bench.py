"""Makes the runs that the search asks for, judges whether each went well, and tells the user how far it is."""

import math
import sys
from collections.abc import Sequence

from pyprof.analysis.units import counted, duration
from pyprof.fixes.patches.listing import PATCHES
from pyprof.launch.launcher import ProtectedLauncher
from pyprof.launch.plan import Program
from pyprof.model.errors import InputError
from pyprof.model.messages import tell
from pyprof.model.output import printable
from pyprof.model.patch_outcomes import Choice
from pyprof.trials.candidates import best_outcomes, try_command, why_skipped
from pyprof.trials.ledger import Entry
from pyprof.trials.protocol import LEAST_TIMED_STEPS, Orders, Window
from pyprof.trials.running import Run, run_once
from pyprof.trials.training import Evidence, check_training

# A trial hangs if no step ends for this many times the baseline's longest pause, and at least for these seconds.
_PAUSES_OF_A_HANG = 4
HANG_SECONDS = 20
_COMPILING_HANG_SECONDS = 1800  # A large model can compile for many minutes.
_HOPELESS_FACTOR = 4  # A trial whose steps have taken this many times the baseline's whole run is stopped.
_SHOWN_LINES = 25  # of what a failing baseline printed


def label_of(choices: Sequence[Choice]) -> str:
    words = (each.name if each.setting is None else f"{each.name}={each.setting}" for each in choices)
    return " + ".join(words) or "baseline"


def require_success(run: Run, program: Program, least_steps: int = LEAST_TIMED_STEPS + 1) -> None:
    """For a run of the script as it is written. Without that, there is nothing to compare with."""
    if run.failure:
        for line in run.output.strip().splitlines()[-_SHOWN_LINES:]:
            print(printable(line), file=sys.stderr)
        raise InputError(program.target, f"even with no fix, {run.failure}")
    steps = min((len(report.ends_ns) for report in run.reports), default=0)
    if not steps:
        raise InputError(
            program.target,
            "no step was seen, so there is nothing to time. A step is a call of a torch optimizer's step(), "
            "or in a script without one, a repeated call of an nn.Module that has parameters",
        )
    if steps < least_steps:
        raise InputError(
            program.target,
            f"it ended after {counted(steps, 'step')}, and timing needs at least {least_steps}",
        )


class ScriptBench:
    def __init__(self, launcher: ProtectedLauncher, program: Program, survey: Run, window: Window) -> None:
        self._launcher, self._program, self._survey, self._window = launcher, program, survey, window
        self._baseline_runs: list[Run] = []
        self._count = 0

    def run(self, entry: Entry, most_seconds: float, seconds_left: float) -> None:
        self._count += 1
        label = label_of(entry.choices)
        if math.isfinite(most_seconds):
            tell(f"trying {label}, for at most {most_seconds:.0f} s")
        orders = Orders(
            self._window,
            entry.choices,
            needs_training=self._survey.reports[0].is_training,
            hopeless_seconds=self._hopeless_seconds() if entry.choices else None,
        )
        run = run_once(self._launcher, self._program, orders, self._most_pause(entry), most_seconds)
        if entry.choices:
            self._judge(entry, run)
        else:
            require_success(run, self._program)
            self._baseline_runs.append(run)
        if run.timing and not entry.skip:
            entry.runs.append(run)
        result = entry.rejection or entry.skip or (run.timing and f"{duration(run.timing.step_ns)} a step")
        left = seconds_left - run.seconds
        tell(f"run {self._count}, {label}: {result}" + (f" (about {left:.0f} s left)" if left >= 1 else ""))

    def _most_pause(self, entry: Entry) -> float:
        if not entry.choices:
            return math.inf
        usual = max(run.longest_pause for run in (self._survey, *self._baseline_runs))
        compiles = any(PATCHES[name].is_slow_to_start for name in entry.names)
        return max(_PAUSES_OF_A_HANG * usual, _COMPILING_HANG_SECONDS if compiles else 0, HANG_SECONDS)

    def _hopeless_seconds(self) -> float:
        ends = [run.reports[0].ends_ns for run in self._baseline_runs]
        return _HOPELESS_FACTOR * max(max(each[-1] - each[0] for each in ends) / 1e9, 1)

    def _judge(self, entry: Entry, run: Run) -> None:
        outcomes = best_outcomes(each for report in run.reports for each in report.outcomes)
        unapplied = [each for each in outcomes.values() if each.status != "applied"]
        if run.is_out_of_time:
            entry.skip = (
                f"it was still starting after {run.seconds:.0f} s, which was all the time left; "
                f"`{try_command(self._program, entry.names)}` waits for it"
            )
        elif run.failure:
            entry.rejection = run.failure
        elif not run.timing or self._ends_early(run):
            steps = min((len(report.ends_ns) for report in run.reports), default=0)
            entry.rejection = f"the script ends after {counted(steps, 'step')}, which it does not without it"
        elif unapplied:
            entry.skip = why_skipped(unapplied[0])
        elif not entry.rejection:
            usual = [Evidence(each.reports, each.fetches) for each in (*self._baseline_runs, self._survey)]
            entry.check = check_training(Evidence(run.reports, run.fetches), usual)
            entry.rejection = entry.check.detail if entry.check.is_fault else None

    def _ends_early(self, run: Run) -> bool:
        """A script may stop at a random moment, so only one that makes far fewer steps has been broken."""
        usual = min(len(each.reports[0].ends_ns) for each in self._baseline_runs)
        return run.reports[0].has_ended and 2 * len(run.reports[0].ends_ns) < usual
