"""``dedup``, ``pairs`` and ``groups``."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from openlsh._base.arrays import Bools, Int64s
from openlsh._base.threads import Progress
from openlsh._engine.result import Removals
from openlsh._io.corpus import with_fields, with_references
from openlsh._jobs.text.job import run
from openlsh._jobs.text.settings import DEFAULT_SEED, DEFAULT_THRESHOLD, Settings, Stats

if TYPE_CHECKING:
    from openlsh._jobs.matrix.matrix import Matrix
    from openlsh.stores import Store


@dataclass(frozen=True, kw_only=True, eq=False)
class DedupResult:
    """Which documents stay, and why each of the others goes."""

    keep: Bools
    """For each document, in input order, whether it stays."""
    removed: pa.Table
    """A row for each document that goes: ``id``, ``kept_id``, ``similarity``, and their positions
    from 0, ``index`` and ``kept_index``. With ``against`` or ``store``, ``kept_in`` says where
    the twin is. With ``store``, ``kept_id`` is a string, and a twin there has no ``kept_index``."""
    stats: Stats

    @property
    def copies(self) -> Int64s:
        """For each document, how many of the input it stands for, itself included; 0 if it goes."""
        twins = self.removed["kept_index"]
        if "kept_in" in self.removed.column_names:
            twins = twins.filter(self.removed["kept_in"].to_numpy() == "input")
        counts: Int64s = np.bincount(twins.to_numpy(), minlength=len(self.keep)) + self.keep
        return counts


def dedup(
    documents: Iterable[Any],
    *,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    shingle: str = "auto",
    ignore: str | Sequence[str] | None = None,
    exact: bool = False,
    semantic: bool = False,
    model: str | os.PathLike[str] | None = None,
    within: str | Sequence[str] | None = None,
    recall: float | None = None,
    bands: int | None = None,
    rows: int | None = None,
    seed: int = DEFAULT_SEED,
    workers: int | None = None,
    memory: int | str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    against: Iterable[Any] | None = None,
    store: "str | os.PathLike[str] | Store | Matrix | None" = None,
    name: str | None = None,
    keep: str = "first",
    move_to: str | os.PathLike[str] | None = None,
    locate: bool = False,
    progress: Progress | None = None,
) -> DedupResult:
    """Decide which documents to keep. Each one that goes names a kept one that it matches.

    Args:
        documents: :func:`read`'s result; texts or ``(id, text)`` pairs from any iterable; a mapping
            from ids to texts; or a table or a column of pandas, Polars, Arrow or ``datasets``.
        text, id, role: The fields of a table or of files, as for :func:`read`. They hold for
            `against` too, unless its own :func:`read` sets them. Without an id, a table's row goes
            by its position from 0.
        threshold: The least Jaccard similarity of a match, from 0.1 to 1. With `semantic`
            it is the least cosine, and 0.9 unless it is given.
        shingle: ``"char:K"``, ``"word:K"``, ``"token:K"`` for code, ``"set"`` for documents that
            are sets, or ``"auto"``: ``char:4`` for short texts and ``word:5`` for long ones.
        ignore: What is not compared: any of ``urls``, ``mentions``, ``digits``, ``emoji``,
            ``punctuation``, ``accents``, ``lookalikes`` and ``common-lines``.
        exact: Only texts of the same characters match, with no normalizing.
        semantic: Compare by meaning: the cosine of a model's embeddings, in place of shingles. It
            needs the extra ``semantic``. The default model knows English only.
        model: The folder, or the name on the Hugging Face hub, of a sentence-transformers model
            with an ONNX file, or of a model2vec one. It implies `semantic`.
        within: Fields of a file or a table. Only records that agree in them can match.
        recall: The least chance of finding a pair exactly at the threshold; 0.99 by default.
        bands, rows: In place of `recall`: the number of bands, and of hashes in each.
        seed: Chooses the hash functions, and so which few pairs are missed.
        workers: Threads; by default one for each core. The result does not depend on it.
        memory: The most that the job uses, beside your documents and its result: bytes, or such as
            ``"512MB"``. More goes to disk. By default half of the machine's or container's.
        work_dir: The folder to spill to. A killed job resumes from it, and embeddings stay there
            for later jobs.
        against: Reference documents. They count as kept, and are never removed. A list of
            :func:`read`'s results, tables or columns is several references, one after another.
        store: Remembers across runs: a :class:`Matrix`, or the path, URL or Store of one. Its
            documents count as kept, and those that this run keeps are added. The same input gives
            the same result again. The matrix's settings hold, and a new one takes this run's.
        name: Which of the store's matrices; by default ``"default"``.
        keep: Which of two matching documents stays: ``"first"`` or ``"longest"``; for records,
            ``"max:FIELD"`` or ``"min:FIELD"``; for whole files, ``"newest"`` or ``"oldest"``. With
            commas between several, each settles the ties of those before it.
        move_to: A folder to move the removed documents' files to, where each file is a document.
            Nothing is deleted or overwritten.
        locate: Add each side's ``file``, and its ``row`` there from 1, to the table.
        progress: Called with a stage's name, how much is done, and the total or None.
    """
    settings = Settings(
        threshold,
        shingle,
        recall,
        bands,
        rows,
        seed,
        workers,
        memory,
        work_dir,
        keep,
        ignore=ignore,
        exact=exact,
        within=within,
        semantic=semantic,
        model=model,
        store=store,
        name=name,
    )
    sides = with_references(documents, against, text, id, role)
    result = run("dedup", *sides, settings, progress, move_to=move_to, locate=locate)
    assert isinstance(result.answer, Removals)
    return DedupResult(keep=result.answer.keep, removed=result.table, stats=result.stats)


def pairs(
    documents: Iterable[Any],
    *,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    shingle: str = "auto",
    ignore: str | Sequence[str] | None = None,
    exact: bool = False,
    semantic: bool = False,
    model: str | os.PathLike[str] | None = None,
    within: str | Sequence[str] | None = None,
    recall: float | None = None,
    bands: int | None = None,
    rows: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    memory: int | str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    against: Iterable[Any] | None = None,
    locate: bool = False,
    progress: Progress | None = None,
) -> pa.Table:
    """List the matching pairs, with their exact similarities.

    The arguments are :func:`dedup`'s.

    Returns:
        ``id_a``, ``id_b``, ``similarity``, ``index_a`` and ``index_b``, ordered by a and then b.
        a comes before b in the input; with ``against``, b is in the reference.
    """
    settings = Settings(
        threshold,
        shingle,
        recall,
        bands,
        rows,
        seed,
        workers,
        memory,
        work_dir,
        ignore=ignore,
        exact=exact,
        within=within,
        semantic=semantic,
        model=model,
    )
    sides = with_references(documents, against, text, id, role)
    return run("pairs", *sides, settings, progress, locate=locate).table


def groups(
    documents: Iterable[Any],
    *,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    role: str | Sequence[str] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    shingle: str = "auto",
    ignore: str | Sequence[str] | None = None,
    exact: bool = False,
    semantic: bool = False,
    model: str | os.PathLike[str] | None = None,
    within: str | Sequence[str] | None = None,
    recall: float | None = None,
    bands: int | None = None,
    rows: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    memory: int | str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    min_size: int = 2,
    distinct: str | None = None,
    locate: bool = False,
    progress: Progress | None = None,
) -> pa.Table:
    """Group the documents that chains of matches connect.

    The other arguments are :func:`dedup`'s.

    Args:
        min_size: Only groups of at least this size.
        distinct: A field of a file or a table. A group's size is then the number of its different
            values, to which a missing or empty one adds nothing.

    Returns:
        ``group``, ``id`` and ``index`` for each document that has a match. Groups are numbered
        from 1 in input order.
    """
    settings = Settings(
        threshold,
        shingle,
        recall,
        bands,
        rows,
        seed,
        workers,
        memory,
        work_dir,
        ignore=ignore,
        exact=exact,
        within=within,
        semantic=semantic,
        model=model,
        min_size=min_size,
        distinct=distinct,
    )
    return run(
        "groups", *with_fields(documents, None, text, id, role), settings, progress, locate=locate
    ).table
