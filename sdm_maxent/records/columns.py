"""Which column of a table of records is which, by its name."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import product
from typing import Self

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.notes import option

# Patterns for a name's key (its letters and digits, in lower case), with the best name first.
# "scientific" and "occurren_1" are what a shapefile leaves of the Darwin Core terms.
SCIENTIFIC = """(accepted)?scientificname scientific sciname latinname binomial
    nom(bre|e)cientifico nomscientifique (individual)?taxoncanonicalname"""
SPECIES_CODE = "(species|sp)(code|id)"
VERNACULAR = "commonname vernacularname"
SPECIES = f"""species speciesname taxonspeciesname scientificname {SCIENTIFIC} taxon taxonname taxa
    spname spp? specie especies? especes? art soort {SPECIES_CODE} spec {VERNACULAR}"""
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
# Names that may be of absences, but need a question.
RESPONSE = r"""class resp(onse)?(var)? label target \w*(outcome|result) case used? catch cpue
    occupancy (n|n(um(ber)?|o)(of)?)?individuals
    \w*(presen(ce|t)|occurrence|detected|occupied|found|seen)"""
DATE = """eventdate observedon observationdate date fecha date(collected|obs(erved)?|time)
    (obs|collect(ion)?|survey|sampl(e|ing)|record|capture|start)date date(ddmm|mmdd|y+mm)[dy]*
    timestamp timeobservedat obsdt"""
MAYBE_DATE = "time data datum"
DATE_PARTS = (
    "year yr ano annee jahr anno yearcollected dateyear (obs|observation|collection|survey)year",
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
OBSCURED = "coordinatesobscured (taxon)?geoprivacy"
PRIVATE = "privatelongitude privatelatitude"
TRAVELLED = "effortdistancekm"
OUTLIER = "(manually|algorithm|import)markedoutlier"
# Names that only one portal's files have.
EBIRD = "globaluniqueidentifier samplingeventidentifier checklistid"
OBIS = "aphiaid dateyear shoredistance flags"
MOVEBANK = "individuallocalidentifier taglocalidentifier locationlong"
_KNOWN = " ".join(
    (
        *(SPECIES, GENUS, UNCERTAINTY, STATUS, PRESENCE, ABSENCE, COUNT, DATE, MAYBE_DATE),
        *(*DATE_PARTS, DATUM, ZONE, BASIS, CAPTIVE, ESTABLISHMENT, VERIFICATION, ISSUES),
        *(CENTROID_DISTANCE, OBSCURED, PRIVATE, TRAVELLED, OUTLIER),
        "exoticcode approved dropped flags visible manuallymarkedvalid fate suspect",
    )
)
# Names that need no guess, and names that only a portal's download has.
_STANDARD = """species scientificname (decimal|dd)?(lon|long|longitude|lat|latitude) x y
    location(long|lat) easting northing coordinateuncertaintyinmeters timestamp
    (public)?positionalaccuracy eventdate observedon observationdate date year month day"""
_DOWNLOAD = """gbifid occurrencestatus basisofrecord qualitygrade globaluniqueidentifier
    individuallocalidentifier"""
NONE = "none"  # in place of a column's name: there is no such column
HEADERS = "headers"  # in place of the species' column: each species has a column of its own
BINOMIAL = "binomial"  # after the column of species: subspecies belong to their species

TWO_NAMES = re.compile(r"[A-Z][a-zë]{2,}[ _][a-zë-]{3,}")  # Bufo bufo, or Glass frog
# Words in a column's name that speak for its holding species, and for its holding something else.
_TAXON = re.compile(
    r"spp?|spec\w*|tax[oa]\w*|name|nom(bre|e)?|organism|animal|bird|plant|alpha|aou"
)
_DESCRIPTIVE = re.compile(
    r"site|loc(al|at)\w*|loc|place|plot|station|transect|area|park|reserve|region|country|county|"
    r"state(province)?|province|island|habitat|veg(etation)?|\w*cover|land(use|form|scape)?|soil|"
    r"substrate|notes?|remarks?|comments?|descr\w*|source|method|protocol|basis|type|status|stage|"
    r"behaviou?r|observer|collector|recorde[dr]|user|by|author\w*|project|survey|dataset|file|"
    r"layer|vessel|campaign|weather|specimen|rank|individual|season|period|age|sex[eo]?|group|"
    r"kingdom|phylum|order|family|team|gear|sensor|treatment|quality|grade|licen[cs]e|"
    r"institution|collection|reference|elev(ation)?|altitude|depth|slope|distance|height"
    r"|subsp\w*|ssp|morph|colou?r|canopy|tide"
)
# The last word of a species' name: a Latin epithet, or a kind of organism in English.
_ORGANISM = re.compile(
    r"\w{2,}(a|ae|us|um|is|i|[ae]ns|color|[ae]x)|\w*(frog|toad|newt|salamander|snake|lizard|gecko|"
    r"skink|turtle|tortoise|fish|shark|trout|salmon|eel|crab|snail|mussel|coral|beetle|fly|moth|"
    r"spider|bird|lark|owl|hawk|eagle|falcon|duck|goose|gull|tern|heron|finch|warbler|sparrow|wren|"
    r"thrush|pecker|dove|grouse|mouse|vole|shrew|squirrel|hare|deer|fox|wolf|bear|otter|whale|"
    r"dolphin|orchid|fern|oak|pine|palm|lily|wort)|ant|bee|bat|rat|cat|tit|jay|seal"
)

_LONGITUDE = "longitude|longitudine|longitud|long|lon|lng|lae?ngengrad"
_LATITUDE = "latitude|latitudine|latitud|lat|breitengrad"
_DEGREES = "(?:decimal|dec|dd|degrees?|deg|wgs(?:19)?84|(?:epsg)?4326|gps|geo|location|[nsewxy])*"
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


def mentions_taxon(name: str) -> bool:
    return any(map(_TAXON.fullmatch, words(name)))


def is_descriptive(name: str) -> bool:
    """Whether a column's name says that it describes the place, the visit or the animal."""
    return any(map(_DESCRIPTIVE.fullmatch, words(name)))


