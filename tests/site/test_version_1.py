"""What commit f7eea4a stored must open whole, in every later version.

That commit wrote all of version_1/, and those files must never change. depot.zip is a site's folder with a
row in every table, made-up keys, two models and a place that was renamed after training. depot.backup is its
backup. The other files are its inputs, and what that commit exported, located and served from it.
"""

import io
import json
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import filelock
import polars as pl
import pytest
import sqlalchemy as sa
from polars.testing import assert_frame_equal

import chirpfix
from chirpfix.model.model_file import read_model
from chirpfix.site import Site, schema
from chirpfix.site.messages.export import export_csv
from chirpfix.site.messages.imports import import_messages
from chirpfix.site.trainings import check_model_belongs
from chirpfix.survey.models import summary
from chirpfix.survey.visits.from_file import label_visits
from tests.service.rig import START, asynchronous, running
from tests.site.released import old_tables, opened, unpacked  # noqa: F401

FILES = Path(__file__).with_name("version_1")
REVISION = "0001"
RENAMED = {"B/B502/3": "B/Store/3"}


@asynchronous
async def test_a_site_and_its_backup_open_whole(opened, old_tables):  # noqa: F811
    site = opened
    for table, rows in old_tables.items():
        assert rows, table.name
        # A position's place is a number now. The history below checks it.
        columns = [name for name in rows[0] if (table.name, name) != ("messages", "place")]
        now = site.database.rows(sa.select(*schema.metadata.tables[table.name].c[*columns]))
        if table.name == "changes":
            now = [row for row in now if row.topic != "events"]
        assert sorted(map(tuple, now), key=str) == sorted(
            (tuple(map(row.get, columns)) for row in rows), key=str
        )
    assert (site.token, site.secret("mqtt_password")) == ("test-token", "test-password")
    assert (site.settings.stale_after_s, site.settings.mqtt.url) == (600, "mqtt://me@127.0.0.1:1")
    assert summary(site, site.model_path).trained and summary(site, site.previous_model_path).trained

    export_csv(site, exported := io.BytesIO())
    assert_frame_equal(pl.read_csv(exported.getvalue()), pl.read_csv(FILES / "export.csv"))
    for name in ("export.csv", "untimed.csv"):
        assert import_messages(site, chirpfix.read(FILES / name)) == (0, 0)
    label_visits(site, FILES / "visits.csv")
    assert len(site.visits.all()) == 2

    site.configure(mqtt=None)
    expected = json.loads((FILES / "history.json").read_text())
    async with running(site, START + 3 * 86400 + 600) as rig:
        history = await rig.get("devices/tag/history")
        assert "model" not in rig.service.faults() and rig.service.model
    assert [row["place"] for row in history] == [RENAMED.get(row["place"], row["place"]) for row in expected]
    # The service may locate a device's latest message again.
    for row, old in zip(history[:-1], expected, strict=False):
        assert {name: row[name] for name in old} == old | {"place": row["place"]}


def test_a_model_gives_the_same_positions(tmp_path):
    model = chirpfix.load(unpacked(FILES, tmp_path) / "model.cfx")
    expected = pl.read_csv(FILES / "located.csv").drop("message")
    located = model.locate(chirpfix.read(FILES / "export.csv")).select(expected.columns)
    assert_frame_equal(located.drop("confidence"), expected.drop("confidence"))
    # The kernel now caps the confidence of a message that is nearly `unknown`, which two of these are.
    change = located["confidence"] - expected["confidence"]
    assert ((change < 0).sum(), (change > 0).sum()) == (2, 0)


def test_a_site_is_not_migrated_under_a_running_service(tmp_path):
    folder = unpacked(FILES, tmp_path)
    with filelock.FileLock(folder / "serve.lock"), pytest.raises(chirpfix.ChirpfixError, match="Stop"):
        Site.open(folder)
    Site.open(folder).close()


@pytest.mark.parametrize(("shifted", "belongs"), [(2, True), (3, False)])
def test_a_copied_model_is_served_after_two_places_have_swapped_names(tmp_path, shifted, belongs):
    path = unpacked(FILES, tmp_path) / "model.cfx"
    table, card = read_model(path)
    numbers = sorted(card.places.values())
    names = sorted(card.places, key=card.places.get)
    names[:shifted] = [*names[1:shifted], names[0]]
    with closing(sqlite3.connect(tmp_path / "site.db")) as database, database:
        database.execute("DELETE FROM trainings")
        database.execute("UPDATE places SET path = number")
        database.executemany("UPDATE places SET path = ? WHERE number = ?", zip(names, numbers, strict=True))
    refused = pytest.raises(chirpfix.ChirpfixError, match="not trained on this site")
    with Site.open(tmp_path) as site, nullcontext() if belongs else refused:
        check_model_belongs(site, path, table, card)
