"""Whether each row is a presence, and which columns of a table of sites are species."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.notes import Answer
from sdm_maxent.records import columns
from sdm_maxent.records.columns import HEADERS, NONE, Role, Wanted
from sdm_maxent.records.coordinates import convert_each, to_number, to_text
from sdm_maxent.records.tables import Table


class Said(IntEnum):
    """What a cell says of a species."""

    NOTHING = 0
    YES = 1
    NO = 2
    COUNT = 3
    DOUBTFUL = 4
    OTHER = 5  # a word that is not understood


def _plain(text: str) -> str:
    return " ".join(columns.words(text))


# Words that are not here draw a question, so no list has to be complete.
_ABSENT = re.compile(
    r"abs$|absen|ausen|abwes|assen[tz]|afwez|frav[aæ]r|franvar|nieobec|nepritom|отсут|excluded"
    r"|un(detected|occupied)|background|bg$|pseudo( ?abs|$)|no[nt]?(det|obs|found|pres|seen)|"
    r"(no[nt]?|nao|pas|nicht|niet) (det|obs|fou|pre|see|re[cg]|enc|tro|vu|gef|vor|beob|aan|cau)"
)
_PRESENT = re.compile(r"pres$|presen[tcz]|detect[ea]|anwes|aanwez|vorhanden|obecn|присут")
_WORDS = {
    Said.YES: "true yes si sim oui ja tak ano kyllä evet да есть 是 有 vrai wahr verdadero "
    "verdadeiro vero found seen observed recorded occupied positive used common irregular rare",
    Said.NO: "false no não non nein nee nej nei nie ne ei нет 否 无 無 faux falsch falso nd "
    "negative unused available",
    Said.DOUBTFUL: "doubtful uncertain unsure dudoso duvidoso douteux dubbio zweifelhaft",
}
_SAID = {_plain(word): said for said, words in _WORDS.items() for word in words.split()}
# A letter means something only beside its opposite: A is "absent" beside P, but "ano" beside N.
_YES_AND_NO = "pa", "yn", "tf", "jn", "sn", "on", "vf", "dn", "+-", "x"
_MOST_WORDS = 8  # a column with more holds remarks or identifiers
_SPARSE = 0.25  # of a species' counts, at least so many are zeros
_MANY_ROWS = 20
_FEWEST_ROWS = 5  # in fewer, any column may have two values
# Names that clear a column of yes and no, and values that clear any column of two words.
_NO_RESPONSE = """sex (is)?(fe)?male adult juvenile breeding flowering fruiting k?folds? verified
    validated native (has)?(photo|image|media|voucher)s? visibility extrude tessellate hemisphere
    aspect"""
_TRAITS = re.compile(
    r"(fe)?males?|[mf]|adult\w*|juv\w*|larv\w*|wet|dry|day|night|spring|summer|autumn|fall|winter"
    r"|(north|south|east|west)(ern)?|low|high|train\w*|test\w*|alive|dead|native|introduced"
    r"|(non.?)?breeding|resident|migrant|confirmed|probable|(un)?verified|historic(al)?|current"
)


def _spells_absence(cell: Any) -> bool:
    """Whether a cell says "absent" itself, and not just "no"."""
    text = _plain(str(cell))
    return bool(_ABSENT.match(text)) and text.count(" ") < 2


def _word(cell: Any) -> Said:
    if not math.isnan(number := to_number(cell)):
        coded = {1: Said.YES, 0: Said.NO, -1: Said.NO}
        return coded.get(int(number) if number % 1 == 0 else 2, Said(Said.COUNT * (number > 0)))
    word = _plain(re.sub(r"^\w+://.*[/#]", "", to_text(cell) or ""))  # a term may be a URI
    if _ABSENT.match(word):
        return Said.NO
    unknown = Said.OTHER if to_text(cell) else Said.NOTHING
    return Said.YES if _PRESENT.match(word) else _SAID.get(word, unknown)


def meanings(cells: Iterable[Any]) -> dict[Any, Said]:
    """What each distinct cell of a column says."""
    said = {cell: _word(cell) for cell in set(cells)}
    short = {cell: str(cell).strip().lower().rstrip(".") for cell in said}
    letters = {cell: text for cell, text in short.items() if re.fullmatch("[a-z+-]", text)}
    if "+" not in letters.values():  # on its own, a dash is a blank
        letters = {cell: text for cell, text in letters.items() if text != "-"}
    if pair := next((pair for pair in _YES_AND_NO if set(letters.values()) <= set(pair)), None):
        said |= {cell: Said.YES if text == pair[0] else Said.NO for cell, text in letters.items()}
    return said


def is_response(said: Collection[Said]) -> bool:
    """Whether these are the answers of a column of ones and zeros, or of counts with zeros."""
    return Said.NO in said and Said.OTHER not in said and bool({Said.YES, Said.COUNT} & {*said})


def _spellings(said: dict[Any, Said], kind: Said) -> list[str]:
    """The texts with this meaning, each once whatever its case."""
    texts = sorted(to_text(cell) or str(cell) for cell, meaning in said.items() if meaning == kind)
    return list({text.casefold(): text for text in texts}.values())


def _rows(said: dict[Any, Said], cells: Sequence[Any]) -> np.ndarray:
    return np.fromiter(map(said.__getitem__, cells), np.int8, len(cells))


def _beside_absences(said: dict[Any, Said]) -> dict[Any, Said]:
    """The one other word in a column of absences can only mean a presence."""
    if is_lone := len(_spellings(said, Said.OTHER)) == 1 and Said.NO in said.values():
        is_lone = not {Said.YES, Said.COUNT} & {*said.values()}
    return {cell: Said.YES if is_lone and it == Said.OTHER else it for cell, it in said.items()}


def _choices(name: str, said: dict[Any, Said]) -> list[Answer]:
    """The ways to read a column as presences and absences."""
    said = _beside_absences(said)
    yes, others = _spellings(said, Said.YES), _spellings(said, Said.OTHER)
    if not others:
        return [Answer("it does", "presence_column", name)]
    groups = [yes + others, yes] if yes else [[word] for word in others] + [others]
    return [
        Answer(
            f"the presences are {' and '.join(map(repr, group))}",
            "presence_column",
            f"{name}={';'.join(group)}",
        )
        for group in groups
    ]


def _read_column(table: Table, at: int, may_ask: bool, present: str = "") -> np.ndarray:
    """What a column of presences says in each row. `present` lists the values that are one."""
    name, said = table.header[at], meanings(table.columns[at])
    if present:
        chosen = {value.strip().casefold() for value in present.split(";")}
        for cell in said:
            if (text := (to_text(cell) or "").casefold()) in chosen:
                said[cell] = Said.YES
            elif text and said[cell] not in (Said.COUNT, Said.DOUBTFUL):
                said[cell] = Said.NO
    said = _beside_absences(said)
    others = _spellings(said, Said.OTHER)
    is_mixed = len(others) > 1 or len({*said.values()} - {Said.NOTHING}) > 1
    if may_ask and is_mixed and 0 < len(others) <= _MOST_WORDS:
        table.ask(
            name,
            f"The column {name!r} has {' and '.join(map(repr, others))}, which may or may not "
            "mean that the species was there.",
            *_choices(name, said),
        )
    return _rows(said, table.columns[at])


def presences(table: Table, wanted: Wanted, may_ask: bool) -> np.ndarray:
    """What each row says: NO, DOUBTFUL, NOTHING at a site that was not surveyed, or else YES."""
    header, is_open = table.header, wanted.presence is None
    may_ask &= is_open
    statuses = columns.matching(header, "occurrencestatus")  # Darwin Core leaves no doubt
    found = {at: _read_column(table, at, may_ask) for at in statuses}
    if is_open:
        found = _marked(table, wanted, may_ask) | found
    elif wanted.presence != NONE:
        at = columns.require(header, str(wanted.presence))
        found[at] = _read_column(table, at, True, wanted.present)

    said = np.full(len(table.rows), Said.YES, np.int8)
    for at, own in found.items():
        said[own == Said.DOUBTFUL] = Said.DOUBTFUL
        kinds = {*np.unique(own).tolist()} - {Said.NOTHING}
        # Among ones and zeros, a blank is a site that was not surveyed.
        is_coded = kinds and kinds <= {Said.YES, Said.NO} and at not in statuses
        if is_coded or (kinds and wanted.role == Role.SURVEY and at not in statuses):
            said[own == Said.NOTHING] = Said.NOTHING
    for own in found.values():
        said[own == Said.NO] = Said.NO
    if is_open:
        for at, own in found.items():
            if at not in statuses:
                _tell_absences(table, at, (own == Said.NO) | (own == said) & (own == Said.NOTHING))
        stated = np.any([own == Said.YES for own in found.values()], axis=0)
        said[_counted_none(table, stated)] = Said.NO
    is_settled = (said != Said.YES).any() or any(at not in statuses for at in found)
    if may_ask and not is_settled:
        _ask_about_responses(table, wanted)
    return said


def _marked(table: Table, wanted: Wanted, may_ask: bool) -> dict[int, np.ndarray]:
    """What the columns say whose names tell of presence or absence."""
    found = {}
    for at in columns.matching(table.header, columns.STATUS):
        cells = table.columns[at]
        is_absent = {cell: bool(_ABSENT.match(_plain(str(cell)))) for cell in set(cells)}
        if any(is_absent.values()):  # its other words may be about anything
            found[at] = _rows(
                {c: Said.NO if no else Said.OTHER for c, no in is_absent.items()}, cells
            )
    for at in columns.matching(table.header, columns.PRESENCE):
        if _means_presence(table.header[at], table.columns[at], wanted.role):
            found[at] = _read_column(table, at, may_ask)
    for at in columns.matching(table.header, columns.ABSENCE):
        said = meanings(table.columns[at])
        is_spelt = any(cell in ("A", "a") or _spells_absence(cell) for cell in said)
        if (absent := _rows(said, table.columns[at]) == (Said.NO if is_spelt else Said.YES)).any():
            found[at] = np.where(absent, Said.NO, Said.OTHER)
    return found


def _means_presence(name: str, cells: Sequence[Any], role: Role) -> bool:
    """PA may be a protected area, pres a pressure, and occurrence a shapefile's occurrenceID."""
    key, said = columns.key(name), meanings(cells)
    if role != Role.SURVEY and (name == "PA" or key == "observed"):  # seen, and not just heard
        return any(cell in ("A", "a") or _spells_absence(cell) for cell in said)
    if key in ("pa", "pres") or (key == "occurrence" and Said.OTHER in said.values()):
        return bool((_rows(said, cells) <= Said.NO).mean() > 0.5)
    return any(said.values())


