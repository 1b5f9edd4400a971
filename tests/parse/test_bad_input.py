"""Damaged, foreign and oddly saved files."""

import gzip
import json
import os
import random
import sqlite3
from contextlib import closing

import pytest
from polars.testing import assert_frame_equal

from pyprof.model.errors import InputError
from pyprof.parse import source
from pyprof.parse.readers.kineto import trace_json
from pyprof.parse.reading import read
from pyprof.parse.records import writing as records
from tests.parse.builders import Program, training_step, write_database

MUTATIONS = int(os.environ.get("PYPROF_TEST_MUTATIONS", 30))
PYPROF_RECORD = {
    "kShortName": "sgemm",
    "kDuration": 900,
    "layer": ["é"],
    "trace": ["net.py:3"],
    "reprMarkers": [],
    "marker": [
        repr(
            {
                "mod": "torch",
                "op": "mm",
                "args": [{"name": "", "type": "tensor", "shape": (4, 4), "dtype": "float32"}] * 2,
            }
        )
    ],
    "seqMarker": ["mm, seq = 3"],
    "seqId": [3],
    "subSeqId": 0,
    "altSeqId": [],
    "dir": "fprop",
    "mod": ["torch"],
    "op": ["mm"],
    "tid": 5,
    "device": 0,
    "stream": 7,
    "grid": (1, 1, 1),
    "block": (32, 1, 1),
    "kLongName": "sgemm",
}


def torch_program():
    program = Program()
    for step in range(3):
        with (
            program.range(f"ProfilerStep#{step}", category="user_annotation"),
            program.range("NAME", category="user_annotation"),
        ):
            shapes = {
                "Input_Dims": [[8, 16], [16, 4]],
                "Input_type": ["float", "float"],
                "Concrete_Inputs": ["", ""],
            }
            program.op("aten::mm", "sgemm", Sequence_number=step, **shapes)
    return program


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    program = training_step(training_step(Program()), 11)
    paths = [program.write_nsys(folder / "a.sqlite"), program.write_nvprof(folder / "a.sql")]
    paths.append(torch_program().write_torch(folder / "a.json"))
    for suffix in records.SUFFIXES:
        paths.append(folder / f"a{suffix}")
        records.write(read(paths[0]), paths[-1])
    files = {path.suffix: path.read_bytes() for path in paths}
    return files | {
        ".gz": gzip.compress(files[".json"], mtime=0),
        ".old": (repr(PYPROF_RECORD) + "\n").encode() * 3,
    }


