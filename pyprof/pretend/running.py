"""Runs a script on the pretend GPU, whose tensors have shapes and no data."""

import math
import os
import sys
from typing import NamedTuple

import msgspec

from pyprof.launch.launcher import ProtectedLauncher
from pyprof.launch.plan import Program
from pyprof.model.device import Device
from pyprof.model.errors import InputError, UsageError
from pyprof.model.patch_outcomes import Choice
from pyprof.pretend.process import PretendTask
from pyprof.pretend.protocol import RESULT_FILE, Card, Extent, Run, World
from pyprof.prof.hardware.cluster import Cluster, cluster_of

_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",  # The script must not find a real GPU.
    "USE_HUB_KERNELS": "NO",  # On seeing a GPU, transformers would fetch CUDA kernels, which need real data.
    "HF_DEACTIVATE_ASYNC_LOAD": "1",  # Threads would load weights in another order each time.
    "TORCH_DIST_INIT_BARRIER": "0",  # The other ranks would never come.
}


class Script(NamedTuple):
    path: str
    arguments: tuple[str, ...] = ()
    extent: Extent = Extent()
    unprotected: bool = False  # run it even where the system cannot keep it from changing files
    is_module: bool = False  # `path` is a module's name, as after `python -m`
    gpus: int = 1  # With several, the script runs as the first of their ranks.
    gpus_per_node: int | None = None  # If not given, this and the next are as in the GPU's usual server.
    network_gbit_per_s: float | None = None  # of a whole node
    patches: tuple[Choice, ...] = ()

    def check_exists(self) -> None:
        if not self.is_module and not os.path.exists(self.path):
            raise InputError(self.path, "no such file")

    def cluster_on(self, device: Device) -> Cluster:
        if self.gpus < 1 or (self.gpus_per_node is not None and self.gpus_per_node < 1):
            raise UsageError("the number of GPUs, in all and to a node, must be 1 or more")
        if self.network_gbit_per_s is not None and not 0 < self.network_gbit_per_s < math.inf:
            raise UsageError("the network's speed must be a number above 0")
        return cluster_of(device, self.gpus_per_node, self.network_gbit_per_s)

    def world_on(self, device: Device) -> World:
        return World(self.gpus, min(self.gpus, self.cluster_on(device).gpus_per_node))


def card_of(device: Device) -> Card:
    """What the script is told about its GPU. Whatever a device file leaves out is taken from an A100."""
    major, _, minor = (device.compute_capability or "").partition(".")
    return Card(
        next(iter(device.device_names), device.name),
        (int(major), int(minor)) if major.isdigit() and minor.isdigit() else (8, 0),
        int(device.sm_count or 108),
        device.memory_bytes or 80 * 2**30,
        int(device.bytes_per_second or 0),
    )


def run_with_shapes(script: Script, device: Device) -> Run:
    """Run the script on a pretend `device`, and give what it did. What the script prints goes to stderr."""
    script.check_exists()
    launchers_variables = script.world_on(device).variables()
    if script.gpus == 1:  # Libraries would take those variables as the order to wrap the model.
        run = _run(script, device, {})
        if not run.needs_a_launcher:
            return run
        print("pyprof: the script needs a launcher, so it is run again as the only rank", file=sys.stderr)
    return _run(script, device, launchers_variables)


def _run(script: Script, device: Device, variables: dict[str, str]) -> Run:
    with ProtectedLauncher(_ENVIRONMENT | variables, script.unprotected) as launcher:
        task = PretendTask(card_of(device), script.extent, script.world_on(device), script.patches)
        code = launcher.run(Program(script.path, script.arguments, script.is_module), task)
        result = launcher.folder / RESULT_FILE
        if not result.exists():
            raise InputError(
                script.path, f"its process ended with exit code {code} before it could be predicted"
            )
        run = msgspec.json.decode(result.read_bytes(), type=Run)
    run.unwritten = launcher.unwritten
    return run
