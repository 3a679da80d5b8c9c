"""What any program does with files, on disk, in a zip or on the web.

A member of a zip is named `a.zip/inner.tif`.
"""

import hashlib
import math
import os
import re
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from sdm_maxent.errors import InputError
from sdm_maxent.notes import option

if TYPE_CHECKING:
    import pandas as pd

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PAUSES = (0.05, 0.25, 1.0)  # seconds; a virus scanner holds each new file for a moment


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, so that `path` is either as it was or complete."""
    draft = path.with_name(f".unfinished-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only now
        move(draft, path)
    finally:
        for leftover in path.parent.glob(f"{draft.name}*"):  # with a library's scratch files
            leftover.unlink(missing_ok=True)


def move(source: Path, destination: Path) -> None:
    """`os.replace`, which Windows refuses while a program has either file open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            return os.replace(source, destination)
        time.sleep(pause)
    try:
        os.replace(source, destination)
    except PermissionError as error:
        raise InputError(
            f"{destination if destination.exists() else source} is open in another program, such "
            "as QGIS or Excel, or is protected. Close it there and run again, or choose another "
            f"{option('out')}. Nothing was replaced."
        ) from error


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def encoding_of(text: bytes) -> str | None:
    """The first of ENCODINGS that the text is valid in."""
    import charset_normalizer

    matches = charset_normalizer.from_bytes(text, cp_isolation=ENCODINGS, threshold=math.inf)
    # Not `best()`, which judges by language and so misreads the symbols in a table of numbers.
    return min((match.encoding for match in matches), key=ENCODINGS.index, default=None)


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe; all else is unchanged."""
    import pandas as pd

    def as_text(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    rows = [[*map(as_text, row)] for row in table.astype(object).itertuples(index=False)]
    cells = pd.DataFrame(rows, columns=[*map(as_text, table.columns)], dtype=object)
    # Excel knows UTF-8 by its byte-order mark alone.
    cells.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


@dataclass(frozen=True, repr=False)
class WebFile:
    """A URL that never shows its password or its query, where tokens are kept."""

    url: str

    def __repr__(self) -> str:
        return re.sub(r"(?<=://)[^/]*@|[?#].*", "", self.url)

    __fspath__ = __repr__  # so code that looks for it on disk finds nothing


def web_file(source: Any) -> WebFile | None:
    """The source, if it is on the web."""
    if isinstance(source, WebFile):
        return source
    text = str(source) if isinstance(source, str | os.PathLike) else ""
    if start := re.match(r"(?i)(https?):[/\\]+", text):  # a Path keeps only one of the slashes
        return WebFile(f"{start[1].lower()}://" + text[start.end() :].replace("\\", "/"))
    return None


def web_name(url: str) -> Path:
    return Path(unquote(urlsplit(url).path.rpartition("/")[2]) or "layer")


def gdal_web_name(url: str) -> str:
    """GDAL then asks for no listing and no sidecar, and tries a failed request again."""
    return f"/vsicurl?empty_dir=yes&max_retry=2&retry_delay=1&url={quote(url, safe='')}"


def archive_of(path: Path) -> Path | None:
    """The zip that a path leads into."""
    return next((p for p in path.parents if p.suffix.lower() == ".zip" and p.is_file()), None)


def gdal_name(path: Path) -> str:
    if archive := archive_of(path):
        return f"/vsizip/{{{archive.absolute()}}}/{path.relative_to(archive).as_posix()}"
    return str(path.absolute())


def members(archive: Path) -> list[Path]:
    """The files in a zip, at any depth, without those that macOS adds."""
    with _unzipping(archive) as zipped:
        names = [name for name in zipped.namelist() if not re.search(r"(^|/)(\.|__MACOSX)", name)]
    return sorted(archive / name.lstrip("/") for name in names if not name.endswith("/"))


def exists(path: Path) -> bool:
    return path in members(archive) if (archive := archive_of(path)) else path.exists()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    if not (archive := archive_of(path)):
        with path.open("rb") as file:
            yield file
        return
    with _unzipping(archive) as zipped, zipped.open(path.relative_to(archive).as_posix()) as member:
        yield member


def check_length(path: Path, needed: int) -> None:
    """GDAL and netCDF read the missing end of an uncompressed file as zeros."""
    with open_bytes(path) as file:
        size = file.seek(0, os.SEEK_END)
    if size < needed:
        raise InputError(
            f"{path} is cut short: it has {size:,} bytes, and its cells need {needed:,}. "
            "Copy or export it again."
        )


@contextmanager
def _unzipping(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as zipped:
            yield zipped
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{archive} cannot be read as a zip: {error}. Download it again, or unpack it."
        ) from error
