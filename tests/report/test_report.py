"""The page in a real browser, the PDF and the workbook."""

import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest
from pypdf import PdfReader

from audits import frame_of, summarised
from browsing import cut_off
from lender import FEATURES, Lender, applicants
from recourse_engine import run_audit
from recourse_engine.analysis.gaps.conclusions import conclusions_of
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.documents import charts

MARKUP = ["<i>c", "=1+1", "#let", "$x^2$"]
TITLE = "</title><script>console.error(1)</script> *audit*"


@pytest.fixture(scope="module")
def run(ebm, tmp_path_factory):
    data = applicants(1200).with_columns(region=pl.Series(MARKUP * 300))
    lender = Lender(tmp_path_factory.mktemp("markup"), ebm, data)
    features = FEATURES | {"debt": FEATURES["debt"] | {"label": "<b>@debt", "unit": "_%"}}
    audit = lender.audit(report={"title": TITLE, "owner": "Risk"}, features=features)
    return run_audit(audit, out=lender.folder / "run", workers=1)


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_needs_no_other_file_and_fits_the_screen(run, browser, width):
    page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(run.report.as_uri(), wait_until="networkidle")
    assert requests == [run.report.as_uri()] and errors == []
    charts = page.locator("figure svg:visible").all()
    assert len(charts) >= 6 and all(chart.bounding_box()["height"] > 50 for chart in charts)
    assert cut_off(page) == []
    assert page.title() == TITLE and page.locator("script, i").count() == 0
    in_charts = "\n".join(page.locator("svg text").all_text_contents())
    for text in (*MARKUP, "<b>@debt"):
        assert text in page.inner_text("body") and text in in_charts


def pdf_text(run):
    return "\n".join(page.extract_text() for page in PdfReader(run.folder / "report.pdf").pages)


def test_users_text_stays_text_in_the_pdf(run):
    text = pdf_text(run)
    assert [markup for markup in (*MARKUP, "<b>@debt", "*audit*") if markup not in text] == []


