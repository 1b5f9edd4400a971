"""What a narrower type does to the kernels of a float32 run. Both fixes for a GPU's precision estimate with this."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.findings.attainable import USUAL, attainable, device_of
from pyprof.analysis.findings.scope import Effect, Scope
from pyprof.analysis.rows import IS_BACKWARD, IS_COMMUNICATION, IS_COPY, IS_PRICED
from pyprof.fixes.kernels.common import (
    DOES_WORK,
    DURATION,
    HALF_TYPES,
    NEVER_ON_TENSOR_CORES,
    SHORTEST_KERNEL_NS,
    capability_of,
    has_tensor_cores,
)
from pyprof.model.device import Device
from pyprof.model.large.windows import by_windows
from pyprof.prof.hardware.attainable import Floats, demanded_ns
from pyprof.prof.hardware.constants import maker_of
from pyprof.prof.hardware.demands import Demand, demand_table, form_of
from pyprof.prof.kernels.names import describe

TENSOR_CORE_SPEED_UP = 3  # assumed where the GPU's peaks are unknown; under the ratio of most cards' peaks
MATRIX_SPEED_UP = 2  # of 16 bits over TF32: tensor cores have twice the rate, and half the bytes to move
# Fused float32 attention does three TF32 products for each one, at half the 16-bit rate. Its softmax gains nothing.
ATTENTION_SPEED_UP = 4
BEST_BANDWIDTH_SHARE = 0.75  # about what a kernel reaches of the memory's peak rate
FIRST_WITH_TF32 = 8  # Ampere's compute capability
# The share of the products' time that is in 16 bits or fewer. Those are quick, so a little shows that it is on
MIXED_SHARE = 0.1
# Casts move about this share of a matrix product's float32 bytes: its weight, half of the inputs, and their gradients.
CAST_TRAFFIC = 0.3
CASTS = 2  # kernels for each product: one for the weight, and one for the bias or the input
# A product whose shapes were not recorded is taken for a layer's: this many rows for each column of a square weight.
USUAL_ROWS = 8
_WIDTHS = np.geomspace(16, 32_768, 45)
_ELEMENTS = np.geomspace(2**8, 2**34, 53)

LEFT_IN_FLOAT32 = (
    "The other products run in 16 bits: bring these under autocast too, or drop their cast to float32."
)

IS_PRODUCT = pl.col("category").is_in(["gemm", "conv", "attention"]).fill_null(False) & DOES_WORK
IS_WIDE = pl.col("dtype").is_in(["float32", "tf32"]).fill_null(False)
_IS_NARROW = pl.col("dtype").is_not_null() & ~pl.col("dtype").is_in(["float32", "tf32", "float64"])
_MEMORY_NS = (pl.col("bytes") / pl.col("peak_bytes") * 1e9).fill_null(0)
_WIDENING_NORM = re.compile("layer_?norm|group_?norm|rms|rowwisemoments|gammabeta", re.IGNORECASE)
_WIDENING_OP = re.compile(r"(pow|exp|log|rsqrt|reciprocal|cumsum|softplus)_?")
# These kernels work out each element's address, which takes as long in any type.
_INDEXES = re.compile(r"(?<!vectorized_)elementwise_kernel|CatArray")


class Estimate(NamedTuple):
    effect: Effect
    saving_ns: int
    concerns_ns: int
    basis: str


def is_mixed(scope: Scope) -> bool:
    """Whether the run already does its products in 16 bits or fewer, some of them at least."""
    return scope.measure(IS_PRODUCT & _IS_NARROW)[1] > MIXED_SHARE * scope.measure(IS_PRODUCT)[1]


def has_tf32(scope: Scope) -> bool:
    if (device := device_of(scope)) and device.matrix:
        return "tf32" in device.matrix and maker_of(device) == "NVIDIA"
    is_recent = scope.where("gpu", lambda gpu: capability_of(gpu) >= FIRST_WITH_TF32 and "AMD" not in gpu)
    return scope.has(is_recent | scope.where("kernel", lambda name: name.startswith("ampere_")))


def could_be_faster(scope: Scope) -> pl.Expr:
    """The products that tensor cores could do, on a GPU that has them."""
    lacks_them = scope.where("gpu", lambda gpu: has_tensor_cores(gpu, scope.device) is False)
    shows_them = scope.where(
        "kernel", lambda name: name.startswith(("volta_", "ampere_")) or describe(name).tensor_cores
    )
    capable = scope.where("gpu", lambda gpu: has_tensor_cores(gpu, scope.device)) | (shows_them & ~lacks_them)
    fitting = ~scope.where("kernel", NEVER_ON_TENSOR_CORES.search) & (DURATION >= SHORTEST_KERNEL_NS)
    return IS_PRODUCT & capable & fitting & ~pl.col("explained")


def on_vector_units(scope: Scope) -> pl.Expr:
    return scope.where("kernel", lambda name: describe(name).vector_units)


def on_tensor_cores(scope: Scope, products: pl.Expr, dtype: str) -> Estimate:
    """Only those products change, to `dtype` unless they are in 16 bits already."""
    new_time, _, basis = _narrowed(scope, products, dtype)
    return _estimate(scope, products, new_time, f"{basis}.")


def under_autocast(scope: Scope, products: pl.Expr) -> Estimate:
    """Those products run in 16 bits after casts, and so do the kernels that take their results."""
    new_time, casting, basis = _narrowed(scope, products, "float16")
    followers = _followers(scope)
    following = _with_half_the_bytes(scope, followers)
    return _estimate(
        scope,
        products | followers,
        pl.when(products).then(new_time + casting).otherwise(following),
        f"{basis}, plus casts. Kernels that take their results move half the bytes. The casts' launches are not "
        "counted, and can slow a step that waits for the host.",
    )


def autocast_remedy(scope: Scope) -> str:
    if scope.in_engine:
        return "Serve the model in 16 bits, with --dtype bfloat16 or float16."
    if not scope.trains:
        return "Run the model under torch.autocast, or convert it once to float16 or bfloat16."
    if scope.has(scope.where("gpu", lambda gpu: capability_of(gpu) >= FIRST_WITH_TF32)):
        return 'Run the forward pass and the loss under torch.autocast("cuda", torch.bfloat16).'
    return 'Run the forward pass and the loss under torch.autocast("cuda", torch.float16), with a GradScaler.'


def _estimate(scope: Scope, rows: pl.Expr, new_time: pl.Expr, basis: str) -> Estimate:
    effect = Effect(rows, keep=(new_time / DURATION).fill_nan(1).clip(upper_bound=1), narrows=True)
    return Estimate(effect, scope.removed_ns(effect), scope.measure(rows)[1], basis)


def _narrowed(scope: Scope, products: pl.Expr, dtype: str) -> tuple[pl.Expr, pl.Expr, str]:
    """The products' new time, the time of their operands' casts, and words for how the first was found."""
    device = device_of(scope)
    device = device if device and dtype in device.matrix else None
    is_half = pl.col("dtype").is_in(HALF_TYPES).fill_null(False)
    priced = attainable(
        scope,
        products & bool(device),
        dtype=pl.when(is_half).then(pl.lit("float16")).otherwise(pl.lit(dtype)),
        bytes=pl.when(~is_half & (dtype == "float16")).then(pl.col("bytes") // 2).otherwise("bytes"),
    )
    # The model times a convolution with its layout conversions. In TF32 those are rows of their own already.
    converts = products & pl.col("category").eq_missing("conv") & pl.col("dtype").eq_missing("tf32")
    if scope.has(converts):
        priced = (priced * scope.rows["duration"] / attainable(scope, converts)).fill_null(priced)
    is_plain, is_attention = on_vector_units(scope), pl.col("category").eq_missing("attention")
    usual, sizes = _as_usual_layers(scope, products & ~IS_PRICED & ~is_attention, device, dtype)
    speed_up = (
        pl.when(is_attention)
        .then(ATTENTION_SPEED_UP)
        .when(is_plain)
        .then(TENSOR_CORE_SPEED_UP)
        .otherwise(MATRIX_SPEED_UP)
    )
    assumed = pl.max_horizontal(
        DURATION / speed_up, _MEMORY_NS / BEST_BANDWIDTH_SHARE, SHORTEST_KERNEL_NS / 2
    )
    new_time = pl.coalesce(priced, usual, assumed)
    # What keeps a kernel below the usual rate on tensor cores, such as its shape, stays in another type.
    is_bounded = is_attention | pl.col("dtype").eq_missing("tf32")
    new_time = pl.when(is_bounded).then(pl.max_horizontal(new_time, DURATION / speed_up)).otherwise(new_time)
    # A product that TF32 passed over has sizes that don't suit tensor cores, such as an image's few channels.
    with_tf32 = scope.chosen(pl.col("dtype").eq_missing("tf32")).select(pl.col("category").unique()).collect()
    in_tf32 = pl.col("category").is_in(with_tf32.to_series().implode(), nulls_equal=True)
    new_time = pl.when(is_plain & in_tf32 & (dtype != "tf32") & IS_WIDE).then(DURATION).otherwise(new_time)

    traffic = pl.when(pl.col("category") == "gemm").then(pl.coalesce("bytes", sizes)).fill_null(0)
    bandwidth = device.gb_per_s * BEST_BANDWIDTH_SHARE if device and device.gb_per_s else np.inf
    casting = CAST_TRAFFIC * traffic / bandwidth + pl.when(is_attention).then(0).otherwise(
        CASTS * _fixed_cost_ns(scope)
    )

    named = "TF32" if dtype == "tf32" else "16 bits"
    if scope.mostly(is_attention, among=products):
        basis = f"Attention is up to {ATTENTION_SPEED_UP} times as fast in {named}"
    elif scope.mostly(pl.lit(priced.is_not_null()), among=products):
        basis = f"They reach {USUAL} in {named}"
    elif scope.mostly(usual.is_not_null(), among=products):
        basis = f"Without shapes, each product gains what a usual layer of its duration does in {named}"
    else:
        factor = TENSOR_CORE_SPEED_UP if scope.mostly(is_plain, among=products) else MATRIX_SPEED_UP
        basis = f"They are {factor} times as fast in {named}, but no faster than memory allows"
    return new_time, casting, basis


def _as_usual_layers(
    scope: Scope, products: pl.Expr, device: Device | None, dtype: str
) -> tuple[pl.Expr, pl.Series]:
    """Takes each product for the usual layer that runs as long. Gives its time in `dtype`, and its bytes now."""

    def curves(category: str, now: str) -> tuple[Floats, Floats, Floats]:
        before, after = (_usual_layers(form_of(category), each) for each in (now, dtype))
        ladder, narrowed = (demanded_ns(each, device).to_numpy() for each in (before, after) if device)
        return ladder, ladder / narrowed, before["bytes"].to_numpy()

    gains, sizes = _at_their_durations(scope, products & IS_WIDE & bool(device), pl.col("dtype"), curves, 2)
    return DURATION / gains, sizes


def _with_half_the_bytes(scope: Scope, followers: pl.Expr) -> pl.Expr:
    """Their time in 16 bits. Each gains what the model's kernel of its kind and duration does.

    A strided kernel keeps the cost of its addresses, and every kernel keeps its fixed cost.
    """
    indexes = scope.where("kernel", lambda name: _INDEXES.search(name) or describe(name).role == "layout")
    device = device_of(scope)

    def curves(category: str, is_strided: bool) -> tuple[Floats, Floats]:
        passes = (_usual_passes(form_of(category), dtype, is_strided) for dtype in ("float32", "float16"))
        ladder, narrowed = (demanded_ns(each, device).to_numpy() for each in passes if device)
        return ladder, ladder / narrowed

    (gains,) = _at_their_durations(scope, followers & bool(device), indexes, curves, 1)
    at_best = (DURATION + _fixed_cost_ns(scope)) / 2
    unmodelled = pl.when(indexes).then(DURATION)
    return pl.max_horizontal(pl.coalesce(DURATION / gains, unmodelled), at_best)


def _fixed_cost_ns(scope: Scope) -> int:
    """What a kernel takes however little it does. The run's own shortest kernel shows that."""
    shortest = scope.chosen(~IS_COPY).select(DURATION.filter(DURATION > 0).min()).collect().item()
    return int(min(shortest or 0, SHORTEST_KERNEL_NS // 2))


def _at_their_durations(
    scope: Scope, mask: pl.Expr, kind: pl.Expr, curves_of: Callable[..., tuple[Floats, ...]], count: int
) -> pl.DataFrame:
    """Reads `count` curves at the duration of each of those rows. The other rows are null.

    `curves_of(category, kind)` gives the times of ever larger kernels, and then each curve's values for them.
    """
    known_curves = cache(curves_of)

    def in_window(rows: pl.DataFrame) -> pl.DataFrame:
        values = np.full((count, rows.height), np.nan)
        for key, own in rows.with_row_index("place").filter("chosen").group_by("category", "kind"):
            ladder, *curves = known_curves(*key)
            for line, curve in zip(values, curves, strict=True):
                line[own["place"].to_numpy()] = np.interp(
                    own["duration"], np.maximum.accumulate(ladder), curve
                )
        return pl.DataFrame([pl.Series(line, nan_to_null=True) for line in values])

    rows = scope.rows.with_columns(chosen=mask, kind=kind).select("chosen", "category", "kind", "duration")
    return by_windows(rows, in_window)


def _usual_passes(form: str, dtype: str, is_strided: bool) -> pl.DataFrame:
    """Kernels that read and write each element once."""
    moved = 2 * (2 if dtype in HALF_TYPES else 4)
    return demand_table(
        [Demand(form, dtype, count, moved * count, indexed=count if is_strided else 0) for count in _ELEMENTS]
    )


def _usual_layers(form: str, dtype: str) -> pl.DataFrame:
    element = 2 if dtype in HALF_TYPES else 4
    layers = [
        Demand(form, dtype, 2 * USUAL_ROWS * width**3, element * (2 * USUAL_ROWS + 1) * width**2)
        for width in _WIDTHS
    ]
    if form == "product":
        layers = [
            layer._replace(batch=1, m=USUAL_ROWS * width, n=width, k=width)
            for layer, width in zip(layers, _WIDTHS, strict=True)
        ]
    return demand_table(layers)


def _followers(scope: Scope) -> pl.Expr:
    """The kernels after a product, up to the next op that autocast keeps in float32."""
    norms = scope.where("kernel", _WIDENING_NORM.search) | scope.where("op", _WIDENING_NORM.search)
    widens = norms | scope.where("op", _WIDENING_OP.fullmatch)
    widens |= pl.col("category").is_in(["softmax", "loss", "optimizer"]).fill_null(False)
    widens |= pl.col("phase").eq_missing("optimizer")
    if scope.has(norms):  # they return float32, so the residual stream keeps that type
        widens |= pl.col("op").is_in(["add", "add_"]).fill_null(False) & ~IS_BACKWARD
    after_product = pl.when(IS_PRODUCT).then(True).when(widens).then(False).forward_fill().fill_null(False)
    # Pooling and indexing are bound by their addresses, whatever the type.
    moves = pl.col("category").is_in(
        ["elementwise", "copy", "norm", "reduction", "random", "triton_pointwise"]
    )
    follows = after_product & moves & IS_WIDE & ~IS_COPY & ~IS_COMMUNICATION
    follows &= ~scope.where("node", lambda node: "AccumulateGrad" in node)
    return pl.lit(scope.rows.select(follows.fill_null(False)).to_series())
