"""A stand-in for X's API v2 on loopback, written from its documentation."""

import html
import json
import re
import select
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from scripts.servers.base import LOOPBACK
from scripts.servers.fake_x_oauth import Authority, OAuthError

SEARCH, STREAM = "/2/tweets/search/recent", "/2/tweets/sample/stream"
_WINDOW = 15 * 60
_EPOCH_MS = 1_288_834_974_657  # An id holds the milliseconds since then, above its low 22 bits.
_NO_TERM = re.compile(r"-.*|(lang|is|has):.*|OR")
_SEARCH_PARAMETERS = {"query", "max_results", "next_token", "since_id", "until_id", "post.fields"}
_REPEAT_EVERY, _NOTICE_EVERY = 37, 53  # Posts of the stream.

Json = dict[str, Any]


@dataclass
class _Fault:
    status: int | str
    after: int
    times: int
    reset_in: float | None


class _Refusal(Exception):
    def __init__(self, status: int, detail: str, **more: Any) -> None:
        self.status = status
        title = HTTPStatus(status).phrase
        self.body = {"title": title, "type": "about:blank", "status": status, "detail": detail}
        self.body |= more


class FakeX(Authority):
    """Serves from threads of this process, within a ``with`` block.

    Search gives `texts` in their order, as newest first, whatever the query. The stream sends them
    in order too, goes on where its last connection stopped, and at the end starts again under new
    ids unless `stream_loops` is turned off.
    """

    def __init__(self, texts: Iterable[str], sample_stream: bool = False) -> None:
        super().__init__()
        self.sample_stream, self.stream_loops = sample_stream, True
        self.post_seconds, self.keep_alive_seconds = 0.003, 0.2
        self.limits = {"app": 450, "user": 300, "stream": 50}  # Requests in 15 minutes.
        self.posts_read = 0  # What X would bill, repeats included.
        self.requests: list[tuple[str, dict[str, str]]] = []  # The reads' paths and parameters.
        self._lock, self._connection = threading.RLock(), threading.Lock()
        self._closing = threading.Event()
        self._texts, self._last_id, self._streamed = list(texts), 0, 0
        self._posts = [self._post(text) for text in reversed(self._texts)][::-1]
        self._unsent: deque[str | bytes] = deque(self._texts)
        self._faults: list[_Fault] = []
        self._windows: dict[tuple[str, str], tuple[int, int]] = {}
        self._server = ThreadingHTTPServer((LOOPBACK, 0), _Handler)
        self._server.fake = self  # type: ignore[attr-defined]
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self) -> dict[str, str]:
        return {
            "OPENLSH_X_CLIENT_ID": self.client_id,
            "OPENLSH_X_CLIENT_SECRET": self.client_secret,
            "OPENLSH_X_API_URL": self.url,
        } | ({"OPENLSH_X_BEARER_TOKEN": self.bearer_token} if self.sample_stream else {})

    def user_token(self, scope: str = "tweet.read users.read") -> str:
        """An access token, without the visit to the consent page."""
        with self._lock:
            return str(self._issue({"scope": scope})["access_token"])

    def publish(self, *texts: str) -> None:
        """New posts, for both search and the stream."""
        with self._lock:
            self._posts[:0] = [self._post(text) for text in texts][::-1]
            self._unsent.extend(texts)

    def send_raw(self, data: bytes) -> None:
        """Put bytes in the stream, after the posts that are waiting."""
        self._unsent.append(data)

    def fail(
        self, status: int | str, after_posts: int = 0, times: int = 1, *, reset_in: float | None = 1
    ) -> None:
        """Once `after_posts` more posts have been read, fail the next `times` reads.

        An open stream is cut at that point, so that the client meets the failure when it
        reconnects. A 429 says that the limit resets in `reset_in` seconds, unless that is None.
        Besides a status, a read can be "capped" (the monthly cap), "drop" (no answer), "stall"
        (200, then silence), "drip" (headers without end) or be "endless" (one line without end).
        """
        with self._lock:
            self._faults.append(_Fault(status, self.posts_read + after_posts, times, reset_in))

    def _post(self, text: str) -> Json:
        self._last_id = max(self._last_id + 1, (int(time.time() * 1000) - _EPOCH_MS) << 22)
        key = str(self._last_id)
        return {"edit_history_tweet_ids": [key], "id": key, "text": html.escape(text, quote=False)}

    def _due_fault(self) -> _Fault | None:
        return next((f for f in self._faults if f.times and self.posts_read >= f.after), None)

    def _count_request(self, kind: str, token: str, headers: dict[str, Any]) -> None:
        limit, (used, reset) = self.limits[kind], self._windows.get((kind, token), (0, 0))
        if time.time() >= reset:
            used, reset = 0, int(time.time()) + _WINDOW
        self._windows[kind, token] = used + 1, reset
        headers["x-rate-limit-limit"], headers["x-rate-limit-reset"] = limit, reset
        headers["x-rate-limit-remaining"] = max(limit - used - 1, 0)
        if used >= limit:
            raise _Refusal(429, "Too Many Requests")

    def _search(self, given: dict[str, str]) -> Json:
        query = given.get("query", "")
        _require("query", 0 < len(query) <= 512 and query.count("(") == query.count(")"))
        _require("query", any(not _NO_TERM.fullmatch(t) for t in re.findall(r"[^\s()]+", query)))
        for name in given:
            _require(name, name in _SEARCH_PARAMETERS)
        size = _number(given, "max_results", 10)
        _require("max_results", 10 <= size <= 100)
        since, until = _number(given, "since_id", 0), _number(given, "until_id", 2**63)
        week_ago = (int((time.time() - 7 * 86_400) * 1000) - _EPOCH_MS) << 22
        _require("since_id", not since or since > week_ago)
        if "next_token" in given:
            _require("next_token", re.fullmatch(r"p[0-9a-f]+", given["next_token"]))
            until = int(given["next_token"][1:], 16)
        found = [post for post in self._posts if since < int(post["id"]) < until]
        page = found[:size]
        self.posts_read += len(page)
        if not page:
            return {"meta": {"result_count": 0}}
        meta = {"newest_id": page[0]["id"], "oldest_id": page[-1]["id"], "result_count": len(page)}
        if len(found) > size:
            meta["next_token"] = f"p{int(page[-1]['id']):x}"
        return {"data": page, "meta": meta}

    def _next_lines(self) -> bytes:
        """The stream's next post, with whatever else comes at this point."""
        if not self._unsent and self.stream_loops:
            self._unsent.extend(self._texts)
        item = self._unsent.popleft() if self._unsent else b""
        if isinstance(item, bytes):
            return item
        self._streamed += 1
        copies = 1 if self._streamed % _REPEAT_EVERY else 2
        self.posts_read += copies
        lines = _line({"data": self._post(item)}) * copies
        if not self._streamed % _NOTICE_EVERY:
            lines += _line({"errors": [{"title": "Not Found Error", "resource_type": "tweet"}]})
        return lines


