"""`no-anomaly-detection`: autograd stops storing a traceback for each op and checking each gradient for NaN."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from pyprof.fixes.patches.changes import Change, ReplaceCall, SetArguments, Site
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call, intercept
from pyprof.fixes.patches.child.hooks.frameworks import on_lightning_trainer

_REASON = "anomaly detection was on"
_WORDS = "Turn anomaly detection off."


def install(attempt: Attempt) -> None:
    def switched(call: Call, name: str) -> None:
        # Lightning and torch's compiler only hand on a choice that was made elsewhere.
        if call.get(name) and not call.is_by_a_framework and call.caller and call.caller.library != "torch":
            call.set(_REASON, **{name: False})

    def block_made(call: Call) -> None:
        if call.caller:
            attempt.applied(
                _REASON, ReplaceCall(call.caller.site, _WORDS, "torch.autograd.set_detect_anomaly(False)")
            )

    def heeding_the_user(switch: Callable[..., None]) -> Callable[..., None]:
        @wraps(switch)
        def switch_or_not(enabled: bool, *args: Any, **kwargs: Any) -> None:
            frame = next(frames.stack())
            if enabled and frames.is_users(frame):
                attempt.applied(_REASON, _switched_off(frames.site_of(frame)))
                enabled = not attempt.acts
            switch(enabled, *args, **kwargs)

        return switch_or_not

    attempt.otherwise = lambda: ("already on", "anomaly detection is off")
    intercept(attempt, torch.autograd.set_detect_anomaly, "__init__", lambda call: switched(call, "mode"))
    intercept(attempt, torch.autograd.detect_anomaly, "__init__", block_made)
    if attempt.acts:
        attempt.patches.replace(torch.autograd.detect_anomaly, "__enter__", lambda block: None)
    attempt.patches.wrap(torch, "set_anomaly_enabled", heeding_the_user)
    on_lightning_trainer(attempt, lambda call: switched(call, "detect_anomaly"))


def _switched_off(site: Site) -> Change:
    return SetArguments(site, _WORDS, {"enabled": "False"}, ("enabled",))
