import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.core.geometry import Plane
from chirpfix.core.messages import Messages
from chirpfix.evaluation.report.page import write_report
from chirpfix.evaluation.report.positions import errors_section
from chirpfix.evaluation.report.signals import spreading_factor_section
from chirpfix.evaluation.report.verdict import judge, survey_advice
from chirpfix.evaluation.report.what_if import gateways_section, still_improves, survey_size_section
from chirpfix.evaluation.trials import train_uncalibrated
from chirpfix.simulation.floor import Floor
from chirpfix.training.recipe import load_recipe
from chirpfix.training.scoring.scores import score
from tests.servers import chromium

NAMES = ["<script>", "=1+1", "$x$", "Küche", "_会议室 {0} $\\oops$"]
QUICK = load_recipe("default").model_copy(update={"steps": (200, 200)})


def visit(day, sf=7):
    floor = Floor()
    stops = [(name, *xy) for name, xy in zip(NAMES, list(floor.points.values())[::5], strict=True)]
    return floor.record(stops, 20, day, f"beacon-{day}", sf)


@pytest.fixture(scope="module")
def evaluation():
    survey = Messages.concat([visit(0), visit(1)])
    survey = replace(survey, gateways=("<b>$g$", *survey.gateways[1:]))
    return chirpfix.evaluate(survey, recipe=QUICK)[0]


@pytest.fixture(scope="module")
def report(evaluation, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, [evaluation], "<script>.csv", recipe=QUICK)
    return path


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_names_stay_text_in_the_page_and_its_charts(report):
    page = Page(report)
    assert not page.tags & {"script", "b"}
    assert all(link.startswith(("#", "data:image/svg+xml;base64,")) for link in page.links)
    charts = [base64.b64decode(link.partition(",")[2]) for link in page.links if link[0] != "#"]
    drawn = {text.strip() for chart in charts for text in ElementTree.fromstring(chart).itertext()}
    for name in [*NAMES, "<b>$g$"]:
        assert name in drawn
        assert name in "".join(page.text)


def test_it_has_only_the_parts_that_the_survey_supports(report):
    text = set(Page(report).text)
    assert text >= {"What to do next", "Scores by level", "Confusions", "Errors", "How places differ"}
    assert text >= {"Size of the survey", "Losing a gateway"}
    assert not text & {"Spreading factors", "Clusters", "Other methods"}


def test_a_browser_draws_every_chart_within_a_phones_width(report):
    from playwright.sync_api import sync_playwright

    program = chromium()
    with sync_playwright() as playwright:
        quiet = [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-quic",
            "--disable-gpu",
        ]
        page = playwright.chromium.launch(executable_path=program, args=quiet).new_page()
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(report.as_uri())
        assert min(page.evaluate("[...document.images].map(image => image.naturalWidth)")) > 100
        assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize(
    ("split", "accuracies", "tone", "words"),
    [
        ("visit", (0.99, 0.95), "good", "such as “A/1”"),
        ("visit", (0.99, 0.6), "fair", "such as “A”, but not yet"),
        ("visit", (0.7, 0.6), "poor", "Not yet"),
        ("random", (0.99, 0.95), "fair", "not proven"),
    ],
)
def test_the_verdict_follows_the_scores_and_the_split(evaluation, split, accuracies, tone, words):
    levels = [
        {"level": 1, "places": 4, "example": e, "accuracy": a}
        for e, a in zip(("A", "A/1"), accuracies, strict=True)
    ]
    verdict = judge([replace(evaluation, split=split, scores=evaluation.scores | {"levels": levels})])
    assert verdict.tone == tone
    assert words in verdict.headline


def test_a_place_that_is_nearly_always_wrong_spoils_the_verdict(evaluation):
    levels = [{"level": 1, "places": 40, "example": "A", "accuracy": 0.97}]
    located = evaluation.located.with_columns(
        place=evaluation.held_out.table["place"].replace("Küche", "$x$")
    )
    verdict = judge([replace(evaluation, located=located, scores=evaluation.scores | {"levels": levels})])
    assert (verdict.tone, verdict.headline) == (
        "fair",
        "Most messages get the right place, but those from Küche seldom do.",
    )


@pytest.mark.parametrize(("mean_m", "tone"), [(200, "good"), (500, "fair"), (668, "poor")])
def test_outdoors_the_verdict_is_against_the_simplest_method(evaluation, town, mean_m, tone):
    scores = {name: value for name, value in evaluation.scores.items() if name != "levels"}
    scores |= {"mean_m": mean_m, "baselines": {"constant": {"mean_m": 541, "median_m": 480}}}
    assert judge([replace(evaluation, split="time", trained_on=town, scores=scores)]).tone == tone


