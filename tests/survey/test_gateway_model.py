"""`train` in a site that has no labels."""

import pytest

import chirpfix
from chirpfix.core.errors import ChirpfixError
from chirpfix.service.positions.locator import SiteModel
from chirpfix.site.messages.imports import import_messages
from chirpfix.survey.models import summary, train_site
from chirpfix.survey.retraining import retrain
from chirpfix.training.recipe import load_recipe
from tests.service.rig import FLOOR, install_model
from tests.site.messages.test_messages import heard


def test_the_model_has_the_coordinates_of_a_table_and_of_the_register(site, tmp_path):
    messages = heard({"gateway": "tower"}, {"gateway": "library"})
    import_messages(site, messages)
    with pytest.raises(ChirpfixError, match=r"No message has a label.*--gateways"):
        train_site(site)
    site.gateways.place("tower", latitude=50, longitude=3)
    site.gateways.place("library", latitude=52, longitude=5)
    assert train_site(site).locate(messages)["latitude"].to_list() == [50, 52]

    (table := tmp_path / "gateways.csv").write_text("gateway,lat,lon\nTOWER,51,4\nunheard,53,6\n")
    train_site(site, gateways=table)
    located = SiteModel(site).model.locate(messages)
    assert located["latitude", "source"].rows() == [(51, "gateways"), (52, "gateways")]
    assert summary(site, site.model_path).messages == 0
    assert (site.gateways.get("tower").latitude, site.gateways.get("library").latitude) == (51, 52)
    table.write_text("gateway,lat,lon\nunheard,53,6\n")
    with pytest.raises(ChirpfixError, match="none of these gateways: unheard"):
        train_site(site, gateways=table)


def test_a_trained_model_is_not_replaced_by_the_gateways_alone(site):
    install_model(site)
    site.gateways.place("tower", x=1, y=2)
    with pytest.raises(ChirpfixError, match="No message has a label"):
        train_site(site)
    assert chirpfix.load(site.model_path).table


def test_retraining_replaces_the_gateways_alone_even_from_older_labels(site):
    survey = FLOOR.survey(10, days=[-400, -399])
    site.gateways.place(survey.gateways[0], x=1, y=2)
    train_site(site)
    import_messages(site, survey)
    assert retrain(site, 90, recipe=load_recipe("default").model_copy(update={"steps": (300, 300)})).replaced
