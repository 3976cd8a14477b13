"""How quickly history comes back with a year of 100 beacons stored. It needs 3 GB of disk, and Linux.

The database makes the rows itself: all messages have the same receptions, and beacons move every two hours.
"""

import argparse
import json
import statistics
import time
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from served import SECONDS_APART, empty_database, new_site, serve

from chirpfix.core.times import to_micros
from chirpfix.simulation.floor import Floor
from chirpfix.site import Site, schema
from chirpfix.site.messages.receptions import pack

DEVICES = 100
PLACES = len(Floor().points)
MESSAGES_PER_STAY = 24
REQUESTS = 9


def fill(site: Site, messages: int, start: datetime, devices: int = DEVICES) -> None:
    receptions = pack((gateway, -70.0 - 8 * gateway, 5.0) for gateway in range(1, 7))
    counting = (
        "WITH RECURSIVE n(i) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :count)"
    )
    device, turn = f"i % {devices} + 1", f"i / {devices}"
    first, step = to_micros(start), SECONDS_APART * 10**6
    (identity,) = (index for index in schema.messages.indexes if index.name == "messages_identity")
    with site.database.writing() as connection:
        identity.drop(connection)  # building it afterwards is quicker
        connection.execute(
            sa.text(
                f"{counting} INSERT INTO messages (device, time, digest, f_cnt, sf, frequency_mhz, "
                "receptions, status, place, confidence, x, y, radius_m, source) "
                f"SELECT {device}, {first} + {turn} * {step}, i, {turn}, 7, 868.1, :receptions, 'located', "
                f"({device} + {turn} / {MESSAGES_PER_STAY} * 7) % {PLACES} + 1, "
                "0.9, 2.1, 1.7, 3.1, 'survey' FROM n"
            ),
            {"count": messages, "receptions": receptions},
        )
        identity.create(connection)
        stay = step * MESSAGES_PER_STAY
        connection.execute(
            sa.text(
                f'{counting} INSERT INTO stays (device, start, "end", place) SELECT {device}, '
                f"{first} + {turn} * {stay}, {first} + ({turn} + 1) * {stay}, "
                f"({device} + {turn} * 7) % {PLACES} + 1 FROM n"
            ),
            {"count": messages // MESSAGES_PER_STAY},
        )
        if not site.database.is_sqlite:
            connection.exec_driver_sql("ANALYZE")  # as autovacuum would have done long since


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000_000)
    parser.add_argument("--postgres", action="store_true", help="on a temporary PostgreSQL server")
    options = parser.parse_args()
    span = timedelta(seconds=options.messages // DEVICES * SECONDS_APART)
    start = datetime.now(UTC) - span
    with empty_database(options.postgres) as database, new_site(DEVICES, database) as site:
        fill(site, options.messages, start)
        began = time.perf_counter()
        with serve(site) as server:
            figures: dict[str, object] = {"start_s": round(time.perf_counter() - began, 1)}
            seconds: dict[str, list[float]] = {}
            for i in range(REQUESTS):  # another device and day each time, from the oldest on
                day = start + span * i / REQUESTS
                between = {"after": day.isoformat(), "before": (day + timedelta(days=1)).isoformat()}
                for name, route, query in [
                    ("a device's stays of a day", f"devices/tag-{i}/stays", between),
                    ("its smoothed path", f"devices/tag-{i}/history", between | {"smooth": "true"}),
                    ("a room's occupants", "stays", {"place": "A/A501", "at": between["before"]}),
                    ("half the site's occupants", "stays", {"place": "A", "at": between["before"]}),
                ]:
                    began = time.perf_counter()
                    rows = server.http.get(f"/api/{route}", params=query).raise_for_status().json()
                    seconds.setdefault(name, []).append(time.perf_counter() - began)
                    assert rows, name
    for name, times in seconds.items():
        figures[name] = {
            "median_ms": round(1000 * statistics.median(times)),
            "max_ms": round(1000 * max(times)),
        }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
