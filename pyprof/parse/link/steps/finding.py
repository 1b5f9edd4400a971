"""Finds the steps of each process, and the step of each row.

The sources are, in order of preference: an inference engine's ranges, step markers, a model's generation
calls or the kernels that pick its tokens, optimizer steps, calls of the model, and a kernel sequence that repeats.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pyprof.model.large.windows import filtered, parts_by, sorted_by, windows
from pyprof.model.tables import COPY_KINDS, STEPS, conform
from pyprof.parse.arrays import Flags, Ints, nullable, take
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track
from pyprof.parse.link.notes import breaks, notes_of
from pyprof.parse.link.steps.marked import step_ranges
from pyprof.parse.link.steps.optimizers import deduced_ends, noted_ends, unmarked_ends, with_skipped_steps
from pyprof.parse.link.steps.repetition import SEQUENCE_COLUMNS, repeating_steps
from pyprof.parse.link.steps.sampling import sampled_steps
from pyprof.parse.link.steps.serving import NamedStep, engine_ranges, engine_steps, generation_steps

_SAME_SIZE = 0.02  # steps whose kernel counts differ by less than this share are a steady loop
# In a steady loop, a first or last step outside these shares of the usual count is partial or holds set-up.
_LEAST_OF_STEADY, _MOST_OF_STEADY = 0.9, 1.1
_LEAST_OF_VARYING = 0.5  # of the smallest other step; where steps vary, only a large shortfall shows a cut
_TOLD = ("kind", "tokens", "requests", "repeated_tokens")


@dataclass(frozen=True)
class _Found:
    source: str
    number: Ints
    start: Ints
    end: Ints
    partial: Flags
    named: Sequence[NamedStep | None] = ()


def with_steps(
    rows: pl.DataFrame, host: HostRanges, waits: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows with their `step`, and the STEPS table. A row's step is that of its launch `moment`."""
    markers = host.track(lambda label: label.step)
    optimizers = host.track(lambda label: label.optimizer_step)
    rounds, model_calls = notes_of(host, "optimizer"), notes_of(host, "model")
    engines = engine_ranges(host)
    step = np.full(len(rows), -1)
    tables = []
    needed = rows.select(
        "pid",
        "moment",
        "start",
        "duration",
        "before_recording",
        "ops",
        "outer_call",
        "replayed",
        *SEQUENCE_COLUMNS,
    )
    for pid, process in parts_by(sorted_by(needed.with_row_index(), "moment"), "pid"):
        recorded = filtered(process, ~pl.col("before_recording"))
        if recorded.is_empty():  # no launch calls at all
            recorded = process
        own_waits = waits.filter(pl.col("pid") == pid)
        found = _from_markers(_in_process(markers, host, pid), host)
        if served := engine_steps(_in_process(engines, host, pid), host, recorded["moment"].to_numpy()):
            found = _from_named("engine", served, found)
        elif generated := generation_steps(recorded) or sampled_steps(recorded):
            found = _with_names(found, generated) if found else _from_named("generate", generated, None)
        if found is None:
            ends = noted_ends(_in_process(rounds, host, pid), host)
            if not len(ends):
                ends = deduced_ends(_in_process(optimizers, host, pid), host, recorded)
                ends = with_skipped_steps(ends if len(ends) else unmarked_ends(recorded), recorded)
            found = (
                _from_optimizer(ends, recorded, own_waits)
                or _from_model_calls(_in_process(model_calls, host, pid), recorded, own_waits)
                or _from_kernels(recorded)
            )
        if found is None:
            continue
        moment = recorded["moment"].to_numpy()
        found = _without_breaks(found, host, moment)
        counts = np.zeros(len(found.start), np.int64)
        for window in windows(len(recorded)):
            index = np.searchsorted(found.start, moment[window], "right") - 1
            index = np.where(moment[window] <= take(found.end, index), index, -1)
            step[recorded["index"][window].to_numpy()] = take(found.number, index)
            counted = index[(index >= 0) & ~recorded["kind"][window].is_in(COPY_KINDS).to_numpy()]
            counts += np.bincount(counted, minlength=len(counts))
        partial = found.partial | (counts == 0 if found.named else _is_unlike_the_rest(counts, found.source))
        table: dict[str, Any] = {
            "step": found.number,
            "start": found.start,
            "end": found.end,
            "partial": partial,
        }
        if found.named:
            table |= {name: [each and getattr(each, name) for each in found.named] for name in _TOLD}
        tables.append(
            conform(pl.DataFrame(table).with_columns(pid=pl.lit(pid), source=pl.lit(found.source)), STEPS)
        )
    steps = pl.concat(tables).sort("pid", "start") if tables else conform({}, STEPS)
    return rows.with_columns(step=nullable(step)), steps


def _in_process(track: Track, host: HostRanges, pid: int) -> Track:
    return track.subset((host.pid_of_thread[track.thread] == pid) & (track.depth == 0))


def _from_markers(track: Track, host: HostRanges) -> _Found | None:
    if not len(track):
        return None
    return _Found("marker", *(ranges := step_ranges(host, track)), np.zeros(len(ranges.number), bool))


