import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from pyprof.launch.protection.running import run_protected


class Outcome(NamedTuple):
    exit_code: int
    printed: str
    unwritten: list[str]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The user's folder, which is also the working one."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def protected(project, capfd):
    """Run Python code under protection."""

    def run(code, unprotected=False, **variables):
        capfd.readouterr()
        with tempfile.TemporaryDirectory() as scratch:
            ending = run_protected([sys.executable, "-c", code], scratch, os.environ | variables, unprotected)
        return Outcome(ending.exit_code, capfd.readouterr().err, ending.unwritten)

    return run


@pytest.fixture
def snapshot():
    """Everything about a tree that a script could change."""

    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return content, status.st_mode, status.st_uid, status.st_nlink, status.st_mtime_ns, status.st_ctime_ns

    return lambda root: {path: describe(path) for path in [Path(root), *Path(root).rglob("*")]}
