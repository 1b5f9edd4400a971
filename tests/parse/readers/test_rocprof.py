"""rocprofv3's JSON: a real recording against plain `json`, and made-up files with the records that it lacks."""

import gzip
import json
from collections import Counter

import polars as pl
import pytest

from pyprof.model.tables import Gpu
from pyprof.parse.reading import read
from tests.parse.builders import op_names, write_database

SECRET = "hf_not_a_real_token"
KINDS = {
    "NONE": [],
    "HSA_CORE_API": ["hsa_signal_store_screlease"],
    "HIP_RUNTIME_API_EXT": ["hipLaunchKernel", "hipMemcpyAsync", "hipDeviceSynchronize", "hipGraphLaunch"],
    "MARKER_CORE_RANGE_API": ["roctxMarkA", "roctxThreadRangeA"],
    "RCCL_API": ["ncclAllReduce", "ncclGroupStart", "ncclGroupEnd", "ncclSend", "ncclRecv", "ncclCommCount"],
}
CPU, GPUS = 70, (71, 72)
KERNELS = ["Cijk_Ailk_Bljk_BBS_BH_MT64x64x32", "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)"]


class Process:
    """One entry of the file, with times in nanoseconds."""

    def __init__(self, pid=500):
        self.pid, self.count, self.messages = pid, 0, []
        self.records = {
            name: []
            for name in ("kernel_dispatch", "hip_api", "hsa_api", "marker_api", "rccl_api", "memory_copy")
        }

    def add(self, to, start, end, **fields):
        times = {"start_timestamp": 10**13 + start, "end_timestamp": 10**13 + end}
        ids = {"thread_id": self.pid, "correlation_id": {"internal": self.count, "external": 0}}
        self.records[to].append({"size": 1, **times, **ids, **fields})

    def call(self, to, name, start, end):
        self.count += 1
        kind, names = next((number, names) for number, names in enumerate(KINDS.values()) if name in names)
        self.add(to, start, end, kind=kind, operation=names.index(name))

    def range(self, text, start, end, call="roctxThreadRangeA"):
        self.call("marker_api", call, start, end)
        self.messages.append({"key": self.count, "value": text})

    def kernel(self, start, end, number=0, gpu=0, **fields):
        info = {"agent_id": {"handle": GPUS[gpu]}, "queue_id": {"handle": 9}, "kernel_id": number}
        info |= {"grid_size": {"x": 1000, "y": 2, "z": 1}, "workgroup_size": {"x": 256, "y": 1, "z": 1}}
        self.add("kernel_dispatch", start, end, dispatch_info=info, **fields)

    def launch(self, at, number=0, **options):
        self.call("hip_api", "hipLaunchKernel", at, at + 4000)
        self.kernel(at + 8000, at + 58_000, number, **options)

    def entry(self):
        gpu = {"type": 2, "product_name": "AMD Instinct MI300X", "cu_count": 304, "gfx_target_version": 90402}
        return {
            "metadata": {"pid": self.pid, "config": {"HF_TOKEN": SECRET}, "command": [SECRET]},
            "agents": [
                {"id": {"handle": CPU}, "type": 1},
                *({"id": {"handle": each}, **gpu} for each in GPUS),
            ],
            "strings": {
                "buffer_records": [{"kind": kind, "operations": names} for kind, names in KINDS.items()],
                "marker_api": self.messages,
            },
            "kernel_symbols": [
                {"kernel_id": number, "formatted_kernel_name": f"{name}.kd"}
                for number, name in enumerate(KERNELS)
            ],
            "buffer_records": self.records,
        }


@pytest.fixture
def save(tmp_path):
    def save(*processes):
        path = tmp_path / "results.json"
        path.write_text(json.dumps({"rocprofiler-sdk-tool": [each.entry() for each in processes]}, indent=1))
        return path

    return save


def training(pid=500, gpu=0):
    process = Process(pid)
    for step in range(3):
        at = 200_000 * step
        process.range(f"ProfilerStep#{step}", at, at + 200_000)
        process.range("aten::mm, seq = 4, op_id = 7, sizes = [[64, 128], [128, 32]]", at + 1000, at + 9000)
        process.range("a mark", at + 1500, at + 1500, "roctxMarkA")
        process.launch(at + 2000, gpu=gpu)
        process.call("hip_api", "hipDeviceSynchronize", at + 10_000, at + 65_000)
    return process


def test_a_real_recording_agrees_with_plain_json(corpus):
    path = corpus / "rocprof/train-results.json.gz"
    (entry,) = json.loads(gzip.decompress(path.read_bytes()))["rocprofiler-sdk-tool"]
    names = {each["kernel_id"]: each["formatted_kernel_name"] for each in entry["kernel_symbols"]}
    expected = Counter()
    for each in entry["buffer_records"]["kernel_dispatch"]:
        key = names[each["dispatch_info"]["kernel_id"]], each["thread_id"], each["stream_id"]["handle"]
        expected[key] += each["end_timestamp"] - each["start_timestamp"]
    capture = read(path)
    sums = capture.work.group_by("kernel", "tid", "stream").agg(pl.col("duration").sum())
    assert {row[:3]: row[3] for row in sums.rows()} == expected
    assert (len(capture.work), capture.work["duration"].sum()) == (4000, 195_751_783)
    gpu = Gpu.decode(capture.work["gpu"][0])
    assert (gpu.name, gpu.sm_count, gpu.compute_capability) == ("AMD Instinct MI350X", 256, "9.5")
    assert not capture.warnings


