"""Whole commands, each timed as a process beside its yardstick. Run it on an idle machine.

    python examples/benchmarks/speed.py FOLDER [GROUP...]

The inputs are written to FOLDER on first use. All the groups need 30 GB there.
"""

import json
import os
import shutil
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from measure import ROOT, SDM, SHARED, Usage, hardware, run_process
from synthetic import DEFLATE, TILED, write_layers, write_records, write_species, write_year

DEMO, BARE = ROOT / "data" / "demo", "--map-only"
LARGE, HUGE = (5400, 6000), (17076, 18974)


class Row(NamedTuple):
    label: str
    command: tuple
    yardstick: str
    other: tuple


@dataclass(frozen=True)
class Bench:
    folder: Path

    def made(self, name: str, write: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            write(path)
        return path

    def stack(self, name="deflate", gaps="blobs", shape=LARGE, count=13, **changes) -> tuple:
        """Records and layers."""
        profile = TILED | DEFLATE | changes
        layers = self.made(name, lambda path: write_layers(path, shape, count, gaps, **profile))
        return self.made("records.csv", lambda path: write_records(path, 300)), layers

    def sdm(self, *arguments: object, out: str = "out") -> tuple:
        return *SDM, *arguments, "--out", self.folder / "results" / out, "--overwrite"

    def floor(self, layers: Path, maps: int = 1) -> tuple:
        script = Path(__file__).with_name("read_and_write.py")
        return sys.executable, script, layers, self.folder / "results", maps

    def python(self, code: str) -> tuple:
        return sys.executable, "-c", f"import sdm_maxent as sdm; {code}"

    def study(self, name: str, text: str, *options: str) -> tuple:
        (path := self.folder / f"{name}.toml").write_text(text, encoding="utf-8")
        return self.sdm("run", path, *options)

    def mapped(self, label: str, records: Path, layers: Path, maps: int = 1) -> Row:
        command = self.sdm("fit", records, layers, BARE, out=layers.name)
        return Row(label, command, "the floor", self.floor(layers, maps))


def stacks(bench: Bench) -> Iterator[Row]:
    yield bench.mapped("`--map-only` on the stack", *bench.stack())
    yield bench.mapped("With 30% clouds in six layers", *bench.stack("clouds", "clouds"))
    yield bench.mapped("With six layers to reproject", *bench.stack("reprojected", shifted=6))


def species(bench: Bench) -> Iterator[Row]:
    layers = SHARED / "south-america" / "layers"
    records = bench.made("species.csv", lambda path: write_species(path, layers, 200))
    text = f"{_keys(records=records, layers=layers, categorical='ecoreg')}map_only = true\n"
    label = "200 species on the South America layers, maps only"
    yield Row(label, bench.study("species", text), "the floor", bench.floor(layers, 200))


def series(bench: Bench, cloud: int = 0) -> Iterator[Row]:
    layers = bench.made(f"year-{cloud}", lambda path: write_year(path, 365, 1000, cloud / 100))
    sky = f"{cloud}% clouds" if cloud else "no clouds"
    yield bench.mapped(
        f"`fit --map-only` on the year, {sky}", layers.with_suffix(".csv"), layers, 14
    )
    predict = "predict", bench.folder / "results" / layers.name / "virtual", layers, BARE
    yield Row("`predict --map-only`", bench.sdm(*predict), "the floor", bench.floor(layers, 14))
    each = bench.sdm(*predict, "--every=step")
    yield Row("With `--every step`", each, "the floor", bench.floor(layers, 367))


def cloudy(bench: Bench) -> Iterator[Row]:
    return series(bench, 30)


def small(bench: Bench) -> Iterator[Row]:
    records, layers = DEMO / "records.csv", DEMO / "layers"
    whole = "fit", records, layers
    yield Row("The README's demo", bench.sdm(*whole), f"`{BARE}`", bench.sdm(*whole, BARE))
    valley, seasons = DEMO / "valley", DEMO / "seasons"
    recipes = (
        "--terrain=elevation",
        "--shares=landcover=200",
        f"--distance-to={valley}/rivers.geojson",
    )
    others = {
        "`fit --map-only` with derived layers": (
            "fit",
            valley / "newt.csv",
            valley,
            *recipes,
            BARE,
        ),
        "`fit --map-only` on a series": ("fit", seasons / "records.csv", seasons / "layers", BARE),
        "`fit` on a series": ("fit", seasons / "records.csv", seasons / "layers"),
    }
    yield from _commands(bench, records, layers, DEMO / "future", "Cloud frog", others)


def fits(bench: Bench) -> Iterator[Row]:
    """Commands that fit hundreds of models."""
    data, classes = SHARED / "kerguelen", ("--categorical=geomorphology", "--categorical=sediments")
    urchin = data / "ctenocidaris.csv", data / "layers", *classes
    frog = DEMO / "records.csv", DEMO / "layers", "--species=Cloud frog"
    for label, command, inputs in (
        ("`fit --tune` on the demo's frog", ("fit", "--tune"), frog),
        ("`fit --tune` on Kerguelen", ("fit", "--tune"), urchin),
        ("`compare` on Kerguelen", ("compare",), urchin),
    ):
        yield Row(label, bench.sdm(*command, *inputs), f"`{BARE}`", bench.sdm("fit", *inputs, BARE))


def large(bench: Bench) -> Iterator[Row]:
    records, layers = bench.stack()
    derived = "fit", records, layers, "--terrain=layer01", BARE
    others = {"`fit --map-only` with derived layers": derived}
    yield from _commands(bench, records, layers, layers, "virtual", others)


def _commands(
    bench: Bench, records: Path, layers: Path, future: Path, name: str, others: dict[str, tuple]
) -> Iterator[Row]:
    """Against `fit --map-only` for one species, which comes first and so leaves its model."""
    fit = "fit", records, layers, f"--species={name}"
    bare = bench.sdm(*fit, BARE, out=layers.name)
    result = bench.folder / "results" / layers.name / name.replace(" ", "_")
    members = bench.folder / f"members-{layers.name}"
    for member in "abc":
        bench.made(f"{members.name}/{member}", lambda path: _linked(future, path))
    keys = _keys(records=records, layers=layers, species=name)
    study = f"{keys}map_only = true\n[scenarios.future]\n{_keys(layers=members / '{gcm}')}"
    model, now, later = f"sdm.load_model({str(result / 'model.sdm')!r})", str(layers), str(future)
    commands = {
        "`fit`": bench.sdm(*fit),
        "`predict --map-only`": bench.sdm("predict", result, future, BARE),
        "`predict`": bench.sdm("predict", result, future),
        "A study with a consensus of three, maps only": bench.study(members.name, study),
        **{label: bench.sdm(*arguments) for label, arguments in others.items()},
        "`sdm.fit`": bench.python(f"sdm.fit({str(records)!r}, {now!r}, species={name!r})"),
        "`sdm.assess`": bench.python(f"sdm.assess({model}, {now!r}).summary"),
        "`sdm.project`": bench.python(f"sdm.project({model}, {later!r}, present={now!r}).summary"),
    }
    return (Row(label, command, f"`fit {BARE}`", bare) for label, command in commands.items())


def shapes(bench: Bench) -> Iterator[Row]:
    yield bench.mapped("In strips", *bench.stack("strips", tiled=False, blockysize=1))
    yield bench.mapped("Uncompressed", *bench.stack("plain", compress=None))
    holes, whole = (
        bench.sdm("fit", *bench.stack(f"thirty-{gaps}", gaps, (2000, 2000), 30), BARE)
        for gaps in ("holes", None)
    )
    yield Row("30 layers of 2000 x 2000, each with 10% holes", holes, "no holes", whole)


def tenfold(bench: Bench) -> Iterator[Row]:
    huge, plain = (
        bench.sdm("fit", *each, BARE) for each in (bench.stack("huge", shape=HUGE), bench.stack())
    )
    yield Row("`--map-only` on ten times the cells", huge, "the stack", plain)


def _keys(**values: object) -> str:
    return "".join(f"{key} = {json.dumps(str(value))}\n" for key, value in values.items())


def _linked(source: Path, folder: Path) -> None:
    shutil.copytree(source, folder, copy_function=lambda a, b: os.symlink(Path(a).resolve(), b))


def timed(bench: Bench, rows: list[Row], repeats: int) -> None:
    """A command takes turns with its yardstick, since a machine's speed drifts.

    The median ratio is shown. With no repeats, the rows that share a yardstick run it once.
    """
    shutil.rmtree(results := bench.folder / "results", ignore_errors=True)
    results.mkdir()

    def run(command: tuple) -> Usage:
        shutil.rmtree(results / "out", ignore_errors=True)
        return run_process(list(command))

    yardstick = cache(run) if repeats == 1 else run
    for row in rows:
        pairs = [(yardstick(row.other), run(row.command)) for _ in range(repeats)]
        other, ours = sorted(pairs, key=lambda pair: pair[1].wall / pair[0].wall)[repeats // 2]
        peak = max(each.peak_bytes for _, each in pairs)
        ratio = f"{ours.wall / other.wall:.1f} times {row.yardstick} ({other.wall:.1f} s)"
        cpu = f"{ours.cpu:.1f} s, against {other.cpu:.1f} s"
        cells = row.label, f"{ours.wall:.1f} s", ratio, cpu, f"{peak / 1e6:.0f} MB"
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    every = stacks, species, series, cloudy, small, fits, large, shapes, tenfold
    groups = {group.__name__: group for group in every}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(groups)}; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    print(f"{hardware()}\n| Job | Time | Ratio | CPU time | Memory |")
    for group in given.groups or groups:
        bench = Bench(given.folder.resolve())
        timed(bench, [*groups[group](bench)], given.repeats)
