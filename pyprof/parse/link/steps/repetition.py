"""Finds steps in a trace whose only sign of them is a kernel sequence that repeats."""

import re
from collections import Counter

import numpy as np
import polars as pl

from pyprof.model.kernel_signs import Sign, attends_or_scans, sign_of
from pyprof.model.tables import COPY_KINDS, map_distinct
from pyprof.parse.arrays import Flags, Ints, changes, row_hashes

MIN_REPEATS = 2
MIN_SHARE = 0.5  # of the kernels; a sequence that covers less is a loop inside a step
MIN_PERIOD = 3  # fewer kernels that repeat are one op in a loop
_ANCHORS = 32  # kernels whose spacing is tried as the period; each try costs a pass over the trace
_MOST_TIMES_A_STEP = 4  # that such a kernel may run
_MOST_ATTENTIONS_A_BLOCK = 2  # to itself, and to another sequence
SEQUENCE_COLUMNS = ("kind", "kernel", "grid", "copy_direction", "path", "ranges", "seq", "dir", "phase")


def repeating_steps(rows: pl.DataFrame) -> tuple[Ints, Flags]:
    """Return the row at which each step begins, then one past the last; and which steps are partial.

    The rows must be in order of launch.
    """
    nothing = np.zeros(0, np.int64), np.zeros(0, bool)
    position = np.flatnonzero(~rows["kind"].is_in(COPY_KINDS).to_numpy())
    kernels = rows[position]
    unnumbered = map_distinct(kernels["ranges"], lambda names: re.sub(r"\d+", "", names or ""))
    tokens = row_hashes(kernels.select("kernel", "grid", "path", unnumbered))
    period, begin, end = max(
        (_longest_run(tokens, period) for period in _periods(tokens)), key=_merit, default=(0, 0, 0)
    )
    if not period or end - begin < max(MIN_REPEATS * period, MIN_SHARE * len(tokens)):
        return nothing

    # A model's layers repeat too. A training step has a backward pass; an inference step crosses the bus,
    # or repeats to the very end, whereas a head follows the layers.
    one_turn = rows[int(position[begin]) : int(position[begin + period])]
    backward = (kernels["dir"] == "bprop").to_numpy()
    trains = backward[begin : begin + period].any() and not backward[begin : begin + period].all()
    crosses_bus = one_turn["copy_direction"].is_in(["HtoD", "DtoH"]).any()
    builds_graph = kernels["seq"][begin : begin + period].drop_nulls().n_unique() > 1
    if not trains and (builds_graph or backward.any() or (end < len(tokens) and not crosses_bus)):
        return nothing
    if not trains and _is_a_block(kernels["kernel"], begin, period):
        return nothing

    first = begin
    if trains:
        forward = (kernels["phase"] == "forward").to_numpy()
        latest = np.maximum.accumulate(np.where(backward, np.arange(len(tokens)), -1))
        openers = np.flatnonzero(forward)
        openers = openers[changes(latest[openers])]
        first = next(iter(openers[(openers >= begin) & (openers < begin + period)]), begin)
        # What makes the input comes before the forward pass, and a whole number of turns shows that.
        if (end - begin) % period == 0 and not backward[begin:first].any() and backward[end - 1]:
            first = begin
    elif (end - begin) % period and end == len(tokens) and begin:
        # Set-up can end with the same kernels as a step does, but the program ended with a whole step.
        first = begin + (end - begin) % period
    bounds = np.unique(np.concatenate([[begin], np.arange(first, end, period), [end]]))
    return np.append(position, len(rows))[bounds], np.diff(bounds) != period


def _is_a_block(names: pl.Series, begin: int, period: int) -> bool:
    """Whether a turn is a transformer's block: it attends once or twice, and an embedding or a stem runs before it."""
    turn = Counter(names[begin : begin + period].drop_nulls())
    attends = max((count for name, count in turn.items() if attends_or_scans(name)), default=0)
    before = names[:begin].unique().drop_nulls()
    return 0 < attends <= _MOST_ATTENTIONS_A_BLOCK and any(
        sign_of(name) == Sign.LAYER and name not in turn for name in before
    )


def _merit(run: tuple[int, int, int]) -> tuple[int, int]:
    period, begin, end = run
    return (end - begin if end - begin >= MIN_REPEATS * period else 0), -period


def _periods(tokens: np.ndarray) -> set[int]:
    """Possible lengths of a step, in kernels. They are the distances at which rare kernels recur."""
    middle = tokens[len(tokens) // 3 : 2 * len(tokens) // 3 + 1]
    counts = pl.Series("token", tokens).value_counts().filter(pl.col("count") >= MIN_REPEATS)
    first_seen = pl.DataFrame({"token": middle}).unique(maintain_order=True)
    rare = first_seen.join(counts, "token", maintain_order="left").sort("count", maintain_order=True)["token"]
    periods = set()
    for token in rare.gather_every(max(1, len(rare) // _ANCHORS))[:_ANCHORS]:
        places = np.flatnonzero(tokens == np.uint64(token))
        for stride in range(1, min(_MOST_TIMES_A_STEP + 1, len(places))):
            periods.add(int(np.median(places[stride:] - places[:-stride])))
    return {period for period in periods if period >= MIN_PERIOD}


def _longest_run(tokens: np.ndarray, period: int) -> tuple[int, int, int]:
    """The period, with the start and end of the longest stretch that repeats at that period."""
    breaks = np.concatenate(
        [[-1], np.flatnonzero(tokens[period:] != tokens[:-period]), [len(tokens) - period]]
    )
    longest = int(np.argmax(np.diff(breaks)))
    return period, int(breaks[longest]) + 1, int(breaks[longest + 1]) + period
