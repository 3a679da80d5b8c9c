"""A real Dask scheduler and worker processes, on loopback only."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import rioxarray
import xarray
from climates import CRS, NOW, climate, records, write_stack
from dask.callbacks import Callback
from distributed import Client, get_task_stream
from studies import assert_same_maps, many_species, quoted, wait_until

import sdm_maxent as sdm
from sdm_maxent.layers.stack import Layers
from sdm_maxent.runner import cluster as clustering
from sdm_maxent.runner.run import run

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")  # the workers' directory is not the study's
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
            environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(home)}
            process = stack.enter_context(subprocess.Popen(command, cwd=home, env=environment))
            stack.callback(process.kill)
            return process

        def add_worker():
            return start("worker", address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0)

        start("scheduler", "--port", 0, "--scheduler-file", file := home / "scheduler.json")
        wait_until(lambda: file.read_bytes().rstrip().endswith(b"}"))
        address = json.loads(file.read_bytes())["address"]
        workers = [add_worker(), add_worker()]
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=90)
        yield SimpleNamespace(address=address, client=client, workers=workers, add=add_worker)


@pytest.fixture
def small_tiles(monkeypatch):
    windows = Layers.windows
    monkeypatch.setattr(Layers, "windows", lambda layers: windows(layers, 2**14))


def test_a_set_gives_the_same_maps_on_a_cluster(cluster, tmp_path, no_pictures):
    for member in (1, 2):
        write_stack(tmp_path / f"gcm{member}", climate(member))
    scenario = {"layers": tmp_path / "gcm{number}", "map_only": False, "dispersal": 2}
    study = {
        "records": records(),
        "layers": write_stack(tmp_path / "now", NOW),
        **{"occurrence_crs": CRS, "features": "lq", "unchanged": "soil", "map_only": True},
        "scenarios": {"warmer": scenario},
    }
    spread = run(study, tmp_path / "spread", scheduler=cluster.address)  # one job, so by tiles
    assert list(spread.table["members"].dropna()) == [2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clustering.Cluster, "_spread", lambda _, *work: map(*work))
        assert_same_maps(spread.out, run(study, tmp_path / "here", scheduler=cluster.address).out)


def test_the_tiles_of_one_map_are_spread(cluster, study, tmp_path, small_tiles):
    path = study('species = "Cloud frog"')
    with get_task_stream(cluster.client) as stream:
        spread = run(path, scheduler=cluster.address)
    tiles = [task for task in stream.data if "run_tile" in task["key"]]
    assert len({task["worker"] for task in tiles}) == 2
    assert_same_maps(spread.out, run(path, tmp_path / "local").out)


def test_a_lost_worker_changes_no_map(cluster, study, demo, tmp_path, monkeypatch):
    many_species(tmp_path, demo, 12)
    study(f"[scenarios.hot]\nlayers = {quoted(demo / 'future')}")
    monkeypatch.chdir(tmp_path)
    victim = cluster.workers.pop()
    with ThreadPoolExecutor(1) as background:
        running = background.submit(run, "study.toml", "spread", scheduler=cluster.address)
        wait_until(lambda: list(tmp_path.glob(f"spread/*/.unfinished*/new/.*.{victim.pid}.*")))
        victim.kill()  # in the middle of writing maps
        results = running.result()
    cluster.workers.append(cluster.add())
    assert list(results.table["status"]) == ["done"] * 24
    assert_same_maps(results.out, run("study.toml").out)


def test_no_scheduler_is_bad_input(study, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(clustering, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        result = cli("run", study(), "--scheduler", f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    assert result.status == 2
    assert "No Dask scheduler answers" in result.err
    assert not (tmp_path / "out").exists()


def test_a_dask_backed_map_is_lazy_and_equals_the_eager_one(cluster, demo, small_tiles):
    model = sdm.fit(demo / "records.csv", demo / "layers", species="Cloud frog", background=1000)
    dataset = xarray.Dataset(
        {
            path.stem: rioxarray.open_rasterio(path, chunks=128, mask_and_scale=True).squeeze()
            for path in (demo / "layers").glob("*.tif")
        }
    )
    computations = []
    with Callback(start=computations.append):
        lazy = sdm.predict_map(model, dataset)
        assert not computations
        here = lazy.compute()
        assert computations
    eager = sdm.predict_map(model, demo / "layers")
    assert lazy.data.npartitions > 1
    assert (lazy.rio.crs, lazy.rio.transform()) == (eager.rio.crs, eager.rio.transform())
    np.testing.assert_array_equal(here, eager)
    with Client(cluster.address):  # the default for all computing, as users have it
        np.testing.assert_array_equal(lazy.compute(), eager)
        held_by_workers = dataset.persist()
        np.testing.assert_array_equal(sdm.predict_map(model, held_by_workers).compute(), eager)
