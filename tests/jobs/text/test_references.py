"""Several references with fields of their own, and how many of each are hit."""

import json
import random
import re
import warnings
from pathlib import Path

import naive
import pandas as pd
import pyarrow as pa
import pytest
from conftest import jsonl, span

import openlsh

A, B, C, D = (span(start, start + 29) for start in (100, 200, 300, 400))
BOTH = "--against", "math.jsonl", "--against", "quiz.csv"


@pytest.fixture(autouse=True)
def _data(cli):
    Path("train.jsonl").write_bytes(jsonl(*({"body": t, "title": "x"} for t in (A, B, C))))
    questions = ({"n": n, "question": t, "answer": C} for n, t in enumerate([A, D, A], 7))
    Path("math.jsonl").write_bytes(jsonl(*questions))
    Path("quiz.csv").write_text(f"key,prompt,hint\nq1,{B},{D}\nq2,{A},{D}\n")


def hits(run):
    found = re.findall(r"^Hit in (.*): ([\d,]+) of ([\d,]+) ", run.err, re.MULTILINE)
    return [(name, *(int(n.replace(",", "")) for n in counts)) for name, *counts in found]


def each(option, *values):
    return [word for value in values for word in (option, value)]


def test_each_reference_has_its_own_options(cli):
    Path("quiz.csv").rename("quiz.json")
    options = [
        *each("--against", "math.jsonl", "quiz.json"),
        *each("--text", "body", "question", "prompt"),
        *each("--id", "", "n", "key"),
        *each("--format", "", "", "csv"),
    ]
    run = cli("dedup", "train.jsonl", *options, "--removed", "removed.csv")
    assert run.out == jsonl({"body": C, "title": "x"})
    assert pd.read_csv("removed.csv")["kept_id"].tolist() == ["7", "q1"]
    assert hits(run) == [("math.jsonl", 2, 3), ("quiz.json", 2, 2)]
    assert "would" in cli("dedup", "train.jsonl", *options, "-o", "quiz.json", code=2).err


def test_one_file_may_serve_twice_with_other_fields(cli):
    twice = "train.jsonl", *each("--against", "math.jsonl", "math.jsonl")
    run = cli("pairs", *twice, *each("--text", "body", "question", "answer"))
    assert hits(run) == [("math.jsonl", 2, 3), ("math.jsonl", 3, 3)]
    assert hits(cli("pairs", *twice, *each("--text", "body", "answer"))) == [("math.jsonl", 3, 3)]


def test_mistakes_are_refused_before_any_output(cli):
    def refusal(*texts, more=(), code=2):
        texts = each("--text", *texts)
        return cli("dedup", "train.jsonl", *BOTH, *more, *texts, "-o", "out.jsonl", code=code).err

    lacking = refusal("body", "question", code=1)
    assert "quiz.csv has no field 'question'" in lacking and "that option 3 times" in lacking
    assert "once for all 2 references or for each" in refusal("a", "b", "c", "d")
    itself = "--against", "train.jsonl"
    assert "once for all 3 references" in refusal("a", "b", "c", more=itself)
    assert "also in --against" in refusal("body", "question", "prompt", "body", more=itself)
    assert "only once" in refusal(more=each("--against", "-", "-"))
    assert not Path("out.jsonl").exists()


@pytest.mark.parametrize("command", ["dedup", "pairs"])
@pytest.mark.parametrize("running", [("--workers", 1), ("--workers", 3, "--memory", "1MB")])
def test_hits_are_the_documents_that_match_any_of_the_input(cli, command, running):
    draw = random.Random(0)
    sides = {}
    for name, count in ("in.jsonl", 150), ("a.jsonl", 200), ("b.jsonl", 90), ("none.jsonl", 0):
        starts = (draw.randrange(900) for _ in range(count))
        sides[name] = [span(start, start + 19) if start % 50 else "" for start in starts]
        Path(name).write_bytes(jsonl(*sides[name]))
    inputs = [naive.shingles(text, "word:1") for text in sides.pop("in.jsonl") if text]

    def is_hit(text):
        own = naive.shingles(text, "word:1")
        return any(len(own & other) / len(own | other) >= 0.8 for other in inputs)

    options = "--shingle", "word:1", "--recall", 0.99999, "--stats", "s.json", *running
    run = cli(command, "in.jsonl", *each("--against", *sides), *options)
    assert hits(run) == [(name, sum(map(is_hit, own)), len(own)) for name, own in sides.items()]
    assert json.loads(Path("s.json").read_text())["references"] == [
        {"name": name, "items": len(own), "found": sum(map(is_hit, own))}
        for name, own in sides.items()
    ]
    assert "no document in 'none.jsonl'" in run.err


