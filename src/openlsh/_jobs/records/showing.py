"""The table of links, with the rows' own values for review, or with whole rows as a join."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from openlsh._base.arrays import Array, slices
from openlsh._base.pairs import ScoredPairs
from openlsh._base.spans import Spans, to_arrow
from openlsh._base.threads import Pool
from openlsh._engine.result import TABLE_ROWS, narrowed
from openlsh._io.columns import NO_ROW, Columns, Typing, as_arrow, take
from openlsh._io.corpus import Corpus
from openlsh._jobs.records.comparing import ByColumn, Comparison
from openlsh._jobs.records.reading import Table
from openlsh._jobs.records.settings import Settings

_SUFFIXES = "_a", "_b"
_AGREEMENT, _WEIGHT = 2, 3  # In place of a side.


class _Shown(NamedTuple):
    """A further column of the table."""

    heading: str
    side: int
    source: Any  # The side's values, as an Arrow array; or the number of the field to explain.


class LinkTable:
    """The ids and the score of each link, and then the columns that `show` and `join` ask for.

    Args:
        links: In the table's order. With `join`, a row without a match has NO_ROW beside it.
        is_kept: For each row, if the table is to say which row of each link stays.
    """

    def __init__(
        self,
        corpus: Corpus,
        comparison: Comparison,
        links: ScoredPairs,
        settings: Settings,
        typing: Typing,
        pool: Pool,
        is_kept: Array | None = None,
    ) -> None:
        self._ids, self._comparison, self._links, self._is_kept = (
            corpus.ids,
            comparison,
            links,
            is_kept,
        )
        self._tables = comparison.tables[0], comparison.tables[-1]
        self._shown: list[_Shown] = []
        if settings.show or settings.join:
            self._values = values_of(corpus, comparison.tables, links, pool)
            self._typing, self._converted = typing, dict[tuple[int, str], Any]()
            self._shown = list(self._side_by_side() if settings.show else self._joined())

    def parts(self) -> Iterator[pa.Table]:
        """The table in one or more parts, for a file."""
        for part in slices(max(len(self._links.a), 1), TABLE_ROWS):
            yield self._table(self._links.take(part), positions=False)

    def whole(self) -> pa.Table:
        """The table with the rows' positions, for a program."""
        return self._table(self._links, positions=True)

    def _table(self, links: ScoredPairs, *, positions: bool) -> pa.Table:
        columns, score = {}, self._comparison.family.score
        sides = list(zip(_SUFFIXES, self._tables, (links.a, links.b), strict=True))
        is_link = (links.a != NO_ROW) & (links.b != NO_ROW)
        for suffix, table, rows in sides:
            ids = self._ids.arrow(rows[rows != NO_ROW], table.rows)
            columns[f"id{suffix}"] = _spread(ids, rows != NO_ROW)
        columns[score.name] = _spread(to_arrow(links.scores[is_link].astype(score.dtype)), is_link)
        for suffix, table, rows in sides if positions else ():
            places = to_arrow(rows[rows != NO_ROW].astype(np.int64) - table.rows.start)
            columns[f"index{suffix}"] = _spread(places, rows != NO_ROW)
        if self._is_kept is not None:
            columns["kept"] = _words(["a", "b"], self._is_kept[links.b].astype(np.intp))
        explained = None
        for heading, side, source in self._shown:
            if side < _AGREEMENT:
                column = narrowed(take(source, self._values[side].places(sides[side][2])))
            else:
                explained = explained or self._explained(links.take(is_link))
                column = _spread(explained[source][side - _AGREEMENT], is_link)
            while heading in columns:
                heading = f"row_{heading}"
            columns[heading] = column
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _explained(self, links: ScoredPairs) -> list[tuple[Any, Any]]:
        """For each field, each link's level of agreement and its weight, as Arrow arrays."""
        assert isinstance(self._comparison, ByColumn)
        family = self._comparison.family
        levels, bits, _ = family.explain(links.a, links.b)
        return [
            (
                _words([*field.levels, "blank"], own),
                to_arrow(np.round(weights.astype(float), 2) + 0.0),
            )
            for field, own, weights in zip(family.fields, levels, bits, strict=True)
        ]

    def _column(self, side: int, name: str, heading: str) -> _Shown:
        key = side if self._values[0] is not self._values[1] else 0, name
        if key not in self._converted:
            self._converted[key] = as_arrow(name, self._values[side].field(name), self._typing)
        return _Shown(heading, side, self._converted[key])

    def _names(self, side: int) -> dict[str, None]:
        """A side's columns but the id."""
        ids = self._tables[side].id_fields
        return dict.fromkeys(name for name in self._values[side].by_name if name not in ids)

    def _side_by_side(self) -> Iterator[_Shown]:
        """The compared fields first, and a's beside b's."""
        unshown = [self._names(0), self._names(1)]
        if isinstance(self._comparison, ByColumn):
            for number, names in enumerate(self._comparison.names):
                for side, name in enumerate((names[0], names[-1])):
                    unshown[side].pop(name, None)
                    yield self._column(side, name, name + _SUFFIXES[side])
                yield _Shown(f"{names[0]}_agreement", _AGREEMENT, number)
                yield _Shown(f"{names[0]}_weight", _WEIGHT, number)
        compared = [name for table in self._tables for name in table.text_fields]
        for name in dict.fromkeys([*compared, *unshown[0], *unshown[1]]):
            for side, suffix in enumerate(_SUFFIXES):
                if name in unshown[side]:
                    yield self._column(side, name, name + suffix)

    def _joined(self) -> Iterator[_Shown]:
        """The columns of a, then those of b. Only names that would clash get a suffix."""
        own = "id_a", "id_b", "index_a", "index_b", self._comparison.family.score.name
        for side, suffix in enumerate(_SUFFIXES):
            taken = {name.casefold() for name in (*own, *self._names(1 - side))}
            for name in self._names(side):
                yield self._column(side, name, name + suffix if name.casefold() in taken else name)


