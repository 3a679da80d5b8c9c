"""Finding the table in a text file or a worksheet, and cutting it into columns."""

import csv
import io
import math
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter
from typing import IO, Any

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.files import encoding_of
from sdm_maxent.notes import Answer, Decision, ask
from sdm_maxent.progress import track
from sdm_maxent.records.columns import SPECIES, Role, Wanted, is_download, matching
from sdm_maxent.records.coordinates import is_blank, to_coordinate, to_number

SEPARATORS = "\t;,| "
HEAD_ROWS = 100  # how far down the header may be
_BLOCK_BYTES = 2**20
_BATCH_ROWS = 500  # few enough to stay in the processor's cache
_MOST_DISTINCT = 50_000  # values of one column that are remembered
_MOST_TALLIED = 5000
_WORD = re.compile(r"[^\W\d]{3}")

Row = tuple[int, Sequence[Any]]
AS_READ = Answer("the file means what it says", "", "")  # for what no setting would say


class NoTable(InputError):
    """No header with coordinates: normal in a sheet of notes or an archive's README."""


@dataclass
class Table:
    """Columns of cells as the source had them, and where each row can be found in it."""

    header: list[str]
    columns: list[Sequence[Any]]
    rows: Sequence[int]
    row_word: str = "line"
    geometry: Any = None  # a GeoSeries, where the source has one
    tallies: dict[str, Counter[Any]] = field(default_factory=dict)  # of the columns not held
    notes: list[str] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    label: str = ""  # what the user calls the source

    def decide(
        self,
        subject: str,
        evidence: str,
        taken: Answer = AS_READ,
        *others: Answer,
        topic: str = "columns",
    ) -> None:
        """Keep and tell what was decided."""
        self.decisions.append(Decision(topic, subject, evidence, taken, others))
        self.notes.append(str(self.decisions[-1]))

    def ask(self, subject: str, evidence: str, *answers: Answer, topic: str = "columns") -> None:
        ask(Decision(topic, subject, f"{self.label}: {evidence}", others=answers))

    def place(self, index: int) -> str:
        return f"{self.row_word.capitalize()} {self.rows[index]}"

    def first_filled(self, names: str) -> int | None:
        """The best-named column that has any value, else the best-named."""
        found = matching(self.header, names)
        filled = (at for at in found if not all(map(is_blank, self.columns[at])))
        return next(filled, found[0] if found else None)

    def unknown_columns(
        self, wanted: Wanted, also: Collection[int] = ()
    ) -> Iterator[tuple[str, Counter[str]]]:
        """Each column that nothing accounts for, with how often each text stands in it."""
        known = wanted.known(self.header) - set(also)
        if self.geometry is None:
            known |= wanted.held_axes(self.header)
        held = (
            (name, _tally(cells))
            for at, (name, cells) in enumerate(zip(self.header, self.columns, strict=True))
            if at not in known
        )
        for name, tally in chain(held, self.tallies.items()):
            texts: Counter[str] = Counter()
            for cell, count in tally.items():
                texts["" if cell is None else str(cell)] += count
            if name:
                yield name, texts


def _tally(cells: Sequence[Any]) -> Counter[Any]:
    tally: Counter[Any] = Counter()
    for start in range(0, len(cells), _MOST_TALLIED):
        if len(tally) < _MOST_TALLIED:
            tally.update(cells[start : start + _MOST_TALLIED])
    return tally


@dataclass(frozen=True)
class _Header:
    names: list[str]
    start: int  # how many rows come before the first record
    by_order: str = ""  # what the columns are taken as, if their names did not say


@contextmanager
def text_lines(stream: IO[bytes]) -> Iterator[Iterator[str]]:
    encoding, count = _encoding(stream), stream.seek(0, io.SEEK_END) // _BLOCK_BYTES + 1
    stream.seek(0)
    with io.TextIOWrapper(stream, encoding) as text:
        blocks = iter(lambda: text.readlines(_BLOCK_BYTES), [])
        blocks = track(blocks, "Reading records", count) if count > 1 else blocks
        yield (line.replace("\0", "") for block in blocks for line in block)


def read_text(stream: IO[bytes], wanted: Wanted) -> Table:
    """The table in delimited text, read a line at a time."""
    with text_lines(stream) as lines:
        return _read_lines(lines, wanted)


def _read_lines(lines: Iterator[str], wanted: Wanted) -> Table:
    head = [line.lstrip("\ufeff") for line in islice(lines, HEAD_ROWS)]
    splits = {mark: [_split(line, mark) for line in head] for mark in SEPARATORS}
    for find in (_named_header, _maxent_header):
        for separator, rows in splits.items():
            if header := find(rows, wanted):
                names, body = header.names, chain(head[header.start :], lines)
                found = cut(
                    body, separator, len(names), wanted.coordinates(names), header.start + 1
                )
                return collect(names, found, wanted, "line", header.by_order)
    del splits[" "]  # by which any title would be the widest row
    raise _no_table(chain.from_iterable(rows[:10] for rows in splits.values()), wanted)


