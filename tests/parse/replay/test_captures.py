import json
import random
from itertools import chain

import polars as pl
import pytest

import pyprof
from pyprof.model.signature import Tensor, decode_ops
from pyprof.parse.reading import read
from pyprof.parse.replay.branches import node_choices
from pyprof.parse.replay.captured_graphs import with_warm_up_names
from pyprof.parse.replay.from_captures import with_captures
from pyprof.parse.replay.spelling import are_spellings
from tests.served import GEMM, WIDTH, Launch, Trace, layer, logits, model, step_kernel

SIZES = (8, 16, 24, 32, 48)


def found(capture):
    """Each replayed row's op, matrices and module, or None."""
    answers = []
    for cell, path in capture.work.filter("replayed").select("ops", "path").iter_rows():
        op = cell and decode_ops(cell)[-1]
        answers.append(op and (op.op, [list(arg.shape) for arg in op.args if isinstance(arg, Tensor)], path))
    return answers


def truth(launches):
    return [(each.op, [shape for shape in each.shapes if shape], each.module) for each in launches]


def said(capture):
    return " ".join(capture.warnings)


@pytest.fixture
def match(tmp_path):
    def run(replays, *captures):
        files = [str(each.write(tmp_path / "elsewhere" / f"{n}.json")) for n, each in enumerate(captures)]
        return read(replays.write(tmp_path / "run" / "steps.json"), captures=files)

    return run


def of_sizes(platform, sizes=SIZES, warm_up=False):
    trace = Trace(platform)
    for size in sizes:
        trace.eager(model(size) * warm_up).capture(model(size), size=size)
    return trace


@pytest.mark.parametrize("platform", ["hip", "cuda"])
def test_each_replay_takes_the_next_size_up_from_its_tokens(match, platform):
    replays = Trace(platform).replay(model(32), tokens=32).replay(model(16), tokens=13)
    capture = match(replays, of_sizes(platform))
    assert found(capture) == truth(model(32) + model(16))
    assert capture.work["graph_size"].to_list() == [32] * 20 + [16] * 20
    assert capture.work["calls"].list.last().n_unique() == 40


@pytest.mark.parametrize(("tokens", "sizes"), [(29, (16, 24, 40, 48)), (32, (40, 48)), (31, (16, 64))])
def test_a_size_that_was_not_captured_is_not_taken_for_its_neighbour(match, tokens, sizes):
    capture = match(Trace().replay(model(32), tokens=tokens), of_sizes("hip", sizes))
    assert found(capture) == [None] * 20
    assert "another size" in said(capture)


def test_without_a_step_range_the_size_comes_from_grids_or_the_next_op_or_not_at_all(match):
    assert found(match(Trace("cuda").replay(model(24)), of_sizes("cuda", warm_up=True))) == truth(model(24))
    assert found(match(Trace().replay(model(24)).eager([logits(24)]), of_sizes("hip"))) == truth(model(24))
    assert found(match(Trace().replay(model(24)), of_sizes("hip"))) == [None] * 20


def test_sizes_come_from_file_names_or_shapes_where_no_range_gives_them(tmp_path):
    replays = Trace().replay(model(16), tokens=12).write(tmp_path / "steps.json")
    for folder, name in (("named", "bs_{}_rank0.json"), ("unnamed", "{}.json")):
        for size in (8, 16, 32):
            Trace().capture(model(size)).write(tmp_path / folder / name.format(size))
        assert found(read(replays, captures=[str(tmp_path / folder)])) == truth(model(16))


def test_pieces_that_look_alike_get_their_own_modules_by_their_order(match):
    pieces = [layer(32, 0)[:2], *(layer(32, number) for number in (1, 2, 3)), layer(32, 4)[2:]]
    replays = Trace().replay(*pieces, tokens=32).replay(*pieces, tokens=32)
    assert found(match(replays, Trace().capture(*pieces, size=32))) == truth([*chain(*pieces)] * 2)
    lacking = found(match(replays, Trace().capture(*pieces[:2], *pieces[3:], size=32)))
    assert lacking[2:17] == [(op, shapes, None) for op, shapes, _ in truth(chain(*pieces[1:4]))]


