"""A write that can't be redirected ends with our message, which names the file."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("writer", "words"),
    [
        ("io.FileIO(name, 'w')", "train.py:3: `io.FileIO(name, 'w')`: a write was stopped"),
        ("subprocess.run(['rm', name], check=True, capture_output=True)", "a write was stopped: rm: "),
        ("os.mkdir('out'); io.FileIO('out/kept', 'w')", "can't redirect this code"),
        ("subprocess.check_call(['rm', name])", "`rm kept` failed"),
    ],
)
def test_a_stopped_write_is_explained(writer, words, project, cli):
    Path("kept").write_text("precious")
    Path("train.py").write_text(f"import io, os, subprocess\nname = 'kept'\n{writer}\n")
    done = cli("predict", "--on", "T4", "train.py")
    message = done.stderr.splitlines()[-1]
    assert (done.returncode, Path("kept").read_text()) == (1, "precious")
    assert words in message and "kept" in message and "Traceback" not in done.stderr


def test_the_scripts_own_failure_keeps_its_traceback(project, cli):
    Path("train.py").write_text("import os\nos.mkdir('out')\nopen('out/never-written')\n")
    done = cli("predict", "--on", "T4", "train.py")
    assert "FileNotFoundError" in done.stderr and "out/never-written" in done.stderr
    assert "scratch" not in done.stderr.splitlines()[-1]