def _from_named(source: str, steps: list[NamedStep], marked: _Found | None) -> _Found:
    """Use an engine's or a generation's steps. They take the marked steps' numbers if no two share a marked step."""
    start, end = np.array([step.start for step in steps]), np.array([step.end for step in steps])
    number = np.arange(len(steps))
    if marked:
        within = np.searchsorted(marked.start, start, "right") - 1
        number = marked.number[within] if within[0] >= 0 and np.diff(within).all() else number
    return _Found(source, number, start, end, np.zeros(len(steps), bool), steps)


def _with_names(marked: _Found, calls: list[NamedStep]) -> _Found:
    """Keep the program's own steps, and give them a kind such as decode if each holds one forward call."""
    within = np.searchsorted(marked.start, np.array([call.start for call in calls]), "right") - 1
    inside = [
        (int(at), call)
        for at, call in zip(within, calls, strict=True)
        if at >= 0 and call.start <= marked.end[at]
    ]
    named = dict(inside)
    if not named or len(named) < len(inside):
        return marked
    return replace(marked, named=[named.get(place) for place in range(len(marked.start))])


def _from_optimizer(ends: Ints, rows: pl.DataFrame, waits: pl.DataFrame) -> _Found | None:
    if not len(ends):
        return None
    in_model = pl.col("moment").filter(pl.col("phase").is_in(["forward", "backward"]))
    last_in_model = rows.lazy().select(in_model.max()).collect().item()
    first = _end_of_set_up(rows, waits, ends[0])
    unfinished = [_last_moment(rows)] if last_in_model is not None and last_in_model > ends[-1] else []
    bounds = np.array([first, *ends, *unfinished], np.int64)
    partial = np.arange(len(bounds) - 1) >= len(ends)
    if (rows["phase"] == "backward").any():  # recording can begin in the middle of the first step
        partial[0] |= not ((rows["moment"] <= ends[0]) & (rows["phase"] == "forward")).any()
    return _Found("optimizer", np.arange(len(partial)), bounds[:-1], bounds[1:], partial)


def _from_model_calls(calls: Track, rows: pl.DataFrame, waits: pl.DataFrame) -> _Found | None:
    """Use our recorder's notes of each call of the model but the first. Two calls are too few to be a loop."""
    if len(calls) < 2:
        return None
    again = np.sort(calls.start)
    bounds = np.array([_end_of_set_up(rows, waits, again[0]), *again, max(_last_moment(rows), again[-1])])
    return _Found("model", np.arange(len(again) + 1), bounds[:-1], bounds[1:], np.zeros(len(again) + 1, bool))


def _end_of_set_up(rows: pl.DataFrame, waits: pl.DataFrame, first_end: int) -> int:
    """When the first step begins: with the first wait for a batch or the first module. All before is set-up."""
    openings = [
        waits.filter(pl.col("activity") == "data")["start"],
        rows["moment"].filter(rows["path"].is_not_null()),
    ]
    return min(
        (int(times[0]) for times in openings if len(times) and times[0] < first_end),
        default=min(rows["moment"][0], first_end),
    )


def _without_breaks(found: _Found, host: HostRanges, moment: Ints) -> _Found:
    """Start a step after a pause of the recorder at its beginning. Any other break makes a step partial."""
    start, partial = found.start.copy(), found.partial.copy()
    for kind in ("pause", "gap"):
        for stop, resume in zip(*breaks(host, kind), strict=True):
            index = np.searchsorted(start, stop, "right") - 1
            if index < 0 or stop >= found.end[index] or (kind == "pause" and resume == stop):
                continue
            has_begun = np.searchsorted(moment, start[index], "right") < np.searchsorted(moment, stop)
            partial[index] |= has_begun or kind == "gap"
            start[index] = start[index] if has_begun else min(resume, found.end[index])
    return replace(found, start=start, partial=partial)


def _from_kernels(rows: pl.DataFrame) -> _Found | None:
    firsts, partial = repeating_steps(rows)
    if not len(firsts):
        return None
    bounds = np.append(rows["moment"].to_numpy(), _last_moment(rows))[firsts]
    return _Found("kernels", np.arange(len(partial)), bounds[:-1], bounds[1:], partial)


def _last_moment(rows: pl.DataFrame) -> int:
    return int(
        rows.lazy()
        .select(pl.max_horizontal(pl.col("start") + pl.col("duration"), "moment").max())
        .collect()
        .item()
    )


def _is_unlike_the_rest(counts: Ints, source: str) -> Flags:
    """Flag partial steps by their kernel counts.

    Recording can cut the first and last steps short, and a first step without a marker can include set-up.
    """
    unlike = counts == 0
    if len(counts) < 2:
        return unlike
    if len(counts) > 2:
        middle = counts[1:-1]
    elif source == "marker":
        middle = counts.max(keepdims=True)
    else:
        middle = counts[1:]
    typical = np.median(middle)
    steady = len(counts) > 2 and np.ptp(middle) <= _SAME_SIZE * typical
    shortest = _LEAST_OF_STEADY * typical if steady else _LEAST_OF_VARYING * middle.min()
    unlike[[0, -1]] |= counts[[0, -1]] < shortest
    if source != "marker" and steady:
        unlike[0] |= counts[0] > _MOST_OF_STEADY * typical
    return unlike
