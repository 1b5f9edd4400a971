"""Convolutions, counted as direct whatever algorithm ran."""

import math
from dataclasses import dataclass, replace
from itertools import filterfalse

from pyprof.model.signature import Tensor, Unknown
from pyprof.prof.cost import Cost, NotRecorded, Part, Unpriceable
from pyprof.prof.formulas.matrix import multiply_add, with_addend
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.kernels.names import describe
from pyprof.prof.kernels.roles import gradient_roles
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import short_name
from pyprof.prof.ops.neighbours import inherit, observed_output, shaped
from pyprof.prof.ops.tensors import Shape, like, one_pass, size_of, windows

_GEOMETRY = ("stride", "padding", "dilation", "output_padding", "transposed", "groups")
_LIBRARIES = ("cudnn_convolution", "miopen_convolution")
_OLD_BACKENDS = (*_LIBRARIES, *(f"{name}_transpose" for name in _LIBRARIES), "miopen_depthwise_convolution")


@dataclass(frozen=True, slots=True)
class _Layer:
    image: Tensor  # with a batch dimension, as `output` is
    weight: Tensor
    output: Tensor
    transposed: bool

    @property
    def flops(self) -> int:
        """Each filter element is used once for each output position, or each input position if transposed."""
        side = self.image if self.transposed else self.output
        positions = side.shape[0] * math.prod(side.shape[2:])
        return multiply_add(self.image.dtype) * positions * self.weight.numel

    @property
    def pixels_read(self) -> Tensor:
        """The image, less what a stride that is longer than the filter skips."""
        dimensions = zip(self.image.shape[2:], self.output.shape[2:], self.weight.shape[2:], strict=True)
        shape = (*self.image.shape[:2], *(min(size, places * taps) for size, places, taps in dimensions))
        return self.image if self.transposed or shape == self.image.shape else like(self.image, shape)

    @property
    def groups(self) -> int:
        return (self.output if self.transposed else self.image).shape[1] // max(1, self.weight.shape[1])

    def check(self) -> None:
        narrow, wide = (self.output, self.image) if self.transposed else (self.image, self.output)
        same_rank = len(narrow.shape) == len(wide.shape) == len(self.weight.shape)
        if not same_rank or wide.shape[0] != narrow.shape[0]:
            raise Unpriceable("the shapes do not fit one another")
        if wide.shape[1] != self.weight.shape[0] or narrow.shape[1] != self.groups * self.weight.shape[1]:
            raise Unpriceable("the channels do not fit the filter")


def _batched(tensor: Tensor, weight: Tensor) -> Tensor:
    if not 3 <= len(weight.shape) <= 5 or len(weight.shape) - len(tensor.shape) not in (0, 1):
        raise Unpriceable("the input's rank does not fit the filter's")
    return tensor if len(tensor.shape) == len(weight.shape) else like(tensor, (1, *tensor.shape))


def _per_dimension(call: Call, name: str, rank: int, usual: int) -> Shape:
    """A 1-d convolution runs as a 2-d one of height 1, so a list taken from it is short."""
    values = call.integers(name)
    from_1d = any(op.op.endswith("1d") for op in (*call.context.enclosing, *call.context.forward))
    return values * rank if len(values) == 1 and not from_1d else (*[usual] * rank, *values)[-rank:]


