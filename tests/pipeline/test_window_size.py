"""The size of the windows in which a long trace is worked out changes no table and no answer."""

import json
import random

import pytest
from polars.testing import assert_frame_equal

from pyprof.analysis.request import Request
from pyprof.model.large.piles import is_put_away
from pyprof.model.tables import SIDE_TABLES
from pyprof.parse.reading import read
from pyprof.pipeline.digest import summarise
from pyprof.prof.pricing import price
from pyprof.report.data.records import summary_record
from tests.parse.builders import AUTOGRAD, Program, training_step
from tests.parse.link.test_linker_properties import random_program
from tests.small_windows import windows_of


def random_training(seed):
    """Steps of any length inside one long range, with waits, lost launches, and calls that have several kernels."""
    rng, program = random.Random(seed), Program()
    with program.range("epoch"):
        for step in range(rng.randint(4, 9)):
            with program.range(f"ProfilerStep#{step}", category="user_annotation"):
                for layer in range(rng.randint(1, 4)):
                    training_step(program, first_seq=100 * step + 2 * layer)
                    program.tick(rng.choice([1_000, 200_000, 3_000_000]))
                with program.on(AUTOGRAD), program.range("torch::autograd::AccumulateGrad"):
                    program.op("aten::add_, op_id = 9, sizes = [[16, 4], [16, 4], []]", "add_kernel")
                with program.range("aten::sum, op_id = 10, sizes = [[4096, 4096], []]"):
                    for _ in range(rng.randint(1, 5)):
                        program.launch("reduce_kernel", duration=rng.randrange(2_000, 900_000))
                program.call("cudaDeviceSynchronize", max(program.gpu_free - program.now, 1_000))
    del program.launches[rng.randrange(len(program.launches))]
    del program.kernels[rng.randrange(len(program.kernels))]
    return program


def answers(path):
    priced = price(read(path))
    return priced, [summary_record(summarise(priced, Request((key,)))) for key in ("shape", "layer")]


def check_same_in_windows_of(rows, path):
    whole, its_summaries = answers(path)
    with windows_of(rows):
        windowed, summaries = answers(path)
    assert is_put_away(windowed.work["duration"])
    assert not is_put_away(whole.work["duration"])
    for name in ("work", "captured", *SIDE_TABLES):
        assert_frame_equal(getattr(windowed, name), getattr(whole, name), check_exact=True)
    assert (windowed.facts, windowed.warnings) == (whole.facts, whole.warnings)
    assert summaries == its_summaries


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed, tmp_path):
    program = random_training(seed) if seed % 2 else random_program(seed, processes=2 if seed % 3 else 1)
    write = (program.write_nvprof, program.write_nsys, program.write_torch)[seed % 3]
    rows = len(program.kernels) // random.Random(seed).randint(2, 5)
    check_same_in_windows_of(rows, write(tmp_path / "trace"))


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        ("nsys/fsdp-two-processes.sqlite", 1999),
        ("nsys/mamba-cuda-graphs.sqlite", 7001),
        ("nsys/cnn-train-no-sizes.sqlite", 3001),
        ("kineto/compiled-train-a100.json.gz", 2503),
        ("kineto/qwen-mi300.json.gz", 701),
        ("kineto/cpu-only-gloo.json.gz", 3),
    ],
)
def test_real_traces(corpus, file, rows):
    check_same_in_windows_of(rows, corpus / file)


@pytest.mark.parametrize("suffix", [".dict", ".jsonl", ".parquet"])
def test_records_that_are_written_and_read_in_windows(cli, tmp_path, suffix):
    trace = random_training(1).write_nsys(tmp_path / "trace")
    commands = (("prof", "--csv", "-c", "all"), ("critical", "--json"), ("timeline", "-o", "-"))

    def outputs():
        assert cli("parse", trace, "--copies", "-o", tmp_path / f"net{suffix}").returncode == 0
        results = [cli(*command, tmp_path / f"net{suffix}") for command in commands]
        assert all(result.returncode == 0 and result.stdout for result in results)
        return [result.stdout for result in results]

    whole = outputs()
    with windows_of(29):
        assert outputs() == whole
    assert json.loads(whole[1])["groups"]
