"""Links each piece of work to its launch call, and then to the ranges that were open on that thread.

Every piece of work in the input becomes exactly one row.
"""

from functools import partial

import msgspec
import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.large.windows import put_away, with_columns
from pyprof.model.tables import ALLOCATIONS, HOST, STEPS, WORK, Capture, conform
from pyprof.model.threads import side_by_side
from pyprof.parse.events import Events
from pyprof.parse.link.columns import ROWS, SCRATCH
from pyprof.parse.link.host.allocations import tensor_marks, with_marks
from pyprof.parse.link.host.spells import spells_of
from pyprof.parse.link.host.waits import syncs_of, waits_of
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.marked_step.borrowing import borrow_from_marked_step, with_borrowed_flags
from pyprof.parse.link.no_work import why_gpu_work_is_missing, why_nothing_is_there
from pyprof.parse.link.notes import apply_notes
from pyprof.parse.link.ops.captured_launches import calls_in_captures, captured_launches
from pyprof.parse.link.ops.cpu_rows import cpu_rows
from pyprof.parse.link.ops.launches import launched_work
from pyprof.parse.link.ops.lost_launches import Launches
from pyprof.parse.link.ops.pyprof_columns import with_pyprofs_columns
from pyprof.parse.link.scopes.attribution import Attributor
from pyprof.parse.link.scopes.phases import with_phases
from pyprof.parse.link.scopes.placing import placed
from pyprof.parse.link.scopes.unmarked_phases import with_unmarked_phases
from pyprof.parse.link.steps.finding import with_steps
from pyprof.parse.replay.orphans import with_matches

_ONLY_CAPTURES = (
    "holds only the capture of graphs, which runs nothing; give it as --capture with a trace of their replays"
)
_HOST_TIMES = (
    "no GPU work was recorded, so the rows are CPU ops; if they ran on this machine's GPU, "
    "their times are launch times and their rates mean nothing"
)


def link(events: Events) -> Capture:
    """Link the events. This empties their tables on the way, because those take most of the memory."""
    file, warnings, naming = events.file, events.warnings, Warnings()
    apply_notes(events)
    on_host, work = side_by_side(
        lambda: (HostRanges(events), Launches(events)), lambda: launched_work(events, naming)
    )
    host, launches = on_host
    if borrow_from_marked_step(host, warnings):
        events.facts = msgspec.structs.replace(events.facts, timed_without_markers=True)
    warnings.update(naming)
    why = None if len(work) else events.facts.empty or why_gpu_work_is_missing(events, host)
    waits, syncs = waits_of(host, events.calls, work), syncs_of(events.calls, events.sync_details)
    in_captures = calls_in_captures(events)
    marks = tensor_marks(events)
    events.ranges, events.calls, events.work = (
        events.ranges.clear(),
        events.calls.clear(),
        events.work.clear(),
    )

    attributor = Attributor(host)
    captured = captured_launches(in_captures, attributor, events)
    why = _ONLY_CAPTURES if why and len(captured) else why
    rows, facts = conform({}, ROWS), events.facts
    if len(work):
        rows = _gpu_rows(work, attributor)
    elif not why:
        rows = with_phases(cpu_rows(host, attributor))
    if rows.is_empty():
        facts = msgspec.structs.replace(facts, empty=why or why_nothing_is_there(events))
    elif work.is_empty() and events.machine_has_gpu:
        warnings.add(_HOST_TIMES)

    (rows, steps), (waits, allocations, spells) = side_by_side(
        partial(_in_steps, rows, waits, attributor),
        partial(_placed_beside, rows, waits, events.allocations, attributor),
    )
    allocations = with_marks(allocations, marks)
    rank = pl.col("pid").replace_strict(events.ranks, default=None) if events.ranks else pl.lit(events.rank)
    rows = put_away(conform(with_columns(rows.drop(*SCRATCH), rank=rank), WORK))
    beside = (captured, spells, events.counters)
    capture = Capture(file, events.format, rows, waits, steps, syncs, allocations, facts, warnings, *beside)
    return launches.accounted_for(capture)


def _in_steps(
    rows: pl.DataFrame, waits: pl.DataFrame, attributor: Attributor
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if rows.is_empty():
        return rows, conform({}, STEPS)
    return with_steps(
        put_away(with_pyprofs_columns(with_borrowed_flags(rows, attributor))), attributor.host, waits
    )


def _placed_beside(
    rows: pl.DataFrame, waits: pl.DataFrame, allocations: pl.DataFrame, attributor: Attributor
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Make the HOST, ALLOCATIONS and SPELLS tables, whose rows get a module and line as launches do."""
    return (
        placed(waits, HOST, attributor, rows).with_columns(
            op=pl.when(pl.col("activity") != "data").then("op")
        ),
        placed(allocations.sort("start", maintain_order=True), ALLOCATIONS, attributor, rows),
        spells_of(attributor.host, attributor, rows),
    )


def _gpu_rows(work: pl.DataFrame, attributor: Attributor) -> pl.DataFrame:
    launches = work.select("pid", "tid", start="launch_start", end="launch_end")
    rows = with_columns(work.hstack(attributor.of(launches)), pl.col("dir").fill_null("fprop"))
    rows = with_phases(_with_own_ops(rows, first_free_id=len(attributor.ops.track)))
    return put_away(with_unmarked_phases(with_matches(put_away(rows))))


def _with_own_ops(rows: pl.DataFrame, first_free_id: int) -> pl.DataFrame:
    """Use the arguments that a collective's kernel carries itself, where its op was not recorded."""
    if rows["own_ops"].is_null().all():
        return rows
    own = pl.col("own_ops").is_not_null() & ~pl.col("has_message").fill_null(False)
    call = pl.int_range(pl.len()) + first_free_id
    replaced = {"ops": pl.col("own_ops"), "calls": pl.concat_list(call), "seqs": pl.concat_list(call * 0 - 1)}
    replaced |= {"inner_call": call, "outer_call": call}
    return rows.with_columns(
        pl.when(own).then(new).otherwise(name).alias(name) for name, new in replaced.items()
    )
