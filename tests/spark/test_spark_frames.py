"""On executor processes, DataFrames get the answers of the local engine.

Patched limits lead small inputs down the paths of huge ones. Private imports reach what no input
can bring about on cue: a lost executor, another PySpark, a task's warning, a particular plan.
"""

import gzip
import itertools
import json
import os
import random
import threading
import uuid
from types import SimpleNamespace

import naive
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import span

import openlsh
from benchmarks.codes import planted
from openlsh import OpenLSHError, OpenLSHWarning

pytestmark = pytest.mark.usefixtures("cluster")


def numbered(cluster, **columns):
    count = len(next(iter(columns.values())))
    path = f"{cluster.conf.get('spark.local.dir')}/{uuid.uuid4()}.parquet"
    pq.write_table(pa.table({"n": np.arange(count), **columns}), path, row_group_size=20_000)
    return cluster.read.parquet(path)


def real(shared, name):
    with gzip.open(shared / "data" / name / f"{name}.jsonl.gz") as lines:
        return [json.loads(line)["text"] for line in lines]


def assert_same(frame, table):
    assert len(table) > 0
    rows = frame.collect()
    frame.unpersist()
    assert frame.columns == table.column_names
    assert [*map(list, zip(*rows, strict=True))] == list(table.to_pydict().values())


def assert_same_dedup(result, local):
    assert [n for (n,) in result.kept.select("n").collect()] == np.flatnonzero(local.keep).tolist()
    assert_same(result.removed, local.removed)
    assert vars(result.stats) | {"seconds": 0} == vars(local.stats) | {"seconds": 0}


def test_pairs_of_repartitioned_news(cluster, shared, monkeypatch):
    monkeypatch.setattr("openlsh._spark.shuffle.MOST_BROADCAST_ROWS", 0)
    texts = real(shared, "reuters21578")
    frame = numbered(cluster, body=texts).repartition(5)
    found = openlsh.spark.pairs(frame, order="n", threshold=0.5, seed=7)
    assert_same(found, openlsh.pairs(texts, threshold=0.5, seed=7))
    assert cluster._jsparkSession.sharedState().cacheManager().isEmpty()


def test_what_is_ignored_is_ignored_on_executors(cluster):
    texts = [f"{span(n % 9 * 50, n % 9 * 50 + 9)} https://t.co/{n * 7919} @u{n}" for n in range(40)]
    texts += ["@only", "@only", texts[0]]
    frame = numbered(cluster, text=texts)
    for options in {"ignore": "urls,mentions"}, {"exact": True}:
        result = openlsh.spark.dedup(frame, order="n", **options)
        assert_same_dedup(result, openlsh.dedup(texts, **options))
    with pytest.raises(OpenLSHError, match="common-lines does not work on Spark"):
        openlsh.spark.pairs(frame, order="n", ignore="common-lines")
    with pytest.raises(OpenLSHError, match="Leave out `threshold`"):
        openlsh.spark.pairs(frame, order="n", exact=True, threshold=0.8)


def test_dedup_of_tweets_against_a_reference(cluster, shared):
    texts = real(shared, "tweets-gop-debate")
    new, old = [None, " ", *texts[::2]], texts[1::2]
    options = {"threshold": 0.6, "keep": "longest"}
    frame, against = (numbered(cluster, text=side).repartition(3) for side in (new, old))
    result = openlsh.spark.dedup(frame, order="n", against=against, **options)
    assert_same_dedup(result, openlsh.dedup(new, against=old, **options))


