"""`autocast`: the model's forward pass runs in 16 bits. The loss, the backward call and the optimizer stay outside."""

import os
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from pyprof.fixes.patches.changes import Enclose, Site
from pyprof.fixes.patches.child.hooks import frames, frameworks
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call
from pyprof.fixes.patches.child.hooks.loss_scaling import LossScaling
from pyprof.fixes.patches.child.hooks.models import ModelCall
from pyprof.fixes.patches.child.hooks.widening import widened
from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches

_FIRST_WITH_BFLOAT16 = (8, 0)  # Ampere. Older GPUs only emulate it.
_REASON = "the model ran in float32"


def install(attempt: Attempt) -> None:
    autocast = _Autocast(attempt)
    attempt.models.around_calls(autocast.around)
    frameworks.on_training_arguments(attempt, autocast.by_trainer)
    frameworks.on_lightning_trainer(attempt, autocast.by_lightning)
    frameworks.on_fabric(attempt, autocast.by_lightning)
    frameworks.on_accelerator(attempt, autocast.by_accelerate)


class _Autocast:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._scaling = attempt, LossScaling(attempt)
        self._asked_for = attempt.setting
        self._is_up_to_a_framework = False
        # By the id of each model that has been called: whether it turns autocast on in its own code.
        self._has_its_own: dict[int, bool] = {}

    def _type_on(self, device: torch.device) -> str:
        is_old = device.type == "cuda" and torch.cuda.get_device_capability(device) < _FIRST_WITH_BFLOAT16
        self._attempt.setting = str(self._asked_for or ("float16" if is_old else "bfloat16"))
        return self._attempt.setting

    def _has_bfloat16(self, is_on_cpu: bool) -> bool:
        """For a framework, which will take the GPU if there is one."""
        is_on_gpu = not is_on_cpu and torch.cuda.is_available()
        return self._type_on(torch.device("cuda", 0) if is_on_gpu else torch.device("cpu")) == "bfloat16"

    def by_trainer(self, call: Call) -> None:
        self._is_up_to_a_framework = True
        if call.get("bf16") or call.get("fp16") or _accelerates_precision() != "no":
            self._attempt.already_on("the Trainer has mixed precision on")
        elif not self._has_bfloat16(call.get("use_cpu")):
            call.set(_REASON, fp16=True)
        elif call.get("use_cpu") or torch.cuda.is_available() or torch.accelerator.is_available():
            call.set(_REASON, bf16=True)
        else:
            call.set(_REASON, bf16=True, use_cpu=True)  # It refuses the one without the other.

    def by_lightning(self, call: Call) -> None:
        self._is_up_to_a_framework = True
        precision = str(call.get("precision") or 32)
        if precision.startswith("64"):
            self._attempt.cannot("the script asks for float64")
        elif not precision.startswith("32"):
            self._attempt.already_on(f'Lightning has precision="{precision}"')
        else:
            has_bfloat16 = self._has_bfloat16(call.get("accelerator") == "cpu")
            call.set(_REASON, precision="bf16-mixed" if has_bfloat16 else "16-mixed")

    def by_accelerate(self, call: Call) -> None:
        self._is_up_to_a_framework = True
        precision = str(call.get("mixed_precision") or _accelerates_precision())
        if precision != "no":
            self._attempt.already_on(f'Accelerate has mixed_precision="{precision}"')
        else:
            call.set(_REASON, mixed_precision="bf16" if self._has_bfloat16(call.get("cpu")) else "fp16")

    @private.not_compiled_itself
    def around(self, call: ModelCall, proceed: Callable[[], Any]) -> Any:
        site = None if self._is_up_to_a_framework else self._site_to_enclose(call)
        if site is None:
            return proceed()
        with self._entered(call):
            output = proceed()
        return self._finish(call, site, output)

    @private.never_compiled
    def _entered(self, call: ModelCall) -> Patches:
        device, during_call = call.weight.device, Patches()
        if self._attempt.acts:
            during_call.enter_context(torch.autocast(device.type, getattr(torch, self._type_on(device))))
        self._look_for_its_own(call, during_call)
        return during_call

    @private.never_compiled
    def _site_to_enclose(self, call: ModelCall) -> Site | None:
        attempt, device = self._attempt, call.weight.device
        if torch.is_autocast_enabled(device.type) or self._has_its_own.get(id(call.called)):
            attempt.already_on("the model runs under autocast")
        elif call.weight.dtype in (torch.bfloat16, torch.float16):
            attempt.already_on("the model's weights have 16 bits")
        elif call.weight.dtype is not torch.float32:
            attempt.cannot(f"the model's weights are {call.weight.dtype}")
        elif not call.caller or call.caller.library:
            attempt.cannot("a library calls the model, so no line of the script can convert its outputs")
        elif self._type_on(device) == "float16" and not self._scaling.is_possible:
            attempt.cannot(
                "float16 needs its loss scaled, which can't be done from outside for several optimizers"
            )
        else:
            return call.caller.site
        return None

    def _look_for_its_own(self, call: ModelCall, first_call: Patches) -> None:
        key, device, known = id(call.called), call.weight.device.type, self._has_its_own
        if key in known:
            return
        known[key] = False
        weakref.finalize(call.called, known.pop, key, None)

        def noting(enter: Callable[[Any], Any]) -> Callable[[Any], Any]:
            @wraps(enter)
            @private.never_compiled
            def entered(block: Any) -> Any:
                result = enter(block)
                frame = next(frame for frame in frames.stack() if frame.f_code.co_name != "__enter__")
                is_the_scripts = frames.is_users(frame) or frame.f_code.co_name == "decorate_autocast"
                known[key] |= is_the_scripts and torch.is_autocast_enabled(device)
                return result

            return entered

        first_call.wrap(torch.autocast, "__enter__", noting)

    @private.never_compiled
    def _finish(self, call: ModelCall, site: Site, output: Any) -> Any:
        if self._has_its_own[id(call.called)]:
            self._attempt.already_on("the model runs under autocast")
            return output
        device, dtype = call.weight.device.type, self._type_on(call.weight.device)
        context = f'torch.autocast("{device}", dtype=torch.{dtype})'
        words = f"Call the model under {context}, and convert its outputs with .float()."
        output, method, afterwards = widened(output, site.source)
        self._attempt.applied(_REASON, Enclose(site, words, context, method, afterwards))
        if dtype == "float16" and torch.is_grad_enabled():
            self._scaling.start(device)
        return output


def _accelerates_precision() -> str:
    """What `accelerate launch` was told."""
    return os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
