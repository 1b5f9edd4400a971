"""Applies patches to the script that runs in this process."""

from collections.abc import Iterable
from importlib import import_module

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.models import Models
from pyprof.fixes.patches.editing import edits_of
from pyprof.fixes.patches.listing import PATCHES
from pyprof.model.patch_outcomes import Choice, Edit, Outcome
from pyprof.nvtx.patching import Patches


class Patched:
    def __init__(self, choices: Iterable[Choice], look_only: bool) -> None:
        self._patches = Patches()
        models = Models(self._patches)
        self._attempts = {
            choice.name: Attempt(choice, look_only, self._patches, models) for choice in choices
        }
        for name in sorted(self._attempts, key=list(PATCHES).index):
            import_module(PATCHES[name].module).install(self._attempts[name])

    def outcomes(self) -> list[Outcome]:
        """What has become of each patch so far."""
        return [attempt.outcome() for attempt in self._attempts.values()]

    def edits(self) -> list[Edit]:
        """The edits of all the applied patches together, with those of one line merged."""
        attempts = (self._attempts[name] for name in PATCHES if name in self._attempts)
        return edits_of(change for attempt in attempts for change in attempt.changes())

    def undo(self) -> None:
        """Take the hooks away. The script's own objects stay as they were changed."""
        self._patches.close()


def apply(choices: Iterable[Choice], look_only: bool = False) -> Patched:
    """Call it once torch is imported, before the script goes on. It does not start CUDA.

    With `look_only` nothing is changed, and the outcomes say what would have happened.
    """
    return Patched(choices, look_only)
