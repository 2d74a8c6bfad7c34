"""The model behind `--metric fields`: kinds of values, their levels, and what it learns.

The family is private, so these tests import it. tests/jobs/records goes through the public door.
"""

import random
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from benchmarks.people import make_people
from openlsh import OpenLSHError
from openlsh._base.spans import Spans
from openlsh._base.threads import Pool, no_progress
from openlsh._families.fields.family import Fields
from openlsh._families.fields.field import BLANK, read_field


@given(
    st.lists(st.text("abc", max_size=70) | st.text("abcé猫", max_size=70), min_size=2, max_size=18)
)
def test_edits_are_those_of_the_optimal_string_alignment(each_kernel, texts):
    a, b = np.indices((len(texts),) * 2, np.int32).reshape(2, -1)
    edits, is_prefix = each_kernel.count_edits(Spans.of([t.encode() for t in texts]), a, b)
    pairs = [(texts[one], texts[other]) for one, other in zip(a, b, strict=True)]
    assert edits.tolist() == [OSA.distance(one[:64], other[:64]) for one, other in pairs]
    assert is_prefix.tolist() == [x.startswith(y) or y.startswith(x) for x, y in pairs]


def test_edits_of_all_short_texts(each_kernel):
    texts = ["".join(each) for size in range(5) for each in product("abc", repeat=size)]
    a, b = np.indices((len(texts),) * 2, np.int32).reshape(2, -1)
    edits, _ = each_kernel.count_edits(Spans.of([t.encode() for t in texts]), a, b)
    assert edits.tolist() == [OSA.distance(*pair) for pair in product(texts, repeat=2)]


@given(st.lists(st.sets(st.integers(0, 9)), min_size=1, max_size=20))
def test_shared_weights_are_those_of_the_sets_intersection(each_kernel, sets):
    grams = np.array([gram for each in sets for gram in sorted(each)], np.int32)
    edges = np.cumsum([0, *map(len, sets)])
    a, b = np.indices((len(sets),) * 2, np.int32).reshape(2, -1)
    found = each_kernel.shared_weights(grams, edges, 2.0 ** np.arange(10), a, b)
    assert found.tolist() == [sum(2**gram for gram in x & y) for x, y in product(sets, repeat=2)]


def test_few_values_compare_alike_in_many_pairs_and_in_few():
    field = read_field("x", [pa.array(["Ann", "Anne", "Annette", None, "Bo"])])
    x, y = (field.ids[side] for side in np.indices((5, 5)).reshape(2, -1))
    assert field.compare(np.tile(x, 9), np.tile(y, 9)).tolist() == field.compare(x, y).tolist() * 9


def level(header, others, one, other):
    """The kind of a column, and the level at which two more of its values agree."""
    field = read_field(header, [pa.array([one, other, *others])])
    [found] = field.compare(field.ids[:1], field.ids[1:2])
    return field.kind, "blank" if found == BLANK else field.levels[found]


DATES = [f"{day}/{day % 12 + 1}/19{day + 50}" for day in range(1, 29)]
PHONES = [f"020 7946 {number:04}" for number in range(30)]
ZIPS = [str(code) for code in range(10_001, 10_900, 30)]
PRICES = [f"{number * 7.31:.2f}" for number in range(30)]
NAMES = [f"{one} {other}" for one in ("Ann", "Bo", "Cy", "Di") for other in ("Ray", "Wu", "Diaz")]


