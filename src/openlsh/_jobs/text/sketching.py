"""The read and sketch stages of a job on texts.

They run as one: each batch is sketched by the thread that decoded it, while it is in the cache.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from openlsh._base.arrays import Bools, Int64s, slices, slices_by_size
from openlsh._base.errors import listed, warn
from openlsh._base.native import kernel
from openlsh._base.spans import Spans
from openlsh._base.threads import reporting
from openlsh._engine.banding.sketches import SketchedBatch, Sketches
from openlsh._engine.common_lines import LineCounter, Lines
from openlsh._engine.order import Order
from openlsh._engine.resources import Resources
from openlsh._engine.spill.array import SpillArray
from openlsh._engine.spill.journal import digest
from openlsh._families.minhash.family import MinHash
from openlsh._families.minhash.ignore import COMMON_LINES, HashedTexts, Ignore
from openlsh._families.minhash.shingles import (
    AUTO_SAMPLE,
    Shingle,
    document_lengths,
    suited_shingle,
    warn_if_misled,
)
from openlsh._io.corpus import Corpus
from openlsh._io.documents import References, inputs_of
from openlsh._io.lengths import overall_shingle, sample_lengths
from openlsh._io.readers.shard import Shard
from openlsh._io.streams.stream import CHUNK
from openlsh._jobs.common.hits import Reference
from openlsh._jobs.common.keep import merits_of
from openlsh._jobs.text.settings import Settings

NO_REFERENCE = "There is no document in `against`, so nothing can match it."
_MOST_HOLDERS = 20  # A line that more distinct documents hold is common.
_BYTES_PER_LONGEST = 12  # Of memory, for each byte of the longest text, to compare two such.
# Revising a guess at the shingle while reading: the sample's size, and the risk of a wrong change.
_GUESS_SAMPLE, _GUESS_RISK = 100, 0.01


class Sketched(NamedTuple):
    """What the later stages need of the input and any references, once they have been read."""

    family: MinHash  # With the shingle that is in use.
    sketches: Sketches[Spans]
    order: Order
    shards: list[Shard]  # Of the input and then the references. A store adds none here.
    input_shards: list[Shard]
    references: list[Reference]
    sketcher: "Sketcher"


def read_and_sketch(
    corpus: Corpus, documents: Any, against: Any, settings: Settings, resources: Resources
) -> Sketched:
    """Add the input and then any reference to the corpus, and sketch them."""
    sketcher, keep = Sketcher(corpus, settings, resources), settings.keep
    keep.check(documents)
    is_one_file = len(inputs_of(documents)) <= 1
    extras: dict[str, Any] = {"extra_fields": keep.fields, "whole_field": keep.whole_field}
    if settings.distinct:
        extras = {"extra_fields": (settings.distinct,), "named_by": {settings.distinct: "distinct"}}
    sketcher.add(documents, "documents", by_all=not is_one_file, **extras)
    input_count, input_shards = len(corpus), list(corpus.shards)
    references = [] if against is None else _add_references(sketcher, corpus, against)
    reference_count = len(corpus) - input_count if references else None
    if settings.within:
        corpus.warn_of_unshared_salts(input_count)

    sketcher.finish()
    if corpus.longest > CHUNK:  # The budget allows for no more, and warns if this is too much.
        resources.budget.reserve(_BYTES_PER_LONGEST * corpus.longest)

    family, sketches = sketcher.family, sketcher.sketches
    if settings.shingle is None and is_one_file:
        _check_shingle(
            family.shingle, settings.ignore, corpus, sketches.is_filled.view()[:input_count]
        )
    merits = merits_of(keep, corpus, input_shards, sketcher.lengths, input_count)
    order = Order(input_count, reference_count, merits)
    corpus.ids.warn_of_repeats(order.input)
    return Sketched(
        family, sketches, order, list(corpus.shards), input_shards, references, sketcher
    )


def _add_references(sketcher: "Sketcher", corpus: Corpus, against: Any) -> list[Reference]:
    references = []
    for name, documents in against if isinstance(against, References) else [("against", against)]:
        rows_before = len(corpus)
        sketcher.add(documents, name, needs_chat=False)
        references.append(Reference(name, len(corpus) - rows_before))
    empty = [reference.name for reference in references if not reference.documents]
    if len(empty) == len(references):
        warn(NO_REFERENCE)
    elif empty:
        warn(f"There is no document in {listed(empty, 3)}, so nothing can match there.")
    return references


class _Measured(NamedTuple):
    """What a thread made of a batch of texts. It has only what the job needs at that time."""

    sketched: SketchedBatch | None = None  # None while the family is not known.
    family: object = None  # That made it.
    lengths: Int64s = np.empty(0, np.int64)  # Of what is compared, for choosing the shingle.
    merits: Int64s = np.empty(0, np.int64)  # The whole texts' lengths, if the longest is kept.
    lines: Lines | None = None


class Sketcher:
    """Sketches each batch as it is read, once the family is known. Earlier ones are read again.

    With ``shingle="auto"`` those are the first few. With common lines to ignore they are all.
    If the shingle has to change, so are all that were read until then.
    """

    sketches: Sketches[Spans]

    def __init__(self, corpus: Corpus, settings: Settings, resources: Resources) -> None:
        self._corpus, self._settings, self._resources = corpus, settings, resources
        self.lengths = SpillArray(resources.budget, np.int32)  # By row, if the longest is kept.
        self._shingle, self._has_family = settings.shingle, False
        self._lines = None
        if COMMON_LINES in settings.ignore.names:
            self._lines = LineCounter(resources, _MOST_HOLDERS, copies_count=False)
        self._batches: list[slice] = []  # The rows of each batch so far.
        self._begin()

    def add(self, documents: Any, name: str, *, by_all: bool = False, **options: Any) -> None:
        """Read documents. They choose any missing shingle: the first few, or `by_all` of them."""
        within = self._settings.within
        batches = self._corpus.add(documents, name, self._measure, within=within, **options)
        taken = (self._take(*batch) for batch in batches)
        if self._shingle is None:
            self._use(suited_shingle(taken))
            if by_all and len(self._corpus) >= AUTO_SAMPLE:
                self._choose_by_all(taken)
        for _ in taken:
            pass

    def finish(self) -> None:
        """Sketch what had to wait for the common lines, and free the memory for sketching."""
        if self._lines:
            ignore, hashes = self._settings.ignore, self._lines.common()
            table = kernel.hash_set(hashes) if len(hashes) else ignore.common_lines
            self._begin(replace(ignore, common_lines=table, common_lines_digest=digest(hashes)))
            self._lines.close()
        self.sketches.spare_buffers.clear()

    def sketch_anew(self, wanted: Bools | None = None) -> Sketches[Spans]:
        """Further sketches of all rows. Those that are not `wanted` get a blank's."""
        sketches = Sketches(self.family, self._resources)

        def compute(batch: slice) -> SketchedBatch:
            rows = np.arange(batch.start, batch.stop)
            places = np.arange(len(rows)) if wanted is None else np.flatnonzero(wanted[batch])
            blanks = Spans.end_to_end(np.empty(0, np.uint8), np.zeros(len(rows), np.int64))
            return sketches.compute(blanks.replace(places, self._corpus.take(rows[places])))

        computed = self._resources.pool.map(compute, self._batches)
        for sketched, batch in zip(computed, self._batches, strict=True):
            salts = self._corpus.salts(batch)
            sketches.add(sketched if salts is None else sketched.salted(salts))
        return sketches

    def _choose_by_all(self, remaining_batches: Iterator[object]) -> None:
        """Go on with the first documents' shingle as a guess, and settle it when all are read.

        The guess is checked whenever the corpus has doubled. So a small file that misleads does
        not make a large corpus be sketched twice.
        """
        corpus, ignore, pool = self._corpus, self._settings.ignore, self._resources.pool
        checked = len(corpus)
        for _ in remaining_batches:
            if len(corpus) >= 2 * checked:
                checked, tally = len(corpus), sample_lengths(corpus, _GUESS_SAMPLE, ignore, pool)
                if tally.risk < _GUESS_RISK:
                    self._use(tally.shingle)
        self._use(overall_shingle(corpus, ignore, pool))

    def _use(self, shingle: Shingle) -> None:
        if shingle != self._shingle:
            self._shingle = shingle
            self._begin()

    def _begin(self, ignore: Ignore | None = None) -> None:
        """Make the family, if all that it needs is known, and sketch the batches so far."""
        if self._shingle is None or (self._lines and ignore is None):
            return
        is_long_wait = bool(ignore) or self._has_family
        if self._has_family:
            self.sketches.close()
        self.family = self._settings.family(self._shingle, ignore)
        self.sketches = Sketches(self.family, self._resources)
        sketched = self._resources.pool.map(self._sketch_again, self._batches)
        if is_long_wait:
            sketched = reporting(
                self._resources.progress, "sketching", sketched, len(self._batches)
            )
        for batch, rows in zip(sketched, self._batches, strict=True):
            self._store(rows, batch)
        self._has_family = True

    def _measure(self, texts: Spans) -> _Measured:
        settings, measured = self._settings, _Measured()
        if self._has_family:
            sketches = self.sketches  # Another thread may replace them.
            measured = _Measured(sketches.compute(texts), sketches.family)
        elif self._shingle is None:
            measured = _Measured(lengths=kernel.normalized_lengths(settings.ignore.apply(texts)))
        if settings.keep.longest:
            measured = measured._replace(merits=document_lengths(texts, sets=settings.sets))
        return measured._replace(lines=Lines.of(texts)) if self._lines else measured

    def _take(self, rows: slice, measured: _Measured) -> Int64s:
        """Store what was made of the next batch, and give its lengths."""
        if self._lines and measured.lines:
            self._lines.add(measured.lines)
        if self._settings.keep.longest:
            self.lengths.extend(measured.merits)
        self._batches.append(rows)
        if measured.sketched and measured.family is self.family:
            self._store(rows, measured.sketched)
        elif self._has_family:
            self._store(rows, self._sketch_again(rows))
        return measured.lengths

    def _sketch_again(self, rows: slice) -> SketchedBatch:
        texts = self._corpus.take(np.arange(rows.start, rows.stop))
        if self._lines:  # So that their lines need not be hashed again.
            texts = HashedTexts(texts.data, texts.starts, texts.ends, self._lines.hashes_of(rows))
        return self.sketches.compute(texts)

    def _store(self, rows: slice, batch: SketchedBatch) -> None:
        if (salts := self._corpus.salts(rows)) is not None:
            batch = batch.salted(salts)
        self.sketches.add(batch)


def _check_shingle(chosen: Shingle, ignore: Ignore, corpus: Corpus, is_filled: Bools) -> None:
    """Warn if an even sample of the rows that are not blank suits another shingle."""
    if (count := np.count_nonzero(is_filled)) <= AUTO_SAMPLE:
        return
    wanted, found = np.linspace(0, count - 1, AUTO_SAMPLE).astype(np.int64), []
    for part in slices(len(is_filled)):
        filled = np.flatnonzero(is_filled[part]) + part.start
        found.append(filled[wanted[(wanted >= 0) & (wanted < len(filled))]])
        wanted -= len(filled)
    rows = np.concatenate(found)
    parts = slices_by_size(corpus.sizes(rows), CHUNK)
    lengths = (kernel.normalized_lengths(ignore.apply(corpus.take(rows[part]))) for part in parts)
    warn_if_misled(chosen, suited_shingle(lengths))
