"""Starting and stopping beside other threads. `benchmarks/busy_threads.py` is the long form."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import pyprof
from pyprof.nvtx import private
from pyprof.nvtx.collectors import native_threads, open_ops
from tests.conftest import ROOT
from tests.nvtx.collectors.test_recorders import complaints, multiply, rows_of


def test_recordings_beside_busy_threads_do_not_crash(python):
    """glibc then fills freed memory, so that a use of it shows."""
    done = python(ROOT / "benchmarks/busy_threads.py", 20, env={"MALLOC_PERTURB_": "165"})
    assert (done.returncode, "no crash" in done.stdout) == (0, True), done.stderr
    assert "live PyObject references" not in done.stderr


def test_while_an_op_outlasts_its_recording_later_ones_leave_other_threads_out_and_say_so(monkeypatch):
    monkeypatch.setattr(open_ops, "_OP_SECONDS", 0.01)
    inside, leave = threading.Event(), threading.Event()

    class Waits(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            inside.set()
            return leave.wait() and x

    with ThreadPoolExecutor(1) as pool:
        with pyprof.profile():
            pool.submit(Waits.apply, torch.ones(1))
            inside.wait()
        with pyprof.profile() as during:
            leave.set()
            pool.submit(multiply, 1).result()
            multiply(2)
        with pyprof.profile() as after:
            pool.submit(multiply, 1).result()
    assert rows_of(during.trace, "mm", "flops") == [(64,)]
    assert "other threads worked" in complaints(during.trace)
    recorded = ([(32,)], False) if private.PROFILES_ALL_THREADS else ([], True)
    assert (rows_of(after.trace, "mm", "flops"), "other threads" in complaints(after.trace)) == recorded


def test_a_thread_that_only_sleeps_is_not_said_to_be_left_out():
    leave = threading.Event()
    thread = threading.Thread(target=leave.wait)
    thread.start()
    with pyprof.profile(memory=True) as recording:
        multiply(1)
        time.sleep(0.01)
    leave.set()
    thread.join()
    assert complaints(recording.trace) == ""


def test_without_gloo_no_native_thread_is_waited_for(monkeypatch):
    """Each would cost every stop the whole wait for a collective."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    monkeypatch.setattr(native_threads, "ids", lambda: [1 << 22])
    monkeypatch.setattr(native_threads, "is_out_of_work", lambda thread: True)
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        open_ops.note_idle_workers()
    finally:
        torch.distributed.destroy_process_group()
    monkeypatch.setattr(native_threads, "is_out_of_work", lambda thread: pytest.fail("it was waited for"))
    open_ops.let_collectives_end()
