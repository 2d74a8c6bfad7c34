"""Running the API's requests on a few threads. Small ones that wait together are run together."""

import asyncio
import re
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from openlsh._jobs.matrix.matrix import UnknownMatrixError
from openlsh._web import memory
from openlsh._web.api import ROUTES
from openlsh._web.bodies import receive_body
from openlsh._web.log import log
from openlsh._web.matrices import Matrices
from openlsh._web.metrics import Metrics
from openlsh._web.problems import EXPECTED, as_problem
from openlsh._web.routes import Call, Route, is_name
from openlsh._web.spool import Spool
from openlsh.stores import MemoryStore, SQLiteStore

_THREADS = 4  # Each may hold a few pages of a store's rows.
_TINY_BODY, _SMALL_BODY = 16 << 10, 512 << 10  # Bytes: to be run together; and side by side.
_MOST_TOGETHER = 64
_PATIENCE = 0.02  # Seconds for which calls wait for the batch before theirs.
_GATHERING = 0.001  # Seconds between two batches of several calls.
_HEAD_START = 0.05  # Seconds for which work on a store in this process runs alone.
_IS_JSON = re.compile(r"\s*application/([^;]*\+)?json\s*(;|$)", re.IGNORECASE).match

_Waiting = list[tuple[Call, asyncio.Future[None]]]


def find_route(method: str, path: str) -> tuple[Route, dict[str, str]] | None:
    for route in ROUTES:
        if route.method == method and (found := route.pattern.fullmatch(path)):
            return route, found.groupdict()
    return None


class _Baton:
    """Lets one thread work at a time, unless it takes over so many seconds. Threads that never wait
    for a network would only pass Python's lock to and fro, which is slower."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._changed = seconds, threading.Condition()
        self._held_until = 0.0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._changed:
            while (left := self._held_until - time.monotonic()) > 0:
                self._changed.wait(left)
            own = self._held_until = time.monotonic() + self._seconds
        try:
            yield
        finally:
            with self._changed:
                if self._held_until == own:
                    self._held_until = 0
                    self._changed.notify()


class Dispatcher:
    def __init__(self, matrices: Matrices, metrics: Metrics) -> None:
        self._matrices, self._metrics = matrices, metrics
        # Large calls take turns anyway. With a thread of their own they hold up no small ones.
        self._small, self._large = ThreadPoolExecutor(_THREADS), ThreadPoolExecutor(1)
        is_local = isinstance(matrices.store, MemoryStore | SQLiteStore)
        self._baton = _Baton(_HEAD_START if is_local else 0)
        # A key is there while a batch of that route and matrix is being run.
        self._waiting: dict[tuple[Route, str], _Waiting] = {}

    async def answer(
        self, route: Route, parts: dict[str, str], scope: Scope, receive: Receive, most: int
    ) -> Spool:
        """Return the answer to a request whose body may have `most` bytes, or raise its error."""
        name = parts.get("name", "")
        if name and not is_name(name):
            raise HTTPException(422, "path.name: Use 1 to 64 ASCII letters, digits, _, . and -.")
        call = Call(route, name, parts.get("id", ""), scope["query_string"], Spool())
        if call.query:
            call.options()
        if route.takes:
            call.body = await receive_body(receive, most)
            kinds = (value for key, value in scope["headers"] if key == b"content-type")
            if not _IS_JSON(next(kinds, b"").decode("latin-1")):
                detail = "Send the body as JSON, with Content-Type: application/json."
                raise HTTPException(422, detail)
        if not (route.together and call.body.size <= _TINY_BODY and await self._with_others(call)):
            is_large = route.is_large or call.body.size > _SMALL_BODY
            threads = self._large if is_large else self._small
            await asyncio.get_running_loop().run_in_executor(threads, self._run, call, is_large)
        call.body.close()
        if call.problem:
            raise call.problem
        for counter, amount in call.counts.items():
            self._metrics.count(counter, amount)
        return call.answer

    def _run(self, call: Call, is_large: bool) -> None:
        """An error is kept without its traceback, whose frames would outlast the turn."""
        call.answer.close()
        with nullcontext() if is_large else self._baton.held(), memory.job():
            if is_large:
                memory.take_turn()
            try:
                call.route.function(self._matrices, call)
            except UnknownMatrixError:
                fix = "Add a document to make it" if self._matrices.auto_create else "PUT makes it"
                call.problem = HTTPException(404, f"There is no matrix {call.name!r}. {fix}.")
            except EXPECTED as error:
                call.problem = as_problem(error)
            except Exception:
                log.exception("The route %s has failed.", call.route.name)
                call.problem = HTTPException(500, "The server has failed. Its log has the cause.")
            if call.problem:
                call.answer.close()

    async def _with_others(self, call: Call) -> bool:
        """Run the call in the next batch of its kind, and return whether it has its answer."""
        key, loop = (call.route, call.name), asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()
        waiting = self._waiting.get(key)
        if waiting is None:
            waiting = self._waiting[key] = []
            loop.call_soon(self._start_next, key)
        elif not waiting:
            loop.call_later(_PATIENCE, self._start_late, waiting, done)
        waiting.append((call, done))
        await done
        return bool(call.answer.size or call.problem)

    def _start_next(self, key: tuple[Route, str]) -> None:
        if waiting := self._waiting[key]:
            # Where calls come together, more will soon: a larger batch costs each of them less.
            pause = _GATHERING if len(waiting) > 1 else 0
            later = asyncio.get_running_loop().call_later
            self._start(waiting).add_done_callback(lambda _: later(pause, self._start_next, key))
        else:
            del self._waiting[key]

    def _start_late(self, waiting: _Waiting, first: asyncio.Future[None]) -> None:
        """Do not wait for a slow batch, such as one that has met a flood or a distant store."""
        if waiting and waiting[0][1] is first:
            self._start(waiting)

    def _start(self, waiting: _Waiting) -> asyncio.Future[None]:
        """Run all that wait, in one or more batches, and return the future of the last."""
        while True:
            running = self._start_batch(waiting[:_MOST_TOGETHER])
            del waiting[:_MOST_TOGETHER]
            if not waiting:
                return running

    def _start_batch(self, batch: _Waiting) -> asyncio.Future[None]:
        def wake(_: object) -> None:
            for _, done in batch:
                if not done.cancelled():
                    done.set_result(None)

        calls = [call for call, _ in batch]
        running = asyncio.get_running_loop().run_in_executor(self._small, self._run_batch, calls)
        running.add_done_callback(wake)
        return running

    def _run_batch(self, calls: Sequence[Call]) -> None:
        """Calls that are left without an answer are then run alone, which gives each its error."""
        together = calls[0].route.together
        if len(calls) == 1 or together is None:
            self._run(calls[0], False)
            return
        with self._baton.held(), memory.job(), suppress(Exception):
            together(self._matrices, calls)


async def send_answer(send: Send, answer: Spool) -> None:
    """Send JSON, as fast as the client reads it. An empty answer is status 204."""
    left = answer.size
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % left)]
    start = {"status": 200, "headers": headers} if left else {"status": 204, "headers": []}
    await send({"type": "http.response.start", **start})
    for piece in answer.pieces() if left else [b""]:
        left -= len(piece)
        await send({"type": "http.response.body", "body": piece, "more_body": left > 0})
        if left:
            await asyncio.sleep(0)  # Sending to a fast reader never waits by itself.
    answer.close()
