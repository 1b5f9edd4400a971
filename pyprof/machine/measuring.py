"""Measures this machine's best rates for matrix products and memory traffic, and times some common ops."""

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from pyprof.model.device import Device, Timing
from pyprof.nvtx import private

_SIZES = (256, 512, 1024, 2048, 4096, 8192)
_LONG_ENOUGH = 0.03  # seconds; a product that takes this long is large enough
_TRIALS = 5  # of each measurement, of which the fastest counts
_MOST_CALLS = 100  # in one trial; so many already hide the cost of reading the clock
_LEAST_TF32_GAIN = 1.1  # A smaller gain over float32 is noise, on a GPU that has no TF32.
_LEAST_HALF_GAIN = 1.5  # With a smaller gain over float32, the device has no hardware for 16-bit products.
_HOLD_UP_SIZE = 4096  # A product of this size keeps a GPU busy while the host queues the timed calls.
_BUFFER_BYTES = 256 << 20  # Two buffers of this size overflow any cache.
_PRODUCTS = (  # batch, m, k and n: tiny, thin, shallow, off the tiles, few tiles, and square
    *((1, 16, 64, 64), (1, 128, 256, 128), (1, 8, 2048, 2048), (16, 512, 64, 512), (16, 512, 512, 64)),
    *(
        (16, 320, 256, 96),
        (1, 256, 4096, 256),
        (1, 800, 768, 768),
        *((1, n, n, n) for n in (512, 2048, 4096)),
    ),
)
_ROWS = ((4, 256), (256, 1024), (2048, 1024), (1024, 8192), (32768, 1024), (4096, 8192))  # rows, columns
_ATTENTIONS = ((1, 8, 128, 64), (4, 16, 1024, 64), (2, 16, 2048, 128))  # batch, heads, length, head size
_QUEUED_CALLS = 20  # Their mean hides the events' resolution of about a microsecond.


def measure_machine() -> Iterator[tuple[Device, list[Timing]]]:
    """Give the peak rates and the ops' times of the CPU, and then of one GPU of each model."""
    places = [(torch.device("cpu"), _cpu_name(), f"{torch.get_num_threads()} threads")]
    gpus = {torch.cuda.get_device_name(index): index for index in reversed(range(torch.cuda.device_count()))}
    places += [(torch.device("cuda", index), name, f"GPU {index}") for name, index in gpus.items()]
    for device, name, conditions in places:
        peaks = _measure(device, name, conditions)
        with _float32_precision("highest"):
            timings = list(_time_ops(device, peaks))
        yield peaks, timings


def _cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine() or "CPU"


@contextmanager
def _float32_precision(precision: str) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def _measure(device: torch.device, name: str, conditions: str) -> Device:
    on_gpu = device.type == "cuda"
    with _float32_precision("highest"):
        flops = {
            dtype: _product_rate(device, getattr(torch, dtype))
            for dtype in ("float64", "float32", "float16", "bfloat16")
        }
    if on_gpu:
        with _float32_precision("high"):
            tf32 = _product_rate(device, torch.float32)
        if tf32 > _LEAST_TF32_GAIN * flops["float32"]:
            flops["tf32"] = tf32
        for key, dtype in (("float8", torch.float8_e4m3fn), ("int8", torch.int8)):
            with suppress(RuntimeError, ValueError):  # older GPUs have no such product
                flops[key] = _product_rate(device, dtype)
    rates: dict[Any, float] = {dtype: float(f"{rate / 1e12:.4g}") for dtype, rate in flops.items()}
    vector: dict[Any, float] = {dtype: rates[dtype] for dtype in ("float64", "float32")}
    if on_gpu and torch.version.hip is None:
        del rates["float32"]  # NVIDIA's tensor cores have no float32 product.
    card = torch.cuda.get_device_properties(device) if on_gpu else None
    return Device(
        name=name,
        kind="gpu" if on_gpu else "cpu",
        device_names=(name,) if on_gpu else (),
        compute_capability=f"{card.major}.{card.minor}" if card else None,
        sm_count=card.multi_processor_count if card else torch.get_num_threads(),
        memory_gb=round(card.total_memory / 2**30, 1) if card else None,
        gb_per_s=float(f"{_streaming_rate(device) / 1e9:.4g}"),
        vector_tflops=vector,
        matrix_tflops=rates,
        source=f"measured by pyprof doctor --calibrate on {date.today()} (torch {torch.__version__}, {conditions})",
    )


