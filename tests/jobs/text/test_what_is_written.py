"""--mark, --copies, --output-format, --locate, --stats and --fail-on-match."""

import csv
import gzip
import io
import json
import random
from collections import Counter
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import jsonl

import openlsh

BOTH = "--mark", "of", "--copies", "n"
RECORDS = [{"id": 7, "text": "same"}, {"id": 8, "text": "other"}, {"id": 9, "text": "same"}]
MARKED = [
    r | {"of": of, "n": n} for r, of, n in zip(RECORDS, [None, None, 7], [2, 1, 0], strict=True)
]


@pytest.mark.parametrize("running", [["--workers", 1], ["--workers", 3, "--memory", "1MB"]])
def test_marks_and_copies_follow_the_definition(cli, running):
    pick = random.Random(0).randrange
    records = [{"id": f'é"{n},', "text": f"t{pick(3000)}", "pad": "x" * 200} for n in range(6000)]
    Path("in").mkdir()
    Path("in/a.jsonl").write_bytes(jsonl(*records[:3000]))
    pd.DataFrame(records[3000:5000]).to_csv("in/b.csv", index=False)
    pq.write_table(pa.Table.from_pylist(records[5000:]), "in/c.parquet", row_group_size=300)
    firsts = {record["text"]: record["id"] for record in reversed(records)}
    counts = Counter(record["text"] for record in records)
    expected = [
        record | {"of": None, "n": counts[record["text"]]}
        if firsts[record["text"]] == record["id"]
        else record | {"of": firsts[record["text"]], "n": 0}
        for record in records
    ]

    def written(*options):
        cli("dedup", "in", "--exact", "-o", "out/", *running, *options)
        rows = [*map(json.loads, Path("out/a.jsonl").read_text().splitlines())]
        for row in csv.DictReader(io.StringIO(Path("out/b.csv").read_text())):
            rows.append(row | {"n": int(row["n"])} | ({"of": None} if row.get("of") == "" else {}))
        return rows + pq.read_table("out/c.parquet").to_pylist()

    assert written(*BOTH) == expected
    kept = [{k: v for k, v in record.items() if k != "of"} for record in expected if record["n"]]
    assert written("--copies", "n") == kept
    copies = openlsh.dedup(openlsh.read("in"), exact=True).copies
    assert copies.tolist() == [record["n"] for record in expected]


@pytest.mark.parametrize(
    ("name", "marked"),  # What is added stands between < and >.
    [
        ("a.jsonl", '{ "text" : "a", "x":1.50<,"of":null> } \r\n{<"of":null>}\r\n'),
        ("a.jsonl", '{"text":"a"<,"of":null>}\r\n{"text":"a"<,"of":1>}<\r\n>'),
        ("a.jsonl", '{"text":"a","x":{"of":1}<,"of":null>' + " " * 99 + "}\n"),
        ("a.json", '{"rows": [\n {\n  "text": "a"<,"of":null>\n },\n {"text": "a"<,"of":1>}\n]}\n'),
        ("a.csv", '\ufefftext;x;y<;of>\r\n"a;\n";1;""<;>\r\n"a;\n"<;;;1>\r\nb;<;;>\r\nc;;2<;>\r\n'),
        ("a.csv", 'text,"x,y"<,of>\na,1<,>\nb,2<,>\nc,3<,>\nd,4<,>\na,5<,1>\n'),
        ("a.csv", 'text,x<,of>\na,1<,>,\na,<,1>, ,\nb,""<,>,""\nc,"x,"<,>\n'),
        ("a.csv", "text,x,<,of>\na,1,<,>\na,2<,,1>\n"),
        ("a.csv", 'text<,of>\n<">a, b<",>\nc<,>\nd<,>\ne<,>\n"a, b"<,1>\n'),
        ("a.tsv", 'id\ttext<\tof>\n=1+1\t5" nail<\t>\nb\t5" nail<\t\'=1+1>\n'),
    ],
)  # fmt: skip
def test_the_rest_keeps_its_bytes(cli, name, marked):
    pieces = marked.replace(">", "<").split("<")
    Path(name).write_bytes("".join(pieces[::2]).encode())
    assert cli("dedup", name, "--mark", "of").out.decode() == "".join(pieces)


def test_a_table_without_a_header_in_another_encoding(cli):
    Path("a.tsv").write_text("1\tun café\n2\tun café\n", "utf-16")
    assert (
        cli("dedup", "a.tsv", "--text", 2, "--copies", "n").out.decode("utf-16")
        == "1\tun café\t2\n"
    )


def save(name):
    frame = pd.DataFrame(RECORDS)
    if name.endswith(".jsonl"):
        Path(name).write_bytes(jsonl(*RECORDS))
    elif name.endswith(".xlsx"):
        frame.to_excel(name, index=False)
    else:
        (frame.to_parquet if name.endswith(".parquet") else frame.to_feather)(name)


