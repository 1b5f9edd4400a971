"""Monkey patches that can be undone."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from pyprof.model.importing import when_imported

_ABSENT = object()


class CallDepth(threading.local):
    """How many calls of a patched method this thread is inside, so that a patch can act on the outermost alone."""

    calls = 0


class Patches(ExitStack):
    """A set of changes to other people's objects. `close()` undoes them in reverse order."""

    def replace(self, owner: Any, name: str, replacement: Any) -> None:
        original = vars(owner).get(name, _ABSENT)
        setattr(owner, name, replacement)

        @self.callback
        def restore() -> None:
            if vars(owner).get(name) is not replacement:
                return  # Someone has patched over ours. Theirs stays, and ours only passes calls on.
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)

    def wrap(self, owner: Any, name: str, wrapper_of: Callable[[Any], Any]) -> None:
        """Replace an attribute with what `wrapper_of` makes of it."""
        self.replace(owner, name, wrapper_of(getattr(owner, name)))

    def around_threads(self, context: Callable[[threading.Thread], AbstractContextManager[None]]) -> None:
        """Each thread that starts from now on runs inside `context`, even if its class overrides `run`."""

        def surrounding(run_thread: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
            @wraps(run_thread)
            def run(thread: threading.Thread) -> None:
                with context(thread):
                    run_thread(thread)

            return run

        self.wrap(threading.Thread, "_bootstrap_inner", surrounding)

    def when_imported(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        """Patch a module now if it is loaded, or else as soon as the program imports it."""
        self.callback(when_imported(name, patch))

    def while_imported(self, name: str, context: Callable[[], AbstractContextManager[None]]) -> None:
        """If the program has yet to import a module, its code will run inside `context`."""
        if name not in sys.modules:
            finder = _Surrounding(name, context)
            # After other hooks, which then still see the import.
            sys.meta_path.insert(
                sys.meta_path.index(PathFinder) if PathFinder in sys.meta_path else 0, finder
            )
            self.callback(finder.leave)


@dataclass(eq=False)
class _Surrounding:
    """An import hook that runs one module's code inside a context manager."""

    name: str
    context: Callable[[], AbstractContextManager[None]]

    def leave(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == self.name else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_inside(module: ModuleType) -> None:
                with self.context():
                    execute(module)

            loader.exec_module = execute_inside
        return spec
