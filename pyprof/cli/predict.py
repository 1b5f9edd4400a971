"""`pyprof predict`."""

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyprof.analysis.request import Request, Scenario
from pyprof.cli.options import (
    add_change_arguments,
    add_grouping_arguments,
    add_shared_arguments,
    pricing_options,
    request_of,
    scenario_of,
    summariser,
    tell_problems,
)
from pyprof.model.errors import UsageError
from pyprof.pretend.protocol import SECONDS, Extent

if TYPE_CHECKING:
    from pyprof.analysis.prediction.predicting import Prediction


def _is_script(word: str) -> bool:
    return word.endswith(".py") and not word.startswith("-")


def with_options_ended(argv: Sequence[str]) -> list[str]:
    """Whatever follows a script is the script's own."""
    for place, word in enumerate(argv):
        if word == "--":
            break
        if word == "-m":
            return [*argv[: place + 1], "--", *argv[place + 1 :]]
        if _is_script(word) and not (len(argv[place - 1]) > 3 and "--formulas".startswith(argv[place - 1])):
            return [*argv[:place], "--", *argv[place:]]
    return list(argv)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a trace, one per rank, or their folder or archive; or SCRIPT.py and its arguments",
    )
    add_change_arguments(parser)
    add_grouping_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print everything as JSON")
    script = parser.add_argument_group("for a script")
    script.add_argument(
        "-m", dest="is_module", action="store_true", help="FILE is a module, as after python -m"
    )
    script.add_argument("--gpus", type=int, default=1, metavar="N", help="run it as one rank of N")
    script.add_argument("--gpus-per-node", type=int, metavar="N", help="how many of them share a node")
    script.add_argument("--network", type=float, metavar="GBIT", help="a node's network, in Gbit/s")
    script.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="keep its tables in this .parquet file, which every command reads as it reads a trace",
    )
    script.add_argument("--skip", type=int, metavar="N", help="steps to leave out of the times first")
    script.add_argument(
        "--steps", type=int, metavar="M", help="steps to give the times of (default: some of the usual kind)"
    )
    script.add_argument(
        "--seconds",
        type=float,
        metavar="S",
        help=f"how long to run on after the first step, in search of the peak of memory (default: {SECONDS:g})",
    )
    script.add_argument(
        "--unprotected",
        action="store_true",
        help="run it even where the system cannot keep it from changing your files",
    )
    add_shared_arguments(parser, whole_timeline=True)


def run(args: argparse.Namespace) -> int:
    from pyprof.report.data.prediction import predictions_record
    from pyprof.report.text.page import Page
    from pyprof.report.text.prediction import render_predictions

    predict = _from_script if args.is_module or _is_script(args.files[0]) else _from_traces
    predictions = predict(args, request_of(args, (args.by,), args.per_step), scenario_of(args))
    code = tell_problems(predictions[0].measured, args.warnings)
    if args.json:
        print(json.dumps(predictions_record(predictions, args.top), indent=1))
    else:
        print(render_predictions(predictions, Page.for_stdout(), args.top))
    return code


def _from_traces(args: argparse.Namespace, request: Request, scenario: Scenario) -> list["Prediction"]:
    from pyprof.analysis.prediction.predicting import predict_on

    if args.unprotected or any(
        each is not None for each in (args.output, args.skip, args.steps, args.seconds)
    ):
        raise UsageError(
            "-o, --skip, --steps, --seconds and --unprotected are for a script; --step chooses a trace's steps"
        )
    return predict_on(summariser(args.files, args, asked_again=True), request, scenario, args.on)


def _from_script(args: argparse.Namespace, request: Request, scenario: Scenario) -> list["Prediction"]:
    from pyprof.parse.records.writing import check_output
    from pyprof.pipeline.files_read import files_read
    from pyprof.pipeline.pretending import predictions_of, pretend, save
    from pyprof.pretend.running import Script

    if args.output:
        check_output(args.output)
        if len(args.on) > 1:
            raise UsageError("-o keeps the tables of one GPU, so give one --on")
    extent = Extent(args.skip, args.steps, SECONDS if args.seconds is None else args.seconds)
    cluster = args.gpus, args.gpus_per_node, args.network
    script = Script(args.files[0], tuple(args.files[1:]), extent, args.unprotected, args.is_module, *cluster)
    pricing = pricing_options(args)
    captures = pretend(script, args.on, pricing)
    if args.output:
        save(captures[0], args.output, [*script.arguments, *files_read([], pricing, args.on)])
    return predictions_of(captures, request, scenario)
