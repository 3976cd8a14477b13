import json


def test_the_whole_chain(cli):
    figures = json.loads(cli("demo", "--mode", "listen", "--json").stdout)
    assert figures["survey"] == {"visits": 48, "fingerprints": 480}
    assert figures["fixes"] >= 100 and figures["room_accuracy"] >= 0.9
    assert figures["uplinks_while_locating"] == 0
    assert figures["room_changes"] >= 15 and figures["median_room_change_s"] <= 15
    assert figures["pings_collided"] > 0
    assert figures["one_anchor_off"]["room_accuracy"] >= 0.8
    assert figures["all_anchors_off"]["screen"][0] == "No anchors"
