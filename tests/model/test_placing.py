"""Processes that want the same name for their traces."""

import os
import subprocess
import sys

from tests.conftest import ROOT

PLACES = """
import sys
from pathlib import Path
from pyprof.model.placing import place, scratch_for
print("started", flush=True)
for text in sys.stdin:
    scratch = scratch_for(Path("job.json.gz"))
    scratch.write_text(text.strip())
    print(place(scratch, Path("job.json.gz")), flush=True)
"""


def start(folder):
    process = subprocess.Popen(
        [sys.executable, "-c", PLACES],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
    )
    process.stdout.readline()
    return process


def save(process, text):
    print(text, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def texts(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def age(folder):
    for file in folder.iterdir():
        os.utime(file, (file.stat().st_mtime - 60,) * 2)


def test_processes_that_save_at_once_all_keep_their_files(tmp_path):
    (tmp_path / "job.json.gz").write_text("an earlier run")
    age(tmp_path)
    processes = [start(tmp_path) for _ in range(6)]
    for number, process in enumerate(processes):
        print(number, file=process.stdin, flush=True)
    names = [process.communicate()[0].strip() for process in processes]
    assert texts(tmp_path) == {name: str(number) for number, name in enumerate(names)}
    assert len(set(names)) == 6 and "job.json.gz" in names


def test_so_does_one_that_ended_before_the_other_saved_but_a_later_run_replaces(tmp_path):
    first, second = start(tmp_path), start(tmp_path)
    first.communicate("first\n")
    second.communicate("second\n")
    assert texts(tmp_path) == {"job.json.gz": "first", "job.process2.json.gz": "second"}
    age(tmp_path)
    start(tmp_path).communicate("again\n")
    assert texts(tmp_path)["job.json.gz"] == "again"


def test_a_living_process_keeps_its_file_from_others_and_can_replace_it_itself(tmp_path):
    first = start(tmp_path)
    save(first, "first")
    age(tmp_path)
    start(tmp_path).communicate("second\n")
    assert save(first, "first again") == "job.json.gz"
    first.communicate()
    assert texts(tmp_path) == {"job.json.gz": "first again", "job.process2.json.gz": "second"}
