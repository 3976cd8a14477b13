import json

import pytest

from chirpfix import ChirpfixError
from chirpfix.formats.geojson import by_name, read_area

TRIANGLE = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 1], [0, 0]]]}


def collection(*features):
    listed = [{"type": "Feature", "geometry": shape, "properties": about} for shape, about in features]
    return json.dumps({"type": "FeatureCollection", "features": listed})


def test_a_feature_without_a_geometry_is_skipped():
    geojson = collection((None, {"name": "planned"}), (TRIANGLE, {"Name": 0}))
    assert read_area(geojson, geographic=True).area == 1
    assert list(by_name(geojson)) == ["0"]


@pytest.mark.parametrize("properties", [None, [1], "yard", {"name": ""}])
def test_a_feature_without_a_name_is_refused(properties):
    with pytest.raises(ChirpfixError, match="feature 1 has no name"):
        by_name(collection((TRIANGLE, properties)))
