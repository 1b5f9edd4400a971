"""The errors of the models of time, on rows that were left out of their fit. It writes hardware/errors.yaml.

PYTHONPATH=tools python benchmarks/prediction.py SHARED [--cache FOLDER]
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from fit_attainable import COLLECTIVES, KERNELS, Model, fit_table, folders, kernel_sources, write
from msgspec.structs import replace
from timings import collectives, kernels, scripts, traces
from timings.source import FOLDS, Source, device_named

from pyprof.prof.hardware import ranges
from pyprof.prof.hardware.attainable import attainable_ns
from pyprof.prof.hardware.constants import Table, constants_for, family_of
from pyprof.prof.hardware.ranges import Errors, KindErrors, attention_share, range_of, time_by_kind
from pyprof.prof.hardware.transfer import transfer

_HEADER = (
    "# Spreads (see ranges.py) of times that a fit had not seen. benchmarks/prediction.py writes this file.\n"
)
GPU_ROUNDS = 7  # Each fit leaves out several GPUs, all of different families.
FEWEST_ROWS = 30  # for a spread of their own
COVERED = 0.8
# A few whole runs are a noisy sample, so their spread is taken a little further out.
STEPS_COVERED = 0.85
_NARROW_PRODUCTS = ["16-bit products", "8-bit products", "4-bit products"]
_ATTENTION = ["prefill attention", "decode attention"]
# The kind of work, as a range knows it, that the rows of each heading measure.
_KINDS = {
    **{name: name for name in (*_NARROW_PRODUCTS, "float32 products", "experts", ranges.IN_A_NODE)},
    **dict.fromkeys(_ATTENTION, ranges.ATTENTION),
    **dict.fromkeys(("traced conv", "traced depthwise"), "convolutions"),
    **dict.fromkeys(("traced stream", "float32 element-wise ops"), ranges.ELEMENTWISE),
    **{
        f"traced {form}": ranges.OTHER
        for form in ("norm", "softmax", "reduction", "batch_norm", "native_batch_norm", "pooling", "other")
    },
    "float32 norms": ranges.OTHER,
}
_TRAINING = ["MPT", "Llama"]
_WHOLE_RUNS = ["float32 transformers", "ResNet-50", *_TRAINING, scripts.WITH_OWN_ATTENTION]
_IN_WHOLE_RUNS = ("float32 products", "convolutions", ranges.ELEMENTWISE, ranges.OTHER)
_CHECKS = 0.1  # A whole run or a trace checks the kinds that take this share of it.


def gpu_rounds(sources: list[Source]) -> dict[str, int]:
    families = defaultdict[str, set[str]](set)
    for source in sources:
        families[family_of(source.device).name].add(source.device.name)
    names = [name for family in sorted(families) for name in sorted(families[family])]
    return {name: place % GPU_ROUNDS for place, name in enumerate(names)}


def held_out(model: Model, sources: list[Source]) -> tuple[pl.DataFrame, list[Table]]:
    """All rows, with their errors when their `fold` is left out, as `shape`, and when their GPU is, as `gpu`.

    The tables that were fitted without each fold follow.
    """
    by_fold = [fit_table(model, sources, pl.col("fold") != fold) for fold in range(FOLDS)]
    rounds, by_gpu = gpu_rounds(sources), dict[str, Table]()
    for number in set(rounds.values()):
        names = [name for name in rounds if rounds[name] == number]
        by_gpu |= dict.fromkeys(names, fit_table(model, sources, ~pl.col("device").is_in(names)))

    def errors(source: Source) -> pl.DataFrame:
        shape = np.choose(source.rows["fold"].to_numpy(), [source.modelled(table) for table in by_fold])
        times = {"shape": shape, "gpu": source.modelled(by_gpu[source.device.name])}
        return source.rows.with_columns(
            **{name: pl.lit(pl.Series(time)) / pl.col("ns") - 1 for name, time in times.items()},
            device=pl.lit(source.device.name),
            family=pl.lit(family_of(source.device).name),
        )

    rows = pl.concat(map(errors, sources), how="diagonal_relaxed")
    has_sibling = pl.col("device").n_unique().over("family", "kind") > 1
    return rows.with_columns(has_sibling=has_sibling), by_fold


def spread(rows: pl.DataFrame, column: str, covered: float = COVERED) -> float:
    """Long kernels make up more of a step, so they count for more."""
    sizes, weights = np.abs(np.log1p(rows[column].to_numpy())), np.sqrt(rows["ns"].to_numpy())
    if rows["kind"].is_in(_WHOLE_RUNS).all():
        weights = np.ones(len(rows))
    return round(float(np.quantile(sizes, covered, weights=weights, method="inverted_cdf")), 3)


def kind_errors(rows: pl.DataFrame, checked_families: set[str]) -> KindErrors:
    gpus = {name: spread(own, "shape") for (name,), own in rows.group_by("device") if len(own) >= FEWEST_ROWS}
    sibling = stranger = spread(rows, "shape")
    if len(siblings := rows.filter("has_sibling")) >= FEWEST_ROWS:
        sibling = max(sibling, spread(siblings, "gpu"))
    if len(strangers := rows.filter(~pl.col("has_sibling"))) >= FEWEST_ROWS:
        stranger = spread(strangers, "gpu")
    families = checked_families | set(rows.filter(pl.col("device").is_in(list(gpus)))["family"])
    return KindErrors(dict(sorted(gpus.items())), sorted(families), sibling, max(sibling, stranger))


def kinds_of_runs(runs: pl.DataFrame, cache: Path) -> list[dict[str, float]]:
    """For each whole run, the share of each kind of work in it."""
    shares = []
    for script, arguments, gpus, name in runs.select("script", "arguments", "gpus", "device").rows():
        rows, device = scripts.step_rows(Path(script), arguments, gpus, cache), device_named(name)
        times = time_by_kind(rows.with_columns(duration=attainable_ns(rows, device).fill_null(0)))
        shares.append({kind: time / sum(times.values()) for kind, time in times.items()})
    return shares


def families_checked(
    runs: pl.DataFrame, shares: list[dict[str, float]], corpus: Path, cache: Path
) -> dict[str, set[str]]:
    checked = defaultdict[str, set[str]](set)
    cases = list(zip(runs["family"], shares, strict=True))
    for file in traces.FOLD_OF_TRACE:
        rows = traces.trace_rows(corpus, file, cache)
        cases.append((family_of(traces.device_of(rows)).name, time_by_kind(rows)))
    for family, times in cases:
        for kind in (kind for kind, time in times.items() if time >= _CHECKS * sum(times.values())):
            checked[kind].add(family)
    return checked


def pair_errors(by_fold: list[Table], corpus: Path, cache: Path) -> pl.DataFrame:
    results = []
    for name, files in traces.PAIRS.items():
        table = by_fold[traces.FOLD_OF_TRACE[files[0]]]
        both = [traces.trace_rows(corpus, file, cache) for file in files]
        for here, there in (both, both[::-1]):
            target, measured = traces.device_of(there), there["duration"].sum()
            moved = (transfer(here, target, None, table).rows["share"] * here["duration"]).sum()
            alone = attainable_ns(there, target, constants_for(target, table).constants).sum()
            results.append((name, target.name, 100 * (moved / measured - 1), 100 * (alone / measured - 1)))
    return pl.DataFrame(results, ["program", "to", "carried", "model alone"], orient="row")


def errors_from(
    single: pl.DataFrame, runs: pl.DataFrame, checked: dict[str, set[str]], carried: float
) -> Errors:
    """The errors of a network's many kernels partly cancel, so whole runs limit the spreads of their kinds."""
    is_training = pl.col("kind").is_in(_TRAINING)
    widest = spread(runs.filter(~is_training), "gpu")
    kinds = {}
    for (kind,), own in single.group_by("work", maintain_order=True):
        found = kind_errors(own, checked[kind])
        if kind in _IN_WHOLE_RUNS:
            gpus = {name: min(size, widest) for name, size in found.gpus.items()}
            found = replace(found, gpus=gpus, sibling=widest, stranger=max(found.stranger, widest))
        kinds[kind] = found
    trained = runs.filter(is_training)
    lags, attention = -np.log1p(trained["shape"].to_numpy()), trained["attention"].to_numpy()
    lag = float(lags @ attention / (attention @ attention))
    return Errors(
        step=spread(runs.filter(~is_training), "shape", STEPS_COVERED),
        attention_lag=round(lag, 3),
        training=round(float(np.quantile(np.abs(lags - lag * attention), STEPS_COVERED)), 3),
        carried=carried,
        kinds=kinds,
    )


