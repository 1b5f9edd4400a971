import json

from playwright.sync_api import expect

from tests.report.html.browsing import any_hand


@any_hand
def test_a_finding_a_row_a_bar_a_point_and_a_module_lead_to_each_other(report, trace):
    user = report(trace, address="finding=no-tensor-cores")
    user.link("#findings details[open]", "Its work")
    user.is_at("ops")
    user.sees_column("#ops", "time", ["300 us", "50.0 us"])
    user.open_row(1)
    user.link("#ops", "Longest in the timeline")
    user.is_at("timeline")
    user.sees("#timeline .chosen-one", "50.0 us at 350", "Net_0.Head_0")
    user.link("#timeline", "On the roofline")
    user.is_at("roofline")
    user.sees("#roofline h3", "mm [[512, 1024], [1024, 16]]")
    user.link("#roofline", "Among the modules")
    user.is_at("modules")
    expect(user[".crumbs button"]).to_have_text(["all", "Net_0", "Head_0"])
    user.link("#modules", "Its ops")
    user.sees_column("#ops", "time", ["50.0 us"])
    user.open_row(0)
    user.link("#ops", "Finding: no-tensor-cores")
    user.is_at("findings")
    user.button("#controls", "Clear")
    expect(user.cells("#ops", "time")).to_have_count(5)


@any_hand
def test_a_collective_a_rank_and_a_step_lead_on(report, ranks):
    user = report(ranks, "--jobs", "1")
    user.link("#collectives", "all_reduce")
    user.sees_column("#ops", "time", ["280 us"])  # (380 + 80 + 380) / 3
    user.open_row(0)
    user.link("#ops", "Among the collectives")
    user.is_at("collectives")
    user.link("#ranks", "rank 2")
    user.sees("#summary h2", "rank 2")
    user.link("#steps", "step 1")
    user.sees("#timeline .chosen-one", "step 1")
    user.sees("#timeline .range", "1.04 ms of")


def test_a_kernels_row_names_its_op_and_why_it_is_unpriced(report, trace):
    user = report(trace, address="by=kernel")
    row = user["#ops tbody tr"].filter(has_text="mystery kernel")
    expect(row).to_contain_text("mylib::mystery")
    expect(row).to_contain_text("unpriced: its op has no formula")
    row.click()
    user.sees(".more-about", "@pyprof.formula")


@any_hand
def test_fixes_are_switched_on_and_off(report, corpus, cli):
    path = corpus / "kineto/resnet50-workers0-v100.json.gz"
    user = report(path)
    boxes = user[".fixes"].get_by_role("checkbox")
    assert boxes.count() > 1
    for place in range(1, boxes.count()):
        user.press(boxes.nth(place))
        expect(boxes.nth(place)).to_be_focused()
    alone = json.loads(cli("predict", path, "--fix", "input-bound", "--json").stdout)["step_ns"] / 1e6
    shown = float(user[".plan [role=status]"].inner_text().partition("take ")[2].split()[0])
    assert shown == round(alone)
    user.press(boxes.first)
    user.sees(".plan", "No fix is on")


def test_a_stall_leads_to_what_the_host_did(report, corpus):
    user = report(corpus / "kineto/ddp-train-a100.json.gz")
    user.link("#critical", "unflatten_dense_tensors")
    user.is_at("timeline")
    user.sees("#timeline .chosen-one", "unflatten_dense_tensors")
    user.page.go_back()
    expect(user[":focus"]).to_have_text("unflatten_dense_tensors")
    user.press(user["#critical [data-table=critical1] a"].first)
    user.is_at("timeline")
    user.sees("#timeline .chosen-one", "The host was in")


def test_a_collective_leads_to_the_calls_of_its_size(report, corpus):
    user = report(corpus / "ranks/dlrm-v100")
    user.sees("#ranks", "of it, began early")
    # The ranks send unequal sizes in the first row's calls, so that leads to every all-to-all.
    for place, time in enumerate(["4.74 ms", *user.cells("#collectives", "time").all_inner_texts()[1:5]]):
        user.cells("#collectives", "time").nth(place).click()
        expect(user["#ops tfoot [data-label=time]"]).to_have_text(time)


def test_a_prediction_is_shown_beside_what_was_measured(report, trace):
    user = report(trace, "--faster", "op=relu:2")
    user.sees("#prediction", "faster op=relu:2")
    expect(user["#prediction tr"].filter(has_text="summed work").locator("td")).to_have_text(
        ["summed work, per step", "510 us", "460 us", "-9.8%"]
    )
    user = report(trace, "--on", "H100 SXM", "--on", "L4")
    user.sees("#prediction", "~H100 SXM", "~L4", "The range is for")
    user.link("#prediction", "relu")
    user.is_at("ops")
