"""Find near-duplicates fast, with no false matches and a stated recall.

>>> import openlsh
>>> openlsh.dedup(["Win a free cruise today", "WIN a free cruise today!", "Hello"]).keep.tolist()
[True, False, True]
"""

from importlib import import_module
from typing import TYPE_CHECKING

from openlsh._errors import OpenLSHError, OpenLSHWarning
from openlsh._version import __version__ as __version__

if TYPE_CHECKING:
    from openlsh._batch.api import DedupResult, dedup, groups, pairs
    from openlsh._batch.job import Stats
    from openlsh._batch.steps import jaccard, minhash, shingles
    from openlsh._matrix.matrix import Matrix
    from openlsh._matrix.rows import MatrixRow
    from openlsh._matrix.search import Match, Matches
    from openlsh.formats._documents import Documents, read

__all__ = [
    "DedupResult",
    "Documents",
    "Match",
    "Matches",
    "Matrix",
    "MatrixRow",
    "OpenLSHError",
    "OpenLSHWarning",
    "Stats",
    "dedup",
    "groups",
    "jaccard",
    "minhash",
    "pairs",
    "read",
    "shingles",
]

# Loaded on first use, so that importing the package and `openlsh --help` need no NumPy.
_HOMES = {
    "_batch.api": ("DedupResult", "dedup", "groups", "pairs"),
    "_batch.job": ("Stats",),
    "_batch.steps": ("jaccard", "minhash", "shingles"),
    "_matrix.matrix": ("Matrix",),
    "_matrix.rows": ("MatrixRow",),
    "_matrix.search": ("Match", "Matches"),
    "formats._documents": ("Documents", "read"),
}
_MODULES = "formats", "hashing", "images", "spark", "stores", "strings", "vectors"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"openlsh.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"openlsh.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'openlsh' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
