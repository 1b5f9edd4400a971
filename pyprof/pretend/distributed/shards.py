"""Runs an optimizer's list ops straight on the shards of DTensors.

DTensor plans each tensor of such a list anew whenever a number such as the step size changes. For a large
model that takes seconds a step, only to find that nothing needs to be sent.
"""

import sys
from typing import Any

from torch import Tensor

from pyprof.nvtx import private
from pyprof.pretend.gpu.mode import MODE

_LIST_OPS = ("aten::_foreach_", "aten::_fused_adam", "aten::_fused_sgd")
_REDUCTIONS = ("norm", "max", "powsum", "mm")


def run_on_shards(func: Any, args: Any, kwargs: Any) -> Any:
    """Gives NotImplemented, and so leaves it to the tensors' class, unless all lists are sharded alike."""
    name = private.schema_of(func).name
    if not name.startswith(_LIST_OPS) or name.removeprefix(_LIST_OPS[0]) in _REDUCTIONS:
        return NotImplemented
    dtensor = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", None)
    first = args[0]
    if any(type(each) is not dtensor or not each.is_floating_point() for each in first):
        return NotImplemented
    specs = list(map(private.spec_of, first))
    if any(placement.is_partial() for spec in specs for placement in spec.placements):
        return NotImplemented
    local_args = []
    for value in args:
        if isinstance(value, list) and any(type(each) is dtensor for each in value):
            if [type(each) is dtensor and private.spec_of(each) for each in value] != specs:
                return NotImplemented
            value = list(map(private.shard_of, value))
        elif type(value) is dtensor:
            if value.dim() or not all(placement.is_replicate() for placement in value.placements):
                return NotImplemented
            value = private.shard_of(value)
        elif isinstance(value, list) and any(isinstance(each, Tensor) and each.dim() for each in value):
            return NotImplemented
        local_args.append(value)
    if any(type(value) is dtensor for value in kwargs.values()):
        return NotImplemented
    with MODE:
        shards = func(*local_args, **kwargs)
    if shards is None:
        return None
    assert dtensor is not None
    return [dtensor(shard, spec, requires_grad=False) for shard, spec in zip(shards, specs, strict=True)]
