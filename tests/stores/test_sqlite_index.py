"""The index of a SQLite store: its merges, its pages, and the files of each layout."""

import multiprocessing
import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from conftest import ROOT, span
from layout_1 import assert_opens_whole
from sqlite_files import check_index, select, shrink_index, turn_into_layout_1

from openlsh import Matrix
from openlsh.stores import Row, SQLiteStore, StoreError
from openlsh.stores._base import FEW_ROWS, PAGE_BYTES
from openlsh.stores._sqlite import documents, index, runs
from openlsh.stores.contract import ids_in

FORK = multiprocessing.get_context("fork")
FIXTURES = ROOT / "tests" / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.db"


@pytest.fixture
def store(path):
    with SQLiteStore(path) as store:
        store.create("m", "{}")
        yield store


def put(store, buckets, time=1, data=b""):
    """Store a row for each id of a dictionary, in its buckets."""
    return store.put("m", [Row(str(key), data, time) for key in buckets], list(buckets.values()))


@pytest.fixture
def on_connect(monkeypatch):
    """Takes a function that is then called with each new connection."""

    def patch(call, connect=sqlite3.connect):
        def connected(*arguments, **options):
            call(connection := connect(*arguments, **options))
            return connection

        monkeypatch.setattr(sqlite3, "connect", connected)

    return patch


@pytest.mark.parametrize("layout", [1, 2])
def test_two_writers_agree_with_a_dictionary_while_runs_are_merged(path, monkeypatch, layout):
    shrink_index(monkeypatch)
    chance, merging = random.Random(layout), 0
    rare = [chance.getrandbits(63) for _ in range(300)]

    def some_buckets():
        return chance.sample(rare, chance.randrange(4)) + [1] * (chance.random() < 0.5)

    model = {str(key): (some_buckets(), 0) for key in range(150)}
    with SQLiteStore(path) as store:
        store.create("m", "{}")
        put(store, {key: own for key, (own, _) in model.items()}, time=0)
    if layout == 1:
        turn_into_layout_1(path)
    with SQLiteStore(path) as one, SQLiteStore(path) as other:
        for time in range(1, 500):
            store, asked = chance.choice([one, other]), some_buckets()
            expected = {key for key, (own, _) in model.items() if set(own) & set(asked)}
            assert ids_in(store, "m", asked) == expected
            pages = store._member_rows("m", asked, {"7"}, chance.choice([1, 11, 50, 2**31]))
            assert sorted(row.id for page in pages for row in page) == sorted(expected - {"7"})
            [few] = store._few_member_rows("m", [asked])
            assert 1 in asked if few is None else sorted(row.id for row in few) == sorted(expected)

            store = chance.choice([one, other])
            ids = list(map(str, chance.sample(range(600), chance.choice([1, 1, 5, 30]))))
            if time % 60 == 0:
                store.expire("m", time - 80)
                model = {key: each for key, each in model.items() if each[1] >= time - 80}
            elif time % 5 == 0:
                assert store.delete("m", ids) == sum(bool(model.pop(key, None)) for key in ids)
            else:
                new = {key: some_buckets() for key in ids}
                new |= {key: model[key][0] for key in ids[::3] if key in model}
                assert put(store, new, time) == len(new.keys() & model.keys())
                model |= {key: (own, time) for key, own in new.items()}
            merging += bool(store._file.read("SELECT 1 FROM runs WHERE target"))
        assert one.count("m") == len(model)
    assert merging > 20
    check_index(path)
    assert not select(path, "SELECT 1 FROM sqlite_master WHERE name IN ('entries', 'inherited')")


@pytest.mark.parametrize("most_copied", [0, 1000])
def test_a_batch_finds_buckets_that_lie_across_blocks(store, monkeypatch, most_copied):
    shrink_index(monkeypatch)
    monkeypatch.setattr(runs, "EFFORT", 30)
    monkeypatch.setattr(index, "_MOST_COPIED", most_copied)
    monkeypatch.setattr(index, "_BLOCKS_AT_ONCE", 50)
    chance = random.Random(0)
    buckets, members = [chance.getrandbits(63) for _ in range(400)], {1: set()}
    for start in range(0, 1200, 40):
        new = {str(key): [1, *chance.sample(buckets[:300], 2)] for key in range(start, start + 40)}
        put(store, new)
        for key, own in new.items():
            for bucket in own:
                members.setdefault(bucket, set()).add(key)
        crowd, *found = store._few_member_rows("m", [[bucket] for bucket in [1, *buckets]])
        assert crowd is None
        expected = [sorted(members.get(bucket, ())) for bucket in buckets]
        assert [sorted(row.id for row in rows) for rows in found] == expected


