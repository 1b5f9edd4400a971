"""Times pyprof beside its baselines, as whole processes, on real traces that were made longer.

    python benchmarks/speed.py [--work FOLDER] [--repeats N] [--only NAME…]

It needs ../shared. `nsys stats` runs if nsys is on PATH. HolisticTraceAnalysis needs pandas 2, so it is
installed into an environment of its own in the work folder. Inputs are kept there (about 9 GB); no result is.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
PYPROF = [sys.executable, "-m", "pyprof"]

SCAN = """
import sqlite3, sys
database = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
for query in (
    "start, end, deviceId, streamId, correlationId, globalPid, demangledName, gridX, gridY, gridZ,"
    " blockX, blockY, blockZ FROM CUPTI_ACTIVITY_KIND_KERNEL",
    "start, end, globalTid, correlationId FROM CUPTI_ACTIVITY_KIND_RUNTIME",
    "start, end, globalTid, text, textId FROM NVTX_EVENTS",
):
    for row in database.execute("SELECT " + query):
        pass
"""
JSON_LOAD = "import json, os, sys; json.load(open(sys.argv[1])); os._exit(0)"
ONLY_MEMORY = """
import gzip, json, sys
events = [event for event in json.load(gzip.open(sys.argv[1]))["traceEvents"] if event.get("name") == "[memory]"]
span = events[-1]["ts"] - events[0]["ts"] + 1_000_000
with open(sys.argv[2], "w") as file:
    file.write('{"traceEvents": [')
    for copy in range(36):
        texts = (json.dumps(each | {"ts": each["ts"] + copy * span}) for each in events)
        file.write(("," if copy else "") + ",".join(texts))
    file.write("]}")
"""
HOLISTIC = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir="/")
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
"""

