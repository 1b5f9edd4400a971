"""Finds when each training step ended. With several optimizers, a step ends once each has had its turn."""

import numpy as np
import polars as pl

from pyprof.model.rounds import Ending, Rounds
from pyprof.model.signature import Tensor, Value, decode_ops
from pyprof.parse.arrays import Ints, changes
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track

Shapes = frozenset[tuple[int, ...]]
_LEAST_SHARED_SHAPES = 0.8  # two steps of one optimizer differ only in a few parameters without gradients
_UPDATES_THE_SCALE = "amp_update_scale"  # in the names of the op and of its kernel
_JUST_AFTER = 1  # ns; a launch at the very end of a step would belong to the next
_MOST_OPTIMIZERS = 8  # More than this are one optimizer whose parameters take turns.


def noted_ends(notes: Track, host: HostRanges) -> Ints:
    """The ends of the steps from our recorder's notes. It knew which optimizer was which."""
    order = np.argsort(notes.start, kind="stable")
    numbers = [note.numbers if (note := host.labels[label].note) else () for label in notes.label[order]]
    endings = [Ending(each[:1] == (1,), each[1:] == (1,)) for each in numbers]
    return _ends(notes.start[order], endings)


def deduced_ends(ranges: Track, host: HostRanges, rows: pl.DataFrame) -> Ints:
    """The ends of the steps from torch's optimizer ranges.

    Optimizers that step back to back count as one. Others are told apart by their class or their tensors'
    shapes.
    """
    if not len(ranges):
        return ranges.end
    moment = rows["moment"].to_numpy()
    model = moment[rows["phase"].is_in(["forward", "backward"]).to_numpy()]
    ends, first = np.unique(ranges.end, return_index=True)
    if len(model):
        done = np.searchsorted(model, ends)
        is_last = np.append(done[1:] > done[:-1], True)
        ends, first = ends[is_last], first[is_last]
    names = [host.labels[label].name for label in ranges.label[first]]
    optimizers = _told_apart(names, _shapes_in(rows, ranges.start[first], ends))
    repeat = next((n for n, each in enumerate(optimizers) if each in optimizers[:n]), None)
    if repeat is None or max(optimizers) >= _MOST_OPTIMIZERS:  # Nothing shows that they take turns.
        return ends
    rounds = Rounds(optimizers[:repeat])
    return _ends(ends, list(map(rounds.stepped, optimizers)))


def _ends(moments: Ints, endings: list[Ending]) -> Ints:
    before, now = np.array(endings, bool).reshape(-1, 2).T
    return moments[now | np.append(before[1:], False)[: len(now)]]


def _shapes_in(rows: pl.DataFrame, starts: Ints, ends: Ints) -> list[Shapes]:
    rows = rows.select("moment", "ops").filter(rows["phase"] == "optimizer").drop_nulls("ops")
    moment = rows["moment"].to_numpy()
    index = np.searchsorted(ends, moment).clip(max=len(ends) - 1)
    inside = (starts[index] <= moment) & (moment <= ends[index])
    calls = rows.select("ops", index=index).filter(inside).unique()
    of_cell = {cell: _shapes_of(decode_ops(cell)[0].args) for cell in calls["ops"].unique()}
    shapes: list[Shapes] = [frozenset()] * len(ends)
    for number, cells in calls.group_by("index").agg("ops").iter_rows():
        shapes[number] = frozenset().union(*map(of_cell.__getitem__, cells))
    return shapes


def _shapes_of(value: Value) -> Shapes:
    if isinstance(value, tuple):
        return frozenset().union(*map(_shapes_of, value))
    return frozenset([value.shape] if isinstance(value, Tensor) and value.numel > 1 else ())


def _told_apart(names: list[str], shapes: list[Shapes]) -> list[int]:
    """Number the optimizer of each call. Its shapes vary with its state and gradients, so they need only overlap."""
    known: list[tuple[str, Shapes]] = []
    numbers = []
    for name, own in zip(names, shapes, strict=True):
        same = (
            number
            for number, (its_name, its) in enumerate(known)
            if its_name == name and len(own & its) >= _LEAST_SHARED_SHAPES * min(len(own), len(its))
        )
        numbers.append(next(same, len(known)))
        if numbers[-1] == len(known) and len(known) < _MOST_OPTIMIZERS:
            known.append((name, own))
    return numbers


def unmarked_ends(rows: pl.DataFrame) -> Ints:
    """The ends of the steps where only kernels' names show the optimizer. Updates that take turns share a step."""
    passes = rows.select(
        "moment", "kernel", "grid", "phase", "kind", "ops", turn=(pl.col("phase") == "backward").cum_sum()
    )
    updates = passes.filter(
        pl.col("phase") == "optimizer",
        pl.col("kind") == "kernel",
        pl.col("turn") > 0,
        pl.col("ops").is_null(),
    )
    turns = updates.group_by("turn", maintain_order=True).agg(
        pl.col("moment").last(), which=pl.struct("kernel", "grid").hash().sum()
    )
    ends, which = turns["moment"].to_numpy() + _JUST_AFTER, turns["which"].to_numpy()
    for count in range(1, _MOST_OPTIMIZERS):
        later = which[count:]  # An optimizer's first update also creates its state.
        if len(later) >= 2 * count and (later[count:] == later[:-count]).all():
            return ends[count - 1 :: count]
    return ends


def with_skipped_steps(ends: Ints, rows: pl.DataFrame) -> Ints:
    """Add the steps in which GradScaler found an overflow: it updates its scale, but calls no optimizer."""
    names = [name for name in rows["kernel"].unique().drop_nulls() if _UPDATES_THE_SCALE in name]
    if not names:
        return ends
    scalings, backward = (
        rows.select(pl.col("moment").filter(condition)).to_series().to_numpy()
        for condition in (pl.col("kernel").is_in(names), pl.col("phase") == "backward")
    )
    passes = np.searchsorted(backward, scalings)
    is_skipped = (passes > 0) & ~np.isin(passes, np.searchsorted(backward, ends)) & changes(passes)
    return np.union1d(ends, scalings[is_skipped] + _JUST_AFTER)
