"""Make data/demo: an invented island with gappy layers, and species whose true maps are known.

python examples/make_demo.py
"""

import itertools
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.transform import Affine, xy
from rasterio.warp import Resampling, reproject
from scipy import ndimage

FOLDER = Path(__file__).parent.parent / "data" / "demo"
SHAPE = 300, 400
TRANSFORM = Affine(0.01, 0, -30.0, 0, -0.01, -18.0)  # open sea, in the real South Atlantic
LAND_COVER = {1: "forest", 2: "woodland", 3: "grassland", 4: "scrub", 5: "bare rock"}
# For the files in WorldClim's style: 2.5 minutes, and how much each model and pathway warms.
COARSE_SHAPE, COARSE_TRANSFORM = (72, 96), Affine(1 / 24, 0, -30.0, 0, -1 / 24, -18.0)
MODELS = {"ACCESS-CM2": (1.2, 0.05), "MIROC6": (1.0, -0.01), "MPI-ESM1-2-HR": (0.8, 0.03)}
WARMING = {
    "ssp245": {"2041-2060": 1.3, "2081-2100": 2.0},
    "ssp585": {"2041-2060": 1.8, "2081-2100": 3.6},
}

rng = np.random.default_rng(7)
south, east = np.mgrid[-1 : 1 : SHAPE[0] * 1j, -1 : 1 : SHAPE[1] * 1j]


def noise(*scales: float) -> np.ndarray:
    """A smooth random field with unit variance, in which the larger scales weigh more."""
    field = sum(ndimage.gaussian_filter(rng.normal(size=SHAPE), s) * s**1.8 for s in scales)
    return (field - field.mean()) / field.std()


def bell(x: np.ndarray, centre: float, width: float) -> np.ndarray:
    return -0.5 * ((x - centre) / width) ** 2


def island() -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The land, and its layers without gaps. Wind from the east waters a central ridge."""
    body = 1 - (east / 0.88) ** 2 - ((south + 0.18 * east) / 0.78) ** 2 + 0.2 * noise(2, 5, 12, 25)
    pieces, _ = ndimage.label(ndimage.binary_fill_holes(body > 0))
    land = (pieces > 0) & (np.bincount(pieces.ravel())[pieces] > 60)
    inland = np.tanh(ndimage.distance_transform_edt(land) / 35)
    ridge = np.exp(bell(east - 0.45 * south + 0.08 * noise(10, 20), 0.1, 0.24))
    crags = 1.6 - np.abs(noise(1.5, 3, 7, 14)).clip(0, 1.6)
    elevation = inland * (120 + 220 * crags + ridge * (900 + 750 * crags))
    windward = np.tanh(2.5 * (east - 0.45 * south + 0.05))
    rainfall = 1150 * np.exp(0.55 * windward + elevation / 5000 + 0.14 * noise(10, 25))
    temperature = 26 - 0.0062 * elevation - 1.6 * south - 0.5 * windward + 0.3 * noise(15)
    moisture = np.log(rainfall / 1150) - 0.03 * (temperature - 22) + 0.13 * noise(1, 3, 6)
    cover = np.select(
        [elevation > 2050, moisture > 0.55, moisture > 0.1, moisture > -0.45], [5, 1, 2, 3], 4
    )
    return land, {
        "elevation": elevation.round(),
        "slope": np.degrees(np.arctan(np.hypot(*np.gradient(elevation)) / 1080)).round(1),
        "temperature": temperature.round(1),
        "rainfall": rainfall.round(),
        "greenness": (0.52 + 0.36 * np.tanh(moisture) - elevation**3 / 4e10).round(2),
        "soil_ph": (6.4 - 1.1 * np.log(rainfall / 1150) + 0.3 * noise(2, 5, 12)).round(1),
        "landcover": cover.astype(float),
    }


def gaps(land: np.ndarray, layers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    cloudiness = noise(2.5, 5) + 0.6 * np.log(layers["rainfall"])
    coarse_land = land.reshape(60, 5, 80, 5).all(axis=(1, 3)).repeat(5, 0).repeat(5, 1)
    return {
        "greenness": cloudiness > np.quantile(cloudiness[land], 0.84),  # clouds
        "temperature": ~coarse_land,  # the climate grid's coastline is coarser
        "rainfall": ~coarse_land,
        "soil_ph": (south < -0.2 + 0.1 * east) & (east > 0.12 + 0.2 * south),  # never surveyed
    }


def log_densities(x: dict[str, np.ndarray]) -> dict[str, tuple[np.ndarray, int]]:
    """Each virtual species' true log density, and how many records it gets."""
    wet, forest = np.log(x["rainfall"]), x["landcover"] == 1
    return {
        "Cloud frog": (bell(x["temperature"], 18, 2.6) + 2.2 * wet + 0.7 * forest, 140),
        "Dry lark": (bell(x["greenness"], 0.33, 0.09) - 0.3 * x["slope"], 90),
        "Acid orchid": (bell(x["soil_ph"], 5.8, 0.3) + bell(x["elevation"], 350, 350), 60),
        "Summit beetle": (bell(x["temperature"], 11, 2), 5),
    }


