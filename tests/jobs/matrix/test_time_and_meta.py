"""A document's time and meta, a stored ttl and ignore, and the campaigns that they find."""

import copy
import json
import pickle
import random
import shutil
import time
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, jsonl, span

import openlsh
from openlsh import Match, Matrix, OpenLSHError
from openlsh.stores import MemoryStore

A, B, C = span(1, 10), span(2, 11), span(101, 110)
MOMENT = datetime(2026, 12, 1, 8, 0, 5, tzinfo=UTC)
WORDS = "--shingle", "word:1"


@pytest.fixture
def matrix():
    return Matrix(shingle="word:1")


@pytest.mark.parametrize(
    "spelling",
    [
        MOMENT,
        MOMENT.astimezone(timezone(timedelta(hours=-7))),
        MOMENT.astimezone().replace(tzinfo=None),
        pd.Timestamp(MOMENT),
        pd.Timestamp(MOMENT.astimezone().replace(tzinfo=None)),
        *("2026-12-01T08:00:05Z", " 2026-12-01 09:00:05.000+01:00", "2026-12-01 01:00:05 -0700"),
        *("2026-12-01 08:00:05 UTC", "Tue Dec 01 08:00:05 +0000 2026"),
        *("Tue, 1 Dec 2026 09:00:05 +0100", "Tue, 01 Dec 2026 08:00:05 GMT"),
        MOMENT.astimezone().strftime("%Y%m%d%H%M%S"),
        *("2026/12/01 08:00:05 UTC", "01.12.2026 09:00:05 +01:00", "Dec 1, 2026 8:00:05 AM UTC"),
        MOMENT.timestamp(),
        *(int(MOMENT.timestamp()) * 1000**unit for unit in range(4)),
        str(int(MOMENT.timestamp())),
    ],
    ids=str,
)
def test_times_as_people_write_them(matrix, spelling):
    before = datetime.now(UTC)
    matrix.add("a", A, time=spelling)
    assert matrix["a"].time == MOMENT and before <= matrix["a"].added_at


@pytest.mark.parametrize(
    "wrong",
    ["01/02/2026", "1 Dec 2026 8:00 IST", "1h", 3600, 46357.3, True, "", date(1969, 1, 1), pd.NaT],
    ids=str,
)
def test_a_doubtful_time_is_refused(matrix, wrong):
    with pytest.raises(OpenLSHError, match="`time` must be a moment"):
        matrix.add("a", A, time=wrong)
    assert not len(matrix)


@pytest.mark.parametrize(
    ("meta", "message"),
    [("ada", "must be a mapping"), ({"a": object()}, "JSON"), ({"a": "x" * 5000}, "4,096 bytes")],
)
def test_a_wrong_meta_is_refused(matrix, meta, message):
    with pytest.raises(OpenLSHError, match=message):
        matrix.add("a", A, meta=meta)
    assert not len(matrix)


def test_a_match_carries_its_time_and_meta_and_is_still_a_pair(matrix):
    meta = {"author": "zoë", "tags": [1, None], "place": {"x": 0.5}}
    matrix.add("a", A, time=MOMENT, meta=meta)
    matches = matrix.add("b", B)
    for [match] in matches, pickle.loads(pickle.dumps(matches)), copy.deepcopy(matches):
        key, similarity = match
        assert match == (key, similarity) == Match("a", 9 / 11)
        assert (match.time, match.meta) == (MOMENT, meta)
    plain = matrix.query(B)[0]
    assert (plain.time, plain.meta) == (matrix["b"].added_at, {}) and matrix["a"].meta == meta


def test_more_counts_what_was_there_at_the_time(matrix):
    answers = [matrix.add(n, A, limit=3) for n in range(60)]
    assert [matches.more for matches in answers] == [max(n - 3, 0) for n in range(60)]
    assert matrix.query(A, limit=5).more == 55 and matrix.query(A).more == 0
    assert pickle.loads(pickle.dumps(matrix.add("new", A))).truncated


