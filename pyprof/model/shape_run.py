"""What passes between `pyprof predict` and the process that runs a script with shapes only."""

from typing import Literal

from msgspec import Struct

RESULT_FILE = "run.json"
Reading = Literal["value", "count", "branch"]


class Card(Struct, frozen=True):
    """What the script is told of its GPU."""

    name: str
    capability: tuple[int, int]
    sm_count: int
    memory_bytes: int
    bytes_per_second: int


class Extent(Struct, frozen=True):
    """How far to run a script, and which of its steps to time."""

    skip: int | None = None
    steps: int | None = None
    seconds: float | None = None


class Plan(Struct, frozen=True):
    script: str
    arguments: tuple[str, ...]
    card: Card
    scratch: str  # a folder that takes the result, and whatever the script writes
    extent: Extent


class Site(Struct, frozen=True, array_like=True):
    """Where an op ran."""

    path: str | None
    module_class: str | None
    stack: tuple[str, ...]
    layers: tuple[str, ...]
    phase: str
    node: str | None


class Launch(Struct, frozen=True, array_like=True):
    op: int  # an index into `Run.ops`
    site: int  # into `Run.sites`
    on_gpu: bool
    tf32: bool = False  # a float32 product may run as TF32
    copy: str | None = None  # HtoD or DtoH
    copy_bytes: int = 0
    waits: bool = False  # the host waits for it


class Allocation(Struct, frozen=True, array_like=True):
    launches_before: int
    block: int
    bytes: int  # negative when it is freed
    on_gpu: bool
    op: str | None = None
    site: int | None = None


class MadeUp(Struct, frozen=True):
    """A line that was given a value which was never computed."""

    line: str
    reading: Reading


class Run(Struct):
    ops: list[str] = []  # encode_ops() of each distinct call
    sites: list[Site] = []
    launches: list[Launch] = []
    allocations: list[Allocation] = []
    step_ends: list[int] = []  # how many launches came before each
    waits: list[int] = []  # the same, for each time that the script synchronised
    made_up: list[MadeUp] = []
    unwritten: list[str] = []  # files that the script meant to change
    notes: list[str] = []
    uses_gpu: bool = False  # it put a tensor there
    asks_about_gpu: bool = False  # such as its name or its memory
    ending: Literal["end", "steps", "limit"] = "end"
    error: str | None = None
