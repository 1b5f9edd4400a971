"""Writes rows as lines of text.

A `.dict` line has PyProf's 19 keys in their order, and then ours. A `.jsonl` line has the table's columns.
"""

import json
from collections.abc import Callable
from typing import Any

import polars as pl

from pyprof.model.signature import decode_ops
from pyprof.model.tables import TEXT, WORK, decode_list, map_distinct
from pyprof.parse.records.fields import DICT_KEYS, NESTED, VERSION, VERSION_KEY

_MODULE_MARKER = "'strRepr'"
_NUMBERS = (pl.Int64, pl.List(pl.Int64))


def json_lines(work: pl.DataFrame) -> pl.Series:
    parts = [pl.lit(f'{{"{VERSION_KEY}":{VERSION}')]
    for name in WORK:
        value = pl.col(name).fill_null("null") if name in NESTED else _spelt(work[name], json.dumps, ",")
        parts += [pl.lit(f',"{name}":'), value]
    return work.select(pl.concat_str([*parts, pl.lit("}")])).to_series()


def dict_lines(work: pl.DataFrame) -> pl.Series:
    def literal(column: str, value_of: Callable[[Any], object]) -> pl.Expr:
        return _spelt(work[column], lambda cell: ascii(value_of(cell)))

    def markers(modules: bool) -> Callable[[str | None], list[str]]:
        return lambda cell: [text for text in decode_list(cell) if (_MODULE_MARKER in text) == modules]

    sizeless = _without_tensor_sizes(work["ops"])
    values = {
        "kShortName": _spelt(work["short_name"]),
        "kDuration": _spelt(work["duration"]),
        "layer": literal("layer", decode_list),
        "trace": literal("trace", decode_list),
        "reprMarkers": literal("markers", markers(modules=True)),
        "marker": literal("markers", markers(modules=False)),
        "seqMarker": _sequence_markers(work, sizeless),
        "seqId": _number_list("seq"),
        "subSeqId": _spelt(work["sub"]),
        "altSeqId": _number_list("alt_seq"),
        "dir": _spelt(work["dir"]),
        "mod": _spelt(sizeless, lambda cell: ascii(_named_ops(cell)[0])),
        "op": _spelt(sizeless, lambda cell: ascii(_named_ops(cell)[1])),
        **{key: _spelt(work[key]) for key in ("tid", "device", "stream")},
        **{key: literal(key, _dimensions) for key in ("grid", "block")},
        "kLongName": _spelt(work["kernel"]),
        VERSION_KEY: pl.lit(str(VERSION)),
    }
    # Numbers change from row to row. They come last, so that a reader can decode the rest once.
    for name in sorted(WORK, key=lambda name: WORK[name] in _NUMBERS):
        key = DICT_KEYS.get(name, name)
        if key not in values and name != "markers":
            values[key] = (
                literal(name, lambda cell: cell and json.loads(cell))
                if name in NESTED
                else _spelt(work[name])
            )
    parts: list[pl.Expr] = []
    for key, value in values.items():
        parts += [pl.lit(f"{', ' if parts else '{'}{key!r}: "), value]
    return work.select(pl.concat_str([*parts, pl.lit("}")])).to_series()


def _spelt(column: pl.Series, spell: Callable[[Any], str] = ascii, comma: str = ", ") -> pl.Expr:
    """Write each value as text. It is ASCII, so that a shell that re-encodes redirected output cannot damage it."""
    if column.dtype == pl.Int64:
        return pl.col(column.name).cast(pl.String).fill_null(spell(None))
    if column.dtype in _NUMBERS:
        items = pl.col(column.name).cast(pl.List(pl.String)).list.join(comma)
        return pl.format("[{}]", items).fill_null(spell(None))
    if column.dtype in (TEXT, pl.Boolean):
        return pl.lit(map_distinct(column, spell, pl.String))
    return pl.lit(pl.Series(map(spell, column.to_list())))


def _number_list(column: str) -> pl.Expr:
    return pl.format(
        "[{}]", pl.col(column).cast(pl.String).str.replace_all(",", ", ", literal=True).fill_null("")
    )


def _dimensions(cell: str | None) -> tuple[int, ...] | None:
    return tuple(map(int, cell.split(","))) if cell else None


def _without_tensor_sizes(ops: pl.Series) -> pl.Series:
    """The same ops, with far fewer distinct cells to decode where shapes are dynamic."""
    return ops.cast(pl.String).str.replace_all(r'"([ts])":\[[0-9,]*\]', '"$1":[]').cast(TEXT)


def _named_ops(cell: str | None) -> tuple[list[str], list[str]]:
    """PyProf's `mod` and `op`: its own markers if there are any, else torch's ops."""
    ops = decode_ops(cell)
    if marked := [op for op in ops if op.source == "pyprof"]:
        return [str(op.fact("mod")) for op in marked], [op.op for op in marked]
    spaces = [op.op.partition("::")[0] if "::" in op.op else "na" for op in ops]
    return spaces, [op.op.removeprefix("aten::") for op in ops]


def _sequence_markers(work: pl.DataFrame, ops: pl.Series) -> pl.Expr:
    """`['MulBackward0, seq = 12', 'aten::mul, seq = 40']`, outermost first."""
    quoted = map_distinct(
        ops, lambda cell: [_open_quote(op.op) for op in decode_ops(cell)], pl.List(pl.String)
    )
    calls = (
        work.select(row=pl.int_range(pl.len()), name=quoted, seq="seqs").drop_nulls().explode("name", "seq")
    )
    in_node = pl.col("node").is_not_null() & (pl.col("phase") != "recompute")
    nodes = work.select(
        row=pl.int_range(pl.len()), name=map_distinct(work["node"], _open_quote, pl.String), seq="seq"
    )
    numbered = pl.concat([nodes.filter(work.select(in_node).to_series()), calls]).filter(pl.col("seq") >= 0)
    texts = numbered.group_by("row").agg(text=pl.format("{}, seq = {}'", "name", "seq"))
    joined = nodes.select("row").join(texts, "row", "left", maintain_order="left")["text"]
    return pl.format("[{}]", joined.list.join(", ").fill_null(""))


def _open_quote(name: str | None) -> str:
    """The name as a single-quoted literal that is still open."""
    return ascii(f'{name}"')[:-2]
