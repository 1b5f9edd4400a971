"""What a measure looks at: one priced file, split into its processes.

The *scope* of a process is its counted steps, unless most of its work is outside them; then it is the whole capture.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, wraps
from typing import TypeVar

import polars as pl

from pyprof.analysis.file_names import FileName, file_names
from pyprof.analysis.job_kind import is_engine
from pyprof.analysis.own_code import with_own_lines
from pyprof.analysis.request import Request
from pyprof.analysis.rows import END, IS_COPY, selected
from pyprof.analysis.schedule.activity import Activity, measure_activity
from pyprof.analysis.schedule.dependencies import GRAPH_COLUMNS, build_graph
from pyprof.analysis.schedule.graph import Graph
from pyprof.analysis.schedule.idle import Gaps, find_gaps
from pyprof.analysis.schedule.spans import Spans
from pyprof.analysis.schedule.steps import holds_its_step, is_timed, measure_steps
from pyprof.analysis.schedule.unmarked_waits import first_uses, waits_for_batches
from pyprof.model.device import Device
from pyprof.model.large.windows import as_slice, filtered
from pyprof.model.signature import decode_ops
from pyprof.model.tables import Capture
from pyprof.model.threads import Memo
from pyprof.prof.hardware.transfer import Transfer, transfer

SCOPE_SHARE = 1 / 3  # the counted steps are the scope if they hold this much of the work after warm-up

ProcessKey = tuple[str, int | None]  # its file and pid
Answer = TypeVar("Answer")


class File:
    """`device` is the value of `--device` that the capture was priced with.

    `catalogue` has the fixes to look for. Each measure picks those of the kind that it knows.
    """

    def __init__(
        self,
        capture: Capture,
        request: Request,
        device: str | None,
        name: FileName | None = None,
        catalogue: Sequence[object] = (),
        earlier: "File | None" = None,
    ) -> None:
        self.catalogue = catalogue
        self.capture, self.request, self.device = capture, request, device
        self.name = name or file_names([capture.file])[capture.file]
        if request.selection.libraries is not None:
            self.capture = with_own_lines(capture, request.selection.libraries)
        self.work = self.capture.work
        self.has_moved_lines = not self.work["line"].equals(capture.work["line"])
        if request.selection.devices:
            self.work = filtered(self.work, pl.col("device").is_in(request.selection.devices))
        pids = self.work["pid"].unique().drop_nulls().sort().to_list()
        is_alone = len(pids) <= 1
        if not pids or (not is_alone and self.work["pid"].has_nulls()):
            pids.append(None)
        shared = {each.key[1]: each.shared for each in earlier.processes} if earlier else {}
        self.processes: list[Process] = [
            Process(self, pid, is_alone, shared.get(pid) or Memo()) for pid in pids
        ]
        self.shown = [process for process in self.processes if process.shown.height]
        self.ranks = [process for process in self.shown if process.is_rank]

    def under(self, request: Request) -> "File":
        """This file under another request for the same devices. What does not depend on the request is reused."""
        return File(self.capture, request, self.device, self.name, self.catalogue, earlier=self)

    def of_only(self, rank: "Process") -> "File":
        alone = copy(self)
        alone.processes = alone.shown = alone.ranks = [rank]
        return alone


def _under_any_request(method: Callable[["Process"], Answer]) -> Callable[["Process"], Answer]:
    @wraps(method)
    def shared(process: "Process") -> Answer:
        return process.shared.get(method, lambda: method(process))

    return shared


class Process:
    """One process of a file. `rows` is all its work, and `shown` is what the request's filters leave of it."""

    def __init__(self, file: File, pid: int | None, is_alone: bool, shared: Memo) -> None:
        """`shared` holds what is the same for this process under any request."""
        capture, request = file.capture, file.request
        self.capture, self.request, self._pid, self._is_alone = capture, request, pid, is_alone
        self.device, self.catalogue = file.device, file.catalogue
        self.memo, self.shared = Memo(), shared
        self.has_peers = request.several_files or not is_alone
        self.key: ProcessKey = capture.file, pid
        self.rows = rows = file.work if is_alone else self.own(file.work)
        self.on_cpu = bool(rows["kind"].eq_missing("cpu").all())
        self.number = _rank_number(rows, file.name.rank if is_alone else None)
        self.name = file.name.label if is_alone else f"pid {pid}"
        if self.number is not None:
            self.name = f"rank {self.number}"
        own_steps = self.own(capture.steps)
        self.is_rank = is_alone or not _only_feeds(rows, own_steps, capture.steps)
        timed = rows.with_columns(holds_step=self.holds_step)
        self.steps = measure_steps(timed, own_steps, request.selection, capture.facts.window_starts_ns)
        self.counted = self.steps.filter(pl.col("left_out").is_null())
        in_counted = pl.col("step").is_in(self.counted["step"].implode())

        conditions = selected(rows, request.selection)
        if request.per_step and (self.counted.height or (not self.is_rank and capture.steps.height)):
            conditions.append(in_counted)
        self.in_shown = pl.all_horizontal(True, *conditions)
        self.shown = filtered(rows, self.in_shown) if conditions else rows
        after_warm_up = int(rows["duration"].sum()) - int(self.steps.filter(left_out="warm-up")["work"].sum())
        holds_enough = self.counted["work"].sum() >= SCOPE_SHARE * after_warm_up and not request.whole
        self.by_step = bool(
            self.counted.height and (request.per_step or request.selection.steps or holds_enough)
        )
        self.in_scope = self.in_shown & in_counted if self.by_step else self.in_shown  # for `rows`

    def own(self, table: pl.DataFrame) -> pl.DataFrame:
        """This process's rows of one of the capture's tables."""
        if not self._is_alone:
            return filtered(table, pl.col("pid").eq_missing(self._pid))
        return table if self._pid is None else filtered(table, (pl.col("pid") == self._pid).fill_null(True))

    @property
    @_under_any_request
    def holds_step(self) -> pl.Expr:
        return holds_its_step(self.rows)

    @property
    def scope(self) -> pl.LazyFrame:
        if not self.by_step:
            return self.shown.lazy()
        if self._scope_slice is None:
            return self.rows.lazy().filter(self.in_scope)
        return self.rows[self._scope_slice].lazy()  # consecutive rows need no copy

    @cached_property
    def is_in_scope(self) -> pl.Series:
        return self.rows.with_columns(in_scope=self.in_scope)["in_scope"]

    @cached_property
    def _scope_slice(self) -> slice | None:
        return as_slice(self.is_in_scope)

    @cached_property
    def scope_work_ns(self) -> int:
        return int(self.scope.select(pl.col("duration").sum()).collect().item())

    @property
    def devices(self) -> int:
        return len(self.activities) or 1

    @property
    def scope_steps(self) -> int:
        """The counted steps times the devices, or 0 if the scope is the whole capture."""
        return self.counted.height * self.devices if self.by_step else 0

    @property
    def step_ns(self) -> float | None:
        return int(self.counted["time"].sum()) / self.counted.height if self.counted.height else None

    @property
    @_under_any_request
    def activities(self) -> list[Activity]:
        return measure_activity(self.rows) if is_timed(self.rows) else []

    @cached_property
    def gaps(self) -> Gaps | None:
        """The scope's wall time. None without timestamps, and under a filter that hides work between the rows."""
        return self.gaps_in(self.counted if self.by_step else None)

    @cached_property
    def bounds(self) -> pl.DataFrame:
        """The `start` and `end` of all that is shown: work, its launches, and steps."""
        work = self.shown.select(start=pl.min_horizontal("start", "launch_start").min(), end=END.max())
        return pl.concat([work, self.steps.select("start", "end")]).select(pl.min("start"), pl.max("end"))

    def gaps_in(self, steps: pl.DataFrame | None) -> Gaps | None:
        if not (self.activities and self.request.selection.keeps_timeline):
            return None
        window = None
        if steps is not None and not steps["start"].has_nulls():
            window = Spans.covering(steps["start"].to_numpy(), steps["end"].to_numpy())
        return find_gaps(self.activities, window, self.host_calls, self.spells)

    def on(self, target: Device) -> Transfer:
        """What becomes of `rows` on that GPU."""
        return self.memo.get(("on", target.name), lambda: transfer(self.rows, target, self.device))

    @cached_property
    def recorders(self) -> set[str]:
        """The tools that recorded its ops, judged by a sample of the rows."""
        common = self.rows["ops"].drop_nulls().head(1000).unique()
        return {call.source for cell in common for call in decode_ops(cell)}

    @property
    @_under_any_request
    def spells(self) -> pl.DataFrame:
        return self.own(self.capture.spells).sort("start")

    @property
    @_under_any_request
    def graph(self) -> Graph:
        """The dependency graph, which needs timestamps. The `row` of each of its rows is that row's place in `rows`."""
        return self.graph_of(pl.lit(True))

    def graph_of(self, chosen: pl.Expr) -> Graph:
        """The graph of some consecutive rows, and of what the host did up to the end of their last step."""
        rows = filtered(self.rows.select(*GRAPH_COLUMNS).with_row_index("row"), chosen)
        steps = self.own(self.capture.steps).filter(pl.col("step").is_in(rows["step"].unique().implode()))
        moments = pl.concat([steps["start"], steps["end"]]).drop_nulls().to_numpy()
        tables = (self.host_calls, self.own(self.capture.syncs), self.spells.with_row_index("spell"))
        return build_graph(rows, *tables, moments)

    @property
    @_under_any_request
    def host_calls(self) -> pl.DataFrame:
        """The waits of the threads that launch work, recorded or inferred. A background thread's hold up no launch."""
        threads = pl.col("tid").filter(pl.col("phase").ne_missing("data")).unique().drop_nulls()
        host = self.own(self.capture.host)
        if len(launching := self.rows.select(threads).to_series()):
            host = host.filter(pl.col("tid").is_in(launching.implode()).fill_null(True))
        if self.on_cpu:
            return host
        inferred = [first_uses(self.rows)]
        # A server also pauses before it copies a step's inputs, but for its scheduler or for a request.
        serves = self.steps["kind"].is_not_null().any() or self.in_engine
        if not (serves or self.own(self.capture.host)["activity"].eq_missing("data").any()):
            inferred.append(waits_for_batches(self.rows, host))
        return pl.concat([host, *inferred]).sort("start", maintain_order=True)

    @cached_property
    def in_engine(self) -> bool:
        return is_engine(self.rows, self.steps)


def _rank_number(rows: pl.DataFrame, named: int | None) -> int | None:
    """The rank that the trace recorded, or else the one in a file name such as `rank3.sqlite`."""
    recorded = rows["rank"].drop_nulls()
    return int(recorded[0]) if recorded.len() else named


def _only_feeds(rows: pl.DataFrame, own_steps: pl.DataFrame, all_steps: pl.DataFrame) -> bool:
    """Whether a process is a helper of the ranks, such as a DataLoader's worker."""
    stepless = own_steps.is_empty() and all_steps.height > 0
    feeding = IS_COPY | pl.col("phase").eq_missing("data") | (pl.col("kind").eq_missing("cpu") & stepless)
    return bool(rows.select(feeding.all()).item())
