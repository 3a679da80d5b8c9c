"""Large rasters, many records and many gap patterns, each as a whole `fit --map-only` process.

The largest case needs 15 GB of temporary disk.
"""

import shutil
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import rasterio
from measure import SDM, Usage, median_run
from scipy.stats import spearmanr
from synthetic import DEFLATE, TILED, write_layers, write_records

import sdm_maxent as sdm
from sdm_maxent.core.patterns import find_patterns

LARGE = 5400, 6000


def fit(records: Path, layers: Path, repeats: int = 3) -> Usage:
    out = ["--out", records.with_suffix(""), "--overwrite"]
    return median_run([*SDM, "fit", records, layers, "--map-only", *out], repeats)


def shown(usage: Usage) -> str:
    return f"{usage.wall:.1f} s, {usage.peak_bytes / 1e6:.0f} MB"


def large_rasters(scratch: Path, tenfold: bool = True) -> None:
    records = write_records(scratch / "few.csv", 300)
    cases = {
        "tiled, deflate": TILED | DEFLATE,
        "tiled, uncompressed": TILED,
        "striped, deflate": DEFLATE,
        "tiled, deflate, 6 of 13 to warp": TILED | DEFLATE | {"shifted": 6},
    }
    times = []
    for name, profile in cases.items():
        layers = write_layers(scratch / "large", LARGE, 13, "blobs", **profile)
        script = Path(__file__).with_name("read_and_write.py")
        floor = median_run([sys.executable, script, layers, scratch / "floor.tif"], cores=1).wall
        ours = fit(records, layers)
        times.append(ours.wall)
        print(
            f"Large, {name}: {shown(ours)}, {ours.wall / floor:.2f} times the {floor:.1f} s floor"
        )
        shutil.rmtree(layers)
    if tenfold:
        shape = round(LARGE[0] * 10**0.5), round(LARGE[1] * 10**0.5)
        layers = write_layers(scratch / "huge", shape, 13, "blobs", **TILED, **DEFLATE)
        ours = fit(records, layers, repeats=1)
        print(f"Ten times the cells: {shown(ours)}, {ours.wall / times[0]:.1f} times as long")
        shutil.rmtree(layers)


def many_records(scratch: Path) -> None:
    layers = write_layers(scratch / "records", (2000, 2000), 13, "blobs", **TILED, **DEFLATE)
    runs, maps = [], []
    for count in (12_000, 120_000):
        runs.append(fit(write_records(scratch / f"{count}.csv", count), layers))
        with rasterio.open(scratch / f"{count}/virtual/suitability.tif") as raster:
            maps.append(raster.read(1)[::4, ::4].ravel())
        print(f"{count:,} records: {shown(runs[-1])}, mean suitability {maps[-1].mean():.3f}")
    print(
        f"  {runs[1].wall / runs[0].wall:.1f} times the time, "
        f"{runs[1].peak_bytes / runs[0].peak_bytes:.1f} times the memory; the maps differ by "
        f"{np.abs(maps[0] - maps[1]).mean():.3f} on average, rank correlation "
        f"{spearmanr(*maps).statistic:.3f}"
    )


def many_patterns(scratch: Path) -> None:
    records, runs = write_records(scratch / "few.csv", 300), []
    for gaps in (None, "clouds"):
        layers = write_layers(scratch / f"{gaps}", (1000, 1000), 12, gaps, **TILED, **DEFLATE)
        runs.append(fit(records, layers))
    with sdm.open_layers(layers) as opened:
        patterns, _ = find_patterns(np.isnan(opened.values_at(np.arange(10**6))))
    print(
        f"{len(patterns):,} gap patterns: {shown(runs[1])}, {runs[1].wall / runs[0].wall:.1f} "
        f"times the {runs[0].wall:.1f} s without gaps"
    )


def main(tenfold: bool = True) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        many_patterns(Path(scratch))
        many_records(Path(scratch))
        large_rasters(Path(scratch), tenfold)


if __name__ == "__main__":
    options = ArgumentParser(description=__doc__)
    options.add_argument("--quick", action="store_true", help="skip the tenfold raster")
    main(tenfold=not options.parse_args().quick)
