"""The half of the self-test that needs only torch and nvtx: run the programs, and pack what they leave."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyprof
from pyprof.machine.self_test import trials
from pyprof.machine.self_test.claims import FORMAT, INDEX, SKIPPED, STEPS, Index, Outcome
from pyprof.machine.self_test.protected_trial import protected_trial
from pyprof.machine.self_test.script_checks import SCRIPTS, Script, why_not_collected
from pyprof.model.errors import PyprofError
from pyprof.model.messages import tell
from pyprof.model.output import whole_file

PACKAGE = Path(pyprof.__file__).parent
PROGRAMS = Path(__file__).with_name("programs.py")
SCRIPT_FOLDER = Path(__file__).with_name("scripts")
LOG = "log.txt"
_HANG_SECONDS = 300  # The slowest process compiles, which takes about a minute.
_ERROR = re.compile(r"[\w.]+Error\b")
_TRACES_OF_RUN = {"torch": "run-torch.json", "nsys": "run-nsys.sqlite"}


def record(archive: str) -> Index:
    if os.path.isfile(archive) and not _is_ours(archive):
        raise PyprofError(f"{archive}: is not a self-test's archive, so it is not overwritten")
    with whole_file(archive) as scratch, tempfile.TemporaryDirectory(prefix="pyprof-") as name:
        folder = Path(name)
        shutil.copy(PROGRAMS, folder / trials.PROGRAMS)
        tell("recording the self-test's programs, which takes a minute or two")
        _record_in_process(folder)
        machine = json.loads((folder / trials.MACHINE).read_text())
        for collector, trace in _TRACES_OF_RUN.items():
            _record_with_run(folder, collector, trace, machine)
        for script in SCRIPTS:
            trials.store_outcome(folder, _record_script(folder, script, machine))
        trials.store_outcome(folder, protected_trial(folder, bool(machine["gpus"]), _HANG_SECONDS))
        index = Index(
            FORMAT, _facts(machine), bool(machine["gpus"]), list(trials.read_outcomes(folder).values())
        )
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as packed:
            packed.writestr(INDEX, json.dumps(asdict(index), indent=1))
            for member in (LOG, trials.PROGRAMS, *(outcome.trace for outcome in index.outcomes)):
                if (folder / member).is_file():
                    packed.write(folder / member, member)
    return index


def _is_ours(archive: str) -> bool:
    return zipfile.is_zipfile(archive) and zipfile.Path(archive, INDEX).exists()


def _facts(machine: dict[str, Any]) -> dict[str, str]:
    return {
        "pyprof": pyprof.__version__,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "torch": f"{machine['version']}, {machine['build']}",
        "GPUs": ", ".join(gpu["name"] for gpu in machine["gpus"]) or "none; ops are timed on the CPU",
    }


def _record_in_process(folder: Path) -> None:
    """A process runs programs until one fails, and the next process goes on from there."""
    done = 0
    while failure := _python(folder, "-m", trials.__name__, str(folder)):
        outcomes = list(trials.read_outcomes(folder).values())
        if not outcomes:
            raise PyprofError(f"the self-test cannot start: {failure}")
        if len(outcomes) == done:
            trials.store_outcome(folder, Outcome("the other programs", "failed", failure))
            return
        done, last = len(outcomes), outcomes[-1]
        if last.status != "failed":
            trials.store_outcome(folder, Outcome(f"after {last.name}", "failed", failure))
            done += 1
        elif not last.reason:
            trials.store_outcome(folder, Outcome(last.name, "failed", failure, last.trace))


def _record_with_run(folder: Path, collector: str, trace: str, machine: dict[str, Any]) -> None:
    name = f"pyprof run, with {collector}"
    if reason := why_not_collected(collector, machine):
        trials.store_outcome(folder, Outcome(name, "skipped", reason))
        return
    options = ["--collector", collector, "--skip", str(SKIPPED), "--steps", str(STEPS), "-o", trace]
    failure = _python(
        folder, "-m", "pyprof", "run", *options, "-m", trials.__name__, str(folder), name, trace
    )
    outcome = trials.read_outcomes(folder).get(name)
    if failure and not (outcome and outcome.reason):
        trials.store_outcome(folder, Outcome(name, "failed", failure, trace))


def _record_script(folder: Path, script: Script, machine: dict[str, Any]) -> Outcome:
    if reason := script.why_skipped(machine):
        return Outcome(script.name, "skipped", reason)
    trace = Path(script.file).stem + Path(_TRACES_OF_RUN[script.collector]).suffix
    options = ["--collector", script.collector, *script.options, "-o", trace]
    if failure := _python(folder, "-m", "pyprof", "run", *options, str(SCRIPT_FOLDER / script.file)):
        return Outcome(script.name, "failed", failure, trace)
    return Outcome(script.name, "recorded", trace=trace, claims=list(script.claims))


def _python(folder: Path, *arguments: str) -> str | None:
    """Run Python, and say why it failed if it did. All that it prints goes to the log."""
    paths = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    if not PACKAGE.parent.name.endswith("-packages"):  # a clone that may not be installed
        paths.insert(0, str(PACKAGE.parent))
    # The small ops gain nothing from threads, which slow them greatly on a busy machine.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
    # Without these, the process does not take itself for a rank and rename its trace.
    for variable in ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"):
        environment.pop(variable, None)
    with (folder / LOG).open("ab") as log:
        start = log.tell()
        try:
            code = subprocess.call(
                [sys.executable, *arguments],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=_HANG_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"no end in {_HANG_SECONDS} s"
    if code < 0:
        return f"the process died of signal {-code}"
    lines = (folder / LOG).read_bytes()[start:].decode(errors="replace").strip().splitlines()
    # `pyprof run` has more to say after the script's own error.
    said = next(filter(_ERROR.match, reversed(lines)), lines[-1] if lines else "")
    return f"exit {code}: {said}" if code else None
