"""However a script ends, its trace is kept, and it ends as it does alone."""

import os
import signal

import pytest

import pyprof

PRODUCT = """
import atexit, os, signal, torch
atexit.register(print, "atexit ran")
torch.ones(8, 8) @ torch.ones(8, 8)
try:
    {}
finally:
    print("finally ran")
"""
BUSY = """
import torch
loader = torch.utils.data.DataLoader(torch.ones(10**5, 1), num_workers=1)
weight = torch.ones(256, 256, requires_grad=True)
for step, _ in enumerate(loader):
    (weight @ weight).sum().backward()
    if step == 2:
        print("ready", flush=True)
"""
SEEN = """
import asyncio, multiprocessing, os, pickle, signal, time
print(pickle.loads(pickle.dumps(os._exit)) is os._exit)
print([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)])
print(signal.signal(signal.SIGTERM, print), signal.signal(signal.SIGTERM, signal.SIG_DFL))
print(signal.set_wakeup_fd(-1), signal.pthread_sigmask(signal.SIG_BLOCK, []))

async def wait_for_signal():
    arrived = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, arrived.set)
    os.kill(os.getpid(), signal.SIGUSR2)
    print(await arrived.wait())

asyncio.run(wait_for_signal())
for _ in range(10):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(900,))
    child.start(), child.terminate(), child.join()
    print(child.exitcode)
"""


def products(trace):
    return pyprof.load(trace).rows.filter(op="mm")["flops"].to_list()


@pytest.mark.parametrize(
    ("ending", "collector", "code"),
    [
        ("os.kill(os.getpid(), signal.SIGHUP)", "nsys", 128 + signal.SIGHUP),
        ("os._exit(5)", "torch", 5),
        ("os.execlp('sh', 'sh', '-c', 'exit 6')", "torch", 6),
    ],
)
def test_an_abrupt_end_keeps_the_trace_and_runs_no_more_of_the_script(start, ending, collector, code):
    done = start(PRODUCT.format(ending), collector).finish()
    assert done.returncode == code
    assert "atexit ran" not in done.stdout and "finally ran" not in done.stdout
    assert products("trace") == [2 * 8**3]


def test_sigterm_to_a_busy_job_and_its_workers_keeps_whole_ops(start):
    job = start(BUSY)
    assert job.line() == "ready"
    os.killpg(job.pid, signal.SIGTERM)
    done = job.finish()
    assert (done.returncode, "Traceback" in done.stderr) == (128 + signal.SIGTERM, False)
    flops = products("trace")
    assert len(flops) >= 3 * 3 and set(flops) == {2 * 256**3}


def with_default_signals():
    """As `start` gives them. A background job inherits some as ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def test_the_script_and_its_children_see_signals_as_they_do_alone(start, python):
    recorded = start(SEEN).finish()
    alone = python("net.py", preexec_fn=with_default_signals)
    assert recorded.stdout == alone.stdout
    assert recorded.stdout.endswith("True\n" + "-15\n" * 10)
