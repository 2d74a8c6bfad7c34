"""Reading the index: the numbers of the documents that have a key. layout.py has the scheme."""

import sqlite3
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import closing
from itertools import repeat
from operator import neg
from typing import Literal

import numpy as np

from openlsh._base.arrays import Bools, Int32s, Int64s, is_run_start, slices
from openlsh.stores._sqlite import inherited
from openlsh.stores._sqlite.layout import (
    ENTRY,
    LOW_HALF,
    Members,
    Run,
    State,
    damaged_error,
    read_runs,
    read_state,
    unpacked,
)
from openlsh.stores._sqlite.statements import for_each

_BLOCKS_FROM = "SELECT entries FROM blocks WHERE run = ? AND last >= ? ORDER BY last"
# For each wanted entry, the first block of a run that ends at it or later. A run's blocks are
# inserted in order, so their rowids ascend.
_FIRST_BLOCKS = (
    "WITH wanted AS {wanted} SELECT entries FROM blocks WHERE rowid IN (SELECT (SELECT rowid"
    " FROM blocks WHERE run = ? AND last >= column1 ORDER BY last LIMIT 1) FROM wanted)"
    " ORDER BY rowid"
)
_MANY_KEYS, _BLOCKS_AT_ONCE = 16, 256  # Fewer keys are looked up sooner one by one.
_LOOKUP_COST = 800  # So many entries go into a filter in the time that one block takes to find.
_MOST_COPIED = 1 << 18  # Entries in a run that is kept in memory, for the newest are hit the most.
_MOST_FILTERED = 1 << 25  # Entries in a run that gets a filter.
_MOST_WORDS, _FEW_WORDS = 1 << 21, 1 << 17  # Of 8 bytes, in one filter.
_ALL_WORDS = 8 << 20  # In all filters, but that one of few words is always made.
# The four bits of a word that stand for a key, by the key's low bits. Any mix of bits would do.
_MASK_BITS = 0xFFF
_MIXED = np.arange(1, _MASK_BITS + 2) * 0x9E3779B1
_MASKS = np.bitwise_or.reduce([1 << (_MIXED >> shift & 63) for shift in (8, 14, 20, 26)])


