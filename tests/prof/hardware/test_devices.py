import csv
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyprof.model.errors import InputError, UsageError
from pyprof.model.tables import Gpu
from pyprof.parse.reading import read
from pyprof.prof.hardware.device_file import read_devices
from pyprof.prof.hardware.devices import chosen_devices, find_device, known_devices

FILE = """\
version: 1
devices:
  - name: Lab card
    device_names: [Lab Card 9]
    gb_per_s: 1e3
    vector_tflops: {float32: 10}
    matrix_tflops:
      float16: 80
"""


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "lab.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(path)

    return write


def test_the_table_matches_the_reference(corpus):
    columns = {"tf32": "tf32_tflops", "bfloat16": "bf16_tflops", "float8": "fp8_tflops", "int8": "int8_tops"}
    with open(corpus.parent / "reference" / "gpu-peaks.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        for name in row["device_names"].split("|"):
            device = find_device(Gpu(name, 110 if "MI250" in name else None))
            assert device.vector["float32"] == float(row["fp32_tflops"]) * 1e12
            assert (device.bytes_per_second or 0) == float(row["memory_gb_per_s"] or 0) * 1e9
            for dtype, column in columns.items():
                assert device.matrix.get(dtype, 0) == float(row[column] or 0) * 1e12


def test_every_device_has_a_source_and_can_be_named():
    for device in known_devices():
        assert device.source
        assert find_device(Gpu(), device.name) == device


@pytest.mark.parametrize(
    ("gpu", "name"),
    [
        (Gpu("NVIDIA L4"), "L4"),
        (Gpu("NVIDIA L40S", 142), "L40S"),
        (Gpu("AMD Instinct MI250X/MI250", 110), "MI250X"),
        (Gpu("AMD Instinct MI250X/MI250", 104), "MI250"),
        (Gpu("AMD Instinct MI250X/MI250"), None),
        (Gpu("NVIDIA A10G", 80, "8.6"), "A10G"),
        (Gpu("A100-PG509-200", 108), "A100 SXM4 40GB"),
        (Gpu("NVIDIA GeForce RTX 3060", 28), "RTX 3060"),
        (Gpu("NVIDIA GeForce RTX 3060", 28, memory_bytes=8_300_000_000), "RTX 3060 8GB"),
        (Gpu("NVIDIA GeForce RTX 3080", 70), "RTX 3080 12GB"),
        (Gpu("NVIDIA GeForce RTX 3080"), "RTX 3080 10GB"),
        (Gpu("NVIDIA GeForce RTX 3050", 18), None),
        (Gpu("NVIDIA GeForce RTX 4090 Laptop GPU"), None),
        (Gpu("", 304, "9.4"), None),
    ],
)
def test_only_an_exact_name_matches(gpu, name):
    device = find_device(gpu)
    assert (device and device.name) == name


@pytest.mark.parametrize(
    ("listed", "stand_in", "boost_mhz"),
    [
        ("P100 SXM2", "X", 1480),
        ("V100 SXM2", "X", 1530),
        ("T4", "T4G", 1590),
        ("A100 SXM4 40GB", "X", 1410),
        ("RTX 3090", "GeForce RTX X", 1695),
        ("RTX A6000", "RTX A1", 1800),
        ("RTX 6000 Ada", "X Ada Generation", 2505),
        ("RTX 4090", "GeForce RTX X", 2520),
        ("L40S", "X", 2520),
        ("RTX 5090", "GeForce RTX X", 2407),
    ],
)
def test_recorded_facts_give_the_published_peaks(listed, stand_in, boost_mhz):
    known = find_device(Gpu(), listed)
    derived = find_device(Gpu(stand_in, known.sm_count, known.compute_capability, boost_mhz * 10**6, 5))
    assert derived.bytes_per_second == 5
    assert derived.vector["float32"] == pytest.approx(known.vector["float32"], rel=0.01)
    assert derived.matrix == pytest.approx({dtype: known.matrix[dtype] for dtype in derived.matrix}, rel=0.01)


def test_a_tensor_core_rate_that_differs_by_product_is_not_guessed():
    assert find_device(Gpu("NVIDIA A10M", 56, "8.6", 1710 * 10**6)).matrix == {}


@pytest.mark.parametrize(
    ("gpu", "tflops", "gb_per_s"),
    [
        (Gpu("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 14), 312 * 14 / 108, 1555 / 8),
        (Gpu("NVIDIA A100-SXM4-80GB MIG 1g.20gb", 14), 312 * 14 / 108, 2039 / 4),
        (
            Gpu("NVIDIA A100-SXM4-40GB MIG 3g.20gb", 42, "8.0", 1410 * 10**6, 1555 * 10**9),
            312 * 42 / 108,
            1555 / 2,
        ),
        (Gpu("A100-SXM4-40GB MIG 1c.3g.20gb"), 312 / 7, 1555 / 2),
        (Gpu("NVIDIA A100-SXM4-40GB", 28, memory_bytes=10_200_000_000), 312 * 28 / 108, 1555 / 4),
        (Gpu("NVIDIA H200 MIG 1g.18gb+me", 16), 989.4 * 16 / 132, 4800 / 8),
        (Gpu("NVIDIA A30 MIG 2g.12gb", 28), 165 / 2, 933 / 2),
        (Gpu("AMD Instinct MI300X", 38), 1307.4 / 8, None),  # partitions can share all the memory
    ],
)
def test_a_partition_has_its_share(gpu, tflops, gb_per_s):
    device = find_device(gpu)
    assert (device.matrix_tflops["float16"], device.gb_per_s) == (pytest.approx(tflops), gb_per_s)


def test_a_listed_card_agrees_with_what_its_driver_records(corpus):
    gpu = Gpu.decode(read(corpus / "nsys/tiny-cuda-graph.sqlite").work["gpu"][0])
    listed, derived = find_device(gpu), find_device(replace(gpu, name="GeForce RTX X"))
    assert (listed.name, listed.gb_per_s) == ("RTX 3060", pytest.approx(derived.gb_per_s, rel=0.01))
    assert listed.matrix == pytest.approx(derived.matrix, rel=0.01)


@pytest.mark.parametrize("spelling", ["H100 SXM", "h100-sxm", "NVIDIA H100 80GB HBM3"])
def test_choosing_by_name(spelling):
    assert find_device(Gpu("Tesla T4"), spelling).matrix["bfloat16"] == 989.4e12


def test_an_ambiguous_name_lists_the_choices():
    with pytest.raises(UsageError, match=r"one of: H100 NVL, H100 PCIe, H100 SXM$"):
        find_device(Gpu(), "h100")


def test_a_gpu_s_peaks_never_apply_to_the_cpu(write):
    assert find_device(None, "T4") is None
    assert find_device(None, write(FILE)) is None


def test_a_file_with_several_devices(write):
    path = write(FILE + "  - {name: Other, gb_per_s: 7}\n  - {name: Host, kind: cpu, gb_per_s: 3}\n")
    assert find_device(Gpu("Lab Card 9"), path).bytes_per_second == 1e12
    assert find_device(Gpu("Tesla T4"), path).name == "T4"
    assert find_device(Gpu("Unheard of"), path) is None
    assert find_device(None, path).name == "Host"


@pytest.mark.parametrize(
    "data", [FILE.encode("utf-8-sig"), FILE.encode("utf-16"), FILE.replace("\n", "\r\n")]
)
def test_files_saved_on_windows(write, data):
    assert read_devices(write(data))[0].matrix == {"float16": 80e12}


@pytest.mark.parametrize("number", ["5e-1", ".5", "'0.5'", "+0.5", "0.5_0", "5E-1"])
def test_a_value_is_read_by_its_key_and_not_by_its_looks(write, number):
    entry = f"name: 4090, device_names: [no, 1.10], compute_capability: 8.0, gb_per_s: {number}"
    [device] = read_devices(write(f'version: "1"\ndevices: [{{{entry}}}]'))
    assert (device.name, device.device_names, device.compute_capability) == ("4090", ("no", "1.10"), "8.0")
    assert device.bytes_per_second == 5e8


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 4\nracks: 3", "version 4 needs a newer pyprof"),
        ("version: 1\n", "", "missing required field `version`"),
        ("1e3", "900 GB/s", "got `str` - at `$.devices[0].gb_per_s`"),
        ("1e3", "-1", "> 0.0 - at `$.devices[0].gb_per_s`"),
        ("1e3", "nan", "at `$.devices[0].gb_per_s`"),
        ("1e3", "900e9", "< 10000000.0 - at `$.devices[0].gb_per_s`"),
        ("1e3", "!!python/object/apply:os.getcwd []", "got `array`"),
        ("gb_per_s", "bandwidth", "unknown field `bandwidth` - at `$.devices[0]`"),
        ("float16", "fp17", "'fp17' - at `key` in `$.devices[0].matrix_tflops`"),
        ("{float32: 10}", "{float32: 10, float32: 9}", "line 6: not valid YAML: `float32` is given twice"),
        ("{float32: 10}", "{float32: 10", "line 7: not valid YAML"),
        ("name: Lab card", "kind: gpu", "missing required field `name`"),
        (FILE, "version: 1\ndevices: [{name: x}]", "has no `gb_per_s`"),
        (FILE, "version: 1\ndevices: [&a {name: x, kind: cpu, gb_per_s: 1}, *a]", "only one CPU"),
        ("1e3", "[" * 50_000, "nest"),
        ("1e3", "&a [*a]", "recursive"),
        ("1e3", f"[&a0 x, {', '.join(f'&a{n + 1} [*a{n}, *a{n}]' for n in range(99))}]", "got `array`"),
        ("[Lab Card 9]", f"[{'x,' * 2000}]", "length <= 1000"),
        ("1e3", " " * 2**20, "larger than 1 MB"),
        (FILE, "", "is empty"),
        (FILE, "\0\1", "is not text"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_named_with_the_place(write, old, new, message):
    path = write(FILE.replace(old, new))
    with pytest.raises(InputError) as error:
        read_devices(path)
    assert error.value.file == path
    assert message in error.value.cause


@given(st.integers(0, len(FILE)), st.integers(0, 9), st.text("{}[]:,-&*!|>#'\"\n a1", max_size=5))
def test_a_mutated_file_is_read_or_refused(tmp_path_factory, at, cut, inserted):
    path = tmp_path_factory.getbasetemp() / "mutated.yaml"
    path.write_text(FILE[:at] + inserted + FILE[at + cut :])
    try:
        assert read_devices(path)
    except InputError as error:
        assert error.file == str(path)


def test_dtypes_are_read_as_people_type_them(write):
    text = "version: 2\ndevices:\n- {name: X, vector_tflops: {FP32: 20}, matrix_tflops: {bf16: 3e2, %s: 9}}"
    [device] = read_devices(write(text % "torch.half"))
    assert (device.vector_tflops, device.matrix_tflops) == ({"float32": 20}, {"bfloat16": 300, "float16": 9})
    with pytest.raises(InputError, match="given twice"):
        read_devices(write(text % "bfloat16"))


@pytest.mark.parametrize(("name", "sparse_tops"), [("RTX 5090", 3352), ("RTX PRO 6000", 4030)])
def test_float4_is_half_of_the_advertised_sparse_rate(name, sparse_tops):
    assert chosen_devices(name)[0].matrix_tflops["float4"] == pytest.approx(sparse_tops / 2, rel=0.001)
