"""Rasters as they are downloaded, or not yet: in zips, in tiles and on the web."""

import pickle
import shutil
import subprocess
import sys
import traceback
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from numpy.testing import assert_array_equal
from rasterio.transform import Affine
from small_rasters import DEGREES, ramp, read_all, write, write_grid

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import open_layers


def zipped(folder, inside=""):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.iterdir():
            archive.write(file, inside + file.name)
            archive.writestr(f"__MACOSX/._{file.name}", "not a layer")
    shutil.rmtree(folder)
    return folder.with_suffix(".zip")


@pytest.mark.parametrize(
    ("suffix", "driver"),
    [("tif", "GTiff"), ("asc", "AAIGrid"), ("bil", "EHdr"), ("grd", "RRASTER"), ("nc", "netCDF")],
)
def test_a_zip_gives_the_layers_of_its_files(tmp_path, suffix, driver):
    write(tmp_path / "in" / "bio" / "wind.tif", -ramp())
    source = write(tmp_path / "source.tif", ramp())
    rasterio.shutil.copy(source, tmp_path / "in" / "bio" / f"rain.{suffix}", driver=driver)
    archive = zipped(tmp_path / "in" / "bio", "wc 2/")
    for source in (archive, archive.parent, archive.parent / "*.zip"):
        layers = pickle.loads(pickle.dumps(open_layers(source)))
        assert (layers.names, layers.files) == (("rain", "wind"), (archive,))
        assert layers.grid.transform == DEGREES
        assert_array_equal(read_all(layers), [ramp(), -ramp()])


def test_a_zip_beside_rasters_is_passed_over_with_a_word_unless_it_was_unpacked(tmp_path):
    write(tmp_path / "more" / "wind.tif", ramp())
    zipped(tmp_path / "more")
    write(tmp_path / "rain.tif", ramp())
    assert "more.zip is passed over" in open_layers(tmp_path).notes[0]
    write(tmp_path / "wind.tif", ramp())
    assert open_layers(tmp_path).notes == ()


def test_a_download_that_broke_off(tmp_path):
    write(tmp_path / "bio" / "rain.tif", ramp())
    archive = zipped(tmp_path / "bio")
    archive.write_bytes(archive.read_bytes()[:-50])
    with pytest.raises(InputError, match=r"bio\.zip cannot be read as a zip"):
        open_layers(archive)


WHOLE = ramp(20, 30)


def tiles(folder, names, values=WHOLE, shared=0, west=10, **profile):
    for name, (row, col) in zip(names, [(0, 0), (0, 15), (10, 0), (10, 15)], strict=False):
        left = (west + col / 2 + 180) % 360 - 180
        part = values[..., row : row + 10 + shared, col : col + 15 + shared]
        write(folder / f"{name}.tif", part, Affine(0.5, 0, left, 0, -0.5, 50 - row / 2), **profile)
    return folder


@pytest.mark.parametrize(
    ("names", "joined"),
    [
        ([f"elev-{r:010}-{c:010}" for r in (0, 10) for c in (0, 15)], "elev"),
        ([f"SRTM_N{r}E{c:03}_v3" for r in (45, 40) for c in (10, 17)], "SRTM_v3"),
        ([f"cover2000_{r}N_{c:03}E" for r in (50, 45) for c in (10, 17)], "cover2000"),
        (["dem_nw", "dem_ne", "dem_sw", "dem_se"], "dem"),
        ([f"dem_tile{i}" for i in range(4)], "dem"),
        (["N45E010", "N45E017", "N40E010", "N40E017"], "height"),
    ],
)
@pytest.mark.parametrize(("shared", "west"), [(0, 10), (1, 172.5)])
def test_tiles_are_one_layer(tmp_path, names, joined, shared, west):
    layers = open_layers(tiles(tmp_path / "height", names, shared=shared, west=west))
    assert (layers.names, len(layers.files)) == ((joined,), 4)
    assert_array_equal(read_all(layers)[0], WHOLE)


def test_several_products_and_bands_in_tiles_with_one_absent(tmp_path):
    def describe(dataset):
        dataset.descriptions = "red", "blue"

    for number in (1, 12):
        tiles(tmp_path, [f"bio{number}_h{i}v03" for i in range(3)], WHOLE * number)
    tiles(tmp_path, ["a", "b", "c"], np.array([WHOLE, -WHOLE]), then=describe)
    layers = open_layers(tmp_path)
    expected = np.where((WHOLE > 300) & (np.arange(30) >= 15), np.nan, WHOLE)
    assert layers.names == ("bio1", "bio12", "blue", "red")
    assert_array_equal(read_all(layers), [expected, 12 * expected, -expected, expected])


