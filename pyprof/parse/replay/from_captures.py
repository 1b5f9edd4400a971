"""Gives each replayed kernel the op, module and line of the launch that was captured."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from pyprof.model.engine_steps import step_among
from pyprof.model.errors import Warnings
from pyprof.model.tables import TEXT, Capture, decode_list, map_distinct, rows_at
from pyprof.parse.arrays import Flags, Ints, changes, list_cell, row_hashes
from pyprof.parse.replay.captured_graphs import (
    Graph,
    activation_rows,
    described_op,
    graphs_of,
    in_calls,
    with_warm_up_names,
)
from pyprof.parse.replay.choosing import Chooser, Fits, Replay, in_series
from pyprof.parse.replay.fitting import Ran
from pyprof.parse.replay.nameless import is_odd_one
from pyprof.parse.replay.spelling import node_kind

IS_NODE = pl.col("replayed") & (pl.col("kind") != "graph") & pl.col("launch_start").is_not_null()

_OP = ("ops", "markers", "node", "forward_ops", "dir", "phase", "sub")
# Each of these is taken only if all the nodes that a kernel can be agree on it.
_PLACES = (
    ("path",),
    ("mod", "module_class"),
    ("trace", "line", "line_is_def"),
    ("layer",),
    ("ranges",),
    ("graph_size",),
)
_KERNELS_NEARBY = 4  # only the first eager kernels after a replay work on its output
_NO_GRAPH = "a replay fits no captured graph, so it is not priced from one; is the capture of another model?"
_OTHER_SIZE = "a replay fits only graphs that may be of another size; add the capture of its own size"
_UNSURE = "a replayed kernel is left without an op, as the captures don't settle which launch it is"
_BY_PLACE = (
    "the captured launches name no kernels, so a replay was matched by their order and their ops' names"
)


def with_captures(capture: Capture, others: Sequence[pl.DataFrame]) -> Capture:
    """Match the replays to the trace's own captured launches, and to those of other files in `others`."""
    own = [with_warm_up_names(capture)] if _own_captures_say_more(capture) else []
    if not (own or others) or not capture.work.select(IS_NODE.any()).item():
        return capture
    tables = own + list(others)
    starts = accumulate(map(len, tables), initial=0)
    files = [
        list(graphs_of(table, start, is_own=number < len(own)))
        for number, (table, start) in enumerate(zip(tables, starts, strict=False))
    ]
    nodes = _Nodes(tables)
    work, warnings = capture.work, Warnings(capture.warnings)
    rows, answers, replay_numbers = [], [], []
    for (pid, rank), process in work.with_row_index("row").group_by("pid", "rank", maintain_order=True):
        ranks = [table["rank"][0] for table in tables]
        usable = [
            [graph for graph in graphs if not graph.captured_at or graph.captured_at[0] == pid]
            for graphs, its_rank in zip(files, ranks, strict=True)
            if its_rank in (rank, None) or rank not in ranks
        ]
        for its_rows, answer in _answers(process, usable, nodes, warnings):
            rows.append(its_rows)
            answers.append(answer)
            replay_numbers.append(np.full(len(its_rows), len(rows)))
    if rows:
        row, answer, replay = map(np.concatenate, (rows, answers, replay_numbers))
        odd = nodes.odd_calls(answer[:, 0], work["short_name"].gather(row), replay)
        warnings.add(_UNSURE, int(odd.sum()))
        # What a kernel has from an eager step gives way only to a launch whose arguments are known.
        says_less = work["matched"].gather(row).to_numpy() & ~nodes.is_described[answer[:, 0]]
        work = _borrow(work, nodes.table, row, np.where((odd | says_less)[:, None], -1, answer), replay)
    return replace(capture, work=work, warnings=warnings)


def _own_captures_say_more(capture: Capture) -> bool:
    """Whether the trace's own captures can add anything. Our recorder marks no op during a capture."""
    ops = capture.captured["ops"].drop_nulls().unique()
    is_unmatched = IS_NODE & ~pl.col("matched") & (pl.col("kind") == "kernel")
    return any(map(described_op, ops)) or (len(ops) > 0 and capture.work.select(is_unmatched.any()).item())


