"""The rules that say which events are sent to which receiver."""

from dataclasses import asdict, dataclass, field, replace

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, next_number
from chirpfix.site.history.events import EventKind
from chirpfix.site.schema import notification_rules

MAX_RULES = 100


@dataclass(frozen=True)
class Rule:
    """`device`, `zone` and `type` narrow the events that are about a device."""

    name: str
    url: str = field(repr=False)  # an Apprise URL, which may hold a password
    kinds: list[EventKind]
    device: int | None = None
    zone: int | None = None
    type: str | None = None
    last_event: int = 0  # the id of the last event that was sent or passed over
    number: int = 0


class NotificationRules:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Rule]:
        columns = notification_rules.c[*Rule.__dataclass_fields__]
        query = sa.select(*columns).filter_by(removed=False).order_by(notification_rules.c.number)
        return [Rule(*row) for row in self._database.rows(query)]

    def add(self, rule: Rule) -> Rule:
        with self._database.writing() as connection:
            count = sa.select(sa.func.count()).select_from(notification_rules).filter_by(removed=False)
            if connection.execute(count).scalar_one() >= MAX_RULES:
                raise ChirpfixError(f"A site may have up to {MAX_RULES} rules. Remove one first.")
            rule = replace(rule, number=next_number(connection, notification_rules.c.number))
            connection.execute(notification_rules.insert().values(**asdict(rule), removed=False))
        return rule

    def update(self, rule: Rule) -> None:
        self._set(rule.number, asdict(rule))

    def save_progress(self, number: int, last_event: int) -> None:
        self._set(number, {"last_event": last_event})

    def remove(self, number: int) -> None:
        """The row stays, so that its number is not used again, but its URL is erased."""
        self._set(number, {"removed": True, "url": ""})

    def _set(self, number: int, values: dict[str, object]) -> None:
        with self._database.writing() as connection:
            connection.execute(notification_rules.update().filter_by(number=number).values(values))
