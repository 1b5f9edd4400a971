"""Which rank prints the summary, when ranks finish in any order or are killed."""

import json
import subprocess
import sys

import pytest

RANK = """
import json, sys
from pathlib import Path
from pyprof.recording.neighbours import Neighbours

neighbours = Neighbours(int(sys.argv[1]), 16)
print("joined", flush=True)
trace = input()
print(json.dumps(neighbours.leave(Path(trace) if trace else None, 0 if trace else 1)))
"""


@pytest.fixture
def start(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    started = []

    def rank(number, job="one"):
        monkeypatch.setenv("TORCHELASTIC_RUN_ID", job)
        command = [sys.executable, "-c", RANK, str(number)]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert started[-1].stdout.readline() == "joined\n"
        return started[-1]

    yield rank
    for process in started:
        kill(process)


def finish(rank, trace):
    return json.loads(rank.communicate(f"{trace}\n", timeout=60)[0])


def kill(rank):
    with rank:
        rank.kill()


def test_only_the_last_to_finish_gets_the_machines_traces(start, tmp_path):
    eight, nine, ten = map(start, (8, 9, 10))
    assert finish(eight, "/a") == finish(ten, "") == []
    assert finish(nine, "/b") == [[8, "/a", 0], [9, "/b", 0], [10, None, 1]]
    assert not list(tmp_path.glob("pyprof-*"))


def test_a_rank_that_was_killed_is_not_waited_for(start):
    first, second = start(0), start(1)
    kill(first)
    assert finish(second, "/b") == [[0, None, None], [1, "/b", 0]]


def test_neither_another_job_nor_an_earlier_one_is_mixed_in(start):
    earlier, killed = start(2), start(3)
    assert finish(earlier, "/old") == []
    kill(killed)
    ours, _ = start(0), start(1, job="another")
    assert finish(ours, "/a") == [[0, "/a", 0]]
