"""A visitor's run of the demo, which the page advances one batch of posts at a time.

A run is one value in the store, so each step happens whole or not at all, any process can do the
next, and the posts go when it expires. Each visitor has one: a new run replaces the last.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from fastapi import HTTPException
from pydantic import BaseModel, Field

from openlsh._base.errors import OpenLSHError, counted
from openlsh._base.figures import figure
from openlsh._io.sources.base import Cursor, PostBatch, TokenRefusedError
from openlsh._io.sources.live import Source
from openlsh._io.store_values import update_value
from openlsh._io.streams.compression import zstd
from openlsh._jobs.matrix.matrix import Matrix
from openlsh._web.campaigns import largest_campaigns
from openlsh._web.memory import take_turn
from openlsh.stores import MemoryStore, Store

LIVE_POSTS = 600
_LIFETIME_SECONDS = 86_400
_LIVE_BATCH_POSTS, _LISTEN_SECONDS = 100, 2
_LEASE_SECONDS = 40  # Longer than a step can take. Only a process that died leaves one behind.
_MOST_BYTES = 511_000  # Of a packed run. A store's value holds 512,000.
_STARTING_BYTES = 400_000  # The rest is for what the analysis adds.
_SMALL_RUN = 300_000  # Bytes of JSON. Work on a larger one takes turns, to bound memory.
_LONGEST_LABEL = 200  # Characters of an id on the page. The download has it whole.
_STARTED = time.time()
_X_MODES = {"stream": "From X's sample stream.", "search": "From X's search of recent posts."}


class PaidPostsError(Exception):
    """A new run would discard `run`, whose posts were paid for, and the visitor has not agreed."""

    def __init__(self, run: "Run") -> None:
        tweets = f"the {counted(len(run.entries), 'tweet')}" if run.entries else "the tweets"
        super().__init__(f"A new run discards {tweets} that you paid for in your last run.")
        self.run = run


class Entry(NamedTuple):
    """A post that has been analysed. Its number is its place in the run, from 1."""

    id: str
    text: str | None  # None once its author has deleted it.
    twin: int = 0  # The number of an earlier post, the best of the first matches found; or 0.
    similarity: float = 0


class Run(BaseModel):
    """The posts that a visitor has fetched so far, their matches, and how to go on."""

    source: str
    title: str
    threshold: float
    shingle: str = "char:4"
    id: str = Field(default_factory=lambda: secrets.token_hex(12))
    target: int = LIVE_POSTS
    entries: list[Entry] = []
    waiting: list[tuple[str, str]] | None = None  # Ids and texts to come, unless it is live.
    without_id: set[int] = set()  # The numbers of a file's entries whose id is only their place.
    sheets: list[str] = []  # Of an uploaded workbook.
    cursor: Cursor = {}
    state: str = "running"  # Or "done"; or "failed" or "disconnected", which a step may mend.
    notice: str = ""  # For the whole run.
    note: str = ""  # About the last step.
    not_before: float = 0  # The Unix time from which the next step may fetch.
    lease: tuple[str, float] = ("", 0)  # Who is doing a step, and until when.

    @property
    def noun(self) -> str:
        return "document" if self.source == "file" else "post"

    @property
    def is_paid_for(self) -> bool:
        """Whether it has posts from X, or is fetching some now."""
        return self.source == "x" and (bool(self.entries) or self.lease[1] > time.time())

    def label(self, number: int) -> str:
        """Return what the page calls an entry: a document by its id, and a post by its number."""
        if self.source != "file":
            return f"#{number}"
        key = self.entries[number - 1].id
        if len(key) > _LONGEST_LABEL:
            key = f"{key[: _LONGEST_LABEL // 2]}…{key[-_LONGEST_LABEL // 2 :]}"
        return f"record {key}" if number in self.without_id else f"id {key}"

    def pack(self) -> bytes:
        return bytes(zstd().compress(self.model_dump_json().encode()))

    def enqueue(self, posts: Sequence[tuple[str, str]], *, more: bool = False) -> None:
        """Queue as many of the posts as fit. `more` says that even these are not all."""
        self.waiting = list(posts)
        while (size := len(self.pack())) > _STARTING_BYTES:
            del self.waiting[int(len(self.waiting) * 0.95 * _STARTING_BYTES / size) :]
        self.target = len(self.waiting)
        if more or self.target < len(posts):
            self.notice += (
                f" The demo has room for only the first {counted(self.target, 'document')}. The "
                "command openlsh groups takes files of any size."
            )

    def claim(self, holder: str) -> None:
        """Give `holder` the lease, unless the run is done, leased or waiting out a back-off."""
        if self.state != "done" and max(self.lease[1], self.not_before) <= time.time():
            self.lease = holder, time.time() + _LEASE_SECONDS

    def fetch(self, open_source: Callable[[str], Source]) -> PostBatch:
        """Return the next batch of a live run. That of any other is empty."""
        if self.waiting is not None:
            return PostBatch()
        most = min(self.target - len(self.entries), _LIVE_BATCH_POSTS)
        with closing(open_source(self.source)) as source:
            return source.fetch(self.cursor, most=most, seconds=_LISTEN_SECONDS)

    def finish(self, holder: str, outcome: PostBatch | OpenLSHError) -> None:
        """Record a step's outcome and end its lease, unless another has taken that over."""
        if self.lease[0] != holder:
            return
        self.lease, count = ("", 0), len(self.entries)
        if isinstance(outcome, OpenLSHError):
            self.state = "disconnected" if isinstance(outcome, TokenRefusedError) else "failed"
            self.note = str(outcome)
            return
        self._analyse(outcome)
        if len(self.pack()) > _MOST_BYTES:
            del self.entries[count:]
            self.waiting, self.state = None, "done"
            self.note = "The demo has no room for more text, so it ends here."

    def set_threshold(self, threshold: float) -> None:
        """Match the posts that have arrived anew. Nothing is fetched."""
        posts = [(entry.id, entry.text) for entry in self.entries]
        self.threshold, self.entries = threshold, []
        self._append(posts)
        if len(self.pack()) > _MOST_BYTES:
            raise HTTPException(422, "The demo has no room for that many matches in this run.")

    def _append(self, posts: Sequence[tuple[str, str | None]]) -> None:
        """Add an entry for each id and text, with its twin among the entries before it."""
        matrix = Matrix(threshold=self.threshold, shingle=self.shingle)  # Rebuilt in milliseconds.
        matrix.add_many((number, entry.text) for number, entry in enumerate(self.entries, 1))
        for key, text in posts:
            matches = None if text is None else matrix.add(len(self.entries) + 1, text)
            twin, similarity = matches[0] if matches else (0, 0)
            self.entries.append(Entry(key, text, int(twin), similarity))

    def _analyse(self, batch: PostBatch) -> None:
        """Add the batch's new posts, or else the next that are waiting, each with its twin."""
        seen = {entry.id for entry in self.entries}
        posts = [(key, text) for key, text in batch.posts.items() if key not in seen]
        if self.waiting:
            count = max(self.target // 20, 50)
            posts, self.waiting = self.waiting[:count], self.waiting[count:]
        self._append(posts)
        deleted = batch.all_deleted(entry.id for entry in self.entries)
        self.entries = [Entry(e.id, None) if e.id in deleted else e for e in self.entries]
        self.cursor = batch.cursor
        self.notice = _X_MODES.get(batch.cursor.get("mode", ""), self.notice)
        self.state = "done" if batch.ended or len(self.entries) >= self.target else "running"
        self.note, self.not_before = batch.note, time.time() + batch.wait

    def view(self, after: int) -> dict[str, Any]:
        """Return the JSON for the page, which has the posts up to number `after` already."""
        numbered = list(enumerate(self.entries, 1))
        new = [self._post(number) for number, entry in numbered[after:] if entry.text is not None]
        shown = {"id", "source", "title", "threshold", "target", "state", "notice", "note"}
        return self.model_dump(include=shown) | {
            "arrived": len(self.entries),
            "matched": sum(entry.twin > 0 for entry in self.entries),
            "wait": 1 if self.lease[1] > time.time() else max(self.not_before - time.time(), 0),
            "posts": new,
            "sheets": self.sheets,
            "deleted": [number for number, entry in numbered if entry.text is None],
            "campaigns": self._campaigns(),
        }

    def _post(self, number: int) -> dict[str, Any]:
        entry = self.entries[number - 1]
        post = {"number": number, "label": self.label(number), **entry._asdict()}
        if entry.twin:
            post["match"] = f"{figure(entry.similarity, 1)} like {self.label(entry.twin)}"
        return post

    def _campaigns(self) -> list[dict[str, Any]]:
        if self.source == "file":
            return []
        posts = [(entry.id, entry.text) for entry in self.entries if entry.text is not None]
        return largest_campaigns(posts, self.threshold, self.shingle)


class RunSlot:
    """The place in the store for one visitor's run. Nobody else's can be named through it."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._key = store, f"run:{owner}"

    def latest(self) -> Run | None:
        return _unpack(self._store.get_value(self._key))

    def get(self, run_id: str) -> Run:
        return self._require(run_id, self.latest())

    def start(self, run: Run, *, discard: str = "") -> None:
        """Replace the last run. If that was paid for, `discard` must be its id."""

        def apply(old: bytes | None) -> tuple[bytes, None]:
            last = _unpack(old)
            if last and last.is_paid_for and last.id != discard:
                raise PaidPostsError(last)
            return run.pack(), None

        update_value(self._store, self._key, apply, _LIFETIME_SECONDS)

    def set_threshold(self, run_id: str, threshold: float) -> Run:
        return self._change(run_id, lambda stored: stored.set_threshold(threshold))

    def step(self, run_id: str, open_source: Callable[[str], Source]) -> Run:
        """Fetch and analyse a batch, unless it is too early or another is at it. Return the run."""
        holder = secrets.token_hex(8)
        run = self._change(run_id, lambda stored: stored.claim(holder))
        if run.lease[0] != holder:
            return run
        outcome: PostBatch | OpenLSHError = OpenLSHError("Something went wrong on the server.")
        try:
            outcome = run.fetch(open_source)
        except OpenLSHError as error:
            outcome = error
        finally:
            run = self._change(run_id, lambda stored: stored.finish(holder, outcome))
        return run

    def _change(self, run_id: str, edit: Callable[[Run], None]) -> Run:
        def apply(old: bytes | None) -> tuple[bytes, Run]:
            run = self._require(run_id, _unpack(old))
            edit(run)
            return run.pack(), run

        return update_value(self._store, self._key, apply, _LIFETIME_SECONDS)

    def _require(self, run_id: str, run: Run | None) -> Run:
        """Return the stored run if it has this id, or else say why that one is gone."""
        if run and run.id == run_id:
            return run
        if run:
            why = "a newer one, started in another tab or browser, replaced it. Reload to see that"
        elif not isinstance(self._store, MemoryStore):
            why = "a run is deleted a day after its last step, and the server's store lacks it"
        elif time.time() - _STARTED > _LIFETIME_SECONDS:
            why = "a run is deleted a day after its last step"
        else:
            why = (
                "the server has restarted, and it has no store, so it kept the run only in memory. "
                "With openlsh serve --store posts.db, runs outlast a restart"
            )
        raise HTTPException(404, f"This run is gone: {why}.")


def _unpack(value: bytes | None) -> Run | None:
    if value is None:
        return None
    if zstd().get_frame_info(value).decompressed_size > _SMALL_RUN:
        take_turn()
    return Run.model_validate_json(zstd().decompress(value))
