"""Times pyprof beside its baselines, as whole processes, on real traces that were made longer.

    python benchmarks/speed.py [--work FOLDER] [--repeats N] [--only NAME…]

It needs ../shared. `nsys stats` runs if nsys is on PATH. HolisticTraceAnalysis needs pandas 2, so it is
installed into an environment of its own in the work folder. Inputs are kept there (about 4 GB); no result is.
`ten_million` needs 20 GB more, and runs only if it is named.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from whole_processes import JSON_LOAD, PYPROF, SCAN, SHARED, Bench, Cost, bench_from, parser_for, run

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
# What pyprof does before it links or prices anything. No command can be quicker than these.
ONLY_READ_DATABASE = """
import pathlib, sys
from pyprof.parse.readers.cupti import database, nsys
with database.open_database(pathlib.Path(sys.argv[1]), "") as opened:
    nsys.read(opened, "")
"""
ONLY_DECODE_JSON = """
import sys
from pyprof.parse.readers.kineto.trace_json import TraceJson
from pyprof.parse.source import open_source
with open_source(sys.argv[1]) as source:
    for batch in TraceJson(source).batches():
        pass
"""
ONLY_LIBRARIES = "import adbc_driver_sqlite, msgspec, numpy, polars, rich.table, yaml"
HOLISTIC = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir="/")
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
"""


def summary(path: Path) -> Callable[[], Cost]:
    return lambda: run([*PYPROF, "summary", path])


def script(code: str, path: Path, python: object = sys.executable) -> Callable[[], Cost]:
    return lambda: run([python, "-c", code, path])


def million(bench: Bench) -> None:
    trace = bench.repeated("nsys/transformer-train-a100.sqlite", 274)
    contestants = {"scan": script(SCAN, trace), "pyprof summary": summary(trace)}
    contestants["only reading its tables"] = script(ONLY_READ_DATABASE, trace)
    contestants["pyprof critical"] = partial(run, [*PYPROF, "critical", trace])
    contestants["pyprof report"] = partial(run, [*PYPROF, "report", trace, "-o", "-"])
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

    contestants = {"scan": script(SCAN, trace), "parse, then prof --csv": both}
    contestants["only reading its tables"] = script(ONLY_READ_DATABASE, trace)
    contestants["only the libraries"] = script(ONLY_LIBRARIES, trace)
    bench.compare(f"{trace.name}: 102,795 kernels", contestants)


def json_trace(bench: Bench) -> None:
    trace = bench.repeated("kineto/resnet18-train-mi300.json.gz", 20)
    python = bench.work / "holistic/bin/python"
    if not python.with_name("installed").exists():
        run([sys.executable, "-m", "venv", python.parents[1]])
        run([python, "-m", "pip", "install", "HolisticTraceAnalysis", "pandas>=2,<3"])
        python.with_name("installed").touch()
    contestants = {"json.load": script(JSON_LOAD, trace), "pyprof summary": summary(trace)}
    contestants["only decoding its JSON"] = script(ONLY_DECODE_JSON, trace)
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


def ten_million(bench: Bench) -> None:
    once, ten_times = (bench.repeated("nsys/transformer-train-a100.sqlite", times) for times in (274, 2740))
    bench.compare(
        "a million kernels, and ten million", {"once": summary(once), "ten times": summary(ten_times)}
    )


def start_up(bench: Bench) -> None:
    trace = SHARED / "corpus/nsys/transformer-train-a100.sqlite"
    contestants = {"import polars": script("import polars", trace), "pyprof summary": summary(trace)}
    contestants["only the libraries"] = script(ONLY_LIBRARIES, trace)
    bench.compare(
        f"{trace.name}: 3,655 kernels", contestants | {"pyprof --help": partial(run, [*PYPROF, "--help"])}
    )


def streams(bench: Bench) -> None:
    traces = {
        f"{count} streams": bench.made_up(f"streams-{count}.json", 100_000, f"--streams={count}")
        for count in (4, 400)
    }
    contestants = {name: partial(run, [*PYPROF, "critical", trace]) for name, trace in traces.items()}
    bench.compare("pyprof critical: 100,000 made-up kernels that wait for each other", contestants)


def main() -> None:
    usual = (million, nsys_stats, pipeline, json_trace, large_json, allocations, start_up, streams)
    cases = {case.__name__: case for case in (*usual, ten_million)}
    parser = parser_for(__doc__, repeats=3)
    default = [case.__name__ for case in usual]
    parser.add_argument(
        "--only", nargs="+", choices=cases, default=default, metavar="NAME", help=", ".join(cases)
    )
    args = parser.parse_args()
    bench = bench_from(args)
    for name in args.only:
        cases[name](bench)


if __name__ == "__main__":
    main()
