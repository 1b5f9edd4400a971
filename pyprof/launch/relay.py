"""Waiting for the script in `pyprof run`, and seeing that each signal meant for it reaches it once."""

import atexit
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pyprof.launch.notes import NoteReader, Rescue
from pyprof.model.messages import tell

# Those that cannot be caught, or that are about what this process itself has done.
_OUR_OWN = (
    "KILL",
    "STOP",
    "CHLD",
    "PIPE",
    "XFSZ",
    "TTIN",
    "TTOU",
    "SEGV",
    "BUS",
    "FPE",
    "ILL",
    "TRAP",
    "SYS",
)
_IS_POSIX = os.name == "posix"
_POLL_SECONDS = 0.1
_SAME_SENDING_SECONDS = 0.05  # A scheduler signals a job's processes one after another.
_TOOL_START_SECONDS = 30
STUCK_SECONDS = 5
_RESCUE_SECONDS = 60
_SAVING_SECONDS = 240  # Saving waits for the GPU, which may be waiting for a rank that has gone.


class Relay:
    """Inside its block no signal harms this process, so there the trace can be put in its place too."""

    def __init__(self, notes: Path) -> None:
        self._notes = NoteReader(notes)
        own = {getattr(signal, f"SIG{name}", None) for name in _OUR_OWN}
        self._numbers = sorted(int(number) for number in signal.valid_signals() if number not in own)
        ignored = [number for number in self._numbers if signal.getsignal(number) == signal.SIG_IGN]
        self.plan = {"notes": str(notes), "ignored": ignored} if _IS_POSIX else {}  # for the script's process
        self._harmless = {*ignored, getattr(signal, "SIGWINCH", None)}
        self._was_interrupted_by_key = self._is_asked_to_pause = False
        self._undo = ExitStack()

    def __enter__(self) -> "Relay":
        if not _IS_POSIX:  # Ctrl-C reaches every process of the console, and there is no other signal.
            self._undo.enter_context(_handling(signal.SIGINT, lambda *_: None))
            return self
        self._arrivals, writer = os.pipe()
        for descriptor in (self._arrivals, writer):
            os.set_blocking(descriptor, False)
            self._undo.callback(os.close, descriptor)
        self._undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer, warn_on_full_buffer=False))
        for number in (*self._numbers, signal.SIGCHLD):
            self._undo.enter_context(_handling(number, lambda *_: None))
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def run(self, command: list[str], through_tool: bool, **options: Any) -> int:
        """The exit code, as a shell gives it."""
        if not _IS_POSIX:
            return subprocess.call(command, **options)
        code = self._run(command, through_tool, options)
        if code < 0 and -code not in (signal.SIGINT, signal.SIGPIPE):  # where a shell would say so
            with suppress(OSError):
                tell(f"the script ended by signal {-code} ({signal.strsignal(-code)})")
        return 128 - code if code < 0 else code

    def exit_code(self, code: int) -> int:
        """After Ctrl-C, a shell goes on with its loop or script unless the command died of it. So this does."""
        if self._was_interrupted_by_key and code == 128 + signal.SIGINT:
            sys.stdout.flush()
            atexit.register(_suffer, signal.SIGINT)
        return code

    def _run(self, command: list[str], through_tool: bool, options: dict[str, Any]) -> int:
        """A tool has a session of its own, out of reach of signals, at which it would stop collecting."""
        with (
            _Witness(self._numbers, command) as witness,
            subprocess.Popen(command, close_fds=False, start_new_session=through_tool, **options) as process,
        ):
            notes, waiting = self._notes, set[int]()
            waited, stuck, saving = _Timer(), _Timer(), _Timer()
            while process.poll() is None:
                select.select([self._arrivals], [], [], _POLL_SECONDS)
                notes.update()
                script = notes.pid if through_tool else process.pid
                witness.watch(script)
                if numbers := self._new_signals():
                    time.sleep(_SAME_SENDING_SECONDS)
                    numbers |= self._new_signals()
                shared = witness.also_got(numbers)
                self._was_interrupted_by_key |= signal.SIGINT in shared and _has_the_keyboard()
                waiting |= numbers
                if script:
                    with suppress(ProcessLookupError):
                        self._pass_on(waiting, shared, script, through_tool)
                    waiting.clear()
                    if self._is_asked_to_pause and _status(script).get("State", "T").startswith("T"):
                        self._pause()
                elif waited.has_held(bool(waiting - self._harmless), _TOOL_START_SECONDS):
                    process.terminate()
                if stuck.has_held(bool(notes.fatal_signal) and not notes.is_saving, STUCK_SECONDS):
                    return self._end_stuck_script(process, script)
                if saving.has_held(bool(notes.fatal_signal), _SAVING_SECONDS):
                    return self._end_stuck_script(process, script)
        return process.returncode

    def _end_stuck_script(self, process: "subprocess.Popen[bytes]", script: int) -> int:
        """Python runs no handler inside a native call, so a thread is asked to save in its place."""
        notes, number, asked = self._notes, self._notes.fatal_signal, time.monotonic()
        notes.ring_bell()
        while process.poll() is None and notes.rescue is not Rescue.DONE:
            # It can't begin while the call holds Python's lock.
            patience = _RESCUE_SECONDS if notes.rescue is Rescue.BEGUN or notes.is_saving else STUCK_SECONDS
            if time.monotonic() - asked > patience:
                with suppress(OSError):
                    tell("the script stayed in one call after the signal, and could not save its last piece")
                break
            time.sleep(_POLL_SECONDS)
            notes.update()
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(script, signal.SIGKILL)
        process.wait()
        return -number

    def _new_signals(self) -> set[int]:
        return set(_drain(self._arrivals)) - {signal.SIGCHLD}

    def _pass_on(self, numbers: set[int], shared: set[int], script: int, through_tool: bool) -> None:
        for number in sorted(numbers, key=lambda number: number == signal.SIGCONT):
            if number in (signal.SIGTSTP, signal.SIGCONT):
                self._is_asked_to_pause = number == signal.SIGTSTP
            group = os.getpgid(script)
            if number in shared and group == os.getpgrp():
                continue
            # A group that the script does not lead may hold the tool.
            send = os.killpg if number in shared and group == script else os.kill
            if number == signal.SIGTSTP and through_tool and _has_default_action(script, number):
                number = signal.SIGSTOP  # Outside a shell's session, the other does nothing.
            send(script, number)

    def _pause(self) -> None:
        """The shell watches this process to learn that the job has stopped."""
        self._is_asked_to_pause = False
        _suffer(signal.SIGTSTP)