def load(name):
    if name.endswith(".xlsx"):
        header, *rows = openpyxl.load_workbook(name).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    if name.endswith(".json"):
        return json.loads(Path(name).read_text())
    table = pq.read_table(name) if name.endswith(".parquet") else pa.ipc.open_file(name).read_all()
    assert table.schema.types[-2:] == [pa.int64(), pa.int64()]
    return table.to_pylist()


@pytest.mark.parametrize(
    "formats",
    ["parquet parquet", "arrow arrow", "xlsx xlsx", "jsonl parquet", "jsonl xlsx", "parquet json"],
)
def test_typed_columns(cli, formats):
    source, target = formats.split()
    save(f"a.{source}")
    cli("dedup", f"a.{source}", *BOTH, "-o", f"b.{target}")
    assert load(f"b.{target}") == MARKED


def test_a_column_has_its_type_without_any_twin(cli):
    cli("dedup", *BOTH, "-o", "b.parquet", stdin=jsonl(*RECORDS[:2]))
    assert [row["of"] for row in load("b.parquet")] == [None, None]


@pytest.mark.parametrize("kind", [pa.string_view(), pa.uint8(), pa.float64(), pa.date32()])
def test_the_mark_holds_any_kind_of_id(cli, kind):
    ids = (
        pa.array([1, 2], pa.int32()).cast(kind)
        if kind != pa.string_view()
        else pa.array("ab", kind)
    )
    pq.write_table(pa.table({"id": ids, "text": ["same"] * 2}), "a.parquet")
    cli("dedup", "a.parquet", "--mark", "of", "-o", "b.parquet")
    assert pq.read_table("b.parquet")["of"].to_pylist() == [None, ids[0].as_py()]


def test_twins_in_the_reference(cli):
    save("a.jsonl")
    Path("ref.jsonl").write_bytes(jsonl({"id": "r", "text": "same"}))
    run = cli("dedup", "a.jsonl", "--against", "ref.jsonl", *BOTH)
    rows = map(json.loads, run.out.splitlines())
    assert [(row["of"], row["n"]) for row in rows] == [("r", 0), (None, 1), ("r", 0)]
    assert "Marked 2" in run.err
    assert openlsh.dedup(["a", "b", "b"], against=["a"]).copies.tolist() == [0, 2, 0]


def test_a_field_that_exists_is_refused(cli):
    late = jsonl(*[f"text {n}" for n in range(2000)], {"text": "text 1", "n": None})
    run = cli("dedup", "--copies", "n", stdin=late, code=2)
    assert "already has a field 'n'" in run.err
    assert not run.out
    save("a.parquet")
    assert "field 'ID'" in cli("dedup", "a.parquet", "--mark", "ID", "-o", "out/", code=2).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("name", "content", "fix"), [("a.txt", "x\nx\n", "jsonl"), ("a.json", '["x", "x"]', "csv")]
)
def test_records_without_fields_must_be_converted(cli, name, content, fix):
    Path(name).write_text(content)
    for output in "-", "out/":
        error = cli("dedup", name, "--copies", "n", "-o", output, code=2).err
        assert f"set --output-format to {fix}" in error
    expected = {"jsonl": b'{"text":"x","n":2}\n', "csv": b"text,n\r\nx,2\r\n"}[fix]
    assert cli("dedup", name, "--copies", "n", "--output-format", fix).out == expected


def test_a_hugging_face_data_set_gains_the_features(cli):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_list(RECORDS).save_to_disk("in")
    cli("dedup", "in", *BOTH, "-o", "out/")
    assert datasets.load_from_disk("out").to_list() == MARKED
    Path("hub/data").mkdir(parents=True)
    Path("hub/data/train-00000-of-00001.jsonl").write_bytes(jsonl("a"))
    card = "---\ndataset_info:\n  features:\n  - name: text\n    dtype: string\n{}---\n"
    Path("hub/README.md").write_text(card.format(""))
    cli("dedup", "hub", "--copies", "n", "-o", "copy/")
    assert Path("copy/README.md").read_text() == card.format('  - name: "n"\n    dtype: int64\n')


def test_a_folder_is_converted_with_one_schema(cli):
    Path("in/x").mkdir(parents=True)
    Path("in/a.jsonl.gz").write_bytes(gzip.compress(jsonl({"text": "one", "n": 1})))
    Path("in/x/b.1.jsonl").write_bytes(jsonl({"text": "two", "n": 1.5, "tag": "t"}))
    Path("in/x/c.jsonl").write_bytes(jsonl("one"))
    cli("dedup", "in", "-o", "out/", "--output-format", "parquet")
    tables = [pq.read_table(f"out/{name}.parquet") for name in ("a", "x/b.1", "x/c")]
    assert pa.concat_tables(tables).to_pydict() == {
        "text": ["one", "two"],
        "n": [1, 1.5],
        "tag": [None, "t"],
    }
    cli("dedup", "in", "-o", "csv/", "--output-format", "csv.gz")
    assert list(pd.read_csv("csv/x/c.csv.gz")) == ["text", "n", "tag"]
    cli("dedup", "in", "-o", "xz/", "--output-format", "xz")
    assert pd.read_json("xz/a.jsonl.xz", lines=True)["text"].tolist() == ["one"]
    cli("dedup", "in", "-o", "plain/", "--output-format", "jsonl")
    assert Path("plain/a.jsonl").read_bytes() == jsonl({"text": "one", "n": 1})
    Path("in/a.csv").write_text("text\nthree\n")
    assert "both become" in cli("dedup", "in", "-o", "no/", "--output-format", "json", code=2).err


