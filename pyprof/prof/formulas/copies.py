"""Ops that only move or make data: copies, casts, joins, padding and fills."""

import math

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, Unpriceable
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import HALVES, promote
from pyprof.prof.ops.missing_dtypes import kernel_dtype, likely_dtype
from pyprof.prof.ops.neighbours import observed_output
from pyprof.prof.ops.tensors import (
    Shape,
    axis,
    length_along,
    like,
    one_pass,
    pairs_at_or_below,
    resized,
    size_of,
    with_setup,
)

_BOUNDS = {"start": 0, "end": 0, "step": 1}


@prices("copy", "copy _copy_from")
def copy(call: Call) -> Cost:
    """The source is read and the destination written, each in its own dtype."""
    source, target = call.tensor("src", "self"), call.tensor("dst", "self")
    return one_pass(call, 0, like(target), reads=[source])


@prices("copy", "clone _to_copy _pin_memory lift_fresh_copy")
def clone(call: Call) -> Cost:
    """The source is read and the result written, each in its own dtype."""
    source = call.tensor("self")
    return one_pass(call, 0, like(source, dtype=call.result_dtype(source.dtype)), reads=[source])


def _is_contiguous(tensor: Tensor) -> bool:
    strides = tensor.strides or ()
    return all(
        tensor.shape[dim] == 1 or stride == math.prod(tensor.shape[dim + 1 :])
        for dim, stride in enumerate(strides)
    )


@prices("copy", "to type type_as contiguous reshape reshape_as flatten ravel pin_memory")
def copy_if_needed(call: Call) -> Cost:
    """A copy, if the dtype changes, the layout needs one or a kernel ran; otherwise free."""
    source, other = call.tensor("self", "0"), call.optional("other")
    casts = call.name.startswith("t")
    dtype = call.result_dtype(other.dtype if other and casts else source.dtype)
    if casts and call.recorder.python_level and not other:
        named = kernel_dtype(call.context.kernels)  # the narrower of the two, so perhaps the source's
        dtype = "float32" if named == source.dtype and named in HALVES else named or dtype
        call.note(f"the target dtype was not recorded; taken as {dtype}")
    copies = dtype != source.dtype or call.context.kernels or not (casts or _is_contiguous(source))
    return Cost(0, size_of(source, like(source, dtype=dtype)) if copies or "pin" in call.name else 0)


@prices(
    "copy",
    "flip fliplr flipud roll rot90 pixel_shuffle pixel_unshuffle channel_shuffle native_channel_shuffle "
    "fft_fftshift fft_ifftshift _pack_padded_sequence _reshape_copy to_mkldnn to_dense _to_dense"
    + each(
        "{}_copy", "view", "permute", "t", "transpose", "squeeze", "unsqueeze", "alias", "detach", "unbind"
    )
    + each("{}_copy", "split", "split_with_sizes", "view_as_real", "view_as_complex"),
)
def rearrange(call: Call) -> Cost:
    """Each element is read and written."""
    source = call.tensor("self")
    return Cost(0, size_of(source, like(source)))


