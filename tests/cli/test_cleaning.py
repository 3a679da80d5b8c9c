"""From a raw file to a model of the right records, in one command."""

import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.transform import Affine

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import open_layers
from sdm_maxent.records.fates import Fate
from sdm_maxent.sampling.survey import Survey
from sdm_maxent.settings import Settings


@pytest.fixture
def fit(cli, tmp_path):
    def run(*arguments):
        done = cli("fit", *arguments, "--out", tmp_path / "out", "--overwrite", "--map-only")
        if not done.status:
            (folder,) = (path.parent for path in tmp_path.glob("out/*/summary.json"))
            done.summary = json.loads((folder / "summary.json").read_text())
            done.fates = done.summary["records"]["fates"]
            done.records = gpd.read_file(folder / "records.gpkg")
        return done

    return run


def write_slopes(folder, left, top, size, side=100):
    folder.mkdir()
    transform = Affine(size, 0, left, 0, -size, top)
    for name, values in zip(("south", "east"), np.indices((side, side)) + 0.5, strict=True):
        path = folder / f"{name}.tif"
        with rasterio.open(path, "w", "GTiff", side, side, 1, 4326, transform, "float32") as file:
            file.write(values, 1)
    return folder


def test_a_raw_gbif_download(fit, shared, tmp_path):
    path = shared / "occurrences" / "gbif-simple.csv"
    layers = write_slopes(tmp_path / "layers", -2.5, 44, 0.05)
    choice = "--years", "1980-2020", "--months", "6-7", "--exclude", "issue=COORDINATE_ROUNDED"
    done = fit(path, layers, *choice)
    raw = pd.read_csv(path, sep="\t", quoting=3)
    usable = (
        raw["decimalLatitude"].notna()
        & raw["year"].between(1980, 2020)
        & raw["month"].between(6, 7)
        & ~raw["issue"].fillna("").str.contains("COORDINATE_ROUNDED")
        & (raw["basisOfRecord"] != "LIVING_SPECIMEN")
        & ~(raw["coordinateUncertaintyInMeters"] > 11_100)
    )
    assert done.records["fate"].isin([Fate.USED, Fate.DUPLICATE]).tolist() == usable.tolist()
    assert sum(done.fates.values()) == len(raw) == 91
    assert {Fate.UNDATED, Fate.OTHER_MONTH, Fate.EXCLUDED} < set(done.fates)
    assert done.records["date"][usable].tolist() == raw["eventDate"][usable].str[:10].tolist()


def test_flagged_and_uncertain_records_are_left_out(fit, case):
    case("fossil-and-captive")
    area = fit("records.csv", "layers").summary["suitable_km2"]
    flags = [Fate.FOSSIL, Fate.LIVING_COLLECTION, Fate.REJECTED, Fate.WRONG_COUNTRY]
    for name, fates in (("gbif.csv", flags), ("inaturalist.csv", [Fate.CAPTIVE])):
        done = fit(name, "layers")
        assert done.fates == {Fate.USED: 60, **dict.fromkeys([*fates, Fate.TOO_UNCERTAIN], 5)}
        assert done.summary["suitable_km2"] == area
    everything = fit("gbif.csv", "layers", "--keep-flagged", "--max-uncertainty", 200_000)
    assert everything.fates == {Fate.USED: 85}


def test_a_datum_moves_the_records_to_their_cells(fit, case):
    case("datum-column")
    clean, shifted = (fit(f"ED50/{name}.csv", "ED50/layers") for name in ("clean", "records"))
    assert shifted.summary["suitable_km2"] == clean.summary["suitable_km2"]
    assert "ED50" in shifted.err


def test_suspects_are_marked_and_can_be_left_out(fit, tmp_path):
    layers = write_slopes(tmp_path / "layers", 10, 50, 0.05)
    x, y = np.random.default_rng(0).uniform((10.6, 48.6), (11.4, 49.4), (60, 2)).T
    own = [*zip(x, y, strict=True), (14.81, 45.22), (11, 49), (11.23, 48.77)]
    others = [(name, 11.23, 48.77) for name in "BCDE"]
    rows = [*(("A", *point) for point in own), *others]
    pd.DataFrame(rows, columns=["species", "x", "y"]).to_csv(path := tmp_path / "r.csv")
    done = fit(path, layers, "--species", "A")
    assert done.records["suspect"].tolist() == [""] * 60 + [
        "isolated, extreme",
        "rounded",
        "shared",
    ]
    reasons = ["isolated", "extreme", "shared", "rounded"]
    assert done.summary["records"]["suspects"] == dict.fromkeys(reasons, 1)
    assert Fate.SUSPECT not in done.fates
    assert " ".join(f"--exclude suspect={reason}" for reason in reasons) in done.err
    for reason, rows in (("extreme", [60]), ("*", [60, 61, 62])):
        records = fit(path, layers, "--species", "A", "--exclude", f"suspect={reason}").records
        assert np.flatnonzero(records["fate"] == Fate.SUSPECT).tolist() == rows


