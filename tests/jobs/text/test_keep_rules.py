"""The rules of --keep, against a plain sort."""

import os
import random
import tarfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from conftest import jsonl, span

import openlsh
from openlsh import vectors

pytestmark = pytest.mark.filterwarnings("ignore:This run needs at least")


def best(values, keep):
    table = pa.table({"text": ["same"] * len(values), "f": values})
    return values[openlsh.dedup(table, keep=keep).keep.argmax()]


@pytest.mark.parametrize("running", [{"workers": 1}, {"workers": 3, "memory": 1}])
@pytest.mark.parametrize("keep", ["min:n", "max:s,min:n", "min:s, longest,max:n,first"])
def test_rules_follow_a_plain_sort(tmp_path, keep, running):
    pick = random.Random(0).choice
    records = [
        {
            "text": span(100 * (row % 40), 100 * (row % 40) + pick([50, 51])),
            "n": pick([None, -3, 2, 9, 10, 10.5]),
            "s": pick([None, "Z", "a", "é", "none", "\uffee", "😀"]),
        }
        for row in range(400)
    ]
    order = list(range(400))
    for rule in reversed(keep.replace(" ", "").split(",")):
        name, _, field = rule.partition(":")
        if name == "longest":
            order.sort(key=lambda row: -len(records[row]["text"]))
        elif field:
            given = [row for row in order if records[row][field] is not None]
            given.sort(key=lambda row: records[row][field], reverse=name == "max")
            order = given + [row for row in order if records[row][field] is None]
    expected = sorted({row % 40: row for row in reversed(order)}.values())
    (tmp_path / "a.jsonl").write_bytes(jsonl(*records))
    for documents in openlsh.read(tmp_path / "a.jsonl"), pd.DataFrame(records):
        result = openlsh.dedup(documents, keep=keep, **running)
        assert result.keep.nonzero()[0].tolist() == expected


@pytest.mark.parametrize(
    "name", ["score, total", "Name, first", "size,longest", "a,min:b", "a,first,max:b"]
)
def test_a_field_may_have_a_comma(tmp_path, name):
    frame = pd.DataFrame({"text": ["same"] * 2, name: [1, 2], "size": [2, 1]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for documents in frame, openlsh.read(tmp_path / "a.csv"), openlsh.read(tmp_path / "a.jsonl"):
        assert openlsh.dedup(documents, keep=f"max:{name}").keep.tolist() == [False, True]


@pytest.mark.parametrize(
    "values",
    [
        ["9", "10", "unknown"],
        ["x", "y", "1,000.5"],
        ["2024-01-31", "yesterday"],
        ["$9", "€10"],
        ["9%", "10"],
        ["$1,234", "$5"],
        ["12/1/23", "1/2/24"],
        ["Wed Oct 10 20:19:24 +0000 2018", "unknown"],
        ["01.02.2024 9:30 PM", "02.01.2024 9:30 PM"],
        ["10/Jan/21 9:00 AM", "01/Feb/21 9:00 AM"],
        ["10/Jan/2021:10:00:00 +0000", "01/Feb/2021:10:00:00 +0000"],
        ["20. März 2021", "1. Dezember 2021"],
        ["20 de enero de 2021", "1 de agosto de 2021"],
    ],
)
def test_numbers_and_dates_are_never_ordered_as_strings(values):
    with pytest.raises(openlsh.OpenLSHError, match="`keep` cannot order"):
        best(values, "max:f")


@pytest.mark.parametrize(
    "ascending",
    [
        ["($1,000.00)", "-$20.00", "$9.50 ", "$10.00 ", "$1,200.50 "],
        [" $(5.00)", " $-   ", " $3.00 "],
        ["-2,50 €", "9,00 €", "1.200,50 €"],
        ["9%", "10%"],
        ["(29.84)", "−3", "2", "10"],
    ],
)
def test_amounts_with_one_unit_are_numbers(ascending):
    for start in range(len(ascending) - 1):
        assert best(ascending[start:][::-1], "min:f") == ascending[start]
        assert best(ascending[: start + 2], "max:f") == ascending[start + 1]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("Wed Oct 10 20:19:24 +0000 2018", "Fri Oct 12 20:19:24 +0000 2018"),
        ("Wed, 10 Oct 2018 20:19:24 GMT", "Wed, 10 Oct 2018 16:19:24 -0500"),
        ("12/25/2020 11:30 AM", "12/25/2020 1:30 PM"),
        ("9-September-2020", "Oct-1, 2020"),
    ],
)
def test_times_are_read_as_a_matrix_reads_them(earlier, later):
    assert best([earlier, later], "max:f") == later
    assert best([later, earlier], "min:f") == earlier


def test_strings_with_digits():
    assert best(["12345678-aaaa", "b2345678-aaaa"], "min:f") == "12345678-aaaa"
    with pytest.warns(openlsh.OpenLSHWarning, match="'v9' is higher than 'v10'"):
        assert best(["v10", "v9"], "max:f") == "v9"


def test_newest_and_oldest(cli):
    Path("in").mkdir()
    for name, time, last in ("a", 20, 50), ("b", 30, 50), ("c", 10, 50), ("d", 30, 51):
        Path(f"in/{name}.md").write_text(span(1, last))
        os.utime(f"in/{name}.md", (time, time))
    with tarfile.open("in.tar", "w") as archive:
        archive.add("in")
    for keep, name in ("newest", b"b"), ("oldest", b"c"), ("newest,longest", b"d"):
        assert cli("dedup", "in", "--keep", keep).out == b"in/%s.md\n" % name
    run = cli("dedup", "in.tar", "--format", "document", "--keep", "oldest")
    assert run.out == b"in.tar/in/c.md\n"
    assert "max:FIELD" in cli("dedup", "--keep", "newest", stdin=jsonl("a"), code=2).err


@pytest.mark.parametrize("keep", ["", "min:", "longest,", "longest,best", "first,longest"])
def test_a_bad_rule(keep):
    with pytest.raises(openlsh.OpenLSHError, match="`keep`"):
        openlsh.dedup(["a"], keep=keep)


def test_no_rule_follows_first():
    with pytest.raises(openlsh.OpenLSHError, match="first leaves no tie"):
        best([1, 2], "max:f,first,longest")


def test_every_field_must_exist(cli):
    run = cli("dedup", "--keep", "max:n,min:x", stdin=jsonl({"text": "a", "n": 1}), code=1)
    assert "no field 'x'" in run.err
    assert not run.out


def test_vectors_have_no_longest_even_after_a_field():
    table = pa.table({"v": [[1.0, 0], [1.0, 0], [0, 1.0]], "n": [1, 1, 2]})
    with pytest.raises(openlsh.OpenLSHError, match="`keep` longest is for texts"):
        vectors.dedup(table, threshold=0.9, keep="max:n,longest")
