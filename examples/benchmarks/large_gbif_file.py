"""Peak memory and time to read a GBIF download of a million rows and 50 columns.

    python examples/benchmarks/large_gbif_file.py [--rows N] [--zip]

The file is synthetic (about 550 MB, in a temporary folder), with the columns of GBIF's simple
format. Every row has its own coordinates and identifiers, the worst case for memory. Exits 1 if
the reading process, imports included, peaks above 1 GB. Needs Linux or macOS.
"""

import argparse
import random
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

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
            species = f"Exemplum species{chance.randrange(2000)}"
            row.update(
                gbifID=str(4_000_000_000 + number),
                occurrenceID=f"urn:catalog:example:{number}",
                genus="Exemplum",
                species=species,
                scientificName=f"{species} (Müller, 1776)",
                locality='"Río Frío, 2 km north' if number % 100 == 0 else "Río Frío",
                occurrenceStatus="ABSENT" if number % 50 == 1 else "PRESENT",
                individualCount=str(chance.randint(1, 20)),
                decimalLatitude=f"{chance.uniform(-60, 80):.6f}",
                decimalLongitude=f"{chance.uniform(-180, 180):.6f}",
                coordinateUncertaintyInMeters=f"{chance.randint(1, 30000)}.0",
            )
            file.write("\t".join(row.values()) + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--zip", action="store_true", help="read it from a zip, as downloaded")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "download.csv")
        write_download(path, options.rows)
        print(f"{options.rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB", flush=True)
        if options.zip:
            with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
                archive.write(path, path.name)
            path = path.with_suffix(".zip")
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", READ, str(path), str(options.rows)], check=True)
        seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{seconds:.1f} s ({usage.ru_utime:.1f} s of CPU), peak memory {peak / 1e6:,.0f} MB")
    return int(peak > 1e9)


if __name__ == "__main__":
    sys.exit(main())
