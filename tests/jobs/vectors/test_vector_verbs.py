"""``vectors dedup`` and ``groups``, ``--against``, and folders of shards."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import jsonl
from made_up import flipped, random_codes

from openlsh import OpenLSHError, OpenLSHWarning, vectors
from openlsh._io.readers.vectors import arrays

# b repeats a, and d repeats c.
ROWS = [[1.0, 0, 0, 0.5], [2, 0.1, 0, 1], [0, 1, -1, 0], [0, 3, -3, 0.1], [0, 0, 0, -1]]
KEEP = [True, False, True, False, True]
NAMES = list("abcde")
COSINE = "--threshold", 0.95
TABLE = pa.table(
    {
        "id": NAMES,
        "text": [f"the text {name}" for name in NAMES],
        "score": [1, 2, 4, 3, 0],
        "lang": ["en", "en", "en", "de", "en"],
        "embedding": pa.array(ROWS, pa.list_(pa.float32())),
    }
)


def planted(count, dimensions=16, seed=0):
    """Vectors in chains of near copies, so that a match is not transitive."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((count, dimensions))
    for row in range(count // 2, count):
        rows[row] = rows[rng.integers(row)] + 0.25 * rng.standard_normal(dimensions)
    return rng.permutation(rows).astype(np.float32)


def cosines(a, b):
    a, b = (rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True) for rows in (a, b))
    return a @ b.T


def greedy(matches, order=None):
    keep = np.zeros(len(matches), bool)
    for row in range(len(matches)) if order is None else order:
        keep[row] = not matches[row, keep].any()
    return keep


def test_dedup_is_the_greedy_choice_and_names_kept_twins():
    rows = planted(400)
    scores = cosines(rows, rows)
    result = vectors.dedup(rows, threshold=0.95, recall=1)
    assert result.keep.tolist() == greedy(scores >= 0.95).tolist()
    gone, twins = (result.removed[name].to_numpy() for name in ("index", "kept_index"))
    assert 50 < len(gone) == result.stats.removed and result.keep[twins].all()
    assert np.allclose(result.removed["similarity"], scores[gone, twins])
    assert result.copies.sum() == result.stats.read == 400


def test_groups_are_the_connected_rows():
    rows = planted(300)
    reach = cosines(rows, rows) >= 0.95
    for _ in range(6):
        reach = reach @ reach
    table = vectors.groups(rows, threshold=0.95, recall=1).to_pandas()
    found = {frozenset(group["index"]) for _, group in table.groupby("group")}
    assert found == {frozenset(np.flatnonzero(row)) for row in reach if row.sum() > 1}


def test_codes_against_a_reference():
    codes = random_codes(6, 64)
    rows = np.vstack([codes[:3], flipped(codes[:1], 2), flipped(codes[5:], 3)])
    result = vectors.dedup(rows, radius=3, against=codes[4:], ids=NAMES)
    assert result.removed.select(["id", "kept_id", "distance", "kept_in"]).to_pylist() == [
        {"id": "d", "kept_id": "a", "distance": 2, "kept_in": "input"},
        {"id": "e", "kept_id": "1", "distance": 3, "kept_in": "reference"},
    ]
    assert vectors.hamming_pairs(rows, radius=3, against=codes[4:]).to_pylist() == [
        {"id_a": 4, "id_b": 1, "distance": 3, "index_a": 4, "index_b": 1}
    ]
    assert vectors.groups(rows, radius=3)["id"].to_pylist() == [0, 3]


def test_pairs_against_a_reference_are_only_those_across():
    rows = planted(300)
    found = vectors.cosine_pairs(rows[:200], threshold=0.95, against=rows[200:].astype(float))
    wanted = np.argwhere(cosines(rows[:200], rows[200:]) >= 0.95)
    assert np.array_equal(np.c_[found["index_a"], found["index_b"]], wanted) and len(wanted) > 20
    several = vectors.cosine_pairs(rows[:200], threshold=0.95, against=np.split(rows[200:], 2))
    assert several.drop_columns("id_b") == found.drop_columns("id_b")
    with pytest.raises(OpenLSHError, match="against have 3 values, but the first of rows have 16"):
        vectors.dedup(rows, threshold=0.9, against=rows[:, :3])


