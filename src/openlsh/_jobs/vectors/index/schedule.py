"""The probes and prefix scans of a search in one segment, and how far each reaches.

A step's reach is the distance up to which it misses a code with at most the allowed chance. As the
codes' bits are in random order, a prefix or a substring is a random sample of them.
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from openlsh._base.arrays import Floats, Int32s
from openlsh._families.bits.plan import FILTER_SHARE, TABLE_SHARE
from openlsh._families.hyperplanes.planes import bit_chance
from openlsh._families.probability import binomial, least_bound, sample_distances

# Prices, in nanoseconds of one core. They are the same on every CPU, so that the answers are too.
_BUCKET, _VISIT = 30.0, 6.0  # A bucket, and each row in it.
_SCAN_WORD, _BATCH_WORD = 0.4, 0.15  # For a query alone, and in a batch.
_FETCH, _FETCH_WORD = 4.0, 0.6  # A code whose prefix is close.
_PRODUCT, _PRODUCT_VALUE = 0.3, 0.025  # A vector in a batch's matrix product.
_DOT, _DOT_VALUE = 20.0, 0.2  # A vector whose code is close. It is rarely in the cache.

# What may be spent on the mere chance of near neighbours, as shares of a full scan.
_TRIAL_SHARE, _QUICK_SHARE = 1 / 32, 1 / 8
_BOTH_SHARE = 0.135  # For a trial of the tables and a quick scan together.
_VECTOR_TRIAL_SHARE = 1 / 80  # Less, as no tuned scan makes up for it in a batch.
_LEAST_TRIAL = 32  # Buckets.
_ANGLES = 256  # The steps into which a right angle is cut.


class Filter(NamedTuple):
    """A scan of the prefixes of `size` bits, or with 0 of the whole codes."""

    size: int
    bounds: Int32s  # [bits + 1]: for each search radius, how far a fetched row's prefix may be.
    share: float  # If more of the rows pass, a longer filter or a full scan is cheaper.


class Probing(NamedTuple):
    """How to search the tables. Their rows are filtered by the prefixes of `prefix` bits."""

    probes: Int32s
    prefix: int
    bounds: Int32s
    # Of a bucket, of a row in it, and of fetching one. Then what a query may spend while its radius
    # is beyond the last probe's reach, and what it may spend otherwise.
    prices: tuple[float, float, float, float, float]


@lru_cache(64)
class Schedule:
    """The steps for a segment with prefixes of these lengths, and `tables` of `width` bits.

    `dimensions` is 0 unless the codes stand for vectors.
    """

    def __init__(
        self,
        rows: int,
        bits: int,
        prefixes: tuple[int, ...],
        tables: int,
        width: int,
        dimensions: int,
        miss: float,
    ) -> None:
        self.filters: list[Filter] = []
        self.probing: Probing | None = None
        self.has_quick_scan = False
        if dimensions and not (miss and tables):  # Codes can only tell what is likely.
            return
        self.filters = _filters(bits, prefixes, dimensions, miss)
        words, shortest = -(-bits // 64), min(prefixes, default=0)
        full_scan = rows * (_product_price(dimensions) if dimensions else words * _SCAN_WORD)
        least_scan = min(rows * (shortest // 64 or words) * _SCAN_WORD, full_scan)
        if miss and shortest and self.filters and self.filters[0].size == shortest:
            self.has_quick_scan = least_scan <= 1.001 * _QUICK_SHARE * full_scan
        if tables:
            # If nothing may be missed, a prefix rules out few of a bucket's rows.
            is_filtered = miss or not shortest
            fetch = _FETCH + _FETCH_WORD * words if shortest else 0
            price = _BUCKET + (_VISIT if is_filtered else _VISIT + fetch) * rows / 2**width
            most = least_scan / 2
            probes = _probes(bits, tables, width, miss * TABLE_SHARE, int(most / price))
            share = _VECTOR_TRIAL_SHARE if dimensions else _TRIAL_SHARE
            trial = min(share * full_scan, least_scan / 4)
            if self.has_quick_scan:
                trial = min(trial, _BOTH_SHARE * full_scan - least_scan)
            if not is_filtered:  # Whatever the tables can reach for sure shows in the first round.
                trial = min(trial, 1.25 * tables * price)
            bounds = _prefix_bounds(bits, shortest or bits, miss * FILTER_SHARE)
            bounds = np.minimum(bounds, bounds[probes[:, 2].max(initial=0)])
            trial = max(trial, _LEAST_TRIAL * price)
            prices = _BUCKET, _VISIT, fetch, trial, max(most, trial)
            self.probing = Probing(probes, shortest, bounds, prices)


@lru_cache(16)
def covered_distances(bits: int, dimensions: int, miss: float) -> Floats:
    """For each search radius, the greatest distance of the rows that it is wide enough for.

    Between vectors that is a negated cosine, at which codes are rarely farther than the radius.
    """
    if not dimensions:
        return np.arange(bits + 1.0)
    covered = np.full(bits + 1, -np.inf)
    if miss:
        # Rounded, so that the last bits of a library's cosine do not matter.
        cosines = np.cos(np.linspace(0, np.pi / 2, _ANGLES + 1)).round(9)
        radii = least_bound(binomial(bits, bit_chance(cosines, dimensions)), miss * FILTER_SHARE)
        np.maximum.at(covered, radii, -cosines)
    covered[-1] = np.inf
    return np.maximum.accumulate(covered)


def _product_price(dimensions: int) -> float:
    return _PRODUCT + _PRODUCT_VALUE * dimensions


def _filters(bits: int, prefixes: tuple[int, ...], dimensions: int, miss: float) -> list[Filter]:
    """The filters that can be cheaper than the next, in a batch. Shortest first."""
    words, filters = -(-bits // 64), []
    price = words * _BATCH_WORD  # Of a row, by the next longer filter.
    whole = _prefix_bounds(bits, bits, 0)
    if not dimensions:
        filters.append(Filter(0, whole, 1.0))
    elif (saved := _product_price(dimensions) - price) > 0:
        filters.append(Filter(0, whole, saved / (_DOT + _DOT_VALUE * dimensions)))
    else:
        price = _product_price(dimensions)
    for size in reversed(prefixes):
        if (saved := price - size // 64 * _BATCH_WORD) > 0:
            share = min(saved / (_FETCH + _FETCH_WORD * words), 0.15)
            filters.append(Filter(size, _prefix_bounds(bits, size, miss * TABLE_SHARE), share))
            price -= saved
    return filters[::-1]


@lru_cache(64)
def _prefix_bounds(bits: int, size: int, miss: float) -> Int32s:
    """For codes at each distance, a bound that their prefixes exceed with the chance `miss`."""
    distances = np.arange(bits + 1)
    bounds = np.minimum(distances, size)
    if miss and size < bits:
        step = -(-bits // 512)  # Each distance is rounded up to one of a few.
        steps = np.minimum(np.arange(0, bits + step, step), bits)
        likely = least_bound(sample_distances(bits, steps, size), miss)
        bounds = np.minimum(bounds, likely[-(-distances // step)])
    return bounds.astype(np.int32)


@lru_cache(64)
def _probes(bits: int, tables: int, width: int, miss: float, count: int) -> Int32s:
    """Up to about `count` probes: each table with no bit flipped, then with one, and so on.

    They are [probes, 3]: a table, the mask of the bits to flip, and the reach after that probe.

    A code is missed if each substring differs in more bits than its table was probed with. The
    substrings are disjoint, so they are negatively associated: that chance is at most the product
    of each one's. By the pigeonhole principle it is zero below the sum of those differences.
    """
    affordable = max(count, tables)
    chances = sample_distances(bits, np.arange(bits + 1), width)
    at_least = np.cumsum(chances[:, ::-1], axis=1)[:, ::-1].T  # [differing bits, distance]
    rounds, reach = [np.empty((0, 3), np.int32)], -1
    for flips in range(width):
        if math.comb(width, flips) > affordable:
            break
        masks = [sum(1 << bit for bit in some) for some in combinations(range(width), flips)]
        done = np.arange(1, min(tables, affordable // len(masks)) + 1)  # Tables of this round.
        reaches = tables * flips + done - 1
        if miss:
            probed = done[:, None]
            missed = at_least[flips + 1] ** probed * at_least[flips] ** (tables - probed)
            reaches = np.maximum(reaches, (missed <= miss).sum(axis=1) - 1)
        probes = np.empty((len(done), len(masks), 3), np.int32)
        probes[:, :, 0], probes[:, :, 1] = done[:, None] - 1, masks
        probes[:, :, 2] = np.append(reach, reaches[:-1])[:, None]
        probes[:, -1, 2] = reaches  # The reach grows only with a table's last probe.
        rounds.append(probes.reshape(-1, 3))
        if len(done) < tables:
            break
        reach, affordable = reaches[-1], affordable - len(rounds[-1])
    probes = np.concatenate(rounds)
    probes[:, 2] = np.minimum(np.maximum.accumulate(probes[:, 2]), bits)
    return probes
