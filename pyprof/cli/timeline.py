"""`pyprof timeline`: a Chrome trace with each kernel's op, module and cost."""

import argparse

from pyprof.cli.messages import tell, tell_about
from pyprof.cli.options import add_pricing_arguments, pricing_options
from pyprof.model.output import is_stdout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a trace or the output of parse")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="such as timeline.json, or timeline.json.gz; - is stdout",
    )
    add_pricing_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from pyprof.api.writing import write_timeline_file
    from pyprof.parse.reading import read
    from pyprof.pipeline.files_read import files_read
    from pyprof.prof.pricing import price

    options = pricing_options(args)
    priced = write_timeline_file(
        args.output,
        files_read([args.file], options),
        lambda: price(read(args.file, captures=args.capture), options),
    )
    tell_about(priced)
    if priced.work["start"].has_nulls():
        tell(f"warning: {priced.file}: has no start times, so its work is laid end to end, without gaps")
    if not is_stdout(args.output):
        tell(f"wrote {args.output}; open it in Perfetto (ui.perfetto.dev)")
    return 0
