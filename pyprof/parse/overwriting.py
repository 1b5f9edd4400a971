"""Keeps an output from replacing a trace, as `-o rank*.json` would when the output's own name is forgotten."""

import os
import re
from pathlib import Path
from typing import Literal

from pyprof.model.errors import InputError, PyprofError
from pyprof.model.marker import FAMILY
from pyprof.model.output import is_stdout
from pyprof.parse.formats import GLANCE, RECORDS, Format, contains, format_of, holds_a_capture
from pyprof.parse.packing import other_packer
from pyprof.parse.source import Source, open_source

# We know our own recordings by the temporary file's name, which the profiler stores in them. nvprof does not
# store it, so there we look for our markers.
_RECORDED_BY_US = re.compile(rb"pyprof-\w{8}[/\\]{1,2}trace\b|pyprof\.cli\.launch")
_MARKED_BY_US = re.compile(re.escape(FAMILY.encode()) + rb"\d+ \{")

Output = Literal["recording", "records", "view"]


def check_replaceable(path: str | Path, output: Output = "view") -> None:
    """Raise an error if writing to `path` would destroy a trace.

    A new recording may replace one that pyprof recorded, and records may replace pyprof's records. Nothing
    else that a profiler wrote is replaced.
    """
    if is_stdout(path) or not os.path.isfile(path):
        return
    if os.path.realpath(path).endswith(".py"):  # a script or a file of formulas may import it
        raise PyprofError(f"{path}: is Python source, so it is not overwritten; name another output")
    try:
        with open_source(os.path.abspath(path), block=GLANCE) as source:
            found = _what_would_be_lost(source, output)
    except InputError:
        found = "a compressed file that can't be read"
    except OSError as error:
        raise PyprofError(f"{path}: cannot see what it holds: {error.strerror or error}") from error
    if found:
        raise PyprofError(f"{path}: is {found}, so it is not overwritten; name another output, or remove it")


def _what_would_be_lost(source: Source, output: Output) -> str | None:
    its_format = format_of(source)
    if its_format is Format.ARCHIVE or other_packer(source.head):
        return "an archive"
    if its_format is Format.PICKLE:
        return "a pickle, such as an allocator's snapshot"
    if its_format is Format.DICT and b"'pyprof_format'" not in source.head:
        return "a trace in PyProf's own records"
    if its_format in RECORDS:
        return "a trace's records" if output != "records" and holds_a_capture(source, its_format) else None
    is_nvprofs = its_format is Format.DATABASE and b"StringTable" in source.head
    is_events = its_format is Format.JSON and b'"traceEvents"' in source.head
    if not (is_events or its_format is Format.DATABASE or holds_a_capture(source, its_format)):
        return None
    if output != "recording":
        return "a trace"
    with open_source(source.name, block=GLANCE) as again:
        is_ours = contains(again, _MARKED_BY_US if is_nvprofs else _RECORDED_BY_US)
    return None if is_ours else "a trace that pyprof did not record"
