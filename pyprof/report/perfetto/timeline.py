"""A Chrome trace of the priced work, for Perfetto: kernels by stream, under their modules and steps."""

import heapq
import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, cast

import polars as pl

from pyprof import __version__
from pyprof.analysis.critical.measure import path_spans
from pyprof.analysis.process import File
from pyprof.analysis.request import Request
from pyprof.model.large.windows import each_piece, put_away, sorted_by
from pyprof.model.output import printable
from pyprof.model.tables import TEXT, Capture, Gpu, decode_list, map_distinct
from pyprof.report.perfetto.counters import memory_counters

_ROWS_AT_ONCE = 20_000  # so that the whole text is never in memory
_LONGEST_TEXT = 300  # every event repeats its texts, and a kernel's name can take kilobytes
_DEEPEST_MODULE = 8  # each level makes a stream's track taller
_TEXT_ARGUMENTS = {
    "op": "op",
    "module": "path",
    "line": "line",
    "layer": "layer",
    "phase": "phase",
    "params": "params",
    **{key: key for key in ("shape", "category", "dtype", "basis", "bound", "grid", "block", "kernel")},
}
_NUMBER_ARGUMENTS = ("step", "call", "flops", "bytes", "tflops", "gbps", "eff")
_PLACE = ["pid", "device", "lane_name"]
_SPAN = [*_PLACE, "start", "end", "name", "cat"]
_HOST = -1  # in place of a device's number


