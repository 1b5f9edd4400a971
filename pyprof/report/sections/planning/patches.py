"""What became of the patches that a script was predicted with, and the edits that would do the same by hand."""

from collections.abc import Iterator

from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.units import amount
from pyprof.report.sections.blocks import Fact
from pyprof.report.sections.compared_times import times_of
from pyprof.report.sections.trials.edits import Code, edit_code

_NOT_MODELLED = (
    "The prediction is the same without the patches. It does not model loading data or the host's own work, "
    "so measure them with `pyprof try`."
)


def patch_facts(prediction: Prediction) -> Iterator[Fact]:
    if not (script := prediction.script):
        return
    for outcome in script.facts.patches:
        yield Fact("Patch", f"{outcome.name}: {outcome.status}: {outcome.reason}.")
    if not (prediction.unpatched and (before := prediction.unpatched.script)):
        return
    if before.peak_bytes != script.peak_bytes and script.peak_bytes:
        yield Fact("Unpatched", f"Tensors peak at {amount(before.peak_bytes, 'B')}.")
    elif times_of(prediction.unpatched.measured) == times_of(prediction.measured):
        yield Fact("Unpatched", _NOT_MODELLED)


def edits_of(prediction: Prediction) -> list[Code]:
    return list(map(edit_code, prediction.script.facts.edits)) if prediction.script else []