@pytest.fixture
def saved(tmp_path):
    def save(data, name="input"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("command", ["parse", "prof", "summary"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"hello\n", "is not a file that pyprof reads"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is not a file that pyprof reads"),
        (b'{"a": 1}', "without traceEvents"),
        (
            b'{"traceEvents": [{"ph": "X", "cat": "v8", "name": "gc", "ts": 1, "dur": 1}]}',
            "no torch.profiler events",
        ),
        (b"SQLite format 3\0\x10\0", "cut off"),
        (b"\x1f\x8b\x08\0", "cut off"),
        (b"PAR1 and no more", "cut off or damaged"),
        (b"{'kShortName': 'k', 'kDur", "no whole record"),
        (b'{"traceEvents": [{"ph": "X", "args": {"a": ' + b"[" * 100_000, "nested"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_unusable_files_get_one_line(cli, saved, tmp_path, command, content, cause):
    path = tmp_path / "missing" if content is None else saved(content)
    result = cli(command, path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert str(path) in result.stderr and cause in result.stderr


def test_cut_off_and_foreign_databases(samples, saved, tmp_path):
    with pytest.raises(InputError, match="cut off after 9,000"):
        read(saved(samples[".sqlite"][:9000]))
    with pytest.raises(InputError, match="not from Nsight Systems or nvprof"):
        read(write_database(tmp_path / "other.db", {"people(name)": [("x",)]}))


def test_a_view_in_a_database_is_never_run(samples, saved):
    path = saved(samples[".sqlite"])
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "DROP TABLE NVTX_EVENTS; CREATE VIEW NVTX_EVENTS AS "
            "WITH RECURSIVE forever(start) AS (SELECT 1 UNION ALL SELECT start + 1 FROM forever) SELECT * FROM forever"
        )
    assert len(read(path).work) == 8


def test_bad_utf8_in_a_database_is_replaced(samples, saved):
    capture = read(saved(samples[".sqlite"].replace(b"layer:head", b"layer:h\xffad")))
    assert json.loads(capture.work["layer"][0]) == ["h\ufffdad"]


def test_inputs_stay_untouched(cli, samples, saved, tmp_path):
    for suffix in (".sqlite", ".dict"):
        path = saved(samples[suffix], f"in{suffix}")
        assert cli("parse", path, "-o", tmp_path / "in.dict").returncode == (1 if suffix == ".dict" else 0)
        assert path.read_bytes() == samples[suffix]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.dict", "in.sqlite"]


def test_a_failed_write_keeps_the_old_file(cli, samples, saved, tmp_path, monkeypatch):
    def full_disk(capture, stream, *_):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(records, "write_text", full_disk)
    old = saved(b"old", "out.dict")
    result = cli("parse", saved(samples[".sqlite"]), "-o", old)
    assert result.returncode == 1 and "out.dict: cannot write: No space left" in result.stderr
    assert old.read_bytes() == b"old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("raw", "name", "warning"),
    [
        (b'say "hi"', 'say "hi"', "quotes"),
        (b'{"a": "b", "c": [1]}', '{"a": "b", "c": [1]}', "quotes"),
        (b"tab\there\nnext", "tab\there\nnext", "control characters"),
        (b"caf\xe9", "caf\ufffd", "UTF-8"),
        (rb"C:\new\Users\x.py", r"C:\new\Users\x.py", "backslashes"),
        (b"ends in \\", "ends in \\", "backslashes"),
    ],
)
def test_invalid_json_as_torch_writes_it(samples, saved, raw, name, warning):
    capture = read(saved(samples[".json"].replace(b"NAME", raw)))
    assert [json.loads(cell) for cell in capture.work["ranges"]] == [[name]] * 3
    assert [count for message, count in capture.warnings.items() if warning in message] == [3]


def test_bare_words_and_a_windows_path_in_the_header(samples, saved):
    text = samples[".json"].replace(b'"device": 0', b'"bandwidth": N/A, "device": 0')
    text = text.replace(
        b'"schemaVersion": 1', rb'"traceName": "C:\Users\a.json", "distributedInfo": {"rank": 3}'
    )
    capture = read(saved(text))
    assert capture.work["rank"].to_list() == [3, 3, 3]
    assert sorted(capture.warnings.values()) == [1, 3]


def test_a_trace_cut_anywhere_keeps_its_whole_kernels(samples, saved):
    text = samples[".json"]
    ends = [at + 2 for at in range(len(text)) if text.startswith(b" }", at) and text[at - 2 : at] == b"\n "][
        -3:
    ]
    for cut in range(ends[0], len(text) - 1, 23):
        capture = read(saved(text[:cut]))
        assert len(capture.work) == sum(end <= cut for end in ends)
        assert any("cut off" in warning for warning in capture.warnings)


def test_results_do_not_depend_on_where_blocks_end(samples, saved, monkeypatch):
    whole = read(saved(samples[".json"]))
    for size in (97, 512):
        monkeypatch.setattr(source, "BLOCK", size)
        for data in (samples[".json"], samples[".gz"]):
            capture = read(saved(data))
            assert_frame_equal(capture.work, whole.work)
            assert not capture.warnings


def test_epoch_times_keep_their_nanoseconds(saved):
    event = '{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": "stream 7", "ts": %s, "dur": %s}'
    events = [event % ("1712345678901234.567", "0.001"), event % ("1.8e15", '"2"')]
    work = read(saved(f'{{"traceEvents": [{",".join(events)}]}}'.encode())).work
    assert work.select("start", "duration", "stream").rows() == [
        (1712345678901234567, 1, 7),
        (18 * 10**17, 2000, 7),
    ]


def test_a_trace_whose_whole_numbers_became_floats(samples, saved):
    floats = json.dumps(json.loads(samples[".json"], parse_int=float)).encode()
    assert_frame_equal(read(saved(floats)).work, read(saved(samples[".json"])).work)


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf16-big": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank": lambda text: ("\n" + text.replace("\n", "\r\n \n")).encode(),
    "banner": lambda text: ("==123== NVPROF is profiling\n[1/1] done\n" + text).encode(),
    "gzip": lambda text: gzip.compress(text[:100].encode()) + gzip.compress(text[100:].encode()),
    "no-newline": lambda text: text.strip().encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("suffix", [".dict", ".old", ".jsonl"])
def test_records_as_people_save_them(samples, saved, way, suffix):
    clean = read(saved(samples[suffix])).work
    assert_frame_equal(read(saved(SAVED_AS[way](samples[suffix].decode()))).work, clean)


@pytest.mark.parametrize("suffix", [".dict", ".jsonl", ".json"])
def test_text_in_an_unknown_encoding_is_refused_with_the_cure(samples, saved, suffix):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(saved(samples[suffix].decode().encode("utf-16-be")))


@pytest.mark.parametrize(("suffix", "rows"), [(".dict", 7), (".jsonl", 7), (".old", 2)])
def test_cut_off_records_give_what_is_there(samples, saved, suffix, rows):
    capture = read(saved(samples[suffix][:-40]))
    assert len(capture.work) == rows
    assert capture.warnings["left out a line that is not a whole record"] == 1


def test_nothing_in_a_record_is_evaluated(samples, saved, tmp_path):
    for suffix in (".dict", ".old"):
        code = f"open({str(tmp_path / 'ran')!r}, 'w').name, 'x': ".encode()
        assert len(
            read(saved(samples[suffix].replace(b"'kLongName': ", b"'kLongName': " + code, 1))).work
        ) in (2, 7)
    assert not (tmp_path / "ran").exists()


def test_limits(samples, saved, monkeypatch):
    for module in (source, trace_json):
        monkeypatch.setattr(module, "MAX_LINE", 8 << 20)
    endless = b"x" * (30 << 20)
    noise = random.Random(0).randbytes(1 << 20).hex().encode() * 10
    for data, cause in (
        (samples[".dict"] + noise, "line longer than the limit"),
        (
            repr(PYPROF_RECORD | {"marker": [repr({"op": [1] * 1_000_001})]}).encode(),
            "limit of 1,000,000 values",
        ),
        (b'{"traceEvents": [{"name": "' + noise, "record longer than the limit"),
        (gzip.compress(samples[".sqlite"] + endless), "unpacks to more than the limit"),
    ):
        with pytest.raises(InputError, match=cause):
            read(saved(data))


def mutated(data, rng):
    data = bytearray(data)
    busy = [at for at, byte in enumerate(data) if byte]  # a database is mostly empty pages
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = min(rng.choice(busy), len(data) - 1)
        choice = rng.randrange(6)
        if choice == 0:
            del data[max(at, 1) :]
        elif choice == 1 and not data.startswith(b"SQLite"):
            data[at:at] = rng.choice([b"-", b"9" * 25, b"[", b'"', b"'", b"\\", b"null", b".5", b"\0"])
        else:
            data[at] = rng.choice([rng.randrange(256), rng.choice(b"0123456789")])
    return bytes(data)


@pytest.mark.parametrize("suffix", [".sqlite", ".sql", ".json", ".gz", ".dict", ".old", ".jsonl", ".parquet"])
def test_no_mutation_gives_a_traceback(cli, samples, saved, suffix):
    rng = random.Random(suffix)
    for attempt in range(MUTATIONS):
        result = cli(("prof", "summary", "parse")[attempt % 3], saved(mutated(samples[suffix], rng)))
        assert result.returncode in (0, 1) and "panicked" not in result.stderr
        if result.returncode:
            assert (result.stdout, result.stderr.count("\n")) == ("", 1)
