"""`pyprof try`: measure fixes on the script itself."""

import argparse
import os
from dataclasses import replace

from pyprof.cli.messages import tell
from pyprof.cli.programs import add_program_arguments, program_of
from pyprof.launch.plan import StepChoice
from pyprof.model.errors import UsageError
from pyprof.model.output import is_stdout
from pyprof.recording.rank_files import rank_and_size

_INTERRUPTED = 130


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fix",
        action="append",
        default=[],
        metavar="NAME",
        help="try only this fix, such as workers or compile; may be repeated (default: all that may gain)",
    )
    parser.add_argument("--skip", type=int, metavar="N", help="steps to warm up for (default: 3 or more)")
    parser.add_argument(
        "--steps", type=int, metavar="M", help="steps to time in each run (default: by their length)"
    )
    parser.add_argument(
        "--seconds",
        type=float,
        metavar="S",
        help="how long the search may take (default: about 150; no limit with --fix)",
    )
    parser.add_argument("--json", action="store_true", help="print everything as JSON")
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="also write the HTML report, such as report.html"
    )
    parser.add_argument(
        "--unprotected",
        action="store_true",
        help="run it even where the system cannot keep it from changing your files",
    )
    add_program_arguments(parser)


def run(args: argparse.Namespace) -> int:
    program, choice = replace(program_of(args, "try"), ranks=_ranks()), StepChoice(args.skip, args.steps)
    if program.ranks and os.environ["LOCAL_RANK"] != "0":
        return 0  # Rank 0 starts all the ranks of each trial, so there is one search and one result.
    if args.output and is_stdout(args.output):
        raise UsageError("the results go to stdout, so -o needs the name of a file")

    from pyprof.api.trying import try_and_report
    from pyprof.model.trial_results import encode_results
    from pyprof.report.text.page import Page
    from pyprof.report.text.trials import render_trials
    from pyprof.trials.trying import Job

    job = Job(program, tuple(args.fix), choice, args.seconds, args.unprotected)
    with try_and_report(job, args.output) as results:
        print(encode_results(results) if args.json else render_trials(results, Page.for_stdout()))
    if args.output:
        tell(f"wrote {args.output}")
    return _INTERRUPTED if results.interrupted else 0


def _ranks() -> int | None:
    """How many ranks torchrun has started, if it started this process."""
    size, local_size = os.environ.get("WORLD_SIZE", ""), os.environ.get("LOCAL_WORLD_SIZE", "")
    if size.isdecimal() and size == local_size and "LOCAL_RANK" in os.environ:
        return int(size)
    if rank_and_size():
        raise UsageError(
            "trials run on one machine: torchrun --standalone --nproc-per-node N -m pyprof try SCRIPT"
        )
    return None
