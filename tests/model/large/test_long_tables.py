"""Each function for long tables against plain Polars, with windows of a few rows."""

import shutil
import tempfile
import threading
import time

import numpy as np
import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from pyprof.model.large import scratch, windows
from pyprof.model.large.piles import is_put_away
from pyprof.model.tables import TEXT, map_distinct, rows_at
from tests.small_windows import windows_of

SCHEMA = {
    "number": pl.Int64,
    "small": pl.Int32,
    "share": pl.Float64,
    "text": TEXT,
    "calls": pl.List(pl.Int64),
    "flag": pl.Boolean,
    "string": pl.String,
}
VALUES = (
    st.integers(-(2**62), 2**62),
    st.integers(0, 2),
    st.floats(allow_nan=False),
    st.sampled_from(["", "a", "é", "mm"]),
    st.lists(st.integers(-1, 9), max_size=3),
    st.booleans(),
    st.text("ab", max_size=2),
)
TABLES = st.lists(st.tuples(*(st.none() | value for value in VALUES)), max_size=12).map(
    lambda rows: pl.DataFrame(rows, SCHEMA, orient="row")
)
SIZES = st.integers(1, 5)
NUMBERS = pl.DataFrame({"number": range(10)})


@given(TABLES, SIZES)
def test_a_table_in_scratch_files_is_the_same_table(table, size):
    with windows_of(size):
        stored = windows.put_away(table)
    assert stored.schema == table.schema
    assert stored.rows() == table.rows()
    assert len(table) <= size or all(map(is_put_away, stored))


@given(TABLES, SIZES)
def test_sorting_filtering_and_parting(table, size):
    with windows_of(size):
        assert_frame_equal(
            windows.sorted_by(table, "small", "number"), table.sort("small", "number", maintain_order=True)
        )
        assert_frame_equal(windows.filtered(table, pl.col("flag")), table.filter("flag"))
        parts = [part.rows() for _, part in windows.parts_by(table, "small")]
    assert parts == [part.rows() for part in table.partition_by("small")]


@given(TABLES, SIZES, st.lists(st.integers(-1, 11), max_size=12))
def test_new_columns_and_gathered_rows(table, size, places):
    columns = {"number": pl.col("small") + 1, "constant": pl.lit(7)}
    places = [place for place in places if place < len(table)]
    with windows_of(size):
        assert_frame_equal(windows.with_columns(table, **columns), table.with_columns(**columns))
        gathered = rows_at(table, np.array(places, int))
        spelt = [map_distinct(table[name], repr).to_list() for name in ("text", "small")]
    assert gathered.rows() == [table.row(place) if place >= 0 else (None,) * table.width for place in places]
    assert spelt == [list(map(repr, table[name])) for name in ("text", "small")]


def test_a_disk_that_fills_up_leaves_the_table_in_memory(monkeypatch):
    usage = shutil.disk_usage(tempfile.gettempdir())
    free = iter([2**40, 2**40])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=next(free, 1000)))
    with windows_of(2):
        table = windows.put_away(NUMBERS)
    assert table.rows() == NUMBERS.rows()
    assert not is_put_away(table["number"])


def test_without_a_temporary_folder_the_table_stays_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with windows_of(2):
        assert windows.put_away(NUMBERS).rows() == NUMBERS.rows()


@pytest.mark.parametrize(("highest", "in_files"), [(1000, "all"), (100, "some")])
def test_many_columns_leave_room_to_open_other_files(python, highest, in_files):
    pytest.importorskip("resource")
    script = f"""
import resource, polars as pl
from pyprof.model.large import piles, windows
piles.MOST_ROWS_IN_MEMORY = windows.WINDOW_ROWS = 2
resource.setrlimit(resource.RLIMIT_NOFILE, (100, {highest}))
table = windows.put_away(pl.DataFrame({{f"c{{n}}": range(5) for n in range(300)}}))
others = [open(pl.__file__) for _ in range(50)]
put_away = list(map(piles.is_put_away, table))
print(sum(table.sum().row(0)), "all" if all(put_away) else "some" if any(put_away) else "none")
"""
    assert python("-c", script).stdout.split() == ["3000", in_files]


def test_scratch_files_have_no_name_and_close_with_their_table(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def open_files():
        return [each for each in psutil.Process().memory_maps() if each.path.startswith(str(tmp_path))]

    if not psutil.LINUX:
        pytest.skip("needs Linux's list of a process's mapped files")
    with windows_of(2):
        table = windows.put_away(NUMBERS)
    assert len(open_files()) == 1
    assert list(tmp_path.iterdir()) == []
    del table
    wait_until(lambda: not open_files())


def test_pages_that_were_read_leave_the_process(monkeypatch, tmp_path):
    if not psutil.LINUX:
        pytest.skip("needs Linux's list of a process's mapped files")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(scratch, "_MOST_RESIDENT_BYTES", 1_000_000)
    column = windows.array_put_away(np.ones(5_000_000, np.int64))

    def resident():
        return sum(each.rss for each in psutil.Process().memory_maps() if each.path.startswith(str(tmp_path)))

    def is_released_after_reading():
        assert column.sum() == 5_000_000
        time.sleep(0.02)
        return resident() < column.nbytes / 2

    wait_until(is_released_after_reading)
    assert sum(thread.name == "pyprof scratch files" for thread in threading.enumerate()) == 1


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
