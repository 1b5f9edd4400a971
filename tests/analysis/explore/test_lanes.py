import random
from collections import Counter
from dataclasses import asdict

import polars as pl
import pytest

from pyprof.analysis.explore.measure import Exploration
from pyprof.analysis.explore.thinning import thinned, with_merged_bars_named
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.request import Request
from pyprof.parse.reading import read
from pyprof.pipeline.digest import summarise
from pyprof.prof.pricing import price
from tests.analysis.made import US, capture, kernel, step


def explored(priced):
    return summarise(priced, Request(explore=True))[Exploration]


@pytest.mark.parametrize("name", ["resnet50-workers0-v100", "resnet18-train-mi300"])
def test_the_gaps_of_each_cause_add_up_to_the_summarys(corpus, name):
    job = explored(price(read(corpus / f"kineto/{name}.json.gz"))).job
    lanes = job.lanes
    idle = [place for place, lane in enumerate(lanes.lanes) if lane.kind == "idle"]
    times = Counter()
    for of, busy in lanes.bars.filter(pl.col("lane").is_in(idle)).select("of", "busy").iter_rows():
        times[lanes.labels[-1 - of].style] += busy
    expected = asdict(job.summaries["step"][WallTime].idle)
    # The lanes reach from the first launch, and are not cut at the steps' bounds.
    assert {cause: times[cause] for cause in expected} == pytest.approx(
        expected, abs=sum(expected.values()) / 200
    )


@pytest.mark.parametrize("seed", range(3))
def test_thinning_keeps_all_the_time_the_slowest_step_and_every_long_bar(seed):
    dice, rows, steps, now = random.Random(seed), [], [], 0
    for number in range(10):
        begun = now
        for _ in range(300 if number == 6 else 200):
            length = 900 if dice.random() < 0.002 else dice.randint(1, 9)
            rows.append(kernel(now + 10, length, dice.choice(["mm", "relu"]), step=number))
            now += length + dice.randint(1, 5) + 30 * (number == 6)
        now += 10
        steps.append(step(number, begun, now))
    lanes = thinned(thinned(explored(capture(rows, steps=steps)).job.lanes, 900), 400)
    bars = lanes.bars.filter(lane=[lane.kind for lane in lanes.lanes].index("work"))
    assert bars.height < len(rows) / 2
    assert (bars["count"].sum(), bars["busy"].sum()) == (len(rows), sum(row["duration"] for row in rows))
    wanted = {row["start"] for row in rows if row["step"] == 6 or row["duration"] == 900 * US}
    assert wanted <= set(bars.filter(count=1)["start"])


@pytest.mark.parametrize("seed", range(3))
def test_a_bar_that_was_merged_twice_has_the_name_with_most_of_its_time(seed, monkeypatch):
    monkeypatch.setattr("pyprof.analysis.explore.thinning._FEWEST_STRETCHES", 4)
    dice = random.Random(seed)
    rows = [
        kernel(10 * n + 10, dice.randint(1, 9), dice.choice(["mm", "relu"]), shape=f"[[{dice.randrange(4)}]]")
        for n in range(3000)
    ]
    page = explored(capture(rows))
    lanes = with_merged_bars_named(thinned(thinned(page.job.lanes, 1500), 200), page.sites["op"])
    bars = lanes.bars.filter(pl.col("count") > 1, lane=[lane.kind for lane in lanes.lanes].index("work"))
    assert bars.height > 5
    for start, end, site in bars.select("start", "end", "of").iter_rows():
        times = Counter()
        for row in (row for row in rows if start <= row["start"] < end):
            times[row["op"]] += row["duration"]
        assert times[page.sites["op"][site]] == max(times.values())
