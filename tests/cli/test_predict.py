"""Range change and sets of members, reopened and worked out again with NumPy."""

import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from climates import CRS, KM, NOW, bands, climate, holed, records, summary, write_stack
from pyproj import Transformer
from rasterio.transform import Affine
from scipy.ndimage import distance_transform_edt
from small_rasters import write

from sdm_maxent.cli import main
from sdm_maxent.models.loading import load_model
from sdm_maxent.models.metadata import Ground

HOLE = np.s_[10:20, 8:28]


@pytest.fixture(autouse=True)
def no_pages(monkeypatch):
    """But for that of the consensus, which is made before this."""
    monkeypatch.setattr("sdm_maxent.report.pages.reports.projection_page", lambda *_: "")


def command(*arguments):
    assert main([*map(str, arguments)]) == 0


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A fit whose soil has a gap, and a set of three members, of which one has a hole."""
    home = tmp_path_factory.mktemp("home")
    write_stack(home / "now", NOW | {"soil": holed(NOW["soil"], np.s_[:6])})
    records().to_csv(home / "records.csv", index=False)
    options = "--occurrence-crs", CRS, "--area", "all", "--features", "lq", "--map-only"
    command("fit", home / "records.csv", home / "now", *options, "--out", home)
    write_stack(home / "set/mild", climate(1))
    write_stack(home / "set/wet", climate(2, 1.1))
    write_stack(home / "set/holed", {name: holed(x, HOLE) for name, x in climate(3).items()})
    return home


@pytest.fixture(scope="module")
def consensus(home):
    options = "--present", home / "vole", "--unchanged", "soil", "--dispersal", 3.5
    with pytest.MonkeyPatch.context() as patch:  # so that reach crosses blocks
        for module in ("maps.writing", "maps.change"):
            patch.setattr(f"sdm_maxent.{module}.BLOCK", 16)
        command("predict", home / "vole", home / "set/{gcm}", *options, "--out", home / "all")
    return home / "all"


def test_a_set_is_the_mean_of_the_members_that_have_the_cell(consensus):
    names, cut = ["holed", "mild", "wet"], summary(consensus)["threshold"]
    members = np.concatenate([bands(consensus / f"members/{n}/suitability.tif") for n in names])
    assert np.isnan(members[0][HOLE]).all()  # though it has soil there
    assert np.isnan(members).sum() == 200
    assert "holed" in (consensus / "report.html").read_text(encoding="utf-8")
    agreement = (members >= cut).sum(axis=0) / np.isfinite(members).sum(axis=0)
    expected = {"suitability": np.nanmean(members, 0), "spread": np.nanstd(members, 0)}
    for name, values in (expected | {"agreement": agreement}).items():
        np.testing.assert_allclose(bands(consensus / f"{name}.tif")[0], values, atol=1e-6)
    table, areas = pd.read_csv(consensus / "members.csv"), (members >= cut).sum(axis=(1, 2))
    assert list(table["member"]) == names
    np.testing.assert_allclose(table["suitable_km2"], areas, rtol=1e-4)
    span = summary(consensus)["member_range"]["suitable_km2"]
    alike = (np.where(np.isnan(members), expected["suitability"], members) >= cut).sum(axis=(1, 2))
    np.testing.assert_allclose(span, [alike.min(), alike.max()], rtol=1e-4)
    assert alike.min() > areas.min()  # the member with the hole is not the least for that


def test_change_with_reach_novelty_and_the_centre(home, consensus):
    facts = summary(consensus)
    now, then = (
        bands(f / "suitability.tif")[0] >= facts["threshold"] for f in (home / "vole", consensus)
    )
    lost, kept, gained = now & ~then, now & then, then & ~now
    novel, near = bands(consensus / "novelty.tif")[0] < 0, distance_transform_edt(~now) <= 3.5
    codes, caveats = bands(consensus / "change.tif")
    np.testing.assert_array_equal(codes, np.select([lost, kept, gained], [1, 2, 3]))
    np.testing.assert_array_equal(
        caveats, np.select([gained & ~near, novel & (now != then)], [2, 1])
    )
    cells = {"lost": lost, "kept": kept, "gained": gained, "gained_within_reach": gained & near}
    for name, mask in (
        cells | {"lost_novel": lost & novel, "gained_novel": gained & novel}
    ).items():
        assert 0 < facts["change"][f"{name}_km2"] == pytest.approx(mask.sum(), rel=1e-4), name
    ranges = [outcome["range_km2"] for outcome in facts["outcomes"]]
    np.testing.assert_allclose(ranges, [then.sum(), (then & near).sum(), kept.sum()], rtol=1e-4)
    assert len({*ranges}) == 3

    centres = [np.argwhere(each).mean(axis=0)[::-1] + 0.5 for each in (now, then)]
    place = Transformer.from_crs(CRS, 4326, always_xy=True).transform(*(KM * centres[1]))
    assert facts["shift"]["km"] == pytest.approx(np.hypot(*(centres[1] - centres[0])), rel=1e-3)
    assert facts["shift"]["projected"] == pytest.approx(place, abs=1e-4)
    assert facts["shift"]["direction"] == "west"  # where it is cooler


def test_a_map_alone_is_compared_only_where_it_had_every_layer(home, tmp_path, cli):
    (alone := tmp_path / "alone").mkdir()
    shutil.copy(home / "vole/suitability.tif", alone)
    same = write_stack(tmp_path / "same", NOW | {"rain": holed(NOW["rain"], HOLE)})
    start = "predict", home / "vole", same, "--present", alone / "suitability.tif"
    assert "where its layers had gaps" in cli(*start, "--out", tmp_path / "out").err
    shutil.copy(home / "vole/coverage.tif", alone)
    assert "only cells with every layer" in cli(*start, "--out", tmp_path / "out").err
    change = summary(tmp_path / "out")["change"]
    assert change["lost_km2"] == change["gained_km2"] == 0
    assert change["not_compared_km2"] == pytest.approx(6 * 40 + 200, rel=1e-4)


@pytest.mark.parametrize(
    ("layers", "future", "present"),
    [
        ("layers", "future-one", "layers"),
        (
            "layers landcover.tif --categorical landcover",
            "future-all landcover.tif",
            "a/Glass_frog",
        ),
        ("layers", "future-all", "a/Glass_frog/suitability.tif"),
    ],
)
def test_a_hole_in_an_unchanged_future_is_unknown(case, layers, future, present):
    case("range-change-from-gap")
    command("fit", "records.csv", *layers.split(), "--out", "a", "--map-only", "--features", "lq")
    command("predict", "a/Glass_frog", *future.split(), "--present", present, "--out", "b")
    hole = bands("future-one/rainfall.tif")[0] != bands("layers/rainfall.tif")[0]
    codes, caveats = bands("b/change.tif")
    assert hole.sum() == 1200
    assert set(np.unique(codes[~hole])) == {0, 2}
    assert (codes[hole] == 255).all()
    np.testing.assert_array_equal(caveats, 3 * hole)
    np.testing.assert_array_equal(np.isnan(bands("b/novelty.tif")[0]), hole)
    change, whole = summary(Path("b"))["change"], summary(Path("a/Glass_frog"))["mapped_km2"]
    assert change["not_compared_km2"] == pytest.approx(whole / 4, rel=0.01)


def test_a_member_out_of_line_stops_the_run_by_name(home, tmp_path, cli):
    for name, wetting in {"one": 1, "two": 0.9, "odd": 0.4}.items():
        write_stack(tmp_path / name, NOW | climate(1, wetting))
    start = "predict", home / "vole", tmp_path / "{gcm}", "--map-only", "--out", tmp_path / "o/ut"
    refused = cli(*start)
    assert (refused.status, (tmp_path / "o").exists()) == (2, False)
    assert "member odd is far out of line with the others: its rain" in refused.err


def test_twenty_members_take_the_memory_of_two(home, tmp_path):
    large = np.stack([np.tile(values, (8, 8)) for values in NOW.values()])

    degrees = Affine(0.01, 0, 100, 0, -0.01, 40)

    def peak(count):
        for member in range(count):
            path = tmp_path / str(count) / f"{member}.tif"
            write(
                path,
                large + member / 100,
                degrees,
                then=lambda f: setattr(f, "descriptions", [*NOW]),
            )
        options = "--map-only", "--threads", 1, "--out", tmp_path / f"out{count}"
        tracemalloc.start()
        command("predict", home / "vole", path.with_name("{gcm}.tif"), *options)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(20) < peak(2) + 6 * large[0].nbytes  # and not 18 more maps


def fit_again(home, layers, out, *options):
    quick = "--occurrence-crs", CRS, "--features", "lq", "--map-only"
    command("fit", home / "records.csv", layers, *quick, *options, "--out", out)
    return out / "vole"


def test_the_present_is_found_after_the_project_is_renamed(home, tmp_path):
    fit_again(home, write_stack(tmp_path / "old/now", NOW), tmp_path / "old/out")
    fit = (tmp_path / "old").rename(tmp_path / "new") / "out/vole"
    options = "--present", fit, "--unchanged", "soil", "--map-only"
    command("predict", fit, home / "set/mild", *options, "--out", tmp_path / "then")
    assert "(present)/soil.tif" in summary(tmp_path / "then")["inputs"]


@pytest.mark.parametrize("present", ["vole", "now"])
def test_layer_does_not_hide_the_presents_unchanged_layers(home, tmp_path, present):
    picks = [f"--layer={name}" for name in NOW if name != "soil"]
    options = "--present", home / present, "--unchanged", "soil", *picks
    command("predict", home / "vole", home / "set/mild", *options, "--out", tmp_path)
    assert summary(tmp_path)["change"]["compared_km2"] == pytest.approx(NOW["soil"].size, rel=1e-3)


def test_another_fit_as_the_present_does_not_blame_without(home, tmp_path, cli):
    other = fit_again(home, home / "now", tmp_path, "--regularization", 3)
    run = cli("predict", home / "vole", home / "now", "--present", other, "--out", tmp_path / "out")
    assert "Give its own fit" in run.err
    assert "--without" not in run.err


@pytest.mark.parametrize("limit", ["--area", "--buffer"])
def test_an_older_model_does_not_lose_its_area(home, tmp_path, cli, limit):
    west = write(tmp_path / "west.tif", holed(NOW["soil"], np.s_[:6]), crs=CRS, transform=KM)
    fit = fit_again(home, home / "now", tmp_path, limit, west if limit == "--area" else 10)
    model = load_model(fit / "model.sdm")
    model.about_ = replace(model.about_, ground=Ground())
    model.save(fit / "model.sdm")
    start = "predict", fit, home / "now", "--map-only", "--out", tmp_path / "out"
    assert f"was fitted with {limit}" in cli(*start).err
    command(*start, "--area", "all")


def test_a_supplied_layer_that_was_dropped_is_warned_of(home, tmp_path, monkeypatch):
    monkeypatch.undo()
    layers = write_stack(tmp_path / "now", NOW | {"wet": NOW["rain"] * 2})
    fit = fit_again(home, layers, tmp_path, "--max-vif", 10, "--keep-layer", "rain")
    wetter = {"rain": NOW["rain"] * 1.1, "wet": NOW["rain"] * 2.2}
    command("predict", fit, write_stack(tmp_path / "then", NOW | wetter), "--out", tmp_path / "out")
    assert any("--keep-layer wet" in note for note in summary(tmp_path / "out")["notes"])
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "--keep-layer wet" in page[page.index("Beware") : page.index("<nav>")]


def test_the_fits_map_as_the_present_loses_its_rim(home, tmp_path, monkeypatch):
    monkeypatch.undo()
    atlases = []
    monkeypatch.setattr(
        "sdm_maxent.report.pages.reports._projection_figures",
        lambda atlas, _: atlases.append(atlas) or (),
    )
    fit = fit_again(home, write_stack(tmp_path / "now", NOW), tmp_path, "--buffer", 10)
    shutil.rmtree(tmp_path / "now")
    options = "--area", "all", "--present", fit, "--out", tmp_path / "out"
    command("predict", fit, write_stack(tmp_path / "then", NOW | climate(1)), *options)
    (atlas,) = atlases
    assert np.isfinite(atlas["suitability"].bands).all()
    for stem in ("present", "change"):  # a circle of 10 km has a core of under 2 km
        assert 0 < np.isfinite(atlas[stem].bands[0]).mean() < 0.2