def test_floods_on_both_sides_are_counted(cli):
    for name in "in", "ref":
        Path(f"{name}.jsonl").write_bytes(jsonl(*(f"{A} {name}{n}" for n in range(10_000))))
    run = cli("dedup", "in.jsonl", "--against", "ref.jsonl", "--shingle", "word:1")
    assert hits(run) == [("ref.jsonl", 10_000, 10_000)]


def test_python_takes_a_list_of_references():
    against = [
        openlsh.read("math.jsonl", text="question", id="n"),
        pa.table({"body": [D, B], "title": [C, C]}),
        pd.Series([C]),
    ]
    train = pd.DataFrame({"body": [A, B, C], "title": [D] * 3})
    assert openlsh.pairs(train, text="body", against=against)["index_b"].to_pylist() == [0, 2, 4, 5]
    removed = openlsh.dedup(train, text="body", against=tuple(against)).removed
    assert removed["kept_id"].to_pylist() == ["7", "1", "0"]
    with pytest.raises(openlsh.OpenLSHError, match=r"against\[1\] has no field 'body'"):
        openlsh.dedup(train, text="body", against=[train, pd.DataFrame({"question": [A]})])


def test_a_list_of_documents_is_still_one_reference():
    assert openlsh.pairs([A], against=[("x", B), ("y", A)])["id_b"].to_pylist() == ["y"]
    found = openlsh.pairs([["a", "b"]], against=[["c"], ["b", "a"]], shingle="set")
    assert found["index_b"].to_pylist() == [1]


def test_a_function_s_fields_reach_a_reference_that_names_none():
    def chat(question, answer):
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return {"key": answer[:4], "messages": turns}

    Path("a.jsonl").write_bytes(jsonl(chat(A, B)))
    Path("b.jsonl").write_bytes(jsonl(chat(A, f"{C} {D}")))
    train, test, options = openlsh.read("a.jsonl"), openlsh.read("b.jsonl"), {"role": "user"}
    for against in test, [test]:
        assert openlsh.dedup(train, against=against, **options).keep.tolist() == [False]
        assert openlsh.decontaminate(train, against=against, **options).keep.tolist() == [False]
    assert openlsh.pairs(train, against=test, id="key", **options)["id_b"].to_pylist() == ["w300"]
    answers = openlsh.read("b.jsonl", role="assistant")
    assert openlsh.dedup(train, against=answers, **options).keep.tolist() == [True]
    quiz = openlsh.read("quiz.csv", text="prompt")
    found = openlsh.pairs(train, against=quiz, text="messages", id="key", **options)
    assert found["id_b"].to_pylist() == ["q2"]


def test_python_warns_of_an_input_that_is_also_a_reference():
    Path("both").mkdir()
    Path("both/train.jsonl").write_bytes(jsonl({"text": A, "title": B}))
    train = openlsh.read("both/train.jsonl", text="text")
    for job in openlsh.dedup, openlsh.decontaminate:
        with pytest.warns(openlsh.OpenLSHWarning, match="also in `against`"):
            job(train, against=[openlsh.read("both", text="text")])
        with warnings.catch_warnings(action="error"):
            assert job(train, against=openlsh.read("both", text="title")).keep.all()


def test_an_exclusion_that_names_one_of_the_references_is_not_dropped_in_silence(cli):
    Path("older").mkdir()
    for name in "own.jsonl", "test.jsonl", "older/a.jsonl", "older/test-1.jsonl":
        Path(name).write_bytes(jsonl(A))
    command = "pairs", "own.jsonl", "--exclude", "test*", "--against", "test.jsonl"
    assert "matches a reference" not in cli(*command).err
    assert "matches a reference" in cli(*command, "--against", "older").err


def test_values_of_within_that_the_sides_spell_differently_earn_a_warning(cli):
    pd.DataFrame({"text": [A], "year": [2020.0]}).to_parquet("own.parquet")
    for year, is_apart in ("2020", True), ("2020.0", False):
        Path("other.csv").write_text(f"text,year\n{B},1999\n{A},{year}\n")
        run = cli("pairs", "own.parquet", "--against", "other.csv", "--within", "year")
        assert ("Spell the values alike" in run.err) == is_apart == (not run.rows)


def test_within_takes_the_number_of_a_column(cli):
    Path("plain.csv").write_text(f"1,{A}\n2,{A}\n1,{A}\n")
    assert cli("pairs", "plain.csv", "--text", 2, "--within", 1).rows == [["1", "3", "1.000000"]]
