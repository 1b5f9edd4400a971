"""A script's prediction as data. `docs/columns.md` specifies the keys, which never go."""

import msgspec

from pyprof.analysis.prediction.script import ScriptPrediction
from pyprof.prof.hardware.constants import constants_for
from pyprof.report.data.prediction import about
from pyprof.report.sections.groups import GroupSection
from pyprof.report.sections.prediction import changes_of, times_of
from pyprof.report.sections.section import Record


def _coverage_record(prediction: ScriptPrediction) -> Record:
    coverage = prediction.coverage
    growth = coverage.growth and coverage.growth._asdict()
    return {"whole": coverage.is_whole, **coverage._asdict(), "growth": growth}


def script_record(predictions: list[ScriptPrediction], top: int | None = None) -> Record:
    """The first one's keys; and where there are several, `devices` with all of them."""
    records = [
        {
            **about(each.predicted),
            "changes": changes_of(each),
            **times_of(each.predicted),
            "measured": None,
            "peak_bytes": each.peak_bytes,
            "seen_peak_bytes": each.seen_peak_bytes,
            "fits": each.fits,
            "covered": _coverage_record(each),
            "step_kinds": [kind._asdict() for kind in each.kinds],
            "device": each.device.name,
            "memory_bytes": each.device.memory_bytes,
            "constants": constants_for(each.device).level,
            "error": msgspec.to_builtins(each.error),
            "scope": each.scope,
            "notes": each.notes,
            "made_up": msgspec.to_builtins(each.made_up),
            "unwritten": each.unwritten,
            "groups": GroupSection(each.predicted, top).record()["groups"],
        }
        for each in predictions
    ]
    return records[0] | ({"devices": records} if len(records) > 1 else {})
