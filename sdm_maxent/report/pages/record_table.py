"""The table of records in a fit's report: those that need a look, and then the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.records.fates import Fate, Suspect
from sdm_maxent.records.places import XY
from sdm_maxent.report import privacy

MOST_ROWS = 500
LONGEST_TEXT = 120  # characters


@dataclass(frozen=True)
class RecordTable:
    rows: list[dict[str, Any]]
    count: int  # of all the records
    needing_a_look: int


def record_table(records: pd.DataFrame, is_exact: bool) -> RecordTable:
    """A public identifier leads to the record's place, so only a row that needs a look has one."""
    suspect = records.get("suspect", pd.Series("", records.index)).fillna("")
    needs_a_look = (records["fate"] != Fate.USED) | (suspect != "")
    # The kinds of trouble take turns, or a million duplicates would crowd out one fossil.
    kind = pd.Series(
        2 * pd.factorize(records["fate"])[0] + (suspect != "").to_numpy(), dtype="int8"
    )
    turn = kind.groupby(kind).cumcount().to_numpy()
    chosen = np.lexsort([np.where(needs_a_look, turn, 0), ~needs_a_look])[:MOST_ROWS]
    shown, look = records.iloc[chosen], needs_a_look.iloc[chosen]
    names = shown.get("id", pd.Series("", shown.index)).fillna("").astype(str)
    table = pd.DataFrame(
        {
            "row": shown["row"],
            "id": (names if is_exact else privacy.without_coordinates(names).where(look, "")).str[
                :LONGEST_TEXT
            ],
            "fate": shown["fate"],
            "suspect": suspect.iloc[chosen].map(_in_words),
            "suitability": privacy.suitability_bands(shown["suitability"]),
            "needs_a_look": look,
        }
    )
    if is_exact:
        table["suitability"] = shown["suitability"].map("{:.3f}".format, na_action="ignore")
        table["x"], table["y"] = (
            along.map("{:.8g}".format, na_action="ignore") for along in (shown[name] for name in XY)
        )
    table = table.assign(is_used=table["fate"] == Fate.USED, is_plain=table["suspect"] == "")
    table = table.sort_values(["is_plain", "is_used", "fate", "row"]).astype(object)
    return RecordTable(
        table.where(table.notna(), "").to_dict("records"), len(records), int(needs_a_look.sum())
    )


def _in_words(reasons: str) -> str:
    return "; ".join(each.explanation for each in Suspect if each in reasons)
