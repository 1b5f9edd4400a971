"""`pyprof parse`: a trace's work as records."""

import argparse
import sys

from pyprof.cli.messages import tell, tell_about
from pyprof.cli.options import add_capture_argument
from pyprof.model.output import is_stdout
from pyprof.prof.options import PricingOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a trace, a log or records, compressed or not; - is stdin"
    )
    parser.add_argument("--copies", action="store_true", help="list copies and memsets too")
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="OUT",
        help="a .dict, .jsonl or .parquet file (default: -, which is .dict on stdout)",
    )
    add_capture_argument(parser)


def run(args: argparse.Namespace) -> int:
    from pyprof.model.tables import COPY_KINDS
    from pyprof.parse.reading import read
    from pyprof.parse.records import writing as records
    from pyprof.pipeline.files_read import files_read

    if not is_stdout(args.output):
        records.check_output(args.output)
    capture = read(args.file, captures=args.capture)
    tell_about(capture)
    if is_stdout(args.output):
        records.write_text(capture, sys.stdout.buffer, ".dict", args.copies)
    else:
        inputs = files_read([args.file], PricingOptions(captures=tuple(args.capture)))
        records.write(capture, args.output, args.copies, inputs)
    if len(capture.captured) and not capture.work["replayed"].any():
        tell(f"warning: {capture.file}: records don't hold its captured graphs, so keep it for --capture")
    counts = dict(capture.work["kind"].value_counts(sort=True).rows())
    if counts:
        found = ", ".join(
            f"{count:,} {kind}"
            for kind, count in sorted(counts.items(), key=lambda item: item[0] in COPY_KINDS)
        )
        listed = args.copies or args.output.endswith(".parquet") or not counts.keys() & set(COPY_KINDS)
        tell(
            f"{capture.file}: found {found} rows{'' if listed else '; --copies lists copies and memsets too'}"
        )
    return 0
