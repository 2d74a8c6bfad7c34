"""What is written opens in the tools that people use, or is refused with a fix."""

import csv
import os
import resource
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import jsonl, span

try:
    from compression import zstd
except ImportError:
    from backports import zstd


def test_a_shard_that_loses_every_row_is_a_whole_file(cli):
    for name in "a.parquet", "b.parquet":
        pq.write_table(pa.table({"text": ["one"]}), name)
    Path("c.jsonl.zst").write_bytes(zstd.compress(jsonl("one")))
    cli("dedup", "a.parquet", "b.parquet", "c.jsonl.zst", "-o", "out/")
    # Hugging Face's datasets refuses a row group without rows, and zstd a file without a frame.
    assert pq.read_metadata("out/b.parquet").num_row_groups == 0
    assert pq.read_schema("out/b.parquet").names == ["text"]
    assert zstd.decompress(Path("out/c.jsonl.zst").read_bytes()) == b""
    cli("pairs", "a.parquet", "-o", "none.parquet")
    assert pq.read_metadata("none.parquet").num_row_groups == 0


def test_kept_records_keep_their_formulas_with_a_warning_unless_they_were_in_csv(cli):
    run = cli("dedup", "-o", "a.csv", stdin=jsonl({"text": "=1+1", "=key": -1, "at": "@SUM(A1)"}))
    assert run.err.count("A spreadsheet would run") == 1
    with Path("a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["text", "=key", "at"], ["=1+1", "-1", "@SUM(A1)"]]
    Path("b.csv").write_text("text,=key\n=1+1,2\n")
    assert cli("dedup", "b.csv").out == b"text,=key\n=1+1,2\n"
    assert "Warning" not in cli("dedup", "b.csv", "-o", "b.tsv").err
    assert Path("b.tsv").read_text() == "text\t=key\n=1+1\t2\n"


def test_formulas_are_escaped_in_added_fields_and_in_a_cleaned_list(cli):
    Path("a.jsonl").write_bytes(jsonl(*({"id": key, "text": "=1+1"} for key in ("=a", "b"))))
    cli("dedup", "a.jsonl", "--mark", "twin", "-o", "marked.csv")
    assert Path("marked.csv").read_text().split() == ["id,text,twin", "=a,=1+1,", "b,=1+1,'=a"]
    cli("match", "a.jsonl", "--text", "text", "--clean", "clean.csv")
    assert Path("clean.csv").read_text().split() == ["id,text", "'=a,'=1+1"]


def own_keys(place):
    return jsonl(*({"text": f"{n}", **place({f"k{n}": 1})} for n in range(5000)))


@pytest.mark.parametrize(
    ("target", "place"),
    [
        ("parquet", dict),
        ("csv", dict),
        ("xlsx", dict),
        ("parquet", lambda inner: {"meta": inner}),
        ("arrow", lambda inner: {"meta": [inner]}),
    ],
)
def test_rows_with_keys_of_their_own_make_no_table(cli, target, place):
    run = cli("dedup", "-o", f"out.{target}", stdin=own_keys(place), code=1)
    assert f"Cannot write out.{target}: the records have so many different keys" in run.err
    assert "Write .jsonl" in run.err and not any(Path().iterdir())


def test_inner_keys_of_their_own_are_one_cell_of_a_csv(cli):
    cli("dedup", "-o", "out.csv", stdin=own_keys(lambda inner: {"meta": inner}))
    assert Path("out.csv").read_text().startswith('text,meta\n0,"{""k0"":1}"\n')


@pytest.mark.parametrize(("wrap", "most"), [(lambda v: {"a": v}, 89), (lambda v: [v], 44)])
def test_parquet_is_only_nested_as_deep_as_it_can_be_read(cli, wrap, most):
    value = 1
    for _ in range(most):
        value = wrap(value)
    cli("dedup", "-o", "a.parquet", stdin=jsonl({"text": "a", "deep": value}))
    assert pq.read_table("a.parquet")["deep"].to_pylist() == [value]
    deeper = jsonl({"text": "a", "deep": wrap(value)})
    assert "nested over 90 levels" in cli("dedup", "-o", "b.parquet", stdin=deeper, code=1).err


@pytest.mark.parametrize("key", ["1.23457E+18", "1,23457E+18", "1E+15"])
def test_an_id_that_a_spreadsheet_rounded(cli, key):
    Path("a.csv").write_text(f"id;text\n{key};same\n2;same\n")
    run = cli("pairs", "a.csv")
    assert run.rows == [[key, "2", "1.000000"]] and f"{key!r} look like long numbers" in run.err


@pytest.mark.parametrize(("rows", "room"), [(500, 20_000), (5, 1000)], ids=["early", "last"])
def test_a_full_disk_under_a_workbook(cli, tmp_path_factory, rows, room):
    Path("in.jsonl").write_bytes(jsonl(*(span(n * 50, n * 50 + 30) for n in range(rows))))
    temporary = tmp_path_factory.mktemp("temporary")
    run = cli(
        *("dedup", "in.jsonl", "-o", "out.xlsx"),
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        code=1,
    )
    assert "Cannot write out.xlsx: " in run.err and str(temporary) in run.err
    assert list(Path().iterdir()) == [Path("in.jsonl")] and not any(temporary.iterdir())


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ([0.5, True], ["0.5", "true"]),
        ([[1.5, True], None], ["[1.5,true]", None]),
        ([{"a": 0.5}, {"a": False}], ['{"a":0.5}', '{"a":false}']),
        ([{"a": 0.5, "b": True}, None], [{"a": 0.5, "b": True}, None]),
    ],
)
def test_a_boolean_among_floats_does_not_become_one(cli, values, written):
    records = ({"text": text, "f": value} for text, value in zip("ab", values, strict=True))
    cli("dedup", "-o", "out.parquet", stdin=jsonl(*records))
    assert pq.read_table("out.parquet")["f"].to_pylist() == written
