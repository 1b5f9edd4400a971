"""Writes the constants of the models of time: python tools/fit_attainable.py SHARED [--cache FOLDER]

They are attainable.yaml and collectives.yaml, in pyprof/prof/hardware/.
"""

import argparse
import atexit
import math
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl
import yaml
from timings import collectives, kernels, scripts, traces
from timings.source import Source

from pyprof.prof.hardware import constants
from pyprof.prof.hardware.constants import Constants, Fitted, Table
from pyprof.prof.hardware.fitting import Level, fit, levels_of

SMALLEST_DIFFERENCE = 0.005  # A constant this close to the level above is the same to three digits or so.
_HEADER = """\
# Constants of a model of time (docs/accuracy.md). tools/fit_attainable.py writes this file.
# A family lists what differs from the common constants, and a device what differs from its family's.
# Sources are files of the corpus.
"""


class Model(NamedTuple):
    """Where a fit starts, by the lowest level at which each constant may differ."""

    file: str
    common: Constants
    family: Constants
    device: Constants
    assumed: Constants  # these stay as they are at the common level


KERNELS = Model(
    "attainable.yaml",
    common={
        "throttling": 0.55, "reread_from": 0.1, "other_share": 0.4,
        "conv_share": 0.7, "vector_conv_share": 0.8, "few_channels": 0.7,
        "converted_per_ns": 5, "batch_norm_share": 0.55, "pooled_per_ns": 1.5, "unpooled_per_ns": 0.5,
        "portable_flops_per_ns": 4500, "winograd_gain": 1.5,
        "native_per_ns": 2, "native_few_channels": 0.7,
        "timer_us": 20, "linear_timer_us": 8,  # of the benchmark that timed a table; no prediction uses them
    },
    family={
        "floor_us": 2, "row_floor_us": 3, "reduction_share": 0.7, "indexed_per_ns": 2.5, "normalised_per_ns": 2,
        "overlap": 2, "cache_gain": 0.3, "reread": 0.5,
        "watts_per_tflops": 16, "matrix_power": 1 / 16, "sustained_power": 1.3, "sustained_share": 0.97,
        "waves": 0.3, "vector_ramp": 10,
        "depth_us": 2, "depth_growth": 0.5, "depth_crowding": 0.07,
        "matrix_floor_us": 2, "matrix_padding": 0.4, "matrix_waves": 0.15, "matrix_ramp": 100, "matrix_overlap": 1.5,
        "matrix_operand_share": 0.8, "matrix_cache_gain": 0.1,
        "float8_floor_us": 5, "float8_padding": 1, "float8_waves": 0.4, "float8_ramp": 300, "float8_overlap": 2,
        "float8_operand_share": 0.8, "float8_cache_gain": 0.1, "float8_share": 0.9, "float8_depth_us": 0.7,
        "float8_scaling_bytes": 2,
        "float4_floor_us": 6, "float4_padding": 1, "float4_waves": 0.3, "float4_ramp": 400, "float4_overlap": 2,
        "float4_operand_share": 0.75, "float4_cache_gain": 0.4, "float4_share": 0.7, "float4_depth_us": 0.7,
        "float4_scaling_bytes": 0.5,
        "experts_floor_us": 8, "experts_share": 0.8, "experts_operand_share": 0.8,
        "attention_floor_us": 8, "attention_share": 0.7, "script_backward_share": 0.8, "attention_operand_share": 0.6,
        "attention_cache_gain": 0.1, "attention_ramp": 150, "softmax_width": 50, "attention_depth_us": 15,
        "attention_depth_growth": 0.7, "attention_block_us": 3, "attention_overlap": 1,
        "decode_floor_us": 8, "decode_share": 0.85, "decode_depth_us": 5, "decode_depth_growth": 0.4,
        "decode_block_us": 1.5, "decode_keys_us": 5, "decode_overlap": 1,
        # These are also of the benchmarks that timed the tables.
        "float8_passes": 3, "float4_passes": 1.5, "cache_passes": 3, "query_passes": 1, "own_attention_excess": 0.5,
    },
    device={
        "vector_share": 0.9, "stream_share": 0.8, "norm_share": 0.7, "softmax_share": 0.7, "padding": 0.7,
    },
    assumed={
        "product_floor_us": 3,  # The table of float32 ops can't tell this from the host's time.
        "matrix_share": 0.92,  # No table tells this from throttling; it is about the best that any GPU reaches.
        # No kernel table times attention's backward, so only a family with whole runs departs from this.
        "backward_share": 0.8, "script_backward_share": 0.8,
    },
)  # fmt: skip


