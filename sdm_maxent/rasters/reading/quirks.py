"""Files that GDAL would misread without a word, or refuse for a trifle."""

import re
from functools import cache
from pathlib import Path
from uuid import uuid4
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from rasterio.io import DatasetReader, MemoryFile

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.reading.bands import Band

_CHUNK_BYTES = 2**22
_HEADER = rb"(?i)\A(?:\s*(?:n(?:cols|rows|odata)|[xy]ll|cellsize|d[xy])\w*\s+\S+)*\s*"
_LONGEST_WRAP = 20  # values on a line, in programs that break rows


def gdal_address(address: str) -> str:
    """Where GDAL can open a raster. Some R versions end the lines of a .grd file with a space."""
    path = Path(address)
    if path.suffix.lower() != ".grd" or not path.with_suffix(".gri").is_file():
        return address
    header = path.read_bytes()
    mended = re.sub(rb"[ \t]+(?=\r?$)", b"", header, flags=re.MULTILINE)
    if mended == header:
        return address
    cells = path.with_suffix(".gri")
    return "/vsisparse/" + _stand_ins(mended, str(cells), cells.stat().st_size)[0].name


@cache
def _stand_ins(header: bytes, cells: str, size: int) -> list[MemoryFile]:
    """A .grd and .gri in memory, which point to the mended header and to the cells on disk."""
    folder, text = uuid4().hex, MemoryFile(header)
    files = []
    for name, source, length in (("a.grd", text.name, len(header)), ("a.gri", cells, size)):
        document = Element("VSISparseFile")
        SubElement(document, "Length").text = str(length)
        region = SubElement(document, "SubfileRegion")
        SubElement(region, "Filename").text = source
        SubElement(region, "RegionLength").text = str(length)
        files.append(MemoryFile(tostring(document, "utf-8"), dirname=folder, filename=name))
    return [*files, text]


def is_uncompressed(path: Path, dataset: DatasetReader) -> bool:
    if dataset.driver == "netCDF":
        with path.open("rb") as file:
            return file.read(3) == b"CDF"
    packed_bits = dataset.count and "NBITS" in dataset.tags(1, ns="IMAGE_STRUCTURE")
    zipped = dataset.tags(ns="ENVI").get("file_compression") == "1"
    return dataset.driver in ("EHdr", "ENVI", "RRASTER") and not packed_bits and not zipped


def check_length(path: Path, files: tuple[Path, ...], bands: list[Band]) -> None:
    """GDAL reads the missing end of an uncompressed file as zeros."""
    needed = sum(band.shape[0] * band.shape[1] * band.stored_dtype.itemsize for band in bands)
    data = [file for file in files if file.suffix.lower() == ".gri"] or [path]
    if (size := data[0].stat().st_size) < needed:
        raise InputError(
            f"{data[0]} is cut short: it has {size:,} bytes, and its cells need {needed:,}. "
            "Copy or export it again."
        )


def check_text(path: Path, shape: tuple[int, int]) -> None:
    """GDAL reads R's NA as 0, and pours any count of numbers into the header's shape."""
    height, width = shape
    total = first = 0
    with path.open("rb") as file:
        while text := file.read(_CHUNK_BYTES) + file.readline():
            if b"NA" in text and re.search(rb"NA\b", text):
                raise InputError(
                    f"{path} marks gaps with NA, which an ASCII grid does not allow. Replace every "
                    "NA, in the header too, with -9999."
                )
            if not total:
                text = re.sub(_HEADER, b"", text, count=1)
                first = len(re.split(rb"[\r\n]", text, maxsplit=1)[0].split())
            is_word = np.frombuffer(b" " + text, np.uint8) > ord(" ")
            total += int(np.count_nonzero(is_word[1:] & ~is_word[:-1]))
    # Rows may be broken over lines anywhere, but lines as long as a column show a swapped header.
    if total != height * width or (first == height != width and height > _LONGEST_WRAP):
        raise InputError(
            f"{path} does not match its header, which says {width:,} columns and {height:,} rows: "
            f"its first row has {first:,} values, and it has {total:,} in all. It is cut short or "
            "its header is wrong; correct ncols and nrows, or export it again."
        )
