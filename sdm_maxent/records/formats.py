"""Opening each kind of file that records come in, Maxent's SWD tables among them."""

import gzip
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self, cast
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from sdm_maxent import limits
from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.records.absences import is_response, meanings
from sdm_maxent.records.columns import Wanted
from sdm_maxent.records.coordinates import convert_each, fit_degrees, is_blank, to_number, to_text
from sdm_maxent.records.fates import placed_at
from sdm_maxent.records.points import WGS84
from sdm_maxent.records.tables import (
    NoTable,
    Row,
    Table,
    collect,
    cut,
    read_sheet,
    read_text,
    text_lines,
)
from sdm_maxent.vectors import gdal_path

Opener = Callable[[str], IO[bytes]]
# The Darwin Core terms that state a date or a place, and those that belong with them.
_WHOLES = (
    ({"eventDate", "year"}, ("month", "day")),
    ({"decimalLongitude", "decimalLatitude"}, ("coordinateUncertaintyInMeters",)),
)


@dataclass(frozen=True)
class _Part:
    """The core of an archive, or an extension."""

    kind: str
    files: list[str]
    separator: str
    header_lines: int
    link: int  # the position of the core's identifier
    terms: dict[str, tuple[int | None, str]]  # each one's position, and its default

    @classmethod
    def of(cls, element: ElementTree.Element, folder: PurePosixPath) -> Self:
        links = [*element.findall("{*}id"), *element.findall("{*}coreid")]
        terms = {}
        for field in element.findall("{*}field"):
            at = int(index) if (index := field.get("index")) else None
            terms[_last_word(field.get("term", ""))] = at, field.get("default", "")
        return cls(
            _last_word(element.get("rowType", "")),
            [str(folder / (file.text or "").strip()) for file in element.findall(".//{*}location")],
            element.get("fieldsTerminatedBy", ",").replace("\\t", "\t")[:1] or ",",
            int(element.get("ignoreHeaderLines") or 0),
            int(links[0].get("index") or 0) if links else 0,
            terms,
        )

    def rows(self, open_file: Opener, terms: list[str]) -> Iterator[tuple[int, str, list[str]]]:
        """Each row's line, its link to the core, and its values of these terms."""
        width = 1 + max([self.link, *(at or 0 for at, _ in self.terms.values())])
        places = [self.terms.get(term, (None, "")) for term in terms]
        for name in self.files:
            with open_file(name) as stream, text_lines(stream) as lines:
                body = islice(lines, self.header_lines, None)
                for number, cells in cut(body, self.separator, width, (), self.header_lines + 1):
                    if any(cells):
                        cells = [*cells, *[""] * (width - len(cells))]
                        values = [(at is not None and cells[at]) or usual for at, usual in places]
                        yield number, cells[self.link], values


def read_described(
    meta: bytes, folder: PurePosixPath, open_file: Opener, wanted: Wanted
) -> Table | None:
    """The occurrences, each with what its event or taxon says. None if there are none."""
    root = ElementTree.fromstring(meta)
    try:
        parts = [
            _Part.of(each, folder)
            for tag in ("core", "extension")
            for each in root.findall(f"{{*}}{tag}")
        ]
    except ValueError as error:
        raise InputError(f"Its meta.xml is damaged ({error}). Download it again.") from error
    occurrences = next((part for part in parts if part.kind == "Occurrence"), None)
    if occurrences is None:
        return None
    core = parts[0]
    header = list(dict.fromkeys([*occurrences.terms, *core.terms]))
    header = [header[at] for at in wanted.needed(header)]
    shared = {} if core is occurrences else _inherited(core, open_file, header)

    def joined() -> Iterator[Row]:
        for number, link, own in occurrences.rows(open_file, header):
            yield number, _filled(header, own, shared[link]) if link in shared else own

    return collect(header, joined(), wanted, "line")


