"""`pyprof predict`."""

import argparse
import json
from collections.abc import Sequence

from pyprof.analysis.request import Scenario
from pyprof.cli.messages import tell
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


def _is_script(word: str) -> bool:
    return word.endswith(".py") and not word.startswith("-")


def with_options_ended(argv: Sequence[str]) -> list[str]:
    """Whatever follows a script is the script's own."""
    for place, word in enumerate(argv):
        if word == "--":
            break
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
    scenario = scenario_of(args)
    if _is_script(args.files[0]):
        return _run_script(args, scenario)
    if args.unprotected or (args.skip, args.steps, args.seconds) != (None, None, None):
        raise UsageError(
            "--skip, --steps, --seconds and --unprotected are for a script; --step chooses a trace's"
        )

    from pyprof.analysis.prediction.predicting import predict_on
    from pyprof.report.data.prediction import predictions_record
    from pyprof.report.text.page import Page
    from pyprof.report.text.prediction import render_predictions

    request = request_of(args, (args.by,), args.per_step)
    predictions = predict_on(summariser(args.files, args, asked_again=True), request, scenario, args.on)
    code = tell_problems(predictions[0].measured)
    if args.json:
        print(json.dumps(predictions_record(predictions, args.top), indent=1))
    else:
        print(render_predictions(predictions, Page.for_stdout(), args.top))
    return code


def _run_script(args: argparse.Namespace, scenario: Scenario) -> int:
    from pyprof.pipeline.script_prediction import predict_script
    from pyprof.pretend.running import Script
    from pyprof.report.data.script_prediction import script_record
    from pyprof.report.text.page import Page
    from pyprof.report.text.script_prediction import render_script

    extent = Extent(args.skip, args.steps, SECONDS if args.seconds is None else args.seconds)
    script = Script(args.files[0], tuple(args.files[1:]), extent, args.unprotected)
    request = request_of(args, (args.by,), args.per_step)
    predictions = predict_script(script, args.on, request, scenario, pricing_options(args))
    for warning in dict.fromkeys(text for each in predictions for text in each.warnings):
        tell(f"warning: {warning}")
    if args.json:
        print(json.dumps(script_record(predictions, args.top), indent=1))
    else:
        print(render_script(predictions, Page.for_stdout(), args.top))
    return 0