Command = Sequence[object]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def run(command: Command, output: Path | str = os.devnull) -> Cost:
    with open(output, "wb") as stdout, tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            stderr.seek(0)
            sys.exit(f"{command} failed:\n{stderr.read().decode()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)


class Bench:
    def __init__(self, work: Path, repeats: int) -> None:
        self.work, self.repeats = work, repeats
        work.mkdir(parents=True, exist_ok=True)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self.work / name
        if not path.exists():
            unfinished = path.with_name(f"partial-{name}")
            make(unfinished)
            unfinished.rename(path)
        return path

    def repeated(self, source: str, times: int) -> Path:
        original = SHARED / "corpus" / source
        stem, _, suffix = original.name.removesuffix(".gz").rpartition(".")

        def make(path: Path) -> None:
            if suffix in ("dict", "log"):
                with path.open("wb") as stream:  # a child's peak memory starts from this process's
                    stream.writelines([original.read_bytes()] * times)
            else:
                run([sys.executable, SHARED / "tools/repeat_trace.py", original, times, path])

        return self.made(f"{stem}-x{times}.{suffix}", make)

    def compare(self, title: str, contestants: dict[str, Callable[[], Cost]]) -> None:
        """Takes turns, so that a slow spell of the machine hits all alike. Ratios are to the first one."""
        rounds = [{name: measure() for name, measure in contestants.items()} for _ in range(self.repeats)]
        print(f"\n{title}", flush=True)
        first = None
        for name in contestants:
            cost = Cost(
                statistics.median(costs[name].seconds for costs in rounds),
                max(costs[name].megabytes for costs in rounds),
            )
            first = first or cost
            print(f"  {name:<24}{cost!s:>22}{cost.seconds / first.seconds:>8.2f}×", flush=True)


def summary(path: Path) -> Callable[[], Cost]:
    return lambda: run([*PYPROF, "summary", path])


def script(code: str, path: Path, python: object = sys.executable) -> Callable[[], Cost]:
    return lambda: run([python, "-c", code, path])


def million(bench: Bench) -> None:
    trace = bench.repeated("nsys/transformer-train-a100.sqlite", 274)
    contestants = {"scan": script(SCAN, trace), "pyprof summary": summary(trace)}
    contestants["pyprof critical"] = partial(run, [*PYPROF, "critical", trace])
    bench.compare(f"{trace.name}: 1,001,470 kernels", contestants)


def nsys_stats(bench: Bench) -> None:
    trace = bench.repeated("nsys/transformer-train-a100.sqlite", 28)

    def stats() -> Cost:
        # nsys may write indexes into its input, so each run gets a fresh copy.
        fresh = shutil.copyfile(trace, bench.work / "for-nsys.sqlite")
        return run(["nsys", "stats", "-r", "nvtx_kern_sum", fresh])

    peers = {"nsys stats": stats} if shutil.which("nsys") else {}
    bench.compare(
        f"{trace.name}: 102,340 kernels",
        {"pyprof summary": summary(trace), "scan": script(SCAN, trace), **peers},
    )


def pipeline(bench: Bench) -> None:
    trace, records = bench.repeated("nsys/cnn-train-no-sizes.sqlite", 11), bench.work / "net.dict"

    def both() -> Cost:
        stages = run([*PYPROF, "parse", trace], records), run([*PYPROF, "prof", "--csv", records])
        return Cost(sum(stage.seconds for stage in stages), max(stage.megabytes for stage in stages))

    bench.compare(
        f"{trace.name}: 102,795 kernels", {"scan": script(SCAN, trace), "parse, then prof --csv": both}
    )


def json_trace(bench: Bench) -> None:
    trace = bench.repeated("kineto/resnet18-train-mi300.json.gz", 20)
    python = bench.work / "holistic/bin/python"
    if not python.with_name("installed").exists():
        run([sys.executable, "-m", "venv", python.parents[1]])
        run([python, "-m", "pip", "install", "HolisticTraceAnalysis", "pandas>=2,<3"])
        python.with_name("installed").touch()
    contestants = {"json.load": script(JSON_LOAD, trace), "pyprof summary": summary(trace)}
    bench.compare(
        f"{trace.name}: 180 MB", contestants | {"HolisticTraceAnalysis": script(HOLISTIC, trace, python)}
    )


def large_json(bench: Bench) -> None:
    trace = bench.repeated("kineto/resnet18-train-mi300.json.gz", 224)
    bench.compare(f"{trace.name}: {trace.stat().st_size / 1e9:.2f} GB", {"pyprof summary": summary(trace)})


def allocations(bench: Bench) -> None:
    """A real trace's `[memory]` events, alone and among its other events."""
    source = SHARED / "corpus/memory/train-many-allreduces.json.gz"
    alone = bench.made(
        "allocations.json", lambda path: run([sys.executable, "-c", ONLY_MEMORY, source, path])
    )
    among = bench.repeated("memory/train-many-allreduces.json.gz", 12)
    for title, trace in (
        ("1,008,360 allocation events", alone),
        ("336,120 among the rest of a trace", among),
    ):
        memory = [*PYPROF, "memory", trace]
        bench.compare(title, {"json.load": script(JSON_LOAD, trace), "pyprof memory": partial(run, memory)})


def scaling(bench: Bench) -> None:
    sources = {
        "Nsight Systems": ("nsys/cnn-train-no-sizes.sqlite", 11),
        "nvprof": ("nvprof/language-model.sql", 200),
        "torch.profiler": ("kineto/resnet18-train-mi300.json.gz", 20),
        "oneDNN": ("onednn/unet-hang-v2.6.log", 5000),
        "PyProf's .dict": ("dict/language-model.dict", 200),
    }
    pairs = {
        name: [bench.repeated(file, size * factor) for factor in (1, 10)]
        for name, (file, size) in sources.items()
    }
    for suffix in (".dict", ".jsonl", ".parquet"):
        pairs[suffix] = [
            bench.made(
                trace.stem + suffix, lambda path, trace=trace: run([*PYPROF, "parse", trace, "-o", path])
            )
            for trace in pairs["Nsight Systems"]
        ]
    for name, (small, large) in pairs.items():
        bench.compare(
            f"{name}: {small.name}, and ten times that", {"once": summary(small), "ten times": summary(large)}
        )


def start_up(bench: Bench) -> None:
    bench.compare(
        "start-up",
        {
            "python": lambda: run([sys.executable, "-c", ""]),
            "pyprof --help": lambda: run([*PYPROF, "--help"]),
        },
    )


def main() -> None:
    cases = {
        case.__name__: case
        for case in (million, nsys_stats, pipeline, json_trace, large_json, allocations, scaling, start_up)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "pyprof-benchmarks"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--only", nargs="+", choices=cases, default=list(cases), metavar="NAME", help=", ".join(cases)
    )
    args = parser.parse_args()
    if not SHARED.is_dir():
        sys.exit(f"the benchmarks need the real captures in {SHARED}")
    bench = Bench(args.work.resolve(), args.repeats)
    for name in args.only:
        cases[name](bench)


if __name__ == "__main__":
    main()
