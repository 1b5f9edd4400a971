"""The steps that ranges mark: torch.profiler's, ours, or the program's own."""

from typing import NamedTuple

import numpy as np

from pyprof.parse.arrays import Ints
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track
from pyprof.parse.link.notes import notes_of


class StepRanges(NamedTuple):
    number: Ints
    start: Ints
    end: Ints


def step_ranges(host: HostRanges, track: Track | None = None) -> StepRanges:
    """The marked steps in order of time. If the trace has several processes, pass one's ranges as `track`."""
    track = host.track(lambda label: label.step) if track is None else track
    named = host.per_label(lambda label: -1 if label.step_number is None else label.step_number, np.int64)[
        track.label
    ]
    # torch.profiler's own steps, if it has them, and ours would be the same steps twice.
    rows = np.flatnonzero(named >= 0) if (named >= 0).any() else np.arange(len(track))
    rows = rows[np.argsort(track.start[rows], kind="stable")]
    number, start = np.where(named >= 0, named, track.counter)[rows], track.start[rows]
    if (number < 0).any() or len(np.unique(number)) < len(number):
        return StepRanges(np.arange(len(rows)), start, track.end[rows])
    # A step that was saved in several pieces has its name only in the last.
    parts = notes_of(host, "part")
    place = {step: index for index, step in enumerate(number.tolist())} if len(parts) else {}
    for label, begin in zip(parts.label, parts.start, strict=True):
        note = host.labels[label].note
        if note and (index := place.get(next(iter(note.numbers), -1))) is not None:
            start[index] = min(start[index], begin)
    return StepRanges(number, start, track.end[rows])
