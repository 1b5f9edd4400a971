"""Replaces a library's functions, if and when the script imports it."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from pyprof.model.importing import when_imported

# A detour is called in place of a library's function, with that function and then the script's arguments.
Detour = Callable[..., Any]


def divert(module_name: str, detours: dict[str, Detour]) -> None:
    """Install detours, keyed by `function` or `Class.method`. Names that the library lacks are skipped."""

    def patch(module: ModuleType) -> None:
        for dotted_name, detour in detours.items():
            *owners, name = dotted_name.split(".")
            owner: Any = module
            for part in owners:
                owner = getattr(owner, part, None)
            if hasattr(owner, name):
                setattr(owner, name, _diverted(owner, name, detour))

    when_imported(module_name, patch)


def _diverted(owner: Any, name: str, detour: Detour) -> Any:
    held = vars(owner).get(name)
    kind = type(held) if isinstance(held, (staticmethod, classmethod)) else None
    function = held.__func__ if kind else getattr(owner, name)

    if isinstance(function, type):
        return _diverted_class(function, detour)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return detour(function, *args, **kwargs)

    return kind(call) if kind else call


def _diverted_class(original: type, detour: Detour) -> type:
    """A native class can't be patched, so a stand-in makes objects of it and passes `isinstance` for them."""

    class StandIn(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return detour(original, *args, **kwargs)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, original)

    return StandIn(original.__name__, (), {"__doc__": original.__doc__})
