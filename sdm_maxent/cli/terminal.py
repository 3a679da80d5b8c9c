"""Messages and progress, on standard error."""

import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from sdm_maxent.progress import listener
from sdm_maxent.report.text.findings import Section

Listener = Callable[[str, int, int], None]


def say(*lines: str) -> None:
    for line in lines:  # a name from a file must not move the cursor or change the colours
        print("".join(c if c.isprintable() else " " for c in line), file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator[None]:
    with ExitStack() as stack:
        token = listener.set(_bars(stack) if sys.stderr.isatty() else _lines())
        stack.callback(listener.reset, token)
        yield


def _bars(stack: ExitStack) -> Listener:
    from rich.console import Console
    from rich.progress import Progress, TaskID

    bars = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
    tasks: dict[str, TaskID] = {}

    def show(label: str, done: int, total: int) -> None:
        if label not in tasks:
            tasks[label] = bars.add_task(label)
        if not done:
            bars.reset(tasks[label])
        bars.update(tasks[label], completed=done, total=total)

    return show


def _lines() -> Listener:
    """For logs and QGIS: "Mapping: 40%" as a stage starts and ends, and each second."""
    seen: set[tuple[str, bool]] = set()
    last, said = 0.0, ""

    def show(label: str, done: int, total: int) -> None:
        nonlocal last, said
        line = f"{label}: {100 * done // max(total, 1)}%"
        if (label, done >= total) not in seen or (time.monotonic() - last > 1 and line != said):
            seen.add((label, done >= total))
            last = time.monotonic()
            say(said := line)

    return show


WIDTH = 100
WIDEST_COLUMN = 62


def paragraph(text: str, first: str = "  ") -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,  # paths and options must stay whole, to be copied
        break_on_hyphens=False,
    )


def section_lines(section: Section) -> list[str]:
    lines = ["", section.title]
    for sentence in section.sentences:
        lines += paragraph(sentence)
    if not section.rows:
        return lines
    table = []
    for first, *others in (section.header, *section.rows):
        start, *rest = textwrap.wrap(first, WIDEST_COLUMN, subsequent_indent="  ") or [""]
        table += [[start, *others], *([more] for more in rest)]
    widths = [max(len(row[c]) for row in table if c < len(row)) for c in range(len(section.header))]
    for row in table:
        cells = [
            cell.ljust(widths[c]) if c < section.text_columns else cell.rjust(widths[c])
            for c, cell in enumerate(row)
        ]
        lines.append(f"    {'  '.join(cells)}".rstrip())
    return lines
