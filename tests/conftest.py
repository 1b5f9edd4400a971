"""Fixtures for what a machine may lack. Tests that need such a thing skip, except in CI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT.parent / "shared" / "corpus"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("PYPROF_TESTS_MUST_RUN"):
        report.outcome = "failed"
        report.longrepr = f"a skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("needs the real captures in ../shared/corpus")
    return CORPUS


@pytest.fixture(scope="session")
def nsys():
    return shutil.which("nsys") or pytest.skip("needs nsys on PATH")


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs chromium on PATH")


@pytest.fixture(scope="session")
def firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("needs firefox on PATH")


@pytest.fixture
def cli(capfd):
    """Run a command in this process; gives returncode, stdout and stderr."""
    from pyprof.cli.main import main

    def run(*args):
        capfd.readouterr()
        try:
            code = main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
        return subprocess.CompletedProcess(args, code, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def python():
    """Run Python in a new process, with this checkout importable."""

    def run(*args, env=None, **options):
        return subprocess.run(
            [sys.executable, *map(str, args)],
            env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
            **{"capture_output": True, "text": True, "timeout": 600, **options},
        )

    return run
