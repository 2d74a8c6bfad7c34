"""``overlap`` against its definition, and what it says of its references."""

import gzip
import json
import random
from dataclasses import astuple
from pathlib import Path

import naive
import pyarrow as pa
import pytest
from conftest import jsonl, span
from hypothesis import given, settings
from hypothesis import strategies as st

import openlsh
from openlsh import OpenLSHError, OpenLSHWarning

A, B, C, D = (span(30 * n, 30 * n + 19) for n in range(4))
PIECES = ["a ", "a ", "B, ", "c.\n", "Я!\r\n", "中", "文。", "e", "  (f) ", "\u200b", "😀"]
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


def triples(table):
    return list(
        zip(*table.select(["index", "reference_index", "share"]).to_pydict().values(), strict=True)
    )


@pytest.mark.filterwarnings("ignore:No item of")
@settings(max_examples=150, deadline=None)
@given(
    st.lists(texts, max_size=6),
    st.lists(texts, max_size=6),
    st.integers(1, 4),
    st.sampled_from([0, 0.3, 0.5, 1]),
    st.integers(1, 3),
)
def test_the_rows_are_the_definitions(documents, items, min_words, threshold, common):
    items = [*items, "a b"]
    rule = {"min_words": min_words, "threshold": threshold, "common": common}
    expected = naive.overlap(documents, items, **rule)
    result = openlsh.decontaminate(documents, against=items, **rule)
    assert triples(result.removed) == expected
    holders = {document for document, _, _ in expected}
    assert result.keep.tolist() == [place not in holders for place in range(len(documents))]
    assert result.stats.references[0].found == len({item for _, item, _ in expected})
    for row in result.removed.to_pylist():  # The stretch alone holds as much of the item.
        stretch = documents[row["index"]][row["start"] : row["end"]]
        assert (0, row["reference_index"], row["share"]) in naive.overlap([stretch], items, **rule)


@pytest.mark.filterwarnings("ignore:This run needs at least")
@pytest.mark.parametrize("running", [{"workers": 1}, {"workers": 5}, {"memory": 1}], ids=str)
def test_many_batches_give_the_same_rows_for_any_workers_and_memory(tmp_path, running):
    rng = random.Random(0)
    items = [" ".join(rng.choices("abcdefgh", k=6)) for _ in range(4)]
    documents = [" ".join(rng.choices("abcdefgh", k=12)) for _ in range(20_000)]
    (tmp_path / "in.jsonl").write_bytes(jsonl(*({"text": d, "more": "x" * 200} for d in documents)))
    expected = naive.overlap(documents, items, 4, 0.7)
    assert len(expected) > 20
    for source, first in (documents, 0), (openlsh.read(tmp_path / "in.jsonl"), 1):
        table = openlsh.overlap(source, against=items, min_words=4, threshold=0.7, **running)
        assert triples(table) == expected
        assert table["id"].to_pylist() == [place + first for place, _, _ in expected]


