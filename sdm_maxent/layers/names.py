"""The layers that a user's names and wildcards mean."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sdm_maxent.errors import InputError, unknown_name


def composed(name: str) -> str:
    """A name in NFC. macOS keeps "é" as two characters in file names, and keyboards type one."""
    return unicodedata.normalize("NFC", name)


def words(name: str) -> list[str]:
    """The words of a name such as "ESA_LandCover2020", in lower case and without accents."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", plain)]


def listed(items: Any) -> list[Any]:
    """One thing or many, as a list."""
    is_one = isinstance(items, str) or hasattr(items, "coords") or not isinstance(items, Iterable)
    return [items] if is_one else list(items)


def fits(pattern: str, name: str) -> bool:
    """Only * is special, since layers' names hold brackets and question marks."""
    parts = map(re.escape, composed(pattern).split("*"))
    return re.fullmatch(".*".join(parts), composed(name), re.DOTALL) is not None


def matching(patterns: Iterable[str], names: Sequence[str]) -> list[str]:
    """The names that fit any of the patterns, each of which must fit one."""
    patterns = list(patterns)
    for pattern in patterns:
        if not any(fits(pattern, name) for name in names):
            raise unmatched(pattern, names)
    return [name for name in names if any(fits(pattern, name) for pattern in patterns)]


def pairs(given: Any) -> list[tuple[str | None, str]]:
    """The two sides of each "NAME=VALUE", or of a mapping. A lone value has no name."""
    if isinstance(given, Mapping):
        return [(composed(name), str(each)) for name in given for each in listed(given[name])]
    split = (composed(str(each)).rpartition("=") for each in listed(given))
    return [(name.strip() if sign else None, value.strip()) for name, sign, value in split]


def unmatched(pattern: str, names: Sequence[str]) -> InputError:
    if "," in pattern and all(
        any(fits(part.strip(), name) for name in names) for part in pattern.split(",")
    ):
        return InputError(f"{pattern!r} is several layers. Repeat the option for each name.")
    return unknown_name("layer", pattern, set(names))
