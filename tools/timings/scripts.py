"""The tables of whole runs. Each row's script runs once on the pretend GPU, and its ops are kept in the cache."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from pyprof.parse.reading import read
from pyprof.prof.hardware.demands import CROSSES_A_LINK, DEMAND_COLUMNS, demands_of
from pyprof.prof.hardware.fitting import Term
from pyprof.prof.pricing import price
from timings.source import FOLDS, REPOSITORY, Source, device_named, terms_of

WEIGHT = 30  # in a fit, of one row
_PRETENDED = "A100 SXM4 80GB"  # These scripts run the same ops on every GPU.
# No kernel table times a sustained load, so a few runs on one node stand in: each model at a short and a long length.
# benchmarks/many_gpus.py scores all the rows.
_MPT_RUNS = (
    "125m 1024",
    "125m 32768",
    "760m 4096",
    "760m 32768",
    "3b 1024",
    "3b 16384",
    "13b 1024",
    "13b 16384",
)
WITH_OWN_ATTENTION = "MPT, with its own attention"


def step_rows(script: Path, arguments: list[str], gpus: int, cache: Path) -> pl.DataFrame:
    """The priced rows of one step."""
    records = cache / f"{'-'.join([script.stem, *arguments])}.parquet"
    kept = records.with_suffix(".rows.parquet")
    if not records.exists():
        options = ["--seconds=0", f"--on={_PRETENDED}", "-o", str(records)]
        options += [f"--gpus={gpus}", "--skip=1", "--steps=1"] if gpus > 1 else []
        command = [sys.executable, "-m", "pyprof", "predict", *options, str(script), *arguments]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    if not kept.exists():
        rows = price(read(records)).work
        if script.stem == "latency_model":
            rows = rows.filter(
                pl.col("layer").cast(pl.String).str.contains("iteration") | (pl.col("dir") == "bprop")
            )
        rows.select(*DEMAND_COLUMNS, "basis", "dir", "start", "duration").write_parquet(kept)
    return pl.read_parquet(kept)


def _waiting_ns(rows: pl.DataFrame) -> float:
    """The time in which no kernel computes, because the step waits for its collectives."""
    computing = rows.filter(~CROSSES_A_LINK).sort("start")
    reached = (pl.col("start") + pl.col("duration")).cum_max().shift()
    return float(computing.select((pl.col("start") - reached).clip(lower_bound=0).sum()).item())


def _excess(attention: Term) -> Term:
    """What a run's own attention kernel takes beyond torch's. It is fitted, but is no part of any prediction."""
    return attention._replace(times=lambda c: attention.times(c) * c["own_attention_excess"])


def _sources(script: Path, table: pl.DataFrame, cache: Path, own_attention: bool = False) -> Iterator[Source]:
    """`table` has each row's `arguments` and `gpus` besides the columns of a source."""
    for (gpu,), rows in table.group_by("device", maintain_order=True):
        counted, waits = [], np.zeros(len(rows))
        runs = [(arguments, gpus) for arguments, gpus in rows.select("arguments", "gpus").rows()]
        for place, (arguments, gpus) in enumerate(runs):
            step = step_rows(script, arguments, gpus, cache)
            demands, places = demands_of(step)
            counted.append(demands.with_columns(measurement=place, count=np.bincount(places.drop_nulls())))
            waits[place] = _waiting_ns(step) if gpus > 1 else 0
        device, waiting = device_named(gpu), Term(lambda _, waits=waits: waits, np.arange(len(rows)))
        terms = [*terms_of(pl.concat(counted), device, sustained=True), waiting]
        if own_attention:
            attention = pl.concat(counted).filter(pl.col("form").is_in(["attention", "script_backward"]))
            terms += map(_excess, terms_of(attention, device, sustained=True))
        yield Source(device, rows.with_columns(script=pl.lit(str(script))), terms)


def _arguments(*columns: str) -> pl.Expr:
    return pl.concat_list(pl.col(*columns).cast(pl.String))


def _table(corpus: Path, file: str, kind: str) -> pl.DataFrame:
    table = pl.read_csv(corpus / file, separator="\t", infer_schema_length=None)
    return table.with_columns(file=pl.lit(file), kind=pl.lit(kind), weight=pl.lit(WEIGHT, pl.Float64))


def transformers(corpus: Path, cache: Path) -> Iterator[Source]:
    table = _table(corpus, "latencies.tsv", "float32 transformers").with_columns(
        ns=pl.col("measured_ms") * 1e6,
        fold=pl.col("model").rank("dense") % FOLDS,
        arguments=_arguments("model", "mode", "batch", "length"),
        gpus=1,
    )
    return _sources(corpus.parent / "tools/latency_model.py", table, cache)


def resnets(corpus: Path, cache: Path) -> Iterator[Source]:
    """The table has one model, so one fold leaves all of it out."""
    table = _table(corpus, "runs/resnet50.tsv", "ResNet-50").filter(gpus=1)
    table = table.with_columns(
        pl.col("weight")
        / 3,  # Many constants could explain these few sums, so the traces' kernels must settle them.
        ns=pl.col("step_ms") * 1e6,
        fold=0,
        arguments=_arguments("batch", "precision"),
    )
    return _sources(corpus.parent / "tools/resnet_model.py", table, cache)


def mpts(corpus: Path, cache: Path) -> Iterator[Source]:
    """The runs had a slower attention kernel than torch's. They are fitted with its excess, and scored without too."""
    table = _table(corpus, "runs/mpt-fsdp.tsv", WITH_OWN_ATTENTION)
    table = table.filter(pl.format("{} {}", "model", "length").is_in(_MPT_RUNS), gpus=8).with_columns(
        ns=pl.col("step_ms") * 1e6,
        fold=pl.col("model").rank("dense") % FOLDS,
        arguments=_arguments(
            "width", "heads", "layers", "length", "micro_batch", "accumulation", "options"
        ).list.drop_nulls(),
    )
    script = corpus.parent / "tools/mpt_model.py"
    yield from _sources(script, table, cache, own_attention=True)
    yield from _sources(script, table.with_columns(kind=pl.lit("MPT"), weight=0.0), cache)


def llamas(corpus: Path, cache: Path) -> Iterator[Source]:
    """The 8B model in eager mode. These runs had torch's own attention, as the MPTs had not, so they count for more."""
    table = _table(corpus, "runs/llama-torchtitan.tsv", "Llama").filter(
        pl.col("checkpointing").is_in(["selective", "selective op"]),
        pl.col("compile") != "yes",
        model="llama3-8b",
    )
    table = table.unique("gpu", keep="first", maintain_order=True).with_columns(
        pl.col("weight") * 4,
        device=pl.col("gpu").replace("A100 80GB", "A100 SXM4 80GB"),
        ns=1e9 * pl.col("seq") * pl.col("local_batch") / pl.col("tokens_per_s_gpu"),
        fold=0,
        arguments=pl.concat_list(pl.format("--batch={}", "local_batch"), pl.lit("--checkpointing=op")),
    )
    return _sources(REPOSITORY / "examples/llama.py", table, cache)