def write(path: Path, values: np.ndarray, dtype: str = "float32", nodata: int = -9999) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    grid = {"height": SHAPE[0], "width": SHAPE[1], "transform": TRANSFORM, "crs": "EPSG:4326"}
    with rasterio.open(
        path, "w", "GTiff", count=1, dtype=dtype, nodata=nodata, compress="deflate", **grid
    ) as raster:
        raster.write(np.nan_to_num(values, nan=nodata).astype(dtype), 1)
        raster.update_tags(NOTE="Synthetic data for the sdm_maxent demo")


def write_layers(folder: Path, layers: dict[str, np.ndarray], known: dict[str, np.ndarray]) -> None:
    for name, values in layers.items():
        form = ("uint8", 0) if name == "landcover" else ()
        write(folder / f"{name}.tif", np.where(known[name], values, np.nan), *form)
    write_class_names(folder)


def write_class_names(folder: Path) -> None:
    names = "".join(f"<Category>{name}</Category>" for name in ["", *LAND_COVER.values()])
    band = f'<PAMRasterBand band="1"><CategoryNames>{names}</CategoryNames></PAMRasterBand>'
    (folder / "landcover.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>\n")


def places(cells: np.ndarray) -> pd.DataFrame:
    x, y = xy(TRANSFORM, *np.divmod(cells, SHAPE[1])) + rng.uniform(-0.004, 0.004, (2, len(cells)))
    return pd.DataFrame({"longitude": x.round(4), "latitude": y.round(4)})


def coarse(values: np.ndarray, land: np.ndarray) -> np.ndarray:
    means = np.full(COARSE_SHAPE, np.nan)
    source = {"src_transform": TRANSFORM, "src_crs": "EPSG:4326", "src_nodata": np.nan}
    target = {"dst_transform": COARSE_TRANSFORM, "dst_crs": "EPSG:4326", "dst_nodata": np.nan}
    on_land = np.where(land, values, np.nan)
    reproject(on_land, means, resampling=Resampling.average, **source, **target)
    return means


