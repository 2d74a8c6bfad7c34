"""Vectors in a plain array: a .npy file, or the rows that a program holds."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from openlsh._base.arrays import Array, Bools, slices
from openlsh._base.errors import DataError
from openlsh._base.spans import to_arrow
from openlsh._base.threads import Pool
from openlsh._io.readers.arrow import arrow_values
from openlsh._io.readers.fields import FieldValues
from openlsh._io.readers.shard import Batch, Block, ReadOptions, Records, Selection
from openlsh._io.readers.vectors.columns import Wanted
from openlsh._io.readers.vectors.shard import Cells, VectorShard
from openlsh._io.streams.storage import InputFile
from openlsh._io.streams.stream import CHUNK, Stream

_MOST_ROWS = 1 << 16  # In a batch.
_COLUMN = "vector"  # The rows' name in a format that has fields.


class _PlainShard(VectorShard):
    """An array of some `shape`, whose rows go by their positions from 0."""

    unit, first_number, may_be_bits = "row", 0, False
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, name: str, request: ReadOptions, wanted: Wanted) -> None:
        super().__init__(name, request)
        self.wanted, self.text_fields, self.id_field = wanted, [_COLUMN], None
        named = {"keep": request.extra_fields, "within": request.within}
        if not wanted.is_reference:
            named |= {"column": wanted.column, "id": wanted.id}  # type: ignore[dict-item]
        if option := next((option for option, fields in named.items() if fields), None):
            raise DataError(
                f"{name} is a plain array, with no fields for `{option}` to name. Leave that out."
            )

    def describe(self) -> str:
        return f"{self.dtype.name} of shape {self.shape}"

    def place(self, line: int) -> str:
        return f"{self.name}, row {line} (from 0)"

    def parts(self, size: int) -> Iterator[slice]:
        """Its rows, about `size` bytes at a time."""
        is_codes = len(self.shape) == 1 and self.dtype.kind in "iu" and self.dtype.itemsize == 8
        if len(self.shape) != 2 and self.shape != (0,) and not is_codes:
            raise DataError(
                f"{self.name}: Give a row for each item, not an array of shape {self.shape}."
            )
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return slices(self.shape[0], min(size // (row_bytes + 1) + 1, _MOST_ROWS))

    def _batch(self, rows: slice, cells: Cells, others: list[FieldValues]) -> Batch:
        starts = np.arange(rows.start, rows.stop)
        return self.vector_batch(cells, others, starts, starts + 1)


class ArrayShard(_PlainShard):
    """A program's rows. `array` has those that `given` flags, and `ids` is an Arrow array."""

    def __init__(
        self,
        name: str,
        request: ReadOptions,
        wanted: Wanted,
        array: Array,
        given: Bools | None = None,
        ids: Any = None,
    ) -> None:
        super().__init__(name, request, wanted)
        self._array, self._ids, self.dtype, self.shape = array, ids, array.dtype, array.shape
        self._given = None if given is None else np.flatnonzero(given)
        if given is not None:
            self.shape = len(given), *(array.shape[1:] if len(array) else [1])
        self.id_field = None if ids is None else "id"

    def blocks(self) -> Iterator[Block]:
        return (partial(self._decode, rows) for rows in self.parts(self.request.chunk or CHUNK))

    def _decode(self, rows: slice) -> Batch:
        cells = Cells.whole(self._array[rows])
        if self._given is not None:
            own = slice(*np.searchsorted(self._given, [rows.start, rows.stop]))
            cells = Cells(self._array[own], self._given[own] - rows.start)
        ids = [] if self._ids is None else [arrow_values(self._ids[rows])]
        return self._batch(rows, cells, ids)


