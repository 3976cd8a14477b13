import io
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.evaluation.trials import train_uncalibrated
from chirpfix.formats.csv_out import write_csv
from chirpfix.service.positions.locator import SiteLocator
from chirpfix.simulation.floor import Floor
from chirpfix.training.augmentation import Partners
from chirpfix.training.fit import Fit, Job
from chirpfix.training.labels import usable
from chirpfix.training.lookup.table import sizes
from chirpfix.training.recipe import load_recipe
from chirpfix.training.scoring.scores import errors_m, places_right
from chirpfix.training.scoring.splits import default_split, split_by
from chirpfix_core import layout
from chirpfix_core.fingerprint import NO_SNR


def save(messages, path):
    with path.open("wb") as file:
        write_csv(messages.receptions(), file)
    return path


@pytest.fixture
def quick_file(tmp_path):
    recipe = (MODELS / "default.toml").read_text()
    steps = next(line for line in recipe.splitlines() if line.startswith("steps"))
    (tmp_path / "quick.toml").write_text(recipe.replace(steps, "steps = [300, 300]"))
    return str(tmp_path / "quick.toml")


def test_the_command_and_python_write_the_same_file_from_one_seed(cli, survey, walk, quick_file, tmp_path):
    places_only = save(survey.with_columns(x=None, y=None), tmp_path / "survey.csv")
    done = cli(
        "train", places_only, "-o", tmp_path / "a.cfx", "--recipe", quick_file, "--seed", 3, "--max-kb", 9
    )
    assert "Held out: whole visits" in done.stderr
    assert "right at level 2 (6 places like A/A501)" in done.stderr
    model = chirpfix.train(chirpfix.read(places_only), recipe=quick_file, seed=3, max_kb=9)
    model.save(tmp_path / "b.cfx")
    assert (tmp_path / "a.cfx").read_bytes() == (tmp_path / "b.cfx").read_bytes()
    assert len(model.table) <= 9 * 1024
    assert model.card.inputs == ["rssi", "snr", "channel"]
    located = model.locate(walk)
    assert places_right(located, walk.table).mean() > 0.55
    assert located["x"].null_count() == len(walk)


def test_places_and_degrees_may_be_mixed_across_the_date_line(survey, walk, quick):
    def in_degrees(messages):
        longitude = (179.9999 + pl.col("x") / 105_000 + 180) % 360 - 180
        return messages.with_columns(
            latitude=-17 + pl.col("y") / 111_195, longitude=longitude, x=None, y=None
        )

    place = pl.col("place")
    mixed = in_degrees(chirpfix.Messages.concat([survey, Floor().survey(5, days=(2,), sf=9)])).with_columns(
        place=pl.when(place != "A/A501/1").then(place), latitude=pl.when(place != "B/B503/4").then("latitude")
    )
    model = chirpfix.train(mixed, recipe=quick)
    assert "sf" in model.card.inputs
    walk = in_degrees(walk)
    located = model.locate(walk, track=True)
    assert located.equals(model.locate(walk, track=True, on="micropython"))
    assert np.nanmean(errors_m(located, walk.table)) < 2
    assert located.filter(place="B/B503/4")["latitude"].is_null().all(ignore_nulls=False)
    assert located.filter(place.is_null())["latitude"].count() > 10


def test_messages_without_a_place_do_not_hide_the_place_where_they_were_sent(survey, walk, quick):
    mostly_nameless = survey.with_columns(place=pl.when(pl.int_range(pl.len()) % 3 == 0).then("place"))
    located = chirpfix.train(mostly_nameless, recipe=quick.model_copy(update={"steps": (600, 600)})).locate(
        walk
    )
    assert located["place"].null_count() == 0
    assert places_right(located, walk.table).mean() > 0.55


def test_a_gateway_that_is_down_differs_from_one_that_did_not_hear(quick):
    """Only `door` tells the two places apart: it hears the hall, and never the cellar."""
    heard = [("hall", "roof"), ("hall", "door"), ("cellar", "roof")]
    rows = [(f"{place} {i}", place, gateway, -90.0 - i % 7) for i in range(200) for place, gateway in heard]
    frame = pl.DataFrame(rows, ["message", "place", "gateway", "rssi"], orient="row")
    survey = chirpfix.Messages.from_receptions(frame)
    model = chirpfix.train(survey, recipe=quick)
    roof_alone = survey[(survey.table["place"] == "cellar").to_numpy()]
    assert model.place_probabilities(roof_alone)[:, 0].mean() > 0.8  # the cellar
    door_down = roof_alone.with_columns(down=pl.lit(["door"]))
    assert 0.35 < model.place_probabilities(door_down)[:, 0].mean() < 0.65


def test_one_visit_a_place_does_not_make_a_model_too_sure(walk, quick):
    located = chirpfix.train(Floor().survey(days=(0,)), recipe=quick).locate(walk)
    assert located["confidence"].mean() < places_right(located, walk.table).mean() + 0.08


