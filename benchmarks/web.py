"""Clients that add and query through the web app's API at once, on SQLite."""

from __future__ import annotations

import argparse
import http.client
import itertools
import secrets
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

import openlsh
from benchmarks import jsonl
from benchmarks.harness import cores, print_table
from scripts.servers.app import AppServer
from scripts.servers.base import LOOPBACK

TOKEN = secrets.token_hex(16)
HEADERS = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)  # Of each request.
    added: dict[str, str] = field(default_factory=dict)
    errors: int = 0


@dataclass(frozen=True)
class Result:
    rate: float  # Posts added or asked for, in a second.
    seconds: list[float]
    added: int
    errors: int
    lost: int


def client(port: int, name: int, texts: list[str], batch: int, deadline: float) -> Tally:
    """Adds a text or a batch, and then asks for it. Not finding a text counts as an error."""
    tally, connection = Tally(), http.client.HTTPConnection(LOOPBACK, port, timeout=60)

    def post(route: str, body: Any) -> list[Any]:
        """The result for each text, or none if the request failed."""
        start = time.perf_counter()
        try:
            connection.request(
                "POST", f"/api/v1/matrices/posts/{route}", orjson.dumps(body), HEADERS
            )
            response = connection.getresponse()
            answer = orjson.loads(response.read())
            return answer.get("results", [answer]) if response.status == 200 else []
        except (OSError, http.client.HTTPException, ValueError):
            connection.close()
            return []
        finally:
            tally.seconds.append(time.perf_counter() - start)

    numbered = enumerate(itertools.cycle(texts))
    while time.monotonic() < deadline:
        posts = {f"{name}:{number}": text for number, text in itertools.islice(numbered, batch)}
        documents = [{"id": key, "text": text} for key, text in posts.items()]
        if batch == 1:
            added = post("documents", documents[0])
            found = post("query", {"text": documents[0]["text"]})
        else:
            added = post("bulk/documents", {"documents": documents})
            found = post("bulk/query", {"texts": [*posts.values()]})
        if added:
            tally.added |= posts
        tally.errors += batch - sum(
            any(match["id"] == key for match in result["matches"])
            for key, result in zip(posts, found, strict=False)
        )
    return tally


def measure(texts: list[str], count: int, batch: int, seconds: float, **server: Any) -> Result:
    """Run `count` clients against a new server and store. `server` goes to AppServer."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "web.db")
        app = AppServer(Path(folder), OPENLSH_STORE=str(store), OPENLSH_API_TOKEN=TOKEN, **server)
        with app, ThreadPoolExecutor(count) as threads:  # The server is killed at the end.
            start = time.monotonic()
            end = start + seconds
            runs = threads.map(
                lambda n: client(app.port, n, texts[n::count], batch, end), range(count)
            )
            tallies = list(runs)
            took = time.monotonic() - start
        added = [pair for tally in tallies for pair in tally.added.items()]
        with openlsh.Matrix(store, name="posts", create=False) as matrix:
            lost = sum(getattr(matrix.get(key), "text", None) != text for key, text in added)
    times = [each for tally in tallies for each in tally.seconds]
    errors = sum(tally.errors for tally in tallies)
    return Result(len(times) * batch / took, times, len(added), errors, lost)


def cells(result: Result, release: Result | None) -> Sequence[str]:
    cuts = statistics.quantiles(result.seconds, n=100)
    return [
        f"{result.rate:,.0f}",
        *([f"{result.rate / release.rate:.1f}×"] if release else []),
        *(f"{cuts[percent - 1] * 1e3:.1f} ms" for percent in (50, 99)),
        *(f"{count:,}" for count in (result.errors, result.added, result.lost)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.web", description=__doc__)
    parser.add_argument("file", type=Path, help="JSON Lines with a field called text")
    parser.add_argument("--clients", type=int, default=16, metavar="N", help="default: 16")
    parser.add_argument("--seconds", type=float, default=60, metavar="S", help="default: 60 a row")
    parser.add_argument("--batch", type=int, default=100, metavar="N", help="default: 100")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument(
        "--release", type=shlex.split, metavar="COMMAND", help="another openlsh, to compare with"
    )
    options = parser.parse_args()
    if not options.file.is_file() or min(options.clients, options.seconds, options.workers) <= 0:
        parser.error("give a file, and positive numbers")
    if options.batch < 2:
        parser.error("a batch has two or more posts")
    # A client that runs out of texts starts again, and then adds only exact copies.
    texts = list(filter(openlsh.shingles, jsonl.texts(options.file, "text")))

    def run(batch: int, **server: Any) -> Result:
        return measure(texts, options.clients, batch, options.seconds, **server)

    release = run(1, command=options.release) if options.release else None
    results = {"The release, one post a request": release} if release else {}
    workers = ["--workers", str(options.workers)]
    results["One post a request"] = run(1, options=workers)
    results[f"Batches of {options.batch}"] = run(options.batch, options=workers)

    print(
        f"{options.clients} clients for {options.seconds:g} s a row, sharing {cores()} cores with "
        f"the server (--workers {options.workers}). Each post is added, then asked for.\n"
    )
    ratio = ["Against the release"] if release else []
    print_table(
        ["Work", "Posts a second", *ratio, "Median", "99th percentile", "Errors", "Added", "Lost"],
        [[work, *cells(result, release)] for work, result in results.items()],
    )
    sys.exit(any(result.errors or result.lost for result in results.values()))


if __name__ == "__main__":
    main()
