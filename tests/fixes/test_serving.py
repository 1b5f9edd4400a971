import json

import pytest

from pyprof.analysis.findings.fix import Fix
from pyprof.fixes.catalogue import CATALOGUE
from tests.served import BANDWIDTH, VOCABULARY, WIDTH, Launch, Trace, logits, model, step_kernel, step_range

WEIGHT_BYTES = 2 * (4 * 2 * WIDTH * 4 * WIDTH + WIDTH * VOCABULARY)
STEP_US = 20 * 20 + 100


def served(tokens=256, size=256, extra=(), after=(), pause=None, graphs=True, launch_time=1, steps=4):
    layers = [*extra, *model(size)]
    trace = Trace(launch_time=launch_time)
    if graphs:
        trace.capture(layers, size=size)
    for _ in range(steps):
        with trace.range(step_range(decode=tokens)):
            trace.replay(layers) if graphs else trace.eager(layers)
            trace.eager([logits(size)])
        trace.eager(after)
        if pause is not None:
            trace.wait(pause)
    return trace


def generated(lengths, batch=2):
    trace = Trace()
    for length in lengths:
        lookup = Launch(
            "aten::embedding", [[VOCABULARY, WIDTH], [batch, length]], "gather", types=("float", "long int")
        )
        attend = Launch("aten::_softmax", [[batch, length, 64], [], []], "softmax_warp_forward", time=1)
        pick = Launch("aten::argmax", [[batch, VOCABULARY], [], []], "reduce_kernel", time=1)
        layers = [each._replace(time=20 + 2 * length) for each in model(batch * length)]
        trace.eager([lookup, attend, *layers, logits(batch), pick])
    return trace


def cast(rows):
    return [Launch("aten::copy_", [[rows, WIDTH]] * 2, step_kernel("Copy"), types=("c10::BFloat16", "float"))]


def sort(time):
    return [Launch("aten::sort", [[256, VOCABULARY]], "radixSortKVInPlace", time=time)]


CASES = {  # a trigger, and a near miss
    "decode-without-graphs": (served(graphs=False, launch_time=40), served(graphs=False, launch_time=15)),
    "host-between-steps": (served(pause=200), served(pause=10)),
    "generation-without-cache": (generated([50, 51, 52, 53]), generated([50, 1, 1, 1])),
    "graph-padding": (served(tokens=140), served(tokens=230)),
    "small-batch": (served(tokens=8, size=8), served(tokens=64, size=64)),
    "slow-sampling": (served(after=sort(100)), served(after=sort(15))),
    "constant-converted": (served(extra=cast(4100)), served(extra=cast(256))),
}


@pytest.fixture
def summary(cli, tmp_path):
    return lambda trace: json.loads(cli("summary", trace.write(tmp_path / "steps.json"), "--json").stdout)


def test_every_rule_has_its_cases():
    assert set(CASES) == {fix.id for fix in CATALOGUE if isinstance(fix, Fix) and fix.needs_step_kinds}


@pytest.mark.parametrize("name", CASES)
def test_a_trigger_fires_and_a_near_miss_does_not(summary, name):
    fired, missed = ({each["id"]: each for each in summary(trace)["findings"]} for trace in CASES[name])
    assert (fired[name]["saving_ns"] or fired[name]["possible_saving_ns"][1]) > 0
    assert name not in missed
    assert "launch-bound" not in fired


def test_a_constants_casts_save_their_own_time(summary):
    findings = {each["id"]: each for each in summary(CASES["constant-converted"][0])["findings"]}
    assert findings["constant-converted"]["saving_ns"] == pytest.approx(4 * 20_000, rel=0.02)


def test_a_kind_of_step_has_its_time_per_token_and_its_floor(summary):
    (kind,) = summary(served(tokens=250, steps=20))["step_kinds"]
    assert (kind["name"], kind["tokens"], kind["weight_bytes"]) == ("decode", 250, WEIGHT_BYTES)
    assert kind["time_per_token_ns"] == pytest.approx(STEP_US * 1000 / 250, rel=0.01)
    assert kind["floor_ns"] == pytest.approx(WEIGHT_BYTES / BANDWIDTH * 1e9)


def test_ranks_share_their_tokens_and_each_reads_its_own_weights(cli, tmp_path):
    for rank in range(2):
        served(tokens=250).write(tmp_path / f"rank{rank}.json")
    result = json.loads(cli("summary", tmp_path, "--json").stdout)
    (kind,) = result["step_kinds"]
    assert (kind["tokens"], kind["weight_bytes"], result["steps"][0]["tokens"]) == (250, WEIGHT_BYTES, 250)


def test_unpriced_replays_give_no_floor(summary):
    (kind,) = summary(Trace().replay(model(8), tokens=8))["step_kinds"]
    assert (kind["floor_ns"], kind["weight_bytes"], kind["unpriced_share"]) == (None, None, 1)


def test_an_engines_steps_keep_their_kinds_and_leave_out_waits_for_a_request(summary):
    trace = Trace()
    for prefill, decode in [(512, 0), (0, 1), (0, 1), (100, 0), (300, 1), (0, 2)]:
        trace.wait(1e6 if not decode else 0)
        with trace.range(step_range(prefill, decode)):
            trace.eager([each._replace(time=20 + prefill) for each in model(prefill + decode)])
    steps = summary(trace)["steps"]
    assert [(step["kind"], step["tokens"], step["left_out"]) for step in steps] == [
        *(("prefill", 512, None), ("decode", 1, None), ("decode", 1, None)),
        *(("prefill", 100, None), ("mixed", 301, None), ("decode", 2, None)),
    ]
    assert steps[2]["time_ns"] == pytest.approx(400_000, rel=0.02)


def test_the_calls_of_generate_are_steps_and_its_prefill_counts(summary):
    steps = summary(generated([200, 1, 1, 1, 30, 1, 1]))["steps"]
    assert [(step["kind"], step["tokens"]) for step in steps] == [
        *(("prefill", 400), *[("decode", 2)] * 3),
        *(("prefill", 60), *[("decode", 2)] * 2),
    ]
    assert not any(step["left_out"] for step in steps)
    assert not any(step["kind"] for step in summary(generated([64, 65, 64, 64]))["steps"])
