"""What a trial's processes are told, and the files in which they answer."""

from typing import Literal

from msgspec import Struct

from pyprof.model.patch_outcomes import Choice, Edit, Outcome

FOLDER = "trial"  # in the launcher's folder; it holds the files below, and is emptied before each run
# Each process that makes steps adds its pid to these names.
PULSE, REPORT, TRACE = "pulse-", "report-", "trace-"
# A process that ends before it has timed enough may be failing, so its report is no reason to end the run.
LAST_REPORT = "last-report-"
FETCHES = "fetches"  # a line for each batch that a loader's worker makes
ERROR = "error"

LEAST_TIMED_STEPS = 3  # Fewer give no rate worth comparing.
MOST_STEPS = 20_000  # Each holds an event on the GPU, and this many of the shortest steps fill a window.


class Window(Struct, frozen=True):
    """Which steps are timed. All the runs of a search share it, so that they time the same work."""

    skip: int
    least_steps: int
    least_seconds: float = 0  # A fast run goes on for this long.
    cycle: int | None = None  # the steps of an epoch or of a call of generate(), if whole ones are timed
    is_exact: bool = False  # The user chose the steps, so a run times no others.


class Orders(Struct, frozen=True):
    window: Window
    choices: tuple[Choice, ...] = ()
    only_looks: bool = False  # The patches say whether they would apply, and change nothing.
    records: bool = False
    needs_training: bool = False  # Steps before the training don't count.
    awaits_training_seconds: float = 0  # How long to run on for, in case these steps are only an evaluation.
    hopeless_seconds: float | None = None  # A run whose steps take this long in all is stopped as slower.


class Loading(Struct):
    """What one data set's loaders did."""

    workers: int
    queue_batches: int
    length: int | None  # in batches
    is_iterable: bool
    restarts_workers: bool  # in each epoch
    seeds: list[int] = []  # They tell which workers' fetches are for this loader.
    steps: list[int] = []  # For each batch, the step that took it,
    waits_ns: list[int] = []  # and how long that waited for it.
    epoch_steps: list[int] = []  # For each epoch, the step that began it,
    starts_ns: list[int] = []  # and the time until its first batch was there.
    fingerprints: list[tuple[int, int]] = []  # of the first batches, each after its epoch's number


class Fetch(Struct, array_like=True):
    seed: int  # of the loader's iterator
    worker: int
    ended_ns: int
    took_ns: int
    # Only a worker's first fetch has these two.
    knows_workers: bool = True  # The data set has asked which worker it is in.
    generators: dict[str, int] = {}  # the random generators that it drew from, each with its state before


class Backlog(Struct):
    """A queue that another thread fills for the training loop."""

    puts_ns: list[int] = []
    gets_ns: list[int] = []


class Output(Struct):
    inputs: int  # a fingerprint of the call's whole numbers, such as tokens
    values: list[float]


class Numbers(Struct):
    losses: list[float] = []
    outputs: list[Output] = []
    random_state: int | None = None  # a fingerprint, after the first steps
    update: float | None = None  # how far a sample of the weights moved in the first steps


class Report(Struct):
    """What one process saw."""

    rank: int
    step_kind: Literal["optimizer", "model"]
    is_training: bool
    ends_ns: list[int]  # when each step ended on the host, by `perf_counter_ns`, which all processes share
    steps_ns: list[int]  # how long each took on the device; the first has no known beginning, and is 0
    compiling_steps: list[int] = []
    generation_steps: list[int] = []  # those that began a call of generate()
    generated_tokens: int | None = None  # the most that such a call asked for
    has_ended: bool = False  # The script ended by itself.
    device: str = "CPU"
    gpu_bytes: int | None = None
    host_bytes: int | None = None
    loadings: list[Loading] = []
    backlogs: list[Backlog] = []
    numbers: Numbers | None = None
    outcomes: list[Outcome] = []
    edits: list[Edit] = []
    trace: str | None = None