def _seconds_per_call(device: torch.device, call: Callable[[], object]) -> float:
    """The fastest trial, since everything that disturbs a trial slows it."""

    def trial(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - start) / calls

    trial(1)  # warms up
    calls = min(1 + int(_LONG_ENOUGH / 3 / trial(1)), _MOST_CALLS)
    return min(trial(calls) for _ in range(_TRIALS))


def _product(device: torch.device, dtype: torch.dtype, size: int) -> Callable[[], object]:
    # The values are random because chips draw less power on constants, and run faster than in real use.
    left, right = (torch.randn(size, size, device=device).mul_(4).to(dtype) for _ in range(2))
    if dtype == torch.int8:
        return lambda: private.int8_product(left, right.t())
    if dtype == torch.float8_e4m3fn:
        scale = torch.ones((), device=device)
        return lambda: private.scaled_product(left, right.t(), scale, scale, out_dtype=torch.bfloat16)
    result = torch.empty_like(left)
    return lambda: torch.mm(left, right.t(), out=result)


def _product_rate(device: torch.device, dtype: torch.dtype) -> float:
    best = 0.0
    for size in _SIZES:
        seconds = _seconds_per_call(device, _product(device, dtype, size))
        best = max(best, 2 * size**3 / seconds)
        if 2 * size**3 / best > _LONG_ENOUGH:
            break
    return best


def _streaming_rate(device: torch.device) -> float:
    first, second = (torch.ones(_BUFFER_BYTES // 4, device=device) for _ in range(2))
    passes = ((2, lambda: first.copy_(second)), (3, lambda: first.add_(second)), (1, first.sum))
    return max(count * _BUFFER_BYTES / _seconds_per_call(device, call) for count, call in passes)


def _time_ops(device: torch.device, peaks: Device) -> Iterator[Timing]:
    """Time the ops that the model of attainable time is fitted to, except those that would be slow here."""

    def random(dtype: str, *shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device).to(getattr(torch, dtype))

    def timed(op: str, dtype: str, sizes: tuple[int, ...], function: Any, *args: object) -> Timing:
        return Timing(op, dtype, sizes, _device_seconds(device, lambda: function(*args)) * 1e9)

    single, half = peaks.vector["float32"], "float16" if device.type == "cuda" else "bfloat16"
    has_fast_half = peaks.matrix[half] > _LEAST_HALF_GAIN * single
    rates = {"float32": single}
    if has_fast_half:
        rates[half] = peaks.matrix[half]
    for dtype, rate in rates.items():
        for sizes in _PRODUCTS:
            batch, m, k, n = sizes
            if 2 * batch * m * k * n / rate < _LONG_ENOUGH:
                yield timed(
                    "bmm", dtype, sizes, torch.bmm, random(dtype, batch, m, k), random(dtype, batch, k, n)
                )
    for sizes in _ATTENTIONS if has_fast_half and device.type == "cuda" else ():
        yield timed(
            "attention", half, sizes, functional.scaled_dot_product_attention, *[random(half, *sizes)] * 3
        )
    for rows in _ROWS:
        if 4 * rows[0] * rows[1] < min(_BUFFER_BYTES, (peaks.bytes_per_second or 0) * _LONG_ENOUGH / 6):
            first, second = random("float32", *rows), random("float32", *rows)
            yield timed("add", "float32", rows, torch.add, first, second)
            yield timed("broadcast", half, rows, torch.mul, random(half, *rows), random(half, rows[1]))
            yield timed("sum", "float32", rows, torch.sum, first, -1)
            yield timed("softmax", "float32", rows, torch.softmax, first, -1)
            yield timed("ln", "float32", rows, functional.layer_norm, first, rows[1:])


def _device_seconds(device: torch.device, call: Callable[[], object]) -> float:
    """On a GPU the calls queue up behind a long product, so that the time is the kernels' and not the host's."""
    if device.type != "cuda":
        return _seconds_per_call(device, call)
    with torch.cuda.device(device):
        hold_up, trials = _product(device, torch.float32, _HOLD_UP_SIZE), []
        for _ in range(_TRIALS):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            hold_up()
            start.record()
            for _ in range(_QUEUED_CALLS):
                call()
            end.record()
            end.synchronize()
            trials.append(start.elapsed_time(end) / 1e3 / _QUEUED_CALLS)
    return min(trials)
