"""What passes between `pyprof predict` and the process that runs a script with shapes only."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from msgspec import Struct, field

from pyprof.launch.plan import StepChoice
from pyprof.model.errors import UsageError
from pyprof.model.patch_outcomes import Edit, Outcome
from pyprof.model.script_facts import MadeUp

RESULT_FILE = "run.json"
# The fields of one record, each as the `struct` module and NumPy name its type.
LAUNCH = {"call": "i", "site": "i"}
# `bytes` is negative when the block is freed, and `op` and `site` can be UNKNOWN.
ALLOCATION = {
    "launches_before": "i",
    "block": "i",
    "bytes": "q",
    "on_gpu": "b",
    "op": "i",
    "site": "i",
    "stream": "i",
}
# `record` is the number of the SYNC that recorded the event. It and `stream` can be UNKNOWN.
SYNC = {"launches_before": "i", "kind": "b", "stream": "i", "record": "i"}
UNKNOWN = -1
DEFAULT_STREAM = 0
SECONDS = 30.0  # for which a script runs on, unless told otherwise
LONG_LOOP = 100_000  # So many launches without the end of a step are taken for a loop that has none.


# What launches a kernel: Python, a compiled graph's code, or a CUDA graph. A `fused` op is part of another's kernel.
Launcher = Literal["eager", "compiled", "graph", "fused"]


class Sync(IntEnum):
    """The kinds of SYNC, which a trace has too."""

    RECORD = 0  # an event on a stream
    WAIT = 1  # a stream waits for an event
    EVENT = 2  # the host waits for an event
    STREAM = 3  # the host waits for a stream


class Card(Struct, frozen=True):
    """What the script is told of its GPU."""

    name: str
    capability: tuple[int, int]
    sm_count: int
    memory_bytes: int
    bytes_per_second: int


class World(Struct, frozen=True):
    """What the script is told of its job."""

    gpus: int = 1
    gpus_on_node: int = 1

    @property
    def nodes(self) -> int:
        return math.ceil(self.gpus / self.gpus_on_node)

    def variables(self) -> dict[str, str]:
        """What torchrun tells the first rank. Nothing listens at the address, and nothing connects to it."""
        return {
            **dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "NODE_RANK"), "0"),
            **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), str(self.gpus)),
            **dict.fromkeys(("TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS"), "0"),
            "LOCAL_WORLD_SIZE": str(self.gpus_on_node),
            "GROUP_WORLD_SIZE": str(self.nodes),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": "29500",
            "TORCHELASTIC_RUN_ID": "pyprof",
        }


@dataclass(frozen=True)
class Extent(StepChoice):
    """Which of a script's steps to time, and for how many seconds to run it in search of its peak of memory."""

    seconds: float = SECONDS

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.seconds < math.inf:
            raise UsageError("seconds must be a number, 0 or more")


class Site(Struct, frozen=True, array_like=True):
    """Where an op ran."""

    path: str | None
    module_class: str | None
    stack: tuple[str, ...]
    layers: tuple[str, ...]
    phase: str
    node: str | None
    records_gradients: bool = False


class Collective(Struct, frozen=True, array_like=True):
    kind: Literal["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce"]
    bytes: int  # of a rank's larger buffer
    ranks: int
    nodes: int
    is_chunked: bool = False  # the compiler overlaps it with a product, as asynchronous tensor parallelism


class Call(Struct, frozen=True, array_like=True):
    """Something that the script launched."""

    op: int  # an index into `Run.ops`
    on_gpu: bool
    tf32: bool = False  # a float32 product may run as TF32
    copy: str | None = None  # HtoD or DtoH
    copy_bytes: int = 0
    waits: bool = False  # the host waits for it
    launcher: Launcher = "eager"
    stream: int = DEFAULT_STREAM
    collective: Collective | None = None


class Loop(Struct, frozen=True):
    """A loop that the script was stopped in, and whose length could be read."""

    line: str
    running_since: int  # how many launches came before it was first seen
    launches_left: int  # if it keeps its pace


# What an input's first two dimensions are: a batch of `samples` and anything else, `sequences` and their tokens, or
# `tokens` in some other order.
Layout = Literal["samples", "sequences", "tokens", "unclear"]


class Feed(Struct, frozen=True, array_like=True):
    """A call of a model, with the shape of its main input."""

    launches_before: int
    model: int  # tells the script's models apart
    shape: tuple[int, ...]
    layout: Layout
    records_gradients: bool


class Run(Struct):
    """A run can have millions of launches and allocations, so those are packed as LAUNCH and ALLOCATION say."""

    ops: list[str] = []  # encode_ops() of each distinct call
    calls: list[Call] = []
    sites: list[Site] = []
    launches: bytearray = field(default_factory=bytearray)
    allocations: bytearray = field(default_factory=bytearray)
    step_ends: list[int] = []  # how many launches came before each
    waits: list[int] = []  # the same, for each time that the script synchronised
    syncs: bytearray = field(default_factory=bytearray)
    deferred: list[tuple[int, int]] = []  # a freed block, and a SYNC whose event it must wait for
    made_up: list[MadeUp] = []
    unwritten: list[str] = []  # files that the script meant to change
    notes: list[str] = []
    uses_gpu: bool = False  # it put a tensor there
    asks_about_gpu: bool = False  # such as its name or its memory
    has_optimizer_stepped: bool = False
    out_of_time_after: float | None = None  # seconds; None unless it was stopped for that
    awaits_optimizer: bool = False  # it seemed about to train when it was stopped
    loops: list[Loop] = []  # outermost first
    error: str | None = None
    expands_segments: bool = False  # the allocator was told to
    has_joined_a_group: bool = False
    needs_a_launcher: bool = False  # it failed for want of a variable such as LOCAL_RANK
    replicas: int = 1  # how many ranks read different data
    patches: list[Outcome] = []
    edits: list[Edit] = []
    feeds: list[Feed] = []
    kinds: dict[
        int, str
    ] = {}  # of the blocks that were seen to be parameters and the like, or to be communicated
