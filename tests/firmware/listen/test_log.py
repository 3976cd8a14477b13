import pytest

from chirpfix.simulation.buttons import hold, shown, turn_to
from tests.firmware.beacon.rig import START_S
from tests.firmware.listen.rig import HERE, begin_visit


def test_a_visit_is_logged_with_no_model_and_no_network(building, model):
    beacon = building.listener(table=None, burst=10)
    beacon.run(START_S)
    begin_visit(beacon, HERE)
    beacon.run(35)
    assert "10/10" in beacon.screen_text() and not beacon.transmissions
    records = building.logged(beacon)
    assert len(records) == 10 and len({visit for visit, _, _ in records}) == 1
    assert {(place, seen.channel, seen.sf) for _, place, seen in records} == {
        (model.card.places[HERE], 8666, 7)
    }
    assert {anchor for _, _, seen in records for anchor, _, _ in seen.readings} == {1, 2, 3, 4, 5, 6}


def test_a_power_cut_in_a_write_loses_only_that_fingerprint(building):
    beacon, kept = building.listener(table=None), 0
    for operations in range(1, 13):
        beacon.run(START_S)
        begin_visit(beacon, "A/A501/1")
        beacon.run(30, lambda: "2/20" in beacon.screen_text())
        for _ in range(1 + operations % 4):
            before = beacon.flash.busy_until_s
            assert beacon.run(30, lambda before=before: beacon.flash.busy_until_s > before)
        counted = int(beacon.screen_text()[1].partition("/")[0])
        records = building.logged(beacon)
        assert None not in records and len(records) - kept in (counted, counted + 1)
        kept = len(records)
        beacon.power_on()
    assert beacon.flash.torn == 12


@pytest.mark.parametrize(
    "fill",
    [
        "for _ in range(4094): f.write(bytes(64))",
        "with open('state/other', 'wb') as g:\n  for _ in range(125 * 64): g.write(bytes(64))",
    ],
    ids=["the log", "the flash"],
)
def test_it_says_when_it_is_full(building, fill):
    beacon = building.listener(table=None)
    beacon.run(1)
    building.on_flash(beacon, f"with open('state/survey.log', 'wb') as f:\n {fill}\nprint()")
    beacon.power_on()
    beacon.run(START_S)
    begin_visit(beacon, "A/A501/1")
    beacon.run(30)
    assert beacon.screen_text()[0] == "Log full"
    hold(beacon)
    beacon.press()
    assert "No model" in shown(beacon)  # no menu opened, so the press turned the page


def test_a_visit_ends_where_no_anchor_is_heard(building):
    beacon = building.listener(anchors_key="ff" * 16, table=None)
    beacon.run(START_S)
    begin_visit(beacon, "A/A501/1")
    beacon.run(40)
    assert beacon.screen_text()[-2:] == ["No anchors heard", "Hold: pick a place"]
    assert building.logged(beacon) == []


def test_a_site_without_places_is_named(building):
    beacon = building.listener(table=None, places=None)
    beacon.run(START_S)
    turn_to(beacon, "No places")
    hold(beacon)
    assert beacon.screen_text()[0] == "No places"
