"""The site folder, and the one object through which everything in it is reached."""

from __future__ import annotations

import os
import secrets
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.formats.toml import read_toml, validated
from chirpfix.site.database import Database, last_message_id, postgres_url, sqlite_url
from chirpfix.site.devices import Devices
from chirpfix.site.gateways import Gateways
from chirpfix.site.labels import Labels
from chirpfix.site.places import Places
from chirpfix.site.plans import Plans
from chirpfix.site.queries import AT_A_PLACE, LABELLED, read_messages
from chirpfix.site.schema import REVISION, messages
from chirpfix.site.sessions import Sessions
from chirpfix.site.settings import OWNER_ONLY, Secrets, Settings, write_toml
from chirpfix.site.visits import Visits

SETTINGS_FILE = "chirpfix.toml"
SECRETS_FILE = "secrets.toml"
DATABASE_FILE = "site.db"
MODEL_FILE = "model.cfx"
LISTEN_MODEL_FILE = "listen.cfx"
PREVIOUS_MODEL_FILE = "previous.cfx"


class Site:
    """Get one from `Site.create` or `Site.open`. Threads and processes may use a site at the same time."""

    def __init__(self, folder: Path, settings: Settings, database: Database) -> None:
        self.folder = folder
        self.settings = settings
        self.database = database
        self.model_path = folder / MODEL_FILE
        self.previous_model_path = folder / PREVIOUS_MODEL_FILE
        self.plans = Plans(database)
        self.gateways = Gateways(database)
        self.devices = Devices(database)
        self.places = Places(database)
        self.sessions = Sessions(database)
        self.labels = Labels(database)
        self.visits = Visits(database)

    @classmethod
    def create(cls, folder: str | os.PathLike[str], region: str, database: str | None = None) -> Self:
        """Make a site in `folder`. `database` is the URL of an empty PostgreSQL one, or None for SQLite."""
        folder = Path(folder)
        kept = {"http_token": secrets.token_urlsafe(24)}
        url = postgres_url(database) if database else sqlite_url(folder / DATABASE_FILE)
        if database:
            if password := url.password or url.query.get("password"):
                kept["database_password"] = str(password)
            public = sa.URL.create(
                "postgresql", url.username, None, url.host, url.port, url.database, url.query
            )
            database = public.difference_update_query(["password"]).render_as_string()
        settings = validated(Settings, {"region": region, "database": database}, folder)
        for name in (SETTINGS_FILE, SECRETS_FILE, DATABASE_FILE, MODEL_FILE):
            if (folder / name).exists():
                raise ChirpfixError(f"{folder} already holds a site's {name}; choose another folder")
        site = cls(folder, settings, Database(url))
        if database and site.database.revision():
            raise ChirpfixError(f"{site.database.name} already holds a site; choose an empty one")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _keep_out_of_git(folder)
        if not database:
            (folder / DATABASE_FILE).touch(OWNER_ONLY)  # SQLite gives its journal the same mode
        site.database.migrate()
        write_toml(folder / SECRETS_FILE, Secrets(kept))
        write_toml(folder / SETTINGS_FILE, settings)
        return site

    @classmethod
    def open(cls, folder: str | os.PathLike[str] = ".") -> Self:
        folder = Path(folder)
        if not (folder / SETTINGS_FILE).is_file():
            raise ChirpfixError(
                f"{folder.absolute()} is not a site: it has no {SETTINGS_FILE}. "
                "Name one with --site, or make one with `chirpfix init DIR --region EU868`"
            )
        settings = read_toml(folder / SETTINGS_FILE, Settings)
        if settings.database:
            url = postgres_url(settings.database)
            url = url.set(password=_read_secrets(folder).get("database_password"))
        else:
            (folder / DATABASE_FILE).stat()  # SQLite would put an empty one in place of a missing file
            url = sqlite_url(folder / DATABASE_FILE)
        database = Database(url)
        revision = database.revision()
        if revision is None:
            raise ChirpfixError(
                f"{database.name} holds no site; `chirpfix restore` moves one into a database"
            )
        if revision != REVISION:
            database.migrate()
        return cls(folder, settings, database)

    def model_path_for(self, listen: bool) -> Path:
        return self.folder / LISTEN_MODEL_FILE if listen else self.model_path

    def configure(self, **changes: Any) -> None:
        """Change settings, such as `network` and `network_options`, and save them."""
        path = self.folder / SETTINGS_FILE
        self.settings = validated(Settings, self.settings.model_dump() | changes, path)
        write_toml(path, self.settings)

    def secret(self, name: str) -> str | None:
        return _read_secrets(self.folder).get(name)

    def set_secret(self, name: str, value: str | None) -> None:
        """Store a password, API key or token where only the owner can read it. None forgets it."""
        changed = {**_read_secrets(self.folder), name: value}
        write_toml(self.folder / SECRETS_FILE, Secrets({k: v for k, v in changed.items() if v is not None}))

    @property
    def token(self) -> str:
        """What HTTP clients and webhooks must present. Deleting it from the secrets makes a new one."""
        return self._token("http_token")

    @property
    def read_token(self) -> str:
        """A second token, which lets its holder look and change nothing."""
        return self._token("read_token")

    def _token(self, name: str) -> str:
        token = self.secret(name)
        if not token:
            token = secrets.token_urlsafe(24)
            self.set_secret(name, token)
        return token

    def messages(self, *, labelled_only: bool = False) -> Messages:
        """The stored messages with their labels, under the site's names for gateways and devices."""
        with self.database.reading() as connection:
            return read_messages(connection, *([LABELLED] if labelled_only else []))

    def messages_at_places(self) -> Messages:
        with self.database.reading() as connection:
            return read_messages(connection, AT_A_PLACE)

    def latest_messages(self, count: int) -> Messages:
        """Going by the order of storing costs the same however large the site has grown."""
        with self.database.reading() as connection:
            return read_messages(connection, messages.c.id > last_message_id(connection) - count)

    def last_message_id(self) -> int:
        """Ids rise in the order of storing, whatever the messages' times are. 0 if there is no message."""
        with self.database.reading() as connection:
            return last_message_id(connection)

    def has_labels(self) -> bool:
        return bool(self.database.rows(sa.select(messages.c.id).where(LABELLED).limit(1)))

    def gateway_numbers(self) -> dict[str, int]:
        return {gateway.name: gateway.number for gateway in self.gateways.all(removed=True)}

    def place_numbers(self) -> dict[str, int]:
        return {place.path: place.number for place in self.places.all(removed=True)}

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()


def _read_secrets(folder: Path) -> dict[str, str]:
    path = folder / SECRETS_FILE
    return read_toml(path, Secrets).root if path.exists() else {}


def _keep_out_of_git(folder: Path) -> None:
    """Have git ignore a folder of the site's own, and only the site's files in one that holds others."""
    shared = any(not entry.name.startswith(".restore-") for entry in folder.iterdir())
    patterns = f"{SETTINGS_FILE}\n{SECRETS_FILE}\n{DATABASE_FILE}*\n/gateways/\n*.backup" if shared else "*"
    with (folder / ".gitignore").open("a") as file:
        file.write(f"\n# A chirpfix site holds keys.\n{patterns}\n")
