"""Changing a library's functions, if and when the script imports it."""

from collections.abc import Callable
from functools import reduce, wraps
from types import ModuleType
from typing import Any

from pyprof.model.importing import when_imported

# It is given the library's function, and then the arguments of the script's call.
Detour = Callable[..., Any]


def divert(module_name: str, detours: dict[str, Detour]) -> None:
    """A name is a function's, or `Class.method`. Those that this release of the library lacks are left out."""

    def patch(module: ModuleType) -> None:
        for dotted_name, detour in detours.items():
            *owners, name = dotted_name.split(".")
            owner: Any = reduce(lambda parent, child: getattr(parent, child, None), owners, module)  # type: ignore[arg-type]
            if hasattr(owner, name):
                setattr(owner, name, _diverted(owner, name, detour))

    when_imported(module_name, patch)


def _diverted(owner: Any, name: str, detour: Detour) -> Any:
    held = vars(owner).get(name)
    kind = type(held) if isinstance(held, (staticmethod, classmethod)) else None
    function = held.__func__ if kind else getattr(owner, name)

    @wraps(function, updated=() if isinstance(function, type) else ("__dict__",))
    def call(*args: Any, **kwargs: Any) -> Any:
        return detour(function, *args, **kwargs)

    return kind(call) if kind else call
