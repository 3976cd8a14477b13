import io
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.core.times import to_micros
from chirpfix.simulation.floor import Floor
from chirpfix.site import Site
from chirpfix.site.labels.visits import Visit
from chirpfix.site.messages.export import export_csv
from chirpfix.site.messages.imports import import_messages, undo_labels

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def heard(*rows):
    """A message for each of `rows`, which give the columns that matter."""
    filled = [{"message": str(i), "gateway": "roof", "rssi": -80.0} | row for i, row in enumerate(rows)]
    return Messages.from_receptions(pl.DataFrame(filled))


def add_visit(site, place, start, end):
    device, place = site.devices.get("tag").number, site.places.add(place).number
    site.visits.put([Visit.new(device, place, to_micros(start), to_micros(end))])


def content(messages):
    return messages.receptions().drop("message").sort(pl.all())


def exported(site, path, **options):
    export_csv(site, stream := io.BytesIO(), **options)
    path.write_bytes(stream.getvalue())
    return chirpfix.read(path)


def test_what_is_imported_comes_back_and_is_never_stored_twice(site, tmp_path, monkeypatch):
    monkeypatch.setattr("chirpfix.site.messages.export._MESSAGES_AT_ONCE", 50)
    survey = Floor().survey(3)
    assert import_messages(site, survey[:100]) == (100, 100)
    assert import_messages(site, survey[::-1]) == (44, 44)
    assert_frame_equal(content(site.messages()), content(survey))
    again = exported(site, tmp_path / "export.csv")
    assert_frame_equal(content(again), content(survey))
    assert import_messages(site, again) == (0, 0)


def test_equal_readings_without_a_time_are_different_messages(site, tmp_path):
    kitchen, hall = (heard({"place": place}, {"place": place}) for place in ("kitchen", "hall"))
    assert [import_messages(site, part).added for part in (kitchen, hall, kitchen)] == [2, 2, 0]
    assert site.messages().table["place"].to_list() == ["kitchen", "kitchen", "hall", "hall"]
    assert import_messages(site, exported(site, tmp_path / "export.csv")) == (0, 0)


def test_a_coarse_time_merges_only_true_repeats(site):
    messages = heard(*({"device": "tag", "time": NOON, "f_cnt": count} for count in (1, 2, 2, 3)))
    assert [import_messages(site, messages).added for _ in range(2)] == [3, 0]


def test_a_gateway_is_one_under_its_name_and_every_eui_it_had(site):
    site.gateways.add("Roof", "b827ebfffe000001")
    new = site.gateways.replace("roof").eui
    sent = {"message": "1", "device": "tag", "time": NOON}
    both = heard(sent | {"gateway": "eui-B827EBFFFE000001", "rssi": -90.0}, sent | {"gateway": new})
    assert [import_messages(site, part).added for part in (both, heard(sent))] == [1, 0]
    assert site.messages().receptions().select("gateway", "rssi", "snr").rows() == [("Roof", -80, None)]


def test_a_message_that_nobody_heard_is_kept(site):
    import_messages(site, heard({"gateway": None, "device": "tag"}, {}))
    assert site.messages().starts.tolist() == [0, 0, 1]


def test_a_second_file_adds_to_a_label_or_corrects_it(site):
    sent = {"device": "tag", "time": NOON}
    steps = [
        ({"x": 1.0, "y": 2.0}, (None, 1)),
        ({"place": "hall"}, ("hall", 1)),
        ({"place": "lab"}, ("lab", None)),
    ]
    for label, expected in steps:
        assert import_messages(site, heard(sent | label)).labelled == 1
        assert site.messages().table.select("place", "x").rows() == [expected]


def test_visits_label_messages_and_can_be_undone(site):
    rows = [{"device": "tag", "time": NOON + i * MINUTE} for i in range(5)]
    import_messages(site, heard(*rows[:4], rows[4] | {"place": "lab"}, {"device": "other", "time": NOON}))
    site.places.add("hall", x=3, y=4)
    add_visit(site, "hall", NOON + MINUTE, NOON + 4 * MINUTE)
    add_visit(site, "store", NOON + 2 * MINUTE, NOON + 2 * MINUTE)
    table = site.messages().table
    assert table["place"].to_list() == [None, "hall", "store", "hall", "hall", None]
    assert table["x"].to_list() == [None, 3, None, 3, 3, None]

    edits = site.edits("labels")
    site.visits.put([site.visits.all()[0]._replace(undone=True)])
    assert site.messages(labelled_only=True).table["place"].to_list() == ["store", "lab"]
    assert site.edits("labels") > edits


