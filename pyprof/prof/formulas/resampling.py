"""Interpolation and grid sampling."""

import math

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, NotRecorded, Unpriceable
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.neighbours import from_forward, observed_output
from pyprof.prof.ops.tensors import like, one_pass, size_of

_KINDS = (
    each("upsample_nearest{}d _upsample_nearest_exact{}d", 1, 2, 3)
    + "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d "
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_lanczos2d_aa"
).split()
_TAPS = {"linear": 2, "cubic": 4, "lanczos": 6}
_GRID_MODES = ("linear", "nearest", "cubic")


def _steps(mode: str, source: Tensor, output: Tensor) -> int:
    """A multiply-add for each input element that an output element mixes."""
    if len(source.shape) < 3:
        raise Unpriceable("the input has no spatial dimension")
    taps = next((taps for word, taps in _TAPS.items() if word in mode), 0)
    if "_aa" in mode or mode == "area":  # the filter widens with the reduction
        sizes = zip(source.shape[2:], output.shape[2:], strict=True)
        return 2 * math.prod(max(1, taps) * max(1, -(-old // max(1, new))) for old, new in sizes)
    return 2 * taps ** (len(source.shape) - 2)


def _interpolated(call: Call, source: Tensor) -> Tensor:
    rank = len(source.shape) - 2
    size, scale = ("size", "scale_factor") if "size" in call.arguments else ("output_size", "scale_factors")
    if call.known(size) and call.value(size):
        return like(source, (*source.shape[:2], *call.integers(size, rank)))
    if call.known(scale) and (value := call.value(scale)):
        factors = [
            f for f in (value if isinstance(value, tuple) else (value,) * rank) if isinstance(f, int | float)
        ]
        if len(factors) != rank:
            raise Unpriceable(f"`{scale}` has the wrong length")
        sizes = (int(old * factor) for old, factor in zip(source.shape[2:], factors, strict=True))
        return like(source, (*source.shape[:2], *sizes))
    shape = observed_output(call, lambda shape: shape[:2] == source.shape[:2] and shape != source.shape)
    if shape is None:
        raise NotRecorded("the size was not recorded, and no other op shows the output's shape")
    return like(source, shape)


@prices("pooling", "interpolate" + each("{}", *_KINDS))
def interpolate(call: Call) -> Cost:
    """A multiply-add for each input element that an output element mixes: none for nearest, 4 for
    bilinear, 16 for bicubic."""
    source = call.tensor("self")
    output = _interpolated(call, source)
    steps = _steps(str(call.arguments.get("mode", call.name)), source, output)
    touched = like(source, [min(source.numel, output.numel * max(1, steps // 2))])
    return one_pass(call, steps * output.numel, output, reads=[touched])


@prices("pooling", each("{}_backward", *_KINDS))
def interpolate_backward(call: Call) -> Cost:
    """The forward's multiply-adds; for nearest, an addition for each element of the gradient."""
    gradient = call.tensor("grad_output")
    sizes = call.integers("input_size") if call.known("input_size") else from_forward(call, "self").shape
    source = like(gradient, sizes)
    return one_pass(call, max(1, _steps(call.name, source, gradient)) * gradient.numel, source)


def _sampling(call: Call) -> tuple[Tensor, int]:
    source, grid, mode = call.tensor("self"), call.tensor("grid"), call.arguments.get("mode")
    if not isinstance(mode, str):
        mode = _GRID_MODES[int(call.setting("interpolation_mode", 0))]
    output = like(source, (*source.shape[:2], *grid.shape[1:-1]))
    return output, _steps(mode, source, output)


@prices(
    "pooling", "grid_sampler grid_sampler_2d grid_sampler_3d cudnn_grid_sampler _grid_sampler_2d_cpu_fallback"
)
def grid_sample(call: Call) -> Cost:
    """A multiply-add for each input element that an output element mixes; only those are read."""
    source = call.tensor("self")
    output, steps = _sampling(call)
    touched = like(source, [min(source.numel, output.numel * max(1, steps // 2))])
    return one_pass(call, steps * output.numel, output, reads=[touched, call.tensor("grid")])


@prices("pooling", "grid_sampler_2d_backward grid_sampler_3d_backward cudnn_grid_sampler_backward")
def grid_sample_backward(call: Call) -> Cost:
    """The forward's multiply-adds for the input's gradient, and again for each coordinate of the grid's."""
    source, grid = call.tensor("self"), call.tensor("grid")
    output, steps = _sampling(call)
    data = call.mask("output_mask", (True, True))[0]
    outputs = (like(source),) if data else ()
    passes = len(outputs) + grid.shape[-1]
    return Cost(max(1, steps) * output.numel * passes, size_of(*call.inputs, like(grid), *outputs), outputs)


@prices("pooling", "affine_grid_generator affine_grid_generator_backward")
def affine_grid(call: Call) -> Cost:
    """A product of each point with the affine matrix."""
    given, size = call.tensor("theta", "grad_output"), call.integers("size")
    rank = len(size) - 2
    grid, matrix = like(given, (size[0], *size[2:], rank)), like(given, (size[0], rank, rank + 1))
    return one_pass(call, 2 * (rank + 1) * grid.numel, matrix if "backward" in call.name else grid)
