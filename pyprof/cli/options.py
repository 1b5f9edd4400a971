"""The options that several commands share."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyprof.analysis.request import (
    KEYS,
    PHASES,
    Faster,
    MemoryRequest,
    Request,
    Scenario,
    Selection,
    checked_key,
)
from pyprof.cli.messages import tell
from pyprof.model.errors import UsageError
from pyprof.prof.options import PricingOptions

if TYPE_CHECKING:
    from pyprof.analysis.summary import Summary


def positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]+", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _steps(text: str) -> list[tuple[int, int]]:
    ranges = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part.strip())
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise argparse.ArgumentTypeError(f"{text!r} is not like 5, 5-8 or 5,7")
        ranges.append((int(match[1]), int(match[2] or match[1])))
    return ranges


def add_files_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a trace; or one per rank, or their folder or archive"
    )


def add_top_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--top",
        type=lambda text: sys.maxsize if text == "all" else positive(text),
        metavar="N",
        help="how many groups, or `all` (default: a screenful of text; all of JSON or CSV)",
    )


def add_capture_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--capture",
        action="append",
        default=[],
        metavar="FILE",
        help="a trace, or a folder of them, in which the replayed graphs were captured; may be repeated",
    )


def add_by_argument(parser: argparse.ArgumentParser, keys: tuple[str, ...]) -> None:
    def key(text: str) -> str:
        try:
            return checked_key(text.replace(" ", ""), keys)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    about = f"{', '.join(keys)}; or two, such as phase,op (default: op)"
    parser.add_argument("--by", type=key, default="op", metavar="KEY", help=about)


def add_grouping_arguments(parser: argparse.ArgumentParser) -> None:
    add_by_argument(parser, KEYS)
    add_top_argument(parser)
    parser.add_argument("--per-step", action="store_true", help="give figures for one whole step of one rank")


def add_change_arguments(parser: argparse.ArgumentParser, title: str = "changes") -> None:
    changes = parser.add_argument_group(f"{title} (each may be repeated, and they combine)")
    changes.add_argument(
        "--on",
        action="append",
        default=[],
        metavar="DEVICE",
        help='another GPU, such as "H100 SXM", or a device file; several are compared',
    )
    changes.add_argument(
        "--faster",
        action="append",
        default=[],
        metavar="KEY=NAME:FACTOR",
        help="such as op=mm:2, path=encoder:1.5 or category=host:2; * matches any text",
    )
    changes.add_argument(
        "--fix",
        action="append",
        default=[],
        metavar="ID",
        help="a finding of `pyprof summary`; for a script also a patch, such as autocast",
    )


def scenario_of(args: argparse.Namespace) -> Scenario:
    return Scenario(tuple(map(Faster.parse, args.faster)), tuple(args.fix))


def add_pricing_arguments(parser: argparse.ArgumentParser) -> None:
    add_capture_argument(parser)
    parser.add_argument(
        "--formulas",
        action="append",
        default=[],
        metavar="FILE.py",
        help="run this file for its @pyprof.formula functions, which price your own ops; may be repeated",
    )
    parser.add_argument(
        "--device",
        metavar="NAME|FILE.yaml",
        help="take peak rates from this device, where the trace does not name a known one",
    )
    parser.add_argument(
        "--config",
        metavar="config.json",
        help="the served model's Hugging Face configuration, for its sliding windows and experts",
    )


def pricing_options(args: argparse.Namespace) -> PricingOptions:
    from pyprof.prof.model_config import load_config

    load_config(args.config)  # a bad one is refused before any trace is read
    return PricingOptions(
        formulas=tuple(args.formulas), device=args.device, captures=tuple(args.capture), config=args.config
    )


def add_shared_arguments(parser: argparse.ArgumentParser, whole_timeline: bool = False) -> None:
    """Filters, pricing, and where the work runs. `whole_timeline` leaves out the filters that would cut holes in it."""
    filters = parser.add_argument_group("filters (each may be repeated)")
    filters.add_argument("--step", type=_steps, action="extend", metavar="N", help="such as 5, 5-8 or 5,7")
    if whole_timeline:
        parser.set_defaults(phase=None, module=None, op=None)
    else:
        filters.add_argument("--phase", choices=PHASES, action="append")
        filters.add_argument(
            "--module",
            action="append",
            metavar="PATH",
            help="a module and those inside it; * matches any text",
        )
        filters.add_argument("--op", action="append", metavar="NAME", help="such as mm; * matches any text")
    filters.add_argument("--gpu", type=int, action="append", metavar="N", help="a device's number")
    parser.add_argument(
        "--warnings", action="store_true", help="also print the warnings that don't change the answer"
    )
    add_line_arguments(parser)
    add_pricing_arguments(parser)
    add_workers_arguments(parser)


def add_line_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--own-lines",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="give the line of yours that called into a library, or else the line inside the library",
    )
    parser.add_argument(
        "--library", action="append", default=[], metavar="FOLDER", help="take this folder for a library too"
    )


def libraries_of(args: argparse.Namespace) -> tuple[str, ...] | None:
    if args.library and not args.own_lines:
        raise UsageError("--library has no effect with --no-own-lines")
    return tuple(args.library) if args.own_lines else None


def add_workers_arguments(parser: argparse.ArgumentParser) -> None:
    where = parser.add_argument_group("many files").add_mutually_exclusive_group()
    where.add_argument("--jobs", type=positive, metavar="N", help="local processes (default: by the input)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def request_of(
    args: argparse.Namespace, keys: tuple[str, ...], per_step: bool = False, noise: bool = False
) -> Request:
    filters = (tuple(chosen or ()) for chosen in (args.step, args.phase, args.module, args.gpu, args.op))
    return Request(keys, replace(Selection(*filters), libraries=libraries_of(args)), per_step, noise)


def summariser(
    files: Sequence[str], args: argparse.Namespace, asked_again: bool = False
) -> Callable[[Request], "Summary"]:
    """With `asked_again`, a lone file stays in memory between requests."""
    from pyprof.pipeline.inputs import Inputs
    from pyprof.pipeline.summarising import summarise_files

    inputs, pricing = Inputs(files), pricing_options(args) if "formulas" in args else PricingOptions()
    kept: dict[str, Any] | None = {} if asked_again else None

    def summarise(request: Request) -> "Summary":
        summary = summarise_files(inputs, request, pricing, args.jobs, args.scheduler, kept)
        summary.notes[:0] = inputs.notes
        return summary

    return summarise


def summary_of(
    files: Sequence[str],
    args: argparse.Namespace,
    keys: tuple[str, ...],
    per_step: bool = False,
    noise: bool = False,
    memory: MemoryRequest | None = None,
) -> "Summary":
    request = replace(request_of(args, keys, per_step, noise), memory=memory)
    return summariser(files, args)(request)


def tell_problems(summary: "Summary", all_warnings: bool = False) -> int:
    """Print warnings and the files that were left out. Returns the exit code."""
    for note in summary.notes if all_warnings else summary.brief_notes("--warnings shows them"):
        tell(note)
    for failure in summary.run.failures:
        tell(f"error: left out {failure}")
    return 1 if summary.run.failures else 0
