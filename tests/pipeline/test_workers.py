"""Serial, local processes and a real Dask cluster on loopback give one answer, whoever dies."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from pyprof.pipeline.workers import in_processes, keeping_workers
from tests.analysis.made import write_trace
from tests.analysis.memory.made import MB, answer, memory_event, trace

# Formula files load wherever a trace is priced, which lets a test end a worker in the middle of its work.
DIES = """
import os, signal, pyprof
pyprof.formula("unused::op")(lambda x: (0, 0))
try:
    os.close(os.open({mark!r}, os.O_CREAT | {flag}))
    os.kill(os.getpid(), signal.SIGKILL)
except FileExistsError:
    pass
"""


def fatal_formulas(folder, once=True):
    script, mark = folder / "dies.py", folder / "died"
    script.write_text(DIES.format(mark=str(mark), flag="os.O_EXCL" if once else "0"))
    return script, mark


@pytest.fixture
def job(tmp_path):
    folder = tmp_path / "job"
    folder.mkdir()
    for rank, computing in enumerate((500, 900, 500)):
        write_trace(folder / f"rank{rank}.json", [1100, 1100], rank, computing, 900 - computing)
    return folder


@contextmanager
def process(*arguments, **options):
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL, **options)
    try:
        yield child
    finally:
        child.kill()
        child.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, pytestconfig):
    """A scheduler's address. It has three workers, since two tests each end one."""
    from distributed import Client, LocalCluster

    folder = tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            )
        )
        address = scheduler.scheduler_address
        options = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"
        for _ in range(3):
            worker = (
                "-m",
                "distributed.cli.dask_worker",
                address,
                *options.split(),
                "--local-directory",
                folder,
            )
            stack.enter_context(process(*worker, cwd=pytestconfig.rootpath))
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(3, timeout=120)
        yield address


def test_ranks_are_merged(cli, job):
    record = json.loads(cli("summary", job, "--json", "--by", "rank").stdout)
    assert [(group["name"], group["time_ns"]) for group in record["groups"]] == [
        (rank, 2_000_000) for rank in "012"
    ]
    assert [rank["waiting_ns"] for rank in record["ranks"]] == [800_000, 0, 800_000]
    assert (record["findings"][0]["id"], record["findings"][0]["title"][-6:]) == ("straggler", "rank 1")
    assert cli("diff", job, job, "--fail-over", "1").returncode == 0


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_damaged_rank_is_named_and_left_out(cli, job, jobs):
    (job / "rank1.json").write_bytes(b"\0" * 100)
    result = cli("summary", job, "--json", "--jobs", jobs)
    assert result.returncode == 1
    assert f"left out {job / 'rank1.json'}: " in result.stderr
    assert [rank["name"] for rank in json.loads(result.stdout)["ranks"]] == ["rank 0", "rank 2"]


def test_a_file_that_ends_every_process_is_named(cli, job, tmp_path):
    (job / "rank2.json").unlink()
    result = cli("summary", job, "--jobs", 2, "--formulas", fatal_formulas(tmp_path, once=False)[0])
    assert (result.returncode, result.stdout) == (1, "")
    assert "rank0.json: the process that read it died" in result.stderr


@pytest.mark.parametrize("source", ["made", "corpus"])
def test_one_answer_wherever_it_runs_and_whoever_dies(
    cli, job, cluster, tmp_path, request, monkeypatch, source
):
    folder = job if source == "made" else request.getfixturevalue("corpus") / "ranks/dlrm-v100"
    monkeypatch.chdir(folder.parent)  # workers don't share it
    script, mark = fatal_formulas(tmp_path)
    command = ("summary", folder.name, "--json", "--by", "shape")
    serial = cli(*command, "--jobs", 1)
    assert json.loads(serial.stdout)["ranks"][1]["name"] == "rank 1"
    for where in (("--jobs", 2), ("--scheduler", cluster)):
        other = cli(*command, *where, "--formulas", script)
        assert (other.returncode, other.stdout) == (0, serial.stdout), other.stderr
        mark.unlink()  # it exists, so a worker did die


