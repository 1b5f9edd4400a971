"""What needs mending before torch 2.10. These hold on every release."""

import pytest
import torch
from torch._dynamo.testing import CompileCounter

import pyprof


@pytest.mark.filterwarnings("ignore:.*did not match the marked step")
def test_a_step_that_ends_inside_a_compiled_function_recompiles_nothing():
    recording, x = pyprof.profile(skip=1, steps=2), torch.ones(4, 4)
    backend = CompileCounter()

    @torch.compiler.disable(recursive=False)
    def between_graphs():
        recording.step()

    @torch.compile(backend=backend)
    def step(x):
        x = x @ x
        between_graphs()
        return x.sin()

    with recording:
        for _ in range(4):
            step(x)
    torch.compiler.reset()
    assert backend.frame_count == 2
    assert recording.result.rows.filter(op="mm")["flops"].to_list() == [2 * 4**3] * 2
    assert torch._C._len_torch_dispatch_stack() == 0


@pytest.mark.parametrize("importer", ["torch.optim.SGD([weight])", "weight + 1"])
def test_the_first_import_of_dynamo_succeeds_and_marks_nothing(python, importer):
    done = python(
        "-c",
        "import pytest, torch, pyprof\n"
        "from tests.nvtx.listening import Listener\n"
        "weight = torch.ones(2, device='meta')\n"
        "with Listener(pytest.MonkeyPatch()) as listener:\n"
        "    pyprof.init(force=True)\n"
        f"    {importer}\n"
        "    print(listener.names())\n",
    )
    assert done.stdout == ("['aten::add']\n" if "+" in importer else "[]\n"), done.stderr
