"""Joined and clean tables: their rows, their columns' types, and their bytes."""

import datetime
import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import openlsh
from openlsh.strings import clean, match

DAY, MOMENT = datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29, 9, 30)
TYPED = {"day": DAY, "at": MOMENT, "count": 3, "price": 2.5, "paid": True}
TYPED |= {"zip": "00123", "sum": "=1+1", "card": "12345678901234567890"}
EXACT = "--text", "name", "--max-distance", 0


def write_sheet(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.create_sheet("notes").append(["untouched"])
    book.save(path)


def read_back(path):
    """The rows of a workbook or a Parquet file. Excel shows a day as its midnight."""
    if path.endswith(".parquet"):
        return pq.read_table(path).to_pylist()
    header, *rows = openpyxl.load_workbook(path).worksheets[0]
    assert all(cell.data_type != "f" for row in rows for cell in row)

    def value(cell):
        return cell.value.date() if cell.is_date and "h" not in cell.number_format else cell.value

    return [
        {name.value: value(cell) for name, cell in zip(header, row, strict=True)} for row in rows
    ]


def assert_typed(row, suffix=""):
    found = {name: row[name + suffix] for name in TYPED}
    assert found == TYPED and all(isinstance(found[name], type(TYPED[name])) for name in TYPED)


@pytest.fixture
def two_tables(cli):
    Path("a.csv").write_text("id,name,City,similarity\n1,Ann,Bonn,x\n2,Bo,Ulm,\n3,Cy,,z\n")
    Path("b.csv").write_text("id,who,city,total\n7,Di,Rome,1\n8,cy,Oslo,2\n9,CY,Bern,3\n")
    return "match", "a.csv", "b.csv", "--text", "name", "--text", "who"


def test_a_join_has_both_tables_columns_and_the_unmatched_rows(cli, two_tables):
    lines = [
        "id_a,id_b,similarity,name,City_a,similarity_a,who,city_b,total",
        "1,,,Ann,Bonn,x,,,",
        "2,,,Bo,Ulm,,,,",
        "3,8,1.000000,Cy,,z,cy,Oslo,2",
        "3,9,1.000000,Cy,,z,CY,Bern,3",
        ",7,,,,,Di,Rome,1",
    ]
    assert cli(*two_tables, "--join", "outer").out.decode().splitlines() == lines
    assert cli(*two_tables, "--join", "left").out.decode().splitlines() == lines[:5]
    run = cli(*two_tables, "--join", "left", "--best")
    assert run.out.decode().splitlines() == lines[:4] and "Without a match: 2 and 2" in run.err
    run = cli(*two_tables, "--join", "outer", "--within", "City", "--within", "total")
    assert [row[:2] for row in run.rows] == [[n, ""] for n in "123"] + [["", n] for n in "789"]


@pytest.mark.parametrize("source", ["xlsx", "parquet"])
@pytest.mark.parametrize("target", ["xlsx", "parquet"])
def test_dates_and_numbers_keep_their_types_and_text_stays_text(cli, source, target):
    rows = [{"name": "Ann"} | dict.fromkeys(TYPED), {"name": "ann"} | TYPED, {"name": "Bo"} | TYPED]
    if source == "xlsx":
        write_sheet("t.xlsx", rows[0], *(row.values() for row in rows))
    else:  # As pandas writes times.
        table = pa.Table.from_pylist(rows)
        pq.write_table(table.set_column(2, "at", table["at"].cast("timestamp[ns]")), "t.parquet")
    Path("other.csv").write_text("name,n\nann,007\nDi,8\n")
    command, out = ("match", f"t.{source}", *EXACT), f"out.{target}"
    cli(*command, "--show", "-o", out)
    assert_typed(read_back(out)[0], "_b")
    cli(*command, "other.csv", "--join", "outer", "-o", out)
    assert_typed(read_back(out)[1])
    assert [row["n"] for row in read_back(out)] == ["007", "007", None, "8"]
    cli(*command, "--clean", out)
    assert_typed(read_back(out)[1])
    cli(*command, "--clean", out, "--fill")
    assert_typed(read_back(out)[0])
    cli(*command, "other.csv", "--clean", out, "--fill")
    assert_typed(read_back(out)[1])
    assert [row["n"] for row in read_back(out)] == ["007", None, None, "8"]


def test_each_cell_of_a_mixed_column_keeps_its_type_where_the_format_allows(cli):
    rows = [["Ann", 1, DAY, 1], ["Bo", 2.5, MOMENT, "n/a"], ["Cy", None, None, DAY]]
    write_sheet("t.xlsx", ["name", "amount", "when", "mixed"], *rows)
    Path("other.csv").write_text("name\nDi\n")
    command = "match", "t.xlsx", "other.csv", *EXACT, "--join", "outer", "-o"
    assert "No one type" not in cli(*command, "out.xlsx").err
    assert [list(row.values())[3:7] for row in read_back("out.xlsx")] == [*rows, [None] * 4]
    assert "No one type fits all values of 'mixed'" in cli(*command, "out.parquet").err
    table = pq.read_table("out.parquet").to_pydict()
    assert table["amount"] == [1, 2.5, None, None] and table["when"][1] == MOMENT
    assert table["mixed"] == ["1", "n/a", "2024-02-29", None]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_data_frames_are_joined_and_cleaned(kind):
    left = kind(
        {
            "id": ["p", "q", "r"],
            "name": ["Ada Okafor", "Okafor, Ada", "Bo Ek"],
            "day": [None, DAY, None],
            "price": [Decimal("1.50"), None, None],
            "tags": [None, ["a"], []],
        }
    )
    right = kind({"who": ["ada okafor", "Cy"], "n": [1, 2]})
    options = {"metric": "tfidf", "text": [["name"], ["who"]]}
    joined = match(left, right, **options, one_to_one=True, join="outer").to_pydict()
    assert list(joined)[:5] == ["id_a", "id_b", "similarity", "index_a", "index_b"]
    assert joined["id_a"] == ["p", "q", "r", None] and joined["index_b"] == [0, None, None, 1]
    assert joined["day"] == [None, DAY, None, None] and joined["n"] == [1, None, None, 2]
    result = clean(left, metric="tfidf", text="name", fill=True)
    assert result.kept.to_pylist()[0] == {
        "id": "p",
        "name": "Ada Okafor",
        "day": DAY,
        "price": Decimal("1.50"),
        "tags": ["a"],
    }
    assert result.removed.drop(["similarity"]).to_pylist() == [
        {"id": "q", "kept_id": "p", "index": 1, "kept_index": 0}
    ]
    both = clean(left, right, **options, fill=True).kept.to_pydict()
    assert both["name"][-1] == "Cy" and both["n"] == [1, None, None, 2]


@pytest.mark.filterwarnings("ignore:No one type fits")
def test_the_removed_rows_of_two_tables_say_where_their_twins_are():
    first = pa.table({"id": [7, 8], "name": ["Ann", "Bob"], "n": [1, 3]})
    second = pa.table({"id": ["x", "y", "z"], "name": ["Bo", "Cy", "ann"], "n": [2, 2, 2]})
    removed = clean(first, second, text="name", max_distance=1, keep="max:n").removed
    assert list(removed.to_pydict().items()) == [
        ("id", ["7", "x"]),
        ("kept_id", ["z", "8"]),
        ("distance", [0, 1]),
        ("kept_in", ["other", "table"]),
        ("index", [0, 0]),
        ("kept_index", [2, 1]),
    ]


def test_show_gives_a_program_types_or_text_by_the_metric():
    table = pa.table({"name": ["Ann", "ann"], "day": [None, DAY], "n": [None, 2]})
    for metric, expected in ("tfidf", [None, DAY, None, 2]), (None, ["", "2024-02-29", "", "2"]):
        [link] = match(table, text="name", metric=metric, show=True).to_pylist()
        assert list(link.values())[-4:] == expected


def test_lists_are_joined_and_cleaned():
    joined = match(["Ann", "Bo"], ["Cy", "bo"], join="outer").to_pydict()
    assert (joined["text_a"], joined["text_b"]) == (["Ann", "Bo", None], [None, "bo", "Cy"])
    kept = clean({"x": "Ann", "y": "ANN", "z": "Bo"}).kept.to_pydict()
    assert kept == {"id": ["x", "z"], "text": ["Ann", "Bo"]}
    assert not len(clean([]).kept) and not len(match([], [], join="outer"))


def test_a_clean_csv_keeps_the_bytes_of_all_that_is_not_filled(cli):
    lines = [
        "id;name;phone;note;seen\r\n",
        '1;"Zoë"; ;"a\r\nb";2020-01-01\r\n',
        "2;Bo ;=1;  x;\r\n",
        '3;zoe;"+49 (1); ""2""";c;2021-01-01\r\n',
        ";ZOE;3;;2022-01-01\r\n",
        "5;Cy\r\n",
        "6;cy;;é\r\n",
    ]
    Path("t.csv").write_bytes("".join(lines).encode("cp1252"))

    def cleaned(*options):
        run = cli("match", "t.csv", *EXACT, "--encoding", "cp1252", "--clean", "c.csv", *options)
        return run, Path("c.csv").read_bytes().decode("cp1252")

    run, text = cleaned()
    assert (
        text == "".join(lines[n] for n in (0, 1, 2, 5)) and "Removed 3 (50.0%), kept 3." in run.err
    )
    assert run.rows == [["1", "3", "0", "a"], ["1", "4", "0", "a"], ["5", "6", "0", "a"]]
    run, text = cleaned("--fill")
    filled = '1;"Zoë";"+49 (1); ""2""";"a\r\nb";2020-01-01\r\n'
    assert text == lines[0] + filled + lines[2] + "5;Cy;;é\r\n" and "Filled 2 blanks" in run.err
    run, text = cleaned("--fill", "--keep", "max:seen")
    assert text == lines[0] + lines[2] + ";ZOE;3;c;2022-01-01\r\n5;Cy;;é\r\n"
    assert run.rows[0] == ["1", "4", "0", "b"]


@pytest.mark.parametrize("layout", ["%s\n%s\n%s\n", "[%s,\n %s,\n %s]\n"])
def test_clean_json_keeps_the_bytes_of_all_that_is_not_filled(cli, layout):
    other = '{"name" : "B\\u00f6", "a": null}'
    first = '{ "name": "Ann", "n": 1.10, "a": null, "z": 0, "in": {"a": null} }'
    name = "t.json" if layout[0] == "[" else "t.jsonl"
    Path(name).write_text(layout % (first, other, '{"name":"ann","a":[1,{}],"z":5,"new":"é"}'))
    cli("match", name, *EXACT, "--clean", f"c{name}", "--fill")
    filled = '{ "name": "Ann", "n": 1.10, "a": [1,{}], "z": 0, "in": {"a": null},"new":"é" }'
    text = Path(f"c{name}").read_text()
    assert filled in text and other in text and "ann" not in text
    assert len(json.loads(text) if layout[0] == "[" else text.splitlines()) == 2


def test_a_clean_workbook_keeps_its_title_and_other_sheets(cli):
    write_sheet("t.xlsx", ["Members"], [], ["name", "n", "day"], ["Ann", 1], ["ann", 2, DAY])
    cli("match", "t.xlsx", *EXACT, "--clean", "c.xlsx", "--fill")
    first, notes = ([*sheet.values] for sheet in openpyxl.load_workbook("c.xlsx"))
    assert first[0][0] == "Members" and first[3:] == [("Ann", 1, datetime.datetime(2024, 2, 29))]
    assert notes == [("untouched",)]


def test_blanks_are_filled_across_files_and_formats(cli):
    Path("t").mkdir()
    Path("t/1.csv").write_text("name,n\nBo,\nbo,\nAnn,\n")
    Path("t/2.csv").write_text("name,n\nCy,\nann,1\ncy,2\n")
    cli("match", "t", *EXACT, "--clean", "c.csv", "--fill")
    assert Path("c.csv").read_text() == "name,n\nBo,\nAnn,1\nCy,2\n"
    with closing(sqlite3.connect("t.db")) as database:
        database.executescript(
            "CREATE TABLE t (name, n); INSERT INTO t VALUES ('bo', 3), ('Di', NULL)"
        )
    cli("match", "c.csv", "t.db", *EXACT, "--clean", "d.csv", "--fill")
    assert Path("d.csv").read_text().split() == ["name,n", "Bo,3", "Ann,1", "Cy,2", "Di,"]


def test_two_tables_are_cleaned_into_one_under_the_firsts_names(cli, two_tables):
    run = cli(*two_tables, "--clean", "c.csv", "--fill")
    assert Path("c.csv").read_text().splitlines() == [
        "id,name,City,similarity,total",
        "1,Ann,Bonn,x,",
        "2,Bo,Ulm,,",
        "3,Cy,Oslo,z,2",
        "7,Di,Rome,,1",
    ]
    assert "Rows of the same table were not compared" in run.err
    run = cli(*two_tables, "--clean", "c.csv", "--one-to-one")
    assert run.rows == [["3", "8", "1.000000"]] and "9,CY,Bern" in Path("c.csv").read_text()


def test_a_list_of_lines_is_cleaned_into_the_other_tables_column(cli):
    Path("a.csv").write_text("name\nAnn\n"), Path("b.txt").write_text("ann\nBo\n")
    cli("match", "a.csv", "b.txt", "--clean", "c.csv")
    assert Path("c.csv").read_text() == "name\nAnn\nBo\n"


def test_a_column_is_not_lost_to_one_that_takes_its_name():
    first, second = pa.table({"name": ["Ann"]}), pa.table({"who": ["Bo"], "name": ["a note"]})
    table = clean(first, second, text=[["name"], ["who"]]).kept
    assert table.to_pydict() == {"name": ["Ann", "Bo"], "name_b": [None, "a note"]}


def test_the_longest_can_be_kept():
    kept = clean(["Acme Tools", "Bo", "Acme Tools Ltd"], metric="tfidf", keep="longest").kept
    assert kept["text"].to_pylist() == ["Bo", "Acme Tools Ltd"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--best", "--one-to-one"], "not both"),
        (["--fill"], "--fill is for the table that --clean writes"),
        (["--keep", "longest"], "--keep is for the table that --clean writes"),
        (["--clean", "a.csv"], "is an input"),
        (["--clean", "c.csv", "-o", "c.csv"], "Give each its own file"),
        (["--clean", "c.csv", "--keep", "newest"], "as in max:FIELD"),
        (["--within", "City,name", "--within", "city"], "as many fields"),
    ],
)
def test_options_that_do_not_fit_are_refused_and_nothing_is_written(
    cli, two_tables, options, message
):
    assert message in cli(*two_tables, *options, code=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "b.csv"]


def test_a_wrong_join_is_refused_in_python():
    with pytest.raises(openlsh.OpenLSHError, match="left or outer"):
        match(["a"], ["a"], join="inner")
