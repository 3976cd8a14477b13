"""The files of `chirpfix beacon export`, checked by the rules of the servers' APIs."""

import json
import re

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.registration import export_devices
from chirpfix_core.lorawan.regions import REGIONS

APPLICATION, PROFILE = "0f0e0d0c-1111-4222-8333-444455556666", "aaaaaaaa-1111-4222-8333-444455556666"


def for_ttn(site, *names):
    return [json.loads(line) for line in export_devices(site, names).splitlines()]


def test_every_id_is_one_that_the_things_stack_accepts_and_none_is_given_twice(site):
    names = ["B 1", "A-B", "A b c", "Süd", "sud", "--", "北", "x" * 37]
    for name in names:
        site.devices.add(name)
    ids = [for_ttn(site, name)[0]["ids"]["device_id"] for name in names]
    assert all(re.fullmatch(r"[a-z0-9](?:[-]?[a-z0-9]){2,}", each) and len(each) <= 36 for each in ids)
    assert len(set(ids)) == len(ids) and "a-b-c" in ids


def test_a_bought_tag_is_exported_as_a_version_that_may_have_random_nonces(site):
    site.devices.add("tag", dev_eui="a840410000000001", join_eui="a840410000000101", app_key="ab" * 16)
    assert [each["lorawan_version"] for each in for_ttn(site, "parcel", "tag")] == [
        "MAC_V1_0_4",
        "MAC_V1_0_3",
    ]


@pytest.mark.parametrize("region", REGIONS)
def test_every_region_has_a_frequency_plan(site, region):
    assert for_ttn(site)[0]["frequency_plan_id"].startswith(region[:2])


def test_chirpstack_gets_both_uuids(site):
    with pytest.raises(ChirpfixError, match="needs --application UUID"):
        export_devices(site, network="chirpstack", device_profile=PROFILE)
    site.configure(
        network="chirpstack", network_options={"server": "lns.invalid", "application": APPLICATION}
    )
    with pytest.raises(ChirpfixError, match="needs --device-profile UUID"):
        export_devices(site, device_profile="beacons")
    (record,) = json.loads(export_devices(site, ["parcel"], device_profile=PROFILE.upper()))
    assert (record["device"]["applicationId"], record["device"]["deviceProfileId"]) == (APPLICATION, PROFILE)
