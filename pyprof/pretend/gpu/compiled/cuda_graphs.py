"""CUDA graphs. A capture takes its launches out of the run, and each replay puts them in again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from pyprof.nvtx.patching import Patches
from pyprof.pretend.fusion.rewriting import ALLOCATION_RECORD, LAUNCH_RECORD, mark_of
from pyprof.pretend.gpu.blocks import Block
from pyprof.pretend.gpu.compiled.recording import recorder
from pyprof.pretend.gpu.log import log
from pyprof.pretend.protocol import DEFAULT_STREAM, UNKNOWN, Call


class _Pool:
    """What a graph's temporaries needed stays reserved for its replays. Graphs may share that."""

    def __init__(self) -> None:
        self.block = Block(0, True, True, UNKNOWN, UNKNOWN)

    def hold(self, size: int, site: int) -> None:
        self.block.become(max(size, self.block.bytes), True, log.op("graph pool", (), {}), site)


class CUDAGraph:
    is_capturing = False
    end_step: Callable[[], None]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.reset()

    def reset(self) -> None:
        self._launches: list[tuple[Call, int] | None] = []  # None where a step ends
        self._pool = _Pool()

    def pool(self) -> _Pool:
        return self._pool

    def capture_begin(self, pool: _Pool | None = None, **options: Any) -> None:
        recorder.fuse()
        self._pool = pool or self._pool
        self._since, self._steps_before = mark_of(log.run), len(log.run.step_ends)
        CUDAGraph.is_capturing = True

    def capture_end(self) -> None:
        CUDAGraph.is_capturing = False
        recorder.fuse()
        run, since = log.run, self._since
        start = since.launches * LAUNCH_RECORD.itemsize
        records = np.frombuffer(run.launches[start:], LAUNCH_RECORD)
        ends = [end - since.launches for end in run.step_ends[self._steps_before :]]
        del run.step_ends[self._steps_before :]
        for place, (number, site) in enumerate(
            zip(records["call"].tolist(), records["site"].tolist(), strict=True)
        ):
            self._launches += [None] * ends.count(place)
            call = run.calls[number]
            if call.on_gpu and call.launcher != "fused":
                self._launches.append((replace(call, launcher="graph", stream=DEFAULT_STREAM), site))
            records["call"][place] = log.number_of(replace(call, launcher="fused"))
        self._launches += [None] * ends.count(len(records))
        run.launches[start : start + records.nbytes] = records.tobytes()
        events = np.frombuffer(
            run.allocations[since.allocations * ALLOCATION_RECORD.itemsize :], ALLOCATION_RECORD
        )
        in_use = np.cumsum(np.append(0, events["bytes"] * events["on_gpu"]))
        self._pool.hold(int(in_use.max() - in_use[-1]), log.site(None))

    def replay(self) -> None:
        for launch in self._launches:
            if launch is None:
                CUDAGraph.end_step()
            else:
                log.launch(*launch)


@contextmanager
def _capturing(
    cuda_graph: CUDAGraph, pool: _Pool | None = None, *args: Any, **options: Any
) -> Iterator[None]:
    log.wait()
    cuda_graph.capture_begin(pool)
    try:
        yield
    finally:
        cuda_graph.capture_end()


def model_cuda_graphs(patches: Patches, end_step: Callable[[], None]) -> None:
    """A replay runs no Python of the model or of the optimizer, so it calls `end_step` where its capture ended one."""
    CUDAGraph.end_step = end_step
    functions = {
        "CUDAGraph": CUDAGraph,
        "graph": _capturing,
        "graph_pool_handle": _Pool,
        "is_current_stream_capturing": lambda: CUDAGraph.is_capturing,
    }
    for name, function in functions.items():
        for module in (torch.cuda, torch.cuda.graphs):
            patches.replace(module, name, function)
