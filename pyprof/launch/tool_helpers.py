"""Finds the helper processes of a tool such as nsys, which leave its session and can outlive it."""

from contextlib import suppress
from pathlib import Path

# The tool gets this variable, and its helpers inherit it. The script does not see it.
MARK = "PYPROF_TOOL_FOLDER"


def end_helpers(folder: Path) -> None:
    """They hold the user's stdout, so a pipeline would wait for them."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder):
                process.kill()