class NpyShard(_PlainShard):
    """A .npy file. Its batches are read, since mapped pages would count as the job's memory."""

    format, columns = "npy", (_COLUMN,)

    def __init__(self, stream: Stream, request: ReadOptions, wanted: Wanted) -> None:
        super().__init__(stream.name, request, wanted)
        self._stored, npy = stream.seekable(), np.lib.format
        with self._stored.open() as file:
            try:
                is_first = npy.read_magic(file) == (1, 0)
                read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                self.shape, self._by_columns, self.dtype = read_header(file)
            except MemoryError:
                raise
            except Exception as error:  # NumPy parses the header as Python, and so raises any.
                raise self._unreadable(f"is cut short or damaged ({error})") from error
            self._start = file.tell()
            size = file.seek(0, 2) - self._start
        if self.dtype.hasobject:
            raise self._unreadable("holds Python objects")
        if self.dtype.kind not in "biuf":
            raise self._unreadable(f"holds {self.dtype.name}, and no real numbers")
        if min(self.shape, default=0) < 0 or size < math.prod(self.shape) * self.dtype.itemsize:
            raise self._unreadable("is cut short or damaged")
        self.variant = self.dtype.str, self.shape[1:]

    def _unreadable(self, why: str) -> DataError:
        return DataError(f"{self.name} {why}. Save an array of numbers with numpy.save.")

    def whole(self) -> Array:
        """The array in any shape. A plain file's is mapped."""
        if isinstance(self._stored, InputFile) and 0 not in self.shape:
            return np.asarray(np.load(self._stored.path, mmap_mode="r", allow_pickle=False))
        return self._read(slice(0, self.shape[0])) if self.shape else np.zeros((), self.dtype)

    def _read(self, rows: slice) -> Array:
        shape = rows.stop - rows.start, *self.shape[1:]
        array = np.empty(shape, self.dtype, "F" if self._by_columns else "C")
        if not array.size:
            return array
        # Each piece is one range of the file: a column's part, or all the rows.
        pieces = array.T.reshape(-1, shape[0]) if self._by_columns else array.reshape(1, -1)
        first = rows.start * (1 if self._by_columns else array[0].size)
        with self._stored.open() as file:
            for number, piece in enumerate(pieces):
                file.seek(self._start + (number * self.shape[0] + first) * self.dtype.itemsize)
                unread = piece.view(np.uint8)
                while len(unread):
                    if not (count := file.readinto(unread)):  # type: ignore[attr-defined]
                        raise self._unreadable("is cut short")
                    unread = unread[count:]
        return array

    def blocks(self) -> Iterator[Block]:
        return (partial(self._decode, rows) for rows in self.parts(self.request.chunk or CHUNK))

    def _decode(self, rows: slice) -> Batch:
        return self._batch(rows, Cells.whole(self._read(rows)), [])

    def kept_arrays(self, selection: Selection, pool: Pool) -> Iterator[Array]:
        """The selected rows in the file's own type, some at a time."""
        is_kept = np.zeros(self.shape[0], bool)
        for numbers, _ in selection.parts():
            is_kept[numbers] = True

        def kept(rows: slice) -> Array:
            array, keep = self._read(rows), is_kept[rows]
            return np.ascontiguousarray(array if keep.all() else array[keep])

        return pool.map(kept, (rows for rows in self.parts(CHUNK) if is_kept[rows].any()))

    @property
    def schema(self) -> Any:
        """The Arrow schema with which the rows are written as Parquet or Arrow."""
        empty = np.empty((0, *self.shape[1:]), self.dtype)
        return pa.schema([(_COLUMN, _as_column(empty).type)])

    def kept_batches(self, selection: Selection) -> Iterator[Any]:
        for array in self.kept_arrays(selection, Pool(1)):
            yield pa.RecordBatch.from_arrays([_as_column(array)], [_COLUMN])

    def records(self, selection: Selection, pool: Pool) -> Iterator[Records]:
        for array in self.kept_arrays(selection, pool):
            yield [{_COLUMN: row} for row in array.tolist()]


def _as_column(array: Array) -> Any:
    """The rows as an Arrow array: of lists, or of 64-bit codes."""
    flat = array.ravel().astype(array.dtype.newbyteorder("="), copy=False)
    items = to_arrow(flat.view(np.uint8)).cast(pa.bool_()) if flat.dtype == bool else to_arrow(flat)
    return items if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(items, array.shape[1])
