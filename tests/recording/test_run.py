import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import pyprof
from pyprof.parse.reading import read
from tests.conftest import ROOT
from tests.nvtx.listening import range_texts

# Step N multiplies N + 1 rows, so a trace shows which steps it holds.
TRAINING = """
import torch
model = torch.nn.Linear(4, 4)
optimizers = [torch.optim.SGD([parameter], lr=0.1) for parameter in model.parameters()]
for step in range(6):
    model(torch.ones(step + 1, 4)).sum().backward()
    for optimizer in optimizers:
        optimizer.step()
print("finished")
"""
INFERENCE = """
import torch
once, model = torch.nn.Linear(4, 4, bias=False), torch.nn.Sequential(torch.nn.Linear(4, 4))
once(torch.ones(1, 4))
for step in range(6):
    torch.nn.ReLU()(model(torch.ones(step + 1, 4)))
print("finished")
"""
ONE_PRODUCT = "import torch\ntorch.nn.Linear(4, 4)(torch.ones(1, 4))\n"


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(source):
        (tmp_path / "net.py").write_text(source)
        return "net.py"

    return write


def recorded_steps(trace):
    """By the FLOPs of Linear(4, 4): 36 for each row."""
    rows = pyprof.load(trace).rows
    return [flops // 36 - 1 for flops in rows.filter(rows["op"] == "addmm")["flops"]]


def step_ranges(trace):
    return [text for text in range_texts(trace) if text.startswith("ProfilerStep")]


@pytest.mark.parametrize(
    ("source", "collector"), [(TRAINING, "torch"), (INFERENCE, "torch"), (TRAINING, "nsys")]
)
def test_skip_and_steps(cli, script, source, collector, nsys, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "not-for-the-trace")
    trace = "net.sqlite" if collector == "nsys" else "net.trace.json.gz"
    result = cli("run", "--collector", collector, "--skip", 2, "--steps", 3, script(source))
    assert (result.returncode, result.stdout.splitlines()[:2]) == (0, ["finished", trace])
    assert recorded_steps(trace) == [2, 3, 4]
    assert step_ranges(trace) == ["ProfilerStep#2", "ProfilerStep#3", "ProfilerStep#4"]
    with open(trace, "rb") as file:
        assert b"not-for-the-trace" not in file.read()


def test_too_few_steps_are_reported_and_an_old_trace_is_not_shown(cli, script, tmp_path):
    (tmp_path / "net.trace.json.gz").write_text("old")
    result = cli("run", "--skip", 9, script(TRAINING))
    assert (result.returncode, result.stdout) == (1, "finished\n")
    assert "ended after 6 step" in result.stderr
    assert (tmp_path / "net.trace.json.gz").read_text() == "old"


def test_the_script_sees_what_python_would_give_it(cli, python, tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/neighbour.py").touch()
    (tmp_path / "code/net.py").write_text(
        "import multiprocessing, os, sys, neighbour\n"
        "def child(): print('child', flush=True)\n"
        "if __name__ == '__main__':\n"
        "    worker = multiprocessing.get_context('spawn').Process(target=child)\n"
        "    worker.start(); worker.join()\n"
        "    early = 'torch' in sys.modules; import pyprof; pyprof.profile\n"
        "    print(sys.argv, sys.path[0], __file__, early); os.chdir('code'); sys.exit(7)\n"
    )
    monkeypatch.chdir(tmp_path)
    command = ["code/net.py", "-o", "--", "--steps", "-m", "two words"]
    plain, recorded = python(*command), cli("run", *command)
    assert recorded.returncode == plain.returncode == 7
    assert recorded.stdout.splitlines()[:2] == plain.stdout.splitlines()
    assert (tmp_path / "net.trace.json.gz").exists()


def test_a_module_that_crashes_keeps_its_trace(cli, script):
    script(ONE_PRODUCT + "import sys\nraise ValueError(sys.argv[1:])\n")
    result = cli("run", "-m", "net", "--flag", "-o")
    assert result.returncode == 1
    assert "ValueError: ['--flag', '-o']" in result.stderr
    assert "runpy" not in result.stderr
    assert read("net.trace.json.gz").facts.crashed
    assert recorded_steps("net.trace.json.gz") == [0]
    assert "addmm" in result.stdout


@pytest.mark.parametrize(
    ("number", "send", "collector"),
    [
        (signal.SIGINT, os.killpg, "torch"),
        (signal.SIGTERM, os.kill, "torch"),
        (signal.SIGINT, os.killpg, "nsys"),
    ],
)
def test_a_request_to_stop_keeps_the_trace(script, number, send, collector, nsys):
    name = script(ONE_PRODUCT + "import time\nprint('ready', flush=True)\ntime.sleep(300)\n")
    with subprocess.Popen(
        [sys.executable, "-m", "pyprof", "run", "--collector", collector, name],
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid, number)
        summary = process.communicate(timeout=200)[0]
    assert process.returncode == 128 + number
    assert "addmm" in summary


def test_a_script_with_its_own_profilers(cli, script):
    own = (
        "import torch, pyprof\npyprof.init()\nmodel = torch.nn.Linear(4, 4)\n"
        "with torch.autograd.profiler.emit_nvtx():\n    model(torch.ones(1, 4))\n"
        "with torch.profiler.profile() as p:\n    model(torch.ones(2, 4))\n"
        "p.export_chrome_trace('own.json')\n"
    )
    result = cli("run", script(own))
    assert result.returncode == 0
    assert (recorded_steps("net.trace.json.gz"), recorded_steps("own.json")) == ([0], [1])
    assert "started its own profiler" in result.stderr
    assert "no profiler is attached" not in result.stderr


def test_nvprof_is_given_its_options_and_a_missing_file_is_explained(cli, script, tmp_path, monkeypatch):
    tool = tmp_path / "nvprof"
    tool.write_text('#!/bin/sh\necho "$1 $2 $4 $5 $6" >&2\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = cli("run", "--collector", "nvprof", "--steps", 1, script(ONE_PRODUCT))
    assert (result.returncode, result.stdout) == (1, "")
    assert "-f -o --profile-from-start off --" in result.stderr
    assert "nvprof writes no file" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "name a script"),
        (["missing.py"], 1, "missing.py: no such script"),
        (["python", "net.py"], 1, "without python"),
        (["torchrun", "net.py"], 2, "put the launcher first"),
        (["--steps", "0", "net.py"], 2, "steps 1 or more"),
        (["-o", "net.py", "net.py"], 1, "is the script"),
        (["-o", "nowhere/trace.json", "net.py"], 1, "cannot write"),
        (["-o", "-", "net.py"], 2, "can't go to stdout"),
        (["-o", "net.parquet", "net.py"], 2, "-o names the trace"),
        (["--collector", "nsys", "net.py"], 1, "nsys is not on PATH"),
    ],
)
def test_bad_commands_get_one_line(cli, script, monkeypatch, arguments, code, message):
    script(ONE_PRODUCT)
    monkeypatch.setenv("PATH", "")
    result = cli("run", *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (code, "", 1)
    assert message in result.stderr


def test_doctor_tries_each_collector(cli, nsys):
    result = cli("doctor")
    facts = dict(line.split(None, 1) for line in reversed(result.stdout.splitlines()) if " " in line)
    assert result.returncode == 0
    assert str(ROOT / "pyprof") in facts["pyprof"]
    assert facts["nsys"].startswith("works")
    assert facts["nvprof"].startswith("no: ")
    assert "To record: pyprof run --skip" in result.stdout


CRASHES = """
import os, signal, sys, torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(300):
    model(torch.ones(1, 4)).sum().backward()
    optimizer.step()
os.kill(os.getpid(), getattr(signal, sys.argv[1]))
"""


@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGSEGV])
def test_after_a_crash_all_but_the_last_piece_opens(cli, script, cause):
    result = cli("run", script(CRASHES), cause.name)
    assert (result.returncode, "addmm" in result.stdout) == (128 + cause, True)
    with pytest.warns(UserWarning, match="last piece is missing"):
        assert 150 < len(recorded_steps("net.trace.json.gz")) < 300
    assert "last piece is missing" in result.stderr


