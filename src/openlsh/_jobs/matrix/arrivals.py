"""Documents on their way into a matrix, each with its id, encoded text, time and meta."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice, repeat
from typing import Any, Self

import numpy as np

from openlsh._base.arrays import slices_by_size
from openlsh._base.errors import DataError
from openlsh._base.native import kernel
from openlsh._base.threads import Pool, Progress
from openlsh._engine.resources import Resources
from openlsh._families.minhash.ignore import Ignore
from openlsh._families.minhash.shingles import Shingle, suited_shingle
from openlsh._io.corpus import Corpus, open_documents
from openlsh._io.documents import inputs_of
from openlsh._io.lengths import overall_shingle
from openlsh._io.readers.fields import NULL, FieldValues
from openlsh._io.readers.rounded_ids import warn_of_rounded_ids
from openlsh._io.readers.scan import Scan
from openlsh._io.readers.shard import Batch, Shard
from openlsh._jobs.matrix.documents import LONGEST_ID, Arrival, unique_token
from openlsh._jobs.matrix.fields import NO_DETAILS, Details, Fields

_BATCH_BYTES = 1 << 20


class Arrivals:
    """The documents that are to be added to a matrix, in batches.

    Files are read through on entry, so that a fault in them stops everything before a row is
    written. Streams and Python's objects come once, and are passed on up to the first fault.
    `ignore` is what the matrix does not compare, and matters only to suited_shingle().
    """

    def __init__(
        self,
        documents: Any,
        fields: Fields,
        *,
        sets: bool,
        progress: Progress,
        ignore: Ignore | None = None,
    ) -> None:
        self._fields, self._ignore = fields, ignore or Ignore()
        self._documents, self._sets, self._progress = documents, sets, progress
        self._token, self._count = unique_token(), 0
        self.blank = 0
        self._stack = ExitStack()
        self._scan = Scan(Pool(1))  # It reads nothing ahead, which on a stream would mean waiting.
        self._corpus: Corpus | None = None
        self._first_shingle = suited_shingle([])  # What suits the first documents.

    def __enter__(self) -> Self:
        documents = self._documents
        if (inputs := inputs_of(documents)) and all(each.regular for each in inputs):
            with ExitStack() as stack:
                resources = stack.enter_context(Resources(progress=self._progress))
                self._corpus = Corpus(resources, sets=self._sets)
                self._check(self._corpus)
                self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def skipped(self) -> int:
        return (self._scan if self._corpus is None else self._corpus).skipped

    @property
    def shards(self) -> list[Shard]:
        return (self._scan if self._corpus is None else self._corpus).shards

    def suited_shingle(self) -> Shingle:
        """What a batch job would choose for these files. Streams get that for short texts."""
        if self._corpus is None or len(inputs_of(self._documents)) == 1:
            return self._first_shingle
        return overall_shingle(self._corpus, self._ignore, Pool(1))

    def _check(self, corpus: Corpus) -> None:
        """Read the files through, and note which shingle suits their start."""
        wants_lengths = not self._sets

        def measure(batch: Batch) -> Any:
            for _ in self._fields.details(batch.extra_values, batch.shard.name):
                pass
            if not wants_lengths:
                return np.empty(0)
            return kernel.normalized_lengths(self._ignore.apply(batch.texts))

        batches = corpus.add_batches(self._documents, "documents", measure, **self._fields.options)
        self._first_shingle = suited_shingle(lengths for _, lengths in batches)
        wants_lengths = False
        for _ in batches:
            pass
        has_warned = False
        for ids in corpus.ids.given.parts():
            has_warned = has_warned or warn_of_rounded_ids(ids.spans)
            for key in ids.spans.take(ids.spans.sizes > LONGEST_ID).tolist():
                raise _long_id(key)

    def batches(self, on_idle: Callable[[], None]) -> Iterator[Iterator[Arrival]]:
        """The documents in their order, a batch at a time.

        `on_idle` is called now and then while a stream has nothing to read.
        """
        corpus = self._corpus
        if corpus is None:
            yield from self._streamed(on_idle)
            return
        rows, ids = np.arange(len(corpus)), corpus.ids.given
        for part in slices_by_size(corpus.sizes(rows) + 100, _BATCH_BYTES):
            values = [column.part(part) for column in corpus.extra_values.values()]
            details = self._fields.details(values, "the input")
            yield self._named(ids.part(part), corpus.take(rows[part]).tolist(), details)
            self._progress("adding", part.stop, len(rows))

    def _streamed(self, on_idle: Callable[[], None]) -> Iterator[Iterator[Arrival]]:
        options = {"sets": self._sets, "on_idle": on_idle, "storing": True} | self._fields.options
        shards = open_documents(self._documents, "documents", **options)
        for scanned in self._scan.run(shards, lambda batch: batch.texts.tolist()):
            batch = scanned.batch
            details = self._fields.details(batch.extra_values, batch.shard.name)
            yield islice(self._named(batch.ids, scanned.result, details), scanned.usable)
            self._progress("adding", self._count, None)

    def _named(
        self, ids: FieldValues, texts: list[bytes], details: Iterator[Details]
    ) -> Iterator[Arrival]:
        keys = ids.spans.tolist()
        are_given = (ids.kinds > NULL).all() and all(map(bytes.strip, keys))
        if self._fields or not are_given or ids.spans.sizes.max(initial=0) > LONGEST_ID:
            return self._one_by_one(zip(ids.kinds.tolist(), keys, texts, strict=True), details)
        self._count += len(texts)
        self.blank += texts.count(b"") + sum(map(bytes.isspace, texts))
        names = [key.decode("utf-8", "backslashreplace") for key in keys]
        return zip(names, texts, repeat(None), repeat(b""))

    def _one_by_one(
        self, records: Iterator[tuple[int, bytes, bytes]], details: Iterator[Details]
    ) -> Iterator[Arrival]:
        """From each id's kind and bytes, and its text. A wrong record raises in its turn."""
        for kind, key, text in records:
            time, meta = next(details, NO_DETAILS)
            self._count += 1
            if not text or text.isspace():
                self.blank += 1
            if kind <= NULL or not key.strip():
                yield self._new_id(self._count), text, time, meta
            elif len(key) > LONGEST_ID:
                raise _long_id(key)
            else:
                yield key.decode("utf-8", "backslashreplace"), text, time, meta

    def _new_id(self, number: int) -> str:
        return f"{self._token}-{number}"


def _long_id(key: bytes) -> DataError:
    return DataError(
        f"The id {key[:40].decode('utf-8', 'replace')!r}… has more than {LONGEST_ID:,} bytes. "
        "Use shorter ids, or another field as the `id`."
    )