def write_timeline(priced: Capture, file: IO[bytes]) -> None:
    """Work without start times is laid end to end, and the track's name says so."""
    timed = not priced.work["start"].has_nulls()
    work = _placed(priced.work, timed)
    spans = pl.concat([_steps(priced.steps), _host_activity(priced.host), *_critical_paths(priced)])
    spans = _in_lanes(spans if timed else spans.clear())
    spans = pl.concat([spans, _module_spans(work).with_columns(lane=pl.lit(0, pl.Int64))])
    work = _in_lanes(work)
    origin = pl.concat([work["start"], spans["start"], priced.allocations["start"]]).min() or 0
    tracks = _tracks(work, spans)

    about = {"version": f"pyprof {__version__}", "origin_ns": str(origin), "measured_starts": timed}
    file.write(f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},"traceEvents":['.encode())
    file.write(",".join(f"\n{json.dumps(event)}" for event in _track_names(tracks, work, timed)).encode())
    for rows, arguments in ((spans, []), (work, _arguments(work))):
        numbers = rows.select(*_PLACE, "lane").join(tracks, [*_PLACE, "lane"], "left", maintain_order="left")
        events = rows.select(
            _fragment(rows["name"], ',\n{"ph":"X","name":'),
            _fragment(rows["cat"], ',"cat":'),
            numbers["process"],
            numbers["thread"],
            ts=pl.col("start") - origin,
            dur=pl.col("end") - pl.col("start"),
        ).hstack(arguments)
        for text in each_piece(partial(_event_text, arguments=arguments), events.iter_slices(_ROWS_AT_ONCE)):
            file.write(text)
    counters = memory_counters(priced, cast(int, origin), first_process=2 * len(tracks) + 1)
    for number, event in enumerate(counters, len(tracks)):
        file.write(f"{',' if number else ''}\n{json.dumps(event)}".encode())
    file.write(b"\n]}\n")


def _placed(work: pl.DataFrame, timed: bool) -> pl.DataFrame:
    on_cpu, duration = pl.col("kind") == "cpu", pl.col("duration").fill_null(0).clip(0)
    start = pl.col("start") if timed else duration.cum_sum() - duration
    numbered = pl.when(on_cpu).then(pl.format("thread {}", "tid")).otherwise(pl.format("stream {}", "stream"))
    placed = work.with_columns(
        pid=pl.col("pid").fill_null(0),
        device=pl.when(on_cpu).then(_HOST).otherwise(pl.col("device").fill_null(0)),
        lane_name=numbered.fill_null("work").cast(TEXT),
        start=start,
        end=start + duration,
        name=pl.col("short_name").fill_null(pl.col("kind")),
        cat="kind",
    )
    return put_away(sorted_by(placed, "start"))


def _host_spans(rows: pl.DataFrame, lane_name: pl.Expr, name: pl.Expr, category: pl.Expr) -> pl.DataFrame:
    return (
        rows.filter(pl.col("end") >= pl.col("start"))
        .with_columns(
            pid=pl.col("pid").fill_null(0),
            device=pl.lit(_HOST, pl.Int64),
            lane_name=lane_name.cast(TEXT),
            name=name.cast(TEXT),
            cat=category.cast(TEXT),
        )
        .select(_SPAN)
        .sort("start")
    )


def _steps(steps: pl.DataFrame) -> pl.DataFrame:
    name = pl.format("step {}{}", "step", pl.when("partial").then(pl.lit(" (partial)")).otherwise(pl.lit("")))
    return _host_spans(steps, pl.lit("steps"), name, pl.lit("step"))


def _host_activity(host: pl.DataFrame) -> pl.DataFrame:
    name = pl.concat_str(pl.col("name", "op", "line").cast(pl.String), separator=" · ", ignore_nulls=True)
    return _host_spans(
        host, pl.format("thread {} waits", pl.col("tid").fill_null(0)), name, pl.col("activity")
    )


def _critical_paths(priced: Capture) -> Iterator[pl.DataFrame]:
    for rank in File(priced, Request(), None).ranks:
        if rank.activities:
            spans = path_spans(rank).with_columns(pid=pl.lit(rank.key[1], pl.Int64))
            yield _host_spans(spans, pl.lit("critical path"), pl.col("name"), pl.lit("critical"))


def _module_spans(work: pl.DataFrame) -> pl.DataFrame:
    """One span for each run of a stream's work inside a module, at each depth, outermost first."""
    rows = work.select(*_PLACE, "start", "end", "path", "dir").sort(_PLACE, maintain_order=True)
    # Where kernels overlap, spans stop at the next one's start, so that they nest.
    rows = rows.with_columns(end=pl.min_horizontal("end", pl.col("start").shift(-1).over(_PLACE)))
    deepest = max((path.count(".") + 1 for path in rows["path"].drop_nulls().unique()), default=0)
    levels = [work.select(_SPAN).clear()]
    for depth in range(1, min(deepest, _DEEPEST_MODULE) + 1):
        named = rows.with_columns(name=map_distinct(rows["path"], _prefix_at(depth)))
        levels.append(
            named.with_columns(run=pl.struct(*_PLACE, "name", "dir").rle_id())
            .drop_nulls("name")
            .group_by("run", maintain_order=True)
            .agg(pl.col(*_PLACE, "name", "dir", "start").first(), pl.col("end").last())
            .with_columns(
                lane_name=pl.format("{} modules", "lane_name").cast(TEXT),
                name=pl.when(pl.col("dir") == "bprop")
                .then(pl.format("{} (backward)", "name").cast(TEXT))
                .otherwise("name"),
                cat=pl.lit("module", TEXT),
            )
            .select(_SPAN)
        )
    return pl.concat(levels).sort("start", maintain_order=True)


def _prefix_at(depth: int) -> Callable[[str | None], str | None]:
    def prefix(path: str | None) -> str | None:
        parts = path.split(".") if path else []
        return ".".join(parts[:depth]) if len(parts) >= depth else None

    return prefix


def _in_lanes(rows: pl.DataFrame) -> pl.DataFrame:
    """Perfetto drops a slice that partly overlaps another on its track, so those get further tracks."""
    overlaps = pl.col("start") < pl.col("end").cum_max().shift()
    crowded = rows.select((overlaps | overlaps.shift(-1)).over(_PLACE).fill_null(False)).to_series()
    busy: dict[int, list[tuple[int, int]]] = {}
    free: dict[int, list[int]] = {}
    lanes = []
    for place, start, end in (
        rows.select(pl.struct(_PLACE).hash(), "start", "end").filter(crowded).iter_rows()
    ):
        running, unused = busy.setdefault(place, []), free.setdefault(place, [])
        while running and running[0][0] <= start:
            heapq.heappush(unused, heapq.heappop(running)[1])
        lanes.append(heapq.heappop(unused) if unused else len(running))
        heapq.heappush(running, (end, lanes[-1]))
    column = pl.zeros(rows.height, pl.Int64, eager=True)
    return rows.with_columns(lane=column.scatter(crowded.arg_true(), lanes) if lanes else column)


def _tracks(work: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Numbers the tracks in the order shown: steps, then each stream under its modules."""
    name = pl.col("lane_name").cast(pl.String)
    stem = name.str.strip_suffix(" modules")
    return (
        pl.concat([rows.select(*_PLACE, "lane").unique() for rows in (work, spans)])
        .sort("pid", "device", stem.str.len_chars(), stem, name == stem, "lane")
        .with_columns(process=pl.struct("pid", "device").rle_id() + 1)
        .with_columns(thread=pl.int_range(1, pl.len() + 1) + pl.col("process").max())
    )


def _track_names(tracks: pl.DataFrame, work: pl.DataFrame, timed: bool) -> Iterator[dict[str, Any]]:
    def metadata(kind: str, track: dict[str, Any], **arguments: object) -> dict[str, Any]:
        return {"ph": "M", "name": kind, "pid": track["process"], "tid": track["thread"], "args": arguments}

    ranks = dict(work.select("pid", "rank").drop_nulls().unique().iter_rows())
    gpus = {
        (pid, device): gpu for pid, device, gpu in work.select("pid", "device", "gpu").unique().iter_rows()
    }
    for track in tracks.unique("process", keep="first", maintain_order=True).iter_rows(named=True):
        pid, device = track["pid"], track["device"]
        words = [
            f"rank {ranks[pid]}" if pid in ranks else f"process {pid}" if pid else "",
            "host" if device == _HOST else f"GPU {device} {Gpu.decode(gpus.get((pid, device))).name}".strip(),
            "" if timed else "laid end to end: start times were not recorded",
        ]
        yield metadata("process_name", track, name=printable(", ".join(filter(None, words))))
        yield metadata("process_sort_index", track, sort_index=track["process"])
    for track in tracks.iter_rows(named=True):
        overflow = f" (overlap {track['lane']})" if track["lane"] else ""
        yield metadata("thread_name", track, name=track["lane_name"] + overflow)
        yield metadata("thread_sort_index", track, sort_index=track["thread"])


def _fragment(column: pl.Series, lead: str, wording: Callable[[str], str] = str) -> pl.Series:
    def quoted(cell: str | None) -> str | None:
        if cell is None:
            return None
        text = wording(cell)
        return lead + json.dumps(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…")

    return map_distinct(column, quoted)


def _arguments(work: pl.DataFrame) -> list[pl.Series]:
    def layers(cell: str) -> str:
        return ":".join(decode_list(cell))

    texts = [
        _fragment(work[column], f'"{key}":', layers if key == "layer" else str).alias(key)
        for key, column in _TEXT_ARGUMENTS.items()
    ]
    numbers = [work[key] for key in _NUMBER_ARGUMENTS]
    return texts + [column.round_sig_figs(4) if column.dtype.is_float() else column for column in numbers]


def _event_text(events: pl.DataFrame, arguments: list[pl.Series]) -> bytes:
    def microseconds(name: str) -> pl.Expr:
        return pl.format("{}.{}", pl.col(name) // 1000, (pl.col(name) % 1000).cast(pl.String).str.zfill(3))

    pairs = [
        pl.col(column.name).cast(pl.String)
        if column.dtype == TEXT
        else pl.lit(f'"{column.name}":') + pl.col(column.name).cast(pl.String)
        for column in arguments
    ]
    details = pl.concat_str(pairs, separator=",", ignore_nulls=True) if pairs else pl.lit("")
    text = pl.concat_str(
        pl.col("name", "cat").cast(pl.String),
        pl.format(
            ',"pid":{},"tid":{},"ts":{},"dur":{}', "process", "thread", *map(microseconds, ("ts", "dur"))
        ),
        pl.lit(',"args":{'),
        details,
        pl.lit("}}"),
    )
    return events.select(text.str.join("").cast(pl.Binary)).item()
