"""The job behind ``dedup``, ``pairs`` and ``groups`` on vectors, in Python and as commands."""

from typing import Any, NamedTuple

import numpy as np

from openlsh._base.arrays import Array
from openlsh._base.threads import Progress
from openlsh._engine.joining.search import JoinSearch
from openlsh._engine.order import Order, Question
from openlsh._engine.resolve import resolve
from openlsh._engine.resources import Resources
from openlsh._engine.result import Answer, ArrayIds, Removals
from openlsh._engine.spill.budget import MemoryBudget
from openlsh._io.corpus import Corpus
from openlsh._io.documents import References, inputs_of
from openlsh._io.readers.shard import Shard
from openlsh._io.vector_files import VectorFiles
from openlsh._io.writers.files import Outputs
from openlsh._io.writers.output_format import OutputFormat
from openlsh._io.writers.tables import open_table, write_answer
from openlsh._jobs.common.hits import Hits, count_hits
from openlsh._jobs.common.stopwatch import Stopwatch
from openlsh._jobs.common.writing import Destinations, Writer
from openlsh._jobs.vectors.reading import ReadVectors, mapped_items, read
from openlsh._jobs.vectors.settings import Settings, Stats


class Result(NamedTuple):
    """What a job found. The answer's totals outlast the job; its entries are in the table."""

    answer: Answer
    table: Any  # As Arrow, with positions. None if the job wrote to destinations instead.
    stats: Stats
    skipped: int
    shards: list[Shard]  # All that were read, and so how they were read.
    has_spilled: bool
    resumed: dict[str, tuple[int, int]]  # For each stage: the steps taken from saved work, and all.
    hits: list[Hits]  # For each reference, if the job wrote to destinations.


class _Writer(Writer):
    def check(self, corpus: Corpus, input_shards: list[Shard], resources: Resources) -> None:
        """Also refuse a format that cannot hold the rows."""
        if self._kept:
            self._kept.check_vectors(corpus.selections(input_shards, np.ones(len(corpus), bool)))
        super().check(corpus, input_shards, resources)


def run(
    question: Question,
    rows: Any,
    against: References | None,
    settings: Settings,
    progress: Progress | None = None,
    destinations: Destinations | None = None,
    *,
    locate: bool = False,
) -> Result:
    """Answer the question about the shards of `rows`, and those of any references."""
    stopwatch = Stopwatch()
    is_plain = question != "dedup" and not (against or settings.within or locate)
    if (
        is_plain
        and destinations
        and (result := _run_mapped(question, rows, settings, progress, destinations))
    ):
        return result
    # The outputs appear before the saved work is deleted, and a bad name is refused before reading.
    with (
        settings.resources(progress) as resources,
        Outputs(inputs_of(rows, against), resources.pool, resources.budget.for_codecs) as files,
    ):
        writer = _Writer(question, destinations, files, rows) if destinations else None
        corpus = Corpus(resources)
        vectors = read(corpus, rows, against, settings, resources)
        if _names_ids(question, destinations) and any(s.id_field for s in vectors.input_shards):
            corpus.ids.warn_of_repeats(vectors.order.input)
        if writer:
            writer.check(corpus, vectors.input_shards, resources)
        stopwatch.end_stage("reading")

        search = _search(question, vectors, settings, resources)
        answer, mark_matched = resolve(search, settings.min_size), search.mark_matched_references
        hits = count_hits(answer, vectors.references, mark_matched) if writer else []
        stopwatch.end_stage("comparing")

        stats = _stats(answer, vectors, stopwatch)
        if writer:
            writer.write(answer, corpus, vectors.input_shards, resources, locate=locate)
        stopwatch.end_stage("writing")
        if writer and writer.stats:
            writer.stats.write(
                _stats_file(answer, hits, corpus, vectors, settings, stats, stopwatch)
            )
        table = None if writer else answer.table(corpus.ids, positions=True)
    spilled, resumed = resources.budget.spilled, resources.journal.resumed()
    return Result(answer, table, stats, corpus.skipped, corpus.shards, spilled, resumed, hits)


