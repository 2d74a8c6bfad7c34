"""The read stage: what is compared of each row, and which columns of two tables belong together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from openlsh._base.arrays import Int64s
from openlsh._base.errors import DataError, UsageError, listed
from openlsh._base.spans import Spans
from openlsh._engine.result import narrowed
from openlsh._families.minhash.shingles import document_lengths
from openlsh._families.names.strings import plain
from openlsh._io.corpus import Corpus
from openlsh._io.ids import as_strings
from openlsh._io.readers.fields import FieldError, find_field, plain_name
from openlsh._io.readers.shard import Batch, Shard
from openlsh._jobs.records.settings import Settings


@dataclass
class Table:
    """One of a job's one or two tables."""

    rows: slice  # In the corpus.
    shards: list[Shard]
    within: list[Any]  # The values of each of its `within` fields, as chunked Arrow strings.
    lengths: Int64s  # For each row, if the longest is kept.
    # Each row's fields as one plain() string. Equal ones are one object.
    values: list[str] = field(default_factory=list)
    # For the metric fields instead: each field's values, as Arrow strings.
    columns: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def name(self) -> str:
        return self.shards[0].name

    @property
    def text_fields(self) -> list[str]:
        return _distinct(name for shard in self.shards for name in shard.text_fields)

    @property
    def known_fields(self) -> list[str]:
        return _distinct(name for shard in self.shards for name in shard.known_fields)

    @property
    def id_fields(self) -> list[str]:
        return _distinct(shard.id_field for shard in self.shards if shard.id_field)

    @property
    def within_fields(self) -> list[str]:
        return _distinct(name for shard in self.shards for name in shard.within_fields)

    @property
    def names_its_text(self) -> bool:
        return any(shard.request.text for shard in self.shards)


class _Read(NamedTuple):
    """What a thread made of a batch."""

    values: list[str]
    columns: list[tuple[str, Any]]
    within: list[Any]
    lengths: Int64s


def read_tables(corpus: Corpus, sides: list[Any], settings: Settings) -> list[Table]:
    """Add one table or two to the corpus."""
    try:
        return [_read_table(corpus, each, side, settings) for side, each in enumerate(sides)]
    except FieldError as error:
        if len(sides) == 1 or error.option != "keep":
            raise
        # Not a FieldError, to which callers add that an option can be given for each table.
        raise DataError(
            f"{error} Both tables need that column under the same name, so rename or add it."
        ) from error


def _read_table(corpus: Corpus, documents: Any, side: int, settings: Settings) -> Table:
    """Add the first table (`side` 0) or the second to the corpus."""
    by_column = settings.measure.metric == "fields"
    keep, within = settings.keep, settings.within[side]

    def work(batch: Batch) -> _Read:
        lengths = (
            document_lengths(batch.texts, sets=False) if keep.longest else np.empty(0, np.int64)
        )
        keys = [as_strings(column).cast(pa.large_string()) for column in batch.within]
        if not by_column:
            return _Read(list(map(plain, batch.texts.tolist())), [], keys, lengths)
        columns = (narrowed(as_strings(column)) for column in batch.columns or [batch.texts])
        return _Read([], list(zip(batch.shard.text_fields, columns, strict=False)), keys, lengths)

    keep.check(documents)
    options = {
        "within": within,
        "extra_fields": keep.fields,
        "whole_field": keep.whole_field,
        "carries_index": settings.clean or bool(settings.join),
    }
    name, first_row, first_shard = ("table", "other")[side], len(corpus), len(corpus.shards)
    values: list[str] = []
    shared: dict[str, str] = {}
    pieces, lengths = [], [np.empty(0, np.int64)]
    within_chunks = [[Spans.of([]).to_arrow()] for _ in within]
    for rows, read in corpus.add_batches(
        documents, name, work, any_column=True, by_column=by_column, **options
    ):
        values += map(shared.setdefault, read.values, read.values)
        lengths.append(read.lengths)
        if count := rows.stop - rows.start:
            pieces.append((count, read.columns))
        for chunks, chunk in zip(within_chunks, read.within, strict=False):
            chunks.append(chunk)
    rows = slice(first_row, len(corpus))
    corpus.ids.warn_of_repeats(rows)
    return Table(
        rows,
        corpus.shards[first_shard:],
        list(map(pa.chunked_array, within_chunks)),
        np.concatenate(lengths),
        values,
        _by_name(pieces),
    )