def _spatial_output(call: Call, source: Tensor, weight: Tensor, transposed: bool) -> Shape:
    rank = len(weight.shape) - 2
    strides, dilations = (_per_dimension(call, name, rank, 1) for name in ("stride", "dilation"))
    if call.value("padding") == "same":
        return source.shape[2:]
    paddings = (0,) * rank if call.value("padding") == "valid" else _per_dimension(call, "padding", rank, 0)
    dimensions = list(zip(source.shape[2:], weight.shape[2:], strides, paddings, dilations, strict=True))
    if not transposed:
        return tuple(windows(*dimension) for dimension in dimensions)
    extras = _per_dimension(call, "output_padding", rank, 0)
    return tuple(
        (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + 1 + extra
        for (size, kernel, stride, padding, dilation), extra in zip(dimensions, extras, strict=True)
    )


def _is_transposed(call: Call, source: Tensor, weight: Tensor, output: Tensor | None = None) -> bool:
    if "transposed" not in call.arguments:
        return "transpose" in call.name
    if call.known("transposed"):
        return bool(call.value("transposed"))
    enclosing = [signature.op for signature in (*call.context.enclosing, *call.context.forward)]
    transposed = any("conv" in op and "transpose" in op for op in enclosing)
    if output and not any(op.endswith(("conv1d", "conv2d", "conv3d")) for op in enclosing):
        grows = source.shape[1] == weight.shape[0] and output.numel > source.numel
        transposed = (
            transposed or output.shape[1] != weight.shape[0] or (grows and output.shape[1] == source.shape[1])
        )
    call.note(f"`transposed` was not recorded; taken as {transposed} from the shapes and the ops around")
    return transposed


def _output(call: Call, source: Tensor, weight: Tensor, transposed: bool) -> Tensor:
    if all(map(call.known, _GEOMETRY[:4])) and (call.known("groups") or not transposed):
        channels = weight.shape[1] * int(call.setting("groups", 1)) if transposed else weight.shape[0]
        return like(source, (source.shape[0], channels, *_spatial_output(call, source, weight, transposed)))

    def fits(shape: Shape) -> bool:
        if len(shape) != len(source.shape) or shape[0] != source.shape[0]:
            return False
        return shape[1] % max(1, weight.shape[1]) == 0 if transposed else shape[1] == weight.shape[0]

    def as_2d(shape: Shape) -> Shape:
        flat = len(source.shape) == 4 and source.shape[2] == 1 and len(shape) == 3
        return (*shape[:2], 1, shape[2]) if flat else shape

    shape = observed_output(call, lambda shape: fits(as_2d(shape)))
    if shape is None:
        raise NotRecorded("stride and padding were not recorded, and no other op shows the output's shape")
    return like(source, as_2d(shape))


def _params(call: Call, layer: _Layer) -> str:
    """PyProf's form, with D, O, T, pd, Z and dd added for a third dimension."""
    rank = len(layer.weight.shape) - 2

    def fields(keys: str, values: Shape | None, usual: int = 1) -> str:
        shown = keys.split()[-max(2, rank) :]
        numbers = (usual, *values)[-len(shown) :] if values else "?" * len(shown)
        return "".join(f"{key}={number}," for key, number in zip(shown, numbers, strict=True))

    def argument(name: str, usual: int) -> Shape | None:
        listed = call.known(name) and not isinstance(call.value(name), str)
        return _per_dimension(call, name, rank, usual) if listed else None

    source, output = layer.image.shape, layer.output.shape
    transposed = "transposed=1," if layer.transposed else ""
    return (
        f"N={source[0]},C={source[1]},{fields('D H W', source[2:])}"
        f"K={output[1]},{fields('O P Q', output[2:])}"
        f"{fields('T R S', layer.weight.shape[2:])}{fields('pd ph pw', argument('padding', 0), 0)}"
        f"{fields('Z U V', argument('stride', 1))}{fields('dd dh dw', argument('dilation', 1))}"
        f"g={layer.groups},{transposed}{short_name(layer.image.dtype)},"
    )


@prices(
    "conv",
    "convolution _convolution _convolution_mode convolution_overrideable mkldnn_convolution _mps_convolution "
    "_nnpack_spatial_convolution _conv_depthwise2d conv_depthwise3d _slow_conv2d_forward slow_conv3d "
    "slow_conv3d_forward thnn_conv2d thnn_conv2d_forward thnn_conv_depthwise2d thnn_conv_depthwise2d_forward"
    + each("conv{}d conv_transpose{}d", 1, 2, 3)
    + each("slow_conv_dilated{}d slow_conv_transpose{}d", 2, 3)
    + each("{}_relu {}_add_relu", *_LIBRARIES)
    + " ".join(_OLD_BACKENDS),
)
def convolution(call: Call) -> Cost:
    """2·N·K·P·Q·(C/g)·R·S, plus N·K·P·Q for a bias. A transposed one has H·W in place of P·Q."""
    inherit(call, "conv", *filterfalse(call.known, _GEOMETRY))
    given, weight = call.tensor("self"), call.tensor("weight")
    source = _batched(given, weight)
    transposed = _is_transposed(call, source, weight)
    layer = _Layer(source, weight, _output(call, source, weight, transposed), transposed)
    layer.check()
    output = like(layer.output, layer.output.shape[-len(given.shape) :])
    cost = Cost(
        layer.flops, size_of(layer.pixels_read, weight, output), (output,), params=_params(call, layer)
    )
    cost = with_addend(with_addend(cost, call.optional("bias")), call.optional("z"))
    return with_addend(cost, like(output, (0,))) if call.name.endswith("relu") else cost


def _gradients_asked_for(call: Call) -> tuple[bool, ...]:
    if call.name.endswith(("_input", "_weight", "_weights")):
        return call.name.endswith("_input"), not call.name.endswith("_input"), False
    if isinstance(call.arguments.get("output_mask"), tuple) or not call.context.kernels:
        call.arguments.setdefault("output_mask", Unknown())
        return call.mask("output_mask", (True, True, False), doubtful=True)
    infos = [describe(name) for name in call.context.kernels]
    roles = set(gradient_roles(infos, ("dgrad", "wgrad")))
    bias = any(
        info.role == "bias_grad" or (info.category == "reduction" and not info.helper) for info in infos
    )
    asked = ("dgrad" in roles, "wgrad" in roles, bias)
    call.note(f"`output_mask` was not recorded; taken as {list(asked)} from the kernels that ran")
    return asked


@prices(
    "conv",
    "convolution_backward convolution_backward_overrideable _slow_conv2d_backward thnn_conv2d_backward "
    "thnn_conv_depthwise2d_backward _conv_depthwise2d_backward conv_depthwise3d_backward "
    "mkldnn_convolution_backward mkldnn_convolution_backward_input mkldnn_convolution_backward_weights"
    + each("{}_backward {}_backward_input {}_backward_weight", *_OLD_BACKENDS),
)
def convolution_backward(call: Call) -> Cost:
    """The forward's products once for the data gradient and once for the weight gradient, each only if
    asked for, plus N·K·P·Q for a bias gradient."""
    inherit(call, "conv", *filterfalse(call.known, _GEOMETRY))
    gradient = call.tensor("grad_output")
    weight = shaped(call, "weight", gradient.dtype)
    source, gradient = _batched(shaped(call, "self", gradient.dtype), weight), _batched(gradient, weight)
    layer = _Layer(source, weight, gradient, _is_transposed(call, source, weight, gradient))
    layer.check()
    data, weights, bias = _gradients_asked_for(call)
    parts = []
    if data:
        parts.append(Part("dgrad", layer.flops, size_of(weight, like(source))))
    if weights:
        parts.append(Part("wgrad", layer.flops, size_of(layer.pixels_read, like(weight))))
    if bias:
        parts.append(Part("vector", gradient.numel, size_of(like(gradient, gradient.shape[1:2]))))
    # The incoming gradient counts once, however many kernels read it, so they share it.
    incoming, readers = size_of(gradient), max(1, len(parts))
    share, odd = incoming // readers, incoming % readers
    shares = [share + 1 if place < odd else share for place in range(len(parts))]
    parts = [replace(part, bytes=part.bytes + extra) for part, extra in zip(parts, shares, strict=True)]
    flops, moved = sum(part.flops for part in parts), sum(part.bytes for part in parts)
    outputs = (like(source),) if data else ()
    return Cost(flops, moved, outputs, tuple(parts), _params(call, layer), gradient.dtype)


@prices("reduction", each("{}_backward_bias", *_LIBRARIES))
def bias_backward(call: Call) -> Cost:
    """N·K·P·Q additions."""
    gradient = call.tensor("grad_output")
    return one_pass(call, gradient.numel, like(gradient, gradient.shape[1:2]))


@prices("conv", "conv_tbc")
def time_batch_channel(call: Call) -> Cost:
    """2·T·B·C·K·R, plus T·B·K for the bias."""
    source, weight = call.tensor("self"), call.tensor("weight")
    steps = windows(source.shape[0], weight.shape[0], 1, call.integer("pad"), 1)
    output = like(source, (steps, source.shape[1], weight.shape[2]))
    cost = one_pass(call, 2 * steps * source.shape[1] * weight.numel, output, reads=(source, weight))
    return with_addend(cost, call.optional("bias"))