def coverage_of_runs(
    single: pl.DataFrame, runs: pl.DataFrame, shares: list[dict[str, float]], checked: dict[str, set[str]]
) -> pl.DataFrame:
    """A table's own errors don't set its ranges, except for the few runs of training."""
    is_training, results = pl.col("kind").is_in(_TRAINING), []
    without = {
        kind: errors_from(single, runs.filter((pl.col("kind") != kind) | is_training), checked, 0)
        for kind in runs["kind"].unique()
    }
    for run, own in zip(runs.iter_rows(named=True), shares, strict=True):
        time = run["ns"] * (1 + run["shape"])
        kinds = {kind: share * time for kind, share in own.items()}
        low, high, _ = range_of(time, kinds, device_named(run["device"]), errors=without[run["kind"]])
        results.append((run["kind"], low <= run["ns"] <= high, high / low))
    inside = pl.DataFrame(results, ["kind", "inside", "width"], orient="row").group_by(
        "kind", maintain_order=True
    )
    return inside.agg(
        pl.len(), pl.col("inside").sum(), median_width=pl.median("width"), widest=pl.max("width")
    )


def coverage_of_kernels(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows of the odd folds against spreads that only the even folds set, each counted by the root of its time."""
    results = []
    for (kind,), own in rows.filter(~pl.col("kind").str.starts_with("traced")).group_by(
        "work", maintain_order=True
    ):
        is_odd, weight = pl.col("fold") % 2 == 1, pl.col("ns").sqrt()
        known = kind_errors(own.filter(~is_odd), set())
        limit = pl.col("device").replace_strict(known.gpus, default=known.sibling)
        is_inside = pl.col("shape").log1p().abs() <= limit
        shares = own.filter(is_odd).select(
            100 * (is_inside * weight).sum() / weight.sum(), rows=100 * is_inside.mean()
        )
        results.append((kind, *shares.row(0)))
    return pl.DataFrame(results, ["kind", "inside, weighted", "inside"], orient="row")


def show_errors(rows: pl.DataFrame) -> None:
    """In percent. `gpu` is only of GPUs whose family has another in that table, and `family` of the others."""
    size, sibling = pl.col("gpu").abs() * 100, pl.col("has_sibling")
    medians = [
        pl.len(),
        (pl.col("shape").abs() * 100).median(),
        size.filter(sibling).median(),
        size.filter(~sibling).median().alias("family left out"),
    ]
    single = rows.filter(~pl.col("kind").is_in(_WHOLE_RUNS))
    print("Median errors", single.group_by("kind", maintain_order=True).agg(medians))
    groups = {
        "products": pl.col("kind").is_in(_NARROW_PRODUCTS),
        "products, with those that time the host": pl.col("kind").is_in(
            [*_NARROW_PRODUCTS, kernels.HOST_BOUND]
        ),
        "16-bit products": pl.col("kind") == "16-bit products",
        "attention": pl.col("kind").is_in(_ATTENTION),
        "collectives in a node": pl.col("kind") == collectives.IN_A_NODE,
        "all collectives": pl.col("kind").str.starts_with("collectives"),
    }
    for name, is_meant in groups.items():
        own = single.filter(is_meant)
        by_gpu = own.group_by("device", maintain_order=True).agg(medians)
        print(name, pl.concat([by_gpu, own.select(pl.lit("all").alias("device"), *medians)]))
    sizes = pl.col("shape", "gpu").abs() * 100
    means = [pl.len(), sizes.mean(), sizes.max().name.prefix("worst ")]
    runs = rows.filter(pl.col("kind").is_in(_WHOLE_RUNS))
    print(
        "Mean errors",
        *(runs.group_by(key, maintain_order=True).agg(means) for key in ("kind", ("kind", "device"))),
    )


def main(corpus: Path, cache: Path) -> None:
    rows, by_fold = held_out(KERNELS, kernel_sources(corpus, cache))
    sent = held_out(COLLECTIVES, list(collectives.collectives(corpus)))[0]
    rows = pl.concat([rows, sent], how="diagonal_relaxed")
    report(rows, pair_errors(by_fold, corpus, cache), corpus, cache)


def report(rows: pl.DataFrame, pairs: pl.DataFrame, corpus: Path, cache: Path) -> None:
    runs = rows.filter(pl.col("kind").is_in(_WHOLE_RUNS), pl.col("kind") != scripts.WITH_OWN_ATTENTION)
    single = rows.with_columns(work=pl.col("kind").replace_strict(_KINDS, default=None)).drop_nulls("work")
    shares = kinds_of_runs(runs, cache)
    runs = runs.with_columns(attention=pl.Series([attention_share(each, 1) for each in shares]))
    checked = families_checked(runs, shares, corpus, cache)
    worst_pair = np.abs(np.log1p(pairs["carried"].to_numpy() / 100)).max()  # Six cases give no quantile.
    errors = errors_from(single, runs, checked, round(float(worst_pair), 3))
    write("errors.yaml", _HEADER, errors)
    with pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        fmt_str_lengths=50,
        float_precision=2,
        tbl_formatting="NOTHING",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
    ):
        show_errors(rows)
        print("Pairs of traces", pairs, pairs.select(pl.selectors.float().abs().mean()))
        print("Ranges", coverage_of_runs(single, runs, shares, checked), coverage_of_kernels(single))


if __name__ == "__main__":
    main(*folders(__doc__))