def read_sheet(cells: Iterator[Sequence[Any]], wanted: Wanted) -> Table:
    """The table in a worksheet's rows."""
    head = list(islice(cells, HEAD_ROWS))
    texts = [["" if cell is None else str(cell) for cell in row] for row in head]
    header = _named_header(texts, wanted) or _maxent_header(texts, wanted)
    if not header:
        raise _no_table(texts[:10], wanted)
    body = islice(enumerate(chain(head, cells), 1), header.start, None)
    # A note beside the table shifts nothing, unlike a surplus field in text.
    rows = ((number, row[: len(header.names)]) for number, row in body)
    return collect(header.names, rows, wanted, "row", header.by_order)


def _encoding(stream: IO[bytes]) -> str:
    # Only a block with accents can tell, and a download is too large to judge whole.
    blocks = iter(lambda: stream.read(_BLOCK_BYTES), b"")
    sample = next((block for block in blocks if not block.isascii()), b"")
    if rest_of_line := stream.readline():
        sample += rest_of_line + b"\0" * (len(rest_of_line) % 2)  # UTF-16 comes in pairs
    if not (encoding := encoding_of(sample)):
        raise NoTable("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    return encoding


def _no_table(rows: Iterable[list[str]], wanted: Wanted) -> NoTable:
    widest = max(
        ([cell.strip() for cell in row if cell.strip()] for row in rows), key=len, default=[]
    )
    if not widest:
        return NoTable("It is empty. Give a file with a header and a row for each record.")
    return NoTable(str(wanted.no_coordinates(widest)))


def _named_header(rows: list[list[str]], wanted: Wanted) -> _Header | None:
    """The last row that names coordinates before numbers start: a title may name them too."""
    header = None
    for index, cells in enumerate(rows):
        names = [cell.strip() for cell in cells]
        if header and sum(not math.isnan(to_coordinate(name)[0]) for name in names) >= 2:
            break
        if wanted.is_header(names) and (header is None or len(names) >= len(header.names)):
            header = header if header and names == header.names else _Header(names, index + 1)
    if header is None:
        return None
    body = [row for row in rows[header.start : -1] if any(row)] or rows[header.start :]
    labels = {row[0] for row in body if len(row) == len(header.names) + 1 and row[-1].strip()}
    if body and len(labels) == len(body) and all(label.isdigit() for label in labels):
        return _Header(["", *header.names], header.start)  # R's write.table names no row names
    return header


def _maxent_header(rows: list[list[str]], wanted: Wanted) -> _Header | None:
    """Maxent's samples file: species, x and y by position, under any header or none."""
    filled = [(index, row) for index, row in enumerate(rows) if any(map(str.strip, row))]
    is_named = (wanted.x or wanted.y) and wanted.role == Role.RECORDS
    if is_named or not filled or any(any(row[3:]) for _, row in filled):
        return None
    points = {
        index: (to_number(row[1]), to_number(row[2]))
        for index, row in filled
        if len(row) >= 3 and not math.isnan(to_number(row[1]) + to_number(row[2]))
    }
    # Years and counts are numbers too, but whole and small.
    if len(points) < len(filled) / 2 or not all(
        any(point[axis] % 1 or abs(point[axis]) > 9999 for point in points.values())
        for axis in (0, 1)
    ):
        return None
    labels = [rows[index][0].strip() for index in points]
    is_numbered = all(map(str.isdigit, labels)) and len(set(labels)) == len(labels) > 1
    names = ["id" if is_numbered else (wanted.species or "species").partition("=")[0], "x", "y"]
    first = min(points)
    above = [(index, row) for index, row in filled if index < first and row[2:] and all(row[1:3])]
    index, titles = above[0] if above else (filled[0][0] - 1, names)
    if "lat" in titles[1].lower() and "lat" not in titles[2].lower():  # as Maxent does
        names[1:] = "y", "x"
    meanings = f"{'row number' if is_numbered else 'species'}, {names[1]} and {names[2]}"
    return _Header(names, index + 1, meanings)


def _split(line: str, separator: str, width: int = 0) -> list[str]:
    """The fields of one line on its own. Quotes that are unpaired, or lose a field, are text."""
    line = line.strip() if separator == " " else line.rstrip("\n")
    bare = [cell.strip('"') for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line + "\n"], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a field too long to be one
        return bare
    is_stray = "\n" in "".join(cells) or (separator == "\t" and len(bare) == width)
    return bare if is_stray and len(cells) != width else [cell.rstrip("\n") for cell in cells]


def cut(
    lines: Iterator[str], separator: str, width: int, axes: Sequence[int], start: int
) -> Iterator[Row]:
    """`csv.reader`'s rows, each with the number of its first line, counting from `start`.

    GBIF, eBird and people do not quote, and after one stray quotation mark `csv` and pandas join
    records without a word. So lines that were joined wrongly are cut again, one by one.
    A line with no quote is just split, which reads a GBIF download twice as fast.
    """

    def is_record(line: str) -> bool:
        cells = line.split(separator)
        is_placed = all(
            at < len(cells) and not math.isnan(to_coordinate(cells[at])[0]) for at in axes
        )
        return is_placed or (separator == "\t" and len(cells) >= width)  # prose holds no tabs

    def up_to_one_record(taken: list[str]) -> Iterator[str]:
        yield taken[0]
        records = int(is_record(taken[0]))
        for _, line in numbered:
            taken.append(line)
            if (records := records + is_record(line)) > 1:
                return
            yield line

    for number, line in (numbered := enumerate(lines, start)):
        if separator == " ":
            yield number, _split(line, separator)
        elif '"' not in line:
            yield number, line.rstrip("\n").split(separator)
        else:
            feed = up_to_one_record(taken := [line])
            try:
                cells = next(
                    csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True)
                )
            except csv.Error:
                cells = []
            if len(cells) == width or (cells and len(taken) > 1):
                yield number, cells
            else:
                yield from enumerate((_split(each, separator, width) for each in taken), number)


