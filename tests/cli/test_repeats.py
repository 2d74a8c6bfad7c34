"""An option that is given twice never loses a value in silence."""

import json
from pathlib import Path

import click
import pytest
from conftest import jsonl, span
from surface import all_commands

from openlsh import Matrix


@pytest.fixture(autouse=True)
def records(cli):
    same = {"text": span(1, 30), "vector": [1.0, 2.0]}
    fields = [("en", "a", 1), ("de", "a", 3), ("en", "b", 2), ("en", "a", 0)]
    rows = (
        {"id": id, "lang": lang, "site": site, "n": n, **same}
        for id, (lang, site, n) in enumerate(fields)
    )
    Path("in.jsonl").write_bytes(jsonl(*rows))


def ids(run):
    return [json.loads(line)["id"] for line in run.out.splitlines()]


@pytest.mark.parametrize("command", ["dedup", "vectors dedup --threshold 0.9"])
def test_each_within_counts(cli, command):
    run = cli(*command.split(), "in.jsonl", "--within", "lang", "--within", "site")
    assert ids(run) == [0, 1, 2]


def test_each_ignore_and_role_counts(cli):
    texts = jsonl("call 123 at http://a.example/x", "call 987 at http://b.example/y")
    assert len(cli("pairs", "--ignore", "urls", "--ignore", "digits", stdin=texts).rows) == 1
    answer = {"role": "assistant", "content": "Yes."}
    chats = jsonl(*({"messages": [{"role": "user", "content": c}, answer]} for c in ("A?", "Why?")))
    assert cli("pairs", "--role", "user", "--role", "assistant", stdin=chats).rows == []


def test_each_meta_and_ignore_of_a_matrix_counts(cli):
    options = "--meta lang --meta site --ignore urls --ignore emoji"
    run = cli("matrix", "add", "m.db", "in.jsonl", *options.split())
    assert json.loads(run.rows[0][-1]) == {"lang": "en", "site": "a"}
    with Matrix("m.db") as matrix:
        assert set(matrix.settings["ignore"]) == {"urls", "emoji"}


def test_a_second_keep_is_refused(cli):
    options = "--threshold 0.9 --keep max:lang --keep max:n"
    assert "Give --keep once" in cli("vectors", "dedup", "in.jsonl", *options.split(), code=2).err


def test_every_other_list_with_commas_can_be_repeated():
    single = [
        f"{name} --{each.name}"
        for name, command in all_commands()
        for each in command.params
        if isinstance(each, click.Option) and "[," in (each.metavar or "") and not each.multiple
    ]
    assert {each.split()[-1] for each in single} == {"--keep"}


@pytest.mark.parametrize(
    ("command", "flag", "first", "last"),
    [
        ("dedup", "--keep", "max:lang", "max:n"),
        ("vectors pairs --threshold 0.9", "--id", "id", "n"),
    ],
)
def test_where_the_last_value_counts_a_warning_says_so(cli, command, flag, first, last):
    once = cli(*command.split(), "in.jsonl", "-q", flag, last)
    twice = cli(*command.split(), "in.jsonl", "-q", flag, first, flag, last)
    assert (twice.out, once.err) == (once.out, "")
    assert f"Only the last {flag} counts" in twice.err


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("groups in.jsonl", "--distinct"),
        ("dedup in.jsonl", "--mark"),
        ("dedup in.jsonl", "--copies"),
        ("matrix add m.db in.jsonl", "--time"),
        ("matrix groups m.db", "--distinct"),
        ("matrix drop m.db", "--name"),
    ],
)
def test_a_second_value_that_cannot_count_is_refused(cli, command, flag):
    assert f"Give {flag} once" in cli(*command.split(), flag, "a", f"{flag}=b", code=2).err
