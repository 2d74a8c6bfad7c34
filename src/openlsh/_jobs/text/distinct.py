"""The values of the field that `distinct` names, as numbers for counting the different ones."""

from collections.abc import Callable

import numpy as np

from openlsh._base.arrays import Array, Int64s
from openlsh._base.errors import DataError
from openlsh._base.native import kernel
from openlsh._io.corpus import Corpus
from openlsh._io.readers.fields import NESTED, NULL


def distinct_values(corpus: Corpus, field: str) -> Callable[[Array], Int64s]:
    """A function that hashes some rows' values as they are written, so that 42 is "42".

    A missing or empty value gets zero.
    """
    column = corpus.extra_values[0]
    if any((part.kinds == NESTED).any() for part in column.parts()):
        raise DataError(
            f"{field!r} holds nested values. Name one with `distinct`, as in {field}.NAME."
        )

    def hashes(rows: Array) -> Int64s:
        values = column.take(rows)
        is_given = (values.kinds > NULL) & (values.spans.sizes > 0)
        return np.where(is_given, kernel.hash_spans(values.spans) | 1, 0)

    return hashes
