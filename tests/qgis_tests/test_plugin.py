"""The plugin, installed from its zip into a clean profile and driven as Processing drives it."""

import ast
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import psutil
import pytest
import rasterio
import rioxarray
import shapely

from sdm_maxent.cli import main, parse
from sdm_maxent.cli.starters import COMMANDS
from sdm_maxent.settings import Settings

QUICK = {"species": "Cloud frog", "map_only": True, "background": 500, "features": "lq"}
QUICK_OPTIONS = ["--species=Cloud frog", "--map-only", "--background=500", "--features=lq"]


@pytest.fixture(scope="module")
def plugin(qgis, tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "plugin.zip"
    subprocess.run([sys.executable, "-m", "sdm_maxent", "qgis-plugin", "--out", path], check=True)
    assert qgis("return install(path)", path=path)
    return qgis


@pytest.fixture(scope="module")
def inputs(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "layers"
    shutil.copytree(demo / "layers", folder)  # QGIS writes statistics beside what it opens
    layers = [folder / f"{name}.tif" for name in ("greenness", "landcover", "rainfall")]
    return {"occurrences": demo / "records.csv", "layers": layers}


@pytest.fixture(scope="module")
def by_command(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("by-command")
    files = [inputs["occurrences"], *inputs["layers"]]
    assert main(["fit", *map(str, files), f"--out={out}", *QUICK_OPTIONS]) == 0
    return out / "Cloud_frog"


@pytest.fixture
def stand_in(plugin, tmp_path):
    """Choose a script as the program, in Processing's options."""
    choose = """
        from processing.core.ProcessingConfig import ProcessingConfig
        ProcessingConfig.setSettingValue("SDM_MAXENT_PROGRAM", path)
    """

    def use(code):
        path = tmp_path / "stand-in"
        path.write_text(f"#!{sys.executable}\n{code}", encoding="utf-8")
        path.chmod(0o755)
        plugin(choose, path=path)

    yield use
    plugin(choose, path="")


def run(plugin, command, **parameters):
    return plugin("return run(command, **parameters)", command=command, parameters=parameters)


def cells(path):
    with rasterio.open(path) as raster:
        return raster.read(1)


def summary_of(result):
    assert "error" not in result, result
    return json.loads(Path(result["suitability"]).with_name("summary.json").read_bytes())


def processes_naming(path):
    everything = psutil.process_iter(["cmdline"])
    return [p for p in everything if str(path) in str(p.info["cmdline"])]


def test_the_zip_suits_python_3_9_and_is_not_replaced_unasked(cli, tmp_path):
    assert cli("qgis-plugin", "--out", tmp_path).status == 0
    with zipfile.ZipFile(tmp_path / "sdm_maxent_qgis.zip") as archive:
        modules = [archive.read(name) for name in archive.namelist() if name.endswith(".py")]
    trees = [ast.parse(module, feature_version=(3, 9)) for module in modules]
    imported = {
        (node.module if isinstance(node, ast.ImportFrom) else node.names[0].name).split(".")[0]
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
    }
    assert imported - sys.stdlib_module_names == {"osgeo", "processing", "qgis"}
    assert cli("qgis-plugin", "--out", tmp_path).status == 2
    assert cli("qgis-plugin", "--out", tmp_path, "--overwrite").status == 0


def test_the_plugin_names_enums_as_qt_6_requires(plugin):
    """PyQt6 has no `Qt.DirectConnection`, only `Qt.ConnectionType.DirectConnection`."""
    unscoped, scoped, metadata = plugin(
        """
        import ast, enum
        from pathlib import Path

        names = {"Qt": __import__("qgis.PyQt.QtCore").PyQt.QtCore.Qt, "core": core} | vars(core)
        found = [[], []]
        for path in Path(sys.modules["sdm_maxent_qgis"].__file__).parent.glob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                text = ast.unparse(node)
                if isinstance(node, ast.Attribute) and text.startswith(("Q", "core.")):
                    try:
                        value, owner = eval(text, names), eval(ast.unparse(node.value), names)
                    except NameError:
                        continue
                    if isinstance(value, (int, enum.Enum)):
                        found[isinstance(value, owner)].append(text)
        return *found, utils.pluginMetadata("sdm_maxent_qgis", "supportsQt6")
        """
    )
    assert scoped and not unscoped and metadata == "True"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_setting_has_a_field_and_few_are_in_view(plugin, command):
    is_advanced = plugin(
        """
        algorithm = application.processingRegistry().algorithmById(f"sdm_maxent:{command}")
        advanced = core.QgsProcessingParameterDefinition.Flag.FlagAdvanced
        fields = algorithm.parameterDefinitions()
        return {field.name(): bool(field.flags() & advanced) for field in fields}
        """,
        command=command,
    )
    assert {setting.name for setting in Settings.of(command)} <= set(is_advanced)
    assert [*is_advanced.values()].count(False) <= 10


@pytest.fixture
def handed_over(plugin, stand_in, tmp_path):
    """What the program would make of the command line that an algorithm builds."""
    stand_in("import json, sys\nsys.exit('Error: ' + json.dumps(sys.argv[1:]))")

    def call(command, **parameters):
        return parse(json.loads(run(plugin, command, **parameters, out=tmp_path)["error"]))

    return call


def test_words_lists_and_zones_reach_the_program(handed_over, inputs, demo):
    _, settings = handed_over(
        "fit",
        **inputs,
        own_target_group=True,
        no_presence_column=True,
        zones=demo / "regions.geojson",
        zone_column="name",
        only="basis=seen; note=a, b",
        nodata="-9999;rainfall=none",
        years="1990-2020",
        time="mean",
        every="automatic",
        terrain="height",
        tune=True,
        tune_features="l,lq",
        regularization=1,
        averaging=False,
    )
    assert settings == Settings(
        target_group="records",
        presence_column="none",
        zones=str(demo / "regions.geojson"),
        zone_column="name",
        only=["basis=seen", "note=a, b"],
        nodata=["-9999", "rainfall=none"],
        years="1990-2020",
        time="mean",
        terrain=["height"],
        tune=True,
        tune_features=["l", "lq"],
        regularization=1,
        averaging=False,
    )
    assert handed_over("fit", **inputs, own_target_group=False)[1] == Settings()


def test_a_pattern_and_a_present_folder_reach_the_program(handed_over, by_command, demo):
    options, settings = handed_over(
        "predict",
        model=by_command / "model.sdm",
        pattern=f"{demo}/{{gcm}}/rainfall.tif; {demo}/{{gcm}}/slope.tif",
        present_folder=demo / "layers",
        dispersal=0,
    )
    assert options.layers == [demo / "{gcm}/rainfall.tif", demo / "{gcm}/slope.tif"]
    assert settings == Settings(present=str(demo / "layers"), dispersal=0)


def test_a_study_loads_its_richness_and_runs_again(plugin, inputs, tmp_path):
    (tmp_path / "study.toml").write_text(
        f"records = '{inputs['occurrences']}'\nlayers = '{inputs['layers'][2]}'\n"
        "species = 'Cloud frog'\nbackground = 300\nmap_only = true"
    )
    result, first, second = plugin(
        """
        result, first = run("run", load=True, study=study, out=out), legend()
        run_in_background("run", study=study, out=out)
        return result, first, legend()
        """,
        study=tmp_path / "study.toml",
        out=tmp_path / "out",
    )
    assert Path(result["report"]).is_file() and Path(result["project"]).is_file()
    assert first == second == [["current*", ["summed-suitability", "richness*"]]]


def test_fit_gives_the_map_of_the_command_line(plugin, inputs, by_command):
    result = run(plugin, "fit", **inputs, **QUICK, out="TEMPORARY_OUTPUT")
    expected = json.loads((by_command / "summary.json").read_bytes())
    assert summary_of(result)["settings"] == expected["settings"]
    np.testing.assert_array_equal(
        cells(result["suitability"]), cells(by_command / "suitability.tif")
    )
    assert "  Used 140 of 140 records." in result["log"] and "Mapping" in result["log"]


def test_selected_records_of_a_memory_layer_in_another_crs(plugin, inputs, by_command, tmp_path):
    result = plugin(
        """
        uri = f"file://{inputs['occurrences']}?xField=longitude&yField=latitude&crs=EPSG:4326"
        text = core.QgsVectorLayer(uri, "text", "delimitedtext")
        moving = {"INPUT": text, "TARGET_CRS": "EPSG:32726", "OUTPUT": "memory:"}
        records = add(processing.run("native:reprojectlayer", moving)["OUTPUT"])
        records.selectByExpression("species = 'Cloud frog'")
        selected = core.QgsProcessingFeatureSourceDefinition(records.id(), True)
        layers = [add(core.QgsRasterLayer(path, "renamed")).id() for path in inputs["layers"]]
        return run("fit", occurrences=selected, layers=layers, out=out, **quick)
        """,
        inputs=inputs,
        out=tmp_path,
        quick=QUICK | {"species": ""},
    )
    assert list(summary_of(result)["layers"]) == ["greenness", "landcover", "rainfall"]
    np.testing.assert_array_equal(
        cells(result["suitability"]), cells(by_command / "suitability.tif")
    )


def test_filtered_text_records_within_a_filtered_polygon_layer(plugin, inputs, demo, tmp_path):
    result = plugin(
        """
        uri = f"file://{inputs['occurrences']}?xField=longitude&yField=latitude&crs=EPSG:4326"
        records = add(core.QgsVectorLayer(uri, "text", "delimitedtext"))
        assert records.setSubsetString("species = 'Dry lark'")
        area = add(core.QgsVectorLayer(regions))
        assert area.setSubsetString("name = 'North'")
        return run("fit", occurrences=records, layers=inputs["layers"], area=area, **rest)
        """,
        inputs=inputs,
        regions=demo / "regions.geojson",
        rest=QUICK | {"species": "", "out": tmp_path, "missing": "mean", "clamp": False},
    )
    larks = pd.read_csv(inputs["occurrences"]).query("species == 'Dry lark'")
    north = gpd.read_file(demo / "regions.geojson").query("name == 'North'").geometry.item()
    inside = shapely.contains_xy(north, larks.longitude, larks.latitude).sum()
    summary = summary_of(result)
    assert summary["records"]["read"] == len(larks) > inside == summary["records"]["used"]
    assert (summary["settings"]["missing"], summary["settings"]["clamp"]) == ("mean", False)


def test_records_with_no_crs_or_species_and_a_repeated_fid(plugin, inputs, by_command, tmp_path):
    frogs = pd.read_csv(inputs["occurrences"]).query("species == 'Cloud frog'")
    result = plugin(
        """
        records = add(core.QgsVectorLayer("Point?field=fid:integer", "Frogs 1/2", "memory"))
        records.setCrs(core.QgsCoordinateReferenceSystem())
        records.startEditing()
        for point in points:
            feature = core.QgsFeature(records.fields())
            feature.setAttributes([7])
            feature.setGeometry(core.QgsGeometry.fromPointXY(core.QgsPointXY(*point)))
            records.addFeature(feature)
        return run("fit", **parameters | {"occurrences": records})
        """,
        points=frogs[["longitude", "latitude"]].to_numpy().tolist(),
        parameters=inputs | QUICK | {"species": "", "out": tmp_path},
    )
    assert summary_of(result)["species"] == "Frogs 1_2"
    expected = cells(by_command / "suitability.tif")
    np.testing.assert_allclose(cells(result["suitability"]), expected, atol=1e-3)


def test_predict_from_a_netcdf_variable_and_crs_set_only_in_qgis(
    plugin, inputs, by_command, tmp_path
):
    greenness, landcover, rainfall = inputs["layers"]
    for path, crs in ((greenness, None), (landcover, "EPSG:3857")):
        with rasterio.open(path) as raster:
            profile, values = raster.profile | {"crs": crs}, raster.read()
        with rasterio.open(tmp_path / path.name, "w", **profile) as copy:
            copy.write(values)
    with rioxarray.open_rasterio(rainfall, masked=True) as raster:
        raster.attrs.clear()
        rain = raster.squeeze(drop=True).rio.write_crs(4326).rio.write_coordinate_system()
        climate = rain.to_dataset(name="rainfall").assign(greenness=rain)
        climate.drop_encoding().to_netcdf(tmp_path / "climate.nc", engine="scipy")
    result = plugin(
        """
        layers = [add(core.QgsRasterLayer(f'NETCDF:"{folder}/climate.nc":rainfall', "climate"))]
        for name in ("greenness", "landcover"):
            layers.append(add(core.QgsRasterLayer(f"{folder}/{name}.tif", name)))
            layers[-1].setCrs(core.QgsCoordinateReferenceSystem("EPSG:4326"))
        return run("predict", model=model, layers=layers, out=f"{folder}/out", map_only=True)
        """,
        folder=tmp_path,
        model=by_command / "model.sdm",
    )
    assert "WGS 84" in summary_of(result)["settings"]["layer_crs"]
    np.testing.assert_array_equal(
        cells(result["suitability"]), cells(by_command / "suitability.tif")
    )


def test_results_load_styled_and_a_rerun_takes_their_place(plugin, inputs, tmp_path):
    first, refused, second = plugin(
        """
        def look():
            (map,) = project.mapLayersByName("suitability")
            return legend(), colours([map], [north_east], 0.001)[0]

        run("fit", load=True, **parameters)
        first = look()
        run_in_background("fit", **parameters | {"overwrite": True, "species": "Nobody"})
        refused = look()
        run_in_background("fit", **parameters | {"overwrite": True, "missing": "listwise"})
        return first, refused, look()
        """,
        parameters=inputs | QUICK | {"out": tmp_path},
        north_east=cell_with_a_gap(inputs["layers"]),
    )
    overlays = ["cells with fewer layers", "cells with estimated layers"]
    legend = [["Cloud frog*", ["records*", *overlays, "suitability*"]]]
    assert first[0] == legend and len({*first[1][1::2]}) > 1  # drawn, and not in grey
    assert refused == first
    assert second == [legend, None]


def cell_with_a_gap(layers):
    with rasterio.open(layers[0]) as greenness, rasterio.open(layers[2]) as rainfall:
        rows, cols = np.nonzero(rainfall.read_masks(1) > greenness.read_masks(1))
        return [float(each) for each in greenness.xy(rows[0], cols[0])]


@pytest.mark.parametrize(
    ("command", "shown"), [("inspect", ["coverage"]), ("compare", ["records", "aware"])]
)
def test_inspect_and_compare_give_a_report_and_layers(plugin, inputs, tmp_path, command, shown):
    result, names = plugin(
        "return run(command, load=True, **parameters), [layer.name() for layer in shown()]",
        command=command,
        parameters=inputs | QUICK | {"species": "Summit beetle", "fold_count": 2, "out": tmp_path},
    )
    assert result["report"] == str(tmp_path / "report.html") and names == shown
    assert json.loads((tmp_path / "summary.json").read_bytes())["records"]["used"] == 5


def test_a_model_passes_the_fit_to_predict(plugin, inputs, by_command, tmp_path):
    plugin(
        """
        Source = core.QgsProcessingModelChildParameterSource
        model = core.QgsProcessingModelAlgorithm("both")
        for name, parameters in steps.items():
            step = core.QgsProcessingModelChildAlgorithm(f"sdm_maxent:{name}")
            step.setChildId(name)
            for key, value in parameters.items():
                step.addParameterSources(key, [Source.fromStaticValue(value)])
            if name == "predict":
                step.addParameterSources("model", [Source.fromChildOutput("fit", "model")])
            model.addChildAlgorithm(step)
        done = model.childAlgorithm("predict")
        output = core.QgsProcessingModelOutput("map")
        output.setChildId("predict")
        output.setChildOutputName("out")
        done.setModelOutputs({"map": output})
        model.updateDestinationParameters()
        processing.run(model, {model.destinationParameterDefinitions()[0].name(): out})
        """,
        steps={"fit": inputs | QUICK, "predict": {"layers": inputs["layers"], "map_only": True}},
        out=tmp_path,
    )
    np.testing.assert_array_equal(
        cells(tmp_path / "suitability.tif"), cells(by_command / "suitability.tif")
    )


def test_errors_are_the_programs_own_and_a_dash_stays_a_value(plugin, inputs, tmp_path):
    result = run(plugin, "fit", **inputs, species="--overwrite; Dry lark", out=tmp_path / "out")
    assert result["error"].startswith("There is no species named '--overwrite'.")
    assert not (tmp_path / "out").exists()


def test_a_species_that_fails_is_reported_and_the_rest_load(plugin, inputs, tmp_path):
    parameters = QUICK | {"species": "Cloud frog;Summit beetle", "min_records": 10}
    result, legend = plugin(
        "return run('fit', load=True, **parameters), legend()",
        parameters=inputs | parameters | {"out": tmp_path},
    )
    assert any(line.startswith("Not modelled: Summit beetle") for line in result["log"])
    assert [name for name, _ in legend] == ["Cloud frog*"]


def test_a_raster_that_is_no_file_is_refused(plugin, inputs, tmp_path):
    result = plugin(
        """
        from osgeo import gdal
        gdal.Translate("/vsimem/rain.tif", layers[0])
        layer = add(core.QgsRasterLayer("/vsimem/rain.tif", "Rain"))
        return run("fit", occurrences=occurrences, layers=[layer], out=out)
        """,
        **inputs,
        out=tmp_path,
    )
    assert result["error"].startswith("Rain is not a raster file on this computer. Save it as")


@pytest.mark.parametrize("stage", ["Fitting", "Mapping"])
def test_cancelling_leaves_no_process_and_no_half_result(plugin, inputs, tmp_path, stage):
    parameters = QUICK | {"map_only": False, "fold_count": 2, "out": tmp_path / "out"}
    result = run(plugin, "fit", **inputs, **parameters, cancel_at=stage)
    assert result["error"] == "Cancelled."
    assert not processes_naming(tmp_path) and not list(tmp_path.iterdir())


def test_cancelling_ends_a_deaf_program_and_its_child(plugin, inputs, stand_in, tmp_path):
    stand_in(
        "import os, signal, sys, time\n"
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "if not os.fork(): print('Mapping: 5%', file=sys.stderr)\n"
        "time.sleep(100)"
    )
    plugin("sys.modules['sdm_maxent_qgis.program'].SECONDS_TO_TIDY_UP = 0.3")
    result = run(plugin, "fit", **inputs, out=tmp_path / "out", cancel_at="Mapping")
    plugin("sys.modules['sdm_maxent_qgis.program'].SECONDS_TO_TIDY_UP = 10")
    assert result["error"] == "Cancelled."
    assert not psutil.wait_procs(processes_naming(tmp_path), 5)[1]


def test_the_program_does_not_inherit_the_variables_of_qgis(plugin, inputs, stand_in, tmp_path):
    stand_in("import os, sys\nsys.exit('Error: ' + ' '.join(os.environ))")
    variables = ["PYTHONHOME", "PYTHONPATH", "GDAL_DRIVER_PATH", "PROJ_LIB", "PROJ_DATA", "MINE"]
    result = plugin(
        """
        from unittest.mock import patch
        with patch.dict(os.environ, dict.fromkeys(variables, "/usr/share/proj")):
            return run("fit", **parameters)
        """,
        variables=variables,
        parameters=inputs | {"out": tmp_path},
    )
    assert set(result["error"].split()) & set(variables) == {"MINE"}


def test_a_missing_program_comes_with_a_way_to_install_it(plugin, inputs, tmp_path):
    result = plugin(
        """
        from unittest.mock import patch
        with patch.dict(sys.modules["sdm_maxent_qgis.program"].ABOUT, folder=parameters["out"]):
            return run("fit", **parameters)
        """,
        parameters=inputs | {"out": tmp_path},
    )
    assert "not found" in result["error"] and "pipx install ." in result["error"]
