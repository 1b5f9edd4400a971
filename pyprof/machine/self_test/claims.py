"""What the self-test's programs claim, and the index of its archive. Recording needs no library for these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

FORMAT = 1
INDEX = "self-test.json"
SKIPPED, STEPS = 2, 3  # of each program's steps
SIDE = 256  # of the square matrices that the scripts multiply

Step = Callable[[], object]


@dataclass
class Claim:
    """Of the rows whose columns match `where`: the sum of `flops` or `bytes`, or how many values `of` takes."""

    what: str
    expected: int
    of: str = "flops"
    where: dict[str, str] = field(default_factory=dict)  # a regular expression for each column's whole text


@dataclass
class Outcome:
    name: str
    status: Literal["recorded", "skipped", "failed"]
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
        """Skip `SKIPPED` steps and record `STEPS`. With `first`, skip none: that is step 0, and all are marked."""

    def benchmark(self, step: Step) -> tuple[Sequence[int], str]:
        """As `pyprof.benchmark` with `STEPS` calls. Gives their nanoseconds, and the clock's name."""
