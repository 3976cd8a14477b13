import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.micropython.compiler import ESP32, Target, compile_firmware
from chirpfix.core.paths import BOARDS, FIRMWARE
from chirpfix.provision.beacon.boards import board_names, load_board

T_BEAM = (BOARDS / "t-beam.toml").read_text()


def test_the_bundled_boards():
    resets = {name: load_board(name).radio.reset for name in board_names()}
    assert resets == {
        "esp32-rfm95w": 14,
        "heltec-lora32-v2": 14,
        "heltec-lora32-v3": 12,
        "lilygo-t3-s3": 8,
        "t-beam": 23,
        "t-beam-sx1262": 23,
        "ttgo-lora32-v1": 14,
        "ttgo-lora32-v2": 23,
        "ttgo-lora32-v2-tcxo": 23,
        "ttgo-lora32-v3-tcxo": 23,
        "xiao-s3-wio": 42,
    }
    assert load_board("ttgo-lora32-v2").display.reset is None  # GPIO 16 would crash it


def test_a_new_board_is_one_file_as_any_editor_saves_it(tmp_path):
    (tmp_path / "mine.toml").write_text(T_BEAM, "utf-8-sig", newline="\r\n")
    assert load_board(str(tmp_path / "mine.toml")) == load_board("t-beam").model_copy(update={"name": "mine"})


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("cs = 18", "cs = 36", "radio.cs: GPIO 36 can only be an input"),
        ("cs = 18", "cs = 6", "radio.cs: GPIO 6"),
        ("cs = 18", "cs = 4", "GPIO 4 is both radio.cs and led.pin"),
        ("cs = 18", "nss = 18", "radio.cs"),
        ("cs = 18", 'cs = 18\nchip = "sx1262"', "an SX1262 needs its busy pin"),
        ("cs = 18", "cs = 18\nbusy = 32", 'busy is only for chip = "sx1262"'),
        ("cs = 18", 'cs = 18\nchip = "sx1262"\nbusy = 32\ntcxo_volts = 2', "tcxo_volts must be one of"),
        ("buttons =", 'chip = "esp32s3"\nbuttons =', "radio.miso: GPIO 19 .* ESP32-S3"),
        ("[gps]", "[gnss]", "gnss"),
        ("cs = 18", "cs 18", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, right, wrong, message):
    (tmp_path / "mine.toml").write_text(T_BEAM.replace(right, wrong))
    with pytest.raises(ChirpfixError, match=message):
        load_board(str(tmp_path / "mine.toml"))


def test_the_firmware_compiles_to_the_esp32s_machine_code(tmp_path):
    assert Target.reported_as(0x2B06) == ESP32
    written = compile_firmware(tmp_path, ESP32)
    assert [path.name for path in written if path.suffix != ".mpy"] == ["main.py"]
    assert (tmp_path / "chirpfix_core/kernel.mpy").read_bytes()[:3] == bytes([ord("M"), 6, 10 << 2 | 3])
    assert not any(bytes(FIRMWARE) in path.read_bytes() for path in written)


def test_compiles_for_an_older_version_and_names_an_unknown_one(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/one.py").write_text("@micropython.viper\ndef one() -> int:\n    return 1\n")
    (output,) = compile_firmware(tmp_path / "out", Target("xtensawin", "6.2"), tmp_path / "source")
    assert output.read_bytes()[2] & 3 == 2
    with pytest.raises(ChirpfixError, match=r"\.mpy 9\.1"):
        compile_firmware(tmp_path / "out", Target("xtensawin", "9.1"), tmp_path / "source")
