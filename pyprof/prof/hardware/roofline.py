"""Each row's achieved rates, and its distance from what the device can do."""

import re
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from pyprof.model.device import Device
from pyprof.model.errors import Warnings
from pyprof.model.large.windows import filtered, table_by_windows, with_columns
from pyprof.model.tables import TEXT, Gpu
from pyprof.prof.hardware import winograd
from pyprof.prof.hardware.constants import family_of
from pyprof.prof.hardware.derived import MIG
from pyprof.prof.hardware.devices import chosen_devices, known_devices, lookalikes, match_device
from pyprof.prof.kernels.names import MATRIX_CATEGORIES, KernelInfo, describe
from pyprof.prof.kernels.numbered import stand_ins
from pyprof.prof.ops.call import ASSUMPTION_PREFIX

# Every warning of this module starts with this, so that output without a roofline can leave them out.
WARNING_PREFIX = "peaks: "

_ABOVE_THE_ROOF = pl.col("eff") > 1.05  # Clocks and timers are a few percent off their nominal rates.
_NO_WINDOW = re.compile(rf"{ASSUMPTION_PREFIX}(\S+): .*no sliding window")
_RATES = ("ideal_ns", "gbps", "bound", "eff")
_KEYS = ("kind", "gpu", "kernel", "category", "dtype", "copy_direction")
_NO_RATE = (
    "no {rate} is known for {device}, so rows that need it have no bound or efficiency; "
    "give it in --device FILE.yaml"
)
_RATE_TYPES = {
    "complex32": "float16",
    "complex64": "float32",
    "complex128": "float64",
    **dict.fromkeys(("uint8", "qint8", "quint8"), "int8"),
}


class _Peaks(NamedTuple):
    peak_flops: float | None = None
    peak_bytes: float | None = None
    least_flops: float | None = None  # a lower bound on peak_flops, for when that is unknown
    lack: str | None = None  # why the row may get no bound
    cache_bytes: float | None = None  # only where the peaks are this GPU's true limits


def add_roofline(work: pl.DataFrame, device: str | None, warnings: Warnings) -> pl.DataFrame:
    """Fills peak_flops, peak_bytes, ideal_ns, tflops, gbps, bound and eff. `device` is `--device`."""
    chosen = chosen_devices(device)
    keys = work.select(_KEYS).with_columns(stand_ins(work["kernel"]))
    distinct = keys.lazy().unique().collect()
    places = {(kind == "cpu", gpu) for kind, gpu in distinct.select("kind", "gpu").unique().iter_rows()}
    devices = {(cpu, gpu): match_device(None if cpu else Gpu.decode(gpu), chosen) for cpu, gpu in places}
    caches = {
        place: _cache_bytes(Gpu.decode(place[1]), found, chosen) for place, found in devices.items() if found
    }
    peaks = []
    for kind, gpu, kernel, category, dtype, direction in distinct.iter_rows():
        crosses_a_link = category == "communication" or (kind == "memcpy" and direction != "DtoD")
        found = None if crosses_a_link else devices[kind == "cpu", gpu]
        limits = _peaks(found, kernel or "", category, dtype) if found else _Peaks()
        peaks.append(limits._replace(cache_bytes=caches.get((kind == "cpu", gpu))))
    schema = dict.fromkeys(_Peaks._fields, pl.Float64) | {"lack": TEXT}
    table = distinct.hstack(pl.DataFrame(peaks, schema, orient="row"))
    gains = winograd.gains(work)

    def rates_in(window: slice) -> pl.DataFrame:
        found = keys[window].join(table, _KEYS, "left", nulls_equal=True, maintain_order="left").drop(_KEYS)
        gain = 1.0 if gains is None else pl.lit(gains[window])
        return with_rates(work[window].with_columns(found), gain).select(*_Peaks._fields, *_RATES, "tflops")

    work = work.with_columns(table_by_windows(len(work), rates_in))
    work = _without_impossible_rates(_without_refuted_attention(work, warnings))
    _warn(work, devices, chosen, warnings)
    return work.drop("least_flops", "lack", "cache_bytes")


def _cache_bytes(gpu: Gpu, device: Device, chosen: tuple[Device, ...]) -> float | None:
    """None if a row may well beat the peaks, because they are the user's own or another product's."""
    family = family_of(
        replace(device, compute_capability=device.compute_capability or gpu.compute_capability)
    )
    is_limit = family.name and (device not in chosen or device in known_devices())
    return family.cache_mb * 2**20 if is_limit and not _is_another_product(gpu, device) else None


