import io
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.formats.csv_out import write_csv
from chirpfix.model.model_file import write_model
from chirpfix.simulation.floor import SECONDS_APART, Floor
from chirpfix_core.fingerprint import Fingerprint, channel_of, reading

DEMO = MODELS / "demo.cfx"


def wrong(located, messages):
    return (located["place"] != messages.table["place"]).fill_null(True).mean()


def fingerprints(model, messages, down=()):
    numbers = model.card.gateways
    for _, rows in messages.receptions().group_by("message", maintain_order=True):
        heard = [
            reading(numbers[g], *rest) for g, *rest in rows["gateway", "rssi", "snr"].rows() if g not in down
        ]
        channel = channel_of(round(rows["frequency_mhz"][0] * 1e6))
        yield Fingerprint(heard, channel, rows["sf"][0], tuple(numbers[name] for name in down))


@pytest.fixture
def walk_file(walk, tmp_path):
    with (tmp_path / "walk.csv").open("wb") as file:
        write_csv(walk.receptions(), file)
    return tmp_path / "walk.csv"


@pytest.mark.parametrize("options", [[], ["--track", "--down", "LIBRARY"]])
def test_the_command_prints_the_same_on_the_host_and_on_micropython(cli, walk, walk_file, options):
    printed = cli("locate", DEMO, walk_file, *options).stdout
    assert printed == cli("locate", DEMO, walk_file, *options, "--on", "micropython").stdout
    assert printed.startswith(
        "message,time,device,status,place,confidence,latitude,longitude,x,y,radius_m,source\n"
    )
    assert wrong(pl.read_csv(io.StringIO(printed)), walk) < 0.3


@pytest.mark.parametrize("down", [(), ("library",)])
def test_one_fingerprint_gives_what_a_table_gives(model, walk, down):
    rows = model.locate(walk, down=down).drop("message", "time", "device").rows()
    assert [(model.position(seen)) for seen in fingerprints(model, walk, down)] == rows


@pytest.mark.parametrize("seconds", [SECONDS_APART, 0.25, 0])
def test_a_live_tracker_gives_what_a_table_gives(model, walk, seconds):
    since_start = pl.duration(milliseconds=int(1000 * seconds) * pl.int_range(pl.len()))
    tracker, walk = model.tracker(), walk.with_columns(time=pl.col("time").min() + since_start)
    live = [(tracker.update(seen, seconds)) for seen in fingerprints(model, walk)]
    assert live == model.locate(walk, track=True).drop("message", "time", "device").rows()


def test_tracking_corrects_most_wrong_points(model, walk):
    assert wrong(model.locate(walk, track=True), walk) < wrong(model.locate(walk), walk) / 2


def test_tracking_goes_by_device_and_time_not_by_row(model, walk):
    both = chirpfix.Messages.concat([walk, Floor().walk(4, beacon="other")])
    order = np.random.default_rng(0).permutation(len(both))
    shuffled = model.locate(both[order], track=True)[np.argsort(order)]
    assert shuffled[: len(walk)].drop("message").equals(model.locate(walk, track=True).drop("message"))


def test_a_track_forgets_over_a_long_silence(model, walk):
    weeks_apart = walk.with_columns(time=pl.col("time") + pl.duration(weeks=2 * pl.int_range(pl.len())))
    assert model.locate(weeks_apart, track=True).equals(model.locate(weeks_apart))


def test_a_gateway_may_be_down_for_all_messages_or_for_each(model, walk):
    without = chirpfix.Messages.from_receptions(walk.receptions().filter(pl.col("gateway") != "workshop"))
    told = model.locate(without, down=["workshop"])
    assert not told.equals(model.locate(without))
    assert told.equals(model.locate(without.with_columns(down=pl.lit(["workshop", "newcomer"]))))
    with pytest.raises(chirpfix.ChirpfixError, match="no gateway 'roof'"):
        model.locate(walk, down=["roof"])


def test_ground_that_was_never_surveyed_is_unknown_but_keeps_a_guess(model, walk):
    floor = Floor()
    strays = [floor.record([stop], 30, 8, f"stray-{i}") for i, stop in enumerate(floor.outside(60, 25, 60))]
    away = model.locate(chirpfix.Messages.concat(strays), track=True)
    assert (away["status"] == "unknown").mean() > 0.8
    assert away["place"].null_count() == 0
    assert (model.locate(walk, track=True)["status"] == "unknown").mean() < 0.05


def test_unknown_gateways_are_ignored(model, walk):
    rows = walk[:2].receptions()
    newcomer = rows.unique("message").with_columns(gateway=pl.lit("newcomer"), rssi=-40.0)
    located = model.locate(chirpfix.Messages.from_receptions(pl.concat([rows.filter(message="1"), newcomer])))
    assert located[0].equals(model.locate(walk[:1]))
    assert located.row(1)[3:] == ("unheard", *[None] * 8)
    assert model.locate(walk[:0]).is_empty()


def test_a_card_that_contradicts_its_lookup_is_refused(model, tmp_path):
    write_model(tmp_path / "bad.cfx", model.table, replace(model.card, places={"A": 999}))
    with pytest.raises(chirpfix.ChirpfixError, match="cannot be used"):
        chirpfix.load(tmp_path / "bad.cfx")


def test_locating_imports_no_training_library(walk_file):
    script = (
        f"import chirpfix, sys; chirpfix.load({str(DEMO)!r}).locate(chirpfix.read({str(walk_file)!r}));"
        "print(sorted({'numba', 'tensorflow', 'keras', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['numba']\n"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:10], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:], "checksum"),
        (lambda content: content[:8] + b"\4" + content[9:], "format version 4"),
        (lambda content: pickle.dumps(content), "not a chirpfix model"),
        (lambda content: b"", "not a chirpfix model"),
    ],
)
def test_a_bad_model_file_is_refused(tmp_path, damage, cause):
    (tmp_path / "bad.cfx").write_bytes(damage(DEMO.read_bytes()))
    with pytest.raises(chirpfix.ChirpfixError, match=f"bad.cfx: .*{cause}"):
        chirpfix.load(tmp_path / "bad.cfx")
