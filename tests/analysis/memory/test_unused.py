"""What unused memory is, and what a snapshot's blocks are when it fails or its history is short."""

import pytest

from tests.analysis.memory.made import (
    CALL,
    MB,
    alloc,
    answer,
    entry,
    line,
    node,
    op,
    savings,
    segment,
    sizes,
    snapshot,
)

GB = 1000 * MB


class Allocator:
    """Gives each block a segment of its own, as torch does for large ones."""

    def __init__(self):
        self.history, self.segments = [], {}

    def take(self, size, stream=0, pool=(0, 0), reserve=None):
        at, total = 100 * GB * (len(self.segments) + 1), reserve or size
        self.segments[at] = segment(total, (at, size), address=at, stream=stream, segment_pool_id=pool)
        self.history.append(entry("segment_alloc", at, total, stream=stream))
        self.history += alloc(at, size, line(1), stream=stream)
        return at

    def note(self, action, at, state):
        (block,), stream = self.segments[at]["blocks"], self.segments[at]["stream"]
        self.history.append(entry(action, at, block["requested_size"], line(2), stream=stream))
        block["state"] = state

    def let_go(self, at):
        self.note("free_requested", at, "active_pending_free")

    def complete(self, at):
        self.note("free_completed", at, "inactive")

    def free(self, at):
        self.let_go(at)
        self.complete(at)

    def fail(self, size, device_free=0):
        self.history.append(entry("oom", 0, size, line(3), device_free=device_free))

    def save(self, folder, last=0):
        return snapshot(folder / "snapshot.pickle", list(self.segments.values()), self.history[-last:])


def on_streams(allocator):
    for stream in (0, 7, 8, 9):
        allocator.free(allocator.take(2 * GB, stream))


def in_graphs(allocator):
    for number in (1, 2, 3, 4):
        allocator.free(allocator.take(2 * GB, stream=7, pool=(number, 0)))


def still_waiting(allocator):
    for _ in range(4):
        allocator.let_go(allocator.take(2 * GB))


def in_gaps(allocator):
    allocator.free(allocator.take(2 * GB, reserve=8 * GB))


CAUSES = [
    (on_streams, "stream-pools", "other-streams"),
    (in_graphs, "graph-pools", "private-pools"),
    (still_waiting, "pending-frees", "pending"),
    (in_gaps, "fragmentation", "fragmentation"),
]


@pytest.mark.parametrize(("program", "finding", "cause"), CAUSES)
def test_each_cause_has_its_own_finding(cli, tmp_path, program, finding, cause):
    """9 GB are reserved and 3 GB are in use at most."""
    allocator = Allocator()
    allocator.take(GB)
    program(allocator)
    allocator.fail(3 * GB)
    file = allocator.save(tmp_path)
    record = answer(cli, file)
    assert (savings(record), record["out_of_memory"][0]["cause"]) == ({finding: 6 * GB}, cause)
    assert "There was room" in cli("memory", file).stdout
    assert cli("parse", file, "-o", tmp_path / "stored.parquet").returncode == 0
    assert savings(answer(cli, tmp_path / "stored.parquet")) == {finding: 6 * GB}


@pytest.mark.parametrize(("program", "finding", "cause"), CAUSES)
def test_the_cause_is_known_from_the_last_state_alone(cli, tmp_path, program, finding, cause):
    allocator = Allocator()
    allocator.take(GB)
    program(allocator)
    allocator.fail(3 * GB)
    record = answer(cli, allocator.save(tmp_path, last=1))
    assert record["out_of_memory"][0]["cause"] == cause
    assert max(savings(record), key=savings(record).get) == finding


def test_frees_that_complete_late_count_while_they_wait(cli, tmp_path):
    allocator = Allocator()
    blocks = []
    for _ in range(4):
        blocks.append(allocator.take(GB))
        allocator.let_go(blocks[-1])
    for block in blocks:
        allocator.complete(block)
    assert savings(answer(cli, allocator.save(tmp_path))) == {"pending-frees": 3 * GB}


