"""Every command and Python block of the manual runs as written, each page from a fresh folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pyprof.cli.main import _parser
from tests.conftest import ROOT
from tests.manual import PAGES, Command, blocks, commands, inline_code

# These blocks are only parsed. The rest of serving.md reads what the server wrote.
NEEDS_A_SERVER_OR_CLUSTER = re.compile(r"\bMODEL\b|\bsrun\b")
# These take long, and have tests of their own.
TESTED_ELSEWHERE = ("pip install .", "pyprof doctor", "pyprof try", "make ")
# Whether a true step is given, and what limits a step, depend on how busy the machine is.
DEPENDS_ON_TIMING = re.compile(r"^(Step|True step|Recorded|Limit) .*", re.MULTILINE)


@pytest.fixture(scope="module")
def recordings():
    """Each recording's output and trace, by its command less `-o`, so that the pages share them."""
    return {}


@pytest.fixture
def run(cli, recordings, request, tmp_path_factory, monkeypatch):
    """Runs a command in what looks like a clone, and gives its stdout."""
    clone = tmp_path_factory.getbasetemp() / "clone"  # always the same, as traces hold the scripts' paths
    shutil.rmtree(clone, ignore_errors=True)
    shutil.copytree(ROOT / "examples", clone / "examples")
    monkeypatch.chdir(clone)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def execute(command):
        program, *arguments = command.words
        if program == "nsys":
            request.getfixturevalue("nsys")
        if program == "pyprof" and not re.search(r"[|<>*$]", command.text):
            done = cli(*arguments)
        else:
            done = subprocess.run(["bash", "-c", command.text], capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, f"{command.text}\n{done.stderr}"
        return done.stdout

    def execute_or_reuse(command):
        if not command.text.startswith("pyprof run"):
            return execute(command)
        output = re.search(r" -o (\S+)", command.text)
        key = command.text.replace(output[0], "") if output else command.text
        if key not in recordings:
            stdout = execute(command)
            if not output:
                return stdout
            recordings[key] = stdout, Path(output[1]).read_bytes()
        elif output:
            Path(output[1]).write_bytes(recordings[key][1])
        return recordings[key][0]

    return execute_or_reuse


def check_usage(command):
    program, *arguments = command.words
    if program == "pyprof":
        _parser(arguments[0]).parse_args(arguments)
    elif program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()


def steady_words(output):
    """Names and source lines, without the figures and units that change from run to run."""
    return set(re.findall(r"examples/\w+\.py:\d+|[A-Za-z_][a-z_-]{2,}", output))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page, run, python):
    for language, text in blocks(page):
        assert language in ("sh", "console", "python", "yaml", "text"), "name the block's language"
        if language == "sh":
            subprocess.run(["bash", "-n"], input=text, text=True, check=True)
        for command in commands(language, text):
            if NEEDS_A_SERVER_OR_CLUSTER.search(text) or command.text.startswith(TESTED_ELSEWHERE):
                check_usage(command)
            else:
                assert (
                    steady_words(DEPENDS_ON_TIMING.sub("", command.shown)) - steady_words(run(command))
                    == set()
                ), command.text
    if program := "\n".join(text for language, text in blocks(page) if language == "python"):
        Path("page.py").write_text(program)
        done = python("page.py")
        assert done.returncode == 0, done.stderr


def keys_in(value):
    if isinstance(value, dict):
        inner = (each for key, each in value.items() if key != "devices")  # whose keys can be names
        return set(value).union(*map(keys_in, inner))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


@pytest.mark.parametrize(
    "question",
    [
        "summary memory.json --by path",
        "summary before.json --by shape",
        "memory memory.json",
        "critical before.json",
        "predict before.json --on L4 --faster op=mm:2",
        "diff before.json before.json",
    ],
)
def test_the_reference_has_every_json_key(run, question):
    run(Command("pyprof run --skip 5 --steps 4 -o before.json examples/slow_attention.py"))
    run(Command("pyprof run --memory --steps 2 -o memory.json examples/transformer.py"))
    keys = keys_in(json.loads(run(Command(f"pyprof {question} --json"))))
    assert "groups" in keys
    assert keys - set(inline_code(ROOT / "docs" / "columns.md")) == set()