def _tell_absences(table: Table, at: int, rows: np.ndarray) -> None:
    if rows.any():
        name = table.header[at]
        table.decide(
            name,
            f"The column {name!r} is taken to mark absences, in {rows.sum():,} rows of the file.",
            Answer("it does", "presence_column", name),
            Answer("it does not", "presence_column", NONE),
        )


def _counted_none(table: Table, stated_present: np.ndarray) -> np.ndarray:
    """The rows with a count of 0, unless another column says that the species was there."""
    positions = columns.matching(table.header, columns.COUNT)
    counts = [convert_each(to_number, table.columns[at], float) for at in positions]
    absent = np.zeros(len(table.rows), bool)
    for at, own in zip(positions, counts, strict=True):
        is_zero = (own == 0) & ~np.greater(counts, 0).any(axis=0)
        _tell_absences(table, at, is_zero & ~stated_present)
        if conflicts := (is_zero & stated_present).sum():
            name = table.header[at]
            table.decide(
                name,
                f"{conflicts:,} rows have 0 under {name!r}, but are marked as present. They are "
                "taken as presences that were not counted.",
                Answer("the status is right", "presence_column", NONE),
                Answer("they are absences", "presence_column", name),
            )
        absent |= is_zero & ~stated_present
    return absent


def _ask_about_responses(table: Table, wanted: Wanted) -> None:
    """Ask about the columns that may hold absences, though their names do not say so."""
    also = columns.matching(table.header, f"{columns.PRESENCE} {columns.STATUS}")
    likely: dict[str, dict[Any, Said]] = {}
    possible = likely.copy()
    for name, tally in table.unknown_columns(wanted, also):
        is_telling = bool(columns.matching([name], f"{columns.RESPONSE} {columns.PRESENCE}"))
        if not is_telling and columns.is_download(table.header):
            continue
        if columns.matching([name], _NO_RESPONSE):
            continue
        said = _without_a_stray(tally)
        kinds, is_named = set(said.values()), is_telling or columns.is_species_name(name)
        is_count = is_named and columns.key(name) not in ("pa", "pres")  # not a pressure
        if (
            (is_response(kinds) and (is_count or Said.COUNT not in kinds))
            or (is_named and kinds == {Said.YES, Said.NOTHING})
            or (len(tally) <= _MOST_WORDS and any(map(_spells_absence, tally)))
        ):
            likely[name] = said
        elif _is_two_words(tally) and (is_telling or _may_be_response(name, tally, wanted)):
            (likely if is_telling else possible)[name] = said
    if not (found := likely | possible):
        return
    name, said = next(iter(found.items()))
    values = sorted({to_text(cell) or "nothing" for cell in said})[:4]
    evidence = (
        f"The column {name!r} may tell presences from absences or background points: its rows have "
        f"{' or '.join(values)}."
    )
    answers = _choices(name, said)[:2]
    for other in list(found)[1:4]:
        answers.append(Answer(f"{other!r} does", "presence_column", other))
    every_row = Answer("every row is a presence", "presence_column", NONE)
    answers.insert(len(answers) if likely else 0, every_row)
    if wanted.role == Role.SURVEY:  # the settings describe the records
        evidence, answers = f"{evidence} If it does, name it 'presence'. If not, remove it.", []
    table.ask(name, evidence, *answers)


