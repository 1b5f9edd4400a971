"""Kernels whose names differ only in long numbers, such as generated ones, need classifying only once."""

import polars as pl

from pyprof.model.tables import looked_up

# The only long numbers in `names.yaml` follow a letter: three digits, or an instruction's shape, from 16 or 88.
_AFTER_A_SIGN = r"([^A-Za-z0-9][0-9])[0-9]{2,}"
_AFTER_A_LETTER = r"([A-Za-z](?:[02-79][0-9]|1[0-57-9]|8[0-79]))[0-9]{2,}"


def stand_ins(kernels: pl.Series) -> pl.Series:
    """Replace each name by the first one that differs from it only in long numbers."""
    name = pl.col("name").cast(pl.String)
    outline = name.str.replace_all(_AFTER_A_SIGN, "${1}00").str.replace_all(_AFTER_A_LETTER, "${1}00")
    # In a mangled name, numbers are the lengths of its parts.
    outline = pl.when(name.str.starts_with("_Z")).then(name).otherwise(outline)
    names = kernels.unique(maintain_order=True).to_frame("name")
    firsts = names.with_columns(outline=outline).select("name", first=pl.col("name").first().over("outline"))
    if firsts["name"].equals(firsts["first"]):
        return kernels
    return looked_up(kernels, firsts["name"], firsts["first"])
