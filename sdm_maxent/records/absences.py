"""Telling the absences in a table of records from its presences."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from sdm_maxent.records import columns
from sdm_maxent.records.coordinates import convert_each, to_number, to_text
from sdm_maxent.records.tables import Table

_ABSENT = re.compile(
    r"abs|ausen|abwes|assen|afwez|excluded|undetected|no[nt]?[ _-]?(det|obs|fou|pre|see|rec)"
)
_YES = {"1", "true", "t", "yes", "y", "p", "x", "+", "si", "sí", "sim", "oui", "ja", "vrai", "wahr"}
_NO = {"0", "-1", "false", "f", "no", "n", "a", "não", "non", "nein", "faux", "falsch", "falso"}


def _says_absent(cell: Any) -> bool:
    return bool(_ABSENT.match(str(cell).strip().lower()))


def _answer(cell: Any) -> str:
    """What a cell of a presence column says: yes, no, nothing, or something else."""
    number = to_number(cell)
    word = (to_text(cell if math.isnan(number) else number) or "").lower().rstrip(".")
    if word in _NO or _ABSENT.match(word):
        return "no"
    if word in _YES or word.startswith(("pres", "detected")):
        return "yes"
    return "other" if math.isnan(number) and word else "number" if word else ""


def _is_namesake(name: str, said: np.ndarray) -> bool:
    """Whether a column may be a pressure, or what a shapefile leaves of occurrenceID."""
    return name in ("pa", "pres") or (name == "occurrence" and "other" in said)


def marked_absent(table: Table) -> np.ndarray:
    """The rows that any column marks as absences."""
    absent = np.zeros(len(table.rows), dtype=bool)

    def answers(names: str) -> Iterable[tuple[str, np.ndarray]]:
        for at in columns.matching(table.header, names):
            yield columns.key(table.header[at]), convert_each(_answer, table.columns[at], object)

    for at in columns.matching(table.header, columns.STATUS):
        absent |= convert_each(_says_absent, table.columns[at], bool)
    for _, said in answers("occurrencestatus"):
        absent |= said == "no"
    for name, said in answers(columns.PRESENCE):
        if set(said) <= {"yes", "no", ""} and set(said) != {""}:
            absent |= said != "yes"  # among ones and zeros, a blank is a site not surveyed
        elif np.isin(said, ("yes", "no")).mean() > 0.5 or not _is_namesake(name, said):
            absent |= said == "no"
    for _, said in answers(columns.ABSENCE):
        absent |= said == "yes"
    for at in columns.matching(table.header, columns.COUNT):
        absent |= convert_each(to_number, table.columns[at], float) == 0
    return absent
