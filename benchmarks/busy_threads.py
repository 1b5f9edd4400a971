"""Starts and stops recordings beside threads that run ops. A fault shows as a crash, and only now and then.

python benchmarks/busy_threads.py [RECORDINGS]
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import torch

import pyprof

is_over = threading.Event()


def short_ops() -> None:
    while not is_over.is_set():
        torch.ones(64).add(1).sum()


def long_ops() -> None:
    matrix = torch.ones(400, 400)
    while not is_over.is_set():
        matrix @ matrix


class Slow(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        time.sleep(0.003)
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return gradient * 2


def training() -> None:
    model = torch.nn.Linear(16, 16)
    while not is_over.is_set():
        with torch.profiler.record_function("a range of the thread's own"):
            Slow.apply(model(torch.ones(4, 16))).sum().backward()


def main(recordings: int) -> None:
    torch.set_num_threads(1)
    threads = [threading.Thread(target=work) for work in (short_ops, short_ops, long_ops, training)]
    for thread in threads[:-1]:
        thread.start()
    started, saw_threads = time.monotonic(), 0
    with tempfile.TemporaryDirectory() as folder:
        for number in range(recordings):
            with pyprof.profile(Path(folder, "trace.json"), memory=number % 10 == 9) as recording:
                if not number:
                    threads[-1].start()  # This one gets markers.
                torch.ones(8, 8) @ torch.ones(8, 8)
            saw_threads += b"'note':'threads'" not in recording.trace.read_bytes()
    is_over.set()
    print(
        f"torch {torch.__version__}: {recordings} recordings in {time.monotonic() - started:.0f} s with no crash; "
        f"{recordings - saw_threads} said that they had left threads out"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