def _inherited(core: _Part, open_file: Opener, terms: list[str]) -> dict[str, list[str]]:
    """Each core row's values. An event takes those that it lacks from the events above it."""
    rows = {
        link: row for _, link, row in core.rows(open_file, [*terms, "eventID", "parentEventID"])
    }
    events = {row[-2] or link: row for link, row in rows.items()}
    found = {}
    for link, row in rows.items():
        values, seen = row[:-2], set()
        while (parent := row[-1]) in events and parent not in seen:
            seen.add(parent)
            row = events[parent]
            values = _filled(terms, values, row[:-2])
        found[link] = values
    return found


def _filled(terms: list[str], own: list[str], others: list[str]) -> list[str]:
    """A row with its blanks filled. Its own date or place takes no part of another."""
    stated = {term for term, value in zip(terms, own, strict=True) if value}
    kept = {term for whole, parts in _WHOLES if stated & whole for term in (*whole, *parts)}
    rows = zip(terms, own, others, strict=True)
    return [value if value or term in kept else other for term, value, other in rows]


def _last_word(uri: str) -> str:
    return re.split("[/#:]", uri)[-1]


VECTORS = {".gpkg", ".shp", ".geojson", ".json", ".geojsonl", ".fgb", ".kml", ".gml", ".gpx"}
TEXTS = {".csv", ".tsv", ".txt", ".tab"}
WORKBOOKS = {".xlsx", ".xlsm"}
UNSUPPORTED = {".xls", ".ods", ".numbers", ".parquet", ".rds", ".rdata", ".tif", ".tiff"}


def read_file(path: Path, wanted: Wanted) -> Table:
    suffix = path.suffix.lower()
    if not path.is_file():
        found = "It is a folder" if path.is_dir() else "There is no such file"
        raise InputError(f"{found}. Give a file of records first, and then the layers.")
    if suffix == ".gz" and Path(path.stem).suffix.lower() not in (*TEXTS, ""):
        raise InputError("Of .gz files, only tables such as .csv.gz are read. Unpack it first.")
    if suffix in UNSUPPORTED:
        raise InputError(
            f"Records cannot be read from a {suffix} file. Give CSV, xlsx, GeoPackage, GeoJSON, "
            "a shapefile or a zip archive. The layers come after the records."
        )
    try:
        if suffix in (".geojson", ".json"):
            return _read_geojson(path)
        if suffix in VECTORS:
            return _read_vector(gdal_path(path))
        if suffix in WORKBOOKS:
            return _read_workbook(path, wanted)
        if suffix in (".zip", ".kmz"):
            return _read_archive(path, wanted)
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as stream:
            return read_text(cast(IO[bytes], stream), wanted)
    except UnicodeError as error:
        raise InputError("It mixes text encodings. Save it again as UTF-8.") from error
    except OSError as error:
        raise InputError(f"It cannot be opened ({error.strerror or error}).") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ParseError,
        DataSourceError,
        DataLayerError,
    ) as error:
        raise InputError(
            f"It is damaged, or not a {suffix} file ({error}). Download or export it again."
        ) from error


def from_frame(frame: pd.DataFrame, row_word: str = "row") -> Table:
    """A data frame as a table, its rows counted from 1."""
    geometry = None
    if isinstance(frame, gpd.GeoDataFrame) and frame.active_geometry_name in frame:
        geometry = frame.geometry
        frame = frame.drop(columns=frame.active_geometry_name)
    columns = [_cells(column) for _, column in frame.items()]
    header = [str(name).strip() for name in frame.columns]
    return Table(header, list(columns), range(1, len(frame) + 1), row_word, geometry)


def _cells(column: pd.Series) -> list[Any]:
    if column.dtype.kind == "M":  # a million Timestamps would take seconds to print
        times = column.dt.tz_localize(None).to_numpy("datetime64[s]")
        return [None if text == "NaT" else text for text in times.astype(str).tolist()]
    cells = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype == object:  # GeoJSON may hold lists
        return [cell if isinstance(cell, Hashable) else str(cell) for cell in cells]
    return cells


