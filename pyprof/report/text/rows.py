"""The priced table as lines of text or CSV. Text is prepared once per distinct value."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from pyprof.model.output import printable, spreadsheet_safe
from pyprof.model.tables import TEXT, decode_list, map_distinct
from pyprof.report.text.columns import COLUMNS

_ROWS_AT_ONCE = 25_000  # output starts soon, and the whole text is never in memory
_LEAST_SHOWN_SHARE = 0.001  # the least that one decimal of a percentage can show
_SOURCES = {"sil": "duration", "altseq": "alt_seq", "kernel": "short_name"}
# What PyProf printed for nothing. Other empty cells are `-` in text and empty in CSV.
_PYPROF_BLANKS = {
    **dict.fromkeys(("seq", "altseq", "layer", "trace", "grid", "block"), "-"),
    "mod": "na",
    "tc": "na",
    "params": "na=na,",
    "op": "",
    "flops": "0",
    "bytes": "0",
    "sub": "0",
}


@dataclass(frozen=True)
class Layout:
    keys: Sequence[str]
    csv: bool = False
    widths: Sequence[int] | None = None


def table_text(work: pl.DataFrame, layout: Layout) -> Iterator[bytes]:
    """The header and the rows as UTF-8, in pieces."""
    headers = [pl.Series(str(place), [COLUMNS[key].header]) for place, key in enumerate(layout.keys)]
    yield _lines(pl.DataFrame(headers), layout, cut_numbers=True)
    cells = pl.DataFrame(_cells(work, key, layout).alias(str(place)) for place, key in enumerate(layout.keys))
    for rows in cells.iter_slices(_ROWS_AT_ONCE):
        yield _lines(rows, layout)


def cost_notes(rows: pl.DataFrame, keys: Sequence[str]) -> Iterator[str]:
    def extent(durations: pl.Series) -> str:
        share = float(durations.sum()) / max(float(rows["duration"].sum()), 1)
        percent = "under 0.1%" if share < _LEAST_SHOWN_SHARE else f"{share:.1%}"
        return f"{len(durations):,} of {rows.height:,} rows ({percent} of the time)"

    costs = [key for key in ("flops", "bytes") if key in keys]
    lacks_a_cost = pl.any_horizontal(False, pl.col(costs).is_null())
    if costs and len(unknown := rows.select(pl.col("duration").filter(lacks_a_cost)).to_series()):
        yield f"the cost of {extent(unknown)} is unknown and prints as 0; `--explain ROW` says why"
    if "eff" in keys and len(above := rows["duration"].filter(rows["eff"] > 1)):
        yield f"{extent(above)} are above the device's peak: their data came from a cache, or the kernel saves work"


def _cells(work: pl.DataFrame, key: str, layout: Layout) -> pl.Series:
    if key == "idx":
        return pl.int_range(1, work.height + 1, eager=True)
    column = work[_SOURCES.get(key, key)]
    if key == "op" and column.has_nulls():
        innermost_range = map_distinct(work["ranges"], lambda cell: "".join(decode_list(cell)[-1:]))
        column = column.fill_null(innermost_range)
    if column.dtype == TEXT:
        wording, safe = _wording(key, layout), spreadsheet_safe if layout.csv else printable
        return map_distinct(column, lambda cell: safe(wording(cell)) or None if cell else None)
    if column.dtype.is_float():
        return column.round(4) if key == "eff" else column.round_sig_figs(4).round(7)
    return column


def _wording(key: str, layout: Layout) -> Callable[[str], str]:
    if key == "layer":
        return lambda cell: ":".join(decode_list(cell))
    if key == "trace" and layout.widths:
        return lambda cell: _without_folder("".join(decode_list(cell)[-1:]))
    if key == "trace":
        return lambda cell: ",".join(decode_list(cell))
    if key == "line" and layout.widths:
        return _without_folder
    if key == "path" and layout.widths:  # its end says the most
        return lambda cell: cell[-COLUMNS[key].width :]
    if key in ("kernel", "params"):
        return lambda cell: cell.replace(" ", "_")
    return str


def _without_folder(frame: str) -> str:
    return re.split(r"[/\\]", frame)[-1]


def _lines(cells: pl.DataFrame, layout: Layout, cut_numbers: bool = False) -> bytes:
    texts = []
    for place, key in enumerate(layout.keys):
        text = pl.nth(place).cast(pl.String).fill_null(_PYPROF_BLANKS.get(key, "" if layout.csv else "-"))
        if layout.widths:
            width, is_number = layout.widths[place], COLUMNS[key].is_number
            text = text.str.head(width) if cut_numbers or not is_number else text
            text = text.str.pad_start(width) if is_number else text.str.pad_end(width)
        texts.append(text)
    buffer = io.BytesIO()
    cells.select(texts).write_csv(
        buffer,
        include_header=False,
        separator="," if layout.csv else " ",
        quote_style="always" if layout.csv else "never",
        line_terminator=" \n" if layout.widths else "\n",
    )
    return buffer.getvalue()
