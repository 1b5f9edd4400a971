"""The captured graphs, as lists of nodes that a replay can be compared with."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from pyprof.model.signature import Signature, Tensor, decode_ops
from pyprof.model.tables import CAPTURED, TEXT, Capture, conform


class Node(NamedTuple):
    kind: str
    name: str | None  # CUDA's launch calls have none
    grid: str | None
    block: str | None
    from_warm_up: bool  # name and grid are those that the same call launched outside the capture
    op: str | None  # the innermost
    job: Hashable  # equal for the same kernel of equal calls; None if the call's arguments are unknown


@dataclass(frozen=True, eq=False)
class Graph:
    first_row: int  # its nodes are consecutive rows of the table
    nodes: tuple[Node, ...]
    size: int | None  # in tokens or requests: as stated, or else its usual rows
    size_is_stated: bool
    usual_rows: int | None  # the leading size of most of its activations
    around: str | None  # the ops around its capture
    captured_at: tuple[int, int] | None  # the process and time, if that is in the replay's own trace
    has_branches: bool


def with_warm_up_names(capture: Capture) -> pl.DataFrame:
    """The trace's captured launches. One without a kernel name takes the name and grid that equal calls ran."""
    captured = capture.captured
    if not captured.filter(kind="kernel")["kernel"].has_nulls():
        return captured
    ran = capture.work.filter(~pl.col("replayed"), ~pl.col("matched"), kind="kernel").sort("launch_start")
    seen = defaultdict(set)
    for job, launch in zip(_jobs(ran), ran.select("kernel", "grid", "block").iter_rows(), strict=True):
        seen[job].add(launch)
    known = {job: launches.pop() for job, launches in seen.items() if job and len(launches) == 1}
    learnt = pl.DataFrame(
        [known.get(job, (None, None, None)) for job in _jobs(captured)],
        dict.fromkeys(("kernel", "grid", "block"), TEXT),
        orient="row",
    )
    takes = captured["kernel"].is_null() & learnt["kernel"].is_not_null()
    filled = (column.zip_with(takes, captured[column.name]) for column in learnt)
    return conform(captured.with_columns(*filled, from_warm_up=takes), CAPTURED)


def in_calls(rows: pl.DataFrame) -> pl.DataFrame:
    """For each row: its innermost `call`, its `place` among that call's rows of its kind, and their `count`."""
    together = ("graph", "call", "kind")
    return rows.select(
        "kind", graph="graph" if "graph" in rows else 0, call=pl.col("calls").list.last()
    ).select("call", place=pl.int_range(pl.len()).over(together), count=pl.len().over(together))


def _jobs(rows: pl.DataFrame) -> list[Hashable]:
    numbered = zip(rows["ops"], rows["kind"], in_calls(rows).iter_rows(), strict=True)
    return [(op, kind, *call[1:]) if (op := described_op(cell)) else None for cell, kind, call in numbered]


@lru_cache(maxsize=4096)
def described_op(cell: str | None) -> str | None:
    ops = decode_ops(cell)
    return repr(ops[-1]) if ops and ops[-1].args is not None else None


@lru_cache(maxsize=4096)
def activation_rows(cell: str | None) -> int | None:
    """The leading size of the innermost op's first float matrix. In a forward pass, that is usually the tokens."""
    ops: tuple[Signature, ...] = decode_ops(cell)
    for value in (ops[-1].args or ()) if ops else ():
        if isinstance(value, Tensor) and len(value.shape) > 1 and "float" in (value.dtype or "float"):
            return value.shape[0]
    return None


def graphs_of(captured: pl.DataFrame, first_row: int, is_own: bool) -> Iterator[Graph]:
    """Yield the graphs in the order of capture. `is_own` says that they come from the replay's own trace."""
    for rows in captured.partition_by("graph", maintain_order=True):
        launches = rows.select("kind", "kernel", "grid", "block", pl.col("from_warm_up").fill_null(False))
        ops = [decode_ops(cell)[-1].op if cell else None for cell in rows["ops"]]
        nodes = (
            Node._make((*launch, op, job))
            for launch, op, job in zip(launches.iter_rows(), ops, _jobs(rows), strict=True)
        )
        stated, around, pid, begun = rows.select("graph_size", "around", "pid", "begun").row(0)
        usual = _usual_rows(rows["ops"])
        yield Graph(
            first_row,
            tuple(nodes),
            stated or usual,
            bool(stated),
            usual,
            around,
            (pid, begun) if is_own else None,
            bool(rows["has_branches"][0]),
        )
        first_row += len(rows)


def _usual_rows(ops: pl.Series) -> int | None:
    votes = Counter(filter(None, map(activation_rows, ops)))
    return next((rows for rows, count in votes.most_common(1) if 2 * count > votes.total()), None)