def test_a_small_side_stream_does_not_excuse_gaps(cli, tmp_path):
    allocator = Allocator()
    allocator.take(2 * GB, reserve=8 * GB)
    allocator.take(MB, stream=7)
    assert savings(answer(cli, allocator.save(tmp_path))) == {"fragmentation": 6 * GB}


def test_streams_that_are_busy_together_waste_nothing(cli, tmp_path):
    allocator = Allocator()
    for block in [allocator.take(2 * GB, stream) for stream in (0, 7, 8)]:
        allocator.free(block)
    assert savings(answer(cli, allocator.save(tmp_path))) == {}


@pytest.mark.parametrize(
    ("reserve", "device_free", "cause"),
    [
        (4 * GB, 7 * GB, "limit"),
        (4 * GB + 100 * MB, 7 * GB, "limit"),
        (5 * GB, 7 * GB, "fragmentation"),
        (4 * GB, 505 * MB, "full"),
    ],
)
def test_a_request_that_the_device_had_room_for(cli, tmp_path, reserve, device_free, cause):
    allocator = Allocator()
    allocator.take(4 * GB, reserve=reserve)
    allocator.fail(500 * MB, device_free)
    assert answer(cli, allocator.save(tmp_path))["out_of_memory"][0]["cause"] == cause


def failing(tmp_path, blocks, *request):
    history = [each for at, block in enumerate(blocks) for each in alloc(at, *block)]
    history.append(entry("oom", 0, *request, device_free=0))
    held = segment(sum(block[0] for block in blocks), *((at, *block) for at, block in enumerate(blocks)))
    return snapshot(tmp_path / "snapshot.pickle", [held], history)


HIDDEN = (100 * MB, op("layer_norm"), line(4), CALL, line(1))


@pytest.mark.parametrize(("width", "is_logits"), [(20, True), (4, False)])
def test_a_cast_that_fails_is_of_logits_only_if_it_is_that_wide(cli, tmp_path, width, is_logits):
    product = (width * 100 * MB, op("linear"), line(5), CALL, line(1))
    file = failing(tmp_path, [HIDDEN, product], width * 200 * MB, op("to_dtype"), line(6))
    assert savings(answer(cli, file)).get("whole-logits") == (1750 * MB if is_logits else None)


def test_a_softmax_that_fails_shows_the_logits_and_their_cast(cli, tmp_path):
    blocks = [HIDDEN, (2 * GB, op("linear"), line(5), CALL, line(1)), (4 * GB, op("to_dtype"), line(6))]
    record = answer(
        cli, failing(tmp_path, blocks, 4 * GB + 256, op("log_softmax_int"), line(7)), "--by", "kind"
    )
    assert sizes(record) == {"activation": 6100 * MB}
    assert savings(record) == {"whole-logits": 5250 * MB}


def test_in_evaluation_the_batch_is_an_input_and_the_widened_logits_are_not(cli, tmp_path):
    blocks = [
        (MB, op("to_device"), line(1)),
        (2 * GB, op("linear"), line(5), CALL, line(2)),
        (4 * GB, op("to_dtype"), line(3)),
        (MB // 2, op("argmax"), line(4)),
    ]
    history = [each for at, block in enumerate(blocks) for each in alloc(at, *block)]
    file = snapshot(tmp_path / "snapshot.pickle", [segment(6002 * MB)], history)
    assert sizes(answer(cli, file, "--by", "kind"))["input"] == MB


@pytest.mark.parametrize("history", [[], alloc(9, MB, line(1))])
def test_gradients_that_are_older_than_the_history(cli, tmp_path, history):
    held = segment(41 * MB, (1, 40 * MB, op("mm"), node("MmBackward0")))
    file = snapshot(tmp_path / "snapshot.pickle", [held], history)
    assert sizes(answer(cli, file, "--by", "kind"))["gradient"] == 40 * MB
