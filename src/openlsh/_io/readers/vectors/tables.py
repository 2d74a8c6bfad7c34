"""Vectors in the columns of Parquet, of Arrow, or of a table that a program holds."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from openlsh._base.arrays import Array, Bools, Int64s
from openlsh._base.errors import DataError
from openlsh._base.spans import Spans
from openlsh._io.readers.arrow import (
    IN_A_LIST,
    arrow_values,
    is_list,
    is_text,
    leaf_fields,
    plain_type,
    size_of,
)
from openlsh._io.readers.arrow_ipc import IpcShard
from openlsh._io.readers.arrow_shard import ArrowShard
from openlsh._io.readers.fields import FieldValues
from openlsh._io.readers.parquet import ParquetShard
from openlsh._io.readers.shard import Batch, Block, ReadOptions
from openlsh._io.readers.tables import TableShard
from openlsh._io.readers.vectors import columns
from openlsh._io.readers.vectors.columns import DIGITS, EMPTY, LIST, NUMBER, TEXT, Wanted
from openlsh._io.readers.vectors.shard import SAMPLE_ROWS, Cells, VectorShard
from openlsh._io.streams.stream import CHUNK, Damaged, Stream


class _ArrowVectors(VectorShard, ArrowShard):
    """Lists of numbers reach the job as views of Arrow's buffers."""

    def use_schema(self, schema: Any, rows: Any) -> None:
        self.schema, self.columns = schema, schema.names
        self._leaves = {".".join(path): (path, kind) for path, kind in leaf_fields(schema)}
        self.within_fields = self.extra_fields = ()
        if not (first := _first_rows(rows(schema.names))):
            return
        if len(set(schema.names)) < len(schema.names):
            raise DataError(f"{self.name} has several columns of one name. Give each its own.")
        table = pa.Table.from_batches(first).slice(0, SAMPLE_ROWS).combine_chunks()
        [sample] = table.to_batches()
        try:
            sample.validate(full=True)
        except pa.ArrowInvalid as error:
            raise Damaged(self.name, f"damaged ({error})") from None
        named = f"{self.wanted.column},{self.wanted.id}".replace(", ", ",").split(",")
        kinds = {name: _kind(sample[name]) for name in schema.names}
        nested = [n for n, (p, kind) in self._leaves.items() if p[1:] and kind is not IN_A_LIST]
        inner = {name: _kind(self._column(name, sample)) for name in nested}
        has_lists = LIST in kinds.values()
        kinds |= {n: k for n, k in inner.items() if n in named or (k == LIST and not has_lists)}
        outer = [name for name in schema.names[:1] + schema.names[-1:] if kinds[name] == NUMBER]
        samples = {name: sample[name].to_pylist() for name in outer}
        texts = {n: _strings(self._column(n, sample)) for n in kinds if kinds[n] == TEXT}
        choice = self.choose_columns(kinds, samples, texts, all_fields=list(self._leaves))
        if structs := [name for name in self.fields if name not in self._leaves]:
            raise DataError(
                f"In {self.name}, {structs[0]!r} holds nested values. Name one of them, as in "
                f"{structs[0]}.NAME."
            )
        column = self._column(choice.values[0], sample)
        self._binary = is_text(column.type) and columns.are_binary(_strings(column))
        if choice.kind != NUMBER and len((cells := self._cells(sample)).rows):
            self.width = cells.values.shape[1]

    @property
    def wanted_columns(self) -> list[str]:
        names = [*self.choice.values, *self.other_fields] if self.choice else []
        return list(dict.fromkeys(self.path_of(name)[0] for name in names))

    def decode(self, start: int, rows: Any) -> Batch:
        starts = start + np.arange(len(rows))
        others = [self._field(name, rows) for name in self.other_fields]
        return self.vector_batch(self._cells(rows), others, starts, starts + 1)

    def _column(self, name: str, rows: Any) -> Any:
        top, *deeper = self.path_of(name)
        column = rows[top]
        for part in deeper:
            column = column.flatten()[column.type.get_field_index(part)]
        return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column

    def _field(self, name: str, rows: Any) -> FieldValues:
        """An id is an integer or a string. Other fields are as they are for texts."""
        kind = plain_type(self._leaves[name][1])
        if name == self.id_field and not (pa.types.is_integer(kind) or pa.types.is_nested(kind)):
            with suppress(pa.ArrowException):
                return arrow_values(self._column(name, rows).cast(pa.large_string()))
        return self._values(name, rows)

    def _cells(self, rows: Any) -> Cells:
        assert self.choice
        first, *others = (self._column(name, rows) for name in self.choice.values)
        if first.null_count == len(first) and not others:
            return Cells.whole(np.empty((0, 1)))
        if self.choice.kind == NUMBER:
            parts = [first, *others]
            if not others and self.wanted.metric != "cosine":
                return Cells.whole(numbers_of(first)).without(_nulls(first))
            cells = Cells.whole(np.stack([*map(numbers_of, parts)], axis=1))
            has_gaps = any(part.null_count for part in parts)
            return (
                cells.without_gaps(np.stack([*map(_nulls, parts)], axis=1)) if has_gaps else cells
            )
        if is_list(first.type) and _is_number(first.type.value_type):
            return self._lists(first)
        if is_text(first.type):
            codes, errors = columns.parse_codes(_strings(first), self._binary)
            return cells_of_codes(codes, errors, self.width)
        if "binary" in str(first.type) and not pa.types.is_nested(first.type):
            return cells_of_codes([code or b"" for code in first.to_pylist()], {}, self.width)
        if is_list(first.type) and not len(first.flatten()):
            return Cells.whole(np.empty((0, 1)))
        raise DataError(
            f"In {self.name}, {self.choice.values[0]!r} holds {first.type}, and no lists of "
            "numbers or codes. Choose another `column`."
        )

    def _lists(self, column: Any) -> Cells:
        items, sizes = column.flatten(), list_sizes(column)
        cells = Cells.of_lists(numbers_of(items), sizes, self.width)
        if items.null_count:
            return cells.without_gaps(Cells.of_lists(_nulls(items), sizes, self.width).values)
        return cells


