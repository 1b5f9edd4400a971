"""`pyprof predict`."""

import argparse
import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyprof.cli.messages import tell
from pyprof.cli.options import (
    add_change_arguments,
    add_grouping_arguments,
    add_shared_arguments,
    positive,
    pricing_options,
    request_of,
    scenario_of,
    summariser,
    tell_problems,
)
from pyprof.model.errors import UsageError
from pyprof.pretend.protocol import SECONDS, Extent

if TYPE_CHECKING:
    from pyprof.analysis.prediction.predicting import Answer
    from pyprof.analysis.prediction.terms import Stated
    from pyprof.pipeline.pretending import Outlook, Question

_INTERRUPTED = 130  # as a shell gives for Ctrl-C
_LAUNCHERS = ("python", "python3", "torchrun", "torch.distributed.run", "torch.distributed.launch")
_MAY_NAME_PYTHON_FILES = ("--formulas", "--output", "--sweep")
_FOR_A_SCRIPT = ("sweep", "gpus_per_node", "network", "skip", "steps", "seconds", "unprotected")


def _is_script(word: str) -> bool:
    return word.endswith(".py") and not word.startswith("-")


def is_for_a_script(args: argparse.Namespace) -> bool:
    if os.path.basename(args.files[0]) in _LAUNCHERS and not os.path.exists(args.files[0]):
        raise UsageError(f"name the script without {args.files[0]}; --gpus N runs it as one rank of N")
    return args.is_module or _is_script(args.files[0])


def with_options_ended(argv: Sequence[str]) -> list[str]:
    """Whatever follows a script or `-m` is the script's own, and so is an option that follows `--sweep`."""
    ours, rest = [""], list(argv)
    while rest and rest[0] != "--":
        is_value = ours[-1] == "-o" or (
            len(ours[-1]) > 3 and any(name.startswith(ours[-1]) for name in _MAY_NAME_PYTHON_FILES)
        )
        if ours[-1] == "-m" or (_is_script(rest[0]) and not is_value):
            return [*ours[1:], "--", *rest]
        word = rest.pop(0)
        if ours[-1] == "--sweep" and word.startswith("-"):
            values = [rest.pop(0)] if rest and "=" not in word and " " not in word else []
            ours[-1] += "=" + " ".join([word, *values])
        else:
            ours.append(word)
    return [*ours[1:], *rest]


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
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="for a script: also write a page (.html), or keep its tables (.parquet), which every command reads",
    )
    add_planning_arguments(parser)
    add_shared_arguments(parser, whole_timeline=True)


def add_planning_arguments(parser: argparse.ArgumentParser) -> None:
    """`pyprof report` takes these too."""
    terms = parser.add_argument_group("for a prediction's speed and cost")
    terms.add_argument(
        "--price",
        action="append",
        default=[],
        metavar="[DEVICE=]PRICE",
        help='of one GPU for an hour, such as 2.5 or "L4=0.8"; may be repeated',
    )
    terms.add_argument(
        "--samples",
        metavar="N",
        help="in one step of the whole job, such as 256 or 'batch-size*gpus' (default: counted, for a script)",
    )
    terms.add_argument("--tokens", metavar="N", help="the same for tokens")
    script = parser.add_argument_group("for a script (options go before it)")
    script.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    script.add_argument(
        "--gpus",
        type=lambda text: list(map(positive, text.split(","))),
        action="extend",
        metavar="N",
        help="run it as one rank of N; several, such as 8,64, are compared",
    )
    script.add_argument(
        "--gpus-per-node", type=positive, metavar="N", help="(default: as in that GPU's usual server)"
    )
    script.add_argument(
        "--network", type=float, metavar="GBIT", help="a whole node's network, in Gbit/s (default: the same)"
    )
    script.add_argument(
        "--sweep",
        action="append",
        metavar="NAME=A,B,…",
        help="try these values of one of the script's own arguments, or of {NAME} among them; may be repeated",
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
        default=None,
        help="run it even where the system cannot keep it from changing your files",
    )


