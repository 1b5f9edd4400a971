"""Lists Python's objects safely while other threads free tensors.

Older torch frees a tensor without holding the GIL, and the garbage collector still lists it meanwhile. Touching it
then corrupts memory. No module or frame refers to such a tensor, so when other threads exist we follow references
from the modules and frames instead.
"""

import gc
import sys
import threading
from types import FrameType
from typing import Any

from pyprof.nvtx import private
from pyprof.nvtx.markers.places import locals_of


def live_objects() -> list[Any]:
    if threading.active_count() == 1 or private.FREES_TENSORS_SAFELY:
        return gc.get_objects()
    found: dict[int, Any] = {}
    newest = [sys.modules, *_values_in_frames()]
    while newest:
        unseen = {id(each): each for each in filter(gc.is_tracked, newest) if id(each) not in found}
        found |= unseen
        newest = gc.get_referents(*unseen.values())
    return list(found.values())


def _values_in_frames() -> list[Any]:
    values = []
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame:
            if frame.f_globals is not globals():
                values += [frame.f_globals, *locals_of(frame).values()]
            frame = frame.f_back
    return values
