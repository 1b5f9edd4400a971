"""Ordinary ways of saving things run, read back what they wrote, and leave the real files alone."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

PYTHONS_OWN = """
import bz2, glob, gzip, importlib, logging, os, pathlib, shutil, sqlite3, subprocess, sys, tarfile, tempfile
with bz2.open("kept", "wt") as file:
    file.write("made up")
assert bz2.open("kept", "rt").read() == "made up"
logging.basicConfig(filename="log.txt", format="%(message)s")
logging.warning("second")
assert open("log.txt").read() == "first\\nsecond\\n"
with sqlite3.connect("file:runs.db?mode=rwc", uri=True) as database:
    database.execute("insert into losses values (2)")
assert sqlite3.connect("runs.db").execute("select * from losses").fetchall() == [(1,), (2,)]
with tempfile.NamedTemporaryFile(dir="old", delete=False) as file:
    file.write(b"new")
os.replace(file.name, "old/last")
os.rename("old", "older")
shutil.copytree("older", "out/copy")
assert sorted(glob.glob("o*/**/*st", recursive=True)) == ["older/best", "older/last", "out/copy/best", "out/copy/last"]
with tarfile.open("out/all.tar", "w") as archive:
    archive.add("older")
tarfile.open("out/all.tar").extractall("out", filter="data")
home = os.getcwd()
os.chdir("out")
assert os.getcwd() == home + "/out" and open("older/best").read() == "weights"
os.chdir("..")
assert subprocess.check_output("ls", cwd="out/copy") == b"best\\nlast\\n"
pathlib.Path("out/generated.py").write_text("answer = 42")
sys.path.append("out")
assert importlib.import_module("generated").answer == 42
shutil.rmtree("out"), shutil.rmtree("older")
assert sorted(os.listdir()) == ["kept", "log.txt", "runs.db"]
"""
NATIVE = """
import numpy, pandas, polars, pyarrow.feather, pyarrow.parquet, safetensors.numpy, tokenizers
for name in ("kept", "new"):
    polars.DataFrame({"a": [1]}).write_parquet(name)
    assert pyarrow.parquet.read_table(name).to_pydict() == {"a": [1]}
    pandas.DataFrame({"a": [2]}).to_parquet(name)
    assert polars.read_parquet(name).rows() == [(2,)]
    polars.LazyFrame({"a": [3]}).sink_csv(name)
    assert pandas.read_csv(name).a[0] == 3
    pyarrow.feather.write_feather(pyarrow.table({"a": [4]}), name)
    assert polars.read_ipc(name).rows() == [(4,)]
    safetensors.numpy.save_file({"a": numpy.array([5])}, name)
    assert safetensors.numpy.load_file(name)["a"] == 5
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 6}, "a")).save(name)
    assert tokenizers.Tokenizer.from_file(name).get_vocab() == {"a": 6}
    numpy.array([7]).tofile(name)
    numpy.memmap(name, int, "r+")[0] += 1
    assert numpy.fromfile(name, int) == 8
"""


def test_pythons_own_writers(project, protected, snapshot):
    os.mkdir("old")
    for name, text in {"kept": "precious", "log.txt": "first\n", "old/best": "weights"}.items():
        Path(name).write_text(text)
    with closing(sqlite3.connect("runs.db")) as database:
        database.executescript("create table losses (loss); insert into losses values (1)")
    before = snapshot(project)
    outcome = protected(PYTHONS_OWN)
    assert outcome.exit_code == 0, outcome.printed
    assert snapshot(project) == before
    assert outcome.unwritten == ["kept", f"{project}/log.txt", "runs.db", "old"]


def test_native_writers(project, protected, snapshot):
    Path("kept").write_text("precious")
    before = snapshot(project)
    outcome = protected(NATIVE)
    assert (outcome.exit_code, outcome.unwritten) == (0, ["kept", "new"]), outcome.printed
    assert snapshot(project) == before
