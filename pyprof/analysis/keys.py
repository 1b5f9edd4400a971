"""What each key groups rows by, and how it names a group."""

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from pyprof.analysis.numbered_ranges import FOLDED_RANGES
from pyprof.analysis.rows import IS_NAMED_BY_KERNEL
from pyprof.model.tables import decode_list

Name = tuple[str, str | None]  # with a shape, or under two keys with the second one's name


def _op_name(op: str | None, kernel: str | None, named_dtype: str | None) -> str:
    """`named_dtype` is None unless the op is read from a kernel's name, and empty if that has no dtype."""
    if op and named_dtype is not None:
        words = " + ".join(part.replace("_", " ").strip() for part in op.split("+"))
        return f"{words} ({named_dtype})" if named_dtype else words
    if not op and kernel and kernel.startswith(("Memcpy", "Memset")):  # its name says all that an op would
        return kernel
    return op or f"(no op) {kernel or ''}".rstrip()


def _unless_known(column: str, fallback: pl.Expr) -> pl.Expr:
    return pl.when(pl.col(column).is_null()).then(fallback)


def _path_name(path: str | None, phase: str | None) -> str:
    return path or (f"({phase})" if phase in ("optimizer", "data") else "(no module)")


def _line_name(line: str | None, is_def: bool | None) -> str:
    return f"{line} (def)" if line and is_def else line or "(no line)"


def _layer_name(layer: str | None, ranges: str | None) -> str:
    return "/".join(decode_list(layer) or decode_list(ranges)) or "(no layer)"


_KERNEL_WITHOUT_OP = _unless_known("op", pl.coalesce("short_name", "kernel"))
_NAMED_DTYPE = pl.when(IS_NAMED_BY_KERNEL).then(pl.col("dtype").fill_null(""))
# The first records have the class only in PyProf's column.
_CLASS = pl.when(pl.col("path").is_not_null()).then(pl.coalesce("module_class", "mod"))
_KEYS: dict[str, tuple[list[Any], Callable[..., str]]] = {
    "op": (["op", _KERNEL_WITHOUT_OP, _NAMED_DTYPE], _op_name),
    "shape": (["op", _KERNEL_WITHOUT_OP, _NAMED_DTYPE, "shape"], lambda *values: _op_name(*values[:-1])),
    "path": (["path", _unless_known("path", pl.col("phase"))], _path_name),
    "class": ([_CLASS, _unless_known("path", pl.col("phase"))], _path_name),
    "layer": (["layer", FOLDED_RANGES], _layer_name),
    "line": (["line", "line_is_def"], _line_name),
    "kernel": (["kernel"], lambda kernel: kernel or "(no name)"),
    "category": (["category"], lambda category: category or "other"),
    "dtype": (["dtype"], lambda dtype: dtype or "(no dtype)"),
    "phase": (["phase"], lambda phase: phase or "other"),
    "step": (["step"], lambda step: "(no step)" if step is None else str(step)),
}


class Keying(NamedTuple):
    columns: dict[str, Any]  # to select
    name: Callable[[tuple[Any, ...]], Name]  # of their values


def keying(key: str, rank: str) -> Keying:
    """How to group rows by `key`, which may be two keys with a comma. `rank` names the rows' process."""
    first, _, second = key.partition(",")
    columns, name = _one_key(first, rank)
    if not second:
        return Keying(_numbered(columns), name)
    more, other_name = _one_key(second, rank)
    count = len(columns)
    return Keying(
        _numbered(columns + more),
        lambda values: (label_of(name(values[:count])), label_of(other_name(values[count:]))),
    )


def _one_key(key: str, rank: str) -> tuple[list[Any], Callable[[tuple[Any, ...]], Name]]:
    if key == "rank":
        return [pl.repeat(True, pl.len())], lambda _: (rank.removeprefix("rank "), None)
    columns, naming = _KEYS[key]
    return columns, lambda values: (naming(*values), values[-1] if key == "shape" else None)


def _numbered(columns: list[Any]) -> dict[str, Any]:
    return {f"key{index}": column for index, column in enumerate(columns)}


def columns_of(key: str) -> set[str]:
    """The columns that grouping by `key` reads."""
    parts = keying(key, "").columns.values()
    return {name for part in parts for name in ([part] if isinstance(part, str) else part.meta.root_names())}


def label_of(name: Name) -> str:
    return " ".join(filter(None, name))


def names_of(rows: pl.DataFrame, key: str, rank: str) -> tuple[list[Name], pl.Series]:
    """The rows' groups, and each row's place among them. Two of the groups can have one name."""
    columns, name = keying(key, rank)
    keyed = rows.select(**columns)
    distinct = keyed.unique(maintain_order=True)
    places = keyed.join(
        distinct.with_row_index(), keyed.columns, "left", nulls_equal=True, maintain_order="left"
    )
    return list(map(name, distinct.iter_rows())), places["index"]
