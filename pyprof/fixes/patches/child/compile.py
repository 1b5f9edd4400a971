"""`compile`: torch.compile fuses the model's ops. The model stays the same object, with the same state dict."""

import types

import torch
from torch import nn

from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt, Verdict
from pyprof.fixes.patches.child.hooks.calls import Call
from pyprof.fixes.patches.child.hooks.frameworks import on_training_arguments
from pyprof.fixes.patches.child.hooks.models import ModelCall
from pyprof.nvtx import private

_INSIDE = "the model is called inside compiled code"
# Bound as a method, so that a copy of the model runs its own weights.
_FORWARD = "{0}.forward = types.MethodType(torch.compile(type({0}).forward), {0})"


def install(attempt: Attempt) -> None:
    trainers: list[Call] = []

    def arguments_made(call: Call) -> None:
        trainers.append(call)
        if call.get("torch_compile") or call.get("torch_compile_backend") or call.get("torch_compile_mode"):
            attempt.already_on("the Trainer has torch_compile=True")
        else:
            call.set("the Trainer ran the model op by op", torch_compile=True)

    def first_call(call: ModelCall) -> None:
        model, name = call.model, type(call.model).__name__
        if trainers:
            return
        if any(frames.module_name_of(frame) == private.DYNAMO_FRAMES_MODULE for frame in frames.stack()):
            attempt.already_on(_INSIDE)
        elif any(map(private.is_compiled, call.called.modules())):
            attempt.already_on(f"{name} is compiled")
        elif isinstance(model, torch.jit.ScriptModule):
            attempt.cannot("the model is TorchScript")
        elif isinstance(call.called, nn.DataParallel) and len(call.called.device_ids) > 1:
            attempt.cannot("DataParallel's copies would all run the first one's compiled code")
        elif _is_torchs(model) and not private.own_children(model):
            attempt.cannot("the script calls single layers, which leaves nothing to fuse")
        elif change := origins.follow_with(model, _FORWARD if _needs_forward(call) else "{0}.compile()"):
            attempt.applied(f"{name} ran op by op", change)
            if attempt.acts:
                _compile(attempt, call)

    attempt.otherwise = _without_a_call
    attempt.models.on_first_call(first_call)
    origins = attempt.models.origins
    on_training_arguments(attempt, arguments_made)


def _is_torchs(model: nn.Module) -> bool:
    return type(model).forward.__module__.startswith("torch.")


def _needs_forward(call: ModelCall) -> bool:
    """`compile()` has no effect on a call of `forward`, nor on a module of torch's own, such as a Sequential."""
    return call.method == "forward" or _is_torchs(call.model)


def _compile(attempt: Attempt, call: ModelCall) -> None:
    model = call.model
    if not _needs_forward(call):
        model.compile()
    elif "forward" in vars(model):  # Accelerate has put its autocast round it, which must stay.
        model.forward = torch.compile(model.forward)
    else:
        forward = attempt.models.watching("forward", torch.compile(attempt.models.own_forward(type(model))))
        model.forward = types.MethodType(forward, model)


def _without_a_call() -> Verdict:
    if private.has_compiled():
        return "already on", _INSIDE
    return "can't apply", "no call of a model was seen"
