"""What the library tells and asks: notes, decisions about inputs, and the names of settings."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self

from sdm_maxent.errors import InputError

# The command line sets this. Python and study files name a setting by its keyword.
as_flags: ContextVar[bool] = ContextVar("as_flags", default=False)
_questions: ContextVar[list["Decision"]] = ContextVar("questions")


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def option(setting: str, *values: Any) -> str:
    """A setting, with any values, as the user can paste it: `--max-vif 10` or `max_vif=10`."""
    if not as_flags.get():
        value = values[0] if len(values) == 1 else list(values)
        return f"{setting}={value!r}" if values else setting
    if not values or values[0] is True:
        return flag(setting)
    if values[0] is False:
        return flag(f"no_{setting}")
    return " ".join(_with_value(flag(setting), value) for value in values)


def _with_value(name: str, value: Any) -> str:
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    quoted = text if re.fullmatch(r"[\w.=+:/-]+", text) else f'"{text}"'  # for any shell
    return f"{name}={quoted}" if text.startswith("-") else f"{name} {quoted}"


class Note(str):
    """A sentence for the user that other code may have to know again, by its code and fields."""

    code: str
    fields: dict[str, Any]

    def __new__(cls, text: str, code: str = "", **fields: Any) -> Self:
        note = super().__new__(cls, text)
        note.code, note.fields = code, fields
        return note


def coded(notes: Iterable[str], code: str) -> list[Note]:
    return [note for note in notes if isinstance(note, Note) and note.code == code]


@dataclass(frozen=True)
class Answer:
    meaning: str  # completes "If ...", as in "0 marks a gap"
    setting: str
    value: str | bool


@dataclass(frozen=True)
class Decision:
    """What was settled about an input, on what evidence, and the settings that override it."""

    topic: str  # "nodata", "classes", "columns", "crs", "coast", "pairing", "units" or "time"
    subject: str  # the name of a layer or a column
    evidence: str  # whole sentences
    taken: Answer | None = None  # None while it is an open question
    others: tuple[Answer, ...] = ()  # of a question, the likeliest first

    def __str__(self) -> str:
        ways = (f"If {a.meaning}, give {option(a.setting, a.value)}." for a in self.others)
        return " ".join([self.evidence, *ways])


class OpenQuestions(InputError):
    """All that only the user can tell, in one message that ends with the options to paste."""

    def __init__(self, *questions: Decision) -> None:
        self.questions = tuple(dict.fromkeys(questions))
        super().__init__(_in_words(self.questions))

    def for_study_file(self, file: object) -> Self:
        """With the options as lines of TOML."""
        token = as_flags.set(False)
        words = f"{file}: {_in_words(self.questions, in_study_file=True)}"
        self.args = (re.sub(r"=(True|False)\b", lambda found: found[0].lower(), words),)
        as_flags.reset(token)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.questions


def _in_words(questions: tuple[Decision, ...], in_study_file: bool = False) -> str:
    merged: dict[Any, Decision] = {}  # those with the very same answers are one question
    for question in questions:
        if earlier := merged.get(key := question.others or question):
            question = replace(earlier, evidence=f"{earlier.evidence} {question.evidence}")
        merged[key] = question
    questions = tuple(merged.values())
    lines = [str(question) for question in questions]
    if len(lines) > 1:
        lines = [f"{number}. {line}" for number, line in enumerate(lines, 1)]
        lines.insert(0, f"The files leave {len(lines)} questions open.")
    values: dict[str, dict[str | bool, None]] = {}
    for first in (question.others[0] for question in questions if question.others):
        values.setdefault(first.setting, {})[first.value] = None
    if values:
        options = (option(setting, *each) for setting, each in values.items())
        lead = "If the first answer is right" + " each time" * (len(questions) > 1)
        if in_study_file:
            lines += [f"{lead}, add to the study file, above its first [section]:", *options]
        else:
            lines.append(f"{lead}, add: {(' ' if as_flags.get() else ', ').join(options)}")
    return "\n".join(lines)


def unanswered() -> int:
    """How many questions are waiting."""
    return len(_questions.get(()))


def ask(question: Decision) -> None:
    """Put a question to the user. Inside `asking_once` it waits, and the caller goes on.

    Go on as if the first answer were given. A caller that cannot raises `OpenQuestions` itself.
    """
    if (waiting := _questions.get(None)) is None:
        raise OpenQuestions(question)
    waiting.append(question)


@contextmanager
def asking_once() -> Iterator[None]:
    """Raise the block's questions together at its end, or at the end of an enclosing one."""
    if _questions.get(None) is not None:
        yield
        return
    token = _questions.set(waiting := list[Decision]())
    try:
        yield
    except OpenQuestions as error:
        waiting += error.questions
    except InputError:
        if not waiting:  # otherwise it may only follow from an answer that was assumed
            raise
    finally:
        _questions.reset(token)
    if waiting:
        raise OpenQuestions(*waiting)


@contextmanager
def concerning(part: object) -> Iterator[None]:
    """Say which part of the input an error is about."""
    try:
        yield
    except OpenQuestions:
        raise
    except InputError as error:
        raise InputError(f"{part}: {error}" if part else str(error)) from error
