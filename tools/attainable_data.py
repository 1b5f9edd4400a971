"""The measurements that the model of attainable time is fitted to and scored on, from the corpus."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import polars as pl

from pyprof.model.device import Constant, Device
from pyprof.model.tables import Gpu
from pyprof.parse.reading import read
from pyprof.pretend.protocol import Run
from pyprof.pretend.running import Script, run_with_shapes
from pyprof.pretend.tables.rows import priced_launches
from pyprof.prof.hardware.attainable import attainable_ns
from pyprof.prof.hardware.calibration import demand_of
from pyprof.prof.hardware.demands import CROSSES_A_LINK, demand_table, demands_of
from pyprof.prof.hardware.devices import find_device
from pyprof.prof.hardware.fitting import Measurements
from pyprof.prof.pricing import PricingOptions, price

PAIRS = {
    "bert": ("kineto/bert-h100.json.gz", "pairs/bert-mi300.json.gz"),
    "vit": ("pairs/vit-h100.json.gz", "pairs/vit-mi300.json.gz"),
    "qwen": ("kineto/qwen-h100.json.gz", "kineto/qwen-mi300.json.gz"),
}
# In the other traces the priced kernels are all tiny, or share the GPU with collectives.
TRACES = (
    *(file for pair in PAIRS.values() for file in pair),
    "kineto/diffusion-compiled-mi300.json.gz",
    "kineto/norms-mi300.json.gz",
    "kineto/resnet18-train-mi300.json.gz",
    "kineto/triton-mi300.json.gz",
    "kineto/resnet50-workers4-v100.json.gz",
    "serving/sglang-prefill.json.gz",
    "nsys/transformer-train-a100.sqlite",
    "nsys/unet-pyprof-markers.sqlite",
    "nvprof/language-model.sql",
)
_ANY = dict.fromkeys(get_args(Constant), 1.0)
# How much each counts in a fit: all of a GPU's timings of one kind of op, one trace, and one whole model.
OP_WEIGHT, TRACE_WEIGHT, MODEL_WEIGHT = 60, 60, 30
MOST_CALL_WEIGHT = 3  # on average, so that a trace with few distinct calls counts for less than a full one
# The Tesla P4 is in the op timings, but too old for the built-in table. Its figures have no cited source.
_P4 = Device(
    "P4", compute_capability="6.1", sm_count=20, gb_per_s=192, vector_tflops={"float32": 5.5}, watts=75
)


@dataclass(frozen=True)
class Source:
    file: str
    measurements: Measurements
    model: str | None = None  # of whole-model rows


def device_named(name: str) -> Device:
    device = _P4 if name == "Tesla P4" else find_device(Gpu(), name)
    assert device
    return device


def single_ops(corpus: Path) -> Iterator[Source]:
    table = pl.read_csv(corpus / "op-latencies.tsv.gz", separator="\t")
    kind = pl.when(pl.col("op").is_in(["linear", "bmm", "ln", "softmax"])).then("op").otherwise(pl.lit("map"))
    for (name,), rows in table.group_by("device", maintain_order=True):
        demands = demand_table(
            [
                demand_of(op, "float32", tuple(map(int, sizes.split("x"))))
                for _, op, sizes, _ in rows.iter_rows()
            ]
        )
        measurements = Measurements(
            device_named(name),
            demands.with_columns(measurement=pl.int_range(pl.len()), count=1),
            rows["measured_us"].to_numpy() * 1e3,
            rows.select(OP_WEIGHT / pl.len().over(kind)).to_series().to_numpy(),
            has_timer=True,
        )
        yield Source("op-latencies.tsv.gz", measurements)


def trace_rows(corpus: Path, file: str, cache: Path) -> pl.DataFrame:
    kept = cache / f"{file.replace('/', '-')}.parquet"
    if not kept.exists():
        price(read(str(corpus / file))).work.write_parquet(kept)
    return pl.read_parquet(kept)


def traced_calls(corpus: Path, cache: Path) -> Iterator[Source]:
    """One measurement for each distinct call: its median time, helpers included."""
    for file in TRACES:
        rows = trace_rows(corpus, file, cache).filter(~CROSSES_A_LINK, pl.col("call").is_not_null())
        device = find_device(Gpu.decode(rows["gpu"][0]))
        assert device
        demands, places = demands_of(rows)
        # Any constants tell which rows the device has peaks for.
        known = attainable_ns(rows, device, _ANY).is_not_null()
        calls = (
            rows.with_columns(place=pl.when(known).then(places))
            .group_by("call")
            .agg(pl.col("place").drop_nulls().sort(), pl.col("duration").sum())
            .filter(pl.col("place").list.len() > 0, pl.col("duration") > 0)
            .group_by("place")
            .agg(pl.col("duration").median(), weight=pl.col("duration").sum().sqrt())
            .sort("duration", "weight", pl.col("place").list.first())
        )
        parts = calls.with_row_index("measurement").explode("place")
        weights = calls["weight"].to_numpy()
        measurements = Measurements(
            device,
            demands[parts["place"]].with_columns(parts["measurement"], count=1),
            calls["duration"].to_numpy(),
            weights / weights.sum() * min(TRACE_WEIGHT, MOST_CALL_WEIGHT * len(weights)),
        )
        yield Source(file, measurements)


def model_rows(corpus: Path, arguments: tuple[str, ...], cache: Path) -> pl.DataFrame:
    """The priced ops of one iteration. In float32 they are the same on every GPU."""
    script, device = str(corpus.parent / "tools" / "latency_model.py"), device_named("V100 PCIe")
    kept = cache / f"{'-'.join(arguments)}.json"
    if not kept.exists():
        kept.write_bytes(msgspec.json.encode(run_with_shapes(Script(script, arguments), device)))
    run = msgspec.json.decode(kept.read_bytes(), type=Run)
    rows = priced_launches(run, script, device, PricingOptions()).work
    return rows.filter(pl.col("layer").cast(pl.String).str.contains("iteration") | (pl.col("dir") == "bprop"))


def whole_models(corpus: Path, cache: Path) -> Iterator[Source]:
    """One source for each row of latencies.tsv, in its order."""

    @functools.cache
    def counted_demands(arguments: tuple[str, ...]) -> pl.DataFrame:
        demands, places = demands_of(model_rows(corpus, arguments, cache))
        return demands.with_columns(measurement=0, count=np.bincount(places.drop_nulls().to_numpy()))

    for name, *arguments, measured_ms, _ in pl.read_csv(corpus / "latencies.tsv", separator="\t").iter_rows():
        measurements = Measurements(
            device_named(name),
            counted_demands(tuple(map(str, arguments))),
            np.array([measured_ms * 1e6]),
            np.array([MODEL_WEIGHT]),
        )
        yield Source("latencies.tsv", measurements, model=arguments[0])
