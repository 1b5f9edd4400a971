"""What became of the patches that a script was predicted with, and the edits that would do the same by hand."""

from collections.abc import Iterator

from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.totals import Place
from pyprof.analysis.units import amount
from pyprof.model.patch_outcomes import Edit
from pyprof.report.sections.blocks import Fact
from pyprof.report.sections.compared_times import times_of

_NOT_MODELLED = (
    "The prediction is the same without the patches. It does not model loading data or the host's own work, "
    "so measure them with `pyprof try`."
)


def patch_facts(prediction: Prediction) -> Iterator[Fact]:
    if not (script := prediction.script):
        return
    for outcome in script.facts.patches:
        yield Fact("Patch", f"{outcome.name}: {outcome.status}: {outcome.reason}.")
    for edit in script.facts.edits:
        yield Fact("Edit", _edit_words(edit))
    if not (prediction.unpatched and (before := prediction.unpatched.script)):
        return
    if before.peak_bytes != script.peak_bytes and script.peak_bytes:
        yield Fact("Unpatched", f"Tensors peak at {amount(before.peak_bytes, 'B')}.")
    elif times_of(prediction.unpatched.measured) == times_of(prediction.measured):
        yield Fact("Unpatched", _NOT_MODELLED)


def _edit_words(edit: Edit) -> str:
    place = Place(line=f"{edit.file}:{edit.line}")
    old, new = (" ".join(text.split()) for text in (edit.old, edit.new))
    if not edit.can_paste:
        return f"{place}: {new}"
    return f"{place}: `{old}` becomes `{new}`" if new else f"{place}: delete `{old}`"
