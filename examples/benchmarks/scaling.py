"""Large rasters and scattered holes, each as a whole process beside its yardstick.

The largest case needs 15 GB of temporary disk.
"""

import shutil
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from measure import SDM, Usage, floor, median_run
from synthetic import DEFLATE, TILED, write_layers, write_records

LARGE = 5400, 6000
STACKS = {
    "deflate": ("blobs", TILED | DEFLATE),
    "striped": ("blobs", DEFLATE),
    "uncompressed": ("blobs", TILED),
    "reprojected": ("blobs", TILED | DEFLATE | {"shifted": 6}),
    "clouds": ("clouds", TILED | DEFLATE),
}
CASES = [*STACKS, "report", "compare", "holes", "tenfold"]


def run(command: str, layers: Path, repeats: int, *options: str) -> Usage:
    records = write_records(layers.with_name("records.csv"), 300)
    out = ["--out", layers.with_name(command), "--overwrite"]
    return median_run([*SDM, command, records, layers, *options, *out], repeats)


def show(case: str, usage: Usage, seconds: float, yardstick: str) -> None:
    print(
        f"{case}: {usage.wall:.1f} s, {usage.peak_bytes / 1e6:.0f} MB; "
        f"{usage.wall / seconds:.2f} times {yardstick} ({seconds:.1f} s)",
        flush=True,
    )


def large_rasters(scratch: Path, cases: list[str], repeats: int) -> None:
    for name, (gaps, profile) in STACKS.items():
        further = {"report", "compare", "tenfold"} & {*cases} if name == "deflate" else set()
        if name not in cases and not further:
            continue
        layers = write_layers(scratch / "large", LARGE, 13, gaps, **profile)
        bare = run("fit", layers, repeats, "--map-only")
        show(name, bare, floor(layers, repeats=repeats).wall, "the floor")
        if further & {"report", "compare"}:
            whole = run("fit", layers, repeats)
            show("report", whole, bare.wall, "--map-only")
        if "compare" in further:
            show("compare", run("compare", layers, 1), whole.wall, "a default fit")
        shutil.rmtree(layers)
        if "tenfold" in further:
            shape = round(LARGE[0] * 10**0.5), round(LARGE[1] * 10**0.5)
            write_layers(layers, shape, 13, gaps, **profile)
            show("tenfold", run("fit", layers, 1, "--map-only"), bare.wall, "a tenth")
            shutil.rmtree(layers)


def scattered_holes(scratch: Path, repeats: int) -> None:
    whole, holed = (
        run(
            "fit",
            write_layers(scratch / f"{gaps}", (2000, 2000), 30, gaps, **TILED, **DEFLATE),
            repeats,
            "--map-only",
        )
        for gaps in (None, "holes")
    )
    show("holes", holed, whole.wall, "no holes")


def main(cases: list[str] = CASES, repeats: int = 3) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if "holes" in cases:
            scattered_holes(Path(scratch), repeats)
        large_rasters(Path(scratch), cases, repeats)


if __name__ == "__main__":
    options = ArgumentParser(description=__doc__)
    options.add_argument("--case", action="append", choices=CASES, help="default: all")
    options.add_argument("--repeats", type=int, default=3, help="the median is shown")
    given = options.parse_args()
    main(given.case or CASES, given.repeats)
