import csv
import itertools
import json
import random
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz import process
from rapidfuzz.distance import JaroWinkler, Levenshtein

import openlsh
from openlsh._families.names import edit as edit_join
from openlsh._families.names import winkler as winkler_join
from openlsh._families.names.strings import Names, plain
from openlsh._jobs.records import comparing
from openlsh.strings import edit_distance, jaro_winkler, match

FEBRL = "given_name,surname,street_number,address_1,address_2,suburb,postcode,state,date_of_birth,soc_sec_id"  # noqa: E501
METRICS = [{}, {"metric": "jaro-winkler"}, {"max_distance": 2}]


def rows(table):
    columns = table["index_a"], table["index_b"], table.column(2)
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def names(count, seed=0):
    """Of many lengths, and with many near each other."""
    chance, letters = random.Random(seed), "aaeeiioulnrstmdkbцж日"
    parts = ["".join(chance.choices(letters, k=chance.randint(1, 9))) for _ in range(150)]
    made = []
    for _ in range(count):
        name = list("-".join(chance.choices(parts, k=chance.choice([1, 2, 2, 2, 9]))))
        name = list(chance.choice(made)) if made and chance.random() < 0.5 else name
        for _ in range(chance.randint(0, 3)):
            at = chance.randrange(len(name) + 1)
            name[at : at + chance.randint(0, 1)] = chance.choices(letters, k=chance.randint(0, 1))
        made.append("".join(name) or "x")
    return made


def brute_force(scores, matching, one_table):
    a, b = np.nonzero(np.triu(matching, 1) if one_table else matching)
    return list(zip(a.tolist(), b.tolist(), scores[a, b].tolist(), strict=True))


@pytest.fixture(params=["in full", "by tables"])
def each_way(request, monkeypatch):
    """Small inputs take the way of large ones too."""
    if request.param == "by tables":
        monkeypatch.setattr(edit_join, "NEGLIGIBLE_COST", -1e18)
        monkeypatch.setattr(edit_join, "_LEAST_SEGMENT", 0)
        monkeypatch.setattr(winkler_join, "NEGLIGIBLE_COST", 0)
        monkeypatch.setattr(winkler_join, "_VERIFY", -1e6)
        monkeypatch.setattr(comparing, "_FEW_LETTERS", 0)


@pytest.mark.parametrize("most", [0, 1, 2, 3, 5])
@pytest.mark.parametrize("one_table", [True, False])
def test_edit_distance_misses_nothing(each_way, most, one_table):
    values = names(1500)
    a, b = (values, None) if one_table else (values[:1100], values[1000:])
    scores = process.cdist(a, b or a, scorer=Levenshtein.distance)
    truth = brute_force(scores, scores <= most, one_table)
    assert rows(match(a, b, max_distance=most)) == truth and len(truth) > 100


@given(st.lists(st.text("ab", max_size=7), max_size=25), st.integers(0, 4), st.integers(0, 25))
def test_edit_distance_misses_nothing_among_tiny_strings(each_way, values, most, split):
    close = [
        (i, j, edit_distance(a, b))
        for (i, a), (j, b) in itertools.combinations(enumerate(values), 2)
        if a and b and edit_distance(a, b) <= most
    ]
    assert rows(match(values, max_distance=most)) == close
    across = [(i, j - split, distance) for i, j, distance in close if i < split <= j]
    assert rows(match(values[:split], values[split:], max_distance=most)) == across


@pytest.mark.parametrize("threshold", [0.83, 0.9, 0.95, 1])
@pytest.mark.parametrize("one_table", [True, False])
def test_jaro_winkler_finds_the_pairs_of_a_full_comparison(each_way, threshold, one_table):
    values = names(900)
    a, b = (values, None) if one_table else (values[:600], values[500:])
    scores = process.cdist(a, b or a, scorer=JaroWinkler.similarity, dtype=float)
    near = brute_force(scores, scores >= threshold - 1e-9, one_table)
    exact = [(i, j, jaro_winkler(a[i], (b or a)[j])) for i, j, _ in near]
    found = match(a, b, metric="jaro-winkler", threshold=threshold, recall=1)
    assert rows(found) == [pair for pair in exact if pair[2] >= threshold] and len(found) > 50


@given(st.lists(st.text("abc", min_size=1, max_size=7), max_size=20), st.floats(0.1, 1))
def test_jaro_winkler_gives_its_bonus_at_any_threshold(each_way, values, threshold):
    pairs = itertools.combinations(enumerate(values), 2)
    scored = [(i, j, jaro_winkler(a, b)) for (i, a), (j, b) in pairs]
    found = match(values, metric="jaro-winkler", threshold=threshold)
    assert rows(found) == [pair for pair in scored if pair[2] >= threshold]


