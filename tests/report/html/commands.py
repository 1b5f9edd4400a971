"""The JSON of the commands for one input, made in this process. One pass over the rows serves many values of `--by`."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from unittest.mock import patch

from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.memory.usage import usages
from pyprof.analysis.process import File
from pyprof.analysis.request import MEMORY_KEYS, MemoryRequest, Request
from pyprof.analysis.summary import Run, Summary
from pyprof.pipeline import digest
from pyprof.pipeline.inputs import Inputs
from pyprof.pipeline.summarising import summarise_files
from pyprof.prof.options import PricingOptions
from pyprof.report.data.memory_record import memory_record
from pyprof.report.data.prediction import critical_record
from pyprof.report.data.records import summary_record
from pyprof.report.sections.groups import GroupSection
from pyprof.report.sections.totals import TotalsColumns

KEYS = ("op", "shape", "kernel", "line", "path", "class", "layer", "category", "phase", "dtype")


class Grouping:
    """The groups that `summary --json` gives with each `--by`, and the figures of the table's last row."""

    def __init__(self, summary):
        self._summary, self._records = summary, {}

    def by(self, key):
        if key not in self._records:
            keyed = copy(self._summary)
            keyed.request = replace(keyed.request, keys=(key,))
            self._records[key] = GroupSection(keyed).record()
        return self._records[key]

    @cached_property
    def total(self):
        return TotalsColumns(self._summary, "op").record(self._summary[Groups].total)


class Commands:
    """What `summary`, `critical` and `memory` print with `--json` and the options that `request` stands for."""

    def __init__(self, path, request, pairs=(), with_findings=False, with_path=True):
        self.path, self.request, self._keys = path, request, (*KEYS, *pairs)
        self._fixes = digest.CATALOGUE if with_findings else ()  # looking for them takes half of the time
        self._with_path, self._files, self._narrowed = with_path, {}, {}

    def _answer(self, request):
        def kept(capture, *others):
            file = self._files[capture.file, request.only_memory] = File(capture, *others)
            return file

        with patch.multiple(digest, CATALOGUE=self._fixes, File=kept):
            return summarise_files(Inputs([self.path]), request, PricingOptions(), jobs=1)

    @cached_property
    def measured(self):
        critical = self._with_path and self.request.selection.keeps_timeline
        return self._answer(replace(self.request, keys=self._keys, critical=critical))

    @cached_property
    def summary(self):
        return summary_record(self.measured)

    @cached_property
    def critical(self):
        return critical_record(self.measured)

    @cached_property
    def whole(self):
        """Where steps hold most of the work, no option gives the whole capture's wall time. A request can."""
        if self.summary["per_step"] or not self.summary["scope_steps"]:
            return self
        return Commands(self.path, replace(self.request, whole=True), with_path=False)

    @cached_property
    def grouping(self):
        return Grouping(self.measured)

    def by(self, key):
        return self.grouping.by(key)

    @cached_property
    def processes(self):
        """Their `shown` rows are those that `prof --copies` lists."""
        return [process for name in self.summary["files"] for process in self._files[name, False].shown]

    @property
    def ranks(self):
        return [process for process in self.processes if process.is_rank]

    def narrowed(self, choose):
        """The commands' groups of only some rows. `choose` tells, for each row of a process, if it is one of them."""
        chosen = [choose(process).fill_null(False) for process in self.processes]
        if all(own.all() for own in chosen):
            return self.grouping
        same_rows = b"".join(own.to_numpy().tobytes() for own in chosen)
        if same_rows not in self._narrowed:
            request, groups = replace(self.request, keys=KEYS), Groups()
            for process, own in zip(map(copy, self.processes), chosen, strict=True):
                process.shown = process.shown.filter(own)
                for part in Groups.reduce(SimpleNamespace(request=request, shown=[process])):
                    groups.merge(part)
            self._narrowed[same_rows] = Grouping(Summary(request, {Run: self.measured.run, Groups: groups}))
        return self._narrowed[same_rows]

    @cached_property
    def usage(self):
        """The blocks of memory on the device that `memory` explains."""
        peak = self.memory["line"]
        found = usages(self._files[peak["file"], True].capture)
        return next(
            own for own in found if (own.device, own.ledger.peak) == (peak["device"], peak["peak_bytes"])
        )

    @cached_property
    def memory(self):
        """For each value of `--by`. That command has no filter but `--gpu`."""
        if not self.summary["memory"]:
            return {}
        selection = replace(Request().selection, devices=self.request.selection.devices)
        answer = self._answer(Request((), selection, memory=MemoryRequest(MEMORY_KEYS)))
        return {key: memory_record(answer, key) for key in MEMORY_KEYS}

    def of_one(self, ns):
        """A figure of the JSON as the page gives it: for a mean rank, where the JSON has the sum of all."""
        if ns is None or self.summary["per_step"] or self.request.whole:
            return ns
        return ns / (len(self.summary["ranks"]) or 1)

    def of_a_device(self, ns):
        """A wall time of the JSON, for one device and, if the figures are of steps, for one step."""
        return ns * self.measured.divisor / (self.summary["scope_steps"] or self.measured.run.scope_devices)
