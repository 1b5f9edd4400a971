"""Kernels that pass over their operands, with little arithmetic for each element."""

from dataclasses import dataclass

import numpy as np

from pyprof.prof.hardware.constants import Constants
from pyprof.prof.hardware.terms.card import Card, Floats, Work, overlapped


@dataclass(frozen=True)
class Stream:
    """The names of the constants of one form of such work."""

    floor_us: str
    share: str  # of the bandwidth
    indexed_per_ns: str = "indexed_per_ns"
    few_channels: str = "few_channels"

    def __call__(self, work: Work, card: Card, c: Constants) -> Floats:
        # Where each block takes a whole channel, few channels leave SMs idle.
        idleness = (
            np.maximum(card.sms / np.where(work.batch > 0, work.batch, np.inf), 1) ** c[self.few_channels]
        )
        addressing = work.indexed * idleness / (card.sms * c[self.indexed_per_ns])
        # A norm or softmax reads each row again, from memory if the rows in flight overflow the cache.
        in_flight = work.row_bytes * card.sms / card.cache_bytes
        passes = 1 + c["reread"] * in_flight / (in_flight + c["reread_from"])
        traffic = passes * card.traffic_ns(work.bytes, c[self.share], c["cache_gain"])
        arithmetic = np.maximum(work.flops / card.steps_per_ns, addressing)
        return c[self.floor_us] * 1e3 + overlapped(c["overlap"], arithmetic, traffic)
