"""The saved index of codes and vectors, against flat scans and under failures."""

import json
import os
import pickle
import random
import resource
import shutil
import subprocess
import sys
import time
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from conftest import ROOT, using_kernel
from made_up import cosines, distances, flipped, random_codes, rows_of, turned

import openlsh
from openlsh._base import native
from openlsh._jobs.vectors.index import segments  # For small_tables.
from openlsh.vectors import Index


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index"


@pytest.fixture
def small_tables(monkeypatch):
    """Gives small segments tables and prefixes, so that checks of every row stay quick."""
    monkeypatch.setattr(segments, "_LEAST_ROWS", 64)
    monkeypatch.setattr(segments, "_LEAST_WORDS", 64)


def nearest(table, k, limit=np.inf):
    """Each query's k nearest within the limit, as (query, row, distance), from all distances."""
    order = np.argsort(table, axis=1, kind="stable")[:, :k].tolist()
    return [(q, r, table[q, r]) for q, rs in enumerate(order) for r in rs if table[q, r] <= limit]


def test_ids_stay_when_others_are_removed(path):
    vectors = np.eye(3)
    with Index(path) as index:
        index.add(vectors, ids=[10, 20, 30])
        assert index.remove(10) == 1
        assert index.remove([10, 11]) == 0
    with Index(path) as index:
        assert (index.metric, index.dimensions, len(index)) == ("cosine", 3, 2)
        assert rows_of(index.search(vectors[1], k=1)) == [(0, 20, 1.0)]
        assert list(index) == [20, 30]


def test_the_counter_never_repeats_an_id(path):
    with Index(path) as index:
        assert index.add(random_codes(3, 64)).to_pylist() == [0, 1, 2]
        index.remove([0, 1, 2])
    with Index(path) as index:
        assert index.add(random_codes(2, 64)).to_pylist() == [3, 4]
        index.add(random_codes(3, 64), ids=["9", "0012", "x"])
        assert index.add(random_codes(1, 64)).to_pylist() == [10]
        assert list(index) == ["3", "4", "9", "0012", "x", "10"]
        assert 9 in index and "3" in index and 12 not in index and None not in index


def test_a_zero_vector_is_kept_and_matches_nothing(path):
    with Index(path) as index:
        index.add([[0.0, 0.0], [1.0, 0.0], [-1.0, 0.0]])
        assert len(index) == 3
        assert rows_of(index.search([[0, 0], [1, 0]])) == [(1, 1, 1.0), (1, 2, -1.0)]


def test_an_empty_index_finds_nothing(path):
    with Index(path) as index:
        assert not len(index.add([]))
        assert index.search(b"12345678").column_names == ["query", "id", "distance"]
        assert (index.metric, index.dimensions, list(index)) == (None, None, [])


