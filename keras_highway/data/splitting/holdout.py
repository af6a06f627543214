"""The choice of training and validation examples."""

from collections.abc import Callable

import numpy as np

from keras_highway._text import note, warn
from keras_highway.data.splitting import digests
from keras_highway.data.splitting.links import Links
from keras_highway.data.table_options import TableOptions
from keras_highway.errors import UserError

DEFAULT_SHARE = 0.1
MOST_IMAGES, MOST_ROWS = 5000, 100_000
"""The default share is at most this many examples."""


def split(
    strata: np.ndarray, link: Callable[[], Links], options: TableOptions, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the training rows and the validation rows, each ascending, as `options` say."""
    if needs_links(options):
        return by_content(strata, link(), options, most)
    return by_position(strata, options, most)


def needs_links(options: TableOptions) -> bool:
    """Tell whether the split depends on what the examples hold."""
    wanted = options.validation != 0 or options.limit or options.group
    return options.split_by == "content" and bool(wanted)


def by_content(
    strata: np.ndarray, links: Links, options: TableOptions, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Split by a digest of each example.

    Linked examples stay on one side, each stratum gives its share and keeps a training example,
    and the order of the examples makes no difference.
    """
    clusters = links.clusters
    # Each cluster takes the place, in a random order, of the first of its examples.
    order = np.argsort(digests.shuffled(links.digests, options.split_seed))
    first = np.unique(clusters[order], return_index=True)[1]
    clusters = np.argsort(np.argsort(first))[clusters]
    held = np.zeros(len(strata), bool)
    if count := _count(strata, options.validation, most):
        if links.times is None:
            chosen = _stratified(strata[order[np.sort(first)]], np.bincount(clusters), count)
        else:
            chosen = _latest(links.times, clusters, count)
        held = _leaving_every_stratum(chosen, clusters, strata)
        _report(held, links, options)
    # Whole clusters come first, so that what `limit` leaves out is no copy of what it keeps.
    train = order[~held[order]]
    train = train[np.argsort(clusters[train], kind="stable")]
    if quotas := _limit_quotas(strata[train], options.limit):
        levels = np.unique(strata[train], return_inverse=True)[1]
        train = train[digests.occurrence(levels) < np.array(quotas)[levels]]
    return np.sort(train), np.flatnonzero(held)


def by_position(
    strata: np.ndarray, options: TableOptions, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Split by a plain stratified draw, which knows nothing of copies or groups."""
    sizes = np.unique(strata, return_counts=True)[1]
    quotas = _quotas(sizes, _count(strata, options.validation, most), 0, sizes - 1)
    held = _drawn(strata, quotas, options.split_seed)
    train = np.flatnonzero(~held)
    return train[sample(strata[train], options.limit, options.split_seed)], np.flatnonzero(held)


def sample(strata: np.ndarray, limit: int | None, seed: int) -> np.ndarray:
    """Draw at most `limit` rows, with some of every stratum if `limit` allows it."""
    quotas = _limit_quotas(strata, limit)
    return np.flatnonzero(_drawn(strata, quotas, seed)) if quotas else np.arange(len(strata))


def _count(strata: np.ndarray, validation: float | None, most: int) -> int:
    """Work out how many examples to hold out. Every stratum must keep one."""
    spare = len(strata) - len(np.unique(strata))
    if validation is None:
        return min(max(1, round(DEFAULT_SHARE * len(strata))), most, spare)
    if validation > 1 and validation != int(validation):
        raise UserError(f"validation must be a share below 1 or a whole count, not {validation}")
    count = max(1, round(validation * len(strata))) if 0 < validation < 1 else int(validation)
    if count > spare:
        raise UserError(
            f"validation={validation:g} takes {count:,} of {len(strata):,} examples, which leaves "
            "a class with nothing to train on; set it lower"
        )
    return count


def _stratified(strata: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """List about `count` examples' worth of clusters, from each stratum in proportion."""
    # A cluster that is too large to hold out stays in training, and the rest give only their share.
    fitting = np.flatnonzero(sizes <= max(1.5 * count, sizes.min()))
    wanted = count * sizes[fitting].sum() / sizes.sum()
    depth = np.full(len(sizes), np.inf)  # How far through its stratum each cluster's middle lies.
    by_stratum = fitting[np.argsort(strata[fitting], kind="stable")]
    for members in np.split(by_stratum, np.flatnonzero(np.diff(strata[by_stratum])) + 1):
        ends = np.cumsum(sizes[members])
        depth[members] = (ends - sizes[members] / 2) / ends[-1]
        depth[members[-1]] = 1
    order = np.argsort(depth, kind="stable")
    return order[: np.abs(np.cumsum(sizes[order]) - wanted).argmin() + 1]


def _latest(times: np.ndarray, clusters: np.ndarray, count: int) -> np.ndarray:
    """List the clusters that begin last. Those that begin at one time go together."""
    begins = np.full(clusters.max() + 1, np.inf)
    np.minimum.at(begins, clusters, np.nan_to_num(times, nan=-np.inf))
    moments, sizes = np.unique(begins[clusters], return_counts=True)
    start = moments[::-1][np.abs(np.cumsum(sizes[::-1]) - count).argmin()]
    chosen = (begins >= start).sum() if len(moments) > 1 else 0
    return np.argsort(-begins, kind="stable")[:chosen]


def _leaving_every_stratum(
    chosen: np.ndarray, clusters: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """Mark the examples of the `chosen` clusters, less the last of any stratum that they empty."""
    held = np.isin(clusters, chosen)
    while len(lost := np.setdiff1d(strata[held], strata[~held])):
        last = chosen[np.isin(chosen, clusters[strata == lost[0]])][-1]
        held &= clusters != last
    return held


def _report(held: np.ndarray, links: Links, options: TableOptions) -> None:
    if held.any():
        which = "at random" if links.times is None else f"the latest by {options.time!r}"
        if links.times is not None and links.groups:
            which = f"the groups that begin last by {options.time!r}"
        start = f"Validation: {held.sum():,} of {len(held):,} examples, {which}"
        note("; ".join([start, *links.summary()]))
        return
    cause = "no examples can be held out without their copies, their group or all of a class"
    cause += "".join(f" ({name!r} is the group)" for name in links.groups)
    if options.validation or options.group or options.time:
        raise UserError(f"{cause}; give `validation_data`, or set `validation=0`")
    warn(f"{cause}, so there is no validation score")


def _limit_quotas(strata: np.ndarray, limit: int | None) -> list[int]:
    if limit is None or limit >= len(strata):
        return []
    sizes = np.unique(strata, return_counts=True)[1]
    return _quotas(sizes, limit, int(limit >= len(sizes)), sizes)


def _quotas(sizes: np.ndarray, count: int, least: int, most: np.ndarray) -> list[int]:
    """Share `count` among strata in proportion to their `sizes`, by largest remainder."""
    exact = sizes * (count / sizes.sum())
    quotas = np.clip(exact.astype("int64"), least, most)
    while missing := count - quotas.sum():
        step = np.sign(missing)
        movable = np.flatnonzero(quotas < most if step > 0 else quotas > least)
        neediest = np.argsort(step * (quotas - exact)[movable], kind="stable")
        quotas[movable[neediest[: abs(missing)]]] += step
    return quotas.tolist()


def _drawn(strata: np.ndarray, quotas: list[int], seed: int) -> np.ndarray:
    random, chosen = np.random.default_rng(seed), np.zeros(len(strata), bool)
    sizes = np.unique(strata, return_counts=True)[1]
    members = np.split(np.argsort(strata, kind="stable"), np.cumsum(sizes)[:-1])
    for rows, quota in zip(members, quotas, strict=True):
        chosen[random.choice(rows, quota, replace=False)] = True
    return chosen
