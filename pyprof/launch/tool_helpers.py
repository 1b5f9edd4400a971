"""Finds the helper processes of a tool such as nsys, which leave its session and can outlive it."""

from pathlib import Path

# The tool gets this variable, and its helpers inherit it. The script does not see it.
MARK = "PYPROF_TOOL_FOLDER"


def end_helpers(folder: Path) -> None:
    """They hold the user's stdout, so a pipeline would wait for them."""
    from pyprof.launch.processes import end_processes

    end_processes(MARK, str(folder))
