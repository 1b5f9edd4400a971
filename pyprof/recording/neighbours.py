"""Lets the last of a machine's ranks to finish summarise them all. No rank ever waits for another."""

import hashlib
import json
import os
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

# Together they tell one start of one job from any other on the machine.
_JOB_VARIABLES = (
    *("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"),
    *("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"),
)
# A lock on this byte of the list lets a rank edit it; each rank locks a later byte while it lives
_EDITING = 0


class Outcome(NamedTuple):
    rank: int
    trace: str | None  # None if it recorded nothing
    code: int | None  # its script's exit code; None if it has not finished, or was killed


class Neighbours:
    """The ranks of one job on this machine, which enter themselves in a list in the temporary folder.

    The system drops a process's locks however it ends, so a rank that was killed is not taken for a slow one.
    """

    def __init__(self, rank: int, size: int) -> None:
        self._rank = rank
        self._list: IO[str] | None = None
        if os.name != "posix":
            return
        job = [socket.gethostname(), os.getuid(), size, *map(os.environ.get, _JOB_VARIABLES)]
        name = hashlib.sha256(json.dumps(job).encode()).hexdigest()[:32]
        self._path = Path(tempfile.gettempdir(), f"pyprof-{name}.job")
        try:
            self._join()
        except OSError:  # The recording matters more than the summary.
            self._list = None

    def leave(self, trace: Path | None, code: int) -> list[Outcome]:
        """Gives every rank's outcome if this one is to summarise them, and otherwise nothing."""
        own = Outcome(self._rank, str(trace.absolute()) if trace else None, code)
        if self._list:
            with suppress(OSError):
                return self._leave(self._list, own)
        return [own] if self._rank == 0 else []

    def _join(self) -> None:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        self._list = entries = open(descriptor, "a+")  # noqa: SIM115  Closing it would drop the locks.
        if os.fstat(descriptor).st_uid != os.getuid():
            raise PermissionError(self._path)
        _lockf(entries, os.F_LOCK, _EDITING)
        try:
            if not _is_any_other_alive(entries):
                entries.truncate(0)  # It is left from a job that was killed.
            _lockf(entries, os.F_TLOCK, _EDITING + 1 + self._rank)
            _enter(entries, Outcome(self._rank, None, None))
        finally:
            _lockf(entries, os.F_ULOCK, _EDITING)

    def _leave(self, entries: IO[str], own: Outcome) -> list[Outcome]:
        with entries:  # Closing drops both locks at once, so the next rank to look finds this one gone.
            _lockf(entries, os.F_LOCK, _EDITING)
            _enter(entries, own)
            if _is_any_other_alive(entries):
                return []
            self._path.unlink(missing_ok=True)
            lines = os.pread(entries.fileno(), os.fstat(entries.fileno()).st_size, 0).splitlines()
            outcomes = (Outcome(*json.loads(line)) for line in lines)
            return sorted({outcome.rank: outcome for outcome in outcomes}.values())


def _enter(entries: IO[str], outcome: Outcome) -> None:
    print(json.dumps(outcome), file=entries, flush=True)


def _lockf(entries: IO[str], command: int, start: int, length: int = 1) -> None:
    os.lseek(entries.fileno(), start, os.SEEK_SET)
    os.lockf(entries.fileno(), command, length)


def _is_any_other_alive(entries: IO[str]) -> bool:
    try:
        _lockf(entries, os.F_TEST, _EDITING + 1, 0)  # all the later bytes; a process's own locks don't count
    except (BlockingIOError, PermissionError):
        return True
    return False