def run_on_array(
    question: Question, items: Array, ids: Any, settings: Settings, progress: Progress | None
) -> Result:
    """As run(), for checked rows with nothing beside them. They are not copied."""
    stopwatch, vectors = Stopwatch(), ReadVectors(items, Order(len(items)))
    with settings.resources(progress) as resources:
        answer = resolve(_search(question, vectors, settings, resources), settings.min_size)
        table = answer.table(ArrayIds(ids), positions=True)
    return Result(answer, table, _stats(answer, vectors, stopwatch), 0, [], False, {}, [])


def _run_mapped(
    question: Question,
    rows: VectorFiles,
    settings: Settings,
    progress: Progress | None,
    destinations: Destinations,
) -> Result | None:
    """Write the table for a lone .npy file that is sound and fits in memory; or else give None.

    A Corpus would take more time and memory for each row than a join of short codes does.
    """
    stopwatch, budget = Stopwatch(), MemoryBudget(settings.memory)
    if destinations.stats or not (mapped := mapped_items(rows, settings.metric, budget)):
        return None
    shard, items = mapped
    vectors = ReadVectors(items, Order(len(items)))
    with (
        settings.resources(progress) as resources,
        Outputs(inputs_of(rows), resources.pool, resources.budget.for_codecs) as files,
    ):
        format = OutputFormat.parse(destinations.output_format)
        output = open_table(files, destinations.output, format)
        resources.budget.reserve(items.nbytes)
        answer = resolve(_search(question, vectors, settings, resources), settings.min_size)
        write_answer(answer.tables(ArrayIds()), output, resources.progress)
    spilled, resumed = resources.budget.spilled, resources.journal.resumed()
    return Result(
        answer, None, _stats(answer, vectors, stopwatch), 0, [shard], spilled, resumed, []
    )


def _search(
    question: Question, vectors: ReadVectors, settings: Settings, resources: Resources
) -> JoinSearch:
    return JoinSearch(
        settings.family, vectors.items, vectors.order, question, resources, vectors.salts
    )


def _names_ids(question: Question, destinations: Destinations | None) -> bool:
    """Whether any output has ids."""
    return (
        question != "dedup" or not destinations or bool(destinations.removed or destinations.mark)
    )


def _stats(answer: Answer, vectors: ReadVectors, stopwatch: Stopwatch) -> Stats:
    return Stats(
        read=vectors.order.input.stop,
        blank=int(answer.copies.blank) + vectors.blank_codes,
        removed=len(answer) if isinstance(answer, Removals) else 0,
        recall=answer.method.recall,
        seconds=stopwatch.elapsed(),
    )


def _stats_file(
    answer: Answer,
    hits: list[Hits],
    corpus: Corpus,
    vectors: ReadVectors,
    settings: Settings,
    stats: Stats,
    stopwatch: Stopwatch,
) -> bytes:
    from openlsh._jobs.common.answer_stats import RunFacts, answer_stats

    facts = RunFacts(
        command=f"vectors {answer.question}",
        settings=_in_use(answer.question, settings, stats),
        counts={"read": stats.read, "blank": stats.blank, "skipped": corpus.skipped},
        shards=corpus.shards,
        input_shards=vectors.input_shards,
    )
    return answer_stats(answer, corpus, hits, facts, stopwatch)


def _in_use(question: Question, settings: Settings, stats: Stats) -> dict[str, Any]:
    """The settings, for ``--stats``."""
    method = {"metric": settings.metric, **settings.limit, "recall": stats.recall}
    in_use = method | {"seed": settings.family.seed, "within": settings.within}
    if question == "dedup":
        in_use["keep"] = str(settings.keep)
    if question == "groups":
        in_use["min_size"] = settings.min_size
    return in_use
