"""The batch jobs on Spark DataFrames. It needs the extra ``spark``.

The answers are those of the local functions on the same rows, sorted by the column `order`. Where
their tables give positions (``index``, ``index_a`` and so on), these give that column's values.
Each call runs its job at once, and returns a persisted table, which ``unpersist()`` frees.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from openlsh._base.checks import check_recall, check_seed, whole_number
from openlsh._engine.order import Question
from openlsh._engine.passages.overlap import OverlapRule
from openlsh._engine.resources import Resources
from openlsh._families.bits.family import Hamming
from openlsh._families.bits.masks import MOST_BITS
from openlsh._io.corpus import as_references, with_fields
from openlsh._io.documents import References, field_options
from openlsh._io.readers.shard import ReadOptions
from openlsh._jobs.overlap.references import ReferenceItems
from openlsh._jobs.overlap.totals import OverlapStats
from openlsh._jobs.text.settings import DEFAULT_THRESHOLD, Settings, Stats
from openlsh._spark import hamming, job, overlap_job
from openlsh._spark.cluster import running_on
from openlsh._spark.frames import FrameSource, is_frame, session_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

__all__ = [
    "DecontaminateResult",
    "DedupResult",
    "decontaminate",
    "dedup",
    "groups",
    "hamming_pairs",
    "overlap",
    "pairs",
]

_REMOVED = "openlsh_removed"  # A name that the user's columns are not likely to have.


@dataclass(frozen=True, kw_only=True, eq=False)
class DedupResult:
    """The rows that stay, and why each of the others goes."""

    kept: DataFrame
    """The rows that stay, with all their columns, in order. It is computed when it is used."""
    removed: DataFrame
    """As in :class:`openlsh.DedupResult`."""
    stats: Stats


@dataclass(frozen=True, kw_only=True, eq=False)
class DecontaminateResult:
    """The rows that stay, and which items each of the others holds."""

    kept: DataFrame
    """The rows that hold no item, with all their columns. They are not sorted, but stay where they
    are in the input. It is computed when it is used."""
    removed: DataFrame
    """The table of :func:`overlap`."""
    stats: OverlapStats
    """As in :class:`openlsh.DecontaminateResult`."""


def dedup(
    documents: DataFrame,
    *,
    order: str,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    shingle: str = "auto",
    ignore: str | Sequence[str] | None = None,
    exact: bool = False,
    recall: float | None = None,
    bands: int | None = None,
    rows: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    against: DataFrame | None = None,
    keep: str = "first",
) -> DedupResult:
    """Decide which documents to keep. Each one that goes names a kept one that it matches.

    The other arguments are :func:`openlsh.dedup`'s.

    Args:
        order: The column that gives the input order: distinct, never null, and the same each time
            that Spark computes it. Integers are cheapest.
        text: The column that holds the text, or several to join with a space. A dot leads into a
            struct. A chat or an array of strings is joined. By default it is found.
        id: The column that holds the id. By default ``id``, or else `order`.
        memory: For each task that compares texts; more goes to disk. By default a machine's tasks
            share half of its memory.
        against: Reference documents, whose columns `order`, `text` and `id` also name.
        keep: ``"first"``, ``"longest"`` or ``"max:COLUMN"``.
    """
    settings = Settings(
        threshold,
        shingle,
        recall,
        bands,
        rows,
        seed,
        ignore=ignore,
        exact=exact,
        memory=memory,
        keep=keep,
    )
    result = _run("dedup", documents, against, order, id, text, role, settings)
    removed, index = result.table.frame, FrameSource(documents, "documents", order, id).order_column
    gone = removed.select(removed["index"].alias(_REMOVED))
    kept = documents.join(gone, index == gone[0], "left_anti").sort(index)
    return DedupResult(kept=kept, removed=removed, stats=result.stats)


def pairs(
    documents: DataFrame,
    *,
    order: str,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    shingle: str = "auto",
    ignore: str | Sequence[str] | None = None,
    exact: bool = False,
    recall: float | None = None,
    bands: int | None = None,
    rows: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    against: DataFrame | None = None,
) -> DataFrame:
    """List the matching pairs, with their exact similarities.

    The arguments are :func:`dedup`'s.

    Returns:
        The table of :func:`openlsh.pairs`.
    """
    settings = Settings(
        threshold, shingle, recall, bands, rows, seed, ignore=ignore, exact=exact, memory=memory
    )
    return _run("pairs", documents, against, order, id, text, role, settings).table.frame


def groups(
    documents: DataFrame,
    *,
    order: str,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    shingle: str = "auto",
    ignore: str | Sequence[str] | None = None,
    exact: bool = False,
    recall: float | None = None,
    bands: int | None = None,
    rows: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
) -> DataFrame:
    """Group the documents that chains of matches connect.

    The arguments are :func:`dedup`'s.

    Returns:
        The table of :func:`openlsh.groups`.
    """
    settings = Settings(
        threshold, shingle, recall, bands, rows, seed, ignore=ignore, exact=exact, memory=memory
    )
    return _run("groups", documents, None, order, id, text, role, settings).table.frame


def overlap(
    documents: DataFrame,
    *,
    against: Any,
    order: str,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    min_words: int = 8,
    threshold: float = 0.5,
    common: int = 20,
) -> DataFrame:
    """List the reference items that each document holds. The documents' texts are not shuffled.

    `order`, `text`, `id` and `role` are :func:`dedup`'s, and the rest :func:`openlsh.overlap`'s.

    Args:
        against: The items, which the driver and each Python worker hold in memory: a DataFrame,
            whose columns `order`, `text` and `id` also name; anything that the local function
            takes; or a list of several DataFrames, tables or :func:`openlsh.read`'s results.

    Returns:
        The table of :func:`openlsh.overlap`. ``reference_index`` is a position among all the items.
    """
    rule = OverlapRule.checked(min_words, threshold, common)
    return _find_items(documents, against, order, id, text, role, rule).table


def decontaminate(
    documents: DataFrame,
    *,
    against: Any,
    order: str,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    min_words: int = 8,
    threshold: float = 0.5,
    common: int = 20,
) -> DecontaminateResult:
    """Keep the documents that hold no reference item. The arguments are :func:`overlap`'s."""
    rule = OverlapRule.checked(min_words, threshold, common)
    removed, stats = _find_items(documents, against, order, id, text, role, rule)
    gone = removed.select(removed["index"].alias(_REMOVED)).distinct().hint("broadcast")
    index = FrameSource(documents, "documents", order, id).order_column
    kept = documents.join(gone, index == gone[0], "left_anti")
    return DecontaminateResult(kept=kept, removed=removed, stats=stats)


