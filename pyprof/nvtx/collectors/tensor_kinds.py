"""Finds each tensor's kind by looking at modules, optimizers and autograd's graph, without changing them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.optim import Optimizer

from pyprof.model.tensor_marks import LEAF, SAVED
from pyprof.nvtx import private
from pyprof.nvtx.collectors.live_objects import live_objects

Found = dict[str, list[Any]]  # Maps each kind to tensors, and to containers of them.
# Batches and optimizer states nest no deeper, and the limit also ends a search of cyclic containers.
_DEEPEST = 4


def tensors_within(value: Any, depth: int = _DEEPEST) -> Iterator[Tensor]:
    """The tensors in nested lists, tuples and dictionaries. It avoids `isinstance`, which would wake a lazy proxy."""
    kind = type(value)
    if issubclass(kind, Tensor):
        yield value
    elif depth and issubclass(kind, (list, tuple, dict)):
        for item in dict.values(value) if issubclass(kind, dict) else value:
            yield from tensors_within(item, depth - 1)


def storages_of(value: Any) -> Iterator[torch.UntypedStorage]:
    """The storages of the tensors in `value`. A view has its base's, and a DTensor those of what it wraps."""
    for tensor in tensors_within(value):
        with suppress(RuntimeError, NotImplementedError):  # Not every tensor has one.
            if hasattr(type(tensor), "__tensor_flatten__"):
                names, _ = tensor.__tensor_flatten__()  # type: ignore[attr-defined]
                yield from storages_of([getattr(tensor, name) for name in names])
            elif tensor.is_sparse:
                yield from storages_of(private.sparse_parts(tensor))
            elif not private.has_own_dispatch(type(tensor)) and (tensor.is_cpu or tensor.is_cuda):
                yield tensor.untyped_storage()


def of_module_call(module: Module, arguments: Any) -> Found:
    """A call's parameters and inputs. Buffers count as inputs, since the model reads them and does not learn them."""
    inputs = [tensor for tensor in tensors_within(arguments) if tensor.grad_fn is None]
    return {"parameter": list(module.parameters()), "input": [*inputs, *module.buffers()]}


def of_optimizer(optimizer: Optimizer) -> Found:
    parameters = [each for group in getattr(optimizer, "param_groups", ()) for each in group["params"]]
    state = list(getattr(optimizer, "state", {}).values())
    return {"parameter": parameters, "gradient": gradients_of(parameters), "optimizer": state}


def gradients_of(tensors: Iterable[Tensor]) -> list[Any]:
    return [tensor.grad for tensor in tensors if tensor.is_leaf]


def of_graph(outputs: Any, kind: str, since: int = 0) -> Found:
    """The tensors that the nodes behind `outputs` have saved, as `kind`, and the graph's leaves.

    Nodes with a sequence number below `since` are left out.
    """
    found: Found = defaultdict(list)
    pending = [tensor.grad_fn for tensor in tensors_within(outputs)]
    seen = {None}
    while pending:
        node: Any = pending.pop()
        if node in seen or private.sequence_number_of(node) < since:
            continue
        seen.add(node)
        pending += [parent for parent, _ in node.next_functions]
        for name, saved in private.saved_by(node):
            found["input" if name == "target" else kind].append(saved)
        # A custom Function may keep tensors on its `ctx`.
        found[kind] += getattr(node, "__dict__", {}).values()
        for leaf in tensors_within(getattr(node, "variable", None)):
            found["parameter" if isinstance(leaf, Parameter) else LEAF].append(leaf)
    return found


def census() -> Iterator[Found]:
    """Every tensor that Python can reach. One can be found under several kinds."""
    everything = [each for each in live_objects() if issubclass(type(each), (Tensor, Module, Optimizer))]
    tensors = [each for each in everything if isinstance(each, Tensor)]
    parameters = [tensor for tensor in tensors if isinstance(tensor, Parameter)]
    yield {"unknown": tensors, "parameter": parameters, "gradient": gradients_of(tensors)}
    yield of_graph(tensors, SAVED)
    buffers: list[Tensor] = []
    for each in everything:
        if isinstance(each, Optimizer):
            yield of_optimizer(each)
        elif isinstance(each, Module) and private.is_initialised(each):
            buffers += each.buffers(recurse=False)
    yield {"input": buffers}
