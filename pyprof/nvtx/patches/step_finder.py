"""Finds the steps of a script that does not mark them, by watching its optimizers and its model."""

import weakref
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch.amp import GradScaler
from torch.compiler import is_dynamo_compiling
from torch.nn import Module
from torch.optim import Optimizer

from pyprof.model.marker import Note
from pyprof.model.rounds import Rounds
from pyprof.nvtx import private
from pyprof.nvtx.gpus import is_capturing_graph
from pyprof.nvtx.markers.ranges import write_note
from pyprof.nvtx.patching import CallDepth, Patches
from pyprof.nvtx.private import never_compiled, not_compiled_itself


class StepFinder:
    """Calls `on_step` at the end of each step, with the number of earlier steps that had ended unnoticed.

    A step ends when each optimizer has stepped. Until the script makes an optimizer, it ends when the model is called
    again, where the model is the first module with parameters to be called twice.

    With `writes_notes`, these events also go into the trace, for a recording that puts no range round its steps.

    A script may evaluate its model before it trains it. `on_training` is then called once the training starts, to say
    that the steps counted so far were not training steps.

    While steps are told by the model's calls, `on_output` gets the arguments and the result of each.
    """

    def __init__(
        self,
        on_step: Callable[[int], None],
        writes_notes: bool = False,
        on_training: Callable[[], None] = lambda: None,
        on_output: Callable[[Any, Any], None] | None = None,
    ) -> None:
        self._on_output = on_output
        self._on_step, self._writes_notes, self._on_training = on_step, writes_notes, on_training
        self._optimizer_steps = 0
        self._has_counted_model_calls = self._has_trained_model = False
        self._optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._rounds: Rounds | None = None
        self._ended_in_backward = 0
        self._model: Callable[[], Module | None] = lambda: None
        self._called: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()
        self._optimizer_patches, self._model_patches = Patches(), Patches()
        self._optimizer_depth, self._model_depth = CallDepth(), CallDepth()
        self._has_optimizer = False
        self._watched: type | None = None

    @property
    def awaits_optimizer(self) -> bool:
        """The script has made an optimizer, and none has stepped yet."""
        return self._has_optimizer and not self._optimizer_steps

    @property
    def has_optimizer_stepped(self) -> bool:
        return self._optimizer_steps > 0

    def watch(self) -> None:
        """Start watching. Call it before any optimizer is made, since torch wraps `step` at a class's first use."""
        hook_step, add_group = Optimizer.profile_hook_step, Optimizer.add_param_group

        @wraps(add_group)
        def add_group_and_note(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
            add_group(optimizer, *args, **kwargs)
            if not is_dynamo_compiling():
                self._optimizers.add(optimizer)

        def hook_and_watch(step: Callable[..., Any]) -> Callable[..., Any]:
            self._has_optimizer = True
            self._watch_calls_of(None)
            return _outermost(
                hook_step(step), self._optimizer_depth, after=self._stepped, inside=self._optimizers.discard
            )

        self._optimizer_patches.replace(Optimizer, "add_param_group", add_group_and_note)
        self._optimizer_patches.replace(Optimizer, "profile_hook_step", staticmethod(hook_and_watch))
        self._optimizer_patches.wrap(GradScaler, "step", self._counting_skipped_steps)
        self._watch_calls_of(Module)

    def _counting_skipped_steps(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """The scaler does not call the optimizer after an overflow, but the step has ended all the same."""

        @wraps(step)
        @not_compiled_itself
        def step_or_skip(scaler: GradScaler, /, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or self._optimizer_depth.calls:
                return step(scaler, optimizer, *args, **kwargs)
            steps_before = self._optimizer_steps
            result = step(scaler, optimizer, *args, **kwargs)
            if self._optimizer_steps == steps_before:
                self._stepped(optimizer)
            return result

        return step_or_skip

    def _watch_calls_of(self, kind: type | None) -> None:
        """Watch the calls of this class of module only, or of none."""
        if kind is self._watched or (self._watched is Module and private.has_compiled()):
            return
        self._model_patches.close()
        self._watched = kind
        if kind is None:
            return
        watching = partial(
            _outermost, depth=self._model_depth, before=self._model_called, returned=self._on_output
        )
        self._model_patches.wrap(kind, private.MODULE_CALL_SLOT[1], watching)

    def _model_died(self, reference: object) -> None:
        if not self._has_optimizer:
            self._watch_calls_of(Module)

    def _note(self, kind: str, *numbers: int) -> None:
        if self._writes_notes and not is_capturing_graph():
            write_note(Note(kind, numbers))

    @never_compiled
    def _stepped(self, optimizer: Optimizer) -> None:
        self._optimizer_steps += 1
        self._optimizers.add(optimizer)  # A subclass's call of its parent's `step` has taken it out.
        key = _key_of(optimizer)
        self._rounds = rounds = self._rounds or Rounds(map(_key_of, self._optimizers))
        if key not in rounds.regular:
            rounds.regular &= set(map(_key_of, self._optimizers))
        before, now = rounds.stepped(key)
        self._note("optimizer", int(before), int(now))
        if not (before or now):
            return
        ended = 2 if before and now else 1
        if private.running_node() is None:
            self._forget_model_calls()
            self._on_step(ended - 1)
        else:  # Markers can't be switched inside a backward pass, so wait for the next forward pass.
            self._ended_in_backward += ended
            self._watch_calls_of(Module)

    @never_compiled
    def _model_called(self, model: Module) -> None:
        # Transforms and losses have no parameters, and a backward pass may run parts of the model again.
        if private.running_node() is not None:
            return
        if self._has_optimizer:
            self._watch_calls_of(None)
            ended, self._ended_in_backward = self._ended_in_backward, 0
            if ended:
                self._forget_model_calls()
                self._on_step(ended - 1)
            return
        if self._model() is None and next(model.parameters(), None) is not None:
            if self._called.get(id(model)) is model:
                self._model = weakref.ref(model, self._model_died)
                self._watch_calls_of(type(model))  # Watching every module would slow the steps.
            self._called[id(model)] = model
        if self._model() is model:
            self._note("model")
            self._count_model_call(is_training=model.training and torch.is_grad_enabled())

    def _count_model_call(self, is_training: bool) -> None:
        begins_training = is_training and not self._has_trained_model
        self._has_trained_model |= is_training
        if begins_training and self._has_counted_model_calls:  # It trains with no optimizer of torch's.
            self._forget_model_calls()
        else:
            self._has_counted_model_calls = True
            self._on_step(0)

    def _forget_model_calls(self) -> None:
        if self._has_counted_model_calls:
            self._has_counted_model_calls = False
            self._on_training()


def _key_of(optimizer: Optimizer) -> int:
    """Identifies an optimizer by its first parameter, so one that is made anew or wraps another counts as the same."""
    groups = getattr(optimizer, "param_groups", ())
    return id(next((parameter for group in groups for parameter in group["params"]), optimizer))


def _outermost(
    method: Callable[..., Any],
    depth: CallDepth,
    before: Callable[[Any], None] | None = None,
    after: Callable[[Any], None] | None = None,
    inside: Callable[[Any], None] | None = None,
    returned: Callable[[Any, Any], None] | None = None,
) -> Callable[..., Any]:
    """Wrap a method so that `before`, `after` and `returned` see its outermost calls, and `inside` the nested ones."""

    @wraps(method)
    @not_compiled_itself
    def watched(*args: Any, **kwargs: Any) -> Any:  # Passing `args` on whole is much the cheapest call.
        if is_dynamo_compiling():
            return method(*args, **kwargs)
        if depth.calls:
            if inside:
                inside(args[0])
            return method(*args, **kwargs)
        if before:
            before(args[0])
        depth.calls += 1
        try:
            result = method(*args, **kwargs)
        finally:
            depth.calls -= 1
        if after:
            after(args[0])
        if returned:
            returned((args[1:], kwargs), result)
        return result

    return watched
