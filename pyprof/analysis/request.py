"""What to compute. It travels to workers, and commands import it for `--help`, so it stays light."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from pyprof.model.errors import UsageError

if TYPE_CHECKING:
    from pyprof.model.device import Device

KEYS = (
    "op",
    "shape",
    "path",
    "layer",
    "line",
    "kernel",
    "category",
    "phase",
    "step",
    "rank",
    "class",
    "dtype",
)
SLOWEST_FACTOR = 0.001  # keeps replayed times within 64 bits
MEMORY_KEYS = ("line", "path", "op", "phase", "kind")
PHASES = ("forward", "backward", "recompute", "optimizer", "data", "other")


@dataclass(frozen=True)
class Selection:
    """Which rows to look at. An empty field selects everything."""

    steps: tuple[tuple[int, int], ...] = ()  # inclusive ranges
    phases: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()  # paths, each with what is inside it; `*` matches any text
    devices: tuple[int, ...] = ()
    ops: tuple[str, ...] = ()  # `*` matches any text
    # Time in libraries, and in these folders, goes to the user's line that called into them. None turns that off.
    libraries: tuple[str, ...] | None = ()

    def __post_init__(self) -> None:
        for phase in self.phases:
            if phase not in PHASES:
                raise UsageError(f"no phase is called {phase!r}; choose from {', '.join(PHASES)}")

    @property
    def keeps_timeline(self) -> bool:
        """Whether the gaps between the chosen rows are idle time, and not just other work."""
        return not (self.phases or self.modules or self.ops)

    def __str__(self) -> str:
        steps = [str(first) if first == last else f"{first}-{last}" for first, last in self.steps]
        parts = {
            "step": steps,
            "phase": self.phases,
            "module": self.modules,
            "op": self.ops,
            "GPU": self.devices,
        }
        return "; ".join(f"{name} {', '.join(map(str, values))}" for name, values in parts.items() if values)


class Faster(NamedTuple):
    """The work in the groups of that name runs `factor` times as fast."""

    key: str
    name: str  # `*` matches any text
    factor: float

    @staticmethod
    def parse(text: str) -> "Faster":
        key, _, rest = text.partition("=")
        name, _, number = rest.rpartition(":")
        if not (name and re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-?\d+)?x?|inf", number)):
            raise UsageError(f"{text!r} is not like op=mm:2")
        if key not in KEYS:
            raise UsageError(f"{text}: no key is called {key!r}; choose from {', '.join(KEYS)}")
        if (factor := float(number.removesuffix("x"))) < SLOWEST_FACTOR:
            raise UsageError(f"{text}: the factor must be at least {SLOWEST_FACTOR}")
        return Faster(key, name, factor)

    def __str__(self) -> str:
        return f"{self.key}={self.name}:{self.factor:g}"


@dataclass(frozen=True, eq=False)
class Scenario:
    """Changes to a run. Files are first read to see how their collectives move, and then replayed with that."""

    faster: tuple[Faster, ...] = ()
    fixes: tuple[str, ...] = ()
    on: "Device | None" = None  # another GPU
    # For each late rank that a fix makes catch up, the share of its own time that it keeps.
    paces: Mapping[Any, float] = field(default_factory=dict)
    shifts: Mapping[Any, Any] | None = None  # by process: how much later each collective ends; None at first

    @property
    def has_changes(self) -> bool:
        return bool(self.faster or self.fixes)

    def for_file(self, file: str) -> "Scenario":
        return replace(
            self, shifts=self.shifts and {key: own for key, own in self.shifts.items() if key[0] == file}
        )


@dataclass(frozen=True)
class MemoryRequest:
    """Asks for the highest peak of memory to be explained."""

    keys: tuple[str, ...] = ("line",)
    host: bool = False  # the host's, though a GPU was recorded
    history: bool = False  # also memory over time

    def __post_init__(self) -> None:
        for key in self.keys:
            if key not in MEMORY_KEYS:
                raise UsageError(f"cannot group memory by {key!r}; choose from {', '.join(MEMORY_KEYS)}")


@dataclass(frozen=True)
class Request:
    keys: tuple[str, ...] = ("op",)  # the groupings to make
    selection: Selection = Selection()
    per_step: bool = False  # keep only the counted steps, where there are any
    noise: bool = False  # also measure how each group varies from step to step
    findings: bool = True  # look for what to fix, which takes longer than all the sums
    critical: bool = False  # also follow the critical path, by the first key
    scenario: Scenario | None = None  # what to predict
    several_files: bool = False
    memory: MemoryRequest | None = None
    whole: bool = False  # every figure is for the whole capture of one mean rank, even where there are steps
    explore: bool = False  # also keep what a page needs to answer questions of its own

    @property
    def only_memory(self) -> bool:
        """Whether only memory was asked for, so that the work need not be priced or measured."""
        return self.memory is not None and not self.keys

    def __post_init__(self) -> None:
        for key in self.keys:
            checked_key(key)


def checked_key(key: str, among: tuple[str, ...] = KEYS) -> str:
    """Returns `key` if it is one known key or two with a comma, and raises a UsageError if not."""
    parts = key.split(",")
    if not set(parts) <= set(among) or len(parts) > min(2, len(set(parts))):
        raise UsageError(f"cannot group by {key!r}; choose one or two of {', '.join(among)}")
    return key