def test_more_rows_than_are_held_in_memory_all_come_out():
    table = openlsh.overlap(["a b"] * 1000, against=["a b"] * 600, min_words=2)
    assert table["index"].to_numpy().tolist() == [row // 600 for row in range(600_000)]
    assert table["reference_index"].to_numpy().tolist() == [*range(600)] * 1000


def test_a_question_is_found_in_a_page_however_it_is_wrapped():
    words = [word.upper() + "," for word in B.split()]
    wrapped = "\n".join(" ".join(words[at : at + 8]) for at in range(0, len(words), 8))
    page = f"Żółw 😀 {span(500, 900)}\n{wrapped}\n{C}"
    [row] = openlsh.overlap([A, page], against=[D, B + "?"]).to_pylist()
    assert (row["id"], row["reference"], row["reference_id"], row["share"]) == (1, "against", 1, 1)
    assert page[row["start"] : row["end"]] == wrapped.removesuffix(",")


def test_an_instruction_that_opens_every_item_is_no_match():
    items = [f"{A} {span(200 + 10 * n, 209 + 10 * n)}" for n in range(500)]
    assert triples(openlsh.overlap([f"{D} {A}", items[7]], against=items)) == [(1, 7, 1)]


def test_no_run_crosses_documents():
    words = A.split()
    halves = [" ".join(words[:7]), " ".join(words[7:14])]
    assert not len(openlsh.overlap(halves, against=[A], threshold=0))


def test_short_and_wordless_items_match_nothing_and_are_counted(cli):
    Path("test.jsonl").write_bytes(jsonl("A.", "...", B, C))
    pages = jsonl(f"A. {A} ...", "...", f"{D} {B}")
    run = cli("overlap", "--against", "test.jsonl", "--stats", "stats.json", stdin=pages)
    assert run.out.startswith(b"id,reference,reference_id,share,start,end\n")
    assert [row[:3] for row in run.rows] == [["3", "test.jsonl", "3"]]
    assert "test.jsonl: 1 of 4 items (25.0%). Too short to find inside a longer text: 2." in run.err
    stats = json.loads(Path("stats.json").read_text())
    assert stats["references"] == [{"name": "test.jsonl", "items": 4, "found": 1, "too_short": 2}]
    assert stats["totals"] == {"read": 3, "blank": 1, "skipped": 0, "matched": 1, "overlaps": 1}


@pytest.mark.parametrize("content", [b"", jsonl("...", "", "?!")])
def test_a_reference_without_a_word_is_an_error_before_any_output(cli, content):
    Path("good.jsonl").write_bytes(jsonl(A))
    Path("bad.jsonl").write_bytes(content)
    against = "--against", "good.jsonl", "--against", "bad.jsonl"
    run = cli("decontaminate", *against, "--removed", "r.csv", stdin=jsonl(B), code=1)
    assert "The reference bad.jsonl has" in run.err and not run.out and not Path("r.csv").exists()


def test_references_that_can_find_little_get_a_warning(cli):
    Path("tests").mkdir()
    for name, content in {"short": jsonl("Yes", "No way"), "dots": jsonl("...")}.items():
        Path(f"tests/{name}.jsonl").write_bytes(content)
    run = cli("overlap", "--against", "tests", "-q", stdin=jsonl("no WAY!", "No way out"))
    assert "no word in 'tests/dots.jsonl'" in run.err and "of 'tests/short.jsonl' has 8" in run.err
    assert "--min-words" in run.err and "--text" in run.err
    assert run.rows == [["1", "tests/short.jsonl", "2", "1.000000", "0", "6"]]


def test_each_reference_has_its_own_fields_name_and_line(cli):
    Path("essays").mkdir()
    Path("essays/one.md").write_text(C)
    Path("essays/two.md").write_text(span(700, 720))
    Path("quiz.csv").write_text(f"key,question,answer\nq1,{D},{B}\nq2,{A},{D}\n")
    Path("in.jsonl").write_bytes(jsonl(f"{C} {A}") + b"broken\n" + jsonl(B, A))
    references = "--against", "quiz.csv", "--against", "essays"
    fields = "--text=text", "--text=question", "--text=", "--id=", "--id=key", "--id="
    options = "--skip-bad", "--locate", "--fail-on-match", "-o", "found.jsonl"
    run = cli("overlap", "in.jsonl", *references, *fields, *options, code=3)
    rows = [json.loads(line) for line in Path("found.jsonl").read_text().splitlines()]
    names = "id", "reference", "reference_id", "file", "row", "reference_row"
    assert [tuple(map(row.get, names)) for row in rows] == [
        (1, "quiz.csv", "q2", "in.jsonl", 1, 2),
        (1, "essays/one.md", "essays/one.md", "in.jsonl", 1, 1),
        (4, "quiz.csv", "q2", "in.jsonl", 4, 2),
    ]
    assert "quiz.csv: 1 of 2 items" in run.err and "essays: 1 of 2 items" in run.err
    assert cli("overlap", *references, *fields, "--fail-on-match", stdin=jsonl(B)).rows == []


def test_tables_and_lists_of_references(tmp_path):
    pages = pa.table({"key": pa.array([7, 8, 9], pa.int16()), "body": [A, B, C], "title": [D] * 3})
    file = str(tmp_path / "test.jsonl")
    Path(file).write_bytes(jsonl({"key": 1, "text": C}))
    references = [pa.table({"key": [1, 2], "body": [D, A]}), openlsh.read(file, text="text")]
    result = openlsh.decontaminate(pages, against=references, text="body", id="key")
    assert result.keep.tolist() == [False, True, False]
    assert triples(result.removed) == [(0, 1, 1), (2, 2, 1)]
    assert result.removed["id"].combine_chunks() == pa.array([7, 9], pa.int16())
    assert result.removed["reference"].to_pylist() == ["against[0]", file]
    assert [*map(astuple, result.stats.references)] == [("against[0]", 2, 1, 0), (file, 1, 1, 0)]


def test_the_type_of_the_ids_does_not_depend_on_what_matched():
    assert openlsh.overlap([(1, A), ("b", B)], against=[A])["id"].to_pylist() == ["1"]
    assert openlsh.overlap([(1, A), ("b", B)], against=[C])["id"].type == pa.string()
    with pytest.warns(OpenLSHWarning, match="comes again in 1 record"):
        openlsh.overlap([(1, A), (1, A)], against=[A])


@pytest.mark.parametrize(
    "option", [{"min_words": 0}, {"threshold": 1.5}, {"common": 0}, {"against": None}]
)
def test_bad_options_are_named(option):
    with pytest.raises(OpenLSHError, match=next(iter(option))):
        openlsh.overlap([A], **{"against": [A], **option})


def test_the_report_marks_the_passage_and_escapes_users_text(cli):
    attack = "<script>alert(1)</script>"
    Path("<b>.jsonl").write_bytes(jsonl({"id": "<i>", "text": f"{A} <img src=x>"}))
    pages = jsonl({"id": attack, "text": f"😀 \ud83d {attack} {A} {attack}"})
    cli("decontaminate", "--against", "<b>.jsonl", "--report", "r.html", stdin=pages)
    page = Path("r.html").read_text()
    assert page.count(f"<mark>{A}</mark>") == 2 and "&lt;script&gt;alert(1)" in page
    assert not any(raw in page for raw in (attack, "<b>.jsonl", "<i>", "<img src=x>"))


def test_the_report_shows_the_first_thousand(cli):
    Path("test.jsonl").write_bytes(jsonl(A))
    pages = jsonl(*({"text": f"page{n}. {A}", "more": "x" * 3000} for n in range(1500)))
    cli("overlap", "--against", "test.jsonl", "--report", "r.html", "--workers", 3, stdin=pages)
    page = Path("r.html").read_text()
    assert "1,500 passages" in page and "page999. " in page and "page1000. " not in page


def test_gsm8k(cli, shared):
    train, test = (shared / "data" / "gsm8k" / f"{split}.jsonl.gz" for split in ("train", "test"))
    rows = cli("overlap", train, "--against", test, "--text", "question").rows
    found = [(int(row[0]), int(row[2]), float(row[3])) for row in rows]
    assert found == [(21, 633, 0.625), (1315, 603, 0.76), (5163, 603, 0.76)]


def test_reused_answers_are_flagged_and_unaided_ones_are_not(cli, shared):
    with gzip.open(shared / "data" / "clough-short-answers" / "answers.jsonl.gz") as file:
        records = [json.loads(line) for line in file]
    Path("sources.jsonl").write_bytes(jsonl(*(r for r in records if r["category"] == "orig")))
    Path("answers.jsonl").write_bytes(jsonl(*(r for r in records if r["category"] != "orig")))
    rule = "--min-words", 5, "--threshold", 0.15
    rows = cli("overlap", "sources.jsonl", "--against", "answers.jsonl", *rule).rows
    flagged, unaided = (
        {row[2] for row in rows},
        {r["id"] for r in records if r["category"] == "non"},
    )
    assert (len(flagged), len(unaided), flagged & unaided) == (48, 38, set())
