"""The part of a rank that is replayed, and how a replay of it is timed."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.measures.collective_matching import collective_places
from pyprof.analysis.process import Process
from pyprof.analysis.schedule.graph import Flags, Graph
from pyprof.analysis.schedule.spans import Times
from pyprof.analysis.schedule.steps import holds_its_step
from pyprof.analysis.what_if.change import Change
from pyprof.analysis.what_if.outline import Marks, Outline, Ports, outline_of
from pyprof.analysis.what_if.sample import typical_rows, typical_steps

BACKLOG_SHARE = 0.02  # a shorter wait for earlier work is too little of a step to distort it
_QUEUE = ("device", "stream", "tid")


class Stopwatch(NamedTuple):
    """Times the steps of a replay by the rules that `measure_steps` has for those of a recording.

    `moments` has one recorded time for each mark: the host's start of every step, then the end of every step, the end
    of the work before the first step, and the start of that step's own work. A run without steps is one long step.
    """

    moments: Times
    is_counted: Flags  # for each step

    def length_ns(self, shifts: Times | int = 0) -> int:
        """The summed time of the counted steps, when each mark comes that much later than it was recorded."""
        moments = self.moments + shifts
        host_starts, ends = moments[:-2].reshape(2, -1)
        earlier_work_ends, own_work_starts = moments[-2:]
        ends = np.maximum.accumulate(ends)
        if earlier_work_ends <= host_starts[0] and len(ends) > 1:
            # No work was recorded before the first step, so assume the backlog that the other steps start with.
            backlog = int(np.median((ends[:-1] - host_starts[1:]).clip(0)))
            earlier_work_ends = min(host_starts[0] + backlog, own_work_starts)
        starts = np.maximum(host_starts, np.r_[earlier_work_ends, ends[:-1]])
        return int((ends - starts).clip(0)[self.is_counted].sum())


class _Mark(NamedTuple):
    moment: int  # in the recording
    tasks: list[int]  # in a replay, the moment moves as much as the last of these tasks' ends does


@dataclass(frozen=True)
class Window:
    graph: Graph
    marks: Marks
    stopwatch: Stopwatch
    port_tasks: Times
    ports: Ports
    _known_shifts: dict[bytes, Times] = field(default_factory=dict)  # by a hash of the variation

    @staticmethod
    def of(rank: Process, most_rows: int | None = None) -> "Window":
        """The rank's whole scope, or a sample of it if the rank has more than `most_rows` rows."""
        has_steps = rank.by_step and not rank.counted["start"].has_nulls()
        if not most_rows or rank.rows.height <= most_rows:
            graph = rank.graph
        else:
            graph = rank.graph_of((typical_steps if has_steps else typical_rows)(rank, most_rows))
        marks, is_counted = _step_marks(rank, graph) if has_steps else _span_marks(graph)
        if (
            has_steps
            and 1 < is_counted.sum() < rank.counted.height
            and rank.rows.height > (most_rows or np.inf)
        ):
            is_counted[0] = False  # a sample's first step has none before it to overlap with
        stopwatch = Stopwatch(np.array([mark.moment for mark in marks], np.int64), is_counted)
        return Window(graph, Marks.of([mark.tasks for mark in marks]), stopwatch, *ports_of(rank, graph))

    @property
    def length_ns(self) -> int:
        return self.stopwatch.length_ns()

    def outline(self, change: Change) -> Outline:
        if not len(self.port_tasks):
            return Outline.without_ports(self._shifts_alone(change))
        return outline_of(self.graph, change, self.port_tasks, self.marks)

    def length_alone(self, change: Change) -> int:
        """The replayed length if each collective keeps its time, whatever the other ranks do."""
        return self.stopwatch.length_ns(self._shifts_alone(change))

    def _shifts_alone(self, change: Change) -> Times:
        variation = change.on(self.graph)
        key = hashlib.sha256(b"".join(part.tobytes() for part in variation if part is not None)).digest()
        if key not in self._known_shifts:
            ends = self.graph.replay(variation)
            self._known_shifts[key] = self.marks.latest(ends) - self.marks.latest(self.graph.end)
        return self._known_shifts[key]


