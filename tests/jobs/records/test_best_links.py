"""best, one_to_one, within and clean give what going through the list of all pairs gives."""

import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from customers import customers
from hypothesis import given
from hypothesis import strategies as st

from openlsh._base.threads import Pool, no_progress
from openlsh._families.fields.family import Fields
from openlsh.strings import clean, match

METRICS = {
    "fields": {"metric": "fields"},
    "tfidf": {"metric": "tfidf"},
    "jaccard": {},
    "jaro-winkler": {"metric": "jaro-winkler"},
    "edit": {"max_distance": 1},
}
words = st.lists(st.text("ab", max_size=4), max_size=24)


def rows(table):
    columns = table["index_a"], table["index_b"], table.column(2)
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def naive_one_to_one(pairs, weakness, shift):
    """`shift` tells the second table's rows from the first's."""
    taken, chosen = set(), []
    for a, b, score in sorted(pairs, key=weakness):
        if taken.isdisjoint([a, b + shift]):
            taken |= {a, b + shift}
            chosen.append((a, b, score))
    return sorted(chosen)


def naive_best(pairs, weakness, shift):
    turned = [] if shift else [(b, a, score) for a, b, score in pairs]
    chosen = {}
    for pair in sorted(pairs + turned, key=lambda pair: (weakness(pair), pair[1])):
        chosen.setdefault(pair[0], pair)
    return sorted(chosen.values())


def naive_twins(pairs, order, shift):
    matches, kept, twins = {frozenset([a, b + shift]) for a, b, _ in pairs}, [], {}
    for row in order:
        if found := [other for other in kept if {row, other} in matches]:
            twins[row] = found[0]
        else:
            kept.append(row)
    return twins


def twins_of(result, shift):
    twins = {}
    for row in result.removed.to_pylist():
        own, twins_shift = (0, shift) if row.get("kept_in") == "other" else (shift, 0)
        twins[row["index"] + own] = row["kept_index"] + twins_shift
    assert list(twins) == sorted(twins)
    return twins


@pytest.mark.filterwarnings("ignore:No value in 'zone'")
@given(words, st.none() | words, st.sampled_from([1, 2, 0.4]), st.randoms())
def test_classes_of_equal_rows_change_no_answer(first, second, limit, chance):
    def table(values):
        numbers = {name: [chance.randrange(2) for _ in values] for name in ("zone", "rank")}
        return pa.table({"text": pa.array(values, pa.string()), **numbers})

    def weakness(pair):
        return pair[2] if limit >= 1 else -pair[2]

    tables = [table(values or [""]) for values in (first, second) if values is not None]
    options = {"max_distance": limit} if limit >= 1 else {"metric": "tfidf", "threshold": limit}
    options |= {"text": "text", "within": chance.choice([None, "zone"])}
    pairs, shift = rows(match(*tables, **options)), len(tables[0]) * (len(tables) - 1)
    assert rows(match(*tables, **options, one_to_one=True)) == naive_one_to_one(
        pairs, weakness, shift
    )
    assert rows(match(*tables, **options, best=True)) == naive_best(pairs, weakness, shift)
    ranks = [rank for each in tables for rank in each["rank"].to_pylist()]
    twins = naive_twins(pairs, sorted(range(len(ranks)), key=lambda row: -ranks[row]), shift)
    result = clean(*tables, **options, keep="max:rank")
    assert twins_of(result, shift) == twins
    assert result.kept["rank"].to_pylist() == [r for row, r in enumerate(ranks) if row not in twins]


@pytest.mark.parametrize("split", [0, 200])
def test_fields_chooses_by_the_odds_where_probabilities_are_equal(split):
    table = pa.Table.from_pylist(random.Random(0).choices(customers(150), k=400)).drop(["id"])
    tables = [table[:split], table[split:]] if split else [table]
    columns = [(name, [each[name] for each in tables]) for name in table.column_names]
    with Pool(1) as pool:  # No public call gives the odds.
        family = Fields(columns, 0.5, 0, pool, no_progress)
        pairs = rows(match(*tables, metric="fields"))
        a, b = np.array([pair[:2] for pair in pairs]).T
        odds = dict(zip(pairs, family.odds(a, b + split).tolist(), strict=True))

    def weakness(pair):
        return -odds[pair if split else (*sorted(pair[:2]), pair[2])]

    assert len({weakness(pair) for pair in pairs if pair[2] == 1}) > 20
    chosen = rows(match(*tables, metric="fields", one_to_one=True))
    assert chosen == naive_one_to_one(pairs, weakness, split)
    assert rows(match(*tables, metric="fields", best=True)) == naive_best(pairs, weakness, split)
    assert twins_of(clean(*tables, metric="fields"), split) == naive_twins(pairs, range(400), split)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("split", [0, 1500])
def test_only_rows_that_agree_within_can_match(metric, split):
    chance = random.Random(0)
    people = [row | {"zone": chance.choice(["N", "S", None])} for row in customers(2400)]
    table = pa.Table.from_pylist(people)
    tables = [table[:split], table[split:]] if split else [table]
    options = METRICS[metric] | {"text": "first_name,last_name,born,phone"}
    pairs = rows(match(*tables, **options))
    agreeing = [(a, b, s) for a, b, s in pairs if people[a]["zone"] == people[b + split]["zone"]]
    assert rows(match(*tables, **options, within="zone")) == agreeing
    assert 0 < len(agreeing) < len(pairs)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("tables", [["a.csv"], ["a.csv", "b.csv"]])
def test_a_flood_of_equal_rows_is_never_listed(cli, metric, tables):
    columns = ["first_name", "last_name", "born", "phone"]
    others = "".join(",".join(row[name] for name in columns) + "\n" for row in customers(100))
    flood = "Zygmunt,Quixley,1901-01-01,0999 999999\n" * 30_000
    for name in tables:
        Path(name).write_text(",".join(columns) + "\n" + flood + others)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in METRICS[metric].items()]

    def flood_pairs(*choice):
        run = cli("match", *tables, "--text", ",".join(columns), *options, *choice)
        assert "Warning" not in run.err
        pairs = ([int(key.split(":")[-1]) for key in row[:2]] for row in run.rows)
        return [(a, b) for a, b in pairs if a <= 30_000]

    every = range(1, 30_001)
    if len(tables) == 1:
        assert flood_pairs("--one-to-one") == [(n, n + 1) for n in every[::2]]
        assert flood_pairs("--best") == [(n, 2 if n == 1 else 1) for n in every]
        assert flood_pairs("--clean", "c.csv") == [(1, n) for n in every[1:]]
    else:
        assert flood_pairs("--one-to-one") == [(n, n) for n in every]
        assert flood_pairs("--best") == [(n, 1) for n in every]
        assert flood_pairs("--clean", "c.csv") == [(1, n) for n in every]
    assert Path("c.csv").read_text().count("Quixley") == (1 if len(tables) == 1 else 30_000)
