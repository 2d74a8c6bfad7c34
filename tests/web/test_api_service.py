"""The API as a team uses it: campaigns, batches, dropping, tokens, metrics and the log."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from conftest import span
from prometheus_client.parser import text_string_to_metric_families
from web_fixtures import api_client, shared_app

from openlsh import Matrix

A, B, C = span(1, 10), span(2, 11), span(50, 60)
WRITER, READER = "a-token-that-may-write", "a-token-that-only-reads"
WORDS = {"shingle": "word:1"}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """The tests share it, so each needs a matrix of its own."""
    folder = tmp_path_factory.mktemp("service")
    tokens = {"OPENLSH_API_TOKEN": WRITER, "OPENLSH_READ_TOKEN": READER}
    with shared_app(folder, **tokens, OPENLSH_STORE=str(folder / "api.db")) as app:
        yield app


@pytest.fixture(scope="module")
def api(app):
    with api_client(app, WRITER) as client:
        yield client


def ago(**age):
    return (datetime.now(UTC) - timedelta(**age)).replace(
        microsecond=0, tzinfo=None
    ).isoformat() + "Z"


def test_only_documents_with_a_time_or_a_meta_show_them(api):
    when, meta = "2026-12-01T08:00:00Z", {"author": "ada", "tags": ["é", 1]}
    given = {"both": {"time": when, "meta": meta}, "plain": {}, "unix": {"time": 1796112000000}}
    for key, fields in given.items():
        api.post("details/documents", json={"id": key, "text": A} | fields).raise_for_status()
    assert api.post("details/query", json={"text": A}).json()["matches"] == [
        {"id": "both", "similarity": 1, "time": when, "meta": meta},
        {"id": "plain", "similarity": 1},
        {"id": "unix", "similarity": 1, "time": when, "meta": {}},
    ]
    both, plain = (api.get(f"details/documents/{key}").json() for key in ("both", "plain"))
    assert (both["time"], both["meta"]) == (when, meta) and not {"time", "meta"} & set(plain)


def test_an_add_counts_the_matches_beyond_its_limit_up_to_a_thousand(app, api):
    for copies, more in (25, 15), (1100, 1000):
        with Matrix(app.folder / "api.db", name=f"more{copies}") as matrix:
            matrix.add_many([A] * copies)
        added = api.post(f"more{copies}/documents", json={"text": A}).json()
        assert (len(added["matches"]), added["truncated"], added["more"]) == (10, True, more)
    every = api.post("more1100/documents", json={"text": A, "limit": None}).json()
    assert len(every["matches"]) == 1101 and "more" not in every
    most = api.post("more1100/documents", json={"text": A, "limit": 1100}).json()
    assert (len(most["matches"]), most["more"]) == (1100, 2)


def test_ttl_ignore_and_tokens_are_settings(api):
    settings = {"shingle": "token:2", "ignore": ["urls"], "ttl": "1h"}
    made = api.put("settings", json=settings).json()
    assert made == api.get("settings").json() and made.items() >= (settings | {"ttl": 3600}).items()
    assert api.put("settings", json={"ignore": "urls", "ttl": 3600}).json() == made
    assert "`ttl` 3600s, not 60s" in api.put("settings", json={"ttl": 60}).json()["detail"]
    for key, time in ("old", ago(hours=2)), ("new", ago(minutes=2)):
        api.post(
            "settings/documents", json={"id": key, "text": f"{A} https://a.test/", "time": time}
        )
    [match] = api.post("settings/query", json={"text": f"{A} https://b.test/c"}).json()["matches"]
    assert (match["id"], match["similarity"]) == ("new", 1)


def test_campaigns(api):
    first, last = ago(minutes=30), ago(minutes=1)
    posts = [(A, "ada", last), (B, "bob", first), (A, "cy", last), (A, "di", ago(hours=3))]
    posts += [(C, "eve", last)] * 4
    documents = [
        {"id": n, "text": text, "meta": {"author": author}, "time": time}
        for n, (text, author, time) in enumerate(posts)
    ]
    api.put("campaigns", json=WORDS)
    api.post("campaigns/bulk/documents", json={"documents": documents}).raise_for_status()

    def groups(**options):
        return api.get("campaigns/groups", params=options).json()["groups"]

    campaign = {"group": 1, "ids": ["0", "1", "2"], "size": 3, "text": B}
    campaign |= {"first_time": first, "last_time": last}
    seconds = datetime.now().timestamp() - 3600
    for since in "1h", ago(hours=1), seconds, round(seconds * 1000):
        assert groups(since=since, min_size=3, distinct="author") == [campaign]
    assert [group["size"] for group in groups(since="1h")] == [4, 3]
    assert groups(min_size=5) == [] and set(groups()[0]) == {"group", "ids"}
    assert groups(min_size=2) == groups()
    assert "They have" in api.get("campaigns/groups?distinct=user").json()["detail"]


def test_a_batch_answers_as_single_requests_do(api):
    texts = [span(n % 40, n % 40 + 12) for n in range(230)]
    documents = [{"id": 7 if n == 8 else n, "text": text} for n, text in enumerate(texts)]
    for name in "singly", "batched":
        api.put(name, json=WORDS)
    singly = [api.post("singly/documents", json=d | {"limit": None}).json() for d in documents]
    batched = api.post("batched/bulk/documents", json={"documents": documents, "limit": None})
    assert batched.json() == {"results": singly} and singly[-1]["matches"]
    asked = {"limit": 3, "threshold": 0.9}
    singly = [api.post("singly/query", json={"text": text} | asked).json() for text in texts[:9]]
    batched = api.post("batched/bulk/query", json={"texts": texts[:9]} | asked)
    assert batched.json() == {"results": singly}
    for route, field in ("documents", "documents"), ("query", "texts"):
        assert api.post(f"batched/bulk/{route}", json={field: []}).json() == {"results": []}


@pytest.mark.parametrize(
    "bad",
    [
        {"text": 1},
        {"text": ["a set"]},
        {"text": A, "id": ""},
        {"text": A, "time": "noon"},
        {"text": A, "meta": {"long": "x" * 5000}},
        {"text": A, "meta": {"huge": 10**30}},
        {"text": A, "limit": 1},
    ],
)
def test_a_bad_item_stores_nothing_and_is_named(api, bad):
    api.put("whole", json={})
    for name in "whole", "unmade":
        answer = api.post(f"{name}/bulk/documents", json={"documents": [{"text": A}] * 250 + [bad]})
        assert answer.status_code == 422 and "body.documents.250" in answer.json()["detail"]
    assert api.get("whole").json()["documents"] == 0 and api.get("unmade").status_code == 404


def test_a_batch_is_limited_and_a_bad_text_is_named(api):
    api.put("asked", json={})
    assert "body.texts.1: " in api.post("asked/bulk/query", json={"texts": [A, [A]]}).text
    assert api.post("asked/bulk/query", json={"texts": [A] * 1000}).status_code == 200
    assert "at most 1000" in api.post("asked/bulk/query", json={"texts": [A] * 1001}).text
    api.put("wide", json={"bands": 8192, "rows": 1})
    assert "may have 48 items" in api.post("wide/bulk/query", json={"texts": [A] * 49}).text


def test_requests_that_come_together_each_get_their_own_answer(api):
    api.put("together", json=WORDS)

    def add_and_ask(n):
        text = [n] if n % 7 == 0 else span(100 * n, 100 * n + 10)
        added = api.post("together/documents", json={"text": text, "limit": [10, 1, None][n % 3]})
        asked = api.post("together/query", json={"text": text, "limit": [1, None][n % 2]})
        if n % 7 == 0:
            assert added.status_code == asked.status_code == 422
        else:
            assert added.json()["matches"] == []
            assert asked.json()["matches"] == [{"id": added.json()["id"], "similarity": 1}]

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(add_and_ask, range(140)))
    assert api.get("together").json()["documents"] == 120


def test_a_matrix_is_dropped_only_on_purpose(api):
    api.post("doomed/documents", json={"text": A})
    for path in "doomed", "doomed?confirm=other", "doomed/documents/..":
        assert "?confirm=doomed" in api.delete(path).json()["detail"]
    assert [api.delete("doomed?confirm=doomed").status_code for _ in range(2)] == [204, 404]
    assert api.post("doomed/query", json={"text": A}).status_code == 404
    assert api.put("doomed", json={"shingle": "set"}).json()["documents"] == 0
    assert api.post("doomed/documents", json={"text": ["a"]}).status_code == 200


def test_a_mistyped_name_can_be_kept_from_making_a_matrix(serve):
    with api_client(serve(OPENLSH_AUTO_CREATE="false")) as api:
        one = api.post("psots/documents", json={"text": A})
        many = api.post("psots/bulk/documents", json={"documents": [{"text": A}]})
        assert one.status_code == many.status_code == 404 and "PUT makes it" in one.text
        api.put("posts", json={})
        assert api.post("posts/documents", json={"text": A}).status_code == 200
        assert api.get("psots").status_code == 404


def test_a_read_only_token_may_query_and_never_write(app, api):
    api.post("kept/documents", json={"id": "a", "text": A})
    bodies = {"add": {"text": B}, "add_many": {"documents": [{"text": B}]}, "create_matrix": {}}
    bodies |= {"query": {"text": A}, "query_many": {"texts": [A]}}
    refused = set()
    with api_client(app, READER) as reader:
        for path, methods in reader.get(f"{app.origin}/openapi.json").json()["paths"].items():
            for method, operation in methods.items():
                name, url = operation["operationId"], app.origin + path.format(name="kept", id="a")
                status = reader.request(method, url, json=bodies.get(name)).status_code
                assert status in (200, 403), name
                refused |= {name} if status == 403 else set()
    assert refused == {"add", "add_many", "create_matrix", "drop_matrix", "remove"}
    assert api.get("kept").json()["documents"] == 1


def test_an_unknown_parameter_is_refused_on_every_route(app, api):
    for path, methods in api.get(f"{app.origin}/openapi.json").json()["paths"].items():
        for method in methods if path.startswith("/api/") else ():
            url = app.origin + path.format(name="unmade", id="a")
            answer = api.request(method, f"{url}?treshold=1", json={"text": A})
            assert answer.status_code == 422 and "query.treshold" in answer.text
    assert "only once" in api.get("unmade/groups?since=1h&since=2h").text


def samples(response):
    families = text_string_to_metric_families(response.raise_for_status().text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_count_without_names_and_need_a_token(app, api):
    url = f"{app.origin}/metrics"
    assert httpx2.get(url, trust_env=False).status_code == 401
    before = samples(api.get(url, headers={"Authorization": f"Bearer {READER}", "Host": "pod"}))
    api.post("counted/bulk/documents", json={"documents": [{"text": A}] * 3})
    api.post("counted/query", json={"text": C})
    api.post("uncounted/query", json={"text": C})
    api.get(f"{app.origin}/uncounted")
    after = samples(response := api.get(url))
    grown = {key: total - before.get(key, 0) for key, total in after.items()}
    assert (
        grown.items()
        >= {
            ("openlsh_documents_added_total",): 3,
            ("openlsh_texts_queried_total",): 1,
            ("openlsh_texts_matched_total",): 2,
            ("openlsh_requests_total", "query", "200"): 1,
            ("openlsh_requests_total", "query", "404"): 1,
            ("openlsh_requests_total", "other", "404"): 1,
            ("openlsh_request_duration_seconds_count", "query"): 2,
            ("openlsh_request_duration_seconds_bucket", "query", "+Inf"): 2,
        }.items()
    )
    assert grown["openlsh_request_duration_seconds_sum", "query"] > 0
    assert "counted" not in response.text


def test_the_log_has_times_and_no_texts_or_ids(app, api):
    api.post("logged/documents", json={"id": "private-id", "text": "private text"})
    api.post("logged/documents", json={"private-key": "private text"})
    for path in "documents/private-id", "private-id", "groups?distinct=private":
        api.get(f"logged/{path}")
    api.put("logged/documents/private-id")
    line = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z \d+\.\dms GET /api/v1/matrices/logged/"
    assert re.search(line + r"documents/\{id\} 200$", app.log, re.MULTILINE)
    assert "private" not in app.log
