"""`pyprof doctor`: check what can record on this machine, measure its peak rates, or run the self-test."""

import argparse

from pyprof.model.errors import UsageError
from pyprof.model.output import is_stdout

_ARCHIVE = "pyprof-self-test.zip"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job = parser.add_mutually_exclusive_group()
    job.add_argument(
        "--calibrate",
        action="store_true",
        help="measure this machine's GEMM rate and bandwidth, for --device",
    )
    job.add_argument(
        "--self-test",
        nargs="?",
        const=True,
        metavar="ARCHIVE",
        help="record programs with known counts and check them; or check the ARCHIVE of another machine",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=f"where to write (default: device.yaml for --calibrate, {_ARCHIVE} for --self-test)",
    )


def run(args: argparse.Namespace) -> int:
    if args.calibrate:
        from pyprof.machine.calibrate import calibrate

        calibrate(args.output or "device.yaml")
        return 0
    if args.output and args.self_test is not True:
        raise UsageError("-o goes with --calibrate, or with --self-test when it records")
    if args.output and is_stdout(args.output):
        raise UsageError("the self-test reads its archive back, so it can't go to stdout; name a file")
    if args.self_test is not None:
        from pyprof.machine.self_test.command import check, record_and_check

        return record_and_check(args.output or _ARCHIVE) if args.self_test is True else check(args.self_test)

    from pyprof.machine.doctor import examine

    return examine()
