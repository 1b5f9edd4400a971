import re
import socket

import pytest

from tests.nvtx.results import SCRIPTS, priced_rows
from tests.nvtx.scripts.parallel import WRAPPERS


@pytest.fixture
def torchrun(python, tmp_path):
    def run(*command):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        options = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
        done = python("-m", "torch.distributed.run", *options, *command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_ddp_and_fsdp_give_the_same_results_and_the_models_own_paths(torchrun):
    # Gloo's own banners, from both ranks at once, can land anywhere between the results.
    output = torchrun(SCRIPTS / "parallel.py", "compare").stdout
    results = re.findall(rf"(?:{'|'.join(WRAPPERS)}) same=.*?groups={{.*?}}", output)
    expected = [f"{name} same=True paths=['0', '4'] groups={{2}}" for name in WRAPPERS]
    assert sorted(results) == sorted(expected * 2)


def test_each_rank_gets_a_trace_with_priced_collectives(torchrun, cli, tmp_path):
    done = torchrun("-m", "pyprof", "run", "-o", "job.json", SCRIPTS / "parallel.py", "train")
    assert done.stdout.count("Coverage") == 1
    assert "job.rank0.json and 1 other file" in done.stdout
    parameters = (8 + 1) * 16 + 2 * 16 + (16 + 1) * 4
    for rank in (0, 1):
        rows = priced_rows(cli, tmp_path / f"job.rank{rank}.json")
        reductions = [row["bytes"] for row in rows if "allreduce" in row["op"].replace("_", "")]
        assert reductions == [4 * parameters] * 3 + [4 * 1000]
        assert {row["rank"] for row in rows} == {str(rank)}