def test_named_columns_reach_the_other_files(fit, case):
    case("column-flags-everywhere")
    named = "records.csv", "layers", "--x-column", "ew", "--y-column", "ns"
    groups = [fit(*named, "--target-group", f"{name}.csv") for name in ("group", "group-clean")]
    assert groups[0].summary["background"] == groups[1].summary["background"]
    answers = [
        Survey(Settings(x_column="ew", y_column="ns", survey=name), open_layers("layers"), [])
        .answers("Glass frog")
        .tolist()
        for name in ("survey.csv", "survey-clean.csv")
    ]
    assert answers[0] == answers[1] and set(answers[0]) == {0, 1}


def test_a_lost_minus_sign_is_pointed_out(fit, case):
    case("lost-minus-sign")
    hint = "They would fit if the longitudes had the other sign"
    assert f"miss the layers: 40. {hint}" in fit("most.csv", "layers").err
    assert hint in fit("all.csv", "no-crs").err


def test_records_beyond_the_area_are_not_told_to_snap(fit, case):
    case("lost-minus-sign")
    gpd.GeoSeries.from_wkt(["POLYGON((-8 38,-5 38,-6 41,-8 41,-8 38))"], crs=4326).to_file("a.gpkg")
    done = fit("records.csv", "layers", "--area", "a.gpkg")
    assert set(done.fates) == {Fate.USED, Fate.OUTSIDE_AREA}
    assert "--snap" not in done.err


def test_a_resampled_bias_raster_is_mentioned(fit, case, tmp_path):
    case("lost-minus-sign")
    bias = write_slopes(tmp_path / "bias", -9, 42, 0.3, side=20) / "east.tif"
    assert "sampling effort (" in fit("records.csv", "layers", "--bias", bias).err


def test_many_rare_species_make_one_line_and_a_table(cli, case):
    case("lost-minus-sign")
    records = pd.read_csv("records.csv")
    records.loc[20:, "species"] = [f"=Rare {n // 2}" for n in range(40)]
    records.to_csv("many.csv", index=False)
    done = cli("fit", "many.csv", "layers", "--out", "out!", "--map-only")
    assert (done.status, done.err.count("Not modelled"), done.err.count("Rare")) == (1, 1, 0)
    table = pd.read_csv(Path("out!", "too-few-records.csv"))
    assert (len(table), set(table["usable"]), table["species"][0]) == (20, {2}, "'=Rare 0")


def test_the_columns_of_swd_tables_can_be_chosen(fit, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 5)), columns=[*"xyabc"])
    table = table.assign(a2=2 * table["a"], kind=np.arange(200) % 3)
    table.insert(0, "species", "frog")
    table.to_csv(background := tmp_path / "background.csv", index=False)
    table.nlargest(30, "b").drop(columns="c").to_csv(own := tmp_path / "own.csv", index=False)
    options = "--layer a* --layer b --categorical kind --max-vif 5 --keep-layer a2"
    done = fit(own, background, *options.split())
    assert list(done.summary["layers"]) == ["a2", "b"]
    assert "Dropped a: " in done.err
    assert [each["layer"] for each in done.summary["collinearity"]["dropped"]] == ["a"]


@pytest.mark.parametrize(("scale", "word"), [(-1, "sign"), (10, "units")])
def test_swd_tables_that_measure_a_layer_differently(fit, tmp_path, scale, word):
    depth = np.linspace(-3000, 0, 200)
    table = pd.DataFrame({"species": "a", "x": np.arange(200) / 10, "y": 1.5, "depth": depth})
    table.to_csv(background := tmp_path / "background.csv", index=False)
    table.assign(depth=depth * scale)[100:130].to_csv(own := tmp_path / "own.csv", index=False)
    assert f"Give it the same {word} in both files" in fit(own, background).err


def test_every_layout_of_a_survey_gives_the_same_answers(tmp_path):
    layers = open_layers(write_slopes(tmp_path / "layers", 0, 10, 1, side=10))
    sites = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": 9.5, "burned": [0, 1, 1]})
    layouts = {
        "wide": sites.assign(Bufo_bufo=["P", "A", ""], other=1),
        "long": sites.assign(species="Bufo bufo L.", presence=["yes", "no", ""]),
        "presences": sites[["x", "y"]][:1],
    }
    for name, table in layouts.items():
        table.to_csv(path := tmp_path / f"{name}.csv", index=False)
        survey = Survey(Settings(survey=path), layers, ["Bufo bufo"])
        survey.require_any(["Bufo bufo"])
        said = pd.Series(survey.answers("Bufo bufo"), survey.sites["cell"]).dropna().to_dict()
        assert said == ({1: 1} if name == "presences" else {1: 1, 2: 0})
    sites.to_csv(path, index=False)
    with pytest.raises(InputError, match="'burned' may tell presences from absences"):
        Survey(Settings(survey=path), layers, ["Bufo bufo"])
