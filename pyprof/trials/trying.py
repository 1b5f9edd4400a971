"""A whole search: one look at the script, the trials, and their results."""

import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.request import Request
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import counted
from pyprof.launch.launcher import ProtectedLauncher
from pyprof.launch.plan import Program, StepChoice
from pyprof.model.errors import PyprofError, UsageError
from pyprof.model.messages import tell
from pyprof.model.trial_results import VERSION, TrialResults
from pyprof.pipeline.inputs import Inputs
from pyprof.pipeline.summarising import summarise_files
from pyprof.prof.options import PricingOptions
from pyprof.trials.bench import ScriptBench, require_success
from pyprof.trials.candidates import (
    WORKERS,
    Selection,
    best_outcomes,
    choices_to_look_at,
    command_of,
    named_patches,
    select,
)
from pyprof.trials.ledger import Entry, Ledger
from pyprof.trials.protocol import Orders, Report, Window
from pyprof.trials.results import Verdicts
from pyprof.trials.running import Interrupted, Run, run_once
from pyprof.trials.search import Search
from pyprof.trials.windows import WARM_UP_STEPS, epoch_steps, main_loading, plan_window

SECONDS = 150  # With a further round of the proof, which noise can call for, a search still ends within three minutes.
_LEAST_RUNS = 16  # A script that is slow to start gets the time for this many runs, or no search would fit.
_SURVEYED_STEPS = 4
_PREFETCHED = 2  # batches for each worker, by torch's default
_SIGNS_OF_TRAINING = re.compile(r"\.backward\(|\.fit\(|[tT]rainer\b.*\.train\(|\boptim\.")
_AWAITING_TRAINING_SECONDS = 30  # for a script that has those signs, and begins with an evaluation


@dataclass(frozen=True)
class Job:
    program: Program
    fixes: tuple[str, ...] = ()
    choice: StepChoice = StepChoice()  # noqa: RUF009  It is frozen.
    seconds: float | None = None
    unprotected: bool = False
    request: Request | None = None  # if the recording's summary is wanted too

    def __post_init__(self) -> None:
        if self.seconds is not None and not self.seconds > 0:
            raise UsageError("seconds must be more than 0")


class Tried(NamedTuple):
    results: TrialResults
    summary: Summary | None  # None if nothing was recorded


def try_out(job: Job) -> Tried:
    """After Ctrl-C it gives the results so far, or raises KeyboardInterrupt if there are none."""
    names = named_patches(job.fixes)
    environment = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")}  # It decides the order of sets.
    tried = None
    try:
        with ProtectedLauncher(environment, job.unprotected) as launcher, suppress(Interrupted):
            tried = _search(launcher, job, names)
    except KeyboardInterrupt:
        if tried is None:
            raise
    if tried is None:
        raise KeyboardInterrupt
    return tried


def _search(launcher: ProtectedLauncher, job: Job, names: Sequence[str]) -> Tried:
    began, program = time.monotonic(), job.program
    survey = _survey(launcher, job, names)
    summary = _summary_of(program, survey.reports, job.request or Request(per_step=True))
    loading = main_loading(survey.reports[0])
    looks = best_outcomes(each for report in survey.reports for each in report.outcomes)
    selection = select(
        names, program, looks, _stakes(summary), len(survey.reports), loading.workers if loading else 0
    )
    window = _window(survey.reports[0], job.choice, selection)
    if selection.candidates:
        tell(f"worth a look: {', '.join(each.name for each in selection.candidates)}")
    bench, baseline = ScriptBench(launcher, program, survey, window), Entry(())
    bench.run(baseline, math.inf, survey.seconds * (len(selection.candidates) + 2))
    budget = job.seconds or (None if names else max(SECONDS, _LEAST_RUNS * baseline.runs[0].seconds))
    ledger = Ledger(bench, baseline, lambda: time.monotonic() - began, budget)
    search = Search(ledger, selection.candidates, each_alone=bool(names))
    is_interrupted = False
    try:
        search.run()
    except (Interrupted, KeyboardInterrupt):  # The latter comes from a notebook's own handler.
        is_interrupted = True
        for candidate in selection.candidates:
            search.left_out.setdefault(candidate.name, "the search was interrupted")
    verdicts, first = Verdicts(search, survey), baseline.runs[0]
    results = TrialResults(
        version=VERSION,
        command=command_of(program),
        device=first.reports[0].device,
        ranks=len(first.reports),
        step=_what_was_timed(first, window),
        seconds=round(time.monotonic() - began, 1),
        interrupted=is_interrupted,
        baseline=verdicts.baseline(),
        trials=list(verdicts.trials(selection.skipped)),
        best=verdicts.best(),
        notes=list(_notes(first, window, is_unrecorded=not (names or summary))),
    )
    return Tried(results, summary)


