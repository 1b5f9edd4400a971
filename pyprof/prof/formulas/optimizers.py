"""Ops over lists of tensors: `_foreach_*`, fused optimizers and gradient unscaling."""

from dataclasses import replace

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost
from pyprof.prof.formulas.pointwise import steps_of
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call, tensors_in
from pyprof.prof.ops.dtypes import short_name
from pyprof.prof.ops.schemas import overloads
from pyprof.prof.ops.tensors import like, size_of

_FOREACH = "_foreach_"
_REDUCTION_STEPS = {"norm": 2, "max": 1, "powsum": 2}
_ADAM_STEPS = 12  # 3 and 4 for the two averages, 3 for the denominator and 2 for the update


def _listed(tensors: list[Tensor], steps: int, moved: int) -> Cost:
    elements = sum(tensor.numel for tensor in tensors)
    params = f"tensors={len(tensors)},elements={elements},{short_name(tensors[0].dtype)},"
    return Cost(steps * elements, moved, params=params)


@prices(
    "optimizer",
    covers=lambda name: name.startswith(_FOREACH) and name != "_foreach_mm" and bool(overloads(name)),
)
def foreach(call: Call) -> Cost:
    """The op's own steps for each element of each tensor."""
    stem = call.stem.removeprefix(_FOREACH)
    tensors = call.tensors("exponent" if isinstance(call.value("self"), int | float) else "self")
    results = [like(tensor, () if stem in _REDUCTION_STEPS else None) for tensor in tensors]
    if stem in ("copy", "zero", "clone"):
        reads = [] if stem == "zero" else call.tensors("src" if stem == "copy" else "self")
        return replace(_listed(tensors, 0, size_of(*reads, *results)), category="copy")
    steps = _REDUCTION_STEPS.get(stem) or steps_of(call, stem)
    return _listed(tensors, steps, size_of(*call.inputs, *results))


def _optimizer(call: Call, steps: int, *states: str) -> Cost:
    """Parameters and states are read and written, and gradients read."""
    parameters = call.tensors("self")
    updated = [*parameters, *tensors_in(call.arguments.get(name) for name in states)]
    if call.setting("weight_decay", 0):
        steps += 2
    return _listed(parameters, steps, 2 * size_of(*updated) + size_of(*call.tensors("grads")))


@prices("optimizer", each("_fused_{}", "adam", "adamw"))
def adam(call: Call) -> Cost:
    """12 steps for each parameter element, 2 more with weight decay and 1 with AMSGrad."""
    steps = _ADAM_STEPS + 1 if call.setting("amsgrad", False) else _ADAM_STEPS
    return _optimizer(call, steps, "exp_avgs", "exp_avg_sqs", "max_exp_avg_sqs")


@prices("optimizer", "_fused_sgd")
def descent(call: Call) -> Cost:
    """2 steps for each parameter element, 3 more with momentum, and 2 each with Nesterov's and weight
    decay."""
    steps = 2
    if call.arguments.get("momentum_buffer_list"):
        steps += 3
    if call.setting("nesterov", False):
        steps += 2
    return _optimizer(call, steps, "momentum_buffer_list")


@prices("optimizer", "_fused_adagrad")
def adagrad(call: Call) -> Cost:
    """7 steps for each parameter element, and 2 more with weight decay."""
    return _optimizer(call, 7, "state_sums")


@prices("optimizer", "apex::adam")
def apex_adam(call: Call) -> Cost:
    """12 steps for each element. The weights and both averages are read and written, and any copy written."""
    weights, copy, first, second, gradient = (call.tensor(str(place)) for place in range(5))
    return _listed([weights], _ADAM_STEPS, 2 * size_of(weights, first, second) + size_of(copy, gradient))


@prices("optimizer", "_amp_foreach_non_finite_check_and_unscale")
def unscale(call: Call) -> Cost:
    """A check and a multiplication for each element."""
    gradients = call.tensors("self")
    return _listed(gradients, 2, 2 * size_of(*gradients))


@prices("optimizer", "_amp_update_scale")
def update_scale(call: Call) -> Cost:
    """One step on the scale."""
    return Cost(1, size_of(*call.inputs, call.tensor("self")))
