"""What was changed, how far to trust the prediction, and its times beside the measured ones."""

from collections.abc import Iterable, Iterator, Sequence

from pyprof.analysis.prediction.measure import Survey
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.units import duration, estimate, percent, share_of
from pyprof.report.sections.blocks import Column, Fact, Lines, Row, Table, figure
from pyprof.report.sections.compared_times import Compared, compared_times
from pyprof.report.sections.other_gpus import basis_lines, column_name, compared_groups, memory_lines
from pyprof.report.sections.planning.answers import answer_facts, money, why_wider
from pyprof.report.sections.planning.figures import Figures
from pyprof.report.sections.planning.memory import memory_facts
from pyprof.report.sections.planning.patches import patch_facts
from pyprof.report.sections.pretended_script import PretendedScriptSection

ALIKE_CHANGES = 0.02  # the step and the span rarely change by quite the same share
_PACED = (
    "The DataLoader's workers set the pace, so the waits for batches take up the difference. "
    "Add --fix input-bound for the time once they keep up."
)
_TRUE_STEP = "All these times are without the recording's overhead, as the true step was timed."
_BEYOND_THE_STEPS = "Go by the step: first work to last does not cover just the counted steps."
_OVERHEAD = "the recording's overhead on the host, which was not timed"
# The labels of a script's facts. The answers go at the dots.
_ORDER = [
    *("Predicted", "Links", "Of", "Patch", "..."),
    *("Covered", "Memory", "By kind", "Unpatched", "Made up", "Unwritten", "Note"),
]
_LABELS = {"step_ns": "step", "span_ns": "first work to last", "time_ns": "summed work"}


def changes_of(prediction: Prediction) -> list[str]:
    scenario = prediction.scenario
    patches = prediction.script.facts.patches if prediction.script else ()
    fixes = [*(each.name for each in patches if each.status == "applied"), *scenario.fixes]
    return [*(f"fix {fix}" for fix in fixes), *(f"faster {each}" for each in scenario.faster)]


def prediction_blocks(predictions: list[Prediction], top: int | None) -> Iterator[Lines | Table]:
    measured, target = predictions[0].measured, predictions[0].scenario.on
    script = predictions[0].script
    if (changes := "; ".join(changes_of(predictions[0]))) or not (target or script):
        yield Lines("Changes", [changes or "none: this is the recording, replayed"])
    if target and measured.has_work:
        yield from basis_lines(predictions)
    if target:
        yield from memory_lines(predictions)
    if not script:
        yield from _answers_of_a_trace(predictions)
    yield _times(predictions)
    if any(each.measured[Survey].is_paced for each in predictions):
        yield Lines("", [_PACED])
    if predictions[0].unchanged:
        yield Lines("", [_TRUE_STEP])
    times = list(map(compared_times, predictions))
    if why := _why_a_range(predictions[0], times):
        yield Lines("", [why])
    if _step_and_span_differ(times[0]):
        yield Lines("", [_BEYOND_THE_STEPS])
    if measured.has_work and (target or len(predictions) > 1):
        yield compared_groups(predictions, top)


def script_facts(prediction: Prediction) -> list[Fact]:
    """What is said of a script in one setting: what it is of, the answers, and then the rest."""
    about = list(PretendedScriptSection(prediction.measured).facts())
    facts = [*about, *patch_facts(prediction), *answer_facts(Figures(prediction)), *memory_facts(prediction)]
    return sorted(facts, key=lambda fact: _ORDER.index(fact.label if fact.label in _ORDER else "..."))


def as_lines(facts: Iterable[Fact]) -> list[Lines]:
    """Facts with one label share it."""
    texts: dict[str, list[str]] = {}
    for fact in facts:
        texts.setdefault(fact.label, []).append(fact.text)
    return [Lines(label, list(dict.fromkeys(own))) for label, own in texts.items()]


def _answers_of_a_trace(predictions: list[Prediction]) -> list[Lines]:
    """With several GPUs, the table of times has the figures, and only what they rest on is said in words."""
    figures = list(map(Figures, predictions))
    if len(figures) == 1:
        return as_lines(answer_facts(figures[0]))
    facts = [fact for fact in answer_facts(figures[0]) if not fact.cards]
    costs = {
        each.costs.thousand_steps: each.prediction.device
        for each in figures
        if each.costs and not _is_too_large(each.prediction)
    }
    return as_lines([*facts, *([Fact("Cheapest", f"the {costs[min(costs)]}.")] if len(costs) > 1 else [])])


