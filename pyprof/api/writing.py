"""Writes the report and the timeline, for the commands and for Python alike. A bad path is refused before any work."""

import gzip
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import IO, TYPE_CHECKING, cast

from pyprof.analysis.request import Request, Scenario
from pyprof.analysis.summary import Summary
from pyprof.model.errors import UsageError
from pyprof.model.output import whole_file
from pyprof.model.tables import Capture
from pyprof.model.trial_results import TrialResults
from pyprof.parse.overwriting import check_replaceable

if TYPE_CHECKING:
    from pyprof.analysis.prediction.terms import Stated
    from pyprof.pipeline.pretending import Outlook, Question

_NEEDS_ALL_WORK = "a prediction needs all the work, so it can't go with --phase, --module or --op"


def write_report(
    output: str,
    inputs: Iterable[str],
    open_inputs: Callable[[], Callable[[Request], Summary]],
    request: Request,
    scenario: Scenario,
    targets: Sequence[str],
    stated: "Stated | None" = None,
    trials: TrialResults | None = None,
) -> Summary:
    """With changes in `scenario`, or other GPUs in `targets`, it also shows their prediction."""
    from pyprof.analysis.prediction.predicting import predict_on
    from pyprof.prof.hardware.devices import target_devices
    from pyprof.report.html.page import for_a_page, render_html

    predicts = bool(target_devices(targets) or scenario.has_changes or (stated and any(stated)))
    if predicts and not request.selection.keeps_timeline:
        raise UsageError(_NEEDS_ALL_WORK)
    check_replaceable(output)
    with whole_file(output, inputs) as scratch:
        summarise = open_inputs()
        summary = summarise(for_a_page(request))
        by_step = replace(request, per_step=summary.scope_steps > 0)
        predictions = predict_on(summarise, by_step, scenario, targets, stated) if predicts else []
        scratch.write_text(render_html(summary, predictions, trials), encoding="utf-8", errors="replace")
    return summary


def is_page(output: str) -> bool:
    return output.lower().endswith((".html", ".htm"))


def write_script_page(output: str, question: "Question", predicted: Callable[[], "Outlook"]) -> "Outlook":
    """The page compares all settings, and explores the step of the one that the text shows in full."""
    from pyprof.pipeline.digest import summarise
    from pyprof.pipeline.pretending import files_of
    from pyprof.report.html.page import for_a_page, render_html
    from pyprof.report.sections.planning.settings import SettingsSection

    if not question.request.selection.keeps_timeline:
        raise UsageError(_NEEDS_ALL_WORK)
    check_replaceable(output)
    with whole_file(output, files_of(question)) as scratch:
        outlook = predicted()
        capture = outlook.captures[SettingsSection(outlook.answers).featured.setting]
        summary = summarise(capture, for_a_page(replace(question.request, keys=("op",))))
        summary.notes += outlook.warnings
        scratch.write_text(render_html(summary, outlook.answers), encoding="utf-8", errors="replace")
    return outlook


def write_script_tables(output: str, question: "Question", predicted: Callable[[], "Outlook"]) -> "Outlook":
    from pyprof.parse.records.writing import SUFFIXES, check_output
    from pyprof.pipeline.pretending import cases_of, files_of, save

    if not output.endswith(tuple(SUFFIXES)):
        raise UsageError(f"{output}: the output's name must end in .html, {', '.join(SUFFIXES)}")
    check_output(output)
    if len(cases_of(question)) > 1:
        raise UsageError(f"{output} can keep the tables of only one setting; a .html page shows several")
    outlook = predicted()
    (capture,) = outlook.captures.values()
    save(capture, output, files_of(question))
    return outlook


def write_timeline_file(output: str, inputs: Iterable[str], priced: Callable[[], Capture]) -> Capture:
    from pyprof.report.perfetto.timeline import write_timeline

    check_replaceable(output)
    with whole_file(output, inputs) as scratch:
        capture = priced()
        with gzip.open(scratch, "wb", 1) if output.endswith(".gz") else scratch.open("wb") as stream:
            write_timeline(capture, cast(IO[bytes], stream))
    return capture
