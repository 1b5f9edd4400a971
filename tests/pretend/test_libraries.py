"""Scripts that load checkpoints and use transformers, and those that need a package for real GPUs."""

import subprocess
import sys
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest

from pyprof.pretend.gpu_packages import remedy_for
from tests.pretend.gpu.layers import Layers


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    subprocess.run([sys.executable, Path(__file__).with_name("sparse_checkpoints.py"), folder], check=True)
    return Layers(__file__, "pretrained.py", str(folder))


def test_no_weights_are_read_and_only_flash_attn_stops_the_script(rows):
    """The script itself asserts what it has loaded, and its own peak of memory."""
    assert "flash_attn works only on a real GPU" in rows.run.error
    assert 'attn_implementation="sdpa"' in rows.run.error and "\n" not in rows.run.error


@pytest.mark.parametrize(("layer", "sequences"), [("greedy", 1), ("beams", 2), ("static", 1)])
def test_generate_runs_to_its_limit(rows, layer, sequences):
    heads = rows(layer, category="gemm", path="lm_head")["flops"]
    assert heads.to_list() == [2 * sequences * 4096 * 32000] * 4
    assert any("runs to its limit" in note for note in rows.run.notes)


@pytest.mark.parametrize(("layer", "dtype"), [("tf32", "tf32"), ("fp16", "float16"), ("bf16", "bfloat16")])
def test_the_trainers_precisions(rows, layer, dtype):
    assert rows(layer, category="gemm")["dtype"].unique().to_list() == [dtype]
    assert not rows(layer, phase="optimizer").is_empty()
    assert ("compiled" in rows(layer)["launcher"]) == (layer == "bf16")


@pytest.mark.parametrize(
    ("error", "package"),
    [
        (ModuleNotFoundError("No module named 'triton'", name="triton"), "triton"),
        (ImportError("libcuda.so.1: no such file", name="transformer_engine.pytorch"), "transformer_engine"),
        (ImportError("You need to install `bitsandbytes` in order to use its optimizers"), "bitsandbytes"),
        (PackageNotFoundError("deepspeed"), "deepspeed"),
        (ModuleNotFoundError("No module named 'scipy'", name="scipy"), None),
        (FileNotFoundError("/data/apex/train.csv not found"), None),
        (ValueError("the apex of the curve is negative"), None),
    ],
)
def test_which_failures_get_a_remedy(error, package):
    remedy = remedy_for(error)
    assert (remedy and remedy.partition(" works only on a real GPU")[0]) == package
