from concurrent.futures import ThreadPoolExecutor

import pytest

from chirpfix.core.messages import Position
from chirpfix.site import Site
from chirpfix.site.messages.live import Label, Record


def test_a_writer_that_reads_first_waits_for_sqlites_lock(tmp_path):
    with Site.create(tmp_path / "site", "EU868") as site, ThreadPoolExecutor() as pool:
        device, place = site.devices.add("parcel"), site.places.add("A")
        record = Record(device.number, 1, 1, 7, 868.1, b"", (), (), Position("no_model"), Label(place.number))
        with site.database.writing("labels"):
            storing = pool.submit(site.located.store, [record])
            with pytest.raises(TimeoutError):
                storing.result(0.3)
        storing.result()
        assert site.messages().table["place"].to_list() == ["A"]
