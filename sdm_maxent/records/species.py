"""Which species each row of a table is of."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from sdm_maxent.notes import Answer
from sdm_maxent.records import columns
from sdm_maxent.records.absences import is_response, meanings
from sdm_maxent.records.columns import BINOMIAL, NONE, TWO_NAMES, Role, Wanted
from sdm_maxent.records.coordinates import convert_each, to_text
from sdm_maxent.records.tables import Table

_NAME = re.compile(r"([A-Z][a-zë]+) (?:\([A-Z][a-z]+\) )?([a-zë][a-zë-]{2,})(?: (.+))?")
_RANK = re.compile(r"(subsp|ssp|var|subvar|forma|f)\.? [a-z]")
_AUTHOR = re.compile(r"\(?((d[aeiu]|de[lnr]|v[ao]n|l[ae]|ter) |d')*[^\W\d_a-z]")
# Hybrids, groups and open names are not the species of their first two words.
_OTHER_TAXON = re.compile(
    r"(?i)[\u00d7/\[]| x |\b(spp?|cf|aff|agg|complex|group|hybrid|type|clade|lineage|s\. ?l)\b"
)
_LATIN = re.compile(r".*(a|ae|us|um|is|i|[ae]ns|or|x|es|ops|ys|o[ns])")
_ONLY_LATIN = re.compile(r".*(ae|us|um|[^r]is|i|[ae]ns|minor|major)")  # not Spanish, say


class _Same(IntEnum):
    """Whether a longer name is of the species that its first two words name."""

    NO = 0
    MAYBE = 1
    YES = 2


def species_column(table: Table, wanted: Wanted, may_ask: bool) -> int | None:
    """The column of the species' names. Ask before pooling rows that another may tell apart."""
    if wanted.species is not None:
        return None if wanted.species == NONE else columns.require(table.header, wanted.species)
    at = table.first_filled(columns.SPECIES)
    if at is None or at == columns.named(table.header, wanted.presence or ""):
        if may_ask:
            _ask_about_names(table, wanted)
        return None
    name, distinct = table.header[at], set(table.columns[at])
    if may_ask and not wanted.presence and is_response({*meanings(distinct).values()}):
        table.ask(
            name,
            f"The column {name!r} holds what look like presences and absences, not names.",
            Answer("they are", "presence_column", name),
            Answer("they stand for species", "species_column", name),
        )
    is_coded = all((to_text(cell) or "0").isdigit() for cell in distinct)
    if is_coded or columns.matching([name], columns.SPECIES_CODE):
        at = _names_for_codes(table, at)
    if not columns.is_standard(name := table.header[at]):
        taken = Answer("it is", "species_column", name)
        table.decide(name, f"The column {name!r} is taken as the species.", taken)
    return at


def _names_for_codes(table: Table, codes_at: int) -> int:
    """A column with exactly one name for each code, or else the codes' own."""
    codes = table.columns[codes_at]
    known = columns.matching(table.header, columns.SPECIES)
    for at in (*known, *range(len(table.header))):
        names = [_name(cell) or "" for cell in set(table.columns[at])]
        is_named = all(map(TWO_NAMES.match, names)) and not columns.is_descriptive(table.header[at])
        is_named |= at in known and all(name[:1].isalpha() for name in names)
        pairs = {*zip(codes, table.columns[at], strict=True)} if is_named and at != codes_at else ()
        if len(pairs) == len(names) == len(set(codes)):
            return at
    return codes_at


def _ask_about_names(table: Table, wanted: Wanted) -> None:
    for column, tally in table.unknown_columns(wanted):
        if names := _species_among(column, tally):
            evidence = (
                f"No column is named as the species, but {column!r} has values such as "
                f"{names[0]!r} and {names[1]!r}."
            )
            if wanted.role == Role.SURVEY:  # the settings describe the records
                return table.ask(column, f"{evidence} Name it 'species', or remove it.")
            return table.ask(
                column,
                evidence,
                Answer("these are species", "species_column", column),
                Answer("all rows are of one species", "species_column", NONE),
            )


def _species_among(column: str, tally: Counter[str]) -> list[str]:
    """A column's values, if they look like several species with several records each."""
    names = list(dict.fromkeys(filter(None, (_name(cell) for cell, _ in tally.most_common()))))
    filled = sum(count for cell, count in tally.items() if _name(cell))
    if not 2 <= len(names) <= filled / 2 or columns.is_descriptive(column):
        return []
    looks = re.compile(r"\D{3,}$") if columns.mentions_taxon(column) else TWO_NAMES
    return names if sum(bool(looks.match(name)) for name in names) >= 0.8 * len(names) else []


