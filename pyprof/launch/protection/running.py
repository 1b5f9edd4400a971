"""The parent's half of the protection: the command and the variables with which to start a script."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from pyprof.launch.protection import macos
from pyprof.launch.protection.redirection.overlay import Overlay
from pyprof.launch.protection.redirection.settings import settings
from pyprof.launch.protection.scratch import VARIABLE, Scratch
from pyprof.model.errors import PyprofError

_HERE = Path(__file__).absolute().parent
# The working folder is taken off the path, because a file there could hide a module of the standard library.
_START_ON_LINUX = (
    f"import sys; sys.path = [*filter(None, sys.path), {str(_HERE.parents[2])!r}]; "
    "from pyprof.launch.protection.linux import main; main()"
)


class Protection:
    """With `unprotected`, Python's writes are still redirected, but the operating system stops no others."""

    def __init__(self, folder: str, unprotected: bool) -> None:
        self._scratch = Scratch(folder)
        self._scratch.create()
        self.guard = [] if unprotected else _guard(self._scratch)

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """The variables that make each of the script's Python processes import pyprof and redirect its writes."""
        ours = {
            VARIABLE: self._scratch.folder,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_HERE / "startup"), given.get("PYTHONPATH")])),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        merged = {**given, **ours, **settings(self._scratch)}
        return {name: value for name, value in merged.items() if value is not None}

    def check_was_enforced(self) -> None:
        """Raise an error if the guard could not protect the user's files, and so did not start the script."""
        if os.path.exists(self._scratch.refusal):
            raise _refusal(Path(self._scratch.refusal).read_text())

    def unwritten(self) -> list[str]:
        """The files that the script meant to change, as it named them."""
        changes = Overlay(self._scratch).changes()
        return list(dict.fromkeys(given for given, name in changes if not _is_bookkeeping(name)))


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


def _is_bookkeeping(name: str) -> bool:
    """Lock files and downloads are not the script's results, so they are not worth listing."""
    caches = [os.path.expanduser(f"~/.cache/{library}") for library in ("huggingface", "torch")]
    caches += filter(None, map(os.environ.get, ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME")))
    return name.endswith(".lock") or any(name.startswith(f"{os.path.realpath(each)}/") for each in caches)
