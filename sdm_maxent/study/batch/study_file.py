"""A study file's text, with a remedy for the slips that people make in TOML."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.files import encoding_of

MAX_STUDY_BYTES = 2**23

# The first pattern that is in the offending line gives the remedy.
_REMEDIES = {
    "[\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb]": "It has curly quotes. Type straight ones, in "
    "a plain text editor.",
    "[\u202f\u200b\ufeff]": "It has a thin or invisible space. Type the line again.",
    r'"[^"]*\\': "Between double quotes a backslash starts a code. Write paths with / or put them "
    "in 'single quotes'.",
    r"=\s*\d+(,\d+)+\s*(#|$)": "Write numbers with a decimal point and no commas: 1.5, 10000.",
    r"=\s*(?i:true|false|yes|no)\s*(#|$)": "Write true or false, in small letters.",
    r"^\s*\[[^\"']*\w +\w": 'Put a name with spaces in quotes: [overrides."Cloud frog"].',
    r"=\s*[\"'].*[\"']\s*,": 'Put a list in brackets: ["one", "two"].',
    r"=\s*\[?\s*([^\W\d]|[./~])": 'Put text in quotes: name = "text".',
    r"^[^=\[\]\"']+(:.*)?$": "Each line is name = value, or a comment that starts with #.",
}


def read_study_file(path: Path) -> dict[str, Any]:
    text = _text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.rstrip().split("\n")
        line = lines[min(int(place[1]), len(lines)) - 1] if place else lines[-1]
        if re.search("overwrite|twice", str(error)):
            remedy = "That name was given before. Keep one of the two."
        else:
            fitting = (words for pattern, words in _REMEDIES.items() if re.search(pattern, line))
            remedy = next(fitting, "Check the quotes, commas and brackets there and just before.")
        raise InputError(f"{error}: {line.strip()[:200]}  {remedy}") from error


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError("There is no such file. 'sdm-maxent init' writes one to start from.")
    if path.stat().st_size > MAX_STUDY_BYTES:
        raise InputError(f"It is over {MAX_STUDY_BYTES // 2**20} MB, so it is not a study file.")
    data = path.read_bytes()
    if not (encoding := encoding_of(data)):
        raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as plain text.")
    text = data.decode(encoding).removeprefix("\ufeff")
    text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")  # as pasted from elsewhere
    return re.sub(r"\r+\n?", "\n", text)
