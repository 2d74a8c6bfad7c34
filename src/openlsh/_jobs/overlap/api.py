"""``overlap`` and ``decontaminate`` in Python."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from openlsh._base.arrays import Bools
from openlsh._base.threads import Progress
from openlsh._engine.passages.overlap import OverlapRule
from openlsh._io.corpus import with_references
from openlsh._jobs.overlap.job import run
from openlsh._jobs.overlap.totals import OverlapStats


@dataclass(frozen=True, kw_only=True, eq=False)
class DecontaminateResult:
    """Which documents stay, and which items each of the others holds."""

    keep: Bools
    """For each document, in input order, whether it stays."""
    removed: pa.Table
    """The table of :func:`overlap`: one or more rows for each document that goes."""
    stats: OverlapStats


def overlap(
    documents: Iterable[Any],
    *,
    against: Iterable[Any],
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    min_words: int = 8,
    threshold: float = 0.5,
    common: int = 20,
    workers: int | None = None,
    memory: int | str | None = None,
    locate: bool = False,
    progress: Progress | None = None,
) -> pa.Table:
    """List the reference items that each document holds, how much of each, and where.

    >>> page = "Quiz night! WHAT is the capital of France? Answers below."
    >>> [row] = overlap([page], against=["What is the capital of France?"], min_words=4).to_pylist()
    >>> row["share"], page[row["start"] : row["end"]]
    (1.0, 'WHAT is the capital of France')

    Args:
        against: The items, which are held in memory. A list of :func:`read`'s results, tables or
            columns is several references, one after another.
        min_words: The fewest words in a row that count as shared. Case, punctuation and line
            breaks do not matter. A shorter item is found only in a document of just its words.
        threshold: The least share of an item's words that a document must hold, from 0 to 1.
        common: Words in a row that more items hold are a template, and are left out.
        memory: The most that the job uses beside the references, your documents and its result.
        locate: Add the document's ``file`` and its ``row`` there from 1, and ``reference_row``.

    The other arguments are :func:`dedup`'s.

    Returns:
        The document's ``id``; the item's file as ``reference``, and its ``reference_id``; the
        ``share``; the characters from ``start`` to ``end`` that have the shared words; and the
        positions from 0, ``index`` and ``reference_index``, by which the rows are ordered.
    """
    rule = OverlapRule.checked(min_words, threshold, common)
    sides = with_references(documents, against, text, id, role)
    return run(*sides, rule, workers, progress, locate=locate, memory=memory).table


def decontaminate(
    documents: Iterable[Any],
    *,
    against: Iterable[Any],
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    min_words: int = 8,
    threshold: float = 0.5,
    common: int = 20,
    workers: int | None = None,
    memory: int | str | None = None,
    locate: bool = False,
    progress: Progress | None = None,
) -> DecontaminateResult:
    """Keep the documents that hold no reference item. The arguments are :func:`overlap`'s.

    >>> pages = ["Quiz: what is the capital of France?", "Rain today.", "Rain today."]
    >>> decontaminate(pages, against=["What is the capital of France?"], min_words=4).keep.tolist()
    [False, True, True]
    """
    rule = OverlapRule.checked(min_words, threshold, common)
    sides = with_references(documents, against, text, id, role)
    result = run(*sides, rule, workers, progress, locate=locate, memory=memory)
    keep = np.ones(result.stats.read, bool)
    keep[result.table["index"].to_numpy()] = False
    return DecontaminateResult(keep=keep, removed=result.table, stats=result.stats)
