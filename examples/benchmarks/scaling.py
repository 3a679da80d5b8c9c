"""Large rasters and scattered holes, each as a whole process beside its yardstick.

The largest case needs 15 GB of temporary disk.
"""

import shutil
import tempfile
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import SDM, Usage, floor, run_process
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


Run = Callable[[], Usage]


def run(command: str, layers: Path, *options: str) -> Run:
    records = write_records(layers.with_name("records.csv"), 300)
    out = ["--out", layers.with_name(command), "--overwrite"]
    return partial(run_process, [*SDM, command, records, layers, *options, *out])


def side_by_side(case: str, ours: Run, yardstick: str, theirs: Run, repeats: int) -> None:
    """The two take turns, since a machine's speed drifts. The median ratio is shown."""
    pairs = [(ours(), theirs()) for _ in range(repeats)]
    usage, other = sorted(pairs, key=lambda pair: pair[0].wall / pair[1].wall)[repeats // 2]
    peak = max(each.peak_bytes for each, _ in pairs)
    print(
        f"{case}: {usage.wall:.1f} s, {peak / 1e6:.0f} MB; "
        f"{usage.wall / other.wall:.2f} times {yardstick} ({other.wall:.1f} s)",
        flush=True,
    )


def large_rasters(scratch: Path, cases: list[str], repeats: int) -> None:
    for name, (gaps, profile) in STACKS.items():
        further = {"report", "compare", "tenfold"} & {*cases} if name == "deflate" else set()
        if name not in cases and not further:
            continue
        layers = write_layers(scratch / "large", LARGE, 13, gaps, **profile)
        bare, whole = run("fit", layers, "--map-only"), run("fit", layers)
        if name in cases:
            side_by_side(name, bare, "the floor", partial(floor, layers), repeats)
        if "report" in further:
            side_by_side("report", whole, "--map-only", bare, repeats)
        if "compare" in further:
            side_by_side("compare", run("compare", layers), "a default fit", whole, 1)
        if "tenfold" in further:
            shape = round(LARGE[0] * 10**0.5), round(LARGE[1] * 10**0.5)
            huge = write_layers(scratch / "huge", shape, 13, gaps, **profile)
            side_by_side("tenfold", run("fit", huge, "--map-only"), "a tenth", bare, 1)
            shutil.rmtree(huge)
        shutil.rmtree(layers)


def scattered_holes(scratch: Path, repeats: int) -> None:
    def mapped(gaps: str | None) -> Run:
        layers = write_layers(scratch / f"{gaps}", (2000, 2000), 30, gaps, **TILED, **DEFLATE)
        return run("fit", layers, "--map-only")

    side_by_side("holes", mapped("holes"), "no holes", mapped(None), repeats)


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