@pytest.mark.parametrize("convert", [lambda table: table, pa.Table.to_pandas])
def test_a_table_in_python(convert):
    table = convert(TABLE)
    assert vectors.dedup(table, threshold=0.95).removed["id"].to_pylist() == ["b", "d"]
    result = vectors.dedup(table, threshold=0.95, keep="max:score", within="lang", id="text")
    assert result.removed["id"].to_pylist() == ["the text a"]
    assert vectors.cosine_pairs(table, threshold=0.95)["id_b"].to_pylist() == ["b", "d"]


def test_a_frame_of_numbers_is_still_an_array_for_pairs():
    frame = pd.DataFrame({"id": [9, 0], "x": [1, 1]})
    assert not vectors.cosine_pairs(frame, threshold=0.9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"threshold": 0.9, "radius": 3},
        {"threshold": 0.9, "keep": "longest"},
        {"threshold": 0.9, "keep": "max:score"},
        {"threshold": 0.9, "within": "lang"},
        {"threshold": 0.9, "ids": [1]},
    ],
    ids=str,
)
def test_options_that_cannot_apply_are_refused(options):
    with pytest.raises(OpenLSHError, match=r"`radius`|`keep`|`within`|ids"):
        vectors.dedup(ROWS, **options)


@pytest.mark.parametrize(
    "rows",
    [
        [None, [1, 2], [], [2, 4], None],
        pd.Series([np.nan, [1, 2], [], [2, 4], None]),
        pa.array([None, [1, 2], [], [2, 4], None]),
        pa.table({"v": [None, [1, 2], [], [2, 4], [None, None]]}),
        pa.table({"x": [None, 1, None, 2, None], "y": [None, 2, None, 4, None]}),
        np.array([[np.nan] * 2, [1, 2], [np.nan] * 2, [2, 4], [np.nan] * 2]),
    ],
    ids=range(6),
)
def test_rows_without_values_are_kept(rows):
    with pytest.warns(OpenLSHWarning, match="3 rows without values"):
        result = vectors.dedup(rows, threshold=0.9)
    assert result.keep.tolist() == [True, True, True, False, True] and result.stats.blank == 3


def test_a_missing_code_is_not_the_code_of_zeros():
    with pytest.warns(OpenLSHWarning, match="without values"):
        result = vectors.dedup([None, bytes(8), None, bytes(8), b""], radius=2)
    assert result.keep.tolist() == [True, True, True, False, True] and result.stats.blank == 3


