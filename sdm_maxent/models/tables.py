"""Users' arrays and DataFrames, as rows of values. Columns are matched by name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.limits import HUGE

Labels = dict[str, list[str]]  # for each column of text, its classes in the order of their codes


def columns_of(X: Any) -> dict[str, Any]:
    """A DataFrame's columns by name, or an array's as x0, x1..."""
    if hasattr(X, "columns"):
        columns = {str(name): column for name, column in X.items()}
        if len(columns) < len(X.columns):
            raise InputError("Two columns of X have the same name.")
        return columns
    if hasattr(X, "toarray"):
        raise InputError("X is sparse, and a layer's 0 is a value. Pass X.toarray().")
    array = np.asarray(X)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: layers hold real numbers.")
    if (mask := np.ma.getmask(X)).any():
        array = np.where(
            mask, np.nan, array if array.dtype.kind in "biuf" else array.astype(object)
        )
    if array.ndim != 2:
        raise InputError(
            "X must be a table, with a row for each point and a column for each layer."
        )
    return {f"x{number}": column for number, column in enumerate(array.T)}


def categorical_names(columns: Mapping[str, Any], declared: Iterable[str | int] | None) -> set[str]:
    """The columns declared by name or position, and those of pandas' category type."""
    order = list(columns)
    names = {name for name, column in columns.items() if column.dtype.name == "category"}
    for entry in [declared] if isinstance(declared, str) else () if declared is None else declared:
        if str(entry) in columns:
            names.add(str(entry))
        elif not isinstance(entry, str) and -len(order) <= entry < len(order):
            names.add(order[entry])
        else:
            raise unknown_name("column", str(entry), order)
    return names


def text_labels(columns: Mapping[str, Any], categorical: set[str]) -> Labels:
    labels = {}
    for name in categorical:
        try:
            _numbers(columns[name])
        except (TypeError, ValueError):
            labels[name] = sorted({text for text in _texts(columns[name]) if text is not None})
    return labels


def to_values(columns: Mapping[str, Any], names: Sequence[str], labels: Labels) -> np.ndarray:
    """One row for each name. Infinities and the float32 extremes are gaps, like NaN."""
    values = np.empty((len(names), len(next(iter(columns.values()), ()))))
    for row, name in zip(values, names, strict=True):
        if name in labels:
            codes = {None: np.nan} | {label: code for code, label in enumerate(labels[name])}
            row[:] = [codes.get(text, -1) for text in _texts(columns[name])]
        else:
            try:
                row[:] = _numbers(columns[name])
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"Column {name!r} is not all numbers ({error}). "
                    "If it holds classes, name it in categorical=[...]."
                ) from error
    with np.errstate(invalid="ignore"):  # R writes NA as a signalling NaN
        values[~(np.abs(values) < HUGE)] = np.nan
    return values


def _numbers(column: Any) -> np.ndarray:
    if isinstance(column, np.ndarray) or column.dtype.name.startswith(("int", "float")):
        return np.asarray(column, float)
    return column.astype(object).to_numpy(float, na_value=np.nan)


def _texts(column: Any) -> list[str | None]:
    import pandas as pd

    return [None if pd.isna(entry) else str(entry) for entry in column]
