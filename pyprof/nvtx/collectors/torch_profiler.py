"""Records with torch.profiler. A long recording is saved in pieces, so that memory stays bounded."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from pyprof.model.errors import PyprofError
from pyprof.model.marker import Marker, Note, encode_marker
from pyprof.nvtx import gpus, private, thread_recording
from pyprof.nvtx.collectors import open_ops, safe_points
from pyprof.nvtx.collectors.base import STEP_PREFIX, Collector
from pyprof.nvtx.collectors.other_threads import OtherThreads
from pyprof.nvtx.collectors.ranks import has_process_group
from pyprof.nvtx.collectors.torch_sessions import HostSession, KinetoSession
from pyprof.nvtx.collectors.trace_file import TraceFile
from pyprof.nvtx.markers import user_ranges
from pyprof.nvtx.markers.ranges import Close, close_both, close_nothing, write_note
from pyprof.nvtx.session import session

# Our steps have this name until they are saved, to tell them from those of the script's own profiler.
_OUR_STEP = "pyprof step#"
_MARKERS_IN_A_PIECE = 2_000  # Each marker takes about 30 kB of memory while its piece is saved.
_SECONDS_IN_A_PIECE = 30  # A program that is killed loses about this much of its recording.
# Pieces are this many times as long where a pause also drains a GPU or holds up other ranks.
_LONGER_PIECES = 10
_THREADS_NAMED = 5  # A warning names this many unrecorded threads, which is enough to recognise them.

Session = KinetoSession | HostSession


class TorchCollector(Collector):
    """Records with torch.profiler, to which `options` are passed along with `record_shapes`."""

    is_torch_profiler = True
    sees_all_threads = private.PROFILES_ALL_THREADS
    is_switching = False  # The profiler that is starting or stopping is ours.
    active: Session | None = None
    has_ever_started = False

    def __init__(self, output: Path, rank_and_size: tuple[int, int] | None, **options: Any) -> None:
        self.file = TraceFile(output)
        self._rank_and_size, self._options = rank_and_size, options
        self._session: Session | None = None
        # A session that only its own thread can stop, where another thread has started the GPU.
        self._left_running: HostSession | None = None
        self._unheard: OtherThreads | None = None
        self._has_pieces = False
        self.before_saving: Callable[[], None] = close_nothing  # The caller can write its own notes here.

    @property
    def names_ops(self) -> bool:
        return not gpus.is_driver_asleep()

    @property
    def lacks_gpu(self) -> bool:
        return self._session is not None and self._session.awaits_gpu and torch.cuda.is_initialized()

    def can_switch_here(self, for_gpu: bool = False) -> bool:
        running = self._session
        if running is None or running.sees_all_threads:
            return True
        if for_gpu and isinstance(running, HostSession) and self.sees_all_threads and open_ops.have_ended():
            return True  # A range that is open in the legacy profiler cannot disturb the new session.
        if isinstance(running, KinetoSession) and running.thread not in sys._current_frames():
            return True  # That thread has ended.
        return running.thread == threading.get_ident() and not (for_gpu and safe_points.is_inside_op())

    def start(self) -> None:
        TorchCollector.drop_inherited_session()
        if private.is_profiler_enabled() and not self._left_running:
            raise PyprofError(
                "torch.profiler or emit_nvtx is already running, and torch allows only one profiler at a time"
            )
        if gpus.is_driver_asleep():
            running: Session = HostSession(self._rank_and_size)
        else:
            running = KinetoSession(self.sees_all_threads, self._rank_and_size, **self._options)
            TorchCollector.has_ever_started = True
        gpus.wait_for_gpu()  # Earlier work would show up without its launches.
        user_ranges.end_all()
        _switch(running.start)
        TorchCollector.active = self._session = running
        self._started = time.monotonic()
        user_ranges.reopen_on_this_thread()
        if self._has_pieces:
            write_note(Note("resume"))
        self._tell_of_unheard_threads()
        if not running.sees_all_threads:
            self._unheard = OtherThreads()

    def _tell_of_unheard_threads(self) -> None:
        unheard, self._unheard = self._unheard, None
        if unheard and (names := unheard.close()):
            write_note(Note("threads", paths=names[:_THREADS_NAMED]))

    def open_step(self, number: int) -> Close:
        close = super().open_step(number)
        return close_both(user_ranges.open_user_range(f"{_OUR_STEP}{number}"), close)

    def fullness(self, markers: int) -> float:
        if not self.can_switch_here():
            return 0
        filled = max(markers / _MARKERS_IN_A_PIECE, (time.monotonic() - self._started) / _SECONDS_IN_A_PIECE)
        is_costly = torch.cuda.is_initialized() or self._rank_and_size or has_process_group()
        return filled / _LONGER_PIECES if is_costly else filled

    def save_piece(self, open_step: int | None, publish: bool) -> None:
        with session.held():
            self._save("pause", open_step, publish)
            self.start()

    def suspend(self, open_step: int | None, publish: bool) -> None:
        self._save("gap", open_step, publish)

    def stop(self, open_step: int | None, publish: bool) -> None:
        try:
            if publish:
                self._save(None, open_step, publish)
            elif self._session:
                self._stop_session(self._session)
        finally:
            if self._unheard:
                self._unheard.close()
            self.file.close()

    def _stop_session(self, running: Session) -> list[Session]:
        """Stop a session if this thread can. Returns the sessions that have stopped, which may include an older one."""
        TorchCollector.active = self._session = None
        user_ranges.end_all()
        if isinstance(running, HostSession) and running.thread != threading.get_ident():
            running.end_here()
            self._left_running = running
            return []
        _switch(running.stop)
        earlier = self._left_running
        if earlier is None or earlier.thread != threading.get_ident():
            return [running]
        self._left_running = None
        earlier.stop()
        return [earlier, running]

    def _save(self, why: str | None, open_step: int | None, publish: bool) -> None:
        """Stop the session and add its events to the file. `why` is the kind of note that explains the stop."""
        running = self._session
        if running is None:
            return
        if not (self.is_gpu_stuck or gpus.wait_for_gpu()):
            write_note(Note("fault"))
        self._tell_of_unheard_threads()
        self.before_saving()
        if why:
            write_note(Note(why))
        if why == "pause":
            self._unheard = OtherThreads()
        for stopped in self._stop_session(running):
            try:
                text = stopped.trace()
            except OSError as error:
                raise PyprofError(f"{self.file.path}: cannot write a temporary file: {error}") from error
            self.file.add(text, partial(_name_steps, open_step))
            self._has_pieces = True
        if publish:
            self.file.publish()

    @staticmethod
    def drop_inherited_session() -> None:
        """In a forked child, end the copy of the parent's profiler, so that another can start."""
        if _inherited:
            _switch(_inherited.pop().stop)
            thread_recording.switch(True)


