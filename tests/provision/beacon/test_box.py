from dataclasses import replace

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon import flash as flashing
from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.box import flash_box, read_names

REQUEST = flashing.Request(load_board("t-beam-sx1262"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Paket Süd\n007\n", "utf-8"),
        ("\r\n Paket Süd ;\r\n;\r\n007;", "cp1252"),
        ("NAME\nPaket Süd\n\n007\n", "utf-16"),
        ("Boards for the depot\n\nshelf;Name\n1;Paket Süd\n;\n2;007\n", "utf-8-sig"),
        ('device,device_name\n1,"Paket Süd"\n2,007\n', "utf-8"),
    ],
)
def test_names_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "names.csv").write_bytes(text.encode(encoding))
    assert read_names(tmp_path / "names.csv") == ["Paket Süd", "007"]


@pytest.mark.parametrize(
    ("text", "cause"), [("\n", "no names"), ("a\nb\na\n", "'a' 2 times"), ("a,1\nb,2\n", "several columns")]
)
def test_a_list_that_cannot_be_used(tmp_path, text, cause):
    (tmp_path / "names.txt").write_text(text)
    with pytest.raises(ChirpfixError, match=cause):
        read_names(tmp_path / "names.txt")


def test_a_box_is_named_in_order_despite_slips(site, plug_in, monkeypatch, caplog):
    site.devices.add("done")
    site.devices.flashed("done", chip_id="earlier", board="t-beam-sx1262", model=None)
    good, other_edition = plug_in("t-beam-sx1262"), plug_in("t-beam", serial_number=2)
    plugged, asked = [good, good, other_edition], []  # the first is left plugged in once
    monkeypatch.setattr(flashing, "find_port", lambda _: plugged.pop(0).port)
    with pytest.raises(ChirpfixError, match="failed their self-test: b"):
        flash_box(site, REQUEST, ["done", "a", "b"], asked.append)
    assert asked == ["a", "b", "b"] and "This board is beacon a, not b" in caplog.text
    assert [site.devices.get(name).chip_id for name in "ab"] == ["aabbcc000001", "aabbcc000002"]


def test_a_box_is_never_erased(site):
    with pytest.raises(ChirpfixError, match="singly"):
        flash_box(site, replace(REQUEST, erase=True), ["a"], pytest.fail)


def test_the_command_asks_for_each_board_and_stops_at_the_end_of_input(site, cli, tmp_path):
    (tmp_path / "names.txt").write_text("a\nb\n")
    options = ["--names", tmp_path / "names.txt", "--port", tmp_path / "no-port", "--site", site.folder]
    done = cli("flash", "--board", "t-beam", *options, input="\n", check=False)
    assert done.stdout.count("Plug in the board for a") == 2
    assert done.returncode and "no such port" in done.stderr and "Stopped before a" in done.stderr
