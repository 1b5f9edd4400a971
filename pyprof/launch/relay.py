"""Waits for the script, and sees that each signal meant for it reaches it exactly once."""

import atexit
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

from pyprof.launch.notes import NoteReader, Rescue
from pyprof.launch.protection.scratch import VARIABLE
from pyprof.model.messages import tell

# These signals cannot be caught, or they report something that this process itself has done.
_NOT_RELAYED = (
    *("SIGKILL", "SIGSTOP", "SIGCHLD", "SIGPIPE", "SIGXFSZ", "SIGTTIN", "SIGTTOU"),
    *("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS"),
)
_REQUESTS_TO_STOP = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_IS_POSIX = os.name == "posix"
_POLL_SECONDS = 0.1  # The script's notes are in a plain file, which cannot wake us.
# A scheduler signals a job's processes one after another, within about this time.
_SAME_SENDING_SECONDS = 0.05
_TOOL_START_SECONDS = 30  # A tool that has not started the script so long after a signal is ended.
STUCK_SECONDS = 5  # A script that has not handled a fatal signal by then is stuck in a native call.
RESCUE_START_SECONDS = 5  # A thread that has not begun to save by then cannot get Python's global lock.
_RESCUE_SECONDS = 60  # for a thread to save a stuck script's trace, which it does without waiting for the GPU
_SAVING_SECONDS = 240  # Ordinary saving waits for the GPU, which may be waiting for a rank that has gone.


class Job(Enum):
    """Where the script stands in relation to this process, which decides how signals reach it."""

    FOREGROUND = auto()  # It shares our process group and our terminal, as if the shell had started it.
    UNDER_TOOL = (
        auto()
    )  # Its tool has a separate session, because a signal would make the tool stop collecting.
    OURS = auto()  # It leads a separate session, so that we can end all its processes when it ends.


