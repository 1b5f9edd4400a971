"""A script's peak of memory is looked for in all of it, and "fits" is said only of what was seen."""

import json
import subprocess
import sys

import pytest

import pyprof
from pyprof.model.errors import InputError, UsageError
from tests.conftest import ROOT

WIDTH = 4096
WEIGHT = 4 * WIDTH**2
CUBLAS = (2 * 4096 + 8 * 16) * 1024  # torch's workspace for each thread that multiplies, before Hopper
ROW = 4 * WIDTH
MODEL = f"""import torch
net = torch.nn.Linear({WIDTH}, {WIDTH}, bias=False).cuda()
def batch(rows):
    return torch.randn(rows, {WIDTH}, device="cuda")
"""


@pytest.fixture
def predict(tmp_path):
    def run(text, **options):
        (tmp_path / "job.py").write_text(MODEL + text)
        view = pyprof.predict(tmp_path / "job.py", on="L4", **options)
        return view.to_dict(), " ".join(repr(view).split())

    return run


def products(record):
    return next(group["flops"] for group in record["groups"] if group["name"] == "mm")


UNEVEN = """
with torch.no_grad():
    for _ in range(9):
        net(batch(512))
optimizer = torch.optim.Adam(net.parameters())
for step in range(14):
    for _ in range(3):
        net(batch(100_000 if step == 4 else 256)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 6 == 5:
        with torch.no_grad():
            net(batch(300_000))
with torch.no_grad():
    net(batch(1_000_000))
"""


def test_each_kind_of_step_has_its_time_and_the_peak_is_of_them_all(predict):
    record, text = predict(UNEVEN)
    kinds = [
        (kind["name"].rpartition("/")[2], kind["steps"], kind["first_step"])
        for kind in record["kinds_of_step"]
    ]
    assert kinds == [
        ("training step", 10, 1),
        ("job.py:17", 2, 6),
        ("longer training step", 1, 4),
        ("first training step", 1, 0),
        ("before the training", 1, None),
        ("after the training", 1, None),
    ]
    assert record["step_ns"] == pytest.approx(record["kinds_of_step"][0]["step_ns"], rel=0.02)
    assert products(record) == 3 * 2 * (2 * 256 * WIDTH**2)
    # The weight and Adam's two moments, and the last pass's input and output.
    assert record["peak_bytes"] == 3 * WEIGHT + 2 * CUBLAS + 2 * 1_000_000 * ROW
    assert (record["fits"], record["covered"]["whole"]) == (False, True)
    assert "The script to its end" in text and "does not fit" in text


def test_chosen_steps_are_counted_from_the_first_training_step(predict):
    record, _ = predict(UNEVEN, skip=4, steps=1)
    assert products(record) == 3 * 2 * (2 * 100_000 * WIDTH**2)


def test_a_script_that_is_stopped_is_not_said_to_fit_and_is_not_stopped_before_its_optimizer(predict):
    record, text = predict(
        """
with torch.no_grad():
    for _ in range(50):
        net(batch(8))
optimizer = torch.optim.Adam(net.parameters())
while True:
    for _ in range(40):
        net(batch(8)).sum().backward()
    optimizer.step()
""",
        seconds=0,
    )
    assert record["peak_bytes"] >= 4 * WEIGHT
    assert products(record) == 40 * 2 * (2 * 8 * WIDTH**2)
    assert (record["fits"], record["covered"]["whole"], record["covered"]["growth"]) == (None, False, None)
    assert "we can't tell if the rest of the script does" in text


GROWING = """
cache = []
with torch.no_grad():
    {loop}:
        cache.append(net(batch(64)))
"""


@pytest.mark.parametrize("loop", ["for token in range(50_000)", "while len(cache) < 50_000"])
def test_steady_growth_is_carried_to_the_end_of_its_loop(predict, loop):
    record, text = predict(GROWING.format(loop=loop), seconds=0)
    assert record["covered"]["growth"]["bytes_per_step"] == 64 * ROW
    assert record["seen_peak_bytes"] < 2e9
    assert record["peak_bytes"] == pytest.approx(WEIGHT + CUBLAS + 50_000 * 64 * ROW, rel=1e-4)
    assert record["fits"] is False and "job.py:8 runs to its end" in text and "does not fit" in text


def test_growth_without_a_known_end_gets_no_verdict(predict):
    record, text = predict(GROWING.format(loop="while True"), seconds=0)
    assert (record["fits"], record["covered"]["growth"]["final_bytes"]) == (None, None)
    assert "the loop's length is not known" in text and "fits" not in text


def test_a_late_failure_leaves_the_steps_before_it(predict):
    with pytest.warns(UserWarning, match="only the steps before this are predicted.*depends on values"):
        record, _ = predict("for _ in range(6): y = net(batch(8))\ny[y > 0]")
    assert (products(record), record["fits"]) == (2 * 8 * WIDTH**2, None)


def test_a_script_that_waits_for_ever_is_stopped(predict):
    record, _ = predict(
        "for _ in range(5): net(batch(8))\nimport threading; threading.Event().wait()", seconds=1
    )
    assert (record["covered"]["whole"], record["fits"]) == (False, None)


def test_steps_that_never_ran_cannot_be_chosen(predict):
    with pytest.raises(InputError, match=r"ran 3 step\(s\), and skip is 7"):
        predict("for _ in range(3): net(batch(8))", skip=7)
    with pytest.raises(UsageError, match="steps 1 or more"):
        predict("", steps=0)


def test_under_a_limit_on_addresses(tmp_path):
    (tmp_path / "job.py").write_text(MODEL + "net(batch(2_000_000))")
    command = f"ulimit -v 12000000; {sys.executable} -m pyprof predict --json --on L4 {tmp_path}/job.py"
    done = subprocess.run(command, shell=True, capture_output=True, cwd=ROOT, check=True)
    assert json.loads(done.stdout)["peak_bytes"] == WEIGHT + CUBLAS + 2 * 2_000_000 * ROW
