"""A case for each kind of fault that damaged or odd input has shown."""

import gzip
import io
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, jsonl
from fuzzing import command

import openlsh
from openlsh import OpenLSHError, OpenLSHWarning, vectors


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def converted(name, output):
    command("dedup", name, "-o", output, "--quiet")
    return Path(output).read_bytes()


@pytest.mark.parametrize("header", ["a,a,a (2),text", "column 5,b,c,text,"])
def test_made_up_names_of_columns_do_not_clash_with_real_ones(header):
    Path("a.csv").write_text(f"{header}\n1,2,3,words{',5' * header.endswith(',')}\n")
    values = list(json.loads(converted("a.csv", "b.jsonl")).values())
    assert values[:4] == ["1", "2", "3", "words"]


def test_an_integer_of_thousands_of_digits_is_converted():
    Path("a.jsonl").write_text(f'{{"text": "a", "n": {"9" * 5000}, "m": 1}}')
    assert converted("a.jsonl", "b.csv") == b"text,n,m\r\na,%s,1\r\n" % (b"9" * 5000)


def test_half_an_emoji_in_a_fields_name_is_converted():
    Path("a.jsonl").write_bytes(jsonl({"text": "a", "\ud83d": 1}))
    assert pq.read_table(io.BytesIO(converted("a.jsonl", "b.parquet"))).num_columns == 2


def test_a_runaway_page_is_a_bad_record():
    Path("a.jsonl").write_bytes(jsonl("<p>one", "<div>" * 30_000, "<p>three"))
    with pytest.warns(OpenLSHWarning, match="line 2: the HTML"):
        documents = list(openlsh.read("a.jsonl", html=True, skip_bad=True))
    assert documents == [(1, "one"), (3, "three")]


def test_a_date_that_python_cannot_hold():
    pq.write_table(pa.table({"text": ["a"], "at": pa.array([2**62], pa.timestamp("us"))}), "a.pq")
    with pytest.raises(OpenLSHError, match="cannot be converted"):
        converted("a.pq", "b.jsonl")


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_file_is_read_whole_past_a_member_without_a_name(method):
    texts = [f"text {number}" for number in range(3000)]
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        archive.writestr("a.jsonl", jsonl(*texts))
        archive.writestr("b", b"")
        archive.getinfo("b").filename = ""
    assert [text for _, text in openlsh.read("a.zip")] == texts


def test_a_workbook_without_sheets():
    openpyxl.Workbook().save(file := io.BytesIO())
    with zipfile.ZipFile(file) as old, zipfile.ZipFile("a.xlsx", "w") as new:
        for name in (name for name in old.namelist() if "sheet1" not in name):
            new.writestr(name, old.read(name))
    with pytest.raises(OpenLSHError, match="no sheet"):
        list(openlsh.read("a.xlsx"))


def test_codes_in_parquet_that_are_not_utf8():
    pq.write_table(pa.table({"hash": pa.array([b"\xff" * 16]).view(pa.string())}), "a.parquet")
    with pytest.raises(OpenLSHError, match="damaged"):
        command("vectors", "pairs", "a.parquet", "--radius", 1)


@pytest.mark.parametrize("order", "CF")
def test_a_compressed_array_is_read_in_its_order(order):
    np.save(file := io.BytesIO(), np.array([[1.0, 2, 3], [3, -2, 0], [2, 4, 6]], order=order))
    Path("a.npy.gz").write_bytes(gzip.compress(file.getvalue()))
    command("vectors", "pairs", "a.npy.gz", "--threshold", 0.99, "-o", "b.csv", "--quiet")
    assert Path("b.csv").read_text().splitlines()[1:] == ["0,2,1.000000"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"metric": "hamming"', '"metric": "cosine"'),
        ('"next_id": 100', '"next_id": "a"'),
        ('"owner": null,', ""),
        ("[100, 4]", "[100, 3]"),
        ("[85, 9]", "[85, -1]"),
        ("{", "[" * 100_000),
    ],
    ids=range(6),
)
def test_an_index_whose_parts_do_not_fit_is_refused_at_once(old, new):
    manifest = Path(shutil.copytree(ROOT / "tests/fixtures/hamming-index-1", "a"), "index.json")
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(OpenLSHError, match="damaged"):
        vectors.Index("a")


@pytest.mark.parametrize(
    "damage",
    [
        "matrices SET settings = json_set(settings, '$.bands', 1000000000000)",
        "matrices SET settings = json_set(settings, '$.seed', 'a')",
        "documents SET data = x'0001'",
        "documents SET added_at = 9000000000000000000",
        "documents SET keys = x'01'",
    ],
)
def test_a_damaged_matrix_says_so(damage):
    with openlsh.Matrix("a.db", keep_signatures=True) as matrix:
        matrix.add("a", "some words")
    with closing(sqlite3.connect("a.db")) as database, database:
        database.execute(f"UPDATE {damage}")
    with pytest.raises(OpenLSHError, match="damaged"), openlsh.Matrix("a.db") as matrix:
        matrix.remove(matrix["a"].id)
