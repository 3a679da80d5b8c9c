"""Where rasters are: on disk, in a zip, or on the web. A member of a zip is `a.zip/inner.tif`."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote, urlsplit

from sdm_maxent.errors import InputError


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
