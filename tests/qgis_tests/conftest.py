import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

PREFIX = Path(os.environ.get("SDM_MAXENT_QGIS", "/usr"))  # or a conda environment


@pytest.fixture(scope="session")
def qgis(require, tmp_path_factory):
    """Run the body of a function in one headless QGIS, with the helpers of in_qgis.py at hand."""
    require(os.name == "posix" and (PREFIX / "share/qgis/python").is_dir(), "QGIS")
    home = tmp_path_factory.mktemp("qgis-home")
    environment = {"HOME": home, "XDG_RUNTIME_DIR": home, "QGIS_CUSTOM_CONFIG_PATH": home}
    environment |= {"PATH": os.defpath, "LANG": "C.UTF-8", "QT_QPA_PLATFORM": "offscreen"}
    environment |= {
        "QGIS_PREFIX_PATH": PREFIX,
        "PYTHONPATH": f"{PREFIX}/share/qgis/python:{PREFIX}/share/qgis/python/plugins",
        "GDAL_DATA": PREFIX / "share/gdal",
        "GDAL_DRIVER_PATH": PREFIX / "lib/gdalplugins",
        "PROJ_DATA": PREFIX / "share/proj",
    }
    # Another BLAS kernel would round the last bit differently.
    environment |= {name: value for name, value in os.environ.items() if "OPENBLAS" in name}
    with subprocess.Popen(
        [PREFIX / "bin/python3", "-B", Path(__file__).with_name("in_qgis.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        encoding="utf-8",
    ) as process:

        def call(body, **arguments):
            code = f"def call({', '.join(arguments)}):\n"
            code += textwrap.indent(textwrap.dedent(body), "    ")
            print(json.dumps([code, arguments], default=str), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            if "traceback" in answer:
                pytest.fail(answer["traceback"])
            return answer["value"]

        yield call
