"""Maxent's samples-with-data (SWD) tables: species, x and y, then a column for each layer."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.records.absences import is_response, meanings
from sdm_maxent.records.columns import Wanted
from sdm_maxent.records.coordinates import convert_each, fit_degrees, is_blank, to_number, to_text
from sdm_maxent.records.fates import placed_at
from sdm_maxent.records.formats import TEXTS, read_file
from sdm_maxent.records.points import WGS84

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
