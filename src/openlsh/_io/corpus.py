"""Where each document of a job lies, so that the few that need verifying can be read again."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from openlsh._base.arrays import Array, Bools, GrowingArray, Int64s, runs
from openlsh._base.errors import DataError, warn
from openlsh._base.spans import Spans
from openlsh._engine.items import Items
from openlsh._engine.resources import Resources
from openlsh._engine.spill.array import SpillArray
from openlsh._engine.spill.budget import MemoryBudget
from openlsh._io.documents import Documents, References, field_options, inputs_of, with_options
from openlsh._io.ids import DocumentIds, ValueColumn
from openlsh._io.readers.memory import MemoryShard, is_table
from openlsh._io.readers.read_ahead import Unpacking
from openlsh._io.readers.reader import Reader
from openlsh._io.readers.scan import Scan
from openlsh._io.readers.shard import Batch, CopiedTexts, ReadOptions, Selection, Shard
from openlsh._io.readers.values import COLLECTIONS
from openlsh._io.streams.stream import LEAST_CHUNK
from openlsh._io.text_copies import TextCopies

T = TypeVar("T")
MOST_DOCUMENTS = 2**31 - 2
_MOST_UNPACKED = 32  # Files that are decompressed at once. Each takes two file descriptors.


class _WithFields(NamedTuple):
    documents: Any
    options: dict[str, Any]  # Arguments of ReadOptions.


class OneShard(NamedTuple):
    """A program's own objects, if they are not to be read for their texts."""

    open: Callable[[str, ReadOptions], Shard]  # From the name that messages call them by.


def as_references(against: Any) -> Any:
    """A list of read() results, tables and columns as References. All else is one reference."""

    def is_many_documents(item: object) -> bool:
        if isinstance(item, COLLECTIONS):  # A set, or an id and a text.
            return False
        is_column = hasattr(item, "__arrow_c_stream__") or hasattr(item, "__arrow_c_array__")
        return isinstance(item, Documents) or is_table(item) or is_column

    if isinstance(against, list | tuple) and against and all(map(is_many_documents, against)):
        return References((f"against[{place}]", each) for place, each in enumerate(against))
    return against


def with_fields(
    documents: Any, other: Any, text: object, id: object, role: object = None
) -> tuple[Any, Any]:
    """A function's two sides with its `text`, `id` and `role`.

    A second side takes them if it is a table. One from read() takes those left unset there.
    """
    if not (options := field_options(text, id, role)):
        return documents, other

    def as_second(side: Any) -> Any:
        if isinstance(side, Documents):
            unset = (name for name in options if not getattr(side._request, name))
            return with_options(side, **{name: options[name] for name in unset})
        return _WithFields(side, options) if is_table(side) else side

    if isinstance(other, References):
        other = References((name, as_second(each)) for name, each in other)
    other = as_second(other)
    if isinstance(documents, Documents):
        return with_options(documents, **options), other
    return _WithFields(documents, options), other


def with_references(
    documents: Any, against: Any, text: object, id: object, role: object
) -> tuple[Any, Any]:
    """As with_fields(), for a function's input and its `against`. Warns of a file on both sides."""
    documents, against = with_fields(documents, as_references(against), text, id, role)
    references = dict(against).values() if isinstance(against, References) else [against]
    own = _texts_read(documents)
    if any(own & _texts_read(reference) for reference in references):
        warn("An input is also in `against`, so it all matches itself. Name it only once.")
    return documents, against


def _texts_read(side: Any) -> set[tuple[object, ...]]:
    """For each file that is behind a side: which it is, and which texts are taken from it."""
    return {(file.identity, side._request.text, side._request.sheet) for file in inputs_of(side)}


