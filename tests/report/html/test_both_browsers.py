"""What the page must get right in any browser: figures that are easily wrong, and the reader's place."""

import gzip
import json
import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from pyprof.analysis.units import duration
from tests.report.html.browsing import any_browser
from tests.report.traces import KERNEL, RELU, Trace

pytestmark = any_browser

CARD = "#timeline .chosen-one"
DLRM, RESNET = "ranks/dlrm-v100", "kineto/resnet18-train-mi300.json.gz"
SQUARES = [[512, 512], [512, 512]]
NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}


def times_in(text):
    return [float(value) * NANOSECONDS[unit] for value, unit in re.findall(r"([\d.]+) ([num]?s)\b", text)]


def events_of(path, category):
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    return sorted(
        (each for each in events if each.get("cat", "").lower() == category), key=lambda each: each["ts"]
    )


def row_of(user, within, name):
    return user[f"{within} tbody tr"].filter(has=user.page.get_by_text(name, exact=True)).first


def test_a_call_with_many_kernels_counts_once(real_report, corpus):
    name, op = "kineto/vllm-fp8-b200.json.gz", "vllm::moe_forward"
    calls = sum(event["name"] == op for event in events_of(corpus / name, "cpu_op"))
    user = real_report(name, address="scope=capture&by=op")
    expect(row_of(user, "#ops", op).locator("[data-label=calls]")).to_have_text(str(calls))


def test_a_search_counts_the_calls_that_have_a_kernel_in_it(report, tmp_path):
    """Each of five calls clears a buffer first, and then runs one of two products."""
    trace = Trace()
    for call in range(5):
        at = 1000 * call
        trace.op("aten::mm", SQUARES, at, 20)
        trace.work(at + 2, "Memset (Device)", at + 30, 2, "gpu_memset", bytes=64)
        trace.work(at + 10, f"ampere_sgemm_{64 << call % 2}x64_nn", at + 40, 100)
    user = report(trace.write(tmp_path / "net.json"), address="scope=capture&by=op")
    for text, calls in {"sgemm": "5", "sgemm_128": "2", "": "5"}.items():
        user["#search"].fill(text)
        user.sees_column("#ops", "calls", [calls])


def test_the_last_rank_is_the_one_that_caused_the_waiting(real_report, corpus):
    """Most of the first row's time is in the first collective, and these ranks share a clock."""
    starts = [
        next(each["ts"] for each in events_of(path, "kernel") if "nccl" in each["name"])
        for path in sorted((corpus / DLRM).iterdir())
    ]
    expect(real_report(DLRM).cells("#collectives", "last").first).to_have_text(str(starts.index(max(starts))))


def test_a_collectives_card_names_the_last_rank(report, ranks):
    user = report(ranks, "--jobs", "1", address="rank=rank+2")
    user.point_in_lane("stream 9", 1800 / 3000)
    user.sees(CARD, "The last to arrive was rank 1: this rank waited 300 us, and the transfer took 80.0 us")
    user.choose_rank("rank 1")
    user.sees("#timeline h2", "rank 1")
    user.point_in_lane("stream 9", 1940 / 3000)
    user.sees(CARD, "The last to arrive was this one")


def test_the_ranks_table_marks_the_straggler(report, ranks):
    user = report(ranks, "--jobs", "1")
    expect(user["#ranks tbody tr"].filter(has_text="straggler")).to_have_text([re.compile("^rank 1")])


def test_a_gaps_card_has_the_time_inside_launch_calls(report, tmp_path):
    """The second call of the kernel spends 800 us in its launch, while the GPU is idle."""
    trace = Trace()
    trace.launch("aten::mm", SQUARES, 0, KERNEL, 10, 90)
    trace.op("aten::mm", SQUARES, 100, 810)
    trace.work(105, KERNEL, 910, 90, launching=800)
    user = report(trace.write(tmp_path / "net.json"))
    user.point_in_lane("idle", 0.5)
    user.sees(CARD, "800 us Launch of mm")


def test_merged_bars_are_named_after_what_took_most_of_their_time(report, tmp_path, monkeypatch):
    """Products of four shapes take 16 us of each round, and a ReLU, which is the longest kernel, takes 9."""
    monkeypatch.setattr("pyprof.analysis.explore.measure.MOST_DETAIL", 1)
    monkeypatch.setattr("pyprof.analysis.explore.thinning._FEWEST_STRETCHES", 2)
    trace = Trace()
    for index in range(100):
        at, size = 20 * index, 8 << index % 5
        op, kernel, length = ("aten::mm", KERNEL, 4) if index % 5 else ("aten::relu", RELU, 9)
        trace.launch(op, [[size, size]] * 2, at, kernel, at + 10, length)
    user = report(trace.write(tmp_path / "net.json"))
    user.point_in_lane("stream 7", 0.75)
    user.sees(CARD, "merged bars; the costliest kind is mm")


