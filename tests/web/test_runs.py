"""Runs over HTTP: across processes and restarts, and with awkward sources.

The last tests step a run directly, since over HTTP a source's batches could not be timed.
"""

import gzip
import io
import random
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import jsonl
from web_fixtures import Visitor, posts

from openlsh._io.sources.base import PostBatch, sample_posts
from openlsh._web import memory, uploads
from openlsh._web.duplicates import duplicates
from openlsh._web.runs import Entry, Run, RunSlot
from openlsh._web.site import render
from openlsh.stores import MemoryStore


@pytest.mark.parametrize("kind", ["sqlite", "datastore", "cassandra"])
def test_two_processes_serve_one_run_in_turn(serve, login, login_port, x, tmp_path, request, kind):
    server = None if kind == "sqlite" else request.getfixturevalue(f"{kind}_server")
    store = server.url("web") if server else str(tmp_path / "web.db")
    variables = login | x.environment | {"OPENLSH_STORE": store}
    apps = [serve(login_port, **variables), serve(**variables)]
    visitor = Visitor(apps[0])
    visitor.log_in()
    visitor.connect_x()
    run, texts = visitor.start("x"), []
    for turn in range(6):
        if turn == 3:
            for app in apps:
                app.stop()
                app.start()
        visitor.base_url = apps[turn % 2].origin
        view = visitor.step(run)
        assert [post["text"] for post in view["posts"]][: len(texts)] == texts
        texts = [post["text"] for post in view["posts"]]
        assert len(texts) == 100 * (turn + 1) == x.posts_read
    assert (view["state"], view["matched"]) == ("done", 5)
    assert len({post["id"] for post in view["posts"]}) == 600
    assert len({visitor.get(f"{app.origin}{run}/duplicates").text for app in apps}) == 1


def test_tokens_are_renewed_and_the_daily_cap_holds_for_all_visitors(serve, login_port, x):
    x.token_seconds = 60
    app = serve(login_port, **x.environment, OPENLSH_X_DAILY_POSTS="700")
    views = []
    for visitor in Visitor(app), Visitor(app):
        visitor.get("/")
        visitor.connect_x()
        issued = len(x.secrets)
        views.append(visitor.finish(visitor.start("x")))
        assert len(x.secrets) > issued
    assert [(view["state"], view["arrived"]) for view in views] == [("done", 600), ("failed", 100)]
    assert x.posts_read == 700 and ">0</span> left today" in visitor.get("/").text


def test_only_its_own_id_discards_a_run_that_was_paid_for(serve, login_port, x):
    visitor = Visitor(serve(login_port, **x.environment))
    visitor.get("/")
    visitor.connect_x()
    unused, run = visitor.start("x"), visitor.start("x")  # The first has cost nothing.
    paid = visitor.step(run)["id"]
    for source in "x", "bluesky", "sample", "file":
        for discard in "", "true", unused.rpartition("/")[2]:
            if source != "file" or not discard:  # Each upload starts a process.
                query = {"source": source, "discard": discard}
                answer = visitor.post("/demo/runs", params=query, content=b"a text")
                assert (answer.status_code, answer.json()["discard"]) == (409, paid)
    assert visitor.get(run).json()["arrived"] == 100
    visitor.start("sample", discard=paid)
    assert "replaced it" in visitor.get(run).json()["detail"]


def test_one_account_that_repeats_itself_is_no_campaign():
    texts = {"bot": ["buy my coin today"] * 9, "ada": ["vote for the new bridge", "hello"]}
    texts |= {"bo": ["Vote for the new bridge!"] * 2, "cy": ["vote for the new bridge"]}
    sent = {f"at://{who}/post/{n}": text for who in texts for n, text in enumerate(texts[who])}
    run = Run(source="bluesky", title="", threshold=0.8)
    run.claim("me")
    run.finish("me", PostBatch(posts=sent, deleted={"at://cy/post/0"}))
    assert run.view(0)["campaigns"] == [{"posts": 3, "accounts": 2, "text": texts["ada"][0]}]


def test_a_source_that_is_offline_fails_clearly(plain_app):
    visitor = Visitor(plain_app)
    run = visitor.start("bluesky")
    view = visitor.step(run)
    assert not view["arrived"] and "Bluesky" in view["note"]
    assert visitor.post("/demo/runs?source=x").status_code == 409


def parquet(texts):
    pq.write_table(pa.table({"body": texts}), file := io.BytesIO())
    return file.getvalue()


