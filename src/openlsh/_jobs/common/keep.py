"""The rules that say which of two matching documents stays."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from openlsh._base.arrays import Array, Int64s
from openlsh._base.errors import UsageError
from openlsh._engine.spill.array import SpillArray
from openlsh._io.corpus import Corpus
from openlsh._io.documents import inputs_of
from openlsh._io.inputs import Input
from openlsh._io.readers.shard import Shard

_BY_TIME = "newest", "oldest"
_WORDS = "first", "longest", *_BY_TIME
# A comma that another rule follows. Any other is part of a field's name.
_BETWEEN_RULES = re.compile(rf", *(?=max:|min:|(?:{'|'.join(_WORDS)})(?:,|$))")


class Rule(NamedTuple):
    """One of the rules that `keep` lists with commas."""

    name: str  # "first", "longest", "newest", "oldest", "max" or "min".
    field: str = ""


_FIRST = Rule("first")
_FIRST_IS_LAST = "In `keep`, first leaves no tie for another rule. Put it last."


@dataclass(frozen=True)
class KeepRule:
    """The option `keep`, parsed.

    Each of `rules` settles the ties of those before it, and the input's order the last ones. So
    ``first`` is among them only where it may be a part of the `whole_field`.
    """

    spec: str
    rules: tuple[Rule, ...]

    @classmethod
    def parse(cls, spec: object) -> "KeepRule":
        rules = []
        for part in _BETWEEN_RULES.split(spec) if isinstance(spec, str) else [""]:
            name, _, field = part.partition(":")
            if part not in _WORDS and not (name in ("max", "min") and field):
                raise UsageError(
                    "`keep` must be first, longest, max:FIELD, min:FIELD, newest or oldest, or "
                    f"several of them with commas, not {spec!r:.80}."
                )
            rules.append(Rule(name, field))
        if rules[-1] == _FIRST:
            rules.pop()
        if _FIRST in rules and not rules[0].field:
            raise UsageError(_FIRST_IS_LAST)
        return cls(str(spec), tuple(rules))

    def __str__(self) -> str:
        return self.spec

    @property
    def longest(self) -> bool:
        """Whether the documents' lengths are needed."""
        return Rule("longest") in self.rules

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(rule.field for rule in self.rules if rule.field)

    @property
    def field(self) -> str | None:
        """The first of the fields."""
        return next(iter(self.fields), None)

    @property
    def whole_field(self) -> str | None:
        """All that follows a leading ``max:`` or ``min:``. A field of that very name is meant."""
        whole = self.spec.partition(":")[2]
        return whole if self.rules and self.rules[0].field not in ("", whole) else None

    def check(self, documents: Any) -> None:
        """Refuse ``newest`` and ``oldest`` at once, unless each document is a file with a time."""
        name = next((rule.name for rule in self.rules if rule.name in _BY_TIME), None)
        if name is None or self.whole_field:
            return
        sources = inputs_of(documents)
        if not sources or not all(source.is_document for source in sources):
            raise _not_files(name)
        for source in sources:
            _modified(source, name)


def merits_of(
    keep: KeepRule,
    corpus: Corpus,
    shards: list[Shard],
    lengths: SpillArray | Array | None,
    count: int,
) -> Array | None:
    """An integer for each of the input's `count` rows, highest for the one to keep first.

    `lengths` has the documents' lengths if a rule needs them, and is None for vectors. A result of
    None stands for the input's order.
    """
    rules = keep.rules[:1] if any(shard.has_whole_field for shard in shards) else keep.rules
    if _FIRST in rules:
        raise UsageError(_FIRST_IS_LAST)
    semicolons = any(getattr(shard, "separator", b"") == b";" for shard in corpus.shards)
    merits = None
    for name, field in rules:
        if name == "longest":
            if lengths is None:
                raise UsageError("`keep` longest is for texts. For vectors, leave it out.")
            own = lengths[:count]
        elif name in _BY_TIME:
            times = _modification_times(corpus, shards, name)
            own = _ranks(times if name == "newest" else -times)
        else:
            values = corpus.extra_values[keep.fields.index(field)].parts
            from openlsh._jobs.common.ranking import rank_values

            own = rank_values(field, values, semicolons=semicolons, strings=True)
            if name == "min":  # A missing value, at -1, still comes last.
                np.subtract(own.max(initial=0), own, out=own, where=own >= 0)
        merits = own if merits is None else _ranks((merits.astype(np.int64) << 32) + own)
    return merits


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1].astype(np.int32)


def _modification_times(corpus: Corpus, shards: list[Shard], rule: str) -> Int64s:
    from openlsh._io.readers.files import FilesShard

    times = []
    for shard, selection in corpus.selections(shards, np.ones(len(corpus), bool)):
        if isinstance(shard, FilesShard):
            times += [_modified(source, rule) for source in shard.kept_inputs(selection)]
        elif len(selection.keep):
            raise _not_files(rule)
    return np.array(times, np.int64)


def _modified(source: Input, rule: str) -> int:
    """When a file was last changed, in microseconds since 1970."""
    if header := getattr(source, "header", None):  # In a tar file.
        return int(np.clip(header.mtime, -(2**40), 2**40) * 1e6)
    if source.url or not source.regular or source.name != source.path:
        raise UsageError(
            f"`keep` {rule} needs each file's time of modification, and {source.name} is not a "
            "file on this machine. Download or unpack it, or choose another rule."
        )
    return source.status.st_mtime_ns // 1000


def _not_files(rule: str) -> UsageError:
    return UsageError(
        f"`keep` {rule} goes by the times of files that are one document each. For records, name "
        f"the field of their date, as in {'max' if rule == 'newest' else 'min'}:FIELD."
    )