def run(args: argparse.Namespace) -> int:
    from pyprof.report.data.prediction import predictions_record
    from pyprof.report.text.page import Page
    from pyprof.report.text.prediction import render_predictions

    answers, code = _from_script(args) if is_for_a_script(args) else _from_traces(args)
    if args.json:
        print(json.dumps(predictions_record(answers, args.top), indent=1))
    else:
        print(render_predictions(answers, Page.for_stdout(), args.top))
    return code


def stated_for_traces(args: argparse.Namespace) -> "Stated":
    """Refuses the options that only a script can answer."""
    if args.gpus:
        raise UsageError(
            "--gpus needs a script, since a trace doesn't show how its job would be split over other GPUs"
        )
    if given := [name for name in _FOR_A_SCRIPT if getattr(args, name) is not None]:
        hint = "; --step chooses a trace's steps" if {"skip", "steps"} & set(given) else ""
        raise UsageError(f"--{given[0].replace('_', '-')} is for a script{hint}")
    return _stated(args)


def _stated(args: argparse.Namespace) -> "Stated":
    from pyprof.analysis.prediction.terms import Stated

    return Stated(tuple(args.price), args.samples, args.tokens)


def _from_traces(args: argparse.Namespace) -> tuple[Sequence["Answer"], int]:
    from pyprof.analysis.prediction.predicting import predict_on
    from pyprof.pipeline.workers import keeping_workers

    if args.output:
        raise UsageError(
            "-o is for a script; `pyprof report` takes the same options, and writes a trace's page"
        )
    stated, request, scenario = (
        stated_for_traces(args),
        request_of(args, (args.by,), args.per_step),
        scenario_of(args),
    )
    with keeping_workers():
        summarise = summariser(args.files, args, asked_again=True)
        predictions = predict_on(summarise, request, scenario, args.on, stated)
    return predictions, tell_problems(predictions[0].measured, args.warnings)


def _from_script(args: argparse.Namespace) -> tuple[Sequence["Answer"], int]:
    from pyprof.api.writing import is_page, write_script_page, write_script_tables
    from pyprof.pipeline.pretending import look_ahead

    question = question_of(args, args.by)
    if args.output:
        write = write_script_page if is_page(args.output) else write_script_tables
        outlook = write(args.output, question, lambda: look_ahead(question, tell))
    else:
        outlook = look_ahead(question, tell)
    return outlook.answers, tell_about_outlook(outlook, args.warnings)


def question_of(args: argparse.Namespace, key: str) -> "Question":
    from pyprof.pipeline.pretending import Question
    from pyprof.pipeline.sweeps import Sweep
    from pyprof.pretend.running import Script

    script = Script(
        args.files[0],
        tuple(args.files[1:]),
        Extent(args.skip, args.steps, SECONDS if args.seconds is None else args.seconds),
        bool(args.unprotected),
        args.is_module,
        gpus_per_node=args.gpus_per_node,
        network_gbit_per_s=args.network,
    )
    return Question(
        script,
        args.on,
        args.gpus or (1,),
        [Sweep.parse(text) for text in args.sweep or ()],
        _stated(args),
        request_of(args, (key,), args.per_step),
        scenario_of(args),
        pricing_options(args),
    )


def tell_about_outlook(outlook: "Outlook", all_warnings: bool) -> int:
    """Prints its warnings, each once, and returns the exit code."""
    from pyprof.analysis.prediction.predicting import made_among

    summaries = [each.measured for each in made_among(outlook.answers)]
    notes = (each.notes if all_warnings else each.brief_notes("--warnings shows them") for each in summaries)
    for note in dict.fromkeys(note for own in notes for note in own):
        tell(note)
    for warning in outlook.warnings:
        tell(f"warning: {warning}")
    return _INTERRUPTED if outlook.is_interrupted else 0
