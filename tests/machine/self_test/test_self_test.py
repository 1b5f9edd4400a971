import json
import zipfile
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch

from pyprof.machine.self_test import recording, trials
from tests.conftest import ROOT

WITHOUT_LIBRARIES = """
from importlib.machinery import PathFinder
absent = "adbc_driver_manager backports.zstd cxxfilt isal msgspec numpy polars pyarrow rich tqdm yaml".split()
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
"""
FAULTY = """
import os, signal, torch
from pyprof.machine.self_test.claims import Claim

def product(flops):
    def program(trial):
        x = torch.ones(4, 4)
        trial.record(lambda: x @ x)
        return [Claim("the product", 3 * flops, where={"op": "mm"})]
    return program

PROGRAMS = {
    "wrong": product(4**3),
    "raises": lambda trial: 1 / 0,
    "dies": lambda trial: os.kill(os.getpid(), signal.SIGKILL),
    "right": product(2 * 4**3),
}
"""


def verdicts(result):
    lines = result.stdout.split("\n\n")[1].splitlines()
    return {line[:24].strip(): " ".join(line[24:].split()) for line in lines}


def write_archive(path, index, **members):
    with zipfile.ZipFile(path, "w") as packed:
        packed.writestr("self-test.json", json.dumps(index))
        for name, content in members.items():
            packed.writestr(name, content)
    return path


def index_of(*outcomes, has_gpu=False):
    return {"format": 1, "machine": {"torch": "2.6"}, "has_gpu": has_gpu, "outcomes": outcomes}


def test_it_records_with_only_torch_and_nvtx_and_passes_elsewhere(python, cli, nsys, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_LIBRARIES)
    bare = python(
        "-m", "pyprof", "doctor", "--self-test", cwd=tmp_path, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    )
    assert bare.returncode == 0, bare.stdout + bare.stderr
    assert "pyprof doctor --self-test pyprof-self-test.zip" in bare.stdout
    assert "passed" not in bare.stdout
    archive = tmp_path / "pyprof-self-test.zip"
    assert archive.stat().st_size < 1 << 20

    checked = cli("doctor", "--self-test", archive)
    on_any_device = ["forward and backward", "convolution", "autocast", "benchmark", "torch.compile"]
    on_any_device += ["pyprof run, with torch", "pyprof run, with nsys", "busy threads", "GradScaler's skip"]
    only_on_a_gpu = [
        "two streams",
        "synchronisation",
        "second GPU",
        "CUDA graph",
        "same capture",
        "reduce-overhead",
    ]
    only_on_a_gpu += ["late start of CUDA", "device-side assert", "graph under nsys", "Triton's arguments"]
    on_a_gpu = "passed" if torch.cuda.is_available() else "skipped needs a GPU"
    assert verdicts(checked) == {
        **dict.fromkeys(on_any_device, "passed"),
        **dict.fromkeys(only_on_a_gpu, on_a_gpu),
        "pyprof try": "skipped needs msgspec",
    }
    assert checked.returncode == 0


def test_a_wrong_count_an_error_and_a_crash_each_fail_and_the_rest_still_run(cli, tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(FAULTY)
    monkeypatch.setattr(recording, "PROGRAMS", tmp_path / "faulty.py")
    monkeypatch.setattr(recording, "_TRACES_OF_RUN", {})
    monkeypatch.setattr(recording, "SCRIPTS", ())
    result = cli("doctor", "--self-test", "-o", tmp_path / "out.zip")
    assert result.returncode == 1
    assert verdicts(result) == {
        "wrong": "FAILED the product: expected 192 FLOPs, found 384",
        "raises": "FAILED ZeroDivisionError: division by zero",
        "dies": "FAILED the process died of signal 9",
        "right": "passed",
        "pyprof try": "passed",
    }
    assert "ZeroDivisionError" in zipfile.Path(tmp_path / "out.zip", "log.txt").read_text()


def test_the_gpu_programs_fail_just_where_a_stand_in_is_no_gpu(cli, tmp_path, monkeypatch):
    source = recording.PROGRAMS.read_text().replace("    _need_gpu()\n", "")
    source = source.replace("torch.cuda.is_available()", "False")
    (tmp_path / trials.PROGRAMS).write_text(
        source + "PROGRAMS = {name: PROGRAMS[name] for name in ('two streams', 'CUDA graph')}"
    )
    for name in ("Stream", "current_stream", "CUDAGraph"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    for name in ("stream", "graph"):
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    assert trials.main(tmp_path) == 0
    outcomes = json.loads((tmp_path / trials.OUTCOMES).read_text())
    traces = {each["trace"]: (tmp_path / each["trace"]).read_bytes() for each in outcomes}

    printed = cli(
        "doctor", "--self-test", write_archive(tmp_path / "a.zip", index_of(*outcomes), **traces)
    ).stdout
    missed = [line[34:].partition(":")[0] for line in printed.splitlines() if "expected" in line]
    assert set(missed) - {"streams of the side stream's product"} == {
        "streams",
        "replayed products",
        "replays of down",
    }

    claimed_gpu = write_archive(tmp_path / "b.zip", index_of(*outcomes, has_gpu=True), **traces)
    assert cli("doctor", "--self-test", claimed_gpu).stdout.count("it has no kernels") == 2


CLAIMING = {"name": "net", "status": "recorded", "trace": "trace", "claims": [{"what": "all", "expected": 0}]}


@pytest.mark.parametrize(
    ("index", "members", "message"),
    [
        (index_of(), {}, "Nothing ran"),
        (index_of(CLAIMING), {}, "it left no trace"),
        (index_of(CLAIMING), {"trace": "not a trace"}, "FAILED   trace: "),
        ({"format": 3}, {}, "a.zip: is in self-test format 3"),
        ({"format": 1}, {}, "a.zip: self-test.json is damaged"),
    ],
)
def test_an_archive_that_shows_nothing_does_not_pass(cli, tmp_path, index, members, message):
    result = cli("doctor", "--self-test", write_archive(tmp_path / "a.zip", index, **members))
    assert result.returncode == 1
    assert message in result.stdout + result.stderr


def test_another_file_is_neither_checked_nor_overwritten(cli, tmp_path):
    notes = tmp_path / "notes.zip"
    notes.write_text("mine")
    for arguments, message in [
        ([notes], "is not a whole zip archive"),
        (["-o", notes], "is not overwritten"),
    ]:
        result = cli("doctor", "--self-test", *arguments)
        assert (result.returncode, result.stderr.count("\n"), notes.read_text()) == (1, 1, "mine")
        assert message in result.stderr
