"""Priced captures written by hand. Times are microseconds here, to keep the cases readable."""

import json

import msgspec
import polars as pl

from pyprof.analysis.request import Request, Selection
from pyprof.model.copies import with_copy_columns
from pyprof.model.facts import Facts
from pyprof.model.signature import Signature, Tensor, encode_ops
from pyprof.model.tables import HOST, PRICES, STEPS, WORK, Capture, Gpu, conform
from pyprof.pipeline.digest import summarise
from pyprof.report.text.page import Page
from pyprof.report.text.summary import render

US = 1000
A100 = Gpu("NVIDIA A100-SXM4-80GB", 108, "8.0").encode()
P100 = Gpu("Tesla P100-PCIE-16GB", 56, "6.0").encode()


def kernel(start, duration, op="mm", *, launched=None, args=None, source="kineto", extra=(), **columns):
    """A priced row. By default it is launched 5 us before it starts."""
    launched = start - 5 if launched is None else launched
    call = encode_ops([Signature(f"aten::{op}", args, source=source, extra=extra)]) if op else None
    return {
        "kind": "kernel",
        "start": start * US,
        "duration": duration * US,
        "pid": 1,
        "tid": 1,
        "device": 0,
        "stream": 7,
        "gpu": A100,
        "kernel": f"{op}_kernel",
        "short_name": f"{op}_kernel",
        "launch_start": (launched - 2) * US,
        "launch_end": launched * US,
        "ops": call,
        "signature": call,
        "op": op,
        "dir": "fprop",
        "phase": "forward",
        "flops": 0,
        "bytes": 0,
        "basis": "exact",
        "helper": False,
        "category": "gemm" if op in ("mm", "bmm") else "elementwise",
        "dtype": "float32",
        **columns,
    }


def in_a_row(*rows, start=0):
    """Kernels back to back, from (duration, op) or (duration, op, columns)."""
    made = []
    for duration, op, *columns in rows:
        made.append(kernel(start, duration, op, **(columns[0] if columns else {})))
        start += duration
    return made


def on_cpu(rows):
    gone = dict.fromkeys(("device", "stream", "gpu", "launch_start", "launch_end"))
    return [row | gone | {"kind": "cpu"} for row in rows]


def collective(start, duration, name="AllReduce", **columns):
    columns = {
        "kernel": f"ncclDevKernel_{name}_RING_LL",
        "category": "communication",
        "stream": 20,
        "bytes": 1_000_000,
    } | columns
    return kernel(start, duration, "record_param_comms", **columns)


def copy(start, duration, size=8_000_000, name="Memcpy HtoD (Pageable -> Device)", **columns):
    return kernel(
        start, duration, "copy_", kind="memcpy", kernel=name, copy_bytes=size, category="copy", **columns
    )


def host(activity, start, end, name="call", **columns):
    return {
        "activity": activity,
        "name": name,
        "start": start * US,
        "end": end * US,
        "pid": 1,
        "tid": 1,
    } | columns


def step(number, start, end, partial=False, pid=1):
    return {
        "pid": pid,
        "step": number,
        "start": start * US,
        "end": end * US,
        "partial": partial,
        "source": "marker",
    }


def tensors(*shapes):
    return tuple(Tensor(shape) for shape in shapes)


def _table(rows, schema):
    given = {name for row in rows for name in row}
    return conform({name: [row.get(name) for row in rows] for name in given}, schema)


def capture(rows, hosts=(), steps=(), file="made", **facts):
    rows = [{"call": index, "calls": [index]} | row for index, row in enumerate(rows)]
    work = _table(rows, {**WORK, **PRICES}).sort(pl.col("start"), maintain_order=True)
    work = with_copy_columns(work)
    return Capture(
        file, "torch", work, _table(hosts, HOST), _table(steps, STEPS), facts=msgspec.convert(facts, Facts)
    )


def summary(rows, hosts=(), steps=(), by="op", per_step=False, facts=None, only=None):
    request = Request((by,), only or Selection(), per_step, noise=True)
    return summarise(capture(rows, hosts, steps, **(facts or {})), request)


def text_of(result):
    """The summary as one line."""
    return " ".join(render(result, Page()).split())


def write_trace(path, steps, rank=None, kernel_us=500, wait_us=None, name="layer", size=256):
    """A torch.profiler trace: a step of each length, each with one `mm` and maybe an all-reduce."""
    events, now = [], 1_000_000

    def add(category, name, start, duration, pid=10, tid=10, **args):
        events.append(
            {
                "ph": "X",
                "cat": category,
                "name": name,
                "pid": pid,
                "tid": tid,
                "ts": start,
                "dur": duration,
                "args": args,
            }
        )

    def launch(name, at, start, duration, stream):
        correlation = len(events)
        add("cuda_runtime", "cudaLaunchKernel", at, 4, correlation=correlation)
        add("kernel", name, start, duration, 0, stream, device=0, stream=stream, correlation=correlation)

    for number, length in enumerate(steps):
        add("user_annotation", f"ProfilerStep#{number}", now, length)
        add("user_annotation", name, now + 5, 40)
        shapes = {"Input Dims": [[size, 256], [256, 256]], "Input type": ["c10::Half"] * 2}
        add("cpu_op", "aten::mm", now + 10, 20, **shapes)
        launch("ampere_fp16_s16816gemm_fp16_128x128_nn", now + 15, now + 25, kernel_us, 7)
        if wait_us is not None:
            launch(
                "ncclDevKernel_AllReduce_Sum_f32_RING_LL", now + 50, now + 25 + kernel_us, wait_us + 100, 20
            )
        now += length
    distributed = {} if rank is None else {"distributedInfo": {"backend": "nccl", "rank": rank}}
    path.write_text(json.dumps({"schemaVersion": 1, **distributed, "traceEvents": events}))
    return path
