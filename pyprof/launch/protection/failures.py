"""Tells a script's own failures from those that the protection caused."""

import os
import re
import subprocess
import sysconfig
import traceback
from collections.abc import Iterator

from pyprof.model.errors import PyprofError

_DENIED = re.compile(
    "permission denied|read-only file system|readonly database|operation not permitted", re.I
)
_RULE = "pyprof lets the script change no real file"


def explain(error: BaseException) -> str | None:
    """What to say in place of a traceback, if the script failed at something that we did not let it do."""
    for cause in _causes(error):
        if isinstance(cause, PyprofError):
            return f"{_users_line(error)}{cause}"
        if denial := _denial(cause):
            return (
                f"{_users_line(error)}a write was stopped: {denial}. {_RULE}, and can't redirect this writer"
            )
        if isinstance(cause, subprocess.CalledProcessError) and cause.stderr is None:  # It has had its say.
            command = cause.cmd if isinstance(cause.cmd, str) else " ".join(map(str, cause.cmd))
            return f"`{command}` failed. If it writes a file, that is why: {_RULE}, and can't redirect other programs"
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _denial(error: BaseException) -> str | None:
    """The writer's own words, which name the file."""
    file = getattr(error, "filename", None)
    if isinstance(file, str) and os.path.exists(file) and not os.access(file, os.R_OK):
        return None  # The user may not even read it.
    text = error.stderr or error.output if isinstance(error, subprocess.CalledProcessError) else str(error)
    lines = os.fsdecode(text or "").splitlines()
    return next((line.strip().rstrip(".") for line in reversed(lines) if _DENIED.search(line)), None)


def _users_line(error: BaseException) -> str:
    """With its text, since some writers do not say which file they meant."""
    libraries = (sysconfig.get_path("stdlib"), os.path.dirname(__file__), "<")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if "-packages" not in frame.filename and not frame.filename.startswith(libraries):
            return f"{frame.filename}:{frame.lineno}: `{frame.line}`: "
    return ""
