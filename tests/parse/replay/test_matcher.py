"""The matcher against a slow and obvious version of it, which compares lists item by item."""

import random

import numpy as np

from pyprof.parse.replay.matcher import END, START, Candidates, Reference


def longest_stretch(reference, query, edge, direction, allowed):
    """The longest stretch that goes from `edge` in that direction, and every offset at which it occurs."""
    best = [edge], set()
    items = []
    for item in range(edge, len(query) if direction > 0 else -1, direction):
        items = [*items, item]
        offsets = {
            offset
            for offset in allowed
            if all(0 <= i + offset < len(reference) and reference[i + offset] == query[i] for i in items)
        }
        if not offsets:
            break
        best = items, offsets
    return best


def stretch_of_each_item(reference, query, direction, allowed):
    found = {}
    for edge in range(len(query))[::direction]:
        if edge not in found:
            items, offsets = longest_stretch(reference, query, edge, direction, allowed)
            weight = sum(2 if query[item] in (START, END) else 1 for item in items) if offsets else 0
            found |= dict.fromkeys(items, (weight, offsets))
    return found


def slow_candidates(reference, query, shortest, allowed):
    both = [stretch_of_each_item(reference, query, direction, allowed) for direction in (1, -1)]
    for item in range(len(query)):
        (light, few), (heavy, many) = sorted((each[item] for each in both), key=lambda pair: pair[0])
        if heavy < shortest:
            offsets = set()
        elif few & many:
            offsets = few & many
        elif light < shortest or light < min(16, heavy / 4):
            offsets = many
        else:
            offsets = few | many
        yield sorted(item + offset for offset in offsets)


def random_case(chance):
    """A model of like layers, and a part of it with a few items dropped, added or swapped."""
    layer = chance.choices(range(5), k=chance.randint(1, 6))
    reference = chance.choices(range(8), k=3) + layer * chance.randint(0, 7) + chance.choices(range(8), k=3)
    query = reference[chance.choice([0, 0, 2, 5]) :] * chance.choice([1, 1, 2])
    for _ in range(chance.randrange(4)):
        place = chance.randrange(len(query) + 1)
        query[place : place + 2] = chance.choice([[], [chance.randrange(9)], query[place : place + 2][::-1]])
    if chance.random() < 0.5:
        return [START, *reference, END], [START, *query, END]
    return reference, query


def test_candidates_and_donors_are_those_of_the_slow_matcher():
    chance = random.Random(0)
    for _ in range(400):
        reference, query = random_case(chance)
        shortest, limited = chance.choice([1, 4, 16]), chance.choice([None, None, range(1), range(-1, 3)])
        facts = [chance.choices(range(2), [9, 1], k=len(reference)), list(range(len(reference)))]
        matcher = Reference(np.array(reference))
        matches = matcher.find(np.array(query, int), shortest, limited)

        expected = list(
            slow_candidates(reference, query, shortest, limited or range(-len(query), len(reference)))
        )
        assert [(item + offsets).tolist() for items, offsets, _ in matches for item in items] == expected
        assert [Candidates.of(matches).donors(np.array(fact)).tolist() for fact in facts] == [
            [places[0] if len({fact[place] for place in places}) == 1 else -1 for places in expected]
            for fact in facts
        ]
        for _, offsets, context in matches:
            wanted = query[context.start : context.stop]
            around = [reference[context.start + offset : context.stop + offset] for offset in offsets]
            assert wanted in around or not around


def test_windows_are_found_wherever_a_search_of_lists_finds_them():
    chance = random.Random(1)
    for _ in range(100):
        reference, query = random_case(chance)
        lends = np.array([chance.random() < 0.8 for _ in reference])
        items = np.arange(len(query))
        starts = np.array([max(0, item - chance.randrange(3)) for item in items], int)
        stops = np.array([min(len(query), item + chance.randint(1, 3)) for item in items], int)
        matcher = Reference(np.array(reference))
        found = matcher.find_windows(np.array(query, int), items, starts, stops - starts, lends)
        groups = np.split(found.places, found.starts[1:])
        for item, start, stop, group in zip(items, starts, stops, found.group, strict=True):
            begins = [
                n for n in range(len(reference)) if reference[n : n + stop - start] == query[start:stop]
            ]
            expected = [n + item - start for n in begins if lends[n + item - start]]
            assert (groups[group].tolist() if group >= 0 else []) == expected
