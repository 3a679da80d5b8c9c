"""`inspect` and `compare`, on a small world whose gaps are known."""

import json
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import rasterio
from small_rasters import DEGREES, centres, write

import sdm_maxent as sdm
from sdm_maxent import compare_methods, inspect_gaps
from sdm_maxent.layers.stack import Layers
from sdm_maxent.models.gaps import METHODS
from sdm_maxent.sampling import gaps as gap_survey

SHAPE = 30, 40
ROWS, COLS = np.indices(SHAPE)
COMPARED = ["aware", "aware-no-neighbours", *[*METHODS][1:]]
ODD_NAME = "=<b>Rana</b> $x$"


def world(gaps=True):
    """Smooth layers. `heat` has speckled gaps, and `soil` lacks the east."""
    rng = np.random.default_rng(0)
    heat = np.sin(ROWS / 3) + np.cos(COLS / 4)
    layers = {"heat": heat, "rain": COLS / 10 + rng.random(SHAPE), "soil": rng.random(SHAPE)}
    weights = np.exp(2 * heat)
    if gaps:
        layers["heat"] = np.where(rng.random(SHAPE) < 0.35, np.nan, heat)
        layers["soil"][:, 28:] = np.nan
    return layers, weights


def save(folder, layers, **species):
    """Each species is (how many records, each cell's weight)."""
    for name, values in layers.items():
        write(folder / "layers" / f"{name}.tif", values.astype("float32"))
    rng, (x, y), rows = np.random.default_rng(1), centres(DEGREES, SHAPE), []
    for name, (count, weights) in species.items():
        cells = rng.choice(weights.size, count, replace=False, p=weights.ravel() / weights.sum())
        rows += [(name, x.flat[cell], y.flat[cell], cell) for cell in cells]
    table = pd.DataFrame(rows, columns=["species", "longitude", "latitude", "place"])
    table.to_csv(folder / "records.csv", index=False)
    return folder / "records.csv", folder / "layers"


def band(path):
    with rasterio.open(path) as raster:
        return raster.read(1)