def test_groups_of_a_shuffled_chain_of_100_000(cluster, monkeypatch):
    monkeypatch.setattr("openlsh._spark.resolve.EDGES_A_TASK", 40_000)
    # Every 30,000th link is missing, so that the groups have to be told apart and numbered.
    starts = [n + 5 * (n // 30_000) for n in np.random.default_rng(0).permutation(100_000)]
    texts = [span(n, n + 9) for n in starts]
    options = {"shingle": "word:1", "recall": 0.999999}
    local = openlsh.groups(texts, **options)
    assert set(local["group"].to_pylist()) == {1, 2, 3, 4}
    assert_same(openlsh.spark.groups(numbered(cluster, text=texts), order="n", **options), local)


def test_dedup_of_a_chain_and_a_flood_while_an_executor_dies(cluster, monkeypatch):
    from openlsh._spark.cluster import Cluster

    chain = [span(n, n + 9) for n in range(100_000)]
    flood = [f"{span(-40, -1)} copy{n}" for n in range(100_000)]
    texts = [text for both in zip(chain, flood, strict=True) for text in both]
    driver = cluster.sparkContext._gateway.proc.pid
    victim = next(
        process
        for process in psutil.process_iter(["ppid", "cmdline"], ad_value=())  # Some may be ending.
        if process.info["ppid"] == driver and "--executor-id" in process.info["cmdline"]
    )

    def begin(self, stage):
        if stage == "verifying":  # It then runs tasks, and holds half of the earlier results.
            threading.Timer(1, victim.kill).start()

    monkeypatch.setattr(Cluster, "begin", begin)
    frame = numbered(cluster, text=texts).repartition(4)
    result = openlsh.spark.dedup(frame, order="n", shingle="word:1")
    assert not victim.is_running()
    assert_same_dedup(result, openlsh.dedup(texts, shingle="word:1"))
    assert result.stats.removed > 140_000


def test_chats_and_lists_of_strings(cluster):
    def chat(question, answer):
        turns = {"system": span(500, 900), "human": span(*question), "gpt": span(*answer)}
        return [{"from": role, "value": value} for role, value in turns.items()]

    chats = [chat((1, 9), (11, 30)), chat((1, 9), (31, 50)), None, chat((61, 70), (11, 30))]
    new = {"source": ["web"] * 4, "conversations": chats}
    old = {"turns": [[span(61, 65), None, span(66, 70)], []]}
    frame, against = numbered(cluster, **new).repartition(2), numbered(cluster, **old)
    result = openlsh.spark.dedup(frame, order="n", role="user", against=against)
    assert result.stats.removed == 2
    assert_same_dedup(result, openlsh.dedup(pa.table(new), role="user", against=pa.table(old)))

    with pytest.warns(OpenLSHWarning, match="takes in the system prompt"):
        found = openlsh.spark.pairs(frame, order="n", text="conversations.value")
    assert found.count() == 3
    found.unpersist()


def test_a_text_that_is_in_doubt_is_not_guessed(cluster):
    frame = numbered(cluster, category=["writing"] * 2, turns=[[span(1, 9)], [span(11, 19)]])
    with pytest.raises(OpenLSHError, match="The candidates are: 'category', 'turns'"):
        openlsh.spark.pairs(frame, order="n")


def test_sets_in_any_order_keep_the_highest(cluster):
    rows = [
        ("d", "x", [1, 2, 3], 1.5),
        ("a", "x", [3, 2, 1, None], None),
        ("c", "y", [1, 2, 3, 3], 10.0),
        ("b", "z", None, 99.0),
        ("e", "w", [7], float("nan")),
        ("f", "v", [7], -1.0),
    ]
    frame = cluster.createDataFrame(
        rows, "`the.key` string, ID string, tags array<int>, stars double"
    )
    with pytest.warns(OpenLSHWarning, match="'x', comes again in 1 record"):
        result = openlsh.spark.dedup(frame, order="the.key", shingle="set", keep="max:stars")
    assert [row[0] for row in result.kept.collect()] == ["b", "c", "f"]
    assert [*map(tuple, result.removed.collect())] == [
        ("x", "y", 1, "a", "c"),
        ("x", "y", 1, "d", "c"),
        ("w", "v", 1, "e", "f"),
    ]
    result.removed.unpersist()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([(1, "a"), (1, "b")], {}, "`order` is repeated in 1 row"),
        ([(1, "a"), (None, "b")], {}, "`order` is null in 1 row"),
        ([], {"text": "body"}, "no field 'body'"),
        ([(1, "a")], {"shingle": "set", "text": "text"}, "'text' is not a list"),
        ([(1, "a")], {"role": "user"}, "`role` is for chats"),
        ([], {"threshold": 2}, "`threshold` must be"),
        ([], {"against": ["a"]}, "against must be a Spark DataFrame"),
    ],
)
def test_refusals(cluster, rows, options, message):
    frame = cluster.createDataFrame(rows, "n long, text string")
    with pytest.raises(OpenLSHError, match=message):
        openlsh.spark.pairs(frame, order="n", **options)


