"""One device, and finding it by its name or DevEUI."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import chunks
from chirpfix.site.registers.names import as_eui, checked_name
from chirpfix.site.schema import devices


@dataclass(frozen=True)
class Device:
    """EUIs and the key are lower-case hex. A device whose key only its network server knows has none.

    Flashing recognises a board by `chip_id`, and notes in `model` which model it put there.
    `network_name` is what the network server last called it. `home_assistant` is None unless a user chose.
    `type` says what kind of thing carries it, such as "Pump".
    """

    number: int
    name: str
    dev_eui: str | None
    join_eui: str | None
    app_key: str | None = field(repr=False)
    chip_id: str | None
    board: str | None
    model: str | None
    removed: bool
    network_name: str | None = None
    home_assistant: bool | None = None
    type: str | None = None

    @property
    def id(self) -> str:
        """What identifies the device in uplinks and topics. A rename does not change it."""
        return self.dev_eui or self.network_name or self.name

    def is_of_type(self, wanted: str | None) -> bool:
        """Letter case does not count. With None, any type will do."""
        return wanted is None or wanted.casefold() == (self.type or "").casefold()


DEVICES = sa.select(*devices.c[*(each.name for each in fields(Device))])


def checked_type(text: str | None) -> str | None:
    """An empty text is no type."""
    return checked_name(text, "type") if text and text.strip() else None


def devices_called(connection: sa.Connection, texts: Sequence[str]) -> list[Device]:
    """The devices that have any of `texts` as a name or DevEUI."""
    wanted = sa.bindparam("texts", type_=sa.Text, expanding=True)
    columns = devices.c["name", "dev_eui", "network_name"]
    query = DEVICES.where(sa.or_(*(column.in_(wanted) for column in columns)))
    return [Device(*row) for some in chunks(texts) for row in connection.execute(query, {"texts": some})]


def find_device(connection: sa.Connection, name: str) -> Device | None:
    row = connection.execute(DEVICES.filter_by(name=name)).first()
    if not row and (eui := as_eui(name)):
        row = connection.execute(DEVICES.filter_by(dev_eui=eui)).first()
    return Device(*row) if row else None


def get_device(connection: sa.Connection, name: str) -> Device:
    if device := find_device(connection, checked_name(name, "device")):
        return device
    raise ChirpfixError(f"the site has no device {name!r}; `chirpfix beacon list` shows those it has")