def test_uploads(plain_app):
    visitor, texts = Visitor(plain_app), ["the same words", "The same  words", "other"]
    files = {
        "a.jsonl.gz": gzip.compress(jsonl(*({"id": 1, "text": text} for text in texts))),
        "../../[*].parquet": parquet(texts),
        "-": "\n".join(texts).encode("utf-16"),
    }
    for name, data in files.items():
        view = visitor.finish(visitor.start("file", data, name=name))
        assert [(post["text"], post["twin"]) for post in view["posts"]] == [
            *zip(texts, [0, 1, 0], strict=True)
        ]

    long = [random.Random(n).randbytes(2000).hex(" ", 3) for n in range(1000)]
    for many in posts(6000), long:
        view = visitor.finish(visitor.start("file", jsonl(*many), name="many.jsonl"))
        assert 100 < view["arrived"] == view["target"] < len(many)
        assert f"only the first {view['target']:,}" in view["notice"]

    view = visitor.finish(visitor.start("file", jsonl("x " * 800_000, "short"), name="a.jsonl"))
    assert view["arrived"] == 1 and "Left out 1 document" in view["notice"]

    lists = jsonl({"turns": ["one", "two"], "n": 1})
    view = visitor.finish(visitor.start("file", lists, name="a.jsonl"))
    assert view["posts"][0]["text"] == "one two" and "jsonl, text in 'turns'" in view["notice"]

    refused = {
        "name=a.jsonl": (b'{"text": "a"}\n{"text":\n', "a.jsonl, line 2"),
        "name=a.jsonl.gz": (gzip.compress(b"x" * (80 << 20), 1), "64 MB"),
        "name=a.csv": (b"", "a.csv is empty"),
        "name=a.py&format=a.py:Format": (b"print()", "must be one of"),
    }
    for query, (data, message) in refused.items():
        response = visitor.post(f"/demo/runs?source=file&{query}", content=data)
        assert response.status_code == 422 and message in response.json()["detail"]


def test_an_upload_is_told_no_path_of_the_server():
    """Called directly, since with every extra installed no upload gets this advice."""
    advice = uploads._for_the_page(f"Run: {sys.executable} -m pip install openpyxl")
    assert advice == "Run: python -m pip install openpyxl"


class Scripted:
    """Gives these batches, each once `go` is set: a fake service could not be timed so exactly."""

    def __init__(self, *batches):
        self.batches, self.go = list(batches), threading.Event()
        self.go.set()

    def fetch(self, cursor, *, most, seconds):
        batch = self.batches.pop(0)
        self.go.wait(60)
        return batch

    def close(self):
        pass


@pytest.fixture
def runs():
    runs = RunSlot(MemoryStore(), "owner")
    runs.start(Run(id="r", source="bluesky", title="", threshold=0.8))
    return runs


def test_repeats_are_dropped_and_deleted_posts_stay_away(runs):
    same, deletes = dict.fromkeys("abc", "the same words"), PostBatch(deleted={"b", "unknown"})
    source = Scripted(PostBatch(posts=same), deletes, PostBatch(posts=same, wait=60))
    for _ in range(4):  # The last is too early, and fetches nothing.
        run = runs.step("r", lambda name: source)
    view = run.view(0)
    assert ([post["id"] for post in view["posts"]], view["deleted"]) == (["a", "c"], [2])
    assert view["wait"] > 0 and [w.numbers for w in duplicates(run)[0]] == [[1, 3]]


def test_a_new_threshold_gives_the_matches_of_a_run_that_started_with_it(runs):
    texts = dict(sample_posts()[:300])
    batches = PostBatch(posts=texts), PostBatch(deleted={"sample-001"})
    other = RunSlot(MemoryStore(), "owner")
    other.start(Run(id="r", source="bluesky", title="", threshold=0.5))
    for slot in runs, other:
        for batch in batches:
            slot.step("r", lambda name, batch=batch: Scripted(batch))
    before, after = runs.get("r").view(0), runs.set_threshold("r", 0.5).view(0)
    assert after == other.get("r").view(0) and after["matched"] > before["matched"]


def test_a_large_run_does_not_outlast_its_page():
    run = Run(source="file", title="a.jsonl", threshold=0.8)
    held = weakref.ref(run)
    with memory.job():
        memory.take_turn()
        render("duplicates.html", run=run, identical=[], groups=[])
    del run
    assert held() is None


def test_only_equal_sets_are_shown_as_1():
    entries = [Entry("a", "x"), *(Entry("b", "y", 1, each) for each in (0.8, 0.9996, 1.0))]
    run = Run.model_construct(source="sample", entries=entries)
    shown = [run._post(number)["match"].split()[0] for number in (2, 3, 4)]
    assert shown == ["0.800", "0.9996", "1.000"]


def test_only_one_request_fetches_at_a_time_unless_it_has_died(runs, monkeypatch):
    slow = Scripted(PostBatch(posts={"a": "late"}))
    other = Scripted(PostBatch(posts={"b": "taken over"}))
    slow.go.clear()
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(runs.step, "r", lambda name: slow)
        while slow.batches:
            time.sleep(0.01)
        assert runs.step("r", lambda name: other).view(0)["wait"] and other.batches
        later = time.time() + 100
        monkeypatch.setattr(time, "time", lambda: later)  # Not to wait out the lease.
        runs.step("r", lambda name: other)
        slow.go.set()
    assert [entry.text for entry in first.result().entries] == ["taken over"]


def test_a_run_that_outgrows_a_stored_value_ends_and_keeps_the_rest(runs):
    huge = {str(n): random.Random(n).randbytes(10_000).hex() for n in range(60)}
    source = Scripted(PostBatch(posts={"a": "small"}), PostBatch(posts=huge))
    runs.step("r", lambda name: source)
    run = runs.step("r", lambda name: source)
    assert (run.state, len(run.entries)) == ("done", 1) and "no room" in run.note
