"""Writes the report and the timeline, for the commands and for Python alike. A bad path is refused before any work."""

import gzip
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import IO, cast

from pyprof.analysis.request import Request, Scenario
from pyprof.analysis.summary import Summary
from pyprof.model.errors import UsageError
from pyprof.model.output import whole_file
from pyprof.model.tables import Capture
from pyprof.parse.overwriting import check_replaceable


def write_report(
    output: str,
    inputs: Iterable[str],
    open_inputs: Callable[[], Callable[[Request], Summary]],
    request: Request,
    scenario: Scenario,
    targets: Sequence[str],
) -> Summary:
    """With changes in `scenario`, or other GPUs in `targets`, it also shows their prediction."""
    from pyprof.analysis.prediction.predicting import predict_on
    from pyprof.prof.hardware.devices import target_devices
    from pyprof.report.html.page import for_a_page, render_html

    predicts = bool(target_devices(targets) or scenario.faster or scenario.fixes)
    if predicts and not request.selection.keeps_timeline:
        raise UsageError("a prediction needs all the work, so it can't go with --phase, --module or --op")
    check_replaceable(output)
    with whole_file(output, inputs) as scratch:
        summarise = open_inputs()
        summary = summarise(for_a_page(request))
        by_step = replace(request, per_step=summary.scope_steps > 0)
        predictions = predict_on(summarise, by_step, scenario, targets) if predicts else []
        scratch.write_text(render_html(summary, predictions), encoding="utf-8", errors="replace")
    return summary


def write_timeline_file(output: str, inputs: Iterable[str], priced: Callable[[], Capture]) -> Capture:
    from pyprof.report.perfetto.timeline import write_timeline

    check_replaceable(output)
    with whole_file(output, inputs) as scratch:
        capture = priced()
        with gzip.open(scratch, "wb", 1) if output.endswith(".gz") else scratch.open("wb") as stream:
            write_timeline(capture, cast(IO[bytes], stream))
    return capture
