"""What a recorder asks of the tool that records: torch.profiler, nsys or nvprof."""

from pyprof.nvtx.markers.ranges import Close, Label, close_nothing, listeners

STEP_DOMAIN = "pyprof steps"
STEP_PREFIX = "ProfilerStep#"


class Collector:
    is_torch_profiler = False
    is_gpu_stuck = False  # Waiting for it might never end.

    @property
    def names_ops(self) -> bool:
        """It records ops and their shapes without our markers."""
        return False

    @property
    def lacks_gpu(self) -> bool:
        """It began before the program's GPU did, and needs a new piece to see that."""
        return False

    def can_switch_here(self, for_gpu: bool = False) -> bool:
        """Whether this thread can end the current piece while the program runs on."""
        return True

    def start(self) -> None:
        """Also after `suspend`."""

    def begin(self) -> None:
        """What is collected from now on is kept. Called once."""

    def open_step(self, number: int) -> Close:
        return Label(f"{STEP_PREFIX}{number}", STEP_DOMAIN).open_nvtx() if listeners.nvtx else close_nothing

    def fullness(self, markers: int) -> float:
        """Of the current piece, which has had so many markers. From 1, it should be saved."""
        return 0

    def save_piece(self, open_step: int | None, publish: bool) -> None:
        """Save what is recorded, and go on."""

    def suspend(self, open_step: int | None, publish: bool) -> None:
        """Make way for another profiler."""

    def stop(self, open_step: int | None, publish: bool) -> None:
        """Without `publish`, nothing was worth keeping."""
