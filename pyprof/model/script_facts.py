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


class Workload(Struct, frozen=True):
    """What one rank's model is fed in a step."""

    samples: float | None
    tokens: float | None
    words: str  # what was counted; if neither is known, why we can't tell


class Generation(Struct, frozen=True):
    """The longest text that a script generated."""

    sequences: int
    prompt_tokens: int | None  # of each sequence; None for a prompt that is no text
    new_tokens: int
    first_token_ns: int
    later_token_ns: int  # the mean
    second_token_ns: int
    last_token_ns: int

    @property
    def slowdown(self) -> float:
        """How many times as long the whole text takes as it would if the first token were like the others."""
        return 1 + (self.first_token_ns / self.later_token_ns - 1) / self.new_tokens


class ScriptFacts(Struct, frozen=True):
    """Records store these, so a new field needs a default."""

    device: str
    memory_bytes: int | None
    constants: str  # what the model's constants were fitted to, as `--json` names it
    constants_origin: str  # the same in words
    error: dict[str, Any] | None  # one error for all work, which only the records of earlier releases have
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
    workload: Workload | None = None
    generation: Generation | None = None
    beside_tensors: dict[str, int] = {}  # bytes outside torch's allocator, by kind
    among_temporaries: dict[str, int] = {}  # the libraries' bytes among the temporaries at the peak, by kind
    patches: tuple[Outcome, ...] = ()  # what became of each patch that was asked for
    edits: tuple[Edit, ...] = ()  # those that would do the same by hand
