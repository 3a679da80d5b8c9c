"""Cells as people type them: blanks, decimal commas, thousands, degrees and minutes."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from numbers import Number
from typing import Any

import numpy as np

# What R, databases, spreadsheets and people write for "no value".
_BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", "?"}
_MINUS_SIGNS = str.maketrans("\u2212\u2010\u2013\u2014", "----")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
    " ": re.compile(r"[-+]?[1-9]\d{0,2}([ '\u2019]\d{3})+([.,]\d+)?"),
}
_PLAIN = re.compile(r"-?[0-9]{1,20}(\.[0-9]*)?")
_PART = r"\d+(?:[.,]\d+)?"
_TICKS = "'\"`\u2018\u2019\u201c\u201d\u2032\u0301"
# Unicode normalisation has made the ordinal sign an "o", and an acute accent a combining one.
_ANGLE = re.compile(
    rf"""(?P<before>[NSEWnsew])?\ ?(?P<sign>[-+])?\ ?
    (?P<degrees>{_PART})(?:o|\ ?(?:°|\u030a|deg|d|\*|:))?
    (?:\ ?(?<!\d)(?P<minutes>{_PART})(?:\ ?(?:[{_TICKS}:]|min|(?P<lettered>m)))?
        (?:\ ?(?<!\d)(?P<seconds>{_PART})(?:[ {_TICKS}]*|\ ?sec)(?(lettered)s?))?
    )?\ ?(?P<after>[NSEWnsew])?""",
    re.VERBOSE,
)


def is_blank(cell: Any) -> bool:
    return cell is None or str(cell).strip().lower() in _BLANKS


def tidy(text: str) -> str:
    """Plain digits, signs and spaces in place of their typographic forms."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_MINUS_SIGNS)
    return " ".join(text.split())


def thousands_mark(cells: Iterable[Any], likely: str = "") -> str:
    """The comma or point that groups thousands in these cells, or "" if neither does.

    One value such as 1,234 cannot say, but its neighbours can: 4,528,421 settles it one way and
    12,5 the other. Where none does, the mark is `likely`.
    """
    texts = [cell for cell in cells if isinstance(cell, str)]
    for mark in ",.":
        proven = mark == likely
        seen = False
        for text in (tidy(text) for text in texts if mark in text):
            if _GROUPED[mark].fullmatch(text):
                seen = True
                proven |= text.count(",") + text.count(".") > 1
            elif not math.isnan(to_number(text)):
                break
        else:
            if seen and proven:
                return mark
    return ""


def could_be_thousands(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_GROUPED[","].fullmatch(tidy(cell)))


def to_number(cell: Any, thousands: str = "") -> float:
    """The cell's value, or NaN if it holds no finite number."""
    if isinstance(cell, str):
        cell = tidy(cell)
        if thousands:
            cell = cell.replace(thousands, "")
        if _GROUPED[" "].fullmatch(cell):
            cell = re.sub("[ '\u2019]", "", cell)
        cell = cell.replace(",", ".").replace("_", " ")  # float() would read 38_09 as 3809
    elif not isinstance(cell, Number):
        return math.nan
    try:
        value = float(cell)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def to_coordinate(cell: Any, thousands: str = "") -> tuple[float, str]:
    """A number, or an angle such as 8°36'23"W, as its signed value and its hemisphere letter."""
    value = to_number(cell, thousands)
    if not math.isnan(value) or not isinstance(cell, str):
        return value, ""
    angle = _ANGLE.fullmatch(tidy(cell))
    if not angle or (angle["before"] and angle["after"]):
        return math.nan, ""
    parts = [part for part in angle.group("degrees", "minutes", "seconds") if part]
    values = [to_number(part, thousands) for part in parts]
    letter = (angle["before"] or angle["after"] or "").upper()
    if (
        not all(part.isdigit() for part in parts[:-1])
        or any(value > 60 for value in values[1:])  # 60 itself comes of rounding
        or (angle["sign"] == "-" and letter in ("N", "E"))
    ):
        return math.nan, ""
    size = sum(value / 60**place for place, value in enumerate(values))
    return (-size if angle["sign"] == "-" or letter in ("S", "W") else size), letter


def to_coordinates(cells: Sequence[Any], thousands: str = "") -> tuple[np.ndarray, np.ndarray]:
    """`to_coordinate` for a column."""
    is_plain = _PLAIN.fullmatch if thousands != "." else lambda _: False
    # Nearly every cell is plain, so those are read quickly first.
    quick = (float(cell) if type(cell) is str and is_plain(cell) else math.nan for cell in cells)
    values, letters = np.fromiter(quick, float, len(cells)), np.zeros(len(cells), dtype="U1")
    for index in np.flatnonzero(np.isnan(values)).tolist():
        values[index], letters[index] = to_coordinate(cells[index], thousands)
    return values, letters


def to_metres(cell: Any, thousands: str = "", unit: float = 1.0) -> float:
    """A distance such as 30, "30 m" or "±2 km"; a bare number is in `unit` metres."""
    if isinstance(cell, str) and (
        typed := re.fullmatch(r"[±~<>]?\s*(.*?)\s*(k?m)?", tidy(cell).lower())
    ):
        cell, unit = typed[1], {"m": 1.0, "km": 1000.0}.get(typed[2], unit)
    metres = to_number(cell, thousands) * unit
    return metres if metres >= 0 else math.nan


def fit_degrees(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which points could be a longitude (to 360, as ocean data have it) and a latitude."""
    return (x >= -180) & (x <= 360) & (np.abs(y) <= 90)


def convert_each(convert: Callable[[Any], Any], cells: Sequence[Any], dtype: type) -> np.ndarray:
    """Convert a column whose values repeat, each distinct value once."""
    return np.fromiter(map(lru_cache(2**16, typed=True)(convert), cells), dtype, len(cells))


def to_text(cell: Any) -> str | None:
    """The cell as text with plain spaces and composed accents, or None if it is blank."""
    if is_blank(cell):
        return None
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # a code that a spreadsheet or pandas took for a number
    text = " ".join(unicodedata.normalize("NFC", str(cell)).replace("\u200b", "").split())
    return cell if text == cell else text