def lines(template, *, between=","):
    rows = [between.join(f"{value:.2f}" for value in row) for row in ROWS]
    return [template.format(name, row) for name, row in zip(NAMES, rows, strict=True)]


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("name", "top", "rows", "encoding"),
    [
        ("v.csv", "# mine\r\nid,x1,x2,x3,x4,note\r\n", lines('{},{},"a\nb"\r\n'), "utf-8-sig"),
        ("v.csv", "", lines("{1}\n"), "utf-8"),
        ("v.csv", "wört;v\n", lines("{}é;[{}]\n"), "utf-16"),
        ("v.tsv.gz", "", lines("{}\t{}\n", between="\t"), "utf-8"),
        ("glove.txt", "", lines('"{}  {}\n', between=" "), "utf-8"),
        ("w.vec", "COUNT 4\n", lines("{} {} \n", between=" "), "utf-8"),
        ("v.jsonl", "", lines('{{ "k": "{}\\u00e9", "v": [{}], "n": 1.50 }}\n'), "utf-8"),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_kept_lines_keep_their_bytes(cli, name, top, rows, encoding, piped):
    def content(rows):
        return (top.replace("COUNT", str(len(rows))) + "".join(rows)).encode(encoding)

    Path(name).write_bytes(data := (gzip.compress if ".gz" in name else bytes)(content(rows)))
    if piped:
        written = cli("vectors", "dedup", *COSINE, stdin=data).out
    else:
        cli("vectors", "dedup", name, *COSINE, "-o", f"kept-{name}")
        written = (gzip.decompress if ".gz" in name else bytes)(Path(f"kept-{name}").read_bytes())
    assert written == content(rows[::2])


def test_a_json_array_stays_one(cli):
    Path("v.json").write_text(json.dumps(TABLE.to_pylist(), indent=1))
    assert json.loads(cli("vectors", "dedup", "v.json", *COSINE).out) == TABLE.to_pylist()[::2]


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f8", "i1"])
@pytest.mark.parametrize("order", "CF")
def test_an_array_keeps_its_type(cli, dtype, order, monkeypatch):
    monkeypatch.setattr(arrays, "_MOST_ROWS", 2)
    np.save("v.npy", array := (np.array(ROWS) * 10).astype(dtype, order=order))
    cli("vectors", "dedup", "v.npy", *COSINE, "-o", "kept.npy", "--removed", "gone.csv")
    piped = cli("vectors", "dedup", *COSINE, stdin=gzip.compress(Path("v.npy").read_bytes())).out
    assert piped == Path("kept.npy").read_bytes()
    kept = np.load("kept.npy")
    assert kept.dtype == array.dtype and np.array_equal(kept, array[KEEP])
    assert pd.read_csv("gone.csv")[["id", "kept_id"]].to_numpy().tolist() == [[1, 0], [3, 2]]


def test_an_array_with_a_gap_is_read_in_batches(cli):
    np.save("v.npy", [[np.nan] * 4, *ROWS])
    run = cli("vectors", "dedup", "v.npy", *COSINE, "-o", "kept.npy")
    assert "1 row without values" in run.err
    assert np.load("kept.npy")[1:].tolist() == ROWS[::2]


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_a_table_keeps_all_its_columns(cli, suffix):
    from pyarrow import feather

    write, read = pq.write_table, pq.read_table
    if suffix == "feather":
        write, read = feather.write_feather, feather.read_table
    write(TABLE.replace_schema_metadata({"a": "b"}), f"v.{suffix}")
    cli("vectors", "dedup", f"v.{suffix}", *COSINE, "-o", f"kept.{suffix}")
    kept = read(f"kept.{suffix}")
    assert kept.equals(TABLE.filter(KEEP)) and kept.schema.metadata == {b"a": b"b"}


def write_table(name, table=TABLE):
    if name.endswith("parquet"):
        pq.write_table(table, name)
    elif name.endswith("jsonl"):
        Path(name).write_bytes(jsonl(*table.to_pylist()))
    else:
        pd.DataFrame(table.to_pylist(), columns=table.column_names).to_csv(name, index=False)
    return name


def read_table(name):
    if name.endswith("jsonl"):
        return pd.DataFrame(map(json.loads, Path(name).read_text().splitlines()))
    return pd.read_parquet(name) if name.endswith("parquet") else pd.read_csv(name)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_keep_within_mark_and_copies(cli, suffix):
    name, kept = write_table(f"v.{suffix}"), f"kept.{suffix}"

    def dedup(*options, code=0):
        cli("vectors", "dedup", name, *COSINE, "-o", kept, *options, code=code)
        return read_table(kept)

    assert dedup("--keep", "max:score")["id"].tolist() == ["b", "c", "e"]
    assert dedup("--within", "lang", "--fail-on-match", code=3)["id"].tolist() == list("acde")
    marked = dedup("--mark", "twin", "--copies", "n")
    assert marked["twin"].fillna("").tolist() == ["", "a", "", "c", ""]
    assert marked["n"].tolist() == [2, 0, 2, 0, 1]
    assert len(dedup("--within", "id", "--fail-on-match")) == 5
    assert (
        "no field 'nope'" in cli("vectors", "dedup", name, *COSINE, "--within", "nope", code=1).err
    )


def test_a_score_is_no_dimension(cli):
    Path("v.csv").write_text("x,y,score\n1,2,900\n2,4,1000\n-1,2,800\n")
    run = cli("vectors", "dedup", "v.csv", *COSINE, "--keep", "max:score")
    assert run.out == b"x,y,score\n2,4,1000\n-1,2,800\n"


@pytest.mark.parametrize("limit", [COSINE, ("--radius", 3)])
@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_other_numbers_are_not_guessed_to_be_vectors(cli, suffix, limit):
    name = write_table(f"v.{suffix}", TABLE.drop_columns("embedding"))
    assert "Name them with --column" in cli("vectors", "dedup", name, *limit, code=1).err


def test_numeric_ids_are_not_guessed_to_be_values(cli):
    rows = b"9041,0.5,0.1\n7310,-0.5,0.1\n"
    assert "only integers" in cli("vectors", "dedup", *COSINE, stdin=rows, code=1).err
    assert cli("vectors", "dedup", *COSINE, "--id", 1, stdin=rows).out == rows


def test_a_field_that_only_later_records_have(cli):
    rows = jsonl(*[{"text": "x"}] * 150, {"v": [1, 2]}, {"v": [2, 4]})
    run = cli("vectors", "dedup", *COSINE, "--column", "v", stdin=rows)
    assert run.out.splitlines() == rows.splitlines()[:-1]
    assert (
        "Set --column" in cli("vectors", "dedup", *COSINE, "--column", "w", stdin=rows, code=1).err
    )


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_null_embeddings_cost_no_row(cli, suffix):
    """They are most of one shard, and all of another."""
    Path("in").mkdir()
    for number, column in enumerate([[None] * 3, [None, []] * 150 + ROWS]):
        ids = [f"{number}-{row}" for row in range(len(column))]
        write_table(
            f"in/{number}.{suffix}",
            pa.table({"id": ids, "year": [2020] * len(ids), "embedding": column}),
        )
    run = cli("vectors", "dedup", "in", *COSINE, "-o", "out/")
    assert "303 blank" in run.err and "Removed 2 " in run.err
    assert [len(read_table(f"out/{n}.{suffix}")) for n in range(2)] == [3, 303]


@pytest.mark.parametrize("suffix", ["npy", "parquet", "jsonl", "json", "csv", "vec"])
def test_shards_are_mirrored_or_joined_and_may_be_emptied(cli, suffix):
    Path("in/old").mkdir(parents=True)
    for name, rows in ("a", ROWS[:3]), ("b", ROWS[3:4]), ("c", ROWS[4:]), ("old/d", [[1, 1, 1, 1]]):
        path = f"in/{name}.{suffix}"
        if suffix == "npy":
            np.save(path, np.array(rows, np.float32 if name == "a" else float))
        elif suffix == "vec":
            words = (f"{name}{n} {' '.join(map(str, row))}\n" for n, row in enumerate(rows))
            Path(path).write_text(f"{len(rows)} 4\n{''.join(words)}")
        elif suffix == "json":
            Path(path).write_text(json.dumps([{"v": row} for row in rows]))
        else:
            write_table(path, pa.table({"v": pa.array(rows, pa.list_(pa.float64()))}))
    Path("in/README.md").write_text("About these.")
    Path("in/config.json").write_text('{"model": "mine", "dimensions": 4}')
    options = "in", "--exclude", "old", *COSINE
    cli("vectors", "dedup", *options, "-o", "out/", "--removed", "gone.csv", "--stats", "s.json")
    first = 0 if suffix == "npy" else 1
    ids = (
        ["a1", "b0"]
        if suffix == "vec"
        else [f"in/a.{suffix}:{first + 1}", f"in/b.{suffix}:{first}"]
    )
    assert pd.read_csv("gone.csv")["id"].tolist() == ids
    assert [file["kept"] for file in json.loads(Path("s.json").read_text())["files"]] == [2, 0, 1]
    assert sorted(path.stem for path in Path("out").iterdir()) == ["a", "b", "c"]
    cli("vectors", "dedup", *options, "-o", f"all.{suffix}")
    for name, count in ("out", 3), (f"out/b.{suffix}", 0), (f"all.{suffix}", 3):
        assert f"Read {count} rows. Found 0 " in cli("vectors", "groups", name, *COSINE).err
    if suffix == "vec":
        assert Path("all.vec").read_text().startswith("3 4\n")
        assert Path("out/b.vec").read_text() == "0 4\n"
    if suffix == "npy":
        assert np.load("out/b.npy").shape == (0, 4) and np.load("all.npy").tolist() == ROWS[::2]


def test_nulls_among_arrays_of_a_fixed_size(cli):
    """pyarrow cannot read such a file by itself."""
    polars = pytest.importorskip("polars")
    column = polars.Series([*ROWS * 30, None, ROWS[0], None], dtype=polars.Array(polars.Float32, 4))
    frame = polars.DataFrame({"v": column}).with_row_index("id")
    frame = frame.with_columns(
        at=polars.datetime(2020, 1, 1, time_zone="Asia/Tokyo"),
        kind=polars.lit("a", polars.Categorical),
    )
    frame.write_parquet("v.parquet")
    cli("vectors", "dedup", "v.parquet", *COSINE, "-o", "kept.parquet")
    kept = polars.read_parquet("kept.parquet")
    assert kept.schema == frame.schema and kept.equals(frame[[0, 2, 4, 150, 152]])


def test_shards_of_different_widths_are_refused(cli):
    np.save("a.npy", ROWS), np.save("b.npy", np.ones((2, 3)))
    run = cli("vectors", "dedup", "*.npy", *COSINE, "-o", "out/", code=1)
    assert "b.npy have 3 values, but the first of a.npy have 4" in run.err
    assert not Path("out").exists()


def test_bytes_that_look_like_bits_at_first(cli):
    codes = np.zeros((3, 64), np.uint8)
    codes[0, 0], codes[2, 0] = 1, 255
    pq.write_table(pa.table({"code": list(codes[:2])}), "a.parquet")
    pq.write_table(pa.table({"code": list(codes[2:])}), "b.parquet")
    for names in ("a.parquet", "b.parquet"), ("b.parquet", "a.parquet"):
        rows = cli("vectors", "pairs", *names, "--radius", 8).rows
        assert sorted(row[2] for row in rows) == ["1", "7", "8"]


def test_a_reference_of_another_format(cli):
    write_table("v.parquet")
    np.save("test.npy", [[0, 1, -1, 0.05], [1, 1, 1, 1], [0, 1, -1, 0.06]])
    options = "v.parquet", *COSINE, "--column", "embedding", "--against", "test.npy"
    run = cli("vectors", "dedup", *options, "-o", "kept.jsonl", "--removed", "r.csv", "--locate")
    assert read_table("kept.jsonl")["id"].tolist() == ["a", "e"]
    assert pd.read_csv("r.csv")["kept_file"].tolist() == ["v.parquet", "test.npy", "test.npy"]
    pairs = cli("vectors", "pairs", *options)
    assert [row[:2] for row in pairs.rows] == [[a, f"test.npy:{b}"] for a in "cd" for b in (0, 2)]
    assert all("Hit in test.npy: 2 of 3 rows" in each.err for each in (run, pairs))
    assert "also in" in cli("vectors", "pairs", "test.npy", *options[1:], code=2).err


def test_conversions_keep_numbers_and_lose_no_column(cli):
    np.save("v.npy", np.array(ROWS, np.float32))
    Path("v.txt").write_text("".join(lines("{} {}\n", between=" ")))
    cli("vectors", "dedup", "v.npy", *COSINE, "-o", "a.parquet", "--mark", "twin")
    assert pq.read_table("a.parquet")["twin"].to_pylist() == [None, 0, None, 2, None]
    assert pq.read_schema("a.parquet").types[0].value_type == pa.float32()
    cli("vectors", "dedup", write_table("v.csv"), *COSINE, "-o", "b.parquet")
    assert pq.read_table("b.parquet")["embedding"].to_pylist() == ROWS[::2]
    for name, options in (
        ("v.csv", ["-o", "x.npy"]),
        ("v.csv", ["-o", "x.txt"]),
        ("v.npy", ["-o", "x.vec"]),
        ("v.npy", ["-o", "x.npy", "--mark", "twin"]),
        ("v.txt", ["-o", "x.txt", "--mark", "twin"]),
    ):
        assert "--output" in cli("vectors", "dedup", name, *COSINE, *options, code=2).err
    assert not list(Path().glob("x.*"))


@pytest.mark.parametrize("bad", [[1.0, float("inf"), 0, 0], [1.0, 2]])
@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_a_broken_row_is_an_error_or_is_skipped(cli, suffix, bad):
    name = write_table(f"v.{suffix}", pa.table({"v": [ROWS[0], bad, *ROWS[1:]]}))
    place = {"parquet": "row 2", "jsonl": "line 2", "csv": "line 3"}[suffix]
    assert f"{name}, {place}:" in cli("vectors", "groups", name, *COSINE, code=1).err
    run = cli("vectors", "groups", name, *COSINE, "--skip-bad")
    assert run.rows == [["1", "1"], ["1", "3"], ["2", "4"], ["2", "5"]]
    cli("vectors", "dedup", name, *COSINE, "--skip-bad", "-o", f"kept.{suffix}")
    assert len(read_table(f"kept.{suffix}")) == 3


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_a_limit_of_memory_changes_no_byte(cli, suffix):
    rows = planted(3000, 256)
    np.save("v.npy", rows)
    pq.write_table(pa.table({"n": range(3000), "v": list(rows)}), "v.parquet")
    options = "vectors", "dedup", f"v.{suffix}", *COSINE
    limited = cli(*options, "--memory", "100MB", "--work-dir", "work", "--workers", 1)
    assert "Spilled" in limited.err and not Path("work").exists()
    assert limited.out == cli(*options).out and len(limited.out) < 0.8 * rows.nbytes


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
@pytest.mark.parametrize(
    ("fields", "options", "expected"),
    [
        (["source", "title"], [], [["b", "a"], ["d", "c"]]),
        (["body", "title"], [], [["b", "a"], ["d", "c"]]),
        (["source", "body"], [], [["2", "1"], ["4", "3"]]),
        (["source", "title"], ["--id", "source"], [["web", "web"]] * 2),
    ],
)
def test_categories_and_documents_are_not_taken_for_ids(cli, suffix, fields, options, expected):
    bodies = [f"{name} {'word ' * 50}" for name in NAMES]
    table = pa.table({"source": ["web"] * 5, "body": bodies, "title": NAMES, "embedding": ROWS})
    name = write_table(f"v.{suffix}", table.select([*fields, "embedding"]))
    cli("vectors", "dedup", name, *COSINE, *options, "-o", f"kept.{suffix}", "--removed", "r.csv")
    assert pd.read_csv("r.csv", dtype=str)[["id", "kept_id"]].to_numpy().tolist() == expected


def test_the_summary_of_marks_against_very_many_references(cli):
    write_table("v.parquet")
    for number in range(60):
        np.save(f"test{number}.npy", [ROWS[0]])
    against = [f"--against=test{number}.npy" for number in range(60)]
    options = *COSINE, "--column", "embedding", "--mark", "twin", "-o", "marked.jsonl"
    said = cli("vectors", "dedup", "v.parquet", *options, *against).err
    assert "Marked 3 (60.0%), left unmarked 2. 2 of the marked match the reference." in said
    assert said.count("Hit in") == 50 and "Hit in 11 more: 11 of 11 rows" in said
