"""Acting on a module when the profiled program imports it, and no sooner."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_imported(name: str, action: Callable[[ModuleType], object]) -> Callable[[], None]:
    """Call `action` with the module: now if it is loaded, or else once it is. Returns what cancels that."""
    if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
        return _when_finished(sys.modules[name], action)
    watcher = _Watcher(name, action)
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, watcher)
    return watcher.leave


def _when_finished(module: ModuleType, action: Callable[[ModuleType], object]) -> Callable[[], None]:
    """For a module that is still running its first lines, as is any whose `import torch` has brought us here.

    It is too late for an import hook. But Python clears a flag of the module's spec when the import is over.
    """
    spec: Any = module.__spec__
    kind, pending = type(spec), [action]
    set_plainly: Any = kind.__setattr__  # or as an earlier call of this function has arranged

    def set_and_act(spec: ModuleSpec, attribute: str, value: object) -> None:
        set_plainly(spec, attribute, value)
        if attribute == "_initializing" and not value and pending and spec.name in sys.modules:
            pending.pop()(module)

    spec.__class__ = type(kind.__name__, (kind,), {"__setattr__": set_and_act})
    return pending.clear


class _Watcher:
    def __init__(self, name: str, action: Callable[[ModuleType], object]) -> None:
        self._name, self._action = name, action

    def leave(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and self in sys.meta_path:  # A loader may serve other modules too.
                self.leave()
                self._action(module)

        loader.exec_module = execute_and_act
        return spec
