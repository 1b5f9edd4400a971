"""The checks that need `pyprof run` and a new process, and what each one's trace must hold."""

import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from pyprof.machine.self_test.claims import SIDE, SKIPPED, STEPS, Claim

PRODUCT = 2 * SIDE**3


@dataclass(frozen=True)
class Script:
    name: str
    file: str  # in the folder scripts/
    claims: tuple[Claim, ...]
    collector: str = "torch"
    options: tuple[str, ...] = ()
    needs_gpu: bool = True
    needs_module: str | None = None

    def why_skipped(self, machine: dict[str, Any]) -> str | None:
        if self.needs_gpu and not machine["gpus"]:
            return "needs a GPU"
        if self.needs_module and not find_spec(self.needs_module):
            return f"needs {self.needs_module}"
        return why_not_collected(self.collector, machine)


def why_not_collected(collector: str, machine: dict[str, Any]) -> str | None:
    if collector == "torch":
        return None
    if machine["build"].startswith("ROCm"):
        return f"{collector} records NVIDIA GPUs only"
    return None if shutil.which(collector) else f"{collector} is not on PATH"


def _products(what: str, count: int, **where: str) -> Claim:
    return Claim(what, count * PRODUCT, where={"op": "mm", **where})


SCRIPTS = (
    Script("late start of CUDA", "late_start.py", (_products("the first product", 1, kind="kernel"),)),
    Script("device-side assert", "device_assert.py", (_products("the product before the assert", 1),)),
    Script(
        "graph under nsys",
        "replayed_graph.py",
        (_products("replayed products", STEPS, kind="kernel", basis="matched"),),
        collector="nsys",
    ),
    Script(
        "Triton's arguments",
        "triton_argument.py",
        (Claim("launches", 1, "start", {"kind": "kernel", "kernel": "fill_with_size.*"}),),
        needs_module="triton",
    ),
    Script(
        "GradScaler's skip",
        "skipped_step.py",
        (_products("forward products", STEPS, phase="forward"), Claim("steps", STEPS, "step", {"op": "mm"})),
        options=("--skip", str(SKIPPED), "--steps", str(STEPS)),
        needs_gpu=False,
    ),
)
