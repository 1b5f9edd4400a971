"""Keeps a script's losses, or its model's outputs, without making it wait for a GPU."""

import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from itertools import islice
from typing import Any

import torch
from torch.amp import GradScaler
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer

from pyprof.nvtx import gpus, private
from pyprof.nvtx.patching import CallDepth, Patches
from pyprof.nvtx.private import never_compiled, not_compiled_itself
from pyprof.trials.child.samples import fingerprint, is_plain, leaves, sample
from pyprof.trials.child.workers import is_loader_worker
from pyprof.trials.protocol import Numbers, Output

_MOST_LOSSES = 2_000
_MOST_OUTPUTS = 8  # A sample takes some tens of microseconds, which would show in a short step.
_SAMPLED_PARAMETERS = 64
_LOOK_AFTER_STEP = 2  # the last one of the usual warm-up, so looking costs no timed step anything


class NumberLog:
    def __init__(self, patches: Patches) -> None:
        self._depth = CallDepth()
        self._optimizers: list[weakref.ref[Optimizer]] = []
        self.forget()
        patches.wrap(torch.Tensor, "backward", self._noting_loss)
        patches.wrap(torch.autograd, "backward", self._noting_loss)
        patches.wrap(GradScaler, "scale", self._noting_unscaled)
        patches.wrap(Optimizer, "add_param_group", self._noting_optimizer)

    def forget(self) -> None:
        self._losses: list[float | torch.Tensor] = []
        self._outputs: list[tuple[list[torch.Tensor], torch.Tensor]] = []
        self._weights: list[list[torch.Tensor]] = []
        self._random_state: int | None = None
        self._unscaled: Any = None
        self._has_scaler = False

    @property
    def has_losses(self) -> bool:
        return bool(self._losses)

    def _noting_loss(self, backward: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(backward)
        @not_compiled_itself
        def note_and_go_back(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or self._depth.calls:
                return backward(*args, **kwargs)
            self._note_loss(args[0] if args else kwargs.get("tensors"))
            self._depth.calls += 1
            try:
                return backward(*args, **kwargs)
            finally:
                self._depth.calls -= 1

        return note_and_go_back

    def _noting_unscaled(self, scale: Callable[..., Any]) -> Callable[..., Any]:
        """A scaler's factor is no part of the loss, and only one of two runs may have a scaler."""

        @wraps(scale)
        @not_compiled_itself
        def note_and_scale(scaler: GradScaler, outputs: Any) -> Any:
            if scaler.is_enabled() and not is_dynamo_compiling():
                self._has_scaler = True
                if not self._depth.calls:
                    self._unscaled = outputs
            return scale(scaler, outputs)

        return note_and_scale

    @never_compiled
    def _note_loss(self, roots: Any) -> None:
        roots, self._unscaled = roots if self._unscaled is None else self._unscaled, None
        # Checkpointing calls `backward` again from inside the backward pass.
        if len(self._losses) >= _MOST_LOSSES or private.running_node() or gpus.is_capturing_graph():
            return
        loss = roots if isinstance(roots, torch.Tensor) else next(leaves(roots), None)
        if is_plain(loss) and loss.is_floating_point():
            value = loss.detach() if loss.numel() == 1 else loss.detach().float().mean()
            self._losses.append(value.item() if value.is_cpu else value.clone())

    def _noting_optimizer(self, add_group: Callable[..., None]) -> Callable[..., None]:
        @wraps(add_group)
        def add_and_note(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
            add_group(optimizer, *args, **kwargs)
            if not is_dynamo_compiling() and len(optimizer.param_groups) == 1:
                self._optimizers.append(weakref.ref(optimizer))

        return add_and_note

    @never_compiled
    def note_output(self, inputs: Any, output: Any) -> None:
        if len(self._outputs) >= _MOST_OUTPUTS or is_loader_worker() or gpus.is_capturing_graph():
            return
        with suppress(RuntimeError):  # Under a transform such as vmap, a tensor has no values to read.
            tensors = list(filter(is_plain, leaves(output)))
            if chosen := [each for each in tensors if each.is_floating_point()] or tensors:
                # With a cache of keys and values, a model is given only the last token of each text.
                whole = [each for each in leaves(inputs) if is_plain(each) and not each.is_floating_point()]
                last = [sample(each[..., -1]) for each in whole if each.dim() > 1]
                self._outputs.append((last, sample(chosen[0])))

    def note_step(self, step: int) -> None:
        if step in (0, _LOOK_AFTER_STEP):
            optimizers = filter(None, (each() for each in self._optimizers))
            parameters = (
                each for one in optimizers for group in one.param_groups for each in group["params"]
            )
            trained = (each for each in parameters if is_plain(each) and each.requires_grad)
            self._weights.append([sample(each) for each in islice(trained, _SAMPLED_PARAMETERS)])
        if step == _LOOK_AFTER_STEP:
            states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus.each_used_gpu())]
            self._random_state = zlib.crc32(torch.cat(states).numpy().tobytes())

    def finish(self) -> Numbers:
        outputs = []
        for inputs, values in self._outputs:
            with suppress(RuntimeError):
                outputs.append(Output(fingerprint([each.cpu() for each in inputs]), values.double().tolist()))
        return Numbers(list(map(float, self._losses)), outputs, self._random_state, self._update())

    def _update(self) -> float | None:
        # A scaler skips the first updates, until it has found its factor.
        if self._has_scaler or len(self._weights) != 2 or not self._weights[0]:
            return None
        pairs = zip(*self._weights, strict=False)
        return sum(float((new - old.to(new)).abs().sum()) for old, new in pairs if old.shape == new.shape)
