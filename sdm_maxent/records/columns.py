"""Which column of a table of records is which, by its name."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

from sdm_maxent.errors import InputError, unknown_name

# Patterns for a name's key (its letters and digits, in lower case), with the best name first.
# "scientific" and "occurren_1" are what a shapefile leaves of the Darwin Core terms.
SPECIES = """species speciesname taxonspeciesname scientificname acceptedscientificname scientific
    sciname latinname binomial taxon taxonname taxa spname spp? specie especies? especes? art soort
    nom(bre|e)cientifico nomscientifique (species|sp)(code|id) (individual)?taxoncanonicalname spec
    commonname vernacularname"""
GENUS = "genus"
RANKS = "kingdom phylum class order family genus (taxon|species)(key|id) infraspecificepithet"
ID = "gbifid occurrenceid globaluniqueidentifier id"
UNCERTAINTY = """coordinateuncertaintyinmet(er|re)s publicpositionalaccuracy positionalaccuracy
    (coord[a-z]*)?uncertainty(in)?(k?m)? (gps)?accuracy(k?m)?"""
STATUS = "occurrencestatus occurren(ce|ces)?[0-9]* status"
PRESENCE = """(is|sp|species)?(presen(ce|t|cia|ca)|detect(ed|ion)|observed)(01|10)?
    pres(ence|ent)?(or)?abs(ence|ent)? prab pres pa pb presbg occ occurrence"""
ABSENCE = "absence absent"
COUNT = "individualcount organismquantity observationcount count abundance"
DATE = """eventdate observedon observationdate date fecha date(collected|obs(erved)?|time)
    (obs|collect(ion)?|survey|sampl(e|ing)|record|capture|start)date date(ddmm|mmdd)y* timestamp"""
MAYBE_DATE = "time data datum"
DATE_PARTS = (
    "year yr ano annee jahr anno yearcollected (obs|observation|collection|survey)year",
    "month mes mois monat mese monthcollected (obs|observation|collection|survey)month",
    "day dia jour daycollected",
)
DATUM = "geodeticdatum geodeticda (horizontal|map|gps)?datum epsg(code)?"
ZONE = "utmzone zoneutm zonautm (utm)?[hf]uso zone zona"
BASIS = "basisofrec(ord)?"
CAPTIVE = "captivecu(ltivated)? (is)?captive (is)?cultivated"
ESTABLISHMENT = "establishm(entmeans)? degreeofes(tablishment)?"
VERIFICATION = "(identification)?verificationstatus"
ISSUES = "issues? assertions"
CENTROID_DISTANCE = "distancefromcentroidinmeters"
OBSCURED = "coordinatesobscured"
_KNOWN = " ".join(
    (
        *(SPECIES, GENUS, UNCERTAINTY, STATUS, PRESENCE, ABSENCE, COUNT, DATE, MAYBE_DATE),
        *(*DATE_PARTS, DATUM, ZONE, BASIS, CAPTIVE, ESTABLISHMENT, VERIFICATION, ISSUES),
        *(CENTROID_DISTANCE, OBSCURED, "fate suspect"),
    )
)
# Names that need no guess, and names that only a portal's download has.
_STANDARD = """species scientificname (decimal|dd)?(lon|long|longitude|lat|latitude) x y
    easting northing coordinateuncertaintyinmeters (public)?positionalaccuracy
    occurrencestatus eventdate observedon observationdate date year month day"""
_DOWNLOAD = "gbifid occurrencestatus basisofrecord qualitygrade globaluniqueidentifier"
NONE = "none"  # in place of a column's name: there is no such column

_LONGITUDE = "longitude|longitudine|longitud|long|lon|lng|lae?ngengrad"
_LATITUDE = "latitude|latitudine|latitud|lat|breitengrad"
_DEGREES = "(?:decimal|dec|dd|degrees?|deg|wgs(?:19)?84|(?:epsg)?4326|gps|geo|[nsewxy])*"
_PLANE = "(?:utm[0-9]*|point|coord(?:inates?|s)?|proj|wgs(?:19)?84|gps|dd|m)*"


def words(name: str) -> list[str]:
    """The words of a column name, however it is cased, accented and punctuated."""
    letters = unicodedata.normalize("NFKD", name)
    letters = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", letters).casefold())


def key(name: str) -> str:
    return "".join(words(name))


def matching(header: Sequence[str], names: str) -> list[int]:
    """The positions of the columns that go by one of these names, the best first."""
    keys = [key(re.sub(r"^dwc:|\(.*\)", "", name)) for name in header]
    found = (at for name in names.split() for at, k in enumerate(keys) if re.fullmatch(name, k))
    return list(dict.fromkeys(found))


def is_standard(*names: str) -> bool:
    return len(matching(names, _STANDARD)) == len(names)


def is_download(header: Sequence[str]) -> bool:
    """Whether a portal wrote the table, so that no unknown column holds the response."""
    return bool(matching(header, _DOWNLOAD))


def named(header: Sequence[str], name: str) -> int | None:
    """The position of a column that the user names, exactly or else loosely."""
    if name in header:
        return header.index(name)
    return next((at for at, other in enumerate(header) if key(other) == key(name) != ""), None)


def require(header: Sequence[str], name: str) -> int:
    position = named(header, name)
    if position is None:
        raise unknown_name("column", name, filter(None, header))
    return position


def _axis(header: Sequence[str], angle: str, plane: str) -> list[list[int]]:
    """The columns that could hold one axis, in groups from the surest name to the least sure."""
    keys = [key(re.sub(r"^dwc:|[(\[].*[)\]]", "", name)) for name in header]
    darwin_core, degrees, planar = (
        [at for at, k in enumerate(keys) if re.fullmatch(pattern, k)]
        for pattern in (f"decimal(?:{angle})", f"{_DEGREES}(?:{angle}){_DEGREES}", plane)
    )
    mentions = [
        at
        for at, name in enumerate(header)
        if len(words(name)) <= 4 and any(re.fullmatch(angle, word) for word in words(name))
    ]
    return [darwin_core or degrees, planar, mentions]


class Role(Enum):
    """What a file is for. The user's options describe the records, and may fit the others too."""

    RECORDS = auto()
    VISITS = auto()  # a target group or background points: only the places count
    SURVEY = auto()