@pytest.mark.parametrize(
    "ran", [("memcpy", "Memcpy DtoD (Device -> Device)"), ("kernel", "__amd_rocclr_copyBuffer"), None]
)
def test_copies_are_nodes_however_they_run_and_may_be_missing(match, ran):
    copy = Launch("aten::copy_", [[32, WIDTH]] * 2, "", kind="memcpy")
    zero = Launch("aten::zero_", [[32, WIDTH]], "Memset (Device)", kind="memset")
    replayed = [zero, *[copy._replace(kind=ran[0], kernel=ran[1])]] if ran else [zero]
    capture = match(Trace().replay(replayed + layer(32, 0)), Trace().capture([zero, copy, *layer(32, 0)]))
    assert found(capture) == truth(replayed + layer(32, 0))


def test_a_replay_that_differs_from_its_like_is_not_paired_by_order(match):
    custom = [Launch(f"engine::{name}", [[8, 8]], f"kernel_{place}") for place, name in enumerate("ab")]
    usual, swapped = layer(8, 0) + custom, layer(8, 0) + custom[::-1]
    capture = match(Trace("cuda").replay(usual, usual, swapped), Trace("cuda").capture(usual))
    assert found(capture) == [*truth(usual * 2 + layer(8, 0)), None, None]


def branches(streams):
    left = [Launch("aten::mm", [[8, 64], [64, 64]], GEMM), Launch("aten::sin", [[8, 64]], step_kernel("Sin"))]
    right = [
        Launch("aten::mm", [[8, 64], [64, 16]], GEMM),
        Launch("aten::cos", [[8, 16]], step_kernel("Cos")),
    ]
    first, last = layer(8, 0)[:1], layer(8, 0)[4:]
    side = [each._replace(stream=streams[1]) for each in right]
    return first + left + right + last, first + side + left + last


def test_branches_are_told_apart_by_streams_or_node_ids_and_never_by_luck(match):
    captured, ran = branches((7, 8))
    assert found(match(Trace().replay(ran), Trace().capture(captured))) == truth(ran)
    by_ids = Trace("cuda").replay(ran, node_ids=[1, 4, 5, 2, 3, 6])
    assert found(match(by_ids, Trace("cuda").capture(captured))) == truth(ran)
    captured, ran = branches((7, 7))
    expected = [None if op == "aten::mm" else (op, *rest) for op, *rest in truth(ran)]
    assert found(match(Trace().replay(ran), Trace().capture(captured))) == expected


@pytest.mark.parametrize(
    ("platform", "other"),
    [
        ("hip", model(32, layers=5)),
        ("hip", [each._replace(kernel=each.kernel.replace("128x128", "64x64")) for each in model(32)]),
        ("cuda", model(32)[::-1]),
        ("cuda", model(32, width=1024)),
    ],
)
def test_another_models_capture_matches_nothing_and_is_named(match, platform, other):
    capture = match(
        Trace(platform).replay(model(32), tokens=32),
        Trace(platform).eager(other * (other != model(32)[::-1])).capture(other),
    )
    assert found(capture) == [None] * 20
    assert "another model" in said(capture)


def damaged(items, chance):
    items = list(items)
    place = chance.randrange(len(items))
    damage = chance.choice(["none", "drop", "double", "swap", "shuffle", "cut"])
    if damage == "drop":
        del items[place]
    elif damage == "double":
        items.insert(place, items[place])
    elif damage == "swap":
        items[place : place + 2] = items[place : place + 2][::-1]
    elif damage == "shuffle":
        chance.shuffle(items)
    return items[: place + 1] if damage == "cut" else items


