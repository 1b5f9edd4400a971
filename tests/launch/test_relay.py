"""Each signal reaches the script once. These scripts import no torch, which keeps them quick."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pyprof
from pyprof.launch.launcher import Launcher

COLLECTORS = pytest.mark.parametrize("collector", ["torch", "nsys"])
NAMES = (
    "SIGINT",
    "SIGTERM",
    "SIGHUP",
    "SIGQUIT",
    "SIGUSR1",
    "SIGUSR2",
    "SIGALRM",
    "SIGTSTP",
    "SIGCONT",
    "SIGWINCH",
)
# pyprof passes this on only after every signal that it got earlier, so its echo shows that those are done with.
FENCE = signal.SIGVTALRM
ECHO = f"""
import os, select, signal, sys
for name in {(*NAMES, FENCE.name)}:
    signal.signal(getattr(signal, name), lambda number, _: os.write(1, b"%d\\n" % number))
print("ready", flush=True)
while not select.select([0], [], [], 0.02)[0]:
    pass
print(repr(input()), sys.stdin.isatty(), flush=True)
sys.exit(7)
"""
WAITING = "import os, sys\nprint(os.getpid(), flush=True)\nsys.stdin.readline()\nsys.exit(7)\n"
# Gives the job a group of its own and the terminal, and on Ctrl-Z waits for a word before it does as `fg` does.
SHELL = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
job = subprocess.Popen(sys.argv[1:], preexec_fn=lambda: (os.setpgid(0, 0), os.tcsetpgrp(0, os.getpid())))
while os.WIFSTOPPED(status := os.waitpid(job.pid, os.WUNTRACED)[1]):
    print("stopped", flush=True)
    while not os.path.exists("fg"):
        time.sleep(0.02)
    os.killpg(job.pid, signal.SIGCONT)
print("ended", os.waitstatus_to_exitcode(status), flush=True)
"""


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def soon(condition):
    deadline = time.monotonic() + 300
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def pass_a_fence(job):
    os.kill(job.pid, FENCE)
    assert job.line() == str(FENCE.value)


@COLLECTORS
def test_each_signal_reaches_the_scripts_handler_once_however_it_is_sent(start, collector):
    job = start(ECHO, collector, terminal=True)
    assert job.line() == "ready"
    for send in (os.killpg, os.kill):
        for number in (getattr(signal, name) for name in NAMES):
            send(job.pid, number)
            assert job.line() == str(number.value)
            pass_a_fence(job)
    keys = {b"\x03": signal.SIGINT, b"\x1c": signal.SIGQUIT, b"\x1a": signal.SIGTSTP}
    for key in (b"\x03", b"\x03", *keys):
        os.write(job.keyboard, key)
        assert job.line() == str(keys[key].value)
        pass_a_fence(job)
    os.write(job.keyboard, b"typed\n")
    assert job.line() == "'typed' True"
    assert job.finish().returncode == 7


@COLLECTORS
def test_ctrl_z_stops_the_job_and_ctrl_c_ends_it_as_a_shell_expects(start, collector):
    job = start(WAITING, collector, terminal=True, around=SHELL)
    script = job.line()
    os.write(job.keyboard, b"\x1a")
    assert (job.line(), state_of(script)) == ("stopped", "T")
    Path("fg").touch()
    assert soon(lambda: state_of(script) != "T")
    os.write(job.keyboard, b"\x03")
    done = job.finish()
    assert done.stdout.splitlines()[-1] == f"ended {-signal.SIGINT}"
    assert "KeyboardInterrupt" in done.stderr
    assert "endings.py" not in done.stderr


def test_nohup_is_inherited(start):
    job = start(WAITING, ignoring=[signal.SIGHUP])
    job.line()
    os.killpg(job.pid, signal.SIGHUP)
    assert job.finish().returncode == 7


@COLLECTORS
def test_killing_pyprof_kills_the_script(start, collector):
    source = (
        f"import os, signal, time\nsignal.pthread_sigmask(signal.SIG_BLOCK, [{FENCE.value}])\n"
        f"print(os.getpid(), flush=True)\nprint(int(signal.sigwait([{FENCE.value}])), flush=True)\ntime.sleep(900)\n"
    )
    job = start(source, collector)
    script = job.line()
    pass_a_fence(job)  # Under a tool, pyprof learns the script's id only after it has started.
    job.kill()
    assert soon(lambda: state_of(script) == "Z")


FAILS_ONCE = """#!/bin/sh
if mkdir failed 2>/dev/null; then
    setsid sleep 900 &
    echo $! > failed/helper
    kill -KILL $$
fi
exec {nsys} "$@"
"""


