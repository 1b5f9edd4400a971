"""Stops torch.profiler safely while other threads run ops, which torch does by itself only from 2.14.

Torch notes an op's start in a list of the thread's own, with no lock, and keeps the entry's address for the op's end.
Stopping reads those lists and frees them. So memory can be corrupted in two ways: by an op that starts during the
stop, and by an op that was open at the stop and ends during a later session.

To prevent the first, the profiler is made to ignore new ops, and stops only when no thread can still be noting one.
To prevent the second, open ops get time to end. The trace names those that have not. Until they are known to have
ended, later sessions record only their own thread, because a late end does not write to such a session.
"""

import json
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from types import FrameType

import torch

from pyprof.nvtx.collectors import native_threads
from pyprof.nvtx.collectors.ranks import has_process_group
from pyprof.nvtx.collectors.safe_points import frames_of_other_threads, outermost_op

Condition = Callable[[], bool]

# Noting an op takes a few microseconds, so a thread that has used this much CPU time is past it.
_NOTING_NS = 2_000_000
_NOTING_SECONDS = 0.05  # We wait this long instead on systems where we cannot watch threads.
_STARVED_SECONDS = 30  # A thread that can run gets a core long before this.
# Most ops end within this. A longer one is left open, and is not worth holding up the program.
_OP_SECONDS = 1
_COLLECTIVE_SECONDS = 10  # A collective gets longer, since it waits for the slowest rank.
# A new session waits this long for an old op, which is ten of Python's thread switches.
_MOVING_ON_SECONDS = 0.05
_POLL_SECONDS = 0.0005  # This is short against the waits above, and still lets other threads take the GIL.
_PASSES = 2  # A thread that is asleep in the first pass may only be waiting for another's lock.
_UNFINISHED = b'"finished": false'

_left_open: list[Condition] = []  # Each says whether an op of an earlier session has ended.
_unnamed_workers: set[int] = set()


def note_idle_workers() -> None:
    """Torch 2.6 gives Gloo's threads no name, so any native thread that is seen out of work may be one.

    Without Gloo none is noted: other libraries' threads sleep in ways that look like a wait for a rank.
    """
    if not (has_process_group() and "gloo" in torch.distributed.get_backend_config()):
        _unnamed_workers.clear()
    elif not native_threads.gloo_workers():
        native = set(native_threads.ids()).difference(_python_threads())
        _unnamed_workers.update(filter(native_threads.is_out_of_work, native))


def let_collectives_end() -> None:
    """Wait for Gloo's threads. They write to the session that queued the collective, even if it has stopped."""
    workers = native_threads.gloo_workers() or _unnamed_workers
    _wait_for([partial(native_threads.is_out_of_work, worker) for worker in workers], _COLLECTIVE_SECONDS)


def let_ops_end() -> None:
    """Give the other threads' open ops time to end. Call it once the profiler ignores new ops."""
    others = _python_threads()
    others.pop(threading.get_native_id(), None)
    _wait_for([_leaves_its_op(*thread) for thread in others.items()], _OP_SECONDS)
    if not native_threads.ids() and others:
        time.sleep(_NOTING_SECONDS)
    for _ in range(_PASSES):
        running = set(filter(native_threads.is_running, native_threads.ids())) - {threading.get_native_id()}
        _wait_for(list(map(_is_past_noting, running)), _STARVED_SECONDS)


class ThreadPositions:
    """Where each Python thread was just after a stop. One that has moved on since has ended its op."""

    def __init__(self) -> None:
        self._idents = _python_threads()
        self._moves_on = {thread: _moves_on(ident) for thread, ident in self._idents.items()}

    def remember_open_ops(self, trace: bytes) -> None:
        """Find the ops that the trace calls unfinished, and note how to tell when each has ended."""
        at = trace.find(_UNFINISHED)
        while at >= 0:
            begin = trace.rfind(b"{", 0, trace.rfind(b'"ph"', 0, at))
            event = json.loads(trace[begin : trace.rfind(b'"ts"', 0, at)] + b'"ts": 0}', strict=False)
            _left_open.append(self._end_of(event["tid"], event["cat"]))
            at = trace.find(_UNFINISHED, at + 1)

    def _end_of(self, thread: int, category: str) -> Condition:
        if thread not in self._idents:
            return partial(native_threads.is_out_of_work, thread)
        if category == "user_annotation":  # A range such as an `isend`'s can end at any later line.
            return lambda: thread not in _python_threads()
        return self._moves_on[thread]


def have_ended() -> bool:
    """Whether all ops of earlier sessions have ended, so that a session that records all threads can start."""
    _left_open[:] = _wait_for(_left_open, _MOVING_ON_SECONDS)
    return not _left_open


def _wait_for(conditions: list[Condition], seconds: float) -> list[Condition]:
    """Wait until each condition has been true once, or the time is up. Returns those that never were."""
    deadline = time.monotonic() + seconds
    while (conditions := [each for each in conditions if not each()]) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return conditions


def _python_threads() -> dict[int, int]:
    """Maps each Python thread's native id to its `ident`."""
    return {each.native_id: each.ident for each in threading.enumerate() if each.native_id and each.ident}


def _frame_of(ident: int) -> FrameType | None:
    """Another thread's innermost frame. For this thread, the frame of the op that it is in, if any."""
    if ident == threading.get_ident():
        return outermost_op(sys._getframe())
    return frames_of_other_threads().get(ident)


def _place_of(ident: int) -> tuple[FrameType, int] | None:
    """The frame and instruction that a thread is at, outside any op."""
    frame = _frame_of(ident)
    if op := outermost_op(frame):
        frame = op.f_back
    return frame and (frame, frame.f_lasti)


def _moves_on(ident: int) -> Condition:
    place = _place_of(ident)
    return lambda: place is None or _place_of(ident) != place


def _leaves_its_op(thread: int, ident: int) -> Condition:
    """A guess at whether a thread has left its op, even in a loop round one op. The trace shows if it was right."""
    moves_on, op = _moves_on(ident), outermost_op(_frame_of(ident))

    def has_left() -> bool:
        if op:
            return outermost_op(_frame_of(ident)) is not op
        return moves_on() or not (native_threads.is_running(thread) or outermost_op(_frame_of(ident)))

    return has_left


def _is_past_noting(thread: int) -> Condition:
    enough = native_threads.cpu_time_ns(thread) + _NOTING_NS
    return lambda: not native_threads.is_running(thread) or native_threads.cpu_time_ns(thread) > enough