@pytest.mark.parametrize(("platform", "warm_up"), [("hip", False), ("cuda", True), ("cuda", False)])
def test_no_kernel_gets_a_wrong_op_when_captures_and_kernels_are_damaged(tmp_path, platform, warm_up):
    chance, tables, matched = random.Random(13), {}, 0
    for size in SIZES:
        file = of_sizes(platform, [size], warm_up).write(tmp_path / "start" / f"{size}.json")
        tables[size] = with_warm_up_names(read(file))
    replays, ran = Trace(platform), []
    for size in chance.choices(SIZES, k=40):
        kernels = damaged(model(size), chance)
        replays.replay(kernels, tokens=size - chance.randrange(4))
        ran += truth(kernels)
    alone = read(replays.write(tmp_path / "run" / "steps.json"))
    for _ in range(8):
        answers = found(with_captures(alone, [tables[size] for size in damaged(SIZES, chance)]))
        assert [ours[:2] for ours in answers if ours] == [
            true[:2] for ours, true in zip(answers, ran, strict=True) if ours
        ]
        matched += sum(map(bool, answers))
    assert matched > len(ran)


def test_a_kernels_true_node_is_always_among_its_choices():
    chance = random.Random(5)
    for _ in range(600):
        names = [chance.randrange(12) for _ in range(chance.randrange(3, 9))]
        captured = list(dict.fromkeys(names)) * chance.randrange(1, 5)
        order = damaged(range(len(captured)), chance)
        ran = [captured[node] for node in order]
        if order and (order == sorted(order) or len(set(captured)) == len(captured)):
            assert all(
                not choices or node in choices
                for node, choices in zip(order, node_choices(ran, captured, []), strict=True)
            )


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("triton_poi_fused_0", "triton_poi_fused_0.kd", True),
        ("triton_poi_fused_0", "triton_poi_fused_1", False),
        ("void k<(int)4, (bool)1>(float *)", "k<4, true>(float*) [clone .kd]", True),
        ("void k<4, true>(float*)", "void k<8, true>(float*)", False),
        ("void <unnamed>::k<Add>(int)", "void (anonymous namespace)::k<Add>(int)", True),
        ("_ZN2ck6kentryILi1ENS_4NormIDF16bEEEEvv", "void ck::kentry<1, ck::Norm<__bf16> >()", True),
        ("_ZN2ck6kentryILi1ENS_4NormIDF16bEEEEvv", "void ck::kentry<1, ck::Gemm<__bf16> >()", False),
    ],
)
def test_spellings(one, other, same):
    assert are_spellings(one, other) is same


def test_a_capture_in_the_same_trace_serves_only_later_replays(tmp_path):
    trace = Trace().replay(model(8)).capture(model(8)).replay(model(8))
    assert found(read(trace.write(tmp_path / "both.json"))) == [None] * 20 + truth(model(8))


@pytest.mark.parametrize("where", ["capture_traces/0.json", "graph_capture_rank_0.json", "start.json"])
def test_a_capture_beside_the_trace_is_used_and_is_no_rank(cli, tmp_path, where):
    Trace().eager(model(8)).capture(model(8)).write(tmp_path / where)
    file = Trace().replay(model(8)).write(tmp_path / "steps.json")
    for given in (file, tmp_path):
        result = json.loads(cli("summary", given, "--json").stdout)
        assert (result["coverage"]["matched"], result["time_ns"], len(result["files"])) == (1, 400_000, 1)


def test_a_capture_that_is_listed_as_an_input_is_used(tmp_path):
    files = (
        Trace().capture(model(8)).write(tmp_path / "a" / "0.json"),
        Trace().replay(model(8)).write(tmp_path / "b" / "1.json"),
    )
    with pytest.warns(UserWarning, match="not for a rank"):
        assert pyprof.load(files).rows["basis"].to_list() == ["matched"] * 20


def test_each_rank_takes_its_own_capture_in_worker_processes(cli, tmp_path):
    for rank, width in enumerate((1024, 2048)):
        Trace(rank=rank).capture(model(8, width=width)).write(tmp_path / "start" / f"{rank}.json")
        Trace(rank=rank).replay(model(8, width=width)).write(tmp_path / "run" / f"{rank}.json")
    result = cli("summary", tmp_path / "run", "--capture", tmp_path / "start", "--jobs", 2, "--json")
    products = next(group for group in json.loads(result.stdout)["groups"] if group["name"] == "mm")
    assert products["flops"] == sum(8 * 2 * 8 * width * 4 * width for width in (1024, 2048))


