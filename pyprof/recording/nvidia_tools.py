"""Recording under nsys or nvprof: the tool's command line, and keeping the file that it writes."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pyprof.model.errors import PyprofError
from pyprof.model.messages import tell
from pyprof.model.placing import place, scratch_for

# For each table of an export in which nsys stores environment variables, the statement that removes them.
_WITHOUT_ENVIRONMENT = {
    "META_DATA_CAPTURE": "DELETE FROM {} WHERE name LIKE '%ENVIRONMENT_VARIABLE%'",
    "TARGET_INFO_SYSTEM_ENV": "DELETE FROM {} WHERE name = 'DeviceEnvironment'",
    "StringIds": "UPDATE {} SET value = '' WHERE instr(CAST(value AS BLOB), x'00')",  # NAME=value\\0...
}


def tool_command(collector: str, recorded: Path, windowed: bool) -> list[str]:
    """The start of a command line that records into `recorded`. If `windowed`, it waits for the chosen steps."""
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


def keep(recorded: Path, output: Path) -> Path:
    """Move the tool's file to `output`, or beside it if another process has that name, and say where it went."""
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
