"""Gives a capture the times of its replay."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from pyprof.analysis.prediction.changes import as_unrecorded, change_of
from pyprof.analysis.process import File, Process
from pyprof.analysis.request import Scenario
from pyprof.analysis.what_if.window import ports_of
from pyprof.model.large.windows import put_away, sorted_by
from pyprof.model.tables import Capture
from pyprof.prof.hardware.transfer import as_if_on

_TIMED_TABLES = ("steps", "host", "syncs", "spells")


def retimed(file: File, scenario: Scenario) -> Capture:
    """The capture as replayed. `scenario` must have its shifts. Allocations are dropped, as their order may change."""
    parts = [_retimed(process, scenario) for process in file.processes]
    tables = {name: pl.concat(part[name] for part in parts) for name in ("work", *_TIMED_TABLES)}
    return replace(
        file.capture,
        work=put_away(sorted_by(tables["work"], "start")),
        steps=tables["steps"],
        host=tables["host"],
        syncs=tables["syncs"],
        spells=tables["spells"],
        allocations=file.capture.allocations.clear(),
        facts=msgspec.structs.replace(file.capture.facts, benchmark=None, unrecorded_step_ns=()),
    )


def _retimed(rank: Process, scenario: Scenario) -> dict[str, pl.DataFrame]:
    tables = {name: rank.own(getattr(rank.capture, name)) for name in _TIMED_TABLES}
    if not (rank.is_rank and rank.activities):
        return tables | {"work": rank.rows}
    graph, pinned = rank.graph, {}
    variation = (change_of(rank, scenario).change * as_unrecorded(rank, scenario)).on(graph)
    if scenario.shifts and rank.key in scenario.shifts:
        tasks, _ = ports_of(rank, graph)
        pinned = dict(
            zip(tasks.tolist(), (graph.end[tasks] + scenario.shifts[rank.key]).tolist(), strict=True)
        )
    ends = graph.replay(variation, pinned)
    end = ends[: graph.rows.height]
    start = np.minimum(graph.edges.ready(ends)[: len(end)], end)

    def moved(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
        return table.with_columns(graph.moved(table[column], ends) for column in columns)

    speed_up = pl.col("duration") / pl.Series(end - start).replace(0, None)
    work = moved(rank.rows, "launch_start", "launch_end").with_columns(
        pl.col("tflops", "gbps", "eff") * speed_up, start=start + graph.origin, duration=end - start
    )
    if scenario.on:
        work = as_if_on(work.with_columns(rank.on(scenario.on).rows["dtype"]), scenario.on)
    return {name: moved(table, "start", "end") for name, table in tables.items()} | {"work": work}
