"""The end of a command line that names a script or a module to run."""

import argparse
import os

from pyprof.launch.plan import Program
from pyprof.model.errors import InputError, UsageError

_DISTRIBUTED_LAUNCHERS = ("torchrun", "torch.distributed.run", "torch.distributed.launch")


def add_program_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [ARG ...]"
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    parser.add_argument(
        "script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments"
    )


def program_of(args: argparse.Namespace, command: str) -> Program:
    words = [*(args.module or ()), *args.script]
    if words[:1] == ["--"]:
        del words[0]
    if not words:
        raise UsageError("name a script, or a module with -m")
    target = words[0]
    if os.path.basename(target) in _DISTRIBUTED_LAUNCHERS:
        raise UsageError(f"put the launcher first: torchrun --nproc-per-node N -m pyprof {command} SCRIPT")
    if args.module is None and not os.path.exists(target):
        hint = "; name the script alone, without python" if target.startswith("python") else ""
        raise InputError(target, f"no such script{hint}")
    return Program(target, tuple(words[1:]), is_module=args.module is not None)
