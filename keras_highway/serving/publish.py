"""Stages a version where no server looks, and renames it to the next free number."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from keras_highway._files import LOCK, PARTIAL


def versions(base: Path) -> list[Path]:
    """What TF Serving would take for versions, oldest first."""
    found = (path for path in base.glob("*") if path.name.isascii() and path.name.isdecimal())
    return sorted(found, key=lambda path: int(path.name))


def holds_saved_models(base: Path) -> bool:
    return any((version / "saved_model.pb").exists() for version in versions(base))


@contextlib.contextmanager
def staging(base: Path) -> Iterator[Path]:
    """Yields an empty folder to write a version in. Unless it is published, it is removed.

    Its export holds a lock beside it, which is how a later one tells what a killed one left.
    """
    base.mkdir(parents=True, exist_ok=True)
    with _locked(base):
        for other in base.glob(f"{PARTIAL}*/"):
            with contextlib.suppress(OSError), _locked(other, fcntl.LOCK_NB):
                shutil.rmtree(other)
        stage = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=base))
        lock = _locked(stage)
    with lock:
        try:
            (stage / "version").mkdir()  # Unlike a temporary folder, a server's user can read it.
            yield stage / "version"
        finally:
            with _locked(base):
                shutil.rmtree(stage, ignore_errors=True)


def publish(staged: Path, base: Path) -> Path:
    """Makes `staged` the newest version, in one step, once all of it is on the disk."""
    for path in (*staged.rglob("*"), staged):
        _flush(path)
    with _locked(base):
        newest = max((int(path.name) for path in versions(base)), default=0)
        version = staged.rename(base / str(newest + 1))
    _flush(base)
    return version


def _locked(folder: Path, flags: int = 0) -> IO[str]:
    """A file that holds the folder's lock until it is closed, or its process dies."""
    lock = (folder / LOCK).open("a")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
    except OSError:
        lock.close()
        raise
    return lock


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