def _beats_the_device() -> pl.Expr:
    in_cache = (pl.col("bound") == "memory") & (pl.col("bytes") <= pl.col("cache_bytes"))
    return (_ABOVE_THE_ROOF & pl.col("cache_bytes").is_not_null() & ~in_cache).fill_null(False)


def _without_refuted_attention(work: pl.DataFrame, warnings: Warnings) -> pl.DataFrame:
    """Attention above its roof sees fewer keys than was assumed, and so may its other calls, however slow."""
    guessed = ((pl.col("category") == "attention") & (pl.col("basis") == "inferred")).fill_null(False)
    guessed &= ~pl.col("params").cast(pl.String).str.contains("window=", literal=True).fill_null(False)
    assumed = {match[1]: text for text in warnings if (match := _NO_WINDOW.match(text))}
    too_quick = filtered(work, _beats_the_device()).filter(guessed)["op"].unique() if assumed else ()
    ops = sorted(assumed.keys() & set(too_quick))
    if not ops:
        return work
    for op in ops:
        del warnings[assumed[op]]
        warnings.add(
            f"{op} is not priced: it is too quick to see every key, so it has a sliding window or a mask "
            "that the trace doesn't record"
        )
    kept = ~(guessed & pl.col("op").is_in(ops))
    return with_columns(
        work,
        *(pl.when(kept).then(name) for name in ("flops", "bytes", "tflops", *_RATES)),
        basis=pl.when(kept).then("basis").otherwise(pl.lit("none", TEXT)),
        unpriced=pl.when(kept).then("unpriced").otherwise(pl.lit("data-dependent", TEXT)),
    )


def _without_impossible_rates(work: pl.DataFrame) -> pl.DataFrame:
    """A row that beats the bandwidth with more data than the cache holds moved an unknown part of its bytes.

    The cache held the rest, or an operand was broadcast and the trace has no strides to show it.
    """
    known = ~(_beats_the_device() & (pl.col("bound") == "memory"))
    if work.lazy().select(known.all()).collect().item():
        return work
    return with_columns(work, *(pl.when(known).then(name) for name in _RATES))


def rate_type_of(dtype: str | None) -> str | None:
    if dtype and dtype.startswith(("float8", "float4")):
        return dtype[:6]
    return _RATE_TYPES.get(dtype or "", dtype)


def _peaks(device: Device, kernel: str, category: str | None, dtype: str | None) -> _Peaks:
    rate_type = rate_type_of(dtype)
    # Vector units widen narrow floats, and integer rates are not published.
    vector = device.vector.get("float64" if rate_type == "float64" else "float32")
    peak, rate = vector, "float64 rate" if rate_type == "float64" else "float32 rate"
    if category in MATRIX_CATEGORIES:
        half = device.vector.get("float16") if rate_type == "float16" and device.kind == "gpu" else None
        if half and not describe(kernel).tensor_cores and _computes_in_half(device, kernel):
            peak = half
        else:
            peak = _product_peak(device, describe(kernel), rate_type, vector)
            rate = f"{rate_type} rate for products"
    # No device does less than one operation per byte that it moves, except in double precision.
    least = vector or (None if rate_type == "float64" else device.bytes_per_second)
    if not device.bytes_per_second:
        lack = _NO_RATE.format(rate="memory bandwidth", device=device.name)
    elif peak:
        lack = None
    elif category in MATRIX_CATEGORIES and rate_type is None:
        lack = "some products' dtype is unknown, so they have no bound or efficiency"
    elif category in MATRIX_CATEGORIES and rate_type == "float32" and vector:
        lack = "some float32 products may or may not have run as TF32, so they have no bound or efficiency"
    else:
        lack = _NO_RATE.format(rate=rate, device=device.name)
    return _Peaks(peak, device.bytes_per_second, least, lack)


def _computes_in_half(device: Device, kernel: str) -> bool:
    """Whether the kernel's arithmetic is in float16, as in `maxwell_hgemm` but not `maxwell_fp16_sgemm`.

    On a GPU without tensor cores, a kernel whose name doesn't say is taken to use float16.
    """
    return bool(re.search("hgemm|hcudnn", kernel)) or not (device.matrix or re.search("sgemm|scudnn", kernel))