def test_each_floor_gets_its_own_map(evaluation):
    upstairs = pl.int_range(pl.len()) % 2 == 0
    place = pl.when(upstairs).then(pl.lit("First/")).otherwise(pl.lit("Ground/")) + pl.col("place")
    stacked = replace(evaluation, held_out=evaluation.held_out.with_columns(place=place))
    charts = errors_section([stacked], Plane.around(evaluation.held_out.table)).charts
    assert [chart.caption.split(",")[0] for chart in charts[1:]] == [
        "Map of errors on First",
        "Map of errors on Ground",
    ]


def test_advice_names_the_place_that_lacks_a_visit_and_messages(evaluation):
    again = visit(1)
    survey = Messages.concat([visit(0), again[(again.table["place"] != "Küche").to_numpy()]])
    revisit, more, *_ = survey_advice(evaluation, survey)
    assert revisit.endswith("another day, to Küche.")
    assert more.startswith("Send more from Küche,")


def test_a_finer_level_has_an_example_of_its_own():
    labels = visit(0).table[:3].with_columns(place=pl.Series(["Hall", "Ward/Bay/2", "Store/1"]))
    levels = score(labels.with_columns(status=pl.lit("located")), labels, calibrated=False)["levels"]
    assert [level["example"] for level in levels] == ["Hall", "Store/1", "Ward/Bay/2"]


def test_the_verdict_gives_the_constant_guesss_figures(evaluation):
    (constant,) = [line for line in judge([evaluation]).details if "always giving the same answer" in line]
    assert "20.0%" in constant and "mean " in constant


@pytest.mark.parametrize(
    ("accuracies", "improves"),
    [((0.6, 0.7, 0.8, 0.9), True), ((0.9, 0.9, 0.9, 0.9), False), ((0.9, 0.89, 0.85, 0.9), False)],
)
def test_more_messages_are_advised_only_while_the_curve_rises(evaluation, accuracies, improves):
    by_size = {size: {"accuracy": [one]} for size, one in zip((12, 25, 50, 100), accuracies, strict=True)}
    advice = survey_advice(evaluation, visit(0), still_improves(evaluation, by_size))
    advice = " ".join(advice + survey_size_section(evaluation, by_size).advice)
    assert ("Send more" in advice, "Collect more" in advice) == (improves, improves)


def test_a_survey_of_anchors_gets_advice_on_anchors(evaluation):
    survey = Messages.from_receptions(visit(0).receptions().filter(gateway="library"))
    assert "Add a gateway near" in " ".join(survey_advice(evaluation, survey))
    assert "Add an anchor near" in " ".join(
        survey_advice(evaluation, replace(survey, gateways=("anchor:a",)))
    )


def test_a_survey_with_scans_is_tried_as_training_takes_it(evaluation):
    floor = Floor(scanned=7)
    floor.gateways = {"west-stairs": floor.gateways["west-stairs"]}
    survey, walk = floor.survey(3), floor.walk(24, 2)
    model = train_uncalibrated(survey, QUICK)
    assert model.lookup.has_access_points
    assert len(model.card.gateways) == 10 < survey.access_points.sum()  # nine radios, and no passing phone
    section = gateways_section(replace(evaluation, model=model, trained_on=survey, held_out=walk))
    assert section.title == "Losing a gateway or an access point"
    assert section.advice[0].startswith("Look after the access point wifi:")


def test_the_spreading_factor_with_scrambled_signals_loses():
    rng = np.random.default_rng(0)
    scrambled = [replace(some, rssi=rng.permutation(some.rssi)) for some in (visit(0, 7), visit(1, 7))]
    section = spreading_factor_section(Messages.concat([*scrambled, visit(2, 9), visit(3, 9)]))
    assert section.advice == ["Send at SF9: it parts places better than SF7."]
    alike = Messages.concat([visit(day, sf) for sf in (7, 9, 11) for day in (0, 1)])
    assert not spreading_factor_section(alike).advice
    assert spreading_factor_section(visit(0).with_columns(sf=7 + pl.int_range(pl.len()) // 20)) is None


def test_the_only_gateway_that_hears_is_the_costliest_to_lose(evaluation):
    receptions = evaluation.held_out.receptions().filter(gateway="library")
    _, none_lost, lost = gateways_section(
        replace(evaluation, held_out=Messages.from_receptions(receptions))
    ).tables[0]
    assert (none_lost[-1], lost[0], lost[-1]) == ("0.0%", "library", "100.0%")


@pytest.mark.parametrize(
    ("name", "cause"), [("survey.csv", "must end in .html"), ("no/x.html", "does not exist")]
)
def test_a_bad_path_is_refused_before_any_work(cli, saved, tmp_path, name, cause):
    survey = saved(visit(0))
    before = survey.read_bytes()
    assert cause in cli("evaluate", survey, "--report", tmp_path / name, check=False).stderr
    assert survey.read_bytes() == before
