"""Writes pyprof/prof/hardware/attainable.yaml: python tools/fit_attainable.py SHARED [--cache FOLDER]"""

import argparse
import atexit
import math
import shutil
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import yaml
from attainable_data import Source, single_ops, traced_calls, whole_models

from pyprof.prof.hardware import constants
from pyprof.prof.hardware.constants import Constants, Fitted, Table
from pyprof.prof.hardware.fitting import Level, Measurements, fit, levels_of

# Where the fit starts. `timer_us` is what two CUDA events add to a timing, and is no part of the model.
START = {
    "floor_us": 2,
    "row_floor_us": 3,
    "product_floor_us": 5,
    "attention_floor_us": 10,
    "vector_share": 0.9,
    "matrix_share": 0.85,
    "conv_share": 0.7,
    "attention_share": 0.5,
    "vector_conv_share": 0.8,
    "stream_share": 0.8,
    "reduction_share": 0.7,
    "norm_share": 0.7,
    "softmax_share": 0.7,
    "other_share": 0.4,
    "padding": 0.7,
    "waves": 0.5,
    "vector_ramp": 10,
    "matrix_ramp": 100,
    "indexed_per_ns": 2.5,
    "overlap": 2,
    "cache_gain": 0.3,
    "reread": 0.5,
    "reread_from": 0.1,
    "watts_per_tflops": 16,
    "matrix_power": 1 / 16,
    "throttling": 0.55,
    "timer_us": 20,
}
# These constants are the same for all GPUs.
SHARED = ("matrix_power", "throttling", "reread_from", "conv_share", "vector_conv_share", "other_share")
SMALLEST_DIFFERENCE = 0.005  # A constant this close to the level above is the same to three digits or so.
_HEADER = """\
# Constants of the model of attainable time (docs/prediction.md). tools/fit_attainable.py writes this file.
# A family lists what differs from the common constants, and a device what differs from its family's.
# Sources are files of the corpus. The two tables of latencies were measured by the authors of NeuSight.
"""


def _joined(sets: list[Measurements]) -> list[Measurements]:
    """A few large sets fit many times as fast as many small ones."""
    joined: dict[tuple[str, bool], Measurements] = {}
    for each in sets:
        key = each.device.name, each.has_timer
        if earlier := joined.get(key):
            later = each.demands.with_columns(pl.col("measurement") + len(earlier.times_ns))
            each = each._replace(
                demands=pl.concat([earlier.demands, later], how="vertical_relaxed"),
                times_ns=np.r_[earlier.times_ns, each.times_ns],
                weights=np.r_[earlier.weights, each.weights],
            )
        joined[key] = each
    return list(joined.values())


def fit_table(sources: list[Source]) -> Table:
    fitted = fit(_joined([source.measurements for source in sources]), START, SHARED)

    def entry(level: Level, above: Constants) -> Fitted:
        files = {source.file for source in sources if level in levels_of(source.measurements.device)}
        own = {
            name: float(f"{value:.3g}")
            for name, value in fitted[level].items()
            if name != "timer_us" and abs(math.log(value / above.get(name, 1e-9))) > SMALLEST_DIFFERENCE
        }
        return Fitted(", ".join(sorted(files)) if above else "all those below", own)

    table = Table(entry(("common", ""), {}))
    for common, family, device in sorted(levels_of(source.measurements.device) for source in sources):
        table.families[family[1]] = entry(family, fitted[common])
        table.devices[device[1]] = entry(device, fitted[family])
    return table


def all_sources(description: str | None) -> tuple[list[Source], Path, Path]:
    """Parse the command line. Returns all the measurements, the corpus's folder and the cache's folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=Path, help="the folder with corpus/ and tools/latency_model.py")
    parser.add_argument(
        "--cache", type=Path, help="keeps priced ops between runs; empty it when pricing changes"
    )
    args = parser.parse_args()
    corpus, cache = args.shared / "corpus", args.cache or Path(tempfile.mkdtemp())
    if not args.cache:
        atexit.register(shutil.rmtree, cache)
    cache.mkdir(parents=True, exist_ok=True)
    return [*single_ops(corpus), *traced_calls(corpus, cache), *whole_models(corpus, cache)], corpus, cache


if __name__ == "__main__":
    document = msgspec.to_builtins(fit_table(all_sources(__doc__)[0]))
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=110)
    Path(constants.__file__).with_name("attainable.yaml").write_text(_HEADER + text)
