"""`pyprof.try_fixes`: measure fixes on a script."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec

from pyprof.analysis.request import Request
from pyprof.api.loading import PathLike, several
from pyprof.launch.plan import Program, StepChoice
from pyprof.model.errors import InputError, PyprofError, UsageError
from pyprof.model.output import whole_file
from pyprof.model.trial_results import TrialResults, encode_results
from pyprof.parse.overwriting import check_replaceable
from pyprof.recording.rank_files import rank_and_size
from pyprof.report.text.page import Page
from pyprof.report.text.trials import render_trials
from pyprof.trials.trying import Job, try_out


class TrialsView:
    """What `pyprof try` prints. `baseline`, `trials` and `best` have the fields of its JSON, which is `to_dict()`."""

    def __init__(self, results: TrialResults) -> None:
        self._results = results
        self.baseline, self.trials, self.best = results.baseline, results.trials, results.best

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = msgspec.json.decode(encode_results(self._results))
        return record

    def __repr__(self) -> str:
        return render_trials(self._results, Page())


@contextmanager
def try_and_report(job: Job, report: str | None) -> Iterator[TrialResults]:
    """A bad path for the report is refused before the search, and a failure to write it comes after the block."""
    if report is None:
        yield try_out(job).results
        return
    from pyprof.report.html.page import for_a_page, render_html

    check_replaceable(report)
    with whole_file(report, [job.program.target, *job.program.arguments]) as scratch:
        results, summary = try_out(replace(job, request=for_a_page(Request())))
        yield results
        if summary is None:
            raise PyprofError(f"{report}: was not written, since the script could not be recorded")
        scratch.write_text(render_html(summary, trials=results), encoding="utf-8", errors="replace")


def try_fixes(
    script: PathLike,
    *arguments: object,
    fix: str | Iterable[str] = (),
    skip: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    module: bool = False,
    ranks: int | None = None,
    report: PathLike | None = None,
    unprotected: bool = False,
) -> TrialsView:
    """Time a script with and without fixes, in other processes. The options are those of `pyprof try`.

    With `module`, `script` is a module's name. With `ranks`, so many are started, as by torchrun.
    """
    target = os.fspath(script)
    if not (module or os.path.exists(target)):
        raise InputError(target, "no such script")
    if ranks is not None and ranks < 1:
        raise UsageError("ranks must be 1 or more")
    if rank_and_size():
        raise UsageError("try_fixes starts the ranks itself: call it from one process, with ranks=N")
    program = Program(target, tuple(map(str, arguments)), module, ranks)
    job = Job(program, several(fix), StepChoice(skip, steps), seconds, unprotected)
    with try_and_report(job, None if report is None else os.fspath(report)) as results:
        return TrialsView(results)