def ports_of(rank: Process, graph: Graph) -> tuple[Times, Ports]:
    """The tasks of the rank's collectives, and what other ranks need to know of them."""
    places = collective_places(rank) if rank.has_peers else {}
    rows = graph.rows["row"].to_numpy()
    tasks = np.flatnonzero(np.isin(rows, list(places)))
    return tasks, Ports([places[row] for row in rows[tasks].tolist()], graph.duration[tasks])


def end_of_step(rank: Process, graph: Graph, step: int) -> Times:
    """The tasks of which the last ends a step: the host's, and on each stream the last launched by then."""
    tasks = _last_in_each_queue(graph.rows.with_row_index().filter(pl.col("step") <= step))
    if graph.has_host:
        tasks.append(graph.host_task_at(rank.own(rank.capture.steps).filter(step=step)["end"][0]))
    return np.array(tasks, np.int64)


def _last_in_each_queue(rows: pl.DataFrame) -> list[int]:
    return rows.group_by(_QUEUE).agg(pl.col("index").max())["index"].to_list()


def _end_of(graph: Graph, tasks: list[int]) -> _Mark:
    return _Mark(int(graph.end[tasks].max()), tasks)


def _start_of(graph: Graph, task: int) -> _Mark:
    """A task's start moves with whatever held it up last."""
    return _Mark(int(graph.end[task] - graph.duration[task]), [int(graph.edges.source[graph.binding[task]])])


def _span_marks(graph: Graph) -> tuple[list[_Mark], Flags]:
    start, end = _start_of(graph, 0), _end_of(graph, _last_in_each_queue(graph.rows.with_row_index()))
    return [start, end, start, start], np.ones(1, bool)


def _step_marks(rank: Process, graph: Graph) -> tuple[list[_Mark], Flags]:
    rows = graph.rows.select("step", *_QUEUE).with_row_index()
    rows = rows.with_columns(end=graph.end[: rows.height], holds=not graph.has_host)
    if graph.has_host:
        own = rank.rows.select("kind", "path", "phase", "dir", *_QUEUE)[graph.rows["row"]]
        rows = rows.with_columns(own.select(holds=holds_its_step(own)))
    queues = rows.group_by("step", *_QUEUE).agg(
        first=pl.col("index").min(), last=pl.col("index").filter("holds").max()
    )
    work = queues.group_by("step").agg(pl.col("first").min(), pl.col("last").drop_nulls())
    steps = rank.own(rank.capture.steps).unique("step", keep="first").join(work, "step").sort("start", "step")

    starts: list[_Mark] = []
    ends: list[_Mark] = []
    for start, end, first, last in steps.select("start", "end", "first", "last").iter_rows():
        if graph.has_host:
            starts.append(_Mark(start - graph.origin, [graph.host_task_at(start)]))
            ends.append(_end_of(graph, [*last, graph.host_task_at(end)]))
        else:
            starts.append(_Mark(start - graph.origin, (ends[-1] if ends else _start_of(graph, first)).tasks))
            ends.append(_end_of(graph, last))

    is_counted = steps["step"].is_in(rank.counted["step"].implode()).to_numpy().copy()
    earlier = rows.filter("holds", pl.col("step").is_null(), pl.col("end") < ends[0].moment)
    before = _end_of(graph, _last_in_each_queue(earlier)) if earlier.height else starts[0]
    if is_counted[0]:
        start, time = rank.counted.filter(step=steps["step"][0]).select("start", "time").row(0)
        start -= graph.origin
        if start - max(before.moment, starts[0].moment) > BACKLOG_SHARE * time:
            # The first step waited for work that is not in the graph, so no change can shorten that wait.
            if is_counted[1:].any():
                is_counted[0] = False
            elif (resumed := rows.filter(pl.col("end") >= start)).height:
                before = _Mark(start, [resumed.sort("end")["index"][0]])
    return [*starts, *ends, before, _start_of(graph, steps["first"][0])], is_counted