def _survey(launcher: ProtectedLauncher, job: Job, names: Sequence[str]) -> Run:
    """One run that is not compared: it records, sees which patches would apply, and fills the system's caches."""
    records = not names or job.request is not None
    tell(f"{'recording' if records else 'looking at'} {command_of(job.program)}")
    skip = WARM_UP_STEPS if job.choice.skip is None else max(job.choice.skip, 1)
    orders = Orders(
        Window(skip, _SURVEYED_STEPS, is_exact=True),
        choices_to_look_at(names, job.program.ranks or 1),
        only_looks=True,
        records=records,
        awaits_training_seconds=_AWAITING_TRAINING_SECONDS if _seems_to_train(job.program) else 0,
    )
    survey = run_once(launcher, job.program, orders)
    if survey.failure and records:  # The recording may be what the script can't stand.
        survey = run_once(launcher, job.program, msgspec.structs.replace(orders, records=False))
    require_success(survey, job.program)
    return survey


def _seems_to_train(program: Program) -> bool:
    file = Path(program.target.replace(".", os.sep) + ".py" if program.is_module else program.target)
    return file.is_file() and bool(_SIGNS_OF_TRAINING.search(file.read_text(errors="replace")))


def _summary_of(program: Program, reports: Sequence[Report], request: Request) -> Summary | None:
    if not (traces := [Path(report.trace) for report in reports if report.trace]):
        return None
    # The report takes its title from the trace's name, or from the folder of several.
    folder = traces[0].parent / "recorded" / Path(program.target).resolve().name
    folder.mkdir(parents=True)
    names = [f"rank{rank}.json" for rank in range(len(traces))] if traces[1:] else [f"{folder.name}.json"]
    traces = [trace.rename(folder / name) for trace, name in zip(traces, names, strict=True)]
    try:
        return summarise_files(Inputs(traces), request, PricingOptions(), jobs=1)
    except PyprofError as error:
        tell(f"warning: the recording can't be read: {error}")
        return None


def _stakes(summary: Summary | None) -> dict[str, int]:
    stakes: dict[str, int] = {}
    for finding in summary[Findings] if summary else ():
        for name in finding.patches or ():
            stakes[name] = stakes.get(name, 0) + (finding.saving_ns or finding.at_stake_ns)
    return stakes


def _window(survey: Report, choice: StepChoice, selection: Selection) -> Window:
    workers = next((each.settings[0] for each in selection.candidates if each.name == WORKERS), 0)
    return plan_window(survey, choice, _PREFETCHED * int(workers or 0))


def _what_was_timed(run: Run, window: Window) -> str:
    assert run.timing
    report, steps = run.reports[0], run.timing.steps_ns
    what = "an optimizer's step" if report.step_kind == "optimizer" else "a call of the model"
    if report.generation_steps:
        what = "a token of generate()"
    words = f"A step is {what}. The baseline's steps {min(steps)} to {max(steps)} were timed"
    if window.cycle and window.cycle > 1 and len(steps) >= window.cycle:
        noun = "whole call" if report.generation_steps else "whole epoch"
        return f"{words}, which are as many as in {counted(len(steps) // window.cycle, noun)}."
    return f"{words}."


def _notes(run: Run, window: Window, is_unrecorded: bool) -> Iterator[str]:
    assert run.timing
    report, steps = run.reports[0], run.timing.steps_ns
    if is_unrecorded:
        yield "The script could not be recorded, so no findings guided the search."
    if report.has_ended and (len(steps) < window.least_steps or min(steps) < window.skip):
        yield f"The script ended after {counted(len(report.ends_ns), 'step')}, so only {len(steps)} were timed."
    loading = main_loading(report)
    epoch = epoch_steps(report, loading) if loading and report.is_training else None
    if epoch and not (window.cycle or report.has_ended) and epoch > len(steps):
        yield f"An epoch has {counted(epoch, 'step')}. What follows one, such as an evaluation, was not timed."
    elif report.generation_steps and not window.cycle:
        yield "Only the first tokens of a call were timed, and later ones may be slower. --steps times more."
