"""`pyprof report`: one HTML file that works offline."""

import argparse
from itertools import chain

from pyprof.cli import predict
from pyprof.cli.messages import tell
from pyprof.cli.options import (
    add_change_arguments,
    add_files_argument,
    add_shared_arguments,
    pricing_options,
    request_of,
    scenario_of,
    summariser,
    tell_problems,
)
from pyprof.model.errors import UsageError
from pyprof.model.output import is_stdout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files_argument(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="such as report.html; - is stdout"
    )
    parser.add_argument(
        "--per-step",
        action="store_true",
        help="open on one mean step, however little of the work is in steps",
    )
    parser.add_argument("--trials", metavar="FILE", help="also show these results of `pyprof try --json`")
    add_change_arguments(parser, "changes whose prediction the report also shows")
    predict.add_planning_arguments(parser)
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> int:
    code = _of_a_script(args) if predict.is_for_a_script(args) else _of_traces(args)
    if not is_stdout(args.output):
        tell(f"wrote {args.output}")
    return code


def _of_a_script(args: argparse.Namespace) -> int:
    from pyprof.api.writing import write_script_page
    from pyprof.pipeline.pretending import look_ahead

    if args.trials:
        raise UsageError(
            "trials are measured, so --trials goes with a trace and not with a script's prediction"
        )
    question = predict.question_of(args, "op")
    outlook = write_script_page(args.output, question, lambda: look_ahead(question, tell))
    return predict.tell_about_outlook(outlook, args.warnings)


def _of_traces(args: argparse.Namespace) -> int:
    from pyprof.api.writing import write_report
    from pyprof.model.trial_results import read_results
    from pyprof.pipeline.files_read import files_read

    stated = predict.stated_for_traces(args)
    predicts = bool(args.on or args.faster or args.fix or any(stated))
    summary = write_report(
        args.output,
        chain(files_read(args.files, pricing_options(args), args.on), filter(None, [args.trials])),
        lambda: summariser(args.files, args, asked_again=predicts),
        request_of(args, ("op",), args.per_step),
        scenario_of(args),
        args.on,
        stated,
        read_results(args.trials) if args.trials else None,
    )
    return tell_problems(summary, args.warnings)