@pytest.mark.parametrize("suffix", [".dict", ".jsonl", ".parquet"])
def test_matched_rows_survive_records_and_records_can_be_matched(cli, tmp_path, suffix):
    start = Trace().capture(model(8), size=8).write(tmp_path / "start" / "0.json")
    file = Trace().replay(model(8), tokens=7).write(tmp_path / "run" / "0.json")
    cli("parse", file, "--capture", start, "-o", tmp_path / f"with{suffix}")
    cli("parse", file, "-o", tmp_path / f"without{suffix}")
    direct = pyprof.load(file, capture=start).rows.drop("file")
    assert direct["basis"].to_list() == ["matched"] * 20
    assert pyprof.load(tmp_path / f"with{suffix}").rows.drop("file").equals(direct)
    assert pyprof.load(tmp_path / f"without{suffix}", capture=[start]).rows.drop("file").equals(direct)
    assert read(tmp_path / f"with{suffix}").steps.select("kind", "tokens").rows() == [("decode", 7)]


def test_what_is_said_without_a_usable_capture(cli, tmp_path):
    file = Trace().replay(model(8)).write(tmp_path / "run" / "0.json")
    assert "--capture" in cli("summary", file).stdout
    eager = Trace().eager(model(8)).write(tmp_path / "eager.json")
    assert "holds no graph capture" in cli("prof", file, "--capture", eager).stderr
    (tmp_path / "notes.txt").write_text("no trace")
    for name in ("missing.json", "notes.txt"):
        result = cli("summary", file, "--capture", tmp_path / name)
        assert (result.returncode, f"--capture {tmp_path / name}: " in result.stderr) == (1, True)


def test_real_pieces_match_launch_for_launch(corpus):
    work = read(corpus / "serving" / "vllm-piecewise.json.gz").work.filter("replayed")
    assert work.select(pl.col("matched").sum(), pl.col("graph_size").min()).row(0) == (361, 8192)
    for kernel, cell in (
        work.filter(pl.col("kernel").cast(pl.String).str.starts_with("triton_"))
        .select("kernel", "ops")
        .rows()
    ):
        assert decode_ops(cell)[-1].op == kernel


def test_nameless_launches_of_a_graph_that_forks_are_not_paired_by_order(match):
    """The two products are captured on two streams, and the driver runs them on one, in the other order."""
    norm, up, gelu, down, mul = layer(8, 0)
    start = Trace("cuda").capture([norm, up, down._replace(stream=9), gelu, mul])
    assert found(match(Trace("cuda").replay([norm, down, up, gelu, mul]), start)) == [None] * 5


@pytest.mark.parametrize("captured_ops", ["without shapes", "absent"])
def test_a_capture_without_markers_leaves_replays_what_an_eager_step_gave_them(tmp_path, captured_ops):
    trace = Trace("cuda").eager(model(8)).wait()
    first = len(trace.events)
    trace.capture(model(8))
    for event in trace.events[first:]:
        if event["cat"] == "cpu_op":
            event.update({"args": {}} if captured_ops == "without shapes" else {"cat": "python_function"})
    capture = read(trace.replay(model(8)).write(tmp_path / "own.json"))
    assert (found(capture), said(capture)) == (truth(model(8)), "")


def test_a_trace_with_an_earlier_releases_notes_of_graph_nodes_still_opens(tmp_path):
    node = "pyprof/1 {'note':'node','numbers':[0,0,0,0],'paths':['k','3,1,1','128,1,1','pyprof/1 {}']}"
    trace = Trace("cuda").eager(model(8)).wait()
    with trace.range(node, "cpu_op"):
        pass
    with trace.range("pyprof/1 {'note':'replay','numbers':[0]}", "cpu_op"):
        trace.replay(model(8))
    capture = read(trace.write(tmp_path / "old.json"))
    assert (found(capture), said(capture)) == (truth(model(8)), "")
