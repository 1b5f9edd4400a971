"""One session of a torch profiler, from its start to the text of its trace."""

import json
import os
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, RecordScope

from pyprof.nvtx import gpus, private
from pyprof.nvtx.collectors import open_ops
from pyprof.nvtx.collectors.ranks import has_process_group
from pyprof.nvtx.markers import user_ranges
from pyprof.nvtx.session import session

_EPOCH_SECONDS = 7_889_238  # Kineto counts time from the last whole multiple of this.


class KinetoSession:
    """A session of torch.profiler. That starts a GPU's driver, and if its first use is without a GPU it never sees
    one.
    """

    def __init__(self, all_threads: bool, rank_and_size: tuple[int, int] | None, **options: Any) -> None:
        self.thread = threading.get_ident()
        self.sees_all_threads = all_threads and open_ops.have_ended()
        self._must_drain = self.sees_all_threads and not private.STOPS_BESIDE_OPS
        self.awaits_gpu = gpus.is_gpu_build() and not gpus.has_driver()
        self._rank_and_size = rank_and_size
        self._profiler = torch.profiler.profile(
            activities=[ProfilerActivity.CPU] if self.awaits_gpu else None,
            record_shapes=True,
            experimental_config=private.profiler_options(self.sees_all_threads),
            **options,
        )

    def start(self) -> None:
        open_ops.note_idle_workers()
        self._profiler.start()
        if self._rank_and_size and not has_process_group():  # With a process group, torch writes this itself.
            self._profiler.add_metadata_json("distributedInfo", json.dumps(_job(self._rank_and_size)))

    def stop(self) -> None:
        if self._must_drain:
            private.ignore_new_ops()
            open_ops.let_ops_end()
        elif not self.sees_all_threads and self.thread != threading.get_ident():
            private.join_profiler_of_other_thread()
        open_ops.let_collectives_end()
        user_ranges.end_all()
        running: Any = self._profiler.profiler
        if running.use_device == "cuda":
            # Otherwise it would synchronise, which starts CUDA, and raises after a GPU fault.
            running.use_device = None
        self._profiler.stop()
        self._positions = open_ops.ThreadPositions()

    def trace(self) -> bytes:
        with tempfile.TemporaryDirectory(prefix="pyprof-") as folder:
            file = Path(folder, "trace.json")
            self._profiler.export_chrome_trace(str(file))
            self._profiler.profiler = None  # This frees the events now, since we are in a reference cycle.
            text = file.read_bytes() if file.exists() else b""
        if self._must_drain:
            self._positions.remember_open_ops(text)
        return text


class HostSession:
    """A session of torch's legacy profiler, which leaves GPUs alone. It stands in until the program starts its GPU.

    It names ops and gives their sequence numbers, and our markers give their arguments.
    """

    sees_all_threads = False
    awaits_gpu = True

    def __init__(self, rank_and_size: tuple[int, int] | None) -> None:
        self.thread, self._native_thread = threading.get_ident(), threading.get_native_id()
        self._rank_and_size = rank_and_size
        self._events: list[list[Any]] = []
        self._end_ns: int | None = None

    def start(self) -> None:
        private.start_host_profiler()
        self._start_ns = time.time_ns()
        session.hear_of(private.ProfilerType.KINETO)

    def end_here(self) -> None:
        """Drop all that it records from now on. Another thread can do this, though it cannot stop the session."""
        self._end_ns = time.time_ns()

    def stop(self) -> None:
        if self.thread != threading.get_ident():
            return
        is_replaced = self._end_ns is not None
        if not is_replaced:
            user_ranges.end_all()
            self.end_here()
        self._events = private.stop_host_profiler()
        if not is_replaced:
            private.set_profiler_enabled(False)
            session.hear_of(private.ProfilerType.NONE)

    def trace(self) -> bytes:
        """The events, in the format that torch.profiler writes."""
        base_ns = self._start_ns // (_EPOCH_SECONDS * 10**9) * _EPOCH_SECONDS * 10**9
        header: dict[str, Any] = {"schemaVersion": 1, "baseTimeNanoseconds": base_ns}
        if has_process_group() or self._rank_and_size:
            job = self._rank_and_size or (torch.distributed.get_rank(), torch.distributed.get_world_size())
            header["distributedInfo"] = _job(job)
        process = {"ph": "M", "name": "process_name", "pid": os.getpid(), "args": {"name": "python"}}
        events = ",\n".join(map(json.dumps, [process, *self._ranges(base_ns)]))
        # The name is one that `check_replaceable` knows as ours.
        ending = '"traceName": "pyprof-hostonly/trace.json"'
        return f'{json.dumps(header)[:-1]}, "traceEvents": [\n{events}\n], {ending}}}'.encode()

    def _ranges(self, base_ns: int) -> list[dict[str, Any]]:
        events = [event for thread in self._events for event in thread]
        first = next((event for event in events if event.name() == "__start_profile"), None)
        if first is None or self._end_ns is None:
            return []
        first_us, last_us = first.start_us() - base_ns // 1000, (self._end_ns - base_ns) / 1000
        ends = {event.handle(): first.cpu_elapsed_us(event) for event in events if event.kind() == "pop"}
        ranges = []
        for event in events:
            start = first.cpu_elapsed_us(event)
            if event.kind() != "push" or event.handle() not in ends or first_us + start > last_us:
                continue
            args = {"External id": event.handle()}
            if event.sequence_nr() >= 0:
                args |= {"Sequence number": event.sequence_nr(), "Fwd thread id": event.fwd_thread_id()}
            is_own = event.thread_id() == first.thread_id()
            ranges.append(
                {
                    "ph": "X",
                    "cat": "user_annotation" if event.scope() == RecordScope.USER_SCOPE.value else "cpu_op",
                    "name": event.name(),
                    "pid": os.getpid(),
                    "tid": self._native_thread if is_own else event.thread_id(),
                    "ts": round(first_us + start, 3),
                    "dur": round(ends[event.handle()] - start, 3),
                    "args": args,
                }
            )
        return ranges


def _job(rank_and_size: tuple[int, int]) -> dict[str, int]:
    return {"rank": rank_and_size[0], "world_size": rank_and_size[1]}
