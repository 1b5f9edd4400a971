"""No output replaces what its command reads, or drops what its input held."""

import json
import os
from pathlib import Path

import pytest

import pyprof
from pyprof.model.errors import PyprofError
from tests.analysis.made import write_trace
from tests.cli.test_memory import alloc, line, memory_event, snapshot, trace

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DEVICE = "version: 2\ndevices: [{name: Lab, gb_per_s: 1000, vector_tflops: {float32: 20}}]\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("model", "ranks"):
        Path(name).mkdir()
    write_trace(Path("t.json"), [1000] * 3)
    write_trace(Path("ranks/rank0.json"), [1000] * 3, 0)
    Path("ranks/rank1.json").write_text("what is left of a trace")
    Path("device.yaml").write_text(DEVICE)
    Path("model/config.json").write_text('{"num_hidden_layers": 2}')
    Path("formulas.txt").write_text("import pyprof\n")
    Path("helper.py").write_text("FLOPS = 2\n")
    os.symlink("device.yaml", "soft.html")
    os.link("device.yaml", "hard.html")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "report t.json --device device.yaml -o device.yaml",
        "report t.json --device device.yaml -o soft.html",
        "report t.json --on soft.html -o hard.html",
        "report t.json --config model -o model/config.json",
        "report ranks -o ranks/rank1.json",
        "report ranks/*.json -o ranks/rank1.json",
        "report t.json --capture ranks -o ranks/rank1.json",
        "timeline t.json --config model/config.json -o model/../model/config.json",
        "timeline t.json --formulas formulas.txt -o formulas.txt",
        "timeline t.json -o helper.py",
    ],
)
def test_a_command_replaces_nothing_that_it_reads(cli, command):
    before = contents()
    done = cli(*command.split())
    assert (done.returncode, command.split()[-1] in done.stderr, contents()) == (1, True, before)


def test_python_replaces_nothing_that_it_reads():
    before, profile = contents(), pyprof.load("t.json", device="device.yaml", config="model")
    for write, output in ((profile.report, "soft.html"), (profile.timeline, "model/config.json")):
        with pytest.raises(PyprofError, match="also an input"):
            write(output)
    assert contents() == before


def test_an_earlier_report_among_the_traces_is_replaced(cli):
    Path("ranks/rank1.json").unlink()
    assert [cli("report", "ranks", "-o", "ranks/report.html").returncode for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("command", "name"), [("report", "o.html"), ("timeline", "o.json"), ("parse", "o.dict")]
)
def test_a_dash_is_stdout(cli, command, name):
    cli(command, "t.json", "-o", name)
    assert cli(command, "t.json", "-o", "-").stdout == Path(name).read_text()
    assert not Path("-").exists()


def test_the_self_test_refuses_stdout(cli):
    assert cli("doctor", "--self-test", "-o", "-").returncode == 2


@pytest.mark.parametrize(
    "write",
    [
        lambda: snapshot(Path("m.pickle"), [], alloc(1, 700, line(1))),
        lambda: trace(Path("m.json"), [memory_event(1, 700, 1, allocated=700)]),
    ],
)
def test_memory_without_work_is_stored_or_refused(cli, write):
    file = write()
    for output in ("kept.jsonl", "kept.dict", "-"):
        done = cli("parse", file, "-o", output)
        assert (done.returncode, ".parquet" in done.stderr, Path(output).exists()) == (1, True, False)
    assert cli("parse", file, "-o", "kept.parquet").returncode == 0
    done = cli("memory", "kept.parquet", "--json")
    assert (json.loads(done.stdout)["peak_bytes"], done.stderr) == (700, "")


def test_a_side_table_too_long_for_the_lines_is_refused(cli, monkeypatch):
    monkeypatch.setattr("pyprof.parse.records.writing._MAX_PIECE_ROWS", 1)
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    file = trace(Path("m.json"), events + [memory_event(n, 8, n, allocated=8 * n) for n in range(1, 5)])
    assert (cli("parse", file, "-o", "kept.jsonl").returncode, Path("kept.jsonl").exists()) == (1, False)
