"""How each kind of result looks in QGIS, as the XML that styles and projects share."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle, product
from xml.etree.ElementTree import Element, SubElement

from sdm_maxent.records.fates import Fate

# The colours of the reports, whose modules are too slow to import.
# All suit colour-blind readers.
VIRIDIS = (
    "#440154 #471365 #482475 #463480 #414487 #3b528b #355f8d #2f6c8e #2a788e #25848e #21918c "
    "#1e9c89 #22a884 #2fb47c #44bf70 #5ec962 #7ad151 #9bd93c #bddf26 #dfe318 #fde725"
)
RED_TO_BLUE = (
    "#67001f #b2182b #d6604d #f4a582 #fddbc7 #f7f7f7 #d1e5f0 #92c5de #4393c3 #2166ac #053061"
)
NOVEL, FAMILIAR = "#8a0b25 #c43b3c #e58368", "#d1e5f0 #84bcd9 #3783bb #124984"
MAGMA = "#fcfdbf #fec287 #fb8761 #e55064 #b5367a #812581 #4f127b #1c1044 #000004"
CIVIDIS = "#00224e #083370 #35456c #4f576c #666970 #7d7c78 #948e77 #aea371 #c8b866 #e5cf52 #fee838"
BLUES = ("#eff3ff", "#bdd7e7", "#6baed6", "#3182bd", "#08519c")
ORANGES = ("#fdae6b", "#f16913", "#a63603")
DISTINCT = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
GREY = "#dde2e7"
SHAPES = ("triangle", "diamond", "square", "star", "pentagon", "cross_fill")

Entry = tuple[float, str, str]  # a value, its colour and its label
BINARY: list[Entry] = [(0, GREY, "unsuitable"), (1, "#0072b2", "suitable")]
CHANGE: list[Entry] = [
    (0, GREY, "unsuitable in both"),
    (1, "#d55e00", "lost"),
    (2, "#08306b", "kept"),
    (3, "#56b4e9", "gained"),
]
KEPT: list[Entry] = [
    (0, GREY, "not present habitat"),
    (1, "#d55e00", "lost in every member"),
    (2, "#f5c04a", "kept by some members"),
    (3, "#56b4e9", "kept by all that map it"),
    (4, "#08306b", "kept by every member"),
]
CAUTION: list[Entry] = [(1, "#e69f00", "thin evidence"), (2, "#521a00", "unsampled conditions")]
SHOWING_THROUGH = 0.7  # the opacity of what lies over a map

_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def add(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    """A new child. One character that XML forbids would make QGIS ignore the whole file."""
    child = SubElement(parent, tag, {name: _legal(value) for name, value in attributes.items()})
    child.text = None if text is None else _legal(text)
    return child


def raster_style(tags: Mapping[str, str]) -> Element:
    """The style of a raster's first band."""
    match tags["kind"]:
        case "suitability":
            return _ramp(_stops(VIRIDIS, 0, 1))
        case "uncertainty":
            return _ramp(_stops(MAGMA, 0, 0.25))
        case "agreement" | "share":
            return _ramp(_stops(CIVIDIS, 0, 1))
        case "difference":  # of suitability, or of richness up to its maximum
            most = float(tags.get("maximum", 0.5))
            return _ramp(_stops(RED_TO_BLUE, -most, most))
        case "novelty":
            # No pale middle, so that slightly novel and barely familiar cells differ.
            return _ramp(_stops(NOVEL, -100, -1e-6) | _stops(FAMILIAR, 0, 100))
        case "richness":
            return _ramp(_stops(VIRIDIS, 0, max(1, float(tags["maximum"]))))
        case "coverage":
            count = int(tags["layer_count"])
            return _palette([(count, GREY, f"all {count} layers"), *_fewer_layers(count)])
        case "binary":
            return _palette(BINARY)
        case "change":
            return _palette(CHANGE)
        case "kept":
            return _palette(KEPT)
        case "caution":
            return _palette(CAUTION, opacity=SHOWING_THROUGH)
    raise ValueError(f"No style for a raster of kind {tags['kind']!r}")


def gap_overlay_style(tags: Mapping[str, str]) -> Element:
    """Coverage to lay over a map, which shows through wherever no layer is missing."""
    return _palette(_fewer_layers(int(tags["layer_count"])), opacity=SHOWING_THROUGH)


def estimated_style(tags: Mapping[str, str]) -> Element:
    """The second band of a coverage raster: how many layers were estimated from nearby cells."""
    counts = range(1, int(tags["layer_count"]) + 1)
    entries: list[Entry] = [(n, BLUES[1 + min(n, 3)], f"{n} estimated") for n in counts]
    return _palette(entries, band=2, opacity=SHOWING_THROUGH)


def caveat_style(tags: Mapping[str, str]) -> Element:
    """The second band of a change raster, clear where there is no caveat."""
    names = {int(code): name for code, name in json.loads(tags["caveats"]).items() if int(code)}
    colours = cycle(("#cc79a7", "#000000", "#8c8c8c"))  # none of which a change map has
    entries: list[Entry] = [*zip(names, colours, names.values(), strict=False)]
    return _palette(entries, band=2, opacity=SHOWING_THROUGH)


