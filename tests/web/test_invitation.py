import socket
from types import SimpleNamespace

import numpy as np
import segno

from chirpfix.web.invitation import invitation, reachable_hosts, url_of


def test_the_code_holds_an_address_that_a_phone_can_reach(monkeypatch):
    adapters = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth0": "10.0.0.7", "wlan0": "192.168.1.5"}
    addresses = {name: [SimpleNamespace(family=socket.AF_INET, address=ip)] for name, ip in adapters.items()}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: addresses)
    monkeypatch.setattr(
        "psutil.net_if_stats", lambda: {n: SimpleNamespace(isup=n != "eth0") for n in adapters}
    )
    hosts = reachable_hosts("0.0.0.0")
    assert hosts == ["192.168.1.5", "172.17.0.1"]

    text, url = invitation(hosts, 8700, "secret", "look"), "http://192.168.1.5:8700/#token=secret"
    lines = text.split("\n\n")[0].splitlines()
    light = [[letter in lit for letter in line] for line in lines for lit in ("█▀", "█▄")]
    dark = np.array(segno.make_qr(url).matrix, bool)
    assert (~np.array(light)[2 : 2 + len(dark), 2:-2] == dark).all()
    assert url in text and "Token: secret" in text


def test_a_machine_without_a_network_still_gets_an_address_that_opens():
    assert url_of("0.0.0.0", 8700) == "http://127.0.0.1:8700"
    assert "http://localhost:8700/#token=secret" in invitation([], 8700, "secret", "look")
