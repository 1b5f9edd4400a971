"""Runs a script whose parts are each a `pyprof.layer`, and gives the priced rows of each."""

from pathlib import Path

import polars as pl

from pyprof.pretend.protocol import Extent
from pyprof.pretend.running import Script, run_with_shapes
from pyprof.pretend.tables.launches import counted_launches
from pyprof.pretend.tables.rows import priced_launches
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.options import PricingOptions

(H100,) = target_devices(["H100 SXM"])
MIB = 2**20


class Layers:
    def __init__(self, beside, name, *arguments):
        script = Script(str(Path(beside).with_name(name)), arguments, Extent(seconds=3000))
        self.run = run = run_with_shapes(script, H100)
        launches = counted_launches(run, name)
        work = priced_launches(run, launches, name, H100, PricingOptions()).work
        self.work = work.with_columns(
            launcher=pl.Series([run.calls[call].launcher for call in launches["call"]])
        )

    def __call__(self, layer, **cells):
        return self.work.filter(layer=f'["{layer}"]', **cells)
