"""The gap methods. They are listed by name so that `--help` loads none."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from sdm_maxent.errors import unknown_name

if TYPE_CHECKING:
    from sdm_maxent.models.protocols import GapMethod

DEFAULT = "aware"
METHODS = {
    "aware": f"{__name__}.aware:Aware",
    "aware-single": f"{__name__}.aware:AwareSingle",
    "listwise": f"{__name__}.baselines:Listwise",
    "mean": f"{__name__}.baselines:MeanFill",
    "em": f"{__name__}.baselines:EmFill",
    "direct-ml": f"{__name__}.baselines:DirectMl",
    "spatial": f"{__name__}.baselines:SpatialFill",
}


def gap_method(name: str) -> "type[GapMethod]":
    if name not in METHODS:
        raise unknown_name("gap method", name, METHODS)
    return resolve_name(METHODS[name])