def open_documents(documents: Any, name: str, **options: Any) -> Reader | list[Shard]:
    """The shards of anything that a job accepts. Messages call Python's own objects `name`."""
    if isinstance(documents, _WithFields):
        documents, options = documents.documents, options | documents.options
    if isinstance(documents, Documents):
        return documents._reader(**options)
    if isinstance(documents, OneShard):
        return [documents.open(name, ReadOptions(**options))]
    if is_table(documents):
        from openlsh._io.readers.tables import TableShard  # It loads pyarrow, which is slow.

        return [TableShard(name, documents, ReadOptions(**options))]
    return [MemoryShard(name, documents, ReadOptions(**options))]


def chunk_size(budget: MemoryBudget) -> int | None:
    """The bytes to read at a time, if fewer than usual.

    Saved sketches are kept by chunk. With always the same size, they serve under any limit.
    """
    return LEAST_CHUNK if budget.folder or budget.is_tight else None


class Corpus(Items[Spans]):
    """A job's documents by row: texts, `ids`, and `extra_values` by their field's number."""

    def __init__(self, resources: Resources, *, sets: bool = False) -> None:
        budget = resources.budget
        self.ids = DocumentIds(resources)
        self.extra_values = defaultdict[int, ValueColumn](partial(ValueColumn, budget))
        self._progress, self._scan = resources.progress, Scan(resources.pool, joins_small=True)
        self._options = {"sets": sets, "spool": budget.spill_file(), "chunk": chunk_size(budget)}
        if (pool := resources.pool).workers > 1:
            spools = [budget.spill_file() for _ in range(min(pool.workers, _MOST_UNPACKED))]
            self._options["unpacking"] = Unpacking(pool, spools, budget.for_codecs)
        self._filled_shards: list[Shard] = []  # Those that have rows,
        self._first_rows = GrowingArray(np.int64)  # and the row that each begins with.
        self._rereads = GrowingArray(bool)  # For each of them.
        # Each record's start and end in its shard, and the same for its text. The texts of a shard
        # that cannot be read again are copied, and their places are those in the copy.
        self._records = self._texts = SpillArray(budget, np.int64, 2)
        self._copied_texts = TextCopies(budget.spill_file())
        self._salts = SpillArray(budget, np.int64)  # Those of each batch that has any,
        self._salted: dict[int, slice] = {}  # and by such a batch's first row, where they lie.
        self.longest = 0  # The bytes of the longest text.

    def __len__(self) -> int:
        return len(self._records)

    @property
    def shards(self) -> list[Shard]:
        return self._scan.shards

    @property
    def skipped(self) -> int:
        """How many records could not be read."""
        return self._scan.skipped

    def add(
        self, documents: Any, name: str, work: Callable[[Spans], T], **options: Any
    ) -> Iterator[tuple[slice, T]]:
        """Read more documents, with any further ReadOptions.

        It yields each batch's rows, and what `work` made of its texts on the thread that read them.
        """
        return self.add_batches(documents, name, lambda batch: work(batch.texts), **options)

    def add_batches(
        self, documents: Any, name: str, work: Callable[[Batch], T], **options: Any
    ) -> Iterator[tuple[slice, T]]:
        """As add(), for `work` that needs more of a batch than its texts."""
        shards = open_documents(documents, name, **options, **self._options)

        def process(batch: Batch) -> tuple[T, Int64s, Int64s]:
            if batch.shard.rereads:
                return work(batch), batch.starts, batch.ends
            texts = batch.texts if batch.texts.is_packed else batch.texts.packed()
            offset = self._copied_texts.add(texts.data)
            return work(replace(batch, texts=texts)), texts.starts + offset, texts.ends + offset

        rows_before = len(self)
        for scanned in self._scan.run(shards, process):
            batch, (result, starts, ends) = scanned.batch, scanned.result
            if self._filled_shards[-1:] != [batch.shard]:
                new_shards, places = zip(*batch.shards, strict=True)
                self._filled_shards += new_shards
                self._first_rows.extend(len(self) + np.array(places))
                self._rereads.extend(np.full(len(places), batch.shard.rereads))
            if not batch.shard.rereads and self._texts is self._records:
                self._texts = self._records.copy()
            if self._texts is not self._records:
                self._texts.extend(np.column_stack([starts, ends]))
            rows = self._records.extend(np.column_stack([batch.starts, batch.ends]))
            self.ids.extend(scanned)
            if batch.salts is not None and batch.salts.any():
                self._salted[rows.start] = self._salts.extend(batch.salts)
            self.longest = max(self.longest, int(batch.texts.sizes.max(initial=0)))
            for place, values in enumerate(batch.extra_values):
                self.extra_values[place].extend(values)
            if len(self) > MOST_DOCUMENTS:
                raise DataError(f"One run takes {MOST_DOCUMENTS:,} documents at most. Split them.")
            if isinstance(shards, Reader) and shards.total is not None:
                self._progress("reading", shards.done, shards.total)
            else:
                self._progress("reading", len(self), None)
            yield rows, result
        if len(self) == rows_before and isinstance(documents, Documents):
            documents._refuse_empty_folder()
        self.ids.name_files = len(self.shards) > 1

    def salts(self, batch_rows: slice) -> Int64s | None:
        """The Batch.salts of the rows that add() gave for one batch, unless all are zero."""
        if batch_rows.start == batch_rows.stop or batch_rows.start not in self._salted:
            return None
        return self._salts[self._salted[batch_rows.start]]

    def warn_of_unshared_salts(self, input_count: int) -> None:
        """Warn if `within` lets no row of the input match any of the later rows, the references."""
        own = [place for row, place in self._salted.items() if row < input_count]
        others = [place for row, place in self._salted.items() if row >= input_count]
        if own and others:
            wanted = np.unique(np.concatenate([np.unique(self._salts[place]) for place in others]))

            def shares_any(place: slice) -> bool:
                salts = self._salts[place]
                return bool((wanted.take(wanted.searchsorted(salts), mode="clip") == salts).any())

            if not any(map(shares_any, own)):
                warn(
                    "No value of `within` in the input is also in `against`, so nothing can match "
                    "there. Spell the values alike: 2020 is not 2020.0, nor true True."
                )

    def extents(self, rows: Array) -> Int64s:
        return self._texts[rows]

    def take(self, rows: Array, extents: Int64s | None = None) -> Spans:
        starts, ends = np.ascontiguousarray((self.extents(rows) if extents is None else extents).T)
        owners = np.searchsorted(self._first_rows.view(), rows, "right") - 1
        parts = []
        for run in runs(np.where(self._rereads.view()[owners], owners, -1)):  # Copies are one run.
            shard = self._filled_shards[owners[run.start]]
            texts = self._read_again(shard, starts[run], ends[run])
            if len(texts) != run.stop - run.start:
                raise DataError(f"{shard.name} changed while it was being read. Run again.")
            parts.append(texts if len(texts) == len(rows) else texts.packed())
        return Spans.concatenate(parts)

    def _read_again(self, shard: Shard, starts: Int64s, ends: Int64s) -> Spans:
        if shard.rereads:
            return shard.texts(starts, ends)
        return self._copied_texts.read(starts, ends)

    def selections(self, shards: list[Shard], keep: Bools) -> list[tuple[Shard, Selection]]:
        """Each of some shards, with its part of `keep`, which has a flag for each row."""

        def places(first: int, part: slice) -> Int64s:
            return self._records[first + part.start : first + part.stop]

        def copied(first: int) -> CopiedTexts:
            return CopiedTexts(
                lambda own: self.sizes(first + own),
                lambda own: self._copied_texts.read_packed(*self.extents(first + own).T),
            )

        edges = pairwise([*self._first_rows.view().tolist(), len(self)])
        rows_of = dict(zip(self._filled_shards, edges, strict=True))
        selections = []
        for shard in shards:
            first, end = rows_of.get(shard, (0, 0))
            texts = copied(first) if shard.writes_copied_texts else None
            selections.append((shard, Selection(keep[first:end], partial(places, first), texts)))
        return selections
