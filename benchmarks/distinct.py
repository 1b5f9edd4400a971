"""Times `pyprof summary` on traces whose kernels all differ, in shape or in name, beside one of identical kernels.

    python benchmarks/distinct.py [--kernels N] [--repeats N]

The traces are made up: one op and one launch for each kernel, as torch.profiler writes them.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

GPU = {"id": 0, "name": "NVIDIA A100-SXM4-80GB", "numSms": 108, "computeMajor": 8, "computeMinor": 0}
KERNEL = "void cutlass::Kernel2<cutlass_80_tensorop_f16_s16816gemm_f16_{}x128_32x3_nn_align8>(Params)"
VARIANTS = ("identical", "shapes", "names", "generated")


def events(count: int, variant: str) -> Iterator[dict[str, Any]]:
    for number in range(count):
        rows = 64 + number if variant == "shapes" else 64
        kernel = KERNEL.format(64 + number if variant == "names" else 64)
        op = "aten::mm"
        if variant == "generated":  # torch.compile gives each kernel an op of the same name
            op = kernel = f"triton_poi_fused_add_mul_{number}"
        host, start = {"ph": "X", "pid": 1, "tid": 1}, 30 * number
        arguments = {
            "External id": number + 1,
            "Input Dims": [[rows, 64], [64, 128]],
            "Input type": ["c10::Half"] * 2,
            "Input Strides": [[64, 1], [128, 1]],
            "Concrete Inputs": ["", ""],
        }
        yield host | {"cat": "cpu_op", "name": op, "ts": start, "dur": 10, "args": arguments}
        link = {"External id": number + 1, "correlation": number + 1}
        yield host | {
            "cat": "cuda_runtime",
            "name": "cudaLaunchKernel",
            "ts": start + 2,
            "dur": 4,
            "args": link,
        }
        launch = link | {"device": 0, "stream": 7, "grid": [8, 1, 1], "block": [128, 1, 1]}
        gpu = {"ph": "X", "pid": 0, "tid": 7, "cat": "kernel"}
        yield gpu | {"name": kernel, "ts": start + 8, "dur": 25, "args": launch}


def write_trace(path: Path, count: int, variant: str) -> None:
    path.write_text(json.dumps({"deviceProperties": [GPU], "traceEvents": list(events(count, variant))}))


def seconds_to_summarise(path: Path) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pyprof", "summary", path], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{variant}.json") for variant in VARIANTS]
        for path in paths:
            write_trace(path, args.kernels, path.stem)
        turns = [[seconds_to_summarise(path) for path in paths] for _ in range(args.repeats)]
    medians = [statistics.median(times) for times in zip(*turns, strict=True)]
    for variant, seconds in zip(VARIANTS, medians, strict=True):
        print(f"{variant:<10} {seconds:6.2f} s  {seconds / medians[0]:4.1f} times")


if __name__ == "__main__":
    main()