def _product_peak(
    device: Device, kernel: KernelInfo, dtype: str | None, vector: float | None
) -> float | None:
    matrix = device.matrix.get(dtype or "")
    if device.kind == "cpu":
        return matrix or device.vector.get(dtype or "")
    if kernel.vector_units:
        return vector
    if kernel.tensor_cores:
        return matrix or (device.matrix.get("tf32") if dtype == "float32" else None)
    # The name doesn't say. Float32 may have run as TF32, many times as fast, where the device has that.
    if dtype == "float32":
        return None if "tf32" in device.matrix else matrix or vector
    return matrix or (vector if dtype == "float64" else None)


def with_rates(work: pl.DataFrame, gain: pl.Expr | float = 1.0) -> pl.DataFrame:
    """`gain` is how many counted FLOPs each operation of a row's algorithm stands for."""
    flops, size, duration = pl.col("flops"), pl.col("bytes"), pl.col("duration")
    does_work = ((flops > 0) | (size > 0)) & ~pl.col("helper").fill_null(False)
    timed = does_work & (duration > 0)
    compute_ns = pl.when(flops == 0).then(0.0).otherwise(flops / gain / pl.col("peak_flops") * 1e9)
    memory_ns = size / pl.col("peak_bytes") * 1e9
    longest_compute_ns = pl.coalesce(compute_ns, flops / gain / pl.col("least_flops") * 1e9)
    is_memory_bound = does_work & (memory_ns >= longest_compute_ns)
    is_compute_bound = does_work & (compute_ns > memory_ns)
    return work.with_columns(
        ideal_ns=pl.when(is_memory_bound).then(memory_ns).when(is_compute_bound).then(compute_ns),
        tflops=pl.when(timed).then(flops / duration / 1e3),
        gbps=pl.when(timed).then(size / duration),
        bound=pl.when(is_memory_bound)
        .then(pl.lit("memory", TEXT))
        .when(is_compute_bound)
        .then(pl.lit("compute", TEXT)),
    ).with_columns(eff=pl.when(timed).then(pl.col("ideal_ns") / duration))


def _warn(
    work: pl.DataFrame,
    devices: dict[tuple[bool, str | None], Device | None],
    chosen: tuple[Device, ...],
    warnings: Warnings,
) -> None:
    messages = set()
    if chosen and devices and not any(device in chosen for device in devices.values()):
        rows = "CPU (a device file needs `kind: cpu`)" if all(cpu for cpu, _ in devices) else "GPU"
        messages.add(f"--device does not describe this trace's {rows}")
    moves = (pl.col("bytes") > 0) & (pl.col("kind") == "kernel") & (pl.col("category") != "communication")
    computed = work.select(
        pl.col("gpu").filter(((pl.col("flops") > 0) | moves) & (pl.col("kind") != "cpu")).unique()
    )
    for (cell,) in computed.iter_rows():
        gpu, device = Gpu.decode(cell), devices[False, cell]
        if device is None:
            messages.add(_no_peaks(gpu))
        elif device in chosen and _is_another_product(gpu, device):
            messages.add(f"using those of {device.name}, but the trace was recorded on {gpu.name}")
        elif device not in chosen and not device.device_names:
            messages.add(f"none are listed for {device.name}, so they are derived from {device.source}")
    unbounded = pl.col("ideal_ns").is_null() & pl.col("gbps").is_not_null()
    messages.update(work.select(pl.col("lack").filter(unbounded).unique().drop_nulls()).to_series())
    for message in sorted(messages):
        warnings.add(WARNING_PREFIX + message)


def _is_another_product(gpu: Gpu, device: Device) -> bool:
    recognised = match_device(gpu, ())
    if not (recognised and device.device_names) or gpu.name in device.device_names:
        return False
    return bool(MIG.search(gpu.name) or (recognised.device_names and recognised.name != device.name))


def _no_peaks(gpu: Gpu) -> str:
    subject = f"none known for {gpu.name}" if gpu.name else "the trace does not name its GPU"
    similar = lookalikes(gpu)
    hint = f" (with {gpu.sm_count} SMs it may be: {', '.join(similar)})" if similar else ""
    if gpu.name and gpu.sm_count and not gpu.clock_hz:
        subject += ", and the trace has no clock or bandwidth to derive them from"
    return f"{subject}, so there is no bound or efficiency; pass --device NAME or FILE.yaml{hint}"
