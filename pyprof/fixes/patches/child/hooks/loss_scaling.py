"""Scales the loss of a plain training loop, since small gradients vanish in float16."""

import ast
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.optim import Optimizer

from pyprof.fixes.patches.changes import Change, InsertBefore, ReplaceCall, Site
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import intercept
from pyprof.nvtx.private import not_compiled_itself

_REASON = "the loss is scaled for float16"
_SCALER = "loss_scaler"


class LossScaling:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._scaler: torch.amp.GradScaler | None = None
        self._backward_site: Site | None = None
        self._clipping_site: Site | None = None
        self._is_stepping = False
        intercept(attempt, Optimizer, "__init__", lambda call: self._optimizers.add(call.subject))
        # Beneath any later hook, which then sees the loss as the script has it.
        attempt.patches.wrap(torch.Tensor, "backward", self._scaling)
        for name in ("clip_grad_norm_", "clip_grad_value_"):  # now, before the script can import them by name
            attempt.patches.wrap(torch.nn.utils, name, self._unscaling)

    @property
    def is_possible(self) -> bool:
        """With several optimizers, where the scale may change depends on which loss each one follows."""
        return len(self._optimizers) <= 1

    def start(self, device: str) -> None:
        if self._scaler or not self._optimizers or not self._attempt.acts:
            return
        self._scaler, self._prelude = (
            torch.amp.GradScaler(device),
            f'{_SCALER} = torch.amp.GradScaler("{device}")',
        )
        self._attempt.patches.wrap(next(iter(self._optimizers)), "step", self._stepping)

    def _site(self) -> Site:
        """The edit's scaler is a variable of the file with the backward pass, so other files get words."""
        caller = frames.caller(lambda frame: False)
        site = caller.site if caller else Site("", 0, None)
        is_elsewhere = self._backward_site and self._backward_site.file != site.file
        return frames.without_call(site) if is_elsewhere else site

    def _note(self, change: Change) -> None:
        self._attempt.applied(_REASON, change)

    def _scaling(self, backward: Callable[..., None]) -> Callable[..., None]:
        @wraps(backward)
        @not_compiled_itself
        def scaled(loss: torch.Tensor, /, *args: Any, **kwargs: Any) -> None:
            if not self._scaler:
                return backward(loss, *args, **kwargs)
            site = self._site()
            self._backward_site = self._backward_site or site
            words = f"Make {self._prelude}, and call backward() on {_SCALER}.scale(loss)."
            self._note(
                ReplaceCall(site, words, f"{_SCALER}.scale({{owner}}).backward({{arguments}})", self._prelude)
            )
            return backward(self._scaler.scale(loss), *args, **kwargs)

        return scaled

    def _unscaling(self, clip: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(clip)
        def unscaled(*args: Any, **kwargs: Any) -> Any:
            if self._scaler and not self._clipping_site:
                self._clipping_site = self._site()
                self._scaler.unscale_(next(iter(self._optimizers)))
            return clip(*args, **kwargs)

        return unscaled

    def _stepping(self, step: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(step)
        def stepped(*args: Any, **kwargs: Any) -> Any:
            assert self._scaler
            if self._is_stepping:
                return step(*args, **kwargs)
            self._note_step(self._site())
            self._is_stepping, self._clipping_site = True, None
            try:
                result = self._scaler.step(next(iter(self._optimizers)), *args, **kwargs)
            finally:
                self._is_stepping = False
            self._scaler.update()
            return result

        return stepped

    def _note_step(self, site: Site) -> None:
        words = f"Call {_SCALER}.step(optimizer) and {_SCALER}.update() in place of optimizer.step()."
        self._note(
            ReplaceCall(site, words, f"{_SCALER}.step({{owner}})", next_statement=f"{_SCALER}.update()")
        )
        if clipping := self._clipping_site:
            words = f"Call {_SCALER}.unscale_(optimizer) before the gradients are clipped."
            if site.call and isinstance(site.call.func, ast.Attribute):
                self._note(
                    InsertBefore(clipping, words, f"{_SCALER}.unscale_({ast.unparse(site.call.func.value)})")
                )
            else:
                self._note(Change(clipping, words))
