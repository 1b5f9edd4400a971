"""`no-grad`: a script that only runs its model stops recording a graph for a backward pass that never comes."""

import re
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
from torch.optim import Optimizer

from pyprof.fixes.patches.changes import Enclose, Site
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.models import ModelCall
from pyprof.nvtx import private
from pyprof.nvtx.markers.arguments import tensors_in

_TRAINS = "the script uses gradients"
_WORDS = "Call the model under torch.no_grad()."


@cache
def _mentions_gradients(site: Site) -> bool:
    return bool(re.search(r"\.backward\(|\bgrad\(", site.source))


def install(attempt: Attempt) -> None:
    uses_gradients = False

    def noting(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        @private.not_compiled_itself
        def noted(*args: Any, **kwargs: Any) -> Any:
            nonlocal uses_gradients
            uses_gradients = True
            attempt.overrule(_TRAINS)
            return function(*args, **kwargs)

        return noted

    @private.never_compiled
    def applies_to(call: ModelCall) -> bool:
        if call.is_generating or not torch.is_grad_enabled():
            attempt.already_on("the model runs with no gradients")
        elif not any(parameter.requires_grad for parameter in call.called.parameters()):
            attempt.already_on("the model's parameters need no gradients")
        elif not call.caller or call.caller.library:
            attempt.cannot("a library calls the model")
        elif _mentions_gradients(call.caller.site) or any(
            each.requires_grad for each in tensors_in(call.args)
        ):
            attempt.cannot(_TRAINS)
        else:
            change = Enclose(call.caller.site, _WORDS, "torch.no_grad()")
            attempt.applied("the model recorded gradients that nothing used", change)
            return True
        return False

    @private.not_compiled_itself
    def without_gradients(call: ModelCall, proceed: Callable[[], Any]) -> Any:
        if uses_gradients or not (applies_to(call) and attempt.acts):
            return proceed()
        with torch.no_grad():
            return proceed()

    attempt.patches.wrap(Optimizer, "add_param_group", noting)
    attempt.patches.wrap(*private.RUN_BACKWARD_SLOT, noting)
    attempt.models.around_calls(without_gradients)
