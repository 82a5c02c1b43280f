"""The page in a real browser, the PDF and the workbook."""

import os
import shutil
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from scipy.optimize import linprog

from audits import summarised
from lender import FEATURES, Lender, applicants
from recourse_engine import run_audit
from recourse_engine.analysis.groups import Group
from recourse_engine.report.disclosure import disclose
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import load_disclosed

MARKUP = ["<i>c", "=1+1", "#let", "$x^2$"]
TITLE = "</title><script>console.error(1)</script> *audit*"


@pytest.fixture(scope="module")
def run(ebm, tmp_path_factory):
    data = applicants(1200).with_columns(region=pl.Series(MARKUP * 300))
    lender = Lender(tmp_path_factory.mktemp("markup"), ebm, data)
    features = FEATURES | {"debt": FEATURES["debt"] | {"label": "<b>@debt", "unit": "_%"}}
    audit = lender.audit(report={"title": TITLE}, features=features)
    return run_audit(audit, out=lender.folder / "run", workers=1)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None and "CI" not in os.environ:
        pytest.skip("Install Debian's chromium to run this test.")
    assert chromium, "CI needs Debian's chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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
    assert page.evaluate("document.documentElement.scrollWidth") <= width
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


def test_the_report_opens_with_findings_and_states_its_limits(run):
    page = run.report.read_text()
    order = ["Findings", "Groups", "Features", "Rules", "Method", "Limits", "Provenance"]
    places = [page.index(f">{heading}", page.index("<h2")) for heading in order]
    assert places == sorted(places)
    assert "for female (sex) than for male" in page[: places[1]]
    for limit in ("no legal verdict", "not what causes repayment", "not adverse-action reasons"):
        assert limit in page


def reported(lender, **settings):
    run = run_audit(lender.audit(**settings), out=lender.folder / "run", workers=1)
    return run, load_disclosed(StoredRun.finished(run.folder)).summary


def whole_and_shown(lender, **settings):
    whole = summarised(lender.audit(**settings), lender.folder / "run")
    return whole, disclose(whole, hide_below=5).summary


def possible_range(whole, shown, group, count):
    """The least and most that a cell's count can be, given every count that is shown."""
    statuses = ["approved", "plan_found", "no_recourse", "invalid"]
    sums = {"people": statuses, "refused": statuses[1:3]} | {name: [name] for name in statuses}
    cells = whole.tables["groups"].filter(attribute="sex × region")["group"].unique().sort()
    unknowns = [(cell, status) for cell in cells for status in statuses]

    def mask(label, name):
        inside = [label in ("(all)", cell, *cell.split(" × ")) for cell, _ in unknowns]
        return np.array(inside) & np.isin([status for _, status in unknowns], sums[name])

    known = {(g.label, name): x["value"] for (g, name), x in shown.figures.items() if name in sums}
    equations = {"A_eq": [mask(*key) for key in known], "b_eq": list(known.values())}
    return [abs(linprog(side * mask(group, count), **equations).fun) for side in (1, -1)]


@pytest.mark.parametrize("seed", range(6))
def test_a_hidden_count_cannot_be_worked_out_from_the_totals(lender, seed):
    shares = [0.4, 0.3, 0.25, 0.045, 0.005]
    # Seed 0 is also the one that drew the sexes, which leaves most cells empty.
    region = np.random.default_rng(seed).choice(["n", "s", "e", "w", "rare"], 600, p=shares)
    lender.save(lender.data.with_columns(region=region))
    whole, shown = whole_and_shown(lender, what_if={"dependence": False})
    counts = ["people", "approved", "refused", "plan_found", "no_recourse"]
    small = whole.tables["groups"].filter(
        pl.col("metric").is_in(counts), pl.col("value").is_between(1, 4)
    )
    assert len(small) > 3 and (Group("sex", "female"), "mean_cost") in shown.figures
    for attribute, group, count, true in small["attribute", "group", "metric", "value"].rows():
        assert (Group(attribute, group), count) not in shown.figures
        assert possible_range(whole, whole, group, count) == pytest.approx([true, true])
        assert round(possible_range(whole, shown, group, count)[1]) >= 5