@prices("copy", "tril triu")
def triangle(call: Call) -> Cost:
    """The kept triangle is read, counted as half, and the whole result written."""
    source = call.tensor("self")
    return one_pass(call, 0, like(source), reads=[like(source, [(source.numel + 1) // 2])])


@prices("copy", "cat _cat concat concatenate stack _stack hstack vstack dstack column_stack _chunk_cat")
def join(call: Call) -> Cost:
    """Each input is read, and as many elements written."""
    tensors = call.tensors("tensors")
    filled = [tensor for tensor in tensors if tensor.shape != (0,)] or tensors[:1]
    total = Tensor((sum(tensor.numel for tensor in tensors),), call.result_dtype(promote(tensors)))
    outputs: tuple[Tensor, ...] = ()
    if call.name in ("cat", "stack") and call.known("dim"):
        shape, dim = filled[0].shape, call.integer("dim")
        if call.name == "stack":
            place = axis(dim, (*shape, 1))
            outputs = (like(total, (*shape[:place], len(tensors), *shape[place:])),)
        elif total.numel:
            outputs = (like(total, resized(shape, dim, sum(length_along(t.shape, dim) for t in filled))),)
    return Cost(0, size_of(*tensors, total), outputs)


@prices("copy", "repeat tile")
def repeat(call: Call) -> Cost:
    """The input is read once, and every copy written."""
    source, counts = call.tensor("self"), call.integers("repeats" if call.name == "repeat" else "dims")
    rank = max(len(counts), len(source.shape))
    sizes, counts = ((*[1] * rank, *values)[len(values) :] for values in (source.shape, counts))
    return one_pass(call, 0, like(source, (size * count for size, count in zip(sizes, counts, strict=True))))


@prices("copy", "repeat_interleave")
def repeat_each(call: Call) -> Cost:
    """The input is read once, and every copy written."""
    repeats, source = call.value("repeats"), call.optional("self")
    if isinstance(repeats, int) and source:
        return Cost(0, size_of(source, like(source, [source.numel * repeats])))
    counts = call.tensor("repeats")
    length = call.arguments.get("output_size")
    if not isinstance(length, int):
        call.note(
            "the trace lacks the repeat counts; the result is counted at the input's size, which may be too little"
        )
        return Cost(0, size_of(*call.inputs, like(source or counts)))
    dim = call.arguments.get("dim")
    shape = resized(source.shape, dim, length) if source and isinstance(dim, int) else (length,)
    return one_pass(call, 0, like(source or counts, shape))


def _padded(call: Call, source: Tensor) -> Shape:
    name = "pad" if "pad" in call.arguments else "padding"
    if not call.known(name):
        seen = observed_output(call, lambda shape: len(shape) == len(source.shape) and shape != source.shape)
        if seen:
            return seen
    amounts = call.integers(name)
    if len(amounts) > 2 * len(source.shape):
        raise Unpriceable("there is more padding than dimensions")
    sizes = list(source.shape)
    for place, amount in enumerate(amounts):
        sizes[-1 - place // 2] += amount
    return tuple(sizes)


@prices(
    "copy",
    "pad constant_pad_nd _pad_circular _pad_enum" + each("reflection_pad{}d replication_pad{}d", 1, 2, 3),
)
def pad(call: Call) -> Cost:
    """The input is read, and the padded result written."""
    source = call.tensor("self")
    return one_pass(call, 0, like(source, _padded(call, source)))


@prices("copy", each("reflection_pad{}d_backward replication_pad{}d_backward", 1, 2, 3))
def pad_backward(call: Call) -> Cost:
    """An addition for each element of the padding."""
    gradient, source = call.tensor("grad_output"), call.tensor("self")
    return one_pass(call, max(0, gradient.numel - source.numel), like(source), reads=[gradient])


@prices("copy", "select_backward slice_backward diagonal_backward unfold_backward trace_backward")
def view_backward(call: Call) -> Cost:
    """The gradient is read, and a tensor of the input's size written."""
    gradient = call.tensor("grad_output", "grad_in")
    sizes = call.integers("sizes" if "sizes" in call.arguments else "input_sizes")
    flops = gradient.numel if call.name == "unfold_backward" else 0  # Overlapping windows are summed.
    cost = one_pass(call, flops, like(gradient, sizes))
    return with_setup(cost, size_of(*cost.outputs) - size_of(like(gradient)))


@prices("copy", each("{}_scatter", "select", "slice", "diagonal", "as_strided"))
def replace_view(call: Call) -> Cost:
    """Each element of the result is read from one of the two inputs, and written."""
    whole = like(call.tensor("self"))
    return one_pass(call, 0, whole, reads=[whole])


@prices("copy", "diag_embed")
def embed_diagonal(call: Call) -> Cost:
    """The input is read, and a square matrix written for each of its rows."""
    source = call.tensor("self")
    side = source.shape[-1] + abs(int(call.setting("offset", 0)))
    return Cost(0, size_of(source, like(source, (*source.shape[:-1], side, side))))


@prices("copy", "block_diag")
def block_diagonal(call: Call) -> Cost:
    """The blocks are read, and the whole matrix written."""
    blocks = call.tensors("tensors")
    sides = [(1, 1, *block.shape)[-2:] for block in blocks]
    return one_pass(call, 0, like(blocks[0], map(sum, zip(*sides, strict=True))))


def _viewed_elements(call: Call, source: Tensor) -> int:
    if call.outs and call.outs[0].numel:
        return sum(out.numel for out in call.outs)
    if call.name == "diagonal_copy":
        rows, columns = (source.shape[call.integer(name)] for name in ("dim1", "dim2"))
        offset = call.integer("offset")
        return (
            source.numel
            // max(1, rows * columns)
            * max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
        )
    if call.name in ("as_strided_copy", "expand_copy"):
        sizes = call.integers("size")[::-1]
        return math.prod(size if size >= 0 else source.shape[-1 - place] for place, size in enumerate(sizes))
    length = length_along(source.shape, call.integer("dimension" if call.name == "unfold_copy" else "dim"))
    if call.name == "unfold_copy":
        kept = ((length - call.integer("size")) // call.integer("step") + 1) * call.integer("size")
    elif call.name == "slice_copy":
        start, end = (int(call.setting(name, usual)) for name, usual in (("start", 0), ("end", length)))
        kept = len(range(length)[start : end : call.integer("step")])
    else:
        kept = call.integer("length") if call.name == "narrow_copy" else 1
    return source.numel // max(1, length) * kept


@prices("copy", each("{}_copy", "diagonal", "as_strided", "expand", "unfold", "slice", "narrow", "select"))
def copy_view(call: Call) -> Cost:
    """What the view shows is read and written."""
    source = call.tensor("self")
    count = _viewed_elements(call, source)
    return Cost(0, size_of(like(source, [min(count, source.numel)]), like(source, [count])))


@prices("copy", "_local_scalar_dense item is_nonzero")
def read_scalar(call: Call) -> Cost:
    """One element is read."""
    return Cost(0, size_of(like(call.tensor("self"), ())))


def made_dtype(call: Call, usual: str | None = None) -> str | None:
    """The dtype of a new tensor: the one asked for, that of the model tensor, or the op's default."""
    model = call.optional("self")
    if model or call.outs or isinstance(call.arguments.get("dtype"), int | str):
        return call.result_dtype(model.dtype if model else usual)
    if call.recorder.python_level or not call.known("dtype"):
        return usual or likely_dtype(call)
    return usual or "float32"


def made_shape(call: Call) -> Shape:
    """The shape of a new tensor: `size`, or that of the tensor that it is made like or written to."""
    if call.outs and call.outs[0].numel:
        return call.outs[0].shape
    return call.integers("size") if "size" in call.arguments else call.tensor("self").shape


@prices("elementwise", "fill zero" + each("{} {}_like new_{}", "zeros", "ones", "full"))
def fill(call: Call) -> Cost:
    """The result is written; nothing is read."""
    value = call.arguments.get("fill_value")
    usual = {bool: "bool", int: "int64"}.get(type(value))
    return one_pass(call, 0, Tensor(made_shape(call), made_dtype(call, usual)), reads=())


def _generated(call: Call) -> tuple[Shape, str | None]:
    if call.name == "scalar_tensor":
        return (), None
    if call.name == "eye":
        return (call.integer("n"), call.integer("m" if "m" in call.arguments else "n")), None
    if call.name in ("arange", "range"):
        bounds = [call.value(name) if name in call.arguments else usual for name, usual in _BOUNDS.items()]
        start, end, step = (bound for bound in bounds if isinstance(bound, int | float))
        count = math.ceil((end - start) / step) if call.name == "arange" else int((end - start) / step) + 1
        whole = call.name == "arange" and all(isinstance(bound, int) for bound in bounds)
        return (max(0, count),), "int64" if whole else None
    if call.name.endswith("indices"):
        rows, columns, offset = map(call.integer, ("row", "col", "offset"))
        if call.name == "tril_indices":
            return (2, pairs_at_or_below(rows, columns, offset)), "int64"
        return (2, rows * columns - pairs_at_or_below(rows, columns, offset - 1)), "int64"
    length = next(name for name in ("steps", "window_length", "n") if name in call.arguments)
    return (call.integer(length),), None


@prices(
    "elementwise",
    "arange range linspace logspace eye scalar_tensor tril_indices triu_indices fft_fftfreq"
    + each("{}_window", "hann", "hamming", "bartlett", "blackman", "kaiser"),
)
def generate(call: Call) -> Cost:
    """The result is written; a sequence costs a step for each element."""
    # Native ranges show `out=` before it is resized, and then it is empty.
    shape, usual = (call.outs[0].shape, None) if call.outs and call.outs[0].numel else _generated(call)
    output = Tensor(shape, made_dtype(call, usual))
    flops = 0 if call.name in ("eye", "scalar_tensor") else output.numel
    return one_pass(call, flops, output, reads=())
