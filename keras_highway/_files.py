"""Writing files so that a reader, or a kill, never meets half of one."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from keras_highway.errors import UserError

PARTIAL = ".partial-"
LOCK = ".lock"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name beside `path`, with its suffix, and renames it once written."""
    temporary = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replaces `path` with UTF-8 `text` in one step."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


@contextlib.contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """Makes `folder` this process's alone, and clears what a killed owner left half written."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{folder} is in use by another process; wait for it or choose another --out"
            ) from None
        for leftover in folder.glob(f"{PARTIAL}*"):
            leftover.unlink()
        yield