_inherited: list[Session] = []


def _switch(start_or_stop: Any) -> None:
    TorchCollector.is_switching = True
    try:
        start_or_stop()
    finally:
        TorchCollector.is_switching = False


def _name_steps(open_step: int | None, events: bytes) -> bytes:
    """Give our steps the usual name, and rename the script's own. A step that never ended is noted as partial."""
    events = events.replace(f'"{STEP_PREFIX}'.encode(), b'"torch.profiler step#')
    if open_step is not None:
        part = encode_marker(Marker(note=Note("part", (open_step,))))
        events = events.replace(f'"{_OUR_STEP}{open_step}"'.encode(), f'"{part}"'.encode())
    return events.replace(f'"{_OUR_STEP}'.encode(), f'"{STEP_PREFIX}'.encode())


def _after_fork_in_child() -> None:
    if TorchCollector.active:
        _inherited.append(TorchCollector.active)
        TorchCollector.active = None
        thread_recording.switch(False)  # Its events would pile up, and nobody saves them.
    if TorchCollector.has_ever_started:
        # As the C library exits, Kineto waits for a thread that only the parent has. So the child ends
        # just before that: after Python has finished, with the same status and its streams flushed.
        with suppress(AttributeError):  # Only glibc has the means.
            libc = ctypes.CDLL(None)
            libc.on_exit(libc._exit, None)
            libc["__cxa_atexit"](libc.fflush, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
