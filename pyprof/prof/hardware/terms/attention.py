"""Fused attention. `batch` heads of keys each serve `m` queries, which see `n` keys of `k` numbers on average."""

import numpy as np

from pyprof.prof.hardware.constants import Constants
from pyprof.prof.hardware.terms.card import Card, Floats, Work, overlapped

_QUERY_TILE = 128  # the queries that one block takes through their keys
_FEWEST_QUERIES = 16  # Matrix cores multiply at least so many rows, used or not.
_USUAL_HEAD = 128  # the size of a head for which the shares are quoted
_DEPTH = 1024  # the keys at which the constants `…depth_us` are quoted


def _arithmetic_ns(work: Work, card: Card, c: Constants) -> Floats:
    if not card.unit.is_matrix:
        return work.flops / (card.rate(card.unit, c) * min(c["vector_conv_share"], 1))
    rate = card.rate(card.unit, c)
    # Kernels that are written for any GPU can't use the wider instructions of the newest.
    rates = np.where(work.portable, min(rate, card.sms * c["portable_flops_per_ns"]), rate)
    # A score's softmax costs the same whatever the head's size, so narrow heads lose more to it.
    softmax = (1 + c["softmax_width"] / np.maximum(work.k, 1)) / (1 + c["softmax_width"] / _USUAL_HEAD)
    # A block starts up, and at a mask's edge it works on keys that are hidden.
    edges = 1 + c["attention_ramp"] / np.maximum(work.n, 1)
    return work.flops / (rates * min(c["attention_share"], 1)) * np.where(work.k > 0, softmax * edges, 1)


def _blocks_per_sm(work: Work, card: Card) -> Floats:
    return work.batch * np.ceil(work.m / _QUERY_TILE) / card.sms


def _walks(work: Work) -> Floats:
    return work.n / _DEPTH * work.k / _USUAL_HEAD


def attention_ns(work: Work, card: Card, c: Constants) -> Floats:
    return c["attention_floor_us"] * 1e3 + overlapped(
        c["attention_overlap"],
        _arithmetic_ns(work, card, c),
        card.traffic_ns(work.bytes, c["attention_operand_share"], c["attention_cache_gain"]),
        _blocks_per_sm(work, card) * c["attention_block_us"] * 1e3,
        _walks(work) ** c["attention_depth_growth"] * c["attention_depth_us"] * 1e3,
    )


def backward_ns(share: str, work: Work, card: Card, c: Constants) -> Floats:
    arithmetic = _arithmetic_ns(work, card, c) / (c[share] if card.unit.is_matrix else 1)
    traffic = card.traffic_ns(work.bytes, c["attention_operand_share"], c["attention_cache_gain"])
    return c["attention_floor_us"] * 1e3 + overlapped(c["attention_overlap"], arithmetic, traffic)


def decode_ns(work: Work, card: Card, c: Constants) -> Floats:
    """A few queries read a long cache. Its keys are shared out between SMs, so the walk over them grows slowly."""
    padding = np.maximum(_FEWEST_QUERIES / work.m, 1) if card.unit.is_matrix else 1
    reading = card.traffic_ns(work.bytes, c["decode_share"], c["attention_cache_gain"])
    keys_per_sm = work.batch * _walks(work) / card.sms
    return c["decode_floor_us"] * 1e3 + overlapped(
        c["decode_overlap"],
        work.flops * padding / card.rate(card.unit, c),
        reading,
        (_blocks_per_sm(work, card) * c["decode_block_us"] + keys_per_sm * c["decode_keys_us"]) * 1e3,
        _walks(work) ** c["decode_depth_growth"] * c["decode_depth_us"] * 1e3,
    )
