from chirpfix.simulation.board.files import Files
from chirpfix.simulation.flashing import flash_folder


def test_there_is_room_to_replace_the_whole_firmware(site, tmp_path):
    folder = flash_folder(site, tmp_path / "board", "pump")
    files = Files(folder)
    files.install_changes()
    for path in folder.rglob("*.mpy"):
        path.write_bytes(path.read_bytes() + b"new")
    files.install_changes()
    assert files.read("beacon/app.mpy").endswith(b"new")