COLLECTIVES = Model(
    "collectives.yaml",
    common={
        "direct_hops": 0.6, "send_start_us": 2, "send_gain": 1.3, "network_hop_us": 8, "pcie_pair_share": 0.55,
        "pcie_share": 0.37, "bridged_share": 0.75,
        "skew_us": 20,  # of the benchmark that timed some tables; no prediction uses it
    },
    family={
        "call_us": 6, "hop_us": 0.9, "bulk_start_us": 20, "eager_share": 0.5, "pair_share": 0.6,
        "peer_share": 0.72, "all_reduce_gain": 1.1, "direct_gain": 1,
    },
    device={},
    assumed={},
)  # fmt: skip


def fit_table(model: Model, sources: list[Source], kept: pl.Expr | None = None) -> Table:
    """`kept` chooses the rows to fit, by their columns and their `device`."""
    sets = [source.measurements(kept) for source in sources]
    by_family = model.family | model.device
    start = model.common | by_family | model.assumed
    common = [name for name in start if name not in model.assumed]
    fitted = fit(sets, start, {"common": common, "family": by_family, "device": model.device})

    def entry(level: Level, above: Constants) -> Fitted:
        own = {
            name: float(f"{value:.3g}")
            for name, value in fitted[level].items()
            if abs(math.log(value / above.get(name, 1e-9))) > SMALLEST_DIFFERENCE
        }
        files = {
            file
            for source, each in zip(sources, sets, strict=True)
            if level in levels_of(source.device)
            for file in source.rows["file"].filter(each.weights > 0).unique()
        }
        return Fitted(", ".join(sorted(files)) if above else "all those below", own)

    table = Table(entry(("common", ""), {}))
    for top, family, device in sorted(levels_of(each.device) for each in sets if each.weights.any()):
        table.families[family[1]] = entry(family, fitted[top])
        if model.device:
            table.devices[device[1]] = entry(device, fitted[family])
    return table


def kernel_sources(corpus: Path, cache: Path) -> list[Source]:
    return [
        *kernels.float32_ops(corpus),
        *kernels.products(corpus),
        *kernels.attention(corpus),
        *kernels.experts(corpus),
        *traces.traced_calls(corpus, cache),
        *scripts.transformers(corpus, cache),
        *scripts.resnets(corpus, cache),
        *scripts.mpts(corpus, cache),
        *scripts.llamas(corpus, cache),
    ]


def folders(description: str | None) -> tuple[Path, Path]:
    """The corpus's folder and the cache's, from the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=Path, help="the folder with corpus/ and the scripts in tools/")
    parser.add_argument(
        "--cache", type=Path, help="keeps priced ops between runs; empty it when pricing changes"
    )
    args = parser.parse_args()
    cache = args.cache or Path(tempfile.mkdtemp())
    if not args.cache:
        atexit.register(shutil.rmtree, cache)
    cache.mkdir(parents=True, exist_ok=True)
    return args.shared / "corpus", cache


def write(name: str, header: str, data: object) -> None:
    text = yaml.safe_dump(msgspec.to_builtins(data), sort_keys=False, default_flow_style=None, width=110)
    Path(constants.__file__).with_name(name).write_text(header + text)


if __name__ == "__main__":
    corpus, cache = folders(__doc__)
    write(KERNELS.file, _HEADER, fit_table(KERNELS, kernel_sources(corpus, cache)))
    write(COLLECTIVES.file, _HEADER, fit_table(COLLECTIVES, list(collectives.collectives(corpus))))
