"""`pyprof critical`."""

import argparse
import json
from dataclasses import replace

from pyprof.cli.options import (
    add_files_argument,
    add_grouping_arguments,
    add_shared_arguments,
    request_of,
    summariser,
    tell_problems,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files_argument(parser)
    add_grouping_arguments(parser)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--csv", action="store_true", help="print the groups as CSV")
    output.add_argument("--json", action="store_true", help="print everything as JSON")
    add_shared_arguments(parser, whole_timeline=True)


def run(args: argparse.Namespace) -> int:
    from pyprof.analysis.prediction.predicting import check_timed
    from pyprof.report.data.prediction import critical_record
    from pyprof.report.data.records import groups_csv
    from pyprof.report.sections.critical import CriticalSection
    from pyprof.report.text.page import Page
    from pyprof.report.text.summary import render_critical

    summary = summariser(args.files, args)(
        replace(request_of(args, (args.by,), args.per_step), critical=True, findings=False)
    )
    code = tell_problems(summary, args.warnings)
    check_timed(summary)
    if args.json:
        print(json.dumps(critical_record(summary, args.top), indent=1))
    elif args.csv:
        print(groups_csv(summary, args.top, CriticalSection), end="")
    else:
        print(render_critical(summary, Page.for_stdout(), args.top))
    return code