def removed_table(corpus: Corpus, comparison: Comparison, removals: ScoredPairs) -> pa.Table:
    """Each removed row (b) with its kept twin (a), in the columns of ``dedup``'s table."""
    (twins, removed, scores), score = removals, comparison.family.score
    all_rows, first_count = slice(0, len(corpus)), len(comparison.tables[0])
    columns = {
        "id": corpus.ids.arrow(removed, all_rows),
        "kept_id": corpus.ids.arrow(twins, all_rows),
        score.name: to_arrow(scores.astype(score.dtype)),
    }
    if len(comparison.tables) == 2:
        columns["kept_in"] = _words(["table", "other"], (twins >= first_count).astype(np.intp))
    for name, rows in ("index", removed), ("kept_index", twins):
        places = np.where(rows < first_count, rows, rows - first_count)
        columns[name] = to_arrow(places.astype(np.int64))
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def values_of(
    corpus: Corpus, tables: list[Table], links: ScoredPairs, pool: Pool
) -> tuple[Columns, Columns]:
    """The fields of the links' rows a, and of their rows b."""
    if len(tables) == 1:
        both = Columns.read(corpus, tables[0].shards, np.append(links.a, links.b), pool)
        return both, both
    first = Columns.read(corpus, tables[0].shards, links.a, pool)
    return first, Columns.read(corpus, tables[1].shards, links.b, pool)


def with_unmatched(links: ScoredPairs, tables: list[Table], join: str) -> ScoredPairs:
    """The links, with the first table's other rows in between; for outer, then the second's."""
    is_unmatched = np.ones(tables[-1].rows.stop, bool)
    is_unmatched[links.a] = is_unmatched[links.b] = False
    rows = np.flatnonzero(is_unmatched)
    left, right = rows[rows < len(tables[0])], rows[(rows >= len(tables[0])) & (join == "outer")]
    kind = links.scores.dtype
    lone_left = ScoredPairs(left, np.full(len(left), NO_ROW), np.zeros(len(left)))
    lone_right = ScoredPairs(np.full(len(right), NO_ROW), right, np.zeros(len(right)))
    joined = ScoredPairs.concatenate([links, lone_left], kind)
    return ScoredPairs.concatenate(
        [joined.take(np.argsort(joined.a, kind="stable")), lone_right], kind
    )


def _spread(values: Any, is_filled: Array) -> Any:
    """An Arrow array with the values in the flagged places, and nulls in the others."""
    if is_filled.all():
        return values
    return narrowed(take(values, np.where(is_filled, np.cumsum(is_filled) - 1, NO_ROW)))


def _words(words: list[str], places: Array) -> Any:
    return narrowed(Spans.of([word.encode() for word in words]).take(places).to_arrow())
