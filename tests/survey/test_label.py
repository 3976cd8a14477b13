from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.core.times import to_micros
from chirpfix.site.messages.imports import import_messages
from chirpfix.survey.track_labels import label_track
from chirpfix.survey.visits.from_file import label_visits

NOON = datetime(2027, 1, 20, 12, tzinfo=UTC)
HEADER = "device,place,start,end\n"
CLEAN = (
    HEADER + "tag,Küche,2027-01-20T12:00:00Z,2027-01-20T12:01:00Z\n"
    "tag,=1+1,2027-01-20T12:03:00Z,2027-01-20T12:03:00Z"
)
LABELS = ["Küche", "Küche", None, "=1+1", None]


def store(site, seconds):
    times = [NOON + timedelta(seconds=second) for second in seconds]
    rows = {
        "message": list(map(str, seconds)),
        "time": times,
        "device": "tag",
        "gateway": "tower",
        "rssi": -90.0,
    }
    import_messages(site, Messages.from_receptions(pl.DataFrame(rows)))


@pytest.fixture
def label(site, tmp_path):
    store(site, range(0, 300, 60))

    def run(text, **options):
        (tmp_path / "visits.csv").write_text(text)
        label_visits(site, tmp_path / "visits.csv", **options)
        return site.messages().table["place"].to_list()

    return run


@pytest.mark.parametrize(
    ("text", "zone"),
    [
        (CLEAN, None),
        (CLEAN, "Asia/Tokyo"),
        (CLEAN.replace("Z", ""), None),
        (CLEAN.replace("T12", " 13").replace("Z", "+01:00"), None),
        (CLEAN.replace("T12", " 13").replace("Z", ""), "Europe/Berlin"),
        (CLEAN.replace("T12", " 07").replace("Z", ""), "-05:00"),
        (
            "Beacon;Room;Date;From;To\nTAG;Küche;20.01.2027;13:00;13:01\ntag;'=1+1;20.01.2027;13:03;13:03",
            "+1",
        ),
    ],
)
def test_visits_as_people_write_them(label, text, zone):
    assert label(text, zone=zone) == LABELS


