"""Embeddings, gathers and scatters. They move only the elements that they pick."""

import math

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost
from pyprof.prof.formulas.registry import prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.neighbours import from_forward
from pyprof.prof.ops.tensors import (
    Shape,
    broadcast,
    like,
    one_pass,
    resized,
    size_of,
    stored_elements,
    with_setup,
)

_MASKS = ("bool", "uint8")
_MASK_PICKS_ALL = "the trace doesn't say how many elements the mask picks; all of them are counted"


def _picked(source: Tensor, count: int) -> Tensor:
    """An element that is picked twice is still read once, so no more than the source holds."""
    return like(source, [min(count, stored_elements(source))])


def _gather(source: Tensor, shape: Shape, *indices: Tensor | None) -> Cost:
    output = like(source, shape)
    return Cost(0, size_of(_picked(source, output.numel), output, *indices), (output,), dtype=source.dtype)


@prices("index", "embedding")
def embedding(call: Call) -> Cost:
    """The indices and the picked rows are read, and the rows written."""
    table, indices = call.tensor("weight"), call.tensor("indices")
    return _gather(table, (*indices.shape, *table.shape[1:]), indices)


def _table_gradient(call: Call, flops: int) -> Cost:
    """A dense gradient is the whole table; a sparse one has a row for each index."""
    gradient = call.tensor("grad_output")
    rows = picked = call.tensor("indices").numel
    if "sparse" not in call.name and call.arguments.get("sparse") is not True:
        rows = (
            call.integer("num_weights")
            if call.known("num_weights")
            else from_forward(call, "weight").shape[0]
        )
    untouched = like(gradient, (max(0, rows - picked), gradient.shape[-1]))
    return with_setup(one_pass(call, flops, like(gradient, (rows, gradient.shape[-1]))), size_of(untouched))


@prices("index", "embedding_backward embedding_dense_backward embedding_sparse_backward")
def embedding_backward(call: Call) -> Cost:
    """An addition for each element of the gradient. The whole table's gradient is written."""
    return _table_gradient(call, call.tensor("grad_output").numel)


@prices("index", "embedding_bag _embedding_bag _embedding_bag_forward_only")
def embedding_bag(call: Call) -> Cost:
    """An addition for each picked element, and a multiplication if the samples have weights."""
    table, indices, offsets = call.tensor("weight"), call.tensor("indices"), call.optional("offsets")
    weights, count = call.optional("per_sample_weights"), indices.numel * table.shape[1]
    bags = offsets.numel if offsets else indices.shape[0]
    if offsets and call.setting("include_last_offset", False):
        bags -= 1
    reads = (_picked(table, count), indices, offsets, weights)
    return one_pass(call, 2 * count if weights else count, like(table, (bags, table.shape[1])), reads=reads)


@prices("index", "_embedding_bag_backward _embedding_bag_dense_backward _embedding_bag_sparse_backward")
def embedding_bag_backward(call: Call) -> Cost:
    """An addition for each element that the forward picked."""
    return _table_gradient(call, call.tensor("indices").numel * call.tensor("grad_output").shape[-1])


@prices("index", "_embedding_bag_per_sample_weights_backward")
def sample_weights_backward(call: Call) -> Cost:
    """A dot product for each index."""
    gradient, indices = call.tensor("grad_output"), call.tensor("indices")
    count = indices.numel * gradient.shape[-1]
    reads = (gradient, indices, _picked(call.tensor("weight"), count))
    return one_pass(call, 2 * count, like(gradient, indices.shape), reads=reads)


@prices("index", "embedding_renorm")
def embedding_renorm(call: Call) -> Cost:
    """3 steps for each element of the picked rows."""
    table, indices = call.tensor("self"), call.tensor("indices")
    rows = _picked(table, indices.numel * table.shape[1])
    return Cost(3 * rows.numel, size_of(indices, rows, rows))


def _along(call: Call, source: Tensor, index: Tensor) -> Shape:
    """The shape of the slices that `index` picks along `dim`."""
    if call.outs and call.outs[0].numel:
        return call.outs[0].shape
    return resized(source.shape, int(call.setting("dim", 0, doubtful=len(source.shape) > 1)), index.numel)


@prices("index", "index_select")
def index_select(call: Call) -> Cost:
    """The indices and the picked slices are read, and the slices written."""
    source, index = call.tensor("self"), call.tensor("index")
    if any("embedding" in signature.op for signature in call.context.enclosing) and not call.known("dim"):
        call.arguments["dim"] = 0
    return _gather(source, _along(call, source, index), index)


@prices("index", "gather take take_along_dim")
def gather(call: Call) -> Cost:
    """The indices and the picked elements are read, and the elements written."""
    source, index = call.tensor("self"), call.tensor("index", "indices")
    shape = index.shape
    if call.name == "take_along_dim" and call.value("dim") is None:
        shape = (index.numel,)
    elif call.name == "take_along_dim":
        shape = broadcast(resized(source.shape, call.integer("dim"), 1), index.shape)
    return _gather(source, shape, index)