def test_jaccard_is_exact_and_meets_its_recall(each_way):
    values = names(400)
    sets = [openlsh.shingles(value, shingle="char:3") for value in values]
    pairs = itertools.combinations(enumerate(sets), 2)
    truth = {(i, j, s) for (i, a), (j, b) in pairs if (s := len(a & b) / len(a | b)) >= 0.5}
    found = set(rows(match(values)))
    assert found <= truth and len(found) >= 0.99 * len(truth) > 200
    linked = {(i, j + 150, s) for i, j, s in rows(match(values[:150], values[150:]))}
    assert linked == {pair for pair in found if pair[0] < 150 <= pair[1]}


@pytest.mark.parametrize("options", METRICS)
def test_large_inputs_give_one_answer_for_any_workers(options):
    values = names(12_000)
    assert match(values, **options, workers=1) == match(values, **options, workers=3)


def test_the_recall_of_jaro_winkler_is_measured_on_a_sample(cli):
    values = names(15_000)
    counts = match(values, metric="jaro-winkler").schema.metadata
    assert int(counts[b"sample_found"]) >= 0.99 * int(counts[b"sample_pairs"]) > 100
    run = cli(
        "match",
        "-",
        "--metric",
        "jaro-winkler",
        "--format",
        "lines",
        stdin="\n".join(values).encode(),
    )
    assert f"of the {int(counts[b'sample_pairs']):,} true pairs" in run.err
    assert "estimated recall" in run.err


@given(
    st.lists(st.text("abcdefghijklmnopqrstuvwxyzабвгдеж日本", min_size=1), min_size=2, max_size=8)
)
def test_letter_codes_differ_in_no_more_than_the_letters(values):
    codes, (a, b) = Names(np.array(values, object)).letter_counts, values[:2]
    unshared = sum(abs(a.count(char) - b.count(char)) for char in set(a + b))
    assert np.bitwise_count(codes[0] ^ codes[1]).sum() <= unshared


@pytest.mark.parametrize("options", METRICS)
def test_case_accents_and_spacing_are_ignored_and_blanks_match_nothing(options):
    values = [
        "José  ŁÓDŹ",
        None,
        "",
        " ",
        float("nan"),
        "jose\xa0lodz",
        "",
        "Jose\u0301 Lodz ",
        "\u0301",
    ]
    best = int("max_distance" not in options)
    assert rows(match(values, **options)) == [(0, 5, best), (0, 7, best), (5, 7, best)]
    assert rows(match(values, ["", "JOSE LODZ"], **options)) == [(n, 1, best) for n in (0, 5, 7)]
    for a, b in ([], None), ([""], None), (["a"], None), (["a"], []), ([], ["a"]), ([None], [None]):
        empty = match(a, b, **options, show=True, one_to_one=True)
        assert not len(empty) and empty.schema[2] == match(values, **options).schema[2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Straße", "strasse"),
        ("İSTANBUL ıı", "istanbul ii"),
        ("Ἀθῆναι", "αθηναι"),
        ("Ёж", "еж"),
        ("Nguyễn Đức", "nguyen duc"),
        ("ＡＢＣ", "abc"),
        ("ガス", "ガス"),
        ("किताब", "किताब"),
        ("한국", "한국"),
    ],
)
def test_only_optional_marks_are_dropped(text, expected):
    assert plain(text.encode()) == expected


def test_one_to_one_takes_the_best_pairs_first():
    a, b = ["smith", "smyth", "smithe"], ["smithe", "smith", "smith"]
    assert rows(match(a, b, max_distance=2, one_to_one=True)) == [(0, 1, 0), (1, 2, 1), (2, 0, 0)]
    found = match(["abcdefgx", "abcdefgh", "abcdefgh", "abcdefgy"], one_to_one=True)
    assert [pair[:2] for pair in rows(found)] == [(0, 3), (1, 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "soundex"}, "jaccard, jaro-winkler or edit"),
        ({"metric": "edit"}, "takes a `max_distance`"),
        ({"max_distance": 1, "threshold": 0.5}, "no `threshold`"),
        ({"metric": "jaccard", "max_distance": 1}, "is for the `metric` edit"),
        ({"metric": "jaro-winkler", "threshold": 95}, "0.1 to 1"),
        ({"metric": "jaro-winkler", "shingle": "char:2"}, "is for the `metric` jaccard"),
        ({"max_distance": -1}, "whole number"),
    ],
)
def test_options_that_do_not_fit_are_explained(options, message):
    with pytest.raises(openlsh.OpenLSHError, match=message):
        match(["a"], **options)


