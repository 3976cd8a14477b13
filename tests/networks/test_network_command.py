import json
import os

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.options import SECRET
from chirpfix.networks.setup import checked_options, set_network
from chirpfix.site import Site
from tests.networks.things_mock import KEY
from tests.servers import free_port


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]


def test_ttn_is_tested_stored_and_followed_by_gateway_folders(cli, site, things):
    site.gateways.add("roof", options={"board": "ic880a"})
    things.rights.append("RIGHT_APPLICATION_DEVICES_READ")
    things.devices[site.devices.get("trolley").dev_eui] = "trolley", None
    options = things.options | {"server": "things.invalid"}  # only gateways would look it up
    done = cli("network", "set", "ttn", "--site", site.folder, *flags(options), input=KEY + "\r\n")
    assert "parcel, badge." in done.stdout
    assert "north (aa00000000000001)" in done.stdout
    assert KEY not in done.stdout + done.stderr + (site.folder / "chirpfix.toml").read_text()
    with Site.open(site.folder) as changed:
        assert (changed.settings.network, changed.settings.network_options) == ("ttn", options)
        assert changed.secret(SECRET) == KEY
    config = json.loads((site.folder / "gateways/roof/global_conf.json").read_text())
    assert config["gateway_conf"]["server_address"] == "things.invalid"


def test_several_applications_take_a_key_each_and_a_dropped_one_is_named(cli, site, things_without_broker):
    things = things_without_broker
    things.keys["tags"] = "NNSXS.OTHER"
    command = ["network", "set", "ttn", "--site", site.folder, "--server", "things.invalid", "--webhook-only"]
    command += ["--api", things.options["api"], "--application", "beacons"]
    assert "lacks the right" in cli(*command, "--application", "tags", input=KEY, check=False).stderr
    cli(*command, "--application", "tags", input=f"{KEY}\nNNSXS.OTHER\n")
    with Site.open(site.folder) as changed:
        assert changed.settings.network_options["application"] == ["beacons", "tags"]
    assert "No longer listening to tags" in cli(*command, input=KEY).stderr


def test_chirpstack_and_back(cli, site, mosquitto):
    mosquitto.restart(*mosquitto.password_settings("me", "pass word"))
    command = ["network", "set", "chirpstack", "--site", site.folder, "--server", "127.0.0.1"]
    command += ["--mqtt", mosquitto.url, "--user", "me"]
    assert "no password was given" in cli(*command, input="", check=False).stderr
    assert "refuses this user or password" in cli(*command, input="wrong", check=False).stderr
    assert site.secret(SECRET) is None
    cli(*command, env=os.environ | {"CHIRPFIX_NETWORK_KEY": "pass word"})
    assert site.secret(SECRET) == "pass word"
    cli("network", "set", "builtin", "--site", site.folder)
    assert site.secret(SECRET) is None
    assert "network_options" not in (site.folder / "chirpfix.toml").read_text()


@pytest.mark.parametrize(
    ("key", "changes", "cause"),
    [
        ("NNSXS.WRONG", {}, "the API key is not valid"),
        ("NNSXS.A B", {}, "has spaces"),
        (KEY, {"application": "typo"}, "no such application"),
        (KEY, {"application": "a/../b"}, "needs --application"),
        (KEY, {"ca_file": "/nowhere/ca.pem"}, "No such file"),
        (KEY, {"rights": []}, "lacks the right 'Read application traffic'"),
        (KEY, {"webhook_only": False}, "Connection refused"),
    ],
)
def test_a_failed_test_stores_nothing(site, things_without_broker, key, changes, cause):
    things, given = things_without_broker, {"mqtt": f"mqtt://127.0.0.1:{free_port()}", **changes}
    things.rights = given.pop("rights", things.rights)
    with pytest.raises(ChirpfixError, match=cause):
        set_network(site, "ttn", checked_options("ttn", things.options | given), key, check=True)
    assert (site.settings.network, site.secret(SECRET)) == ("builtin", None)


@pytest.mark.parametrize(
    ("server", "host", "user"),
    [
        ("NAM1", "nam1.cloud.thethings.network", "app@ttn"),
        ("acme.eu1.cloud.thethings.industries", "acme.eu1.cloud.thethings.industries", "app@acme"),
        ("lns.example", "lns.example", "app"),
    ],
)
def test_hosted_networks_are_completed(server, host, user):
    options = checked_options("ttn", {"server": server, "application": "app"})
    assert (options.server, options.application) == (host, user)


@pytest.mark.parametrize(
    ("network", "given", "cause"),
    [
        ("ttn", {"application": "app"}, "--server"),
        ("ttn", {"server": "eu1"}, "--application"),
        ("builtin", {"server": "x"}, "--server does not apply"),
        ("chirpstack", {"server": "http://x"}, "without scheme"),
        ("chirpstack", {"server": "x", "mqtt": "mqtt://me:hunter2@x"}, "without a login"),
        ("chirpstack", {"server": "x", "mqtt": "mqtt://x:99999"}, "out of range"),
    ],
)
def test_bad_options_are_named(network, given, cause):
    with pytest.raises(ChirpfixError, match=cause) as caught:
        checked_options(network, given)
    assert "hunter2" not in str(caught.value)
