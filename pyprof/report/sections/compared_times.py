"""A prediction's times beside those before it, and the range in which they may lie."""

from typing import NamedTuple

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.summary import Summary
from pyprof.analysis.what_if.savings import Saving
from pyprof.prof.hardware.ranges import TimeRange
from pyprof.report.sections.headline import Overview
from pyprof.report.sections.section import Record


class Compared(NamedTuple):
    before: Record
    after: Record
    ranges: dict[str, list[float]]  # the low and high end of the step and the span, where those are known
    overhead_matters: bool = False  # it widens the ranges notably
    doubt: str = ""  # why they are too wide for one figure
    is_modelled: bool = False  # the work's times come from the model, whose error widens the ranges
    unchecked: tuple[str, ...] = ()  # kinds of work that widen them further, as they were never checked


def times_of(summary: Summary) -> Record:
    overview, steps = Overview(summary).record(), summary[Steps].timing
    return {
        "time_ns": overview["time_ns"],
        "span_ns": overview["span_ns"],
        "step_ns": steps and steps.mean_ns,
    }


def compared_times(prediction: Prediction) -> Compared:
    """What fixes alone save comes from the replay that the summary and the plan read."""
    before, after = times_of(prediction.before), times_of(prediction.predicted)
    if saving := prediction.saving:
        _set_to(saving, prediction.measured, before, after)
    else:
        true = prediction.measured[Steps].unrecorded
        if true and before["step_ns"] and after["step_ns"]:  # the replay comes only close to the true step
            after["step_ns"] *= true.mean_ns / before["step_ns"]
            before["step_ns"] = true.mean_ns
        saving = _saving_of(prediction, before, after)

    asked = (each for each in prediction.measured[Findings] if each.id in prediction.scenario.fixes)
    if any(each.is_only_at_stake for each in asked):
        saving = saving.only_at_stake()

    least, most = saving.range_ns
    low, high = ((saving.ns - ns) / (saving.before_ns or 1) for ns in (most, least))
    time_ns, spread = (modelled := prediction.time_range) or (1, TimeRange(1, 1, ()))
    ranges = {
        key: [
            max(after[key] + low * before[key], 0) * spread.low_ns / time_ns,
            (after[key] + high * before[key]) * spread.high_ns / time_ns,
        ]
        for key in ("step_ns", "span_ns")
        if after[key] is not None and before[key] is not None
    }
    doubt = "" if modelled and not saving.is_only_at_stake else saving.doubt
    return Compared(before, after, ranges, saving.has_a_range, doubt, bool(modelled), spread.unchecked)


def _set_to(saving: Saving, measured: Summary, before: Record, after: Record) -> None:
    steps, scope_ns = measured.scope_steps, measured.run.scope_ns
    if steps:
        before["step_ns"], after["step_ns"] = saving.before_ns / steps, saving.after_ns / steps
    if scope_ns and (measured.per_step or not steps):
        span_ns = times_of(measured)["span_ns"]
        before["span_ns"], after["span_ns"] = (
            round(span_ns * ns / scope_ns) for ns in (saving.before_ns, saving.after_ns)
        )


def _saving_of(prediction: Prediction, before: Record, after: Record) -> Saving:
    key = "step_ns" if prediction.measured.scope_steps and after["step_ns"] else "span_ns"
    old, new = round(before[key] or 0), round(after[key] or 0)
    if prediction.unrecorded_share is None:
        return Saving(old, new, (old - new, old - new))
    return Saving.between(old, new, prediction.unrecorded_share)
