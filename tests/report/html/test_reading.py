"""Whether the page can be read: by anyone, on any screen, whatever the trace holds or lacks."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.analysis.made import capture, kernel
from tests.analysis.memory import made
from tests.report.html.browsing import any_hand
from tests.report.html.pages import write_page
from tests.report.traces import ODD_NAME

SPILLING = """() => [...document.querySelectorAll("html, section, .table, #controls")]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.id || each.dataset.table || "page")"""


def test_the_summary(report, trace):
    user = report(trace)
    for label, value in {
        "Step": "1.00 ms",
        "GPU time": "510 us",
        "GPU busy": "51.0%",
        "Priced": "90.2%",
    }.items():
        user.sees_card(label, value)
    user.sees("#coverage", "mylib::mystery")
    user.sees_column("#steps", "time", ["1.00 ms"] * 3)
    user.sees("#ops .signs", "> at least", "! above the peak", "- unknown")


@any_hand
def test_sorting_puts_the_unknown_last_and_keeps_the_focus(report, trace):
    user = report(trace)
    for ops in (["mm", "mm", "relu", "copy_"], ["copy_", "relu", "mm", "mm"]):
        user.sort("#ops", "FLOPs")
        user.sees_column("#ops", "op", [*ops, "mylib::mystery"])
        expect(user[":focus"]).to_have_text("FLOPs")
    for within, name in (("#ops", "Kernel"), ("#controls", "Whole capture")):
        user.button(within, name)
        expect(user[":focus"]).to_have_text(name)
    user.open_row(0)
    expect(user[":focus"]).to_have_attribute("aria-expanded", "true")


@any_hand
def test_modules_have_forward_and_backward_and_zoom(show, tmp_path):
    rows = [
        kernel(0, 30, path="net.a"),
        kernel(30, 10, path="net.b.inner"),
        kernel(40, 20, path="net.b.inner", phase="backward"),
        kernel(60, 55, path="net.a", phase="backward"),
        kernel(115, 5, path="net.a", phase="optimizer"),
    ]
    user = show(write_page(tmp_path, capture(rows)))
    user.sees_column("#modules", "forward", ["35.0 us", "10.0 us"])
    user.sees_column("#modules", "backward", ["55.0 us", "20.0 us"])
    widths = [user[f'.icicle [aria-label="{path}"]'].bounding_box()["width"] for path in ("net.a", "net")]
    assert widths[0] / widths[1] == pytest.approx(0.75, abs=0.01)
    user.link("#modules .table", "b")
    user.sees_column("#modules", "module", ["inner"])
    user.is_at("modules")
    user.button(".crumbs", "all")
    user.sees_column("#modules", "module", ["net"])


@pytest.mark.parametrize("hand", ["mouse", "touch"])
def test_a_long_path_shows_its_end(show, tmp_path):
    user = show(write_page(tmp_path, capture([kernel(0, 5, line="/deep" * 60 + "/net.py:28")])), "by=line")
    cell, text = (user[f"#ops tbody td.place{inner}"].bounding_box() for inner in ("", " bdi"))
    assert text["x"] < cell["x"] and text["x"] + text["width"] <= cell["x"] + cell["width"]


def test_a_missing_section_says_why(report, trace, show, tmp_path):
    user = report(trace)
    for section, why in {
        "ranks": "Only one rank",
        "collectives": "No collective",
        "memory": "--memory",
    }.items():
        user.sees(f"#{section} .missing", why)
    report(trace, "--op", "mm").sees("#critical .missing", "The filter hides")
    user = show(write_page(tmp_path, capture([kernel(0, 5) | {"start": None}])))
    reasons = {
        "timeline": "no start times",
        "steps": "No steps",
        "modules": "with_stack",
        "roofline": "no arithmetic",
    }
    for section, why in reasons.items():
        user.sees(f"#{section} .missing", why)


def test_names_stay_text(report, trace, tmp_path):
    quoted = json.dumps(ODD_NAME)[1:-1]
    odd = tmp_path / "<b>&'.json"
    text = trace.read_text()
    for name in ("Head_0", "mylib::mystery", "mystery kernel", "NVIDIA A100-SXM4-40GB", "train.py"):
        text = text.replace(name, quoted)
    odd.write_text(text)
    user = report(odd, address="q=script")
    for key in user["#ops .choices button"].all_inner_texts():
        user.button("#ops", key)
        user.open_row(0)
        for link in ("Longest in the timeline", "Only this work"):
            user.link("#ops", link)
        user.button("#controls", "Clear")
    user.button("#ops", "Layer")
    assert ODD_NAME.replace("\x1b", "\\x1b") in user.cells("#ops", "layer").all_inner_texts()
    assert user["h1"].inner_text() == odd.name
    found = (
        "[window.hacked ?? 0, document.images.length, document.querySelectorAll('script:not([type])').length]"
    )
    assert user.page.evaluate(found) == [0, 0, 1]


def test_a_damaged_rank_is_named_and_left_out(report, ranks):
    (ranks / "rank3.json").write_bytes(b"\0damaged")
    user = report(ranks, "--jobs", "1", code=1)
    user.sees("#failures", "rank3.json")
    user.sees_column("#ranks", "waiting", ["300 us", "0", "300 us"])


@pytest.mark.parametrize("hand", ["touch"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("kineto/resnet18-train-mi300.json.gz", "bfloat16 matrix 1.31 PFLOP/s"),
        ("kineto/vllm-graph-replay.json.gz", "moe experts"),
        ("ranks/dlrm-v100", "all_to_all"),
        ("dict/custom-linear-p100.dict", "there is no roof"),
        ("onednn/unet-hang-v2.7.log", "unfinished-primitive"),
        ("nvprof/no-kernels.sql", "Nothing to show"),
    ],
)
def test_real_captures_fit_a_phone(report, corpus, name, text):
    user = report(corpus / name)
    user.sees("main", text)
    for key in user["#ops .choices button"].all_inner_texts()[:4]:
        user.button("#ops", key)
        user.open_row(0)
        assert user.page.evaluate(SPILLING) == []
    assert not re.search(r"NaN|undefined|Infinity|\bnull\b|\bfalse\b(?![\",>])", user["main"].inner_text())


def test_bad_input_writes_nothing(cli, trace, tmp_path):
    (tmp_path / "notes.txt").write_text("no trace")
    for arguments, code in (
        ([tmp_path / "notes.txt"], 1),
        ([trace, "--fix", "nothing"], 2),
        ([trace, "--on", "L4", "--op", "mm"], 2),
    ):
        done = cli("report", *arguments, "-o", tmp_path / "report.html")
        assert (done.returncode, len(done.stderr.splitlines())) == (code, 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.json", "notes.txt"]


@any_hand
def test_the_memory_chart_shows_what_was_alive(report, tmp_path):
    history = [
        *made.alloc(1, 1000, made.line(1, f"{ODD_NAME}.py"), made.CALL, time_us=10),
        *made.alloc(2, 3000, made.line(2), made.UPDATE, time_us=60),
        made.entry("free_requested", 1, 1000, time_us=80),
        made.entry("free_requested", 2, 3000, time_us=110),
    ]
    user = report(made.snapshot(tmp_path / "step.pickle", [made.segment(8000)], history))
    user.sees("#memory h3", "The peak, 4.00 kB")
    user.sees_column("#memory", "alive", ["3.00 kB", "1.00 kB"])
    chart = user["#memory svg"]
    if user.hand == "keyboard":
        user.reach(chart)
        user.page.keyboard.press("ArrowLeft")
    else:
        user.point_at(chart, chart.bounding_box()["width"] / 3, 20)
    user.sees_column("#memory", "alive", ["1.00 kB"])
    user.sees("#memory tbody", "<script>")
    user.link("#memory", "Go to the peak")
    user.button("#memory", "Phase")
    user.sees_column("#memory", "phase", ["optimizer", "forward"])
