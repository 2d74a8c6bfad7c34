"""The options of a job on texts, checked; and the totals that it reports."""

import os
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from openlsh._base.checks import check_min_size, check_recall, check_seed
from openlsh._base.errors import UsageError, counted, listed
from openlsh._base.threads import Progress
from openlsh._base.urls import refuse_url
from openlsh._engine.resources import Resources
from openlsh._engine.spill.budget import MemoryBudget, parse_size
from openlsh._families.minhash.family import SCHEME, MinHash
from openlsh._families.minhash.ignore import Ignore, Option
from openlsh._families.minhash.plan import BandPlan, check_threshold, make_plan
from openlsh._families.minhash.shingles import EXACT, Shingle
from openlsh._io.corpus import chunk_size
from openlsh._io.documents import field_names
from openlsh._io.streams.stream import CHUNK, SHORT_LINE
from openlsh._jobs.common.keep import KeepRule

_CHUNKS_A_THREAD = 4  # Of input, read ahead.
_RECORD_BYTES = 100  # Once it is scanned, beside its text and its sketch.
_SEMANTIC_THRESHOLD = 0.9


class _Unset(float):
    """A default that reads as its number, and can be told from the same number that is passed."""


class _UnsetInteger(int):
    """The same for a whole number."""


DEFAULT_THRESHOLD: float = _Unset(0.8)
DEFAULT_SEED: int = _UnsetInteger(0)


class SemanticSettings(NamedTuple):
    """The settings of a job that compares by meaning."""

    model: str
    threshold: float
    recall: float


class EmbeddingCounts(NamedTuple):
    """How a job with `semantic` came by its vectors."""

    embedded: int  # The distinct texts that went to the model.
    reused: int  # Those whose vectors were in the work folder.
    unread: int  # The documents, of both sides, that the model cannot read.


class StoreCounts(NamedTuple):
    """What a job with a `store` found there, and added."""

    place: str  # What messages call the store.
    name: str  # Of the matrix.
    twins: int  # The removed documents whose twin is another run's.
    added: int
    already: int  # The documents that the store had already.


@dataclass(frozen=True, kw_only=True)
class Stats:
    """What a run read, and the settings that it used."""

    read: int
    """Documents in the input, blank ones included. The reference is not counted."""
    blank: int
    """Documents without any shingle. They match nothing and are kept."""
    skipped: int
    """Records that could not be read, and were left out because of ``skip_bad``."""
    removed: int
    threshold: float
    shingle: str
    """The one in use, never ``"auto"``. With a `model`: empty, and `bands` and `rows` are 0."""
    bands: int
    rows: int
    recall: float
    """The least chance of finding a pair that is exactly at the threshold."""
    seconds: float
    model: str | None
    """The one that compared the texts by meaning. `threshold` is then a cosine."""


