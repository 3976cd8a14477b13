import io
from dataclasses import replace

import polars as pl
import pytest

import chirpfix
from chirpfix.core.messages import Position
from chirpfix.model.geolocation import positions
from chirpfix.model.geolocation.estimates import NO_ESTIMATE, Estimate
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.positions import combine
from chirpfix.model.tracker import DeviceTracker
from chirpfix.simulation.floor import Floor
from chirpfix.training.scoring.scores import score
from chirpfix_core.fingerprint import NO_SNR, Fingerprint
from tests.model.test_locating import fingerprints

FLOOR = Floor()
CORNERS = {1: (0.0, 0.0), 2: (100.0, 0.0), 3: (0.0, 100.0)}


def heard(**levels):
    return Fingerprint([(int(name[1:]), rssi, NO_SNR) for name, rssi in levels.items()])


@pytest.fixture
def with_gateways(model):
    points = {name: list(point) for name, point in FLOOR.gateways.items()}
    return chirpfix.Model(model.table, replace(model.card, gateway_positions=points))


def test_the_position_is_the_centroid_weighted_by_power():
    position = DeviceTracker(None, GatewayMap(CORNERS, False)).update(heard(g1=-90, g2=-100, g9=-50), -1)
    assert (position.status, position.source, position.place) == ("located", "gateways", None)
    assert (position.x, position.y) == (pytest.approx(100 / 11, abs=0.001), 0)
    assert 100 < position.radius_m < 250


def test_gateways_on_either_side_of_the_date_line_are_neighbours():
    gateways = GatewayMap({1: (179.99, -17), 2: (-179.97, -17)}, True)
    position = DeviceTracker(None, gateways).update(heard(g1=-110, g2=-110), -1)
    assert (position.longitude, position.latitude) == (-179.99, -17)


def test_a_lone_gateway_gives_a_radius_that_grows_as_the_signal_fades():
    gateways = GatewayMap({1: (4.4, 51.2)}, True)
    near, far = (DeviceTracker(None, gateways).update(heard(g1=rssi), -1).radius_m for rssi in (-60, -120))
    assert near < 200 and far == 15_000


def test_without_model_or_coordinates_there_is_no_position():
    assert DeviceTracker(None, None).update(heard(g1=-90), -1).status == "no_model"
    assert DeviceTracker(None, GatewayMap(CORNERS, False)).update(heard(g9=-90), -1).status == "no_model"


def test_the_gateways_answer_only_where_the_survey_does_not(model, with_gateways, walk):
    assert (with_gateways.locate(walk, track=True)["source"] == "survey").all()
    away = FLOOR.record([(None, 45, -55)], 20, 7, "parcel")
    located = with_gateways.locate(away, track=True)
    assert located.select("status", "source", "place").rows().count(("located", "gateways", None)) >= 18
    scores = score(located, away.table)
    assert scores["mean_m"] < score(model.locate(away, track=True), away.table)["mean_m"] / 3
    assert scores["radius_coverage"] > 0.9


def test_two_positions_that_are_about_as_good_are_averaged():
    gateways, surveyed = (
        GatewayMap(CORNERS, False),
        Position("located", "Yard", 0.7, x=0, y=0, radius_m=100, source="survey"),
    )
    assert combine(surveyed, Estimate(50, 0, 200), NO_ESTIMATE, gateways) == surveyed._replace(
        x=5, radius_m=110
    )
    assert combine(surveyed, Estimate(50, 0, 50), NO_ESTIMATE, gateways) == Position(
        "located", x=32, y=0, radius_m=68, source="gateways"
    )
    assert combine(surveyed, Estimate(50, 0, 201, new_share=1), NO_ESTIMATE, gateways) == surveyed
    assert combine(surveyed, Estimate(50, 0, 200, new_share=0.5), NO_ESTIMATE, gateways)[5:] == (
        27.5,
        0,
        155,
        "gateways",
    )


@pytest.mark.parametrize("worth_compiling", [1, 1000])
def test_live_and_from_a_table_the_answers_are_the_same(with_gateways, monkeypatch, worth_compiling):
    monkeypatch.setattr(positions, "_WORTH_COMPILING", worth_compiling)
    trip = FLOOR.record([(None, 45, -55), (None, 4, 4), (None, 5, 50)], 15, 7, "parcel")
    tracker = with_gateways.tracker()
    live = [tracker.update(seen, 10) for seen in fingerprints(with_gateways, trip)]
    assert {position.source for position in live} == {"survey", "gateways"}
    assert live == with_gateways.locate(trip, track=True).drop("message", "time", "device").rows()