def is_worded(name: str) -> bool:
    """Whether a column's name is written as those of species are."""
    words_after = r"(?:(?:[ _.-]|\. |'s )[^\W\d_]{2,}){1,3}"
    return bool(re.fullmatch(rf"[A-Z][^\W\d_]*{words_after}", name)) and not is_descriptive(name)


def is_species_name(name: str) -> bool:
    """Whether a column is named like Bufo_bufo or Glass frog, and not like Open water."""
    return is_worded(name) and bool(_ORGANISM.fullmatch(words(name)[-1]))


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


def _twins(header: Sequence[str], xs: list[int], ys: list[int]) -> list[tuple[int, int]]:
    """The pairs of an x and a y, or only those whose names are the most alike."""

    def likeness(pair: tuple[int, int]) -> tuple[bool, bool]:
        axis = f"{_LONGITUDE}|{_LATITUDE}|(east|north)(ings?)?|[xy]"
        x, y = (header[at] for at in pair)
        is_twin = re.sub(axis, "", key(x)) == re.sub(axis, "", key(y))
        return is_twin, is_twin and x.islower() == y.islower()  # R calls its row numbers X

    pairs = [(x, y) for x, y in product(xs, ys) if x != y]
    best = max(map(likeness, pairs), default=None)
    return [pair for pair in pairs if likeness(pair) == best]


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
    presence: str | None = None
    keep: tuple[str, ...] | bool = ()
    projected: bool = False  # whether x and y outrank a longitude and latitude beside them
    filtered: tuple[str, ...] = ()
    role: Role = Role.RECORDS
    modelled: tuple[str, ...] = ()  # the species that a survey's columns may be named after
    present: str = ""  # the values of the presence column that are presences
    binomials: bool = False  # whether subspecies are joined though the column was named

    def fitted_to(self, header: Sequence[str]) -> Self:
        """With NAME=VALUE taken apart, and without the records' names that another file lacks."""

        def split(name: str | None) -> tuple[str | None, str]:
            column, _, value = (name or "").partition("=")
            return (column, value) if value and name not in header else (name, "")

        def held(name: str | None) -> str | None:
            is_held = self.role == Role.RECORDS or named(header, name or "") is not None
            return name if name and is_held else None

        (species, level), (presence, present) = split(self.species), split(self.presence)
        if level not in ("", BINOMIAL):
            raise InputError(f"After the column of species, only ={BINOMIAL} may follow.")
        return replace(
            self,
            species=held(species),
            x=held(self.x),
            y=held(self.y),
            presence=held(presence),
            filtered=tuple(filter(held, self.filtered)),
            present=present or self.present,
            binomials=bool(level) or self.binomials,
        )

    def pairs(self, header: Sequence[str]) -> list[tuple[int, int]]:
        """The pairs of columns that could be x and y. More than one leaves a question."""
        xs = _axis(
            header, _LONGITUDE, f"{_PLANE}(?:x|eastings?|east|rechtswert){_PLANE}|utme|coordsx1"
        )
        ys = _axis(
            header, _LATITUDE, f"{_PLANE}(?:y|northings?|north|hochwert){_PLANE}|utmn|coordsx2"
        )
        given = self.fitted_to(header)
        x, y = (named(header, name) if name else None for name in (given.x, given.y))
        if (given.x and x is None) or (given.y and y is None):
            return []
        if x is None and y is None:
            degrees, planar, mentions = map(_twins, [header] * 3, xs, ys)
            return (self.projected and planar) or degrees or [*dict.fromkeys(planar + mentions)]
        # A named column takes the partner that is named like it, also if the two are swapped.
        all_x, all_y = ([*dict.fromkeys(at for group in axis for at in group)] for axis in (xs, ys))
        if x in all_y or y in all_x:
            all_x, all_y = all_y, all_x
        return _twins(header, all_x if x is None else [x], all_y if y is None else [y])

    def is_header(self, cells: Sequence[str]) -> bool:
        return bool(self.pairs(cells))

    def held_axes(self, header: Sequence[str]) -> set[int]:
        return {at for pair in self.pairs(header) for at in pair}

    def coordinates(self, header: Sequence[str]) -> tuple[int, int]:
        """The positions of the likeliest x and y columns."""
        if not (pairs := self.pairs(header)):
            raise self.no_coordinates(header)
        x, y = pairs[0]
        minutes = matching(header, f"(?:{_LATITUDE})(?:minutes?|mins?|m)")
        if minutes and self.y is None and re.search("deg(rees?)?$", key(header[y])):
            raise InputError(
                f"Degrees and minutes are in separate columns ({header[y]!r}, "
                f"{header[minutes[0]]!r}). Join them into one column for each coordinate."
            )
        return x, y

    def may_be_wide(self, header: Sequence[str]) -> bool:
        """Whether nothing names a column of species or of presences."""
        is_long = matching(header, f"{SPECIES} {PRESENCE}") or is_download(header)
        return self.presence in (None, NONE) and not (self.species or is_long)

    def no_coordinates(self, header: Sequence[str]) -> InputError:
        for name in (self.x, self.y) if self.role == Role.RECORDS else ():
            if name is not None and named(header, name) is None:
                return unknown_name("column", name, filter(None, header))
        listed = ", ".join(repr(name[:40]) for name in header[:20] if name)
        return InputError(
            f"There are no coordinate columns among {listed or 'its columns'}. Call them "
            f"longitude and latitude, or name them with {axis_options()}."
        )

    def known(self, header: Sequence[str]) -> set[int]:
        """The columns that the user named, or whose names tell what they hold."""
        given = self.fitted_to(header)
        names = [
            name for name in (given.species, given.presence) if name not in (None, NONE, HEADERS)
        ]
        names += [name for name in given.filtered if name != "suspect"]
        names += () if isinstance(self.keep, bool) else self.keep
        found = *matching(header, _KNOWN), *matching(header, ID)[:1], *matching(header, _DOWNLOAD)
        return {*(require(header, str(name)) for name in names), *found}

    def needed(self, header: Sequence[str]) -> list[int]:
        """The columns worth holding in memory: a GBIF download has up to 260."""
        has_names = set(matching(header, SPECIES)) - set(matching(header, f"{SPECIES_CODE} spp?"))
        is_open = self.role != Role.VISITS and not has_names and not is_download(header)
        if self.keep is True or is_open or self.species == HEADERS:  # any column may be a species
            return list(range(len(header)))
        maybe = matching(header, f"{RESPONSE} name longitude latitude")
        maybe += [at for portal in (EBIRD, OBIS, MOVEBANK) for at in matching(header, portal)[:1]]
        maybe += [at for name in self.modelled if (at := named(header, name)) is not None]
        return sorted(
            {*self.coordinates(header), *self.held_axes(header), *self.known(header), *maybe}
        )


def axis_options() -> str:
    return f"{option('x_column')} and {option('y_column')}"


def names_degrees(name: str) -> bool:
    """Whether a coordinate column's name promises longitude or latitude."""
    return bool(re.search("lon|lng|lat|ngrad", key(name)))
