"""Collectives matched across ranks whose clocks disagree."""

import pickle

import pytest

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.measures.ranks import Ranks
from pyprof.analysis.request import Request
from pyprof.fixes.ranks.straggler import straggling
from pyprof.pipeline.digest import Digest
from pyprof.report.text.page import Page
from pyprof.report.text.summary import render
from tests.analysis.made import US, capture, collective, host, kernel, step, summary, text_of

MESSAGE = (("Collective name", "allreduce"), ("Group size", 4))


def job(*steps, extras=None, skew=1_000_000):
    """Each step lists each rank's compute time. An all-reduce then takes 100 us from the last arrival."""
    rows, marks, waits = [], [], []
    for rank in range(len(steps[0])):
        now = rank * skew
        for number, computing in enumerate(steps):
            own = {"pid": rank, "rank": rank, "device": rank, "step": number}
            length, extra = max(computing) + 100, extras[rank] if extras else MESSAGE
            own["launched"] = now
            rows.append(kernel(now, computing[rank], **own))
            rows.append(collective(now + computing[rank], length - computing[rank], extra=extra, **own))
            waits.append(host("sync", now, now + length, "cudaDeviceSynchronize", pid=rank))
            marks.append(step(number, now, now + length, pid=rank))
            now += length
    return summary(rows, waits, marks)


def straggler(result):
    return next((finding for finding in result[Findings] if finding.id == "straggler"), None)


