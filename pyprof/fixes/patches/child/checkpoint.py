"""`checkpoint`: a model's repeated blocks keep only their inputs, and run again in the backward pass."""

import inspect
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.utils.checkpoint
from torch import nn

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call
from pyprof.fixes.patches.child.hooks.frameworks import on_training_arguments
from pyprof.fixes.patches.child.hooks.models import ModelCall
from pyprof.fixes.patches.child.hooks.origins import Origins, path_between, step_to
from pyprof.fixes.patches.child.hooks.pretrained import pretrained_in
from pyprof.nvtx import private

# The other form gives no gradients to a block whose inputs need none, as under LoRA.
_OPTIONS = {"use_reentrant": False}
_SWITCH = '{0}.gradient_checkpointing_enable({"use_reentrant": False})'
_LOOP = """for block in BLOCKS:
    block.forward = functools.partial(torch.utils.checkpoint.checkpoint, block.forward, use_reentrant=False)"""
_REASON = "kept all its activations for the backward pass"


def install(attempt: Attempt) -> None:
    trainers: list[Call] = []

    def first_call(call: ModelCall) -> None:
        if not torch.is_grad_enabled() or call.is_generating:
            attempt.cannot("the model ran with no gradients")
            return
        model, _ = origins.whole_of(call.model)
        if switchable := [each for each in pretrained_in(model) if each.supports_gradient_checkpointing]:
            for each in switchable:
                _switch_on(attempt, origins, each, trainers[-1] if trainers and each is model else None)
        else:
            _wrap_blocks(attempt, origins, model)

    def arguments_made(call: Call) -> None:
        if call.caller:
            trainers.append(call)

    attempt.models.on_first_call(first_call)
    origins = attempt.models.origins
    on_training_arguments(attempt, arguments_made)


def _switch_on(attempt: Attempt, origins: Origins, model: Any, trainer: Call | None) -> None:
    name = type(model).__name__
    if model.is_gradient_checkpointing:
        attempt.already_on(f"{name} has gradient checkpointing on")
        return
    if not model.training:
        attempt.cannot(f"{name} is in eval mode, in which transformers does not checkpoint")
        return
    by_trainer = trainer and trainer.change(
        gradient_checkpointing=True, gradient_checkpointing_kwargs=_OPTIONS
    )
    if change := by_trainer or origins.follow_with(model, _SWITCH):
        attempt.applied(f"{name} {_REASON}", change)
        if attempt.acts:
            model.gradient_checkpointing_enable(dict(_OPTIONS))


def _wrap_blocks(attempt: Attempt, origins: Origins, model: nn.Module) -> None:
    name, runs = type(model).__name__, list(_runs_of_blocks(model, ""))
    if any(map(_checkpoints, model.modules())):
        attempt.already_on(f"{name} checkpoints its blocks")
    elif not runs:
        attempt.cannot(f"{name} has no list of repeated blocks")
    elif change := origins.follow_with(model, _LOOP.replace("BLOCKS", _as_code(model, runs))):
        blocks = [block for _, _, run in runs for block in run.values()]
        reason = f"{name} {_REASON}"
        if any(getattr(each, "track_running_stats", False) for block in blocks for each in block.modules()):
            reason += ", and its batch norms now update their running statistics twice in a step"
        attempt.applied(reason, change)
        for block in blocks if attempt.acts else ():
            block.forward = partial(torch.utils.checkpoint.checkpoint, block.forward, use_reentrant=False)


Run = tuple[str, nn.Module, dict[str, nn.Module]]  # a container's dotted name, the container, and its blocks


def _runs_of_blocks(module: nn.Module, path: str) -> Iterator[Run]:
    """The outermost containers with several blocks of one class. A single layer keeps its input anyway."""
    children = dict(module.named_children())
    composite = {name: each for name, each in children.items() if _is_a_block(each)}
    kind, count = next(iter(Counter(map(type, composite.values())).most_common()), (None, 0))
    if isinstance(module, (nn.Sequential, nn.ModuleList)) and count > 1:
        yield path, module, {name: each for name, each in composite.items() if type(each) is kind}
    else:
        for name, child in children.items():
            yield from _runs_of_blocks(child, f"{path}.{name}")


def _is_a_block(module: nn.Module) -> bool:
    is_callable = not isinstance(module, (nn.ModuleList, nn.ModuleDict, torch.jit.ScriptModule))
    return is_callable and bool(private.own_children(module)) and next(module.parameters(), None) is not None


def _as_code(model: nn.Module, runs: list[Run]) -> str:
    items = []
    for path, container, blocks in runs:
        code = "{0}" + path_between(model, path)
        is_whole = len(blocks) == len(private.own_children(container))
        items += [f"*{code}"] if is_whole else [code + step_to(container, name) for name in blocks]
    return items[0].removeprefix("*") if len(items) == 1 else f"[{', '.join(items)}]"


def _checkpoints(module: nn.Module) -> bool:
    forward = module.forward
    if isinstance(forward, partial):
        return forward.func is torch.utils.checkpoint.checkpoint
    if "Checkpoint" in type(module).__name__:
        return True
    names = getattr(getattr(inspect.unwrap(forward), "__code__", None), "co_names", ())
    mentions = [name for name in names if "checkpoint" in name.lower()]
    # Many models call it only under a flag of theirs, such as `self.use_checkpoint`.
    return bool(mentions) and all(getattr(module, name, True) for name in mentions)