@pytest.mark.parametrize("bits", [8, 64, 72, 192, 256, 328, 512, 1024, 1480, 4096])
def test_a_recall_of_one_gives_a_flat_scans_answer(each_kernel, small_tables, path, bits):
    codes = random_codes(900, bits)
    queries = np.vstack([flipped(codes[:9], bits // 16), random_codes(3, bits, 1)])
    codes = np.vstack([codes, flipped(codes[:200], bits // 8), codes[:3]])
    table = distances(queries, codes)
    with Index(path) as index:
        for part in np.split(codes, [800, 1090]):
            index.add(part)
        for k, radius in (1, None), (10, None), (None, bits // 5), (2, bits // 5), (2000, None):
            found = index.search(queries, k=k, radius=radius, recall=1)
            assert rows_of(found) == nearest(table, k, radius or bits)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    codes = random_codes(200_000, 1024)
    with Index(tmp_path_factory.mktemp("index")) as index:
        index.add(codes)
        yield index, codes


@pytest.mark.parametrize("share", [0.05, 0.15, 0.25, 0.32, 0.38])
def test_neighbours_at_any_distance_are_found_with_the_stated_recall(large, share):
    index, codes = large
    distance = int(share * 1024)
    queries = flipped(codes[:1000], distance, 1)
    for options in {"k": 1}, {"radius": distance}:
        found = set(rows_of(index.search(queries, **options)))
        assert len(found & {(n, n, distance) for n in range(1000)}) >= 985


def test_search_is_the_same_for_any_workers_and_batch(large):
    index, codes = large
    queries = flipped(codes[:150], 330)
    whole = rows_of(index.search(queries, k=3, recall=0.7, workers=1))
    assert whole == rows_of(index.search(queries, k=3, recall=0.7, workers=3))
    singly = [rows_of(index.search(query, k=3, recall=0.7)) for query in queries]
    assert [row[1:] for rows in singly for row in rows] == [row[1:] for row in whole]


def test_skewed_codes_are_found_although_their_prefixes_are_alike(each_kernel, path):
    rng = np.random.default_rng(0)
    codes = np.packbits(rng.random((6020, 1024)) < rng.uniform(0.1, 0.9, 1024), axis=1)
    queries, codes = codes[:20], codes[20:]
    with Index(path) as index:
        index.add(codes)
        found = set(rows_of(index.search(queries)))
    assert len(found & set(nearest(distances(queries, codes), 10))) >= 197


def test_crowded_buckets_lose_nothing(path):
    codes = flipped(np.tile(random_codes(1, 256), (30_000, 1)), 3)
    with Index(path) as index:
        index.add(codes)
        assert rows_of(index.search(codes[:5])) == nearest(distances(codes[:5], codes), 10)


@pytest.mark.parametrize(("dimensions", "cosine"), [(24, 0.99), (300, 0.9), (300, 0.5)])
def test_vectors_are_found_with_the_stated_recall(path, dimensions, cosine):
    vectors = np.random.default_rng(0).normal(size=(12_000, dimensions)).astype(np.float32)
    queries = turned(vectors[:300], cosine, 1).astype(np.float32)
    table = -cosines(queries, vectors)
    table[:, :20] = np.inf
    with Index(path) as index:
        index.add(vectors)
        index.remove(range(20))
        for k, threshold in (1, None), (10, None), (None, cosine - 0.01):
            truth = {row[:2] for row in nearest(table, k or 50, -(threshold or -1))}
            exact = rows_of(index.search(queries, k=k, threshold=threshold, recall=1))
            assert {row[:2] for row in exact} == truth
            found = rows_of(index.search(queries, k=k, threshold=threshold))
            assert len(truth & {row[:2] for row in found}) >= 0.985 * len(truth)
            assert all(abs(table[query, row] + score) < 1e-14 for query, row, score in found)


def skewed_rows(metric, count):
    """Rows that lie near each other by chance, the more so the later they come."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((count, 1024 if metric == "hamming" else 256), np.float32)
    rows += rng.normal(size=rows.shape[1]) * np.linspace(0, 1.5, count)[:, None]
    return np.packbits(rows > 0, axis=1) if metric == "hamming" else rows


@pytest.fixture(scope="module", params=["hamming", "cosine"])
def mixed(request, tmp_path_factory):
    """Three segments, and queries of every distance, so that a batch takes every kind of step."""
    rows = skewed_rows(request.param, 52_000)
    some = rows[:: len(rows) // 16]
    if request.param == "hamming":
        queries = np.vstack([flipped(some, bits, bits) for bits in (20, 200, 280, 330, 380, 500)])
        table = distances(queries, rows).astype(float)
    else:
        queries = np.vstack([turned(some, cosine) for cosine in (0.99, 0.8, 0.65, 0.5, 0.35, 0)])
        table = -cosines(queries := queries.astype(np.float32), rows)
    with Index(tmp_path_factory.mktemp("index")) as index:
        for part in np.split(rows, [40_003, 51_900]):
            index.add(part)
        index.remove(range(1, len(rows), 7))
        table[:, 1::7] = np.inf
        yield index, queries, table


@pytest.mark.parametrize("k", [1, 10, 1500])
def test_every_plan_has_the_stated_recall(mixed, k):
    index, queries, table = mixed
    truth = {row[:2] for row in nearest(table, k)}
    assert {row[:2] for row in rows_of(index.search(queries, k=k, recall=1))} == truth
    assert len(truth & {row[:2] for row in rows_of(index.search(queries, k=k))}) >= 0.98 * len(
        truth
    )


@pytest.mark.parametrize("k", [1, 10])
def test_no_plan_depends_on_the_batch_or_the_cpu(mixed, k):
    index, queries, _ = mixed
    search = partial(index.search, k=k, recall=0.3)  # So low that a change of plan would show.
    whole = rows_of(search(queries, workers=1))
    assert whole != rows_of(search(queries, recall=1))
    for size in 1, 3, 20:
        starts = range(0, len(queries), size)
        parts = {at: rows_of(search(queries[at : at + size], workers=1)) for at in starts}
        assert [(at + query, *rest) for at in starts for query, *rest in parts[at]] == whole
    for name in native.available():
        with using_kernel(name):
            assert rows_of(search(queries, workers=2)) == whole


@pytest.mark.parametrize("dimensions", [1, 7, 24, 45, 100])
def test_equal_vectors_come_in_the_order_of_adding(each_kernel, path, dimensions):
    some = np.random.default_rng(0).normal(size=(9, dimensions)).astype(np.float32)
    vectors = np.tile(some, (47, 1))
    truth = [row[:2] for row in nearest(np.tile(-cosines(some, some).round(12), 47), 20)]
    with Index(path) as index:
        index.add(vectors)
        for count in 1, 3, 9:
            found = rows_of(index.search(some[:count], k=20))
            assert [row[:2] for row in found] == truth[: 20 * count]


def test_the_longest_vectors_get_their_planes_in_little_memory(path):
    rows = np.random.default_rng(0).normal(size=(3, 65_536)).astype(np.float32)
    tracemalloc.start()
    try:
        Index(path).add(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 160e6  # The planes alone are 268 MB.
    entry = json.loads((path / "index.json").read_text())["segments"][0]
    codes = (path / entry["file"]).read_bytes()[entry["arrays"]["codes"][2] :][: 3 * 128]
    assert zlib.crc32(codes) == 2176654210  # As the first release stores them.
    assert Index(path).search(rows, k=1)["id"].to_pylist() == [0, 1, 2]


def test_it_behaves_like_a_dictionary(small_tables, path):
    chance, model, index = random.Random(0), {}, Index(path)
    for step in range(120):
        ids = chance.sample(range(400), chance.choice([1, 1, 5, 80]))
        ids = [str(key) for key in ids] if step > 60 and step % 2 else ids
        present = [model.pop(str(key), None) is not None for key in ids]
        if chance.random() < 0.6:
            codes = random_codes(len(ids), 256, step)
            index.add(codes, ids=ids)
            model.update(zip(map(str, ids), codes, strict=True))
        else:
            assert index.remove(ids) == sum(present)
        index = Index(path) if step % 7 == 0 else index
        assert list(map(str, index)) == list(model)
        if model:
            query, keys = random_codes(1, 256, 1000 + step), list(model)
            truth = nearest(distances(query, np.array(list(model.values()))), 5)
            found = rows_of(index.search(query, k=5, recall=1))
            assert [(str(key), d) for _, key, d in found] == [(keys[r], d) for _, r, d in truth]
    assert len(list(path.iterdir())) < 20
    index.remove(list(model))
    assert sum(file.stat().st_size for file in path.iterdir()) < 2000


def test_mistakes_are_explained_and_change_nothing(path, tmp_path):
    index = Index(path)
    index.add(random_codes(2, 128), ids=["a", "b"])
    (tmp_path / "photo.jpg").touch()
    mistakes = {
        "128 bits, but these have 64": lambda: index.add(random_codes(1, 64)),
        "but these have 256": lambda: index.search(random_codes(1, 256)),
        "not float64": lambda: index.add(np.ones((1, 16))),
        "Several rows have the id 'a'": lambda: index.add(random_codes(2, 128), ids=["a", "a"]),
        "1 ids": lambda: index.add(random_codes(2, 128), ids=["a"]),
        "row 0 .* 1.5": lambda: index.remove([1.5]),
        "give `radius`": lambda: index.search(random_codes(1, 128), threshold=0.9),
        "`k` must": lambda: index.search(random_codes(1, 128), k=0),
        "hamming, but you passed cosine": lambda: Index(path, metric="cosine"),
        "hamming or cosine": lambda: Index(path, metric="l2"),
        "no index at": lambda: Index(tmp_path / "typo", create=False),
        "new or empty folder": lambda: Index(tmp_path),
        "is no index": lambda: Index(tmp_path / "photo.jpg"),
        "Give the `metric`": lambda: Index(tmp_path / "other").add([[1, 2]]),
        "pickled": lambda: pickle.dumps(index),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(openlsh.OpenLSHError, match=message):
            mistake()
    assert list(index) == ["a", "b"] and not (tmp_path / "typo").exists()
    index.close()
    with pytest.raises(openlsh.OpenLSHError, match="closed"):
        len(index)


@pytest.mark.parametrize("harm", ["cut", "lost", "manifest", "newer"])
def test_damage_is_reported_and_nothing_is_deleted(path, harm):
    Index(path).add(random_codes(500, 64))
    largest = max(path.glob("*.arrays"), key=lambda file: file.stat().st_size)
    manifest = path / "index.json"
    {
        "cut": lambda: os.truncate(largest, 1000),
        "lost": largest.unlink,
        "manifest": lambda: os.truncate(manifest, 50),
        "newer": lambda: manifest.write_text(
            json.dumps(json.loads(manifest.read_text()) | {"format": 3})
        ),
    }[harm]()
    before = sorted(path.iterdir())
    with pytest.raises(openlsh.OpenLSHError, match="Upgrade" if harm == "newer" else "damaged"):
        Index(path).add(random_codes(1, 64))
    assert sorted(path.iterdir()) == before


def test_garbage_in_tables_without_checksums_costs_matches_but_makes_no_false_one(path):
    codes = random_codes(17_000, 256)
    Index(path).add(codes)
    entry = without_checksums(path)["segments"][0]
    with (path / entry["file"]).open("r+b") as file:
        size = file.seek(0, os.SEEK_END) - file.seek(entry["arrays"]["rows"][2])
        file.write(random.Random(0).randbytes(size))
    table, found = distances(codes[:50], codes), rows_of(Index(path).search(codes[:50]))
    assert found and all(table[query, row] == distance for query, row, distance in found)


def without_checksums(path):
    """Makes the manifest one of format 1, and gives it."""

    def unchecked(entry):
        return {key: value for key, value in entry.items() if key not in ("checksums", "crc32")}

    manifest = json.loads((path / "index.json").read_text(), object_hook=unchecked) | {"format": 1}
    (path / "index.json").write_text(json.dumps(manifest))
    return manifest


WRITER = """
import sys, numpy as np
from openlsh.vectors import Index
index = Index(sys.argv[1])
for _ in range(int(sys.argv[2])):
    print(index.add(np.zeros((300, 32), np.uint8))[-1].as_py(), flush=True)
"""


def test_a_killed_writer_leaves_the_last_good_state(path):
    for attempt in range(12):
        command = [sys.executable, "-c", WRITER, path, "9999"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            first = writer.stdout.readline()
            time.sleep(attempt * 0.007)
            writer.kill()
            acknowledged = int((first + writer.stdout.read()).split()[-1]) + 1
        with Index(path, create=False) as index:
            assert len(index) in (acknowledged, acknowledged + 300)
            found = index.search(bytes(32), radius=0)
            assert found["id"].to_pylist() == list(range(len(index)))
    Index(path).remove(0)
    named = (path / "index.json").read_text()
    unnamed = {file.name for file in path.iterdir() if file.name not in named}
    assert unnamed == {"index.json", "lock"}


def test_a_full_disk_is_an_error_that_loses_nothing(path):
    Index(path).add(random_codes(5, 256))
    before = sorted(path.iterdir())
    done = subprocess.run(
        [sys.executable, "-B", "-c", WRITER, path, "1"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    )
    assert "It is as it was before" in done.stderr
    assert sorted(path.iterdir()) == before and len(Index(path)) == 5


def test_processes_and_threads_write_and_read_at_once(path):
    command = [sys.executable, "-c", WRITER, path, "25"]
    writers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    with Index(path, metric="hamming") as index, ThreadPoolExecutor(2) as threads:
        adding = [threads.submit(index.add, np.zeros((300, 32), np.uint8)) for _ in range(20)]
        while any(writer.poll() is None for writer in writers):
            assert len(index.search(bytes(32), radius=0)) % 300 == 0
        assert [len(added.result()) for added in adding] == [300] * 20
        assert [writer.returncode for writer in writers] == [0, 0]
        assert list(index) == list(range(70 * 300))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("metric", ["hamming", "cosine"])
def test_an_index_of_each_format_opens_whole(path, metric, version):
    """Each fixture has a segment with tables, a plain one with string ids, and a removed row."""
    shutil.copytree(ROOT / "tests" / "fixtures" / f"{metric}-index-{version}", path)
    rows = fixture_rows(metric)
    ids = [*map(str, range(1, 100)), "a", "é"]
    with Index(path, create=False) as index:
        assert list(index) == ids
        close = {"radius": 0} if metric == "hamming" else {"threshold": 0.9999}
        assert index.search(rows, **close)["id"].to_pylist() == ids
        assert index.add(rows[:1]).to_pylist() == [100]
        assert index.search(rows, **close)["id"].to_pylist() == ["100", *ids]
    with Index(path) as index:
        assert index.search(rows, **close)["id"].to_pylist() == ["100", *ids]


def fixture_rows(metric):
    data = np.frombuffer(random.Random(1).randbytes(102 * 32), np.uint8).reshape(102, 32)
    return data if metric == "hamming" else data[:, :6] - 127.5


def test_a_flat_list_is_one_code_in_an_index_of_short_codes(tmp_path):
    with Index(tmp_path / "short") as index:
        index.add(np.array([[0, 1, 2, 3]], np.uint8))
        assert len(index.search([0, 1, 2, 3], k=1)) == 1
