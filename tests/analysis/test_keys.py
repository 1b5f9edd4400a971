"""Two keys, classes, types, the op filter and the user's own lines."""

import json

import pytest

import pyprof
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.request import Selection
from pyprof.report.data.records import summary_record
from tests.analysis.made import US, in_a_row, summary, text_of, write_trace

LINEAR = {"path": "net.fc", "module_class": "Linear"}
ROWS = in_a_row(
    (100, "mm", LINEAR),
    (200, "mm", LINEAR | {"phase": "backward", "dtype": "bfloat16"}),
    (40, "relu", {"path": "net.act", "mod": "ReLU"}),
    (7, "add_", {"phase": "optimizer", "mod": "aten"}),
)


def times(rows, by, **selection):
    return {
        group.label: group.totals.time_ns // US
        for group in summary(rows, by=by, only=Selection(**selection))[Groups].by[by]
    }


def test_class_and_dtype():
    assert times(ROWS, "class") == {"Linear": 300, "ReLU": 40, "(optimizer)": 7}
    assert times(ROWS, "dtype") == {"bfloat16": 200, "float32": 147}


def test_two_keys():
    assert times(ROWS, "phase,op") == {
        "backward mm": 200,
        "forward mm": 100,
        "forward relu": 40,
        "optimizer add_": 7,
    }
    assert times(ROWS, "rank,dtype") == {"made bfloat16": 200, "made float32": 147}
    result = summary(ROWS, by="phase,op")
    assert "backward / mm 200 us" in text_of(result)
    assert [summary_record(result)["groups"][0][key] for key in ("phase", "op")] == ["backward", "mm"]


def test_the_op_filter():
    assert times(ROWS, "phase", ops=("aten::mm",)) == {"backward": 200, "forward": 100}
    assert times(ROWS, "op", ops=("*e*", "add")) == {"relu": 40}


@pytest.mark.parametrize("library", ["/env/site-packages/mylib/layers.py:9", "transformers/models/bert.py:9"])
def test_lines_roll_up_to_the_users_own(library):
    stack = ["train.py:5", "/src/vendor/blocks.py:7", library]
    rows = in_a_row(
        (10, "mm", {"line": library, "trace": json.dumps(stack)}),
        (3, "mm", {"line": library, "trace": json.dumps([library])}),
    )
    assert times(rows, "line", libraries=None) == {library: 13}
    assert times(rows, "line") == {"/src/vendor/blocks.py:7": 10, library: 3}
    assert times(rows, "line", libraries=("vendor",)) == {"train.py:5": 10, library: 3}


@pytest.mark.parametrize("keys", ["op,op", "op,phase,line", "op,", "colour"])
def test_other_keys_are_refused(cli, keys):
    done = cli("summary", "absent.json", "--by", keys)
    assert (done.returncode, "choose one or two of" in done.stderr) == (2, True)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_python_writes_what_the_commands_write(cli, tmp_path):
    trace = write_trace(tmp_path / "trace.json", [1000] * 3)
    profile = pyprof.load(trace)
    for command, suffix in (("report", "html"), ("timeline", "json")):
        getattr(profile, command)(tmp_path / f"ours.{suffix}")
        cli(command, trace, "-o", tmp_path / f"theirs.{suffix}")
        assert (tmp_path / f"ours.{suffix}").read_text() == (tmp_path / f"theirs.{suffix}").read_text()
    with pytest.raises(Exception, match=r"trace\.json"):
        profile.report(trace)
