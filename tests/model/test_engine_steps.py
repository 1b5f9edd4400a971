import pytest

from pyprof.model.engine_steps import Requests, parse_step, step_among

NONE = Requests()
UNTOLD = Requests(None, None, None, None, None)


@pytest.mark.parametrize(
    ("text", "kind", "tokens", "prefill", "decode"),
    [
        (
            "execute_12_context_2(sq9sk19sqsq41sqsk91)_generation_3(sq3sk70sqsq3sqsk70)",
            "mixed",
            12,
            Requests(2, 9, 19, 41, 91),
            Requests(3, 3, 70, 3, 70),
        ),
        (
            "execute_2_context_0(sq0sk0sqsq0sqsk0)_generation_2(sq2sk9sqsq2sqsk9)",
            "decode",
            2,
            NONE,
            Requests(2, 2, 9, 2, 9),
        ),
        ("execute_context_2(7_25)_generation_0(0)", "prefill", 7, Requests(2, 7, None, 25, None), NONE),
        ("execute_context_1(8)_generation_0(0)", "prefill", 8, Requests(1, 8, None, 64, None), NONE),
        ("execute_context_0(0)_generation_4(4)", "decode", 4, NONE, Requests(4, 4, None, 4, None)),
        ("execute_context_0(0)_generation_0(0)", "idle", 0, NONE, NONE),
        ("execute_new_0_cached_4", "decode", None, NONE, Requests(4, None, None, None, None)),
        ("step[EXTEND bs=15 toks=15360]", "prefill", 15360, Requests(15, 15360, None, None, None), NONE),
        (
            "step[EXTEND bs=2 toks=7 c_sqsq=25 c_sqsk=55 c_sk=17]",
            "prefill",
            7,
            Requests(2, 7, 17, 25, 55),
            NONE,
        ),
        ("step[DECODE bs=4]", "decode", 4, NONE, Requests(4, 4, None, 4, None)),
        ("step[DECODE bs=2 g_sqsq=2 g_sqsk=30 g_sk=30]", "decode", 2, NONE, Requests(2, 2, 30, 2, 30)),
        ("step[DECODE bs=2 g_sq=4 g_sqsq=8 g_sqsk=60 g_sk=30]", "decode", 4, NONE, Requests(2, 4, 30, 8, 60)),
        ("step[TARGET_VERIFY bs=2]", "decode", None, NONE, Requests(2, None, None, None, None)),
        (
            "step[MIXED bs=2 c=1 g=1 c_sq=5 c_sk=8 c_sqsq=25 c_sqsk=40 g_sq=1 g_sk=12 g_sqsq=1 g_sqsk=12]",
            "mixed",
            6,
            Requests(1, 5, 8, 25, 40),
            Requests(1, 1, 12, 1, 12),
        ),
        ("step[MIXED bs=2]", "mixed", None, UNTOLD, UNTOLD),
        ("step[IDLE bs=0]", "idle", 0, NONE, NONE),
        (
            "prefill[bs=2 tok=7 ctx=[3, 4] sqsq=25 sqsk=25 sk=7]",
            "prefill",
            7,
            Requests(2, 7, 7, 25, 25),
            NONE,
        ),
        ("decode[bs=117/128 tok=117 d=117]", "decode", 117, NONE, Requests(117, 117, None, 117, None)),
    ],
)
def test_each_spelling(text, kind, tokens, prefill, decode):
    step = parse_step(text)
    assert (step.kind, step.tokens, step.prefill, step.decode) == (kind, tokens, prefill, decode)


@pytest.mark.parametrize(
    "text",
    [
        "ProfilerStep#3",
        "step[3]",
        "step[DECODE bs=x]",
        "execute_context_1(a)_generation_0(0)",
        "capture_32_FULL",
    ],
)
def test_other_ranges_are_no_steps(text):
    assert parse_step(text) is None


def test_the_innermost_step_counts():
    assert step_among(["step[DECODE bs=1]", "step[DECODE bs=2]", "attention"]).requests == 2
    assert step_among(["attention"]) is None
