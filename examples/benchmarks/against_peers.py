"""Fitting, and files to map, against Maxent and elapid: defaults against defaults."""

import logging
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import rasterio
import rasterio.shutil
from measure import SDM, SHARED, Usage, median_run, run_process
from regions import read_regions

from sdm_maxent import Maxent, fit

EVERY = 5  # the sample is every fifth species


def our_fits(tables: list, categorical: list[str], averaging: bool) -> float:
    started = time.thread_time()  # a fit holds BLAS to the calling thread
    for X, y in tables:
        Maxent(categorical=categorical, averaging=averaging).fit(X, y)
    return time.thread_time() - started


def fitting(scratch: Path) -> None:
    """CPU time on one core. Each peer fits a region's species in one process, as we do."""
    ours, maxent, elapid, count = {False: 0.0, True: 0.0}, 0.0, 0.0, 0
    samples, background = scratch / "samples.csv", scratch / "background.csv"
    for region in read_regions(SHARED / "nceas"):
        names, columns = region.species()[::EVERY], ["species", "x", "y", *region.layers]
        region.presences.query("species in @names")[columns].to_csv(samples, index=False)
        region.background.assign(species="background")[columns].to_csv(background, index=False)
        files = [f"samplesfile={samples}", f"environmentallayers={background}"]
        options = [f"togglelayertype={name}" for name in region.categorical]
        options += [f"outputdirectory={scratch}", "removeduplicates=false", "outputgrids=false"]
        maxent += run_process([*peers.maxent(), *files, *options], cores=1).cpu
        if not all((scratch / f"{name}.lambdas").exists() for name in names):
            raise RuntimeError("Maxent did not fit every species.")
        command = [*peers.elapid(), "tables", samples, background, *region.categorical]
        elapid += float(run_process(command, cores=1).output.split()[-1])

        tables = [region.table(region.records(name), region.background) for name in names]
        for averaging in ours:
            times = [our_fits(tables, region.categorical, averaging) for _ in range(5)]
            ours[averaging] += np.median(times)
        count += len(names)
    plain, default = ours.values()
    print(f"Fit, mean CPU time over {count} NCEAS species")
    print(f"  ours {1000 * plain / count:.1f} ms plain, {1000 * default / count:.1f} ms by default")
    for name, seconds in (("Maxent", maxent), ("elapid", elapid)):
        ratios = f"{seconds / plain:.0f} and {seconds / default:.0f} times ours"
        print(f"  {name} {seconds / count:.2f} s, {ratios}")


def maxent_map(records: Path, layers: Path, grids: Path, scratch: Path) -> Usage:
    """Maxent 3.4.3 fails when it looks records up in grids, so it is given their values."""
    sample = fit(records, layers, categorical="ecoreg").sample_
    columns = ["x", "y", *sample.names]
    table = pd.DataFrame(np.vstack([sample.coordinates, sample.values]).T, columns=columns)
    table.insert(0, "species", "sloth")
    table[sample.presence].dropna().to_csv(scratch / "sloth.csv", index=False)
    files = [f"samplesfile={scratch}/sloth.csv", f"environmentallayers={grids}"]
    options = [f"outputdirectory={scratch}", "togglelayertype=ecoreg", "cache=false"]
    usage = median_run([*peers.maxent(), *files, *options])
    if not (scratch / "sloth.asc").exists():
        raise RuntimeError(f"Maxent drew no map: {usage.output}")
    return usage


def files_to_map(scratch: Path) -> None:
    """Wall time of whole processes. Each peer gets the layers in a form that it reads."""
    data = SHARED / "south-america"
    grids, tagged = scratch / "asc", scratch / "tagged"
    for folder in (grids, tagged):
        folder.mkdir()
    for path in (data / "layers").glob("*.tif"):
        rasterio.shutil.copy(path, grids / f"{path.stem}.asc", driver="AAIGrid")
        (tagged / path.name).write_bytes(path.read_bytes())
        with rasterio.open(tagged / path.name, "r+") as raster:
            raster.crs = "EPSG:4326"
    records, out = data / "bradypus.csv", ["--overwrite", "--out", scratch / "ours"]
    ours = median_run(
        [*SDM, "fit", records, data / "layers", "--categorical=ecoreg", "--map-only", *out], 5
    )
    maxent = maxent_map(records, data / "layers", grids, scratch)
    elapid = median_run([*peers.elapid(), "map", records, tagged, "ecoreg", scratch / "elapid.tif"])
    print(f"The sloth, files to map: ours {ours.wall:.2f} s")
    for name, peer in (("Maxent", maxent), ("elapid", elapid)):
        print(f"  {name} {peer.wall:.1f} s, {peer.wall / ours.wall:.1f} times ours")

    data = SHARED / "kerguelen"
    classes = "--categorical=geomorphology", "--categorical=sediments"
    whole = median_run([*SDM, "fit", data / "ctenocidaris.csv", data / "layers", *classes, *out])
    share = whole.wall / maxent.wall
    print(f"Kerguelen with its report: {whole.wall:.1f} s, {share:.2f} of Maxent's bare sloth map")


def start_up() -> None:
    ours = median_run([*SDM, "--help"], 11).wall
    numpy = median_run([sys.executable, "-c", "import numpy"], 11).wall
    print(f"--help: {1000 * ours:.0f} ms, {ours / numpy:.1f} times `import numpy`")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--fits-only", action="store_true", help="time no map")
    fits_only = parser.parse_args().fits_only
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        fitting(Path(scratch))
        if not fits_only:
            files_to_map(Path(scratch))
            start_up()


if __name__ == "__main__":
    main()
