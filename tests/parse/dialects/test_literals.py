"""Python literals as JSON, with Python's own parser as the oracle."""

import ast
import json
import random

import pytest

from pyprof.parse.dialects.literals import as_json

WORDS = ["'", '"', "\\", "None", "True", "(", ",)", ", ]", "é", "\n", "\0", "😀", "': ", "x"]


def value(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 3)
    if kind < 2:
        return "".join(rng.choices(WORDS, k=rng.randrange(5)))
    if kind == 2:
        return rng.choice([None, True, False, -3, 2**62, 1e-05, 0.5])
    items = [value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return (items, tuple(items), {str(item): item for item in items})[kind - 3]


@pytest.mark.parametrize("spell", [repr, ascii])
def test_a_literal_keeps_its_value(spell):
    rng = random.Random(0)
    for _ in range(500):
        text = spell({"key": value(rng)})
        assert json.loads(as_json(text)) == json.loads(json.dumps(ast.literal_eval(text)))


@pytest.mark.parametrize(
    "text", ["{'a': f('b')}", "{'a': 'b", "{'a': 'b\\'}", "{'a': 1 + 1}", "{'a': '\\x'}"]
)
def test_what_is_no_literal_is_no_json(text):
    with pytest.raises(json.JSONDecodeError):
        json.loads(as_json(text))
