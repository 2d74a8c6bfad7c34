"""Layout 1 in Cassandra and in Datastore, written raw, opens whole. The fixtures are never made
again: users' databases hold their like. Each store's own tests pin the chunks of large rows."""

import json
from datetime import UTC, datetime

from conftest import ROOT, span

import openlsh
from openlsh import Matrix
from openlsh.stores import open_store
from scripts.servers.datastore import PROJECT

FIXTURES = ROOT / "tests" / "fixtures"
NAME = "layout_1"
ADDED_AT = datetime(2024, 1, 1, tzinfo=UTC)


def test_cassandra(cassandra_server):
    with cassandra_server.session() as session:
        simple = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
        session.execute(f"CREATE KEYSPACE {NAME} WITH replication = {simple}")
        session.set_keyspace(NAME)
        for statement in (FIXTURES / "format-1.cql").read_text().split(";\n")[:-1]:
            session.execute(statement)

        def columns(keyspace):
            rows = session.execute(
                "SELECT table_name, column_name, type, kind, position, clustering_order"
                f" FROM system_schema.columns WHERE keyspace_name = '{keyspace}'"
            )
            return set(map(tuple, rows))

        open_store(cassandra_server.url("stores")).close()
        assert columns("stores") == columns(NAME)
    assert_opens_whole(cassandra_server.url(NAME))


def test_datastore(datastore_server):
    from google.cloud import datastore

    google = datastore.Client(PROJECT, NAME)
    for line in (FIXTURES / "format-1.entities.jsonl").read_text().splitlines():
        stored = json.loads(line)
        entity = google.entity(google.key(stored["kind"], stored["name"]))
        for name, value in stored["properties"].items():
            entity[name] = bytes.fromhex(value["hex"]) if isinstance(value, dict) else value
        entity.exclude_from_indexes = entity.keys() - stored["indexed"]
        google.put(entity)
    assert_opens_whole(datastore_server.url(NAME))


def assert_opens_whole(url):
    with open_store(url, create=False) as store:
        assert sorted(store.names()) == ["baskets", "default", "pages"]
        assert (store.get_value("note"), store.get_value("stale")) == (b"\0kept", None)
        assert store.swap_value("note", b"\0kept", b"new") and store.get_value("note") == b"new"

        posts = Matrix(store, create=False)
        assert posts.settings["shingle"] == "char:4" and posts.settings["bands"] == 17
        assert len(posts) == 3 and list(posts) == ["007", "blank", "é/2"]
        assert posts["007"].text == "Ｆerry times change on Monday ⛴️ 渡轮"
        assert posts["007"].added_at == ADDED_AT
        assert [m.id for m in posts.query("ferry times change on monday ⛴ 渡轮")] == ["007", "é/2"]
        assert posts.pairs()["id_b"].to_pylist() == ["é/2"]
        assert posts.expire(before=ADDED_AT) == 0
        assert posts.expire(before=ADDED_AT.timestamp() + 1) == 3 and not len(posts)

        pages = Matrix(store, name="pages", threshold=0.5, seed=7, create=False)
        compressed = pages["long"]
        assert compressed.text == span(1, 400)
        hashes = len(compressed.signature)
        expected = openlsh.minhash([span(1, 400)], hashes=hashes, shingle="word:5", seed=7)[0]
        assert (compressed.signature == expected).all()
        assert pages.add("new", span(1, 300)) == [("long", 296 / 396)]

        baskets = Matrix(store, name="baskets", create=False)
        assert baskets["b"].text == {"tea", "jam", "1"}
        assert baskets.query([1, "jam", "tea"]) == [("b", 1.0)]
        assert baskets.remove("b") and not baskets.query([1, "jam", "tea"])