class Relay:
    """Inside the `with` block, signals that would harm this process are caught and kept for the script.

    If pyprof is called from a program that has its own handler for a signal, that handler stays in charge.
    """

    def __init__(self) -> None:
        self._numbers = list(filter(_can_take_over, _relayed_signals()))
        self.ignored_signals = tuple(
            each for each in self._numbers if signal.getsignal(each) == signal.SIG_IGN
        )
        self._harmless = {*self.ignored_signals, getattr(signal, "SIGWINCH", None)}
        self._was_interrupted_by_key = self._is_asked_to_pause = False
        self._request_to_stop: int | None = None
        self._undo = ExitStack()
        self.has_tool_failed_to_start = False  # The last tool ended, and none of the script had run.

    @property
    def is_asked_to_stop(self) -> bool:
        return self._request_to_stop is not None

    def __enter__(self) -> "Relay":
        if _IS_POSIX:
            self._arrivals, self._arrivals_writer = os.pipe()
            for descriptor in (self._arrivals, self._arrivals_writer):
                os.set_blocking(descriptor, False)
                self._undo.callback(os.close, descriptor)
            if _can_take_over(signal.SIGCHLD):  # It only ends our wait at once when the script has ended.
                self._undo.enter_context(_handling(signal.SIGCHLD, self._caught))
        for number in self._numbers:
            self._undo.enter_context(_handling(number, self._caught))
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def _caught(self, number: int, _: object) -> None:
        if number in _named(_REQUESTS_TO_STOP) and number not in self.ignored_signals:
            self._request_to_stop = number
        if _IS_POSIX:
            with suppress(BlockingIOError):
                os.write(self._arrivals_writer, bytes([number]))

    def run(
        self,
        command: list[str],
        job: Job,
        folder: Path,
        should_end: Callable[[], bool] | None = None,
        **options: Any,
    ) -> int:
        """Run the command with these options of `Popen`, and give its exit code as a shell would.

        It is killed once `should_end` says so. A caller that gives one also tells the user how the command ended.
        """
        if not _IS_POSIX:  # Ctrl-C reaches every process of the console, and there is no other signal.
            return subprocess.call(command, **options)
        notes = NoteReader(folder)
        with (
            _Witness(command) as witness,
            subprocess.Popen(command, start_new_session=job is not Job.FOREGROUND, **options) as process,
        ):
            try:
                code = self._supervise(process, job, witness, notes, should_end)
            finally:
                if job is Job.OURS:
                    from pyprof.launch.processes import end_processes  # Recording must work without psutil.

                    end_processes(VARIABLE, os.path.realpath(folder), leader=process.pid)
                process.kill()  # It has ended already, unless a handler of the calling program raised an error.
                if job is Job.OURS:
                    with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for zombies.
                        os.killpg(process.pid, signal.SIGKILL)
        notes.update()
        self.has_tool_failed_to_start = job is Job.UNDER_TOOL and not notes.pid
        if code < 0 and self.has_tool_failed_to_start:
            return 128 - code
        # A shell is silent about these two signals.
        if code < 0 and -code not in (signal.SIGINT, signal.SIGPIPE) and not should_end:
            with suppress(OSError):
                tell(f"the script ended by signal {-code} ({signal.strsignal(-code)})")
        return 128 - code if code < 0 else code

    def exit_code(self, code: int) -> int:
        """Give the code to exit with. If Ctrl-C ended the script, this process will die of SIGINT instead.

        Otherwise a shell would take the interrupt as handled, and go on with its loop or its script.
        """
        if self._was_interrupted_by_key and code == 128 + signal.SIGINT:
            sys.stdout.flush()
            atexit.register(_take_default_action, signal.SIGINT)
        return code

    def obey_request_to_stop(self) -> None:
        """After the block, let a signal such as SIGTERM do to this process what the block kept it from doing."""
        if self._request_to_stop:
            signal.raise_signal(self._request_to_stop)

    def _supervise(
        self,
        process: "subprocess.Popen[bytes]",
        job: Job,
        witness: "_Witness",
        notes: NoteReader,
        should_end: Callable[[], bool] | None,
    ) -> int:
        waiting = set[int]()  # signals that came before a tool had started the script
        waited, stuck, saving = _Timer(), _Timer(), _Timer()
        script = 0 if job is Job.UNDER_TOOL else process.pid
        witness.kill_if_we_die(-script if job is Job.OURS else script)
        while process.poll() is None:
            select.select([self._arrivals], [], [], _POLL_SECONDS)
            if should_end and process.poll() is None and should_end():
                return -signal.SIGKILL
            notes.update()
            if job is Job.UNDER_TOOL and notes.pid != script:
                script = notes.pid
                witness.kill_if_we_die(script)
            if numbers := self._new_signals():
                time.sleep(_SAME_SENDING_SECONDS)
                numbers |= self._new_signals()
            shared = self._sent_to_many(numbers, witness)
            waiting |= numbers
            if script:
                with suppress(ProcessLookupError):
                    self._pass_on(waiting, shared, script, job)
                waiting.clear()
                if self._is_asked_to_pause and _is_stopped(script, if_unknown=True):
                    self._pause()
            elif waited.has_held(bool(waiting - self._harmless), _TOOL_START_SECONDS):
                process.terminate()
            is_stuck = stuck.has_held(bool(notes.fatal_signal) and not notes.is_saving, STUCK_SECONDS)
            if is_stuck or saving.has_held(bool(notes.fatal_signal), _SAVING_SECONDS):
                return _end_stuck_script(process, script, notes)
        self._sent_to_many(self._new_signals(), witness)  # Ctrl-C may have ended it before we looked.
        return process.returncode

    def _sent_to_many(self, numbers: set[int], witness: "_Witness") -> set[int]:
        shared = witness.also_got(numbers)
        self._was_interrupted_by_key |= signal.SIGINT in shared and _has_the_keyboard()
        return shared

    def _new_signals(self) -> set[int]:
        return set(_drain(self._arrivals)) - {signal.SIGCHLD}

    def _pass_on(self, numbers: set[int], shared: set[int], script: int, job: Job) -> None:
        """`shared` are the signals that were sent to our whole group, and not to this process alone."""
        for number in sorted(numbers, key=lambda number: number == signal.SIGCONT):
            if number in (signal.SIGTSTP, signal.SIGCONT):
                self._is_asked_to_pause = number == signal.SIGTSTP
            group = os.getpgid(script)
            if number in shared and group == os.getpgrp():
                continue  # The script has had it already.
            # A group that the script does not lead may hold the tool.
            send = os.killpg if number in shared and group == script else os.kill
            if number == signal.SIGTSTP and job is not Job.FOREGROUND and _has_default_action(script, number):
                number = signal.SIGSTOP  # The system discards SIGTSTP outside a shell's session.
            send(script, number)

    def _pause(self) -> None:
        """Stop this process too, because it is the one that the shell watches after Ctrl-Z."""
        self._is_asked_to_pause = False
        _take_default_action(signal.SIGTSTP)