def test_groups_are_those_of_the_window_alone(matrix):
    chance, now = random.Random(1), time.time()
    posts = {
        f"{n:03}": (span(start := chance.randrange(900), start + 30), chance.randrange(7200), n % 7)
        for n in range(400)
    }
    for key, (text, age, author) in posts.items():
        matrix.add(key, text, time=now - age, meta={"author": author} if author else None)
    recent = {key: text for key, (text, age, _) in posts.items() if age < 3000}
    table = openlsh.groups(recent, shingle="word:1").to_pandas()
    groups = [sorted(ids) for _, ids in table.groupby("group")["id"]]
    sizes = [len({posts[key][2] for key in ids} - {0}) for ids in groups]
    expected = sorted((-size, ids) for size, ids in zip(sizes, groups, strict=True) if size >= 3)

    found = matrix.groups(since=now - 2999.5, min_size=3, distinct="author").to_pandas()
    listed = [(-rows["size"].iloc[0], list(rows["id"])) for _, rows in found.groupby("group")]
    assert listed == expected and 3 < len(expected) < len(groups)
    for row in found.itertuples():
        stored = matrix[row.id]
        assert (row.time, json.loads(row.meta), row.text) == (stored.time, stored.meta, stored.text)


def test_min_size_alone_keeps_the_plain_table(matrix):
    matrix.add_many({"a": A, "b": A, "c": C, "d": C, "e": C})
    assert matrix.groups(min_size=3).to_pydict() == {"group": [1, 1, 1], "id": ["c", "d", "e"]}
    assert matrix.groups(since=time.time() + 60).num_rows == 0


def test_what_distinct_counts(matrix):
    for n, author in enumerate([42, "42", None, "", "ada"]):
        matrix.add(n, A, meta={"author": author})
    assert matrix.groups(distinct="author")["size"].to_pylist() == [2] * 5
    with pytest.raises(OpenLSHError, match=r"'auther'.*They have .*author"):
        matrix.groups(distinct="auther")


def test_every_writer_applies_a_stored_ttl():
    store = MemoryStore()
    Matrix(store, shingle="word:1", ttl="1h").add("fresh", A, time=time.time() - 3500)
    store.put("default", [next(store.scan("default"))._replace(added_at=1)], [[]])
    writer = Matrix(store)
    assert writer.settings["ttl"] == 3600 and list(writer) == ["fresh"]
    assert not writer.add("b", A) and list(writer) == ["b"]
    assert writer.add("late", A, time=MOMENT - timedelta(days=999)) == [("b", 1)]
    assert writer.add_many(pa.table({"text": [A], "at": ["2020-01-01"]}), time="at") == 1
    assert list(writer) == ["b"]
    assert Matrix(store, ttl=timedelta(minutes=60)).settings == writer.settings
    with pytest.raises(OpenLSHError, match="`ttl` 3600s, not 60s"):
        Matrix(store, ttl=60)


def test_readers_pass_over_what_has_outlived_the_ttl():
    store = MemoryStore()
    matrix = Matrix(store, shingle="word:1", ttl="1h")
    matrix.add_many({"a": A, "b": A})
    [old] = store.get("default", ["a"])
    store.put("default", [old._replace(added_at=1)], [matrix["a"].buckets])
    assert matrix.query(A) == [("b", 1)] and not len(matrix.pairs()) and not len(matrix.groups())


