"""Writes made-up traces of training, for benchmarks. A real trace that is repeated has too few distinct kernels.

    python benchmarks/made_up.py OUT KERNELS [--streams N] [--rank R --ranks N] [--seed S]

OUT ends in .json (torch.profiler), .sqlite (Nsight Systems) or .sql (nvprof). Each step has a length of its own, each
layer has its own widths and kernels, and every time has noise. The times mean nothing.
"""

import argparse
import itertools
import json
import random
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

Shapes = list[list[int]]
PID, MAIN, AUTOGRAD = 4000, 4000, 4007
LAYERS = 24
GPU = "NVIDIA A100-SXM4-80GB"
_PRODUCT = "ampere_fp16_s16816gemm_fp16_{}x{}_ldg8_f2f_stages_32x{}_tn"
_POINTWISE = "void at::native::vectorized_elementwise_kernel<4, at::native::{}<c10::Half>>(int)"
_ACTIVATIONS = {"gelu": "GeluCUDAKernelImpl", "silu": "silu_kernel", "relu": "launch_clamp_scalar"}
_ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f16_RING_LL(ncclDevComm*, unsigned long, ncclWork*)"


class Range(NamedTuple):
    name: str
    tid: int
    start: int
    end: int
    shapes: Shapes | None = None  # None for a range that is no op
    seq: int | None = None


class Call(NamedTuple):
    name: str
    tid: int
    start: int
    end: int
    correlation: int


class Kernel(NamedTuple):
    name: str
    stream: int
    start: int
    end: int
    correlation: int
    blocks: int


class Allocation(NamedTuple):
    start: int
    address: int
    change: int
    allocated: int


Event = Range | Call | Kernel | Allocation


