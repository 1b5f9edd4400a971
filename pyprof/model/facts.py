"""Facts about a trace as a whole. Records store them as JSON, so a new field needs a default."""

from typing import Annotated

from msgspec import Meta, Struct

from pyprof.model.script_facts import ScriptFacts

Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]
# A trace that lacks more than this share of its launched kernels is damaged. Whole real traces lack up to 0.5%,
# which were launched as the profiler stopped.
NOTABLE_LOSS = 0.02


class Timings(Struct, frozen=True):
    """Repeated calls that `pyprof.benchmark` timed with markers off."""

    times_ns: Annotated[tuple[Nanoseconds, ...], Meta(min_length=1)]
    clock: str = "wall"  # or cuda-events
    warmup: int = 0


class Facts(Struct, frozen=True, omit_defaults=True):
    empty: str | None = None  # why there is no work
    world_size: int | None = None
    unfinished: tuple[str, ...] = ()  # oneDNN primitives that never ended
    benchmark: Timings | None = None
    script: ScriptFacts | None = None  # nothing was measured: a script ran on the pretend GPU
    copies_left_out: int = 0  # copies and memsets that a record file lacks, so that idle time is overstated
    lost_launches: int = 0  # kernels that were launched and not recorded
    crashed: bool = False  # the recorded program ended with an exception
    allocations_untimed: bool = False  # their `start` only gives their order
    expandable_segments: bool = False  # the allocator is known to use them
    timed_without_markers: bool = False  # modules and lines are borrowed from a marked step
    unrecorded_step_ns: tuple[Nanoseconds, ...] = ()  # steps that ran with no recording, after warm-up
    window_starts_ns: tuple[
        int, ...
    ] = ()  # where each later recording begins, in a capture joined from several
    cpu_bfloat16_rate: Annotated[int, Meta(ge=1, le=64)] = (
        1  # how many times as fast as in float32 it multiplies
    )
