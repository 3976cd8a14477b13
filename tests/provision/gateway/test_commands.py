import json
import socket

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.gateway.setup import (
    Hardware,
    add_gateway,
    parse_coordinates,
    replace_gateway,
    update_gateways,
)
from chirpfix.site import Site


def written(site, name, file="gateway.json"):
    return json.loads((site.folder / "gateways" / name / file).read_text())


def test_a_gateway_from_adding_to_removal(site, run):
    def gateway(*arguments):
        return run("gateway", *arguments, "--site", site.folder)

    gateway("add", "roof", "--board", "ic880a", "--backplane", "ch2i", "--eui", "B8-27-EB-FF-FE-00-00-01")
    first = written(site, "roof")
    assert (first["eui"], first["reset_pin"]) == ("b827ebfffe000001", 17)
    assert first["host"].startswith(socket.gethostname())

    gateway("replace", "roof")
    second = written(site, "roof")
    assert second["reset_pin"] == 17 and second["eui"] != first["eui"]
    assert written(site, "roof", "global_conf.json")["gateway_conf"]["gateway_ID"] == second["eui"].upper()

    gateway("remove", "roof")
    assert not (site.folder / "gateways" / "roof").exists()
    (row,) = json.loads(gateway("list", "--json"))
    assert (row["number"], row["name"], row["state"]) == (1, "roof", "removed")


def test_folders_follow_the_network(site, run):
    add_gateway(site, "roof", None, Hardware("rak831", server="10.0.0.5:1701"))
    eui, folder = written(site, "roof")["eui"], site.folder / "gateways" / "roof"
    choice = ["ttn", "--server", "eu1", "--application", "rooms", "--no-check"]
    run("network", "set", *choice, "--site", site.folder, input="NNSXS.SECRET.SECRET\n")
    link = written(site, "roof", "global_conf.json")["gateway_conf"]
    assert (link["server_address"], link["serv_port_up"]) == ("eu1.cloud.thethings.network", 1700)
    assert (folder / "tc.uri").read_text() == "wss://eu1.cloud.thethings.network:8887"
    assert not any(b"SECRET" in path.read_bytes() for path in folder.rglob("*.*"))

    run("network", "set", "builtin", "--site", site.folder)
    assert [written(site, "roof")[key] for key in ("eui", "host", "port")] == [eui, "10.0.0.5", 1701]
    assert not (folder / "tc.uri").exists()


def test_a_server_on_this_computer_is_named_as_the_pi_sees_it(site):
    site.configure(network="chirpstack", network_options={"server": "localhost"})
    add_gateway(site, "roof", None, Hardware("rak831"))
    assert written(site, "roof")["station_uri"].startswith(f"ws://{socket.gethostname()}")


def test_update_keeps_the_eui_and_a_new_board_forgets_the_backplane(site):
    add_gateway(site, "roof", None, Hardware("ic880a", "pi-supply"))
    before, table = written(site, "roof"), written(site, "roof", "global_conf.json")
    update_gateways(site, "roof", Hardware(antenna_gain_dbi=6))
    assert written(site, "roof") == before and written(site, "roof", "global_conf.json") != table
    replace_gateway(site, "roof", None, Hardware("rak831"))
    assert written(site, "roof")["reset_pin"] == 17


@pytest.mark.parametrize(
    ("hardware", "message"),
    [
        (Hardware("ic880a"), "cannot serve US915"),
        (Hardware("rak833"), "Choose from ic880a, rak2287, rak5146, rak831"),
        (Hardware("rak831", "coredump"), "no backplane"),
        (Hardware("wm1302", "gpio18"), "no backplane"),
        (Hardware("rak831", antenna_gain_dbi=float("nan")), "from -10 to 15"),
        (Hardware("rak831", server="http://host"), "HOST or HOST:PORT"),
        (Hardware("rak831", server="host:70000"), "HOST or HOST:PORT"),
        (Hardware(), "--board"),
    ],
)
def test_a_refusal_registers_nothing(tmp_path, hardware, message):
    with Site.create(tmp_path / "site", "US915") as site:
        with pytest.raises(ChirpfixError, match=message):
            add_gateway(site, "roof", None, hardware)
        assert site.gateways.all() == [] and not (site.folder / "gateways").exists()


def test_positions_are_given_for_any_kind_of_gateway(site, run):
    def gateway(*arguments):
        return run("gateway", *arguments, "--site", site.folder)

    gateway("add", "roof", "--board", "rak5146", "--at", "-33.8688,151.2093")
    gateway("add", "community-7", "--at", "1,2")
    gateway("update", "community-7", "--at", "51.2194, 4.4025")
    with pytest.raises(ChirpfixError, match="no gateway 'rof'"):
        gateway("update", "rof", "--at", "1,2")
    update_gateways(site, "roof", Hardware(antenna_gain_dbi=3))
    rows = json.loads(gateway("list", "--json"))
    assert [(row["latitude"], row["longitude"]) for row in rows] == [(-33.8688, 151.2093), (51.2194, 4.4025)]


@pytest.mark.parametrize("text", ["", "51.2", "51,2,4,4", "51.2N,4.4E", "151.2,-33.9", "0,0", "nan,1"])
def test_a_bad_position_is_refused(text):
    with pytest.raises(ChirpfixError, match="--at"):
        parse_coordinates(text)


@pytest.mark.parametrize(
    ("typed", "region"), [("as923-1", "AS923"), ("AS923_2", "AS923-2"), (" in865", "IN865")]
)
def test_regions_are_taken_in_any_spelling(tmp_path, typed, region):
    with Site.create(tmp_path / "site", typed) as site:
        assert site.settings.region == region


@pytest.mark.parametrize("region", ["AS923-JP", "AS923-1 JP", "Japan", "KR920"])
def test_regions_that_need_listen_before_talk_are_refused_by_name(tmp_path, region):
    with pytest.raises(ChirpfixError, match="requires listen-before-talk"):
        Site.create(tmp_path / "site", region)


def test_a_name_is_never_a_path(site):
    add_gateway(site, "../east/2", None, Hardware("ic880a"))
    assert written(site, "_1")["name"] == "../east/2"


def test_a_ready_made_gateway_needs_no_folder(site):
    assert add_gateway(site, "shop", "0011223344556677", Hardware()) == "shop  0011223344556677"
    assert update_gateways(site) == []
