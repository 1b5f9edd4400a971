"""A oneDNN primitive's descriptors as a signature.

`args` are the tensors that it reads and the keyword `out` those that it writes. Both are absent where
the descriptors are not understood. `extra` has the line's fields under the names of oneDNN's template,
and the problem's named sizes (`mb`, `ic`, `kh`...) as `sizes`, a tuple of pairs.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from pyprof.model.signature import Named, Signature, Tensor

_DTYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "tf32": "float32",
    "s64": "int64",
    "s32": "int32",
    "s16": "int16",
    "s8": "int8",
    "u8": "uint8",
    "boolean": "bool",
    "f8_e4m3": "float8_e4m3fn",
    "f8_e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
    "s4": "int4",
    "u4": "uint4",
    "f4_e2m1": "float4_e2m1fn_x2",
    "undef": None,
}
_DTYPE = "|".join(_DTYPES)
# `src:f32::blocked:ab::f0` since 3.6, `src_f32::blocked:ab:f0` before, and `in:f32_nchw` in 0.x.
_DESCRIPTOR = re.compile(rf"([a-z_]+?)(?:_?\d)?[:_]({_DTYPE})(?![a-z\d])(.*)")
_STRIDES = re.compile(r":(\d{1,18}(?:x\d{1,18})*):")
_NAMED_SIZE = re.compile(r"([a-z]+)(\d{1,12})(?!\d)")
_SHAPE = re.compile(r"\d{1,12}(x\d{1,12}){0,11}")
_POST_OPS = re.compile(r"post[-_]ops:'?([^ ']+)")
_AFFINE_TENSORS = {"S": 2, "C": 1, "H": 1}  # by a normalization's flag: scale and shift, scale, shift
_GATES = {
    "vanilla_lstm": 4,
    "vanilla_gru": 3,
    "lbr_gru": 3,
    "vanilla_augru": 3,
    "lbr_augru": 3,
    "vanilla_rnn": 1,
}

Shape = tuple[int, ...]
Operands = tuple[list[Tensor], list[Tensor]]


class Primitive(NamedTuple):
    engine: str
    primitive: str
    implementation: str
    prop_kind: str
    memory_descriptors: str
    attributes: str
    auxiliary: str
    problem_desc: str

    @property
    def description(self) -> str:
        words = (self.primitive, self.prop_kind, self.problem_desc, f"({self.implementation})")
        return " ".join(word for word in words if word not in ("undef", "()"))


class _Memory(NamedTuple):
    name: str
    dtype: str | None
    layout: str


class _Problem:
    """The tensors and sizes on one log line. Its methods raise LookupError or ValueError if the line lacks them."""

    def __init__(self, primitive: Primitive) -> None:
        self.primitive = primitive
        self.backward = primitive.prop_kind.startswith("backward")
        matches = map(_DESCRIPTOR.fullmatch, primitive.memory_descriptors.split())
        self.memories = [_Memory(match[1], _DTYPES[match[2]], match[3]) for match in matches if match]
        pieces = re.split("[: ]", primitive.problem_desc.strip())
        self.shapes = [tuple(map(int, piece.split("x"))) for piece in pieces if _SHAPE.fullmatch(piece)]
        named = [] if self.shapes else _NAMED_SIZE.findall(primitive.problem_desc)
        self.sizes = {name: int(size) for name, size in named}

    def tensor(self, shape: Shape, *names: str) -> Tensor:
        """The first of the named memories that the line has. Some releases prefix gradients with `diff_`."""
        found = [m for name in names for m in self.memories if m.dtype and m.name in (name, f"diff_{name}")]
        return _tensor(shape, found[0])

    def source(self, shape: Shape) -> Tensor:
        return self.tensor(shape, "src", "data", "in")

    def destination(self, shape: Shape) -> Tensor:
        return self.tensor(shape, "dst", "out", "data")

    def sources(self) -> list[_Memory]:
        return [memory for memory in self.memories if memory.name in ("src", "in") and memory.dtype]

    def bias(self, shape: Shape) -> list[Tensor]:
        return [_tensor(shape, m) for m in self.memories if m.name in ("bia", "diff_bia") and m.dtype]

    def spatial(self, letter: str) -> Shape:
        return tuple(self.sizes[letter + axis] for axis in "dhw" if letter + axis in self.sizes)

    def image(self, channels: str, letter: str) -> Shape:
        return (self.sizes["mb"], self.sizes[channels], *self.spatial(letter))


def signature_of(primitive: Primitive) -> Signature:
    problem = _Problem(primitive)
    op = f"{primitive.primitive}_{primitive.prop_kind}" if problem.backward else primitive.primitive
    post_ops = [
        step for found in _POST_OPS.findall(primitive.attributes) for step in re.split("[+;]", found) if step
    ]
    extra: Named = (
        *primitive._asdict().items(),
        ("sizes", tuple(problem.sizes.items())),
        ("post_ops", tuple(step.partition(":")[0] for step in post_ops)),
    )
    try:
        reads, writes = _OPERANDS[primitive.primitive](problem)
        reads += [operand for step in post_ops for operand in _post_op_operands(step, writes[0])]
    except (LookupError, ValueError):
        return Signature(op, source="onednn", extra=extra)
    return Signature(op, tuple(reads), (("out", tuple(writes)),), "onednn", extra)


def _tensor(shape: Shape, memory: _Memory) -> Tensor:
    found = _STRIDES.search(memory.layout)
    strides = tuple(map(int, found[1].split("x"))) if found else ()
    return Tensor(shape, memory.dtype, strides if len(strides) == len(shape) else None)


def _masked(shape: Shape, mask: int) -> Shape:
    return tuple(size if mask >> axis & 1 else 1 for axis, size in enumerate(shape))


def _post_op_operands(step: str, result: Tensor) -> list[Tensor]:
    name, *details = step.split(":")
    if name == "sum":
        return [result]
    if name.startswith("binary"):
        return [Tensor(_masked(result.shape, int(details[1]) if details[1:] else 0), _DTYPES[details[0]])]
    if name.startswith("dw"):
        raise ValueError("a fused depthwise convolution changes the result's shape")
    return []


def _weighted(problem: _Problem, source: Tensor, weights: Tensor, result: Tensor) -> Operands:
    bias = problem.bias((result.shape[1],))
    if problem.primitive.prop_kind == "backward_data":
        return [result, weights], [source]
    if problem.backward:
        return [result, source], [weights, *bias]
    return [source, weights, *bias], [result]


def _convolution(problem: _Problem) -> Operands:
    if not problem.spatial("k") or not len(problem.spatial("i")) == len(problem.spatial("o")) == len(
        problem.spatial("k")
    ):
        raise ValueError("incomplete sizes")
    weights = (
        problem.sizes["oc"],
        problem.sizes["ic"] // max(problem.sizes.get("g", 1), 1),
        *problem.spatial("k"),
    )
    source, result = problem.source(problem.image("ic", "i")), problem.destination(problem.image("oc", "o"))
    return _weighted(problem, source, problem.tensor(weights, "wei"), result)


def _inner_product(problem: _Problem) -> Operands:
    source = problem.source(problem.image("ic", "i"))
    weights = problem.tensor((problem.sizes["oc"], *source.shape[1:]), "wei")
    return _weighted(
        problem, source, weights, problem.destination((problem.sizes["mb"], problem.sizes["oc"]))
    )


def _matmul(problem: _Problem) -> Operands:
    if problem.shapes:
        left, right = problem.shapes[:2]
    else:  # before 1.7
        sizes = problem.sizes
        batch = tuple(sizes[name] for name in ("b", "mb") if name in sizes)
        left, right = (*batch, sizes["m"], sizes["k"]), (*batch, sizes["k"], sizes["n"])
    if left[-1] != right[-2]:
        raise ValueError("the inner sizes differ")
    result = (*(max(pair) for pair in zip(left[:-2], right[:-2], strict=True)), left[-2], right[-1])
    mask = re.search(r"mask(\d{1,4})", problem.primitive.memory_descriptors)
    bias = problem.bias(_masked(result, int(mask[1])) if mask else result[-1:])
    return [problem.source(left), problem.tensor(right, "wei"), *bias], [problem.destination(result)]


def _same_shape(problem: _Problem) -> Operands:
    shape = problem.shapes[0] if problem.shapes else problem.image("ic", "i")
    if problem.backward:
        saved = problem.tensor(shape, "data", "src", "dst")
        gradient = problem.tensor(shape, "diff", "diff_dst", "diff_src", "data")
        return [gradient] if problem.primitive.primitive == "shuffle" else [gradient, saved], [gradient]
    return [problem.source(shape)], [problem.tensor(shape, "dst", "out", "data", "src")]


def _normalization(problem: _Problem) -> Operands:
    reads, writes = _same_shape(problem)
    kind, shape = problem.primitive.primitive, reads[0].shape
    flags = problem.primitive.auxiliary.partition("flags:")[2].partition(" ")[0]
    per_channel = Tensor((shape[-1 if kind == "layer_normalization" else 1],), "float32")
    affine = [per_channel] * sum(count for flag, count in _AFFINE_TENSORS.items() if flag in flags)
    statistic = {
        "batch_normalization": per_channel,
        "layer_normalization": Tensor(shape[:-1], "float32"),
        "group_normalization": Tensor((shape[0], problem.sizes.get("g", 1)), "float32"),
    }[kind]
    statistics = [statistic] * (1 if "M" in flags else 2)  # RMS norm has no mean
    direction = problem.primitive.prop_kind
    if problem.backward:
        return [*reads, *statistics, *affine[:1]], writes + affine if direction == "backward" else writes
    if "G" in flags:  # it uses given statistics
        return [*reads, *statistics, *affine], writes
    return [*reads, *affine], writes + statistics if direction == "forward_training" else writes


def _resizing(problem: _Problem) -> Operands:
    source, result = problem.source(problem.image("ic", "i")), problem.destination(problem.image("ic", "o"))
    return ([result], [source]) if problem.backward else ([source], [result])


def _sum(problem: _Problem) -> Operands:
    shape = problem.shapes[0]
    return [_tensor(shape, memory) for memory in problem.sources()], [problem.destination(shape)]


def _each_source(problem: _Problem) -> list[Tensor]:
    return [_tensor(problem.shapes[place], memory) for place, memory in enumerate(problem.sources())]


def _binary(problem: _Problem) -> Operands:
    reads = _each_source(problem)
    shape = tuple(max(pair) for pair in zip(reads[0].shape, reads[1].shape, strict=True))
    return reads, [problem.destination(shape)]


def _concat(problem: _Problem) -> Operands:
    reads = _each_source(problem)
    return reads, [problem.destination((sum(tensor.numel for tensor in reads),))]


def _reduction(problem: _Problem) -> Operands:
    return [problem.source(problem.shapes[0])], [problem.destination(problem.shapes[1])]


def _prelu(problem: _Problem) -> Operands:
    reads, writes = _same_shape(problem)
    slopes = problem.tensor(problem.shapes[1], "wei")
    return [*reads, slopes], [*writes, slopes] if problem.backward else writes


def _rnn(problem: _Problem) -> Operands:
    sizes, auxiliary = problem.sizes, problem.primitive.auxiliary
    gates = _GATES[auxiliary.partition("alg:")[2].partition(" ")[0]]
    hidden = sizes.get("dhc") or sizes["dic"]
    if sizes["dic"] != hidden:
        raise ValueError("a projection's weights are not described")
    cells = (sizes["l"], 2 if "bidirectional" in auxiliary else 1)
    source = problem.tensor((sizes["t"], sizes["mb"], sizes["slc"]), "src_layer")
    weights = [
        problem.tensor((*cells, sizes["slc"], gates, hidden), "wei_layer"),
        problem.tensor((*cells, sizes["sic"], gates, hidden), "wei_iter"),
    ]
    width = hidden * (2 if "concat" in auxiliary else 1)
    result = problem.tensor((sizes["t"], sizes["mb"], width), "dst_layer")
    return (
        ([source, *weights, result], [source, *weights])
        if problem.backward
        else ([source, *weights], [result])
    )


_OPERANDS: dict[str, Callable[[_Problem], Operands]] = {
    **dict.fromkeys(("convolution", "deconvolution"), _convolution),
    **dict.fromkeys(("matmul", "gemm_api"), _matmul),
    **dict.fromkeys(
        ("reorder", "eltwise", "softmax", "softmax_v2", "logsoftmax", "shuffle", "lrn"), _same_shape
    ),
    **dict.fromkeys(("batch_normalization", "layer_normalization", "group_normalization"), _normalization),
    **dict.fromkeys(("pooling", "pooling_v2", "resampling"), _resizing),
    "inner_product": _inner_product,
    "sum": _sum,
    "binary": _binary,
    "concat": _concat,
    "reduction": _reduction,
    "prelu": _prelu,
    "rnn": _rnn,
}
