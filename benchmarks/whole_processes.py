"""Times commands as whole processes, by turns, and keeps the inputs that were made for them."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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

    def made_up(self, name: str, kernels: int, *options: str) -> Path:
        writer = Path(__file__).with_name("made_up.py")
        return self.made(name, lambda path: run([sys.executable, writer, path, kernels, *options]))

    def by_turns(self, contestants: dict[str, Callable[[], Cost]]) -> dict[str, Cost]:
        """Each one's median time and highest peak. They take turns, so a slow spell of the machine hits all alike."""
        rounds = [{name: measure() for name, measure in contestants.items()} for _ in range(self.repeats)]
        return {
            name: Cost(
                statistics.median(costs[name].seconds for costs in rounds),
                max(costs[name].megabytes for costs in rounds),
            )
            for name in contestants
        }

    def compare(self, title: str, contestants: dict[str, Callable[[], Cost]]) -> None:
        """Prints each one's cost, and its time as a multiple of the first one's."""
        costs = self.by_turns(contestants)
        first = next(iter(costs.values()))
        print(f"\n{title}")
        for name, cost in costs.items():
            print(f"  {name:<24}{cost!s:>22}{cost.seconds / first.seconds:>8.2f}×", flush=True)


def parser_for(description: str | None, repeats: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "pyprof-benchmarks"))
    parser.add_argument("--repeats", type=int, default=repeats)
    return parser


def bench_from(args: argparse.Namespace) -> Bench:
    if not SHARED.is_dir():
        sys.exit(f"the benchmarks need the real captures in {SHARED}")
    # An installed package is compiled. A clone may not be, and would then be compiled again in every run.
    run([sys.executable, "-m", "compileall", "-q", Path(__file__).parents[1] / "pyprof"])
    return Bench(args.work.resolve(), args.repeats)
