"""Gives each rank of a distributed job its own trace file."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pyprof.model.errors import PyprofError
from pyprof.model.placing import place, with_label

_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def rank_and_size() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, from torchrun, mpirun or srun. None for a lone process."""
    for rank_name, size_name in _RANK_VARIABLES:
        rank, size = os.environ.get(rank_name, ""), os.environ.get(size_name, "")
        if rank.isdecimal() and size.isdecimal() and int(size) > 1:
            return int(rank), int(size)
    return None


def for_this_rank(file: Path) -> Path:
    """`job.json.gz` becomes `job.rank3.json.gz`."""
    job = rank_and_size()
    return file if job is None else _with_rank(file, job[0])


def _with_rank(file: Path, rank: int) -> Path:
    return with_label(file, f"rank{rank}")


class Claim:
    """One rank's request for a file, in a job whose ranks were started without torchrun, mpirun or srun.

    Ranks that ask for the same file each get their rank added to its name. A rank that is alone gets the
    file itself, so a program can name its own. They find each other through a short list in the temporary folder.
    """

    def __init__(self, file: Path, rank: int, job: bytes) -> None:
        self._file, self._rank = file, rank
        self.own_file = _with_rank(file, rank)  # Recording goes here, since another rank may yet come.
        name = hashlib.sha256(job + os.fsencode(file.resolve())).hexdigest()[:32]
        self._list = Path(tempfile.gettempdir(), f"pyprof-{name}.ranks")
        self._is_settled = False
        self._alone_at = file
        self._enter("-")
        self._hand_back()

    @property
    def trace(self) -> Path:
        """Where the finished trace is, or will be if no other rank comes."""
        return self.own_file if self._is_shared() else self._alone_at

    def settle(self, saved_in: Path | None = None) -> None:
        """Give the finished trace its final name. It is in `saved_in` if another job had the name `own_file`."""
        was_settled, self._is_settled = self._is_settled, True
        self.own_file = saved_in or self.own_file
        if was_settled or self._is_shared() or not self.own_file.exists():
            return
        self._enter(_stamp(self.own_file))
        self._alone_at = _move(self.own_file, self._file, place)
        self._hand_back()  # Another rank may have come just now, too early to find it there.

    def _hand_back(self) -> None:
        """Rename the trace of a rank that took the plain name because it finished before the others began."""
        stamps = self._stamps()
        for rank, stamp in stamps.items() if len(stamps) > 1 else ():
            with suppress(FileNotFoundError):
                if _stamp(self._file) == stamp:
                    _move(self._file, _with_rank(self._file, rank))

    def _is_shared(self) -> bool:
        return len(self._stamps()) > 1

    def _enter(self, stamp: str) -> None:
        try:
            with self._list.open("a") as entries:
                entries.write(f"{self._rank} {stamp}\n")
        except OSError as error:
            raise PyprofError(f"{self._file}: cannot write a temporary file: {error}") from error

    def _stamps(self) -> dict[int, str]:
        """Each rank's latest entry: the stamp of the trace that it put in the file, or a dash."""
        with suppress(FileNotFoundError):
            return {int(rank): stamp for rank, stamp in map(str.split, self._list.read_text().splitlines())}
        return {}


def _stamp(file: Path) -> str:
    """Identifies a file across a renaming."""
    status = file.stat()
    return f"{status.st_ino}:{status.st_size}"


def _move(source: Path, target: Path, rename: Callable[[Path, Path], Path] = Path.replace) -> Path:
    try:
        with suppress(FileNotFoundError):  # Another rank has just done it.
            return rename(source, target)
    except OSError as error:
        raise PyprofError(f"{target}: cannot write: {error.strerror or error}") from error
    return target
