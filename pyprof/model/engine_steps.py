"""The ranges in which inference engines say what a step holds.

Paged attention gets its lengths in tensors, whose values no trace keeps, so these sums are all that is known of them.
"""

import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Literal

# A fact that the linker adds to an op that takes a layer's name: the tensors that show inside it.
INSIDE = "Inside"
_N = r"\d{1,18}"
_VLLM = re.compile(rf"execute(?:_{_N})?_context_({_N})\((\w*)\)_generation_({_N})\((\w*)\)")
_VLLM_SUMS = re.compile(rf"sq({_N})sk({_N})sqsq({_N})sqsk({_N})|({_N})(?:_({_N}))?")
_VLLM_UNSPLIT = re.compile(rf"execute_new_({_N})_cached_({_N})")
_SGLANG = re.compile(r"step\[([A-Z][A-Z_0-9]*) (bs=.*)\]")
_ATOM = re.compile(r"(prefill|decode)\[(bs=.*)\]")
_COUNT = re.compile(rf"\b(\w+)=({_N})\b")
_SGLANG_PREFILLS = ("EXTEND", "SPLIT_PREFILL", "DLLM_EXTEND")


@dataclass(frozen=True, slots=True)
class Requests:
    """Sums over a step's requests of one kind. None is "the range does not say".

    A request brings q new tokens, and attends to k: those and the ones already in its cache.
    """

    count: int | None = 0
    tokens: int | None = 0  # Σq
    keys: int | None = 0  # Σk
    squares: int | None = 0  # Σq²
    pairs: int | None = 0  # Σq·k


_UNTOLD = Requests(None, None, None, None, None)


@dataclass(frozen=True, slots=True)
class EngineStep:
    engine: str  # vLLM, SGLang (TensorRT-LLM writes the same) or ATOM
    prefill: Requests
    decode: Requests
    requests: int  # of both kinds
    tokens: int | None  # new ones of both kinds, without padding

    @property
    def kind(self) -> Literal["prefill", "decode", "mixed", "idle"]:
        if not self.requests:
            return "idle"
        if self.prefill.count == 0:
            return "decode"
        return "prefill" if self.decode.count == 0 else "mixed"


@lru_cache(maxsize=4096)
def parse_step(text: str) -> EngineStep | None:
    """The step that a range's name describes, or None for any other range."""
    if match := _VLLM.fullmatch(text):
        prefill, decode = _vllm_requests(*match.group(1, 2)), _vllm_requests(*match.group(3, 4))
        return _step("vLLM", prefill, decode) if prefill and decode else None
    if match := _VLLM_UNSPLIT.fullmatch(text):
        new, cached = map(int, match.groups())
        # A cached request may be in the middle of its prompt, which this spelling does not tell from decode.
        return _step("vLLM", _requests(new), _requests(cached))
    if match := _SGLANG.fullmatch(text) or _ATOM.fullmatch(text):
        counts = {key: int(value) for key, value in _COUNT.findall(match[2])}
        if "bs" in counts:
            return (_sglang if match.re is _SGLANG else _atom)(match[1], counts)
    return None


def step_among(ranges: Iterable[str]) -> EngineStep | None:
    """The most informative engine step among nested ranges, given outermost first. A tie goes to the innermost."""
    steps = filter(None, map(parse_step, reversed(list(ranges))))
    return min(
        steps, key=lambda step: (*astuple(step.prefill), *astuple(step.decode)).count(None), default=None
    )


def _requests(
    count: int,
    tokens: int | None = None,
    keys: int | None = None,
    squares: int | None = None,
    pairs: int | None = None,
) -> Requests:
    """Build the sums, and fill in those that follow from the others."""
    if not count:
        return Requests()
    if tokens is not None and count in (1, tokens):  # every request has the same q
        each = tokens // count
        squares = tokens * each
        pairs = pairs if keys is None else keys * each
    return Requests(count, tokens, keys, squares, pairs)


def _step(engine: str, prefill: Requests, decode: Requests) -> EngineStep:
    tokens = None if prefill.tokens is None or decode.tokens is None else prefill.tokens + decode.tokens
    return EngineStep(engine, prefill, decode, (prefill.count or 0) + (decode.count or 0), tokens)


def _vllm_requests(count: str, sums: str) -> Requests | None:
    match = _VLLM_SUMS.fullmatch(sums)
    if not match:
        return None
    tokens, keys, squares, pairs, only_tokens, only_squares = (int(n) if n else None for n in match.groups())
    if only_tokens is None:
        return _requests(int(count), tokens, keys, squares, pairs)
    return _requests(int(count), only_tokens, squares=only_squares)


def _sglang(mode: str, counts: dict[str, int]) -> EngineStep:
    def group(prefix: str, count: int, tokens: int | None = None) -> Requests:
        sums = (counts.get(f"{prefix}_{name}") for name in ("sk", "sqsq", "sqsk"))
        return _requests(count, counts.get(f"{prefix}_sq", tokens), *sums)

    size, tokens = counts["bs"], counts.get("toks")
    if mode == "MIXED" and "c" in counts and "g" in counts:
        return _step("SGLang", group("c", counts["c"]), group("g", counts["g"]))
    if mode == "MIXED":
        return EngineStep("SGLang", _UNTOLD, _UNTOLD, size, tokens)
    if mode == "IDLE":
        return _step("SGLang", Requests(), Requests())
    if mode in _SGLANG_PREFILLS:
        return _step("SGLang", group("c", size, tokens), Requests())
    # The other modes draft or verify several tokens for each request.
    return _step("SGLang", Requests(), group("g", size, size if mode == "DECODE" else tokens))


def _atom(mode: str, counts: dict[str, int]) -> EngineStep:
    if mode == "decode" and counts.get("p"):  # its sums do not tell the two kinds apart
        prefill, decode = _requests(counts["p"]), _requests(max(0, counts["bs"] - counts["p"]))
        return EngineStep("ATOM", prefill, decode, counts["bs"], counts.get("tok"))
    requests = _requests(counts["bs"], *map(counts.get, ("tok", "sk", "sqsq", "sqsk")))
    return _step("ATOM", requests, Requests()) if mode == "prefill" else _step("ATOM", Requests(), requests)
