"""Random splits and folds that depend on the rows' values and the seed, and never on the rows' order."""

import numpy as np

from dbmine.errors import MiningError
from dbmine.features.keys import stable_order

Array = np.ndarray


def mixed(hashes: Array, salts: Array | int) -> Array:
    """SplitMix64's finaliser."""
    draws = hashes + (np.atleast_1d(np.asarray(salts, np.uint64)) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for start in range(0, len(draws), 1 << 15):
        own = draws[start : start + (1 << 15)]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            own ^= own >> np.uint64(shift)
            own *= np.uint64(factor)
    return draws


def row_draws(hashes: Array, seed: int) -> Array:
    """Equal rows get independent draws, from their numbers among themselves."""
    draws, ascending = mixed(hashes, seed), np.sort(hashes)
    if (ascending[1:] != ascending[:-1]).all():
        return draws
    order, places = np.argsort(hashes), np.arange(len(hashes))
    copies = places - np.maximum.accumulate(np.where(np.append(True, ascending[1:] != ascending[:-1]), places, 0))
    draws[order[copies > 0]] = mixed(draws[order[copies > 0]], copies[copies > 0])
    return draws


def _units(draws: Array, strata: Array) -> tuple[Array, Array, Array]:
    """The distinct draws, each row's among them, and each one's commonest stratum, the first of several."""
    units, of_rows = np.unique(draws, return_inverse=True)
    pairs, counts = np.unique(of_rows << 32 | strata, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs >> 32))]
    return units, of_rows, pairs[np.diff(pairs >> 32, prepend=-1) > 0] & 0xFFFFFFFF


def lowest_share(draws: Array, strata: Array, share: float, by_key: bool) -> Array:
    """Marks that share of each stratum's draws. What rounding leaves over passes to the next stratum."""
    if by_key:
        units, of_rows, strata = _units(draws, strata)
        return lowest_share(units, strata, share, False)[of_rows]
    sizes = np.bincount(strata)
    wanted = np.diff(np.floor(np.cumsum(sizes) * share + 0.5 + 1e-9).astype(np.int64), prepend=0)
    if len(sizes) <= 8:
        own = (draws[strata == stratum] if len(sizes) > 1 else draws for stratum in range(len(sizes)))
        lasts = [
            np.partition(each, count - 1)[count - 1] if count else 0 for each, count in zip(own, wanted, strict=True)
        ]
    else:
        order = np.argsort(draws)
        order = order[stable_order(strata[order])]
        lasts = draws[order[np.cumsum(sizes) - sizes + wanted - 1]].tolist()
    return (draws <= np.array(lasts, np.uint64)[strata]) & (wanted > 0)[strata]


def deal_folds(draws: Array, classes: Array, folds: int, what: str) -> Array:
    """Equal draws share a fold. Each class is dealt in turn, so the folds differ by one at most."""
    units, of_rows, strata = _units(draws, classes.astype(np.int64))
    if len(units) < folds:
        raise MiningError(f"folds is {folds:,}, but there are only {len(units):,} {what} to deal. Lower folds.")
    dealt = np.empty(len(units), np.int32)
    dealt[np.argsort(strata, kind="stable")] = np.arange(len(units)) % folds
    return dealt[of_rows]