@pytest.mark.parametrize("names", [("rain", "heat"), ("bio1", "bio2")])
def test_other_variables_that_lie_side_by_side_are_not_tiles(tmp_path, names):
    values = WHOLE + 1000.5 * (np.arange(30) >= 15)
    assert open_layers(tiles(tmp_path, names, values)).names == tuple(sorted(names))


SERVER = """if True:
    import re, sys
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from pathlib import Path

    folder = Path(sys.argv[1])
    content = (folder / "rain.tif").read_bytes()

    class Parts(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if "token=SECRET" in self.path else 403)
            self.send_header("Content-Length", len(content))
            self.end_headers()

        def do_GET(self):
            fault = (folder / "fault").read_text()
            if "token=SECRET" not in self.path or fault.isdigit():
                return self.send_error(int(fault or 403))
            start, end = map(int, re.findall(r"\\d+", self.headers["Range"]))
            part = content[start : end + 1]
            with (folder / "sent").open("a") as sent:
                print(len(part), file=sent)
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{end}/{len(content)}")
            self.send_header("Content-Length", len(part))
            self.end_headers()
            self.wfile.write(part[: len(part) // 2] if fault else part)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Parts)
    print(server.server_port, flush=True)
    server.serve_forever()
"""
FINE = Affine(0.01, 0, 0, 0, -0.01, 40)
NOISE = np.random.default_rng(0).random((4000, 4000), "float32")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    write(folder / "rain.tif", NOISE, FINE, tiled=True)
    command = [sys.executable, "-c", SERVER, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield folder, int(server.stdout.readline())
        server.kill()


@pytest.fixture
def web(served, tmp_path, monkeypatch):
    """An address of the test's own, since GDAL keeps what it has fetched."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder, port = served
    for name in ("fault", "sent"):
        (folder / name).write_text("")
    return f"http://me:SECRET@127.0.0.1:{port}/{tmp_path.name}/rain.tif?token=SECRET"


@pytest.mark.parametrize("given_as", [str, Path])
def test_a_study_area_costs_only_its_own_bytes(web, served, tmp_path, given_as):
    area = write_grid(tmp_path / "area.tif", Affine(0.01, 0, 20, 0, -0.01, 20), (100, 100))
    layers = pickle.loads(pickle.dumps(open_layers(given_as(web), area=area)))
    assert_array_equal(read_all(layers)[0], NOISE[2000:2100, 2000:2100])
    assert sum(map(int, (served[0] / "sent").read_text().split())) < NOISE.nbytes / 7
    assert layers.names == ("rain",)
    assert "SECRET" not in str((layers.notes, layers.decisions, layers.bands[0].origin))


@pytest.mark.parametrize("fault", ["403", "404", "half"])
def test_a_failed_request_is_an_error_and_never_a_gap(web, served, fault, capfd):
    layers = open_layers(web)
    (served[0] / "fault").write_text(fault)
    with pytest.raises(InputError, match=r"rain\.tif cannot be read") as stop:
        read_all(layers)
    assert "SECRET" not in "".join([*traceback.format_exception(stop.value), *capfd.readouterr()])


def test_an_address_that_is_refused(web):
    with pytest.raises(InputError, match=r"127.0.0.1:\d+/\S+rain\.tif cannot be read \(.* 403"):
        open_layers(web.replace("token=SECRET", "token=WRONG"))


def test_no_token_reaches_a_result(web, served, tmp_path, cli):
    area = write_grid(tmp_path / "area.tif", Affine(0.01, 0, 20, 0, -0.01, 20), (40, 40))
    places = np.random.default_rng(0).uniform((20, 19.6), (20.4, 20), (30, 2))
    records = tmp_path / "frog.csv"
    np.savetxt(records, places, delimiter=",", header="lon,lat", comments="")
    study = tmp_path / "study.toml"
    study.write_text(
        f'records = "frog.csv"\nlayers = "{web}"\narea = "area.tif"\nmap_only = true\n'
        f'out = "out/study"\n[scenarios.same]\nlayers = "{web}"\n'
    )
    out = tmp_path / "out"
    runs = [
        cli("fit", records, web, "--area", area, "--bias", web, "--out", out / "fit"),
        cli("predict", out / "fit" / "frog", web, "--present", web, "--out", out / "same"),
        cli("run", study, "--workers", 1),
    ]
    assert [run.status for run in runs] == [0, 0, 0], runs
    assert "SECRET" not in str(runs)
    for file in filter(Path.is_file, out.rglob("*")):
        assert b"SECRET" not in file.read_bytes(), file
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                assert not any(b"SECRET" in archive.read(name) for name in archive.namelist())
    assert sum(map(int, (served[0] / "sent").read_text().split())) < 0.8 * NOISE.nbytes
