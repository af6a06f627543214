"""64-bit digests that identify examples by their content, wherever and whenever they are read."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from keras_highway.data import storage
from keras_highway.data.dataset import Indexed, Split


def of_bytes(contents: Iterable[bytes]) -> np.ndarray:
    """Return a digest for each of `contents`."""
    joined = b"".join(hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(joined, "<u8")


def of_rows(rows: np.ndarray) -> np.ndarray:
    """Return a digest for each example in an array. Equal values match, whatever their dtype."""
    return np.concatenate([_of_chunk(rows[c]) for c in _chunks(rows)])


def of_values(split: Split) -> np.ndarray:
    """Return a digest of each example's pixels or numbers, in the split's stored order."""
    return np.concatenate([of_rows(x) for x in inputs_of(split)])


def of_files(split: Split) -> np.ndarray | None:
    """Return a digest of each example's file or unresized array. It holds at any image size."""
    if isinstance(split, Indexed) and split.originals is not None:
        return split.originals[split.rows]
    if not (isinstance(split, Indexed) and split.files):
        return None
    return of_bytes(Path(split.files[row]).read_bytes() for row in split.rows)


def inputs_of(split: Split) -> Iterable[np.ndarray]:
    """Yield the split's inputs in their stored order, a few megabytes at a time."""
    shape = next(iter(split.batches(1)))[0].shape[1:]
    return (x for x, _ in split.batches(storage.chunk_rows(shape)))


def occurrence(values: np.ndarray) -> np.ndarray:
    """Count, for each value, how many equal ones come before it."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), "int64")
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


def shuffled(digests: np.ndarray, seed: int) -> np.ndarray:
    """Return keys that sort examples into a seeded random order, with equal digests apart."""
    salt = np.random.SeedSequence(seed).generate_state(1, "uint64")
    return _scrambled(_scrambled(digests ^ salt) + occurrence(digests).astype("uint64"))


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's finaliser, a one-to-one mix of each number's bits."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return bits ^ (bits >> 31)


def _chunks(rows: np.ndarray) -> Iterable[np.ndarray]:
    return storage.chunked(np.arange(len(rows)), rows.shape[1:])


def _of_chunk(rows: np.ndarray) -> np.ndarray:
    values = rows.astype("<f4") + np.float32(0)  # The sum turns -0 into 0.
    values[np.isnan(values)] = np.nan  # NaN has many bit patterns.
    return of_bytes(row.tobytes() for row in values)