def test_a_stored_ignore_applies_everywhere():
    store, filler = MemoryStore(), span(1, 150)
    texts = {f"{n}": f"@user{n} win {n * 37} coins https://t.co/{'xyz' * n}" for n in range(1, 9)}
    texts |= {
        f"long{n}": f"{filler} https://t.co/{span(999 * n, 999 * n + 99).replace(' ', '')}"
        for n in range(1, 9)
    }
    texts["blank"] = "@user https://t.co/a"
    Matrix(store, ignore="urls,mentions,digits").add_many(dict(sorted(texts.items())))
    matrix = Matrix(store, ignore=["digits", "mentions", "urls"])
    batch = openlsh.pairs(
        dict(sorted(texts.items())), shingle="char:4", ignore=matrix.settings["ignore"]
    )
    assert len(batch) == 56 and matrix.pairs() == batch.select(["id_a", "id_b", "similarity"])
    assert len(matrix.query("win 5 coins")) == len(matrix.add("new", filler)) == 8
    assert (matrix["1"].text, matrix["blank"].buckets) == (texts["1"], ())
    with pytest.raises(OpenLSHError, match="`ignore` urls,mentions,digits, not urls"):
        Matrix(store, ignore="urls")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ignore": "common-lines"}, "whole corpus"),
        ({"ignore": "urls", "shingle": "set"}, "for texts"),
        ({"ttl": 0}, "over zero"),
        ({"ttl": "soon"}, "such as 90s"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(OpenLSHError, match=message):
        Matrix(**settings)


def test_a_tables_columns_as_time_and_meta(matrix):
    frame = pd.DataFrame(
        {
            "key": ["a", "b"],
            "post": [A, B],
            "at": [MOMENT, None],
            "user": [7, 2**60],
            "x": [0.5, None],
        }
    )
    assert matrix.add_many(frame, text="post", id="key", time="at", meta="user,x") == 2
    assert (matrix["a"].time, matrix["a"].meta) == (MOMENT, {"user": 7, "x": 0.5})
    assert (matrix["b"].time, matrix["b"].meta) == (matrix["b"].added_at, {"user": str(2**60)})
    with pytest.raises(OpenLSHError, match="`meta` can name a field only of a table"):
        matrix.add_many([A], meta="user")


def test_the_released_matrix_takes_times_and_meta(tmp_path):
    with Matrix(shutil.copy(ROOT / "tests/fixtures/format-1.db", tmp_path)) as old:
        [match] = old.add("new", old["007"].text, time=MOMENT, meta={"author": "ada"})[:1]
        assert (match.id, match.time, match.meta) == ("007", old["007"].added_at, {})
        assert old["new"].meta == {"author": "ada"} and old.settings["ttl"] is None


def post(key, text, minutes_ago, author):
    at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    return {"id": key, "text": text, "created": at.isoformat(), "user": {"name": author}}


@pytest.fixture
def campaign(cli):
    records = [post(f"p{n}", A, 10 + 20 * n, f"user{n % 3}") for n in range(5)]
    Path("in.jsonl").write_bytes(jsonl(*records, post("q", C, 1, "user0")))
    return cli("matrix", "add", "m.db", "in.jsonl", *WORDS, "--time=created", "--meta=user.name")


def test_the_commands_find_a_campaign(cli, campaign):
    assert campaign.out.startswith(b"id,match_id,similarity,time,meta\n")
    assert campaign.rows[0][:2] == ["p1", "p0"]
    assert json.loads(campaign.rows[0][4]) == {"user.name": "user0"}
    assert datetime.fromisoformat(campaign.rows[0][3]) == Matrix("m.db")["p0"].time
    run = cli("matrix", "groups", "m.db", "--since=1h", "--min-size=3", "--distinct=user.name")
    assert run.out.startswith(b"group,id,size,time,meta,text\n")
    assert [row[:3] + row[5:] for row in run.rows] == [["1", f"p{n}", "3", A] for n in range(3)]
    assert cli("matrix", "query", "m.db", C).out.startswith(b"id,similarity,time,meta\nq,1.0")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl", "json"])
def test_campaigns_in_every_kind_of_table(cli, campaign, suffix):
    cli("matrix", "groups", "m.db", "--since=1h", "-o", f"found.{suffix}")
    again = Matrix(shingle="word:1")
    again.add_many(openlsh.read(f"found.{suffix}", text="text"), time="time")
    assert abs(again["p0"].time - Matrix("m.db")["p0"].time) < timedelta(seconds=1)


@pytest.mark.parametrize("kind", ["csv", "parquet", "pipe"])
def test_times_and_meta_from_other_formats(cli, kind):
    Path("in.csv").write_text(f"id,text,At,user\na,{A},2026-12-01T08:00:05Z,007\n")
    columns = {"id": ["a"], "text": [A], "at": [MOMENT], "user": ["007"]}
    pq.write_table(pa.table(columns), "in.parquet")
    source = "-" if kind == "pipe" else f"in.{kind}"
    options = "--time", "at", "--meta", "user"
    cli("matrix", "add", "m.db", source, *options, stdin=Path("in.csv").read_bytes())
    assert (Matrix("m.db")["a"].time, Matrix("m.db")["a"].meta) == (MOMENT, {"user": "007"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--time", "when"], "no field 'when'. Set --time"),
        (["--meta", "who"], "no field 'who'. Set --meta"),
        (["--time", "day"], "in.jsonl: --time must be a moment"),
        (["--meta", "user"], "as in user.NAME"),
    ],
)
def test_a_wrong_field_stores_nothing(cli, options, message):
    records = [post(n, A, 1, "ada") | {"day": day} for n, day in enumerate(["2026-12-01", "soon"])]
    Path("in.jsonl").write_bytes(jsonl(*records))
    Matrix("m.db").close()
    assert message in cli("matrix", "add", "m.db", "in.jsonl", *options, code=1).err
    assert not len(Matrix("m.db"))


def test_the_command_stores_ttl_and_ignore_in_a_new_matrix(cli):
    first = cli("matrix", "add", "m.db", "--ttl=2h", "--ignore=urls", stdin=b"one\n")
    assert "keeps the --ttl of 2h" in first.err
    assert cli("matrix", "info", "m.db").rows[0][-2:] == ["urls", "7200"]
    assert "other writers" in cli("matrix", "add", "m.db", "--ttl=7d", stdin=b"two\n").err
    cli("matrix", "add", "longer.db", "--ttl=7d", "--ignore=urls", stdin=b"three\n")
    cli("matrix", "copy", "m.db", "longer.db")
    assert len(Matrix("longer.db")) == 3


def test_a_copy_keeps_times_and_meta(cli, campaign):
    cli("matrix", "copy", "m.db", "copy.db")
    assert Matrix("copy.db")["p3"] == Matrix("m.db")["p3"]


def test_count_adds_a_column(cli):
    posts = jsonl(*({"id": n, "text": A} for n in range(50)))
    run = cli("matrix", "add", "m.db", "--limit=1", "--more", stdin=posts)
    assert [int(row[3]) for row in run.rows] == list(range(49))


def test_query_takes_a_file_of_texts(cli, campaign):
    Path("asked.csv").write_text(f"id,message\nx,{C}\ny,nothing like it\nz,{B}\n")
    run = cli("matrix", "query", "m.db", "--input", "asked.csv", "--limit", 2)
    assert run.out.startswith(b"id,match_id,similarity,time,meta\n")
    assert [row[:2] for row in run.rows] == [["x", "q"], ["z", "p0"], ["z", "p1"]]
    assert "3 matches for 2 of 3 texts" in run.err and len(Matrix("m.db")) == 6


def test_drop_wants_a_name_even_for_the_only_matrix(cli, campaign):
    assert "--name" in cli("matrix", "drop", "m.db", code=2).err
    Matrix("m.db", name="other").close()
    assert "'default', 'other'" in cli("matrix", "drop", "m.db", "--name", "typo", code=2).err
    assert "its 6 documents" in cli("matrix", "drop", "m.db", "--name", "default").err
    assert [row[0] for row in cli("matrix", "info", "m.db").rows] == ["other"]
    cli("matrix", "drop", "m.db", "--name", "other")
    assert "no matrix" in cli("matrix", "info", "m.db", code=1).err


def test_documents_keep_their_order_when_they_come_faster_than_the_clock(monkeypatch):
    start = time.time_ns()
    monkeypatch.setattr(time, "time_ns", lambda: start)
    matrix = Matrix()
    matrix.add_many((n, f"post {n}") for n in range(300))
    matrix.add(300, "the last")
    times = [matrix[n].added_at for n in range(301)]
    assert times == sorted(set(times))

    monkeypatch.setattr(time, "time_ns", lambda: start - 3600 * 10**9)  # The clock is set back.
    matrix.add(301, "an hour earlier")
    assert matrix[301].added_at == times[0] - timedelta(hours=1)