def test_inspect_counts_exactly_and_writes_nothing(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(Layers.windows, "__defaults__", (200,))
    layers, weights = world()
    inputs = save(tmp_path, layers, frog=(50, weights), newt=(2, weights))
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    result = cli("inspect", *inputs, "--background", 400, "--json")
    summary = json.loads(result.out)
    assert result.status == 0 and sorted(tmp_path.rglob("*")) == before

    gaps = pd.DataFrame({name: np.isnan(values).ravel() for name, values in layers.items()})
    held = gaps.loc[pd.read_csv(inputs[0])["place"]]
    for name, layer in summary["layers"].items():
        for what, table in (("cells", gaps), ("records", held)):
            assert layer[f"missing_{what}"] == table[name].sum()
            assert layer[f"{what}_missing_only_this"] == table[name][table.sum(axis=1) == 1].sum()
    patterns = Counter(tuple(gaps.columns[row]) for row in gaps.to_numpy() if row.any())
    found = [(tuple(each["missing"]), each["cells"]) for each in summary["patterns"]["commonest"]]
    assert found == patterns.most_common()
    assert summary["by_species"]["frog"]["partial"] == held[:50].any(axis=1).sum()

    assert all(row.endswith("#" * 12) and "." in row[:28] for row in summary["sketch"])
    assert summary["layers"]["heat"]["reach_cells"] > 0 == summary["layers"]["soil"]["reach_cells"]
    words = " ".join(result.err.split())
    assert re.search(r"Tested error .*heat \d+ cells? \d\d% soil none 1\d\d%", words)
    assert result.err.isascii() and summary["sketch"][0] in result.err
    assert "random sample of 400 cells" in words and "missing at random" not in words
    assert re.search(r"Advice - Too few .*: newt.* where soil is missing, rain is .* higher", words)


def test_inspect_advises_on_a_doubtful_gap_where_compare_stops(tmp_path, cli):
    layers, weights = world()
    inputs = save(tmp_path, layers, frog=(40, weights * (COLS < 28)))
    advice = inspect_gaps(*inputs)["advice"]
    assert advice[0].startswith("30% of the area lacks soil and holds no record")
    assert "The gaps in soil hold fewer records" in advice[1]
    assert "--area" not in " ".join(inspect_gaps(*inputs, area="all")["advice"])
    result = cli("compare", *inputs, "--out", tmp_path / "out")
    assert result.status == 2 and "--area soil" in result.err and not (tmp_path / "out").exists()


def test_inspect_says_when_it_stops_counting_patterns(tmp_path, monkeypatch):
    monkeypatch.setattr(gap_survey, "MAX_PATTERNS", 2)
    layers, weights = world()
    summary = inspect_gaps(*save(tmp_path, layers, frog=(9, weights)), background=2, area="all")
    assert not summary["patterns"]["all_counted"]
    assert (
        summary["layers"]["soil"]["cells_missing_only_this"]
        == (~np.isnan(layers["heat"][:, 28:])).sum()
    )


def test_inspect_writes_a_page_and_the_map_of_the_gaps(tmp_path, cli):
    layers, weights = world()
    layers["twin"] = layers["rain"] * -2
    inputs, out = save(tmp_path, layers, **{ODD_NAME: (30, weights)}), tmp_path / "out"
    summary = inspect_gaps(*inputs, out)
    assert summary["collinear"] == [{"layers": ["rain", "twin"], "r": pytest.approx(-1)}]
    np.testing.assert_array_equal(
        band(out / "coverage.tif"), sum(~np.isnan(values) for values in layers.values())
    )
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Rana" in page and "<b>Rana" not in page
    assert cli("inspect", *inputs, "--out", out).status == 2
    assert cli("compare", *inputs, "--out", out, "--overwrite").status == 2


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder, (layers, weights) = tmp_path_factory.mktemp("compare"), world()
    inputs = save(folder, layers, **{ODD_NAME: (80, weights)})
    return inputs, folder / "out", compare_methods(*inputs, folder / "out", features="lq")


def test_neighbours_win_where_only_they_know_the_hidden_values(compared):
    _, out, summary = compared
    assert summary["verdict"]["use"] == "aware"
    assert set(summary["verdict"]["contenders"]) <= {"aware", "spatial"}
    page = (out / "report.html").read_text(encoding="utf-8")
    assert page.index("aware, the default") < page.index("<table") and "<b>Rana" not in page
    table = pd.read_csv(out / "comparison.csv", index_col="method")
    assert [*table.index] == COMPARED and table["recommended"].idxmax() == "aware"
    complete = ~np.isnan(sum(world()[0].values()))
    assert table["cells_mapped"].to_dict() == dict.fromkeys(COMPARED, 1200) | {
        "listwise": complete.sum()
    }
    assert table["records_kept"]["listwise"] == 80 - summary["records"]["partial"] < 80


@pytest.mark.parametrize("method", COMPARED[1:])
def test_the_maps_are_those_of_fit(compared, method):
    inputs, out, summary = compared
    chosen = {"missing": method} if method in METHODS else {"neighbours": False}
    expected = sdm.predict_map(sdm.fit(*inputs, features="lq", **chosen), inputs[1])
    np.testing.assert_allclose(band(out / f"{method}.tif"), expected, atol=1e-6)
    difference = band(out / f"{method}-minus-aware.tif")
    np.testing.assert_allclose(difference, expected - band(out / "aware.tif"), atol=1e-6)
    complete = ~np.isnan(sum(world()[0].values()))
    sizes = summary["methods"][method]["difference"]["complete"]
    assert sizes["mean"] == pytest.approx(np.abs(difference[complete]).mean(), rel=1e-4)
    threshold = sdm.fit(*inputs, features="lq").about_.threshold
    habitat = np.maximum(expected.values, band(out / "aware.tif")) >= threshold
    in_habitat = summary["methods"][method]["difference"]["habitat"]["share_notable"]
    assert in_habitat == pytest.approx((np.abs(difference[habitat]) > 0.1).mean(), abs=0.01)
    assert (out / f"{method}-minus-aware.qml").exists()


@pytest.mark.parametrize(("side", "sign"), [("above", 1), ("below", -1)])
def test_the_hidden_maps_are_those_of_rasters_filled_that_way(compared, tmp_path, side, sign):
    inputs, out, _ = compared
    em, layers = sdm.fit(*inputs, missing="em", features="lq"), world()[0]
    values = np.reshape(list(layers.values()), (3, -1))
    shift = sign * np.isnan(values) * np.nanstd(values, axis=1, keepdims=True)
    filled = (em.method_.imputer.fill(values) + shift).reshape(3, *SHAPE)
    _, folder = save(tmp_path, dict(zip(layers, filled, strict=True)))
    expected = sdm.predict_map(sdm.fit(inputs[0], folder, features="lq"), folder)
    change = band(out / f"hidden-{side}.tif")
    np.testing.assert_allclose(change, expected - band(out / "em.tif"), atol=1e-3)
    assert np.abs(change).max() > 0.1


def test_no_gaps_get_a_plain_answer_for_each_species(tmp_path, cli):
    layers, weights = world(gaps=False)
    inputs = save(tmp_path, layers, frog=(20, weights), toad=(9, weights), newt=(1, weights))
    assert "No gaps: all 1,200 cells" in cli("inspect", *inputs).err
    result = cli("compare", *inputs, "--out", tmp_path / "out")
    assert result.status == 1 and "Not modelled: newt" in result.err
    for name in ("frog", "toad"):
        page = (tmp_path / "out" / name / "report.html").read_text(encoding="utf-8")
        assert "No gaps, so nothing to choose" in page


def test_what_cannot_be_done_is_reported_and_the_rest_goes_on(tmp_path, cli):
    layers, weights = world(gaps=False)
    layers["soil"][:, ::2] = layers["rain"][:, 1::2] = np.nan
    inputs = save(tmp_path, layers, frog=(30, weights))
    result = cli("compare", *inputs, "--out", tmp_path / "out", "--features", "l", "--json")
    summary = json.loads(result.out)
    assert result.status == 0 and list(summary["not_fitted"]) == ["listwise"]
    assert (
        len(summary["methods"]) == len(COMPARED) - 1
        and "auc_complete" not in summary["methods"]["aware"]
    )
    assert "every layer" in summary["recovery"]["skipped"]
    assert summary["verdict"]["headline"] == "No clear winner. Use aware, the default."


def test_inspect_finds_kerguelens_documented_gaps(shared):
    folder = shared / "kerguelen"
    summary = inspect_gaps(folder / "ctenocidaris.csv", folder / "layers", area="all")
    assert (summary["cells"]["partial"], summary["cells"]["study_area"]) == (9282, 17900)
    assert summary["patterns"]["distinct"] + 1 == 56  # with the complete one