class Training:
    """With several `streams`, the layers take turns on them, and wait for each other by events that name no stream."""

    def __init__(
        self, seed: int = 0, streams: int = 1, rank: int = 0, ranks: int = 1, layers: int = LAYERS
    ) -> None:
        self._model, self._noise = random.Random(seed), random.Random(seed * 10_007 + rank)
        self.streams, self.rank, self.ranks = streams, rank, ranks
        self._widths = [64 * self._model.randint(8, 64) for _ in range(layers + 1)]
        self._activations = [self._model.choice(list(_ACTIVATIONS)) for _ in range(layers)]
        self._host = self._gpu = 1_000_000
        self._kernels = self._seq = self._allocated = self._turn = 0
        self._correlations = itertools.count(1)

    def events(self, kernels: int) -> Iterator[Event]:
        for step in itertools.count():
            if self._kernels >= kernels:
                return
            yield from self._within(f"ProfilerStep#{step}", MAIN, self._step())

    def _step(self) -> Iterator[Event]:
        tokens, first_seq = 8 * self._model.randint(64, 1024), self._seq
        self._host += self._noise.randint(50_000, 400_000)
        layers = list(zip(self._widths, self._widths[1:], self._activations, strict=False))
        for number, (inputs, outputs, activation) in enumerate(layers):
            yield from self._within(
                f"layer{number}", MAIN, self._forward(tokens, inputs, outputs, activation)
            )
            yield self._allocation(number, 2 * tokens * outputs)
        for number, (inputs, outputs, activation) in reversed(list(enumerate(layers))):
            yield from self._backward(tokens, inputs, outputs, activation, first_seq + 2 * number)
            yield self._allocation(number, -2 * tokens * outputs)
            if self.ranks > 1 and number % 4 == 0:
                yield from self._op("nccl:all_reduce", AUTOGRAD, [[inputs * outputs]], _ALL_REDUCE, 300_000)
        updates = (self._pointwise("add_", MAIN, [[inputs, outputs]] * 2) for inputs, outputs, _ in layers)
        yield from self._within("Optimizer.step#SGD.step", MAIN, itertools.chain.from_iterable(updates))
        yield self._call("cudaDeviceSynchronize", MAIN, max(self._gpu - self._host, 0) + 5_000)

    def _forward(self, tokens: int, inputs: int, outputs: int, activation: str) -> Iterator[Event]:
        yield from self._product(MAIN, tokens, inputs, outputs, self._seq)
        yield from self._pointwise(activation, MAIN, [[tokens, outputs]], self._seq + 1)
        self._seq += 2

    def _backward(self, tokens: int, inputs: int, outputs: int, activation: str, seq: int) -> Iterator[Event]:
        scaling = self._pointwise("mul", AUTOGRAD, [[tokens, outputs]] * 2)
        products = itertools.chain(
            self._product(AUTOGRAD, tokens, outputs, inputs), self._product(AUTOGRAD, inputs, tokens, outputs)
        )
        for node, number, events in ((activation.title(), seq + 1, scaling), ("Mm", seq, products)):
            name = f"autograd::engine::evaluate_function: {node}Backward0"
            yield from self._within(name, AUTOGRAD, events, [], number)

    def _product(self, tid: int, m: int, k: int, n: int, seq: int | None = None) -> Iterator[Event]:
        kernel = _PRODUCT.format(64 << m % 3, 64 << n % 3, 3 + k % 5)
        return self._op("aten::mm", tid, [[m, k], [k, n]], kernel, m * n * k // 100_000, seq)

    def _pointwise(self, op: str, tid: int, shapes: Shapes, seq: int | None = None) -> Iterator[Event]:
        kernel = _POINTWISE.format(_ACTIVATIONS.get(op, f"{op.strip('_').title()}Functor"))
        return self._op(f"aten::{op}", tid, shapes, kernel, shapes[0][0] * shapes[0][1] // 200, seq)

    def _op(
        self, name: str, tid: int, shapes: Shapes, kernel: str, time: int, seq: int | None = None
    ) -> Iterator[Event]:
        return self._within(name, tid, self._launch(tid, kernel, time), shapes, seq)

    def _launch(self, tid: int, kernel: str, time: int) -> Iterator[Event]:
        yield from self._within("aten::empty", tid, (), [])
        if self.streams > 1:
            self._turn = (self._turn + 1) % self.streams
            yield self._call("cudaStreamWaitEvent", tid, 700)
        yield (call := self._call("cudaLaunchKernel", tid, self._noise.randint(3_000, 8_000)))
        start = max(self._gpu + 1_000, call.end + 2_000)
        self._gpu = start + 2_000 + int(time * self._noise.uniform(1, 1.1))
        self._kernels += 1
        yield Kernel(kernel, 7 + self._turn, start, self._gpu, call.correlation, 1 + time // 500)

    def _call(self, name: str, tid: int, time: int) -> Call:
        self._host += time
        return Call(name, tid, self._host - time, self._host, next(self._correlations))

    def _allocation(self, layer: int, change: int) -> Allocation:
        self._allocated += change
        return Allocation(self._host, (layer + 1) << 32, change, self._allocated)

    def _within(
        self,
        name: str,
        tid: int,
        inside: Iterable[Event],
        shapes: Shapes | None = None,
        seq: int | None = None,
    ) -> Iterator[Event]:
        start = self._host = self._host + self._noise.randint(500, 2_000)
        self._host += 500
        yield from inside
        self._host += self._noise.randint(500, 2_000)
        yield Range(name, tid, start, self._host, shapes, seq)


def _chrome_event(event: Event) -> dict[str, Any]:
    if isinstance(event, Allocation):
        sizes = {"Bytes": event.change, "Total Allocated": event.allocated, "Total Reserved": 1 << 34}
        args = {"Device Type": 1, "Device Id": 0, "Addr": event.address, **sizes}
        place = {"pid": PID, "tid": MAIN, "ts": event.start / 1000}
        return {"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", **place, "args": args}
    timed = {"ph": "X", "name": event.name, "ts": event.start / 1000, "dur": (event.end - event.start) / 1000}
    if isinstance(event, Kernel):
        geometry = {"grid": [event.blocks, 1, 1], "block": [128, 1, 1]}
        args = {"correlation": event.correlation, "device": 0, "stream": event.stream, **geometry}
        return timed | {"cat": "kernel", "pid": 0, "tid": event.stream, "args": args}
    timed |= {"pid": PID, "tid": event.tid}
    if isinstance(event, Call):
        return timed | {"cat": "cuda_runtime", "args": {"correlation": event.correlation}}
    if event.shapes is None:
        return timed | {"cat": "user_annotation"}
    args = {"Input Dims": event.shapes, "Input type": ["c10::Half"] * len(event.shapes)}
    return timed | {
        "cat": "cpu_op",
        "args": args | ({} if event.seq is None else {"Sequence number": event.seq}),
    }


def write_json(path: Path, run: Training, kernels: int) -> None:
    gpu = {"id": 0, "name": GPU, "numSms": 108, "computeMajor": 8, "computeMinor": 0}
    header = {"deviceProperties": [gpu], "distributedInfo": {"rank": run.rank, "world_size": run.ranks}}
    with path.open("w") as file:
        file.write(json.dumps(header)[:-1] + ', "traceEvents": [\n')
        for number, event in enumerate(run.events(kernels)):
            file.write((",\n" if number else "") + json.dumps(_chrome_event(event)))
        file.write("\n]}")


def _nvtx_text(event: Range, op_id: int) -> str:
    if event.shapes is None:
        return event.name
    seq = "" if event.seq is None else f", seq = {event.seq}"
    return f"{event.name}{seq}, op_id = {op_id}, sizes = {event.shapes}"


_GEOMETRY = "gridX, gridY, gridZ, blockX, blockY, blockZ"
_LAUNCHED = "start, end, deviceId, streamId, correlationId"
_NSYS = {
    "StringIds": "id INTEGER PRIMARY KEY, value",
    "TARGET_INFO_GPU": "id, name, smCount, computeMajor, computeMinor",
    "NVTX_EVENTS": "start, end, eventType, text, textId, globalTid, domainId",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{_LAUNCHED}, globalPid, demangledName, {_GEOMETRY}",
}
_NVPROF = {
    "StringTable": "_id_ INTEGER PRIMARY KEY, value",
    "CUPTI_ACTIVITY_KIND_MARKER": "_id_ INTEGER PRIMARY KEY, flags, timestamp, id, objectKind, objectId, name",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "cbid, start, end, processId, threadId, correlationId",
    "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL": f"{_LAUNCHED}, name, {_GEOMETRY}",
}
_CALLBACK_IDS = {"cudaLaunchKernel": 211, "cudaDeviceSynchronize": 165, "cudaStreamWaitEvent": 147}
_PUSH_POP, _BEGINS, _ENDS, _ON_A_THREAD = 59, 2, 4, 2
Row = tuple[str, tuple[object, ...]]  # a table, and the values for it


def _nsys_rows(events: Iterable[Event]) -> Iterator[Row]:
    ids: dict[str, int] = {}
    for number, event in enumerate(events):
        if isinstance(event, Range):
            text, thread = _nvtx_text(event, number), PID << 24 | event.tid
            yield "NVTX_EVENTS", (event.start, event.end, _PUSH_POP, text, None, thread, 0)
        elif isinstance(event, Call):
            name, thread = ids.setdefault(event.name, len(ids)), PID << 24 | event.tid
            yield "CUPTI_ACTIVITY_KIND_RUNTIME", (event.start, event.end, thread, event.correlation, name)
        elif isinstance(event, Kernel):
            name, geometry = ids.setdefault(event.name, len(ids)), (event.blocks, 1, 1, 128, 1, 1)
            launch = (0, event.stream, event.correlation, PID << 24)
            yield "CUPTI_ACTIVITY_KIND_KERNEL", (event.start, event.end, *launch, name, *geometry)
    yield "TARGET_INFO_GPU", (0, GPU, 108, 8, 0)
    yield from (("StringIds", (number, text)) for text, number in ids.items())


def _nvprof_rows(events: Iterable[Event]) -> Iterator[Row]:
    ids = {"": 0}
    for number, event in enumerate(events):
        if isinstance(event, Range):
            text = ids.setdefault(_nvtx_text(event, number), len(ids))
            thread = (_ON_A_THREAD, PID.to_bytes(4, "little") + event.tid.to_bytes(8, "little"))
            yield "CUPTI_ACTIVITY_KIND_MARKER", (None, _BEGINS, event.start, number, *thread, text)
            yield "CUPTI_ACTIVITY_KIND_MARKER", (None, _ENDS, event.end, number, *thread, 0)
        elif isinstance(event, Call):
            values = (_CALLBACK_IDS[event.name], event.start, event.end, PID, event.tid, event.correlation)
            yield "CUPTI_ACTIVITY_KIND_RUNTIME", values
        elif isinstance(event, Kernel):
            name, geometry = ids.setdefault(event.name, len(ids)), (event.blocks, 1, 1, 128, 1, 1)
            values = (event.start, event.end, 0, event.stream, event.correlation, name, *geometry)
            yield "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", values
    yield from (("StringTable", (number, text)) for text, number in ids.items())


def _write_database(path: Path, tables: dict[str, str], rows: Iterable[Row]) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        for table, columns in tables.items():
            database.execute(f"CREATE TABLE {table} ({columns})")
        for table, values in rows:
            database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)


def write(path: Path, run: Training, kernels: int) -> None:
    if path.suffix == ".json":
        write_json(path, run, kernels)
    elif path.suffix == ".sqlite":
        _write_database(path, _NSYS, _nsys_rows(run.events(kernels)))
    else:
        _write_database(path, _NVPROF, _nvprof_rows(run.events(kernels)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("kernels", type=int)
    for option, default in {"--seed": 0, "--streams": 1, "--rank": 0, "--ranks": 1}.items():
        parser.add_argument(option, type=int, default=default)
    args = parser.parse_args()
    write(args.out, Training(args.seed, args.streams, args.rank, args.ranks), args.kernels)
