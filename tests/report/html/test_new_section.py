"""A new section is one class and one line in the list, and then it shows in every form."""

import json

import pytest

from pyprof.analysis.units import number
from pyprof.report.sections import SECTIONS
from pyprof.report.sections.blocks import Column, Fact, Row, Table
from pyprof.report.sections.section import Section


class Tally(Section):
    def facts(self):
        yield Fact("Tally", f"{number(self.each(self.total.count))} pieces of work")

    def blocks(self):
        yield Table([Column("fruit", kind="name"), Column("ripe")], [Row(["quince", "nearly"])])

    def record(self):
        return {"tally": self.total.count}


class TitledTally(Tally):
    id, title = "tally", "The tally"


class ScopedTally(TitledTally):
    follows_period = follows_rank = True


@pytest.fixture
def listed(section):
    SECTIONS.append(section)
    yield
    SECTIONS.remove(section)


@pytest.mark.parametrize(("section", "panel"), [(Tally, "#summary"), (TitledTally, "#tally")])
def test_it_shows_as_text_as_json_and_on_the_page(listed, panel, cli, report, trace):
    """The trace has three steps, each with four kernels and a copy."""
    text = cli("summary", trace).stdout
    assert "15 pieces of work" in text
    assert "quince" in text
    assert json.loads(cli("summary", trace, "--json").stdout)["tally"] == 15
    user = report(trace)
    user.sees(panel, "15 pieces of work")
    user.sees_column(panel, "ripe", ["nearly"])


@pytest.mark.parametrize("section", [ScopedTally])
def test_it_can_follow_the_readers_scope(listed, report, trace):
    user = report(trace)
    user.link("nav", "The tally")
    user.is_at("tally")
    user.sees("#tally", "one step (mean of 3)", "Tally5 pieces of work")
    user.button("#controls", "Whole capture")
    user.sees("#tally", "15 pieces of work")
