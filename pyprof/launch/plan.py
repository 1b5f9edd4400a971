"""What the launcher tells its child process: which program to run, and what to do beside it."""

import sys
from dataclasses import dataclass
from pathlib import Path

from pyprof.model.errors import UsageError

_WARM_UP_STEPS = 1  # The first step fills caches and creates the optimizer's state, so it is not typical.


@dataclass(frozen=True)
class Program:
    """A script or a module, with its arguments, as `python` would be given them."""

    target: str
    arguments: tuple[str, ...] = ()
    is_module: bool = False
    ranks: int | None = None  # how many of it to start, with the variables that torchrun would set


@dataclass(frozen=True)
class StepChoice:
    """The user's `skip` and `steps`: how many steps to leave out first, and how many to take after those."""

    skip: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        if (self.skip or 0) < 0 or (self.steps is not None and self.steps < 1):
            raise UsageError("skip must be 0 or more, and steps 1 or more")

    @property
    def chosen_steps(self) -> range | None:
        """The steps' numbers, or None if the user chose none. Without `steps`, they last as long as the script."""
        if self.skip is None and self.steps is None:
            return None
        first = _WARM_UP_STEPS if self.skip is None else self.skip
        return range(first, first + self.steps if self.steps else sys.maxsize)


class Task:
    """What a command does inside the script's process.

    The command makes the task, and the launcher pickles it for the child, which calls these methods in order.
    A task's module must not import torch, because the script may set variables that torch reads on import.
    """

    # Whether the other Python processes of a protected script, such as the ranks that it spawns, get the task too.
    # Each calls `prepare` and `torch_imported` once it has imported torch, unless it was forked after that.
    follows_children = False

    def prepare(self, plan: "Plan") -> None:
        """Called before the script's first line."""

    def torch_imported(self) -> None:
        """Called when the script's first import of torch is complete."""

    def script_ended(self, ending: SystemExit | None) -> None:
        """Called after the script's last line, in forked children too. An uncaught exception is a `SystemExit`."""


@dataclass(frozen=True)
class Plan:
    program: Program
    task: Task
    folder: Path  # a temporary folder that both processes may write, and that the launcher deletes
    ignored_signals: tuple[int, ...]  # those that pyprof itself was started to ignore, as under nohup
    is_under_tool: bool  # a tool such as nsys stands between the launcher and the child
    output_descriptors: tuple[int, ...]  # the user's stdout and stderr, if a tool hides them from the child
