"""Ranks whose launcher sets no variables."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import pyprof
from pyprof.api import profiling
from pyprof.model.errors import PyprofError
from pyprof.recording.rank_files import Claim

SCRIPT = Path(__file__).with_name("spawned_ranks.py")
IN_A_GROUP = {
    "group.rank0.json.gz": 1,
    "group.rank1.json.gz": 2,
    "own0.json": 1,
    "own1.json": 2,
    "lone.json": 2,
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "traces").mkdir()
    return tmp_path / "traces"


def rows_multiplied(folder):
    products = {file.name: pyprof.load(file).rows.filter(op="mm") for file in folder.glob("*.json*")}
    return {name: rows["flops"].item() // (2 * 8 * 8) for name, rows in products.items()}


def test_spawned_ranks_lose_no_trace_and_keep_names_of_their_own(python, folder):
    done = python(SCRIPT, folder)
    assert done.returncode == 0, done.stderr
    assert rows_multiplied(folder) == IN_A_GROUP | {"groupless.rank0.json": 1, "groupless.rank1.json": 2}


def test_so_do_ranks_that_were_started_one_by_one(python, folder):
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda rank: python(SCRIPT, folder, rank), (0, 1)))
    assert [run.returncode for run in runs] == [0, 0], [run.stderr for run in runs]
    assert rows_multiplied(folder) == IN_A_GROUP


def write(claim, text):
    claim.own_file.write_text(text)
    claim.settle()
    return claim


def texts(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_rank_that_finished_before_the_others_began_gets_its_rank_too(folder):
    first = write(Claim(folder / "job.json", 2, b"job"), "two")
    assert (first.trace.name, texts(folder)) == ("job.json", {"job.json": "two"})
    write(Claim(folder / "job.json", 0, b"job"), "zero")
    write(Claim(folder / "job.json", 1, b"job"), "one")
    assert first.trace.name == "job.rank2.json"
    assert texts(folder) == {"job.rank0.json": "zero", "job.rank1.json": "one", "job.rank2.json": "two"}


def test_another_jobs_trace_is_not_taken_for_a_ranks(folder):
    write(Claim(folder / "job.json", 0, b"job"), "zero")
    write(Claim(folder / "job.json", 1, b"other job"), "other")
    write(Claim(folder / "job.json", 1, b"job"), "one")
    assert texts(folder) == {"job.json": "other", "job.rank1.json": "one"}


def test_a_lone_ranks_file_is_there_once_its_steps_are_done(folder, monkeypatch):
    monkeypatch.setattr(profiling, "rank_and_job", lambda: (1, b"job"))
    with pyprof.profile(folder / "job.json", steps=1) as recording:
        torch.ones(3, 8) @ torch.ones(8, 8)
        recording.step()
        assert rows_multiplied(folder) == {"job.json": 3}


@pytest.mark.parametrize("name", ["job.json", "job.rank1.json"])
def test_someone_elses_trace_is_not_replaced_under_either_name(folder, monkeypatch, name):
    monkeypatch.setattr(profiling, "rank_and_job", lambda: (1, b"job"))
    (folder / name).write_text('{"traceEvents": []}')
    with pytest.raises(PyprofError, match=f"{name}: is a trace that pyprof did not record"):
        pyprof.profile(folder / "job.json")