def test_readers_miss_nothing_while_a_thread_merges(store, monkeypatch):
    shrink_index(monkeypatch)
    buckets = {key: [random.Random(key).getrandbits(63)] for key in range(3000)}
    put(store, {key: buckets[key] for key in range(300)})
    asked = [buckets[key] for key in range(0, 300, 7)]

    def write():
        for start in range(300, 3000, 10):
            put(store, {key: buckets[key] for key in range(start, start + 10)})

    def read(writing):
        while not writing.done():
            assert all(store._few_member_rows("m", asked))

    with ThreadPoolExecutor(3) as threads:
        writing = threads.submit(write)
        list(threads.map(read, [writing] * 2))
        writing.result()


def test_runs_stay_few_and_leave_with_their_documents(store, path, monkeypatch):
    monkeypatch.setattr(runs, "TAIL", 64)
    for start in range(0, 8000, 20):
        put(store, {key: [key, key + 10**6] for key in range(start, start + 20)}, time=start)
    assert len(select(path, "SELECT * FROM runs")) <= 12
    assert store.expire("m", 4000) == 4000
    assert select(path, "SELECT sum(length(entries)) / 8 FROM blocks")[0][0] <= 8000 * 4 / 3
    store.drop("m")
    assert select(path, "SELECT * FROM runs") == select(path, "SELECT * FROM blocks") == []


