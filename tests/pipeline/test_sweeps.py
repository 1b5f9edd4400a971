"""How `--sweep` finds a script's own argument, however the script spells it."""

import pytest

from pyprof.cli.predict import with_options_ended
from pyprof.model.errors import UsageError
from pyprof.pipeline.sweeps import Sweep


@pytest.mark.parametrize(
    ("sweep", "source", "given", "expected"),
    [
        ("batch-size=4", "", "--batch-size 8 --lr 1", "--batch-size 4 --lr 1"),
        ("batch-size=4", "", "--lr=1 --batch_size=8", "--lr=1 --batch_size=4"),
        ("--batch-size=4", "", "batch_size=8", "batch_size=4"),
        ("data.size=4", "", "+data.size=8 size=2", "+data.size=4 size=2"),
        ("b=4", "", "-b 8 b", "-b 4 b"),
        ("batch=4", "", "--batch-size 8", "--batch-size 8 --batch=4"),
        ("batch=4", "", "{batch} amp out-{batch}", "4 amp out-4"),
        ("batch-size=4", "parser.add_argument('--batch_size')", "x -- y", "x --batch_size 4 -- y"),
        ("batch_size=4", "", "model=big", "model=big batch_size=4"),
        ("batch_size=4", "@hydra.main()", "", "batch_size=4"),
        ("--batch 4", "", "", "--batch 4"),
        ("-b=4", "", "", "-b=4"),
    ],
)
def test_a_value_goes_where_the_script_reads_it(tmp_path, sweep, source, given, expected):
    (tmp_path / "train.py").write_text(source)
    assert Sweep.parse(sweep).applied(given.split(), "4", str(tmp_path / "train.py")) == expected.split()


@pytest.mark.parametrize("text", ["batch", "batch=", "batch=1,,2", "=1,2", "8,16"])
def test_a_sweep_without_a_name_or_values_is_refused(text):
    with pytest.raises(UsageError, match="--sweep"):
        Sweep.parse(text)


def test_a_switch_has_no_value_to_replace():
    with pytest.raises(UsageError, match="--amp is given no value"):
        Sweep.parse("amp=0,1").applied(["--amp", "--lr", "1"], "0", None)


@pytest.mark.parametrize(
    ("typed", "parsed"),
    [
        ("--sweep --batch=4,8 a.py --json", ["--sweep=--batch=4,8", "--", "a.py", "--json"]),
        ("--sweep --batch 4,8 a.py", ["--sweep=--batch 4,8", "--", "a.py"]),
        ("--sweep config=a.py,b.py c.py", ["--sweep", "config=a.py,b.py", "--", "c.py"]),
        ("-m pack.train --on x", ["-m", "--", "pack.train", "--on", "x"]),
    ],
)
def test_the_scripts_options_are_not_taken_for_ours(typed, parsed):
    assert with_options_ended(["predict", *typed.split()]) == ["predict", *parsed]
