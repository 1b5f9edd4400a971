"""Waiting that must not be taken for work, worked by hand. Times are microseconds."""

from functools import partial

import pytest

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.prediction.predicting import predict
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.model.errors import UsageError
from pyprof.pipeline.digest import summarise
from pyprof.report.data.prediction import prediction_record
from tests.analysis.made import US, capture, collective, kernel, step, summary

FREE = {"source": "onednn", "dtype": "bfloat16"}  # a recorder that is taken to cost nothing


def by_id(result):
    return {finding.id: finding for finding in result[Findings]}


def span_if_faster(rows, op, factor):
    scenario = Scenario(faster=(Faster("op", op, factor),))
    return prediction_record(predict(partial(summarise, capture(rows)), Request(), scenario))["span_ns"] / US


def stages(group_size, ranks=(0, 1)):
    """The first stage computes for 1,000 us and the second for 2,000. Each of the two messages takes 50."""
    group = (("Group size", group_size), ("Process Group Ranks", str(list(range(group_size)))))

    def message(name, start, duration, launched):
        extra = (*group, ("Collective name", name))
        return collective(start, duration, "SendRecv", launched=launched, extra=extra, **FREE)

    first = [kernel(10, 1000, **FREE), message("send", 1010, 50, 20), message("recv", 1060, 2050, 30)]
    second = [
        message("recv", 10, 1050, 5),
        kernel(1060, 2000, launched=20, **FREE),
        message("send", 3060, 50, 30),
    ]
    return [
        row | {"pid": rank, "rank": rank, "device": rank} for rank in ranks for row in (first, second)[rank]
    ]


@pytest.mark.parametrize("rows", [stages(2), stages(2, ranks=[0]), stages(4)])
def test_a_bubble_is_neither_a_slow_link_nor_a_straggler(rows):
    found = by_id(summary(rows))
    assert found["pipeline-bubble"].doubt and not found.keys() & {"exposed-communication", "straggler"}
    with pytest.raises(UsageError, match="can't be replayed"):
        predict(partial(summarise, capture(rows)), Request(), Scenario(fixes=("pipeline-bubble",)))


@pytest.mark.parametrize(("rows", "gbps"), [(stages(2), 20), (stages(2, ranks=[0]), None), (stages(4), None)])
def test_a_message_has_a_rate_only_if_its_partner_is_known(rows, gbps):
    assert [each.algorithm_gbps for each in summary(rows)[Collectives].kinds] == [gbps, gbps]


def test_an_all_to_all_is_no_bubble_though_it_has_the_same_kernel():
    talk = collective(1010, 900, "SendRecv", extra=(("Collective name", "all_to_allv"),), **FREE)
    assert list(by_id(summary([kernel(10, 1000, **FREE), talk]))) == ["exposed-communication"]


def test_without_its_op_that_kernel_could_be_either_and_nothing_is_promised():
    talk = collective(1010, 900, "SendRecv", ops=None, **FREE)
    (finding,) = summary([kernel(10, 1000, **FREE), talk])[Findings]
    assert finding.id == "exposed-communication" and "all-to-all" in finding.doubt


@pytest.mark.parametrize(("phase", "names_ddp"), [("forward", False), ("backward", True)])
def test_only_training_is_told_of_ddp(phase, names_ddp):
    found = by_id(summary([kernel(10, 1000, phase=phase, **FREE), collective(1010, 900, **FREE)]))
    assert ("DDP" in found["exposed-communication"].remedy) == names_ddp


def pausing(late):
    """Six steps of 1,000 us of work and 100 us of all-reduce, in each of which one of three ranks pauses for 900."""
    rows, marks = [], []
    for rank in range(3):
        for number in range(6):
            now, pause = 2020 * number, 900 * (late(number) == rank)
            own = {"pid": rank, "rank": rank, "device": rank, "step": number, **FREE}
            rows.append(kernel(now + pause + 10, 1000, **own))
            rows.append(collective(now + pause + 1010, 1000 - pause, launched=now + pause + 20, **own))
            marks.append(step(number, now, now + 2020, pid=rank))
    return by_id(summary(rows, [], marks))


def test_ranks_that_are_late_by_turns_save_the_pauses_of_the_others():
    found = pausing(lambda number: number % 3)
    assert "straggler" not in found
    assert found["late-by-turns"].saving_ns == pytest.approx(3 * 4 * 900 * US, rel=0.01)


def test_a_rank_that_is_always_late_is_a_straggler():
    found = pausing(lambda _: 1)
    assert "straggler" in found and "late-by-turns" not in found


@pytest.mark.parametrize(("lasts", "depth"), [(100, 100), (20, 200)])
def test_a_host_that_waits_for_room_in_the_queue_keeps_up_with_faster_kernels(lasts, depth):
    """The host needs 4 us for a launch, half of it in the call."""
    rows, returned = [], 0
    for n in range(1000):
        called, returned = returned + 2, max(returned + 4, 10 + lasts * (n - depth + 1) + 1)
        rows.append(kernel(10 + lasts * n, lasts, launched=returned, launch_start=called * US, **FREE))
    assert span_if_faster(rows, "mm", 2) == pytest.approx(1000 * lasts / 2, rel=0.01)


def test_slow_launches_with_an_empty_queue_are_the_hosts_own_time():
    rows = [
        kernel(100 * n, 90, launched=100 * n, launch_start=(100 * n - 90) * US, **FREE) for n in range(200)
    ]
    assert span_if_faster(rows, "mm", 2) == pytest.approx(200 * 100, rel=0.01)


def test_a_kernel_that_began_early_cannot_end_before_the_one_that_it_waits_for():
    rows = [kernel(100, 100, launched=1, **FREE), kernel(110, 100, "silu", launched=5, **FREE)]
    assert span_if_faster([*rows, kernel(210, 100, launched=9, **FREE)], "silu", 10) == 100 + 1 + 100
