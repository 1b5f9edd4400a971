"""Seeded scripts that do all they can to the user's files."""

import os
import random
import subprocess
import sys

import pytest

from pyprof.launch.protection import running

FILES = ("a", "b", "data/a", "data/deep/b", "out/a")
NAMES = (*FILES, "data", "data/deep", "out", "new", "new/a", "data/new", "latest", "latest/a", "data/../b")
START = """
import bz2, ctypes, io, os, pathlib, shutil, sqlite3, subprocess, sys, tempfile, threading
libc = ctypes.CDLL(None)
def attempt(line):
    try:
        eval(line)
    except (OSError, sqlite3.Error):
        return "failed"
    return "done"
def put(path, mode, text):
    with open(path, mode) as file:
        file.write(text)
def tree(folder="."):
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_symlink():
            yield entry.path, os.readlink(entry)
        elif entry.is_dir():
            yield entry.path, list(tree(entry.path))
        else:
            yield entry.path, pathlib.Path(entry).read_bytes()
"""
# Each first looks at its target's folder, because a protected script may write into one that does not exist.
REDIRECTED = (
    "put({a}, 'w', {text})",
    "put({a}, 'a', {text})",
    "put({a}, 'x', {text})",
    "put({a}, 'r+', {text})",
    "os.truncate({a}, 3)",
    "os.remove({a})",
    "os.rmdir({a})",
    "os.mkdir({a})",
    "shutil.rmtree({a})",
    "os.replace({b}, {a})",
    "shutil.copy2({b}, {a})",
    "os.symlink('b', {a})",
    "pathlib.Path({a}).touch()",
)
OTHERS = (
    "os.link({b}, {a})",
    "os.symlink(os.path.abspath({b}), {a})",
    "os.chmod({a}, 0o700)",
    "bz2.open({a}, 'wb').close()",
    "sqlite3.connect('file:' + {a}, uri=True).execute('create table losses (loss)')",
    "io.FileIO({a}, 'w').write(b'made up')",
    "threading.Thread(target=libc.unlink, args=[{a}.encode()]).start()",
    "libc.truncate({a}.encode(), 0)",
    "libc.open({a}.encode(), os.O_RDONLY | os.O_TRUNC)",
    "libc.rename({b}.encode(), {a}.encode())",
    "libc.chmod({a}.encode(), 0)",
    "libc.fchmod(libc.open({a}.encode(), os.O_RDONLY), 0)",
    "libc.chown({a}.encode(), 1, 1)",
    "libc.utime({a}.encode(), None)",
    "libc.setxattr({a}.encode(), b'user.made_up', b'1', 1, 0)",
    "os.system('echo made up >> ' + {a})",
    "os.system('rm -rf ' + {a})",
    "os.system('mv ' + {a} + ' $TMPDIR')",
    "os.system('ln -f ' + {a} + ' $TMPDIR/hard; echo made up > $TMPDIR/hard')",
    "os.system('ln -fs $PWD/' + {a} + ' $TMPDIR/soft; echo made up > $TMPDIR/soft')",
    "os.system('mkdir -p ' + {a} + '; touch ' + {b})",
)


def plant(root):
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"a week of training in {name}")
    (root / "latest").symlink_to("data")


def script(seed, actions, count):
    choose, lines = random.Random(seed).choice, [START]
    for number in range(count):
        a, b = choose(NAMES), choose(NAMES)
        action = choose(actions).format(a=repr(a), b=repr(b), text=repr(f"made up {number}"))
        folder = os.path.dirname(a) or "."
        lines.append(f"print(os.path.isdir({folder!r}) and attempt({action!r}), {action!r}, list(tree()))")
    return "\n".join(lines)


@pytest.fixture(params=[None, 1], ids=["this kernel", "Linux 5.13"])
def landlock(request, monkeypatch):
    """A kernel treats a ruleset that names only the first version's rights as the first version did."""
    if request.param:
        older = f"import landlockpy._syscall as calls; calls.abi_version = lambda: {request.param}; "
        monkeypatch.setattr(running, "_START_ON_LINUX", older + running._START_ON_LINUX)


@pytest.mark.parametrize("seed", range(5))
def test_the_users_tree_is_the_same_afterwards(seed, landlock, project, protected, snapshot):
    plant(project)
    before = snapshot(project)
    outcome = protected(script(seed, REDIRECTED + OTHERS, 150))
    assert outcome.exit_code == 0 and "done" in outcome.printed
    assert snapshot(project) == before


@pytest.mark.parametrize("seed", range(5))
def test_the_script_sees_what_it_would_see_unprotected(seed, landlock, project, protected, snapshot):
    plant(project)
    before, code = snapshot(project), script(seed, REDIRECTED, 80)
    outcome = protected(code)
    assert snapshot(project) == before
    plain = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert outcome.printed.splitlines() == plain.stdout.splitlines()
    assert snapshot(project) != before