def test_under_nsys_a_crash_is_said_to_lose_ops(cli, script, nsys):
    result = cli("run", "--collector", "nsys", script(CRASHES), "SIGKILL")
    assert "died of SIGKILL" in result.stderr


def test_forked_children_end_as_they_do_alone_and_can_profile(cli, script):
    forks = """
import multiprocessing, os, sys, torch, pyprof
def profiled():
    with pyprof.profile("child.json"):
        torch.nn.Linear(4, 4)(torch.ones(3, 4))
torch.nn.Linear(4, 4)(torch.ones(1, 4))
if not (child := os.fork()):
    print("child", end=" ")
    sys.exit(3)
code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
worker = multiprocessing.get_context("fork").Process(target=profiled)
worker.start(); worker.join()
print(code, worker.exitcode, sum(torch.utils.data.DataLoader(range(4), num_workers=1)).item())
"""
    result = cli("run", script(forks))
    assert result.stdout.splitlines()[0] == "child 3 0 6"
    assert "started processes (ForkProcess-1) that are not in this trace" in result.stderr
    assert (recorded_steps("net.trace.json.gz"), recorded_steps("child.json")) == ([0], [2])


def test_passes_before_the_training_are_not_taken_for_it(cli, script):
    evaluates = (
        "with torch.no_grad():\n    for _ in range(9):\n        model(torch.ones(50, 4))\noptimizers ="
    )
    result = cli("run", "--skip", 2, "--steps", 3, script(TRAINING.replace("optimizers =", evaluates)))
    assert (result.returncode, recorded_steps("net.trace.json.gz")) == (0, [2, 3, 4])


def test_a_kept_report_is_private_and_has_each_graphs_kernels(cli, script, nsys, tmp_path):
    result = cli("run", "--collector", "nsys", "-o", "kept.nsys-rep", script(ONE_PRODUCT))
    assert ("access tokens" in result.stderr, (tmp_path / "kept.nsys-rep").stat().st_mode & 0o777) == (
        True,
        0o600,
    )
    subprocess.run([nsys, "export", "-t", "sqlite", "kept.nsys-rep"], check=True, capture_output=True)
    with closing(sqlite3.connect("kept.sqlite")) as export:
        asked = "SELECT value FROM META_DATA_CAPTURE WHERE name = 'CUDA_GRAPH_TRACE_OPTIONS:MODE'"
        assert export.execute(asked).fetchall() == [("Node",)]
