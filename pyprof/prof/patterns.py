"""Finds the few distinct sequences of calls and kernels that a trace repeats, so that each is priced once.

A *pattern* is such a sequence: the rows beneath one outermost op that has a formula. The distinct patterns are
laid end to end in one table. A row of that table is a *slot*, and every row of the trace has the price of its slot.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pyprof.model.engine_steps import parse_step
from pyprof.model.large.windows import (
    array_by_windows,
    array_put_away,
    by_windows,
    sorted_by,
    windows,
    with_columns,
)
from pyprof.model.numberless import map_numberless, without_numbers
from pyprof.model.signature import Signature, decode_ops
from pyprof.model.tables import COPY_KINDS, looked_up, map_distinct
from pyprof.prof.formulas import formula_for
from pyprof.prof.kernels.names import describe
from pyprof.prof.kernels.numbered import stand_ins
from pyprof.prof.ops.binding import bind_all, op_name
from pyprof.prof.ops.call import Context
from pyprof.prof.ops.recorders import recorder_of
from pyprof.prof.ownership import Launch
from pyprof.prof.serving import Serving
from pyprof.prof.user_formulas import UserFormulas

# Ops whose output's shape depends on arguments that old recorders leave out.
_RESHAPING = re.compile("conv|pool|upsample|pad")
_RECORDED_FLOAT = r'"d":"(b?float(?:16|32))"'
_FOLLOWING = ("next1", "next2", "next3")
OP_CELLS = ("ops", "forward_ops", "backward_ops", *_FOLLOWING)
_OTHER_CELLS = ("kernel", "kind", "step_range", "window")
_CELLS = (*OP_CELLS, *_OTHER_CELLS)


@dataclass(frozen=True, slots=True)
class Patterns:
    """The launches of every distinct pattern, laid end to end."""

    cells: pl.DataFrame  # a row for each slot
    bounds: np.ndarray  # where each pattern starts, and where the last one ends
    slots: pl.Series  # each row's slot
    context: Context  # the facts that hold for the whole trace

    def launches(self, pattern: int) -> list[Launch]:
        start, end = self.bounds[pattern : pattern + 2]
        return list(map(self.launch, self.cells[start:end].iter_rows(named=True)))

    def launch(self, cells: dict[str, Any], ops: dict[str, tuple[Signature, ...]] | None = None) -> Launch:
        ops = ops or {name: decode_ops(cells[name]) for name in OP_CELLS}
        return Launch(
            ops=ops["ops"],
            shared=cells["shared"],
            kind=cells["kind"],
            kernel=None if cells["kind"] == "cpu" else cells["kernel"] or "",
            weight=cells["weight"],
            around=self.context._replace(
                forward=ops["forward_ops"][::-1],
                backward=ops["backward_ops"],
                following=tuple(ops[name][-1] for name in _FOLLOWING if ops[name]),
                step=cells["step_range"] and parse_step(cells["step_range"]),
                window=cells["window"],
            ),
        )

    def families(self, smallest: int) -> list[np.ndarray]:
        """The groups of at least `smallest` patterns that differ only in the numbers in their ops."""
        if len(self.bounds) <= smallest:
            return []
        numberless = (without_numbers(self.cells[name]) for name in OP_CELLS)
        keys = pl.struct(
            *numberless, *(pl.col(name).to_physical() for name in _OTHER_CELLS), "shared", "place"
        )
        hashes = np.add.reduceat(self.cells.select(keys.hash()).to_series().to_numpy(), self.bounds[:-1])
        families = pl.DataFrame({"hash": hashes}).with_row_index().group_by("hash", maintain_order=True).all()
        return [
            members.to_numpy() for members in families.filter(pl.col("index").list.len() >= smallest)["index"]
        ]


def find_patterns(work: pl.DataFrame, user: UserFormulas, serving: Serving) -> Patterns:
    """A pattern is the rows beneath one outermost op that has a formula. Any other row is one by itself."""
    rows = _in_groups(work.hstack(serving.cells).with_columns(stand_ins(work["kernel"])), user)
    edges = array_put_away(np.flatnonzero(np.append(rows["first"].to_numpy(), True)))
    keys = pl.struct(*(pl.col(name).to_physical() for name in _CELLS), "shared", "place").hash()

    def rows_of(groups: slice) -> tuple[pl.DataFrame, np.ndarray]:
        """Those groups' rows, each with its `place` in its group; and the groups' lengths."""
        own = edges[groups.start : groups.stop + 1]
        places = np.arange(own[0], own[-1]) - np.repeat(own[:-1], np.diff(own))
        return rows[int(own[0]) : int(own[-1])].with_columns(place=places), np.diff(own)

    def hashes_of(groups: slice) -> np.ndarray:
        own, lengths = rows_of(groups)
        return np.add.reduceat(own.select(keys).to_series().to_numpy(), np.cumsum(lengths) - lengths)

    hashes = pl.Series(array_by_windows(len(edges) - 1, hashes_of))
    examples = hashes.arg_unique().to_numpy()
    lengths = edges[examples + 1] - edges[examples]
    bounds = np.concatenate(([0], np.cumsum(lengths)))
    first_slots = looked_up(hashes, hashes[examples], pl.Series(bounds[:-1])).to_numpy()
    slots, weights = np.empty(rows.height, np.uint32), np.zeros(bounds[-1], np.int64)
    for groups in windows(len(hashes)):
        own, own_lengths = rows_of(groups)
        own_slots = np.repeat(first_slots[groups], own_lengths) + own["place"].to_numpy()
        slots[own["row"].to_numpy()] = own_slots
        np.add.at(weights, own_slots, work["duration"].gather(own["row"]).fill_null(0).to_numpy())
    places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    shown = np.repeat(edges[examples], lengths) + places
    cells = rows.select(*_CELLS, "shared")[shown].with_columns(place=places, weight=weights)
    return Patterns(
        cells, bounds, pl.Series(slots), Context(usual_dtype=_usual_dtype(cells), model=serving.model)
    )


def _in_groups(work: pl.DataFrame, user: UserFormulas) -> pl.DataFrame:
    """The rows, grouped by outermost priced call and in launch order.

    `shared` is the number of enclosing calls that a row has in common with the row before it.
    """

    def has_formula(signature: Signature) -> bool:
        name = op_name(signature)
        return name in user or recorder_of(signature).primitives or formula_for(name) is not None

    def root_depth(cell: str | None) -> int | None:
        return next((depth for depth, op in enumerate(decode_ops(cell)) if has_formula(op)), None)

    roots = (map_distinct if user else map_numberless)(work["ops"], root_depth, pl.Int32)
    # A copy is priced by itself, so that kernels cost the same in records that leave copies out.
    group = pl.when(~pl.col("kind").is_in(COPY_KINDS)).then(
        pl.col("calls").list.get("root", null_on_oob=True)
    )
    order = with_columns(work.select("launch_start", "kind", "calls", root=roots), group=group)
    order = order.select("launch_start", "group").with_row_index("row")
    first = (pl.col("group") != pl.col("group").shift()).fill_null(True)
    # Rows are ordered by start, which mostly keeps a group together and in launch order already.
    in_order = (first | (pl.col("launch_start").diff() >= 0).fill_null(True)).all()
    groups = order.select(pl.col("group").filter(first).drop_nulls().sort()).to_series()
    if not (order.select(in_order).item() and (groups[1:] != groups[:-1]).all()):
        order = sorted_by(order, "group", "launch_start")
    order = order.select("row", first=first)
    cells = work.select("ops", "forward_ops", "kernel", "kind", "step_range", "window").hstack(
        _neighbours(work)
    )
    order = order.with_columns(previous=pl.col("row").shift())
    return by_windows(
        order,
        lambda window: (
            window.hstack(cells[window["row"]])
            .with_columns(shared=_shared_calls(work["calls"], window))
            .drop("previous")
        ),
    )


def _shared_calls(calls: pl.Series, order: pl.DataFrame) -> np.ndarray:
    later = np.flatnonzero(~order["first"].to_numpy())
    these, previous = (calls.gather(order[rows].gather(later)) for rows in ("row", "previous"))
    shared = np.zeros(order.height, np.int32)
    for depth in range(int(np.max(these.list.len().to_numpy(), initial=0))):
        same = these.list.get(depth, null_on_oob=True) == previous.list.get(depth, null_on_oob=True)
        shared[later] += same.fill_null(False).to_numpy()
    return shared


def _lacks_sizes(cell: str) -> bool:
    calls = (call for call in bind_all(decode_ops(cell)) if _RESHAPING.search(call.name))
    return not all(call.known(name) for call in calls for name in ("stride", "output_size", "pad", "padding"))


def _neighbours(work: pl.DataFrame) -> pl.DataFrame:
    """For rows whose op lacks its output's shape: the ops of its backward, and of the next calls."""
    distinct = work["ops"].unique().cast(pl.String)
    cells = distinct.filter(distinct.str.contains(_RESHAPING.pattern)).to_list()
    needy = [cell for cell in cells if "backward" not in cell and _lacks_sizes(cell)]
    if not needy:
        return pl.DataFrame(
            work["ops"].clear(work.height).alias(name) for name in ("backward_ops", *_FOLLOWING)
        )
    calls = pl.col("calls").list
    columns = ["ops", "kind", "pid", "tid", "launch_start", "forward_call"]
    rows = work.select(
        pl.col(columns),
        outer=calls.first(),
        inner=pl.when(pl.col("ops").is_in(needy)).then(calls.last()),
        call=calls.last(),
    )
    launched = rows.filter(~pl.col("kind").is_in(COPY_KINDS), pl.col("call").is_not_null())
    following = (
        launched.unique("call", keep="first", maintain_order=True)
        .sort("launch_start", maintain_order=True)
        .select(
            "inner",
            **{name: pl.col("ops").shift(-n).over("pid", "tid") for n, name in enumerate(_FOLLOWING, 1)},
        )
        .drop_nulls("inner")
    )
    gradients = [cell for cell in cells if "backward" in cell]
    backward = (
        launched.filter(pl.col("ops").is_in(gradients))
        .unique("forward_call", keep="first")
        .select(outer="forward_call", backward_ops="ops")
    )
    asking = rows.select("inner", outer=pl.when(pl.col("inner").is_not_null()).then("outer"))
    asking = asking.join(backward, "outer", "left", maintain_order="left")
    return asking.join(following, "inner", "left", maintain_order="left").drop("inner", "outer")


def _usual_dtype(cells: pl.DataFrame) -> str | None:
    """The float type that most of the time is spent in, by recorded arguments or else by kernels' names."""
    votes: Counter[str] = Counter()
    recorded = pl.col("ops").cast(pl.String).str.extract(_RECORDED_FLOAT)
    for dtype, kernel, kind, weight in (
        cells.group_by(recorded, "kernel", "kind").agg((pl.col("weight") + 1).sum()).rows()
    ):
        dtype = dtype or (describe(kernel).dtype if kind == "kernel" and kernel else None)
        if kind not in COPY_KINDS and dtype in ("float16", "bfloat16", "float32", "tf32", "float64"):
            votes[dtype.replace("tf32", "float32")] += weight
    return max(sorted(votes), key=votes.__getitem__, default=None)
