"""The site folder, and the one object through which everything in it is reached."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import filelock
import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.formats.toml import read_toml, validated
from chirpfix.model.model_file import model_id, read_model
from chirpfix.site.creation import UNFINISHED_FOLDER, creating_site
from chirpfix.site.database import Database, Topic, last_message_id, postgres_url, sqlite_url
from chirpfix.site.history.device_states import DeviceStates
from chirpfix.site.history.erasure import Erasures
from chirpfix.site.history.events import Events
from chirpfix.site.history.stays import Stays
from chirpfix.site.labels.store import Labels
from chirpfix.site.labels.visits import Visits
from chirpfix.site.messages.live import LocatedMessages
from chirpfix.site.messages.past import PastMessages
from chirpfix.site.messages.queries import AT_A_PLACE, LABELLED, read_messages
from chirpfix.site.messages.retention import prune
from chirpfix.site.messages.timeline import Timeline
from chirpfix.site.registers.devices import Devices
from chirpfix.site.registers.gateways import Gateways
from chirpfix.site.registers.notification_rules import NotificationRules
from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix.site.registers.places import Places
from chirpfix.site.registers.plans import Plans
from chirpfix.site.registers.sessions import Sessions
from chirpfix.site.registers.tokens import Tokens, new_token
from chirpfix.site.registers.updates import Updates
from chirpfix.site.registers.zones import Zones
from chirpfix.site.saved_state import StateStore
from chirpfix.site.schema import REVISION, STILL_THERE, messages
from chirpfix.site.settings import OWNER_ONLY, Secrets, Settings, write_toml
from chirpfix.site.trainings import Trainings

log = logging.getLogger(__name__)

SETTINGS_FILE = "chirpfix.toml"
SECRETS_FILE = "secrets.toml"
TOKENS_FILE = "tokens.toml"
DATABASE_FILE = "site.db"
MODEL_FILE = "model.cfx"
LISTEN_MODEL_FILE = "listen.cfx"
PREVIOUS_MODEL_FILE = "previous.cfx"
SERVE_LOCK_FILE = "serve.lock"
# A backup takes these as they are. The two ledgers hold the airtime and the downlinks that have been spent.
PLAIN_FILES = (
    MODEL_FILE,
    LISTEN_MODEL_FILE,
    PREVIOUS_MODEL_FILE,
    TOKENS_FILE,
    "airtime.json",
    "downlinks.json",
)
SITE_FILES = (SETTINGS_FILE, SECRETS_FILE, DATABASE_FILE, *PLAIN_FILES)


class Site:
    """Get one from `Site.create` or `Site.open`. Threads and processes may use a site at the same time."""

    def __init__(self, folder: Path, settings: Settings, database: Database) -> None:
        self.folder = folder
        self.settings = settings
        self.database = database  # for this package alone. Others use the doors below.
        self.database_name = database.name
        self.model_path = folder / MODEL_FILE
        self.previous_model_path = folder / PREVIOUS_MODEL_FILE
        self.tokens = Tokens(folder / TOKENS_FILE)
        self.plans = Plans(database)
        self.gateways = Gateways(database)
        self.devices = Devices(database)
        self.places = Places(database)
        self.sessions = Sessions(database)
        self.labels = Labels(database)
        self.visits = Visits(database)
        self.zones = Zones(database)
        self.rules = NotificationRules(database)
        self.updates = Updates(database)
        self.timeline = Timeline(database)
        self.past = PastMessages(database)
        self.trainings = Trainings(database)
        self.events = Events(database)
        self.stays = Stays(database)
        self.device_states = DeviceStates(database)
        self.erasures = Erasures(database)
        self.located = LocatedMessages(database)
        self.state = StateStore(database)

    @classmethod
    def create(cls, folder: str | os.PathLike[str], region: str, database: str | None = None) -> Self:
        """Make a new site.

        Args:
            folder: Where the site goes. It is made if it does not exist.
            region: The LoRaWAN region, such as "EU868".
            database: The URL of an empty PostgreSQL database, or None for SQLite.

        Returns:
            The open site. Close it, or use it in a `with` block.

        Example:
            with Site.create("depot", "EU868") as site:
                site.gateways.add("roof")
        """
        folder = Path(folder)
        with claim_folder(folder), initialising(folder, {"region": region}, {}, database):
            pass
        return cls.open(folder)

    @classmethod
    def open(cls, folder: str | os.PathLike[str] = ".") -> Self:
        """Open a site, and migrate its database if an older chirpfix wrote it.

        Args:
            folder: The folder that holds its chirpfix.toml.

        Returns:
            The open site. Close it, or use it in a `with` block.

        Example:
            with Site.open("depot") as site:
                survey = site.messages(labelled_only=True)
        """
        folder = Path(folder)
        if not (folder / SETTINGS_FILE).is_file():
            if (folder / UNFINISHED_FOLDER).exists():
                raise ChirpfixError(
                    f"{folder.absolute()}: `chirpfix restore` or `init` has not finished here. Run it again."
                )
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
            _upgrade(folder, database)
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
            token = new_token()
            self.set_secret(name, token)
        return token

    def messages(self, *, labelled_only: bool = False) -> Messages:
        """Read the stored messages.

        Args:
            labelled_only: Leave out the messages that have no label.

        Returns:
            The messages with their labels, under the site's names for gateways, devices and places.

        Example:
            model = chirpfix.train(site.messages(labelled_only=True))
        """
        with self.database.reading() as connection:
            return read_messages(connection, *([LABELLED] if labelled_only else []))

    def messages_at_places(self) -> Messages:
        with self.database.reading() as connection:
            return read_messages(connection, AT_A_PLACE)

    def latest_messages(self, count: int) -> Messages:
        """The last `count` messages in the order of storing, which is fast however large the site is."""
        with self.database.reading() as connection:
            return read_messages(connection, messages.c.id > last_message_id(connection) - count)

    def last_message_id(self) -> int:
        """Ids rise in the order of storing, whatever the messages' times are. 0 if there is no message."""
        with self.database.reading() as connection:
            return last_message_id(connection)

    def edits(self, topic: Topic) -> int:
        """A number that grows whenever any process edits the registers, or the labels."""
        return self.database.edits(topic)

    def place_index(self) -> PlaceIndex:
        return PlaceIndex(self.database)

    def prune(self, before: int, future: int = STILL_THERE) -> Iterator[int]:
        """Prune old messages in batches, as `retention.prune` describes."""
        return prune(self.database, before, future)

    def empty_journal(self) -> bool:
        """Overwrite the deleted rows that SQLite's files still hold. False if a reader still needs them."""
        return self.database.empty_journal()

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


