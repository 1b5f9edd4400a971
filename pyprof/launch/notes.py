"""What the script's process tells the launcher about signals and saving, through a small file.

Either process may use the file at any moment, even inside a signal handler, so it has a fixed layout. Byte N
of its header says whether signal N is guarded: it would end the script, and we catch it only to save first.
After the header, Python appends the number of each signal as it arrives, even while native code is running.
A zero follows whenever one of the script's own handlers runs.
"""

import os
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

_NOTES_FILE = "notes"
_RESCUE_PIPE = "rescue"  # a named pipe on which the launcher asks for a rescue
# The offsets of the other fields. No signal has the number 0, or one as high as the rest.
_IS_SAVING, _RESCUE, _PID, _ARRIVALS = 0, 119, 120, 128


class Rescue(IntEnum):
    """How far a thread of ours has come with saving, while the script's main thread is stuck in a call."""

    NOT_BEGUN = 0
    BEGUN = 1
    DONE = 2


class NoteWriter:
    def __init__(self, folder: Path) -> None:
        self._rescue_pipe = folder / _RESCUE_PIPE
        self.descriptor = os.open(folder / _NOTES_FILE, os.O_WRONLY | os.O_NONBLOCK)
        os.lseek(self.descriptor, _ARRIVALS, os.SEEK_SET)

    def started(self) -> None:
        self._write(_PID, os.getpid().to_bytes(_ARRIVALS - _PID, "little"))

    def guarding(self, number: int, is_guarded: bool) -> None:
        self._write(number, bytes([is_guarded]))

    def saving(self, is_saving: bool) -> None:
        self._write(_IS_SAVING, bytes([is_saving]))

    def wait_for_rescue_request(self) -> int:
        """Block until the launcher asks, and give the fatal signal. The script sees no descriptor meanwhile."""
        with suppress(OSError), open(self._rescue_pipe, "rb", buffering=0) as pipe:
            return int.from_bytes(pipe.read(1), "little")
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
    def __init__(self, folder: Path) -> None:
        self._file, self._read_to = folder / _NOTES_FILE, _ARRIVALS
        self._file.write_bytes(bytes(_ARRIVALS))
        self._unhandled = b""
        self.pid = 0  # until the script has started
        self.is_saving = False
        self.rescue = Rescue.NOT_BEGUN
        self.fatal_signal = 0  # one that has arrived, and would have ended the script alone
        self._rescue_pipe = folder / _RESCUE_PIPE
        with suppress(OSError):  # Not every file system has named pipes.
            os.mkfifo(self._rescue_pipe)

    def ask_for_rescue(self) -> None:
        with suppress(OSError), open(os.open(self._rescue_pipe, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
            pipe.write(bytes([self.fatal_signal]))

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