@dataclass(frozen=True)
class Wanted:
    """What the user has said about the columns."""

    species: str | None = None
    x: str | None = None
    y: str | None = None
    keep: tuple[str, ...] | bool = ()
    projected: bool = False  # whether x and y outrank a longitude and latitude beside them
    presence: str | None = None
    filtered: tuple[str, ...] = ()
    role: Role = Role.RECORDS

    def fitted_to(self, header: Sequence[str]) -> Self:
        """Without the records' column names that another file lacks."""
        if self.role == Role.RECORDS:
            return self

        def held(name: str | None) -> str | None:
            return name if name and named(header, name) is not None else None

        return replace(
            self,
            species=held(self.species),
            x=held(self.x),
            y=held(self.y),
            presence=held(self.presence),
            filtered=tuple(filter(held, self.filtered)),
        )

    def _candidates(self, header: Sequence[str]) -> tuple[list[int], list[int]]:
        xs = _axis(
            header, _LONGITUDE, f"{_PLANE}(?:x|eastings?|east|rechtswert){_PLANE}|utme|coordsx1"
        )
        ys = _axis(
            header, _LATITUDE, f"{_PLANE}(?:y|northings?|north|hochwert){_PLANE}|utmn|coordsx2"
        )
        given = self.fitted_to(header)
        for groups, name in ((xs, given.x), (ys, given.y)):
            if name is not None:
                at = named(header, name)
                groups[:] = [[] if at is None else [at]] * len(groups)
        for rank in (1, 0, 2) if self.projected else (0, 1, 2):
            x, y = xs[rank], ys[rank]
            if x and y and x != y:
                return x, y
        return [], []

    def is_header(self, cells: Sequence[str]) -> bool:
        return bool(self._candidates(cells)[0])

    def coordinates(self, header: Sequence[str]) -> tuple[int, int]:
        """The positions of the x and y columns."""
        xs, ys = self._candidates(header)
        if not xs:
            raise self.no_coordinates(header)
        for axis, found in (("x", xs), ("y", ys)):
            if len(found) > 1:
                raise InputError(
                    f"The columns {' and '.join(repr(header[at]) for at in found)} could each be "
                    f"the {axis} coordinate. Name the right one with --{axis}-column."
                )
        minutes = matching(header, f"(?:{_LATITUDE})(?:minutes?|mins?|m)")
        if minutes and self.y is None and re.search("deg(rees?)?$", key(header[ys[0]])):
            raise InputError(
                f"Degrees and minutes are in separate columns ({header[ys[0]]!r}, "
                f"{header[minutes[0]]!r}). Join them into one column for each coordinate."
            )
        return xs[0], ys[0]

    def no_coordinates(self, header: Sequence[str]) -> InputError:
        for name in (self.x, self.y) if self.role == Role.RECORDS else ():
            if name is not None and named(header, name) is None:
                return unknown_name("column", name, filter(None, header))
        listed = ", ".join(repr(name[:40]) for name in header[:20] if name)
        return InputError(
            f"There are no coordinate columns among {listed or 'its columns'}. Call them "
            "longitude and latitude, or name them with --x-column and --y-column."
        )

    def known(self, header: Sequence[str]) -> set[int]:
        """The columns that the user named, or whose names tell what they hold."""
        given = self.fitted_to(header)
        names = [name for name in (given.species, given.presence) if name and name != NONE]
        names += [name for name in given.filtered if name != "suspect"]
        names += () if isinstance(self.keep, bool) else self.keep
        found = *matching(header, _KNOWN), *matching(header, ID)[:1], *matching(header, _DOWNLOAD)
        return {*(require(header, name) for name in names), *found}

    def needed(self, header: Sequence[str]) -> list[int]:
        """The columns worth holding in memory: a GBIF download has up to 260."""
        if self.keep is True:
            return list(range(len(header)))
        return sorted({*self.coordinates(header), *self.known(header)})


def names_degrees(name: str) -> bool:
    """Whether a coordinate column's name promises longitude or latitude."""
    return bool(re.search("lon|lng|lat|ngrad", key(name)))
