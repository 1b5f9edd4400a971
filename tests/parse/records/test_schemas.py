"""The record formats follow the schemas, and open what other releases and other programs have saved."""

import ast
import json
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pyprof.model.errors import InputError
from pyprof.model.facts import Facts
from pyprof.model.tables import SIDE_TABLES, TEXT, WORK, Capture, SideTable, conform
from pyprof.parse.reading import read
from pyprof.parse.records import description, jsonl, writing
from pyprof.parse.records.fields import DICT_KEYS

FIXTURES = Path(__file__).with_name("fixtures")
EPOCH = 1_712_345_678_901_234_567
EVERY_TYPE = {"a": TEXT, "b": pl.Int64, "c": pl.Boolean, "d": pl.Float64, "e": pl.List(pl.Int64)}
CHECKED = {
    "kind": "memcpy",
    "duration": 5,
    "gpu": '{"name":"A100","sm_count":108}',
    "ops": '[{"op":"aten::mm","kwargs":{"start":1,"pid":null}}]',
    "forward_ops": '[{"op":"aten::t"}]',
    "markers": json.dumps(["{'op': 'mm', 'shape': (1,)}"]),
    **dict.fromkeys(("layer", "ranges", "trace"), '["None (True)"]'),
    **dict.fromkeys(("grid", "block", "alt_seq"), "4,2,1"),
}
every_format = pytest.mark.parametrize("suffix", writing.SUFFIXES)


def filled(schema, rows, **given):
    def value(name, dtype, row):
        if dtype == pl.List:
            return [row]
        by_type = {pl.Int64: EPOCH + row, pl.Boolean: row % 2 == 0, pl.Float64: row + 0.5}
        return given.get(name, by_type.get(dtype, f"{name}'s é\n{row % 3}"))

    columns = {name: [value(name, dtype, row) for row in range(rows)] for name, dtype in schema.items()}
    return conform(columns, schema)


def full_capture(rows=3, side_rows=5, kind=Capture):
    tables = {name: filled(table.schema, side_rows) for name, table in SIDE_TABLES.items()}
    return kind("made", "torch", filled(WORK, rows, **CHECKED), **tables, facts=Facts(world_size=2))


def assert_same(got, wanted):
    assert (got.format, got.facts, got.warnings) == (wanted.format, wanted.facts, wanted.warnings)
    for name in ("work", *SIDE_TABLES):
        assert_frame_equal(getattr(got, name), getattr(wanted, name))


@pytest.fixture
def save(tmp_path):
    def save(capture, suffix):
        writing.write(capture, tmp_path / f"out{suffix}")
        return tmp_path / f"out{suffix}"

    return save


def edit(path, change):
    """Saves the file again with `change` made to its list of records."""
    if path.suffix == ".parquet":
        pl.DataFrame(change(pl.read_parquet(path).to_dicts()), infer_schema_length=None).write_parquet(path)
    else:
        load, dump = (ast.literal_eval, repr) if path.suffix == ".dict" else (json.loads, json.dumps)
        records = change([load(line) for line in path.read_text().splitlines()])
        path.write_text("".join(f"{dump(record)}\n" for record in records))
    return path


def without(*keys):
    return lambda records: [{key: value for key, value in row.items() if key not in keys} for row in records]


@dataclass(frozen=True)
class LaterCapture(Capture):
    later: pl.DataFrame | None = None


def grow_schemas(patch):
    for name, dtype in EVERY_TYPE.items():
        for schema in (WORK, *(table.schema for table in SIDE_TABLES.values())):
            patch.setitem(schema, name, dtype)
    patch.setitem(SIDE_TABLES, "later", SideTable(EVERY_TYPE, ("b",)))
    patch.setattr(description, "Capture", LaterCapture)


@every_format
@pytest.mark.parametrize(("rows", "side_rows"), [(1, 0), (3, 5), (3, 1000), (9, 450)])
def test_every_column_of_every_table_comes_back(save, suffix, rows, side_rows):
    capture = full_capture(rows, side_rows)
    path = save(capture, suffix)
    assert_same(read(path), capture)
    assert len(pl.read_parquet(path) if suffix == ".parquet" else path.read_text().splitlines()) == rows


def test_parquet_keeps_side_tables_without_work(save):
    capture = full_capture(rows=0)
    assert_same(read(save(capture, ".parquet")), capture)


