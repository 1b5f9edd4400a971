"""What is known of a script that ran on the pretend GPU, beyond the tables that a trace has too."""

from typing import Any, Literal

from msgspec import Struct

from pyprof.model.patch_outcomes import Edit, Outcome

Reading = Literal["value", "count", "branch"]


class MadeUp(Struct, frozen=True):
    """A line that was given a value which was never computed."""

    line: str
    reading: Reading


class KindOfStep(Struct, frozen=True):
    name: str
    steps: int
    first_step: int | None  # None for what runs outside the steps
    step_ns: int  # the mean
    least_ns: int
    most_ns: int


class Growth(Struct, frozen=True):
    """Of memory, steady up to the moment at which the script was stopped."""

    bytes_per_step: int | None  # None where it grows outside any step
    reached_bytes: int
    loop: str | None  # the line of the loop in which it grows, if that loop's length could be read
    final_bytes: int | None  # at the end of that loop


class Coverage(Struct, frozen=True):
    """How much of the script ran."""

    steps: int
    stopped_after_seconds: float | None
    failure: str | None
    awaits_optimizer: bool
    growth: Growth | None

    @property
    def is_whole(self) -> bool:
        return self.stopped_after_seconds is None and self.failure is None


class ScriptFacts(Struct, frozen=True):
    """Records store these. The model's error is kept with them, as a later release may have another model."""

    device: str
    memory_bytes: int | None
    constants: str  # what the model's constants were fitted to, as `--json` names it
    constants_origin: str  # the same in words
    error: dict[str, Any]  # the model's known error
    scope: str  # which steps the rows are of
    kinds: tuple[KindOfStep, ...]
    coverage: Coverage
    notes: tuple[str, ...]
    made_up: tuple[MadeUp, ...]
    unwritten: tuple[str, ...]  # files that the script meant to change
    gpus: int = 1
    nodes: int = 1
    links: str = ""  # what was assumed of them, in words
    replicas: int = 1  # how many of the ranks read data of their own; 0 if we can't tell
    patches: tuple[Outcome, ...] = ()  # what became of each patch that was asked for
    edits: tuple[Edit, ...] = ()  # those that would do the same by hand
