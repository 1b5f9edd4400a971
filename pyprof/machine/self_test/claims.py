"""What the self-test's programs claim, and the index of its archive. These need only the standard library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

FORMAT = 2
INDEX = "self-test.json"
SKIPPED, STEPS = 2, 3  # how many of each program's steps are skipped, and then recorded
SIDE = 256  # the side of the square matrices that the scripts multiply

Step = Callable[[], object]


@dataclass
class Claim:
    """A figure that a trace must give for the rows whose columns match `where`.

    If `of` is `flops` or `bytes`, the figure is that column's sum. Otherwise it is its number of distinct values.
    """

    what: str
    expected: int
    of: str = "flops"
    where: dict[str, str] = field(default_factory=dict)  # a regular expression for each column's whole text


@dataclass
class Outcome:
    name: str
    status: Literal["recorded", "passed", "skipped", "failed"]  # One that leaves no trace is checked at once.
    reason: str = ""
    trace: str = ""
    claims: list[Claim] = field(default_factory=list)


@dataclass
class Index:
    format: int
    machine: dict[str, str]
    has_gpu: bool
    outcomes: list[Outcome]


class CannotRunHere(Exception):
    """The machine lacks what a program needs, which is no fault of pyprof's."""


class Trial(Protocol):
    """What a program records with. Its claims are about its last recording."""

    trace: Path

    def record(self, step: Step, first: Step | None = None) -> None:
        """Skip `SKIPPED` steps and record `STEPS`. If `first` is given, it is step 0 and nothing is skipped."""

    def benchmark(self, step: Step) -> tuple[Sequence[int], str]:
        """As `pyprof.benchmark` with `STEPS` calls. Gives their nanoseconds, and the clock's name."""
