"""``--stats`` of ``dedup``, ``pairs`` and ``groups``: the totals, and the counts by file."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from openlsh._base.arrays import Bools
from openlsh._engine.result import Answer, Groups, Removals
from openlsh._io.corpus import Corpus
from openlsh._io.readers.files import FilesShard
from openlsh._io.readers.shard import Selection, Shard
from openlsh._jobs.common.hits import Hits
from openlsh._jobs.common.stats_file import stats_file
from openlsh._jobs.common.stopwatch import Stopwatch


class RunFacts(NamedTuple):
    """What ``--stats`` says of a run, beside what can be counted from its answer."""

    command: str
    settings: dict[str, Any]  # Those in use.
    counts: dict[str, int]  # They include the documents that were "read".
    shards: list[Shard]  # Of the input and then the references.
    input_shards: list[Shard]


def answer_stats(
    answer: Answer, corpus: Corpus, hits: Sequence[Hits], facts: RunFacts, stopwatch: Stopwatch
) -> bytes:
    """The bytes of the file that ``--stats`` names."""
    is_matched = _matched_rows(answer)
    files, shards, inputs = [], facts.shards, set(facts.input_shards)
    everything = corpus.selections(shards, np.ones(len(corpus), bool))
    matches = corpus.selections(shards, is_matched)
    for (shard, rows), (_, matched) in zip(everything, matches, strict=True):
        for name, read, skipped, count in _counts(corpus, shard, rows, matched):
            entry = {"file": name, "side": "input" if shard in inputs else "reference"}
            counts = {"read": read, "skipped": skipped, "matched": count}
            if shard in inputs and isinstance(answer, Removals):
                counts = {"read": read, "skipped": skipped, "removed": count, "kept": read - count}
            files.append({**entry, "format": shard.format, **counts})
    return stats_file(
        facts.command,
        settings=facts.settings,
        totals=facts.counts | _totals(answer, facts.counts["read"], hits),
        stopwatch=stopwatch,
        references=None if isinstance(answer, Groups) else [each._asdict() for each in hits],
        files=files,
    )


def _totals(answer: Answer, read: int, hits: Sequence[Hits]) -> dict[str, int]:
    totals: dict[str, int] = {}
    if isinstance(answer, Removals):
        totals |= {"removed": len(answer), "kept": read - len(answer)}
    elif isinstance(answer, Groups):
        totals |= {"groups": int(answer.count), "matched": len(answer)}
    else:
        totals["pairs"] = len(answer)
    if hits:
        totals["reference"] = sum(reference.items for reference in hits)
        if isinstance(answer, Removals):
            totals["removed_by_reference"] = answer.count_in_reference()
    return totals


def _matched_rows(answer: Answer) -> Bools:
    """For each row, whether the answer's table names it; in the input of dedup, as removed."""
    is_matched = np.zeros(len(answer.order), bool)
    for first, second, *_ in answer.parts():
        is_matched[second] = True
        if not isinstance(answer, Groups):
            is_matched[first] = True
    if isinstance(answer, Removals):
        is_matched[answer.order.input] = ~answer.keep
    return is_matched


def _counts(
    corpus: Corpus, shard: Shard, rows: Selection, matched: Selection
) -> Iterator[tuple[str, int, int, int]]:
    """For each file of a shard: its name, and how many records were read, skipped and matched."""
    if isinstance(shard, FilesShard):
        read, found = set(rows.starts()), set(matched.starts())
        for place, source in enumerate(shard.inputs):
            yield source.name, int(place in read), int(place not in read), int(place in found)
    else:
        skipped = corpus.ids.skipped_in(shard) + len(shard.losses)
        yield shard.name, len(rows.keep), skipped, int(np.count_nonzero(matched.keep))
