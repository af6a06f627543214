"""Writing files so that a reader, or a kill, never meets half of one."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from keras_highway.errors import UserError

PARTIAL = ".partial-"
LOCK = ".lock"
_WINDOWS = sys.platform == "win32"
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name beside `path`, with its suffix, and renames it once written."""
    temporary = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield temporary
        flush(temporary)
        rename(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replaces `path` with UTF-8 `text` in one step."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def flush(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    if _WINDOWS and path.is_dir():  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if _WINDOWS else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def rename(source: Path, target: Path) -> Path:
    """`source.replace(target)`, which Windows refuses for as long as a reader has either open."""
    for pause in _PAUSES if _WINDOWS else ():
        with contextlib.suppress(PermissionError):
            return source.replace(target)
        time.sleep(pause)
    return source.replace(target)


def lock(folder: Path) -> filelock.BaseFileLock:
    """A folder's lock, not yet taken. The system frees it if its holder dies."""
    return filelock.FileLock(folder / LOCK)


def in_use(folder: Path) -> bool:
    """Whether anyone holds the folder's lock."""
    try:
        with lock(folder).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


@contextlib.contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """Makes `folder` this process's alone, and clears what a killed owner left half written."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = lock(folder).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"{folder} is in use by another process; wait for it or choose another --out"
        ) from None
    with held:
        for leftover in folder.glob(f"{PARTIAL}*"):
            leftover.unlink()
        yield
