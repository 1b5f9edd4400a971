"""The priced calls of the corpus's traces."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from pyprof.model.device import Device
from pyprof.model.tables import Gpu
from pyprof.parse.reading import read
from pyprof.prof.hardware.demands import CROSSES_A_LINK, demands_of
from pyprof.prof.hardware.devices import find_device
from pyprof.prof.pricing import price
from timings.source import FOLDS, Source, terms_of

PAIRS = {
    "bert": ("kineto/bert-h100.json.gz", "pairs/bert-mi300.json.gz"),
    "vit": ("pairs/vit-h100.json.gz", "pairs/vit-mi300.json.gz"),
    "qwen": ("kineto/qwen-h100.json.gz", "kineto/qwen-mi300.json.gz"),
}
# The traces of one program. In the others the priced kernels are all tiny, or share the GPU with collectives.
# The first of them shares its fold with the table of ResNet-50, as it is the same model.
_PROGRAMS = (
    ("kineto/resnet50-workers4-v100.json.gz",),
    *PAIRS.values(),
    ("kineto/diffusion-compiled-mi300.json.gz",),
    ("kineto/norms-mi300.json.gz",),
    ("kineto/resnet18-train-mi300.json.gz",),
    ("kineto/triton-mi300.json.gz",),
    ("serving/sglang-prefill.json.gz",),
    ("nsys/transformer-train-a100.sqlite",),
    ("nsys/unet-pyprof-markers.sqlite",),
    ("nvprof/language-model.sql",),
)
FOLD_OF_TRACE = {file: place % FOLDS for place, files in enumerate(_PROGRAMS) for file in files}
WEIGHT = 150  # in a fit, of one trace
_MOST_CALL_WEIGHT = 3  # on average, so that a trace with few distinct calls counts for less than a full one


def trace_rows(corpus: Path, file: str, cache: Path) -> pl.DataFrame:
    kept = cache / f"{file.replace('/', '-')}.parquet"
    if not kept.exists():
        price(read(str(corpus / file))).work.write_parquet(kept)
    return pl.read_parquet(kept)


def device_of(rows: pl.DataFrame) -> Device:
    device = find_device(Gpu.decode(rows["gpu"][0]))
    assert device
    return device


def traced_calls(corpus: Path, cache: Path) -> Iterator[Source]:
    """One measurement for each distinct call: its median time, helpers included."""
    by_device: dict[str, list[pl.DataFrame]] = {}
    for file, fold in FOLD_OF_TRACE.items():
        rows = trace_rows(corpus, file, cache).filter(~CROSSES_A_LINK, pl.col("call").is_not_null())
        by_device.setdefault(device_of(rows).name, []).append(rows.with_columns(file=pl.lit(file), fold=fold))
    for traces in by_device.values():
        rows = pl.concat(traces)
        demands, places = demands_of(rows)
        share = pl.col("total_ns").sqrt() / pl.col("total_ns").sqrt().sum()
        calls = (
            rows.with_columns(place=places)
            .group_by("file", "fold", "call", maintain_order=True)
            .agg(pl.col("place").drop_nulls().sort(), pl.col("duration").sum())
            .filter(pl.col("place").list.len() > 0, pl.col("duration") > 0)
            .group_by("file", "fold", "place", maintain_order=True)
            .agg(ns=pl.col("duration").median(), total_ns=pl.col("duration").sum())
            .with_columns(
                weight=(share * pl.min_horizontal(WEIGHT, _MOST_CALL_WEIGHT * pl.len())).over("file")
            )
        )
        parts = calls.with_row_index("measurement").explode("place")
        own, device = demands[parts["place"]].with_columns(parts["measurement"], count=1), device_of(rows)
        forms = demands["form"].gather(calls["place"].list.first())
        yield Source(
            device, calls.with_columns(kind="traced " + forms), terms_of(own, device, sustained=True)
        )
