"""No figure for a step rests on a step that lost work."""

import json

from tests.analysis.made import kernel, on_cpu, summary, text_of, write_trace
from tests.cli.test_memory import memory_event


def test_the_step_in_which_a_trace_was_cut_does_not_count(cli, tmp_path):
    path = write_trace(tmp_path / "cut.json", [1000] * 3, wait_us=200)
    trace = json.loads(path.read_text())
    trace["traceEvents"].insert(0, memory_event(1, 700, 1, allocated=700))
    text = json.dumps(trace)
    path.write_text(text[: text.rindex("cudaLaunchKernel")])  # the last collective goes, with its launch
    record = json.loads(cli("summary", path, "--json").stdout)
    assert [step["left_out"] for step in record["steps"]] == [None, None, "partial"]
    assert record["memory"]["at_least"] and "cut off" in record["losses"][0]
    assert "can't tell the true totals" in cli("summary", path).stdout
    assert "at least 700 B" in cli("memory", path).stdout


def test_launches_that_a_graph_captured_are_not_lost(cli, corpus):
    assert "not recorded" not in cli("parse", corpus / "nsys/mamba-cuda-graphs.sqlite").stderr


def test_no_rate_is_given_for_ops_that_no_cpu_could_have_run():
    def rate(flops):  # of 100 microseconds
        return text_of(summary(on_cpu([kernel(0, 100, flops=flops, tflops=flops / 1e8)])))

    assert "meta or fake tensors" in rate(2 * 4096**3)
    assert "meta or fake tensors" not in rate(2 * 256**3)