def _is_too_large(prediction: Prediction) -> bool:
    target, peak = prediction.scenario.on, prediction.peak_bytes
    return bool(target and target.memory_bytes and peak and peak > target.memory_bytes)


def _rows_of_answers(predictions: list[Prediction]) -> Iterator[Row]:
    figures = list(map(Figures, predictions))
    rows = {
        "tokens a second": [figure(each.per_second(each.consumed.tokens), estimate) for each in figures],
        "samples a second": [figure(each.per_second(each.consumed.samples), estimate) for each in figures],
        "MFU": [figure(each.utilisation.share, percent) for each in figures],
        "cost of 1,000 steps": [figure(each.costs and each.costs.thousand_steps, money) for each in figures],
    }
    yield from (
        Row([label, "", *cells]) for label, cells in rows.items() if any(cell.value for cell in cells)
    )


def _step_and_span_differ(times: Compared) -> bool:
    if not (times.before["step_ns"] and times.before["span_ns"] and times.after["step_ns"]):
        return False
    step, span = (times.after[key] / times.before[key] for key in ("step_ns", "span_ns"))
    return bool(abs(step - span) > ALIKE_CHANGES)


def _why_a_range(first: Prediction, times: list[Compared]) -> str:
    if doubt := times[0].doubt:
        return f"We can't tell where in that range it lies. {doubt}"
    if first.script or not times[0].after["span_ns"]:  # A script's range is explained beside its step.
        return ""
    causes = ["the errors that were measured on such work"] if times[0].is_modelled else []
    if any(each.overhead_matters for each in times):
        causes.append(_OVERHEAD)
    unchecked = tuple(dict.fromkeys(kind for each in times for kind in each.unchecked))
    return f"The range is for {' and for '.join(causes)}. {why_wider(unchecked)}".strip() if causes else ""


def _times(predictions: list[Prediction]) -> Table:
    """A column for each prediction. A lone one also has its change from the times before."""
    first, times = predictions[0], list(map(compared_times, predictions))
    per = ", per step" if first.measured.per_step else ", all ranks" if first.measured.run.ranks > 1 else ""
    # A script has other times before the changes on each GPU.
    has_before = not first.script or (
        len(predictions) == 1 and bool(first.scenario.has_changes or first.unpatched)
    )
    has_change = has_before and len(predictions) == 1

    def row(label: str, old: float, news: Sequence[Sequence[float]], shows_old: bool = True) -> Row:
        cells = [" to ".join(map(duration, new)) for new in news]
        if has_before:
            cells.insert(0, duration(old) if shows_old else "")
        if has_change and first.script and not shows_old:  # The model's error is in both times alike.
            cells.append("")
        elif has_change:
            cells.append(" to ".join(_change(old, new) for new in news[0]))
        return Row([label, *cells])

    rows: list[Row] = []
    for key, name in _LABELS.items():
        old, label = times[0].before[key], name if key == "step_ns" else name + per
        if old is None or any(each.after[key] is None for each in times):
            continue
        ranges = [each.ranges[key] for each in times if key in each.ranges]
        is_first = not rows
        if ranges and times[0].doubt:
            rows.append(row(label, old, ranges))
            continue
        rows.append(row(label, old, [[each.after[key]] for each in times]))
        if is_first and ranges and (times[0].is_modelled or any(each.overhead_matters for each in times)):
            rows.append(row("  range", old, ranges, shows_old=False))
    if len(predictions) > 1:
        rows += _rows_of_answers(predictions)
    names = ["predicted", "change"] if has_change else list(map(column_name, predictions))
    if has_before:
        names.insert(0, _name_of_before(first))
    return Table([Column(name) for name in ("time", *names)], rows)


def _name_of_before(prediction: Prediction) -> str:
    if not prediction.script:
        return "measured"
    return "patched" if prediction.script.facts.patches and not prediction.unpatched else "as written"


def _change(old: float, new: float) -> str:
    sign = "+" if new > old else "-" if new < old else ""
    return sign + percent(abs(share_of(new - old, old)))