class BucketIndex:
    """What one process remembers of a file's index. Its threads share it.

    A lock is only held by a thread that has a connection, so a fork never finds it held.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._indexed = self._seen = self._version = -1
        self._tail: dict[int, Members] = {}
        self._runs: list[tuple[Run, _Filter]] = []  # The newest first.
        self._copies: dict[int, Int64s] = {}  # The entries of small runs, by the run's number.

    def members(
        self, database: sqlite3.Connection, keys: Int32s, below: Sequence[int] | None, size: int
    ) -> list[Members]:
        """For each key, its `size` highest numbers under ``below[i]``, and perhaps more.

        Some may be of documents that are gone. The connection must be in a transaction.
        """
        state, listed = read_state(database), keys.tolist()
        tail, runs = self._catch_up(database, state)
        found: list[Members] = list(map(tail.get, listed, repeat(())))
        if below is not None:
            pairs = zip(found, below, strict=True)
            found = [own[bisect_right(own, -limit, key=neg) :] for own, limit in pairs]
        order = keys.argsort()  # Lookups in the order of the keys stay in the cache.
        ordered = keys[order].astype(np.int64)
        masks = _MASKS.take(ordered & _MASK_BITS)
        with closing(database.cursor()) as cursor:
            for run, its_filter in runs:
                is_due = its_filter.is_due(len(keys))
                if below is None and (copy := self._copy(cursor, run, is_due)) is not None:
                    _add_from_entries(copy, run, ordered, order, size, found)
                    continue
                if is_due:
                    room = _ALL_WORDS - sum(other.length for _, other in runs)
                    its_filter.fill(cursor, state.version, room)
                places = order[its_filter.passing(ordered, masks, state.version)].tolist()
                if len(places) >= _MANY_KEYS and below is None and not run.target:
                    wanted = np.array([place for place in places if len(found[place]) < size], int)
                    for part in slices(len(wanted), _BLOCKS_AT_ONCE):
                        some = keys[wanted[part]].astype(np.int64)
                        _add_from_blocks(cursor, run, some, wanted[part], size, found)
                    continue
                for place in places:
                    own, highest = found[place], below[place] - 1 if below else run.last
                    if highest >= run.first and (len(own) < size or own[size - 1] < run.last):
                        own += _members(cursor, run, listed[place], highest, size)
                        # The runs of one merge overlap.
                        found[place] = tuple(sorted(own, reverse=True)) if run.target else own
        if state.inherited:
            inherited.add_members(database, "inherited", listed, below, size, found)
        return found

    def _copy(self, cursor: sqlite3.Cursor, run: Run, is_due: bool) -> Int64s | None:
        """The entries of a small run that is in no merge, and so does not change."""
        if run.target or not 0 < run.size <= _MOST_COPIED:
            return None
        if (copy := self._copies.get(run.number)) is None and is_due:
            with self._lock:
                if sum(map(len, self._copies.values())) > 4 * _MOST_COPIED:
                    return None
            blocks = cursor.execute(_BLOCKS_FROM, [run.number, -(2**63)]).fetchall()
            copy = unpacked([blob for (blob,) in blocks], ENTRY)
            if not len(copy):
                raise damaged_error()
            with self._lock:
                self._copies[run.number] = copy
        return copy

    def _catch_up(
        self, database: sqlite3.Connection, state: State
    ) -> tuple[dict[int, Members], list[tuple[Run, "_Filter"]]]:
        """The tail and the runs as this transaction sees them. The tail may be further along."""
        with self._lock:
            if state.version != self._version:
                kept = {run.number: its_filter for run, its_filter in self._runs}
                runs = read_runs(database)[::-1]
                self._version = -1  # In case of Ctrl-C.
                self._runs = [(run, kept.get(run.number) or _Filter(run, runs)) for run in runs]
                settled = {run.number for run in runs if not run.target}
                self._copies = {n: copy for n, copy in self._copies.items() if n in settled}
                self._version = state.version
            if state.indexed != self._indexed or self._seen < 0:
                self._tail, self._seen, self._indexed = {}, state.indexed, state.indexed
            if state.last > self._seen:
                new = database.execute(
                    "SELECT number, keys FROM documents WHERE number > ? AND number <= ?",
                    [self._seen, state.last],
                ).fetchall()
                tail, self._seen = self._tail, -1
                for number, keys in new:
                    own = (number,)  # Most keys have no other member, and so share this.
                    for key in set(_viewed(keys, "i")):
                        tail[key] = own + tail[key] if key in tail else own
                self._seen = state.last
            return self._tail, self._runs


class _Filter:
    """A Bloom filter of a run's keys, which spares most lookups the reading of a block.

    It has 8 to 32 bits for each entry, and all bits of one key are in one word. It passes every key
    until the lookups have cost as much as making it does, so a short-lived process makes none.
    Filters are never stored, so they are no format to keep.
    """

    def __init__(self, run: Run, runs: list[Run]) -> None:
        sources = [each for each in runs if each.target == run.number and each is not run]
        # The target of a merge will have what its sources have now.
        self._runs = [run.number, *(each.number for each in sources)]
        self._size = sum(each.size for each in sources) or run.size
        self._lookups = self.length = 0
        self._made: tuple[Int64s, int, int] | None = None  # Words, shift, and the file's version.

    def is_due(self, lookups: int) -> bool:
        """Count some more lookups, and say whether to fill the filter before them."""
        if self._made is not None:
            return False
        self._lookups += lookups
        return self._size < min(self._lookups * _LOOKUP_COST, _MOST_FILTERED)

    def fill(self, cursor: sqlite3.Cursor, version: int, room: int) -> None:
        """Make the filter, unless it is large and there is no `room` for its words."""
        self._lookups, length = 0, min(2 << (self._size // 16).bit_length(), _MOST_WORDS)
        if length < _FEW_WORDS:
            length *= 2
        if length > max(room, _FEW_WORDS):
            return
        words, shift = np.zeros(length, np.int64), 33 - length.bit_length()
        for number in self._runs:
            cursor.execute(_BLOCKS_FROM, [number, -(2**63)])
            while blocks := cursor.fetchmany(256):
                keys = unpacked([blob for (blob,) in blocks], ENTRY) >> 32
                places = keys >> shift  # Negative ones count from the end.
                starts = np.flatnonzero(is_run_start(places))
                words[places[starts]] |= np.bitwise_or.reduceat(_MASKS[keys & _MASK_BITS], starts)
        self._made, self.length = (words, shift, version), length

    def passing(self, keys: Int64s, masks: Int64s, version: int) -> Bools:
        """Whether the run may have each key, at this version of the file."""
        # A thread that sees an earlier version may need entries that a merge has since moved.
        if self._made is None or version < self._made[2]:
            return np.ones(len(keys), bool)
        words, shift, _ = self._made
        passes: Bools = words.take(keys >> shift) & masks == masks
        return passes


def _add_from_blocks(
    cursor: sqlite3.Cursor, run: Run, keys: Int64s, places: Int64s, size: int, found: list[Members]
) -> None:
    """As _add_from_entries(), with one statement for the blocks in which the keys start."""
    blobs = [blob for (blob,) in for_each(cursor, _FIRST_BLOCKS, (keys << 32).tolist(), run.number)]
    entries = unpacked(blobs, ENTRY)
    if not len(entries):
        return
    lasts = entries[np.cumsum(list(map(len, blobs))) // ENTRY.itemsize - 1] >> 32
    may_go_on = lasts.take(lasts.searchsorted(keys), mode="clip") == keys  # In the next block.
    _add_from_entries(entries, run, keys[~may_go_on], places[~may_go_on], size, found)
    for key, place in zip(keys[may_go_on].tolist(), places[may_go_on].tolist(), strict=True):
        found[place] += _members(cursor, run, key, run.last, size)


def _add_from_entries(
    entries: Int64s, run: Run, keys: Int64s, places: Int64s, size: int, found: list[Members]
) -> None:
    """Append each key's first `size` members among a run's entries to its place in `found`."""
    lowest = keys << 32
    starts = entries.searchsorted(lowest)
    hits = (entries.take(starts, mode="clip") >> 32 == keys).nonzero()[0]
    if not len(hits):
        return
    starts = starts[hits]
    counts = np.minimum(entries.searchsorted(lowest[hits] | LOW_HALF, "right") - starts, size)
    ends = counts.cumsum()
    own = entries[(starts - ends + counts).repeat(counts) + np.arange(ends[-1])]
    numbers, start = tuple((run.last - (own & LOW_HALF)).tolist()), 0
    for place, end in zip(places[hits].tolist(), ends.tolist(), strict=True):
        found[place] += numbers[start:end]
        start = end


def _members(cursor: sqlite3.Cursor, run: Run, key: int, highest: int, size: int) -> Members:
    """A key's first `size` members in a run, from the number `highest` down."""
    zero = (key << 32) + run.last  # An entry is this less its document's number.
    lowest = zero - min(highest, run.last)
    found: list[int] = []
    for (blob,) in cursor.execute(_BLOCKS_FROM, (run.number, lowest)):
        entries = _viewed(blob, "q")
        start = bisect_left(entries, lowest)
        if start < len(entries) and entries[start] >> 32 != key:
            break
        end = bisect_right(entries, key << 32 | LOW_HALF, start)
        found += [zero - entry for entry in entries[start : min(end, start + size - len(found))]]
        if end < len(entries) or len(found) == size:
            break
    return tuple(found)


def _viewed(blob: bytes, code: Literal["i", "q"]) -> Sequence[int]:
    try:
        return memoryview(blob).cast(code)
    except TypeError:
        raise damaged_error() from None
