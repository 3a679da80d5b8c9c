"""The figure of how each species' range changes over the periods of a study."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from sdm_maxent.report.figures.drawing import (
    COLUMN,
    GREY,
    PAGE,
    PALETTE,
    add_legend,
    new_figure,
    plain,
    set_title,
)


def trend_figure(lines: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Figure:
    """From the net share of change, by species, pathway and period."""
    pathways = sorted({pathway for own in lines.values() for pathway in own})
    periods = sorted({period for own in lines.values() for line in own.values() for period in line})
    columns = min(3, len(lines))
    rows = -(-len(lines) // columns)
    width = PAGE if columns > 1 else COLUMN
    figure, panels = new_figure(width, 0.5 + 1.7 * rows, rows, columns, sharey=True)
    keys = {}
    for axes, (species, own) in zip(panels, lines.items(), strict=False):
        axes.axhline(0, color=GREY, linestyle=":", linewidth=0.8)
        for pathway, line in own.items():
            x, y = zip(
                (0, 0),
                *sorted((periods.index(at) + 1, 100 * net) for at, net in line.items()),
                strict=True,
            )
            number = pathways.index(pathway)
            colour, marker = PALETTE[number % 8], "os^Dv"[number % 5]
            (keys[pathway],) = axes.plot(
                x, y, color=colour, marker=marker, ms=4, label=plain(pathway, 24) or "projected"
            )
        axes.set_xticks(range(len(periods) + 1), ["present", *periods], rotation=30, ha="right")
        set_title(axes, plain(species, 32))
    for axes in panels[len(lines) :]:
        axes.remove()
    for axes in panels[::columns]:
        axes.set_ylabel("Change of range (%)")
    add_legend(figure, [*keys.values()], loc="outside lower center", ncols=columns + 1)
    return figure