class ParquetVectors(_ArrowVectors, ParquetShard):
    """A Parquet file of vectors."""

    def __init__(self, stream: Stream, request: ReadOptions, wanted: Wanted) -> None:
        self.wanted = wanted
        super().__init__(stream, request)
        # No dictionary and no statistics are written for the values, as none are for a text.
        chosen = set(self.choice.values if self.choice else ())
        inside = tuple(f"{name}." for name in chosen)
        self.paths = [p for p in self.paths if p not in chosen and not p.startswith(inside)]

    def _compares_a_plain_column(self) -> bool:
        return False

    def blocks(self) -> Iterator[Block]:
        return super().blocks() if self.choice else iter(())


class IpcVectors(_ArrowVectors, IpcShard):
    """An Arrow file of vectors."""

    def __init__(self, stream: Stream, request: ReadOptions, wanted: Wanted) -> None:
        self.wanted = wanted
        super().__init__(stream, request)


class TableVectors(_ArrowVectors, TableShard):
    """A table of vectors that a program holds."""

    def __init__(self, name: str, table: Any, request: ReadOptions, wanted: Wanted) -> None:
        self.wanted = wanted
        super().__init__(name, table, request)


def cells_of_codes(codes: list[bytes], errors: dict[int, str], width: int) -> Cells:
    """From a code for each row, which is empty if the row has none or is among the `errors`."""
    spans = Spans.of(codes)
    cells = Cells.of_lists(spans.data, spans.sizes, width)
    return cells._replace(errors={**cells.errors, **errors})


def numbers_of(column: Any) -> Array:
    """An Arrow array of numbers, with anything for its nulls. to_numpy() would import pandas."""
    kind = column.type
    if pa.types.is_boolean(kind):
        return numbers_of(column.cast(pa.uint8())).astype(bool)
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    size = kind.bit_width // 8
    data = column.buffers()[1] if len(column) else None
    return np.frombuffer(
        data or b"", f"{letter}{size}", len(column), column.offset * size if data else 0
    )


def list_sizes(lists: Any) -> Int64s:
    """How many items each of an Arrow array's lists has. A null has none."""
    if pa.types.is_fixed_size_list(lists.type):
        sizes = np.full(len(lists), lists.type.list_size)
    else:
        sizes = np.diff(numbers_of(lists.offsets)).astype(np.int64)
    return np.where(_nulls(lists), 0, sizes)


def _nulls(column: Any) -> Bools:
    if not column.null_count:
        return np.zeros(len(column), bool)
    bits = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
    nulls: Bools = bits[column.offset :][: len(column)] == 0
    return nulls


def _strings(column: Any) -> list[str]:
    return arrow_values(column).spans.strings()


def _first_rows(batches: Iterable[Any]) -> list[Any]:
    """The first record batches that have rows: SAMPLE_ROWS, unless those are very large."""
    first: list[Any] = []
    for rows in filter(len, batches):
        first.append(rows)
        if sum(map(len, first)) >= SAMPLE_ROWS or sum(map(size_of, first)) > 4 * CHUNK:
            break
    return first


def _is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    )


def _kind(column: Any) -> str:
    """What an Arrow column holds. One that can be neither values nor ids is EMPTY."""
    kind = column.type
    if _is_number(kind):
        return NUMBER
    if is_list(kind):
        return LIST if _is_number(kind.value_type) else EMPTY
    if not is_text(kind):
        return LIST if "binary" in str(kind) and not pa.types.is_nested(kind) else EMPTY
    if not (cells := list(filter(None, _strings(column)))):
        return EMPTY
    return DIGITS if all(map(columns.are_digits, cells)) else TEXT
