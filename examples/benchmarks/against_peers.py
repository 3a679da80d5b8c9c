"""Fitting, and files to map, against Maxent and elapid: defaults against defaults."""

import sys
import tempfile
import time
from pathlib import Path

import peers
import rasterio
import rasterio.shutil
from measure import SDM, SHARED, median_run, run_process
from regions import read_regions

import sdm_maxent as sdm

EVERY = 5  # the sample is every fifth species


def fitting(scratch: Path) -> None:
    """CPU time on one core. Each peer fits a region's species in one process, as we do."""
    ours, maxent, elapid, count = 0.0, 0.0, 0.0, 0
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
        started = time.process_time()
        for X, y in tables:
            sdm.Maxent(categorical=region.categorical).fit(X, y)
        ours += time.process_time() - started
        count += len(names)
    print(f"Fit, mean CPU time over {count} NCEAS species: ours {1000 * ours / count:.1f} ms")
    for name, seconds in (("Maxent", maxent), ("elapid", elapid)):
        print(f"  {name} {seconds / count:.2f} s, {seconds / ours:.0f} times ours")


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
    files = [f"samplesfile={records}", f"environmentallayers={grids}", f"outputdirectory={scratch}"]
    maxent = median_run([*peers.maxent(), *files, "togglelayertype=ecoreg"])
    if not (scratch / "bradypus_variegatus.asc").exists():
        raise RuntimeError(f"Maxent drew no map: {maxent.output}")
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
    with tempfile.TemporaryDirectory() as scratch:
        fitting(Path(scratch))
        files_to_map(Path(scratch))
    start_up()


if __name__ == "__main__":
    main()
