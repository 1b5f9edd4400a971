"""What the operating system allows a protected command, and when we refuse to run one."""

import os
import sys
from pathlib import Path

import pytest

from pyprof.launch.protection import running
from pyprof.model.errors import PyprofError

WITHOUT_LANDLOCK = """
import errno, pyseccomp
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), 444)
rules.load()
"""
WITHOUT_LIBSECCOMP = "import ctypes.util; ctypes.util.find_library = lambda name: None\n"
WITHOUT_NAMESPACES = WITHOUT_LANDLOCK.replace("444", "'unshare'")


@pytest.fixture
def on_a_system(monkeypatch):
    return lambda code: monkeypatch.setattr(running, "_START_ON_LINUX", code + running._START_ON_LINUX)


@pytest.mark.parametrize(
    ("system", "reason"), [(WITHOUT_LANDLOCK, "Landlock"), (WITHOUT_LIBSECCOMP, "libseccomp")]
)
def test_a_system_that_cannot_enforce_the_rule_runs_nothing(system, reason, on_a_system, protected, capfd):
    on_a_system(system)
    with pytest.raises(PyprofError, match=f"was not run.*{reason}.*--unprotected"):
        protected("print('started')")
    assert capfd.readouterr().err == ""


def test_the_command_refuses_in_one_line(on_a_system, project, cli):
    on_a_system(WITHOUT_LANDLOCK)
    Path("train.py").write_text("print('started')")
    done = cli("predict", "--on", "T4", "train.py")
    assert done.returncode == 1 and "--unprotected" in done.stderr and len(done.stderr.splitlines()) == 1


def test_an_unknown_system_is_refused(protected, monkeypatch):
    monkeypatch.setattr(sys, "platform", "freebsd14")
    with pytest.raises(PyprofError, match="only on Linux and macOS"):
        protected("pass")


def test_unprotected_still_redirects(on_a_system, protected):
    on_a_system(WITHOUT_LANDLOCK)
    outcome = protected("import os; open('log', 'w'); os.system('touch real')", unprotected=True)
    assert (outcome.exit_code, outcome.unwritten, os.listdir()) == (0, ["log"], ["real"])


def test_workers_locks_and_devices_work(protected):
    outcome = protected("""
import multiprocessing, os, pathlib, threading
from multiprocessing.shared_memory import SharedMemory
for method in ("fork", "spawn", "forkserver"):
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.apply(pathlib.Path(method).write_text, [method])
        pool.apply(os.rename, [method, method + ".txt"])
SharedMemory(create=True, size=8).unlink()
open(f"/proc/{os.getpid()}/task/{threading.get_native_id()}/comm", "w").write("cuda-thread")
print("lost", file=open(os.devnull, "w"))
print(sorted(path.read_text() for path in pathlib.Path().iterdir()), file=open("/dev/stderr", "w"))
""")
    assert (outcome.printed, os.listdir()) == ("['fork', 'forkserver', 'spawn']\n", [])


def test_the_users_log_cannot_be_emptied(protected, capfd):
    outcome = protected("import os; print('earlier', flush=True); os.ftruncate(2, 0)")
    assert outcome.exit_code == 1 and outcome.printed.startswith("earlier")


@pytest.fixture
def in_shared_memory(tmp_path, on_a_system):
    """A stand-in for /dev/shm, where a data set could make the tests that run beside this one refuse."""
    folder = tmp_path / "shm/data"
    folder.mkdir(parents=True)
    (folder / "data.bin").write_text("tokens")
    on_a_system(
        f"import pyprof.launch.protection.shared_memory as m; m.SHARED_MEMORY = {str(folder.parent)!r}\n"
    )
    return folder


def test_a_data_set_in_shared_memory_is_kept(in_shared_memory, protected, snapshot, monkeypatch):
    monkeypatch.chdir(in_shared_memory)
    before = snapshot(in_shared_memory)
    code = "import os; os.system('echo new > ../block && cat data.bin; echo > data.bin; rm $PWD/*')"
    try:
        assert protected(code).printed.startswith("tokens")
    except PyprofError as refusal:  # as in most containers
        assert "lies in shared memory" in str(refusal)
    assert snapshot(in_shared_memory) == before


def test_a_data_set_that_cannot_be_guarded_is_named(in_shared_memory, on_a_system, protected):
    on_a_system(WITHOUT_NAMESPACES)
    with pytest.raises(PyprofError, match=r"shm/data lies in shared memory"):
        protected("pass")


def test_the_users_own_sitecustomize_still_runs(project, protected):
    Path("sitecustomize.py").write_text("mine = 7")
    outcome = protected("import sitecustomize; print(sitecustomize.mine)", PYTHONPATH=str(project))
    assert outcome.printed == "7\n"
