"""Sums that add up across ranks. All are Python integers, so no order of adding changes a result."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

Summed = TypeVar("Summed", bound="Additive")

RATED_SHARE = 0.5  # a rate is given only if more than this share of the time is priced


@dataclass
class Additive:
    """A dataclass for which `a + b` adds field by field."""

    def __add__(self: Summed, other: Summed) -> Summed:
        return type(self)(*[getattr(self, name) + getattr(other, name) for name in self.__dataclass_fields__])

    @classmethod
    def sum_of(cls: type[Summed], many: Sequence[Summed]) -> Summed:
        """Far quicker than `sum`, which makes an object for each addition."""
        return cls(*[sum(map(attrgetter(name), many), zero) for name, zero in vars(cls()).items()])


def add_into(sums: dict[Any, Any], more: dict[Any, Any]) -> None:
    for key, value in more.items():
        sums[key] = sums[key] + value if key in sums else value


@dataclass
class Split(Additive):
    """Wall time of each device, summed. Each instant goes to the first of these that applies."""

    compute_ns: int = 0
    communication_ns: int = 0  # exposed: no compute ran beside it
    copy_ns: int = 0
    idle_ns: int = 0

    @property
    def busy_ns(self) -> int:
        return self.compute_ns + self.communication_ns + self.copy_ns

    @property
    def total_ns(self) -> int:
        return self.busy_ns + self.idle_ns


@dataclass
class Idle(Additive):
    """Idle time by what the host was doing. The fields sum to `Split.idle_ns`."""

    data_ns: int = 0  # waiting for a batch
    sync_ns: int = 0  # in a call that waits for the GPU, or catching up after one
    alloc_ns: int = 0  # in the driver's allocator
    launch_ns: int = 0  # launching: short gaps before the next launch
    host_ns: int = 0  # other host work: long gaps; on a CPU, everything between ops
    queued_ns: int = 0  # the next kernel was already launched
    unknown_ns: int = 0  # its launch was not recorded
    first_use_ns: int = 0  # loading, compiling or tuning a kernel for its first launch


@dataclass(frozen=True)
class Place:
    path: str | None = None
    line: str | None = None
    line_is_def: bool = False  # the line is only where the calling function starts

    def __str__(self) -> str:
        line = self.line and self.line.rpartition("-packages/")[2].removeprefix(os.getcwd() + os.sep)
        if line and self.line_is_def:
            line = f"the function at {line}"
        return ", ".join(part for part in (self.path, line) if part)


NOWHERE = Place()


class Hotspot(NamedTuple):
    """The place that holds most of some time, which need not be much of it."""

    place: Place = NOWHERE
    share: float | None = None
    line_share: float | None = None  # of its line, in all modules
    library_line: str | None = None  # where the work ran, if the place is the user's line that led there


@dataclass(frozen=True)
class Example:
    """A group's longest row, which stands for it. Adding keeps the longer."""

    weight: int = -1  # its duration, or 0 for a helper kernel
    category: str | None = None

    def __add__(self, other: "Example") -> "Example":
        return other if other.weight > self.weight else self


@dataclass
class Totals(Additive):
    """What a set of rows adds up to. Rates are over the time that was priced, if that is most of it."""

    count: int = 0  # rows
    calls: int = 0  # the op calls that have a row here; rows, when grouped by kernel or category
    time_ns: int = 0
    backward_ns: int = 0  # with recompute
    priced_count: int = 0
    priced_ns: int = 0
    known_flops: int = 0
    known_bytes: int = 0
    helper_bytes: int = 0  # of those, what a library cleared or copied for its own ends
    rated_ns: int = 0  # priced, and on a device whose peaks are known
    ideal_ns: int = 0
    compute_bound_ns: int = 0
    memory_bound_ns: int = 0
    above_peak_count: int = 0
    above_peak_ns: int = 0
    host_ns: int = 0  # these two only when grouped by shape
    host_self_ns: int = 0
    step_squares: int = 0  # the sum over steps of time squared, with `Request.noise`
    example: Example = field(default_factory=Example)

    @property
    def forward_ns(self) -> int:
        """All the time that is not in the backward pass."""
        return self.time_ns - self.backward_ns

    @property
    def flops(self) -> int | None:
        """The FLOPs of the priced rows. If some rows are unpriced this is a lower bound, and None in place of 0."""
        return self.known_flops or self._zero

    @property
    def bytes(self) -> int | None:
        return self.known_bytes or self._zero

    @property
    def _zero(self) -> int | None:
        return 0 if self.priced_count == self.count else None

    def _is_most(self, ns: int) -> bool:
        return ns > RATED_SHARE * self.time_ns

    @property
    def tflops(self) -> float | None:
        return self.known_flops / self.priced_ns / 1e3 if self._is_most(self.priced_ns) else None

    @property
    def gbps(self) -> float | None:
        return self.known_bytes / self.priced_ns if self._is_most(self.priced_ns) else None

    @property
    def bound(self) -> str | None:
        if not (self._is_most(self.rated_ns) and self.compute_bound_ns + self.memory_bound_ns):
            return None
        return "compute" if self.compute_bound_ns > self.memory_bound_ns else "memory"

    @property
    def eff(self) -> float | None:
        """The ideal time divided by the measured time. A value above 1 is not clipped."""
        return self.ideal_ns / self.rated_ns if self.bound else None
