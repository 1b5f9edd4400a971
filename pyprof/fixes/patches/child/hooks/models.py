"""Meets a script's models: the outermost modules with parameters that it calls, or asks to `generate()`."""

import re
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial, wraps
from types import FrameType, ModuleType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import Module, Sequential

from pyprof.fixes.patches.changes import Site
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.origins import Origins, unwrapped
from pyprof.nvtx import private
from pyprof.nvtx.patching import CallDepth, Patches

# The methods and decorators through which a wrapper hands a call on to its model.
_PASSING_ON = frozenset({"__call__", "generate", "decorate_context", "decorate_autocast"})
_FORWARD_CALL = re.compile(r"[\w\]]\.forward\(")  # but not that of `super()`


@dataclass
class ModelCall:
    called: Module  # perhaps a wrapper, such as DDP
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    method: str  # `__call__`, `generate`, or `forward` where the script calls that itself

    @property
    def is_generating(self) -> bool:
        return self.method == "generate"

    @cached_property
    def model(self) -> Module:
        return unwrapped(self.called)

    @cached_property
    def weight(self) -> torch.Tensor:
        """One that tells the model's device and type."""
        floating = (each for each in self.called.parameters() if each.is_floating_point())
        return next(floating, next(self.called.parameters()))

    @cached_property
    def caller(self) -> frames.Caller | None:
        return frames.caller(_passes_on)


def _passes_on(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    return name in _PASSING_ON and (
        name.startswith("decorate") or isinstance(frames.first_argument(frame), Module)
    )


@cache
def _calls_forward(source: str) -> bool:
    return bool(_FORWARD_CALL.search(source))


Surrounding = Callable[[ModelCall, Callable[[], Any]], Any]


class Models:
    """It costs a script nothing until a patch asks for something."""

    def __init__(self, patches: Patches) -> None:
        self._patches, self._depth = patches, CallDepth()
        self._handlers: list[Callable[[ModelCall], None]] = []
        self._surroundings: list[Surrounding] = []
        self._seen: dict[tuple[int, bool], weakref.ref[Module]] = {}
        self._own_forwards: dict[Any, Any] = {}  # by the function that watches each
        self._is_watching = False

    def on_first_call(self, handler: Callable[[ModelCall], None]) -> None:
        """It is called before a model's first call in training, and before its first one outside training."""
        self._handlers.append(handler)
        self._watch()

    def around_calls(self, surrounding: Surrounding) -> None:
        """It is given each call and a function that makes it, and returns the result."""
        self._surroundings.append(surrounding)
        self._watch()

    def _watch(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            self.origins = Origins(self._patches, self._watch_forward)
            self._patches.wrap(Module, "__call__", partial(self.watching, "__call__"))
            self._patches.when_imported("transformers.generation.utils", self._watch_generation)

    def _watch_generation(self, module: ModuleType) -> None:
        self._patches.wrap(module.GenerationMixin, "generate", partial(self.watching, "generate"))

    def _watch_forward(self, module: Module, site: Site) -> None:
        """Only for a script that seems to call it, since every call of such a module then costs more."""
        kind: Any = next(kind for kind in type(module).__mro__ if "forward" in vars(kind))
        is_composite = kind is Sequential or not kind.__module__.startswith("torch.")
        if is_composite and vars(kind)["forward"] not in self._own_forwards and _calls_forward(site.source):
            watched = self.watching("forward", kind.forward)
            self._own_forwards[watched] = kind.forward
            self._patches.replace(kind, "forward", watched)

    def own_forward(self, kind: type[Module]) -> Any:
        return self._own_forwards.get(kind.forward, kind.forward)

    def watching(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        depth = self._depth

        @wraps(method)
        @private.not_compiled_itself
        def watched(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or depth.calls:
                return method(*args, **kwargs)
            proceed = self._prepared(method, args, kwargs, name)
            if proceed is None:
                return method(*args, **kwargs)
            depth.calls += 1
            try:
                return proceed()
            finally:
                depth.calls -= 1

        return watched

    @private.never_compiled
    def _prepared(self, method: Any, args: Any, kwargs: Any, name: str) -> Callable[[], Any] | None:
        module = args[0]
        # A backward pass may run parts of a model again, and DataParallel runs copies of it in threads.
        if private.running_node() is not None or private.is_replica(module):
            return None
        call = ModelCall(module, args[1:], kwargs, name)
        key = id(module), module.training and torch.is_grad_enabled()
        if key not in self._seen:
            if next(module.parameters(), None) is None:  # a loss or a transform
                return None
            seen = self._seen
            seen[key] = weakref.ref(module, lambda _: seen.pop(key, None))
            for handler in self._handlers:
                handler(call)
            if name == "forward":  # A handler may have replaced it.
                method = getattr(vars(module).get("forward"), "__func__", method)
        proceed = partial(method, *args, **kwargs)
        for surrounding in self._surroundings:
            proceed = partial(surrounding, call, proceed)
        return proceed
