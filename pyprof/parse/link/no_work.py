"""Says why a trace has no work of its device, and what to record instead."""

import re

import polars as pl

from pyprof.parse.events import Events
from pyprof.parse.link.host_ranges import HostRanges

_LAUNCHES_ONLY = (
    "kernels were launched but none was recorded; "
    "{}the program ended before the profiler's buffers were written"
)
_BLAMING_CUPTI = "CUPTI may lack permission (ERR_NVGPUCTRPERM) or be older than the driver, or "
_BLAMING_ANOTHER_TRACER = "the device's tracing library may be missing or not fit its driver, or "
_NOT_TRACED = "ops ran on {}, but its work was not traced, and their own times are only launch times; {}"
_TO_TRACE_A_GPU = {
    "torch": "add the GPU's activity, such as ProfilerActivity.CUDA, to torch.profiler's",
    "nsys": "record with `nsys profile -t cuda,nvtx`",
    "nvprof": "nvprof traces no GPU newer than Turing, so record with nsys",
}
_ACTIVITIES = {"xpu": "XPU", "mtia": "MTIA", "hpu": "HPU", "privateuse1": "PrivateUse1"}
_ONLY_ON_A_GPU = re.compile(
    r"aten::_?(cudnn|miopen)_(?!is_)\w+|aten::_(flash|efficient)_attention_\w+|[nrx]ccl:\w+.*|triton_\w+_fused\w*"
    r"|aten::_scaled_dot_product_(efficient|cudnn)_attention\w*|aten::_thnn_fused_\w+|aten::record_stream"
)
_NOTHING = (
    "no kernels and no torch ops were recorded; with `--profile-from-start off` or `-c cudaProfilerApi` the script "
    "must call torch.cuda.profiler.start(), and CUPTI may lack permission (ERR_NVGPUCTRPERM)"
)
_NOTHING_IN_TORCH = (
    "no kernels and no working ops were recorded; check the profiler's activities and schedule"
)


def why_gpu_work_is_missing(events: Events, host: HostRanges) -> str | None:
    """None if nothing shows that a device was used."""
    if launches := [name for name in events.calls["name"].unique().drop_nulls() if "Launch" in name]:
        is_nvidias = any(name.startswith("cu") for name in launches)
        return _LAUNCHES_ONLY.format(_BLAMING_CUPTI if is_nvidias else _BLAMING_ANOTHER_TRACER)
    marked = {label.device for label in host.labels if label.device not in (None, "meta")}
    allocated = events.allocations.filter(pl.col("action") != "free")["device"].count()
    if not (
        allocated
        or marked
        or any(label.signature and _ONLY_ON_A_GPU.fullmatch(label.name) for label in host.labels)
    ):
        return None
    accelerator = events.accelerator or min(map(str, marked), default="cuda")
    if accelerator == "cuda":
        return _NOT_TRACED.format("a GPU", _TO_TRACE_A_GPU[events.format])
    advice = "record with that device's own profiler, or with its activity in torch.profiler if it has one"
    if accelerator in _ACTIVITIES:
        advice = f"add ProfilerActivity.{_ACTIVITIES[accelerator]} to torch.profiler's activities"
    return _NOT_TRACED.format(f"a device of the type {accelerator}", advice)


def why_nothing_is_there(events: Events) -> str:
    return _NOTHING_IN_TORCH if events.format == "torch" else _NOTHING
