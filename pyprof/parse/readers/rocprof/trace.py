"""Reads the JSON that `rocprofv3 --output-format json` writes."""

import polars as pl

from pyprof.model.errors import InputError
from pyprof.model.facts import Facts
from pyprof.parse.events import CALLS, FIRST_SPARE_PID, GPU_WORK, RANGES, Events, stack_tables
from pyprof.parse.readers.nvtx_text import NvtxTexts
from pyprof.parse.readers.rocprof.document import processes_in
from pyprof.parse.readers.rocprof.host import calls_of, ranges_of, with_hip_correlations
from pyprof.parse.readers.rocprof.work import work_of
from pyprof.parse.source import Source

_NO_KERNELS = "no kernels were recorded; record with `rocprofv3 --runtime-trace --output-format json`"
_RANGES_WITHOUT_CALLS = (
    "has ranges but no HIP calls, so kernels can't be tied to the ranges; record with `--runtime-trace`"
)


def read(source: Source) -> Events:
    warnings, texts = source.warnings, NvtxTexts()
    pids, all_work, all_calls, all_ranges = set[int](), [], [], []
    for process in processes_in(source):
        # Processes of different machines or containers can have the same id.
        pid = FIRST_SPARE_PID + len(pids) if process.metadata.pid in pids else process.metadata.pid
        pids.add(pid)
        buffers, owner = process.buffer_records, pl.lit(pid, pl.Int32)
        hip, hsa = (calls_of(process, records, warnings) for records in (buffers.hip_api, buffers.hsa_api))
        work, ranges = work_of(process, warnings), ranges_of(process, warnings)
        if work.is_empty() and buffers.kernel_dispatch:
            raise InputError(source.name, "is rocprofv3's JSON, but none of a process's kernels can be read")
        if len(work) and len(ranges) and hip.is_empty():
            warnings[_RANGES_WITHOUT_CALLS] = 1
        all_work.append(with_hip_correlations(work, hip, hsa).with_columns(pid=owner))
        all_calls.append(hip.with_columns(pid=owner))
        if len(ranges):
            # The outer one of two ranges with equal bounds has the lower id.
            ranges = ranges.sort("correlation")
            split = texts.split(ranges["name"]).rename({"seq": "counter"})
            all_ranges.append(ranges.select("tid", "start", "end", pid=owner).hstack(split))
    work = stack_tables(all_work, GPU_WORK)
    return Events(
        source.name,
        "rocprof",
        texts.texts(),
        stack_tables(all_ranges, RANGES),
        stack_tables(all_calls, CALLS),
        work,
        facts=Facts(empty=_NO_KERNELS if work.is_empty() else None),
    )