def test_an_empty_reference_earns_a_warning(cluster):
    frame = numbered(cluster, text=["a"])
    with pytest.warns(openlsh.OpenLSHWarning, match="no document in `against`"):
        assert openlsh.spark.pairs(frame, order="n", against=frame.limit(0)).count() == 0


def test_a_frame_of_spark_connect_is_refused():
    # A stand-in, since the real class needs further packages and a server.
    frame = type("DataFrame", (), {"__module__": "pyspark.sql.connect.dataframe"})()
    with pytest.raises(OpenLSHError, match=r"Spark Connect is not supported.*classic session"):
        openlsh.spark.pairs(frame, order="n")


def test_each_row_reaches_the_partition_that_it_names(cluster):
    from openlsh._spark.shuffle import shuffle

    placed = shuffle(cluster.range(100).toDF("partition"), 23)
    rows = placed.selectExpr("partition", "spark_partition_id()").collect()
    assert sorted(map(tuple, rows)) == [(number, number % 23) for number in range(100)]


def test_a_pyspark_without_the_private_attributes_is_named(cluster):
    from openlsh._spark.cluster import Cluster
    from openlsh._spark.hadoop import FileSystem

    other = SimpleNamespace(sparkContext=cluster.sparkContext)
    message = r"PySpark [0-9.]+ lacks .*'_j.*upgrade openlsh"
    with pytest.raises(OpenLSHError, match=message):
        FileSystem(other)
    with pytest.raises(OpenLSHError, match=message):
        Cluster(other, None).materialize(cluster.range(1))
    with pytest.raises(OpenLSHError, match=message):
        Cluster(cluster, None).materialize(other)


@pytest.mark.parametrize(
    ("count", "bits", "radius", "partition_bytes", "method"),
    [
        (3_000, 64, 20, 20_000, "a scan"),
        (100_000, 64, 3, 1_000_000, "covering"),
        (100_000, 256, 31, 1 << 28, "tables of"),
    ],
)
def test_hamming_pairs(cluster, monkeypatch, count, bits, radius, partition_bytes, method):
    from openlsh._families.bits.masks import to_words
    from openlsh._families.bits.plan import plan_join

    monkeypatch.setattr("openlsh._spark.hamming.PARTITION_BYTES", partition_bytes)
    codes = planted(count, bits, radius)
    codes[5] = codes[9] = codes[2]
    assert method in plan_join(to_words(codes), 0, bits, radius, 0.99).method
    column = codes.view(">i8")[:, 0].astype(np.int64) if bits == 64 else [*map(bytes, codes)]
    frame = numbered(cluster, code=column).repartition(3).selectExpr("*", "n * 3 - 7 as gaps")
    found = openlsh.spark.hamming_pairs(frame, order="gaps", id="n", radius=radius, seed=3)
    local = openlsh.vectors.hamming_pairs(codes, radius=radius, seed=3)
    assert_same(found.drop("index_a", "index_b"), local.drop(["index_a", "index_b"]))
    found.unpersist()


def test_executors_errors_and_warnings_reach_the_caller(cluster):
    from openlsh._base.errors import DataError, warn
    from openlsh._spark.cluster import running_on
    from openlsh._spark.errors import sending_warnings

    with pytest.raises(DataError, match=r"^`keep` needs a number or a date in 'k'"):
        openlsh.spark.dedup(numbered(cluster, text=["a"], k=[[1]]), order="n", keep="max:k")

    with pytest.warns(OpenLSHWarning, match="From one partition: Slow"), running_on(cluster) as job:
        task_warning = job.task_warning

        def complain(batches):
            with sending_warnings(task_warning):
                warn("Slow.")
            yield from batches

        job.materialize(cluster.range(3).mapInArrow(complain, "id long"))


