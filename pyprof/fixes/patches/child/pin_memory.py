"""`pin-memory`: a DataLoader pins its batches, and the script copies them to the GPU without waiting."""

import weakref
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from pyprof.fixes.patches.changes import SetArguments, Site
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call
from pyprof.fixes.patches.child.hooks.frameworks import on_training_arguments
from pyprof.fixes.patches.child.hooks.loaders import on_loaders
from pyprof.nvtx import private

_WORDS = "Give non_blocking=True to the batch's copy."


def install(attempt: Attempt) -> None:
    copies = _Copies(attempt)

    def pin(call: Call, name: str) -> dict[str, Any]:
        if not torch.cuda.device_count():  # Unlike `is_available`, this leaves the driver alone.
            attempt.cannot("there is no GPU")
            return {}
        copies.watch()
        if call.get(name):
            attempt.already_on("the loader pins its batches")
            return {}
        call.set("a loader's batches were pageable", **{name: True})
        return {name: True}

    on_loaders(attempt, lambda call: pin(call, "pin_memory"))
    on_training_arguments(attempt, lambda call: pin(call, "dataloader_pin_memory"))


class _Copies:
    """Makes a line's copies non-blocking, as long as all that it moves are a loader's own tensors.

    The script may fill a buffer of its own again while the copy runs, or read a copy from the GPU before it arrives.
    """

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._batches: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()
        self._unsafe: set[Site] = set()
        self._is_watching = False

    def watch(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            self._attempt.patches.wrap(*private.NEXT_BATCH_SLOT, self._noting)
            for name in ("to", "cuda"):
                self._attempt.patches.wrap(torch.Tensor, name, partial(self._not_waiting, name))

    def _noting(self, next_batch: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @wraps(next_batch)
        def noted(iterator: Any) -> Any:
            batch = next_batch(iterator)
            self._note(batch)
            return batch

        return noted

    def _note(self, batch: Any) -> None:
        if isinstance(batch, torch.Tensor):
            self._batches[id(batch)] = batch
        elif isinstance(batch, (Mapping, list, tuple)):
            for part in batch.values() if isinstance(batch, Mapping) else batch:
                self._note(part)

    def _not_waiting(self, name: str, move: Callable[..., Any]) -> Callable[..., Any]:
        @private.not_compiled_itself
        def moved(tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
            if not is_dynamo_compiling() and self._may_overlap(name, tensor, args, kwargs):
                kwargs["non_blocking"] = True
            return move(tensor, *args, **kwargs)

        return moved

    @private.never_compiled
    def _may_overlap(self, name: str, tensor: torch.Tensor, args: Any, kwargs: Any) -> bool:
        frame = next(frames.stack())
        if (
            "non_blocking" in kwargs
            or any(isinstance(each, bool) for each in args)
            or not frames.is_users(frame)
        ):
            return False
        site = frames.site_of(frame)
        if site in self._unsafe:
            return False
        if (
            self._batches.get(id(tensor)) is not tensor
            or not _is_to_a_gpu(name, args, kwargs)
            or tensor.is_cuda
        ):
            self._unsafe.add(site)
            self._attempt.withdraw(lambda change: change.site == site)
            return False
        change = SetArguments(site, _WORDS, {"non_blocking": "True"})
        self._attempt.applied("the script waited for each copy of a batch", change)
        return self._attempt.acts


def _is_to_a_gpu(name: str, args: Any, kwargs: Any) -> bool:
    device = kwargs.get("device", args[0] if args else None)
    return name == "cuda" or isinstance(device, int) or str(device).startswith("cuda")
