"""Runs small scripts in this process: patched, and again with the patches' edits pasted in."""

import runpy
import textwrap
from dataclasses import dataclass
from itertools import count

import pytest
import torch
import torch._dynamo  # It keeps the `Module.__call__` that it first sees, which must not be a patch.

from pyprof.fixes.patches.applying import apply
from pyprof.fixes.patches.editing import paste
from pyprof.model.patch_outcomes import Choice


@dataclass
class Ran:
    source: str
    variables: dict
    outcomes: dict
    edits: list

    def __getitem__(self, name):
        return self.variables[name]

    @property
    def statuses(self):
        return {name: outcome.status for name, outcome in self.outcomes.items()}

    @property
    def edited(self):
        return paste(self.source, self.edits)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbers = count()

    def run(source, *names, look_only=False):
        """A name may come with its setting, as a pair."""
        path, source = tmp_path / f"script{next(numbers)}.py", textwrap.dedent(source)
        path.write_text(source, encoding="utf-8")
        choices = [Choice(name) if isinstance(name, str) else Choice(*name) for name in names]
        torch.manual_seed(0)
        patched = apply(choices, look_only)
        try:
            variables = runpy.run_path(str(path), run_name="script")
            return Ran(source, variables, {each.name: each for each in patched.outcomes()}, patched.edits())
        finally:
            patched.undo()
            torch.set_anomaly_enabled(False)

    return run


@pytest.fixture
def both_ways(run):
    def both_ways(source, *names):
        """The patches apply, and their edits leave them nothing to do and give the very same `result`."""
        patched = run(source, *names)
        assert set(patched.statuses.values()) == {"applied"}, patched.outcomes
        assert all(edit.can_paste for edit in patched.edits), patched.edits
        by_hand = run(patched.edited, *names, look_only=True)
        assert set(by_hand.statuses.values()) == {"already on"}, (by_hand.outcomes, patched.edited)
        assert by_hand["result"] == patched["result"], patched.edited
        return patched

    return both_ways
