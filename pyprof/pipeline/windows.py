"""Joins the recordings that one process made at different times into one capture.

A profiler with a repeating schedule writes a file for each window. The time between them is taken out of the clock.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.tables import SIDE_TABLES, Capture

_TABLES = ("work", "captured", *SIDE_TABLES)
_TIMES = ("start", "end", "launch_start", "launch_end", "time", "begun")
_CALL_IDS = ("calls", "node_call", "forward_call")
_CORRELATIONS = ("correlation", "record")


def joined(windows: Sequence[Capture]) -> Capture:
    """`windows` are in the order in which they were recorded. The result has the first one's name."""
    moved = [windows[0]]
    for window in windows[1:]:
        moved.append(_behind(moved[-1], window))
    tables = {name: pl.concat([getattr(each, name) for each in moved], rechunk=True) for name in _TABLES}
    # Blocks are allocated and freed unseen between the windows, so only one window's history can be followed.
    fullest = max(moved, key=lambda each: (each.allocations["allocated"].max() or 0, len(each.allocations)))
    tables["allocations"] = fullest.allocations
    facts = msgspec.structs.replace(
        windows[0].facts,
        lost_launches=sum(each.facts.lost_launches for each in windows),
        copies_left_out=sum(each.facts.copies_left_out for each in windows),
        window_starts_ns=tuple(map(_first_moment, moved[1:])),
        crashed=any(each.facts.crashed for each in windows),
    )
    warnings = Warnings()
    for each in windows:
        warnings.update(each.warnings)
    return replace(windows[0], **tables, facts=facts, warnings=warnings)


def _behind(earlier: Capture, later: Capture) -> Capture:
    """The later window, with its times following the earlier one's, and with no number that it has used."""
    shifts = dict.fromkeys(_TIMES, _last_moment(earlier) - _first_moment(later))
    for columns in (_CALL_IDS, _CORRELATIONS, ("step",)):
        used, wanted = _bounds(earlier, columns), _bounds(later, columns)
        if used and wanted and wanted[0] <= used[1]:
            shifts |= dict.fromkeys(columns, used[1] + 1 - wanted[0])
    tables = {name: getattr(later, name) for name in _TABLES}
    for name, table in tables.items():
        tables[name] = table.with_columns(pl.col(key) + by for key, by in shifts.items() if key in table)
    return replace(later, **tables)


def _bounds(capture: Capture, columns: Sequence[str]) -> tuple[int, int] | None:
    """The least and the greatest value in these columns of the work, the steps and the host's calls."""
    tables = (capture.work, capture.steps, capture.syncs, capture.host, capture.spells)
    found = (table[name] for table in tables for name in columns if name in table)
    values = pl.concat(each.explode() if each.dtype == pl.List else each for each in found).drop_nulls()
    return (int(values.to_numpy().min()), int(values.to_numpy().max())) if len(values) else None


def _first_moment(capture: Capture) -> int:
    return (_bounds(capture, _TIMES) or (0, 0))[0]


def _last_moment(capture: Capture) -> int:
    work_end = capture.work.select((pl.col("start") + pl.col("duration")).max()).item()
    return max((_bounds(capture, _TIMES) or (0, 0))[1], work_end or 0)