class _Nodes:
    """The captured launches of all files, and what several of them agree on."""

    def __init__(self, tables: list[pl.DataFrame]) -> None:
        self.table = pl.concat(table.hstack(in_calls(table)) for table in tables)
        groups = (("ops", "kind", "place", "count"), *_PLACES)
        self._marks = np.stack([row_hashes(self.table.select(group)) for group in groups], axis=1)
        self._calls = self.table["call"].fill_null(-1).to_numpy()
        self._counts = self.table["count"].to_numpy()
        self.is_described = map_distinct(self.table["ops"], described_op).is_not_null().to_numpy()
        self._is_kernel = (self.table["kind"] == "kernel").to_numpy()

    def agreed(self, fits: Fits) -> Ints:
        """For each kernel: the node to take its op from, and then one for each group of _PLACES. -1 means no
        agreement.
        """
        answer = np.full((len(next(iter(fits.values())).choices), self._marks.shape[1]), -1)
        for kernel, choices in enumerate(zip(*(each.choices for each in fits.values()), strict=True)):
            if all(choices):
                rows = [
                    graph.first_row + node
                    for graph, nodes in zip(fits, choices, strict=True)
                    for node in nodes
                ]
                same = len(rows) == 1 or (self._marks[rows] == self._marks[rows[0]]).all(axis=0)
                answer[kernel] = np.where(same, rows[0], -1)
        # Part of a call would be charged the whole call's cost.
        donors = answer[:, 0]
        counted = np.flatnonzero((donors >= 0) & self._is_kernel[donors] & (self._calls[donors] >= 0))
        _, call, found = np.unique(self._calls[donors[counted]], return_inverse=True, return_counts=True)
        donors[counted[found[call] != self._counts[donors[counted]]]] = -1
        return np.where(donors[:, None] >= 0, answer, -1)

    def odd_calls(self, donors: Ints, functions: pl.Series, replay: Ints) -> Flags:
        """Flag the calls that were paired by order alone, and ran another function than equal calls in other
        replays.
        """
        is_guessed = pl.col("kernel").is_null() & pl.col("ops").cast(pl.String).str.contains('"args"')
        guessed = self.table.select(is_guessed.fill_null(False)).to_series().to_numpy() & self._is_kernel
        asked = np.flatnonzero((donors >= 0) & guessed[donors])
        pairs = pl.DataFrame(
            {
                "job": self._marks[donors[asked], 0],
                "function": functions.gather(asked),
                "replay": replay[asked],
                "call": self._calls[donors[asked]],
            }
        )
        counts = pairs.group_by("job", "function").len().with_columns(among=pl.col("len").sum().over("job"))
        is_odd = pl.Series("odd", [*map(is_odd_one, counts["len"], counts["among"])], pl.Boolean)
        pairs = pairs.join(counts.with_columns(is_odd), ["job", "function"], "left", maintain_order="left")
        odd = np.zeros(len(donors), bool)
        odd[asked] = pairs.select(pl.col("odd").any().over("replay", "call"))["odd"].to_numpy()
        return odd


def _answers(
    process: pl.DataFrame, files: list[list[Graph]], nodes: _Nodes, warnings: Warnings
) -> Iterator[tuple[Ints, Ints]]:
    """For each replay that fits a graph, yield its rows and the nodes that `_Nodes.agreed` gives for them."""
    graphs = [graph for graphs in files for graph in graphs]
    if not graphs:
        return
    chooser, chosen = Chooser(graphs), dict[int, tuple[Fits, bool]]()
    replays = list(_replays(process, graphs))
    for _, _, replay in replays:
        if id(replay) not in chosen:
            chosen[id(replay)] = chooser.candidates(replay)
    agreed: dict[object, Ints] = {}
    narrowed = in_series([chosen[id(replay)][0] for _, _, replay in replays], files)
    for (rows, is_kernel, replay), fits in zip(replays, narrowed, strict=True):
        if not fits:
            warnings.add(_OTHER_SIZE if chosen[id(replay)][1] else _NO_GRAPH)
            continue
        key = (id(replay), *fits)
        if key not in agreed:
            agreed[key] = nodes.agreed(fits)
        warnings.add(_UNSURE, int((is_kernel & (agreed[key][:, 0] < 0)).sum()))
        warnings.add(_BY_PLACE, any(each.by_place for each in fits.values()))
        yield rows, agreed[key]


