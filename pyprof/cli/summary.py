"""`pyprof summary`."""

import argparse
import json

from pyprof.cli.options import (
    add_files_argument,
    add_grouping_arguments,
    add_shared_arguments,
    summary_of,
    tell_problems,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files_argument(parser)
    add_grouping_arguments(parser)
    parser.add_argument(
        "--findings", action="store_true", help="explain every finding, and cut nothing to fit the screen"
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--csv", action="store_true", help="print the groups as CSV")
    output.add_argument("--json", action="store_true", help="print everything as JSON")
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from pyprof.report.data.records import groups_csv, summary_record
    from pyprof.report.text.page import Page
    from pyprof.report.text.summary import render

    summary = summary_of(args.files, args, (args.by,), args.per_step)
    code = tell_problems(summary, args.warnings)
    if args.json:
        print(json.dumps(summary_record(summary, args.top), indent=1))
    elif args.csv:
        print(groups_csv(summary, args.top), end="")
    else:
        print(render(summary, Page.for_stdout(), args.top, args.findings))
    return code
