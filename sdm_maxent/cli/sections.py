"""Findings as lines for the terminal."""

import textwrap

from sdm_maxent.report.text.findings import Section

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
