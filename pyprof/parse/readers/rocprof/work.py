"""What one process ran on its GPUs: kernels and copies."""

from functools import lru_cache
from typing import NamedTuple

import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.tables import TEXT, Gpu
from pyprof.parse.events import GPU_WORK, stack_tables
from pyprof.parse.readers.rocprof.document import (
    Agent,
    Copy,
    Dispatch,
    KernelSymbol,
    Process,
    Sizes,
    batches,
    decoded,
)
from pyprof.parse.readers.rocprof.host import times_of

GPU_AGENT = 2


class _Device(NamedTuple):
    number: int | None = None
    gpu: str | None = None


_NO_DEVICE = _Device()


def work_of(process: Process, warnings: Warnings) -> pl.DataFrame:
    buffers, devices = process.buffer_records, _devices(process)
    names = {each.kernel_id: _name(each) for each in decoded(process.kernel_symbols, KernelSymbol, warnings)}
    tables = [
        *(_kernels(batch, names, devices) for batch in batches(buffers.kernel_dispatch, Dispatch, warnings)),
        *(_copies(batch, devices) for batch in batches(buffers.memory_copy, Copy, warnings)),
    ]
    return stack_tables(tables, GPU_WORK)


def _devices(process: Process) -> dict[int, _Device]:
    """The GPUs by their handles. They are numbered as the machine does, whichever the process could see."""
    gpus = [agent for agent in process.agents if agent.type == GPU_AGENT]
    return {
        agent.id.handle: _Device(
            place if agent.logical_node_type_id is None else agent.logical_node_type_id, _gpu(agent).encode()
        )
        for place, agent in enumerate(gpus)
    }


def _gpu(agent: Agent) -> Gpu:
    return Gpu.recorded(
        name=agent.product_name,
        capability=(agent.gfx_target_version // 10_000, agent.gfx_target_version // 100 % 100),
        sm_count=agent.cu_count,
        clock_hz=agent.max_engine_clk_fcompute * 1_000_000,
        memory_bytes=sum(bank.size_in_bytes for bank in agent.mem_banks),
    )


def _name(symbol: KernelSymbol) -> str | None:
    """The fullest name, without the ending that marks a kernel's descriptor."""
    name = symbol.demangled_kernel_name or symbol.formatted_kernel_name or symbol.kernel_name
    return name.removesuffix(" [clone .kd]").removesuffix(".kd") or None


def _texts(values: list[str | None]) -> pl.Series:
    return pl.Series(values, dtype=pl.String).cast(TEXT)


def _placed(table: pl.DataFrame, devices: list[_Device], streams: list[int | None]) -> pl.DataFrame:
    return table.with_columns(
        device=pl.Series([device.number for device in devices], dtype=pl.Int64),
        gpu=_texts([device.gpu for device in devices]),
        stream=pl.Series(streams, dtype=pl.Int64),
    )


def _kernels(
    batch: list[Dispatch], names: dict[int, str | None], devices: dict[int, _Device]
) -> pl.DataFrame:
    infos = [each.dispatch_info for each in batch]
    geometry = [_geometry(info.grid_size, info.workgroup_size) for info in infos]
    table = times_of(batch).with_columns(
        kind=pl.lit("kernel", TEXT),
        kernel=_texts([names.get(info.kernel_id) for info in infos]),
        grid=_texts([grid for grid, _ in geometry]),
        block=_texts([block for _, block in geometry]),
    )
    lanes = (each.stream_id or each.dispatch_info.queue_id for each in batch)
    streams = [lane.handle if lane else None for lane in lanes]
    return _placed(table, [devices.get(info.agent_id.handle, _NO_DEVICE) for info in infos], streams)


@lru_cache(maxsize=4096)
def _geometry(threads: Sizes | None, block: Sizes | None) -> tuple[str | None, str | None]:
    """The grid in blocks, as CUDA counts it, and the block. The last block of an axis can be partly filled."""
    if not (threads and block and block.x and block.y and block.z):
        return None, None
    axes = (threads.x, block.x), (threads.y, block.y), (threads.z, block.z)
    return ",".join(str(-(-count // size)) for count, size in axes), f"{block.x},{block.y},{block.z}"


def _copies(batch: list[Copy], devices: dict[int, _Device]) -> pl.DataFrame:
    """The file does not say whether host memory was pinned, so `copy_pageable` stays unknown."""
    ends = [(devices.get(each.src_agent_id.handle), devices.get(each.dst_agent_id.handle)) for each in batch]
    directions = [_direction(source, target) for source, target in ends]
    table = times_of(batch).with_columns(
        kind=pl.lit("memcpy", TEXT),
        kernel=_texts([f"Memcpy {direction}" for direction in directions]),
        copy_direction=_texts([*directions]),
        copy_bytes=pl.Series([each.bytes for each in batch], dtype=pl.Int64),
    )
    streams = [each.stream_id.handle if each.stream_id else None for each in batch]
    return _placed(table, [source or target or _NO_DEVICE for source, target in ends], streams)


def _direction(source: _Device | None, target: _Device | None) -> str:
    if source and target:
        return "DtoD" if source == target else "PtoP"
    return f"{'D' if source else 'H'}to{'D' if target else 'H'}"
