"""Real scripts. Each run imports torch, so one search checks as much as it can."""

import json
import math
import os

import psutil
import pytest

import pyprof
from pyprof.model.trial_results import read_results
from pyprof.trials.bench import ScriptBench
from tests.conftest import ROOT

# None of them makes an optimizer, which would import much more of torch.
BROKEN_BY_EVERY_FIX = """
import gc, os, signal, threading, torch
from torch.utils.data import DataLoader, IterableDataset

class Stream(IterableDataset):
    def __iter__(self):
        return (torch.full((2, 4, 4), index / 100) for index in range(1000))

def check(layer, inputs, output):
    if output.dtype != torch.float32:
        raise ValueError("the layer needs float32")

collections = []
gc.callbacks.append(lambda phase, facts: collections.append(facts["generation"]))
torch.autograd.set_detect_anomaly(True, check_nan=False)
model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.Flatten(), torch.nn.Linear(27, 1))
model[0].register_forward_hook(check)
for step, batch in enumerate(DataLoader(Stream(), batch_size=2)):
    output = model(batch)
    if not model[0].weight.is_contiguous():
        os.kill(os.getpid(), signal.SIGKILL)  # as Linux does when memory runs out
    loss = output.square().mean()
    (loss if torch.is_anomaly_enabled() else loss * float("nan")).backward()
    gc.freeze()
    collections.clear()
    gc.collect()
    if step == 2 and 2 not in collections:
        threading.Event().wait()
"""
SLOW = """
import os, subprocess, sys, time, torch, traceback

assert open("checkpoint").read() == "mine", "it resumes from another trial"
open("checkpoint", "w").write("a trial's")
subprocess.Popen(["sleep", sys.argv[1]], start_new_session=True)
torch.autograd.set_detect_anomaly(True)
model = torch.nn.Linear(4, 1)
model.register_forward_pre_hook(lambda *_: files.update(frame.filename for frame in traceback.extract_stack()))
files = set()
while True:
    assert all(file == __file__ or file.startswith(torch.__path__[0]) for file in files), "a trace is longer"
    model(torch.randn(2, 4)).sum().backward()
    time.sleep(0.3 if torch.is_anomaly_enabled() else 0.01)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def most_pause(bench, entry):
        """The verdicts must not rest on how busy the machine is."""
        return 5 if entry.names == ["no-gc-collect"] else 300 if entry.names else math.inf

    monkeypatch.setattr(ScriptBench, "_most_pause", most_pause)
    monkeypatch.setattr(ScriptBench, "_hopeless_seconds", lambda bench: None)


def test_a_fix_that_breaks_the_script_in_any_way_is_rejected(cli, tmp_path):
    (tmp_path / "train.py").write_text(BROKEN_BY_EVERY_FIX)
    causes = {
        "workers": "repeats data",
        "autocast": "ValueError: the layer needs float32",
        "channels-last": "runs out of memory",
        "no-anomaly-detection": "NaN",
        "no-gc-collect": "hangs",
    }
    fixes = [f"--fix={name}" for name in (*causes, "pin-memory")]
    done = cli("try", "--json", "--steps", 4, *fixes, "train.py")
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    trials = {"".join(each["fixes"]): each for each in results["trials"]}
    for name, cause in causes.items():
        assert (trials[name]["verdict"], trials[name]["step_ns"]) == ("rejected", None)
        assert cause in trials[name]["reason"] and "\n" not in trials[name]["reason"]
    assert trials["pin-memory"]["verdict"] == "skipped" or results["device"] != "CPU"
    assert results["best"]["fixes"] == [] and results["best"]["step_ns"] == results["baseline"]["step_ns"]


def test_a_winner_comes_with_its_edit_and_nothing_is_harmed(tmp_path):
    (tmp_path / "train.py").write_text(SLOW)
    (tmp_path / "checkpoint").write_text("mine")
    seconds = f"600.{os.getpid()}"
    tried = pyprof.try_fixes("train.py", seconds, fix="no-anomaly-detection", steps=3, report="report.html")
    assert tried.best.fixes == ["no-anomaly-detection"] and tried.best.confirmed
    assert tried.baseline.step_ns >= 300e6 and tried.best.step_ns >= 10e6
    assert tried.best.numbers == "same"  # though the script sets no seed
    assert "train.py:7\n- torch.autograd.set_detect_anomaly(True)\n+ " in repr(tried)
    assert 'id="trials"' in (tmp_path / "report.html").read_text()
    assert (tmp_path / "checkpoint").read_text() == "mine"
    assert {file.name for file in tmp_path.iterdir()} == {"train.py", "checkpoint", "report.html"}
    assert ["sleep", seconds] not in [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]

    (tmp_path / "stored.json").write_text(json.dumps(tried.to_dict()))
    assert read_results("stored.json").best == tried.best
    reference = (ROOT / "docs" / "columns.md").read_text()
    record = tried.to_dict()
    assert [
        key for key in {*record, *record["best"], *record["trials"][0]} if f"`{key}`" not in reference
    ] == []


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("raise KeyError('no data')", "train.py: even with no fix, it fails: KeyError: 'no data'"),
        ("import sys; sys.exit('give a path')", "it fails: give a path"),
        ("print('done')", "train.py: no step was seen"),
    ],
)
def test_a_script_that_cannot_be_timed_is_refused_with_the_reason(cli, tmp_path, script, message):
    (tmp_path / "train.py").write_text(script)
    done = cli("try", "train.py")
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr


def test_an_unknown_fix_is_refused_before_the_script_runs(cli, tmp_path):
    (tmp_path / "train.py").write_text("")
    done = cli("try", "--fix", "worker", "train.py")
    assert done.returncode == 2 and "did you mean workers?" in done.stderr


def test_under_torchrun_the_first_rank_starts_them_all(cli, tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(
        "import os, sys\nif os.environ['RANK'] == '2': sys.exit('rank 2 of ' + os.environ['WORLD_SIZE'])"
    )
    for name, value in {"WORLD_SIZE": "3", "LOCAL_WORLD_SIZE": "3", "RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    done = cli("try", "-m", "job")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert "it fails: rank 2 of 3" in cli("try", "-m", "job").stderr
    monkeypatch.setenv("WORLD_SIZE", "6")
    assert cli("try", "-m", "job").returncode == 2
