"""What the commands really write, opened in QGIS after it has been moved."""

import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import rasterio
from matplotlib import colormaps
from matplotlib.colors import to_rgb

from sdm_maxent.cli import main
from sdm_maxent.maps.geotiff import Kind

QUICK = ["--species=Acid orchid", "--background=300", "--features=lq", "--fold-count=2"]
OF_A_SET = ["change", "caveats of the change", "agreement", "spread", "limiting layer", "members"]
STUDY = """
records = '{demo}/records.csv'
layers = ['{demo}/layers/soil_ph.tif', '{demo}/layers/temperature.tif']
species = ["Acid orchid", "Dry lark"]
background = 300
map_only = true
[scenarios.warmer]
layers = ['{demo}/future']
"""


@pytest.fixture(scope="module")
def results(qgis, demo, tmp_path_factory):
    home = tmp_path_factory.mktemp("results")
    layers = [demo / "layers" / f"{name}.tif" for name in ("soil_ph", "temperature")]
    out, inputs = home / "first", [demo / "records.csv", *layers]
    fit = out / "fit" / "Acid_orchid"
    (home / "study.toml").write_text(STUDY.format(demo=demo), encoding="utf-8")
    for member in ("layers", "future"):
        (home / member).mkdir()
        shutil.copy(demo / member / "temperature.tif", home / member)
    members = [layers[0], home / "{member}" / "temperature.tif"]
    for name, *arguments in (
        ["inspect", *inputs],
        ["fit", *inputs, *QUICK, "--bootstrap=2", "--zones", demo / "regions.geojson"],
        ["predict", fit / "model.sdm", *members, "--present", fit / "suitability.tif"],
        ["compare", *inputs, *QUICK],
        ["run", home / "study.toml", "--workers=1"],
    ):
        assert main([name, *map(str, arguments), f"--out={out / name}"]) == 0
    series = [demo / "seasons" / name for name in ("records.csv", "layers")]
    assert main(["fit", *map(str, series), "--map-only", f"--out={out / 'series'}"]) == 0
    return out.rename(home / "moved")


def some_cells(path):
    """The centres and values of the lowest cell and the highest, and the centre of an empty one."""
    with rasterio.open(path) as raster:
        band = raster.read(1, masked=True)
        cells = np.unravel_index([band.argmin(), band.argmax(), band.mask.argmax()], band.shape)
        return np.transpose(raster.xy(*cells)).tolist(), band[cells][:2].astype(float)


def test_every_raster_opens_styled(qgis, results):
    kinds = set()
    for path in results.rglob("*.tif"):
        with rasterio.open(path) as raster:
            kinds.add(raster.tags()["kind"])
            assert all(raster.descriptions), path
        renderer, (low, high, empty) = qgis(
            """
            layer = core.QgsRasterLayer(path)
            return layer.renderer().type(), colours([layer], points, 0.001)
            """,
            path=path,
            points=some_cells(path)[0],
        )
        assert renderer in ("singlebandpseudocolor", "paletted"), path
        if path.stem != "caution":  # which is clear where there is none
            least, most = some_cells(path)[1]
            assert low and high and (low != high) == (least != most) and empty is None, path
    assert kinds >= set(get_args(Kind))


def test_every_vector_file_opens_styled(qgis, results):
    paths = sorted(results.rglob("*.gpkg"))
    renderers = qgis(
        """
        layers = {path: core.QgsVectorLayer(path) for path in paths}
        return {path: layer.renderer().type() for path, layer in layers.items()}
        """,
        paths=paths,
    )
    assert {(Path(path).stem, renderer) for path, renderer in renderers.items()} == {
        ("records", "categorizedSymbol"),
        ("other-records", "categorizedSymbol"),
        ("habitat", "singleSymbol"),
        ("zones", "graduatedSymbol"),
    }


@pytest.mark.parametrize(
    ("folder", "on", "off", "highest"),
    [
        (
            "fit/Acid_orchid",
            ["records", "caution", "suitability"],
            ["binary", "habitat", "zones"],
            1,
        ),
        ("predict", ["caution", "suitability"], OF_A_SET, 1),
        ("compare", ["records", "aware"], ["listwise", "listwise-minus-aware"], 1),
        ("run", ["richness"], ["Acid orchid", "Dry lark"], 2),
    ],
)
def test_the_moved_project_shows_the_map(qgis, results, folder, on, off, highest):
    path = results / folder / "project.qgs"
    legend, names, source = qgis(
        """
        assert project.read(path)
        return str(legend()), [layer.name() for layer in shown()], shown()[-1].source()
        """,
        path=path,
    )
    assert names == on and "BROKEN" not in legend
    assert all(repr(name) in legend for name in [*off, "cells with fewer layers"])
    points, values = some_cells(source)
    drawn = qgis(
        "project.read(path); return colours(shown()[-1:], points, 0.001, project.crs())",
        path=path,
        points=points[:2],
    )
    expected = colormaps["viridis"](values / highest)[:, :3]
    np.testing.assert_allclose(list(map(to_rgb, drawn)), expected, atol=0.03)


def test_the_temporal_controller_plays_the_months(qgis, results):
    folder = results / "series" / "Hill_warbler"
    (_, point, _), _ = some_cells(folder / "times" / "01.tif")
    still, *frames = qgis(
        """
        project.read(path)
        settings, clock = project.timeSettings(), core.QgsTemporalNavigationObject()
        clock.setTemporalExtents(settings.temporalRange())
        clock.setFrameDuration(core.QgsInterval(settings.timeStep(), settings.timeStepUnit()))
        rasters = [each for each in shown() if isinstance(each, core.QgsRasterLayer)]
        frames = [None, *map(clock.dateTimeRangeForFrameNumber, range(12))]
        return [colours(rasters, [point], 0.001, during=frame)[0] for frame in frames]
        """,
        path=folder / "project.qgs",
        point=point,
    )
    files = [folder / "suitability.tif", *sorted(folder.glob("times/*.tif"))]
    for drawn, file in zip([still, *frames], files, strict=True):
        with rasterio.open(file) as raster:
            ((value,),) = raster.sample([point])
        assert to_rgb(drawn) == pytest.approx(colormaps["viridis"](float(value))[:3], abs=0.03)
    assert len(set(frames)) > 6
