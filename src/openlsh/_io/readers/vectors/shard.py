"""The base of the shards whose records hold a vector or a bit code in the place of a text."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from openlsh._base.arrays import Array, Bools, Int64s
from openlsh._base.spans import Spans
from openlsh._io.readers.fields import NULL, FieldError, FieldValues, find_field, no_such_field
from openlsh._io.readers.shard import Batch, Shard
from openlsh._io.readers.vectors import columns, values
from openlsh._io.readers.vectors.columns import VectorColumns, Wanted

SAMPLE_ROWS = 100  # By which the columns are chosen.
_LEAST_BITS = 64  # So many columns of only 0 and 1 are bits, not bytes.


@dataclass(frozen=True)
class RowValues(Spans):
    """What stands for a batch's texts: no bytes, and the `values` of the records at `places`.

    The other records have a null or an empty value. Once the metric is known, `values` is
    [places, dimensions] of finite floats, [places, bytes] of uint8, or [places, bits] of booleans.
    """

    values: Array
    places: Int64s  # Ascending.
    source: str  # The shard's name.


class Cells(NamedTuple):
    """The values of some rows, as a format has decoded them."""

    values: Array  # [rows, width], or [rows] of 64-bit codes.
    rows: Int64s  # Ascending: the rows of the block that they are of.
    errors: Mapping[int, str] = {}  # The cause for each broken row.

    @classmethod
    def whole(cls, array: Array) -> "Cells":
        return cls(array, np.arange(len(array)))

    @classmethod
    def of_lists(cls, flat: Array, sizes: Array, width: int) -> "Cells":
        """From lists of these `sizes`, end to end. Without a `width`, it is the usual size."""
        width = width or usual_size(sizes)
        fits = (sizes == width) & (sizes > 0)
        flat = flat if fits.all() else flat[fits.repeat(sizes)]
        odd = np.flatnonzero(~fits & (sizes > 0)).tolist()
        errors = {row: f"this row has {sizes[row]} values, but others have {width}" for row in odd}
        return cls(flat.reshape(-1, max(width, 1)), np.flatnonzero(fits), errors)

    def without(self, unwanted: Any, cause: Callable[[int], str] | None = None) -> "Cells":
        """Less the flagged values. With the `cause` for each of their places, they are errors."""
        if not unwanted.any():
            return self
        places = np.flatnonzero(unwanted).tolist() if cause else []
        errors = {int(self.rows[place]): cause(place) for place in places if cause}
        return Cells(self.values[~unwanted], self.rows[~unwanted], {**self.errors, **errors})

    def without_gaps(self, gaps: Bools, cause: str = "a value is missing") -> "Cells":
        """Less the rows with `gaps`, of [rows, width]. One that has values too is an error."""
        is_empty = np.asarray(gaps.all(axis=1))
        return self.without(is_empty).without(gaps[~is_empty].any(axis=1), lambda _: cause)

    def as_vectors(self) -> "Cells":
        """As finite floats. A row of nothing but NaN, as pandas has for a missing one, has none."""
        cells = self._replace(values=values.as_floats(self.values))
        if len(odd := values.extreme_rows(cells.values)):
            cause, is_odd = "it holds NaN, infinity or a gap", np.zeros(len(cells.rows), bool)
            is_empty = is_odd.copy()
            is_odd[odd] = ~np.isfinite(cells.values[odd]).all(axis=1)
            is_empty[odd] = np.isnan(cells.values[odd]).all(axis=1)
            cells = cells.without(is_empty).without(is_odd[~is_empty], lambda _: cause)
            return cells._replace(values=values.as_vectors(cells.values))
        return cells

    def as_codes(self, *, may_be_bits: bool) -> "Cells":
        """As bytes; or as booleans, if they are, or if they `may_be_bits` and are all 0 or 1."""
        array = self.values
        is_wide = may_be_bits and array.ndim == 2 and array.shape[1] >= _LEAST_BITS
        if is_wide and array.dtype.kind in "iuf" and ((array == 0) | (array == 1)).all():
            array = array.astype(bool)
        if array.dtype == bool:
            values.as_codes(array[:1])  # It refuses too many bits.
            return self._replace(values=array)
        cells = self
        is_bytes = array.ndim == 2 and array.dtype.kind in "iu" and array.dtype.name != "uint64"
        if is_bytes and array.dtype.itemsize > 1:
            cause = "a value is outside 0 to 255, so this is no row of bytes, as a bit code is"
            cells = self.without(((array < 0) | (array > 255)).any(axis=1), lambda _: cause)
        return cells._replace(values=values.as_codes(cells.values))


def usual_size(sizes: Array) -> int:
    """The commonest of the sizes that are not zero, the earliest in a tie; or zero."""
    distinct, firsts, counts = np.unique(sizes[sizes > 0], return_index=True, return_counts=True)
    return int(distinct[np.lexsort((firsts, -counts))[0]]) if len(distinct) else 0


class VectorShard(Shard):
    """The mixin for a shard whose records hold vectors or bit codes.

    Goes before a format's own shard, which finds the records and writes the kept ones.

    A subclass sets `wanted`, calls choose_columns(), and makes its batches with vector_batch().
    """

    wanted: Wanted
    rereads = True  # It has no texts of which a job would have to keep a copy.
    choice: VectorColumns | None = None  # None while no row has been seen.
    width = 0  # The values in each list or the bytes in each code, if the first rows tell.
    may_be_bits = True  # Whether many columns of only 0 and 1 are taken for bits.

    def choose_columns(
        self,
        kinds: Mapping[str, str],
        samples: Mapping[str, Sequence[Any]],
        texts: Mapping[str, Sequence[Any]],
        *,
        named: bool = True,
        all_fields: Sequence[str] | None = (),
    ) -> VectorColumns:
        """Choose as columns.choose() does, and find the fields of `keep` and `within`.

        Those may also be among `all_fields`. If that is None, a later record may have them.
        """
        names = [*kinds, *(name for name in all_fields or () if name not in kinds)]

        def find(option: str, name: str) -> str:
            found = find_field(name, names)
            if found is None and name.isdecimal() and 0 < int(name) <= len(kinds):
                found = names[int(name) - 1]
            if found is None and all_fields is not None:
                raise no_such_field(self.name, option, name, names)
            return found or name

        request = self.request
        if request.whole_field and (whole := find_field(request.whole_field, names)):
            self.extra_fields, self.has_whole_field = [whole] * len(request.extra_fields), True
        else:
            self.extra_fields = [find("keep", name) for name in request.extra_fields]
        self.within_fields = [find("within", name) for name in request.within]
        taken = {*self.extra_fields, *self.within_fields}
        if request.storing:  # An index must get the same ids from each file that is added to it.
            texts = {}

        def choose(wanted: Wanted) -> VectorColumns:
            return columns.choose(
                self.name, kinds, samples, wanted, named=named, taken=taken, texts=texts
            )

        *preferred, last = self.wanted.alternatives()
        for wanted in preferred:
            with suppress(FieldError):
                self.choice = self.choice or choose(wanted)
        choice = self.choice = self.choice or choose(last)
        self.text_fields, self.id_field = choice.values[:1], choice.id
        return choice

    @property
    def other_fields(self) -> list[str]:
        """The fields beside the values: any id, and those of `within` and `keep`."""
        return self.fields[len(self.text_fields) :]

    def describe(self) -> str:
        return self.choice.describe() if self.choice else "no rows"

    def vector_batch(
        self,
        cells: Cells,
        others: Sequence[FieldValues],
        starts: Int64s,
        ends: Int64s,
        *,
        errors: Mapping[int, str] = {},
        **options: Any,
    ) -> Batch:
        """As batch(), from the `cells` and a column for each of `other_fields`."""
        if len(cells.rows):
            with values.about(self.name):
                if self.wanted.metric == "cosine":
                    cells = cells.as_vectors()
                elif self.wanted.metric == "hamming":
                    cells = cells.as_codes(may_be_bits=self.may_be_bits)
        no_texts = [FieldValues.of_kind(FieldValues.missing(len(starts)).spans, NULL)]
        errors = {**cells.errors, **errors}
        if self.request.storing:
            errors = self._gaps(cells, others, len(starts), options.get("passed_over", ())) | errors
        batch = self.batch(
            [*no_texts * len(self.text_fields), *others], starts, ends, errors=errors, **options
        )
        if len(batch.starts) < len(starts):
            is_record = np.isin(starts, batch.starts)
            cells = cells.without(~is_record[cells.rows])
            cells = cells._replace(rows=np.cumsum(is_record)[cells.rows] - 1)
        texts = batch.texts
        batch.texts = RowValues(
            texts.data, texts.starts, texts.ends, cells.values, cells.rows, self.name
        )
        return batch

    def _gaps(
        self, cells: Cells, others: Sequence[FieldValues], count: int, passed_over: Any
    ) -> dict[int, str]:
        """The cause for each of `count` rows that an index cannot store."""
        gaps = dict.fromkeys(np.delete(np.arange(count), cells.rows).tolist(), "a value is missing")
        if self.id_field:
            cause = f"{self.id_field!r} is no string or integer, as an `id` must be"
            gaps |= dict.fromkeys(np.flatnonzero(others[0].kinds <= NULL).tolist(), cause)
        for row in passed_over:
            gaps.pop(row, None)
        return gaps
