"""Writing files whole or not at all, and escaping a trace's text for terminals and spreadsheets."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pyprof.model.errors import PyprofError

CONTROL_CHARACTERS = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
_CONTROL = re.compile(CONTROL_CHARACTERS)
_NUMBER_OR_DASH = re.compile(r"-|[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")


def is_stdout(path: str | Path) -> bool:
    """Whether the path, as the user typed it, means stdout. A Path never does, as it spells `./-` as `-` too."""
    return path in ("-", "/dev/stdout")


@contextmanager
def whole_file(path: str | Path, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends well. Refuses to replace an input."""
    if is_stdout(path):
        with tempfile.TemporaryDirectory(prefix="pyprof-") as folder:
            yield Path(folder, "output")
            if not hasattr(sys.stdout, "buffer"):
                raise PyprofError("this stdout takes no bytes, as in a notebook; name an output file")
            sys.stdout.flush()
            with open(Path(folder, "output"), "rb") as written:
                shutil.copyfileobj(written, sys.stdout.buffer)
        return
    target = Path(path)
    if target.exists():
        if any(os.path.exists(source) and target.samefile(source) for source in inputs):
            raise PyprofError(f"{path}: is also an input; choose another output file")
        if target.is_dir():
            raise PyprofError(f"{path}: is a folder; name an output file")
        if not target.is_file():  # a pipe or a device can only be written to
            yield target
            return
    target = target.resolve()
    scratch = target.with_name(f".{os.getpid()}.partial.{target.name}")
    try:
        scratch.touch()
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise PyprofError(f"{path}: cannot write: {error.strerror or error}") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def printable(text: str) -> str:
    """The text on one line, with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def spreadsheet_safe(text: str) -> str:
    """The text as a CSV cell that no spreadsheet runs as a formula."""
    text = printable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER_OR_DASH.fullmatch(text):
        return "'" + text
    return text
