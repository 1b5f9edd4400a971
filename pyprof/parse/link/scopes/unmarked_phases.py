"""Gives a direction and a phase to GPU work without an op, from its thread and the names of the kernels around it."""

import numpy as np
import polars as pl

from pyprof.model.kernel_signs import Sign, sign_of
from pyprof.model.large.windows import filtered, parts_by, sorted_by
from pyprof.model.tables import TEXT, map_distinct
from pyprof.parse.arrays import Flags, Ints, changes, latest

# Autograd's thread leaves at least this share of its own count of kernels to others, for the forward pass.
_LEAST_FORWARD_SHARE = 0.1
_SHORTEST_UPDATE = 4  # adds and multiplications in a row; fewer are a loss's or a metric's
_SMALLEST_BATCH_BYTES = 1024  # a smaller copy to the GPU is a scalar, such as a learning rate
_PHASES = pl.Series([None, "forward", "backward", "optimizer"], dtype=TEXT)
_UNCHANGED, _FORWARD, _BACKWARD, _OPTIMIZER = range(4)


def with_unmarked_phases(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill in `dir` and `phase` where no op or range gave them. The rows need `moment`."""
    is_open = (pl.col("ops").is_null() & (pl.col("dir") == "fprop")).fill_null(False)
    if not rows.select((is_open & (pl.col("kind") == "kernel")).any()).item():
        return rows
    facts = rows.select(
        "pid",
        "moment",
        "kernel",
        tid=pl.col("tid").fill_null(-1),
        is_open=is_open,
        has_phase=pl.col("phase") != "other",
        known_backward=pl.col("dir") == "bprop",
        is_kernel=pl.col("kind") == "kernel",
        is_eager=pl.col("tid").is_not_null() & ~pl.col("replayed").fill_null(False),
        is_batch=(pl.col("copy_direction").eq_missing("HtoD"))
        & (pl.col("copy_bytes").fill_null(0) >= _SMALLEST_BATCH_BYTES),
        sign=map_distinct(rows["kernel"], lambda name: int(sign_of(name)), pl.Int8),
    )
    found = np.zeros(len(rows), np.uint32)
    for _, process in parts_by(sorted_by(facts.with_row_index(), "moment"), "pid"):
        found[process["index"].to_numpy()] = _phases(process)
    phase = _PHASES.gather(found)
    return rows.with_columns(
        phase=pl.coalesce(phase, "phase"),
        dir=pl.when(pl.Series(found == _BACKWARD)).then(pl.lit("bprop", TEXT)).otherwise("dir"),
    )


def _phases(process: pl.DataFrame) -> Ints:
    sign, is_open, is_kernel, is_eager, has_phase, known = (
        process[name].fill_null(False).to_numpy()
        for name in ("sign", "is_open", "is_kernel", "is_eager", "has_phase", "known_backward")
    )
    threads = _autograd_threads(filtered(process, pl.col("is_eager") & pl.col("is_kernel")))
    backward = known | (is_open & np.isin(process["tid"].to_numpy(), threads))
    # A graph's replay, or work without a launch, has no thread that tells.
    threadless = is_open & ~has_phase & ~(is_eager & bool(threads))
    backward |= threadless & _between_backward_names(sign)

    phases = np.where(is_open & backward, _BACKWARD, _UNCHANGED)
    undecided = is_open & ~has_phase & ~backward
    in_model = np.isin(sign, (Sign.FORWARD, Sign.LAYER, Sign.GRADIENT)) & ~backward
    after_backward = latest(backward) > latest(in_model | process["is_batch"].to_numpy() & ~backward)
    updates = _updates(sign, is_kernel, after_backward & ~backward)
    phases[undecided & updates] = _OPTIMIZER
    # Where ops were recorded, what lies outside them is not the model's.
    if is_open[is_kernel].all():
        phases[undecided & is_kernel & (latest(in_model) > latest(backward | updates))] = _FORWARD
    return phases


def _autograd_threads(kernels: pl.DataFrame) -> list[int]:
    """On a GPU, autograd runs the backward pass on a thread of its own, one for each device.

    Its kernels' names usually give it away. So does the one that `backward()` fills just before it begins.
    """
    fills = map_distinct(kernels["kernel"], lambda name: "fill" in (name or "").lower(), pl.Boolean)
    takes_over = pl.col("tid") != pl.col("tid").shift()
    threads = (
        kernels.with_columns(takes_over=takes_over, after_fill=takes_over & fills.shift())
        .group_by("tid")
        .agg(
            pl.len(),
            is_main=(pl.col("tid") == pl.col("pid")).any(),
            is_named=((pl.col("sign") == Sign.BACKWARD) | pl.col("known_backward")).any(),
            has_layers=pl.col("sign").is_in([Sign.GRADIENT, Sign.LAYER]).any(),
            has_forward=(pl.col("sign") == Sign.FORWARD).any(),
            follows_fills=2 * pl.col("after_fill").sum() > pl.col("takes_over").sum(),
        )
    )
    by_turns = pl.col("follows_fills") & pl.col("has_layers") & ~pl.col("has_forward")
    chosen = threads.filter(~pl.col("is_main"), pl.col("is_named") | by_turns)
    own = int(chosen["len"].sum())
    return chosen["tid"].to_list() if len(kernels) - own >= _LEAST_FORWARD_SHARE * own else []


def _between_backward_names(sign: Ints) -> Flags:
    """Flag the rows from a backward kernel to the next one or to the optimizer, with no forward kernel between."""
    telling = np.isin(sign, (Sign.BACKWARD, Sign.FORWARD, Sign.UPDATE))
    padded = np.append(sign, Sign.NONE)
    before, after = padded[latest(telling)], padded[_next(telling)]
    # What precedes the optimizer can be its own first arithmetic, so the pass ends with its last layer.
    layers = np.isin(sign, (Sign.BACKWARD, Sign.GRADIENT, Sign.LAYER))
    before_a_layer = _next(layers) < _next(telling)
    return (before == Sign.BACKWARD) & ((after == Sign.BACKWARD) | (after != Sign.FORWARD) & before_a_layer)


def _updates(sign: Ints, is_kernel: Flags, between_passes: Flags) -> Flags:
    """Flag the optimizer's rows: in each stretch after a backward pass, from the first update to the last."""
    kernels = np.flatnonzero(is_kernel)
    is_simple = (between_passes & np.isin(sign, (Sign.ARITHMETIC, Sign.UPDATE)))[kernels]
    run = np.cumsum(changes(is_simple))
    sure = between_passes & (sign == Sign.UPDATE)
    sure[kernels] |= is_simple & (np.bincount(run)[run] >= _SHORTEST_UPDATE)
    return (latest(sure) > latest(~between_passes)) & (_next(sure) < _next(~between_passes))


def _next(flags: Flags) -> Ints:
    """For each row, the place of the first flagged one from it on, or the number of rows."""
    return len(flags) - 1 - latest(flags[::-1])[::-1]
