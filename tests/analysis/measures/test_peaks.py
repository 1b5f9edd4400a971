import json

from tests.report.traces import training_trace


def with_allocations(path, *changes):
    """Each change is a device (None for the host), an address, bytes, and the allocator's two sums."""
    trace = json.loads(training_trace(path).read_text())
    for place, (device, address, size, allocated, reserved) in enumerate(changes):
        args = {"Device Type": int(device is not None), "Device Id": -1 if device is None else device}
        args |= {"Addr": address, "Bytes": size, "Total Allocated": allocated, "Total Reserved": reserved}
        event = {"ph": "i", "name": "[memory]", "pid": 10, "tid": 10, "ts": 5_000_013 + place, "args": args}
        trace["traceEvents"].append(event)
    path.write_text(json.dumps(trace))
    return path


def test_the_peak_is_in_text_json_and_html(cli, tmp_path):
    changes = (0, 16, 3000, 5000, 8000), (None, 16, 70_000, 70_000, 0), (0, 16, -3000, 2000, 9000)
    trace = with_allocations(tmp_path / "net.json", *changes)
    assert "Memory    peak 5.00 kB allocated, 9.00 kB reserved, on GPU 0" in cli("summary", trace).stdout
    memory = json.loads(cli("summary", trace, "--json").stdout)["memory"]
    assert (memory["device"], memory["peak_bytes"], memory["peak_reserved_bytes"]) == (0, 5000, 9000)
    cli("report", trace, "-o", tmp_path / "report.html")
    assert "<span>Peak memory</span><b>5.00 kB</b>" in (tmp_path / "report.html").read_text()


def test_a_trace_without_allocations_has_no_line(cli, tmp_path):
    trace = training_trace(tmp_path / "net.json")
    assert "Memory " not in cli("summary", trace).stdout
    assert json.loads(cli("summary", trace, "--json").stdout)["memory"] is None
