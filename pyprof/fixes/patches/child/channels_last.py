"""`channels-last`: convolutions' weights, and so their outputs, are stored as cuDNN and oneDNN want them."""

import ast
import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch
from executing import Source
from torch import nn
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer

from pyprof.fixes.patches.changes import ReplaceCall, Site
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import intercept
from pyprof.fixes.patches.child.hooks.origins import unwrapped
from pyprof.nvtx import private

_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_FORMATS = {4: "channels_last", 5: "channels_last_3d"}  # by a weight's dimensions


def install(attempt: Attempt) -> None:
    optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()

    def convert(part: nn.Module) -> None:
        model, _ = origins.whole_of(unwrapped(part))
        if any(map(nn.parameter.is_lazy, model.parameters())):
            attempt.cannot("the model has lazy layers, whose weights don't exist before its first call")
            return
        weights = [module.weight for module in model.modules() if isinstance(module, _CONVOLUTIONS)]
        sizes = {each.dim() for each in (*model.parameters(), *model.buffers())} & _FORMATS.keys()
        if not (weights and sizes):
            attempt.cannot("the model has no convolution of images or volumes")
            return
        name = _FORMATS[max(sizes)]
        if len(sizes) > 1:
            attempt.cannot(
                "the model has weights of both four and five dimensions, which need different formats"
            )
        elif all(map(_has_channels_last, weights)):
            attempt.already_on("the weights have their channels last")
        elif any(map(_has_fused_state, optimizers)):
            attempt.cannot("a fused optimizer has state with the channels first, which it would misread")
        elif change := origins.follow_with(model, f"{{0}}.to(memory_format=torch.{name})"):
            if attempt.acts:
                if not attempt.changes():
                    attempt.patches.wrap(torch.Tensor, "view", _Views(attempt).or_reshaped)
                model.to(memory_format=getattr(torch, name))  # type: ignore[call-overload]
            attempt.applied("the weights had their channels first", change)

    attempt.models.on_first_call(lambda call: convert(call.model))
    origins = attempt.models.origins
    intercept(attempt, Optimizer, "__init__", lambda call: optimizers.add(call.subject))
    # DDP lays its buckets out as the weights are when it is made.
    intercept(
        attempt, nn.parallel.DistributedDataParallel, "__init__", lambda call: convert(call.get("module"))
    )


def _has_fused_state(optimizer: Optimizer) -> bool:
    """A fused kernel takes its state to be laid out as the weights are, and the CPU's does not check."""
    groups = (group for group in optimizer.param_groups if group.get("fused"))
    return any(
        each.dim() in _FORMATS and optimizer.state.get(each) for group in groups for each in group["params"]
    )


def _has_channels_last(weight: torch.Tensor) -> bool:
    """A weight of 1 by 1, or with one channel, counts as contiguous in both formats. Its strides still tell."""
    return weight.dim() in _FORMATS and weight.stride(1) == 1 and weight.stride(-1) == weight.size(1)


class _Views:
    """`x.view(n, -1)` fails once the channels are last, so the user's calls that do become `reshape`."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._failed: set[tuple[CodeType, int]] = set()

    def or_reshaped(self, view: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        @private.not_compiled_itself
        def viewed(tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> torch.Tensor:
            if is_dynamo_compiling():
                return view(tensor, *args, **kwargs)
            return self._view_or_reshape(view, tensor, args, kwargs)

        return viewed

    @private.never_compiled
    def _view_or_reshape(self, view: Any, tensor: torch.Tensor, args: Any, kwargs: Any) -> torch.Tensor:
        frame = next(frames.stack())
        place = frame.f_code, frame.f_lasti
        if place not in self._failed:  # An error takes far longer than the op.
            try:
                return view(tensor, *args, **kwargs)
            except (RuntimeError, ValueError):
                reshaped = tensor.reshape(*args, **kwargs)  # It fails too if the shape is to blame.
                if frames.is_users(frame):
                    self._failed.add(place)
                    self._note([frames.site_of(frame)])
                elif private.is_being_compiled():
                    self._note(_views_being_compiled())
                else:
                    raise
                return reshaped
        return tensor.reshape(*args, **kwargs)

    def _note(self, sites: list[Site]) -> None:
        for site in sites:
            change = ReplaceCall(site, "Call reshape() in place of view().", "{owner}.reshape({arguments})")
            self._attempt.applied("a view() of their output becomes reshape()", change)


def _views_being_compiled() -> list[Site]:
    """The calls of `view` on the line that torch.compile is tracing, where no frame of the user's runs."""
    place = private.line_being_compiled()
    if place is None or "-packages" in place[0]:
        return []
    source = Source.for_filename(place[0])
    calls = (node for statement in source.statements_at_line(place[1]) for node in ast.walk(statement))
    views = [
        node for node in calls if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "view"
    ]
    return [Site(place[0], call.lineno, call, source.text) for call in views]
