"""Tells a script's own failures from those that the protection caused."""

import os
import re
import subprocess
import sysconfig
import traceback
from collections.abc import Iterator

from pyprof.launch.protection.redirection.overlay import Overlay
from pyprof.launch.protection.scratch import Scratch
from pyprof.model.errors import PyprofError

_DENIED = re.compile("permission denied|read-only file system|readonly database", re.IGNORECASE)
_MISSING = re.compile("no such file|does(n't| not) exist|not found|nonexistent", re.IGNORECASE)
_WORD = re.compile(r"""[^\s'"`‘’:,()\[\]]+""")
_RULE = "pyprof keeps the script's changes in a scratch folder"


def explain(error: BaseException, folder: str) -> str | None:
    """What to say in place of a traceback, if the script failed at something that we did not let it do."""
    overlay = Overlay(Scratch(folder))
    explanation = next(filter(None, (_explained(cause, overlay) for cause in causes(error))), None)
    return explanation and users_line(error) + explanation


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _explained(error: BaseException, overlay: Overlay) -> str | None:
    if isinstance(error, PyprofError):
        return str(error)
    file = getattr(error, "filename", None)
    if isinstance(file, str) and os.path.exists(file) and not os.access(file, os.R_OK):
        return None  # The user may not even read it.
    printed = (
        (error.stderr or error.output) if isinstance(error, subprocess.CalledProcessError) else str(error)
    )
    for line in reversed(
        os.fsdecode(printed or "").splitlines()
    ):  # The library's own message names the file.
        complaint = line.strip().rstrip(".")
        if _DENIED.search(line):
            return f"a write was stopped: {complaint}. {_RULE}, and can't redirect this writer"
        if (
            _MISSING.search(line)
            and not _was_redirected(error)
            and any(_is_out_of_reach(word, overlay) for word in _WORD.findall(complaint))
        ):
            return f"{complaint}. {_RULE}, and can't redirect this code to it"
    # The program's stderr was not captured, so we can't tell why it failed.
    if isinstance(error, subprocess.CalledProcessError) and error.stderr is None:
        command = error.cmd if isinstance(error.cmd, str) else " ".join(map(str, error.cmd))
        return (
            f"`{command}` failed. If it writes a file, or reads a new one, that is why: "
            f"{_RULE}, and can't redirect other programs"
        )
    return None


def _was_redirected(error: BaseException) -> bool:
    """Whether the failed call went through the overlay. If so, a missing file is the script's own fault."""
    frames = traceback.extract_tb(error.__traceback__)
    return any(frame.filename.startswith(os.path.dirname(__file__)) for frame in frames)


def _is_out_of_reach(path: str, overlay: Overlay) -> bool:
    """Whether the path, or the folder of a new file, exists only in the overlay, where native code can't see it."""
    known = path if os.path.exists(path) else os.path.dirname(path)
    return os.path.exists(known) and overlay.find(known).is_diverted


def users_line(error: BaseException) -> str:
    """The script's line that failed, with its text, since some libraries do not name the file."""
    libraries = (sysconfig.get_path("stdlib"), os.path.dirname(__file__))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if (
            os.path.isfile(frame.filename)
            and "-packages" not in frame.filename
            and not frame.filename.startswith(libraries)
        ):
            return f"{frame.filename}:{frame.lineno}: `{frame.line}`: "
    return ""