def limiting_layer_style(tags: Mapping[str, str]) -> Element:
    """The second band of a novelty raster."""
    names = {int(code): name for code, name in json.loads(tags.get("classes", "{}")).items()}
    entries: list[Entry] = [(0, GREY, names.pop(0, "nothing novel"))]
    entries += zip(names, cycle(DISTINCT), names.values(), strict=False)
    return _palette(entries, band=2)


def records_style(present: Collection[str]) -> Element:
    """White dots for the records that were used, and a coloured shape for each other fate."""
    others: list[Fate] = [fate for fate in Fate if fate != Fate.USED]
    markers = dict(zip(others, cycle(product(SHAPES, DISTINCT[:-1])), strict=False))
    markers[Fate.USED] = ("circle", "#ffffff")
    renderer = Element("renderer-v2", type="categorizedSymbol", attr="fate", symbollevels="1")
    categories, symbols = add(renderer, "categories"), add(renderer, "symbols")
    for i, fate in enumerate(fate for fate in Fate if fate in present):
        add(categories, "category", value=fate, label=fate, symbol=i, render="true")
        shape, colour = markers[fate]
        size = 1.8 if fate == Fate.USED else 2.6
        look = {"name": shape, "color": colour, "size": size, "outline_color": "#000000"}
        # Used records are drawn last, or their duplicates would hide them.
        _add_symbol(symbols, i, "marker", look, level=int(fate == Fate.USED))
    return renderer


def habitat_style() -> Element:
    """Outlines only, so that the map shows within each patch."""
    renderer = Element("renderer-v2", type="singleSymbol")
    look = {"style": "no", "outline_color": "#d55e00", "outline_width": 0.4}
    _add_symbol(add(renderer, "symbols"), 0, "fill", look)
    return renderer


def zones_style() -> Element:
    """The more of a zone is suitable, the deeper its blue."""
    renderer = Element("renderer-v2", type="graduatedSymbol", attr="suitable_share")
    ranges, symbols = add(renderer, "ranges"), add(renderer, "symbols")
    for i, colour in enumerate(BLUES):
        low, high = i / len(BLUES), (i + 1) / len(BLUES)
        label = f"{low:.0%} to {high:.0%} suitable"
        upper = high + 1e-6 * (high == 1)  # a share of sums may round to just over 1
        add(ranges, "range", lower=low, upper=upper, label=label, symbol=i, render="true")
        look = {"color": colour, "outline_color": "#000000"}
        _add_symbol(symbols, i, "fill", look, opacity=SHOWING_THROUGH)
    return renderer


def _add_symbol(
    symbols: Element,
    number: int,
    kind: str,
    look: Mapping[str, object],
    level: int = 0,
    opacity: float = 1,
) -> None:
    symbol = add(symbols, "symbol", name=number, type=kind, alpha=opacity)
    drawing = {"class": f"Simple{kind.capitalize()}", "pass": level}
    options = add(add(symbol, "layer", enabled=1, **drawing), "Option", type="Map")
    for name, value in look.items():
        add(options, "Option", name=name, value=value, type="QString")


def _fewer_layers(count: int) -> list[Entry]:
    return [
        (count - lacking, ORANGES[min(lacking, len(ORANGES)) - 1], f"{count - lacking} of {count}")
        for lacking in range(1, count)
    ]


def _stops(ramp: str, low: float, high: float) -> dict[float, str]:
    colours = ramp.split()
    step = (high - low) / (len(colours) - 1)
    return {round(low + i * step, 9): colour for i, colour in enumerate(colours)}


def _ramp(stops: Mapping[float, str]) -> Element:
    """Fixed limits, so that maps can be compared. Values beyond them get the end colours."""
    pipe, low, high = Element("pipe"), min(stops), max(stops)
    limits = {"classificationMin": low, "classificationMax": high}
    renderer = add(
        pipe, "rasterrenderer", type="singlebandpseudocolor", band=1, opacity=1, **limits
    )
    shader = add(
        add(renderer, "rastershader"),
        "colorrampshader",
        colorRampType="INTERPOLATED",
        minimumValue=low,
        maximumValue=high,
        clip=0,
    )
    for value, colour in stops.items():
        add(shader, "item", value=value, color=colour, alpha=255, label=f"{value:g}")
    return pipe


def _palette(entries: Sequence[Entry], band: int = 1, opacity: float = 1) -> Element:
    pipe = Element("pipe")
    renderer = add(pipe, "rasterrenderer", type="paletted", band=band, opacity=opacity)
    palette = add(renderer, "colorPalette")
    for value, colour, label in entries:
        add(palette, "paletteEntry", value=value, color=colour, alpha=255, label=label)
    return pipe


def _legal(value: object) -> str:
    return _NOT_IN_XML.sub(" ", str(value))
