"""Times every command and Python call that reads traces, on each format and on many ranks, against a bare read.

    python benchmarks/everything.py [--kernels N] [--inputs NAME…] [--uses NAME…] [--repeats N] [--work FOLDER]

Each input is timed at N kernels and at ten times that. Most are made up, with varied shapes and names. The rest are
real files from ../shared, which are repeated where that is possible. The worst gap is printed first.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from made_up import Training, write
from whole_processes import JSON_LOAD, PYPROF, SCAN, SHARED, Bench, Cost, bench_from, parser_for, run

MOST_OF_SUMMARY, MOST_GROWTH = 2, 12
KERNELS_OF_A_RANK = 2_500

_NVPROF_SCAN = """
import sqlite3, sys
database = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
    for row in database.execute(f"SELECT * FROM {table}"):
        pass
"""
_EACH_LINE = "import ast, json, sys\nfor line in open(sys.argv[1]): {}(line)"
_EACH_FILE = (
    "import json, pathlib, sys\nfor file in pathlib.Path(sys.argv[1]).iterdir(): json.load(file.open())"
)
_PARQUET = "import polars, sys; polars.read_parquet(sys.argv[1])"
_GZIPPED_JSON = "import gzip, json, sys; json.load(gzip.open(sys.argv[1]))"

TRACE, OUT = "{trace}", "{out}"
_COMMANDS = {
    "summary": ["summary", TRACE],
    "summary --by shape": ["summary", "--by", "shape", "--json", TRACE],
    "critical": ["critical", TRACE],
    "memory": ["memory", TRACE],
    "predict": ["predict", "--on", "H100 SXM", TRACE],
    "diff": ["diff", TRACE, TRACE],
    "report": ["report", TRACE, "-o", "-"],
    "timeline": ["timeline", TRACE, "-o", "-"],
    "parse": ["parse", TRACE],
    "prof": ["prof", "--csv", TRACE],
}
_CALLS = {
    "load": "",
    "load.rows": ".rows",
    "load.summary": ".summary('shape').groups",
    "load.critical": ".critical().to_dict()",
    "load.memory": ".memory().to_dict()",
    "load.predict": ".predict(on='H100 SXM').to_dict()",
    "load.report": ".report(sys.argv[2] + '.html')",
    "load.timeline": ".timeline(sys.argv[2] + '.json')",
}
_PYTHON = [sys.executable, "-W", "ignore", "-c"]
USES = {
    **{name: [*PYPROF, *words] for name, words in _COMMANDS.items()},
    **{
        name: [*_PYTHON, f"import pyprof, sys; pyprof.load(sys.argv[1]){call}", TRACE, OUT]
        for name, call in _CALLS.items()
    },
    "pyprof.diff": [*_PYTHON, "import pyprof, sys; pyprof.diff(sys.argv[1], sys.argv[1]).to_dict()", TRACE],
}
_READS_TWICE = ("diff", "pyprof.diff")
_OF_MEMORY = ("memory", "load.memory")
_OF_ONE_FILE = ("parse", "prof", "timeline", "load.timeline")
_OF_START_TIMES = ("critical", "predict", "load.critical", "load.predict")


class Input(NamedTuple):
    make: Callable[[Bench, int], Path]  # of about so many kernels
    bare_read: str
    lacks: tuple[str, ...] = ()  # the uses that it can't serve
    grows: bool = True


def _made_up(suffix: str, bench: Bench, kernels: int) -> Path:
    return bench.made_up(f"varied-{kernels}{suffix}", kernels)


def _records(suffix: str, bench: Bench, kernels: int) -> Path:
    trace = _made_up(".json", bench, kernels)
    return bench.made(trace.stem + suffix, lambda path: run([*PYPROF, "parse", trace, "-o", path]))


def _repeated(file: str, rows: int, bench: Bench, kernels: int) -> Path:
    return bench.repeated(file, max(kernels // rows, 1))


def _ranks(bench: Bench, kernels: int) -> Path:
    count = max(kernels // KERNELS_OF_A_RANK, 2)

    def make(folder: Path) -> None:
        folder.mkdir()
        for rank in range(count):
            write(folder / f"rank{rank}.json", Training(rank=rank, ranks=count), KERNELS_OF_A_RANK)

    return bench.made(f"varied-{count}-ranks", make)


def _as_it_is(pattern: str, bench: Bench, kernels: int) -> Path:
    return max((SHARED / "corpus").glob(pattern), key=lambda file: file.stat().st_size)


_LITERALS, _UNTIMED = _EACH_LINE.format("ast.literal_eval"), (*_OF_MEMORY, *_OF_START_TIMES)
INPUTS = {
    "nsys": Input(partial(_made_up, ".sqlite"), SCAN, _OF_MEMORY),
    "nvprof": Input(partial(_made_up, ".sql"), _NVPROF_SCAN, (*_OF_MEMORY, "predict", "load.predict")),
    "torch": Input(partial(_made_up, ".json"), JSON_LOAD),
    "ranks": Input(_ranks, _EACH_FILE, _OF_ONE_FILE),
    "dict": Input(partial(_records, ".dict"), _LITERALS),
    "jsonl": Input(partial(_records, ".jsonl"), _EACH_LINE.format("json.loads")),
    "parquet": Input(partial(_records, ".parquet"), _PARQUET),
    "pyprof3": Input(partial(_repeated, "dict/language-model.dict", 500), _LITERALS, _UNTIMED),
    "onednn": Input(
        partial(_repeated, "onednn/unet-hang-v2.6.log", 20), _EACH_LINE.format("str.split"), _UNTIMED
    ),
    "rocprof": Input(partial(_as_it_is, "rocprof/*.json.gz"), _GZIPPED_JSON, _OF_MEMORY, grows=False),
}


class Result(NamedTuple):
    use: str
    input: str
    cost: Cost
    of_read: float
    memory_of_read: float
    of_summary: float
    growth: float | None  # from a tenth of the input

    def __str__(self) -> str:
        growth = "" if self.growth is None else f"{self.growth:.1f}"
        return (
            f"{self.use:<20}{self.input:<32}{self.cost.seconds:>8.2f}{self.cost.megabytes:>7.0f}"
            f"{self.of_read:>11.2f}{self.memory_of_read:>11.1f}{self.of_summary:>10.2f}{growth:>10}"
        )


def _costs(bench: Bench, trace: Path, given: Input, uses: list[str]) -> dict[str, Cost]:
    filled = {TRACE: trace, OUT: bench.work / "output"}
    commands = {"read": [sys.executable, "-c", given.bare_read, trace]}
    commands |= {
        use: [filled.get(word, word) for word in USES[use]] for use in uses if use not in given.lacks
    }
    return bench.by_turns({name: partial(run, command) for name, command in commands.items()})


def results_for(bench: Bench, given: Input, kernels: int, uses: list[str]) -> list[Result]:
    results, smaller = [], dict[str, Cost]()
    for size in (kernels, 10 * kernels) if given.grows else (kernels,):
        trace = given.make(bench, size)
        print(f"timing {trace.name}", file=sys.stderr)
        costs = _costs(bench, trace, given, uses)
        read = costs.pop("read")
        for use, cost in costs.items():
            seconds = cost.seconds / (2 if use in _READS_TWICE else 1)
            ratios = (
                seconds / read.seconds,
                cost.megabytes / read.megabytes,
                seconds / costs["summary"].seconds,
            )
            growth = cost.seconds / smaller[use].seconds if smaller else None
            results.append(Result(use, trace.name, cost, *ratios, growth))
        smaller = costs
    return results


def main() -> None:
    parser = parser_for(__doc__, repeats=1)
    parser.add_argument("--kernels", type=int, default=10_000)
    for option, names in (("--inputs", INPUTS), ("--uses", USES)):
        parser.add_argument(
            option, nargs="+", choices=names, default=list(names), metavar="NAME", help=", ".join(names)
        )
    args = parser.parse_args()
    bench, uses = bench_from(args), list(dict.fromkeys(["summary", *args.uses]))
    results = [each for name in args.inputs for each in results_for(bench, INPUTS[name], args.kernels, uses)]
    print(f"{'use':<20}{'input':<32} seconds     MB  time/read    MB/read  /summary  /a tenth")
    print(*sorted(results, key=lambda each: -each.of_read), sep="\n")
    slow = [each for each in results if each.of_summary > MOST_OF_SUMMARY or (each.growth or 0) > MOST_GROWTH]
    print(
        f"\n{len(slow)} of {len(results)} take over {MOST_OF_SUMMARY} times a summary, or grow over {MOST_GROWTH}-fold"
    )
    print(*sorted(slow, key=lambda each: -each.of_summary), sep="\n")


if __name__ == "__main__":
    main()