@pytest.mark.parametrize(
    ("header", "others", "one", "other", "expected"),
    [
        ("x", DATES, "1984-03-07", "7/3/1984", ("date", "same")),
        ("x", DATES, "March 7th, 1984", "07.03.1984", ("date", "same")),
        ("x", DATES, "19840307", "Wed, 7 Mar 1984 00:00:00", ("date", "same")),
        ("x", DATES, "7. März 1984", "1984-03-07T00:00:00", ("date", "same")),
        ("x", DATES, "07-Mar-84", "1984/3/7", ("date", "same")),
        ("x", DATES, "3/27/1984", "27/3/1984", ("date", "same")),
        ("x", DATES, "1984-03-07", "1984-07-03", ("date", "one edit, or day for month")),
        ("x", DATES, "1984-03-07", "1984-11-25", ("date", "same year")),
        ("x", DATES, "1984-03-07", "30748", ("date", "same")),
        ("DateOfBirth", ZIPS, "1984-03-07", "30748.0", ("date", "same")),
        ("x", DATES * 9 + NAMES, "1984-03-07", "7/3/1984", ("date", "same")),
        ("x", DATES, "1984-03-07", "N/A", ("date", "blank")),
        ("Tel", PHONES, "+44 (0)20 7946 0958", "02079460958", ("phone", "same")),
        ("x", PHONES, "+44 20 7946 0958 ext. 12", "(020) 7946-0958", ("phone", "same")),
        ("mobile", PHONES, "2079460958.0", "020 7946 0985", ("phone", "one edit")),
        ("zip", ZIPS, "02134-1001", "2134", ("code", "same")),
        ("x", ZIPS, "2134.0", "02134", ("code", "same")),
        ("x", [f"N{n} {n}AB" for n in range(30)], "sw1a1aa", "SW1A 1AA", ("code", "same")),
        ("x", PRICES, "$1,200.50", "1.200,5 €", ("number", "same")),
        ("x", PRICES, "-$12.00", "($12)", ("number", "same")),
        ("x", PRICES, "$(12.00)", "-12", ("number", "same")),
        ("x", PRICES, "-$12.00", "$12.00", ("number", "different")),
        ("x", DATES, "1984-03-07", "19840307.0", ("date", "same")),
        ("Tel", [f'="{n}"' for n in PHONES], '="02079460958"', "+44 2079460958", ("phone", "same")),
        ("Tel", ["4.42079E+11"] * 30 + PHONES, "4.42079E+11", PHONES[0], ("phone", "blank")),
        ("card no", ZIPS, "1.23457E+15", "1.23457E+15", ("code", "blank")),
        ("x", DATES, "1984-03-07", "7031984", ("date", "same")),
        ("x", DATES, "1984-03-07", "07-MAR-1984 00.00.00", ("date", "same")),
        ("x", DATES, "1984-03-07", "Wed 07.03.84", ("date", "same")),
        ("x", [f"{n}-01-02" for n in range(50, 80)], "2004-03-07", "04-03-07", ("date", "same")),
        ("x", DATES, "1/0/1900", "1/0/1900", ("date", "blank")),
        ("x", NAMES, "#REF!", "#REF!", ("name", "blank")),
        (
            "Tel",
            [n.replace(" ", "‑") for n in PHONES],
            "+44 20‑7946–0958",
            "02079460958",
            ("phone", "same"),
        ),
        ("x", PRICES, "100", "104", ("number", "within 5%")),
        ("x", PRICES, "0", "-0.0", ("number", "same")),
        ("x", NAMES, "José O’Dea", " JOSE  ODEA", ("name", "same")),
        ("x", NAMES, "Okafor, Ada", "Ada Okafor", ("name", "one edit")),
        ("x", NAMES, "Kat", "Katherine", ("name", "close")),
        ("x", NAMES, "王小明", "王晓明", ("name", "one edit")),
        ("x", NAMES, "Ada", None, ("name", "blank")),
        ("x", [], "", "-", ("name", "blank")),
        (
            "x",
            [],
            "on the theory of joins",
            "Of joins: on the theory",
            ("long text", "over 90% alike"),
        ),
    ],
)
def test_values_compare_by_what_they_mean(header, others, one, other, expected):
    assert level(header, others, one, other) == expected


def test_each_table_has_its_own_order_of_day_and_month():
    field = read_field(
        "x", [pa.array(["3/4/2001", "25/4/2001"]), pa.array(["4/3/2001", "4/25/2001"])]
    )
    assert field.ids.tolist() == [0, 1, 0, 1]


@given(
    st.lists(st.text("01279/-.+e() xma٣é$,", max_size=12) | st.none()), st.sampled_from(range(5))
)
def test_any_value_in_a_column_of_any_kind_equals_itself_or_is_blank(values, kind):
    others = [DATES, PHONES, ZIPS, PRICES, NAMES][kind] * 2
    field = read_field("phone" if kind == 1 else "x", [pa.array(values * 2 + others, pa.string())])
    assert field.ids[: len(values)].tolist() == field.ids[len(values) : 2 * len(values)].tolist()
    assert (field.compare(field.ids, field.ids[::-1].copy()) <= field.last_level).all()


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """Made-up names and places, in the columns that make_people() draws on."""
    chance, path = random.Random(0), tmp_path_factory.mktemp("words") / "words.csv"

    def word():
        syllables = range(chance.randint(2, 4))
        return "".join(chance.choice("bdfgklmnprstvz") + chance.choice("aeiou") for _ in syllables)

    rows = (f"{word()},{word()},{word()} street,{word()}\n" for _ in range(600))
    path.write_text("given_name,surname,address_1,suburb\n" + "".join(rows))
    return path