def test_show_puts_both_rows_beside_the_pair(cli):
    Path("a.csv").write_bytes(
        "id;city;name\r\n007;Köln;Zoë Müller\r\n8;Bonn;Max Ott\r\n".encode("cp1252")
    )
    records = [{"who": "Nobody"}, {"key": 5, "who": "zoe muler", "city": "=A1", "paid": 1.5}]
    Path("b.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    fields = "--text", "name", "--text", "who", "--id", "id", "--id", "key"
    run = cli("match", "a.csv", "b.jsonl", *fields, "--max-distance", 1, "--show")
    assert run.out.decode().splitlines() == [
        "id_a,id_b,distance,name_a,who_b,city_a,city_b,paid_b",
        "007,5,1,Zoë Müller,zoe muler,Köln,'=A1,1.5",
    ]
    shown = match(["Ann Lee", "Bo", "ann lea"], max_distance=1, show=True).to_pylist()
    assert [(row["text_a"], row["text_b"]) for row in shown] == [("Ann Lee", "ann lea")]


def test_results_open_in_excel_with_their_zeros_accents_and_no_formula(cli):
    Path("a.csv").write_text("id,name,note\n007,Zoë Müller,=A1\n1234567890123456789,Zoe Muller,\n")
    cli("match", "a.csv", "--text", "name", "--show", "-o", "found.xlsx")
    cli("pairs", "a.csv", "--text", "name", "--threshold", 1, "-o", "none.xlsx")
    header, row = openpyxl.load_workbook("found.xlsx").active
    assert [cell.value for cell in header[:4]] == ["id_a", "id_b", "similarity", "name_a"]
    assert [cell.value for cell in row[:4]] == ["007", "1234567890123456789", 1, "Zoë Müller"]
    assert (row[5].value, row[5].data_type) == ("=A1", "s")
    assert [*openpyxl.load_workbook("none.xlsx").active.values] == [("id_a", "id_b", "similarity")]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json", "jsonl.gz"])
def test_every_format_is_matched(cli, suffix):
    frame = pd.DataFrame(
        {"first": ["Ann", "Bo", "Anne"], "last": ["Lee", None, "Lee"], "n": [1, 2, 3]}
    )
    if "json" in suffix:
        frame.to_json(f"t.{suffix}", orient="records", lines="l" in suffix)
    else:
        getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(f"t.{suffix}", index=False)
    options = "--text", "first,last", "--max-distance", 1, "--show", "-o", "p.parquet"
    cli("match", f"t.{suffix}", *options)
    (row,) = pq.read_table("p.parquet").to_pylist()
    numbers = ["1", "3"] if suffix == "csv" else [1, 3]
    assert list(row.values()) == [1, 3, 1, "Ann", "Anne", "Lee", "Lee", *numbers]


def test_a_table_is_neither_linked_with_itself_nor_overwritten(cli):
    Path("t.csv").write_text("name,alias\nAnn,Bo\nBo,Cy\n")
    assert "name it once" in cli("match", "t.csv", "t.csv", "--text", "name", code=2).err
    assert cli("match", "t.csv", "t.csv", "--text", "name", "--text", "alias").rows == [
        ["t.csv:2", "t.csv:1", "1.000000"]
    ]
    assert "an input" in cli("match", "t.csv", "--text", "name", "-o", "t.csv", code=2).err
    assert "'name', 'alias'" in cli("match", "t.csv", code=1).err
    assert "Commas join" in cli("match", "t.csv", "--text", "name", "--text", "alias", code=2).err


def f1(found, truth):
    score = 2 * len(found & truth) / (len(found) + len(truth))
    print(f"F1 {score:.4f}")
    return score


def test_dblp_is_linked_with_acm(cli, shared):
    folder = shared / "data/dblp-acm"
    options = "--text", "title,authors,year", "--one-to-one", "--threshold", 0.4
    run = cli("match", folder / "DBLP2.csv", folder / "ACM.csv", *options)
    with (folder / "DBLP-ACM_perfectMapping.csv").open() as file:
        truth = set(map(tuple, list(csv.reader(file))[1:]))
    assert f1({tuple(row[:2]) for row in run.rows}, truth) >= 0.985


def test_febrl_4a_is_linked_with_4b(cli, shared):
    files = (shared / f"data/febrl/dataset4{part}.csv" for part in "ab")
    run = cli(
        "match", *files, "--text", FEBRL, "--id", "rec_id", "--one-to-one", "--threshold", 0.4
    )
    truth = {(f"rec-{n}-org", f"rec-{n}-dup-0") for n in range(5000)}
    assert f1({tuple(row[:2]) for row in run.rows}, truth) >= 0.995


def test_text_names_the_column_of_both_files(tmp_path):
    (tmp_path / "a.csv").write_text("name,text\nAnn Lee,one\n")
    (tmp_path / "b.csv").write_text("name,text\nBo Ek,Ann Lee\nann lee,two\n")
    links = match(openlsh.read(tmp_path / "a.csv"), openlsh.read(tmp_path / "b.csv"), text="name")
    assert links["index_b"].to_pylist() == [1]
