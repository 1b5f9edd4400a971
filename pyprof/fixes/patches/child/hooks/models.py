"""Meets a script's models: the outermost modules with parameters that it calls, or asks to `generate()`."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from types import FrameType, ModuleType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import Module

from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.origins import Origins, unwrapped
from pyprof.nvtx import private
from pyprof.nvtx.patching import CallDepth, Patches

# The methods and decorators through which a wrapper hands a call on to its model.
_PASSING_ON = frozenset({"__call__", "generate", "decorate_context", "decorate_autocast"})


@dataclass
class ModelCall:
    called: Module  # perhaps a wrapper, such as DDP
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_generating: bool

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


Surrounding = Callable[[ModelCall, Callable[[], Any]], Any]


class Models:
    """It costs a script nothing until a patch asks for something."""

    def __init__(self, patches: Patches) -> None:
        self._patches, self._depth = patches, CallDepth()
        self._handlers: list[Callable[[ModelCall], None]] = []
        self._surroundings: list[Surrounding] = []
        self._seen: dict[tuple[int, bool], weakref.ref[Module]] = {}
        self._is_watching = False

    @cached_property
    def origins(self) -> Origins:
        return Origins(self._patches)

    def on_first_call(self, handler: Callable[[ModelCall], None]) -> None:
        """It is called before a model's first call in training, and before its first one outside training."""
        self._handlers.append(handler)
        self._watch()

    def on_first_call_to_change(self, handler: Callable[[ModelCall], None]) -> Origins:
        """The same for a patch that changes the model, and whose edit must therefore name it."""
        self.on_first_call(handler)
        return self.origins

    def around_calls(self, surrounding: Surrounding) -> None:
        """It is given each call and a function that makes it, and returns the result."""
        self._surroundings.append(surrounding)
        self._watch()

    def _watch(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            self._patches.wrap(Module, "__call__", partial(self._watching, False))
            self._patches.when_imported("transformers.generation.utils", self._watch_generation)

    def _watch_generation(self, module: ModuleType) -> None:
        self._patches.wrap(module.GenerationMixin, "generate", partial(self._watching, True))

    def _watching(self, is_generating: bool, method: Callable[..., Any]) -> Callable[..., Any]:
        depth = self._depth

        @wraps(method)
        @private.not_compiled_itself
        def watched(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or depth.calls:
                return method(*args, **kwargs)
            proceed = self._prepared(method, args, kwargs, is_generating)
            if proceed is None:
                return method(*args, **kwargs)
            depth.calls += 1
            try:
                return proceed()
            finally:
                depth.calls -= 1

        return watched

    @private.never_compiled
    def _prepared(self, method: Any, args: Any, kwargs: Any, is_generating: bool) -> Callable[[], Any] | None:
        module = args[0]
        # A backward pass may run parts of a model again, and DataParallel runs copies of it in threads.
        if private.running_node() is not None or private.is_replica(module):
            return None
        call = ModelCall(module, args[1:], kwargs, is_generating)
        key = id(module), module.training and torch.is_grad_enabled()
        if key not in self._seen:
            if next(module.parameters(), None) is None:  # a loss or a transform
                return None
            seen = self._seen
            seen[key] = weakref.ref(module, lambda _: seen.pop(key, None))
            for handler in self._handlers:
                handler(call)
        proceed = partial(method, *args, **kwargs)
        for surrounding in self._surroundings:
            proceed = partial(surrounding, call, proceed)
        return proceed
