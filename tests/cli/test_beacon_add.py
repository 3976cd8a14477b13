import pytest

from chirpfix.site import Site

OWN_EUI = ("--dev-eui", "2CF7F1C000000001")


@pytest.mark.parametrize(
    ("options", "is_warned"), [(OWN_EUI, True), ((*OWN_EUI, "--app-key", "ab" * 16), False), ((), False)]
)
def test_a_key_that_is_made_up_for_a_bought_device_is_pointed_out(run, tmp_path, caplog, options, is_warned):
    with Site.create(tmp_path / "site", "EU868") as site:
        run("beacon", "add", "bed-7", *options, "--site", site.folder)
    assert ("cannot join" in caplog.text) == is_warned
