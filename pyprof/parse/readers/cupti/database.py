"""Read-only, columnar access to a profiler's SQLite file."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import numpy as np
import polars as pl

from pyprof.model.errors import InputError
from pyprof.model.large.piles import Pile
from pyprof.model.large.windows import by_windows
from pyprof.model.progress import progress
from pyprof.model.tables import TEXT, conform
from pyprof.model.threads import in_order

BATCH_ROWS = 100_000
MAX_THREADS = 8
CACHED_PAGES = 16  # a scan reads each page once, and a small cache stays in the processor's


class Database:
    def __init__(self, connection: sqlite3.Connection, uri: str) -> None:
        self._connection = connection
        self._uri = uri
        # Views and virtual tables are code from the file, so they count as absent.
        real = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        self.tables = {name for (name,) in connection.execute(real)}

    def columns(self, table: str) -> set[str]:
        if table not in self.tables:
            return set()
        return {
            name for (name,) in self._connection.execute("SELECT name FROM pragma_table_info(?)", (table,))
        }

    def rows(self, table: str) -> list[dict[str, Any]]:
        """A small table's rows."""
        if table not in self.tables:
            return []
        cursor = self._connection.execute(f"SELECT * FROM {table}")
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]

    def scan(
        self,
        table: str,
        integers: str,
        texts: Mapping[str, str] | None = None,
        *,
        computed: Mapping[str, str] | None = None,
        where: str = "1",
        reduce: Callable[[pl.DataFrame], pl.DataFrame] = lambda batch: batch,
    ) -> pl.DataFrame:
        """The named integer columns, null where the table lacks one, and `texts` as SQL expressions.

        `computed` gives SQL for some of the integers.
        Batches are read and reduced on several threads, so no table is ever in memory unreduced.
        """
        texts = texts or {}
        schema = dict.fromkeys(integers.split(), pl.Int64) | dict.fromkeys(texts, pl.String)
        have = self.columns(table)
        selected = [f'"{name}"' for name in integers.split() if name in have]
        selected += [f'{sql} AS "{name}"' for name, sql in {**(computed or {}), **texts}.items()]

        def read_batch(bounds: tuple[int, int]) -> pl.DataFrame:
            rows = "rowid BETWEEN {} AND {}".format(*bounds)
            batch = self._query(f"SELECT {', '.join(selected)} FROM {table} WHERE {rows} AND {where}")
            # The driver takes a column's type from its values, and SQLite allows any value anywhere.
            usable = [name for name in integers.split() if name in batch and batch[name].dtype != pl.Binary]
            batch = batch.select(
                *(_as_text(batch[name]) for name in texts), pl.col(usable).cast(pl.Int64, strict=False)
            )
            reduced = reduce(conform(batch, schema))
            # A column in the driver's memory would keep its whole batch alive, texts and all. Gathering copies it.
            return reduced.select(pl.all().gather(np.arange(len(reduced))))

        bounds = self._batch_bounds(table) if have and selected else []
        if not bounds:
            return reduce(pl.DataFrame(schema=schema))
        batches = Pile()
        with progress(table, len(bounds), "batch") as advance:
            for batch in in_order(read_batch, bounds, min(MAX_THREADS, pl.thread_pool_size())):
                batches.add(batch)
                advance(1)
        return batches.whole()

    def _batch_bounds(self, table: str) -> list[tuple[int, int]]:
        bounds: list[tuple[int, int]] = []
        following = f"SELECT min(rowid) FROM {table} WHERE rowid > ?"
        (first,) = self._connection.execute(f"SELECT min(rowid) FROM {table}").fetchone()
        while first is not None and (not bounds or first > bounds[-1][1]):
            bounds.append((first, min(first + BATCH_ROWS - 1, 2**63 - 1)))
            (first,) = self._connection.execute(following, (bounds[-1][1],)).fetchone()
        return bounds

    def _query(self, sql: str) -> pl.DataFrame:
        with (
            adbc_driver_sqlite.connect(self._uri) as database,
            adbc.AdbcConnection(database) as connection,
            adbc.AdbcStatement(connection) as statement,
        ):
            statement.set_sql_query(f"PRAGMA cache_size = {CACHED_PAGES}")
            statement.execute_update()
            statement.set_options(**{"adbc.sqlite.query.batch_rows": str(BATCH_ROWS + 1)})
            statement.set_sql_query(sql)
            return pl.DataFrame(statement.execute_query()[0])


class Strings:
    """A table of strings by id."""

    def __init__(self, database: Database, table: str, key: str) -> None:
        value = "value" if "value" in database.columns(table) else "NULL"
        known = database.scan(table, key, {"value": f"CAST({value} AS TEXT)"})
        self._known = known.select("value", id=key).unique("id").drop_nulls()

    def look_up(self, ids: pl.Series) -> pl.Series:
        used = self._known.filter(pl.col("id").is_in(ids.unique().implode()))
        used = used.with_columns(pl.col("value").cast(TEXT))
        found = by_windows(
            ids.to_frame("id"),
            lambda window: window.join(used, "id", "left", maintain_order="left").drop("id"),
        )
        return found.to_series()

    def ids_matching(self, pattern: str) -> list[int]:
        return self._known.filter(pl.col("value").str.contains(pattern))["id"].to_list()


def _as_text(column: pl.Series) -> pl.Series:
    """Decode a column, replacing invalid bytes. SQLite stores any bytes as text, and the driver does not check
    them.
    """
    raw = (column if column.dtype == pl.Binary else column.cast(pl.String)).cast(pl.Binary)
    try:
        return raw.cast(pl.String).fill_null("")
    except pl.exceptions.PolarsError:
        return pl.Series(column.name, [(text or b"").decode(errors="replace") for text in raw], pl.String)


@contextmanager
def open_database(path: Path, name: str) -> Iterator[Database]:
    # `immutable` takes no lock and leaves no file beside the input, but it would ignore a write-ahead log.
    pending = Path(f"{path}-wal")
    immutable = "" if pending.exists() and pending.stat().st_size else "&immutable=1"
    uri = f"{path.resolve().as_uri()}?mode=ro{immutable}"
    if immutable:
        _check_length(path, name)
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            yield Database(connection, uri)
    except (sqlite3.Error, adbc.Error, UnicodeDecodeError) as error:
        raise InputError(name, f"is a damaged database: {error}") from error


def _check_length(path: Path, name: str) -> None:
    with path.open("rb") as stream:
        header = stream.read(100)
    page_size = int.from_bytes(header[16:18], "big")
    stated = int.from_bytes(header[28:32], "big") * (65536 if page_size == 1 else page_size)
    stated_is_current = header[24:28] == header[92:96]
    size = os.path.getsize(path)
    if size < 100 or (stated_is_current and size < stated):
        whole = f" of {stated:,}" if size >= 100 else ""
        raise InputError(
            name, f"is a database that is cut off after {size:,}{whole} bytes; copy or export it again"
        )
