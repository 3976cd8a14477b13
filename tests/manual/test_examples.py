"""Each page's commands and Python blocks, run in order on small simulated files."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import chirpfix
from chirpfix.core.geometry import distance_m
from chirpfix.provision.beacon import flash as flashing
from chirpfix.service import Service
from chirpfix.simulation.flashing import flash_folder
from chirpfix.site import Site
from tests.manual.pages import PAGES, ROOT, examples, make_command
from tests.manual.samples import ASSETS, DEVICE_EUIS, FLOOR, degrees
from tests.service.rig import ANY_PORT, asynchronous, until

# These need a board or a network, or never end. Their arguments are checked in test_references.py.
_NOT_RUN = re.compile(r"chirpfix (serve|demo|prepare|beacon pull|network set|paper outdoor$|.*--database)")
_FRAGMENTS = ("SimulatedBoard(folder)", "Service(site")
_WITHOUT_A_SITE = ("README.md", "site.md", "models.md")
JOBS = (ROOT / "docs" / "start.md").read_text().split("\n## ")[1:]


@pytest.fixture
def one_step(monkeypatch):
    """Real training, cut to one step. It runs eagerly, because compiling would take longer than the step."""
    from chirpfix.training import network

    fit = network.fit_network
    monkeypatch.setattr(network, "_MAX_STEPS_PER_CALL", 1)  # the steps are rounded up to whole calls
    monkeypatch.setattr(
        network, "fit_network", lambda draw, scales, widths, _, *rest: fit(draw, scales, widths, 1, *rest)
    )
    network.tf.config.run_functions_eagerly(True)
    yield
    network.tf.config.run_functions_eagerly(False)


@pytest.fixture
def follow(run, enter, tmp_path, monkeypatch):
    def flash(site, request):
        """Into a folder, since the tests of flashing take seconds for each board."""
        name = request.name or f"board-{len(site.devices.all())}"
        flashing.check_request(site, request)
        flash_folder(site, tmp_path / "boards" / name, name, request.board.name, **request.choices)

    monkeypatch.setattr(flashing, "flash", flash)

    def follow(text):
        """Run the examples in `text`, and return the variables that its Python blocks define."""
        Image.new("L", (26, 19)).save(plan := io.BytesIO(), "PNG")
        variables = {"png_bytes": plan.getvalue()}
        for language, example in examples(text):
            if language == "python":
                if not any(fragment in example for fragment in _FRAGMENTS):
                    exec(example, variables)
            elif example[0] == "cd":
                enter(Path(example[1]).absolute())
            else:
                command(make_command(example) if example[0] == "make" else example)
        return variables

    def command(words):
        if words[0] != "chirpfix" or _NOT_RUN.match(" ".join(words)):
            return
        if words[-2] == ">":
            Path(words[-1]).write_text(run(*words[1:-2]))
        else:
            needs_root_or_a_person = words[1] == "service" or "--names" in words
            run(*words[1:], *(["--dry-run"] if needs_root_or_a_person else []))

    return follow


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name != "start.md" and any(examples(page.read_text()))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_page(page, follow, one_step, surveyed_site, tmp_path):
    if page.name not in _WITHOUT_A_SITE:
        for folder in (tmp_path, tmp_path / "site", tmp_path / "depot"):
            shutil.copytree(surveyed_site, folder, dirs_exist_ok=True)
    follow(page.read_text())


def test_a_sites_model_can_be_written_elsewhere(one_step, run, surveyed_site, enter, tmp_path):
    enter(shutil.copytree(surveyed_site, tmp_path / "site"))
    run("train", "-o", "other.cfx")
    with Site.open(Path()) as site:
        assert chirpfix.load("other.cfx").card.gateways == site.gateway_numbers()
        assert site.model_path.read_bytes() == (surveyed_site / "model.cfx").read_bytes()


def test_the_parcel_job_sets_up_its_gateways_its_beacon_and_its_zone(follow, run):
    setting_up, alerting = JOBS[0].split("### Survey")
    follow(setting_up)
    with Site.open(Path()) as site:
        site.places.add("Store")  # as on the page
    follow(alerting)
    assert len(list(Path("gateways").glob("*/gateway.py"))) == 4
    assert "Store" in run("zone", "list") and "waiting" in run("beacon", "updates", "parcel")


def test_the_job_with_one_gateway_registers_a_beacon_and_a_tracker(follow, run):
    follow(JOBS[1])
    assert "pump" in (listed := run("beacon", "list")) and "bed-7" in listed


def test_the_city_job_finds_the_sensors_and_the_drive_improves_them(follow):
    def located(name):
        found = pl.read_csv(name).filter(pl.col("device").is_in(list(ASSETS)))
        truth = np.array([degrees(*FLOOR.points[ASSETS[device]])[::-1] for device in found["device"]])
        return found["source"].to_list(), distance_m(found["longitude", "latitude"].to_numpy(), truth, True)

    follow(JOBS[2])
    (first_sources, first_errors_m), (sources, errors_m) = located("first.csv"), located("better.csv")
    assert (first_sources, sources) == (["gateways"] * 2, ["survey"] * 2)
    assert errors_m.max() < 800 and errors_m.mean() < first_errors_m.mean()  # they are 2,300 m apart
    assert pl.read_csv("audit.csv")["device", "messages", "source"].rows() == [("bin-1", 8, "gateways")]
    assert len(json.loads(Path("sensors.geojson").read_text())["features"]) == len(DEVICE_EUIS)


@asynchronous
async def test_the_city_is_served_with_the_model_of_its_gateways(follow):
    follow(JOBS[2].partition("### With a GPS drive")[0])
    with Site.open(Path()) as site:
        async with Service(site, ANY_PORT) as service:
            await until(lambda: len(service.roster.states) == len(DEVICE_EUIS))
            await service.settle()
            await service.drift.check(service.model)  # the service does so within seconds
            assert "model" not in service.faults()


def test_the_upgrade_job_leaves_a_backup_and_a_beacon_that_takes_updates(
    follow, one_step, run, surveyed_site, enter, tmp_path
):
    enter(shutil.copytree(surveyed_site, tmp_path / "site"))
    follow(JOBS[3])
    assert (tmp_path / "before-upgrade.backup").exists() and "up to date" in run("beacon", "list")


def test_the_python_job_compares_all_methods(follow, one_step):
    results = follow(JOBS[4])["results"]
    assert (len(results), results[-1].method) == (10, "chirpfix")
    assert min(result.scores["mean_m"] for result in results) < 500
