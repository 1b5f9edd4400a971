"""What the script's process tells `pyprof run`, through a small file that either may use at any moment."""

import os
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

# Byte N says whether signal N is guarded. Python appends each signal that arrives, even inside C code,
# and a zero follows when a handler of the script's runs.
_IS_SAVING, _RESCUE, _PID, _ARRIVALS = 0, 119, 120, 128


class Rescue(IntEnum):
    """Saving from a thread of ours, when the script's own does not come back from a call."""

    NOT_BEGUN = 0
    BEGUN = 1
    DONE = 2


class NoteWriter:
    def __init__(self, file: str) -> None:
        self._bell = f"{file}.bell"
        self.descriptor = os.open(file, os.O_WRONLY | os.O_NONBLOCK)
        os.lseek(self.descriptor, _ARRIVALS, os.SEEK_SET)

    def started(self) -> None:
        self._write(_PID, os.getpid().to_bytes(_ARRIVALS - _PID, "little"))

    def guarding(self, number: int, is_guarded: bool) -> None:
        self._write(number, bytes([is_guarded]))

    def saving(self, is_saving: bool) -> None:
        self._write(_IS_SAVING, bytes([is_saving]))

    def wait_for_bell(self) -> int:
        """The fatal signal that `pyprof run` rings with. Until then, this holds no descriptor."""
        with suppress(OSError), open(self._bell, "rb", buffering=0) as bell:
            return int.from_bytes(bell.read(1), "little")
        return 0

    def rescuing(self, stage: Rescue) -> None:
        self._write(_RESCUE, bytes([stage]))

    def handling(self) -> None:
        with suppress(OSError):
            os.write(self.descriptor, b"\0")

    def _write(self, offset: int, value: bytes) -> None:
        with suppress(OSError):  # The script may close descriptors that it didn't open.
            os.pwrite(self.descriptor, value, offset)


class NoteReader:
    def __init__(self, file: Path) -> None:
        self._file, self._read_to = file, _ARRIVALS
        file.write_bytes(bytes(_ARRIVALS))
        self._unhandled = b""
        self.pid = 0  # until the script has started
        self.is_saving = False
        self.rescue = Rescue.NOT_BEGUN
        self.fatal_signal = 0  # one that has arrived, and would have ended the script alone
        self._bell = f"{file}.bell"
        with suppress(OSError, AttributeError):  # Not every system, or file system, has named pipes.
            os.mkfifo(self._bell)

    def ring_bell(self) -> None:
        with suppress(OSError), open(os.open(self._bell, os.O_WRONLY | os.O_NONBLOCK), "wb") as bell:
            bell.write(bytes([self.fatal_signal]))

    def update(self) -> None:
        # A long run can outlast the temporary folder.
        with (
            suppress(OSError),
            self._file.open("rb") as notes,
        ):
            state = notes.read(_ARRIVALS)
            self.pid, self.is_saving = int.from_bytes(state[_PID:], "little"), bool(state[_IS_SAVING])
            self.rescue = Rescue(state[_RESCUE])
            notes.seek(self._read_to)
            arrivals = notes.read()
            self._read_to += len(arrivals)
            self._unhandled = (self._unhandled + arrivals).rpartition(b"\0")[2]
            self.fatal_signal = next((number for number in self._unhandled if state[number]), 0)
