"""Small studies of the demo data, and ways to look at their results."""

import json
import shutil
import time

import numpy as np
import pandas as pd
import rasterio

SPECIES = ["Acid orchid", "Cloud frog", "Dry lark", "Summit beetle"]


def quoted(path):
    return json.dumps(path.as_posix())


def write_study(folder, demo, lines=""):
    if not (folder / "records.csv").exists():
        shutil.copy(demo / "records.csv", folder)
    head = f'records = "records.csv"\nlayers = {quoted(demo / "layers")}\nout = "out"\n'
    path = folder / "study.toml"
    path.write_text(f"{head}map_only = true\nbackground = 1000\n{lines}\n", encoding="utf-8")
    return path


def many_species(folder, demo, count):
    """Records of `count` species, each a different sample of the demo's."""
    records = pd.read_csv(demo / "records.csv")
    samples = [records.sample(60, random_state=n).assign(species=f"s{n}") for n in range(count)]
    pd.concat(samples).to_csv(folder / "records.csv", index=False)


def read(path, band=1):
    with rasterio.open(path) as raster:
        return raster.read(band)


def assert_same_maps(one, other):
    names = sorted(path.relative_to(one) for path in one.rglob("*.tif"))
    assert names
    assert names == sorted(path.relative_to(other) for path in other.rglob("*.tif"))
    for name in names:
        with rasterio.open(one / name) as first, rasterio.open(other / name) as second:
            assert (first.transform, first.crs) == (second.transform, second.crs)
            assert first.tags() == second.tags()
            np.testing.assert_array_equal(first.read(), second.read(), err_msg=str(name))


def finished(out):
    """When each finished job's map was written."""
    maps = out.glob("**/suitability.tif")
    return {p: p.stat().st_mtime_ns for p in maps if not any(n[0] == "." for n in p.parts)}


def done_by(results):
    table = results.table
    return set(table["folder"][table["status"] == "done"])


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if found := condition():
                return found
        except FileNotFoundError:  # a draft folder went while it was being listed
            pass
        assert time.monotonic() < deadline
        time.sleep(0.01)
