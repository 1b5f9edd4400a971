"""Lets a task save its results however the script ends, without changing how the script ends.

A signal that would kill the script still kills it, and no `finally` block or `atexit` function runs. Our
handler only saves first. The script never sees that handler: the `signal` module shows it the handlers that it
set itself, and the defaults.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from pyprof.launch.notes import NoteWriter, Rescue
from pyprof.launch.plan import Plan

# These signals end a process by default, and users and schedulers commonly send them.
_GUARDED_NAMES = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")
_GUARDED = {number for number in signal.Signals if number.name in _GUARDED_NAMES}
_set_handler, _get_handler, _set_wakeup = _signal.signal, _signal.getsignal, _signal.set_wakeup_fd
_exit, _start_thread = os._exit, _thread.start_new_thread


class Endings:
    """The interface, and all that a system without POSIX allows: only a normal exit saves."""

    def __init__(self) -> None:
        self.save: Callable[[], None] = lambda: None
        self.has_failed = False  # The script is ending with an exit code other than 0.

    @contextmanager
    def held(self, is_last: bool = False) -> Iterator[None]:
        yield

    def rescue_with(self, save: Callable[[], None]) -> None:
        """Another thread calls `save` if a fatal signal finds the script stuck in a native call."""


class PosixEndings(Endings):
    """Also saves before a fatal signal, `os._exit` or `os.exec*` ends the process."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._notes, self._is_under_tool = NoteWriter(plan.folder), plan.is_under_tool
        self._pid = os.getpid()
        self._handlers: dict[int, Any] = {}  # the script's handlers, which `_caught` replaces
        self._held: list[int] | None = None  # the signals that arrived inside `held`
        self._is_ending = False
        self._masks: dict[int, Any] = {}  # the signal mask of each thread that is forking
        for number in _GUARDED:
            if (handler := _get_handler(number)) is not None:
                self._set_handler(number, handler)
        self._set_wakeup(-1)
        _signal.signal, _signal.getsignal = self._set_handler, self._get_handler
        signal.set_wakeup_fd = self._set_wakeup
        _replace_in_os("_exit", lambda status: self._exit(status))
        for name in ("execv", "execve"):  # The other forms call these.
            _replace_in_os(name, self._saving_first(getattr(os, name)))
        os.register_at_fork(
            before=self._block, after_in_parent=self._unblock, after_in_child=self._leave_child
        )
        self._notes.started()

    @property
    def _is_ours(self) -> bool:
        return os.getpid() == self._pid

    # What the script sees

    def _get_handler(self, number: int) -> Any:
        handler = _get_handler(number)
        return self._handlers[number] if handler == self._caught else handler

    def _set_handler(self, number: int, handler: Any) -> Any:
        if not self._is_ours:
            return _set_handler(number, handler)
        before = self._get_handler(number)
        is_guarded = number in _GUARDED and handler == signal.SIG_DFL
        if threading.current_thread() is threading.main_thread():  # Elsewhere the next line raises.
            self._handlers[number] = handler if is_guarded or callable(handler) else before
        _set_handler(number, self._caught if is_guarded or callable(handler) else handler)
        self._notes.guarding(number, is_guarded)
        return before

    def _set_wakeup(self, descriptor: int, /, **options: Any) -> int:
        ours = self._notes.descriptor if self._is_ours else -1
        before: int = _set_wakeup(ours if descriptor == -1 else descriptor, **options)
        return -1 if before == ours else before

    # Signals

    def _caught(self, number: int, frame: FrameType | None) -> None:
        handler = self._handlers[number]
        if self._is_ending:
            return
        if self._held is not None:
            self._held.append(number)
        elif callable(handler):
            self._notes.handling()
            handler(number, frame)
        elif handler == signal.SIG_DFL:
            self._is_ending = True
            _after_running_op(frame, lambda: self._die(number))

    @contextmanager
    def held(self, is_last: bool = False) -> Iterator[None]:
        """Delay signals until the block ends. With `is_last` the script is over, and they are dropped."""
        if self._held is not None or not self._is_ours:
            yield
            return
        self._notes.saving(True)
        self._held = []
        try:
            yield
        finally:
            held, self._held = self._held, None
            if not is_last:
                self._notes.saving(False)
                for number in dict.fromkeys(held):
                    self._deliver(number)

    def _deliver(self, number: int) -> None:
        main = threading.main_thread()
        if threading.current_thread() is main:
            self._caught(number, sys._getframe())
        elif main.ident:
            signal.pthread_kill(main.ident, number)

    def _die(self, number: int) -> None:
        try:
            self._save_for_good(128 + number)
        finally:
            _set_handler(number, _signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
            signal.raise_signal(number)

    def rescue_with(self, save: Callable[[], None]) -> None:
        def rescue() -> None:
            if number := self._notes.wait_for_rescue_request():
                self._is_ending = True
                self._notes.rescuing(Rescue.BEGUN)
                self.save = save
                try:
                    self._save_for_good(128 + number)
                finally:
                    self._notes.rescuing(Rescue.DONE)

        # The thread inherits this mask, so it takes none of the script's signals. `threading` doesn't list it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _start_thread(rescue, ())
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    # Other ways out

    def _save_for_good(self, code: int) -> None:
        self._is_ending, self.has_failed = True, bool(code)
        self._notes.saving(True)
        self.save()
        if self._is_under_tool:  # nsys and nvprof write out what they hold only when C's `exit` runs.
            import ctypes

            ctypes.PyDLL(None).exit(code)

    def _exit(self, status: int) -> None:
        try:
            if self._is_ours:
                self._save_for_good(status)
        finally:
            _exit(status)

    def _saving_first(self, execute: Callable[..., Any]) -> Any:
        def save_and_execute(path: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_ours and (isinstance(path, int) or os.access(path, os.X_OK)):
                with self.held():
                    self.save()
            return execute(path, *args, **kwargs)

        return save_and_execute

    # Forks. Python drops a signal that reaches a new child before our handlers are removed, so we block them.

    def _block(self) -> None:
        if self._is_ours:
            self._masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, _GUARDED)

    def _unblock(self) -> None:
        if (mask := self._masks.pop(threading.get_ident(), None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _leave_child(self) -> None:
        for number, handler in self._handlers.items():
            if _get_handler(number) == self._caught:
                _set_handler(number, handler)
        if (theirs := _set_wakeup(-1)) not in (-1, self._notes.descriptor):
            _set_wakeup(theirs)
        self._unblock()


def _replace_in_os(name: str, function: Callable[..., Any]) -> None:
    """The function takes the original's name, so that it can still be pickled for a worker."""
    function.__module__, function.__name__, function.__qualname__ = "os", name, name
    setattr(os, name, function)


def _after_running_op(frame: FrameType | None, action: Callable[[], None]) -> None:
    """Act now or, if the signal came inside an op, when that op has returned and its marker is closed."""
    op = None
    while frame:
        op = frame if frame.f_code.co_name == "__torch_dispatch__" else op
        frame = frame.f_back
    if op is None:
        action()
    else:
        sys.setprofile(lambda frame, event, _: action() if frame is op and event == "return" else None)
