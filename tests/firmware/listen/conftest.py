from contextlib import ExitStack

import pytest

from tests.firmware.beacon.conftest import firmware  # noqa: F401
from tests.firmware.listen.rig import Building, listen_model
from tests.provision.beacon.conftest import no_download, plug_in  # noqa: F401


@pytest.fixture(scope="session")
def model():
    return listen_model()


@pytest.fixture
def building(tmp_path, firmware, model):  # noqa: F811
    with ExitStack() as stack:
        yield (made := Building(tmp_path, firmware, model, stack))
        for board in made.boards:
            _, crashed, details = board.serial_output().partition("Traceback")
            assert getattr(board, "may_crash", False) or not crashed, details[:1500]


@pytest.fixture
def site(create_site, tmp_path, model):
    """With the model's places and anchors under its numbers, but without the model."""
    from chirpfix.site.registers.roles import number_anchor

    with create_site(tmp_path / "site") as made:
        for name in model.card.gateways:
            number_anchor(made, made.devices.add(name.removeprefix("anchor:")))
        for path in sorted(model.card.places, key=model.card.places.get):
            made.places.add(path)
        yield made
