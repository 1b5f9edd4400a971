"""The critical path and a prediction as data. `docs/columns.md` specifies the keys, which never go."""

import msgspec

from pyprof.analysis.prediction.measure import Carrying
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.summary import Summary
from pyprof.prof.hardware.constants import constants_for
from pyprof.report.data.records import VERSION
from pyprof.report.sections.compared_times import compared_times
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.findings import FindingSection
from pyprof.report.sections.groups import GroupSection
from pyprof.report.sections.headline import Overview
from pyprof.report.sections.prediction import changes_of
from pyprof.report.sections.pretended_script import PretendedScriptSection
from pyprof.report.sections.section import Record


def about(summary: Summary) -> Record:
    overview = Overview(summary).record()
    return {"version": VERSION} | {key: overview[key] for key in ("files", "failed", "by", "per_step")}


def critical_record(summary: Summary, top: int | None = None) -> Record:
    return about(summary) | CriticalSection(summary, top).record()


def prediction_record(prediction: Prediction, top: int | None = None) -> Record:
    predicted, times = prediction.predicted, compared_times(prediction)
    return {
        **about(predicted),
        "changes": changes_of(prediction),
        **times.after,
        "step_range_ns": times.ranges.get("step_ns"),
        "span_range_ns": times.ranges.get("span_ns"),
        "doubt": times.doubt or None,
        "measured": times.before,
        "peak_bytes": prediction.peak_bytes,
        **_on_another_gpu(prediction),
        "groups": GroupSection(predicted, top).record()["groups"],
        "critical": CriticalSection(predicted, top).record(),
        **_of_a_script(prediction),
    }


def predictions_record(predictions: list[Prediction], top: int | None = None) -> Record:
    """The first one's keys; and where there are several, `devices` with all of them."""
    records = [prediction_record(each, top) for each in predictions]
    return records[0] | ({"devices": records} if len(records) > 1 else {})


def _of_a_script(prediction: Prediction) -> Record:
    if not prediction.script:
        return {}
    about_it = PretendedScriptSection(prediction.measured).record()
    return {"measured": None, **about_it, **FindingSection(prediction.predicted).record()}


def _on_another_gpu(prediction: Prediction) -> Record:
    if (target := prediction.scenario.on) is None:
        return {}
    carried = prediction.measured[Carrying]
    return {
        "device": target.name,
        "memory_bytes": target.memory_bytes,
        "constants": constants_for(target).level,
        "error": msgspec.to_builtins(prediction.error),
        "shares": carried.shares,
        "notes": carried.remarks,
    }
