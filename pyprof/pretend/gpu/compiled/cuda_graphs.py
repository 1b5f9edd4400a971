"""CUDA graphs. A capture takes its launches out of the run, and each replay puts them in again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from pyprof.nvtx.patching import Patches
from pyprof.pretend.fusion.rewriting import ALLOCATION_RECORD, LAUNCH_RECORD, mark_of
from pyprof.pretend.gpu.blocks import Block
from pyprof.pretend.gpu.compiled.recording import recorder
from pyprof.pretend.gpu.log import log
from pyprof.pretend.protocol import DEFAULT_STREAM, UNKNOWN, Feed

_Action = tuple[int, Callable[[], None]]  # with the number of launches that came before it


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
        self._actions: list[Callable[[], None]] = []
        self._pool = _Pool()

    def pool(self) -> _Pool:
        return self._pool

    def capture_begin(self, pool: _Pool | None = None, **options: Any) -> None:
        recorder.fuse()
        self._pool = pool or self._pool
        self._since, self._steps_before = mark_of(log.run), len(log.run.step_ends)
        self._feeds_before = len(log.run.feeds)
        CUDAGraph.is_capturing = True

    def capture_end(self) -> None:
        CUDAGraph.is_capturing = False
        recorder.fuse()
        run = log.run
        # A replay runs no Python of the model or the optimizer, so it repeats what was noted of them.
        actions: list[_Action] = [(end, CUDAGraph.end_step) for end in run.step_ends[self._steps_before :]]
        actions += [(feed.launches_before, partial(_feed, feed)) for feed in run.feeds[self._feeds_before :]]
        del run.step_ends[self._steps_before :], run.feeds[self._feeds_before :]
        actions += _take_launches(self._since.launches)
        self._actions = [action for _, action in sorted(actions, key=itemgetter(0))]
        start = self._since.allocations * ALLOCATION_RECORD.itemsize
        events = np.frombuffer(run.allocations[start:], ALLOCATION_RECORD)
        in_use = np.cumsum(np.append(0, events["bytes"] * events["on_gpu"]))
        self._pool.hold(int(in_use.max() - in_use[-1]), log.site(None))

    def replay(self) -> None:
        for action in self._actions:
            action()


def _feed(feed: Feed) -> None:
    log.run.feeds.append(replace(feed, launches_before=log.launches))


def _take_launches(first: int) -> list[_Action]:
    """They keep their places in the log, but no longer count."""
    run, start = log.run, first * LAUNCH_RECORD.itemsize
    records = np.frombuffer(run.launches[start:], LAUNCH_RECORD)
    actions: list[_Action] = []
    for row, (number, site) in enumerate(records[["call", "site"]].tolist()):
        call = run.calls[number]
        if call.on_gpu and call.launcher != "fused":
            replayed = replace(call, launcher="graph", stream=DEFAULT_STREAM)
            actions.append((first + row, partial(log.launch, replayed, site)))
        records["call"][row] = log.number_of(replace(call, launcher="fused"))
    run.launches[start : start + records.nbytes] = records.tobytes()
    return actions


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
