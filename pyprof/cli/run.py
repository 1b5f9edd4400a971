"""`pyprof run`: record a script in a process of its own, then print the summary."""

import argparse
import os
import signal

from pyprof.cli import memory_command, summary
from pyprof.cli.messages import tell
from pyprof.cli.programs import add_program_arguments, program_of
from pyprof.launch.launcher import Launcher
from pyprof.launch.plan import StepChoice
from pyprof.model.errors import PyprofError, UsageError
from pyprof.recording.neighbours import Neighbours, Outcome
from pyprof.recording.rank_files import rank_and_size
from pyprof.recording.running import record
from pyprof.recording.task import RecordingTask
from pyprof.recording.trace_names import DEFAULT_ENDINGS, trace_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--collector",
        choices=DEFAULT_ENDINGS,
        default="torch",
        help="what records (default: torch.profiler)",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="the trace to keep (default: named after the script)"
    )
    parser.add_argument(
        "--skip", type=int, metavar="N", help="steps to leave out first (default with --steps: 1)"
    )
    parser.add_argument("--steps", type=int, metavar="M", help="steps to record (default: all)")
    parser.add_argument(
        "--memory", action="store_true", help="record allocations too, and explain their peak"
    )
    add_program_arguments(parser)


def run(args: argparse.Namespace) -> int:
    program, choice = program_of(args, "run"), StepChoice(args.skip, args.steps)
    if args.memory and args.collector != "torch":
        raise UsageError(
            f"--memory needs the default collector: {args.collector} does not see torch's allocator"
        )
    output = trace_path(args.output, program, args.collector)
    job = rank_and_size()
    neighbours = job and Neighbours(*job)
    with Launcher() as launcher:
        code, saved = record(
            launcher, program, RecordingTask(args.collector, output.absolute(), choice, args.memory)
        )
        trace = output.with_name(saved.name) if saved else None
        outcomes = (
            neighbours.leave(trace, code) if neighbours else [Outcome(0, str(trace) if trace else None, code)]
        )
    summary_code = 0 if trace else 1
    try:
        if trace and trace != output:
            tell(f"another process has the name {output}")
        if trace:
            tell(f"the trace is in {trace}")
        if job and any(outcome.code != 0 for outcome in outcomes):
            # The launcher is about to end the whole job for that failure. It kills us if we take too long.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        summary_code |= _summarise(outcomes, args.memory)
    except OSError:  # The terminal may have gone. If the script failed, its exit code says more.
        if not code:
            raise
    return launcher.relay.exit_code(code or summary_code)


def _summarise(outcomes: list[Outcome], with_memory: bool) -> int:
    if not (traces := [outcome.trace for outcome in outcomes if outcome.trace]):
        return 0
    for outcome in outcomes:
        if not outcome.trace:
            why = "it was killed" if outcome.code is None else "it recorded nothing"
            tell(f"warning: rank {outcome.rank} is not in this summary, since {why}")
    parser = argparse.ArgumentParser()
    summary.add_arguments(parser)
    try:
        args = parser.parse_args(["--", *map(_as_from_here, traces)])
        return memory_command.run_with_summary(args) if with_memory else summary.run(args)
    except PyprofError as error:
        tell(f"error: {error}")
        return 1
    except ModuleNotFoundError as error:  # Recording needs only torch and nvtx.
        tell(f"there is no summary, since {error.name} is not installed; read the trace elsewhere")
        return 0


def _as_from_here(trace: str) -> str:
    """Ranks name their traces in full, since they need not share a working folder."""
    return trace.removeprefix(os.getcwd() + os.sep)