def species_names(table: Table, at: int, wanted: Wanted, as_typed: bool) -> np.ndarray:
    """Each row's species. Unless `as_typed`, the spellings of one species become one name."""
    names = convert_each(_name, table.columns[at], object)
    genus_at = table.first_filled(columns.GENUS)
    if genus_at is not None and genus_at != at:
        # Beside a genus column, "alba" alone would merge Salix alba with Quercus alba.
        for index, (genus, name) in enumerate(zip(table.columns[genus_at], names, strict=True)):
            if name and name[0].islower() and (genus := to_text(genus)):
                is_whole = name.startswith(genus.lower()) and name != genus.lower()
                names[index] = name if is_whole else f"{genus} {name}"
    if as_typed:
        return names
    joined = _joined(table, table.header[at], sorted({*names} - {None}), wanted)
    return np.fromiter(map(joined.get, names, names), object, len(names)) if joined else names


def _name(cell: Any) -> str | None:
    """A species name. A row of totals or a ruled line under the table has none."""
    name = to_text(cell)
    return None if name is None or re.fullmatch(r"(?i)[-=`_ ]*|(grand )?totals?:?", name) else name


def _joined(table: Table, column: str, names: Sequence[str], wanted: Wanted) -> dict[str, str]:
    """The one name for those that differ only by case, underscores, an author or a subspecies."""
    spaced = {name: name.replace("_", " ") for name in names}
    parts = {name: _NAME.fullmatch(text) for name, text in spaced.items()}
    has_authors = any(found and _is_cited(found[3] or "") for found in parts.values())
    is_scientific = has_authors or bool(columns.matching([column], columns.SCIENTIFIC))
    groups: dict[str, dict[str, _Same]] = defaultdict(dict)
    for name, found in parts.items():
        same = _Same.NO
        if found and not columns.matching([column], columns.VERNACULAR):
            same = _same_species(found, is_scientific)
        if found and same:
            spaced[name] = f"{found[1]} {found[2]}"
        # Short codes may differ by their case alone.
        groups[spaced[name].casefold() if len(name) > 3 else name][name] = same
    joined, unsure = dict[str, str](), list[list[str]]()
    for group in (group for group in groups.values() if len(group) > 1):
        best = min(map(spaced.__getitem__, group), key=lambda it: (it != it.capitalize(), it))
        joined |= {name: best for name in group if name != best}
        unsure += [list(group)] if _Same.MAYBE in group.values() else []
    apart = Answer("they are different species", "species_column", column)
    together = Answer("they are one species", "species_column", f"{column}={BINOMIAL}")
    if unsure and not wanted.binomials and wanted.role == Role.RECORDS:
        evidence = f"{unsure[0][0]!r} and {unsure[0][1]!r} may be names of one species."
        table.ask(column, evidence, together, apart)
    elif joined:
        name, best = next(iter(joined.items()))
        more = f", and likewise for {len(joined) - 1:,} more" * (len(joined) > 1)
        evidence = f"Under {column!r}, {name!r} is taken as {best!r}{more}."
        table.decide(column, evidence, together, apart)
    return joined


def is_same_species(one: str, other: str) -> bool:
    """Whether two names differ only by case, punctuation, an author or a subspecies."""
    keys = set()
    for name in (one, other):
        found = _NAME.fullmatch(name.replace("_", " "))
        is_longer = found and _same_species(found, is_scientific=False) == _Same.YES
        keys.add(columns.key(found[1] + found[2] if found and is_longer else name) or name)
    return len(keys) == 1


def _is_cited(rest: str) -> bool:
    """Whether what follows a binomial has a rank, or an author with a year or an abbreviation."""
    after = re.sub(r"^[a-zë-]{4,} ", "", rest)
    return bool(_RANK.match(rest) or (_AUTHOR.match(after) and re.search(r"[.&]|\d{4}", after)))


def _same_species(name: re.Match[str], is_scientific: bool) -> _Same:
    """A third word may be a subspecies, or the newt and the grebe of "Great crested"."""
    genus, epithet, rest = name.groups("")
    if _OTHER_TAXON.search(f"{epithet} {rest}"):
        return _Same.NO
    if not rest or _is_cited(rest):
        return _Same.YES
    third = rest.split()[0]
    latin = [
        bool(_LATIN.fullmatch(word)) or [genus.lower(), epithet, third].count(word) > 1
        for word in (epithet, third)
    ]
    if third.islower() and not _AUTHOR.match(rest):
        is_sure = all(latin) and (
            epithet == third or any(map(_ONLY_LATIN.fullmatch, (epithet, third)))
        )
        is_possible = third.isalpha() and any(latin)
    else:  # an author with no year, or a place
        is_sure, is_possible = False, bool(_AUTHOR.match(rest)) and (len(rest) > 2 or rest == "L")
        is_possible &= latin[0] or is_scientific
    return _Same.YES if is_sure or (is_possible and is_scientific) else _Same(is_possible)