def write_bands(path: Path, bands: dict[str, np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = COARSE_SHAPE
    grid = {"height": height, "width": width, "transform": COARSE_TRANSFORM, "crs": "EPSG:4326"}
    form = {"dtype": "float32", "nodata": np.nan, "compress": "deflate", "interleave": "band"}
    with rasterio.open(path, "w", "GTiff", count=len(bands), **form, **grid) as raster:
        raster.write(np.array([*bands.values()], "float32"))
        raster.descriptions = tuple(bands)
        raster.update_tags(NOTE="Synthetic data for the sdm_maxent demo")


def write_zip(path: Path, files: list[Path]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            archive.writestr(zipfile.ZipInfo(file.name), file.read_bytes(), zipfile.ZIP_DEFLATED)


def write_worldclim(folder: Path, land: np.ndarray, layers: dict[str, np.ndarray]) -> None:
    """The island under the names of WorldClim 2.1's files and bands, with 3 of its 19 variables."""
    heat, rain = layers["temperature"], layers["rainfall"]
    seasons = 55 - 12 * np.log(rain / 1150) + 14 * south + 4 * noise(15, 30)

    def climate(warming: float, drying: float) -> dict[int, np.ndarray]:
        return {
            1: coarse(heat + warming, land).round(1),
            12: coarse(rain * (1 - drying * warming * (1 - 0.5 * east)), land).round(),
            15: coarse(seasons * (1 + drying * warming / 2), land).round(),
        }

    for number, values in climate(0, 0).items():
        name = f"wc2.1_2.5m_bio_{number}"
        write_bands(folder / "wc2.1_2.5m_bio" / f"{name}.tif", {name: values})
    elevation = coarse(layers["elevation"], land).round()
    write_bands(folder / "wc2.1_2.5m_elev.tif", {"wc2.1_2.5m_elev": elevation})
    write_zip(folder / "wc2.1_2.5m_bio.zip", sorted((folder / "wc2.1_2.5m_bio").glob("*.tif")))
    write_zip(folder / "wc2.1_2.5m_elev.zip", [folder / "wc2.1_2.5m_elev.tif"])
    for (model, (sensitivity, drying)), pathway in itertools.product(MODELS.items(), WARMING):
        for period, warming in WARMING[pathway].items():
            future = climate(sensitivity * warming, drying)
            path = folder / "future" / f"wc2.1_2.5m_bioc_{model}_{pathway}_{period}.tif"
            write_bands(path, {f"bio{number:02}": values for number, values in future.items()})


def write_gbif(path: Path, records: pd.DataFrame) -> None:
    """The frog's records as a "Simple" download, with the rows that a real one needs cleared of."""
    count = len(records)
    table = pd.DataFrame(
        {
            "gbifID": np.arange(count) + 1,
            "species": records["species"].to_numpy(),
            "occurrenceStatus": "PRESENT",
            "decimalLatitude": records["latitude"].to_numpy(),
            "decimalLongitude": records["longitude"].to_numpy(),
            "coordinateUncertaintyInMeters": rng.choice([10, 30, 250, 1000], count),
            "year": rng.integers(1975, 2021, count),
            "basisOfRecord": rng.choice(["HUMAN_OBSERVATION", "PRESERVED_SPECIMEN"], count),
            "issue": "",
        }
    )
    table.loc[[5, 60], "basisOfRecord"] = "FOSSIL_SPECIMEN"
    table.loc[[17, 90, 121], ["decimalLatitude", "decimalLongitude"]] = np.nan
    table.loc[33, "coordinateUncertaintyInMeters"] = 50_000
    with zipfile.ZipFile(path, "w") as archive:
        text = table.to_csv(sep="\t", index=False, lineterminator="\n")
        archive.writestr(zipfile.ZipInfo(f"{path.stem}.csv"), text, zipfile.ZIP_DEFLATED)


def write_valley(folder: Path) -> None:
    """A valley at 30 m. Its newt lives near streams, on shaded slopes, with forest around."""
    crs, transform = "EPSG:32726", Affine(30, 0, 402_000, 0, -30, 7_845_000)
    x, y = np.reshape(xy(transform, *np.indices(SHAPE).reshape(2, -1)), (2, *SHAPE))
    along = np.linspace(0, 1, 60)
    river = np.array([401_000 + 14_000 * along, 7_840_500 + 700 * np.sin(9 * along)]).T
    streams = [shapely.LineString(river)]
    for mouth, side in ((12, 1), (20, -1), (33, 1), (43, -1)):
        course = np.array([-1500 * along + 250 * np.sin(11 * along), side * 4200 * along]).T
        streams.append(shapely.LineString(river[mouth] + course))
    to_water = shapely.distance(shapely.MultiLineString(streams), shapely.points(x, y))
    height = 600 - 120 * east + 260 * np.tanh(to_water / 900) + 28 * noise(4, 9, 20)

    fields = ndimage.zoom(
        [noise(3, 8, 16) + 0.3, noise(3, 8), noise(2, 6) - 0.6], (1, 3, 3), order=1
    )
    cover = np.array([1, 3, 4])[fields.argmax(axis=0)]
    folder.mkdir(exist_ok=True)
    for name, values, cells in (
        ("elevation", height.round().astype("int16"), transform),
        ("landcover", cover.astype("uint8"), transform * Affine.scale(1 / 3)),
    ):
        grid = {"height": len(values), "width": values.shape[1], "transform": cells, "crs": crs}
        form = {"dtype": values.dtype, "nodata": 0, "compress": "deflate", "predictor": 2}
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", count=1, **form, **grid) as raster:
            raster.write(values, 1)
            raster.update_tags(NOTE="Synthetic data for the sdm_maxent demo")
    write_class_names(folder)
    rivers = gpd.GeoSeries(streams, crs=crs).to_crs(4326)
    rivers.to_file(folder / "rivers.geojson", COORDINATE_PRECISION=5)

    down, across = np.gradient(height)
    northness = down / np.hypot(down, across)
    forest = ndimage.uniform_filter((cover[1::3, 1::3] == 1).astype(float), 12)
    p = np.exp(-to_water / 250 - northness + 2.5 * forest).ravel()
    cells = rng.choice(p.size, 120, p=p / p.sum())
    found = gpd.GeoSeries.from_xy(x.ravel()[cells], y.ravel()[cells], crs=crs).to_crs(4326)
    table = {"species": "Brook newt", "longitude": found.x.round(5), "latitude": found.y.round(5)}
    pd.DataFrame(table).to_csv(folder / "newt.csv", index=False)


def main() -> None:
    land, layers = island()
    missing = gaps(land, layers)
    known = {name: land & ~missing.get(name, ~land) for name in layers}
    write_layers(FOLDER / "layers", layers, known)
    future = {
        "temperature": (layers["temperature"] + 2.2).round(1),
        "rainfall": (layers["rainfall"] * (0.88 + 0.05 * east)).round(),
    }
    write_layers(FOLDER / "future", layers | future, known)

    sites = rng.choice(np.flatnonzero(land), 400, replace=False)
    records, survey = [], places(sites)
    for name, (log_density, count) in log_densities(layers).items():
        p = np.where(land, np.exp(log_density - log_density[land].max()), 0).ravel()
        p /= p.sum()
        entropy = -(p[p > 0] * np.log(p[p > 0])).sum()
        truth = -np.expm1(-np.exp(entropy) * p)  # cloglog, like the maps
        path = FOLDER / "truth" / f"{name.replace(' ', '_')}.tif"
        write(path, np.where(land, truth.reshape(SHAPE).round(3), np.nan))
        records.append(places(rng.choice(p.size, count, p=p)).assign(species=name))
        survey[name] = (rng.random(len(sites)) < truth[sites]).astype(int)
    table = pd.concat(records)[["species", "longitude", "latitude"]]
    table.to_csv(FOLDER / "records.csv", index=False)
    survey.to_csv(FOLDER / "survey.csv", index=False)

    border = [(-30, -19.4), (-28.2, -19.6), (-26, -19.2)]
    regions = {
        "North": shapely.Polygon([*border, (-26, -18), (-30, -18)]),
        "South": shapely.Polygon([*border, (-26, -21), (-30, -21)]),
    }
    frame = gpd.GeoDataFrame({"name": [*regions]}, geometry=[*regions.values()], crs="EPSG:4326")
    frame.to_file(FOLDER / "regions.geojson")

    write_worldclim(FOLDER / "worldclim", land, layers)
    write_gbif(FOLDER / "gbif.zip", table[table["species"] == "Cloud frog"])
    write_valley(FOLDER / "valley")


if __name__ == "__main__":
    main()
