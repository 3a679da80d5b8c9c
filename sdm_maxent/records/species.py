"""Which species each row of a table is of."""

import re
from collections import Counter
from typing import Any

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.records import columns
from sdm_maxent.records.columns import NONE, Wanted
from sdm_maxent.records.coordinates import convert_each, to_text
from sdm_maxent.records.tables import Table

_TWO_NAMES = re.compile(r"[A-Z][a-zë]{2,}[ _][a-zë-]{3,}")  # Bufo bufo, or Glass frog
# Words in a column's name that speak for its holding species, and against.
_FOR = re.compile(r"spp?|spec\w*|tax[oa]\w*|name|nom(bre|e)?|organism|animal|bird|plant|alpha|aou")
_AGAINST = re.compile(
    r"site|loc\w*|place|plot|station|area|park|reserve|region|country|county|state\w*|province|"
    r"habitat|veg\w*|\w*cover|land\w*|soil|substrate|notes?|remarks?|comments?|descr\w*|source|"
    r"method|protocol|basis|type|status|stage|behaviou?r|observer|collector|recorde[dr]|user|by|"
    r"author\w*|project|survey|dataset|file|layer|vessel|campaign|weather|specimen|rank|individual"
)


def species_column(table: Table, wanted: Wanted, ask: bool) -> int | None:
    """With `ask`, refuse to make one species of rows that an unknown column may tell apart."""
    if wanted.species is not None:
        return None if wanted.species == NONE else columns.require(table.header, wanted.species)
    at = table.first_filled(columns.SPECIES)
    if at is None and ask:
        for name, tally in table.unknown_columns(wanted):
            if names := _species_among(name, tally):
                raise InputError(
                    f"No column is named as the species, but {name!r} has values such as "
                    f'{names[0]!r} and {names[1]!r}. If these are species, give --species-column "'
                    f'{name}". If all rows are of one species, give --species-column none.'
                )
    return at


def species_names(table: Table, at: int | None, default: str) -> np.ndarray:
    if at is None:
        return np.full(len(table.rows), default, dtype=object)
    names = convert_each(_name, table.columns[at], object)
    genus_at = table.first_filled(columns.GENUS)
    if genus_at is not None and genus_at != at:
        # Beside a genus column, "alba" alone would merge Salix alba with Quercus alba.
        for index, (genus, name) in enumerate(zip(table.columns[genus_at], names, strict=True)):
            if name and name[0].islower() and (genus := to_text(genus)):
                is_whole = name.startswith(genus.lower()) and name != genus.lower()
                names[index] = name if is_whole else f"{genus} {name}"
    return names


def _name(cell: Any) -> str | None:
    """A species name. A row of totals or a ruled line under the table has none."""
    name = to_text(cell)
    return None if name is None or re.fullmatch(r"(?i)[-=`_ ]*|(grand )?totals?:?", name) else name


def _species_among(column: str, tally: Counter[str]) -> list[str]:
    """A column's values, if they look like several species with several records each."""
    names = list(dict.fromkeys(filter(None, (_name(cell) for cell, _ in tally.most_common()))))
    filled = sum(count for cell, count in tally.items() if _name(cell))
    words = columns.words(column)
    if not 2 <= len(names) <= filled / 2 or any(map(_AGAINST.fullmatch, words)):
        return []
    looks = re.compile(r"\D{3,}$") if any(map(_FOR.fullmatch, words)) else _TWO_NAMES
    return names if sum(bool(looks.match(name)) for name in names) >= 0.8 * len(names) else []
