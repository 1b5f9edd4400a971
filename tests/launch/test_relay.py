"""Each signal reaches the script once. These scripts import no torch, which keeps them quick."""

import os
import select
import signal
import time
from pathlib import Path

import pytest

import pyprof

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
ECHO = f"""
import os, select, signal, sys
for name in {NAMES}:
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
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@COLLECTORS
def test_each_signal_reaches_the_scripts_handler_once_however_it_is_sent(start, collector):
    job = start(ECHO, collector, terminal=True)
    assert job.line() == "ready"
    for send in (os.killpg, os.kill):
        for number in (getattr(signal, name) for name in NAMES):
            send(job.pid, number)
            assert job.line() == str(number.value)
        assert not select.select([job.stdout], [], [], 0.5)[0]
    for key, number in [(b"\x03", signal.SIGINT)] * 3 + [
        (b"\x1c", signal.SIGQUIT),
        (b"\x1a", signal.SIGTSTP),
    ]:
        os.write(job.keyboard, key)
        assert job.line() == str(number.value)
        assert not select.select([job.stdout], [], [], 0.15)[0]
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
    job = start("import os, time\nprint(os.getpid(), flush=True)\ntime.sleep(100)\n", collector)
    script = job.line()
    time.sleep(0.3)  # A tool's script is found by polling.
    job.kill()
    assert soon(lambda: state_of(script) == "Z")


IMPATIENT = """
import sys
from pyprof.cli import main
from pyprof.launch import relay
relay.STUCK_SECONDS = 0.2
sys.exit(main.main(sys.argv[4:]))
"""


def test_sigterm_ends_a_script_that_is_stuck_in_c(start):
    job = start("import itertools\nprint('ready', flush=True)\nany(itertools.repeat(0))\n", around=IMPATIENT)
    job.line()
    time.sleep(0.2)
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
    source = f"import faulthandler, signal, time\n{handling}\nprint(flush=True)\ntime.sleep(0.8)\nexit(7)\n"
    job = start(source, around=IMPATIENT)
    job.line()
    job.terminate()
    assert job.finish().returncode == 7


@pytest.mark.parametrize("collector", ["torch", "nsys"])
def test_a_script_that_waits_in_c_is_saved_first(start, collector):
    """As in a collective that hangs. Locking a mutex twice never returns, whatever signal comes."""
    source = (
        "import ctypes, torch\ntorch.ones(8, 8) @ torch.ones(8, 8)\n"
        "lock, mutex = ctypes.CDLL(None).pthread_mutex_lock, ctypes.create_string_buffer(64)\n"
        "lock(mutex)\nprint('ready', flush=True)\nlock(mutex)\n"
    )
    job = start(source, collector, around=IMPATIENT.replace("= 0.2", "= 1.5"))
    job.line()
    time.sleep(0.2)
    job.terminate()
    done = job.finish()
    assert (done.returncode, "could not save" in done.stderr) == (128 + signal.SIGTERM, False)
    assert pyprof.load("trace").rows.filter(op="mm")["flops"].to_list() == [2 * 8**3]