def _end_stuck_script(process: "subprocess.Popen[bytes]", script: int, notes: NoteReader) -> int:
    """Python runs no signal handler inside a native call, so ask another thread to save, and then kill."""
    number, asked = notes.fatal_signal, time.monotonic()
    notes.ask_for_rescue()
    while process.poll() is None and notes.rescue is not Rescue.DONE:
        patience = (
            _RESCUE_SECONDS if notes.rescue is Rescue.BEGUN or notes.is_saving else RESCUE_START_SECONDS
        )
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


class _Witness:
    """Our end of the process that `witness.py` describes."""

    def __init__(self, command: list[str]) -> None:
        numbers = ",".join(map(str, _relayed_signals()))
        # It has the script's command among its arguments, so that `pkill -f` picks both processes or neither.
        arguments = [str(Path(__file__).with_name("witness.py")), numbers, *command]
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", *arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdin and self._process.stdout
        self._questions, self._reports = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._reports, False)
        self._target = 0
        self._earlier = b""

    def __enter__(self) -> "_Witness":
        self._ask()  # Its answer shows that it is ready, before the script starts.
        return self

    def __exit__(self, *error: object) -> None:
        with self._process:
            self._process.kill()

    def kill_if_we_die(self, target: int) -> None:
        """`target` is a process's id, or the negative of a group's."""
        self._target = target
        self._earlier += self._ask()

    def also_got(self, numbers: set[int]) -> set[int]:
        """Those of our signals that the witness got too. Call this in every round of waiting.

        A signal may reach the witness one round before we see it, so its reports are kept for one round.
        """
        reports = self._ask() if numbers else _drain(self._reports)
        seen, self._earlier = {*self._earlier, *reports}, bytes(set(reports) - numbers)
        return numbers & seen

    def _ask(self) -> bytes:
        """The numbers of all the signals that the witness has had since its last report."""
        reports = b""
        if _is_stopped(self._process.pid, if_unknown=False):  # Our group was stopped, and only we were woken.
            self._process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            os.write(self._questions, b"%d\n" % self._target)
            while 0 not in reports and self._process.poll() is None:
                select.select([self._reports], [], [], _POLL_SECONDS)
                reports += _drain(self._reports)
        return reports


class _Timer:
    _since: float | None = None

    def has_held(self, condition: bool, seconds: float) -> bool:
        """Whether the condition has been true at every call for longer than `seconds`."""
        self._since = (self._since or time.monotonic()) if condition else None
        return self._since is not None and time.monotonic() - self._since > seconds


def _named(names: tuple[str, ...]) -> set[int]:
    return {getattr(signal, name) for name in names if hasattr(signal, name)}


def _relayed_signals() -> list[int]:
    numbers = signal.valid_signals() - _named(_NOT_RELAYED) if _IS_POSIX else {signal.SIGINT}
    return sorted(map(int, numbers))


def _can_take_over(number: int) -> bool:
    """Only the main thread may set a handler, and we replace none that the calling program has set."""
    has_no_handler = signal.getsignal(number) in (signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler)
    return has_no_handler and threading.current_thread() is threading.main_thread()


@contextmanager
def _handling(number: int, handler: Any) -> Iterator[None]:
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before or signal.SIG_DFL)


def _take_default_action(number: int) -> None:
    with _handling(number, signal.SIG_DFL):
        signal.raise_signal(number)


def _drain(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except BlockingIOError:
        return b""


def _status(pid: int) -> dict[str, str]:
    """The fields of /proc/PID/status, or nothing on a system without /proc."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _is_stopped(pid: int, if_unknown: bool) -> bool:
    state = _status(pid).get("State")
    return if_unknown if state is None else state.startswith("T")


def _has_default_action(pid: int, number: int) -> bool:
    """Whether the process neither catches nor ignores the signal."""
    status = _status(pid)
    return not any(int(status.get(mask, "0"), 16) >> (number - 1) & 1 for mask in ("SigCgt", "SigIgn"))


def _has_the_keyboard() -> bool:
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
