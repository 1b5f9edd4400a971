"""Applies the notes that our recorder left in a trace, such as its pauses and the times of unrecorded steps."""

from collections import defaultdict

import msgspec
import numpy as np
import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.marker import FAMILY, Note
from pyprof.model.output import printable
from pyprof.parse.arrays import Ints, take
from pyprof.parse.dialects.decoding import decode_texts
from pyprof.parse.events import Events
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track

_UNFINISHED = (
    "the recording has not ended: the program was killed, or is still running, so its last piece is missing"
)
_WARNINGS = {  # by the kind of note; its `paths` fill the braces
    "gap": "what ran while the program's own profiler was on is not in this trace",
    "threads": "other threads worked while torch.profiler could not record them ({}), so any ops that they ran "
    "then are not in this trace; `--collector nsys` records every thread",
    "children": "the script started processes ({}) that are not in this trace; "
    "use a launcher such as torchrun, or pyprof.profile in each worker",
    "fault": "a GPU reported a fault, such as a device-side assert, so its last kernels may be missing",
    "late": "CUDA started on another thread or inside an op, where recording could not follow at once, "
    "so the first kernels are missing; call torch.cuda.init() earlier",
    "asleep": "recording began before the script had started its GPU, which torch.profiler would have done, so "
    "every step has markers and early allocations are left out; call torch.cuda.is_available() earlier",
}
_KINDS = ("pause", "resume", "timed", "unrecorded", "bfloat16", "crashed", *_WARNINGS)
_MOST_NAMES = 5
_PAUSES_KEPT = (
    "the recorder paused to save pieces; steps leave the pauses out, "
    "but the span and the waits for other ranks don't"
)


def apply_notes(events: Events) -> None:
    """Takes pauses out of the clock, and the marked step out of all but the ranges."""
    notes = _notes(events)
    for _, note in notes["unrecorded"]:
        events.facts = msgspec.structs.replace(events.facts, unrecorded_step_ns=note.numbers)
    for rate in (rate for _, note in notes["bfloat16"] for rate in note.numbers if 1 <= rate <= 64):
        events.facts = msgspec.structs.replace(events.facts, cpu_bfloat16_rate=rate)
    if notes["crashed"]:
        events.facts = msgspec.structs.replace(events.facts, crashed=True)
    for moment, _ in notes["timed"][:1]:
        _drop_before(events, moment)
    stops = sorted(notes["pause"] + notes["gap"])
    resumes = np.array([moment for moment, _ in notes["resume"]], np.int64)
    if stops and stops[-1][1].kind == "pause" and not (resumes >= stops[-1][0]).any():
        events.warnings.add(_UNFINISHED)
    for kind, warning in _WARNINGS.items():
        if notes[kind]:
            names = sorted({printable(name) for _, note in notes[kind] for name in note.paths})
            events.warnings.add(warning.format(", ".join(names[:_MOST_NAMES])))
    starts, ends = _paired(np.array([moment for moment, _ in stops], np.int64), resumes)
    if len(starts) and (events.facts.world_size or 1) > 1:  # Ranks are compared by the clock.
        events.warnings.add(_PAUSES_KEPT)
    elif len(starts):
        _close_up(events, starts, ends)


def breaks(host: HostRanges, kind: str) -> tuple[Ints, Ints]:
    """When each `pause` or `gap` began, and when recording went on."""
    return _paired(moments(host, kind), moments(host, "resume"))


def moments(host: HostRanges, kind: str) -> Ints:
    return np.sort(notes_of(host, kind).start)


def notes_of(host: HostRanges, kind: str) -> Track:
    return host.track(lambda label: label.note and label.note.kind == kind)


def _paired(stops: Ints, resumes: Ints) -> tuple[Ints, Ints]:
    following = np.searchsorted(resumes, stops)
    resumed = following < len(resumes)
    return stops[resumed], resumes[following[resumed]]


def _notes(events: Events) -> dict[str, list[tuple[int, Note]]]:
    """By kind, in order of time."""
    found: dict[str, list[tuple[int, Note]]] = defaultdict(list)
    texts = {
        n: text
        for n, text in enumerate(events.texts)
        if text.name.startswith(FAMILY) and "'note'" in text.name
    }
    labels = decode_texts(list(texts.values()), Warnings())
    notes = {
        n: label.note
        for n, label in zip(texts, labels, strict=True)
        if label.note and label.note.kind in _KINDS
    }
    if notes:
        ranges = events.ranges.filter(pl.col("text").is_in(list(notes))).sort("start")
        for moment, text in ranges.select("start", "text").iter_rows():
            found[notes[text].kind].append((moment, notes[text]))
    return found


def _drop_before(events: Events, moment: int) -> None:
    """A GPU's clock can be a little off the host's, so work goes with its launch where it has one."""
    early, correlation = pl.col("start") < moment, pl.col("correlation")
    dropped, events.calls = events.calls.filter(early), events.calls.filter(~early)
    was_dropped, was_kept = (
        correlation.is_in(calls["correlation"].implode()).fill_null(False)
        for calls in (dropped, events.calls)
    )
    events.work = events.work.filter(was_kept | ~(was_dropped | early))
    events.allocations = events.allocations.filter(~early)


def _close_up(events: Events, starts: Ints, ends: Ints) -> None:
    lengths = ends - starts
    earlier = np.cumsum(lengths) - lengths

    def shifted(times: pl.Series) -> pl.Series:
        values = times.fill_null(0).to_numpy()
        last = np.searchsorted(starts, values, "right") - 1
        inside = np.minimum(values - take(starts, last, 0), take(lengths, last, 0))
        return times - pl.Series(np.where(last >= 0, take(earlier, last, 0) + inside, 0))

    def moved_whole(table: pl.DataFrame) -> pl.DataFrame:
        start = shifted(table["start"])
        return table.with_columns(start=start, end=pl.col("end") - pl.col("start") + start)

    ranges = events.ranges
    events.ranges = ranges.with_columns(shifted(ranges["start"]), shifted(ranges["end"]))
    events.calls, events.work = moved_whole(events.calls), moved_whole(events.work)
    events.allocations = events.allocations.with_columns(shifted(events.allocations["start"]))
