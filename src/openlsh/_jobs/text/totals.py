"""What ``--stats`` says of a job on texts: the settings in use, and the counts."""

from typing import Any

from openlsh._jobs.text.settings import EmbeddingCounts, Settings, Stats, StoreCounts


def settings_in_use(
    question: str, settings: Settings, stats: Stats, stored: StoreCounts | None
) -> dict[str, Any]:
    """The options that decided the answer, with whatever was chosen automatically filled in."""
    method = ["model"] if stats.model else ["shingle", "bands", "rows"]
    in_use = {name: getattr(stats, name) for name in ("threshold", *method, "recall")}
    in_use |= {
        "seed": settings.seed,
        "ignore": list(settings.ignore.names),
        "within": list(settings.within),
    }
    if question == "dedup":
        in_use["keep"] = str(settings.keep)
    if question == "groups":
        in_use |= {"min_size": settings.min_size, "distinct": settings.distinct}
    if stored:
        in_use |= {"store": stored.place, "name": stored.name}
    return in_use


def document_counts(
    stats: Stats, embedding: EmbeddingCounts | None, stored: StoreCounts | None
) -> dict[str, int]:
    """How many documents were read, and what became of them in any model or store."""
    counts = {"read": stats.read, "blank": int(stats.blank), "skipped": stats.skipped}
    if embedding:
        counts |= embedding._asdict()
    if stored:
        counts |= {
            "removed_by_store": stored.twins,
            "added": stored.added,
            "already_stored": stored.already,
        }
    return counts
