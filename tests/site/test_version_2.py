"""What commit 614994f stored must open whole, in every later version.

That commit wrote all of version_2/, and those files must never change. depot.zip is the site of version_1/
after more use, with a row in every table and a new model. depot.backup is its backup. The other files are
what that commit exported and served from it.
"""

import gzip
import io
import json
from pathlib import Path

import polars as pl
import shapely
import sqlalchemy as sa
from polars.testing import assert_frame_equal

from chirpfix.site import schema
from chirpfix.site.messages.export import export_csv
from chirpfix.survey.models import summary
from tests.service.rig import START, asynchronous, running
from tests.site.released import old_tables, opened  # noqa: F401

FILES = Path(__file__).with_name("version_2")
REVISION = "0002"


@asynchronous
async def test_a_site_and_its_backup_open_whole(opened, old_tables):  # noqa: F811
    site = opened
    for table, rows in old_tables.items():
        assert rows, table.name
        columns = [name for name in rows[0] if (table.name, name) != ("notification_rules", "zone")]
        now = site.database.rows(sa.select(*schema.metadata.tables[table.name].c[*columns]))
        assert sorted(map(tuple, now), key=str) == sorted(
            (tuple(map(row.get, columns)) for row in rows), key=str
        )
    assert (site.token, site.settings.retention_days) == ("test-token", 365)
    assert summary(site, site.model_path).trained and summary(site, site.previous_model_path).trained
    # The rule's zone was removed and added again, and the zone across 180° was stored inside out.
    assert [rule.zone for rule in site.rules.all()] == [site.zones.get("Ward").number]
    assert shapely.intersects_xy(site.zones.get("Fiji").polygon, [179.998, 15], -16.8).tolist() == [
        True,
        False,
    ]

    export_csv(site, exported := io.BytesIO(), positions=True)
    expected = pl.read_csv(gzip.decompress((FILES / "export.csv.gz").read_bytes()), infer_schema=False)
    assert_frame_equal(
        pl.read_csv(exported.getvalue(), infer_schema=False).select(expected.columns), expected
    )

    served = json.loads((FILES / "served.json").read_text())
    async with running(site, START + 4 * 86400 + 1000) as rig:
        assert rig.service.model and not rig.service.faults()
        device = await rig.get("devices/trolley")
        for name in ("id", "presence", "time", "place", "battery_percent", "battery_low", "zones"):
            assert device[name] == served["devices/trolley"][name]
        # The service may locate a device's latest message again.
        for path, end in (("devices/trolley/stays", None), ("devices/trolley/history", -1)):
            rows = zip(await rig.get(path), served[path], strict=True)
            assert [{name: row[name] for name in old} for row, old in rows][:end] == served[path][:end]
        fields = ("id", "kind", "time", "device_id", "zone", "place", "previous_place", "battery_percent")
        assert sorted(await rig.events(*fields)) == [tuple(map(old.get, fields)) for old in served["events"]]
