"""Cleaning a folder of shards against a test set, and the slips that would spoil it unseen."""

import json
from pathlib import Path

import pandas as pd
import pytest
from conftest import jsonl, span

import openlsh

LEAKED, TWICE, OWN = span(1, 30), span(101, 130), span(201, 230)


@pytest.fixture(autouse=True)
def _data(cli):
    for lang, texts in ("en", [LEAKED, TWICE]), ("fr", [TWICE, OWN]):
        Path(f"train/lang={lang}").mkdir(parents=True)
        keys = [f"{lang}{number}" for number in range(2)]
        pd.DataFrame({"key": keys, "body": texts}).to_parquet(f"train/lang={lang}/0.parquet")
    Path("tests").mkdir()
    Path("tests/a.jsonl").write_bytes(jsonl({"question": "Why?", "answer": "Because."}))
    Path("tests/b.jsonl").write_bytes(jsonl({"question": LEAKED, "answer": "Yes."}))


def test_the_reference_may_have_other_fields(cli):
    fields = "--text", "body", "--text", "question", "--id", "key", "--id", ""
    run = cli(
        "dedup", "train", "--against", "tests", *fields, "-o", "clean/", "--removed", "r.json"
    )
    assert "Removed 2 (50.0%), kept 2. 1 of the removed match the reference." in run.err
    assert json.loads(Path("r.json").read_text()) == [
        {"id": "en0", "kept_id": "tests/b.jsonl:1", "similarity": 1, "kept_in": "reference"},
        {"id": "fr0", "kept_id": "en1", "similarity": 1, "kept_in": "input"},
    ]
    assert pd.read_parquet("clean").values.tolist() == [["en1", TWICE, "en"], ["fr1", OWN, "fr"]]


@pytest.mark.parametrize("command", [["dedup"], ["tune"], ["matrix", "add", "memory:"]])
def test_a_second_text_never_replaces_the_first(cli, command):
    run = cli(*command, "train", "--text", "body", "--text", "key", code=2)
    assert "Give --text once. Commas join fields." in run.err


def test_references_that_the_shell_has_expanded_do_not_become_inputs(cli):
    for name in "a", "b":
        Path(f"tests/{name}.jsonl").write_bytes(jsonl(LEAKED))
    expanded = "--against", "tests/a.jsonl", "tests/b.jsonl"
    assert "pattern in quotes" in cli("dedup", "train", *expanded, "-o", "clean/", code=2).err
    assert "b.jsonl counts as an input" in cli("pairs", *expanded, "train").err
    assert "Warning" not in cli("pairs", *expanded).err
    assert len(cli("pairs", "train", "--against", "tests/*.jsonl").rows) == 2


def test_an_empty_reference_earns_a_warning():
    with pytest.warns(openlsh.OpenLSHWarning, match="no document in `against`"):
        assert openlsh.dedup([OWN], against=[]).keep.all()


def test_columns_that_only_the_folders_have_are_not_lost_in_silence(cli):
    assert "The values of 'lang' are in" in cli("dedup", "train", "-o", "all.parquet").err
    assert "Warning" not in cli("dedup", "train/lang=en", "-o", "one.parquet").err


def test_shards_of_an_earlier_run_are_pointed_out(cli):
    assert "Warning" not in cli("dedup", "train", "-o", "clean/").err
    assert "Warning" not in cli("dedup", "train", "-o", "clean/").err
    Path("train/lang=fr/0.parquet").unlink()
    assert "did not write: 'clean/lang=fr/0.parquet'" in cli("dedup", "train", "-o", "clean/").err


@pytest.mark.parametrize(
    ("command", "output", "message"),
    [
        ("pairs", "found/", "is a folder"),
        ("pairs", "found.feather", "cannot be written as .feather"),
        ("dedup", "clean.arrow", "cannot be written as .arrow"),
    ],
)
def test_no_output_gets_a_name_that_misleads(cli, command, output, message):
    assert message in cli(command, "train", "-o", output, code=2).err
    assert not Path(output).exists()


def test_a_column_is_no_rule_for_keeping():
    with pytest.raises(openlsh.OpenLSHError, match="`keep` must be"):
        openlsh.dedup([OWN, OWN], keep=pd.Series([1, 2]))