class Settings:
    """The options that :func:`openlsh.dedup` describes. `shingle` is None for ``"auto"``.

    With a `meaning`, the shingle and the plan are those that find the equal texts.
    """

    def __init__(
        self,
        threshold: float = DEFAULT_THRESHOLD,
        shingle: str = "auto",
        recall: float | None = None,
        bands: int | None = None,
        rows: int | None = None,
        seed: int = DEFAULT_SEED,
        workers: int | None = None,
        memory: int | str | None = None,
        work_dir: str | os.PathLike[str] | None = None,
        keep: str = "first",
        *,
        ignore: Option = None,
        exact: bool = False,
        within: Option = None,
        semantic: bool = False,
        model: str | os.PathLike[str] | None = None,
        store: object = None,
        name: str | None = None,
        min_size: int = 2,
        distinct: str | None = None,
    ) -> None:
        if store is None and name is not None:
            raise UsageError("`name` chooses one of a store's matrices. Also give the `store`.")
        self.store, self.name = store, name
        self.given: dict[str, Any] = {  # What a matrix stores, or None where that was left out.
            "threshold": None if isinstance(threshold, _Unset) else threshold,
            "shingle": None if shingle == "auto" else shingle,
            "seed": None if isinstance(seed, _UnsetInteger) else seed,
            **{"recall": recall, "bands": bands, "rows": rows, "ignore": ignore},
        }
        if distinct is not None and (not isinstance(distinct, str) or not distinct):
            raise UsageError(f"`distinct` must be a field's name, not {distinct!r:.80}.")
        self.min_size, self.distinct = check_min_size(min_size), distinct
        self.ignore, self.within = Ignore.parse(ignore), field_names("within", within)
        if self.ignore and shingle == "set":
            raise UsageError("`ignore` is for texts, and a set's items are compared as they are.")
        self.meaning = None
        if semantic or model is not None:
            if exact or (shingle, bands, rows) != ("auto", None, None):
                raise UsageError(
                    "With `semantic` or `model`, texts are compared by meaning, and not by "
                    "shingles. Leave out `shingle`, `exact`, `bands` and `rows`."
                )
            self.meaning = _meaning(model, threshold, recall, self.ignore)
        is_tuned = (shingle, recall, bands, rows) != ("auto", None, None, None)
        is_exact_threshold = isinstance(threshold, _Unset) or threshold == 1
        if exact and (is_tuned or self.ignore or not is_exact_threshold):
            raise UsageError(
                "With `exact`, only texts of the same characters match. Leave out `threshold`, "
                "`shingle`, `ignore`, `recall`, `bands` and `rows`; or in its place set "
                "`threshold` to 1."
            )
        if self.meaning:
            exact, recall = True, None
        self.plan = make_plan(1 if exact else threshold, recall, bands, rows)
        self.keep, self.seed = KeepRule.parse(keep), int(check_seed(seed))
        self.shingle = None if shingle == "auto" else Shingle.parse(shingle)
        if exact:
            self.shingle = EXACT
        self.sets = shingle == "set"
        self.memory = None if memory is None else parse_size(memory)
        refuse_url(work_dir, "`work_dir`")
        self.workers, self.work_dir = workers, work_dir

    def adopt(self, plan: BandPlan, shingle: Shingle, seed: int, ignore: Ignore) -> None:
        """Take a matrix's settings in place of these."""
        self.plan, self.shingle, self.seed, self.ignore = plan, shingle, seed, ignore
        self.sets = shingle.unit == "set"

    def describe(self) -> list[str]:
        """A sentence for each option that narrows what is compared, for the summary and report."""
        notes = [f"Ignoring {', '.join(self.ignore.names)}."] if self.ignore else []
        if self.within:
            notes.append(f"Only within {listed(self.within)}.")
        if self.distinct:
            values = counted(self.min_size, "different value")
            notes.append(f"Only groups with at least {values} of {listed([self.distinct])}.")
        elif self.min_size > 2:
            notes.append(f"Only groups of at least {self.min_size:,}.")
        return notes

    def family(self, shingle: Shingle, ignore: Ignore | None = None) -> MinHash:
        """The family once the shingle is chosen, and any common lines are known in `ignore`."""
        return MinHash(shingle, self.plan, self.seed, ignore or self.ignore, compact=True)

    def resources(self, progress: Progress | None) -> Resources:
        """The threads, memory and saved work for a job that reads and sketches documents."""
        budget, plan = MemoryBudget(self.memory, self.work_dir), self.plan
        records = _CHUNKS_A_THREAD * ((chunk_size(budget) or CHUNK) // SHORT_LINE)
        return Resources(
            self.workers,
            progress,
            budget,
            settings=(plan, SCHEME, self.seed),
            thread_bytes=records * (_RECORD_BYTES + 8 * plan.bands + plan.hashes),
        )


def _meaning(
    model: object, threshold: float, recall: float | None, ignore: Ignore
) -> SemanticSettings:
    from openlsh._jobs.embedding.download import DEFAULT

    model = DEFAULT if model is None else model
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise UsageError(f"`model` must be a model's name or folder, not {model!r:.60}.")
    if "lookalikes" in ignore.names:
        raise UsageError(
            "`ignore` lookalikes turns the words of other scripts into nonsense, which a model "
            "takes for duplicates. With `semantic`, leave it out."
        )
    threshold = _SEMANTIC_THRESHOLD if isinstance(threshold, _Unset) else threshold
    return SemanticSettings(os.fsdecode(model), check_threshold(threshold), check_recall(recall))


def make_stats(
    family: MinHash, started: float, meaning: SemanticSettings | None = None, **counts: int
) -> Stats:
    """The Stats of a job that began when ``time.perf_counter()`` gave `started`."""
    plan, seconds = family.plan, time.perf_counter() - started
    if meaning:
        fields: dict[str, Any] = counts | meaning._asdict()
        return Stats(**fields, shingle="", bands=0, rows=0, seconds=seconds)
    return Stats(
        **counts,
        threshold=plan.threshold,
        shingle=str(family.shingle),
        bands=plan.bands,
        rows=plan.rows,
        recall=plan.recall,
        seconds=seconds,
        model=None,
    )
