import fcntl
import os
import select
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from pyprof.launch.launcher import ProtectedLauncher
from tests.conftest import ROOT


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
        with ProtectedLauncher(variables, unprotected) as launcher:
            exit_code = launcher.run_python(["-c", code])
        return Outcome(exit_code, capfd.readouterr().err, launcher.unwritten)

    return run


@pytest.fixture
def snapshot():
    """Everything about a tree that a script could change."""

    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return content, status.st_mode, status.st_uid, status.st_nlink, status.st_mtime_ns, status.st_ctime_ns

    return lambda root: {path: describe(path) for path in [Path(root), *Path(root).rglob("*")]}


def all_threads():
    """What each thread waits for, which is all that there is to go by when a job hangs."""
    return subprocess.getoutput("ps -eLo pid,ppid,stat,wchan:24,comm")


class Job(subprocess.Popen):
    """A command in a session of its own, so that no signal reaches anything else."""

    keyboard = None

    def line(self):
        assert select.select([self.stdout], [], [], 300)[0], f"the script has said nothing:\n{all_threads()}"
        return self.stdout.readline().decode().strip()

    def finish(self):
        stdout, stderr = self.communicate(timeout=300)
        return subprocess.CompletedProcess(self.args, self.returncode, stdout.decode(), stderr.decode())


@pytest.fixture
def start(tmp_path, monkeypatch, request):
    """Starts `pyprof run`, or `words`, on a source text. `around` is Python that starts `sys.argv[1:]`."""
    monkeypatch.chdir(tmp_path)

    def start(source, collector="torch", *, terminal=False, ignoring=(), around=None, words=None):
        if collector == "nsys":
            request.getfixturevalue("nsys")
        (tmp_path / "net.py").write_text(source)
        keyboard, stdin = os.openpty() if terminal else (None, subprocess.PIPE)

        def prepare():
            for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
                signal.signal(number, signal.SIG_IGN if number in ignoring else signal.SIG_DFL)
            if terminal:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        command = [
            sys.executable,
            "-m",
            "pyprof",
            *(words or ["run", "--collector", collector, "-o", "trace"]),
            "net.py",
        ]
        job = Job(
            [sys.executable, "-c", around, *command] if around else command,
            bufsize=0,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            start_new_session=True,
            preexec_fn=prepare,
        )
        job.keyboard = keyboard

        @request.addfinalizer
        def end():
            with job, suppress(ProcessLookupError):
                job.kill()
            if terminal:
                os.close(stdin)
                os.close(keyboard)

        return job

    return start
