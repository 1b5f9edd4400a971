"""`pyprof memory`."""

import argparse
import json

from pyprof.analysis.request import MEMORY_KEYS, MemoryRequest, Request, Selection
from pyprof.cli.options import (
    add_capture_argument,
    add_files_argument,
    add_line_arguments,
    add_top_argument,
    add_workers_arguments,
    libraries_of,
    summariser,
    summary_of,
    tell_problems,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files_argument(parser)
    keys = f"{', '.join(MEMORY_KEYS)} (default: line)"
    parser.add_argument("--by", choices=MEMORY_KEYS, default="line", metavar="KEY", help=keys)
    add_top_argument(parser)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--csv", action="store_true", help="print the groups as CSV")
    output.add_argument("--json", action="store_true", help="print everything as JSON")
    device = parser.add_argument_group("device (default: the GPU with the highest peak, else the host)")
    one_kind = device.add_mutually_exclusive_group()
    one_kind.add_argument("--gpu", type=int, action="append", metavar="N", help="only this GPU")
    one_kind.add_argument("--host", action="store_true", help="the host's memory")
    add_line_arguments(parser)
    add_capture_argument(parser)
    add_workers_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from pyprof.report.data.memory_record import memory_csv, memory_record
    from pyprof.report.text.memory_explanation import render_memory
    from pyprof.report.text.page import Page

    memory = MemoryRequest((args.by,), host=args.host)
    selection = Selection(devices=tuple(args.gpu or ()), libraries=libraries_of(args))
    request = Request((), selection, memory=memory)
    summary = summariser(args.files, args)(request)
    code = tell_problems(summary)
    if args.json:
        print(json.dumps(memory_record(summary, args.by, args.top), indent=1))
    elif args.csv:
        print(memory_csv(summary, args.by, args.top), end="")
    else:
        print(render_memory(summary, Page.for_stdout(), args.by, args.top))
    return code


def run_with_summary(args: argparse.Namespace) -> int:
    """How `run --memory` ends. `args` are the summary's, and the trace is read once for both."""
    from pyprof.report.text.memory_explanation import render_memory
    from pyprof.report.text.page import Page
    from pyprof.report.text.summary import render

    summary = summary_of(args.files, args, (args.by,), memory=MemoryRequest())
    code = tell_problems(summary)
    print(render(summary, Page.for_stdout()), end="\n\n")
    print(render_memory(summary, Page.for_stdout(), "line"))
    return code