def _the_only(kind: str, readers: Iterable[tuple[str, Callable[[], Table]]]) -> Table:
    """The one sheet or member that holds records. To pick among several would lose the rest."""
    tables, refusals = {}, []
    for name, read in readers:
        try:
            tables[name] = read()
        except NoTable as refusal:
            refusals.append(f"In {kind} {name!r}: {refusal}")
    filled = {name: table for name, table in tables.items() if table.rows} or tables
    if len(filled) > 1:
        raise InputError(
            f"More than one {kind} holds records: {', '.join(map(repr, filled))}. Save the one "
            "that you want as a file of its own, or join them in one table."
        )
    if not filled:
        raise InputError(refusals[0] if refusals else f"It has no {kind} with records.")
    return next(iter(filled.values()))


def _read_vector(source: str) -> Table:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # GDAL remarks on versions, measures and repeated ids
        layers = dict(pyogrio.list_layers(source).tolist())
        points = [name for name, kind in layers.items() if "Point" in (kind or "")]
        spatial = [name for name, kind in layers.items() if kind]
        if "waypoints" in points and _read_layer(source, "waypoints").rows:
            points = ["waypoints"]  # a GPS also logs the track that led to them
        names = ["records"] if "records" in points else points or spatial or list(layers)
        return _the_only("layer", ((name, partial(_read_layer, source, name)) for name in names))


def _read_geojson(path: Path) -> Table:
    table = _read_vector(gdal_path(path))
    # GDAL passes over a malformed feature without a word.
    written = len(re.findall(rb'"geometry"\s*:\s*\{', path.read_bytes()))
    if written > len(table.rows):
        raise InputError(
            f"Only {len(table.rows):,} of its {written:,} features are valid GeoJSON. Check that "
            'each has "type": "Feature".'
        )
    return table


def _read_layer(source: str, layer: str) -> Table:
    frame = pyogrio.read_dataframe(source, layer=layer, force_2d=True, fid_as_index=True)
    table = from_frame(frame, "feature")
    if source.lower().rstrip('"').endswith(".gpkg"):
        table.rows = frame.index.tolist()  # the fid that a GIS shows, which skips deleted features
    return table


def _open_archive(path: Path) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(path)
    # zipfile never unpacks more than a member declares, so the directory can be trusted.
    size = sum(member.file_size for member in archive.infolist())
    if size > limits.MAX_ARCHIVE_BYTES:
        archive.close()
        raise InputError(
            f"It unpacks to {size / 2**30:,.1f} GB, past the limit of "
            f"{limits.MAX_ARCHIVE_BYTES / 2**30:,.0f} GB. Download fewer records."
        )
    return archive


def _read_workbook(path: Path, wanted: Wanted) -> Table:
    import openpyxl

    _open_archive(path).close()
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl remarks on styles and extensions that it skips
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        except KeyError as error:
            raise zipfile.BadZipFile(error.args[0]) from error
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs declare too few rows
        return _the_only(
            "sheet", ((sheet.title, partial(read_sheet, sheet.values, wanted)) for sheet in sheets)
        )


def _read_archive(path: Path, wanted: Wanted) -> Table:
    with _open_archive(path) as archive:

        def open_member(name: str) -> IO[bytes]:
            try:
                return archive.open(name)
            except KeyError as error:
                raise InputError(f"It lacks {name!r}, which its meta.xml lists.") from error
            except RuntimeError as error:  # a password, or a compression that zipfile lacks
                raise InputError(f"It cannot be unpacked ({error}). Unpack it first.") from error

        def read(name: str) -> Table:
            if PurePosixPath(name).suffix.lower() in VECTORS:
                return _read_vector(f"/vsizip/{{{path.resolve()}}}/{name}")
            with open_member(name) as stream:
                return read_text(stream, wanted)

        members = [PurePosixPath(name) for name in archive.namelist()]
        # macOS adds a "._" twin to every file, and eBird lists its checklists beside the records.
        members = [m for m in members if m.name[:1] != "." and not m.stem.endswith("_sampling")]
        for meta in [m for m in members if m.name == "meta.xml"][:1]:
            with open_member(str(meta)) as stream:
                table = read_described(stream.read(), meta.parent, open_member, wanted)
            if table:
                return table
        texts = [m for m in members if m.suffix.lower() in TEXTS]
        vectors = [m for m in members if m.suffix.lower() in VECTORS - {".json"}]
        darwin_core = [m for m in texts if m.stem.lower() == "occurrence"]
        names = map(str, darwin_core or vectors or texts)
        return _the_only("file", ((name, partial(read, name)) for name in names))


