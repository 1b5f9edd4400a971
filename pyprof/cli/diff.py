"""`pyprof diff`."""

import argparse
import json
import math

from pyprof.analysis.request import KEYS
from pyprof.cli.messages import tell
from pyprof.cli.options import (
    add_by_argument,
    add_shared_arguments,
    add_top_argument,
    summary_of,
    tell_problems,
)

REGRESSION = 3
_KEYS = tuple(key for key in KEYS if key not in ("step", "rank"))


def _percentage(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage, such as 5")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side in ("old", "new"):
        parser.add_argument(
            side, metavar=side.upper(), help="a trace; or a folder or quoted pattern of ranks, or of runs"
        )
    add_by_argument(parser, _KEYS)
    add_top_argument(parser)
    parser.add_argument(
        "--fail-over",
        type=_percentage,
        metavar="PERCENT",
        help=f"exit {REGRESSION} if the step is more than this much slower, and beyond noise",
    )
    parser.add_argument(
        "--fail-over-memory",
        type=_percentage,
        metavar="PERCENT",
        help=f"exit {REGRESSION} if the peak of allocated memory is more than this much higher",
    )
    for name, what in {"flops": "FLOPs", "bytes": "bytes", "kernels": "number of kernels"}.items():
        about = f"exit {REGRESSION} if a step's {what} grew by more than this"
        parser.add_argument(f"--fail-over-{name}", type=_percentage, metavar="PERCENT", help=about)
    parser.add_argument(
        "--fail-on-new-finding",
        action="store_true",
        help=f"exit {REGRESSION} if only the new run has a finding",
    )
    parser.add_argument("--json", action="store_true", help="print everything as JSON")
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from pyprof.analysis.comparison.diff import compare
    from pyprof.analysis.comparison.gate import Limits
    from pyprof.analysis.comparison.memory_diff import BY_KIND
    from pyprof.report.data.records import diff_record
    from pyprof.report.text.diff import outcome, regression_texts, render_diff, unchecked_texts
    from pyprof.report.text.page import Page

    paths = (args.old, args.new)
    diff = compare(
        lambda side, per_step: summary_of(
            [paths[side]], args, (args.by,), per_step, noise=True, memory=BY_KIND
        )
    )
    code = max(tell_problems(side.summary, args.warnings) for side in (diff.old, diff.new))
    counts = (args.fail_over_flops, args.fail_over_bytes, args.fail_over_kernels)
    limits = Limits(args.fail_over, args.fail_over_memory, *counts, args.fail_on_new_finding)
    regressions, unchecked = regression_texts(diff, limits), unchecked_texts(diff, limits)
    if args.json:
        print(json.dumps(diff_record(diff, limits, args.top), indent=1))
    else:
        print(render_diff(diff, Page.for_stdout(), args.top))
    for text in regressions:
        tell(f"regression: {text}")
    for text in unchecked:
        tell(f"error: {text}")
    if unchecked:
        return 1
    if args.fail_over is not None and diff.is_over(args.fail_over) and not diff.exceeds(args.fail_over):
        more = "runs" if diff.new.runs > 1 else "steps"
        tell(f"warning: {outcome(diff)}; record more {more} to hold a limit of {args.fail_over:g}%")
    return code or (REGRESSION if regressions else 0)
