"""What a recorder asks of the tool that records: torch.profiler, nsys or nvprof."""

from pyprof.nvtx.markers.ranges import Close, Label, close_nothing, listeners

STEP_DOMAIN = "pyprof steps"
STEP_PREFIX = "ProfilerStep#"


class Collector:
    """The tool that records. A piece is a part of the recording that is saved by itself.

    Where a method takes `publish`, False means that no wanted step is recorded yet, so no file may be replaced.
    `open_step` is the number of the step that is under way, if any.
    """

    is_torch_profiler = False
    is_gpu_stuck = False  # If set, we do not wait for the GPU, since that might never end.

    @property
    def names_ops(self) -> bool:
        """Whether it records ops and their shapes even without our markers."""
        return False

    @property
    def lacks_gpu(self) -> bool:
        """Whether it started before the program's GPU did, and must start a new piece to record that GPU."""
        return False

    def can_switch_here(self, for_gpu: bool = False) -> bool:
        """Whether this thread can end the current piece while the program runs on."""
        return True

    def start(self) -> None:
        """Start collecting, or go on after `suspend`."""

    def begin(self) -> None:
        """Called once, when the wanted steps begin. What is collected from then on is kept."""

    def open_step(self, number: int) -> Close:
        return Label(f"{STEP_PREFIX}{number}", STEP_DOMAIN).open_nvtx() if listeners.nvtx else close_nothing

    def fullness(self, markers: int) -> float:
        """How full the current piece is, given its number of markers. At 1 it should be saved."""
        return 0

    def save_piece(self, open_step: int | None, publish: bool) -> None:
        """Save what is recorded, and go on."""

    def suspend(self, open_step: int | None, publish: bool) -> None:
        """Make way for another profiler."""

    def stop(self, open_step: int | None, publish: bool) -> None:
        """Stop collecting for good, and save what is left."""
