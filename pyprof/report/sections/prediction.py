"""What was changed, how far to trust the prediction, and its times beside the measured ones."""

from collections.abc import Iterator

from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.prediction.measure import Survey
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import duration, percent, share_of
from pyprof.report.sections.blocks import Column, Lines, Row, Table
from pyprof.report.sections.headline import Overview
from pyprof.report.sections.other_gpus import basis_lines, column_name, compared_groups, memory_lines
from pyprof.report.sections.pretended_script import PretendedScriptSection
from pyprof.report.sections.section import Record

_PACED = (
    "The DataLoader's workers set the pace, so the waits for batches take up the difference. "
    "Add --fix input-bound for the time once they keep up."
)
_TRUE_STEP = (
    "The step's times are without the recording's overhead. The summed work and the tables still include it."
)


def changes_of(prediction: Prediction) -> list[str]:
    scenario = prediction.scenario
    return [*(f"fix {fix}" for fix in scenario.fixes), *(f"faster {each}" for each in scenario.faster)]


def times_of(summary: Summary) -> Record:
    overview, steps = Overview(summary).record(), summary[Steps].timing
    return {
        "time_ns": overview["time_ns"],
        "span_ns": overview["span_ns"],
        "step_ns": steps and steps.mean_ns,
    }


def compared_times(prediction: Prediction) -> tuple[Record, Record]:
    """The times before and after. What fixes alone save comes from the replay that the summary and the plan read."""
    measured = prediction.measured
    before, after = times_of(measured), times_of(prediction.predicted)
    if not (saving := prediction.saving):
        return before, after
    steps, scope_ns = measured.scope_steps, measured.run.scope_ns
    if steps:
        after["step_ns"] = saving.after_ns / steps
        if saving.before_ns != scope_ns:  # the true step was timed
            before["step_ns"] = saving.before_ns / steps
    if scope_ns and (measured.per_step or not steps):
        span_ns = before["span_ns"]
        before["span_ns"], after["span_ns"] = (
            round(span_ns * ns / scope_ns) for ns in (saving.before_ns, saving.after_ns)
        )
    return before, after


def prediction_blocks(predictions: list[Prediction], top: int | None) -> Iterator[Lines | Table]:
    measured, target = predictions[0].measured, predictions[0].scenario.on
    script = predictions[0].script
    if (changes := "; ".join(changes_of(predictions[0]))) or not (target or script):
        yield Lines("Changes", [changes or "none: this is the recording, replayed"])
    if target and measured.has_work:
        yield from basis_lines(predictions)
    if target:
        yield from memory_lines(predictions)
    yield _times(predictions)
    if any(each.measured[Survey].is_paced for each in predictions):
        yield Lines("", [_PACED])
    if (saving := predictions[0].saving) and saving.before_ns != measured.run.scope_ns:
        yield Lines("", [_TRUE_STEP])
    elif true := measured[Steps].unrecorded:
        yield Lines(
            "", [f"These include the recording's overhead; without it a step took {duration(true.mean_ns)}."]
        )
    if measured.has_work and (target or len(predictions) > 1):
        yield compared_groups(predictions, top)


def script_blocks(predictions: list[Prediction]) -> Iterator[Lines | Table]:
    """What the summary says of a script's prediction, for all GPUs at once. Nothing for a trace."""
    sections = [PretendedScriptSection(each.measured) for each in predictions]
    texts: dict[str, list[str]] = {}
    for fact in (fact for section in sections for fact in section.facts()):
        texts.setdefault(fact.label, []).append(fact.text)
    yield from (Lines(label, list(dict.fromkeys(own))) for label, own in texts.items())
    yield from (table for section in sections for table in section.blocks())


def _times(predictions: list[Prediction]) -> Table:
    """A column for each prediction. A lone one also has its change from the times before."""
    first = predictions[0]
    labels = {"step_ns": "step", "span_ns": "first work to last", "time_ns": "summed work"}
    per = ", per step" if first.measured.per_step else ", all ranks" if first.measured.run.ranks > 1 else ""
    befores, afters = zip(*map(compared_times, predictions), strict=True)
    alone = len(predictions) == 1
    # A script has other times before the changes on each GPU.
    has_before = not first.script or (alone and bool(changes_of(first)))
    rows = []
    for key, label in labels.items():
        old, news = befores[0][key], [after[key] for after in afters]
        if old is None or None in news:
            continue
        times = [old, *news] if has_before else news
        cells = [label if key == "step_ns" else label + per, *map(duration, times)]
        if has_before and alone:
            sign = "+" if news[0] > old else "-" if news[0] < old else ""
            cells.append(sign + percent(abs(share_of(news[0] - old, old))))
        rows.append(Row(cells))
    names = ["predicted", "change"] if has_before and alone else list(map(column_name, predictions))
    if has_before:
        names.insert(0, "as written" if first.script else "measured")
    return Table([Column(name) for name in ("time", *names)], rows)
