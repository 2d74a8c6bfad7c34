"""The MinHash family: shingle sets and their Jaccard similarity."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from openlsh._arrays import Array, Bytes, Floats, Int32s, Int64s, UInt32s
from openlsh._errors import UsageError
from openlsh._families.plan import Plan
from openlsh._native import kernel
from openlsh._spans import Spans

# Names the normalization, shingles, signatures and buckets. If any value changes, so must this.
SCHEME = "minhash-1"
LONGEST_SHINGLE = 200
AUTO_SAMPLE = 1000  # Documents that `auto` looks at.
AUTO_LENGTH = 300  # The median length at which it changes to words.
_UNITS = ("char", "word", "set")


@dataclass(frozen=True)
class Shingle:
    unit: str
    size: int

    @classmethod
    def parse(cls, spec: object) -> "Shingle":
        if spec == "set":
            return cls("set", 1)
        match = re.fullmatch(r"(char|word):([0-9]{1,3})", spec) if isinstance(spec, str) else None
        if not match or not 1 <= int(match[2]) <= LONGEST_SHINGLE:
            raise UsageError(
                f"`shingle` must be char:K or word:K with K from 1 to {LONGEST_SHINGLE}, such as "
                f"char:4 or word:5, or set, not {spec!r}."
            )
        return cls(match[1], int(match[2]))

    @classmethod
    def suited_to(cls, lengths: Array) -> "Shingle":
        """Characters for short texts. Unrelated long ones share most 4-grams, so they get words."""
        long = len(lengths) and np.median(lengths) >= AUTO_LENGTH
        return cls("word", 5) if long else cls("char", 4)

    def __str__(self) -> str:
        return "set" if self.unit == "set" else f"{self.unit}:{self.size}"

    @property
    def code(self) -> tuple[int, int]:
        return _UNITS.index(self.unit), self.size

    def strings(self, text: bytes) -> set[str]:
        """The shingles that the kernel hashes, spelt out."""
        k = self.size
        whole = kernel.normalize(text, False).decode()
        if self.unit == "char":
            found = {whole[i : i + k] for i in range(len(whole) - k + 1)}
        else:
            words = kernel.normalize(text, True).decode().split()
            found = {" ".join(words[i : i + k]) for i in range(len(words) - k + 1)}
        return found or ({whole} if whole else set())

    def signatures(self, texts: Spans, hashes: int, seed: int) -> UInt32s:
        signatures = np.empty((len(texts), hashes), np.uint32)
        kernel.minhash(texts, *self.code, seed, signatures)
        return signatures

    def similarities(self, texts: Spans, a: Int32s, b: Int32s, threshold: float = 0) -> Floats:
        """Exact, or zero where that would be below the threshold."""
        return kernel.jaccard(texts, *self.code, a, b, threshold)


class Sketch(NamedTuple):
    buckets: Int64s  # [bands, documents]
    slots: Bytes  # [documents, hashes]: each slot's low byte, for the filter.
    fingerprints: Int64s  # [2, documents]: equal for equal shingles. A blank's first is zero.
    room: Bytes  # The memory under all three.

    @staticmethod
    def size(count: int, plan: Plan) -> int:
        return count * (8 * (plan.bands + 2) + plan.hashes)

    @classmethod
    def within(cls, room: Bytes, count: int, plan: Plan) -> "Sketch":
        words = plan.bands + 2
        wide = room[: count * 8 * words].view(np.int64).reshape(words, count)
        slots = room[wide.nbytes :][: count * plan.hashes].reshape(count, plan.hashes)
        return cls(wide[2:], slots, wide[:2], room)

    @property
    def data(self) -> Bytes:
        return self.room[: self.buckets.nbytes + self.slots.nbytes + self.fingerprints.nbytes]


def sketch(
    texts: Spans, shingle: Shingle, plan: Plan, seed: int, room: Bytes | None = None
) -> Sketch:
    """The result lies in `room`, if that is given and large enough."""
    size = Sketch.size(len(texts), plan)
    if room is None or len(room) < size:
        room = np.empty(size * 9 // 8, np.uint8)
    buckets, slots, fingerprints, _ = result = Sketch.within(room, len(texts), plan)
    kernel.sketch(texts, *shingle.code, seed, plan.threshold == 1, buckets, slots, fingerprints)
    return result


def matcher(shingle: Shingle, plan: Plan, seed: int) -> "kernel.Matcher":
    whole_sets = plan.threshold == 1
    return kernel.Matcher(
        *shingle.code, seed, plan.bands, plan.rows, plan.least_agreement, whole_sets
    )