def learnt(table, split=0, workers=2):
    parts = [table[:split], table[split:]] if split else [table]
    columns = [(name, [part[name] for part in parts]) for name in table.column_names]
    return Fields(columns, 0.5, 0, Pool(workers), no_progress)


def links(model, count, split=0):
    found = model.join(np.arange(count), split, Pool(1), no_progress).matches
    return {(a, b): score for part in found for a, b, score in zip(*part, strict=True)}


def f1(found, people, split=0):
    is_same = np.triu(people[:, None] == people, 1)
    true = np.count_nonzero(is_same[:split, split:] if split else is_same)
    return 2 * sum(people[a] == people[b] for a, b in found) / (len(found) + true)


@pytest.mark.parametrize(
    ("shares", "split", "has_headers", "least"),
    [
        ({}, 0, True, 0.98),
        ({}, 1500, True, 0.98),
        ({"repeated": 0.03, "housemates": 0.5}, 0, True, 0.9),
        ({"repeated": 0.03, "housemates": 0.5}, 0, False, 0.9),
        ({"moved": 0.7}, 0, False, 0.98),
    ],
    ids=["one table", "two", "households", "households without headers", "people who move"],
)
def test_housemates_are_not_linked_and_movers_are(words, shares, split, has_headers, least):
    table, people = make_people(words, 3000, **shares)
    if not has_headers:
        table = table.rename_columns(list("abcdefghi"))
    model = learnt(table, split)
    assert f1(links(model, 3000, split), people, split) >= least
    assert model.method.sample.found >= 0.98 * model.method.sample.pairs > 0


def test_columns_that_never_agree_cost_nothing(words):
    table, people = make_people(words, 1000)
    for name in "ticket", "token":
        chance = random.Random(name)
        table = table.append_column(name, [[f"X{chance.getrandbits(30)}" for _ in range(1000)]])
    assert f1(links(learnt(table), 1000), people) >= 0.97


def test_a_table_without_duplicates_has_no_link(words):
    table, _ = make_people(words, 1000, repeated=0, housemates=0)
    assert links(learnt(table), 1000) == {}


def test_the_explanation_adds_up_and_workers_change_nothing(words):
    table, _ = make_people(words, 1200)
    row = dict(zip(table.column_names, ["ida", "kemp", "1950-02-01", "f"], strict=False))
    swapped = row | {"given_name": "Kemp", "surname": "Ida", "birth_date": "1 Feb 1950"}
    table = pa.concat_tables([table, pa.Table.from_pylist([row, swapped], table.schema)])
    model = learnt(table)
    found = links(model, 1202)
    assert found == links(learnt(table, workers=1), 1202) and (1200, 1201) in found

    a, b = np.array(list(found)).T
    levels, bits, prior_bits = model.explain(a, b)
    assert 1 / (1 + 2 ** -(bits.sum(axis=0) + prior_bits)) == pytest.approx(
        list(found.values()), abs=1e-6
    )
    assert (bits[levels == BLANK] == 0).all()


def test_equal_rows_are_learnt_from_once_and_all_linked(words):
    table, people = make_people(words, 400)
    rows = np.append(np.arange(400), np.zeros(300, int))
    model = learnt(table.take(rows))
    assert f1(links(model, 700), people[rows]) > 0.99
    assert len(set(model.copy_keys(np.arange(400, 700)))) == 1


@pytest.mark.parametrize(
    ("cut", "split", "message"),
    [
        (lambda table: table[:20], 0, "only 20 rows"),
        (lambda table: table.take([0, 1] * 100), 0, "only 2 rows"),
        (lambda table: table, 200, "a table with 0 rows"),
        (lambda table: table.select(["surname"]), 0, "needs two"),
    ],
)
def test_too_little_to_learn_from_names_a_metric_that_works(words, cut, split, message):
    with pytest.raises(OpenLSHError, match=f"{message}.*tfidf"):
        learnt(cut(make_people(words, 200)[0]), split)


def test_equal_dates_are_one_value_if_only_one_table_shows_their_order():
    tables = ["03/04/2020", "12/25/2020"], ["03/04/2020", "05/06/2020"]
    field = read_field("date", [pa.array(table) for table in tables])
    assert field.kind == "date" and field.ids.tolist() == [0, 1, 0, 2]
