"""`pyprof prof`: one priced row per kernel."""

import argparse
import sys

from pyprof.cli.messages import tell, tell_about
from pyprof.cli.options import add_pricing_arguments, pricing_options
from pyprof.model.errors import UsageError
from pyprof.report.text.columns import COLUMNS, DEFAULT, fit_widths, parse_keys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="a trace or the output of parse (default: stdin)"
    )
    parser.add_argument(
        "-c",
        dest="columns",
        default=DEFAULT,
        metavar="COLS",
        help=f"a comma list of columns, or all: {', '.join(COLUMNS)} (default: {DEFAULT})",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--csv", action="store_true", help="print CSV")
    mode.add_argument("-w", dest="width", type=int, metavar="WIDTH", help="print aligned lines of this width")
    mode.add_argument(
        "--explain",
        type=int,
        metavar="ROW",
        help="show the arguments, formula and assumptions of this Idx; pass --copies if the listing had it",
    )
    parser.add_argument("--copies", action="store_true", help="list memory copies and memsets too")
    add_pricing_arguments(parser)


def run(args: argparse.Namespace) -> int:
    keys = parse_keys(args.columns)
    widths = fit_widths(keys, args.width) if args.width else None
    if args.file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("name a FILE, or pipe the output of `pyprof parse` into this command")

    import polars as pl

    from pyprof.model.large.windows import filtered
    from pyprof.model.tables import COPY_KINDS
    from pyprof.parse.reading import read
    from pyprof.prof.hardware.roofline import WARNING_PREFIX
    from pyprof.prof.pricing import explain, price
    from pyprof.report.text.rows import Layout, cost_notes, table_text

    options = pricing_options(args)
    priced = price(read(args.file, captures=args.capture), options)
    if args.explain is None and not {"bound", "eff"} & set(keys):
        for message in [message for message in priced.warnings if message.startswith(WARNING_PREFIX)]:
            del priced.warnings[message]
    tell_about(priced)
    listed = priced.work.with_row_index("row")
    if not args.copies:
        listed = filtered(listed, ~pl.col("kind").is_in(COPY_KINDS))

    if args.explain is not None:
        if not 1 <= args.explain <= listed.height:
            raise UsageError(
                f"--explain {args.explain}: {priced.file} has {listed.height:,} rows, counted from 1"
            )
        print(explain(priced, listed["row"][args.explain - 1], options))
        return 0

    if listed.is_empty() and not priced.facts.empty:
        tell(f"{priced.file}: holds only memory copies and memsets; --copies lists them")
    for note in cost_notes(listed, keys):
        tell(note)
    for piece in table_text(listed, Layout(keys, args.csv, widths)):
        _write(piece)
    return 0


def _write(text: bytes) -> None:
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(text)
    else:  # a notebook's stream takes only text
        sys.stdout.write(text.decode())
