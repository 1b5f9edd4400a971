"""Chooses the trace's file, and finds out before the run whether it can be written."""

import os
from pathlib import Path

from pyprof.launch.plan import Program
from pyprof.model.errors import PyprofError, UsageError
from pyprof.recording.rank_files import for_this_rank

DEFAULT_ENDINGS = {"torch": ".trace.json.gz", "nsys": ".sqlite", "nvprof": ".sql"}
_RECORD_ENDINGS = (".dict", ".jsonl", ".parquet")


def trace_path(given: str | None, program: Program, collector: str) -> Path:
    """`given` is the value of `-o`. Without it, or if it is a folder, the trace is named after the script."""
    target = program.target
    if given == "-":
        raise UsageError("the trace must be read back, so it can't go to stdout; name a file")
    name = target if program.is_module else Path(target).absolute().stem
    output = Path(given or name + DEFAULT_ENDINGS[collector])
    if output.suffix in _RECORD_ENDINGS:
        raise UsageError(
            f"{output}: -o names the trace; `pyprof parse TRACE -o {output}` makes records of it"
        )
    if output.is_dir():
        output /= name + DEFAULT_ENDINGS[collector]
    output = for_this_rank(output)
    if output.exists() and os.path.exists(target) and output.samefile(target):
        raise PyprofError(f"{output}: is the script; choose another output file")
    if output.exists() and not output.is_file():
        raise PyprofError(f"{output}: is not a plain file, and the trace must be read back")
    if not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise PyprofError(f"{output}: cannot write: {output.parent} is not a writable folder")
    if output.exists():
        # Imported only here, because recording otherwise needs only torch and nvtx.
        from pyprof.parse.overwriting import check_replaceable

        check_replaceable(output, "recording")
    return output
