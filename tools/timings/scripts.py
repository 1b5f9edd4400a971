"""The tables of whole runs. Each row's script runs once on the pretend GPU, and its ops are kept in the cache."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from pyprof.parse.reading import read
from pyprof.prof.hardware.demands import DEMAND_COLUMNS, demands_of
from pyprof.prof.pricing import price
from timings.source import FOLDS, Source, device_named, terms_of

WEIGHT = 30  # in a fit, of one row
_PRETENDED = "A100 SXM4 80GB"  # These scripts run the same ops on every GPU.


def step_rows(corpus: Path, script: str, arguments: list[str], cache: Path) -> pl.DataFrame:
    """The priced rows of one step."""
    records = cache / f"{'-'.join([script, *arguments])}.parquet"
    kept = records.with_suffix(".priced.parquet")
    if not records.exists():
        command = [
            sys.executable,
            "-m",
            "pyprof",
            "predict",
            "--seconds",
            "0",
            "--on",
            _PRETENDED,
            "-o",
            records,
        ]
        path = corpus.parent / "tools" / f"{script}.py"
        subprocess.run([*map(str, command), str(path), *arguments], stdout=subprocess.DEVNULL, check=True)
    if not kept.exists():
        rows = price(read(records)).work
        if script == "latency_model":
            rows = rows.filter(
                pl.col("layer").cast(pl.String).str.contains("iteration") | (pl.col("dir") == "bprop")
            )
        rows.select(*DEMAND_COLUMNS, "basis").write_parquet(kept)
    return pl.read_parquet(kept)


def _sources(corpus: Path, script: str, table: pl.DataFrame, cache: Path) -> Iterator[Source]:
    """`table` has each row's `arguments` besides the columns of a source."""
    for (gpu,), rows in table.group_by("device", maintain_order=True):
        counted = []
        for place, arguments in enumerate(rows["arguments"].to_list()):
            demands, places = demands_of(step_rows(corpus, script, arguments, cache))
            counted.append(demands.with_columns(measurement=place, count=np.bincount(places.drop_nulls())))
        device = device_named(gpu)
        yield Source(device, rows, terms_of(pl.concat(counted), device, sustained=True))


def _arguments(*columns: str) -> pl.Expr:
    return pl.concat_list(pl.col(*columns).cast(pl.String))


def transformers(corpus: Path, cache: Path) -> Iterator[Source]:
    table = pl.read_csv(corpus / "latencies.tsv", separator="\t").with_columns(
        file=pl.lit("latencies.tsv"),
        kind=pl.lit("float32 transformers"),
        ns=pl.col("measured_ms") * 1e6,
        weight=WEIGHT,
        fold=pl.col("model").rank("dense") % FOLDS,
        arguments=_arguments("model", "mode", "batch", "length"),
    )
    return _sources(corpus, "latency_model", table, cache)


def resnets(corpus: Path, cache: Path) -> Iterator[Source]:
    """The table has one model, so a fold leaves out all the rows of a GPU."""
    table = pl.read_csv(corpus / "runs/resnet50.tsv", separator="\t", schema_overrides={"torch": pl.String})
    table = table.filter(gpus=1).with_columns(
        file=pl.lit("runs/resnet50.tsv"),
        kind=pl.lit("ResNet-50"),
        ns=pl.col("step_ms") * 1e6,
        weight=WEIGHT
        / 3,  # Many constants could explain these few sums, so the traces' kernels must settle them.
        fold=pl.col("device").rank("dense") % FOLDS,
        arguments=_arguments("batch", "precision"),
    )
    return _sources(corpus, "resnet_model", table, cache)
