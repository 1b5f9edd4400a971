"""Counter tracks of memory: what is allocated, by kind, and what is reserved."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyprof.analysis.memory.history import highest_moments, kinds_at
from pyprof.analysis.memory.usage import Usage, usages
from pyprof.model.tables import Capture
from pyprof.model.tensor_marks import KINDS

MOST_SAMPLES = 20_000  # for each device; beyond that, the highest moment of each stretch


def memory_counters(capture: Capture, origin: int, first_process: int) -> Iterator[dict[str, Any]]:
    several = capture.allocations["pid"].n_unique() > 1
    for process, usage in enumerate(usages(capture), first_process):
        name = "host memory" if usage.device is None else f"GPU {usage.device} memory"
        if several:
            name = f"process {usage.pid}, {name}"
        if capture.facts.allocations_untimed:
            name += ", in order: times were not recorded"
        yield {"ph": "M", "name": "process_name", "pid": process, "tid": process, "args": {"name": name}}
        yield from _counters(usage, origin, process)


def _counters(usage: Usage, origin: int, process: int) -> Iterator[dict[str, Any]]:
    ledger = usage.ledger
    moments = (
        np.arange(ledger.end + 1) if ledger.end <= MOST_SAMPLES else highest_moments(usage, MOST_SAMPLES)[0]
    )
    times = (ledger.events["start"].to_numpy()[np.maximum(moments - 1, 0)] - origin) / 1000
    basis = "" if ledger.is_tagged else " (inferred)"
    tracks = {"allocated": ledger.levels[moments]}
    if ledger.reserved is not None:
        tracks["reserved"] = ledger.reserved[moments]
    for kind, values in zip(KINDS, kinds_at(usage, moments).T, strict=True):
        if values.any():
            tracks[f"kind: {kind}{basis}"] = values
    for name, values in tracks.items():
        changed = np.flatnonzero(np.diff(values, prepend=values[0] - 1))
        for time, value in zip(times[changed].tolist(), values[changed].tolist(), strict=True):
            yield {"ph": "C", "name": name, "pid": process, "ts": time, "args": {"bytes": value}}