def test_a_depot_is_never_the_block_that_is_held_out():
    spots = [(0.0, 0.0)] * 300 + [(300.0 * (i % 30), 300.0 * (i // 30 + 1)) for i in range(700)]
    rows = pl.DataFrame(spots, ["x", "y"], orient="row").with_columns(
        message=pl.int_range(1000).cast(str), gateway=pl.lit("roof"), rssi=-100.0
    )
    survey = chirpfix.Messages.from_receptions(rows)
    for seed in range(20):
        held_out = split_by("block", survey, seed).held_out
        assert (held_out[:300].sum(), held_out.sum()) == (0, 200)


@pytest.mark.parametrize(("metres_a_day", "split"), [(0, "device"), (5, "time")])
def test_a_register_is_scored_on_devices_that_the_model_has_not_met(metres_a_day, split):
    number = pl.int_range(200)
    rows = pl.select(
        message=number.cast(str),
        device=(number % 20).cast(str),
        time=datetime(2026, 1, 1, tzinfo=UTC) + pl.duration(days=number // 20),
        x=100.0 * (number % 20),
        y=1.0 * metres_a_day * (number // 20),
        gateway=pl.lit("roof"),
        rssi=-100.0,
    )
    assert default_split(chirpfix.Messages.from_receptions(rows)).name == split


def test_the_indoor_papers_network_fits_a_beacon(survey, walk):
    model = chirpfix.train(survey, recipe=load_recipe("indoor-paper").model_copy(update={"epochs": 40}))
    assert 12 * 192 + 192 * 96 + 96 * 24 < len(model.table) <= 32 * 1024
    located = model.locate(walk, on="micropython")
    assert located.equals(model.locate(walk))
    assert places_right(located, walk.table).mean() > 0.3


@pytest.mark.parametrize("labels", ["place", ["x", "y"]])
def test_the_estimator_answers_as_its_model_does(survey, walk, quick_file, labels):
    y = survey.table[labels].to_numpy()
    locator = clone(chirpfix.Locator(recipe=quick_file)).fit(survey.rssi_matrix(), y)
    X = walk.rssi_matrix(survey.gateways)
    predicted = locator.predict(X)
    assert locator.score(X, walk.table[labels].to_numpy()) > (0.4 if labels == "place" else -3)
    np.testing.assert_array_equal(locator.predict(np.nan_to_num(X, nan=100)), predicted)
    assert locator.predict(np.full((1, 6), np.nan)).shape == y[:1].shape

    names = {name: f"{column:04}" for column, name in enumerate(survey.gateways)}
    bare = walk.receptions().select("message", pl.col("gateway").replace(names), "rssi")
    located = locator.model_.locate(chirpfix.Messages.from_receptions(bare))
    if labels == "place":
        np.testing.assert_array_equal(predicted, locator.classes_[located["place"].cast(int)])
    else:
        np.testing.assert_array_equal(predicted, located["x", "y"].to_numpy())
    with pytest.raises(ValueError, match=r"must be \(messages, 6\)"):
        locator.predict(X[:, :5])


def test_false_fixes_are_set_aside(caplog):
    points = [(51.2 + i / 1000, 4.4) for i in range(20)]
    points[3], points[8], points[12], points[16] = (0, 0), (12, 77), (51.4, 4.4), (251, 4.4)
    start = datetime(2027, 1, 1, tzinfo=UTC)
    rows = pl.DataFrame(points, ["latitude", "longitude"], orient="row").with_columns(
        message=pl.int_range(20).cast(str),
        time=pl.Series([start + timedelta(seconds=10 * i) for i in range(20)]),
        device=pl.lit("van"),
        gateway=pl.lit("roof"),
        rssi=-100.0,
    )
    kept = usable(chirpfix.Messages.from_receptions(rows)).table["message"].cast(int)
    assert set(range(20)) - set(kept) == {3, 8, 12, 16}
    assert "Set aside 4 false GPS fix(es)" in caplog.text


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda table: table.drop("place", "x", "y"), [], "No message has a label"),
        (lambda table: table.drop("gateway", "rssi", "snr"), [], "no gateways"),
        (lambda table: table.head(12), [], "at least 10 labelled messages"),
        (lambda table: table, ["--max-kb", 1], "1 kB is too small"),
        (lambda table: table, ["--recipe", "nope"], "no recipe 'nope'"),
    ],
)
def test_a_refusal_leaves_the_model_file_whole(cli, survey, tmp_path, change, options, cause):
    change(survey.receptions()).write_csv(tmp_path / "survey.csv")
    output = shutil.copy(MODELS / "demo.cfx", tmp_path / "model.cfx")
    done = cli("train", tmp_path / "survey.csv", "-o", output, *options, check=False)
    assert done.returncode == 1
    assert cause in done.stderr
    assert output.read_bytes() == (MODELS / "demo.cfx").read_bytes()


def test_the_survey_is_not_overwritten_by_a_slip(cli, survey, tmp_path):
    path = save(survey, tmp_path / "survey.csv")
    assert "not a model" in cli("train", path, "-o", path, check=False).stderr
    assert len(chirpfix.read(path)) == len(survey)


def test_antwerp_is_located_well_and_alike_on_micropython(cli, real_data, tmp_path):
    model, test = tmp_path / "antwerp.cfx", real_data / "antwerp-test.csv.gz"
    cli("train", real_data / "antwerp-train.csv.gz", "-o", model)
    assert len(chirpfix.load(model).table) <= 32 * 1024 < model.stat().st_size + 4096 < 40 * 1024
    printed = cli("locate", model, test).stdout
    assert printed == cli("locate", model, test, "--on", "micropython").stdout
    located = pl.read_csv(io.StringIO(printed))
    errors = errors_m(located, chirpfix.read(test).table)
    assert errors.mean() < 249  # 0.83 times the best of scikit-learn's usual methods
    assert 0.85 < (errors <= located["radius_m"].to_numpy()).mean() < 0.97
    by_latitude = located.drop_nulls("latitude").sort("latitude")["radius_m"]
    assert by_latitude.tail(40).median() > 1.5 * by_latitude.median()  # on the rim of the survey


@pytest.mark.parametrize("name", ["salvora.csv", "sigfox-rural.csv.gz"])
def test_public_sets_train_as_they_are(real_data, quick, name):
    messages = chirpfix.read(real_data / name)
    model = chirpfix.train(messages, recipe=quick)
    assert model.card.held_out.startswith("later times")
    assert model.card.scores["median_m"] < 1000
    some = messages[:3000]
    assert model.locate(some).equals(model.locate(some, on="micropython"))


def test_partners_come_from_the_next_spots_but_never_from_another_place():
    x = np.repeat([0.0, 1, 2, 3, 4, 50, 1.5], 20)
    place = (x == 1.5).astype(int)
    partners, rng = Partners(place, np.column_stack([x, 0 * x])), np.random.default_rng(0)
    assert set(x[partners.draw(np.zeros(200, int), rng)]) == {0, 1, 2, 3, 4}
    assert set(x[partners.draw(np.full(200, 139), rng)]) == {1.5}


def test_settings_for_named_points_replace_only_what_they_name(tmp_path):
    recipe = load_recipe("default")
    named = recipe.for_named_points()
    assert named.augmentation.offset > recipe.augmentation.offset
    assert named.augmentation.lost == recipe.augmentation.lost
    (tmp_path / "own.toml").write_text((MODELS / "default.toml").read_text() + "epoch = 3\n")
    with pytest.raises(chirpfix.ChirpfixError, match="epoch"):
        load_recipe(str(tmp_path / "own.toml"))


def test_one_point_per_room_gives_a_radius_for_the_whole_room(quick):
    floor = Floor(3)
    floor.points = {room: (x + 4, y + 3.5) for room, (x, y) in floor.rooms.items()}
    model, things = (
        chirpfix.train(floor.survey(20), recipe=quick),
        floor.record(floor.anywhere(120), 2, 9, "thing"),
    )
    located = model.locate(things)
    errors = errors_m(located, things.table)
    assert (errors <= located["radius_m"].to_numpy()).mean() > 0.87
    assert model.card.scores["unseen_ground"]["mean_m"] == pytest.approx(errors.mean(), rel=0.3)


def test_a_large_model_sees_as_many_gateways_live_as_in_a_batch(quick):
    """Only the faintest of 20 gateways tells the two places apart."""
    rows = [
        (f"{place} {i}", place, f"g{gateway:02}", -50.0 - 3 * gateway - i % 3)
        for place, gateways in (("hall", 20), ("cellar", 19))
        for i in range(30)
        for gateway in range(gateways)
    ]
    survey = chirpfix.read(pl.DataFrame(rows, ["message", "place", "gateway", "rssi"], orient="row"))
    model = train_uncalibrated(survey, quick, max_kb=64)
    readings = [(gateway + 1, -50 - 3 * gateway, NO_SNR) for gateway in range(20)]
    live = model.position(SiteLocator(None).fingerprint(readings, 0, 0, (), ()))
    assert live == model.locate(survey[:1]).drop("message", "time", "device").row(0)
    assert live.place == "hall"


def test_a_lookup_for_beacons_leaves_room_for_its_cells(survey, quick):
    scattered = survey.with_columns(place=None, x=pl.col("x") + pl.int_range(pl.len()) / 1000)
    recipe = quick.model_copy(update={"cells_per_unit": 20})
    shape = Fit(scattered, Job(recipe, layout.BEACON_BYTES)).shape
    settings = sizes(shape.inputs, 2, shape.cells, 0, shape.profiles)
    assert shape.cells > 400
    assert layout.table_bytes(settings, [*shape.hidden, shape.cells]) <= layout.beacon_room(shape.cells)
