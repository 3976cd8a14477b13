"""A damaged file is read or clearly refused. Logs and lookups are fuzzed in their own tests."""

import zipfile
from contextlib import suppress

import pytest

import chirpfix
from chirpfix import ChirpfixError
from chirpfix.core.paths import MODELS
from chirpfix.formats.gpx import read_track
from chirpfix.formats.tables.visits import read_visits
from chirpfix.formats.toml import read_toml
from chirpfix.site import Site
from chirpfix.site.backup import back_up, restore
from chirpfix.site.settings import Settings
from chirpfix.training.recipe import load_recipe
from tests.damage import damaged, seeds

POINT = '<trkpt lat="51.2" lon="4.4"><time>2027-01-15T08:00:00+01:00</time><sat>7</sat></trkpt>'
FILES = {
    "receptions": (
        chirpfix.read,
        "time,device,f_cnt,gateway,rssi,snr\n1799830805,d,1,a,-90,4\n1799830805,d,1,b,-80,\n",
    ),
    "slots": (chirpfix.read, "gateway_1;rssi_1;gateway_2;rssi_2;place\na;-90;b;-80;A\nb;-81;;;B\n"),
    "numbered": (chirpfix.read, '"1","2","floor","place"\n-90,-80,1,"A"\n-91,-80,2,"A"\n'),
    "visits": (
        lambda path: read_visits(path, "Europe/Berlin"),
        "device,place,start,end\nparcel,A/1,2027-01-15 08:00:00,2027-01-15 08:05:00\n",
    ),
    "track": (read_track, f'<gpx version="1.1"><trk><trkseg>{POINT * 2}</trkseg></trk></gpx>'),
    "settings": (
        lambda path: read_toml(path, Settings),
        'region = "EU868"\n[mqtt]\nurl = "mqtt://me@broker:1883"\n',
    ),
    "recipe": (lambda path: load_recipe(str(path)), (MODELS / "default.toml").read_text()),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, kind):
    read, text = FILES[kind]
    path = tmp_path / "damaged.toml" if kind == "recipe" else tmp_path / "damaged"
    path.write_text(text)
    read(path)
    refusals = []
    for rng in seeds(50):
        path.write_bytes(damaged(text.encode(), rng))
        try:
            read(path)
        except ChirpfixError as error:
            refusals.append(str(error))
    assert refusals
    assert all(str(path) in refusal for refusal in refusals)


@pytest.fixture
def backup(tmp_path):
    with Site.create(tmp_path / "site", "EU868") as site:
        site.devices.add("parcel")
        back_up(site, tmp_path / "backup")
    return tmp_path / "backup"


def test_a_backup_with_a_changed_directory_is_restored_whole_or_not_at_all(backup, tmp_path):
    content = backup.read_bytes()
    entry = content.index(b"PK\x01\x02")
    for at in [*range(entry, entry + 46, 2), content.rindex(b"PK\x05\x06") + 17]:
        backup.write_bytes(content[:at] + bytes([content[at] ^ 0xE1]) + content[at + 1 :])
        folder = tmp_path / str(at)
        with suppress(ChirpfixError), restore(backup, folder) as site:
            assert site.devices.get("parcel").number == 1
            continue
        assert not list(folder.glob("*"))


def test_a_backup_of_a_damaged_database_is_refused(backup, tmp_path):
    with zipfile.ZipFile(backup) as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        bad.comment = good.comment
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b"CREATE TABLE", b"CREATE T\xa4BLE"))
    with pytest.raises(ChirpfixError, match="damaged"):
        restore(tmp_path / "bad", tmp_path / "restored")
