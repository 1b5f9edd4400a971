"""The figures that follow from a prediction's step time. They are worked out here once, for every kind of output."""

from functools import cached_property
from typing import NamedTuple

from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.prediction.step_work import StepWork
from pyprof.analysis.units import percent, share_of
from pyprof.report.sections.compared_times import compared_times

_SECOND_NS, _HOUR_NS = 1e9, 3600e9
MOST_UNPRICED = 0.05  # of the products' time; with more, too many of the model's FLOPs are missing


class Consumed(NamedTuple):
    """By the whole job in one step."""

    samples: float | None
    tokens: float | None
    words: str  # what was counted, or else why we can't tell


class Utilisation(NamedTuple):
    share: float | None
    flops: float | None = None  # of one GPU in one step
    dtype: str | None = None
    peak_flops: float | None = None
    doubt: str = ""


class Costs(NamedTuple):
    """In the currency of the price."""

    per_gpu_hour: float
    thousand_steps: float
    million_samples: float | None
    billion_tokens: float | None


class Figures:
    def __init__(self, prediction: Prediction) -> None:
        self.prediction, self.times = prediction, compared_times(prediction)
        self.step_ns: float | None = self.times.after["step_ns"]
        self.step_range_ns = self.times.ranges.get("step_ns")
        self._work = prediction.predicted[StepWork]
        self.gpus = prediction.script.facts.gpus if prediction.script else self._work.gpus

    @cached_property
    def consumed(self) -> Consumed:
        """What the user states replaces what was counted, since a wrong count of one puts the other in doubt."""
        terms, script, work = self.prediction.terms, self.prediction.script, self._work
        if terms.samples or terms.tokens:
            return Consumed(terms.samples, terms.tokens, "as you stated")
        if not (script and (fed := script.facts.workload)):
            if work.told_steps and work.told_tokens:
                return Consumed(
                    None, work.told_tokens / work.told_steps, "the new tokens of an engine's step"
                )
            return Consumed(None, None, "a trace does not say how much a step consumes")
        replicas = script.facts.replicas
        if not (fed.samples or fed.tokens):
            return Consumed(None, None, fed.words)
        if not replicas:
            return Consumed(None, None, "it is not clear how many GPUs work on the same batch")
        words = fed.words
        if replicas < self.gpus:
            sharing = f"{self.gpus // replicas:,} GPUs"
            words += f", shared by the {sharing}" if replicas == 1 else f", for each group of {sharing}"
        elif replicas > 1:
            words += ", on each GPU"
        return Consumed(fed.samples and fed.samples * replicas, fed.tokens and fed.tokens * replicas, words)

    def per_second(self, in_a_step: float | None) -> float | None:
        return in_a_step * _SECOND_NS / self.step_ns if in_a_step and self.step_ns else None

    def on_each_gpu(self, in_a_step: float | None) -> float | None:
        return self.per_second(in_a_step and in_a_step / self.gpus)

    @cached_property
    def utilisation(self) -> Utilisation:
        work = self._work
        unpriced = share_of(work.unpriced_product_ns, work.product_ns)
        if unpriced > MOST_UNPRICED:
            return Utilisation(None, doubt=f"{percent(unpriced)} of the products' time has no known FLOPs")
        if not (work.model_flops and work.steps and self.step_ns):
            return Utilisation(None)
        dtype, peak = max(sorted(work.model_flops), key=work.model_flops.__getitem__)
        flops = work.of_one(work.model_flops.total())
        if not peak:
            return Utilisation(None, flops, dtype, doubt="the device's peak is not known")
        return Utilisation(flops * _SECOND_NS / self.step_ns / peak, flops, dtype, peak)

    @property
    def communication_ns(self) -> float | None:
        """In one step, hidden or not. It is None where there are no steps."""
        return self._work.of_one(self._work.communication_ns) if self._work.steps else None

    @property
    def exposed_ns(self) -> float | None:
        return self._work.of_one(self._work.split.communication_ns) if self._work.steps else None

    @property
    def exposed_share(self) -> float | None:
        return None if self.exposed_ns is None or not self.step_ns else self.exposed_ns / self.step_ns

    @cached_property
    def costs(self) -> Costs | None:
        if not ((price := self.prediction.terms.price) and self.step_ns):
            return None
        step, (samples, tokens, _) = price * self.gpus * self.step_ns / _HOUR_NS, self.consumed
        return Costs(price, 1e3 * step, samples and 1e6 * step / samples, tokens and 1e9 * step / tokens)