def _indexed(call: Call, source: Tensor) -> Shape:
    """The shape of `source[indices]`, by NumPy's rules."""
    indices, entries = call.tensors("indices"), call.value("indices")
    dim, taken, shapes = 0, list[int](), list[Shape]()
    for entry in entries if isinstance(entries, tuple) else ():
        if not isinstance(entry, Tensor):
            dim += 1
            continue
        is_mask = entry.dtype in _MASKS
        taken += range(dim, dim + (len(entry.shape) if is_mask else 1))
        dim += len(entry.shape) if is_mask else 1
        if is_mask:
            call.note(_MASK_PICKS_ALL)
        shapes.append((entry.numel if len(indices) == 1 else 1,) if is_mask else entry.shape)
    others = [size for place, size in enumerate(source.shape) if place not in taken]
    start = taken[0] if taken and taken[-1] - taken[0] + 1 == len(taken) else 0
    return (*others[:start], *broadcast(*shapes), *others[start:])


@prices("index", "index _unsafe_index _unsafe_masked_index")
def index(call: Call) -> Cost:
    """The indices and the picked elements are read, and the elements written."""
    source = call.tensor("self")
    cost = _gather(source, _indexed(call, source), *call.inputs[1:])
    is_masked = any(tensor.dtype in _MASKS for tensor in call.tensors("indices"))
    return Cost(0, cost.bytes, () if is_masked else cost.outputs)


def _scatter(call: Call, count: int, accumulates: bool, *reads: Tensor | None) -> Cost:
    """In place, only the places hit are touched. Otherwise the whole destination is copied."""
    target = call.tensor("self")
    hit, flops = size_of(_picked(target, count)), 0
    if accumulates:  # Each place is read and added to before it is written.
        hit, flops = 2 * hit, count
    moved = hit if call.stem != call.name else 2 * size_of(like(target))
    return with_setup(Cost(flops, moved + size_of(*reads), (like(target),)), moved - hit)


@prices("index", "index_put _index_put_impl _unsafe_index_put _unsafe_masked_index_put_accumulate")
def index_put(call: Call) -> Cost:
    """The indices and values are read and the places hit are written; accumulating adds to each."""
    accumulates = "accumulate" in call.name or bool(call.setting("accumulate", False))
    target, values = call.tensor("self"), call.tensor("values")
    if values.numel > 1 and not list(call.inputs[2:]):
        call.note("the indices were not recorded; one place is taken to be hit for each value")
        return _scatter(call, values.numel, accumulates, values)
    return _scatter(call, math.prod(_indexed(call, target)), accumulates, *call.inputs[1:])


@prices("index", "scatter scatter_add scatter_reduce put")
def scatter(call: Call) -> Cost:
    """Indices and as many values are read, and the places hit written; reducing adds a step to each."""
    index, values = call.tensor("index"), call.optional("src") or call.optional("source")
    reduces = "add" in call.name or "reduce" in call.arguments or bool(call.setting("accumulate", False))
    return _scatter(call, index.numel, reduces, index, values and _picked(values, index.numel))


@prices("index", "index_add index_copy index_reduce index_fill")
def index_update(call: Call) -> Cost:
    """Indices and values are read, and the slices hit written; reducing adds a step to each element."""
    values, index = call.optional("source"), call.tensor("index")
    count = values.numel if values else math.prod(_along(call, call.tensor("self"), index))
    return _scatter(call, count, call.stem in ("index_add", "index_reduce"), index, values)


@prices("index", "masked_select masked_scatter masked_scatter_backward")
def masked(call: Call) -> Cost:
    """The mask is read. The trace doesn't say how many elements it picks, so all are read and written."""
    source, mask = call.tensor("self", "grad_output"), call.tensor("mask")
    whole = like(source, broadcast(source.shape, mask.shape))
    call.note(_MASK_PICKS_ALL)
    return Cost(0, size_of(mask, whole, whole))


@prices("index", "nonzero nonzero_static argwhere")
def nonzero(call: Call) -> Cost:
    """A comparison for each element. The indices are left out, as the trace doesn't say how many there are."""
    source = call.tensor("self")
    if call.name == "nonzero_static":
        return one_pass(call, source.numel, Tensor((call.integer("size"), len(source.shape)), "int64"))
    call.note("the trace lacks the result's size; only the input is counted")
    return one_pass(call, source.numel)


@prices("index", "one_hot")
def one_hot(call: Call) -> Cost:
    """The labels are read, and a row written for each."""
    labels = call.tensor("self")
    return one_pass(call, 0, like(labels, (*labels.shape, call.integer("num_classes"))))