def test_waiting_is_told_from_transfer_whatever_the_clocks_say():
    result = job((500, 500, 900, 520), (500, 500, 900, 520))
    assert [rank.waiting_ns // US for rank in result[Ranks]] == [800, 800, 0, 760]
    (call,) = result[Collectives].kinds
    assert (call.name, call.bytes, call.calls, call.waiting_ns) == ("all_reduce", 1_000_000, 8, 2360 * US)
    assert (call.algorithm_gbps, call.bus_gbps) == (10, 15)  # 1 MB in 100 us, times 2 * 3 / 4
    assert job((500, 500, 900, 520), (500, 500, 900, 520), skew=-77)[Ranks] == result[Ranks]


def overlapping(*lates):
    """In each step rank 0 begins two all-reduces at once. Rank 1 joins both later, and they then take 100 us."""
    rows, marks = [], []
    for rank in range(2):
        now = 0
        for number, late in enumerate(lates):
            own = {"pid": rank, "rank": rank, "device": rank, "step": number, "launched": now}
            busy = 100 + late * rank
            rows.append(kernel(now, busy, **own))
            rows += [collective(now + busy, late + 200 - busy, stream=stream, **own) for stream in (20, 21)]
            marks.append(step(number, now, now + late + 200, pid=rank))
            now += late + 200
    return summary(rows, steps=marks)


def test_waiting_in_two_collectives_at_once_counts_once():
    result = overlapping(800, 800)
    assert [rank.waiting_ns for rank in result[Ranks]] == [2 * 800 * US, 0]
    assert "the median rank waits 800 us a step" in straggler(result).evidence
    assert straggling(result[Ranks]).late_ranks == {("made", 1): pytest.approx(100 / 900)}
    assert "calls overlap, so these sums" in text_of(result)
    assert "calls overlap" not in text_of(job((500, 500, 900, 520)))
    assert "The slow kind spends 600 us more in record_param_comms." in text_of(
        overlapping(200, 800, 200, 800)
    )


def test_the_straggler_is_the_rank_that_waits_least():
    finding = straggler(job((500, 500, 900, 500), (500, 500, 900, 500)))
    assert finding.title == "The other ranks wait for rank 2"
    assert "computes 400 us a step longer" in finding.evidence
    assert finding.saving_ns == finding.concerns_ns == 400 * US * 2 * 4  # in each of two steps, on four ranks


def test_a_slow_node_names_all_its_ranks():
    assert straggler(job((500,) * 6 + (900, 890), extras=[()] * 8)).title.endswith("rank 6, rank 7")


@pytest.mark.parametrize(
    "steps",
    [[(500, 505, 510, 500)], [(900, 500, 500), (500, 900, 500), (500, 500, 900)], [(900, 900, 900, 500)]],
    ids=["balanced", "taking turns", "one is early"],
)
def test_no_straggler(steps):
    assert straggler(job(*steps)) is None


def test_process_groups_are_matched_apart():
    groups = [(("Process Group Name", name),) for name in "aabb"]
    assert [rank.waiting_ns for rank in job((500, 500, 900, 900), extras=groups)[Ranks]][:2] == [0, 0]


def test_one_rank_alone_has_bandwidth_but_no_waiting():
    (call,) = summary([kernel(0, 10), collective(10, 200, extra=MESSAGE)])[Collectives].kinds
    assert (call.waiting_ns, call.algorithm_gbps) == (None, 5)


def test_sequences_that_differ_are_not_matched():
    result = summary([collective(0, 50), collective(0, 900, "Broadcast", pid=2, device=1)])
    assert [rank.waiting_ns for rank in result[Ranks]] == [None, None]
    assert "waiting is unknown" in result.notes[0]


def test_hidden_communication_is_shown():
    text = render(summary([kernel(0, 1000), collective(700, 400)]), Page())
    assert "400 us, 75.0% of it hidden behind compute" in text


def test_a_digest_does_not_grow_with_the_rows():
    def size(count):
        rows = [kernel(20 * index, 10) for index in range(count)]
        return len(pickle.dumps(Digest.of(capture(rows), Request(("shape", "path")), None)))

    assert size(5000) < 1.2 * size(500)


def test_the_last_rank_to_arrive_is_kept():
    result = job((500, 500, 900, 520), (500, 600, 500, 520), (500, 500, 700, 520))
    assert [rank.last_arrivals for rank in result[Ranks]] == [0, 1, 2, 0]
    assert result[Collectives].kinds[0].last_rank == "rank 2"


def late_start(late_us, computing=(500, 500, 500, 500)):
    """One step, which the last rank begins to record `late_us` after the others."""
    rows, marks, end = [], [], late_us + computing[-1] + 100
    for rank, busy in enumerate(computing):
        own, begins = {"pid": rank, "rank": rank, "device": rank, "step": 0}, late_us * (rank == 3)
        rows += [
            kernel(begins, busy, **own),
            collective(begins + busy, end - begins - busy, extra=MESSAGE, **own),
        ]
        marks.append(step(0, begins, begins + 50, pid=rank))
        rows[-2:] = [row | {"launch_start": begins * US, "launch_end": begins * US} for row in rows[-2:]]
    return summary(rows, steps=marks)


def test_a_rank_that_began_to_record_late_is_no_straggler():
    result = late_start(7500)
    assert [(rank.waiting_ns, rank.late_start_ns) for rank in result[Ranks]][2:] == [(7500 * US,) * 2, (0, 0)]
    assert not result[Findings]
    assert "5.62 ms a step of it only because they began to record later" in text_of(result)


def test_what_a_late_starter_takes_longer_still_counts():
    finding = straggler(late_start(1000, (500, 500, 500, 900)))
    assert finding.saving_ns == 4 * 400 * US


def pairs(name="AllReduce", extra=lambda rank: (), lengths=(1000, 9000), late=(0, 0, 0, 0)):
    """Ranks 0 and 1 talk to each other, five times, and so do ranks 2 and 3."""
    rows = []
    for rank in range(4):
        own, lasts = {"pid": rank, "rank": rank, "device": rank}, lengths[rank // 2]
        for start in range(0, 5 * (lasts + 100), lasts + 100):
            rows.append(kernel(start, 100 + late[rank], **own))
            rows.append(
                collective(start + 100 + late[rank], lasts - late[rank], name, extra=extra(rank), **own)
            )
    return summary(rows)


def by_ranks(rank):
    return (("Process Group Name", "1"), ("Process Group Ranks", ("[0, 1]", "[2, 3]")[rank // 2]))


@pytest.mark.parametrize("extra", [by_ranks, lambda rank: (("Process Group Name", "1"),), lambda rank: ()])
def test_groups_are_told_apart_by_their_ranks_or_else_their_rhythm(extra):
    assert [rank.waiting_ns for rank in pairs(extra=extra)[Ranks]] == [0, 0, 0, 0]
    late = pairs(extra=extra, late=(0, 0, 0, 2000))
    assert [rank.waiting_ns // US for rank in late[Ranks]] == [0, 0, 5 * 2000, 0]
    assert straggler(late).title == "The other ranks wait for rank 3"


def test_groups_that_cannot_be_told_apart_have_no_waiting():
    result = pairs(extra=lambda rank: (("Group size", 2),), lengths=(1000, 1000), late=(0, 0, 500, 500))
    assert [rank.waiting_ns for rank in result[Ranks]] == [None] * 4
    assert "can't be told apart" in result.notes[0]


@pytest.mark.parametrize(
    ("extra", "is_guessed"),
    [(lambda rank: (), True), (by_ranks, False), (lambda rank: (("Group size", 2),), False)],
)
def test_a_warning_says_when_groups_are_known_by_their_rhythm_alone(extra, is_guessed):
    assert any("same timing" in note for note in pairs(extra=extra).notes) == is_guessed


def test_batched_sends_have_no_known_partner():
    result = pairs("SendRecv", lengths=(1000, 1000), late=(0, 0, 500, 500))
    assert [rank.waiting_ns for rank in result[Ranks]] == [None] * 4
    assert "partner" in result.notes[0]
