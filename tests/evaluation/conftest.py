import numpy as np
import polars as pl
import pytest

from chirpfix.core.messages import Messages
from chirpfix.formats.csv_out import write_csv


@pytest.fixture(scope="session")
def town():
    """600 messages in time order from 2 km of streets, with 8 gateways that hear to about a kilometre."""
    rng = np.random.default_rng(0)
    points, masts = rng.uniform(0, 2000, (600, 2)), rng.uniform(0, 2000, (8, 2))
    metres = np.linalg.norm(points[:, None] - masts, axis=2)
    rssi = (-30 - 30 * np.log10(metres + 10) + rng.normal(0, 3, metres.shape)).round()
    owner, gateway = np.nonzero((rssi > -122) | (rssi == rssi.max(axis=1, keepdims=True)))
    table = pl.DataFrame(
        {"latitude": 51.2 + points[:, 1] / 111_195, "longitude": 4.4 + points[:, 0] / 69_675}
    )
    table = table.with_columns(
        message=pl.int_range(600), time=1_550_000_000_000_000 + pl.int_range(600) * 10**8
    )
    names = [f"BS {i + 1}" for i in range(8)]
    return Messages.assemble(table, names, owner, gateway, rssi[owner, gateway], np.full(len(owner), np.nan))


@pytest.fixture
def saved(tmp_path):
    def save(messages):
        with (tmp_path / "survey.csv").open("wb") as file:
            write_csv(messages.receptions(), file)
        return tmp_path / "survey.csv"

    return save
