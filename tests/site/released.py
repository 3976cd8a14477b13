"""Sites that a released version stored. A test module names their folder in FILES, and their REVISION."""

import zipfile
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command, config

from chirpfix.site import Site
from chirpfix.site.backup import restore
from chirpfix.site.database import Database, postgres_url, sqlite_url


def unpacked(files, folder):
    with zipfile.ZipFile(files / "depot.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def old_tables(request, tmp_path):
    """Each table of the old database, with its rows."""
    old = Database(sqlite_url(unpacked(request.module.FILES, tmp_path / "original") / "site.db"))
    with closing(old), old.reading() as connection:
        (metadata := sa.MetaData()).reflect(connection)
        return {
            table: [row._asdict() for row in connection.execute(table.select())]
            for table in metadata.sorted_tables
            if table.name != "alembic_version"
        }


def move_to_postgresql(folder, url, old_tables, revision):
    """Put the old rows into the old tables, which the migrations up to `revision` still make."""
    alembic = config.Config()
    alembic.set_main_option("script_location", "chirpfix.site:migrations")
    with closing(Database(postgres_url(url))) as database, database.writing() as connection:
        alembic.attributes.update(connection=connection, models={})
        command.upgrade(alembic, revision)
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
        restore(
            request.module.FILES / "depot.backup", tmp_path / "depot", database_url, with_tokens=True
        ).close()
    else:
        unpacked(request.module.FILES, tmp_path / "depot")
        if database_url:
            move_to_postgresql(tmp_path / "depot", database_url, old_tables, request.module.REVISION)
    with Site.open(tmp_path / "depot") as site:
        yield site
