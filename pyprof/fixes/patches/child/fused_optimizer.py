"""`fused-optimizer`: an optimizer updates all its parameters in one op, or else in one op for each term."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer

from pyprof.fixes.patches.changes import FollowWith
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call, as_code, intercept
from pyprof.fixes.patches.child.hooks.frameworks import on_training_arguments

_FUSED_ON = {"Adagrad": ("cpu",)}  # Each of the others that takes `fused` has kernels for these:
_USUAL_DEVICES = ("cpu", "cuda", "xpu", "mps")
_KEEP_AFTER_LOADING = """{0}.register_load_state_dict_pre_hook(
    lambda _, saved: {**saved, "param_groups": [{**group, ITEMS} for group in saved["param_groups"]]}
)"""


def install(attempt: Attempt) -> None:
    attempt.otherwise = lambda: (
        "can't apply",
        "the script made no optimizer of torch's that has a fused form",
    )
    for kind in vars(torch.optim).values():
        is_optimizer = isinstance(kind, type) and issubclass(kind, Optimizer)
        if is_optimizer and "foreach" in inspect.signature(kind.__init__).parameters:
            intercept(attempt, kind, "__init__", lambda call, kind=kind: _made(attempt, kind, call))  # type: ignore[misc]
    on_training_arguments(attempt, lambda call: _chosen_by_name(attempt, call))


def _chosen_by_name(attempt: Attempt, call: Call) -> None:
    name = getattr(call.get("optim"), "value", call.get("optim"))
    if name == "adamw_torch":
        call.set("the Trainer's AdamW was not fused", optim="adamw_torch_fused")
    elif "fused" in name:
        attempt.already_on(f'the Trainer has optim="{name}"')
    else:
        attempt.cannot(f'the Trainer has no fused form of optim="{name}"')


def _made(attempt: Attempt, kind: type, call: Call) -> Callable[[], None] | None:
    is_by_another_of_torchs = frames.module_name_of(next(frames.stack())).startswith("torch.optim.")
    if is_by_another_of_torchs or call.is_by_a_framework:  # AdamW calls Adam's constructor.
        return None
    groups = _groups_of(call)
    parameters = [
        each[1] if isinstance(each, tuple) else each for group in groups for each in group["params"]
    ]
    if not parameters or not all(isinstance(each, torch.Tensor) for each in parameters):
        return None  # Torch will say what is wrong.
    if call.get("fused") or all(group.get("fused") for group in groups):
        attempt.already_on(f"{call.title} has fused=True")
    elif obstacle := _obstacle(kind, call, groups):
        attempt.cannot(obstacle)
    elif values := _fastest_form(kind, call, parameters):
        form = "fused" if "fused" in values else "foreach"
        call.set(f"{call.title} ran without {form}=True", **values)
        return lambda: _keep_after_loading(attempt, call, {"foreach": None, **values})
    else:
        attempt.already_on(
            f"{call.title} runs in its foreach form, and has no fused one for these parameters"
        )
    return None


def _groups_of(call: Call) -> list[dict[str, Any]]:
    """A generator can be read only once, so the optimizer gets a list in its place."""
    given = call.get("params")
    if isinstance(given, torch.Tensor) or not hasattr(given, "__iter__"):
        return []
    call.put("params", given := list(given))
    if not all(isinstance(each, dict) and "params" in each for each in given):
        return [{"params": given}]
    for group in given:
        if not isinstance(group["params"], set):  # which torch refuses
            group["params"] = [group["params"]] if torch.is_tensor(group["params"]) else list(group["params"])
    return given


def _obstacle(kind: type, call: Call, groups: list[dict[str, Any]]) -> str | None:
    if call.get("differentiable"):
        return f"{call.title} is differentiable, which its fused form is not"
    if any("fused" in group or "foreach" in group for group in groups):
        return f"the parameter groups of {call.title} choose their own form"
    classes = type(call.subject).__mro__
    for subclass in classes[: classes.index(kind)]:
        step = (
            getattr(inspect.unwrap(vars(subclass)["step"]), "__code__", None)
            if "step" in vars(subclass)
            else None
        )
        if step and "step" not in step.co_names:
            return f"{subclass.__name__} has a step() of its own"
    return None


def _fastest_form(kind: type, call: Call, parameters: list[torch.Tensor]) -> dict[str, Any]:
    devices = _FUSED_ON.get(kind.__name__, _USUAL_DEVICES)
    if call.has("fused") and all(
        each.is_floating_point() and each.device.type in devices for each in parameters
    ):
        return {"fused": True, "foreach": None} if call.get("foreach") else {"fused": True}
    by_default = (
        call.get("foreach") is None and call.get("fused") is None and all(each.is_cuda for each in parameters)
    )
    return {} if call.get("foreach") or by_default else {"foreach": True}


def _is_laid_out_otherwise(optimizer: Optimizer, saved: dict[str, Any]) -> bool:
    weights = (weight for group in optimizer.param_groups for weight in group["params"])
    states = (saved["state"].get(key, {}) for group in saved["param_groups"] for key in group["params"])
    return any(
        torch.is_tensor(value)
        and value.shape == weight.shape
        and value.is_contiguous() != weight.is_contiguous()
        for weight, state in zip(weights, states, strict=False)
        for value in state.values()
    )


def _keep_after_loading(attempt: Attempt, call: Call, values: dict[str, Any]) -> None:
    """A saved state brings its own settings along, which would turn the fused form off again."""
    assert call.caller
    items = ", ".join(f'"{name}": {as_code(value)}' for name, value in values.items())
    words = f"Set {items} in each of the saved state's param_groups before it is loaded."
    change = FollowWith(call.caller.site, words, _KEEP_AFTER_LOADING.replace("ITEMS", items), "optimizer")
    form = "fused" if "fused" in values else "foreach"

    def with_our_form(optimizer: Optimizer, saved: dict[str, Any]) -> dict[str, Any] | None:
        # Accelerate loads an optimizer's own state into it, which needs no edit.
        if [group.get(form) for group in saved["param_groups"]] == [
            each.get(form) for each in optimizer.param_groups
        ]:
            return None
        if form == "fused" and _is_laid_out_otherwise(optimizer, saved):
            attempt.overrule(
                "the saved state is laid out unlike the weights, so a fused kernel would misread it"
            )
            return None
        attempt.applied("its saved state has the same setting", change)
        return {**saved, "param_groups": [{**group, **values} for group in saved["param_groups"]]}

    if attempt.acts:
        call.subject.register_load_state_dict_pre_hook(with_our_form)
