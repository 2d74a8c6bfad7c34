"""What a command says at its end. The same thing is put in the same words by all."""

import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from openlsh._base.errors import counted, listed
from openlsh._cli.console import say

if TYPE_CHECKING:
    from openlsh._engine.passages.overlap import OverlapRule
    from openlsh._engine.result import Answer
    from openlsh._families.interface import Method
    from openlsh._io.readers.shard import Shard
    from openlsh._jobs.common.hits import Hits
    from openlsh._jobs.overlap.totals import OverlapStats
    from openlsh._jobs.records.totals import Totals
    from openlsh._jobs.text.settings import EmbeddingCounts, Stats, StoreCounts

_MOST_REFERENCES = 50  # That get a line each.
_MERITS = {  # Of the metrics of match, over its default.
    "fields": "suits records better: it learns what each column's agreement is worth",
    "tfidf": "suits names better: word order and common words count for little",
}
_STARTED = time.perf_counter()  # The command's definitions import this module.


def sum_up(quiet: bool, *lines: str) -> None:
    if not quiet:
        say("\n".join(lines) + f" Took {time.perf_counter() - _STARTED:.2f} s.")


def of_input(shards: "Iterable[Shard]") -> str:
    from openlsh._io.readers.scan import uncompared_in

    shards = list(shards)
    readings = list(dict.fromkeys(shard.describe() for shard in shards))
    if len(readings) > 3:
        readings[3:] = ["and others"]
    others = f" Not compared: {kinds}." if (kinds := uncompared_in(shards)) else ""
    return f"Input: {'; '.join(readings)}.{others}"


def of_disk(has_spilled: bool, resumed: dict[str, tuple[int, int]]) -> list[str]:
    """A sentence if a job spilled, and one if it took up saved work."""
    notes = ["Spilled to disk."] if has_spilled else []
    if resumed:
        steps = (f"{stage} {saved:,} of {total:,}" for stage, (saved, total) in resumed.items())
        notes.append(f"Resumed with saved steps: {', '.join(steps)}.")
    return notes


def of_embedding(counts: "EmbeddingCounts") -> str:
    reused = f", and took {counts.reused:,} more from `work_dir`" if counts.reused else ""
    return f"Embedded {counted(counts.embedded, 'distinct text')}{reused}."


def of_answer(answer: "Answer", *, noun: str = "document", marks: bool = False) -> str:
    from openlsh._engine.result import Groups, Removals

    if isinstance(answer, Removals):
        in_reference = answer.count_in_reference() if answer.order.has_reference else None
        return of_dedup(len(answer), len(answer.keep), in_reference, marks=marks)
    if isinstance(answer, Groups):
        return of_groups(answer.count, len(answer), noun=noun)
    return of_pairs(len(answer))


def of_dedup(
    removed: int,
    read: int,
    in_reference: int | None = None,
    in_store: int | None = None,
    *,
    marks: bool = False,
) -> str:
    """How many went, or if the job `marks` were marked; and how many have their twin elsewhere."""
    gone, stayed = ("marked", "left unmarked") if marks else ("removed", "kept")
    share = removed / max(read, 1)
    line = f"{gone.capitalize()} {removed:,} ({share:.1%}), {stayed} {read - removed:,}."
    for place, twins in ("reference", in_reference), ("store", in_store):
        if twins is not None:
            line += f" {twins:,} of the {gone} match the {place}."
    return line


def of_store(counts: "StoreCounts", compared: int) -> str:
    """What was added, of the `compared` documents that are not blank."""
    where = f"the matrix {counts.name!r} in {counts.place}"
    already = f", which had {counts.already:,} of the input already" if counts.already else ""
    line = f"Added {counted(counts.added, 'document')} to {where}{already}."
    if counts.twins == compared > 1:
        line += " If it has this very input, that had another name or other ids then."
    return line


def of_hits(references: "Sequence[Hits]", *, noun: str = "document") -> str:
    """A line for each reference, which ends in a line break. Very many share the last one."""
    return "".join(
        f"Hit in {name}: {hit:,} of {counted(count, noun)} ({hit / max(count, 1):.1%}).\n"
        for name, count, hit in _at_most_lines(references)
    )


