"""What marking costs: time per tiny op under a real nsys and with no profiler, and memory over a million ops.

    python benchmarks/capture_overhead.py

Each comparison alternates its cases in one process and keeps each one's fastest round of CPU time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

DEPTH = 35  # Python frames above each op. A marker records its line, so its cost depends on this.
OPS, ROUNDS = 1000, 30
MEMORY_OPS = 1_000_000


def at_depth(function, *args):
    """Call `function` so that, with nn.Module's two frames and `forward`, the stack is DEPTH deep."""
    frame, depth = sys._getframe(), 0
    while frame:
        frame, depth = frame.f_back, depth + 1
    return at_depth(function, *args) if depth < DEPTH - 4 else function(*args)


@contextmanager
def marking():
    import pyprof

    pyprof.init()
    yield
    pyprof.shutdown()


def microseconds_per_op(cases):
    """For `x + y` on eight elements, in a module, without and with an autograd node."""
    import torch

    class Adding(torch.nn.Module):
        def forward(self, x, y):
            for _ in range(OPS):
                x + y

    def time_one_round(x):
        start = time.thread_time()
        adding(x, x)
        return (time.thread_time() - start) / OPS * 1e6

    adding, results = Adding(), {}
    for kind, x in (("plain", torch.ones(8)), ("autograd", torch.ones(8, requires_grad=True))):
        rounds = {name: [] for name in cases}
        for _ in range(ROUNDS):
            for name, context in cases.items():
                with context():
                    rounds[name].append(at_depth(time_one_round, x))
        results[kind] = {name: min(times) for name, times in rounds.items()}
    return results


def under_nsys():
    from torch.utils._python_dispatch import TorchDispatchMode

    class PassThrough(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    return microseconds_per_op({"baseline": PassThrough, "marked": marking})


def unattached():
    return microseconds_per_op({"baseline": nullcontext, "marked": marking})


def memory():
    """Resident megabytes after each fifth of the ops. A scalar and a shape change with every step."""
    import torch

    import pyprof

    pyprof.init(force=True)
    weight, readings = torch.ones(8, requires_grad=True), []
    for step in range(MEMORY_OPS // 20):
        weight.grad = None
        (weight * (1 / (step + 1))).sum().backward()  # 6 ops
        torch.empty(0, step)  # 1, which never repeats
        for _ in range(13):
            weight.grad.neg_()
        if (step + 1) % (MEMORY_OPS // 100) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            readings.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
    return readings


def measure(part, nsys=False):
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        tool = ["nsys", "profile", "-t", "nvtx", "-s", "none", "--cpuctxsw=none", "-o", f"{folder}/trace"]
        command = [*(tool if nsys else []), sys.executable, __file__, "--part", part, str(result)]
        subprocess.run(command, check=True, capture_output=True)
        return json.loads(result.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--part", nargs=2, help=argparse.SUPPRESS)
    if part := parser.parse_args().part:
        Path(part[1]).write_text(json.dumps(globals()[part[0]]()))
        return
    for title, baseline, target, results in (
        ("under nsys", "a pass-through mode", 3, measure("under_nsys", nsys=True)),
        ("no profiler", "no init()", 1.2, measure("unattached")),
    ):
        for kind, times in results.items():
            print(
                f"{title}, {kind} op: {times['marked']:.1f} µs against {times['baseline']:.1f} µs with "
                f"{baseline}: {times['marked'] / times['baseline']:.2f} times (target {target})"
            )
    readings = ", ".join(f"{megabytes:.0f}" for megabytes in measure("memory"))
    print(f"resident MB after each fifth of {MEMORY_OPS:,} ops: {readings}")


if __name__ == "__main__":
    main()
