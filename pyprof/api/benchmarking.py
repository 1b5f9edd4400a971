"""`pyprof.benchmark`: time a function, then see what it spends that time on."""

import os
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from pyprof.api.loading import load
from pyprof.api.profiling import time_and_profile
from pyprof.model.errors import UsageError
from pyprof.model.facts import Timings
from pyprof.model.tables import Capture
from pyprof.parse.reading import read
from pyprof.parse.records.writing import write
from pyprof.prof.hardware.devices import find_device


def benchmark(
    fn: Callable[[], object],
    warmup: int = 10,
    iters: int = 200,
    *,
    device: str | os.PathLike[str] | None = None,
) -> "Benchmark":
    """Call `fn` `warmup` times, time `iters` calls with markers off, then mark one and profile up to five more."""
    if warmup < 0 or iters < 1:
        raise UsageError("warmup must be 0 or more, and iters 1 or more")
    find_device(
        None, None if device is None else os.fspath(device)
    )  # A bad device is refused before the run.
    times, clock, recording = time_and_profile(fn, warmup, iters)
    capture = read(recording.trace)
    facts = msgspec.structs.replace(capture.facts, benchmark=Timings(tuple(times), clock, warmup))
    return Benchmark(replace(capture, facts=facts), device)


class Benchmark:
    """Prints as a summary that starts with the timings. `result` is what `pyprof.load` gives for it."""

    def __init__(self, capture: Capture, device: str | os.PathLike[str] | None = None) -> None:
        self._capture = capture
        timings = capture.facts.benchmark
        assert timings
        self.times_ns, self.clock = timings.times_ns, timings.clock
        self.mean_ns = statistics.fmean(self.times_ns)
        self.std_ns = statistics.stdev(self.times_ns) if len(self.times_ns) > 1 else None
        with tempfile.TemporaryDirectory(prefix="pyprof-") as folder:
            file = Path(folder, "benchmark.parquet")
            self.save(file)
            self.result = load(file, device=device)

    def percentile_ns(self, percent: float) -> float:
        return float(np.percentile(self.times_ns, percent))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write timings and ops for `pyprof summary` and `pyprof diff`: .parquet, .jsonl or .dict."""
        write(self._capture, os.fspath(path))

    def __repr__(self) -> str:
        return repr(self.result)

    def _repr_html_(self) -> str:
        return self.result._repr_html_()
