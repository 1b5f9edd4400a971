import math

import pytest
from playwright.sync_api import expect

from tests.report.html.browsing import any_pointer

CHART = "#roofline [role=application]"


def centres(user):
    script = "all => all.map(each => [each.dataset.name, each.cx.baseVal.value, each.cy.baseVal.value])"
    return user["#roofline circle[data-name]"].evaluate_all(script)


@any_pointer
def test_a_point_shows_its_own_roof_and_leads_to_its_row(report, trace):
    user = report(trace)
    points = {name: at for name, *at in centres(user)}
    user.point_at(user[CHART], *points["relu [[512, 1024]]"])
    user.sees(
        "#roofline .chosen-one", "194 GFLOP/s at 0.125 FLOPs per byte"
    )  # 1,555 GB/s, and 1 FLOP for 8 bytes
    user.point_at(user[CHART], *points["mm [[512, 256], [256, 1024]]"])
    user.sees("#roofline .chosen-one", "compute-bound, at 4.6% of its roof", "float32 vector 19.5 TFLOP/s")
    expect(user[f"{CHART} .roof.own"]).to_have_count(1)
    user.link("#roofline", "Its row")
    user.sees(".more-about", "Net_0.Encoder_0", "M=1024,N=512,K=256", "train.py:7")


@pytest.mark.parametrize("hand", ["keyboard"])
def test_the_arrows_go_from_the_costliest_point_down(report, trace):
    user = report(trace)
    user.reach(user[CHART])
    for name in ("mm [[512, 256]", "relu", "mm [[512, 1024]"):
        user.page.keyboard.press("ArrowRight")
        user.sees("#roofline h3", name)
    user.page.keyboard.press("Enter")
    user.sees(".more-about", "Head_0")


def test_every_point_of_a_crowded_chart_can_be_opened(report, corpus):
    user = report(corpus / "nsys/transformer-train-a100.sqlite")
    points = centres(user)
    assert len(points) > 90
    user[CHART].scroll_into_view_if_needed()
    for place, (name, x, y) in enumerate(points):
        box = user[CHART].bounding_box()
        # Points in one spot take turns, the costliest first.
        together = [each for each in points if math.dist(each[1:], (x, y)) < 3]
        for _ in together if place else [name]:
            user.page.mouse.click(box["x"] + x, box["y"] + y)
            if user.address["point"] == name:
                break
        assert user.address["point"] == name
