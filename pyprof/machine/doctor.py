"""Says what is installed, and tries each collector to see which really record on this machine."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import pyprof
from pyprof.model.errors import PyprofError
from pyprof.model.output import printable

_PACKAGES = ("torch", "nvtx", "polars", "cxxfilt")
_NEWEST_FOR_NVPROF = [7, 5]  # Turing's compute capability
_HANG_SECONDS = 300  # A check takes seconds, even with torch on a slow network disk.
_TRIAL = """import torch
x = torch.ones(64, 64, device="cuda" if torch.cuda.is_available() else "cpu")
(x @ x).sum().item()
"""


def examine() -> int:
    """Print the findings, and give the exit code: 1 if nothing can record here."""
    _show("pyprof", f"{pyprof.__version__}, imported from {Path(pyprof.__file__).parent}")
    _show("Python", f"{platform.python_version()}, {sys.executable}")
    for package in _PACKAGES:
        _show(package, _version(package))
    _show("Demangling", _demangling())
    try:
        machine = json.loads(_python("-m", "pyprof.machine.probe").splitlines()[-1])
    except PyprofError as error:
        _show("Capture", f"does not work: {error}")
        print("\nReading traces needs no torch: pyprof summary FILE")
        return 1
    _show("torch build", machine["build"])
    _show("GPUs", ", ".join(gpu["name"] for gpu in machine["gpus"]) or "none; ops are timed on the CPU")

    print("\nCollectors")
    working = []
    for collector in ("torch", "nsys", "nvprof"):
        obstacle = _known_obstacle(collector, machine) or _trial_obstacle(collector, bool(machine["gpus"]))
        _show(collector, f"no: {obstacle}" if obstacle else f"works{_tool_version(collector)}")
        if not obstacle:
            working.append(collector)
    if not working:
        return 1
    option = "" if working[0] == "torch" else f" --collector {working[0]}"
    print(f"\nTo record: pyprof run{option} --skip 5 --steps 3 train.py")
    return 0


def _show(name: str, text: str) -> None:
    print(f"{name:<12} {printable(text)}", flush=True)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _demangling() -> str:
    try:
        import cxxfilt

        cxxfilt.demangle("_Z1fv")
    except Exception as error:
        return f"no: {error!r}; kernel names from nvprof stay mangled"
    return "works"


def _python(*arguments: str) -> str:
    """Run Python and give its output. If it fails, raise an error with the last line that it printed."""
    try:
        done = subprocess.run(
            [sys.executable, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_HANG_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise PyprofError(f"no answer in {_HANG_SECONDS} s") from None
    if done.returncode:
        said = done.stderr.strip().splitlines()
        raise PyprofError(said[-1].removeprefix("pyprof: error: ") if said else f"exit {done.returncode}")
    return done.stdout


def _known_obstacle(collector: str, machine: dict[str, Any]) -> str | None:
    """Why the collector cannot work here, if that is clear without trying it."""
    if collector == "torch":
        return None
    if not shutil.which(collector):
        return "not on PATH"
    if machine["build"].startswith("ROCm"):
        return "it records NVIDIA GPUs only"
    if collector == "nvprof" and not machine["gpus"]:
        return "it records nothing without a GPU"
    if collector == "nvprof" and all(gpu["capability"] > _NEWEST_FOR_NVPROF for gpu in machine["gpus"]):
        return "it does not support GPUs newer than Turing"
    return None


def _trial_obstacle(collector: str, has_gpu: bool) -> str | None:
    """Record one matrix product, and look for it in the trace."""
    from pyprof.parse.reading import read

    with tempfile.TemporaryDirectory(prefix="pyprof-") as folder:
        script, trace = os.path.join(folder, "trial.py"), os.path.join(folder, "trace")
        Path(script).write_text(_TRIAL)
        try:
            _python("-m", "pyprof", "run", "--collector", collector, "-o", trace, script)
            work = read(trace).work
        except PyprofError as error:
            return str(error)
    if has_gpu and "kernel" not in work["kind"].to_list():
        return (
            "it saw no kernels: CUPTI is missing, in use by another tool, or not permitted (ERR_NVGPUCTRPERM)"
        )
    if not any("aten::mm" in (ops or "") for ops in work["ops"]):
        return "it recorded no markers"
    return None


def _tool_version(collector: str) -> str:
    if collector == "torch":
        return " (torch.profiler; the default)"
    done = subprocess.run([collector, "--version"], capture_output=True, text=True, errors="replace")
    return f" ({done.stdout.strip().splitlines()[-1]})" if done.stdout.strip() else ""
