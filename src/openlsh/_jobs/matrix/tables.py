"""A matrix's answers as tables. Pairs come from the engine, run on its texts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from openlsh._base.arrays import Array, GrowingArray, Int64s
from openlsh._base.errors import import_extra
from openlsh._base.spans import ITEM_END, Spans, in_batches, to_arrow
from openlsh._base.threads import Progress
from openlsh._engine import pipeline
from openlsh._engine.resources import Resources
from openlsh._engine.result import ArrayIds, narrowed
from openlsh._io.writers.tables import scores_table
from openlsh._jobs.matrix.groups import Group
from openlsh._jobs.matrix.matches import Match, Matches
from openlsh._jobs.matrix.rows import Codec
from openlsh.stores import Row


def pairs_table(
    rows: Iterable[Row], codec: Codec, workers: int | None, progress: Progress | None
) -> Any:
    """The matching pairs, of which each has the lesser id first, ordered by their ids."""
    ids: list[str] = []
    with Resources(workers, progress) as resources:
        batches = in_batches(_texts(rows, codec, ids))
        found = pipeline.pairs(codec.family, batches, resources).matches()
    by_id = _by_id(ids)
    found = found.renumbered(np.argsort(by_id)).ascending().sorted().renumbered(by_id)
    names = ArrayIds(Spans.of([key.encode() for key in ids]))
    columns = [names.arrow(found.a), names.arrow(found.b), to_arrow(found.scores)]
    return pa.Table.from_arrays(columns, ["id_a", "id_b", "similarity"])


def groups_table(groups: Sequence[Group]) -> Any:
    """``group`` and ``id``, for each member in turn."""
    counts = [len(group.ids) for group in groups]
    numbers = np.repeat(np.arange(1, len(groups) + 1), counts)
    ids = Spans.of([key.encode() for group in groups for key in group.ids])
    names = ArrayIds(ids).arrow(np.arange(len(ids)))
    return pa.Table.from_arrays([to_arrow(numbers), names], ["group", "id"])


def campaigns_table(
    groups: Sequence[Group], rows_of: Callable[[Sequence[str]], Iterable[Row]], codec: Codec
) -> Any:
    """As groups_table(), and ``size``, ``time``, ``meta`` and ``text``.

    The last two are null for a document that has been removed meanwhile.
    """
    ids = [key for group in groups for key in group.ids]
    metas, texts = {}, {}
    for row in rows_of(ids):
        parts = codec.parts(row)
        metas[row.id] = parts.meta or b"{}"
        texts[row.id] = parts.text.replace(ITEM_END, b" ").decode("utf-8", "replace")
    sizes = [group.size for group in groups for _ in group.ids]
    times = [time for group in groups for time in group.times]
    return (
        groups_table(groups)
        .append_column("size", to_arrow(np.array(sizes, np.int64)))
        .append_column("time", _times(times))
        .append_column("meta", pa.array(map(metas.get, ids), pa.string()))
        .append_column("text", narrowed(pa.array(map(texts.get, ids), pa.large_string())))
    )


def matches_table(matches: Sequence[Match], *, details: bool) -> Any:
    """``id,similarity``; and with `details`, ``time`` and ``meta``."""
    table = scores_table(["id"], matches)
    return _with_details(table, matches) if details else table


def found_table(found: Sequence[tuple[str, Matches]], *, details: bool, more: bool = False) -> Any:
    """``id,match_id,similarity`` for documents' matches; then any details, and ``more``."""
    rows = [(key, *match) for key, matches in found for match in matches]
    table = scores_table(["id", "match_id"], rows)
    if details:
        table = _with_details(table, [match for _, matches in found for match in matches])
    if more:
        counts = [matches.more for _, matches in found for _ in matches]
        table = table.append_column("more", to_arrow(np.array(counts, np.int64)))
    return table


def _with_details(table: Any, matches: Sequence[Match]) -> Any:
    metas = Spans.of([match._meta or b"{}" for match in matches]).to_arrow().cast(pa.string())
    times = _times([match._time for match in matches])
    return table.append_column("time", times).append_column("meta", metas)


def _times(microseconds: Sequence[int]) -> Any:
    return to_arrow(np.array(microseconds, np.int64)).cast(pa.timestamp("us", "UTC"))


def sparse(rows: Iterable[Row], codec: Codec) -> tuple[Any, list[str], Int64s]:
    scipy_sparse = import_extra("scipy.sparse", "scipy")
    ids, edges, entries = [], [0], GrowingArray(np.int64)
    for row in rows:
        ids.append(row.id)
        entries.extend(np.asarray(codec.buckets(codec.compared([codec.text(row)]))[0]))
        edges.append(len(entries))
    buckets, columns = np.unique(entries.view(), return_inverse=True)
    # Wide enough to count the buckets that two documents share, as in ones @ ones.T.
    ones = np.ones(len(columns), np.int32)
    matrix = scipy_sparse.csr_array((ones, columns, edges), shape=(len(ids), len(buckets)))
    order = _by_id(ids)
    return matrix[order].sorted_indices(), [ids[place] for place in order], buckets


def _texts(rows: Iterable[Row], codec: Codec, ids: list[str]) -> Iterator[bytes]:
    """The rows' texts. Meanwhile their ids are added to `ids`."""
    for row in rows:
        ids.append(row.id)
        yield codec.text(row)


def _by_id(ids: list[str]) -> Array:
    """The rows in the order of their ids."""
    return np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int64)
