"""Darwin Core archives, whose meta.xml names the columns and says how the files are joined."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, Self
from xml.etree import ElementTree

from sdm_maxent.errors import InputError
from sdm_maxent.records.columns import Wanted
from sdm_maxent.records.tables import Row, Table, collect, cut, text_lines

Opener = Callable[[str], IO[bytes]]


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
            yield number, _filled(own, shared[link]) if link in shared else own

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
            values = _filled(values, row[:-2])
        found[link] = values
    return found


def _filled(own: list[str], others: list[str]) -> list[str]:
    return [value or other for value, other in zip(own, others, strict=True)]


def _last_word(uri: str) -> str:
    return re.split("[/#:]", uri)[-1]