def _without_a_stray(tally: Counter[str]) -> dict[Any, Said]:
    """What a column's cells say, but for one total, unit or slip among many ones and zeros."""
    said = meanings(tally)
    strays = [cell for cell in said if said[cell] in (Said.COUNT, Said.OTHER)]
    if len(strays) == 1 and tally[strays[0]] == 1 and tally.total() > _MANY_ROWS:
        del said[strays[0]]
    return said


def _is_two_words(tally: Counter[str]) -> bool:
    """Whether nearly every row has one of two short texts: yes and no, in any language."""
    filled = {cell: text.casefold() for cell in tally if (text := to_text(cell))}
    words, rows = set(filled.values()), sum(tally[cell] for cell in filled)
    is_short = all(re.fullmatch(r"\D{1,30}", word) and word.count(" ") < 3 for word in words)
    return len(words) == 2 and is_short and rows >= max(0.9 * tally.total(), _FEWEST_ROWS)


def _may_be_response(name: str, tally: Counter[str], wanted: Wanted) -> bool:
    values = [*filter(None, map(to_text, tally))]
    return not (
        wanted.role == Role.SURVEY
        or (columns.is_descriptive(name) and columns.key(name) != "status")
        or columns.mentions_taxon(name)
        or {"code", "id"} & {*columns.words(name)}
        or all(_TRAITS.fullmatch(value.lower()) for value in values)
        or all(map(columns.TWO_NAMES.match, values))
    )