def test_smoothing_gives_the_first_message_the_help_of_later_ones():
    log = pl.DataFrame({"time": [f"2027-01-01 10:0{i}" for i in range(2)], "a": [-90, -90], "b": [-90, -92]})
    messages = chirpfix.read(log.with_columns(device=pl.lit("van")))
    gateways = pl.DataFrame({"gateway": ["a", "b"], "x": [0, 100], "y": [0, 0]})
    model = chirpfix.train(messages, gateways=gateways)
    assert model.locate(messages)["x"].to_list() == [50, 38.686]
    assert model.locate(messages, track=True)["x"].to_list() == [50, 44.343]
    assert model.locate(messages, smooth=True)["x"].to_list() == [47.172, 41.515]


def test_gateways_in_degrees_never_answer_for_a_model_in_metres(model):
    tracker = DeviceTracker(model, GatewayMap({99: (4.4, 51.2)}, True))
    assert tracker.update(heard(g99=-90), -1).status == "unheard"


def test_the_commands_locate_with_no_survey(cli, tmp_path):
    (tmp_path / "log.csv").write_text("time,device,Roof,Mast\n2027-01-01 10:00,van,-100,-100\n")
    (tmp_path / "g.csv").write_text("gateway,latitude,longitude\nROOF,51.2,4.4\nmast,51.22,4.42\n")
    assert "--gateways" in cli("train", "log.csv", cwd=tmp_path, check=False).stderr
    assert "2 gateways" in cli("train", "log.csv", "--gateways", "g.csv", cwd=tmp_path).stderr
    located = pl.read_csv(io.StringIO(cli("locate", "model.cfx", "log.csv", "--smooth", cwd=tmp_path).stdout))
    assert located.select("latitude", "longitude", "source").row(0) == (51.21, 4.41, "gateways")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"gateway": ["library"], "latitude": [51.2], "longitude": [4.4]}, "must be x and y too"),
        ({"gateway": ["roof"], "x": [1.0], "y": [2.0]}, "names like 'roof'"),
    ],
)
def test_coordinates_that_cannot_be_the_surveys_are_refused(survey, table, cause):
    with pytest.raises(chirpfix.ChirpfixError, match=cause):
        chirpfix.train(survey, gateways=pl.DataFrame(table))


def test_the_radius_holds_in_a_real_city_with_no_survey(real_data):
    messages = chirpfix.read(real_data / "brno.csv.gz")
    unlabelled = messages.with_columns(latitude=None, longitude=None)
    model = chirpfix.train(unlabelled, gateways=real_data / "brno-gateways.csv")
    scores = score(model.locate(unlabelled, track=True), messages.table)
    assert scores["mean_m"] < 2300
    assert 0.85 < scores["radius_coverage"] < 0.97


@pytest.mark.parametrize("unset", [{3: (20, 10)}, {3: (20, 10), 4: (20, 10)}])
def test_a_gateway_at_a_placeholder_position_drags_nothing(unset):
    real = {1: (8.0, 50.0), 2: (8.02, 50.0)}
    for levels in ({"g1": -100, "g2": -102}, {"g1": -100}):
        expected = DeviceTracker(None, GatewayMap(real, True)).update(heard(**levels), -1)
        tracker = DeviceTracker(None, GatewayMap(unset | real, True))
        found = tracker.update(heard(**levels, g3=-90, g4=-95), -1)
        assert (found.latitude, found.longitude) == (expected.latitude, expected.longitude)
        assert found.radius_m == pytest.approx(expected.radius_m, rel=0.01)


def test_training_names_a_gateway_at_a_placeholder_position(caplog):
    log = pl.DataFrame({"message": [1, 1, 1, 2], "gateway": ["east", "west", "unset", "unset"], "rssi": -100})
    table = {"gateway": ["unset", "east", "west"], "latitude": [10, 50, 50], "longitude": [20.0, 8.02, 8.0]}
    messages, gateways = chirpfix.read(log), pl.DataFrame(table)
    located = chirpfix.train(messages, gateways=gateways).locate(messages)
    assert located["latitude", "longitude"].rows() == [(50, 8.01), (None, None)]
    assert "unset hears the same messages" in caplog.text
    unwarned = chirpfix.train(messages[[1]], gateways=gateways)
    assert unwarned.locate(messages)["latitude", "longitude"].row(0) == (50, 8.01)


def test_a_few_labels_still_give_the_gateways_model():
    log = pl.DataFrame({"a": [-90] * 3, "b": [-90] * 3, "x": [1, 2, 3], "y": [1, 2, 3]})
    gateways = pl.DataFrame({"gateway": ["a", "b"], "x": [0, 100], "y": [0, 0]})
    messages = chirpfix.read(log)
    assert chirpfix.train(messages, gateways=gateways).locate(messages)["x"].to_list() == [50] * 3
