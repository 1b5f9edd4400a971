"""A script's peak of memory by kind, and what would lower it."""

from collections import Counter
from collections.abc import Iterator

from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.totals import Place
from pyprof.analysis.units import amount
from pyprof.report.sections.blocks import Entries, Fact
from pyprof.report.sections.peak_memory import finding_entries, flat_record
from pyprof.report.sections.section import Record

_LISTED_SHARE = 0.001  # a smaller kind is left out of the sentence
_NOTABLY_MORE = 1.05  # A smaller reserve is within the error of the peak itself.
_PHASES = {
    "forward": "in a forward pass",
    "backward": "in a backward pass",
    "recompute": "in a backward pass",
    "optimizer": "in the optimizer's step",
}
_WORDS = {
    "parameter": "parameters",
    "gradient": "gradients",
    "optimizer": "optimizer state",
    "activation": "activations",
    "input": "inputs and buffers",
    "temporary": "temporaries",
    "unknown": "other tensors",
    "growth": "growth to come",
    "cache": "cache of keys and values",
    "workspace": "workspaces",
    "communication": "communication buffers",
    "context": "CUDA context",
}


def memory_by_kind(prediction: Prediction) -> dict[str, int]:
    """The largest first. They sum to the script's `total_bytes`."""
    script, memory = prediction.script, prediction.measured[Memory]
    if not (script and script.peak_bytes and script.seen_peak_bytes and memory and memory.explained):
        return {}
    kinds = Counter({group.name: group.bytes for group in memory.explained[1].groups["kind"]})
    of_libraries = script.facts.among_temporaries
    kinds.update(of_libraries)
    kinds["temporary"] -= sum(of_libraries.values())
    kinds.update(script.facts.beside_tensors, growth=script.peak_bytes - script.seen_peak_bytes)
    return dict((+kinds).most_common())


def memory_facts(prediction: Prediction) -> Iterator[Fact]:
    if kinds := memory_by_kind(prediction):
        least = _LISTED_SHARE * sum(kinds.values())
        parts = (f"{_WORDS[kind]} {amount(size, 'B')}" for kind, size in kinds.items() if size >= least)
        yield Fact("By kind", " ".join([", ".join(parts) + ".", *_about_the_peak(prediction)]))


def _about_the_peak(prediction: Prediction) -> Iterator[str]:
    """When it comes, since a peak while the model is loaded or evaluated has other remedies than one in a step."""
    memory = prediction.measured[Memory]
    if not (memory and memory.explained):
        return
    peak, at = memory.explained[0], memory.explained[1].at
    when = _PHASES.get(at.phase or "", "outside the model's passes")
    module = f", in the module {at.place.path}" if at.place.path else ""
    line = f", at {Place(line=at.place.line)}" if at.place.line else ""
    yield f"The peak comes {when}{module}{line}."
    if (peak.peak_reserved_bytes or 0) > _NOTABLY_MORE * peak.peak_bytes:
        yield f"Given room, the allocator reserves {amount(peak.peak_reserved_bytes, 'B')}, as each stream has a pool."


def memory_advice(prediction: Prediction) -> Entries | None:
    """Only where memory is short, since most of these remedies cost time."""
    script, memory = prediction.script, prediction.measured[Memory]
    if not (script and script.fit in ("no", "barely") and memory and memory.explained):
        return None
    peak, explanation = memory.explained
    entries = finding_entries(explanation.findings, peak)
    return Entries(f"To make it fit: {entries.heading}", entries.entries) if entries.entries else None


def memory_record(prediction: Prediction) -> Record:
    memory = prediction.measured[Memory]
    findings = memory.explained[1].findings if memory and memory.explained else []
    return {
        "peak_reserved_bytes": memory and memory.peaks[0].peak_reserved_bytes,
        "memory_by_kind": memory_by_kind(prediction),
        "memory_findings": list(map(flat_record, findings)),
    }
