"""Makes a stack trace cost a trial what it costs the script alone.

Anomaly detection takes one for every op. Each of our frames would add to it, and so would the protection's check of
each source file, until turning the detection off seemed to gain several times what it does.
"""

import linecache
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType, SimpleNamespace

import pyprof
from pyprof.launch import script
from pyprof.launch.protection.redirection.overlay import real
from pyprof.nvtx.patching import Patches

_OUR_FOLDER = os.path.dirname(pyprof.__file__) + os.sep


def hide_from_stack_traces(patches: Patches) -> None:
    patches.replace(traceback, "extract_stack", _extract_stack)
    patches.replace(
        traceback, "linecache", SimpleNamespace(**vars(linecache) | {"checkcache": _check_source})
    )


def _check_source(file: str) -> None:
    """Takes as long as asking whether the file has changed does outside the protection."""
    with suppress(OSError):
        real.stat(file)


def _extract_stack(f: FrameType | None = None, limit: int | None = None) -> traceback.StackSummary:
    stack = traceback.StackSummary.extract(_frames_of_the_script(f or sys._getframe(1)), limit=limit)
    stack.reverse()
    return stack


def _frames_of_the_script(frame: FrameType | None) -> Iterator[tuple[FrameType, int]]:
    while frame and (file := frame.f_code.co_filename) != script.__file__:
        if not file.startswith(_OUR_FOLDER):
            yield frame, frame.f_lineno
        frame = frame.f_back
