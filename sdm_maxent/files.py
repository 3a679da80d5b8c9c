"""What any program does with files, each in one place."""

import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, so that `path` is either as it was or complete."""
    draft = path.with_name(f".unfinished-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only now
        os.replace(draft, path)
    finally:
        for leftover in path.parent.glob(f"{draft.name}*"):  # with a library's scratch files
            leftover.unlink(missing_ok=True)


def encoding_of(text: bytes) -> str | None:
    """The first of ENCODINGS that the text is valid in."""
    import charset_normalizer

    matches = charset_normalizer.from_bytes(text, cp_isolation=ENCODINGS, threshold=math.inf)
    # Not `best()`, which judges by language and so misreads the symbols in a table of numbers.
    return min((match.encoding for match in matches), key=ENCODINGS.index, default=None)
