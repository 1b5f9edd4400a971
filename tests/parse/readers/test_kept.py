"""What readers keep besides times and names, against the files as json and sqlite3 read them."""

import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing

import polars as pl
import pytest

from pyprof.parse.reading import read
from tests.parse.builders import MAIN, PID, Program, extend_database

CUPTI = "CUPTI_ACTIVITY_KIND_"
NONE = 2**32 - 1
KINDS = {
    "EventRecord": "record",
    "StreamWaitEvent": "wait",
    "EventQuery": "query",
    "EventSynchronize": "event",
    "StreamSynchronize": "stream",
    "DeviceSynchronize": "device",
    "CtxSynchronize": "device",
}


def events_of(path):
    return json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]


def query(path, sql):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
        return database.execute(sql).fetchall()


def kinds_in(names):
    return Counter(kind for name in names for part, kind in KINDS.items() if part in name)


@pytest.mark.parametrize("name", ["syncs/event-sync", "syncs/event-sync-streams", "kineto/alexnet-a100"])
def test_torchs_synchronisations(corpus, name):
    path = corpus / f"{name}.json.gz"
    events, syncs = events_of(path), read(path).syncs
    assert Counter(syncs["kind"]) == kinds_in(e["name"] for e in events if e.get("cat") == "cuda_runtime")
    rows = syncs.rows_by_key("correlation", named=True, unique=True)
    described = [event["args"] for event in events if event.get("cat") == "cuda_sync"]
    assert described
    keys = {
        "stream": "stream",
        "record": "wait_on_cuda_event_record_corr_id",
        "record_stream": "wait_on_stream",
    }
    for args in described:
        for column, key in keys.items():
            assert rows[args["correlation"]][column] == (
                args[key] if 0 <= args.get(key, -1) < 2**32 - 1 else None
            )


@pytest.mark.parametrize("name", ["mamba-cuda-graphs", "fsdp-two-processes", "old-schema"])
def test_nsights_synchronisations(corpus, name):
    path = corpus / f"nsys/{name}.sqlite"
    syncs = read(path).syncs
    calls = query(path, f"SELECT value FROM {CUPTI}RUNTIME JOIN StringIds ON nameId = id")
    assert Counter(syncs["kind"]) == kinds_in(name for (name,) in calls)
    columns = f"globalPid >> 24 & 0xFFFFFF, correlationId, nullif(streamId, {NONE}), nullif(eventId, {NONE})"
    kept = syncs.filter(pl.col("kind") != "record").select("pid", "correlation", "stream", "event")
    assert set(kept.rows()) == set(query(path, f"SELECT {columns} FROM {CUPTI}SYNCHRONIZATION"))


def test_nvprofs_synchronisations(corpus):
    path = corpus / "nvprof/language-model.sql"
    records = read(path).syncs.filter(kind="record").select("correlation", "stream", "event")
    assert records.rows() == query(path, f"SELECT correlationId, streamId, eventId FROM {CUPTI}CUDA_EVENT")


def test_a_wait_is_for_the_latest_record_in_its_process(tmp_path):
    program, other = Program(), 77
    early = program.call("cudaStreamWaitEvent")
    first, second = program.call("cudaEventRecord"), program.call("cudaEventRecord")
    with program.on(other, other):
        foreign = program.call("cudaEventRecord")
    wait = program.call("cudaStreamWaitEvent")
    last = program.call("cudaEventRecord")
    columns = "(globalPid, correlationId, streamId, eventId)"
    records = [(PID, first, 7), (PID, second, 8), (other, foreign, 9), (PID, last, 10)]
    tables = {
        f"{CUPTI}CUDA_EVENT{columns}": [(pid << 24, call, stream, 5) for pid, call, stream in records],
        f"{CUPTI}SYNCHRONIZATION{columns}": [(PID << 24, call, 20, 5) for call in (early, wait)],
    }
    capture = read(extend_database(program.write_nsys(tmp_path / "a.sqlite"), tables))
    waits = capture.syncs.filter(kind="wait").select("stream", "record", "record_stream")
    assert capture.work.is_empty()
    assert waits.rows() == [(20, None, None), (20, second, 8)]


def test_whole_graphs_keep_their_ids(corpus):
    path = corpus / "nsys/tiny-cuda-graph.sqlite"
    graphs = read(path).work.filter(kind="graph").select("correlation", "graph_id")
    assert graphs.rows() == query(path, f"SELECT correlationId, graphId FROM {CUPTI}GRAPH_TRACE")


@pytest.mark.parametrize("write", [Program.write_nsys, Program.write_torch])
def test_replayed_kernels_keep_their_nodes(tmp_path, write):
    program, nodes = Program(), [3 << 32, (3 << 32) + 1]
    program.launch("eager")
    replay = program.call("cudaGraphLaunch")
    for node in nodes:
        program.run("replayed", replay, graph=3, node=node)
    work = read(write(program, tmp_path / "trace")).work.select("correlation", "graph_id", "graph_node")
    assert work.rows() == [(1, None, None), *((replay, 3, node) for node in nodes)]


@pytest.mark.parametrize(
    ("name", "pageable"), [("nsys/old-schema.sqlite", 0), ("nvprof/language-model.sql", 1)]
)
def test_copies_have_a_direction(corpus, name, pageable):
    directions = {1: "HtoD", 2: "DtoH", 8: "DtoD"}
    rows = query(corpus / name, f"SELECT copyKind, {pageable} IN (srcKind, dstKind) FROM {CUPTI}MEMCPY")
    copies = read(corpus / name).work.filter(kind="memcpy").select("copy_direction", "copy_pageable")
    assert Counter(copies.rows()) == Counter((directions[kind], bool(paged)) for kind, paged in rows)


@pytest.mark.parametrize("name", ["memory/train-many-allreduces", "kineto/resnet50-workers4-v100"])
def test_allocations_are_all_there(corpus, name):
    path = corpus / f"{name}.json.gz"
    events = sorted((e for e in events_of(path) if e.get("name") == "[memory]"), key=lambda e: e["ts"])
    signed = pl.when(action="free").then(-pl.col("bytes")).otherwise("bytes")
    assert read(path).allocations.select(signed, "device", "address", "allocated", "reserved").rows() == [
        (
            args["Bytes"],
            args["Device Id"] if args["Device Type"] else None,
            *map(args.get, ("Addr", "Total Allocated", "Total Reserved")),
        )
        for args in (event["args"] for event in events)
    ]


def test_allocations_outlive_a_trace_without_work(tmp_path):
    program = Program()
    program.allocate(512)
    program.allocate(2**40, "[OutOfMemory]")
    program.allocate("many")
    program.allocate(-512)
    capture = read(program.write_torch(tmp_path / "a.json"))
    assert capture.work.is_empty()
    rows = capture.allocations.select("action", "bytes", "tid").rows()
    assert rows == [("alloc", 512, MAIN), ("oom", 2**40, MAIN), ("free", 512, MAIN)]
    assert any("an allocation without a usable time or size" in warning for warning in capture.warnings)


def test_a_compiled_ops_traceback_gives_its_line(tmp_path):
    traceback = 'File "net.py", line 30, in forward\n    up(x)\n  File "mlp.py", line 12, in forward\n'
    program = Program()
    for text in (traceback, "No model stack trace available"):
        with program.range("aten::relu") as op:
            op.args["stack_trace"] = text
            program.launch("relu_kernel")
    assert read(program.write_torch(tmp_path / "trace.json")).work["line"].to_list() == ["mlp.py:12", None]
