"""Peak memory and time to go from a GBIF download of a million rows and 50 columns to a map.

    python examples/benchmarks/large_gbif_file.py [--rows N] [--width N] [--read-only] [--zip]

The file is synthetic (about 550 MB, in a temporary folder), with the columns of GBIF's simple
format. Every row is of one species and has its own coordinates, time and identifiers, the worst
case for memory. It is filtered by year and fitted, with the report, on 13 layers of Europe at 10
arc-minutes. A larger --width leaves more records in cells of their own, and so more to fit.
Exits 1 if the process, imports included, peaks above 1 GB. Needs Linux.
"""

import argparse
import random
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import rasterio
from measure import run_process
from rasterio.transform import from_bounds

HEADER = """gbifID datasetKey occurrenceID kingdom phylum class order family genus species
infraspecificEpithet taxonRank scientificName verbatimScientificName
verbatimScientificNameAuthorship countryCode locality stateProvince occurrenceStatus individualCount
publishingOrgKey decimalLatitude decimalLongitude coordinateUncertaintyInMeters coordinatePrecision
elevation elevationAccuracy depth depthAccuracy eventDate day month year taxonKey speciesKey
basisOfRecord institutionCode collectionCode catalogNumber recordNumber identifiedBy dateIdentified
license rightsHolder recordedBy typeStatus establishmentMeans lastInterpreted mediaType issue"""

READ = """
import sys
from sdm_maxent.records.occurrences import read_occurrences
records = read_occurrences(sys.argv[1])
assert len(records) == int(sys.argv[2]), len(records)
print(records["fate"].value_counts().to_dict())
"""


def write_download(path: Path, rows: int) -> None:
    chance = random.Random(0)
    row = dict.fromkeys(HEADER.split(), "some text")
    with path.open("w", encoding="utf-8") as file:
        file.write("\t".join(row) + "\n")
        for number in range(rows):
            year, month, day = (
                chance.randint(1950, 2024),
                chance.randint(1, 12),
                chance.randint(1, 28),
            )
            row.update(
                gbifID=str(4_000_000_000 + number),
                occurrenceID=f"urn:catalog:example:{number}",
                genus="Exemplum",
                species="Exemplum commune",
                scientificName="Exemplum commune (Müller, 1776)",
                locality='"Río Frío, 2 km north' if number % 100 == 0 else "Río Frío",
                occurrenceStatus="ABSENT" if number % 50 == 1 else "PRESENT",
                individualCount=str(chance.randint(1, 20)),
                decimalLatitude=f"{chance.triangular(35, 65, 45):.6f}",
                decimalLongitude=f"{chance.triangular(-10, 40, 5):.6f}",
                coordinateUncertaintyInMeters=f"{chance.randint(1, 11000)}.0",
                eventDate=f"{year}-{month:02}-{day:02}T{number % 24:02}:{chance.randrange(60):02}",
                year=str(year),
                month=str(month),
                day=str(day),
                basisOfRecord="FOSSIL_SPECIMEN" if number % 500 == 2 else "HUMAN_OBSERVATION",
            )
            file.write("\t".join(row.values()) + "\n")


def write_layers(folder: Path, projected: bool, width: int) -> None:
    folder.mkdir()
    crs, bounds = (3035, (24e5, 13e5, 72e5, 50e5)) if projected else (4326, (-10, 35, 40, 65))
    shape = width, width * 3 // 5
    rows, columns = np.indices(shape[::-1]) * 1800 / width
    transform = from_bounds(*bounds, *shape)
    for number in range(13):
        values = np.sin(rows / (90 + 41 * number) + number) + np.cos(columns / (700 - 47 * number))
        path = folder / f"layer{number}.tif"
        with rasterio.open(path, "w", "GTiff", *shape, 1, crs, transform, "float32") as file:
            file.write(values, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--zip", action="store_true", help="read it from a zip, as downloaded")
    parser.add_argument("--read-only", action="store_true", help="read the records, and stop")
    parser.add_argument("--projected", action="store_true", help="use layers in another CRS")
    parser.add_argument("--width", type=int, default=300, help="of the layers, in cells")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "download.csv")
        write_download(path, options.rows)
        print(f"{options.rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB", flush=True)
        if options.zip:
            with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
                archive.write(path, path.name)
            path = path.with_suffix(".zip")
        command = ["-c", READ, path, str(options.rows)]
        if not options.read_only:
            write_layers(layers := Path(folder, "layers"), options.projected, options.width)
            command = ["-m", "sdm_maxent", "fit", path, layers, "--years", "1955-"]
            command += ["--out", Path(folder, "out")]
        used = run_process([sys.executable, *command])
    print(f"{used.output}{used.wall:.1f} s, peak memory {used.peak_bytes / 1e6:,.0f} MB")
    return int(used.peak_bytes > 1e9)


if __name__ == "__main__":
    sys.exit(main())