def species_by_column(table: Table, wanted: Wanted) -> dict[str, np.ndarray]:
    """For a table of sites with a column for each species, what each says. Otherwise empty."""
    header = table.header
    taken = None, *columns.matching(header, columns.SPECIES), *wanted.held_axes(header)
    positions = {n: at for n in wanted.modelled if (at := columns.named(header, n)) not in taken}
    if not positions and (wanted.species == HEADERS or wanted.may_be_wide(header)):
        positions = {name: header.index(name) for name in _species_headers(table, wanted)}
    found = {}
    for name, at in positions.items():
        cells = table.columns[at or 0]
        found[name] = _rows(_beside_absences(meanings(cells)), cells)
        for odd in np.flatnonzero(found[name] == Said.OTHER)[:1]:
            raise InputError(
                f"{table.place(odd)} has {cells[odd]!r} under {name}. Use 1 for present, 0 for "
                "absent, or leave it blank."
            )
    return found


def _species_headers(table: Table, wanted: Wanted) -> list[str]:
    """The columns that are species: by their names, by the user's word, or pending a question."""
    coded, sparse, others = list[str](), list[str](), list[str]()
    for name, tally in table.unknown_columns(wanted, columns.matching(table.header, "spp?")):
        last_word = "".join(columns.words(name)[-1:])  # an Island fox is no island
        if columns.matching([name], _NO_RESPONSE) or columns.is_descriptive(last_word):
            continue
        said = _without_a_stray(tally)
        kinds = set(said.values())
        unseen = sum(tally[cell] for cell in said if said[cell] == Said.NO or not cell)
        if Said.OTHER in kinds or any(to_number(cell) % 1 > 0 for cell in said):
            is_typed = columns.is_species_name(name) and {Said.YES, Said.NO} <= kinds
            others += [name] * is_typed  # with a slip of the pen, or in per cent
        elif Said.COUNT in kinds:
            is_sparse = Said.NO in kinds and unseen >= _SPARSE * tally.total()
            (sparse if is_sparse else others).extend([name] * bool(unseen))
        elif kinds != {Said.NOTHING}:
            (coded if Said.YES in kinds and len(kinds) > 1 else others).append(name)
    named = {name for name in (*coded, *sparse, *others) if columns.is_species_name(name)}
    likely = {*named, *coded, *sparse}
    is_plain = (
        len(coded) > 1 and len(named) > len(likely) / 2 and all(map(columns.is_worded, likely))
    )
    found = likely if coded[1:] else {*likely, *others}
    chosen = [name for name in table.header if name in found]
    listed = ", ".join(map(repr, chosen[:3])) + (f" and {len(chosen) - 3} more" * (len(chosen) > 3))
    each = Answer("each is a species", "species_column", HEADERS)
    single = Answer("all rows are of one species", "species_column", NONE)
    if wanted.species == HEADERS and not chosen:
        raise InputError("No column holds ones and zeros, or counts, of a species.")
    if wanted.species == HEADERS or is_plain:
        table.decide(chosen[0], f"The columns {listed} are each taken as a species.", each, single)
    elif (
        wanted.role == Role.RECORDS
        and not wanted.presence
        and (coded or sparse)
        and len(likely) > 1
    ):
        table.ask(
            chosen[0],
            f"The columns {listed} may each tell where one species was found.",
            each,
            Answer(f"only {chosen[0]!r} does", "presence_column", chosen[0]),
            Answer("every row is a presence", "presence_column", NONE),
        )
    else:
        return []
    return chosen
