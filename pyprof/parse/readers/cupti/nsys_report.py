"""Turns an Nsight Systems report into its SQLite export, with the `nsys` on PATH."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyprof.model.errors import InputError

MAGIC = b"NVIDIA Tegra Profiler Report"
SUFFIXES = (".nsys-rep", ".qdrep")
_LONGEST_QUOTE = 300  # characters of what nsys printed; the cause comes last


@contextmanager
def exported(report: Path, name: str) -> Iterator[Path]:
    nsys = shutil.which("nsys")
    if nsys is None:
        raise InputError(
            name,
            "is an Nsight Systems report, and there is no nsys on PATH to read it; "
            "run `nsys export --type sqlite` on it where nsys is installed",
        )
    with tempfile.TemporaryDirectory(prefix="pyprof-") as folder:
        # nsys goes by the extension, and upgrades an old report in place, so it gets a copy.
        copy = Path(folder, "report" + (report.suffix if report.suffix in SUFFIXES else SUFFIXES[0]))
        shutil.copyfile(report, copy)
        export = Path(folder, "export.sqlite")
        result = subprocess.run(
            [nsys, "export", "--type", "sqlite", "--output", str(export), str(copy)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if result.returncode or not export.exists():
            said = " ".join((result.stderr.strip() or result.stdout).replace(str(copy), name).split())[
                -_LONGEST_QUOTE:
            ]
            raise InputError(name, f"nsys could not export this report (it may be cut off, or newer): {said}")
        yield export