def claim_folder(folder: Path) -> AbstractContextManager[Path]:
    """Reserve a folder for a new site. The block gets a scratch folder, and must finish `initialising`."""
    private = (
        SETTINGS_FILE,
        SECRETS_FILE,
        TOKENS_FILE,
        f"{DATABASE_FILE}*",
        "/gateways/",
        "*.backup",
        "*.unfinished",
    )
    return creating_site(folder, SITE_FILES, private)


@contextmanager
def initialising(
    folder: Path, settings: Mapping[str, Any], kept_secrets: Mapping[str, str], database_url: str | None
) -> Iterator[sa.Connection]:
    """Create a site's tables and files. The block can fill the tables, in the transaction that makes them."""
    new_secrets = {"http_token": new_token(), **kept_secrets}
    url = postgres_url(database_url) if database_url else sqlite_url(folder / DATABASE_FILE)
    if database_url:
        if password := url.password or url.query.get("password"):
            new_secrets["database_password"] = str(password)
        public = sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database, url.query)
        database_url = public.difference_update_query(["password"]).render_as_string()
    else:
        (folder / DATABASE_FILE).touch(OWNER_ONLY)  # SQLite gives its journal the same mode
    checked = validated(Settings, {**settings, "database": database_url}, folder)
    with closing(Database(url)) as database:
        if database.revision():
            raise ChirpfixError(f"{database.name} already holds a site; choose an empty one")
        write_toml(folder / SECRETS_FILE, Secrets(new_secrets))
        with database.writing() as connection:
            database.migrate_in(connection)
            yield connection
    write_toml(folder / SETTINGS_FILE, checked)


def places_of_models(folder: Path) -> dict[str, dict[str, int]]:
    """The place numbers of each readable model in a folder, by model id."""
    found = {}
    for name in (PREVIOUS_MODEL_FILE, MODEL_FILE):
        with suppress(FileNotFoundError, ChirpfixError):
            table, card = read_model(folder / name)
            found[model_id(table)] = card.places
    return found


def _upgrade(folder: Path, database: Database) -> None:
    """A service of the older version would go on writing its old format, so it must be stopped first."""
    try:
        with filelock.FileLock(folder / SERVE_LOCK_FILE, blocking=False):
            log.info("Upgrading the database. On a large site this takes minutes.")
            database.migrate(places_of_models(folder))
            database.empty_journal()  # it has grown as large as the database
    except filelock.Timeout:
        raise ChirpfixError(
            f"{folder.absolute()} is in use by another version of chirpfix, or is being upgraded. "
            "Stop `chirpfix serve`, and try again."
        ) from None
