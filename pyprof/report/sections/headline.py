"""The first lines: what ran on what, and at what rate."""

from collections.abc import Iterator
from dataclasses import asdict

from pyprof.analysis.measures.completeness import Completeness
from pyprof.analysis.measures.devices import Devices
from pyprof.analysis.measures.rates import Rates
from pyprof.analysis.units import amount, counted, percent
from pyprof.report.sections.blocks import Card, Fact
from pyprof.report.sections.section import Record, Section
from pyprof.report.sections.totals import PRICED_SHARE

IMPOSSIBLE_SHARE = 0.01  # of the FLOPs; less leaves the rate as it is shown
_ROW_NOUNS = {"cpu": "op", "memcpy": "copy"}


class Overview(Section):
    in_page_header = True
    follows_period = True

    def facts(self) -> Iterator[Fact]:
        summary, run = self.summary, self.summary.run
        devices = ", ".join(
            name if count == 1 or summary.on_cpu else f"{count:,} x {name}"
            for name, count in summary[Devices].counts.items()
        )
        kinds = sorted(run.kinds.items(), key=lambda kind: (-kind[1], kind[0]))
        nouns = _ROW_NOUNS | ({"memcpy": "memcpy call", "memset": "memset call"} if self.page else {})
        rows = ", ".join(counted(count, nouns.get(kind, kind)) for kind, count in kinds)
        if devices:
            in_ranks = f" in {counted(run.ranks, 'rank')}" if run.ranks > 1 else ""
            yield Fact("Device", f"{devices}: {rows}{in_ranks}")
        if losses := summary[Completeness].losses:
            yield Fact("Damaged", f"We can't tell the true totals, because {losses[0]}.")
        yield Fact("Only", str(summary.request.selection))

    def record(self) -> Record:
        summary, devices = self.summary, self.summary[Devices]
        return {
            "files": summary.run.files,
            "failed": summary.run.failures,
            "losses": summary[Completeness].losses,
            "devices": devices.counts,
            "by": summary.request.keys[0],
            "per_step": summary.per_step,
            **{name: self.each(getattr(self.total, name)) for name in ("count", "time_ns", "flops", "bytes")},
            "busy_ns": self.each(devices.busy_ns),
            "span_ns": self.each(devices.span_ns),
            "scope_steps": summary.scope_steps,
        }


class RateSection(Section):
    follows_period = follows_rank = True

    def facts(self) -> Iterator[Fact]:
        if not (rate := self.summary[Rates]):
            return
        if rate.impossible_share > IMPOSSIBLE_SHARE:
            yield Fact(
                "Rate",
                f"We can't tell, because {percent(rate.impossible_share)} of the FLOPs are in ops that ended sooner "
                "than any CPU could do them. They probably had meta or fake tensors, or only launched work; "
                "record with `pyprof run`.",
            )
            return
        peak, partly = rate.peak_flops, rate.priced_share < PRICED_SHARE
        text = ", ".join(
            f"{amount(flops, 'FLOP/s')} {when}" + (f" ({percent(flops / peak)})" if peak else "")
            for when, flops in (("while busy", rate.busy_flops), ("overall", rate.wall_flops))
            if flops
        )
        against = "the peak is not known"
        if peak:
            text += f"; the {rate.peak_name} peak is {amount(peak, 'FLOP/s')}"
            against = (
                f"{percent(rate.busy_flops / peak)} of the {rate.peak_name} peak, {amount(peak, 'FLOP/s')}"
            )
        sign, words = (">", "at least ") if partly else ("", "")
        card = Card("Achieved while busy", sign + amount(rate.busy_flops, "FLOP/s"), against)
        yield Fact("Rate", words + text, [card])

    def record(self) -> Record:
        rate = self.summary[Rates]
        return {"rate": rate and asdict(rate)}