def test_one_invalid_row_hides_no_rate(lender):
    debt = lender.data["debt"].cast(pl.String).scatter(0, "unreadable")
    lender.save(lender.data.with_columns(debt))
    whole, shown = whole_and_shown(lender, groups={"columns": ["sex"]})
    for group in (Group("sex", "female"), Group("sex", "male")):
        assert (group, "approval_rate") in shown.figures
        assert (group, "invalid") not in shown.figures and (group, "people") not in shown.figures
        assert shown.figures[group, "approved"]["people"] is None
    assert shown.counts["invalid"] == 1 and len(shown.findings) == len(whole.findings)


def test_hiding_and_testing_small_groups_are_two_settings(lender):
    lender.save(lender.data.with_columns(lender.data["region"].scatter(range(3), "rare")))
    run, _ = reported(lender, report={"hide_below": 0})
    assert "rare" in run.report.read_text()
    assert set(run.table("gaps").filter(group="rare")["verdict"]) == {"too_few"}


def test_no_mean_tells_how_many_plans_a_group_with_a_hidden_count_has(lender):
    status = lender.solve().outcomes["status"]
    is_stuck_man = (status == "infeasible") & (lender.data["sex"] == "male")
    lender.save(lender.data.filter(~is_stuck_man | (is_stuck_man.cum_sum() <= 3)))
    _, shown = whole_and_shown(lender, groups={"columns": ["sex"]})
    metrics = {name for group, name in shown.figures if group.label == "male"}
    assert "median_cost" in metrics and not metrics & {"no_recourse", "mean_cost", "mean_changes"}
    assert set(shown.tables["reasons"]["split"]) == {"distance"}


def test_the_headline_names_a_margin(lender):
    run, _ = reported(lender, decision={"favourable": 1, "margin": 0.3})
    assert "A change that wins approval by a margin of 0.3 exists" in run.report.read_text()


def test_the_bounds_of_a_run_that_was_cut_short_hold_the_full_runs_figures(finished, lender):
    lender.save(applicants(1500))
    cut, _ = whole_and_shown(lender, search={"node_limit": 1})
    assert cut.counts["plan_unproven"] + cut.counts["undecided"]
    truth = finished.table("groups").select("attribute", "group", "metric", true="value")
    both = cut.tables["groups"].drop_nulls("least").join(truth, on=truth.columns[:3])
    within = pl.col("true").is_between(pl.col("least") - 1e-9, pl.col("most") + 1e-9)
    assert len(both) > 50 and both.filter(~within).is_empty()


def test_one_stray_value_hides_a_groups_figures_but_not_that_it_has_findings(lender, cli):
    data = applicants(1500)
    lender.save(data.with_columns(data["sex"].scatter(0, None)))
    run, shown = reported(lender, groups={"columns": ["sex"]})
    assert (Group("sex", "female"), "people") not in shown.figures
    gap = run.table("gaps").filter(group="female", metric="approval_rate")["difference"].item()
    sentence = f"is lower for female (sex) than for male, by about {-100 * gap:.0f} points."
    said = cli("report", run.folder)[1]
    assert sentence in run.report.read_text() and sentence in said and "hide_below" in said


@pytest.mark.parametrize("men", [0, 1])
def test_no_figure_gives_back_the_move_of_one_person(lender, men):
    """With no men, a feature has one mover in all. With one man, he alone moves it in his group."""
    moves = lender.solve().changes.filter(feature="income")["row"]
    is_mover, is_man = pl.int_range(600).is_in(moves.implode()), pl.col("sex") == "male"
    women = 600 if men else 1
    kept = pl.when(is_man).then((is_mover & is_man).cum_sum() <= men)
    kept = kept.otherwise((is_mover & ~is_man).cum_sum() <= women)
    lender.data.write_parquet(lender.folder / "all.parquet")
    lender.save(lender.data.filter(~is_mover | kept))
    whole, shown = whole_and_shown(lender, reference="all.parquet", groups={"columns": ["sex"]})
    alone = whole.tables["features"].filter((pl.col("changed") * pl.col("people")).round() == 1)
    assert "income" in alone["feature"]
    features = shown.tables["features"].drop_nulls("cost")
    for group in ("male", "female"):
        assert features.filter(group=group, feature="income").is_empty()
    if not men:  # or the mean cost, less that of the other features, would give it
        assert (
            features.filter(feature="debt").is_empty() or features.filter(feature="home").is_empty()
        )
    assert shown.tables["reasons"].filter(split="cost", part="income").is_empty()


def test_the_report_says_when_costs_depend_on_who_was_audited(run):
    assert "depend on who else was audited" in run.report.read_text()
