"""Studies of other times: sets of scenarios, and what a projection keeps of its fit."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from climates import CRS, KM, NOW, bands, climate, records, summary, write_stack
from pyproj import Geod
from rasterio.transform import Affine
from small_rasters import write
from studies import done_by

from sdm_maxent.layers.stack import Layers
from sdm_maxent.runner.run import run

pytestmark = pytest.mark.usefixtures("in_process", "no_pictures")

MYRCIA = """\
records = "records.csv"
layers = "Current_CHELSA.tif"
[scenarios.LGM]
layers = "past/CHELSA_LGM_{gcm}.tif"
"""


def test_seven_past_climates_as_they_were_published(shared, tmp_path):
    for name in ("records.csv", "Current_CHELSA.tif", "past"):
        copy = shutil.copytree if name == "past" else shutil.copy
        copy(shared / "myrcia" / name, tmp_path / name)
    (tmp_path / "study.toml").write_text(MYRCIA, encoding="utf-8")
    results = run(tmp_path / "study.toml")
    present, past = (results.out / folder for folder in results.table["folder"])
    members = np.concatenate([*map(bands, past.glob("members/*/suitability.tif"))])
    assert len(members) == 7

    facts, votes = summary(past), np.ma.masked_invalid(members.astype(float))
    mean, agreement = votes.mean(0).filled(np.nan), (votes >= facts["threshold"]).mean(0)
    np.testing.assert_allclose(bands(past / "suitability.tif")[0], mean, atol=1e-7)
    np.testing.assert_allclose(bands(past / "agreement.tif")[0], agreement.filled(np.nan), 1e-6)
    with rasterio.open(present / "suitability.tif") as raster:
        today, t, geod = raster.read(1), raster.transform, Geod(ellps="WGS84")
    tops = t.f + t.e * np.arange(len(today))
    corners = ([y, y + t.e, y + t.e, y] for y in tops)
    km2 = np.array([[geod.polygon_area_perimeter([0, 0, t.a, t.a], y)[0] / 1e6] for y in corners])
    both = np.isfinite(today + mean)
    now, then = today >= facts["threshold"], mean >= facts["threshold"]
    cells = {"lost": now & ~then & both, "kept": now & then, "gained": ~now & then & both}
    cells |= {"suitable": then, "not_compared": np.isfinite(today) != np.isfinite(mean)}
    for name, mask in cells.items():
        assert 0 < results.table[f"{name}_km2"][1] == pytest.approx((km2 * mask).sum(), rel=1e-4)


@pytest.fixture
def futures(tmp_path):
    """Two species, and two pathways of two members."""
    for pathway, warming in {"low": 1, "high": 3}.items():
        for gcm, factor in {"a": 1, "b": 1.2}.items():
            write_stack(tmp_path / f"{gcm}_{pathway}", climate(warming * factor))
    return {
        "records": pd.concat([records(), records("shrew", 13)]),
        "layers": write_stack(tmp_path / "now", NOW),
        "out": tmp_path / "out",
        **{"occurrence_crs": CRS, "features": "lq", "unchanged": "soil", "map_only": True},
        "scenarios": {"{ssp}": {"layers": tmp_path / "{gcm}_{ssp}"}},
    }


def test_a_new_member_redoes_only_its_set(futures, tmp_path):
    table = run(futures).table
    assert list(table["scenario_ssp"].dropna()) == ["high", "high", "low", "low"]
    assert done_by(run(futures)) == set()
    write_stack(tmp_path / "c_low", climate(0.5))
    results = run(futures)
    assert done_by(results) == {"low/vole", "low/shrew"}
    assert list(results.table["members"].dropna()) == [2, 2, 3, 3]
    shutil.rmtree(tmp_path / "a_low")
    assert done_by(run(futures)) == {"low/vole", "low/shrew"}
    assert sorted(path.name for path in (tmp_path / "out/low/vole/members").iterdir()) == ["b", "c"]
    assert not list((tmp_path / "out").rglob(".unfinished*"))


def test_more_species_read_a_member_no_more_often(futures, tmp_path, monkeypatch):
    reads, read = Counter(), Layers.read_and_count

    def counted(layers, *place):
        reads[Path(layers.bands[0].origin).parent.name] += 1
        return read(layers, *place)

    monkeypatch.setattr(Layers, "read_and_count", counted)
    run(futures | {"species": "vole"}, tmp_path / "one", workers=1)
    alone = reads.pop("b_low")
    run(futures, workers=1)
    assert reads["b_low"] == alone


def test_richness_changes_by_the_species_lost_and_gained(futures, tmp_path):
    scenario = {"hot": {"layers": tmp_path / "a_high", "map_only": False}}
    out = run(futures | {"scenarios": scenario}).out
    before, after = (bands(out / f"richness/{name}/richness.tif")[0] for name in ("current", "hot"))
    net, lost, gained, compared = bands(out / "richness/hot/change.tif")
    np.testing.assert_array_equal(net, after.astype(int) - before)
    assert (compared == 2).all()
    assert ((lost == 1) & (gained == 1)).any()  # one replaces the other


def test_both_times_are_of_the_buffer_s_cells(case):
    case("projection-forgets-area")
    text = Path("study.toml").read_text(encoding="utf-8") + "map_only = false"
    Path("study.toml").write_text(f"map_only = true\n{text}", encoding="utf-8")
    now, then = (row for _, row in run("study.toml").table.iterrows())
    assert now["cells_mapped"] == then["cells_mapped"] == 1527
    assert then["lost_km2"] + then["kept_km2"] == pytest.approx(now["suitable_km2"])
    assert then["gained_km2"] + then["kept_km2"] == pytest.approx(then["suitable_km2"])


def test_a_hole_in_a_scenario_is_no_change(case):
    case("range-change-from-gap")
    text = Path("study.toml").read_text(encoding="utf-8") + "map_only = false"
    Path("study.toml").write_text(f"map_only = true\n{text}", encoding="utf-8")
    now, then = (row for _, row in run("study.toml").table.iterrows())
    assert then["lost_km2"] == then["gained_km2"] == 0
    assert then["not_compared_km2"] == pytest.approx(now["mapped_km2"] / 4, rel=0.01)


def test_another_place_is_mapped_with_no_change(futures, tmp_path):
    for name, values in NOW.items():
        write(tmp_path / "far" / f"{name}.tif", values, KM * Affine.translation(500, 0), CRS)
    scenario = {"far": {"layers": tmp_path / "far", "map_only": False, "unchanged": []}}
    out = run(futures | {"species": "vole", "scenarios": scenario}).out
    assert "No range change" in " ".join(summary(out / "far/vole")["notes"])
    assert not (out / "far/vole/change.tif").exists()
    maps = (bands(out / f"richness/{name}/richness.tif")[:2] for name in ("current", "far"))
    np.testing.assert_array_equal(*maps)


def test_a_studys_rename_applies_only_where_the_layer_is(tmp_path):
    cells, rng = Affine(0.05, 0, 20, 0, -0.05, 2), np.random.default_rng(0)
    heat, elev = rng.normal(10, 2, (2, 20, 20)).astype("float32")
    for name, values in (("now/t", heat), ("now/height", elev), ("later/t", heat)):
        write(tmp_path / f"{name}.tif", values, cells)
    places = pd.DataFrame({"lon": rng.uniform(20, 21, 30), "lat": rng.uniform(1, 2, 30)})
    places.assign(species="Rana").to_csv(tmp_path / "records.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'records = "records.csv"\nlayers = "now"\nmap_only = true\nunchanged = ["alt"]\n'
        'rename = ["height=alt", "t=heat"]\n[scenarios.later]\nlayers = "later"\n'
    )
    results = run(tmp_path / "study.toml")
    now, later = (results.out / folder for folder in results.table["folder"])
    assert summary(later)["layers"]["alt"]["read_from"] == "height.tif, band 1"
    np.testing.assert_array_equal(bands(later / "suitability.tif"), bands(now / "suitability.tif"))
