"""One run of the script: starts it, ends it once it has reported or hangs, and reads what it left."""

import math
import re
import shutil
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from pyprof.launch.launcher import ProtectedLauncher
from pyprof.launch.plan import Program
from pyprof.trials.protocol import ERROR, FETCHES, FOLDER, LAST_REPORT, PULSE, REPORT, Fetch, Orders, Report
from pyprof.trials.task import TrialTask
from pyprof.trials.timing import Timing, timing_of

_LOG = "log"
_LOG_BYTES = 16_000  # of its end are kept, which hold a traceback
# Once a process has reported, one that pauses this much longer than ever before is making no more steps.
_IDLE_SECONDS = 10
_LONGEST_ERROR = 300
_ERROR_LINE = re.compile(r"(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception)\b.*)")
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|MemoryError|bad_alloc", re.IGNORECASE)


class Interrupted(Exception):
    """The user has asked pyprof to stop."""


@dataclass
class Run:
    seconds: float
    timing: Timing | None = None  # None if it failed, or made too few steps
    reports: Sequence[Report] = ()  # in the order of their ranks
    fetches: Sequence[Fetch] = ()
    failure: str | None = None  # a clause
    is_out_of_time: bool = False  # It was stopped for taking longer than the search can afford.
    output: str = ""  # the end of what it printed, if it failed
    longest_pause: float = 0  # the most seconds that passed without a step, its start included
    unwritten: list[str] = field(default_factory=list)


class _Supervisor:
    """Says when a run is to be ended."""

    def __init__(self, folder: Path, most_pause: float, most_seconds: float) -> None:
        self._folder, self._most_pause, self._most_seconds = folder, most_pause, most_seconds
        self._began = self._moved = time.monotonic()
        self._pulses: dict[int, bytes] = {}
        self.longest_pause = self._usual_pause = 0.0
        self.has_reported = self.hangs = self.is_out_of_time = False

    def should_end(self) -> bool:
        now, pulses = time.monotonic(), self._read_pulses()
        self.longest_pause = max(self.longest_pause, now - self._moved)
        if pulses != self._pulses:
            self._pulses, self._moved, self._usual_pause = pulses, now, self.longest_pause
        # A process that only evaluates may be waiting for those that train.
        awaited = [pid for pid, pulse in pulses.items() if pulse.startswith(b"1")] or list(pulses)
        reported = [(self._folder / f"{REPORT}{pid}").exists() for pid in awaited]
        self.has_reported = any(reported) and (
            all(reported) or now - self._moved > self._usual_pause + _IDLE_SECONDS
        )
        if not self.has_reported:
            self.hangs = not any(reported) and now - self._moved > self._most_pause
            self.is_out_of_time = now - self._began > self._most_seconds
        return self.has_reported or self.hangs or self.is_out_of_time

    def _read_pulses(self) -> dict[int, bytes]:
        pulses = {}
        for file in self._folder.glob(f"{PULSE}*"):
            with suppress(FileNotFoundError):
                pulses[int(file.name.removeprefix(PULSE))] = file.read_bytes()
        return pulses


def run_once(
    launcher: ProtectedLauncher,
    program: Program,
    orders: Orders,
    most_pause: float = math.inf,
    most_seconds: float = math.inf,
) -> Run:
    """Each run starts from the user's own files. What it leaves in the launcher's folder lasts until the next."""
    if launcher.relay.is_asked_to_stop:
        raise Interrupted
    folder = launcher.folder / FOLDER
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    launcher.forget_changes()
    supervisor = _Supervisor(folder, most_pause, most_seconds)
    launched_ns = time.perf_counter_ns()
    with launcher.unattended(
        folder / _LOG, lambda: launcher.relay.is_asked_to_stop or supervisor.should_end()
    ):
        code = launcher.run(program, TrialTask(orders))
    if launcher.relay.is_asked_to_stop:
        raise Interrupted
    run = Run((time.perf_counter_ns() - launched_ns) / 1e9, longest_pause=supervisor.longest_pause)
    run.reports, run.fetches, run.unwritten = _reports_in(folder), _fetches_in(folder), launcher.unwritten
    if supervisor.is_out_of_time:
        run.is_out_of_time = True
    elif supervisor.hangs:
        run.failure = f"it hangs: no step ended for {most_pause:.0f} s"
    elif (folder / ERROR).exists() or (code and not supervisor.has_reported):
        run.output = _end_of(folder / _LOG)
        run.failure = _cause(code, folder / ERROR, run.output)
    elif run.reports and all(len(report.ends_ns) > 1 for report in run.reports):
        run.timing = timing_of(run.reports, run.fetches, orders.window, launched_ns)
    return run


def _reports_in(folder: Path) -> list[Report]:
    files = [*folder.glob(f"{REPORT}*"), *folder.glob(f"{LAST_REPORT}*")]
    files.sort(key=lambda file: int(file.name.rpartition("-")[2]))
    reports = [msgspec.msgpack.decode(file.read_bytes(), type=Report) for file in files]
    return sorted([each for each in reports if each.is_training] or reports, key=lambda each: each.rank)


def _fetches_in(folder: Path) -> list[Fetch]:
    if not (folder / FETCHES).exists():
        return []
    whole_lines = (folder / FETCHES).read_bytes().rpartition(b"\n")[0]
    return msgspec.json.Decoder(Fetch).decode_lines(whole_lines)


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LOG_BYTES, 0))
        return file.read().decode(errors="replace")


def _cause(code: int, error_file: Path, output: str) -> str:
    message = error_file.read_text(errors="replace").strip() if error_file.exists() else ""
    if not message and code == 128 + signal.SIGKILL:
        return "it was killed, as happens when the machine runs out of memory"
    if not message and code - 128 in signal.valid_signals():
        return f"it crashes: {signal.strsignal(code - 128)}"
    lines = output.strip().splitlines()
    errors = [match[1] for match in map(_ERROR_LINE.match, lines) if match]
    message = message or (
        errors[-1] if errors else f"exit code {code}" + "".join(f": {each}" for each in lines[-1:])
    )
    what = "it runs out of memory" if _OUT_OF_MEMORY.search(message) else "it fails"
    return f"{what}: {' '.join(message.split())[:_LONGEST_ERROR]}"
