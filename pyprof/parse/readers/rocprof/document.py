"""Decodes the parts of rocprofv3's JSON that are read.

The rest is skipped unseen. That includes most of `metadata`, which can hold the process's environment variables.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from pyprof.model.errors import InputError, Warnings
from pyprof.parse.source import Source

_BATCH_RECORDS = 50_000  # a decoded record takes several times the memory of its row in a table
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError)
_CUT_OFF = "is rocprofv3's JSON, but it is cut off; copy it again, or let the program end before you stop it"

Number = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Record = TypeVar("Record")


class Handle(Struct, frozen=True, gc=False):
    handle: Number


class Correlation(Struct, frozen=True, gc=False):
    internal: Number


class Sizes(Struct, frozen=True, gc=False):
    x: Number
    y: Number
    z: Number


class Call(Struct, gc=False, kw_only=True):
    """What all records share. `kind` and `operation` are positions in the file's own lists of names."""

    start_timestamp: Number
    end_timestamp: Number
    thread_id: Number | None = None
    correlation_id: Correlation | None = None
    kind: int = -1
    operation: int = -1


class DispatchInfo(Struct, gc=False):
    kernel_id: Number
    agent_id: Handle
    queue_id: Handle | None = None
    grid_size: Sizes | None = None  # in threads, not in blocks
    workgroup_size: Sizes | None = None


class Dispatch(Call, gc=False, kw_only=True):
    dispatch_info: DispatchInfo
    stream_id: Handle | None = None  # earlier releases record only the queue


class Copy(Call, gc=False, kw_only=True):
    src_agent_id: Handle
    dst_agent_id: Handle
    bytes: Number | None = None
    stream_id: Handle | None = None


class MemoryBank(Struct):
    size_in_bytes: Number = 0


class Agent(Struct):
    id: Handle
    type: int
    product_name: str = ""
    logical_node_type_id: Number | None = None  # its number among the agents of its type
    cu_count: Number = 0
    gfx_target_version: Number = 0  # 90402 is gfx942
    max_engine_clk_fcompute: Number = 0  # in MHz
    mem_banks: list[MemoryBank] = []


class KernelSymbol(Struct):
    kernel_id: Number
    formatted_kernel_name: str = ""  # follows the options that truncate names or leave them mangled
    demangled_kernel_name: str = ""
    kernel_name: str = ""


class Message(Struct, gc=False):
    key: Number  # the correlation id of its marker
    value: str


class KindNames(Struct):
    kind: str = ""
    operations: list[str] = []


class Strings(Struct):
    buffer_records: list[KindNames] = []
    marker_api: list[Raw] = []


class Buffers(Struct):
    """The records stay text here, so that an odd one does not spoil the file."""

    kernel_dispatch: list[Raw] = []
    memory_copy: list[Raw] = []
    hip_api: list[Raw] = []
    hsa_api: list[Raw] = []
    marker_api: list[Raw] = []
    rccl_api: list[Raw] = []


class Metadata(Struct):
    pid: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class Process(Struct):
    buffer_records: Buffers
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    agents: list[Agent] = []
    strings: Strings = msgspec.field(default_factory=Strings)
    kernel_symbols: list[Raw] = []


class _Document(Struct):
    processes: list[Process] = msgspec.field(name="rocprofiler-sdk-tool")


def processes_in(source: Source) -> list[Process]:
    text = bytearray()
    for block in source.blocks():
        text += block
    try:
        return msgspec.json.decode(text, type=_Document).processes
    except msgspec.ValidationError as error:
        raise InputError(source.name, f"is not laid out as rocprofv3's JSON is: {error}") from error
    except _FAULTS as error:
        cause = _CUT_OFF if "truncated" in str(error) else f"is rocprofv3's JSON, but it is damaged: {error}"
        raise InputError(source.name, cause) from error


def batches(texts: Sequence[Raw], kind: type[Record], warnings: Warnings) -> Iterator[list[Record]]:
    """Decode the records, and count those that lack a field or hold an impossible value."""
    decode = msgspec.json.Decoder(kind).decode
    for first in range(0, len(texts), _BATCH_RECORDS):
        batch = []
        for text in texts[first : first + _BATCH_RECORDS]:
            try:
                batch.append(decode(text))
            except _FAULTS:
                warnings.add("left out a record that lacks a field, or holds an impossible value")
        yield batch


def decoded(texts: Sequence[Raw], kind: type[Record], warnings: Warnings) -> Iterator[Record]:
    for batch in batches(texts, kind, warnings):
        yield from batch