@every_format
def test_new_columns_and_tables_need_only_a_schema(save, suffix, monkeypatch):
    grow_schemas(monkeypatch)
    capture = full_capture(kind=LaterCapture)
    assert_same(read(save(capture, suffix)), capture)


@every_format
def test_unknown_columns_tables_and_facts_are_passed_over(save, suffix):
    with pytest.MonkeyPatch.context() as patch:
        grow_schemas(patch)
        path = save(replace(full_capture(kind=LaterCapture), facts={"world_size": 2, "new": [1]}), suffix)
    assert_same(read(path), full_capture())


@every_format
def test_columns_that_came_later_than_a_file_are_null(save, suffix, monkeypatch):
    capture = full_capture()
    path = save(capture, suffix)
    grow_schemas(monkeypatch)
    again = read(path)
    assert not again.warnings and again.later.is_empty()
    assert_frame_equal(again.work, conform(capture.work, WORK))
    for name in SIDE_TABLES.keys() - {"later"}:
        assert_frame_equal(getattr(again, name), conform(getattr(capture, name), SIDE_TABLES[name].schema))


@every_format
def test_any_column_may_be_missing_or_is_named(save, suffix):
    capture = full_capture()
    for name in ("start", "ops", "calls", "seqs", "grid", "phase", "gpu", "duration"):
        key = DICT_KEYS.get(name, name) if suffix == ".dict" else name
        path = edit(save(capture, suffix), without(key))
        if name == "duration":
            with pytest.raises(InputError, match="without `duration`"):
                read(path)
        else:
            again = read(path)
            assert again.work["duration"].to_list() == [5, 5, 5]
            assert bool(again.warnings) == (name in ("ops", "calls"))


@every_format
def test_copy_columns_come_from_the_name_only_if_the_file_lacks_them(save, suffix):
    capture = full_capture(rows=1)
    work = capture.work.with_columns(
        kernel=pl.lit("Memcpy HtoD (Pageable -> Device)"), copy_direction=None, copy_pageable=False
    )
    path = save(replace(capture, work=conform(work, WORK)), suffix)
    columns = ("copy_direction", "copy_pageable")
    assert read(path).work.select(columns).row(0) == (None, False)
    assert read(edit(path, without(*columns))).work.select(columns).row(0) == ("HtoD", True)


@every_format
def test_a_lost_piece_of_a_side_table_is_counted(save, suffix):
    path = edit(save(full_capture(3, 900), suffix), lambda records: records[:2])
    assert read(path).warnings["a row of the capture's allocations is missing or unusable"] == 300


def test_parquet_that_was_saved_again_without_metadata_or_categories(save):
    capture = full_capture()
    path = save(capture, ".parquet")
    pl.read_parquet(path).cast({pl.Categorical: pl.String}).write_parquet(path, row_group_size=2)
    assert_same(read(path), capture)


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_floats_are_integers_again_unless_they_lost_digits(save, suffix):
    floats = {"duration": 5.0, "launch_end": float(EPOCH), "alt_seq": 12.0, "line_is_def": 1.0}
    again = read(edit(save(full_capture(), suffix), lambda records: [row | floats for row in records]))
    assert again.work.select(*floats).rows() == [(5, None, "12", True)] * 3
    assert again.warnings.lines() == ["`launch_end` was saved as floats that lost digits, so it is unknown"]


@pytest.mark.parametrize("suffix", [".dict", ".jsonl"])
def test_a_gpu_without_a_name(cli, save, suffix):
    gpu = {"gpu": {"name": None, "sm_count": 4, "later": 1}}
    path = edit(
        save(read(FIXTURES / "format-1.dict"), suffix), lambda records: [row | gpu for row in records]
    )
    assert read(path).work["gpu"].to_list() == ['{"sm_count":4}'] * 4
    assert cli("summary", path).returncode == 0


@pytest.mark.parametrize("suffix", [".dict", ".jsonl"])
def test_a_line_with_too_many_values_is_refused(save, suffix, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE_VALUES", 5000)
    path = edit(save(full_capture(), suffix), lambda records: [records[0] | {"calls": [1] * 5000}])
    with pytest.raises(InputError, match="limit of 5,000 values"):
        read(path)


@every_format
def test_a_full_disk_is_one_line(cli, tmp_path, suffix):
    (tmp_path / f"out{suffix}").symlink_to("/dev/full")
    result = cli("parse", FIXTURES / "format-1.dict", "-o", tmp_path / f"out{suffix}")
    assert result.returncode == 1 and "No space left" in result.stderr
