"""Write sdm_maxent/keywords.py and docs/api.md, from the settings and the docstrings.

Run it after changing either: python examples/make_reference.py. A test says when that is due.
"""

import inspect
import re
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import sdm_maxent as sdm
from sdm_maxent import evaluation
from sdm_maxent.notes import flag
from sdm_maxent.report import figures
from sdm_maxent.settings import PYTHON_FUNCTIONS, Settings

ROOT = Path(__file__).parent.parent
# The methods by which the commands drive a result or read layers.
INTERNAL = {"rounds", "summarise", "atlas", "page", "write_files", "manifest", "inputs"}
SHOWN = {
    "Layers": {"names", "categorical", "grid", "notes", "steps", "select", "to_xarray"},
    "Maxent": {"fit", "predict", "without", "save"},
}


def keyword_type(setting):
    """What a user may pass, which is more than the setting is stored as."""
    metavar = setting.metadata["metavar"]
    if setting.type == tuple[str, ...]:
        one = "str" if metavar == "NAME" else "str | float"
        return f"{one} | Iterable[{one}]" + " | Mapping[str, Any]" * ("=" in metavar)
    if metavar.startswith("FROM"):
        return "str | int | tuple[int, int] | None"
    return getattr(setting.type, "__name__", str(setting.type))


def keywords():
    lines = [
        '"""The keywords of the Python functions, for editors and type checkers.\n',
        'examples/make_reference.py writes this file from settings.py.\n"""\n',
        "from collections.abc import Iterable, Mapping\nfrom typing import Any, TypedDict",
    ]
    written = {}
    for function in sorted(PYTHON_FUNCTIONS, key=lambda name: len(Settings.of(name))):
        name, own = function[4:].title().replace("_", ""), Settings.of(function)
        within = [other for other, its in written.items() if set(its) <= set(own)]
        base = within[-1] if within else "TypedDict"
        lines.append(f"class {name}({base}, total=False):")
        added = [each for each in own if each not in written.get(base, ())]
        lines += [f"    {each.name}: {keyword_type(each)}" for each in added]
        written[name] = own
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "keywords.py"]
    return subprocess.check_output(command, input="\n".join(lines), text=True, cwd=ROOT)


def as_markdown(doc):
    """A NumPy-style docstring, without the list of settings, which has a table of its own."""
    text, *sections = re.split(r"\n\n([A-Z][\w ]+)\n-{3,}\n", doc or "")
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            text += f"\n\n```pycon\n{body}\n```"
        elif title in ("Parameters", "Attributes"):
            entries = re.findall(r"(?m)^(\S[^:\n]*?)(?: : (.*))?$((?:\n +.*)*)", body)
            items = (
                f"- `{name}`: {' '.join((brief + more).split())}" for name, brief, more in entries
            )
            text += f"\n\n{title}:\n\n" + "\n".join(items)
        elif title != "Other Parameters":
            text += f"\n\n{title}: {body}"
    return text


def entry(name, thing):
    call = ""
    if inspect.isfunction(thing):
        takes_settings = name in PYTHON_FUNCTIONS
        given = [
            each.replace(annotation=each.empty)
            for each in inspect.signature(thing).parameters.values()
            if not (takes_settings and each.kind == each.KEYWORD_ONLY)
        ]
        call = f"({', '.join([*map(str, given), *['**settings'] * takes_settings])})"
    lines = [f"### {name}", *[f"`{name}{call}`"] * bool(call), as_markdown(inspect.getdoc(thing))]
    rows = [
        f"| `{member}{'()' * callable(value)}` | {inspect.getdoc(value).splitlines()[0]} |"
        for member in (dir(thing) if inspect.isclass(thing) else ())
        if member in SHOWN.get(thing.__name__, [member]) and member not in INTERNAL
        if not (member.startswith("_") or hasattr(dict, member) or hasattr(Exception, member))
        if isinstance(value := getattr(thing, member), property | cached_property)
        or callable(value)
        if value.__doc__
    ]
    return "\n\n".join(lines + ["\n".join(["| Member | Gives |\n|---|---|", *rows])] * bool(rows))


def settings_table():
    rows = ["| Keyword | Option | Default | Meaning | Taken by |", "|---|---|---|---|---|"]
    for setting in Settings.of("fit") + Settings.of("predict"):
        about = setting.metadata
        takers = ", ".join(name[4:] for name in PYTHON_FUNCTIONS if setting in Settings.of(name))
        default = "" if setting.default in (None, ()) else f"`{setting.default!r}`"
        choices = f": {', '.join(about['choices'])}" if "choices" in about else ""
        option = f"{flag(setting.name)} {about['metavar']}".strip()
        meaning = about["help"] + choices
        rows.append(f"| `{setting.name}` | `{option}` | {default} | {meaning} | {takers} |")
    return "\n".join(dict.fromkeys(rows))


def reference():
    parts = [
        "# Reference: Python names and settings",
        "`examples/make_reference.py` writes this page from the code. The tests run its "
        "examples, after\n`import sdm_maxent as sdm`. To learn the interface, start with "
        "[Python](python.md).",
    ]
    for title, prefix, module in (
        ("sdm_maxent", "sdm", sdm),
        ("sdm_maxent.evaluation", "evaluation", evaluation),
        ("sdm_maxent.report.figures", "figures", figures),
    ):
        parts.append(f"## {title}")
        names = sorted(module.__all__, key=lambda name: (name[0].isupper(), name))
        parts += [entry(f"{prefix}.{name}", getattr(module, name)) for name in names]
    parts += ["## Settings", "A study file uses the keywords too.", settings_table()]
    return "\n\n".join(parts) + "\n"


FILES = {"sdm_maxent/keywords.py": keywords, "docs/api.md": reference}

if __name__ == "__main__":
    for name, make in FILES.items():
        (ROOT / name).write_text(make(), encoding="utf-8")
