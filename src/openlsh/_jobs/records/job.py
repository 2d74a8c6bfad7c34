"""The job behind ``match`` and ``clean``, in Python and as a command."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from openlsh._base.pairs import ScoredPairs
from openlsh._base.threads import Progress
from openlsh._engine.resources import Resources
from openlsh._families.interface import Method
from openlsh._io.columns import TYPINGS, Typing
from openlsh._io.corpus import Corpus
from openlsh._io.documents import inputs_of
from openlsh._io.readers.shard import Shard
from openlsh._io.writers.files import Output, Outputs
from openlsh._io.writers.tables import open_table, table_format, write_answer
from openlsh._jobs.records import choosing
from openlsh._jobs.records.cleaning import Cleaning
from openlsh._jobs.records.comparing import Comparison, compare
from openlsh._jobs.records.reading import read_tables
from openlsh._jobs.records.settings import Settings
from openlsh._jobs.records.showing import LinkTable, removed_table, with_unmatched
from openlsh._jobs.records.totals import Totals, totals_of

# With these, `show` puts the weakest links first and keeps the values' types. With any other,
# programs rely on it to keep the rows' order, and in Python to give text.
_SHOWN_FOR_REVIEW = "fields", "tfidf"


class Destinations(NamedTuple):
    """The paths that the command's options name."""

    output: str
    clean: str | None = None
    report: str | None = None


@dataclass(frozen=True)
class Result:
    """The tables are Arrow's, and None if the job wrote to destinations instead."""

    table: Any  # The links, with positions; or after cleaning, the removed rows with their twins.
    clean: Any
    totals: Totals
    shards: list[Shard]


def run(
    table: Any,
    other: Any,
    settings: Settings,
    progress: Progress | None = None,
    destinations: Destinations | None = None,
) -> Result:
    """Match the rows of a table with each other, or with those of another."""
    with (
        Resources(settings.workers, progress) as resources,
        Outputs(inputs_of(table, other)) as files,
    ):
        output = clean_output = report = None
        if destinations:
            output = open_table(files, destinations.output)
            clean_output = open_table(files, destinations.clean) if destinations.clean else None
            report = files.open(destinations.report) if destinations.report else None
        corpus, pool = Corpus(resources), resources.pool

        sides = [table] if other is None else [table, other]
        tables = read_tables(corpus, sides, settings)
        comparison = compare(tables, settings.measure, resources)
        links, classes = _links(comparison, settings)

        cleaning = Cleaning(corpus, tables, classes, settings, pool) if classes else None
        is_kept = None
        if links is None:  # Only the links by which rows go.
            assert cleaning
            links, is_kept = cleaning.removals.ascending().sorted(), cleaning.is_kept
        listed = _in_order(links, comparison, settings)
        typing = _typing(output, settings)
        link_table = LinkTable(corpus, comparison, listed, settings, typing, pool, is_kept)

        if output:
            write_answer(link_table.parts(), output, resources.progress)
        if cleaning and clean_output:
            cleaning.write(clean_output)
        clean = cleaning.table() if cleaning and not destinations else None
        totals = totals_of(corpus, comparison, links, cleaning, settings)
        if report:
            from openlsh._jobs.records.reporting import report_page  # Jinja is slow to load.

            report.write(
                report_page(corpus, comparison, links, totals, pool).encode(errors="replace")
            )
        if output:
            return Result(None, None, totals, corpus.shards)
        whole = (
            removed_table(corpus, comparison, cleaning.removals) if cleaning else link_table.whole()
        )
        return Result(_with_sample(whole, totals.method), clean, totals, corpus.shards)


def _links(
    comparison: Comparison, settings: Settings
) -> tuple[ScoredPairs | None, choosing.Classes | None]:
    """The links to list, unless cleaning decides on them; and any matches to clean by."""
    if settings.best or settings.one_to_one:
        links = (choosing.best if settings.best else choosing.one_to_one)(comparison.classes())
    elif settings.join or not settings.clean:
        links = comparison.all_pairs()
    else:
        return None, comparison.classes()
    count = comparison.tables[-1].rows.stop
    return links, choosing.Classes.of_single_rows(links, count) if settings.clean else None


def _in_order(links: ScoredPairs, comparison: Comparison, settings: Settings) -> ScoredPairs:
    """The rows of the table."""
    if settings.join:
        return with_unmatched(links, comparison.tables, settings.join)
    if settings.show and settings.measure.metric in _SHOWN_FOR_REVIEW:
        return links.take(np.argsort(comparison.strengths(links), kind="stable"))
    return links


def _typing(output: Output | None, settings: Settings) -> Typing:
    if output:
        return TYPINGS.get(table_format(output), "cell")
    return "column" if settings.join or settings.measure.metric in _SHOWN_FOR_REVIEW else "none"


def _with_sample(table: pa.Table, method: Method) -> pa.Table:
    """The table, with any measured recall in its metadata."""
    if not (sample := method.sample):
        return table
    counts = {"sample_pairs": str(sample.pairs), "sample_found": str(sample.found)}
    return table.replace_schema_metadata(counts)