def test_a_tool_that_dies_as_it_starts_is_tried_again_and_leaves_no_helper(
    start, nsys, tmp_path, monkeypatch
):
    tool = tmp_path / "bin" / "nsys"
    tool.parent.mkdir()
    tool.write_text(FAILS_ONCE.format(nsys=nsys))
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=os.pathsep)
    done = start(
        "import os\nprint('ran', [n for n in os.environ if 'PYPROF_TOOL' in n])\nexit(7)\n", "nsys"
    ).finish()
    assert (done.returncode, done.stdout.count("ran []")) == (7, 1)
    assert "tried once more" in done.stderr
    assert soon(lambda: state_of(Path("failed/helper").read_text().strip()) == "Z")


IMPATIENT = """
import sys
from pyprof.cli import main
from pyprof.launch import relay
relay.STUCK_SECONDS, relay.RESCUE_START_SECONDS = 0, {rescue_start}
sys.exit(main.main(sys.argv[4:]))
"""


def stuck_in(calls):
    """Says that it is ready from native code, which never returns to the interpreter."""
    ready = "map(os.write, [1], [b'ready\\n'])"
    return f"import collections, itertools, os\ncollections.deque(itertools.chain({ready}, {calls}), 0)\n"


def test_sigterm_ends_a_script_that_is_stuck_in_c(start):
    job = start(stuck_in("itertools.repeat(0)"), around=IMPATIENT.format(rescue_start=0))
    job.line()
    job.terminate()
    done = job.finish()
    assert done.returncode == 128 + signal.SIGTERM
    assert "could not save" in done.stderr


@pytest.mark.parametrize(
    "handling",
    [
        "signal.signal(signal.SIGTERM, lambda number, _: signal.signal(number, signal.SIG_DFL))",
        "faulthandler.register(signal.SIGTERM)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])",
    ],
)
def test_a_script_that_deals_with_the_signal_takes_its_time(start, handling):
    source = (
        f"import faulthandler, signal, time\n{handling}\nsignal.pthread_sigmask(signal.SIG_BLOCK, [{FENCE.value}])\n"
        f"print(flush=True)\nsignal.sigwait([{FENCE.value}])\ntime.sleep(0.5)\nexit(7)\n"
    )
    job = start(source, around=IMPATIENT.format(rescue_start=0))
    job.line()
    job.terminate()
    job.send_signal(FENCE)
    assert job.finish().returncode == 7


@pytest.mark.parametrize("collector", ["torch", "nsys"])
def test_a_script_that_waits_in_c_is_saved_first(start, collector):
    """As in a collective that hangs. Locking a mutex twice never returns, whatever signal comes."""
    source = (
        "import ctypes, torch\ntorch.ones(8, 8) @ torch.ones(8, 8)\n"
        "lock, mutex = ctypes.CDLL(None).pthread_mutex_lock, ctypes.create_string_buffer(64)\n"
        "lock(mutex)\n"
    )
    job = start(source + stuck_in("map(lock, [mutex])"), collector, around=IMPATIENT.format(rescue_start=600))
    job.line()
    job.terminate()
    done = job.finish()
    assert (done.returncode, "could not save" in done.stderr) == (128 + signal.SIGTERM, False)
    assert pyprof.load("trace").rows.filter(op="mm")["flops"].to_list() == [2 * 8**3]


PREDICT = ["predict", "--on", "T4"]
WITH_A_WORKER = """
import os, subprocess, tempfile, time
worker = subprocess.Popen(["sh", "-c", "trap '' INT TERM HUP; echo >&2; exec sleep 900"], stderr=subprocess.PIPE)
worker.stderr.readline()
print(os.getpid(), worker.pid, tempfile.gettempdir(), flush=True)
while True:
    time.sleep(0.02)
"""


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [
        (os.killpg, signal.SIGINT, 128 + signal.SIGINT),
        (os.kill, signal.SIGTERM, -signal.SIGTERM),
        (os.kill, signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_stopping_a_prediction_leaves_no_process_or_folder(start, send, number, code, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    job = start(WITH_A_WORKER, words=PREDICT)
    script, worker, scratch = job.stderr.readline().decode().split()
    send(job.pid, number)
    done = job.finish()
    assert (done.returncode, done.stdout, "pyprof: error" in done.stderr) == (code, "", False)
    assert soon(lambda: state_of(script) == state_of(worker) == "Z")
    assert number == signal.SIGKILL or not Path(scratch).parent.exists()


def test_a_protected_script_runs_from_any_thread(protected):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(protected, "print('ran'); exit(3)").result()[:2] == (3, "ran\n")


def test_the_calling_programs_own_handler_stays_in_charge():
    def give_up(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGUSR1, give_up)
    try:
        with pytest.raises(TimeoutError), Launcher() as launcher:
            launcher.run_python(
                ["-c", f"import os, time; os.kill(os.getppid(), {signal.SIGUSR1.value}); time.sleep(900)"]
            )
    finally:
        signal.signal(signal.SIGUSR1, before)