def test_a_transaction_merges_only_so_much(store, path, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_STEP", 20_000)
    moved, step = [], runs.Merger.step
    monkeypatch.setattr(runs.Merger, "step", lambda *given: moved.append(step(*given)) or moved[-1])
    for turn in range(4):  # One bucket holds half of the entries.
        put(store, {f"{turn}:{n}": [0, (n + 1) * 7919] for n in range(20_000)})
    assert sum(moved) == 160_000 and max(moved) < 25_000
    assert select(path, "SELECT size, target FROM runs") == [(160_000, 0)]


@pytest.mark.parametrize("layout", [1, 2])
def test_the_first_page_of_a_flood_costs_the_same_however_full(tmp_path, on_connect, layout):
    steps, costs = [], []
    for size in 15_000, 60_000:
        with SQLiteStore(path := tmp_path / f"{size}.db") as store:
            store.create("m", "{}")
            put(store, dict.fromkeys(range(size), (1, 2)))
        if layout == 1:
            turn_into_layout_1(path)
    on_connect(lambda connection: connection.set_progress_handler(lambda: steps.append(1), 1))
    for size in 15_000, 60_000:
        with SQLiteStore(tmp_path / f"{size}.db") as store:
            steps.clear()
            assert store._few_member_rows("m", [[1, 2]]) == [None]
            rows = next(store._member_rows("m", [1, 2], {str(size - 1)}, 11))
            assert sorted(int(row.id) for row in rows) == list(range(size - 12, size - 1))
            costs.append(len(steps))
    assert costs[1] < 1.1 * costs[0] < 5000


@pytest.mark.parametrize("first", [11, 2**31])
def test_pages_of_large_rows_are_bounded(store, first):
    size = PAGE_BYTES // 2 + 1
    put(store, {key: [1, 10 + key] for key in range(7)}, data=bytes(size))
    pages = [[row.id for row in page] for page in store._member_rows("m", [1], set(), first)]
    assert max(map(len, pages)) == 2 and sorted(int(k) for page in pages for k in page) == [
        *range(7)
    ]
    few = store._few_member_rows("m", [[10], [11], [12], [10], [99]])
    assert [rows and rows[0].id for rows in few] == ["0", "1", None, "0", []]


def test_a_crowd_is_read_once_but_never_out_of_date(store, path, monkeypatch):
    def crowd(matrix="m"):
        pages = list(store._member_rows(matrix, [1], set(), 2**31))
        assert all(sum(len(row.data) for row in page[:-1]) <= PAGE_BYTES for page in pages)
        rows = [row for page in pages for row in page]
        assert len(rows) == len(set(rows))
        return {row.id: row.data for row in rows}

    put(store, dict.fromkeys(range(300), (1,)))
    put(store, dict.fromkeys("abcd", (1,)), data=bytes(PAGE_BYTES // 2))
    expected, read, by_number = crowd(), [], documents.by_number
    monkeypatch.setattr(
        documents, "by_number", lambda *given: read.extend(given[2]) or by_number(*given)
    )
    assert crowd() == expected and len(expected) == 304 and len(set(read)) == 4
    with SQLiteStore(path) as other:
        for key, buckets in ("new", [1]), ("7", [1]), ("8", [1, 2]):
            put(other, {key: buckets}, data=b"changed")
            expected[key] = b"changed"
            assert crowd() == expected
        other.delete("m", ["9"])
        assert crowd().keys() == expected.keys() - {"9"}


def test_few_rows_are_told_from_many(store):
    put(store, {key: [1, 2 + key % 2] for key in range(FEW_ROWS + 1)})
    few = store._few_member_rows("m", [[1], [2, 3], [3, 3], []])
    assert few[:2] == [None, None] and [len(rows) for rows in few[2:]] == [FEW_ROWS // 2, 0]


def test_recent_rows_come_once_and_without_reading_the_others(store, path, on_connect):
    put(store, {f"old {n}": [] for n in range(20_000)}, time=1)
    put(store, {n: [n] for n in range(5000)}, time=5)
    rows = store.scan_since("m", 5)
    met = [next(rows).id]
    put(store, {met[0]: [7]}, time=9)
    put(store, {4999: [4999]}, time=2)
    assert sorted(map(int, met + [row.id for row in rows])) == list(range(4999))
    steps = []
    on_connect(lambda connection: connection.set_progress_handler(lambda: steps.append(1), 1))
    with SQLiteStore(path) as again:
        assert list(again.scan_since("m", 6)) == [Row(met[0], b"", 9)] and len(steps) < 2000


@pytest.mark.parametrize(
    "damage", ["blocks SET entries = x'01'", "runs SET first = 'a'", "state SET last = -1"]
)
def test_a_damaged_index_says_so(store, path, damage):
    put(store, dict.fromkeys(range(20_000), (1,)))
    with store._file.transaction() as database:
        database.execute(f"UPDATE {damage}")
    with pytest.raises(StoreError, match="index of buckets is damaged"):
        ids_in(store, "m", [1])


def test_layout_1_opens_whole(path):
    """The fixture is never made again: users' files hold its like."""
    shutil.copy(FIXTURES / "format-1.db", path)
    assert_opens_whole(path, datetime(2026, 12, 25, 10, 36, 6, 110494, tzinfo=UTC))
    check_index(path)


@pytest.mark.parametrize(
    ("fixture", "text", "found"),
    [
        ("format-1.db", "ferry times change on monday ⛴ 渡轮", "007"),
        ("format-2.db", span(70, 79), "7"),
    ],
)
def test_reading_needs_no_writing(path, on_connect, fixture, text, found):
    shutil.copy(FIXTURES / fixture, path)
    on_connect(lambda connection: connection.execute("PRAGMA query_only = ON"))
    with Matrix(path) as matrix:
        assert matrix.query(text)[0].id == found and len(list(matrix)) == len(matrix)
        with pytest.raises(StoreError, match="permission to write"):
            matrix.add("new", text)
    assert path.read_bytes() == (FIXTURES / fixture).read_bytes()


def add_after(start, path, key):
    start.wait()
    with Matrix(path) as matrix:
        assert "007" in [match.id for match in matrix.add(key, matrix["007"].text)]


def test_processes_upgrade_layout_1_at_once_beside_a_reader(path):
    shutil.copy(FIXTURES / "format-1.db", path)
    start = FORK.Barrier(4)
    with Matrix(path) as reader:
        text = reader["007"].text
        assert len(reader.query(text)) == 2
        writers = [FORK.Process(target=add_after, args=(start, path, n)) for n in range(4)]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
        assert [writer.exitcode for writer in writers] == [0] * 4
        assert len(reader.query(text)) == 6
    check_index(path)


def test_a_failed_upgrade_leaves_layout_1(path):
    shutil.copy(FIXTURES / "format-1.db", path)
    with SQLiteStore(path) as store:
        with pytest.raises(StoreError, match="has been dropped"):
            put(store, {"a": [1]})
        assert select(path, "PRAGMA user_version") == [(1,)]
        assert_opens_whole(path, datetime(2026, 12, 25, 10, 36, 6, 110494, tzinfo=UTC))


def test_layout_2_opens_whole(path):
    """The fixture is never made again. It has a tail, dead entries and an unfinished merge."""
    shutil.copy(FIXTURES / "format-2.db", path)
    check_index(path)
    with Matrix(path, name="posts", create=False) as posts:
        assert (posts.settings["ttl"], posts.settings["ignore"]) == (200 * 365 * 86400, ["urls"])
        row = posts["é"]
        assert (row.text, row.meta) == ("Ferry times change https://a.example/1", {"author": "ada"})
        assert row.time == datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC) < row.added_at
        [match] = posts.query("ferry times change https://b.example/2")
        assert (match, match.time, match.meta) == (("é", 1.0), row.time, row.meta)
        assert posts["long 0"].text == span(1000, 1400) and posts["long 0"].meta == {}
        # With this many candidates, their summaries are tested first.
        assert [m.id for m in posts.query(span(1000, 1400))] == [f"long {n}" for n in range(5)]
    with Matrix(path, create=False) as matrix:
        kept = [n for n in range(58) if n % 10 != 3]
        for turn in range(2):
            for n in range(58):
                assert matrix.query(span(10 * n, 10 * n + 9)) == [(str(n), 1.0)] * (n in kept)
            matrix.add_many(f"{turn} {n}" for n in range(2500))  # Which finishes the merge.
    check_index(path)
    assert not select(path, "SELECT * FROM runs WHERE target")
