"""The read stage of a job on vectors: from shards to one array, which may lie on disk."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from openlsh._base.arrays import Array, GrowingArray, Int64s, slices
from openlsh._base.errors import DataError, counted, listed, warn
from openlsh._engine.order import Order
from openlsh._engine.resources import Resources
from openlsh._engine.spill.array import SpillArray
from openlsh._engine.spill.budget import MemoryBudget
from openlsh._io.corpus import Corpus
from openlsh._io.documents import References
from openlsh._io.readers.shard import Shard
from openlsh._io.readers.vectors.shard import RowValues
from openlsh._io.readers.vectors.values import as_codes, as_vectors
from openlsh._io.streams.stream import CHUNK
from openlsh._io.vector_files import VectorFiles
from openlsh._jobs.common.hits import Reference
from openlsh._jobs.common.keep import merits_of
from openlsh._jobs.vectors.settings import Settings


class ReadVectors(NamedTuple):
    """What a join needs of the input and any reference."""

    items: Array | SpillArray  # A row without values is all zeros.
    order: Order
    salts: Int64s | None = None
    blank_codes: int = 0  # The input's rows that have no code. The join knows zero vectors itself.
    input_shards: list[Shard] = []  # noqa: RUF012
    references: list[Reference] = []  # noqa: RUF012


class Mapped(NamedTuple):
    """A .npy file, and its checked rows."""

    shard: Shard
    items: Array


def read(
    corpus: Corpus, rows: Any, against: References | None, settings: Settings, resources: Resources
) -> ReadVectors:
    """Add the input and then any references to the corpus, and store their values."""
    buffer, salts = _VectorBuffer(settings.metric, resources.budget), GrowingArray(np.int64)
    keep = settings.keep
    mapped = None if against else mapped_items(rows, settings.metric, resources.budget)

    def add(source: Any, name: str, **options: Any) -> int:
        rows_before = len(corpus)
        batches = corpus.add(source, name, lambda texts: texts, within=settings.within, **options)
        for own, values in batches:
            if not mapped:
                buffer.extend(cast("RowValues", values))
            if settings.within:
                salt = corpus.salts(own)
                salts.extend(np.zeros(len(values), np.int64) if salt is None else salt)
        return len(corpus) - rows_before

    count = add(rows, "rows", extra_fields=keep.fields, whole_field=keep.whole_field)
    input_shards = list(corpus.shards)
    references = [Reference(name, add(source, name)) for name, source in against or ()]
    if empty := [name for name, count in references if not count]:
        warn(f"There is no row in {listed(empty, 3)}, so nothing can match there.")
    corpus.warn_of_unshared_salts(count)

    merits = merits_of(keep, corpus, input_shards, None, count)
    order = Order(count, len(corpus) - count if references else None, merits)
    all_salts, missing = salts.view() if settings.within else None, buffer.missing.view()
    if len(missing):
        warn(
            f"Found {counted(len(missing), 'row')} without values, first in {buffer.first_gap!r}. "
            "Such a row matches nothing, and is never removed."
        )
    blank_codes = 0
    if len(missing) and settings.metric == "hamming":  # There, all zeros are a code like any other.
        all_salts = np.zeros(len(order), np.int64) if all_salts is None else all_salts
        all_salts[missing] = -1 - missing
        blank_codes = int(np.count_nonzero(missing < count))
    resources.budget.reserve(missing.nbytes + (0 if all_salts is None else all_salts.nbytes))
    if mapped:
        resources.budget.reserve(mapped.items.nbytes)
    items = mapped.items if mapped else buffer.finish()
    return ReadVectors(items, order, all_salts, blank_codes, input_shards, references)


def mapped_items(rows: Any, metric: str, budget: MemoryBudget) -> Mapped | None:
    """The rows of a lone .npy file, where they lie; or None if they must be read in batches.

    A copy would take as much fresh memory again, and filling that can take longer than the join.
    """
    if not isinstance(rows, VectorFiles) or not (shard := rows.lone_npy()):
        return None
    is_widened = metric == "cosine" and shard.dtype not in (np.float32, np.float64)
    value_bytes = shard.dtype.itemsize + (np.float64().itemsize if is_widened else 0)
    if math.prod(shard.shape) * value_bytes > budget.for_arrays:
        return None
    try:
        return Mapped(shard, (as_codes if metric == "hamming" else as_vectors)(shard.whole()))
    except DataError:  # Some row is blank, or is to be named or skipped.
        return None


class _VectorBuffer:
    """The values of all the shards in one type, which widens if a later batch needs that.

    So the result does not depend on how the rows were cut into batches.
    """

    def __init__(self, metric: str, budget: MemoryBudget) -> None:
        self._metric, self._budget = metric, budget
        self._array: SpillArray | None = None  # None until some row has values.
        self._no_rows = np.empty((0, 8), np.uint8 if metric == "hamming" else np.float32)
        self._bits = 0  # If all rows came as booleans: how many each has. They are stored packed.
        self._count, self._source = 0, ""
        self.missing, self.first_gap = GrowingArray(np.int64), ""  # The rows without values.

    def extend(self, batch: RowValues) -> None:
        first, count = self._count, len(batch)
        if len(batch.places) < count:
            self.missing.extend(first + np.delete(np.arange(count), batch.places))
            self.first_gap = self.first_gap or batch.source
        values = self._conformed(batch.values, batch.source) if len(batch.places) else self._no_rows
        self._count += count
        if self._array is not None:
            self._append(self._array, values, batch.places, count)

    def finish(self) -> SpillArray:
        return self._begin(self._no_rows) if self._array is None else self._array

    def _begin(self, like: Array) -> SpillArray:
        """Make the array for rows of this kind, with zeros for all those so far."""
        self._no_rows = like[:0].copy()
        self._array = SpillArray(self._budget, like.dtype, like.shape[1])
        self._append(self._array, self._no_rows, np.empty(0, np.int64), self._count)
        return self._array

    def _append(self, array: SpillArray, values: Array, places: Int64s, count: int) -> None:
        """Add `count` rows: the `values` at `places`, and otherwise zeros."""
        if len(places) == count:
            array.extend(values)
            return
        width, dtype = self._no_rows.shape[1], self._no_rows.dtype
        for part in slices(count, CHUNK // (width * dtype.itemsize) + 1):
            own = slice(*np.searchsorted(places, [part.start, part.stop]))
            rows = np.zeros((part.stop - part.start, width), dtype)
            rows[places[own] - part.start] = values[own]
            array.extend(rows)

    def _conformed(self, values: Array, source: str) -> Array:
        """A batch's values as they are stored."""
        width, are_bits = values.shape[1], values.dtype == bool
        if self._array is None:
            self._source, self._bits = source, width if are_bits else 0
            self._begin(np.packbits(values[:0], axis=1) if are_bits else values)
        if not are_bits and width == self._bits:  # The earlier rows were bytes of only 0 and 1.
            self._convert(lambda packed: np.unpackbits(packed, axis=1, count=width))
            self._bits = 0
        elif values.dtype.itemsize > self._no_rows.dtype.itemsize:
            self._convert(lambda floats: floats.astype(values.dtype))
        stored = self._no_rows.shape[1]
        if are_bits and (self._bits or width != stored):
            values = np.packbits(values, axis=1)
        if values.shape[1] != stored or (are_bits and self._bits not in (0, width)):
            unit, size = ("values", 1) if self._metric == "cosine" else ("bits", 8)
            raise DataError(
                f"Rows of {source} have {width * (1 if are_bits else size):,} {unit}, but the "
                f"first of {self._source} have {self._bits or stored * size:,}. Only rows of one "
                "length can be compared. Check the `column`, or leave a file out with `exclude`."
            )
        return values

    def _convert(self, convert: Callable[[Array], Array]) -> None:
        old, self._no_rows = self.finish(), convert(self._no_rows)
        self._array = SpillArray(self._budget, self._no_rows.dtype, self._no_rows.shape[1])
        for part in old.parts():
            self._array.extend(convert(part))
        old.close()
