"""The simulated forwarder must refuse what the real one does, or the server's tests prove little."""

import json
import socket

import pytest

from chirpfix.simulation.gateways import SimulatedGateway

EUI = "aa00000000000001"


@pytest.fixture
def link(clock):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        gateway = SimulatedGateway(EUI, server.getsockname(), "EU868", clock, counter_us=0)
        gateway.pull()
        request, address = server.recvfrom(99)
        assert request[0:4:3] + request[4:] == b"\x02\x02" + bytes.fromhex(EUI)

        def command(**changes):
            packet = {"tmst": 1_000_000, "freq": 868.1, "rfch": 0, "powe": 14, "modu": "LORA", "codr": "4/5"}
            packet |= {"datr": "SF7BW125", "size": 12, "data": "A" * 16, **changes}
            server.sendto(b"\x02xy\x03" + json.dumps({"txpk": packet}).encode(), address)
            gateway.poll()
            ack = server.recv(99)
            assert ack[:12] == b"\x02xy\x05" + bytes.fromhex(EUI)
            return json.loads(ack[12:])["txpk_ack"]["error"] if ack[12:] else None

        yield gateway, command
        gateway.close()


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"tmst": 32_500}, "TOO_LATE"),
        ({"tmst": 2**32 - 1}, "TOO_EARLY"),
        ({"tmst": 1_070_000}, "COLLISION_PACKET"),
        ({"tmst": 930_000}, "COLLISION_PACKET"),
        ({"tmst": 1_080_000}, None),
        ({"tmst": 2_000_000, "powe": 15}, "TX_POWER"),
        ({"tmst": 2_000_000, "freq": 923.3}, "TX_FREQ"),
    ],
)
def test_refusals(link, changes, error):
    _, command = link
    assert command() is None
    assert command(**changes) == error


def test_the_queue_holds_32(link):
    _, command = link
    assert [command(tmst=100_000 * n) for n in range(1, 34)] == [None] * 32 + ["COLLISION_PACKET"]


def test_it_hears_only_its_channels_and_not_while_sending(link, clock):
    gateway, command = link
    command()
    clock.advance(1.05)
    assert not gateway.hear(bytes(15), 868_100_000, 7, -80, 5)
    clock.advance(0.1)
    assert not gateway.hear(bytes(15), 869_100_000, 7, -80, 5)
    assert gateway.hear(bytes(15), 868_100_000, 7, -80, 5)
