"""Flashing through the real esptool and mpremote."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC

from chirpfix.core.errors import ChirpfixError
from chirpfix.model.model_file import model_id
from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.flash import CannotStart, Request, flash
from chirpfix.provision.beacon.interpreter import install_micropython
from chirpfix.provision.beacon.programs import Programs
from chirpfix.simulation.board import SimulatedBoard

HELTEC = load_board("heltec-lora32-v2")


def files_of(board):
    return {path: path.read_bytes() for path in board.folder.rglob("*") if path.is_file()}


def join_request(folder):
    with SimulatedBoard(folder) as booted:
        return booted.next_transmission(60).frame


def test_make_flash_turns_a_blank_board_into_a_beacon(site, plug_in, image, tmp_path):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    board = plug_in(blank=True)
    board.bootloader.flash[0x300000:0x300004] = b"junk"
    (tmp_path / "given.bin").write_bytes(image)
    settings = [f"BOARD={HELTEC.name}", f"PORT={board.port}", f"SITE={site.folder}"]
    settings += [
        f"BIN={Path(sys.executable).parent}",
        "INSTALLED=",
        f"CHIRPFIX_IMAGE={tmp_path / 'given.bin'}",
    ]
    done = subprocess.run(
        ["make", "flash", *settings], cwd=Path(__file__).parents[3], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    assert board.bootloader.flash[0x1000:].rstrip(b"\xff") == image.rstrip(b"\xff")
    for line in ("ok      radio", "ok      screen", "without a model", "bytes free", "self-test passed"):
        assert line in done.stdout
    (device,) = site.devices.all()
    assert (device.name, device.board, device.chip_id) == ("beacon-1", HELTEC.name, "aabbcc000001")
    assert device.app_key not in done.stdout + done.stderr
    assert b"machine.reset()" in board.received

    board.close()
    frame = join_request(board.folder)
    mic = CMAC(AES(bytes.fromhex(device.app_key)))
    mic.update(frame[:-4])
    assert frame[9:17][::-1].hex() == device.dev_eui and mic.finalize()[:4] == frame[-4:]


def test_flashing_again_copies_only_changes_and_keeps_the_rest(site, plug_in, caplog):
    board = plug_in()
    first = flash(site, Request(HELTEC, board.port, "parcel", {"mode": "tracker"}))
    (board.folder / "beacon/app.py").write_text("left over")
    (board.folder / "notes.txt").write_text("the user's")
    before = files_of(board)
    site.places.add("A/Küche/1")

    with caplog.at_level("INFO"):
        assert flash(site, Request(HELTEC, board.port)) == first
    assert "Copying 1 of" in caplog.text and board.bootloader.writes == 0
    del before[board.folder / "beacon/app.py"]
    assert files_of(board) == before | {board.folder / "places.txt": "1\tA/Küche/1\n".encode()}
    assert json.loads(before[board.folder / "settings.json"])["mode"] == "tracker"


def test_a_new_model_reaches_the_beacon_which_keeps_counting(site, plug_in, give_model, capsys, run):
    def nonce_after_booting(board):
        board.close()
        return int.from_bytes(join_request(board.folder)[17:19], "little")

    board = plug_in()
    assert flash(site, Request(HELTEC, board.port)).model is None
    first = nonce_after_booting(board)
    model = give_model()
    assert "outdated" in run("beacon", "list", "--site", site.folder)

    board = plug_in(files=board.folder)
    assert flash(site, Request(HELTEC, board.port)).model == model_id(model.table)
    assert (board.folder / "lookup.bin").read_bytes() == model.table
    assert f"ok      start: a lookup of {len(model.table)} bytes, one fix in" in capsys.readouterr().out
    assert nonce_after_booting(board) > first


def test_erase_wipes_the_board_and_renews_its_key(site, plug_in, image, tmp_path):
    board = plug_in()
    old = flash(site, Request(HELTEC, board.port, "parcel"))
    (tmp_path / "given.bin").write_bytes(image)
    new = flash(site, Request(HELTEC, board.port, image=tmp_path / "given.bin", erase=True))
    assert new.name == "parcel" and new.app_key != old.app_key
    assert json.loads((board.folder / "identity.json").read_bytes())["app_key"] == new.app_key


def test_a_pulled_cable_is_named_and_the_next_flash_finishes_the_job(site, plug_in):
    board = plug_in()
    board.bytes_until_unplugged = 20_000
    with pytest.raises(ChirpfixError, match=r"Lost the board.*cable"):
        flash(site, Request(HELTEC, board.port))
    assert {path.suffix for path in files_of(board) if path.parent.name != "state"} == {
        ".new"
    }  # nothing has taken effect
    (registered,) = site.devices.all()

    board.plug_in()
    assert flash(site, Request(HELTEC, board.port)).app_key == registered.app_key
    assert len(site.devices.all()) == 1 and not list(board.folder.rglob("*.new"))


def test_a_silent_board_with_files_is_not_erased(plug_in, image, tmp_path):
    board = plug_in(blank=True)
    board.bootloader.flash[0x201008:0x201010] = b"littlefs"
    (tmp_path / "given.bin").write_bytes(image)
    install_micropython(Programs(board.port), HELTEC.processor, tmp_path / "given.bin", tmp_path, erase=False)
    assert board.bootloader.flash[0x1000:].startswith(image) and b"littlefs" in board.bootloader.flash


def test_the_wrong_board_fails_the_self_test(site, plug_in, capsys):
    with pytest.raises(ChirpfixError, match=r"failed its self-test. Is the board a Heltec"):
        flash(site, Request(HELTEC, plug_in("esp32-rfm95w").port))
    assert "FAILED  radio" in capsys.readouterr().out


def test_a_boards_own_micropython_is_replaced_only_if_the_firmware_cannot_start_on_it(
    site, plug_in, image, tmp_path, monkeypatch, capsys
):
    board = plug_in()
    board.bootloader.flash[0x201008:0x201010] = b"littlefs"
    (tmp_path / "given.bin").write_bytes(image)
    mpremote = Programs.mpremote

    def short_of_memory_until_replaced(programs, *arguments, **options):
        if "selftest" in str(arguments[-1]) and not board.bootloader.writes:
            arguments = ("exec", "ballast = bytearray(130_000)\n" + arguments[-1])
        return mpremote(programs, *arguments, **options)

    monkeypatch.setattr(Programs, "mpremote", short_of_memory_until_replaced)
    device = flash(site, Request(HELTEC, board.port, "parcel", image=tmp_path / "given.bin"))
    printed = capsys.readouterr().out
    assert "FAILED  start: MemoryError" in printed and printed.endswith("self-test passed\n")
    assert board.bootloader.flash[0x1000:].startswith(image) and site.devices.all() == [device]


@pytest.mark.parametrize(
    ("version", "has_log", "offers_erase"),
    [((1, 28), False, False), ((1, 23), False, True), ((1, 29), True, True)],
)
def test_it_is_kept_if_it_is_ours_or_if_files_could_be_lost(
    site, plug_in, monkeypatch, version, has_log, offers_erase
):
    def fail(*_):
        raise CannotStart("It failed.", has_log)

    monkeypatch.setattr("chirpfix.provision.beacon.flash.micropython_version", lambda *_: version)
    monkeypatch.setattr("chirpfix.provision.beacon.flash._install_firmware", fail)
    with pytest.raises(ChirpfixError, match="It failed") as raised:
        flash(site, Request(HELTEC, plug_in().port))
    assert ("--erase" in str(raised.value)) == offers_erase


def test_an_s3_is_followed_from_port_to_port_and_gets_its_own_image(
    site, plug_in, s3_image, tmp_path, capsys
):
    board = plug_in("xiao-s3-wio", blank=True, native=True)
    (tmp_path / "given.bin").write_bytes(s3_image)
    request = Request(load_board("xiao-s3-wio"), image=tmp_path / "given.bin", erase=True)
    device = flash(site, request)
    assert board.bootloader.flash.rstrip(b"\xff") == s3_image.rstrip(b"\xff")
    assert "an SX1262 answers, and its oscillator runs" in capsys.readouterr().out
    board.close()
    assert join_request(board.folder)[9:17][::-1].hex() == device.dev_eui


@pytest.mark.parametrize("erase", [False, True], ids=["by MicroPython", "by the bootloader"])
def test_the_wrong_chip_is_refused_before_anything_is_written(site, plug_in, image, tmp_path, erase):
    board = plug_in("heltec-lora32-v3")
    (tmp_path / "given.bin").write_bytes(image)
    with pytest.raises(ChirpfixError, match=r"has an ESP32-?S3, but the board that you named has an ESP32\."):
        flash(site, Request(HELTEC, board.port, image=tmp_path / "given.bin", erase=erase))
    assert not board.bootloader.writes and not site.devices.all()
