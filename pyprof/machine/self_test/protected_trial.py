"""One run as `pyprof try` makes them, to show that the GPU and a loader's workers work under the protection."""

import math
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from pyprof.machine.self_test.claims import SKIPPED, STEPS, Outcome
from pyprof.model.errors import PyprofError

NAME = "pyprof try"
_SCRIPT = Path(__file__).with_name("scripts") / "loaded_batches.py"
_NEEDED = ("msgspec", "psutil", *(("landlockpy", "pyseccomp") if sys.platform == "linux" else ()))
_WORKERS = 2


def protected_trial(folder: Path, has_gpu: bool, hang_seconds: float) -> Outcome:
    if missing := next((name for name in _NEEDED if not find_spec(name)), None):
        return Outcome(NAME, "skipped", f"needs {missing}")
    try:
        fault = _fault(Path(shutil.copy(_SCRIPT, folder)), has_gpu, hang_seconds)
    except PyprofError as refusal:
        return Outcome(NAME, "skipped", str(refusal))
    return Outcome(NAME, "failed", fault) if fault else Outcome(NAME, "passed")


def _fault(script: Path, has_gpu: bool, hang_seconds: float) -> str | None:
    from pyprof.launch.launcher import ProtectedLauncher
    from pyprof.launch.plan import Program
    from pyprof.model.patch_outcomes import Choice
    from pyprof.trials.protocol import Orders, Window
    from pyprof.trials.running import run_once

    choices = (Choice("workers", _WORKERS), *([Choice("pin-memory")] if has_gpu else []))
    orders = Orders(Window(SKIPPED, STEPS, is_exact=True), choices)
    with ProtectedLauncher({"OMP_NUM_THREADS": "1"}) as launcher:
        run = run_once(launcher, Program(str(script)), orders, hang_seconds)
    if run.failure or not run.timing:
        return run.failure or "no steps were timed"
    report = run.reports[0]
    losses = report.numbers.losses if report.numbers else []
    checks = {
        "the script's file was really written": not Path(f"{script}.pt").exists(),
        "the GPU was not used": bool(report.gpu_bytes) == has_gpu,
        "a patch was not applied": all(each.status == "applied" for each in report.outcomes),
        "the workers made no batches": len({each.worker for each in run.fetches}) == _WORKERS,
        "the losses were not seen": bool(losses) and all(map(math.isfinite, losses)),
        "a step took no time": min(run.timing.steps_ns.values()) > 0,
    }
    return next((fault for fault, holds in checks.items() if not holds), None)