GAP = -9999


class SwdTable:
    """`points` has each row's line number, species and place; `values` its layers, NaN in gaps."""

    def __init__(self, path: str | PathLike[str], layers: Any = None, crs: Any = None) -> None:
        try:
            table = read_file(Path(path), Wanted(keep=True))
            names = [name for name in table.header[3:] if name]
            if not names or len(set(names)) < len(names) or not table.rows:
                raise InputError(
                    "An SWD file has species, x and y, then one named column for each layer."
                )
            if is_response(kinds := {*meanings(table.columns[0]).values()}) and len(kinds) == 2:
                raise InputError(
                    f"Its first column, {table.header[0]!r}, holds presences and absences, not "
                    "species. Put the presences in one SWD file and the background in another."
                )
            if absent := [name for name in layers or () if name not in names]:
                raise unknown_name("layer column", absent[0], names)
            columns = {name: table.columns[table.header.index(name, 3)] for name in layers or names}
            numbers = {name: _numbers(name, cells, table.rows) for name, cells in columns.items()}
        except InputError as error:
            raise InputError(f"{path}: {error}") from error.__cause__
        self.values = pd.DataFrame(numbers)
        x, y = (convert_each(to_number, cells, float) for cells in table.columns[1:3])
        if "lat" in table.header[1].lower() and "lat" not in table.header[2].lower():
            x, y = y, x
        crs = crs or (WGS84 if fit_degrees(x, y)[~np.isnan(x + y)].all() else None)
        species = convert_each(to_text, table.columns[0], object)
        rows = pd.DataFrame({"row": np.array(table.rows), "species": species})
        self.points = placed_at(rows, x, y, crs)


def is_swd(sources: Any) -> bool:
    """Whether what was given for the layers is one table. An ASCII grid may be named .txt."""
    return len(sources) == 1 and Path(sources[0]).suffix.lower() in TEXTS - {".txt"}


def read_swd(
    samples: str | PathLike[str], background: str | PathLike[str], species: str | None = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Read Maxent's two SWD files as a table for `Maxent.fit`.

    Parameters
    ----------
    samples
        The records: species, x and y, then a column for each layer. -9999 or a blank is a gap.
    background
        The background points, in the same form. Its columns are the layers that are read.
    species
        The species to read, if the samples hold several.

    Returns
    -------
    X : pandas.DataFrame
        The layers' values, with NaN in gaps: every row of the species, then the background.
    y : numpy.ndarray
        1 for a record and 0 for a background point.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     samples, background = (pathlib.Path(folder, name) for name in ("a.csv", "b.csv"))
    ...     _ = samples.write_text("species,x,y,rain\\nnewt,1.5,2.5,900")
    ...     _ = background.write_text("species,x,y,rain\\nbackground,3.5,4.5,-9999")
    ...     X, y = read_swd(samples, background)
    >>> X["rain"].tolist(), y.tolist()
    ([900.0, nan], [1, 0])
    """
    cells = SwdTable(background).values
    records = SwdTable(samples, list(cells))
    names = records.points["species"]
    known = sorted(names.dropna().unique())
    if species is None and len(known) > 1:
        raise InputError(f"{samples} holds {len(known)} species. Choose one: species={known[0]!r}.")
    if species is not None and species not in known:
        raise unknown_name("species", species, known)
    presences = records.values if species is None else records.values[names == species]
    X = pd.concat([presences, cells], ignore_index=True)
    return X, (np.arange(len(X)) < len(presences)).astype(int)


def _numbers(name: str, cells: Any, rows: Any) -> np.ndarray:
    numbers = convert_each(to_number, cells, float)
    for index in np.flatnonzero(np.isnan(numbers)).tolist():
        if not is_blank(cells[index]):
            raise InputError(
                f"line {rows[index]} has {cells[index]!r} under {name}. Give numbers, with {GAP} "
                "or a blank for a gap."
            )
    return np.where(numbers == GAP, np.nan, numbers)
