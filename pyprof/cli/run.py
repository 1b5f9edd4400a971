"""`pyprof run`: record a script in a process of its own, then print the summary."""

import argparse
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pyprof.cli import memory_command, summary
from pyprof.cli.messages import tell
from pyprof.launch.relay import Relay
from pyprof.model.errors import InputError, PyprofError, UsageError
from pyprof.model.placing import place, scratch_for
from pyprof.recording.rank_files import for_this_rank, rank_and_size

_DEFAULT_ENDINGS = {"torch": ".trace.json.gz", "nsys": ".sqlite", "nvprof": ".sql"}
_RECORD_ENDINGS = (".dict", ".jsonl", ".parquet")
_WITHOUT_ENVIRONMENT = {
    "META_DATA_CAPTURE": "DELETE FROM {} WHERE name LIKE '%ENVIRONMENT_VARIABLE%'",
    "TARGET_INFO_SYSTEM_ENV": "DELETE FROM {} WHERE name = 'DeviceEnvironment'",
    "StringIds": "UPDATE {} SET value = '' WHERE instr(CAST(value AS BLOB), x'00')",  # NAME=value\\0...
}
_SUDDEN_SIGNALS = ("SIGKILL", "SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE")
_LAUNCHERS = ("torchrun", "torch.distributed.run", "torch.distributed.launch")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [ARG ...]"
    parser.add_argument(
        "--collector",
        choices=_DEFAULT_ENDINGS,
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
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    parser.add_argument(
        "script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments"
    )


def run(args: argparse.Namespace) -> int:
    target, *arguments = _command_line(args)
    if (args.skip or 0) < 0 or (args.steps is not None and args.steps < 1):
        raise UsageError("--skip must be 0 or more, and --steps 1 or more")
    if args.memory and args.collector != "torch":
        raise UsageError(
            f"--memory needs the default collector: {args.collector} does not see torch's allocator"
        )
    skip = 1 if args.skip is None and args.steps else args.skip
    output = _output_path(args, target)

    with tempfile.TemporaryDirectory(prefix="pyprof-") as folder, Relay(Path(folder, "notes")) as relay:
        # torch.profiler's trace goes straight to its place, so it is there while a long job runs on.
        recorded = (
            output.absolute() if args.collector == "torch" else Path(folder, "trace" + _tool_ending(args))
        )
        where = Path(folder, "where")  # The name that the trace got, if another process had this one.
        plan = {
            "collector": args.collector,
            "output": str(recorded),
            "where": str(where),
            "skip": skip,
            "steps": args.steps,
            "memory": args.memory,
            "is_module": args.module is not None,
            "target": target,
            "arguments": arguments,
        }
        tool = _tool_command(args.collector, recorded, windowed=skip is not None)
        before = _version_of(recorded)
        log = Path(folder, "tool.log")
        code = _launch(relay, tool, plan, log)
        if args.collector == "torch" and log.exists():
            saved = Path(os.fsdecode(where.read_bytes())) if where.exists() else None
        else:  # a tool's file, or a run so long that it has outlasted the temporary folder
            saved = recorded if _version_of(recorded) != before else None
        if saved is None:
            sys.stderr.write(log.read_text(errors="replace") if tool else "")
            tell(f"error: nothing was recorded{_why_nothing(args.collector, code)}")
            return relay.exit_code(code or 1)
        if args.collector != "torch":
            saved = _keep(recorded, output)
            if killer := _killer(code):
                tell(
                    f"warning: the script died of {killer}, and {args.collector} loses what it had not written "
                    "by then: the last ops and steps may be missing from the trace"
                )

    if saved.name != output.name:
        tell(f"another process has the name {output}")
        output = output.with_name(saved.name)
    try:
        summary_code = _summarise(output, args.memory)
    except OSError:  # such as a terminal that has gone; the script's own exit code says more
        if not code:
            raise
    return relay.exit_code(code or summary_code)


def _summarise(output: Path, with_memory: bool = False) -> int:
    tell(f"the trace is in {output}")
    if job := rank_and_size():
        if job[0]:
            return 0
        tell("this summary is of rank 0; give `pyprof summary` every rank's file to compare them")
    parser = argparse.ArgumentParser()
    summary.add_arguments(parser)
    try:
        args = parser.parse_args(["--", str(output)])
        return memory_command.run_with_summary(args) if with_memory else summary.run(args)
    except PyprofError as error:
        tell(f"error: {error}")
        return 1
    except ModuleNotFoundError as error:  # Recording needs only torch and nvtx.
        tell(f"there is no summary, since {error.name} is not installed; read the trace elsewhere")
        return 0


def _command_line(args: argparse.Namespace) -> list[str]:
    words = [*(args.module or ()), *args.script]
    if words[:1] == ["--"]:
        del words[0]
    if not words:
        raise UsageError("name a script, or a module with -m")
    target = words[0]
    if os.path.basename(target) in _LAUNCHERS:
        raise UsageError("put the launcher first: torchrun --nproc-per-node N -m pyprof run SCRIPT")
    if args.module is None and not os.path.exists(target):
        hint = "; name the script alone, without python" if target.startswith("python") else ""
        raise InputError(target, f"no such script{hint}")
    return words


def _output_path(args: argparse.Namespace, target: str) -> Path:
    if args.output == "-":
        raise UsageError("the trace must be read back, so it can't go to stdout; name a file")
    name = target if args.module is not None else Path(target).absolute().stem
    output = Path(args.output or name + _DEFAULT_ENDINGS[args.collector])
    if output.suffix in _RECORD_ENDINGS:
        raise UsageError(
            f"{output}: -o names the trace; `pyprof parse TRACE -o {output}` makes records of it"
        )
    if output.is_dir():
        output /= name + _DEFAULT_ENDINGS[args.collector]
    output = for_this_rank(output)
    # Found out now, not after an hour of training.
    if output.exists() and os.path.exists(target) and output.samefile(target):
        raise PyprofError(f"{output}: is the script; choose another output file")
    if output.exists() and not output.is_file():
        raise PyprofError(f"{output}: is not a plain file, and the trace must be read back")
    if not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise PyprofError(f"{output}: cannot write: {output.parent} is not a writable folder")
    if output.exists():
        from pyprof.parse.overwriting import check_replaceable

        check_replaceable(output, "recording")
    return output


def _tool_ending(args: argparse.Namespace) -> str:
    wants_report = args.collector == "nsys" and (args.output or "").endswith(".nsys-rep")
    return ".nsys-rep" if wants_report else _DEFAULT_ENDINGS[args.collector]


def _tool_command(collector: str, recorded: Path, windowed: bool) -> list[str]:
    if collector == "torch":
        return []
    tool = shutil.which(collector)
    if tool is None:
        raise PyprofError(f"{collector} is not on PATH; the default collector needs nothing installed")
    if collector == "nvprof":
        return [tool, "-f", "-o", str(recorded), *(["--profile-from-start", "off"] if windowed else []), "--"]
    command = [tool, "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "--wait=primary"]
    command.append("--cuda-graph-trace=node")  # Otherwise a graph is one range, without its kernels.
    command += ["-o", str(recorded.with_suffix(""))]
    if recorded.suffix == ".sqlite":
        command.append("--export=sqlite")
    if windowed:
        command += ["-c", "nvtx", "-p", "pyprof recording@pyprof steps", "--capture-range-end=stop"]
    return command


def _version_of(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_ino, file.stat().st_mtime_ns) if file.exists() else None


def _launch(relay: Relay, tool: list[str], plan: dict[str, Any], log: Path) -> int:
    options = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    options += ["-u"] if getattr(sys.__stdout__, "write_through", False) else []
    python = [sys.executable, *options, "-m", "pyprof.recording.task"]
    plan = {**plan, **relay.plan}
    sys.stdout.flush()
    if not tool or os.name != "posix":
        log.touch()
        return relay.run([*tool, *python, json.dumps(plan)], through_tool=bool(tool))
    # The tool prints its progress on stdout and gives the script pipes, so ours go under other numbers.
    with (
        log.open("wb") as progress,
        os.fdopen(os.dup(1), "wb") as stdout,
        os.fdopen(os.dup(2), "wb") as stderr,
    ):
        plan["output_descriptors"] = [stdout.fileno(), stderr.fileno()]
        for descriptor in plan["output_descriptors"]:
            os.set_inheritable(descriptor, True)
        return relay.run([*tool, *python, json.dumps(plan)], through_tool=True, stdout=progress)


def _killer(code: int) -> str | None:
    """The signal, if the script died of one that leaves no time to save."""
    return next((name for name in _SUDDEN_SIGNALS if code - 128 == getattr(signal, name, None)), None)


def _why_nothing(collector: str, code: int) -> str:
    if collector == "nvprof":
        return ": nvprof writes no file unless the script uses a GPU that it supports (Volta or older)"
    if _killer(code) and collector == "torch":
        return f": the script died of {_killer(code)} before the first piece of the trace was saved"
    return ""


def _keep(recorded: Path, output: Path) -> Path:
    if recorded.suffix == ".sqlite":
        _remove_environment(recorded)
    elif recorded.suffix == ".nsys-rep":
        recorded.chmod(0o600)
        tell(
            "warning: nsys puts environment variables, access tokens among them, in its report, which can't be "
            "edited; only you can read the file, and -o FILE.sqlite gives a trace that is safe to share"
        )
    scratch = scratch_for(output)
    try:
        shutil.move(recorded, scratch)
        return place(scratch, output)
    except OSError as error:
        raise PyprofError(f"{output}: cannot write: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def _remove_environment(export: Path) -> None:
    """nsys stores every environment variable, access tokens among them."""
    with closing(sqlite3.connect(export, isolation_level=None)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        for table, statement in _WITHOUT_ENVIRONMENT.items():
            if table in tables:
                database.execute(statement.format(table))
        database.execute("VACUUM")  # Free pages hold copies.