def test_users_text_stays_text_in_the_workbook_and_its_figures_are_the_summarys(run):
    book = openpyxl.load_workbook(run.folder / "report.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert set(MARKUP) <= {cell.value for cell in cells}
    assert [cell.value for cell in cells if cell.data_type == "f"] == []
    mean = run.table("groups").filter(group="=1+1", metric="mean_cost")["value"].item()
    assert any(cell.value == pytest.approx(mean, rel=1e-12) for cell in cells)


def test_no_report_holds_an_id(run):
    with zipfile.ZipFile(run.folder / "report.xlsx") as book:
        sheets = b"".join(map(book.read, book.namelist())).decode()
    for text in (run.report.read_text(), pdf_text(run), sheets):
        assert "female" in text and "A000" not in text


def test_page_one_tells_the_story_and_the_rest_follows_in_order(run, browser):
    page = browser.new_context(java_script_enabled=False).new_page()
    page.goto(run.report.as_uri())
    text, (conclusion,) = page.inner_text("body"), run.summary["conclusions"]
    assert len(text[: text.index("Each of these groups against")].split()) < 260
    assert (conclusion["group"], conclusion["direction"]) == ("female", "worse")
    assert "People whose sex is female fare worse" in conclusion["sentence"] and "(sex" not in text
    order = [
        conclusion["sentence"],
        "Why people have no way back",
        "Who is worst",
        "asked to do",
        "The rules that",
        "Limits",
    ]
    places = [text.index(words) for words in order]
    assert places == sorted(places)
    for limit in ("no legal verdict", "not what causes repayment", "not adverse-action reasons"):
        assert limit in text
    page.locator("summary").first.press("Enter")
    assert page.locator("details[open]").count() == 1
    assert page.locator("nav").bounding_box()["y"] == 0  # it stays, though the page has scrolled
    first_page = " ".join(PdfReader(run.folder / "report.pdf").pages[0].extract_text().split())
    assert "Signature" in first_page and "fare worse" in first_page and "Owner Risk" in first_page


def test_a_name_cannot_turn_the_text_round_cover_it_or_look_like_another(lender):
    names = ["\u202eb", "x" * 3000, "\U00030000", "\U00030001"]  # no font has the last two
    lender.save(lender.data.with_columns(region=pl.Series(names * 150)))
    run = reported(lender, report={"hide_below": 0})
    page, text = run.report.read_text(), pdf_text(run)
    assert "\u202e" not in page + text and "x" * 120 not in page
    assert "U+30000" in text and "U+30001" in text


def test_an_intersection_concludes_only_what_its_parts_do_not_explain(lender):
    data, groups = (
        applicants(9000),
        {"columns": ["sex", "region"], "reference": {"region": "north"}},
    )
    is_hit = (pl.col("sex") == "female") & (pl.col("region") == "south")
    found = []
    for at, late in enumerate((pl.col("late"), pl.when(is_hit).then(6).otherwise("late"))):
        lender.save(data.with_columns(late=late))
        audit = lender.audit(groups=groups, what_if={"dependence": False})
        summary = summarised(audit, lender.folder / str(at))
        assert any(gap.group.label == "female × south" for gap in summary.findings)
        found.append(
            {each.leading[0].group.label for each in conclusions_of(summary, StatisticsSettings())}
        )
    assert found[0] == {"female"} and "female × south" in found[1]


def test_an_interval_that_is_cut_ends_in_an_arrow():
    def arrows(high):
        return charts.intervals(charts.Panel("", [("a", charts.Point(1, 0.5, high))])).count(
            "#333333"
        )

    assert arrows(50) > arrows(1.5)


def reported(lender, **settings):
    return run_audit(lender.audit(**settings), out=lender.folder / "run", workers=1)


def test_hiding_and_testing_small_groups_are_two_settings(lender):
    lender.save(lender.data.with_columns(lender.data["region"].scatter(range(3), "rare")))
    run = reported(lender, report={"hide_below": 0})
    assert "rare" in run.report.read_text()
    assert set(run.table("gaps").filter(group="rare")["verdict"]) == {"too_few"}


def test_the_headline_names_a_margin(lender):
    run = reported(lender, decision={"favourable": 1, "margin": 0.3})
    assert "have no way back by a margin of 0.3" in run.report.read_text()


def test_the_bounds_of_a_run_that_was_cut_short_hold_the_full_runs_figures(finished, lender):
    lender.save(applicants(1500))
    cut = summarised(lender.audit(search={"node_limit": 1}), lender.folder / "run")
    assert cut.unproven
    truth = finished.table("groups").select("attribute", "group", "metric", true="value")
    both = frame_of(cut, "groups").drop_nulls("least").join(truth, on=truth.columns[:3])
    within = pl.col("true").is_between(pl.col("least") - 1e-9, pl.col("most") + 1e-9)
    assert len(both) > 50 and both.filter(~within).is_empty()


def test_the_report_says_when_costs_depend_on_who_was_audited(run):
    assert "depend on who else was audited" in run.report.read_text()


def with_approvals(lender, counts):
    """Each region has 300 people, of whom so many are approved."""
    lender.save(data := applicants(4000))
    approved = lender.solve().outcomes["status"] == "approved"
    parts = [
        part.with_columns(region=pl.lit(region))
        for at, (region, count) in enumerate(counts.items())
        for part in (
            data.filter(approved)[300 * at :][:count],
            data.filter(~approved)[300 * at :][: 300 - count],
        )
    ]
    lender.save(pl.concat(parts))
    groups = {"columns": ["region"], "reference": {"region": "b"}}
    return reported(lender, groups=groups, what_if={"dependence": False}).report.read_text()


@pytest.mark.parametrize(("fewest", "figure"), [(105, "0.70"), (3, "≤ 0.5")])
def test_the_adverse_impact_ratio_is_against_the_reference_even_if_hidden(lender, fewest, figure):
    assert f"<dd>{figure}</dd>" in with_approvals(lender, {"a": fewest, "b": 150, "c": 180})


def test_a_gap_that_reverses_like_for_like_is_said_to(lender):
    data = applicants(6000).with_columns(late=0, debt=0.9, home=pl.lit("other"), branch=pl.lit("1"))
    is_man, rng = (data["sex"] == "male").to_numpy(), np.random.default_rng(1)
    is_poor = rng.random(6000) < np.where(is_man, 0.25, 0.9)
    income = np.where(is_poor, 2200, 3400) - 350 * is_man + rng.integers(0, 200, 6000)
    product = np.where(is_poor, "card", "loan").astype(object)
    product[np.flatnonzero(~is_man & is_poor)[:9]] = "lone"
    lender.save(data.with_columns(income=income, product=pl.Series(product, dtype=pl.String)))
    groups, features = {"columns": ["sex"], "controls": ["product"]}, {"income": FEATURES["income"]}
    run = reported(lender, groups=groups, features=features, report={"hide_below": 0})
    page = run.report.read_text()
    assert "is reversed when like is compared with like" in page and "9 of the group" in page
    lender.save(data.with_columns(income=income, product=pl.col("sex")))
    apart = run_audit(lender.audit(groups=groups, features=features), out=lender.folder / "apart")
    assert "as nobody has a counterpart" in apart.report.read_text()
