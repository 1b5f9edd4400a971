"""Which frame of a stack is the user's, wherever the libraries are installed."""

import json

import pytest

from pyprof.analysis.own_code import with_own_lines
from pyprof.analysis.rows import costliest_place
from pyprof.analysis.totals import Place
from tests.analysis.made import capture, host, kernel

SCRIPT = "/home/me/project/train.py:5"


def line_of(*stack):
    row = kernel(0, 1, line=stack[-1], trace=json.dumps(stack))
    return with_own_lines(capture([row]), ()).work["line"].item()


@pytest.mark.parametrize(
    "frame",
    [
        "/opt/conda/envs/a/lib/python3.11/site-packages/unheard_of/layers.py:9",
        "/usr/local/lib/python3.12/dist-packages/unheard_of/layers.py:9",
        r"C:\env\Lib\site-packages\timm\layers\mlp.py:9",
        "/home/me/transformers/src/transformers/trainer.py:9",
        "/sgl-workspace/sglang/python/sglang/srt/models/qwen3.py:9",
        "/opt/Megatron-LM/megatron/core/transformer/mlp.py:9",
        "/home/me/project/third_party/DeepSpeed/deepspeed/runtime/engine.py:9",
        "/workspace/vllm/model_executor/models/llama.py:9",
        "/opt/pytorch/pytorch/torch/functional.py:9",
        "/root/.cache/huggingface/modules/transformers_modules/org/model/modeling.py:9",
        "../diffusers/models/attention.py:9",
        "liger_kernel/ops/rms_norm.py:9",
    ],
)
def test_a_librarys_line_leads_to_the_caller(frame):
    assert line_of(SCRIPT, frame) == SCRIPT


@pytest.mark.parametrize(
    "stack",
    [
        (SCRIPT, "/home/me/project/models/transformers/encoder.py:9"),
        (SCRIPT, "/home/me/project/my_transformers/encoder.py:9"),
        (SCRIPT, "/home/ray/project/model.py:9"),
        ("/work/vllm/bench.py:5", "/work/vllm/model.py:9"),
        ("/work/transformers/examples/run_clm.py:5", "/work/transformers/examples/model.py:9"),
        ("IPython/core/interactiveshell.py:5", "/tmp/ipykernel_12/345.py:9"),
    ],
)
def test_own_code_near_a_librarys_name_stays(stack):
    assert line_of(*stack, "timm/layers/mlp.py:1") == stack[-1]


def test_a_stack_without_own_code_keeps_its_innermost_line():
    assert line_of("/usr/local/bin/vllm:8", "vllm/worker.py:5", "vllm/layers.py:9") == "vllm/layers.py:9"


def test_a_wait_moves_only_if_one_line_of_the_users_leads_to_it():
    stacks = [("a.py:1", "timm/x.py:1"), ("a.py:1", "timm/y.py:1"), ("a.py:2", "timm/y.py:1")]
    rows = [kernel(at, 1, line=stack[-1], trace=json.dumps(stack)) for at, stack in enumerate(stacks)]
    waits = [host("sync", 0, 1, line=line) for line in ("timm/x.py:1", "timm/y.py:1")]
    assert with_own_lines(capture(rows, waits), ()).host["line"].to_list() == ["a.py:1", "timm/y.py:1"]


def test_a_findings_place_is_the_costliest_line_of_the_library_under_the_users():
    def rows(path, inner, time):
        return kernel(0, time, path=path, line=inner, trace=json.dumps([SCRIPT, inner]))

    made = [
        rows("a.norm", "timm/norm.py:1", 3),
        rows("b.norm", "timm/norm.py:1", 3),
        rows("mlp", "timm/mlp.py:1", 4),
    ]
    spot = costliest_place(with_own_lines(capture(made), ()).work.lazy())
    assert spot == (Place("a.norm", SCRIPT), 0.3, 0.6, "timm/norm.py:1")