def _replays(process: pl.DataFrame, graphs: list[Graph]) -> Iterator[tuple[Ints, Flags, Replay]]:
    """Yield each replay in order of launch, with its rows and which of them are kernels. Equal ones are one object."""
    has_ids = pl.col("graph_node").is_not_null().all() & pl.col("graph_node").is_unique().all()
    rows = process.filter(IS_NODE).with_columns(by_id=has_ids.over("launch_start", "correlation"))
    if rows.is_empty():
        return
    rows = rows.sort("launch_start", "correlation", pl.when("by_id").then("graph_node"), maintain_order=True)
    launch = rows["launch_start"].to_numpy()
    firsts = np.flatnonzero(changes(launch, rows["correlation"].fill_null(-1).to_numpy()))
    kernels = rows.select(
        "kind",
        "kernel",
        grid=pl.when(pl.col("grid") != "0,0,0").then("grid"),
        stream=pl.when(~pl.col("by_id")).then("stream"),
    )
    hashes, numbers, is_kernel = (
        row_hashes(kernels),
        rows["row"].to_numpy(),
        (rows["kind"] == "kernel").to_numpy(),
    )
    nearby = _rows_nearby(process, launch[firsts])
    heads = rows[firsts].select("by_id", pl.when(~pl.col("matched")).then("ops"), "ranges", "launch_start")
    own_begins = [graph.captured_at[1] for graph in graphs if graph.captured_at]
    known: dict[object, Replay] = {}
    sequences: dict[bytes, tuple[Ran, ...]] = {}
    bounds = zip(firsts, [*firsts[1:], len(rows)], strict=True)
    for (first, stop), (by_id, around, ranges, moment), rows_nearby in zip(
        bounds, heads.iter_rows(), nearby, strict=True
    ):
        mark = hashes[first:stop].tobytes()
        if mark not in sequences:
            sequences[mark] = tuple(
                Ran(node_kind(kind, name), name, *rest)
                for kind, name, *rest in kernels[first:stop].iter_rows()
            )
        step = step_among(decode_list(ranges))
        counts = (step.tokens, step.requests) if step else (None, None)
        facts: tuple[Any, ...] = (by_id, around, *counts, rows_nearby, bisect_left(own_begins, moment))
        if (mark, facts) not in known:
            known[mark, facts] = Replay(sequences[mark], *facts)
        yield numbers[first:stop], is_kernel[first:stop], known[mark, facts]


def _rows_nearby(process: pl.DataFrame, launches: Ints) -> list[frozenset[int]]:
    """For each replay, the leading sizes of the activations that the eager ops after it took."""
    eager = process.filter(~pl.col("replayed"), kind="kernel").select("launch_start", "ops", "ranges")
    eager = eager.with_columns(size=map_distinct(eager["ops"], activation_rows, pl.Int64))
    eager = eager.drop_nulls(["launch_start", "size"]).sort("launch_start")
    replays = process.filter(IS_NODE).unique("launch_start").select("launch_start", theirs="ranges")
    eager = eager.join_asof(replays.sort("launch_start"), on="launch_start", coalesce=False)
    # What follows in the next step is of another size.
    steps = (map_distinct(eager[name], _step_text) for name in ("ranges", "theirs"))
    eager = eager.filter(pl.Series.eq_missing(*steps))
    sizes = dict(eager.group_by("launch_start_right").agg(pl.col("size").head(_KERNELS_NEARBY)).iter_rows())
    return [frozenset(sizes.get(launch, ())) for launch in launches.tolist()]


def _step_text(ranges: str | None) -> str | None:
    return repr(step) if (step := step_among(decode_list(ranges))) else None


def _borrow(work: pl.DataFrame, nodes: pl.DataFrame, rows: Ints, answers: Ints, replay: Ints) -> pl.DataFrame:
    donors = np.full((len(work), answers.shape[1]), -1)
    donors[rows] = answers
    theirs = rows_at(nodes.select(*_OP, "calls", "node_call"), donors[:, 0])
    has_op = theirs["ops"].is_not_null()
    columns = [theirs[name].zip_with(has_op, work[name]) for name in _OP]
    for place, group in enumerate(_PLACES, 1):
        values = rows_at(nodes.select(group), donors[:, place])
        if group == ("ranges",):
            columns.append(_joined(work["ranges"], values["ranges"]))
            continue
        is_known = values[group[0]].is_not_null()
        columns += [column.zip_with(is_known, work[column.name]) for column in values]

    # Each replay's calls get ids of their own.
    last_id = pl.max_horizontal(pl.col("calls").list.max(), "node_call").max().fill_null(0)
    numbers = np.zeros(len(work), np.int64)
    numbers[rows] = replay
    base = pl.Series(work.select(last_id).item() + 1 + numbers * (nodes.select(last_id).item() + 1))
    ids = theirs.select(
        calls=pl.col("calls") + base, seqs=pl.col("calls") * 0 - 1, node_call=pl.col("node_call") + base
    )
    return work.with_columns(
        *columns,
        *(column.zip_with(has_op, work[column.name]) for column in ids),
        *(
            pl.when(~has_op).then(name).alias(name)
            for name in ("host_ns", "host_self_ns", "seq", "forward_call")
        ),
        # A copy's bytes are its own.
        matched=pl.col("matched") | (has_op & (pl.col("kind") == "kernel")),
    )


def _joined(outer: pl.Series, inner: pl.Series) -> pl.Series:
    if inner.is_null().all():
        return outer
    pairs = pl.DataFrame({"outer": outer, "inner": inner})
    distinct = pairs.unique()
    cells = [
        list_cell([*dict.fromkeys(decode_list(one) + decode_list(other))])
        for one, other in distinct.iter_rows()
    ]
    distinct = distinct.with_columns(ranges=pl.Series(cells, dtype=TEXT))
    return pairs.join(distinct, ["outer", "inner"], "left", nulls_equal=True, maintain_order="left")["ranges"]
