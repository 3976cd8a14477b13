"""Whether pruning stalls the service, with a year of 100 beacons stored. It needs 6 GB of disk, and Linux.

The service starts with a week of messages too many. Uplinks are sent one after another until it has deleted
them, and each is timed until it is stored. The same is then done without pruning.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa
from served import SECONDS_APART, Server, Traffic, empty_database, new_site, serve, uplinks
from year import DEVICES, fill

from chirpfix.site import Site, schema
from chirpfix.site.backup import back_up

PRUNED_DAYS = 7
PRUNED_MESSAGES = PRUNED_DAYS * 86400 // SECONDS_APART * DEVICES


def oldest_id(site: Site) -> int:
    return int(site.database.rows(sa.select(sa.func.min(schema.messages.c.id)))[0][0])


def time_uplinks(server: Server, traffic: Traffic, until: Callable[[], bool]) -> dict[str, int]:
    seconds = []
    while traffic and not until():
        stored, began = server.health()["stored"], time.perf_counter()
        server.send([traffic.pop(0)], rate=1)
        server.wait_for("stored", stored + 1)
        seconds.append(time.perf_counter() - began)
    return {
        "uplinks": len(seconds),
        "median_ms": round(1000 * statistics.median(seconds)),
        "max_ms": round(1000 * max(seconds)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000_000)
    parser.add_argument("--postgres", action="store_true", help="on a temporary PostgreSQL server")
    parser.add_argument("--backup", action="store_true", help="also time a backup")
    options = parser.parse_args()
    span = timedelta(seconds=options.messages // DEVICES * SECONDS_APART)
    traffic, figures = uplinks(2000, DEVICES), dict[str, object]()
    with empty_database(options.postgres) as database, new_site(DEVICES, database) as site:
        fill(site, options.messages, datetime.now(UTC) - span)
        site.configure(retention_days=span / timedelta(days=1) - PRUNED_DAYS)
        with serve(site) as server:
            began, cpu_before = time.perf_counter(), server.cpu_seconds()
            figures["while pruning"] = time_uplinks(
                server, traffic, lambda: oldest_id(site) > PRUNED_MESSAGES - 2 * DEVICES
            )
            figures["pruned"] = oldest_id(site) - 1
            figures["pruning_s"] = round(time.perf_counter() - began, 1)
            figures["service_cpu_s"] = round(server.cpu_seconds() - cpu_before, 1)
            figures["afterwards"] = time_uplinks(server, traffic[:30], lambda: False)
        if options.backup:
            with tempfile.TemporaryDirectory() as folder:
                began, cpu_before = time.perf_counter(), time.process_time()
                back_up(site, Path(folder, "site.backup"))
                figures["backup_s"] = round(time.perf_counter() - began, 1)
                figures["backup_cpu_s"] = round(time.process_time() - cpu_before, 1)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