def pages_and_items(count):
    """Pages that quote parts of some items, among them a copy, a short one and a blank."""
    rng = random.Random(0)
    items = [span(n * 20, n * 20 + 14) for n in range(30)] + [span(0, 14), "Yes, é!", "..."]
    pages = [None, "yes é", "…"]
    for _ in range(count):
        quotes = (rng.choice(items).split()[rng.randrange(14) :] for _ in range(rng.randrange(3)))
        pages.append(" ".join(["Ünïcode 字", *(" ".join(quote).upper() for quote in quotes)]))
    return pages, items


def test_overlap_with_several_references(cluster):
    cluster.catalog.clearCache()  # Of what other tests have left.
    pages, items = pages_and_items(300)
    frame = numbered(cluster, body=pages).repartition(5)
    rest = pa.table({"body": items[20:]})
    against = [numbered(cluster, body=items[:20]).repartition(2), rest]
    options = {"min_words": 4, "threshold": 0.4}
    found = openlsh.spark.overlap(frame, against=against, order="n", **options)
    rows = [(row["index"], row["reference_index"], row["share"]) for row in found.collect()]
    assert rows == naive.overlap([page or "" for page in pages], items, **options)
    local = openlsh.overlap(pages, against=[pa.array(items[:20]), rest], **options)
    assert_same(found, local)
    assert cluster._jsparkSession.sharedState().cacheManager().isEmpty()


def test_decontaminate_shuffles_no_text(cluster):
    pages, items = pages_and_items(3000)
    rng = random.Random(1)  # The padding cannot be compressed.
    pages = [page and f"{page} {rng.randbytes(5000).hex()}" for page in pages]
    keys = [f"{n:05}" for n in range(len(pages))]  # An order that dedup would have to sort by.
    frame = numbered(cluster, key=keys, text=pages)

    def shuffled_bytes():
        context = cluster.sparkContext._jsc.sc()
        context.listenerBus().waitUntilEmpty()
        executors = context.statusStore().executorList(False)
        return sum(executors.apply(n).totalShuffleWrite() for n in range(executors.size()))

    before = shuffled_bytes()
    result = openlsh.spark.decontaminate(frame, against=items, order="key", text="text")
    kept = result.kept.collect()
    assert 0 < shuffled_bytes() - before < sum(map(len, pages[1:])) / 20
    local = openlsh.decontaminate(pages, against=items)
    assert [row["text"] for row in kept] == [*itertools.compress(pages, local.keep)]
    assert [int(row["index"]) for row in result.removed.collect()] == local.removed[
        "index"
    ].to_pylist()
    assert vars(result.stats) | {"seconds": 0} == vars(local.stats) | {"seconds": 0}
    result.removed.unpersist()


def test_each_worker_builds_one_index(cluster, tmp_path, monkeypatch):
    from openlsh._spark import items

    def search(broadcast, batch, search=items._search):
        if "index" not in vars(broadcast.value):
            with (tmp_path / "builds").open("a") as builds:
                print(os.getpid(), file=builds)
        return search(broadcast, batch)

    monkeypatch.setattr(items, "_search", search)
    frame = cluster.range(0, 100, 1, 12).selectExpr("id", "'some words' text")
    found = openlsh.spark.overlap(frame, against=[span(1, 9)], order="id", text="text")
    assert found.count() == 0
    found.unpersist()
    workers = (tmp_path / "builds").read_text().split()
    assert len(set(workers)) == len(workers) < 12


def test_a_reference_without_a_usable_item_is_refused(cluster):
    frame = numbered(cluster, text=["...", None])
    for against, message in (frame, "2 items and not one word"), (frame.limit(0), "has no item"):
        with pytest.raises(OpenLSHError, match=message):
            openlsh.spark.decontaminate(frame, against=against, order="n", text="text")
