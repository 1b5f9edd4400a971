"""Starts a command under protection."""

import os
import select
import stat
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pyprof.launch.protection import macos
from pyprof.launch.protection.redirection.overlay import Overlay
from pyprof.launch.protection.redirection.settings import settings
from pyprof.launch.protection.scratch import Scratch
from pyprof.model.errors import PyprofError

_STDERR = 2
_POLL_SECONDS = 0.1
_HERE = Path(__file__).absolute().parent
# Without the working folder on its path, where a file of the user's could hide one of the standard library's.
_START_ON_LINUX = (
    f"import sys; sys.path = [*filter(None, sys.path), {str(_HERE.parents[2])!r}]; "
    "from pyprof.launch.protection.linux import main; main()"
)


class Ending(NamedTuple):
    exit_code: int
    unwritten: list[str]  # the files that the command meant to change, as it named them


def run_protected(
    command: Sequence[str], folder: str, environment: Mapping[str, str], unprotected: bool = False
) -> Ending:
    """Run a command that can change nothing outside `folder`. What it prints goes to stderr.

    With `unprotected`, its writes are still redirected, but nothing stops one that is not.
    """
    scratch = Scratch(folder)
    scratch.create()
    guard = [] if unprotected else _guard(scratch)
    exit_code = _run([*guard, *command], _environment(environment, scratch))
    if os.path.exists(scratch.refusal):
        raise _refusal(Path(scratch.refusal).read_text())
    unwritten = [given for given, name in Overlay(scratch).changes() if not _is_bookkeeping(name)]
    return Ending(exit_code, list(dict.fromkeys(unwritten)))


def _guard(scratch: Scratch) -> list[str]:
    """The start of a command line, which gives up the right to write and then runs the rest."""
    if sys.platform == "linux":
        return [sys.executable, "-c", _START_ON_LINUX, scratch.folder]
    if sys.platform != "darwin":
        raise _refusal("pyprof knows how only on Linux and macOS")
    if obstacle := macos.obstacle(scratch.folder):
        raise _refusal(obstacle)
    return macos.guard(scratch.folder)


def _refusal(reason: str) -> PyprofError:
    return PyprofError(
        f"the script was not run, because this system can't keep it from changing your files: {reason}. "
        "--unprotected runs it anyway; native code and other programs can then overwrite real files"
    )


def _environment(given: Mapping[str, str], scratch: Scratch) -> dict[str, str]:
    ours = {
        "PYPROF_SCRATCH": scratch.folder,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_HERE / "startup"), given.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    merged = {**given, **ours, **settings(scratch)}
    return {name: value for name, value in merged.items() if value is not None}


def _run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    sys.stderr.flush()
    if not stat.S_ISREG(os.fstat(_STDERR).st_mode):
        return subprocess.run(command, env=environment, stdout=_STDERR, check=False).returncode
    # Whoever holds a file's descriptor can empty the file, so the command gets a pipe in place of the user's log.
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as child:
        try:
            _relay(child)
            return child.wait()
        finally:
            child.kill()


def _relay(child: subprocess.Popen[bytes]) -> None:
    """Until the child ends: a process that it leaves behind may hold the pipe open for ever."""
    assert child.stdout
    pipe = child.stdout.fileno()
    while True:
        has_ended = child.poll() is not None
        if select.select([pipe], [], [], 0 if has_ended else _POLL_SECONDS)[0]:
            if not (printed := os.read(pipe, 1 << 16)):
                return
            os.write(_STDERR, printed)
        elif has_ended:
            return


def _is_bookkeeping(name: str) -> bool:
    """Locks and downloads are no results of the script's."""
    caches = [os.path.expanduser(f"~/.cache/{library}") for library in ("huggingface", "torch")]
    caches += filter(None, map(os.environ.get, ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME")))
    return name.endswith(".lock") or any(name.startswith(f"{os.path.realpath(each)}/") for each in caches)