def of_overlap(stats: "OverlapStats", rule: "OverlapRule", *, removes: bool) -> str:
    """The totals of ``overlap``, or if it `removes` of ``decontaminate``."""
    from dataclasses import astuple

    from openlsh._jobs.overlap.references import ReferenceStats, describe_reference
    from openlsh._jobs.overlap.totals import describe_rule

    outcome = f"Found {counted(stats.overlaps, 'overlap')} in {counted(stats.removed, 'document')}."
    if removes:
        outcome = of_dedup(stats.removed, stats.read)
    items = sum(reference.items for reference in stats.references)
    references = _at_most_lines([astuple(reference) for reference in stats.references])
    lines = (
        f"Read {counted(stats.read, 'document')} ({stats.blank:,} blank, {stats.skipped:,} "
        f"skipped) against {counted(items, 'item')}. {outcome}",
        *(describe_reference(ReferenceStats(*counts)) for counts in references),
        describe_rule(rule),
    )
    return "\n".join(lines)


def _at_most_lines(references: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Each reference's name and counts, but those beyond a limit summed up as one."""
    lines = list(references)
    if len(lines) > _MOST_REFERENCES:
        names, *counts = zip(*lines[_MOST_REFERENCES - 1 :], strict=True)
        lines[_MOST_REFERENCES - 1 :] = [(f"{len(names):,} more", *map(sum, counts))]
    return lines


def of_pairs(pairs: int) -> str:
    return f"Found {counted(pairs, 'pair')}."


def of_groups(groups: int, members: int, *, noun: str = "document") -> str:
    return f"Found {counted(groups, 'group')} of {members:,} {noun}s in all."


def of_recall(recall: float) -> str:
    return "which misses nothing" if recall == 1 else f"recall at least {recall}"


def of_method(method: "Method") -> str:
    name, recall, sample = method
    if sample is None:
        return f"by {name}, {of_recall(recall)}"
    if not sample.pairs:
        return f"by {name}, recall not estimated, as {sample.items} sampled values have no match"
    return (
        f"by {name}, estimated recall {sample.found / sample.pairs:.3f} ({sample.found:,} of the "
        f"{counted(sample.pairs, 'true pair')} of {sample.items} sampled values)"
    )


def of_match(totals: "Totals") -> list[str]:
    """The lines about a job of ``match``."""
    lines = []
    if totals.kinds:
        kinds = (f"{listed([name])} as {kind}" for name, kind in totals.kinds.items())
        lines.append(f"Compared {', '.join(kinds)}.")
    lines += (f"Left out of {table}: {listed(names)}." for table, names in totals.left_out.items())
    rows = " and ".join(counted(count, "row") for count in totals.rows)
    outcome = of_pairs(totals.pairs)
    if totals.removed is not None:
        outcome = of_dedup(totals.removed, sum(totals.rows))
        if totals.filled is not None:
            outcome += f" Filled {counted(totals.filled, 'blank')}."
        if len(totals.rows) == 2:
            outcome += " Rows of the same table were not compared."
    elif len(totals.rows) == 2:
        outcome += " Without a match: {:,} and {:,}.".format(*totals.unmatched)
    lines.append(f"Read {rows} ({totals.blank:,} blank, {totals.skipped:,} skipped). {outcome}")
    if totals.better_metric:
        lines.append(f"Try `metric` {totals.better_metric}, which {_MERITS[totals.better_metric]}.")
    return [*lines, f"{totals.measure}, {of_method(totals.method)}."]


def of_plan(threshold: float, shingle: str, bands: int, rows: int, recall: float) -> str:
    if shingle == "exact":
        return "Only texts of the same characters match, and none is missed."
    layout = f"{counted(bands, 'band')} of {rows}"
    return f"Threshold {threshold:g} on {shingle}, {layout}, {of_recall(recall)}."


def of_job(stats: "Stats", reference: int | None, outcome: str, hits: "Sequence[Hits]" = ()) -> str:
    against = "" if reference is None else f" against {reference:,} in the reference"
    if stats.model:
        plan = f"Cosine {stats.threshold:g} by {stats.model}, {of_recall(stats.recall)}."
    else:
        plan = of_plan(stats.threshold, stats.shingle, stats.bands, stats.rows, stats.recall)
    return (
        f"Read {counted(stats.read, 'document')} ({stats.blank:,} blank, {stats.skipped:,} "
        f"skipped){against}. {outcome}\n{of_hits(hits)}{plan}"
    )
