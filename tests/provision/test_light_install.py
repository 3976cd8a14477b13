"""The commands of a server work without the libraries that `make install-server` leaves out."""

import os
import re
import shutil
import subprocess
import sys

import httpx
import pytest

from chirpfix.core.light_install import LEFT_OUT
from chirpfix.core.paths import MODELS
from chirpfix.simulation.floor import Floor
from chirpfix.site import Site
from chirpfix.site.messages.imports import import_messages


@pytest.fixture
def light(tmp_path):
    """Options for a process that runs in a surveyed site, and cannot import those libraries."""
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({LEFT_OUT}))\n")
    floor = Floor()
    with Site.create(tmp_path / "site", "EU868") as site:
        for name in sorted(floor.gateways):  # as the model numbers them
            site.gateways.add(name)
        for path in sorted(floor.points):
            site.places.add(path)
        import_messages(
            site, floor.record([(path, *at) for path, at in floor.points.items()][:4], 20, 0, "tag")
        )
        shutil.copy(MODELS / "demo.cfx", site.model_path)
    path = os.pathsep.join([str(tmp_path), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    return {"cwd": site.folder, "env": os.environ | {"PYTHONPATH": path}}


def test_it_serves_and_locates_and_train_explains_itself(cli, light):
    assert "light install" in cli("train", check=False, **light).stderr
    (light["cwd"] / "all.csv").write_text(cli("export", **light).stdout)
    assert ",located," in cli("locate", "model.cfx", "all.csv", "--track", **light).stdout

    command = [sys.executable, "-m", "chirpfix", "serve", "--http", "127.0.0.1:0", "--udp", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **light) as server:
        try:
            log = ""
            for line in server.stderr:
                log += line
                if url := re.match(r"HTTP: (\S+)", line):
                    break
            assert "Locating with" in log and url, log
            message = {"receptions": [{"gateway": "library", "rssi": -90, "snr": 7}]}
            with Site.open(light["cwd"]) as site:
                route = f"{url[1]}/api/locate?token={site.token}"
            position = httpx.post(route, json=message, timeout=120, trust_env=False)
            assert position.json()["x"] is not None
        finally:
            server.terminate()
    assert server.returncode == 0
