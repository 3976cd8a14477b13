"""What commit f7eea4a stored must open whole, in every later version.

That commit wrote all of version_1/, and those files must never change. depot.zip is a site's folder with a
row in every table, made-up keys, two models and a place that was renamed after training. depot.backup is its
backup. The other files are its inputs, and what that commit exported, located and served from it.
"""

import io
import json
import zipfile
from contextlib import closing
from pathlib import Path

import filelock
import polars as pl
import pytest
import sqlalchemy as sa
from alembic import command, config
from polars.testing import assert_frame_equal

import chirpfix
from chirpfix.site import Site, schema
from chirpfix.site.backup import restore
from chirpfix.site.database import Database, postgres_url, sqlite_url
from chirpfix.site.messages.export import export_csv
from chirpfix.site.messages.imports import import_messages
from chirpfix.survey.models import summary
from chirpfix.survey.visits.from_file import label_visits
from tests.service.rig import START, asynchronous, running

FILES = Path(__file__).with_name("version_1")
RENAMED = {"B/B502/3": "B/Store/3"}


def unpacked(folder):
    with zipfile.ZipFile(FILES / "depot.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def old_tables(tmp_path):
    """Each table of the old database, with its rows."""
    old = Database(sqlite_url(unpacked(tmp_path / "original") / "site.db"))
    with closing(old), old.reading() as connection:
        (metadata := sa.MetaData()).reflect(connection)
        return {
            table: [row._asdict() for row in connection.execute(table.select())]
            for table in metadata.sorted_tables
            if table.name != "alembic_version"
        }


def move_to_postgresql(folder, url, old_tables):
    """Put the old rows into the old tables, which the first migration still makes."""
    alembic = config.Config()
    alembic.set_main_option("script_location", "chirpfix.site:migrations")
    with closing(Database(postgres_url(url))) as database, database.writing() as connection:
        alembic.attributes["connection"] = connection
        command.upgrade(alembic, "0001")
        connection.exec_driver_sql("DELETE FROM changes")
        for table, rows in old_tables.items():
            connection.execute(table.insert(), rows)
        connection.exec_driver_sql("SELECT setval('messages_id_seq', max(id)) FROM messages")
    for name, line in {
        "chirpfix.toml": f'database = "{url}"',
        "secrets.toml": f'database_password = "{sa.make_url(url).password}"',
    }.items():
        (folder / name).write_text(f"{line}\n{(folder / name).read_text()}")
    (folder / "site.db").unlink()


@pytest.fixture(params=["folder", "backup"])
def opened(request, database_url, tmp_path, old_tables):
    if request.param == "backup":
        restore(FILES / "depot.backup", tmp_path / "depot", database_url).close()
    else:
        unpacked(tmp_path / "depot")
        if database_url:
            move_to_postgresql(tmp_path / "depot", database_url, old_tables)
    with Site.open(tmp_path / "depot") as site:
        yield site


@asynchronous
async def test_a_site_and_its_backup_open_whole(opened, old_tables):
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
    model = chirpfix.load(unpacked(tmp_path) / "model.cfx")
    expected = pl.read_csv(FILES / "located.csv").drop("message")
    located = model.locate(chirpfix.read(FILES / "export.csv")).select(expected.columns)
    assert_frame_equal(located.drop("confidence"), expected.drop("confidence"))
    # The kernel now caps the confidence of a message that is nearly `unknown`, which two of these are.
    change = located["confidence"] - expected["confidence"]
    assert ((change < 0).sum(), (change > 0).sum()) == (2, 0)


def test_a_site_is_not_migrated_under_a_running_service(tmp_path):
    folder = unpacked(tmp_path)
    with filelock.FileLock(folder / "serve.lock"), pytest.raises(chirpfix.ChirpfixError, match="Stop"):
        Site.open(folder)
    Site.open(folder).close()
