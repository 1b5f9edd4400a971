"""The JSON of the commands for one input, made in this process. One pass over the rows serves many values of `--by`."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from unittest.mock import patch

from pyprof.analysis.request import MEMORY_KEYS, MemoryRequest, Request
from pyprof.pipeline import digest
from pyprof.pipeline.inputs import Inputs
from pyprof.pipeline.summarising import summarise_files
from pyprof.prof.options import PricingOptions
from pyprof.report.data.memory_record import memory_record
from pyprof.report.data.prediction import critical_record
from pyprof.report.data.records import summary_record
from pyprof.report.sections.groups import GroupSection

KEYS = ("op", "shape", "kernel", "line", "path", "class", "layer", "category", "phase", "dtype")


class Commands:
    """What `summary`, `critical` and `memory` print with `--json` and the options that `request` stands for."""

    def __init__(self, path, request, pairs=(), with_findings=False, with_path=True):
        self.path, self.request, self._keys = path, request, (*KEYS, "rank", *pairs)
        self._fixes = digest.CATALOGUE if with_findings else ()  # looking for them takes half of the time
        self._groups, self._with_path = {}, with_path

    def _answer(self, request):
        with patch.object(digest, "CATALOGUE", self._fixes):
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

    def by(self, key):
        if key not in self._groups:
            keyed = copy(self.measured)
            keyed.request = replace(keyed.request, keys=(key,))
            self._groups[key] = GroupSection(keyed).record()
        return self._groups[key]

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