@pytest.mark.parametrize(
    "command",
    [
        "critical --by kernel",
        "critical --per-step",
        "predict --faster op=mm:2",
        "predict --fix straggler",
        "predict --on H100-SXM --device A100-SXM4-80GB --faster category=communication:2",
    ],
)
def test_paths_and_predictions_are_the_same_on_a_cluster(cli, job, cluster, monkeypatch, command):
    monkeypatch.chdir(job.parent)
    arguments = (*command.split(), job.name, "--json")
    serial = cli(*arguments, "--jobs", 1)
    assert serial.returncode == 0, serial.stderr
    other = cli(*arguments, "--scheduler", cluster)
    assert (other.returncode, other.stdout, other.stderr) == (0, serial.stdout, serial.stderr)


def test_a_cluster_finds_the_rank_with_the_highest_peak(cli, cluster, tmp_path):
    for rank, size in enumerate((3 * MB, 7 * MB, 5 * MB)):
        events = [memory_event(1, MB, 1), memory_event(2, size, 2), memory_event(3, -size, 2)]
        trace(tmp_path / f"rank{rank}.json", events, schemaVersion=1, distributedInfo={"rank": rank})
    record = answer(cli, tmp_path, "--scheduler", cluster)
    assert record["peak_bytes"] == 8 * MB
    assert record == answer(cli, tmp_path, "--jobs", 1)


def test_the_report_is_the_same_from_workers_and_from_a_cluster(cli, job, cluster, tmp_path):
    pages = []
    for where in (("--jobs", 1), ("--jobs", 2), ("--scheduler", cluster)):
        assert cli("report", job, *where, "-o", tmp_path / "report.html").returncode == 0
        pages.append((tmp_path / "report.html").read_text())
    assert len(set(pages)) == 1 and "pack-lanes1" in pages[0]


def test_paths_and_predictions_cross_ranks_that_other_processes_read(cli, job):
    """Rank 1 computes for 900 us a step, the others wait for it, and the transfer takes 100 us."""
    path = json.loads(cli("critical", job, "--json", "--by", "rank", "--jobs", 2).stdout)
    assert path == json.loads(cli("critical", job, "--json", "--by", "rank", "--jobs", 1).stdout)
    assert path["groups"][0]["name"] == "1" and path["groups"][0]["time_ns"] >= 2 * 1_000_000
    arguments = ("predict", job, "--json", "--faster", "rank=1:0.5")
    slower = cli(*arguments, "--jobs", 2)
    assert slower.stdout == cli(*arguments, "--jobs", 1).stdout
    assert json.loads(slower.stdout)["span_ns"] > 1.8 * json.loads(slower.stdout)["measured"]["span_ns"]


def test_the_cluster_reports_bad_files_like_a_local_run(cli, job, cluster, tmp_path):
    (job / "rank1.json").write_text("")
    result = cli("summary", job, "--scheduler", cluster)
    assert (result.returncode, result.stdout) == (1, cli("summary", job).stdout)
    (tmp_path / "broken.py").write_text("def (")
    result = cli("summary", job, "--scheduler", cluster, "--formulas", tmp_path / "broken.py")
    assert (result.returncode, result.stdout, "broken.py" in result.stderr) == (1, "", True)


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_an_unreachable_scheduler_is_one_line(python, job, listens):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listens:
            reserved.listen()
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        result = python("-m", "pyprof", "summary", job, "--scheduler", address, timeout=60)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert f"cannot reach a Dask scheduler at {address}" in result.stderr


def own_pid(_):
    return os.getpid()


def test_a_later_pass_takes_the_same_worker_which_ends_with_the_block():
    with keeping_workers():
        (first,), (second,) = (list(in_processes(own_pid, [None], 1)) for _ in range(2))
        assert first == second != os.getpid()
    assert not psutil.pid_exists(first)