def hamming_pairs(
    codes: DataFrame,
    *,
    order: str,
    radius: int,
    column: str = "code",
    id: str | None = None,
    recall: float = 0.99,
    seed: int = 0,
) -> DataFrame:
    """List the pairs of bit codes that differ in at most `radius` bits.

    `order` and `id` are :func:`dedup`'s; the rest :func:`openlsh.vectors.hamming_pairs`'s.

    Args:
        column: The column of codes: binary, 64-bit integers, or arrays of bytes or booleans.

    Returns:
        The table of :func:`openlsh.vectors.hamming_pairs`.
    """
    radius = whole_number("radius", radius, 0, MOST_BITS)
    family = Hamming(radius, check_recall(recall), check_seed(seed))
    with running_on(session_of(codes, "codes")) as cluster:
        return hamming.run(FrameSource(codes, "codes", order, id), column, family, cluster).frame


def _find_items(
    documents: DataFrame,
    against: Any,
    order: str,
    id: str | None,
    text: str | Sequence[str] | None,
    role: str | Sequence[str] | None,
    rule: OverlapRule,
) -> overlap_job.Result:
    started = time.perf_counter()
    request = ReadOptions(**field_options(text, None, role))
    with running_on(session_of(documents, "documents")) as cluster, Resources() as resources:
        source = FrameSource(documents, "documents", order, id, request)

        def on_driver(name: str, reference: Any) -> Any:
            if not is_frame(reference):
                return with_fields([], reference, text, id, role)[1]
            lenient = replace(request, needs_chat=False)
            return FrameSource(reference, name, order, id, lenient).collect(cluster)

        against = as_references(against)
        named = against if isinstance(against, References) else [("against", against)]
        references = References((name, on_driver(name, each)) for name, each in named)
        items = ReferenceItems(references, rule, resources)
        return overlap_job.of_frame(cluster, source, items, started)


def _run(
    question: Question,
    documents: DataFrame,
    against: DataFrame | None,
    order: str,
    id: str | None,
    text: str | Sequence[str] | None,
    role: str | Sequence[str] | None,
    settings: Settings,
) -> job.Result:
    job.refuse_local_only(settings)
    request = ReadOptions(**field_options(text, None, role))
    with running_on(session_of(documents, "documents")) as cluster:
        ranked = replace(request, extra_fields=settings.keep.fields)
        source = FrameSource(documents, "documents", order, id, ranked)
        reference = None
        if against is not None:
            lenient = replace(request, needs_chat=False)
            reference = FrameSource(against, "against", order, id, lenient)
        return job.run(question, source, reference, settings, cluster)
