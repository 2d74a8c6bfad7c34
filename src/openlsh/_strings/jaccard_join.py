"""All pairs at or above a Jaccard similarity: by the batch job, or in full if they are few."""

import numpy as np

from openlsh._batch.job import Job
from openlsh._errors import counted
from openlsh._families.plan import Plan
from openlsh._families.text import Shingle
from openlsh._parallel import Pool, Progress
from openlsh._resolve import Matches, in_order
from openlsh._spans import Spans
from openlsh._strings.comparing import sides
from openlsh._strings.values import Values
from openlsh._vectors.joining import Joined
from openlsh._vectors.planning import count_pairs

_FEW_LETTERS = 30_000_000  # Pairs times the mean length: a few tenths of a second.


def jaccard_join(
    values: Values, shingle: Shingle, plan: Plan, seed: int, pool: Pool, progress: Progress
) -> Joined:
    texts, split = Spans.of([text.encode() for text in values.strings]), values.split
    if count_pairs(len(values), split) * max(values.lengths.mean(), 15) <= _FEW_LETTERS:
        b, a = (grid.ravel() for grid in np.meshgrid(*sides(values)[::-1], indexing="ij"))
        a, b = a[a < b], b[a < b]
        scores = shingle.similarities(texts, a, b, plan.threshold)
        found = Matches(a, b, scores).take(scores >= plan.threshold)
        return Joined(in_order([found], float), 1.0, "comparing all")
    column = texts.to_arrow()
    with Job(
        shingle=str(shingle), seed=seed, workers=pool.workers, progress=progress, plan=plan
    ) as job:
        job.load(*((column[:split], column[split:]) if split else (column,)))
        return Joined(job.pairs(), plan.recall, f"{counted(plan.bands, 'band')} of {plan.rows}")
