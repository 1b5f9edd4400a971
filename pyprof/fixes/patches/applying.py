"""Applies patches to the script that runs in this process."""

from collections.abc import Iterable

from pyprof.model.patch_outcomes import Choice, Edit, Outcome


class Patched:
    def __init__(self, choices: Iterable[Choice], look_only: bool) -> None:
        self._choices = list(choices)

    def outcomes(self) -> list[Outcome]:
        """What has become of each patch so far."""
        return [Outcome(choice.name, "can't apply", "it is not built yet") for choice in self._choices]

    def edits(self) -> list[Edit]:
        """The edits of all the applied patches together, with those of one line merged."""
        return []

    def undo(self) -> None:
        pass


def apply(choices: Iterable[Choice], look_only: bool = False) -> Patched:
    """Call it once torch is imported, before the script goes on. It does not start CUDA.

    With `look_only` nothing is changed, and the outcomes say what would have happened.
    """
    return Patched(choices, look_only)