def test_the_commands_keep_text_as_text_and_export_no_keys(cli, tmp_path):
    with Site.create(tmp_path / "site", "EU868") as site:
        key = site.devices.add("tag").app_key
        assert len(site.messages()) == 0
    (tmp_path / "a.csv").write_text(
        "message,time,device,gateway,rssi,place\n1,2027-01-04T12:00:00Z,tag,roof,-80,=1+1\n"
        "2,2027-01-04T12:01:00Z,tag,roof,-81,\n"
    )
    (tmp_path / "b.csv").write_text("message,time,gateway,rssi\n1,soon,roof,-80\n")
    assert cli("import", "../a.csv", "../b.csv", cwd=site.folder, check=False).returncode
    assert "2 messages added" in cli("import", "../a.csv", cwd=site.folder).stderr
    csv = cli("export", "--labelled", "--site", site.folder).stdout
    assert csv.splitlines()[1:] == ["1,2027-01-04T12:00:00Z,tag,,,,roof,-80.0,,'=1+1,,,,"]
    assert key not in csv


def test_a_file_with_too_many_gateways_stores_nothing(site, monkeypatch):
    monkeypatch.setattr("chirpfix.site.registers.gateways.MAX_GATEWAY_NUMBER", 1)
    with pytest.raises(chirpfix.ChirpfixError, match="gateways"):
        import_messages(site, heard({}, {"gateway": "cellar"}))
    assert (len(site.messages()), site.gateway_numbers()) == (0, {})


def test_devices_take_the_names_that_a_log_gives_them(site):
    names = {"00000000000000aa": "van", "00000000000000bb": "cart", "00000000000000cc": "other"}
    messages = heard(*({"device": eui, "time": NOON} for eui in names))
    site.devices.add("mine", dev_eui="00000000000000cc")
    import_messages(site, messages[:1])
    assert import_messages(site, replace(messages, device_names=names)).added == 2
    assert site.messages().table["device"].to_list() == ["van", "cart", "mine"]


def test_a_visit_edits_the_registers_only_to_restore_its_place(site):
    visit = Visit.new(site.devices.add("tag").number, site.places.add("hall").number, 1, 2)
    before = site.edits("registry")
    site.visits.put([visit])
    assert site.edits("registry") == before
    site.places.remove(visit.place)
    site.visits.put([visit])
    assert site.places.find("hall")


def timeless(readings, places):
    return heard(
        *({"rssi": -float(rssi), "place": place} for rssi, place in zip(readings, places, strict=True))
    )


def test_a_corrected_file_without_times_relabels_its_messages(site):
    def places():
        return "".join(place or "-" for place in site.messages().table["place"])

    readings = [80, 80, 81, 90, 91, 92]
    import_messages(site, timeless(readings, "aaabbb"))
    corrected = timeless([*readings, 80], "baabbba")
    assert [import_messages(site, corrected) for _ in range(2)] == [(1, 2), (0, 0)]
    assert places() == "baabbba"
    # Another place's file shares single readings by chance.
    other = timeless([91, 80, 70, 81], "cccc")
    assert import_messages(site, other).added == 4
    assert undo_labels(site, corrected) == 7
    assert places() == "-------cccc"
    assert undo_labels(site, heard({"gateway": "new", "place": "new"})) == 0
    assert "new" not in site.gateway_numbers() | site.place_numbers()


def test_undoing_a_file_keeps_what_another_one_gave(site):
    sent = {"device": "tag", "time": NOON}
    for label in ({"latitude": 51.0, "longitude": 4.0}, {"place": "quay"}):
        import_messages(site, heard(sent | label))
    assert undo_labels(site, heard(sent | {"place": "quay"})) == 1
    assert site.messages().table.select("place", "latitude").rows() == [(None, 51)]


def test_an_old_file_follows_a_renamed_place(site):
    messages = heard({"device": "tag", "time": NOON, "place": "Office"})
    import_messages(site, messages)
    site.places.rename(1, "Lab")
    assert import_messages(site, messages) == (0, 0)
    assert site.place_numbers() == {"Lab": 1}
    assert site.places.add("Office").number == 2
