"""Recording on a device whose backward passes run on autograd's own thread, as CUDA's do."""

import json
import subprocess
import sys
from collections import Counter

import pytest
import torch

import pyprof
from tests.conftest import ROOT
from tests.nvtx.results import SCRIPTS

SCRIPT = SCRIPTS / "private_device.py"
UP, MIDDLE, DOWN = 2 * 4 * 16 * 32, 2 * 4 * 32 * 24, 2 * 4 * 24 * 8
# The batch needs no gradient, and the middle layer is checkpointed.
PRODUCTS = {
    ("forward", "up"): UP,
    ("forward", "middle"): MIDDLE,
    ("forward", "down"): DOWN,
    ("recompute", "middle"): MIDDLE,
    ("backward", "up"): UP,
    ("backward", "middle"): 2 * MIDDLE,
    ("backward", "down"): 2 * DOWN,
}
# Only later releases let a device be written in Python.
__test__ = hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("device")
    done = subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout.splitlines()


def with_kernels(file):
    """Adds what a GPU's tracer would have recorded of each launch."""
    trace = json.loads(file.read_text())
    events = trace["traceEvents"]
    for number, launch in enumerate([event for event in events if event.get("name") == "launch"], 1):
        args = {"correlation": number, "device": 0, "stream": 7}
        launch.update(cat="cuda_runtime", name="cudaLaunchKernel", args=args)
        events.append(launch | {"cat": "kernel", "name": "toy_kernel", "pid": 0, "tid": 7})
    changed = file.with_suffix(".kernels.json")
    changed.write_text(json.dumps(trace))
    return changed


def line_of(text):
    return f"{SCRIPT}:{next(n for n, line in enumerate(SCRIPT.read_text().splitlines(), 1) if text in line)}"


def test_the_weights_are_those_of_a_run_without_pyprof(recorded):
    plain, *profiled = recorded[1]
    assert plain.endswith(" 2"), "kernels ran on two threads"
    assert profiled == [plain] * 2


@pytest.mark.filterwarnings("ignore:.*does not name its GPU")
@pytest.mark.parametrize("skip", [0, 3])
def test_backward_ops_have_their_forwards_module_line_and_step(recorded, skip):
    rows = pyprof.load(with_kernels(recorded[0] / f"skip-{skip}.json")).rows.filter(op="mm")
    assert sorted(set(rows["step"])) == [skip, skip + 1]
    for _, step in rows.group_by("step"):
        flops = Counter()
        for phase, path, count in step.select("phase", "path", "flops").rows():
            flops[phase, path] += count
        assert flops == PRODUCTS
    forward, backward = (rows.filter(phase=phase) for phase in ("forward", "backward"))
    assert set(forward["tid"]).isdisjoint(backward["tid"])
    lines = {
        (path, line_of(f"self.{path}{end}")) for path, end in (("up", "("), ("middle", ","), ("down", "("))
    }
    assert set(forward.select("path", "line").rows()) == set(backward.select("path", "line").rows()) == lines
