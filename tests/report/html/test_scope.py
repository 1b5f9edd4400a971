import pytest
from playwright.sync_api import expect

from tests.analysis.made import capture, kernel, step
from tests.report.html.browsing import any_hand
from tests.report.html.pages import write_page


@any_hand
def test_one_switch_moves_every_figure(report, ranks):
    user = report(ranks, "--jobs", "1")

    def sees(work, product, collective, waiting):
        user.sees_card("GPU time", work)
        expect(user["#ops tfoot [data-label=time]"]).to_have_text(work)
        expect(user["#modules tfoot [data-label=time]"]).to_have_text(work)
        for name, time in (("[256, 1024]", product), ("record_param_comms", collective)):
            expect(user["#ops tbody tr"].filter(has_text=name).locator("[data-label=time]")).to_have_text(
                time
            )
        user.sees_column("#collectives", "time", [collective])
        user.sees_column("#collectives", "waiting", [waiting])

    user.sees_card("Step", "1.00 ms")
    sees("790 us", "300 us", "280 us", "200 us")
    user.button("#controls", "Whole capture")
    user.sees_card("Wall time", "2.93 ms")  # from 50 us into the first step to 980 into the third
    expect(user[".card"].filter(has_text="Step")).to_have_count(0)
    sees("2.37 ms", "900 us", "840 us", "600 us")
    user.sees_column("#ranks", "waiting", ["900 us", "0", "900 us"])
    user.choose_rank("rank 2")
    sees("2.67 ms", "900 us", "1.14 ms", "900 us")
    user.button("#controls", "Step")
    sees("890 us", "300 us", "380 us", "300 us")


def test_a_step_that_is_left_out_still_shows_its_work(show, tmp_path):
    steps = [step(0, 0, 900), *(step(n, 800 + 100 * n, 900 + 100 * n) for n in (1, 2, 3))]
    rows = [kernel(10, 700, step=0), *(kernel(810 + 100 * n, 50, step=n) for n in (1, 2, 3))]
    user = show(write_page(tmp_path, capture(rows, steps=steps)))
    user.sees_card("GPU time", "50.0 us")
    user.sees_column("#steps", "work", ["700 us", *["50.0 us"] * 3])
    user.sees_column("#steps", "left out as", ["warm-up", "", "", ""])


def test_copy_means_one_thing(report, trace):
    user = report(trace)
    user.sees("#summary", "memcpy and memset")
    assert "cop" not in user["#summary"].inner_text() + user["header"].inner_text()
    user.sees("#categories", "copy is all that only moves data")


@pytest.mark.parametrize(
    ("kinds", "labels"), [(["prefill", "decode"], ["Prefill", "Decode"]), ([None, None], ["Slow", "Fast"])]
)
def test_each_kind_of_step_is_a_scope(show, tmp_path, kinds, labels):
    rows, steps, start = [], [], 0
    for n, is_fast in enumerate([True, True, True, False, False]):
        length = 100 if is_fast else 900
        rows.append(kernel(start + 10, length - 20, "relu" if is_fast else "mm", step=n))
        steps.append(
            {"step": n, "start": start, "end": start + length, "kind": kinds[is_fast], "requests": 1}
        )
        start += length
    user = show(write_page(tmp_path, capture(rows), steps))
    for label, op, time in zip(labels, ("mm", "relu"), ("880 us", "80.0 us"), strict=True):
        user.button("#controls", label)
        user.sees_card("GPU time", time)
        user.sees_column("#ops", "op", [op])