def _line(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\r\n"


def _require(parameter: str, valid: object) -> None:
    if not valid:
        errors = [{"message": f"The {parameter} parameter is not valid."}]
        raise _Refusal(400, "The request has a wrong parameter.", errors=errors)


def _number(given: dict[str, str], name: str, default: int) -> int:
    _require(name, re.fullmatch(r"[0-9]{1,19}", given.get(name, "0")))
    return int(given.get(name, default))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def log_message(self, *arguments: Any) -> None:
        pass

    def handle(self) -> None:
        with suppress(OSError):  # Clients hang up when they have enough.
            self.handle_one_request()

    def do_GET(self) -> None:
        self.fake: FakeX = self.server.fake  # type: ignore[attr-defined]
        self.extra_headers: dict[str, Any] = {}
        try:
            self._route()
        except (_Refusal, OAuthError) as refusal:
            self._send(refusal.status, refusal.body)

    do_POST = do_GET

    def _route(self) -> None:
        fake, url = self.fake, urlsplit(self.path)
        given = dict(parse_qsl(url.query))
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
        if self.command == "GET" and url.path in (SEARCH, STREAM):
            return self._read(url.path, given)
        with fake._lock:
            match self.command, url.path:
                case "GET", "/i/oauth2/authorize":
                    self._send(200, fake._consent_page(given))
                case "POST", "/i/oauth2/authorize":
                    self.extra_headers["Location"] = fake._decide(form)
                    self._send(302, "")
                case "POST", "/2/oauth2/token":
                    self._send(200, fake._exchange(self.headers["Authorization"] or "", form))
                case "GET", "/2/users/me":
                    self._authenticate("user")
                    self._send(200, {"data": {"id": "42", "name": "Demo", "username": "demo_user"}})
                case _:
                    raise _Refusal(404, "There is no such endpoint.")

    def _authenticate(self, *allowed: str) -> tuple[str, str]:
        """Whose token it is, the app's or a user's, and the token."""
        scheme, _, token = (self.headers["Authorization"] or "").partition(" ")
        scopes = self.fake._scopes(token)
        kind = "app" if token == self.fake.bearer_token else "user"
        if scheme.lower() != "bearer" or (kind == "user" and scopes is None):
            raise _Refusal(401, "Unauthorized")
        if kind not in allowed:
            raise _Refusal(403, f"This endpoint takes no {kind} token.")
        if scopes is not None and not {"tweet.read", "users.read"} <= set(scopes):
            raise _Refusal(403, "The token lacks a scope.")
        return kind, token

    def _read(self, path: str, given: dict[str, str]) -> None:
        fake = self.fake
        with fake._lock:
            fake.requests.append((path, given))
            kind, token = self._authenticate("app", *["user"] * (path == SEARCH))
            if path == STREAM and not fake.sample_stream:
                raise _Refusal(403, "This needs Enterprise access.", reason="client-not-enrolled")
            fake._count_request("stream" if path == STREAM else kind, token, self.extra_headers)
            if fault := fake._due_fault():
                fault.times -= 1
            elif path == SEARCH:
                return self._send(200, fake._search(given))
        if fault:
            return self._misbehave(fault)
        if not fake._connection.acquire(timeout=1):  # Time to notice that the last client has gone.
            raise _Refusal(429, "The stream is in use.", connection_issue="TooManyConnections")
        try:
            self._send_chunks(self._stream())
        finally:
            fake._connection.release()

    def _stream(self) -> Iterator[bytes]:
        fake, last_sent = self.fake, time.monotonic()
        while self._still_there(fake.post_seconds):
            with fake._lock:
                cut = fake._due_fault()
                data = b"" if cut else fake._next_lines()
            if cut:
                yield _line({"errors": [{"title": "operational-disconnect"}]})
                return
            if data or time.monotonic() - last_sent > fake.keep_alive_seconds:
                yield data or b"\r\n"
                last_sent = time.monotonic()

    def _misbehave(self, fault: _Fault) -> None:
        if fault.status == 429:
            self.extra_headers["x-rate-limit-remaining"] = 0
            self.extra_headers["x-rate-limit-reset"] = round(time.time() + (fault.reset_in or 0))
            if fault.reset_in is None:
                self.extra_headers.clear()
        if isinstance(fault.status, int):
            raise _Refusal(fault.status, HTTPStatus(fault.status).phrase)
        if fault.status == "capped":
            kind = "https://api.x.com/2/problems/usage-capped"
            raise _Refusal(429, "Usage cap exceeded: Monthly product cap", type=kind)
        if fault.status == "drip":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while self._still_there(0.05):
                self.wfile.write(b"z")
        elif fault.status != "drop":
            piece = {"stall": b"", "endless": b"z" * 2**18}[fault.status]
            self._send_chunks(piece for _ in iter(lambda: self._still_there(0.01), False))

    def _still_there(self, pause: float) -> bool:
        gone = select.select([self.connection], [], [], pause)[0]
        return not gone and not self.fake._closing.is_set()

    def _send(self, status: int, body: Json | str) -> None:
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.extra_headers["Content-Length"] = len(data)
        self._send_head(status, "text/html" if isinstance(body, str) else "application/json")
        self.wfile.write(data)

    def _send_chunks(self, pieces: Iterable[bytes]) -> None:
        self.extra_headers["Transfer-Encoding"] = "chunked"
        self._send_head(200, "application/json")
        for piece in filter(None, pieces):
            # In two chunks, since a line and a chunk have nothing to do with each other.
            parts = filter(None, (piece[:20], piece[20:]))
            self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in parts))
        self.wfile.write(b"0\r\n\r\n")

    def _send_head(self, status: int, kind: str) -> None:
        self.send_response(status)
        common = {"Content-Type": f"{kind}; charset=utf-8", "Connection": "close"}
        for name, value in (common | self.extra_headers).items():
            self.send_header(name, str(value))
        self.end_headers()
