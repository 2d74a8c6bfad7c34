"""``openlsh.strings.match`` and ``clean``."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from openlsh._base.errors import UsageError
from openlsh._base.threads import Progress

if TYPE_CHECKING:
    import pyarrow as pa

    from openlsh._jobs.records.job import Result

# The names of some columns; or a list of such names for each of two tables.
ColumnNames = str | Sequence[str] | Sequence[Sequence[str]] | None


@dataclass(frozen=True, kw_only=True, eq=False)
class CleanResult:
    """The rows that stay, and why each of the others goes."""

    kept: "pa.Table"
    """The kept rows with all their columns, in the input's order."""
    removed: "pa.Table"
    """A row for each that goes: ``id``, ``kept_id``, the score as :func:`match` names it, and their
    positions from 0, ``index`` and ``kept_index``. With two tables, ``kept_in`` says whether the
    twin is in ``table`` or ``other``. The removed row is then in the opposite one."""


def match(
    table: Iterable[Any],
    other: Iterable[Any] | None = None,
    *,
    text: ColumnNames = None,
    id: str | Sequence[str | None] | None = None,
    within: ColumnNames = None,
    metric: str | None = None,
    threshold: float | None = None,
    max_distance: int | None = None,
    shingle: str | None = None,
    one_to_one: bool = False,
    best: bool = False,
    join: str | None = None,
    show: bool = False,
    recall: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> "pa.Table":
    """Find the duplicate rows of one table, or link two. Case, accents and spacing are ignored,
    and blank values match nothing.

    >>> match(["José Peña", "Ann Lee", "jose penna"], max_distance=1).to_pylist()
    [{'id_a': 0, 'id_b': 2, 'distance': 1, 'index_a': 0, 'index_b': 2}]

    The other arguments are :func:`openlsh.dedup`'s.

    Args:
        table: What :func:`openlsh.dedup` takes, such as a DataFrame, a column or
            ``openlsh.read(path, text=["name", "city"])``.
        other: A second table. Then only pairs with a row of each count.
        text: The columns to compare; for fields, by default all but the id. If two tables' names
            differ, give a list for each, as in ``[["name", "city"], ["company", "town"]]``.
        id: The ids' column, or a list of one for each table.
        within: Columns in which two rows must be equal to match, given as `text` is. Numbers
            and dates count by their value.
        metric: ``"fields"`` learns what each column's agreement is worth, and suits records.
            ``"tfidf"`` suits names, companies and products, ``"jaro-winkler"`` short names, and
            ``"edit"`` typos. By default ``"jaccard"``, or edit if there is a `max_distance`.
        threshold: The least probability or similarity: by default 0.5, or 0.95 for jaro-winkler.
        max_distance: For edit, the most insertions, deletions and substitutions.
        shingle: For jaccard; ``"char:3"`` by default.
        one_to_one: Take the best pairs first, and give each row at most one.
        best: Give each row of `table` only its best match, which several may share.
        join: ``"left"`` adds both tables' columns, and the rows of `table` that have no match.
            ``"outer"`` adds those of `other` too.
        show: Add both rows' values as columns that end in ``_a`` and ``_b``; for fields, also each
            column's ``_agreement`` and ``_weight``. With fields or tfidf, the weakest come first
            and values keep their types. Other metrics give them as text, unless there is a `join`.
        recall: The least chance of finding a pair exactly at the threshold; 0.99 by default. Edit
            and tfidf miss nothing, and fields measures its recall.

    Returns:
        ``id_a``, ``id_b``, the ``probability``, ``similarity`` or ``distance``, and the positions
        ``index_a`` and ``index_b``, ordered by a and then b. Where the recall was measured on a
        sample, the schema's metadata has its true pairs as ``sample_pairs``, and ``sample_found``.
    """
    measure = metric, threshold, max_distance, shingle, recall, seed
    choices = {"one_to_one": one_to_one, "best": best, "join": join, "show": show}
    return _run(table, other, text, id, within, measure, progress, workers=workers, **choices).table


def clean(
    table: Iterable[Any],
    other: Iterable[Any] | None = None,
    *,
    text: ColumnNames = None,
    id: str | Sequence[str | None] | None = None,
    within: ColumnNames = None,
    metric: str | None = None,
    threshold: float | None = None,
    max_distance: int | None = None,
    shingle: str | None = None,
    keep: str = "first",
    fill: bool = False,
    recall: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> CleanResult:
    """Leave out each row that matches a kept one.

    The other arguments are :func:`match`'s.

    >>> clean(["Ann Lee", "Bo Ek", "ann lea"], max_distance=1).kept.to_pylist()
    [{'text': 'Ann Lee'}, {'text': 'Bo Ek'}]

    Args:
        other: A second table, whose rows follow the first's under the first's names for their
            columns. Only pairs with a row of each count.
        keep: As for :func:`openlsh.dedup`, but not ``"newest"`` or ``"oldest"``.
        fill: Give each blank of a kept row the first value among its duplicates, in that order.
    """
    measure = metric, threshold, max_distance, shingle, recall, seed
    choices = {"clean": True, "keep": keep, "fill": fill}
    result = _run(table, other, text, id, within, measure, progress, workers=workers, **choices)
    return CleanResult(kept=result.clean, removed=result.table)


def _run(
    table: Any,
    other: Any,
    text: object,
    id: object,
    within: object,
    measure: tuple[Any, ...],
    progress: Progress | None,
    **choices: Any,
) -> "Result":
    from openlsh._io.corpus import with_fields
    from openlsh._io.readers.fields import FieldError
    from openlsh._jobs.records.job import run
    from openlsh._jobs.records.settings import Measure, Settings

    def for_each_table(option: str, given: Any) -> Sequence[Any] | None:
        """The option's value for each of two tables, if it was given so."""
        if not isinstance(given, list | tuple) or not given:
            return None
        if option != "id" and not all(isinstance(names, list | tuple) for names in given):
            return None
        if len(given) != 2 or other is None:
            raise UsageError(f"Give `{option}` once, or once for each of two tables.")
        return given

    texts, ids = for_each_table("text", text), for_each_table("id", id)
    withins = for_each_table("within", within) or [within, within]
    settings = Settings(Measure.of(*measure), within=withins, **choices)
    if texts or ids:
        sides = zip((table, other), texts or [text, text], ids or [id, id], strict=True)
        table, other = (with_fields(side, None, *names)[0] for side, *names in sides)
    else:
        table, other = with_fields(table, other, text, id)
    try:
        return run(table, other, settings, progress)
    except FieldError as error:
        if other is None:
            raise
        raise FieldError(
            f"{error}\nIf the two tables' names differ, give them for each, as in "
            'text=[["name"], ["company"]] or id=["no", "ref"].'
        ) from error
