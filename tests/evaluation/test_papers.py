import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from xml.etree import ElementTree

import polars as pl
import pytest

from chirpfix import ChirpfixError
from chirpfix.evaluation import antwerp, indoor_paper, outdoor_paper
from chirpfix.peers import KMeans
from chirpfix.simulation.floor import Floor


@pytest.fixture
def mirror(town, tmp_path, monkeypatch):
    """A local server in Zenodo's place, with a table in the published layout and out of time order."""
    served, cache, asked = tmp_path / "served", tmp_path / "cache", []
    served.mkdir()
    cache.mkdir()
    table = pl.DataFrame(town.rssi_matrix(), list(town.gateways)).fill_nan(-200).cast(int)
    table = table.with_columns(
        town.table["time"].dt.strftime("%Y-%m-%dT%H:%M:%S%.3f+01:00").alias("RX Time"), SF=7
    )
    table = table.with_columns(HDOP=0.6, Latitude=town.table["latitude"], Longitude=town.table["longitude"])
    table.reverse().write_csv(served / "antwerp.csv")

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setattr(antwerp, "cache_folder", lambda: cache)
    monkeypatch.setattr(antwerp, "URL", f"http://127.0.0.1:{server.server_port}/antwerp.csv")
    monkeypatch.setattr(antwerp, "SHA256", hashlib.sha256((served / "antwerp.csv").read_bytes()).hexdigest())
    yield cache, asked
    server.shutdown()
    server.server_close()


def test_outdoor_downloads_once_and_prints_beside_the_published_table(run, mirror, tmp_path):
    summary = json.loads(run("paper", "outdoor", "--runs", 2, "--json", "--plot", tmp_path / "ecdf.svg"))
    assert (summary["whole_set"], summary["messages"]) == (True, 120)
    plain, _, k_means, cleaned, ours = summary["methods"]
    assert (plain["runs"], k_means["runs"]) == (1, 2)
    assert cleaned["published"] == {"mean_m": 378.8, "median_m": 168.0, "ms": 26.8}
    assert ours["discarded"] == 0.05
    assert ours["reliable_mean_m"] < ours["mean_m"] < plain["mean_m"] < 400
    assert "Strongest gateway" in "".join(ElementTree.parse(tmp_path / "ecdf.svg").getroot().itertext())
    assert "2518.2" in outdoor_paper.describe(summary)
    assert "not comparable" not in outdoor_paper.describe(summary)
    assert "not comparable" in outdoor_paper.describe(summary | {"whole_set": False})

    path = antwerp.whole_set(antwerp.URL, antwerp.SHA256)
    assert len(mirror[1]) == 1
    path.write_text("damaged")
    assert antwerp.digest(antwerp.whole_set(antwerp.URL, antwerp.SHA256)) == antwerp.SHA256


def test_a_wrong_missing_or_endless_download_is_refused_and_not_kept(run, mirror, monkeypatch):
    with pytest.raises(ChirpfixError, match="SHA-256"):
        run("paper", "outdoor", "--sha256", "0" * 64)
    with pytest.raises(ChirpfixError, match=r"404.*give it as FILE"):
        run("paper", "outdoor", "--url", antwerp.URL + ".gone")
    monkeypatch.setattr(antwerp, "_MAX_BYTES", 1000)
    with pytest.raises(ChirpfixError, match="larger than"):
        run("paper", "outdoor")
    assert not list(mirror[0].iterdir())


def test_outdoor_names_the_file_that_lacks_coordinates(town):
    with pytest.raises(ChirpfixError, match="these messages have none"):
        outdoor_paper.outdoor_paper(town.with_columns(latitude=None))
    with pytest.raises(ChirpfixError, match="the test messages have none"):
        outdoor_paper.outdoor_paper(town, test=town.with_columns(latitude=None))


def test_outdoor_runs_without_times_and_with_test_messages(town):
    def errors(messages, **options):
        methods = {"K-means": KMeans(clusters=20)}
        (runs,) = outdoor_paper.outdoor_paper(messages, 1, methods, **options).values()
        return runs.held_out, runs.errors_m[0].tolist()

    untimed = town.with_columns(time=None)
    words, of_the_last_rows = errors(untimed)
    assert (words, len(of_the_last_rows)) == ("the last 20% of the rows, for lack of times", 120)
    assert errors(untimed[:480], test=untimed[480:]) == ("the given test messages", of_the_last_rows)


def test_the_indoor_split_is_81_9_10_at_every_place(town):
    parts = indoor_paper.paper_split(town.with_columns(place=pl.int_range(600) % 6))
    assert [set(part.table["place"].value_counts()["count"]) for part in parts] == [{81}, {9}, {10}]
    assert pl.concat(part.table["message"] for part in parts).n_unique() == 600


def test_indoor_chooses_the_settings_that_validate_best(run, saved):
    survey = saved(Floor().survey(10))
    rates = ("--learning-rate", 1e-7, "--learning-rate", 0.01)
    summary = json.loads(run("paper", "indoor", survey, *rates, "--epochs", 50, "--sf", 7, "--json"))
    idle, learnt = (one["test"]["levels"][-1]["accuracy"] for one in summary["grid"])
    assert summary["best"] == 1
    assert idle < 0.2 < learnt
    assert "Best on validation: rate 0.01, 50 epochs" in indoor_paper.describe(summary)
    with pytest.raises(ChirpfixError, match="SF9"):
        run("paper", "indoor", survey, "--sf", 9)
