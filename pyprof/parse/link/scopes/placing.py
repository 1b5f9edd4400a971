"""Gives host events, such as waits and allocations, an op, module and line in the same way as launches."""

import polars as pl

from pyprof.model.tables import Schema, conform
from pyprof.parse.link.columns import ROWS
from pyprof.parse.link.scopes.attribution import Attributor
from pyprof.parse.link.scopes.phases import PHASE_COLUMNS, with_phases


def placed(table: pl.DataFrame, schema: Schema, attributor: Attributor, work: pl.DataFrame) -> pl.DataFrame:
    """Add `op`, and the schema's other columns of attribution, to rows with `pid`, `tid`, `start` and perhaps
    `end`.
    """
    if table.is_empty():
        return conform(table, schema)
    places = attributor.of(table)
    if "phase" in schema:  # outside modules, it depends on the work before and after
        moments = conform(places.with_columns(table["pid"], moment=table["start"]), ROWS)
        both = pl.concat(conform(rows, ROWS).select(PHASE_COLUMNS) for rows in (moments, work))
        places = places.with_columns(with_phases(both)["phase"].head(len(table)))
    places = places.rename({"outer_op": "op"})
    return conform(table.with_columns(column for column in places if column.name in schema), schema)
