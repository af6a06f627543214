"""Text that leaves the program: progress notes and CSV."""

import csv
import io
import sys
from collections.abc import Iterable


def note(message: str) -> None:
    """Prints a line of progress. Results go to stdout, so this goes to stderr."""
    print(message, file=sys.stderr, flush=True)


def csv_line(cells: Iterable[object]) -> str:
    """One CSV row. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer).writerow(_inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def _inert(text: str) -> str:
    if not text.startswith(("=", "+", "-", "@", "\t", "\r")):
        return text
    is_number = text[0] in "+-" and text[1:].replace(".", "", 1).isdecimal()
    return text if is_number else f"'{text}"
