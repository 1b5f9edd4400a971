"""The critical path and a prediction as data. `docs/columns.md` specifies the keys, which never go."""

from collections.abc import Sequence

from pyprof.analysis.prediction.measure import Carrying
from pyprof.analysis.prediction.predicting import Answer, Prediction, made_among
from pyprof.analysis.summary import Summary
from pyprof.prof.hardware.constants import constants_for
from pyprof.report.data.records import VERSION
from pyprof.report.sections.compared_times import times_of
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.findings import FindingSection
from pyprof.report.sections.groups import GroupSection
from pyprof.report.sections.headline import Overview
from pyprof.report.sections.planning.answers import answer_record
from pyprof.report.sections.planning.figures import Figures
from pyprof.report.sections.planning.memory import memory_record
from pyprof.report.sections.planning.settings import SettingsSection
from pyprof.report.sections.prediction import changes_of
from pyprof.report.sections.pretended_script import PretendedScriptSection
from pyprof.report.sections.section import Record


def about(summary: Summary) -> Record:
    overview = Overview(summary).record()
    return {"version": VERSION} | {key: overview[key] for key in ("files", "failed", "by", "per_step")}


def critical_record(summary: Summary, top: int | None = None) -> Record:
    return about(summary) | CriticalSection(summary, top).record()


def prediction_record(prediction: Prediction, top: int | None = None) -> Record:
    predicted, figures = prediction.predicted, Figures(prediction)
    times = figures.times
    return {
        **about(predicted),
        "changes": changes_of(prediction),
        **times.after,
        "step_range_ns": times.ranges.get("step_ns"),
        "span_range_ns": times.ranges.get("span_ns"),
        "doubt": times.doubt or None,
        "measured": times.before,
        "peak_bytes": prediction.peak_bytes,
        **answer_record(figures),
        **_on_another_gpu(prediction),
        "groups": GroupSection(predicted, top).record()["groups"],
        "critical": CriticalSection(predicted, top).record(),
        **_of_a_script(prediction),
    }


def predictions_record(answers: Sequence[Answer], top: int | None = None) -> Record:
    """The first prediction's keys. Where several were asked for, `devices` has all that could be made."""
    predictions = made_among(answers)
    records = [prediction_record(each, top) for each in predictions]
    settings = SettingsSection(answers).record() if predictions[0].script else {}
    return records[0] | settings | ({"devices": records} if len(answers) > 1 else {})


def _of_a_script(prediction: Prediction) -> Record:
    if not prediction.script:
        return {}
    unpatched = prediction.unpatched
    return {
        "measured": None,
        "swept": dict(prediction.setting.swept),
        "unpatched": unpatched and times_of(unpatched.measured) | {"peak_bytes": unpatched.peak_bytes},
        **PretendedScriptSection(prediction.measured).record(),
        **memory_record(prediction),
        **FindingSection(prediction.predicted).record(),
    }


def _on_another_gpu(prediction: Prediction) -> Record:
    if (target := prediction.scenario.on) is None:
        return {}
    carried = prediction.measured[Carrying]
    return {
        "device": target.name,
        "memory_bytes": target.memory_bytes,
        "constants": constants_for(target).level,
        "error": None,
        "shares": carried.shares,
        "notes": carried.remarks,
    }
