"""Meets the DataLoaders that a script makes."""

import weakref
from collections.abc import Callable
from typing import Any

from torch.utils.data import DataLoader

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call, intercept


def on_loaders(attempt: Attempt, handler: Callable[[Call], dict[str, Any]]) -> None:
    """`handler` returns the arguments that it has set."""
    changed: list[tuple[weakref.ref[DataLoader], dict[str, Any]]] = []

    def loader_made(call: Call) -> None:
        changed[:] = [(reference, values) for reference, values in changed if reference() is not None]
        if not call.is_by_a_framework:
            changed.append((weakref.ref(call.subject), handler(call)))
            return
        # Lightning makes a loader again from the arguments that the user's line gave, which lack ours.
        for reference, values in changed:
            if getattr(reference(), "dataset", None) is call.get("dataset"):
                call.pass_on(**values)

    attempt.otherwise = lambda: ("can't apply", "the script made no DataLoader")
    intercept(attempt, DataLoader, "__init__", loader_made)
