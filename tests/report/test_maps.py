"""What makes a map fit to print: its place on Earth, its scale, its colours and its size."""

import numpy as np
import pytest
import shapely
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from rasterio.crs import CRS
from rasterio.transform import from_bounds
from small_rasters import write

from sdm_maxent.layers.grid import Grid, reproject
from sdm_maxent.report.figures import map_figure
from sdm_maxent.report.figures import maps as legends
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.geography import Geography
from sdm_maxent.report.pages.rendering import explorer


def write_map(path, values, bounds=(0, 0, 10, 10), crs="EPSG:4326", **tags):
    values = np.asarray(values, "float32")
    transform = from_bounds(*bounds, values.shape[-1], values.shape[-2])
    tags = {"kind": path.stem} | tags
    return write(path, values, transform, crs, lambda raster: raster.update_tags(**tags))


@pytest.mark.parametrize(
    ("crs", "bounds", "cape", "km"),
    [
        ("EPSG:4326", (15, -36, 25, -30), (20.0, -34.83), 10),  # Agulhas
        ("EPSG:4326", (170, 60, 200, 70), (190.35, 66.08), 20),  # Dezhnev
        ("EPSG:32629", (4e5, 4e6, 8e5, 4.4e6), (-8.99, 37.02), 10),  # St Vincent
        ("EPSG:3995", (-3e6, -3e6, 3e6, 3e6), (104.3, 77.72), 30),  # Chelyuskin
        ("ESRI:54009", (-18.1e6, -9.1e6, 18.1e6, 9.1e6), (20.0, -34.83), 60),
    ],
)
def test_the_coast_passes_a_known_cape(crs, bounds, cape, km):
    grid = Grid(CRS.from_user_input(crs), from_bounds(*bounds, 100, 100), 100, 100)
    coast = Geography(grid).outlines["coast"]
    steps = np.stack([coast[:-1], coast[1:]], axis=1)
    steps = shapely.linestrings(steps[np.isfinite(steps).all(axis=(1, 2))])
    point = shapely.Point(reproject(*cape, "EPSG:4326", crs))
    assert shapely.distance(steps, point).min() < km * (1 / 111 if grid.is_geographic else 1000)
    assert shapely.length(steps).max() < (bounds[2] - bounds[0]) / 3  # no line across the map


def test_the_scale_and_the_proportions_are_true(tmp_path):
    figure = map_figure(
        write_map(tmp_path / "suitability.tif", np.ones((9, 9)), (170, 55, 190, 65))
    )
    axes = figure.axes[0]
    width, height = axes.get_position().size * figure.get_size_inches()
    assert width / height == pytest.approx(1, abs=0.01)  # a degree east is half as long at 60 N
    bar = next(line for line in axes.lines if line.get_gid() == "scale")
    assert [text.get_text() for text in axes.texts] == ["200 km at 60°N"]
    assert np.ptp(bar.get_xdata()) * 20 * 55.8 == pytest.approx(200, rel=0.005)
    labels = {each.get_text(): each.get_position()[0] for each in axes.get_xticklabels()}
    assert labels == {"170°E": 170, "175°E": 175, "180°": 180, "175°W": 185, "170°W": 190}


def test_a_projected_map_is_labelled_in_degrees(tmp_path):
    bounds, crs = (3e5, 5e6, 7e5, 5.3e6), "EPSG:32632"
    axes = map_figure(write_map(tmp_path / "suitability.tif", np.ones((9, 9)), bounds, crs)).axes[0]
    labels = axes.get_xticklabels()
    assert len(labels) >= 3
    for label in labels:
        lon, _ = reproject(label.get_position()[0], 5e6, crs, "EPSG:4326")
        assert float(label.get_text().removesuffix("°E")) == pytest.approx(lon, abs=1e-3)


def test_the_main_map_hatches_the_cells_that_call_for_caution(tmp_path):
    row = np.indices((10, 10))[0]
    path = write_map(tmp_path / "suitability.tif", np.ones((10, 10)))
    write_map(tmp_path / "coverage.tif", [3 - (row < 2), row == 1], layer_count="3")
    write_map(tmp_path / "novelty.tif", np.where(row == 4, -5, 50))
    write_map(tmp_path / "binary.tif", row != 7)
    write_map(tmp_path / "caution.tif", np.isin(row, (6, 7)) + 2 * (row == 9))
    figure = map_figure(path)
    words = [text.get_text() for text in figure.legends[0].get_texts()]
    spans = [patch.get_path().get_extents().intervaly.tolist() for patch in figure.axes[0].patches]
    assert dict(zip(words, spans, strict=True)) == {
        "a layer has a gap": [8, 10],
        "novel conditions": [5, 6],
        "suitable, on thin evidence": [3, 4],
        "conditions never sampled": [0, 1],
    }
    gaps = legends.colouring(Atlas(path, (), {})["coverage"])
    assert [gaps.labels[code] for code in gaps.codes[:3, 0]] == [
        "1 layer missing",
        "gaps estimated from nearby cells",
        "every layer measured",
    ]


@pytest.mark.parametrize(
    "colours", [*legends.CLASS_COLOURS.values(), legends.GAPS.values(), legends.NOVELTY.values()]
)
def test_classes_stay_apart_in_grey(colours):
    greys = to_rgba_array([*colours])[:, :3] @ [0.299, 0.587, 0.114]
    assert np.diff(np.sort(greys)).min() > 0.1


def test_a_large_raster_of_noise_makes_a_small_page(tmp_path):
    noise = np.random.default_rng(0).random((1500, 1500))
    views = {write_map(tmp_path / f"{n}.tif", noise, kind="suitability").stem: "" for n in "abcd"}
    atlas = Atlas(tmp_path / "a.tif", (), {})
    assert atlas.grid.shape == (900, 900)
    assert sum(len(view.source) for view in explorer(atlas, views).views) < 3 * 10**6


def test_gap_dots_stand_out_on_every_colour(tmp_path):
    values = np.tile(np.linspace(0, 1, 101), (101, 1))
    path = write_map(tmp_path / "suitability.tif", values)
    write_map(tmp_path / "coverage.tif", 0 * values, layer_count="1")
    patches = map_figure(path).axes[0].patches
    for value in values[0]:
        place = 0.05 + 9.9 * value, 5.01
        (dots,) = (each for each in patches if each.get_path().contains_point(place))
        colours = np.array([dots.get_edgecolor(), colormaps["viridis"](value)])
        assert np.ptp(colours[:, :3] @ legends.LUMA) > 0.3


def test_a_rounded_record_is_a_square_that_ends_with_the_study_area(tmp_path):
    values = np.where(np.indices((100, 100))[1] < 52, 0.0, np.nan)
    path = write_map(tmp_path / "suitability.tif", values, (-30, -20, -29, -19))
    figure = map_figure(path, [[-29.49], [-19.55]])
    axes = figure.axes[0]
    (square,) = axes.collections[0].get_paths()
    assert square.get_extents().extents == pytest.approx([-29.5, -19.6, -29.4, -19.5], abs=1e-4)
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3]

    def across_its_edge(lon):
        x, y = axes.transData.transform((lon, -19.5)).astype(int)
        return pixels[y - 6 : y + 6, x]

    assert across_its_edge(-29.49).min(axis=1).max() > 200  # white, on the darkest colour
    assert across_its_edge(-29.44).min() > 180  # nothing dark, where nothing is mapped
