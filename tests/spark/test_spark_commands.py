"""With --engine spark, the commands write the local engine's bytes.

They run in this process, through the private `app`, so that they share one cluster. A patch makes
the sorted partitions small enough for these inputs to fill several.
"""

import bz2
import datetime
import gzip
import json
import os
import re
import shlex
import subprocess
import warnings
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import OPENLSH, ROOT, jsonl, span
from doc_examples import LOCAL_COMMAND, blocks
from spark_fixtures import CLUSTER

from openlsh import OpenLSHError
from openlsh._base.errors import UsageError
from openlsh._cli import app
from openlsh._cli.console import show_warning
from openlsh._io.streams.compression import zstd


@pytest.fixture
def run(cluster, tmp_path, monkeypatch, capsysbinary):
    """Runs a command in this process, and so on the shared cluster. Gives stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("openlsh._spark.writing.SORTED_PARTITION_BYTES", 1 << 20)

    def run(*arguments, engine="spark"):
        with warnings.catch_warnings():
            warnings.simplefilter("always", category=UserWarning)
            warnings.showwarning = show_warning
            app([*map(str, arguments), "--engine", engine], standalone_mode=False)
        out, err = capsysbinary.readouterr()
        return out, re.sub(r"Took .* s\.|Hit in .*\n", "", err.decode())  # Spark counts no hits.

    return run


@pytest.fixture
def same(run):
    """Runs a command on both engines, and compares what they print and the files named."""

    def same(*arguments, files=()):
        outcomes = []
        for engine in "local", "spark":
            printed = run(*arguments, engine=engine)
            read = (pq.read_table(f) if "parquet" in f else Path(f).read_bytes() for f in files)
            outcomes.append((*printed, *read))
        for local, spark in zip(*outcomes, strict=True):
            if isinstance(local, pa.Table):  # Dictionaries may differ in their unused values.
                local, spark = ((table.schema, table.to_pydict()) for table in (local, spark))
            assert spark == local
        return outcomes[0]

    return same


def test_real_files_in_many_splits(same, shared):
    packed = shared / "data/tweets-gop-debate/tweets-gop-debate.jsonl.gz"
    lines = gzip.decompress(packed.read_bytes()).splitlines(keepends=True)
    Path("in [1]/deep").mkdir(parents=True)
    Path("in [1]/a b%20.jsonl").write_bytes(b"".join(lines[:10_000]) + b"{\n" + lines[0])
    Path("in [1]/deep/c.jsonl.gz").write_bytes(gzip.compress(b"".join(lines[10_000:-200])))
    Path("in [1]/deep/d.jsonl.bz2").write_bytes(bz2.compress(b"".join(lines[-200:-100])))
    Path("in [1]/deep/e.ndjson").write_bytes(b"".join(lines[-100:]))
    Path("in [1]/empty.jsonl").touch()
    assert Path("in [1]/a b%20.jsonl").stat().st_size > 1 << 20
    _, summary, *_ = same(
        "dedup", "in [1]", "--skip-bad", "--removed", "r.jsonl", files=["r.jsonl"]
    )
    assert "a b%20.jsonl, line 10001" in summary


def test_zstd_is_read_or_the_lack_of_it_is_named(run, same, cluster):
    Path("a.jsonl.zst").write_bytes(zstd().compress(jsonl("one text", "one text")))
    if cluster.version >= "4.1":
        assert same("pairs", "a.jsonl.zst")[0].count(b"\n") == 2
    else:
        with pytest.raises(OpenLSHError, match=r"cannot read \.zst files.*Unpack them"):
            run("pairs", "a.jsonl.zst")


def chat(question, answer):
    turns = {"system": span(500, 900), "user": question, "assistant": answer}
    return [{"role": role, "content": content} for role, content in turns.items()]


def test_the_users_turns_against_a_reference_without_chats(same):
    chats = [
        chat(span(start, start + 9), span(100 + n * 20, 119 + n * 20))
        for n, start in enumerate([1, 1, 21, 41])
    ]
    chats[1][1]["content"] = [{"type": "text", "text": span(1, 10)}, {"type": "image_url"}]
    Path("chats.jsonl").write_bytes(jsonl(*({"tools": "none", "messages": c} for c in chats)))
    turns = [span(21, 25), span(26, 30)]
    Path("tests.jsonl").write_bytes(jsonl({"turns": turns}))
    kept, summary = same("dedup", "chats.jsonl", "--role", "human", "--against", "tests.jsonl")
    assert [json.loads(line)["messages"] for line in kept.splitlines()] == [chats[0], chats[3]]
    assert "pictures or files" in summary and "the turns of user" in summary


def test_chats_in_parquet_after_a_part_without_rows(run):
    table = pa.table({"messages": [chat(span(n, n + 9), "yes") for n in (1, 21, 1)]})
    Path("in").mkdir()
    pq.write_table(table.slice(0, 0), "in/0.parquet")
    pq.write_table(table, "in/1.parquet")
    pairs, _ = run("pairs", "in")
    assert pairs.splitlines()[1:] == [b"in/1.parquet:1,in/1.parquet:3,1.000000"]


def test_odd_records_against_a_reference(same):
    dated = [
        {"text": span(1, 10), "when": "01/02/2024"},
        {"text": span(1, 10), "when": "02/01/2024", "id": "=1+1"},
        {"text": "half an emoji \ud83d", "when": "01/13/2024", "id": 9007199254740993},
        {"text": "half an emoji \ufffd"},
        {"text": None},
        {"text": span(21, 30)},
        {"text": "the last line has no end"},
    ]
    data = (b"\n" + jsonl(*dated[:2]) + b"[1]\n" + jsonl(*dated[2:])).replace(b"\n", b"\r\n")
    Path("new.jsonl").write_bytes(b"\xef\xbb\xbf" + data.rstrip())
    pq.write_table(pa.table({"body": [span(22, 31), span(22, 31)]}), "old.parquet")
    options = "--shingle", "word:1", "--against", "old.parquet", "--skip-bad"
    *_, removed = same(
        "dedup", "new.jsonl", *options, "--keep", "max:when", "--removed", "r.csv", files=["r.csv"]
    )
    assert b"new.jsonl:1,'=1+1,1.000000,input" in removed
    out, _ = same("pairs", "new.jsonl", *options)
    assert out.count(b"\n") == 3


def test_parquet_keeps_its_types(same):
    table = pa.table(
        {
            "id": pa.array([2**64 - 1, 2, 3], pa.uint64()),
            "post": [
                {"title": "a", "body": b} for b in ("<b>same</b> words", "other", "same words")
            ],
            "at": pa.array([1, 10**9 + 2, 10**18 + 3], pa.timestamp("ns")),
            "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
            "kind": pa.array(["x", "y", None]).dictionary_encode(),
            "tags": pa.array([["a"], [], None], pa.large_list(pa.large_string())),
            "nothing": pa.nulls(3),
        }
    )
    pq.write_table(table, "in.parquet")
    options = "--text", "post.title,post.body", "--html", "--keep", "max:at"
    files = ["out.parquet", "r.parquet"]
    *_, kept, removed = same(
        "dedup", "in.parquet", *options, "-o", files[0], "--removed", files[1], files=files
    )
    assert kept["id"].to_pylist() == [2, 3]
    assert removed["id"].to_pylist() == [2**64 - 1]


def test_the_type_of_ids_does_not_depend_on_what_matched(same):
    ids = {2**64 - 1: "one text", 2: "one text", -3: "something else"}
    Path("in.jsonl").write_bytes(jsonl(*({"id": key, "text": text} for key, text in ids.items())))
    *_, pairs = same("pairs", "in.jsonl", "-o", "out.parquet", files=["out.parquet"])
    assert pairs["id_b"].to_pylist() == ["2"]


def test_urls_and_folders(run, tmp_path):
    Path("in").mkdir()
    for name in "ab":
        Path(f"in/{name}.jsonl").write_bytes(jsonl("one text", f"only in {name * 9}"))
    kept, _ = run("dedup", tmp_path / "in", "--removed", "r.csv", engine="local")
    run("dedup", f"file://{tmp_path}/in/{{a,b}}.jsonl", "-o", "kept/", "--removed", "gone/")
    for part, expected in (
        ("kept/part-0000000.jsonl", kept),
        ("gone/part-0000000.csv", Path("r.csv").read_bytes()),
    ):
        assert Path(part).read_bytes() == expected
        assert sorted(Path(part).parent.glob("[!.]*")) == [
            Path(part).with_name("_SUCCESS"),
            Path(part),
        ]


def mixed_folder():
    for name in "in/a.jsonl", "in/old/b.jsonl", "in/c.bak.jsonl", "elsewhere/d.jsonl":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(jsonl({"id": Path(name).name, "text": "one text"}))
    Path("in/stats.json").write_text('{"rows": 4}')
    Path("in/make.py").write_text("pass")
    return "--exclude", "old", "--exclude", "*.bak.*"


def test_a_folder_with_exclusions_links_and_other_files(same):
    excluding = mixed_folder()
    Path("in/linked").symlink_to("../elsewhere")
    Path("elsewhere/loop").symlink_to("../in")
    pairs, summary = same("pairs", "in", *excluding)
    assert pairs.splitlines()[1:] == [b"a.jsonl,d.jsonl,1.000000"]
    assert "Passed over 2 files" in summary and "stats.json" in summary


def test_a_part_of_the_input_folder_can_be_the_reference(same):
    Path("in/test").mkdir(parents=True)
    for name in "in/a.jsonl", "in/test/b.jsonl":
        Path(name).write_bytes(jsonl({"id": Path(name).stem, "text": "one text"}))
    pairs, _ = same("pairs", "in", "--exclude", "test*", "--against", "in/test")
    assert pairs.splitlines()[1:] == [b"a,b,1.000000"]


def test_a_table_in_parts_has_the_format_of_its_name(run):
    Path("a.jsonl").write_bytes(jsonl("one text", "one text"))
    run("pairs", "a.jsonl", "-o", "pairs.pq/")
    assert pq.read_table("pairs.pq")["id_b"].to_pylist() == [2]
    with pytest.raises(OpenLSHError, match="cannot write arrow in parts"):
        run("pairs", "a.jsonl", "-o", "pairs.feather/")


def test_a_remote_folder_is_read_by_the_same_rules(run, tmp_path):
    excluding, remote = mixed_folder(), f"viewfs://cluster/tests/{tmp_path.name}"
    pairs, summary = run("pairs", f"{remote}/in", f"{remote}/{{else,no}}where", *excluding)
    assert pairs.splitlines()[1:] == [b"a.jsonl,d.jsonl,1.000000"]
    assert "Passed over 2 files" in summary and "stats.json" in summary
    with pytest.raises(OpenLSHError, match=r"no files of a known kind, only 1 \.py"):
        run("pairs", f"{remote}/in", "--exclude", "*.json*")


def test_the_limit_on_memory_reaches_the_tasks(run):
    posts = ROOT / "examples/posts.jsonl"
    out, err = run("dedup", posts, "--memory", "1MB")
    assert out == run("dedup", posts, engine="local")[0]
    assert "From one partition: This run needs at least" in err


def test_no_records(same):
    Path("empty.jsonl").touch()
    assert same("groups", "empty.jsonl")[0] == b"group,id\n"


@pytest.mark.parametrize(
    ("arguments", "usage", "message"),
    [
        ("bad.jsonl -o out.jsonl", False, r"bad.jsonl, line 3: not valid JSON.*`skip_bad`"),
        (
            "a.jsonl cut.jsonl.gz -o out/",
            False,
            "cannot read (.*cut.jsonl.gz|one of the compressed)",
        ),
        ("a.jsonl other.jsonl", False, "other.jsonl has no field 'text'"),
        ("a.jsonl --text body", False, "a.jsonl has no field 'body'"),
        ("a.jsonl --keep max:text", False, "cannot order 'one'"),
        ("missing.jsonl", False, "Cannot read missing.jsonl"),
        ("a.jsonl -o a.jsonl", True, "is an input"),
        ("a.jsonl -o ./", True, "exists"),
        ("a.jsonl -o out.csv", True, "in the input's format"),
        ("a.jsonl --against a.jsonl", True, "also in `against`"),
        ("a.jsonl --report r.html", True, "`report` does not work"),
        ("a.jsonl --exact --threshold 0.8", True, "Leave out `threshold`"),
        ("a.jsonl --exact --workers 1", True, "`workers` does not work"),
        ("array.json", True, "a JSON object on each line"),
        ("a.csv", True, "csv, and neither JSONL nor Parquet"),
        ("a.jsonl --exclude *.jsonl", True, "`exclude` matches every input"),
        ("a.jsonl --move-to gone", True, "`move_to` does not work"),
        ("empty.*", False, "has no document in its 1 file"),
        ("a.jsonl --format arrow", True, "not arrow"),
        ("a.jsonl --role user", False, "`role` is for chats"),
        ("_a.jsonl", True, "would pass over"),
        ("-", True, "standard input"),
        ("a.jsonl --master sc://127.0.0.1:1", True, "Spark Connect is not supported"),
    ],
)
def test_refusals_leave_nothing_behind(run, tmp_path, arguments, usage, message):
    files = {
        "a.jsonl": jsonl("one"),
        "_a.jsonl": jsonl("one"),
        "empty.jsonl": b"\n",
        "bad.jsonl": jsonl("one") + b'\n{"text":\n',
        "cut.jsonl.gz": gzip.compress(jsonl(*map(str, range(999))))[:-99],
        "other.jsonl": jsonl({"body": "one"}),
        "array.json": b'[{"text": "one"}]',
        "a.csv": b"text\none\n",
    }
    for name, data in files.items():
        Path(name).write_bytes(data)
    with pytest.raises(OpenLSHError, match=message) as caught:
        run("dedup", *arguments.split())
    assert isinstance(caught.value, UsageError) == usage
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_the_real_command_prints_only_its_own_words(cluster, cli):
    source = ROOT / "examples/posts.jsonl"
    local = cli("groups", source)
    spark = cli("groups", source, "--engine", "spark", "--master", "local[2]")
    assert spark.out == local.out
    assert spark.err.split("Took")[0] == local.err.split("Took")[0]
    assert len(spark.err.splitlines()) == 3


def test_a_master_needs_the_engine(cli):
    assert "--engine" in cli("pairs", "--master", CLUSTER, code=2).err


@pytest.mark.parametrize(
    ("version", "message"),
    [("3.4.4", "Spark 3.5 or later, and PySpark 3.4.4"), ("4.0.0", "in place of pyspark-client")],
)
def test_a_pyspark_that_cannot_serve_is_named(tmp_path, version, message):
    (tmp_path / "pyspark.py").write_text(f"__version__ = {version!r}")
    command = [*OPENLSH, "pairs", ROOT / "examples/posts.jsonl", "--engine", "spark"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


def test_the_docs_examples_run(run, cluster, monkeypatch):
    monkeypatch.setattr(cluster, "stop", lambda: None)
    Path("examples").symlink_to(ROOT / "examples")
    page = ROOT / "docs/spark.md"
    for line in LOCAL_COMMAND.findall("".join(blocks(page, "sh"))):
        run(*shlex.split(line)[1:])
    for code in blocks(page, "python"):
        exec(code.replace('"examples/', f'"{ROOT}/examples/'), {})


def test_several_files_choose_the_shingle_together(same):
    Path("short.jsonl").write_bytes(jsonl(*(span(n * 9, n * 9 + 5) for n in range(1000))))
    Path("long.jsonl").write_bytes(jsonl(*(span(n * 200, n * 200 + 199) for n in range(1000))))
    assert "on word:5" in same("groups", "short.jsonl", "long.jsonl")[1]


def test_overlap_with_references_of_several_formats(run, same):
    pages = [f"é {span(1, 12)} and {span(40, 47)}", "", {"id": "x", "text": span(21, 30)}, "yes"]
    Path("pages.jsonl").write_bytes(jsonl(*pages))
    Path("a.csv").write_text(f"question,answer\n{span(1, 10)},no\nYes!,no\n{span(60, 70)},no\n")
    pq.write_table(pa.table({"id": [7, 8], "q": [span(21, 33), span(40, 49)]}), "b.parquet")
    references = "--against", "a.csv", "--against", "b.parquet"
    options = *references, "--text", "text", "--text", "question", "--text", "q"
    table, summary = same("overlap", "pages.jsonl", *options)
    _, *rows = (line.split(",") for line in table.decode().splitlines())
    assert [float(row.pop(3)) for row in rows] == pytest.approx([1, 8 / 10, 10 / 13, 1], abs=1e-6)
    assert rows == [
        ["1", "a.csv", "1", "2", "32"],
        ["1", "b.parquet", "8", "45", "76"],
        ["x", "b.parquet", "7", "0", "39"],
        ["4", "a.csv", "2", "0", "3"],
    ]
    assert "a.csv: 2 of 3 items" in summary
    with pytest.raises(SystemExit, match="3"):
        run("overlap", "pages.jsonl", *options, "--fail-on-match", "-o", "out.csv")
    assert Path("out.csv").read_bytes() == table


def test_decontaminate_keeps_the_order_of_many_splits(run, same):
    lines = jsonl(*(span(n * 9, n * 9 + 19) for n in range(12_000))).splitlines(keepends=True)
    Path("in").mkdir()
    Path("in/a.jsonl").write_bytes(b"".join(lines[:50]) + b"\n{\n" + lines[50].rstrip())
    Path("in/b.jsonl").write_bytes(b"".join(lines[51:-100]))
    Path("in/c.jsonl.gz").write_bytes(gzip.compress(b"".join(lines[-100:])))
    assert Path("in/b.jsonl").stat().st_size > 1 << 20
    Path("tests.jsonl").write_bytes(jsonl(*(span(n, n + 9) for n in range(0, 108_000, 200))))
    command = "decontaminate", "in", "--against", "tests.jsonl", "--skip-bad"
    kept, _, removed = same(*command, "--removed", "r.csv", files=["r.csv"])
    assert 10_000 < kept.count(b"\n") < 11_500 and b"in/c.jsonl.gz:" in removed
    run(*command, "-o", "out/")
    parts = sorted(Path("out").glob("part-*.jsonl"))
    assert len(parts) > 3 and b"".join(map(Path.read_bytes, parts)) == kept


def test_one_file_is_copied_from_what_only_hadoop_reads(run, tmp_path):
    lines = (
        jsonl("é", span(1, 9), "x" * (5 << 20), "no end")
        .replace(b"\n", b"\r\n")
        .splitlines(keepends=True)
    )
    Path("in.deflate").write_bytes(zlib.compress(b"\xef\xbb\xbf" + b"".join(lines).rstrip()))
    Path("tests.jsonl").write_bytes(lines.pop(1))
    remote = f"viewfs://cluster/tests/{tmp_path.name}/in.deflate"
    kept, _ = run("decontaminate", remote, "--format", "jsonl", "--against", "tests.jsonl")
    assert kept == b"\xef\xbb\xbf" + b"".join(lines)


def test_decontaminate_parquet_with_some_none_and_all_matching(run, same):
    Path("in").mkdir()
    texts = [span(n * 10, n * 10 + 9) for n in range(6)]
    table = pa.table({"id": pa.array(range(6), pa.uint8()), "text": texts})
    pq.write_table(table[:2], "in/a.parquet")
    pq.write_table(table[2:], "in/b.parquet")
    for name, items in {"some": texts[1:3], "none": [span(100, 120)], "all": texts}.items():
        Path(f"{name}.jsonl").write_bytes(jsonl(*items))
    command, files = ("decontaminate", "in", "--against"), ["out.parquet", "r.parquet"]
    outputs = "-o", files[0], "--removed", files[1]
    *_, kept, removed = same(*command, "some.jsonl", *outputs, files=files)
    assert (kept["id"].to_pylist(), removed["id"].to_pylist()) == ([0, 3, 4, 5], [1, 2])
    run(*command, "none.jsonl", "-o", "none/", "--removed", "r.csv", "--fail-on-match")
    assert pq.read_table("none").to_pydict() == table.to_pydict()
    assert Path("r.csv").read_text() == "id,reference,reference_id,share,start,end\n"
    run(*command, "all.jsonl", "-o", "all/")
    assert pq.read_table("all").to_pydict() == {"id": [], "text": []}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--against blank.jsonl -o out/", "blank.jsonl has 1 item and not one word"),
        ("--against a.jsonl", "also in `against`"),
        ("--against blank.jsonl -o blank.jsonl", "is an input"),
    ],
)
def test_refusals_of_decontaminate_leave_nothing_behind(run, tmp_path, arguments, message):
    files = {"a.jsonl": jsonl("one"), "blank.jsonl": jsonl("...")}
    for name, data in files.items():
        Path(name).write_bytes(data)
    with pytest.raises(OpenLSHError, match=message):
        run("decontaminate", "a.jsonl", *arguments.split())
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    "option",
    ["--locate", "--stats=s.json", "--report=r.html", "--output-format=csv", "--workers=2"],
)
def test_overlap_refuses_an_option_before_spark_starts(pyspark, cli, option):
    posts = ROOT / "examples/posts.jsonl"
    spark = "--engine", "spark", "--master", "nowhere"  # Which would be an error of its own.
    refused = cli("overlap", posts, "--against", "missing.csv", *spark, option, code=2)
    assert f"{option.split('=')[0]} does not work" in refused.err
