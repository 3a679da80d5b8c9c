"""Tables as CSV files that are safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd


def spreadsheet_text(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe; all else is unchanged."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_csv(path: Path, table: pd.DataFrame) -> None:
    cells = pd.DataFrame(
        [[*map(spreadsheet_text, row)] for row in table.astype(object).itertuples(index=False)],
        columns=[*map(spreadsheet_text, table.columns)],
        dtype=object,
    )
    # Excel knows UTF-8 by its byte-order mark alone.
    cells.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")