class _Witness:
    def __init__(self, numbers: list[int], command: list[str]) -> None:
        # With the script's command as its arguments, `pkill -f` picks both or neither.
        arguments = [str(Path(__file__).with_name("witness.py")), ",".join(map(str, numbers)), *command]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", *arguments],
            bufsize=0,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdin and self._process.stdout
        self._questions, self._reports = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._reports, False)
        self._script = 0
        self._earlier = b""

    def __enter__(self) -> "_Witness":
        self._ask()  # so that it is ready before the script starts
        return self

    def __exit__(self, *error: object) -> None:
        with self._process:
            self._process.kill()

    def watch(self, script: int) -> None:
        if script != self._script:
            self._script = script
            self._earlier += self._ask()

    def also_got(self, numbers: set[int]) -> set[int]:
        """Call it every round. A signal may reach the witness in the round before the one that we see it in."""
        reports = self._ask() if numbers else _drain(self._reports)
        seen, self._earlier = {*self._earlier, *reports}, bytes(set(reports) - numbers)
        return numbers & seen

    def _ask(self) -> bytes:
        reports = b""
        # Its group was stopped, and we alone woken.
        if _status(self._process.pid).get("State", "").startswith("T"):
            self._process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            os.write(self._questions, b"%d\n" % self._script)
            while 0 not in reports and self._process.poll() is None:
                select.select([self._reports], [], [], _POLL_SECONDS)
                reports += _drain(self._reports)
        return reports


class _Timer:
    _since: float | None = None

    def has_held(self, condition: bool, seconds: float) -> bool:
        self._since = (self._since or time.monotonic()) if condition else None
        return self._since is not None and time.monotonic() - self._since > seconds


@contextmanager
def _handling(number: int, handler: Any) -> Iterator[None]:
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before or signal.SIG_DFL)


def _suffer(number: int) -> None:
    with _handling(number, signal.SIG_DFL):
        signal.raise_signal(number)


def _drain(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except BlockingIOError:
        return b""


def _status(pid: int) -> dict[str, str]:
    """Empty where there is no /proc."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _has_default_action(pid: int, number: int) -> bool:
    status = _status(pid)
    return not any(int(status.get(mask, "0"), 16) >> (number - 1) & 1 for mask in ("SigCgt", "SigIgn"))


def _has_the_keyboard() -> bool:
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
