"""Which species each row of a table is of, and whether it was present."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.records import columns
from sdm_maxent.records.columns import NONE, Role, Wanted
from sdm_maxent.records.coordinates import convert_each, to_number, to_text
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


_ABSENT = re.compile(
    r"abs|ausen|abwes|assen|afwez|excluded|undetected|no[nt]?[ _-]?(det|obs|fou|pre|see|rec)"
    r"|background|bg$|pseudo"
)
_YES = {"1", "true", "t", "yes", "y", "p", "x", "+", "si", "sí", "sim", "oui", "ja", "vrai", "wahr"}
_NO = {"0", "-1", "false", "f", "no", "n", "a", "não", "non", "nein", "faux", "falsch", "falso"}
# Names that make any yes/no column look like a response, and that clear a 0/1 column of it.
_RESPONSE = "class resp(onse)?(var)? label target outcome case used? found seen occupied occupancy"
_NO_RESPONSE = """sex (is)?(fe)?male adult juvenile breeding k?folds? verified validated native
    (has)?(photo|image|media|voucher)s? visibility extrude tessellate"""


def marked_absent(table: Table, wanted: Wanted, ask: bool) -> np.ndarray:
    """The rows that any column marks as absences. With `ask`, refuse a column that might."""
    absent = np.zeros(len(table.rows), dtype=bool)
    is_settled = wanted.presence is not None
    for at, rows in _markers(table, wanted):
        name = table.header[at]
        if rows.any() and wanted.presence is None and not columns.is_standard(name):
            table.notes.append(
                f"The column {name!r} is taken to mark absences, in {rows.sum():,} rows of the "
                "file. If it does not, give --presence-column none."
            )
        absent |= rows
        is_settled |= bool(rows.any()) or bool(columns.matching([name], columns.PRESENCE))
    if ask and not is_settled and not columns.is_download(table.header):
        _refuse_responses(table, wanted)
    return absent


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


def _not_present(said: np.ndarray) -> np.ndarray:
    """Among ones and zeros, a blank is a site not surveyed."""
    is_binary = set(said) <= {"yes", "no", ""} and set(said) != {""}
    return said != "yes" if is_binary else said == "no"


def _markers(table: Table, wanted: Wanted) -> Iterator[tuple[int, np.ndarray]]:
    """Each column that tells of absence, and the rows that it marks."""

    def answers(names: str) -> Iterator[tuple[int, np.ndarray]]:
        for at in columns.matching(table.header, names):
            yield at, convert_each(_answer, table.columns[at], object)

    for at, said in answers("occurrencestatus"):  # Darwin Core leaves no doubt
        yield at, said == "no"
    if wanted.presence not in (None, NONE):
        at = columns.require(table.header, str(wanted.presence))
        yield at, _not_present(convert_each(_answer, table.columns[at], object))
    if wanted.presence is not None:
        return
    for at in columns.matching(table.header, columns.STATUS):
        yield at, convert_each(_says_absent, table.columns[at], bool)
    for at, said in answers(columns.PRESENCE):
        if not _is_namesake(table.header[at], said) and not _is_in_doubt(table, at, wanted):
            yield at, _not_present(said)
    for at, said in answers(columns.ABSENCE):
        yield at, said == "yes"
    for at in columns.matching(table.header, columns.COUNT):
        yield at, convert_each(to_number, table.columns[at], float) == 0


def _is_namesake(name: str, said: np.ndarray) -> bool:
    """Whether a column is a pressure, or what a shapefile leaves of occurrenceID."""
    key = columns.key(name)
    is_other = key in ("pa", "pres") or (key == "occurrence" and "other" in said)
    return is_other and np.isin(said, ("yes", "no", "")).mean() <= 0.5


def _is_in_doubt(table: Table, at: int, wanted: Wanted) -> bool:
    """PA may be a protected area, and observed may mean seen and not just heard."""
    name = table.header[at]
    if wanted.role == Role.SURVEY or (name != "PA" and columns.key(name) != "observed"):
        return False
    return not any(cell in ("A", "a") or _says_absent(cell) for cell in set(table.columns[at]))


def _refuse_responses(table: Table, wanted: Wanted) -> None:
    also = columns.matching(table.header, columns.PRESENCE)
    for name, tally in table.unknown_columns(wanted, also):
        said = {cell: _answer(cell) for cell in tally}
        answers = set(said.values())
        if not {"yes"} < answers <= {"yes", "no", ""} or columns.matching([name], _NO_RESPONSE):
            continue
        noes = [cell for cell in tally if said[cell] == "no"]
        is_coded = all(re.fullmatch(r" *0([.,]0*)? *", no) or _says_absent(no) for no in noes)
        if (noes and is_coded) or columns.matching([name], f"{_RESPONSE} {columns.PRESENCE}"):
            count = sum(tally[cell] for cell in tally if said[cell] != "yes")
            raise InputError(
                f"The column {name!r} may tell presences from absences or background points: "
                f"{count:,} of {len(table.rows):,} rows have {noes[0] if noes else 'nothing'} "
                f'there. If it does, give --presence-column "{name}". If every row is a presence, '
                "give --presence-column none."
            )