def _by_name(pieces: list[tuple[int, list[tuple[str, Any]]]]) -> dict[str, Any]:
    """Each column of some batches. Files of one table may spell a name otherwise, or lack it."""
    names: list[str] = []
    batches = []
    for _, columns in pieces:
        own = dict(columns)
        others = [name for name in names if name not in own]
        batches.append({find_field(name, others) or name: column for name, column in own.items()})
        names = _distinct([*names, *batches[-1]])
    return {
        name: pa.chunked_array(
            batch.get(name) or pa.nulls(count, pa.string())
            for (count, _), batch in zip(pieces, batches, strict=True)
        )
        for name in names
    }


def paired_fields(tables: list[Table]) -> list[tuple[str, ...]]:
    """The columns that the metric fields compares, each by its name in every table.

    Those of two tables pair up by their order if both were named, and otherwise by name. One that
    is empty in a table is left out.
    """
    for table in tables:
        if not len(table):
            raise DataError(
                f"{table.name} has no rows for the `metric` fields to learn from. Check the file."
            )
    first, second = list(tables[0].columns), list(tables[-1].columns)
    pairs: list[tuple[str, ...]]
    if len(tables) == 1:
        pairs = [(name,) for name in first]
    elif all(table.names_its_text for table in tables):
        first, second = (_named_columns(table) for table in tables)
        if len(first) != len(second):
            raise UsageError(
                "The `metric` fields pairs the two tables' columns by their order in `text`, so "
                f"name as many for each. {tables[0].name} has {listed(first)}; {tables[1].name} "
                f"has {listed(second)}."
            )
        pairs = list(dict.fromkeys(zip(first, second, strict=True)))
    else:
        pairs = list(same_names(first, second).items())
        if len(pairs) < 2 <= min(len(first), len(second)):
            shared = f"only {pairs[0][0]!r}" if pairs else "no column's name"
            raise DataError(
                f"The `metric` fields compares columns of the same name, and the tables share "
                f"{shared}. Give `text` twice, with each table's columns in the same order. "
                f"{tables[0].name} has {listed(first)}; {tables[1].name} has {listed(second)}."
            )
    filled = [
        names
        for names in pairs
        if all(_has_values(table.columns[n]) for table, n in zip(tables, names, strict=True))
    ]
    if len(filled) < 2:
        raise DataError(
            "The `metric` fields learns from how columns agree together, and needs two that have "
            f"values. It has {listed(names[0] for names in filled)}. Name more with `text`, or set "
            "`metric` to tfidf, which compares one column."
        )
    return filled


def _named_columns(table: Table) -> list[str]:
    """The columns in the order of `text`. One may come twice, to pair with two of another table."""
    named = [found for n in table.shards[0].text_fields if (found := find_field(n, table.columns))]
    return named + [name for name in table.columns if name not in named]


def same_names(first: list[str], second: list[str]) -> dict[str, str]:
    """For each of the `first` names, any of the `second` that differs only in case or spacing."""
    pairs, spare = {name: name for name in first if name in second}, {}
    for name in second:
        if name not in pairs:
            spare[plain_name(name)] = name
    found = {name: pairs.get(name) or spare.pop(plain_name(name), None) for name in first}
    return {name: other for name, other in found.items() if other}


def _has_values(column: Any) -> bool:
    return any(Spans.from_arrow(chunk).sizes.any() for chunk in column.chunks)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