@pytest.fixture
def allocating(tmp_path):
    """Three steps of 1,000 us. From 300 us on, memory is at 1 MB; from 500 to 600 at 4; and from 1,200 at 2."""
    trace, total = Trace(), 0
    for step in range(3):
        trace.span("user_annotation", f"ProfilerStep#{step}", 1000 * step, 1000)
        trace.launch("aten::mm", SQUARES, 1000 * step + 10, KERNEL, 1000 * step + 20, 900)
    for time, address, megabytes in [(300, 1, 1), (500, 2, 3), (600, 2, -3), (1200, 3, 1), (2900, 3, -1)]:
        total += megabytes * 10**6
        sizes = {"Addr": address, "Bytes": megabytes * 10**6, "Total Allocated": total}
        event = {"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 10, "tid": 10, "ts": time}
        trace.events.append(event | {"args": {"Device Type": 1, "Device Id": 0, **sizes}})
    return trace.write(tmp_path / "net.json")


def test_the_peak_of_memory_has_the_commands_time_whichever_steps_are_chosen(report, cli, allocating):
    assert "200 us in" in cli("memory", allocating).stdout
    for options in ([], ["--step", "2"]):
        user = report(allocating, *options)
        user.sees("#memory h3", "The peak, 4.00 MB: 200 us in")
    expect(user["#memory a"].filter(has_text="timeline")).to_have_count(0)  # it has only the last step


def test_a_click_in_the_memory_lane_lands_at_its_time(report, allocating):
    user = report(allocating)
    user.point_in_lane("GPU 0 memory, up to 4.00 MB", 2300 / 3000)
    user.sees("#memory h3", "2.00 MB")
    assert times_in(user["#memory h3"].inner_text())[0] == pytest.approx(2_000_000, abs=15_000)
    user.link("#memory", "This moment in the timeline")
    assert sum(map(int, user.address["t"].split("-"))) / 2 == pytest.approx(2_300_000, abs=15_000)


def test_the_hosts_memory_is_not_the_headline_of_work_on_a_gpu(real_report):
    user = real_report(RESNET)
    assert "8 B" not in user["#summary"].inner_text()
    user.sees("#summary", "only the host's allocations were recorded")


def test_a_savings_times_and_shares_belong_together(real_report):
    user = real_report(DLRM)
    (step,) = times_in(user[".card b"].first.inner_text())
    ranges = [text for text in user["#findings .saving"].all_inner_texts() if " to " in text]
    assert ranges
    for text in ranges:
        times, shares = times_in(text), [float(each) for each in re.findall(r"([\d.]+)%", text)]
        assert [100 * time / step for time in times] == pytest.approx(shares[: len(times)], rel=0.02, abs=0.1)


def test_a_def_line_is_never_shown_as_exact(report, tmp_path):
    """torch.profiler gives only the line at which `train_step` starts. In each step, the host waits for the GPU."""
    trace = Trace()
    for at in range(0, 6000, 2000):
        trace.span("user_annotation", f"ProfilerStep#{at // 2000}", at, 2000)
        trace.span("python_function", "train.py(7): train_step", at + 1, 1990)
        trace.launch("aten::mm", SQUARES, at + 10, KERNEL, at + 20, 900)
        trace.op("aten::item", [[]], at + 30, 1500)
        trace.span("cuda_runtime", "cudaStreamSynchronize", at + 40, 1400, correlation=at + 1000)
    user = report(trace.write(tmp_path / "net.json"), address="scope=step")
    user.point_in_lane("host waits", 0.5)
    user.sees(CARD, "the function at train.py:7")
    user.sees("#summary", "the function at train.py:7")
    user.open_row(0)
    user.sees(".more-about", "train.py:7 (def)", "These lines are where each function starts")


def test_an_empty_roofline_gives_the_true_reason(report, ranks):
    user = report(ranks, "--jobs", "1")
    for text, why in {
        "copy_": "no arithmetic",
        "all_reduce": "is communication",
        "mystery": "is unpriced",
    }.items():
        user["#search"].fill(text)
        user.sees("#roofline .missing", why)


def test_unpriced_experts_are_given_their_remedy(report, tmp_path):
    trace = Trace()
    trace.op("vllm::moe_forward", [[1, 64], [1, 8]], 0, 30, "c10::Half")
    for at in (2, 12):
        trace.work(at, "fused_moe_kernel", 10 * at, 50)
    user = report(trace.write(tmp_path / "net.json"))
    user.sees("#coverage", "--config")
    user.open_row(0)
    user.sees(".more-about", "--config")


def test_the_steps_table_follows_the_kind_of_step(report, tmp_path):
    trace, at = Trace(), 0
    for step, length in enumerate([1000, 1000, 9000, 1000, 9000, 1000]):
        trace.span("user_annotation", f"ProfilerStep#{step}", at, length)
        trace.launch("aten::mm", SQUARES, at + 10, KERNEL, at + 20, length - 100)
        at += length
    user = report(trace.write(tmp_path / "net.json"))
    for kind, numbers in {"Slow": [2, 4], "Fast": [0, 1, 3, 5], "Step": range(6)}.items():
        user.button("#controls", kind)
        user.sees_column("#steps", "step", [f"step {number}" for number in numbers])


def test_a_row_of_the_critical_path_opens_its_own_rank_and_stretch(real_report):
    user = real_report(DLRM)
    stalls = user["#critical [data-table=critical1] tbody tr"]
    for place in range(4):
        name, _, time, *_, rank = stalls.nth(place).locator("td").all_text_contents()
        stalls.nth(place).locator("a").click()
        user.sees("#timeline h2", rank)
        user.sees(f"{CARD} [role=status]", name, time)
    # The page opens on another rank, which also loads data, but not on the path.
    user = real_report(DLRM)
    user.link("#critical [data-table=critical]", "(loading data)")
    user.sees("#timeline h2", "rank 7")


def test_typing_a_search_leaves_the_page_where_it_is(real_report):
    user = real_report(RESNET)
    for section in ("#ops", "#modules"):
        user.scroll_to(section, 150)
        box = user["#search"].bounding_box()
        user.page.mouse.click(box["x"] + 20, box["y"] + 10)
        user.page.keyboard.type("conv" if section == "#ops" else "zz")
        user.sees("#matching", "matches")
        assert user.top_of(section) == pytest.approx(150, abs=2)
        user.page.keyboard.press("End")


def test_a_modules_row_opens_it_in_view(real_report):
    user = real_report(RESNET, address="at=modules")
    user.scroll_to("#modules tbody tr:last-child", 200)
    user.cells("#modules", "module").locator("a").filter(has_not_text="own ops").last.click()
    user.is_at("modules")
    expect(user["#modules tfoot"]).to_be_in_viewport()


def test_a_copied_address_brings_back_the_place(real_report):
    user = real_report(RESNET)
    user.scroll_to("#ops", -200)
    user.page.wait_for_function("() => location.hash.includes('y=200')")
    user = real_report(RESNET, address=user.page.evaluate("location.hash.slice(1)"))
    assert user.top_of("#ops") == pytest.approx(-200, abs=2)


def test_unpriced_work_is_listed(report, trace):
    user = report(trace)
    user.link("#coverage", "its op has no formula")
    user.is_at("ops")
    user.sees_column("#ops", "op", ["mylib::mystery"])
    user.button("#controls", "Clear")
    user.button("#ops", "Only unpriced")
    user.sees_column("#ops", "op", ["mylib::mystery"])


def boxes(user, selector):
    script = "all => all.map(each => each.getBoundingClientRect().toJSON())"
    return user[selector].evaluate_all(script)


@pytest.mark.parametrize("name", [DLRM, RESNET])
def test_the_rooflines_labels_stay_apart(real_report, name):
    user = real_report(name)
    user.narrow_to_a_phone()
    user.sees("#roofline", "FLOP/s", "memory ")
    for a, b in combinations(boxes(user, "#roofline :is(svg text, .roofs span)"), 2):
        assert min(a["right"], b["right"]) <= max(a["left"], b["left"]) or (
            min(a["bottom"], b["bottom"]) <= max(a["top"], b["top"]) + 1
        )


def test_every_point_of_the_roofline_lies_between_labelled_lines(real_report):
    user = real_report(RESNET)
    lines, points = boxes(user, "#roofline .grid"), boxes(user, "#roofline circle")
    across = [line["x"] for line in lines if line["height"] > line["width"]]
    up = [line["y"] for line in lines if line["height"] < line["width"]]
    assert len(points) > 20
    for point in points:
        assert min(across) <= point["x"] + point["width"] / 2 <= max(across)
        assert min(up) <= point["y"] + point["height"] / 2 <= max(up)


def test_on_a_phone_the_timelines_card_is_on_the_screen(real_report):
    user = real_report(DLRM)
    user.narrow_to_a_phone()
    for lane in ("steps", "stream 84"):
        user.scroll_to(f'.lane:has(span[title="{lane}"])', 300 if lane == "steps" else 250)
        user.point_in_lane(lane, 0.4)
        expect(user[f"{CARD} h3"]).to_be_in_viewport(ratio=1)
        assert user.lane(lane).bounding_box()["y"] + 20 < user.top_of(CARD)


SCRIPT = """
import sys, torch
net = torch.nn.Linear(256, 256).cuda()
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(4):
    net(torch.ones(int(sys.argv[-1]), 256, device="cuda")).sum().backward()
    optimizer.step()
"""


@pytest.fixture(scope="module")
def predicted(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("predicted")
    (folder / "train.py").write_text(SCRIPT)
    gpus = ("--on", "H100 SXM", "--on", "L4")
    done = python("-m", "pyprof", "predict", "--json", *gpus, "-o", "page.html", "train.py", "64", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "page.html", json.loads(done.stdout)


def test_a_scripts_page_is_marked_as_predicted_wherever_the_reader_is(show, predicted):
    page, record = predicted
    user = show(page)
    assert "(predicted)" in user.page.title()
    user.sees("#predicted", "nothing was measured")
    assert user["main section"].first.get_attribute("id") == "prediction"
    settings = "#prediction [data-table=prediction]"
    user.sees_column(settings, "GPU", ["H100 SXM", "L4"])
    user.sees_column(settings, "step", [duration(each["step_ns"]) for each in record["devices"]])
    user.link("nav", "Ops")
    user.sees("#ops", "addmm")
    expect(user["#bar .badge"]).to_be_in_viewport()
