import io
import struct
import zlib

import pytest
from PIL import Image

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.backup import back_up, restore


def picture(kind="PNG", size=(200, 100), mode="RGB", **options):
    Image.new(mode, size).save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()


def claiming(side):
    """A small PNG whose header says that it is huge."""
    header = b"IHDR" + struct.pack(">II", side, side) + picture()[24:29]
    return picture()[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture()[33:]


def test_a_plan_keeps_its_places_through_rescaling_and_a_backup(site, tmp_path):
    plan = site.plans.add("Ground", picture())
    with pytest.raises(ChirpfixError, match="scale first"):
        site.places.add("Hall", x=1, y=2, plan=plan.number)
    site.plans.scale(plan.number, 10)
    site.places.add("Hall", x=1, y=2, plan=plan.number)
    site.gateways.place("roof", x=3, y=4, plan=plan.number)
    site.plans.scale(plan.number, 30)
    back_up(site, tmp_path / "backup")
    with restore(tmp_path / "backup", tmp_path / "restored") as restored:
        assert restored.plans.all() == site.plans.all()
        assert restored.plans.image(plan.number) == site.plans.image(plan.number)
        assert (restored.places.find("hall").y, restored.gateways.get("roof").y) == (6, 12)
    site.plans.remove(plan.number)
    assert (site.places.find("Hall").x, site.plans.all()) == (3, [])


def test_a_removed_plan_keeps_its_floor(site):
    ground, upstairs = (site.plans.add(name, picture(), width_m=10) for name in ("Ground", "Upstairs"))
    site.places.add("Hall", x=1, y=2)
    site.places.add("Office", x=1, y=2, plan=upstairs.number)
    site.plans.remove(ground.number)
    site.plans.remove(upstairs.number)
    cellar = site.plans.add("Cellar", picture())
    assert [place.plan for place in site.places.all()] + [cellar.number] == [1, 2, 3]
    assert site.plans.add("Upstairs", picture()) == upstairs
    with pytest.raises(ChirpfixError, match="already"):
        site.plans.rename(cellar.number, "Upstairs")
    site.plans.rename(cellar.number, "Ground")
    assert site.plans.removed_names() == {"1": "Ground (former 1)"}


def test_a_place_keeps_its_number_when_renamed_or_removed(site):
    hall, lab = site.places.add("Hlal"), site.places.add("Lab")
    with pytest.raises(ChirpfixError, match="already"):
        site.places.rename(hall.number, "lab")
    site.places.rename(hall.number, "Hall")
    site.places.remove(lab.number)
    assert [place.path for place in site.places.all()] == ["Hall"]
    assert [site.places.add(path).number for path in ("New", "LAB", "Hall")] == [3, 2, 1]


def test_a_photo_is_turned_upright_shrunk_and_stripped(site):
    notes = Image.Exif()
    notes.update({0x0112: 6, 0x010E: "a private note"})
    plan = site.plans.add("Ground", picture("JPEG", (5000, 100), exif=notes))
    image, media_type = site.plans.image(plan.number)
    assert (Image.open(io.BytesIO(image)).size, media_type) == ((82, 4096), "image/jpeg")
    assert b"private" not in image
    for kind, mode in [("GIF", "P"), ("WEBP", "RGBA"), ("JPEG", "CMYK"), ("PNG", "1"), ("PNG", "I;16")]:
        assert site.plans.add(kind + mode, picture(kind, mode=mode)).aspect == 0.5


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_false_and_oversized_pictures_are_refused(site):
    refused = {
        b"": "not a PNG",
        b"%PDF-1.7": "not a PNG",
        picture("TIFF"): "not a PNG",
        picture()[:-40]: "damaged",
        claiming(10_000): "too large",
        claiming(100_000): "too large",
        picture() + bytes(25 << 20): "too large",
    }
    for content, cause in refused.items():
        with pytest.raises(ChirpfixError, match=cause):
            site.plans.add("Ground", content)
    assert not site.plans.all()
