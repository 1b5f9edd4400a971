"""Marking that starts or ends inside a block which puts the thread's dispatch keys back."""

import pytest
import torch

import pyprof


def compiled(action):
    action = torch.compiler.disable(action)

    @torch.compile(backend="eager")
    def function(x):
        x = x + 1
        action()
        return x * 2

    function(torch.ones(2))
    torch.compiler.reset()


BLOCKS = {
    "inference_mode": lambda action: torch.inference_mode()(action)(),
    "inference_mode(False)": lambda action: torch.inference_mode(False)(action)(),
    "compiled": compiled,
    "both": lambda action: torch.inference_mode()(compiled)(action),
}


@pytest.mark.parametrize("block", BLOCKS)
def test_marking_that_starts_inside_goes_on_outside(block, listener):
    BLOCKS[block](lambda: pyprof.init(force=True))
    torch.zeros(3)
    assert listener.names()[-1:] == ["aten::zeros"]


@pytest.mark.parametrize("block", BLOCKS)
def test_ops_still_run_after_marking_has_ended_inside(block, marked):
    BLOCKS[block](lambda: pyprof.shutdown())
    assert torch.zeros(3).tolist() == [0, 0, 0]
    assert "aten::zeros" not in marked.names()


def test_a_script_whose_steps_end_inside_inference_mode(cli, tmp_path):
    script, trace = tmp_path / "serve.py", tmp_path / "trace.json"
    script.write_text(
        "import torch\n"
        "model = torch.nn.Sequential(torch.nn.Linear(8, 8, bias=False))\n"
        "for _ in range(8):\n"
        "    x = torch.ones(4, 8)\n"
        "    with torch.inference_mode():\n"
        "        y = model(x)\n"
        "    y.sin()\n"
    )
    done = cli("run", "--skip", 3, "--steps", 2, "-o", trace, script)
    assert done.returncode == 0, done.stderr
    rows = pyprof.load(trace).rows
    assert rows.filter(op="mm").select("path", "flops").rows() == [("0", 2 * 4 * 8 * 8)] * 2
    assert rows.filter(op="sin")["line"].to_list() == [f"{script}:7"] * 2