def test_standard_output_is_converted(cli):
    out = cli("dedup", "--output-format", "parquet", stdin=jsonl(*RECORDS)).out
    assert pq.read_table(io.BytesIO(out)).to_pylist() == RECORDS[:2]
    out = cli("pairs", "--output-format", "jsonl.gz", stdin=jsonl(*RECORDS)).out
    assert json.loads(gzip.decompress(out)) == {"id_a": 7, "id_b": 9, "similarity": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output-format avro", "--output-format must be"),
        ("--output-format parquet.gz", "--output-format must be"),
        ("--output-format csv -o b.jsonl", "Name it b.csv,"),
        ("--output-format jsonl.gz -o b.jsonl", "Name it b.jsonl.gz,"),
        ("--output-format jsonl -o ./", "is an input"),
        ("--mark n --copies N", "the same field"),
        ("--mark=", "the name of a new field"),
        ("--mark n -o b.txt", "no fields for --mark"),
        ("--mark n --move-to old", "removes nothing"),
        ("--locate", "table of --removed"),
        ("--stats a.jsonl", "is an input"),
        ("--engine spark --copies n", "--copies does not work"),
        ("--engine spark --fail-on-match", "--fail-on-match does not work"),
        ("--engine spark --keep min:id", "--keep min:id does not work"),
    ],
)
def test_bad_usage(cli, arguments, message):
    save("a.jsonl")
    assert message in cli("dedup", "a.jsonl", *arguments.split(), code=2).err
    assert [path.name for path in Path().iterdir()] == ["a.jsonl"]


@pytest.fixture
def mixed(cli):
    """The arguments for three inputs: with a broken line, empty, and with a header."""
    Path("a.jsonl").write_bytes(jsonl("one") + b"{broken\n" + jsonl("two"))
    Path("b.jsonl").touch()
    Path("c.csv").write_text("text,x\nthree,1\ntwo,2\n")
    Path("ref").mkdir()
    Path("ref/r.md").write_text("one")
    Path("ref/s.md").write_text("four")
    return "a.jsonl", "b.jsonl", "c.csv", "--skip-bad"


def test_locate(cli, mixed):
    def table(*arguments):
        return [line.split(",") for line in cli(*arguments, "--locate").out.decode().splitlines()]

    assert [row[3:] for row in table("pairs", *mixed)] == [
        ["file_a", "row_a", "file_b", "row_b"],
        ["a.jsonl", "3", "c.csv", "2"],
    ]
    assert [row[2:] for row in table("groups", *mixed)] == [
        ["file", "row"],
        ["a.jsonl", "3"],
        ["c.csv", "2"],
    ]
    removed = table("dedup", *mixed, "--against", "ref", "-o", "out/", "--removed", "-")
    assert [row[4:] for row in removed] == [
        ["file", "row", "kept_file", "kept_row"],
        ["a.jsonl", "1", "ref/r.md", "1"],
        ["c.csv", "2", "a.jsonl", "3"],
    ]
    assert len(table("pairs", "b.jsonl")) == 1
    [pair] = openlsh.pairs(["x", "two"], against=openlsh.read("c.csv"), locate=True).to_pylist()
    assert (pair["row_a"], pair["file_b"], pair["row_b"]) == (1, "c.csv", 2)


def test_stats_and_fail_on_match(cli, mixed):
    options = "--stats", "s.json", "--fail-on-match"
    cli("dedup", *mixed, "--against", "ref", "-o", "out/", *options, code=3)
    assert Path("out/a.jsonl").read_bytes() == jsonl("two")
    stats = json.loads(Path("s.json").read_text())
    assert stats["settings"]["shingle"] == "char:4"
    assert list(stats["seconds"]) == ["reading", "comparing", "writing", "total"]
    totals = {"read": 4, "blank": 0, "skipped": 1, "removed": 2, "kept": 2}
    assert stats["totals"] == totals | {"reference": 2, "removed_by_reference": 1}
    assert [list(file.values()) for file in stats["files"]] == [
        ["a.jsonl", "input", "jsonl", 2, 1, 1, 1],
        ["b.jsonl", "input", "jsonl", 0, 0, 0, 0],
        ["c.csv", "input", "csv", 2, 0, 1, 1],
        ["ref/r.md", "reference", "document", 1, 0, 1],
        ["ref/s.md", "reference", "document", 1, 0, 0],
    ]
    for command in "pairs", "groups":
        cli(command, *mixed, *options, code=3)
        stats = json.loads(Path("s.json").read_text())
        assert [file["matched"] for file in stats["files"]] == [1, 0, 1]
        assert "keep" not in stats["settings"] and ("references" in stats) == (command == "pairs")
    cli("pairs", "c.csv", *options)
