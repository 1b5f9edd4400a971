"""A script's prediction as text."""

import os
from collections.abc import Iterable

from pyprof.analysis.prediction.script import ScriptPrediction
from pyprof.analysis.units import duration
from pyprof.prof.hardware.accuracy import constants_origin
from pyprof.report.sections.blocks import Column, Row, Table
from pyprof.report.sections.groups import GroupSection
from pyprof.report.sections.other_gpus import groups_side_by_side
from pyprof.report.sections.prediction import changes_of, times_of
from pyprof.report.sections.script_coverage import coverage_words, memory_words
from pyprof.report.text.page import Page
from pyprof.report.text.summary import title, write_sections

_LISTED = 6


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_LISTED]) + f" and {len(distinct) - _LISTED} more" * (len(distinct) > _LISTED)


def _kinds_table(prediction: ScriptPrediction, folder: str) -> Table:
    heading = f"on ~{prediction.device.name}" + (", unchanged" if changes_of(prediction) else "")
    rows = [
        Row(
            [
                kind.name.replace(folder, ""),
                *(f"{kind.steps:,}", "-" if kind.first_step is None else str(kind.first_step)),
                *map(duration, (kind.step_ns, kind.least_ns, kind.most_ns)),
            ]
        )
        for kind in prediction.kinds
    ]
    return Table([Column(name) for name in (heading, "steps", "first", "mean", "least", "most")], rows)


def render_script(predictions: list[ScriptPrediction], page: Page, top: int | None = None) -> str:
    first, names = predictions[0], [f"~{each.device.name}" for each in predictions]
    here = os.path.join(os.getcwd(), "")
    page.heading(f"{title(first.predicted)}: every figure is predicted, from shapes alone")
    page.paragraphs(
        "For",
        (
            f"{each.device.name}, with constants that are {constants_origin(each.device)}"
            for each in predictions
        ),
    )
    page.paragraphs("Of", dict.fromkeys(each.scope for each in predictions))
    if changes := changes_of(first):
        page.paragraph("Changes", "; ".join(changes))
    page.paragraphs("Error", dict.fromkeys(f"Summed work was off by {each.error}." for each in predictions))
    page.paragraphs("Covered", dict.fromkeys(map(coverage_words, predictions)))
    page.paragraphs("Memory", (words.replace(here, "") for words in map(memory_words, predictions) if words))
    if lines := _listed(value.line.removeprefix(here) for each in predictions for value in each.made_up):
        page.paragraph("Made up", f"the values read at {lines}")
    if files := _listed(file for each in predictions for file in each.unwritten):
        page.paragraph("Unwritten", files)
    page.paragraphs("Note", dict.fromkeys(note for each in predictions for note in each.notes))

    times = [times_of(each.predicted) for each in predictions]
    labels = {"step_ns": "step", "time_ns": "summed work" + ", per step" * first.predicted.per_step}
    rows = [Row([label, *(duration(own[key]) for own in times)]) for key, label in labels.items()]
    page.blank()
    page.table(Table([Column(name) for name in ("predicted time", *names)], rows))
    for each in predictions:
        if len(each.kinds) > 1:
            page.blank()
            page.table(_kinds_table(each, here))
    if len(predictions) == 1:
        write_sections(page, [GroupSection(first.predicted, top)])
    elif first.predicted.has_work:
        page.blank()
        page.table(groups_side_by_side([each.predicted for each in predictions], names, first.predicted, top))
    return str(page)