def test_local_times_are_never_taken_for_utc(site, label):
    local = CLEAN.replace("T12", " 13").replace("Z", "")
    with pytest.raises(ChirpfixError, match=r"name no zone.*--zone=\+01:00"):
        label(local)
    store(site, range(600, 7200, 60))  # now the wrong hour has messages too
    with pytest.raises(ChirpfixError, match="name no zone"):
        label(local)
    assert not site.visits.all()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("tga,Hall,2027-01-20T13:00Z,2027-01-20T13:05Z", "line 4: the site has no device 'tga'. Is it tag"),
        ("tag,,2027-01-20T13:00Z,2027-01-20T13:05Z", "line 4, column 'place'.*is empty"),
        ("tag,Hall,2027-01-20T13:00Z,2027-01-20T12:55Z", "line 4.*before the start"),
        ("tag,Hall,2027-01-20,2027-01-20", "no time of day"),
        ("tag,Hall,2027-01-20T12:00:30Z,2027-01-20T12:02Z", "lines 2 and 4: tag cannot be at"),
        ("tag,Hall,2027-10-31 02:30,2027-10-31 04:00", "line 4.*change of the clocks"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(site, label, row, cause):
    with pytest.raises(ChirpfixError, match=cause):
        label(f"{CLEAN}\n{row}", zone="Europe/Berlin")
    assert not site.visits.all()


def test_labelling_twice_adds_nothing_and_keeps_edits(site, label):
    label(CLEAN)
    site.visits.put([site.visits.all()[0]._replace(end=to_micros(NOON))])
    edits = site.edits("labels")
    assert label(CLEAN) == ["Küche", None, *LABELS[2:]]
    assert (len(site.visits.all()), site.edits("labels")) == (2, edits)
    assert label(CLEAN, undo=True) == [None] * 5
    assert label(CLEAN) == LABELS


@pytest.mark.parametrize("undo_first", [False, True])
@pytest.mark.parametrize(
    ("wrong", "right", "expected"),
    [
        ("12:01:00Z", "12:00:30Z", ["Küche", None, None, "=1+1", None]),
        ("Küche", "Hall", ["Hall", "Hall", None, "=1+1", None]),
        ("12:03:00Z", "12:04:00Z", ["Küche", "Küche", None, None, "=1+1"]),
    ],
)
def test_a_corrected_row_replaces_its_visit(site, label, wrong, right, expected, undo_first):
    label(CLEAN)
    corrected = CLEAN.replace(wrong, right)
    if undo_first:
        assert label(corrected, undo=True) == [None] * 5
    assert label(corrected) == expected
    assert len(site.visits.all()) == 2


def test_a_corrected_zone_replaces_the_visits(site, label):
    local = CLEAN.replace("Z", "")
    assert label(local, zone="UTC") == LABELS
    assert label(local, zone="Europe/Berlin") == [None] * 5
    assert label(local, zone="UTC") == LABELS
    assert len(site.visits.all()) == 2


def test_another_days_file_of_the_same_name_replaces_nothing(label):
    label(CLEAN)
    assert label(HEADER + "tag,Hall,2027-01-20T12:04Z,2027-01-20T12:05Z") == [*LABELS[:4], "Hall"]


def test_a_file_still_matches_its_visits_after_a_place_is_renamed(site, label):
    label(CLEAN)
    site.places.rename(site.place_numbers()["Küche"], "Kitchen")
    assert label(CLEAN) == ["Kitchen", "Kitchen", *LABELS[2:]]
    assert len(site.visits.all()) == 2 and "Küche" not in site.place_numbers()


def gpx(*segments):
    def point(second, extra=""):
        time = (NOON + timedelta(seconds=second)).isoformat()
        return f'<trkpt lat="{51 + second / 1e4}" lon="4"><time>{time}</time>{extra}</trkpt>'

    body = "".join(f"<trkseg>{''.join(point(*each) for each in points)}</trkseg>" for points in segments)
    return f'<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk>{body}</trk></gpx>'


def test_a_track_labels_by_time_and_never_across_a_gap(cli, site, tmp_path):
    # The server's clock is 100 s ahead. There is a long pause, a poor fix, and a break between segments.
    (track := tmp_path / "walk.gpx").write_text(
        gpx([(0,), (10,), (60,), (80, "<hdop>20</hdop>"), (100,)], [(110,), (120,)])
    )
    expected = {
        -1: None,
        0: 51,
        5: 51.0005,
        30: None,
        60: 51.006,
        80: None,
        105: None,
        120: 51.012,
        121: None,
    }
    store(site, [second + 100 for second in expected])
    done = cli("label", track, "--device", "tag", "--offset", 100, "--site", site.folder)
    assert "4 messages labelled" in done.stderr
    assert site.messages().table["latitude"].to_list() == pytest.approx(list(expected.values()))

    (table := track.with_name("visits.csv")).write_text("device,place,start,end\n")
    refused = cli("label", table, "--max-gap", 60, "--site", site.folder, check=False)
    assert "--max-gap are for GPX tracks" in refused.stderr

    edits, options = site.edits("labels"), {"offset_s": 100, "max_gap_s": 30}
    label_track(site, track, "tag", **options)
    assert site.edits("labels") == edits
    label_track(site, track, "tag", **options, undo=True)
    assert not len(site.messages(labelled_only=True))
    with pytest.raises(ChirpfixError, match="--offset"):
        label_track(site, track, "tag", offset_s=3600, max_gap_s=30)
    track.write_text(gpx([(0,)])[:-20])
    with pytest.raises(ChirpfixError, match="not a readable GPX"):
        label_track(site, track, "tag", **options)


def test_a_corrected_offset_takes_back_only_that_tracks_labels(site, tmp_path):
    def label(name, offset_s):
        label_track(site, tmp_path / name, "tag", offset_s=offset_s, max_gap_s=30)
        return site.messages().table["latitude"].to_list()

    store(site, [0, 10, 20, 30])
    (tmp_path / "first.gpx").write_text(gpx([(0,), (10,)]))
    (tmp_path / "second.gpx").write_text(gpx([(30,)]))
    label("first.gpx", 20)
    assert label("second.gpx", 0) == pytest.approx([None, None, 51, 51.003])
    assert label("first.gpx", 0) == pytest.approx([51, 51.001, None, 51.003])
