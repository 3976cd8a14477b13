"""Small simulated files under the names that the manual uses."""

import json

import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.simulation.floor import Floor

FLOOR = Floor()
GATEWAY_EUIS = {name: f"b827ebfffe0000{i:02x}" for i, name in enumerate(FLOOR.gateways)}
DEVICE_EUIS = {"van-tracker": "70B3D57ED0000001", "bin-1": "70B3D57ED0000002", "bin-2": "70B3D57ED0000003"}
ASSETS = {"bin-1": "A/A501/1", "bin-2": "B/B503/4"}


def degrees(x, y):
    """A point of the floor as latitude and longitude, scaled up a hundredfold to the size of a town."""
    return 51.2 + y * 100 / 111_195, 4.4 + x * 100 / 69_675


def in_town(messages):
    latitude, longitude = degrees(pl.col("x"), pl.col("y"))
    return messages.with_columns(latitude=latitude, longitude=longitude, x=None, y=None, place=None)


def gateway_metadata(name):
    latitude, longitude = degrees(*FLOOR.gateways[name])
    ids = {"gateway_id": name, "eui": GATEWAY_EUIS[name]}
    return {"gateway_ids": ids, "location": {"latitude": latitude, "longitude": longitude}}


def things_stack_log(*parts):
    lines = []
    for part in parts:
        for heard in part.receptions().partition_by("message"):
            first = heard.row(0, named=True)
            uplink = {
                "f_cnt": int(first["message"]),
                "settings": {
                    "data_rate": {"lora": {"bandwidth": 125000, "spreading_factor": first["sf"]}},
                    "frequency": str(round(first["frequency_mhz"] * 1e6)),
                },
                "rx_metadata": [
                    {**gateway_metadata(name), "rssi": rssi, "snr": snr}
                    for name, rssi, snr in heard.select("gateway", "rssi", "snr").rows()
                ],
            }
            ids = {"device_id": first["device"], "dev_eui": DEVICE_EUIS[first["device"]]}
            event = {
                "end_device_ids": ids,
                "received_at": first["time"].isoformat(),
                "uplink_message": uplink,
            }
            lines.append(json.dumps(event) + "\n")
    return "".join(lines)


def gpx(messages):
    points = "".join(
        f'<trkpt lat="{latitude}" lon="{longitude}"><time>{time.isoformat()}</time></trkpt>'
        for time, latitude, longitude in in_town(messages).table["time", "latitude", "longitude"].rows()
    )
    return f'<?xml version="1.0"?><gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>'


def write_samples(folder):
    stops = [(place, *FLOOR.points[place]) for place in ASSETS.values()]  # few, as a report draws each pair
    survey = Messages.concat([FLOOR.record(stops, 12, day, f"beacon-{day + 1}") for day in (0, 1)])
    later, walk = FLOOR.record(stops, 5, 7, "parcel"), FLOOR.record(stops, 5, 8, "beacon-1")
    drive = FLOOR.walk(48, 5, beacon="van-tracker")
    tables = {"survey": survey, "today": later, "next-week": later, "walk": walk}
    for name, messages in (tables | dict.fromkeys(("antwerp", "drive"), in_town(drive))).items():
        messages.receptions().write_csv(folder / f"{name}.csv")
    assets = [FLOOR.record([(None, *FLOOR.points[at])], 8, 7, name) for name, at in ASSETS.items()]
    for name in ("uplinks.json", "uplinks.ndjson", "week.ndjson"):
        (folder / name).write_text(things_stack_log(drive, *assets))
    (folder / "drive.json").write_text(things_stack_log(drive))
    (folder / "drive.gpx").write_text(gpx(drive))
    (folder / "walk.gpx").write_text(gpx(walk))
    (folder / "things.csv").write_text("name,type\ntag-17,Pump\ntag-18,Bed\n")
    (folder / "register.csv").write_text(
        "name,lat,lon\nbin-1,{},{}\n".format(*degrees(*FLOOR.points["A/A501/1"]))
    )
    yard = [degrees(x, y)[::-1] for x, y in ((0, 0), (8, 0), (8, 8), (0, 0))]
    (folder / "yard.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [yard]}))
    (folder / "visits.csv").write_text(
        "device,place,start,end\nbeacon-1,A/A507/3,2027-01-12 09:00:00,2027-01-12 09:00:30\n"
    )
