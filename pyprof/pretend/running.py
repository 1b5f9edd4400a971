"""Starts the process that runs a script with shapes only."""

import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec

from pyprof.launch.protection.running import run_protected
from pyprof.model.device import Device
from pyprof.model.errors import InputError
from pyprof.pretend.protocol import RESULT_FILE, Card, Extent, Plan, Run

# On seeing a GPU, transformers would fetch CUDA kernels, which can't run on shapes.
_NO_NATIVE_KERNELS = {"USE_HUB_KERNELS": "NO"}
_START = "import sys; sys.path.append({!r}); from pyprof.pretend.process import main; main()"


class Script(NamedTuple):
    path: str
    arguments: tuple[str, ...] = ()
    extent: Extent = Extent()
    unprotected: bool = False  # run it even where the system cannot keep it from changing files


def card_of(device: Device) -> Card:
    """What a device file leaves out is taken from an A100."""
    major, _, minor = (device.compute_capability or "").partition(".")
    return Card(
        next(iter(device.device_names), device.name),
        (int(major), int(minor)) if major.isdigit() and minor.isdigit() else (8, 0),
        int(device.sm_count or 108),
        device.memory_bytes or 80 * 2**30,
        int(device.bytes_per_second or 0),
    )


def run_with_shapes(script: Script, device: Device) -> Run:
    """What the script prints goes to stderr."""
    if not os.path.exists(script.path):
        raise InputError(script.path, "no such file")
    with tempfile.TemporaryDirectory(prefix="pyprof-", ignore_cleanup_errors=True) as scratch:
        plan = msgspec.json.encode(
            Plan(script.path, script.arguments, card_of(device), scratch, script.extent)
        )
        # The child finds this very package, wherever it is; and a real GPU is none of its business.
        start = _START.format(str(Path(__file__).parents[2]))
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | _NO_NATIVE_KERNELS
        command = [sys.executable, "-c", start, plan.decode()]
        code, unwritten = run_protected(command, scratch, environment, script.unprotected)
        result = Path(scratch, RESULT_FILE)
        if not result.exists():
            how = f"signal {-code}" if code < 0 else f"exit code {code}"
            raise InputError(script.path, f"its process ended with {how} before it could be predicted")
        run = msgspec.json.decode(result.read_bytes(), type=Run)
    run.unwritten = unwritten
    return run
