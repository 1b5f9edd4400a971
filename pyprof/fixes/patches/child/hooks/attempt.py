"""One patch in one run of a script."""

from collections.abc import Callable

from pyprof.fixes.patches.changes import Change
from pyprof.fixes.patches.child.hooks.models import Models
from pyprof.fixes.patches.editing import edits_of
from pyprof.model.patch_outcomes import Choice, Outcome, Status
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import has_compiled

Verdict = tuple[Status, str]
_MOST_REASONS = 3  # A script may have dozens of loaders or models.


def _no_model_call() -> Verdict:
    where = " outside compiled code" if has_compiled() else ""
    return "can't apply", f"no call of a model was seen{where}"


class Attempt:
    """A patch may meet several loaders or models. It counts as applied if it changed any of them."""

    def __init__(self, choice: Choice, look_only: bool, patches: Patches, models: Models) -> None:
        self.name, self.setting = choice.name, choice.setting
        self.acts = not look_only
        self.patches, self.models = patches, models
        # It is asked at the end, if the patch met nothing.
        self.otherwise: Callable[[], Verdict] = _no_model_call
        self._seen: dict[Status, dict[str, None]] = {"applied": {}, "already on": {}, "can't apply": {}}
        self._changes: list[tuple[str, Change]] = []
        self._objection: str | None = None

    def applied(self, reason: str, change: Change) -> None:
        if (reason, change) not in self._changes:
            self._changes.append((reason, change))

    def withdraw(self, is_wrong: Callable[[Change], bool]) -> None:
        self._changes = [(reason, change) for reason, change in self._changes if not is_wrong(change)]

    def already_on(self, reason: str) -> None:
        self._seen["already on"][reason] = None

    def cannot(self, reason: str) -> None:
        self._seen["can't apply"][reason] = None

    def overrule(self, reason: str) -> None:
        """The patch turns out not to suit the script, whatever it has changed."""
        self._objection = reason

    def changes(self) -> list[Change]:
        return [] if self._objection else [change for _, change in self._changes]

    def outcome(self) -> Outcome:
        status, reason = self._verdict()
        return Outcome(self.name, status, reason, self.setting, tuple(edits_of(self.changes())))

    def _verdict(self) -> Verdict:
        if self._objection:
            return "can't apply", self._objection
        self._seen["applied"] = dict.fromkeys(reason for reason, _ in self._changes)
        for status, reasons in self._seen.items():
            if reasons:
                return status, "; ".join(list(reasons)[:_MOST_REASONS])
        return self.otherwise()