def collect(
    header: list[str], rows: Iterable[Row], wanted: Wanted, row_word: str, by_order: str = ""
) -> Table:
    """Gather the needed columns of every row that holds anything."""
    width = len(header)
    x, y = wanted.coordinates(header)
    needed = wanted.needed(header)
    # A worksheet's cells are numbers and dates too.
    columns: dict[int, Any] = {at: _TextColumn() if row_word == "line" else [] for at in needed}
    is_understood = (
        is_download(header) and matching(header, SPECIES)
    ) or wanted.role == Role.VISITS
    unknown = () if is_understood else (at for at in range(width) if at not in needed)
    tallies: dict[int, Counter[Any]] = {at: Counter() for at in unknown}
    pick = itemgetter(*columns, *tallies)

    def records() -> Iterator[Sequence[Any]]:
        usual_width = 0
        for number, cells in rows:
            if len(cells) < width:
                cells = [*cells, *[""] * (width - len(cells))]
            first = str(cells[x] or "").strip()
            if not first and all(cell is None or not str(cell).strip() for cell in cells):
                continue
            if first == header[x] and str(cells[y]).strip() == header[y]:
                continue  # the header again, where files were joined
            usual_width = usual_width or len(cells)
            if len(cells) > width and not _is_harmless(cells, width, usual_width, max(x, y)):
                raise InputError(
                    f"Line {number} has {len(cells)} fields and the header has {width}, so its "
                    f"columns cannot be told apart: {' | '.join(cells)[:200]!r}. Put quotes around "
                    "values that contain the separator (decimal commas too), or add the missing "
                    "column name."
                )
            if len(cells) > width and needed[-1] == width - 1 > max(x, y):
                cells = [
                    *cells[: width - 1],
                    ", ".join(filter(None, map(str.strip, cells[width - 1 :]))),
                ]
            numbers.append(number)
            yield pick(cells)

    numbers = array("q")
    remaining = records()
    while batch := list(islice(remaining, _BATCH_ROWS)):
        picked = zip(*batch, strict=True)
        for column in columns.values():
            column.extend(next(picked))
        for tally, cells in zip(tallies.values(), picked, strict=True):
            if len(tally) < _MOST_TALLIED:
                tally.update(cells)
    table = Table(
        [header[at] for at in needed],
        [columns.pop(at).whole() if row_word == "line" else columns[at] for at in needed],
        numbers,
        row_word,
        tallies={header[at]: tally for at, tally in tallies.items()},
    )
    if by_order:
        table.decide(header[0], f"By their order, the columns are taken as {by_order}.")
    return table


class _TextColumn:
    """Texts in little memory: those that repeat are held once, and others are packed."""

    def __init__(self) -> None:
        self._cells: list[str] = []
        self._distinct: dict[str, str] = {}
        self._packed: list[np.ndarray] = []

    def extend(self, cells: Sequence[str]) -> None:
        if len(self._distinct) < _MOST_DISTINCT:
            self._cells += map(self._distinct.setdefault, cells, cells)
        else:
            self._packed.append(np.array(cells, "T"))

    def whole(self) -> Any:
        if not self._packed:
            return self._cells
        return np.concatenate([np.array(self._cells, "T"), *self._packed])


def _is_harmless(cells: Sequence[str], width: int, usual_width: int, last_axis: int) -> bool:
    """Whether a row's surplus fields leave its coordinates where the header says they are."""
    last, *surplus = cells[width - 1 :]
    if all(map(is_blank, surplus)):  # a closing separator, unless a number was pushed along
        return len(cells) == usual_width or last_axis == width - 1 or math.isnan(to_number(last))
    is_remark = _WORD.search(last) and _WORD.search(surplus[0])
    return last_axis < width - 1 and bool(is_remark)