def test_ranges_give_ops_and_steps(cli, save):
    capture = read(save(training()))
    assert capture.work.select("step", "grid", "block", "stream", "kernel").rows() == [
        (step, "4,2,1", "256,1,1", 9, KERNELS[0]) for step in range(3)
    ]
    assert capture.host["name"].to_list() == ["hipDeviceSynchronize"] * 3
    assert json.loads(cli("summary", capture.file, "--json").stdout)["flops"] == 3 * 2 * 64 * 128 * 32


@pytest.mark.parametrize("second_pid", [500, 501])
def test_processes_keep_their_own_launches_and_gpus(cli, save, second_pid):
    path = save(training(), training(second_pid, gpu=1), Process(499))
    assert sorted(read(path).work.group_by("pid", "device").len().select("device", "len").rows()) == [
        (0, 3),
        (1, 3),
    ]
    summary = json.loads(cli("summary", path, "--json").stdout)
    assert (len(summary["ranks"]), summary["time_ns"]) == (2, 6 * 50_000)


def test_copies_have_a_direction_and_a_device(save):
    process = Process()
    for at, ends in enumerate([(CPU, GPUS[1]), (GPUS[0], CPU), (GPUS[0], GPUS[0]), (GPUS[1], GPUS[0])]):
        process.call("hip_api", "hipMemcpyAsync", 100 * at, 100 * at + 10)
        source, target = ({"handle": each} for each in ends)
        process.add(
            "memory_copy", 100 * at + 20, 100 * at + 90, src_agent_id=source, dst_agent_id=target, bytes=64
        )
    work = read(save(process)).work
    assert work.select("copy_direction", "device").rows() == [
        ("HtoD", 1),
        ("DtoH", 0),
        ("DtoD", 0),
        ("PtoP", 1),
    ]
    assert set(work.select("kind", "copy_bytes", "copy_pageable", "duration").rows()) == {
        ("memcpy", 64, None, 70)
    }


def test_a_collective_takes_its_kind_from_rccl_also_in_a_group(save):
    process = Process()
    process.call("rccl_api", "ncclAllReduce", 0, 9000)
    process.launch(1000, number=1)
    for at, name in enumerate(["ncclGroupStart", "ncclSend", "ncclCommCount", "ncclRecv"]):
        process.call("rccl_api", name, 90_000 + 100 * at, 90_050 + 100 * at)
    process.call("rccl_api", "ncclGroupEnd", 100_000, 109_000)
    process.launch(101_000, number=1)
    assert op_names(read(save(process))) == [["rccl:all_reduce"], ["rccl:send_recv"]]


def test_work_with_the_id_of_an_hsa_call_finds_the_hip_call_around_it(save):
    process = Process()
    process.call("hip_api", "hipGraphLaunch", 0, 9000)
    process.call("hsa_api", "hsa_signal_store_screlease", 5000, 6000)
    process.kernel(12_000, 20_000, stream_id={"handle": 3})
    assert read(save(process)).work.select("launch_end", "replayed", "stream").rows() == [
        (10**13 + 9000, True, 3)
    ]


def test_what_was_not_recorded_is_named(cli, save):
    process = training()
    process.records["hip_api"].clear()
    assert "no HIP calls" in cli("summary", save(process)).stderr
    process.records["kernel_dispatch"].clear()
    done = cli("summary", save(process))
    assert done.returncode == 0 and "--runtime-trace" in done.stderr and "CUPTI" not in done.stderr


@pytest.mark.parametrize(
    "odd", [{"end_timestamp": "soon"}, {"start_timestamp": 2**64 - 1}, {"dispatch_info": None}]
)
def test_an_odd_record_is_a_counted_loss(save, odd):
    process = training()
    process.records["kernel_dispatch"][1] |= odd
    capture = read(save(process))
    assert len(capture.work) == 2 and len(capture.warnings.losses()) == 1


def test_a_cut_or_damaged_file_is_one_clear_error(cli, save):
    path = save(training())
    whole = path.read_bytes()
    spoilt = {whole[:at]: "cut off" for at in range(30, len(whole) - 1, 397)}
    spoilt[gzip.compress(whole)[:-200]] = "cut off"
    spoilt[whole.replace(b'"agents":', b'"agents";')] = "damaged"
    spoilt[whole.replace(b'"dispatch_info"', b'"info"')] = "kernels can be read"
    spoilt[b'{"rocprofiler-sdk-tool": [{"metadata": {}}]}'] = "buffer_records"
    for data, cause in spoilt.items():
        path.write_bytes(data)
        done = cli("summary", path)
        assert done.returncode == 1 and f"{path}: " in done.stderr and cause in done.stderr


def test_its_database_is_refused_with_the_remedy(cli, tmp_path):
    path = write_database(tmp_path / "results.db", {"rocpd_string(id)": []})
    assert "--output-format json" in cli("summary", path).stderr


def test_no_output_carries_the_environment_or_replaces_the_file(cli, save, tmp_path):
    path = save(training())
    for command, name in (("parse", "out.jsonl"), ("report", "out.html"), ("timeline", "out.json")):
        done = cli(command, path, "-o", tmp_path / name)
        assert done.returncode == 0 and SECRET not in done.stderr + (tmp_path / name).read_text()
    assert json.loads(cli("summary", tmp_path, "--json").stdout)["files"] == [str(path)]
    assert "is a trace" in cli("timeline", tmp_path / "out.jsonl", "-o", path).stderr
