"""What the reader makes of a timed step that takes another branch than the marked step."""

import torch

from tests.nvtx.collectors.test_recorders import Branches, complaints, record, rows_of


def test_a_bypassed_line_is_not_borrowed_but_the_module_is():
    torch.compiler.reset()
    model = Branches()
    recording = record(lambda number: model(torch.ones(2, 4), goes_left=number % 2).backward())
    trace = recording.trace
    first, left = ("first", model.lines["first"]), ("shared.0", model.lines["left"])
    assert rows_of(trace, "addmm", "path", "line") == [first, ("shared.0", None), first, left]
    assert set(rows_of(trace, "mm", "step", "path", "line")) == {
        (2, *first),
        (2, "shared.0", None),
        (3, *first),
        (3, *left),
    }
    assert "step 2 did not match" in complaints(trace)
