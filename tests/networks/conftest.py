import ipaddress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from chirpfix.networks.clock import VirtualClock
from tests.networks.rig import EUIS, START
from tests.networks.things_mock import ThingsStackMock


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("CHIRPFIX_NETWORK_KEY", raising=False)


@pytest.fixture
def clock():
    return VirtualClock(START)


@pytest.fixture
def region():
    return "EU868"


@pytest.fixture
def site(create_site, tmp_path, region):
    with create_site(tmp_path / "site", region) as site:
        for name, eui in EUIS.items():
            site.gateways.add(name, eui)
        for name in ("parcel", "trolley", "badge"):
            site.devices.add(name)
        yield site


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The paths of a self-signed certificate for 127.0.0.1 and of its key."""
    folder, key = tmp_path_factory.mktemp("tls"), ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert.pem").write_bytes(signed.public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return folder / "cert.pem", folder / "key.pem"


@pytest.fixture
def things(mosquitto, clock, certificate):
    mock = ThingsStackMock(mosquitto, clock=clock, tls=certificate)
    yield mock
    mock.close()


@pytest.fixture
def things_without_broker(clock):
    mock = ThingsStackMock(clock=clock)
    yield mock
    mock.close()
