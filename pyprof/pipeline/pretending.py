"""From a script to a prediction for each GPU, by the same path as from a trace."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from pyprof.analysis.prediction.predicting import Prediction, predict
from pyprof.analysis.request import Request, Scenario
from pyprof.model.errors import UsageError
from pyprof.model.tables import PRICES, Capture
from pyprof.parse.records import writing
from pyprof.pipeline.digest import summarise
from pyprof.pretend.protocol import Run
from pyprof.pretend.running import Script, card_of, run_with_shapes
from pyprof.pretend.tables.linking import linked
from pyprof.prof import user_formulas
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.options import PricingOptions


def pretend(script: Script, choices: Iterable[str], pricing: PricingOptions) -> list[Capture]:
    """A priced capture for each GPU that the values of `--on` name.

    The script runs again only if it may act otherwise on the next GPU.
    """
    targets = target_devices(choices)
    if not targets:
        raise UsageError(f'{script.path}: a script needs a GPU to be predicted for, such as --on "H100 SXM"')
    user_formulas.load(pricing.formulas)  # a bad file is refused before the script runs
    runs: dict[bool, Run] = {}
    captures = []
    for target in targets:
        has_flash_attention = card_of(target).capability >= (8, 0)
        if has_flash_attention not in runs or runs[has_flash_attention].asks_about_gpu:
            runs[has_flash_attention] = run_with_shapes(script, target)
        captures.append(linked(runs[has_flash_attention], script, target, pricing))
    return captures


def predictions_of(captures: list[Capture], request: Request, scenario: Scenario) -> list[Prediction]:
    return [predict(partial(summarise, capture), request, scenario) for capture in captures]


def save(capture: Capture, path: str, inputs: Iterable[str] = ()) -> None:
    """Write it as records. Commands that list rows have no headline, so a warning tells them what it is."""
    warnings = capture.warnings.copy()
    warnings.add("its times are predicted, and none was measured")
    unpriced = replace(capture, work=capture.work.drop(PRICES), warnings=warnings)
    writing.write(unpriced, path, inputs=inputs)
