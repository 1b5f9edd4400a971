"""Communication between ranks."""

from dataclasses import replace
from typing import NamedTuple

from pyprof.model.collectives import (
    MESSAGE_SIZES,
    QUEUED_BY,
    RECORD,
    WORLD_SIZE,
    is_backend_range,
    is_collective,
    kind_in,
)
from pyprof.model.dtypes import torch_dtype
from pyprof.model.signature import Signature, Tensor, decode_ops
from pyprof.prof.cost import Cost, NotRecorded
from pyprof.prof.formulas.registry import prices
from pyprof.prof.ops.call import Call, tensors_in
from pyprof.prof.ops.dtypes import dtype_named, short_name
from pyprof.prof.ops.missing_dtypes import likely_dtype
from pyprof.prof.ops.recorders import recorder_of
from pyprof.prof.ops.tensors import size_of

_TWO_LISTS = (
    "c10d::allgather_into_tensor_coalesced_",
    "c10d::reduce_scatter_tensor_coalesced_",
    "c10d::alltoall_",
)


class _Buffer(NamedTuple):
    tensors: list[Tensor]
    is_part: bool  # one rank's share of the message


def _elements(tensors: list[Tensor]) -> int:
    return sum(tensor.numel for tensor in tensors)


def _recorded_message(signature: Signature) -> list[Tensor]:
    """The message, going by the element counts that torch's process group records beside the call."""
    counts = [count for count in map(signature.fact, MESSAGE_SIZES) if isinstance(count, int)]
    dtype = dtype_named(torch_dtype(str(signature.fact("dtype"))))
    return [Tensor((max(counts),), dtype)] if counts and dtype else []


def _buffers(signature: Signature) -> list[list[Tensor]]:
    args = (*(signature.args or ()), *(value for _, value in signature.kwargs))
    tensors = list(tensors_in(args))
    if is_backend_range(signature.op):  # it lists its inputs one by one
        return [tensors]
    if recorder_of(signature).flattens_lists:
        if signature.op in _TWO_LISTS:
            return [tensors[: len(tensors) // 2], tensors[len(tensors) // 2 :]]
        if "coalesced" in signature.op:
            return [tensors]
        if "gather" in signature.op and len(tensors) > 2:
            return [tensors[:-1], tensors[-1:]]
    return [list(tensors_in([arg])) for arg in args]


def _largest_buffer(signature: Signature, kind: str | None) -> _Buffer:
    """The call's largest argument. Only our markers show lists of lists, so it may be just one rank's part."""
    buffers = list(filter(None, _buffers(signature)))
    scatters = kind in ("scatter", "reduce_scatter") and signature.op.startswith("c10d::")
    is_part = len(buffers) == 1 and (kind in ("gather", "all_gather") or scatters)
    return _Buffer(max(buffers, key=_elements, default=[]), is_part)


def _argument_message(call: Call, chain: list[Signature], ranks: int | None) -> list[Tensor]:
    kinds = (kind_in(str(op.fact("Collective name") or "") if op.op == RECORD else op.op) for op in chain)
    kind = next(filter(None, kinds), None)
    buffers = [buffer for op in chain if (buffer := _largest_buffer(op, kind)).tensors]
    message = max((buffer.tensors for buffer in buffers if not buffer.is_part), key=_elements, default=[])
    if buffers and not message:
        if ranks is None:
            ranks = _number(chain, WORLD_SIZE)
            if ranks is None:
                raise NotRecorded("the group's size was not recorded")
            call.note(f"the group was not recorded; taken as all {ranks} ranks")
        message = [Tensor((tensor.numel * ranks,), tensor.dtype) for tensor in buffers[0].tensors]
    if any(tensor.dtype is None for tensor in message):
        named = (tensor.dtype for buffer in buffers for tensor in buffer.tensors)
        dtype = next(filter(None, named), None) or likely_dtype(call)
        message = [replace(tensor, dtype=dtype) for tensor in message]
    return message


def _number(chain: list[Signature], fact: str) -> int | None:
    return next((size for op in chain if isinstance(size := op.fact(fact), int)), None)


@prices("communication", covers=is_collective)
def collective(call: Call) -> Cost:
    """The message, counted once: the larger of what a rank passes in and gets out. No FLOPs.

    The message of a gather or a scatter is all the ranks' parts together, on every rank.
    """
    queuer = call.signature.fact(QUEUED_BY)
    outer = (*decode_ops(queuer if isinstance(queuer, str) else None), *call.context.enclosing)
    chain = [call.signature, *(op for op in outer if is_collective(op.op))]
    given = call.arguments.get("group_size")
    ranks = _number(chain, "Group size") or (given if isinstance(given, int) else None)
    message = next(filter(None, map(_recorded_message, chain)), []) or _argument_message(call, chain, ranks)
    if not message and not any("barrier" in f"{op.op}{op.fact('Collective name')}" for op in chain):
        raise NotRecorded("the message's size was not recorded")
    return message_cost(message, ranks)


def message_cost(message: list[Tensor], ranks: int | None) -> Cost:
    dtype = message[0].dtype if message else None
    params = f"elements={_elements(message)},"
    if ranks:
        params += f"ranks={ranks},"
    if dtype:
        params += f"{short_name(dtype)},"
    return Cost(0, size_of(*message), params=params, dtype=dtype)
